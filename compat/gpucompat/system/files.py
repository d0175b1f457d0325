"""The file system that probes see: this machine's, or a root folder's or an image's."""

import errno
import fnmatch
import os
import stat
import sys
from typing import Literal, NamedTuple

from gpucompat.formats.blob import Blob, FileBlob, FormatError

Kind = Literal["file", "dir", "link", "other"]

LARGEST_TEXT = 16 << 20
MOST_LINKS = 40  # as Linux


class Entry(NamedTuple):
    kind: Kind
    size: int = 0
    link: str = ""


def _kind(mode: int) -> Kind:
    if stat.S_ISREG(mode):
        return "file"
    if stat.S_ISDIR(mode):
        return "dir"
    if stat.S_ISLNK(mode):
        return "link"
    return "other"


def open_regular(path: str, sequential: bool = False) -> Blob:
    """Opening a FIFO blocks and opening a device acts on it, so look first."""
    kind = _kind(os.stat(path).st_mode)
    if kind != "file":
        raise OSError(errno.EINVAL, "it is a folder" if kind == "dir" else "it is not a regular file")
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    blob = FileBlob(descriptor, os.fstat(descriptor).st_size)
    if sys.platform == "linux" and not sequential and blob.size > 1 << 20:
        # Without it, read-ahead fetches ten times what we use from a cold or remote disk.
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
    return blob


def _matches(name: str, pattern: str) -> bool:
    """Most of our patterns have one star, and fnmatch would compile an expression for each."""
    start, star, end = pattern.replace("*[0-9]", "*").partition("*")
    if not star or "[" in start + end or "*" in end or ("[" in pattern and end):
        return fnmatch.fnmatchcase(name, pattern)
    fits = len(name) >= len(start) + len(end) and name.startswith(start) and name.endswith(end)
    return fits and ("[" not in pattern or name[len(start) :][-1:].isdigit())


class Files:
    """Listings are remembered for the life of the object, which is one diagnosis."""

    def __init__(self) -> None:
        self._listings: dict[str, list[str]] = {}

    def stat(self, path: str) -> Entry | None:
        """What `path` leads to, or None."""
        raise NotImplementedError

    def real(self, path: str) -> str:
        raise NotImplementedError

    def open(self, path: str) -> Blob:
        """Raises OSError."""
        raise NotImplementedError

    def _list(self, folder: str) -> list[str]:
        raise NotImplementedError

    def _read(self, path: str, limit: int) -> bytes:
        return self.open(path).read_up_to(0, limit)

    def names(self, folder: str) -> list[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = sorted(self._list(folder))
            except (OSError, ValueError):
                self._listings[folder] = []
        return self._listings[folder]

    def is_file(self, path: str) -> bool:
        entry = self.stat(path)
        return entry is not None and entry.kind == "file"

    def is_dir(self, path: str) -> bool:
        entry = self.stat(path)
        return entry is not None and entry.kind == "dir"

    def read(self, path: str, limit: int = LARGEST_TEXT) -> bytes | None:
        """The start of a regular file, or None."""
        try:
            return self._read(path, limit)
        except (OSError, FormatError, ValueError):
            return None

    def text(self, path: str, limit: int = LARGEST_TEXT) -> str:
        return (self.read(path, limit) or b"").decode("utf-8", "surrogateescape")

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Paths under `folder`, whose own name is taken literally."""
        found = [folder.rstrip("/")]
        for part in pattern.split("/"):
            if "*" in part or "[" in part:
                start = part.partition("*")[0].partition("[")[0]
                names = ((base, name) for base in found for name in self.names(base or "/") if name.startswith(start))
                found = [f"{base}/{name}" for base, name in names if _matches(name, part)]
            else:
                found = [f"{base}/{part}" for base in found]
        return [path for path in found if self.stat(path)]


class ResolvingFiles(Files):
    """Follows links itself, so that none leads out of the root."""

    def __init__(self) -> None:
        super().__init__()
        self._resolved: dict[str, tuple[str, Entry] | None] = {"": ("", Entry("dir"))}

    def _entry(self, path: str) -> Entry | None:
        """`path` has no link before its last part."""
        raise NotImplementedError

    def resolve(self, path: str, depth: int = 0) -> tuple[str, Entry] | None:
        """The path without links, which is "" for the root, and what is there."""
        if path not in self._resolved:
            if depth > MOST_LINKS or len(path) > 4096:
                return None
            parts = path.split("/")
            known = len(parts) - 1
            while "/".join(parts[:known]) not in self._resolved:
                known -= 1
            found = self._resolved["/".join(parts[:known])]
            for count in range(known + 1, len(parts) + 1):
                found = self._resolved["/".join(parts[:count])] = found and self._step(found, parts[count - 1], depth)
        return self._resolved[path]

    def _step(self, folder: tuple[str, Entry], name: str, depth: int) -> tuple[str, Entry] | None:
        if folder[1].kind != "dir":
            return None
        if name in ("", ".", ".."):
            return (folder[0].rpartition("/")[0], folder[1]) if name == ".." else folder
        path = f"{folder[0]}/{name}"
        entry = self._entry(path)
        if entry and entry.kind == "link":
            return self.resolve(entry.link if entry.link.startswith("/") else f"{folder[0]}/{entry.link}", depth + 1)
        return (path, entry) if entry else None

    def stat(self, path: str) -> Entry | None:
        found = self.resolve(path)
        return found[1] if found else None

    def real(self, path: str) -> str:
        found = self.resolve(path)
        return found[0] or "/" if found else path

    def _existing(self, path: str) -> str:
        found = self.resolve(path)
        if found is None:
            raise OSError(errno.ENOENT, "there is no such file")
        return found[0]


class RootFiles(ResolvingFiles):
    def __init__(self, root: str) -> None:
        super().__init__()
        self._root = os.path.realpath(root).rstrip("/")

    def _entry(self, path: str) -> Entry | None:
        try:
            status = os.lstat(self._root + path)
            kind = _kind(status.st_mode)
            return Entry(kind, status.st_size, os.readlink(self._root + path) if kind == "link" else "")
        except (OSError, ValueError):
            return None

    def _list(self, folder: str) -> list[str]:
        return os.listdir(f"{self._root}{self._existing(folder)}/")

    def open(self, path: str) -> Blob:
        return open_regular(self._root + self._existing(path))

    def _read(self, path: str, limit: int) -> bytes:
        return _read_to_end(self._root + self._existing(path), limit)


def _read_to_end(path: str, limit: int) -> bytes:
    """Files under /proc and /sys don't know their size."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    with open(path, "rb") as file:
        return file.read(min(limit, max(status.st_size, 1 << 18)))


class HostFiles(RootFiles):
    """The root folder "/", whose links it resolves faster than os.path.realpath by remembering them."""

    def __init__(self) -> None:
        super().__init__("/")


class WindowsFiles(Files):
    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return Entry(_kind(status.st_mode), status.st_size)

    def real(self, path: str) -> str:
        try:
            return os.path.realpath(path)
        except (OSError, ValueError):
            return os.path.normpath(path)

    def _list(self, folder: str) -> list[str]:
        return os.listdir(folder + "\\")

    def open(self, path: str) -> Blob:
        return open_regular(path)
