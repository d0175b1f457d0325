"""What is being inspected: its files, its variables, and whether its programs may be run."""

import os
import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

from gpucompat.model.errors import InputError
from gpucompat.model.host import System
from gpucompat.system.files import Files, HostFiles, RootFiles, WindowsFiles

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEMS: dict[str, System] = {"win32": "windows", "darwin": "macos"}
Progress = Callable[[str], None]


class Machine(NamedTuple):
    source: Literal["host", "root", "image"]
    os: System
    files: Files
    environ: dict[str, str]
    cwd: str = "/"
    timeout: float = 10.0

    @property
    def live(self) -> bool:
        return self.source == "host"

    @property
    def windows(self) -> bool:
        return self.os == "windows"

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


def this_machine(timeout: float) -> Machine:
    name = _SYSTEMS.get(sys.platform, "linux")
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = "/"
    files = WindowsFiles() if name == "windows" else HostFiles()
    return Machine(source="host", os=name, files=files, environ=dict(os.environ), cwd=cwd, timeout=timeout)


def root_folder(path: str) -> Machine:
    try:
        os.listdir(path)
    except (OSError, ValueError) as error:
        raise InputError(f"--root {path}: {getattr(error, 'strerror', error)}") from None
    return Machine(source="root", os="linux", files=RootFiles(path), environ={"PATH": DEFAULT_PATH})
