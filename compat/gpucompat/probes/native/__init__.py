"""Programs and libraries: what each file really is, what it was built with, and what it lacks."""
