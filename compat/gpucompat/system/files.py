"""The file system that probes see: this machine's, or a root folder's or an image's."""

import errno
import fnmatch
import os
import stat
from bisect import bisect_left
from functools import partial
from itertools import takewhile
from typing import Literal

from gpucompat.formats.blob import Blob, FileBlob, FormatError
from gpucompat.model.record import NamedTuple
from gpucompat.system.disk import Disk, open_descriptor, size_of_regular
from gpucompat.system.unread import Obstacle, Unread

Kind = Literal["file", "dir", "link", "other"]
Inode = tuple[int, int]  # a device, and a file's number on it

LARGEST_TEXT = 16 << 20
MOST_LINKS = 40  # as Linux
# These errors say that nothing of the kind is there. Any other leaves open what is.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.ELOOP, errno.ENAMETOOLONG)


class Entry(NamedTuple):
    kind: Kind
    size: int = 0
    link: str = ""
    inode: Inode | None = None  # None only if no other name is known to lead to the same file


def _kind(mode: int) -> Kind:
    if stat.S_ISREG(mode):
        return "file"
    if stat.S_ISDIR(mode):
        return "dir"
    if stat.S_ISLNK(mode):
        return "link"
    return "other"


def open_regular(path: str) -> Blob:
    size = size_of_regular(path)
    return FileBlob(open_descriptor(path), size)


def obstacle_of(path: str, error: OSError) -> Obstacle | None:
    """None if the error shows that there is no such file."""
    if error.errno in _ABSENT:
        return None
    if error.errno in (errno.EACCES, errno.EPERM):
        return Obstacle(path or "/", "this user may not read it", forbidden=True)
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return Obstacle(path or "/", "gpucompat may not open more files; raise `ulimit -n`")
    return Obstacle(path or "/", error.strerror or "it can't be read")


def _matches(name: str, pattern: str) -> bool:
    """Most of our patterns have one star, and fnmatch would compile an expression for each."""
    start, star, end = pattern.replace("*[0-9]", "*").partition("*")
    if not star or "[" in start + end or "*" in end or ("[" in pattern and end):
        return fnmatch.fnmatchcase(name, pattern)
    fits = len(name) >= len(start) + len(end) and name.startswith(start) and name.endswith(end)
    return fits and ("[" not in pattern or name[len(start) :][-1:].isdigit())


def _matching(names: list[str], pattern: str) -> list[str]:
    """`names` are sorted, so those that start as the pattern does stand together. /usr/bin has thousands."""
    start = pattern.partition("*")[0].partition("[")[0]
    alike = takewhile(lambda name: name.startswith(start), names[bisect_left(names, start) :])
    return [name for name in alike if _matches(name, pattern)]


