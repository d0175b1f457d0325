"""The driver's libraries on disk: real, stub or cuda-compat, and which one the loader comes to."""

import contextlib
import re

from gpucompat.formats.binary import Binary
from gpucompat.model.consumer import Copy
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.host import DriverFile, DriverFileKind
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Need, Process

LIBCUDA = {"linux": "libcuda.so.1", "windows": "nvcuda.dll"}
NVML = {"linux": "libnvidia-ml.so.1", "windows": "nvml.dll"}
_LARGEST_STUB = 1 << 20
# `return CUDA_ERROR_STUB_LIBRARY` on x86-64 and on Arm; before CUDA 11.1 the stubs returned -1.
_STUB_RETURNS = (b"\xb8\x22\0\0\0\xc3", b"\x40\x04\x80\x52", b"\xb8\xff\xff\xff\xff\xc3", b"\x83\xc8\xff\xc3")


def _is_stub(binary: Binary) -> bool:
    if binary.blob.size > _LARGEST_STUB:
        return False
    body = binary.body("cuInit", 64)
    if body is not None:
        return len(body) <= 16 and any(code in body for code in _STUB_RETURNS)
    # A file without cuInit is NVML. The phrase would not do for libcuda, as every real one holds it too.
    return binary.text_after(b"is a stub library") is not None


def _accepted_branches(binary: Binary) -> tuple[int, ...]:
    note = binary.section(".note.cuda.fwd_compatibility")
    listed = re.search(rb'"driver" ?: ?\[([0-9, ]{1,400})\]', note.read_up_to(0, 4096), re.I) if note else None
    return tuple(int(number) for number in re.findall(rb"[0-9]{1,4}", listed[1])) if listed else ()


def _version(binary: Binary | None, path: str) -> Fact[Version]:
    # The contents can't tell, because they hold the version strings of many other drivers.
    if named := re.search(r"\.so\.([0-9]{3}\.[0-9]{1,3}(?:\.[0-9]{1,3})?)$", path):
        return Known(Version(named[1]), "the file's name")
    with contextlib.suppress(ValueError):
        resource = getattr(binary, "file_version", lambda: None)()
        if resource and resource.parts[2] > 10:
            # Windows' 31.0.15.3713 is NVIDIA's 537.13.
            digits = f"{resource.parts[2] % 10}{resource.parts[3]:04}"
            return Known(Version(f"{digits[:3]}.{digits[3:]}"), "the file's version resource")
    return Unknown(f"the name {file_name(path)} has no version")


def describe(context: Context, copy: Copy) -> DriverFile:
    file = context.binaries.get(copy.path)
    kind: DriverFileKind = "wsl" if file.real.startswith("/usr/lib/wsl/") else "driver"
    branches: tuple[int, ...] = ()
    with contextlib.suppress(ValueError):
        if binary := file.loadable:
            # cuda-compat's library is the driver's own, so only its place tells the two apart.
            if re.search(r"(?:/|^)(?:cuda-)?compat(?:/lib(?:\.real)?)?$", folder_of(file.real)):
                branches = _accepted_branches(binary)
                kind = "compat"
            elif _is_stub(binary):
                kind = "stub"
    version = _version(file.binary, file.real)
    return DriverFile(path=file.real, kind=kind, version=version, via=copy.via, entry=copy.entry, branches=branches)


def copies(context: Context, process: Process, name: str) -> tuple[DriverFile, ...]:
    found = list(process.copies(Need(name, by=None, loaded=process.holder(name))))
    if name == NVML["windows"]:
        # Older drivers keep NVML in a folder that Windows does not search.
        older = f"{context.machine.environ.get('PROGRAMFILES', '')}\\NVIDIA Corporation\\NVSMI\\{name}"
        if context.files.is_file(older):
            found.append(Copy(older, via="NVIDIA's folder"))
    return tuple(describe(context, copy) for copy in found)


def compat_packages(context: Context) -> tuple[DriverFile, ...]:
    patterns = ["compat/libcuda.so.*.*", "compat/lib*/libcuda.so.*.*"]
    paths = [path for pattern in patterns for path in context.files.glob("/usr/local", f"cuda*/{pattern}")]
    if prefix := context.machine.environ.get("CONDA_PREFIX"):
        paths += context.files.glob(prefix, "cuda-compat/libcuda.so.*.*")
    # NVIDIA's container runtime can put this one folder on the loader's path by itself.
    hooked = context.files.real("/usr/local/cuda/compat")
    found = []
    for path in dict.fromkeys(map(context.files.real, paths)):
        via = "NVIDIA's container runtime" if folder_of(path) == hooked else ""
        found.append(describe(context, Copy(path, via)))
    return tuple(found)
