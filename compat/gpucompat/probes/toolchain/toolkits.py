"""Every CUDA toolkit, and which one is active."""

import contextlib
import re

from gpucompat.formats import host_config
from gpucompat.model.cmake import COMPILER_VARIABLE
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.host import CompilerLimits, FoundBy, Toolkit
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.python.environment import Environment
from gpucompat.system.process import Job

DEBIAN_ROOT = "/usr/lib/nvidia-cuda-toolkit"
# The ways of finding a toolkit that can make it the active one. The first is the strongest.
CHOSEN_BY: tuple[FoundBy, ...] = ("PATH", "CUDA_HOME", "CUDA_PATH", "conda", "default")
_RELEASE = re.compile(r"release ([0-9]{1,3}\.[0-9]{1,3})(?:, V([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,5}))?")
_VERSION_FILES = (
    ("version.json", r'"cuda(?:_nvcc|_cudart)?" ?: ?\{[^{}]{0,200}"version" ?: ?"([0-9.]{3,12})'),
    ("version.txt", r"CUDA Version ([0-9.]{3,12})"),
)


class _Candidate(NamedTuple):
    path: str  # an nvcc, or a folder that may be a toolkit
    found_by: FoundBy


class _Installation(NamedTuple):
    nvcc: str | None
    found_by: list[FoundBy]

    def is_chosen(self) -> bool:
        return any(way in CHOSEN_BY for way in self.found_by)


def library_folders(context: Context, root: str) -> list[str]:
    if context.machine.windows:
        names = ["bin\\x64", "bin\\x86_64", "bin", "Library\\bin"]
        return [f"{root}\\{name}" for name in names if context.files.is_dir(f"{root}\\{name}")]
    if root in (DEBIAN_ROOT, "/usr"):
        folders = [f"/usr/lib/{context.architecture}-linux-gnu", "/usr/lib64"]
    else:
        folders = [f"{root}/lib64", f"{root}/lib", *context.files.glob(root, "targets/*/lib")[:1]]
    return list(dict.fromkeys(context.files.real(folder) for folder in folders if context.files.is_dir(folder)))


def _header(context: Context, root: str, name: str) -> tuple[str, str]:
    """The header's path and the start of its text. Both are empty if it is not there."""
    top = "/usr" if root == DEBIAN_ROOT else root
    for folder in [f"{top}/include", *context.files.glob(top, "targets/*/include"), f"{top}/Library/include"]:
        if text := context.files.text(f"{folder}/{name}", 1 << 15):
            return context.files.real(f"{folder}/{name}"), text
    return "", ""


def real_nvcc(context: Context, path: str) -> str:
    """Follows links, and the wrapper scripts of Debian and of module systems."""
    real = context.files.real(path)
    head = context.files.text(real, 4096)
    wrapped = re.search(r"""[\s"'](/[^\s"'$]{0,400}/nvcc)[\s"']""", head) if head.startswith("#!") else None
    return context.files.real(wrapped[1]) if wrapped and context.files.is_file(wrapped[1]) else real


def root_of(context: Context, nvcc: str) -> str:
    return context.files.real(folder_of(folder_of(real_nvcc(context, nvcc))))


def named_for_cmake(context: Context) -> str | None:
    """The program in CUDACXX. Like CMake, this takes the whole value for a path before it splits off arguments."""
    value = context.machine.environ.get(COMPILER_VARIABLE, "").strip()
    if not value:
        return None
    first = value[1:].partition(value[0])[0] if value[0] in "\"'" else value.split()[0]
    return context.machine.which(value) or context.machine.which(first)


def is_nvcc(context: Context, path: str) -> bool:
    return file_name(real_nvcc(context, path)).lower() in ("nvcc", "nvcc.exe")


