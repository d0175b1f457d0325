"""The version that a library's own bytes show, whatever its name and its folder say."""

import re
import struct

from gpucompat.formats.binary import Binary
from gpucompat.matrix.rows import LibraryKind
from gpucompat.model.version import Version

_LONGEST_FUNCTION = 1200
# x86 `mov` of a 32-bit constant to a register, to (reg), to disp8(reg) or to disp32(reg).
_X86_MOVE = (
    rb"(?s)(?=(?:[\xb8-\xbf]|\xc7[\x00-\x03\x06\x07]|\xc7\x04\x24|\xc7[\x40-\x43\x45-\x47].|\xc7\x44\x24.|\xc7\x85....)"
    rb"(...\0))"
)
_ARM_OPERATION = 0x7FE00000
_ARM_MOVZ = 0x52800000
_ARM_MOVK_HIGH = 0x72A00000


def _arm_constants(body: bytes) -> set[int]:
    """Arm builds a 32-bit constant in two instructions: movz sets its low half, and movk its high half."""
    found = set()
    low_halves = {}
    for (word,) in struct.iter_unpack("<I", body[: len(body) - len(body) % 4]):
        operation = word & _ARM_OPERATION
        register = word & 31
        value = (word >> 5) & 0xFFFF
        if operation == _ARM_MOVZ:
            low_halves[register] = value
            found.add(value)
        elif operation == _ARM_MOVK_HIGH and register in low_halves:
            found.discard(low_halves[register])
            found.add(value << 16 | low_halves[register])
    return found


def _constants(binary: Binary, body: bytes) -> set[int]:
    if binary.machine == "x86_64":
        return {int.from_bytes(value, "little") for value in re.findall(_X86_MOVE, body)}
    if binary.machine == "aarch64":
        return _arm_constants(body)
    return set()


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
        majors = {number // 1000 for number in numbers if _could_be_cuda(number)}
        return majors.pop() if len(majors) == 1 else None
    # nvJitLink's soname carries CUDA's major, and the libraries that link it come from the same CUDA.
    linker = next((name for name in binary.needed if name.startswith("libnvJitLink.so.")), "")
    digits = re.fullmatch(r"libnvJitLink\.so\.([0-9]{1,3})", linker)
    return int(digits[1]) if digits else None


def _could_be_cuda(number: int) -> bool:
    """CUDA writes 12.4 as 12040."""
    major, rest = divmod(number, 1000)
    minor, last_digit = divmod(rest, 10)
    return 7 <= major < 30 and minor < 20 and last_digit == 0
