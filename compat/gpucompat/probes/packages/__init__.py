"""The packages that use CUDA: what each was built for, and what it loads as it is imported."""