def _on_path(context: Context) -> list[_Candidate]:
    """PATH chooses its first nvcc. Those that follow are merely installed."""
    machine = context.machine
    folders = machine.path_folders()
    programs = filter(None, (machine.program(folder, "nvcc") for folder in folders))
    compilers = [nvcc for nvcc in programs if file_name(context.files.real(nvcc)) not in ("ccache", "sccache")]
    # A runtime image has the toolkit's bin on PATH, and no nvcc in it.
    parents = (folder_of(folder.rstrip("/")) for folder in folders)
    roots = [parent for parent in parents if file_name(parent).startswith("cuda")]
    if not compilers:
        return [_Candidate(root, "PATH") for root in roots]
    first, *others = compilers
    return [_Candidate(first, "PATH"), *(_Candidate(path, "folder") for path in others + roots)]


def _in_usual_folders(context: Context) -> list[_Candidate]:
    files = context.files
    if context.machine.windows:
        programs = context.machine.environ.get("PROGRAMFILES", "C:\\Program Files")
        roots = files.glob(f"{programs}\\NVIDIA GPU Computing Toolkit\\CUDA", "v*")
        return [_Candidate(root, "folder") for root in roots]
    roots = [
        *files.glob("/usr/local", "cuda*"),
        *files.glob("/opt", "cuda*"),
        *files.glob("/opt/nvidia", "hpc_sdk/*/*/cuda/[0-9]*"),
        *files.glob("/opt", "cuda/[0-9]*"),
        DEBIAN_ROOT,
    ]
    defaults = [_Candidate("/usr/local/cuda", "default"), _Candidate("/opt/cuda", "default")]
    return defaults + [_Candidate(root, "folder") for root in roots]


def _candidates(context: Context, python: Environment | None) -> list[_Candidate]:
    machine, files = context.machine, context.files
    found = _on_path(context)
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if value := machine.environ.get(variable):
            found.append(_Candidate(machine.absolute(value), variable))
    found += [_Candidate(value, "folder") for name, value in machine.environ.items() if name.startswith("CUDA_PATH_V")]
    for prefix in (python.python.prefix if python else "", machine.environ.get("CONDA_PREFIX", "")):
        if prefix and files.is_dir(f"{prefix}/conda-meta"):
            found.append(_Candidate(prefix, "conda"))
    found += _in_usual_folders(context)
    if (named := named_for_cmake(context)) and is_nvcc(context, named):
        found.append(_Candidate(named, "folder"))
    for site in python.sites if python else ():
        roots = files.glob(site, "nvidia/cu[0-9]*")
        found += [_Candidate(root, "wheel") for root in roots if machine.program(f"{root}/bin", "nvcc")]
    return found


def _version_on_disk(context: Context, root: str, nvcc: str | None) -> Fact[Version]:
    files = context.files
    binary = context.binaries.get(real_nvcc(context, nvcc), keep=False).binary if nvcc else None
    with contextlib.suppress(ValueError):
        if binary and (match := _RELEASE.match(binary.text_after(b"Cuda compilation tools, ") or "")):
            return Known(Version(match[2] or match[1]), f"the contents of {nvcc}")
    for name, pattern in _VERSION_FILES:
        match = re.search(pattern, files.text(f"{root}/{name}", 1 << 16))
        if match and (version := Version.find(match[1])):
            return Known(version, f"{root}/{name}")
    for name in files.names(f"{root}/conda-meta"):
        if match := re.match(r"(?:cuda-cudart|cudatoolkit)-([0-9]{1,3}\.[0-9]{1,3})", name):
            return Known(Version(match[1]), f"conda-meta/{name}")
    for header in ("cuda_runtime_api.h", "cuda.h"):
        path, text = _header(context, root, header)
        if match := re.search(r"#define {1,9}CUDA(?:RT)?_VERSION {1,40}([0-9]{4,6})", text):
            return Known(Version.from_cuda_number(int(match[1])), path)
    runtimes = [path for folder in library_folders(context, root) for path in files.glob(folder, "libcudart.so.*")]
    if versions := [version for path in runtimes if (version := Version.find(file_name(path)))]:
        return Known(max(versions), "the name of its libcudart")
    return Unknown("no file in it tells its version")


