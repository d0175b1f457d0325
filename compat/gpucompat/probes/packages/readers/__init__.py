"""Each module has one function, `read(site)`, which tells what a package was built for without importing it.

`described` works from a descriptor's fields alone. A package whose files need more names its own module as `reader`.
"""
