"""What is being inspected: its files, its variables, and whether its programs may be run."""

import os
import sys
from collections.abc import Callable
from typing import Literal

from gpucompat.model.errors import InputError
from gpucompat.model.host import System
from gpucompat.model.record import NamedTuple
from gpucompat.system.disk import Disk
from gpucompat.system.files import Files, HostFiles, RootFiles, WindowsFiles
from gpucompat.system.unread import Obstacle

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEMS: dict[str, System] = {"win32": "windows", "darwin": "macos"}
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "HOME")
Progress = Callable[[str], None]


class Machine(NamedTuple):
    source: Literal["host", "root", "image"]
    os: System
    files: Files
    environ: dict[str, str]
    cwd: str = "/"
    timeout: float = 10.0
    command: tuple[str, ...] = ()  # what an image runs: its ENTRYPOINT and CMD
    disk: Disk | None = None

    @property
    def live(self) -> bool:
        return self.source == "host"

    @property
    def windows(self) -> bool:
        return self.os == "windows"

    def stops_its_programs(self, obstacle: Obstacle) -> bool:
        """A root folder or an image will be run by another user than the one who inspects it."""
        return self.live and obstacle.forbidden

    def child_environ(self) -> dict[str, str]:
        """Without the entries of search paths that lie on a dead mount, on which a child would hang as it starts."""
        environ = dict(self.environ)
        if self.disk and self.disk.dead:
            for variable in environ.keys() & _SEARCH_PATHS:
                alive = [entry for entry in self.entries(variable) if not self._is_dead(self.absolute(entry))]
                environ[variable] = os.pathsep.join(alive)
        return environ

    def _is_dead(self, path: str) -> bool:
        obstacle = self.files.obstacle(path)
        return self.disk is not None and self.disk.dead_mount_of(obstacle.path if obstacle else path) is not None

    def absolute(self, path: str) -> str:
        if self.windows:
            return os.path.join(self.cwd, path)
        return path if path.startswith("/") else f"{self.cwd.rstrip('/')}/{path}"

    def entries(self, variable: str) -> list[str]:
        """The entries of a list such as PATH, as they are written."""
        value = self.environ.get(variable, "")
        return value.split(";" if self.windows else ":") if value else []

    def path_folders(self) -> list[str]:
        return list(dict.fromkeys(self.absolute(entry.strip('"')) for entry in self.entries("PATH")))

    def program(self, folder: str, name: str) -> str | None:
        path = os.path.join(folder, name) if self.windows else f"{folder.rstrip('/')}/{name}"
        if self.windows and not name.lower().endswith(".exe"):
            path += ".exe"
        return path if self.files.is_file(path) and (not self.live or os.access(path, os.X_OK)) else None

    def which(self, name: str) -> str | None:
        if "/" in name or "\\" in name:
            return self.absolute(name) if self.files.is_file(self.absolute(name)) else None
        return next(filter(None, (self.program(folder, name) for folder in self.path_folders())), None)


def this_machine(timeout: float, disk: Disk | None = None) -> Machine:
    name = _SYSTEMS.get(sys.platform, "linux")
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = "/"
    files = WindowsFiles(disk) if name == "windows" else HostFiles(disk)
    return Machine(source="host", os=name, files=files, environ=dict(os.environ), cwd=cwd, timeout=timeout, disk=disk)


def root_folder(path: str, disk: Disk) -> Machine:
    try:
        disk.call(os.path.abspath(path), os.listdir, path)
    except (OSError, ValueError) as error:
        raise InputError(f"--root {path}: {getattr(error, 'strerror', error)}") from None
    return Machine(source="root", os="linux", files=RootFiles(path, disk), environ={"PATH": DEFAULT_PATH})
