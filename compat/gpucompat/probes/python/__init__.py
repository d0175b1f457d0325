"""A Python environment: its interpreter, where it imports from, and what is installed in it."""
