"""What Linux's /proc tells of a process. Reading it neither stops nor changes the process."""

import contextlib
import os
import re

from gpucompat.model.record import NamedTuple

DELETED = " (deleted)"
# A line of /proc/PID/maps: addresses, permissions, offset, device, inode and path. Only code is of interest.
_CODE = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) ..x. \S+ \S+ \S+ +(/.*)$", re.MULTILINE)
_NO_FILES = (b"/memfd:", b"/dev/", b"/SYSV")


class Launch(NamedTuple):
    """How a program was started. This holds the user's secrets, and never goes into a snapshot."""

    arguments: bytes
    variables: bytes
    cwd: str

    def words(self) -> list[str]:
        return [os.fsdecode(word) for word in self.arguments.split(b"\0") if word]

    def environ(self) -> dict[str, str]:
        settings = (os.fsdecode(setting).partition("=") for setting in self.variables.split(b"\0"))
        return {name: value for name, equals, value in settings if name and equals}


class Seen(NamedTuple):
    """One process, at one moment."""

    pid: int
    program: str
    # Each mapped file, with a path that gives its mapped contents while the process lives. As in /proc, the name of a
    # file that has been deleted or replaced ends in DELETED.
    files: dict[str, str]
    launch: Launch
    failed: bool = False
    is_ours: bool = True  # False for another user's
    in_container: bool = False  # its paths lead to other files than ours do
    is_python: bool = False  # True if that is known, whatever its program is called


def _read(pid: int | str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()


def status(pid: int | str) -> dict[str, str]:
    lines = (line.partition(":") for line in _read(pid, "status").decode("latin-1").split("\n"))
    return {name: value.strip() for name, _, value in lines}


def launch_of(pid: int | str) -> Launch:
    cwd = os.readlink(f"/proc/{pid}/cwd")
    return Launch(arguments=_read(pid, "cmdline"), variables=_read(pid, "environ"), cwd=cwd)


def mapped(pid: int) -> dict[str, str]:
    files = {}
    for start, end, path in _CODE.findall(_read(pid, "maps")):
        if not path.startswith(_NO_FILES):
            name = os.fsdecode(path.replace(b"\\012", b"\n"))
            files[name] = f"/proc/{pid}/map_files/{int(start, 16):x}-{int(end, 16):x}"
    return files


def _sees_other_files(pid: int, paths: list[str]) -> bool:
    # Services and sandboxes often have mounts of their own, and still the same files.
    if os.path.samefile(f"/proc/{pid}/ns/mnt", "/proc/self/ns/mnt"):
        return False
    try:
        return not all(os.path.samefile(path, f"/proc/{pid}/root{path}") for path in paths)
    except OSError:
        return True


def look(pid: int, launch: Launch | None = None) -> Seen:
    """Raises OSError if the process is gone, or may not be read."""
    files, program = mapped(pid), os.readlink(f"/proc/{pid}/exe")
    # Unlike map_files, this one can be opened without privileges.
    files[program] = f"/proc/{pid}/exe"
    return Seen(
        pid=pid,
        program=program,
        files=files,
        launch=launch or launch_of(pid),
        is_ours=os.stat(f"/proc/{pid}").st_uid == os.geteuid(),
        in_container=_sees_other_files(pid, [path for path in files if not path.endswith(DELETED)]),
    )


def _children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            # The state and the parent follow the program's name, which may hold any character.
            parent = int(_read(name, "stat").rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    return children


def family(pid: int) -> list[int]:
    """The process and all its descendants, parents first."""
    children, found = _children_by_parent(), [pid]
    for member in found:
        found += children.pop(member, [])
    return found
