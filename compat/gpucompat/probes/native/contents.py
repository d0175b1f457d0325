"""The version that a library's own bytes show, whatever its name and its folder say."""

import re
import struct

from gpucompat.formats.binary import Binary
from gpucompat.matrix.rows import LibraryKind
from gpucompat.model.version import Version

_LONGEST_FUNCTION = 1200
# x86 `mov` of a 32-bit constant to a register, to (reg), to disp8(reg) or to disp32(reg).
_X86_MOVE = re.compile(
    rb"(?=(?:[\xb8-\xbf]|\xc7[\x00-\x03\x06\x07]|\xc7\x04\x24|\xc7[\x40-\x43\x45-\x47].|\xc7\x44\x24.|\xc7\x85....)"
    rb"(...\0))",
    re.S,
)


def _constants(binary: Binary, body: bytes) -> set[int]:
    if binary.machine == "x86_64":
        return {int.from_bytes(value, "little") for value in _X86_MOVE.findall(body)}
    found, low = set(), {}
    for (word,) in struct.iter_unpack("<I", body[: len(body) & ~3]) if binary.machine == "aarch64" else ():
        register, value = word & 31, word >> 5 & 0xFFFF
        if word & 0x7FE00000 == 0x52800000:  # movz
            low[register] = value
            found.add(value)
        elif word & 0x7FE00000 == 0x72A00000 and register in low:  # movk, lsl 16
            found.discard(low[register])
            found.add(value << 16 | low[register])
    return found


def version(binary: Binary, kind: LibraryKind, major: int | None) -> Version | None:
    """`major` is the soname's. A function holds other constants too, and only one that agrees with it is taken."""
    for symbol in kind.version_symbols:
        body = binary.body(symbol, _LONGEST_FUNCTION)
        if body and symbol.endswith("_version"):
            found = {Version.of(body[2], body[1], body[0])} if len(body) == 4 else set()
        else:
            numbers = _constants(binary, body or b"")
            found = {Version.from_library_number(number, kind.version_scale) for number in numbers}
        fitting = [candidate for candidate in found if candidate.major == major]
        if len(fitting) == 1:
            return fitting[0]
    return None


def banner_version(binary: Binary, kind: LibraryKind) -> Version | None:
    """From a string or a version resource, which takes longer to find."""
    if kind.name in ("nvrtc", "nvJitLink"):
        return Version.find((binary.text_after(b"Cuda compilation tools, release ") or "").partition("V")[2])
    resource: Version | None = getattr(binary, "file_version", lambda: None)()
    if resource and kind.name == "cudart":
        return Version.from_cuda_number(resource.parts[3])
    return resource if "cudnn" in kind.name and resource and resource.major > 6 else None


def cuda_major(binary: Binary, kind: LibraryKind) -> int | None:
    """For the libraries whose version does not tell which CUDA they are built for."""
    if kind.name == "nccl":
        match = re.match(r"[0-9.]{1,20}\+cuda([0-9]{1,2})", binary.text_after(b"NCCL version 2") or "")
        return int(match[1]) if match else None
    if "cudnn" in kind.name:
        numbers = _constants(binary, binary.body("cudnnGetCudartVersion", _LONGEST_FUNCTION) or b"")
        majors = {
            number // 1000 for number in numbers if 7000 <= number < 30000 and number % 1000 < 200 and not number % 10
        }
        return majors.pop() if len(majors) == 1 else None
    linker = next((name for name in binary.needed if name.startswith("libnvJitLink.so.")), "")
    return int(linker[16:]) if linker[16:].isascii() and linker[16:].isdigit() and len(linker) < 20 else None
