"""Every CUDA toolkit, and which one is active."""

import contextlib
import re

from gpucompat.formats import host_config
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.host import CompilerLimits, Toolkit
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.python.environment import Environment
from gpucompat.system.process import Job

DEBIAN_ROOT = "/usr/lib/nvidia-cuda-toolkit"
CHOSEN_BY = ("PATH", "CUDA_HOME", "CUDA_PATH", "conda", "default")
_RELEASE = re.compile(r"release ([0-9]{1,3}\.[0-9]{1,3})(?:, V([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,5}))?")
_VERSION_FILES = (
    ("version.json", r'"cuda(?:_nvcc|_cudart)?" ?: ?\{[^{}]{0,200}"version" ?: ?"([0-9.]{3,12})'),
    ("version.txt", r"CUDA Version ([0-9.]{3,12})"),
)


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
    top = "/usr" if root == DEBIAN_ROOT else root
    for folder in [f"{top}/include", *context.files.glob(top, "targets/*/include"), f"{top}/Library/include"]:
        if text := context.files.text(f"{folder}/{name}", 1 << 15):
            return context.files.real(f"{folder}/{name}"), text
    return "", ""


def real_nvcc(context: Context, path: str) -> str:
    """Through links, and through the wrapper scripts of Debian and of module systems."""
    real = context.files.real(path)
    head = context.files.text(real, 4096)
    wrapped = re.search(r"""[\s"'](/[^\s"'$]{0,400}/nvcc)[\s"']""", head) if head.startswith("#!") else None
    return context.files.real(wrapped[1]) if wrapped and context.files.is_file(wrapped[1]) else real


def _candidates(context: Context, python: Environment | None) -> list[tuple[str, str]]:
    machine, files = context.machine, context.files
    found: list[tuple[str, str]] = []
    for folder in machine.path_folders():
        nvcc = machine.program(folder, "nvcc")
        if nvcc and file_name(files.real(nvcc)) not in ("ccache", "sccache"):
            found.append((nvcc, "PATH" if not found else "folder"))
    # A runtime image has the toolkit's bin on PATH, and no nvcc in it.
    on_path = [folder_of(folder.rstrip("/")) for folder in machine.path_folders()]
    found += [(root, "folder" if found else "PATH") for root in on_path if file_name(root).startswith("cuda")]
    found += [
        (machine.absolute(value), name) for name in ("CUDA_HOME", "CUDA_PATH") if (value := machine.environ.get(name))
    ]
    found += [(value, "folder") for name, value in machine.environ.items() if name.startswith("CUDA_PATH_V")]
    prefixes = [python.python.prefix if python else "", machine.environ.get("CONDA_PREFIX", "")]
    found += [(prefix, "conda") for prefix in prefixes if prefix and files.is_dir(f"{prefix}/conda-meta")]
    if machine.windows:
        programs = machine.environ.get("PROGRAMFILES", "C:\\Program Files")
        found += [(root, "folder") for root in files.glob(f"{programs}\\NVIDIA GPU Computing Toolkit\\CUDA", "v*")]
    else:
        found += [(root, "default") for root in ("/usr/local/cuda", "/opt/cuda")]
        for top, pattern in (("/usr/local", "cuda*"), ("/opt", "cuda*"), ("/opt/nvidia", "hpc_sdk/*/*/cuda/[0-9]*")):
            found += [(root, "folder") for root in files.glob(top, pattern)]
        found += [(root, "folder") for root in [*files.glob("/opt", "cuda/[0-9]*"), DEBIAN_ROOT]]
    wheels = (root for site in (python.sites if python else ()) for root in files.glob(site, "nvidia/cu[0-9]*"))
    return found + [(root, "wheel") for root in wheels if machine.program(f"{root}/bin", "nvcc")]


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


def observe(context: Context, python: Environment | None) -> Fact[tuple[Toolkit, ...]]:
    machine, files = context.machine, context.files
    roots: dict[str, tuple[str | None, list[str]]] = {}
    for path, how in _candidates(context, python):
        if not files.stat(path):
            continue
        nvcc = path if files.is_file(path) else machine.program(f"{path}/bin", "nvcc")
        root = files.real(folder_of(folder_of(real_nvcc(context, nvcc))) if nvcc else path)
        if root not in roots:
            names = (name for folder in library_folders(context, root) for name in files.names(folder))
            if not nvcc and not any(name.startswith(("libcudart.so", "cudart64_")) for name in names):
                continue
            roots[root] = nvcc, []
        roots[root][1].append(how)
    ranks = {root: min(CHOSEN_BY.index(h) if h in CHOSEN_BY else 9 for h in hows) for root, (_, hows) in roots.items()}
    active = min((root for root in roots if ranks[root] < 9), key=ranks.__getitem__, default=None)
    jobs = {
        root: Job([nvcc, "--version"], machine.timeout, machine.environ)
        for root, (nvcc, _) in roots.items()
        if nvcc and machine.live and ranks[root] < 9
    }
    toolkits = []
    for root, (nvcc, hows) in roots.items():
        outcome = jobs[root].wait() if root in jobs else None
        match = _RELEASE.search(outcome.output) if outcome else None
        if outcome and not match:
            context.unread[f"{nvcc} --version"] = f"it gave no version: {outcome.detail}"
        version = Known(Version(match[2] or match[1]), "nvcc --version") if match else None
        toolkits.append(
            Toolkit(
                root,
                version or _version_on_disk(context, root, nvcc),
                Known(nvcc, hows[0]) if nvcc else Absent(f"{root}/bin"),
                _limits(context, root) if nvcc else Absent("it has no nvcc"),
                tuple(dict.fromkeys(hows)),
                root == active,
            )
        )
    return Known(tuple(toolkits), "a search") if toolkits else Absent("PATH, CUDA_HOME and the usual folders")
