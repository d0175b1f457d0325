"""Calls to the real file system, which can fail, run out of descriptors, or never return."""

import errno
import os
import re
import stat
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from gpucompat.formats.blob import Blob, ReadError
from gpucompat.model.record import NamedTuple

T = TypeVar("T")
_MOST_OPEN = 256
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Abandoned(BaseException):
    """Ends a thread whose work was given up while it waited for a file system."""


class Call(NamedTuple):
    path: str
    since: float


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith((f"{folder}/", f"{folder}\\"))


def mount_of(path: str) -> str:
    """The mount point or share that holds `path`, found without touching it. Where there is none, `path` itself."""
    if sys.platform == "win32":
        share = os.path.splitdrive(path)[0]
        return share if share.startswith("\\\\") else path
    try:
        with open("/proc/self/mountinfo", encoding="utf-8", errors="surrogateescape") as table:
            written = [line.split(" ")[4] for line in table]
    except OSError:
        return path
    # The kernel writes a space, a tab or a backslash as three octal digits.
    points = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point) for point in written]
    return max((point for point in points if point != "/" and is_under(path, point)), key=len, default=path)


class Disk:
    """One thread works with it, and another may watch.

    `dead` gives the mounts that must not be touched again, each with the reason.
    """

    def __init__(self, dead: Mapping[str, str] | None = None) -> None:
        self.dead = dict(dead or {})
        # A plain tuple, because a diagnosis makes thousands of calls.
        self._call: tuple[str, float] | None = None
        self._abandoned = False
        self._open: deque[DiskBlob] = deque()  # the oldest first
        # Child processes, imports and the program that calls us need descriptors too.
        limit = os.sysconf("SC_OPEN_MAX") if sys.platform != "win32" else -1
        self._most_open = max(2, min(limit // 8, _MOST_OPEN)) if limit > 0 else _MOST_OPEN

    def dead_mount_of(self, path: str) -> str | None:
        return next((mount for mount in self.dead if is_under(path, mount)), None)

    def call(self, path: str, function: Callable[..., T], *arguments: Any) -> T:
        """Calls a function that touches `path`, in a way that lets another thread see it hang."""
        if self._abandoned:
            raise Abandoned
        if self.dead and (mount := self.dead_mount_of(path)):
            raise OSError(errno.ETIMEDOUT, self.dead[mount])
        self._call = path, time.monotonic()
        try:
            return function(*arguments)
        finally:
            self._call = None

    def call_under_way(self) -> Call | None:
        call = self._call
        return Call(*call) if call else None

    def abandon(self) -> None:
        """A thread that still works for this diagnosis ends at its next call."""
        self._abandoned = True

    def open(self, path: str, failed: Callable[[OSError], object], size: int | None = None) -> Blob:
        """`failed` is told of each error that comes up later. Give `size` if the file is known to be a regular one."""
        blob = DiskBlob(self, path, self.call(path, size_of_regular, path) if size is None else size, failed)
        blob.reopen()
        return blob

    def make_room_for(self, blob: "DiskBlob") -> None:
        while len(self._open) >= self._most_open:
            self._open.popleft().close()
        self._open.append(blob)

    def close_files(self) -> None:
        while self._open:
            self._open.popleft().close()


def size_of_regular(path: str) -> int:
    """Opening a FIFO blocks and opening a device acts on it, so look first."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
    return status.st_size


def open_descriptor(path: str) -> int:
    return os.open(path, _OPEN_FLAGS)


def _seek_and_read(descriptor: int, size: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)


_read_at = _seek_and_read if sys.platform == "win32" else os.pread


class DiskBlob(Blob):
    """A file that gives up its descriptor when too many are open, and takes another when it is next read."""

    def __init__(self, disk: Disk, path: str, size: int, failed: Callable[[OSError], object]) -> None:
        super().__init__(size)
        self._disk = disk
        self._path = path
        self._failed = failed
        self._descriptor: int | None = None

    def reopen(self) -> int:
        self._disk.make_room_for(self)
        self._descriptor = self._disk.call(self._path, open_descriptor, self._path)
        if sys.platform == "linux" and self.size > 1 << 20:
            # Without it, read-ahead fetches ten times what we use from a cold or remote disk.
            os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        return self._descriptor

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _read(self, offset: int, size: int) -> bytes:
        try:
            descriptor = self.reopen() if self._descriptor is None else self._descriptor
            return self._disk.call(self._path, _read_at, descriptor, size, offset)
        except OSError as error:
            self._failed(error)
            raise ReadError(f"it can't be read ({error.strerror})") from None

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor is not None:
            close(self._descriptor)
