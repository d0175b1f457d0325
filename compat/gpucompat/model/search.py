"""The steps by which a loader comes to a file.

Snapshots store these values and messages show them, so they never change. A package's own loading adds steps that
are named for it, which is why a step is text and not an enum.
"""

# Variables. A step of this kind is named for its variable.
LD_LIBRARY_PATH = "LD_LIBRARY_PATH"
LD_PRELOAD = "LD_PRELOAD"
PATH = "PATH"
VARIABLES = (LD_LIBRARY_PATH, LD_PRELOAD, PATH)

# Search paths that are written into a file when it is linked.
RPATH = "DT_RPATH"
RUNPATH = "DT_RUNPATH"
LINKED_IN = (RPATH, RUNPATH)

# The operating system's own places.
CACHE = "ld.so.cache"
DEFAULT_FOLDER = "a default folder"
SYSTEM_FOLDER = "the system folder"
OF_THE_SYSTEM = (CACHE, DEFAULT_FOLDER, SYSTEM_FOLDER)

ON_REQUEST = "a preload that the program must ask for"