def _limits(context: Context, root: str) -> Fact[CompilerLimits]:
    for name in ("crt/host_config.h", "host_config.h"):
        path, text = _header(context, root, name)
        if limits := host_config.read(text):
            return Known(limits, path)
    return Unknown("its host_config.h was not found")


def of_nvcc(context: Context, nvcc: str) -> Toolkit:
    """The toolkit of this compiler, from its files alone."""
    root = root_of(context, nvcc)
    version = _version_on_disk(context, root, nvcc)
    return Toolkit(root=root, version=version, nvcc=Known(nvcc, "its path"), limits=_limits(context, root))


def _has_runtime(context: Context, root: str) -> bool:
    names = (name for folder in library_folders(context, root) for name in context.files.names(folder))
    return any(name.startswith(("libcudart.so", "cudart64_")) for name in names)


def _installations(context: Context, python: Environment | None) -> dict[str, _Installation]:
    """The candidates that hold an nvcc or a runtime, by their real roots."""
    files = context.files
    found: dict[str, _Installation] = {}
    for path, found_by in _candidates(context, python):
        if not files.stat(path):
            continue
        nvcc = path if files.is_file(path) else context.machine.program(f"{path}/bin", "nvcc")
        root = root_of(context, nvcc) if nvcc else files.real(path)
        if root in found:
            found[root].found_by.append(found_by)
        elif nvcc or _has_runtime(context, root):
            found[root] = _Installation(nvcc=nvcc, found_by=[found_by])
    return found


def _active_root(installations: dict[str, _Installation]) -> str | None:
    for way in CHOSEN_BY:
        for root, installation in installations.items():
            if way in installation.found_by:
                return root
    return None


def _version(context: Context, root: str, nvcc: str | None, job: Job | None) -> Fact[Version]:
    if job:
        outcome = job.wait()
        if match := _RELEASE.search(outcome.output):
            return Known(Version(match[2] or match[1]), "nvcc --version")
        context.unread.add(f"{nvcc} --version", f"it gave no version: {outcome.detail}", "nothing")
    return _version_on_disk(context, root, nvcc)


class ToolkitProbe:
    """Starts nvcc as it is made, so that nvcc runs beside the other probes."""

    def __init__(self, context: Context, python: Environment | None) -> None:
        self._context, machine = context, context.machine
        self._installations = _installations(context, python)
        # Only an nvcc that something chooses is run. The files of the others tell their versions.
        self._jobs: dict[str, Job] = {}
        for root, installation in self._installations.items():
            if machine.live and installation.nvcc and installation.is_chosen():
                self._jobs[root] = Job([installation.nvcc, "--version"], machine.timeout, machine.child_environ())

    def finish(self) -> Fact[tuple[Toolkit, ...]]:
        context, active = self._context, _active_root(self._installations)
        toolkits = []
        for root, (nvcc, found_by) in self._installations.items():
            toolkit = Toolkit(
                root=root,
                version=_version(context, root, nvcc, self._jobs.get(root)),
                nvcc=Known(nvcc, found_by[0]) if nvcc else Absent(f"{root}/bin"),
                limits=_limits(context, root) if nvcc else Absent("it has no nvcc"),
                found_by=tuple(dict.fromkeys(found_by)),
                active=root == active,
            )
            toolkits.append(toolkit)
        return Known(tuple(toolkits), "a search") if toolkits else _none_found(context)


def _none_found(context: Context) -> Absent | Unknown:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        folder = context.machine.environ.get(variable)
        if folder and (obstacle := context.files.obstacle(context.machine.absolute(f"{folder}/bin"))):
            return Unknown(f"{obstacle.path}: {obstacle.why}")
    return Absent("PATH, CUDA_HOME and the usual folders")
