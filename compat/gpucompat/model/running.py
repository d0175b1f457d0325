"""A command that was run, or a process that is running. What it loaded is in the snapshot's consumers."""

from typing import Literal

from gpucompat.model.record import NamedTuple

# The loader and Python read these once, as a process starts.
READ_AT_START = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONNOUSERSITE")


class ChangedFile(NamedTuple):
    """A file that a process has mapped, and that is no longer on disk as it was."""

    path: str
    change: Literal["deleted", "replaced"]
    pid: int
    of_the_driver: bool = False


class Watched(NamedTuple):
    """A command's arguments may hold secrets, so only the name of its program is kept."""

    program: str = ""
    pid: int | None = None  # of a process that is still running
    status: int | None = None  # of a command that has ended; below 0 for a signal
    seen_whole: bool = True  # False: some of its processes could not be watched
    changed: tuple[ChangedFile, ...] = ()
    # The variables that it has otherwise than our shell, each with the "file:line" of the scripts that set it.
    own_variables: dict[str, tuple[str, ...]] = {}

    @property
    def failed(self) -> bool:
        return bool(self.status)

    def ending(self) -> str:
        if self.status is not None and self.status < 0:
            return f"ended by signal {-self.status}"
        return f"ended with status {self.status}"


class Outdated(NamedTuple):
    """A package or a library that has been changed on disk since the caller loaded it."""

    name: str
    release: str = ""  # the one that is loaded, if it is known to be another than the installed one


class Caller(NamedTuple):
    """The interpreter that called `diagnose` or `report`."""

    is_a_kernel: bool = False  # of a notebook
    outdated: tuple[Outdated, ...] = ()
    unused: tuple[str, ...] = ()  # the consumers that had no part in the error that it gave us
