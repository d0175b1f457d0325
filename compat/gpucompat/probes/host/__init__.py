"""The machine itself: its operating system, its driver and its GPUs."""