class Files:
    """Listings are remembered for the life of the object, which is one diagnosis.

    What can't be read is answered as if it were absent, and is recorded in `unread`.
    """

    def __init__(self) -> None:
        self.unread = Unread()
        self._listings: dict[str, list[str] | Obstacle] = {}

    def obstacle(self, path: str) -> Obstacle | None:
        """What keeps us from telling whether `path` exists."""
        return None

    def failed(self, path: str, error: OSError) -> Obstacle | None:
        """Records an error from opening or reading `path`."""
        obstacle = self.obstacle(path) or obstacle_of(path, error)
        if obstacle:
            self.unread.meet(obstacle)
        return obstacle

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
            except OSError as error:
                self._listings[folder] = self.failed(folder, error) or []
            except ValueError:
                # No folder has a NUL in its name.
                self._listings[folder] = []
        listing = self._listings[folder]
        if isinstance(listing, Obstacle):
            self.unread.meet(listing)
            return []
        return listing

    def is_file(self, path: str) -> bool:
        entry = self.stat(path)
        return entry is not None and entry.kind == "file"

    def is_dir(self, path: str) -> bool:
        entry = self.stat(path)
        return entry is not None and entry.kind == "dir"

    def read(self, path: str, limit: int | None = None) -> bytes | None:
        """A regular file, or only its start if there is a `limit`. None if there is none that can be read."""
        if limit is None and (entry := self.stat(path)) and entry.size > LARGEST_TEXT:
            self.unread.meet(Obstacle(path, f"it is larger than the limit of {LARGEST_TEXT >> 20} MB"))
        try:
            return self._read(path, limit or LARGEST_TEXT)
        except OSError as error:
            self.failed(path, error)
        except FormatError as error:
            self.unread.meet(Obstacle(path, str(error)))
        except ValueError:
            # No file has a NUL in its name.
            pass
        return None

    def text(self, path: str, limit: int | None = None) -> str:
        return (self.read(path, limit) or b"").decode("utf-8", "surrogateescape")

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Paths under `folder`, whose own name is taken literally."""
        found = [folder.rstrip("/")]
        for part in pattern.split("/"):
            if "*" in part or "[" in part:
                found = [f"{base}/{name}" for base in found for name in _matching(self.names(base or "/"), part)]
            else:
                found = [f"{base}/{part}" for base in found]
        return [path for path in found if self.stat(path)]


class _Found(NamedTuple):
    path: str  # without links, and "" for the root
    entry: Entry


class ResolvingFiles(Files):
    """Follows links itself, so that none leads out of the root."""

    def __init__(self) -> None:
        super().__init__()
        self._resolved: dict[str, _Found | Obstacle | None] = {"": _Found("", Entry("dir"))}

    def _entry(self, path: str) -> Entry | Obstacle | None:
        """`path` has no link before its last part."""
        raise NotImplementedError

    def _resolve(self, path: str, depth: int = 0) -> _Found | Obstacle | None:
        if path not in self._resolved:
            if depth > MOST_LINKS or len(path) > 4096:
                return None
            unresolved, known = [], path
            while known not in self._resolved:
                folder, _, name = known.rpartition("/")
                unresolved.append((known, name))
                known = folder
            found = self._resolved[known]
            for longer, name in reversed(unresolved):
                if isinstance(found, _Found):
                    found = self._step(found, name, depth)
                self._resolved[longer] = found
        return self._resolved[path]

    def _step(self, folder: _Found, name: str, depth: int) -> _Found | Obstacle | None:
        if folder.entry.kind != "dir":
            return None
        if name in ("", "."):
            return folder
        if name == "..":
            return _Found(folder.path.rpartition("/")[0], folder.entry)
        path = f"{folder.path}/{name}"
        entry = self._entry(path)
        if not isinstance(entry, Entry):
            return entry
        if entry.kind == "link":
            target = entry.link if entry.link.startswith("/") else f"{folder.path}/{entry.link}"
            return self._resolve(target, depth + 1)
        return _Found(path, entry)

    def obstacle(self, path: str) -> Obstacle | None:
        found = self._resolve(path)
        return found if isinstance(found, Obstacle) else None

    def stat(self, path: str) -> Entry | None:
        found = self._resolve(path)
        if isinstance(found, _Found):
            return found.entry
        if found:
            self.unread.meet(found)
        return None

    def real(self, path: str) -> str:
        found = self._resolve(path)
        if isinstance(found, _Found):
            return found.path or "/"
        return path

    def _found(self, path: str) -> _Found:
        found = self._resolve(path)
        if not isinstance(found, _Found):
            raise OSError(errno.ENOENT, "there is no such file")
        return found

    def _existing(self, path: str) -> str:
        return self._found(path).path


def _entry_on_disk(path: str) -> Entry:
    status = os.lstat(path)
    kind = _kind(status.st_mode)
    inode = (status.st_dev, status.st_ino) if status.st_nlink > 1 else None
    return Entry(kind, status.st_size, link=os.readlink(path) if kind == "link" else "", inode=inode)


def _read_to_end(path: str, limit: int) -> bytes:
    """Files under /proc and /sys don't know their size."""
    size = size_of_regular(path)
    with open(path, "rb") as file:
        return file.read(min(limit, max(size, 1 << 18)))


class RootFiles(ResolvingFiles):
    def __init__(self, root: str, disk: Disk | None = None) -> None:
        super().__init__()
        self._root = os.path.realpath(root).rstrip("/")
        self._disk = disk or Disk()

    def _entry(self, path: str) -> Entry | Obstacle | None:
        whole = self._root + path
        try:
            return self._disk.call(whole, _entry_on_disk, whole)
        except OSError as error:
            # Looking a name up takes the permission of its folder, and none of its own.
            return obstacle_of(path.rpartition("/")[0] if error.errno == errno.EACCES else path, error)
        except ValueError:
            return None

    def _list(self, folder: str) -> list[str]:
        whole = self._root + self._existing(folder)
        return self._disk.call(whole, os.listdir, f"{whole}/")

    def open(self, path: str) -> Blob:
        real, entry = self._found(path)
        size = entry.size if entry.kind == "file" else None
        return self._disk.open(self._root + real, failed=partial(self.failed, path), size=size)

    def _read(self, path: str, limit: int) -> bytes:
        whole = self._root + self._existing(path)
        return self._disk.call(whole, _read_to_end, whole, limit)


class HostFiles(RootFiles):
    """The root folder "/", whose links it resolves faster than os.path.realpath by remembering them."""

    def __init__(self, disk: Disk | None = None) -> None:
        super().__init__("/", disk)


class WindowsFiles(Files):
    def __init__(self, disk: Disk | None = None) -> None:
        super().__init__()
        self._disk = disk or Disk()

    def stat(self, path: str) -> Entry | None:
        try:
            status = self._disk.call(path, os.stat, path)
        except OSError as error:
            self.failed(path, error)
            return None
        except ValueError:
            return None
        return Entry(_kind(status.st_mode), status.st_size)

    def real(self, path: str) -> str:
        try:
            return str(self._disk.call(path, os.path.realpath, path))
        except (OSError, ValueError):
            return os.path.normpath(path)

    def _list(self, folder: str) -> list[str]:
        return self._disk.call(folder, os.listdir, folder + "\\")

    def open(self, path: str) -> Blob:
        return self._disk.open(path, failed=partial(self.failed, path))
