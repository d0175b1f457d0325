"""A root folder of small libraries, and the models of the loaders at work in it."""

import contextlib
import os
import re
import shutil
import subprocess

from gpucompat.probes.loader.glibc import GlibcProcess
from gpucompat.probes.loader.process import Binaries
from gpucompat.probes.loader.windows import WindowsProcess
from gpucompat.system.files import RootFiles
from gpucompat.system.machine import Machine
from tests.support import native, samples, trees

REAL_LOADER = "/lib64/ld-linux-x86-64.so.2"
MULTIARCH = "lib/x86_64-linux-gnu"


class Root:
    """Paths are as a program inside the root sees them. The current folder is /cwd."""

    def __init__(self, top):
        self.top = top
        self.folder("/cwd")

    def outside(self, path):
        return self.top / path.lstrip("/")

    def folder(self, path):
        self.outside(path).mkdir(parents=True, exist_ok=True)

    def write(self, path, content):
        trees.write(self.outside(path), content, executable=True)

    def link(self, path, target):
        trees.link(self.outside(path), target)

    def elf(self, path, *needed, **options):
        options.setdefault("soname", path.rpartition("/")[2])
        self.write(path, native.bare_elf(needed=needed, **options))

    def dll(self, path, *imports, **options):
        self.write(path, samples.pe(imports, **options))

    def cache(self, *paths):
        # glibc searches the cache by halves, in descending order.
        by_name = {path.rpartition("/")[2]: path for path in paths}
        self.write("/etc/ld.so.cache", samples.ld_cache(dict(sorted(by_name.items(), reverse=True))))

    def machine(self, source="host", system="linux", **environ):
        return Machine(source=source, os=system, files=RootFiles(str(self.top)), environ=environ, cwd="/cwd")

    def glibc(self, program=None, source="host", architecture="x86_64", **environ):
        machine = self.machine(source, **environ)
        process = GlibcProcess(machine, Binaries(machine), architecture)
        process.start(program)
        return process

    def windows(self, program=None, system="windows", architecture="x86_64", **environ):
        machine = self.machine(system=system, **{"SYSTEMROOT": "/win", **environ})
        process = WindowsProcess(machine, Binaries(machine), architecture)
        process.start(program)
        return process

    def real_glibc(self, program, **environ):
        """The files that glibc itself loads, in order, and the names that it misses; None if it refuses a file.

        Raises PermissionError where it can't be asked. That takes the right to chroot, and Debian's loader for
        x86-64, whose default folders are the ones in our trees.
        """
        if os.geteuid() != 0 or not (os.path.exists(REAL_LOADER) and os.path.exists("/etc/debian_version")):
            raise PermissionError
        shutil.copy(REAL_LOADER, self.outside("/ld.so"))

        def enter():
            os.chroot(self.top)
            os.chdir("/cwd")

        try:
            done = subprocess.run(
                ["/ld.so", program],
                env={"LD_TRACE_LOADED_OBJECTS": "1", **environ},
                preexec_fn=enter,
                capture_output=True,
                text=True,
            )
        except subprocess.SubprocessError:
            raise PermissionError from None
        if done.returncode:
            return None
        real = self.machine().files.real
        paths = re.findall(r"(\S+) \(0x", done.stdout)
        files = [real(os.path.join("/cwd", path)) for path in paths if not path.startswith(("linux-vdso", "/ld.so"))]
        return files, set(re.findall(r"(\S+) => not found", done.stdout))

    def started(self, program="/bin/main", **environ):
        """The model of a program that has started, which must agree with glibc wherever glibc can be asked."""
        self.folder(f"/usr/{MULTIARCH}")
        process = self.glibc(program, **environ)
        refused = any(loaded.file.damage for loaded in process.loaded.values())
        with contextlib.suppress(PermissionError):
            modelled = None if refused else (list(process.loaded)[1:], process.missing())
            real = self.real_glibc(program, **environ)
            assert modelled == real, f"the model has {modelled}, and glibc {real}"
        return process


def winner(process, name):
    """How the process came to the file that answers to this name, or None."""
    loaded = process.holder(name)
    return loaded.how if loaded else None
