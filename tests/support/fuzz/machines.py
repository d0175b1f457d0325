"""The small files of a machine, through the probes. The machine is held in memory, and nothing of it is run."""

import contextlib
import errno
import gzip
import lzma
import sys
import tempfile
from pathlib import Path

from gpucompat.formats.blob import BytesBlob
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.probes.context import Context
from gpucompat.probes.host import containers, kernel, limits, operating_system, packaging
from gpucompat.sources.machine import Collector, Where
from gpucompat.system.files import Entry, ResolvingFiles
from gpucompat.system.machine import DEFAULT_PATH, Machine
from gpucompat.system.running import procfs
from gpucompat.system.watchdog import Watchdog
from tests.support import drivers, native, samples, snapshots
from tests.support.containers import LIBRARIES, TOOLKIT, WRITTEN
from tests.support.fuzz import bundle
from tests.support.fuzz.judging import judge_new
from tests.support.snapshots import MATRICES

# A seed is text, so it holds one of these words where a compiled file belongs.
_COMPILED = {
    b"LIBRARY": native.bare_elf(),
    b"EXTENSION": samples.elf(needed=["libcudart.so.12"], gpu_code=samples.kernels(75)),
}


class _MemoryFiles(ResolvingFiles):
    def __init__(self, contents):
        super().__init__()
        self._contents, self._folders = {}, {"": set()}
        for path, data in contents.items():
            folder = ""
            for name in (name for name in path.split("/") if name not in ("", ".", "..")):
                self._folders.setdefault(folder, set()).add(name)
                folder = f"{folder}/{name}"
            self._contents[folder] = _COMPILED.get(data.strip(), data)

    def _entry(self, path):
        if path in self._folders:
            return Entry("dir")
        return Entry("file", len(self._contents[path])) if path in self._contents else None

    def _list(self, folder):
        if self._existing(folder) not in self._folders:
            raise OSError(errno.ENOTDIR, "it is not a folder")
        return list(self._folders[self._existing(folder)])

    def open(self, path):
        if self._existing(path) in self._folders:
            raise OSError(errno.EISDIR, "it is a folder")
        return BytesBlob(self._contents[self._existing(path)])


def machine_of(contents):
    environ = {"PATH": DEFAULT_PATH, **dict(bundle.settings(contents.get("variables", b"")))}
    return Machine(source="root", os="linux", files=_MemoryFiles(contents), environ=environ)


def probed(machine, where, matrices=MATRICES):
    return Collector(matrices, print, Watchdog(where.timeout))._collect(where, machine)


def _collect(machine, where):
    with contextlib.suppress(InputError):
        return judge_new(probed(machine, where), Policy(driver="535", gpus=("A100",)))


def read_environment(data):
    return _collect(machine_of(bundle.split(data)), Where(python="/app/.venv"))


def read_cmake(data):
    return _collect(machine_of(bundle.split(data)), Where(cmake=("/build",)))


def read_entry(data):
    """The file `command` has a word of the image's command on each line."""
    contents = bundle.split(data)
    words = contents.get("command", b"").decode(errors="replace").splitlines()
    return _collect(machine_of(contents)._replace(command=tuple(words)), Where())


def read_engines(data):
    contents = bundle.split(data)
    programs = {f"/usr/bin/{name}": b"" for name in (*TOOLKIT, "dockerd", "podman", "containerd", "crio")}
    machine = machine_of(programs | {f"{LIBRARIES}/libcuda.so.580.95.05": b""} | contents)
    # These probes read nothing but `files`, and look at device nodes only on a running machine.
    context = Context(machine._replace(source="host"), MATRICES)
    demands = {name: value for name, value in machine.environ.items() if name != "PATH"}
    snapshot = drivers.image(snapshots.consumer(), variables=demands) if demands else drivers.machine_with()
    snapshot = snapshot._replace(container_runtime=containers.observe(context, snapshot))
    return judge_new(snapshot, Policy(driver="535", gpus=("A100",)) if demands else None)


def engine_seeds():
    places = {
        "/etc/cdi/nvidia.yaml": "nvidia.yaml",
        "/etc/cdi/nvidia.json": "nvidia.json",
        "/etc/docker/daemon.json": "daemon.json",
        "/etc/containerd/config.toml": "containerd.toml",
        "/etc/crio/crio.conf": "crio.toml",
        "/etc/nvidia-container-runtime/config.toml": "runtime.toml",
    }
    written = [bundle.join({place: (WRITTEN / name).read_bytes()}) for place, name in places.items()]
    return written + bundle.stored("engines")


def _read_process(contents):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("maps", "status"):
            Path(folder, name).write_bytes(contents.get(name, b""))
        # From /proc, this leads to the folder.
        procfs.mapped(f"..{folder}")
        procfs.status(f"..{folder}")
    launch = procfs.Launch(arguments=contents["maps"], variables=contents["maps"], cwd="/")
    launch.words()
    launch.environ()


def read_host(data):
    contents = bundle.split(data)
    if "maps" in contents and sys.platform == "linux":
        _read_process(contents)
    machine = machine_of(contents)
    context, files = Context(machine, MATRICES), machine.files
    host = operating_system.observe(context)
    operating_system.module_kernels(machine)
    limits.locked_memory(files)
    packaging.observe(files, snapshots.machine()._replace(host=host))
    packaging.owner_of_libcuda(files, f"{LIBRARIES}/libcuda.so.1")
    # With variables the driver works, so that they are judged. Without, it is down, so that the probes ask why.
    if "variables" in contents:
        toolkits = snapshots.known((snapshots.toolkit(),))
        snapshot = drivers.machine_with(snapshots.consumer(), variables=machine.environ, toolkits=toolkits)
    else:
        loaded = "580.95.05" if files.is_file("/proc/driver/nvidia/version") else drivers.NOTHING
        snapshot = drivers.machine_with(snapshots.consumer(), module=loaded, cuda_init=100, nvml_init=9)
        snapshot = snapshot._replace(host=host._replace(container=drivers.NOTHING))
    return judge_new(snapshot._replace(kernel=kernel.observe(context, snapshot)))


def host_seeds():
    seeds = bundle.stored("host")
    module, folder = b"license=NVIDIA\0~Module signature appended~\n", "/lib/modules/6.8.0-1"
    for name, packed in (("nvidia.ko.gz", gzip.compress(module, mtime=0)), ("nvidia.ko.xz", lzma.compress(module))):
        files = {f"{folder}/modules.dep": f"updates/{name}:\n".encode(), f"{folder}/updates/{name}": packed}
        seeds.append(bundle.join(bundle.split(seeds[0]) | files))
    return seeds
