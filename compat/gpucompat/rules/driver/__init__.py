"""Rules on the driver and the GPUs."""
