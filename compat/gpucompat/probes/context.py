"""What every probe shares during one diagnosis."""

import os
import sys
from typing import TYPE_CHECKING

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.record import NamedTuple
from gpucompat.probes.loader.glibc import GlibcProcess
from gpucompat.probes.loader.process import Binaries, Process
from gpucompat.system.machine import Machine

if TYPE_CHECKING:
    from gpucompat.system.running.interpreter import Interpreter

_ARCHITECTURES = {"AMD64": "x86_64", "ARM64": "aarch64", "arm64": "aarch64", "x86": "i386"}


class _Loader(NamedTuple):
    windows: bool
    architecture: str


class Context:
    def __init__(self, machine: Machine, matrices: Matrices) -> None:
        self.machine = machine
        self.matrices = matrices
        self.files = machine.files
        self.binaries = Binaries(machine)
        self.unread = machine.files.unread
        self.architecture = self._architecture()
        self.caller: Interpreter | None = None  # if the Python that is judged is running, and has described itself
        self._blank: dict[_Loader, Process] = {}

    def _architecture(self) -> str:
        if self.machine.live:
            name = os.environ.get("PROCESSOR_ARCHITECTURE", "") if sys.platform == "win32" else os.uname().machine
            return _ARCHITECTURES.get(name, name)
        for path in ("/bin/sh", "/usr/bin/env", "/usr/bin/python3"):
            if binary := self.binaries.get(path).binary:
                return binary.machine
        arm = self.files.is_dir("/usr/lib/aarch64-linux-gnu") or self.files.stat("/etc/nv_tegra_release")
        return "aarch64" if arm else "x86_64"

    def process(self, program: str | None = None, architecture: str = "", windows: bool = False) -> Process:
        """A process that has just started `program`. This is the seam between the operating systems' loaders."""
        loader = _Loader(windows=windows or self.machine.windows, architecture=architecture or self.architecture)
        if loader not in self._blank:
            self._blank[loader] = self._blank_process(loader)
        process = self._blank[loader].fork()
        process.start(program)
        return process

    def _blank_process(self, loader: _Loader) -> Process:
        """Every process is forked from one of these, so that the cache and the folders are read once."""
        if loader.windows:
            from gpucompat.probes.loader.windows import WindowsProcess

            return WindowsProcess(self.machine, self.binaries, loader.architecture)
        process = GlibcProcess(self.machine, self.binaries, loader.architecture)
        if process.cache_damage:
            self.unread.add("/etc/ld.so.cache", process.cache_damage, "verdict")
        return process
