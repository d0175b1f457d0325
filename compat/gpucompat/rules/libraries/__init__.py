"""Rules on the files that a program will load."""
