"""The GPU code in a program. NVIDIA does not document the format: the layout is measured, from CUDA 11.8 to 13.3."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from gpucompat.formats import compression
from gpucompat.formats.blob import Blob, FormatError
from gpucompat.model.gpu_code import CodeGroup, in_order
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

MAGIC = 0xBA55ED50
PTX, CUBIN = 1, 2
ARCH_ONLY, FAMILY_ONLY, LZ4, ZSTD = 0x100000, 0x200000, 0x2000, 0x8000
MOST_ENTRIES = 500_000
LARGEST_UNPACKED = 4 << 20
_LARGEST_LINK_STUB = 4096
_SAMPLED_CONTAINERS = 64

_CONTAINER = struct.Struct("<IHHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_Raw = tuple[tuple[int, ...], int]  # the fields of an entry, and its offset


# The fields of an entry that say what it was compiled for.
_compiled_for = itemgetter(0, 4, 5, 6, 7)


class Entry(NamedTuple):
    kind: int
    target: str
    version: tuple[int, int]  # of the PTX ISA
    flags: int
    offset: int
    stored: int
    size: int


class _Piece(NamedTuple):
    """What an entry was compiled for."""

    kind: int
    arch: int
    flags: int
    version: tuple[int, int]


class GpuCode(NamedTuple):
    groups: tuple[CodeGroup, ...]
    ptx: Version | None
    sample: Entry | None  # a small cubin, which is the quickest to ask who built it


def _walk(section: Blob) -> Iterator[list[_Raw]]:
    """torch has 3,000 entries, so they stay as they are unpacked."""
    at, budget, read = 0, MOST_ENTRIES, section.reader()
    try:
        while at + _CONTAINER.size <= section.size:
            magic, _, header, size = _CONTAINER.unpack(read(at, _CONTAINER.size))
            if magic == 0:
                padding = section.read_up_to(at, 4096)
                at += max(8, (len(padding) - len(padding.lstrip(b"\0"))) & ~7)
            elif magic != MAGIC or header < _CONTAINER.size or at + header + size > section.size:
                raise FormatError("its GPU code is in a format that we don't know")
            else:
                entries, at, end = [], at + header, at + header + size
                while at + _ENTRY.size <= end and (budget := budget - 1) >= 0:
                    fields = _ENTRY.unpack(read(at, _ENTRY.size))
                    if fields[0] in (PTX, CUBIN):
                        entries.append((fields, at))
                    at += fields[1] + fields[2]
                    if fields[1] < 48 or at > end:
                        raise FormatError("its GPU code is damaged")
                yield entries
                at = end + 7 & ~7
            if (budget := budget - 1) < 0:
                raise FormatError(f"it has more than {MOST_ENTRIES} pieces of GPU code")
    except (OSError, struct.error):
        raise FormatError("its GPU code can't be read") from None


def _target(kind: int, arch: int, flags: int) -> str:
    name = f"compute_{arch}" if kind == PTX else f"sm_{arch}"
    if flags & ARCH_ONLY:
        return f"{name}a"
    if flags & FAMILY_ONLY:
        return f"{name}f"
    return name


def _entry(raw: _Raw) -> Entry:
    (kind, header, padded, packed, minor, major, arch, flags, size), at = raw
    stored, size = (packed, size) if flags & (LZ4 | ZSTD) else (padded, padded)
    return Entry(
        kind=kind,
        target=_target(kind, arch, flags),
        version=(major, minor),
        flags=flags,
        offset=at + header,
        stored=stored,
        size=size,
    )


def containers(section: Blob) -> Iterator[list[Entry]]:
    return (list(map(_entry, entries)) for entries in _walk(section))


def _payload(section: Blob, entry: Entry) -> bytes | None:
    if max(entry.size, entry.stored) > LARGEST_UNPACKED:
        return None
    try:
        data = section.read(entry.offset, entry.stored)
        if entry.flags & ZSTD:
            return compression.zstd_block(data, entry.size)
        return compression.lz4_block(data, entry.size) if entry.flags & LZ4 else data
    except FormatError:
        return None


def _is_link_stub(section: Blob, entries: list[Entry]) -> bool:
    """nvcc's link step adds a container with no kernel in it, for its own -arch and not that of the code."""
    if any(entry.kind == PTX or entry.size > _LARGEST_LINK_STUB for entry in entries):
        return False
    payload = _payload(section, entries[0])
    return payload is not None and b".text." not in payload


def _piece(fields: tuple[int, ...]) -> _Piece:
    kind, minor, major, arch, flags = fields
    return _Piece(kind, arch, flags & (ARCH_ONLY | FAMILY_ONLY), (major, minor))


def _smallest_cubin(entries: list[_Raw]) -> Entry | None:
    cubins = [(padded, index) for index, ((kind, _, padded, *_), _) in enumerate(entries) if kind == CUBIN]
    return _entry(entries[min(cubins)[1]]) if cubins else None


def read(section: Blob) -> GpuCode:
    # Most containers of a file hold the same targets, so each shape is counted first and named once.
    written: Counter[tuple[tuple[int, ...], ...]] = Counter()
    early: list[_Raw] = []
    for number, entries in enumerate(filter(None, _walk(section))):
        if number < _SAMPLED_CONTAINERS:
            early += entries
        # One stub among many containers changes no verdict, and looking costs a read.
        if number > 8 or not _is_link_stub(section, list(map(_entry, entries))):
            written[tuple([_compiled_for(fields) for fields, _ in entries])] += 1
    shapes: Counter[tuple[_Piece, ...]] = Counter()
    for pieces, count in written.items():
        shapes[tuple(map(_piece, pieces))] += count
    counts: Counter[tuple[str, ...]] = Counter()
    for shape, count in shapes.items():
        counts[in_order(_target(piece.kind, piece.arch, piece.flags) for piece in shape)] += count
    ptx = max((piece.version for shape in shapes for piece in shape if piece.kind == PTX), default=None)
    return GpuCode(
        groups=tuple(CodeGroup(targets, count) for targets, count in counts.items()),
        ptx=Version.of(*ptx) if ptx else None,
        sample=_smallest_cubin(early),
    )


def toolkit(section: Blob, cubin: Entry) -> Version | None:
    """The CUDA that compiled a cubin: in a note since cubin 1.8, and before that in the ELF version field."""
    data = _payload(section, cubin)
    if data is None or len(data) < 24:
        return None
    if note := re.search(rb"release [0-9.]{3,6}, V([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,4})", data):
        return Version(note[1].decode())
    number = int.from_bytes(data[20:24], "little")
    return Version.of(number // 10, number % 10) if 70 <= number < 200 else None
