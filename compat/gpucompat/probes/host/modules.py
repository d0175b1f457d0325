"""The driver's kernel module on disk, and DKMS's tree, as dkms(8) lays it out."""

import re

from gpucompat.formats.compression import zstd_module
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.kernel import Dkms, DkmsState, Flavour
from gpucompat.model.record import NamedTuple
from gpucompat.system.files import Files

_TREE = "/var/lib/dkms"
# nvidia-fs, nvidia-peermem and the like are other modules.
_DRIVER_MODULE = r"nvidia(?:-current|-srv|-tesla(?:-[0-9]+)?|-legacy-[0-9]+xx)?(?:-open)?"
_CERTIFICATES = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")
_SIGNATURE_MARK = b"~Module signature appended~\n"
_LARGEST_MODULE = 256 << 20


class OnDisk(NamedTuple):
    flavour: Fact[Flavour]
    is_signed: Fact[bool]


def has_headers(files: Files, kernel: str) -> bool:
    return files.is_dir(f"/lib/modules/{kernel}/build/include")


def certificate(files: Files) -> str:
    return next((path for path in _CERTIFICATES if files.is_file(path)), "")


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]{1,9}", name)]


def dkms(files: Files, kernel: str) -> Fact[Dkms]:
    """The newest version that has its source. Upgrades often leave the folders of older ones behind."""
    found = [
        Dkms(
            module=module,
            version=version,
            kernel=kernel,
            state=_state(files, module, version, kernel),
            has_headers=has_headers(files, kernel),
        )
        for module in files.names(_TREE)
        if re.fullmatch(_DRIVER_MODULE, module)
        for version in files.names(f"{_TREE}/{module}")
        if version[0].isdigit()
    ]
    if not found:
        return Absent(_TREE)
    return Known(max(found, key=lambda one: (one.state != "broken", _numbers(one.version))), _TREE)


def _state(files: Files, module: str, version: str, kernel: str) -> DkmsState:
    folder = f"{_TREE}/{module}/{version}"
    if not files.is_dir(f"{folder}/source"):
        return "broken"
    for architecture in files.names(f"{folder}/{kernel}"):
        build = f"{folder}/{kernel}/{architecture}"
        if files.is_dir(f"{build}/module"):
            active = files.real(f"{_TREE}/{module}/kernel-{kernel}-{architecture}")
            return "installed" if active == files.real(build) else "built"
    # A build that succeeds takes its log away. The first line names the kernel.
    if f" for kernel {kernel} " in files.text(f"{folder}/build/make.log", 512):
        return "failed"
    return "added"


def dkms_for_next_kernel(files: Files, running: str) -> Fact[Dkms]:
    """Boot loaders start the newest kernel."""
    nothing = Absent("no newer kernel lacks the module")
    if not any(name.startswith("nvidia") for name in files.names(_TREE)):
        return nothing
    # A kernel that has been removed leaves its folder, but not its own modules.
    newer = [name for name in files.names("/lib/modules") if _numbers(name) > _numbers(running)]
    installed = [name for name in newer if files.is_dir(f"/lib/modules/{name}/kernel")]
    if not installed:
        return nothing
    newest = max(installed, key=_numbers)
    state = dkms(files, newest)
    if isinstance(state, Known) and state.value.state != "installed" and not _module_file(files, newest):
        return state
    return nothing


def _module_file(files: Files, kernel: str) -> str | None:
    folder = f"/lib/modules/{kernel}"
    listed = re.search(rf"(?m)^(\S*/{_DRIVER_MODULE}\.ko(?:\.\w+)?):", files.text(f"{folder}/modules.dep"))
    return f"{folder}/{listed[1]}" if listed else None


def on_disk(files: Files, kernel: str) -> OnDisk:
    """This is slow, and of use only when no module is loaded."""
    path = _module_file(files, kernel)
    contents = _unpacked(files.read(path, _LARGEST_MODULE) or b"", path) if path else b""
    licence = re.search(rb"license=(Dual MIT/GPL|NVIDIA)\0", contents)
    if path is None or licence is None:
        unknown = Unknown("no module of this kernel could be read")
        return OnDisk(flavour=unknown, is_signed=unknown)
    flavour: Flavour = "proprietary" if licence[1] == b"NVIDIA" else "open"
    return OnDisk(flavour=Known(flavour, path), is_signed=Known(contents.endswith(_SIGNATURE_MARK), path))


def _unpacked(data: bytes, path: str) -> bytes:
    """Empty if it is damaged, or if this Python can't unpack it."""
    if path.endswith(".ko"):
        return data
    import gzip
    import io
    import lzma
    import zlib

    codec = {"gz": gzip, "xz": lzma, "zst": zstd_module()}.get(path.rpartition(".")[2])
    if codec is None:
        return b""
    try:
        with codec.open(io.BytesIO(data)) as file:
            return bytes(file.read(_LARGEST_MODULE))
    except (OSError, EOFError, lzma.LZMAError, zlib.error, getattr(codec, "ZstdError", OSError)):
        return b""
