"""ELF files, as the dynamic loader reads them.

https://refspecs.linuxfoundation.org/elf/gabi4+/ch5.dynamic.html
https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

import struct
import sys
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from itertools import compress
from operator import mul

from gpucompat.formats.binary import Binary, Import
from gpucompat.formats.blob import Blob, FormatError
from gpucompat.model.record import NamedTuple

MAGIC = b"\x7fELF"
MACHINES = {3: "i386", 21: "ppc64le", 22: "s390x", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv64"}

PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
DT_GNU_HASH, DT_VERSYM, DT_FLAGS_1, DT_VERDEF, DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
DF_1_NODEFLIB, DF_1_PIE = 0x800, 0x8000000
STB_GLOBAL, VER_FLG_WEAK, SHT_NOBITS = 1, 2, 8
MOST_ENTRIES = 4096  # of the dynamic section and the version tables; real files have under 200
# Listing this much of a string table takes as long as a few look-ups of a symbol, and later files reuse the list.
_STRINGS_FOR_A_NAME = 1 << 13
_MOST_LISTED_STRINGS = 1 << 19
_LONGEST_SECTION_NAMES = 1 << 24
MOST_IMPORTS = 500_000
_WINDOW = 1 << 14
# Searching this many bytes takes about as long as looking at one name.
_DENSE_STRINGS = 256


class _Layout(NamedTuple):
    header: struct.Struct
    segment: struct.Struct  # type, offset, address, size in the file
    dynamic: struct.Struct
    section: struct.Struct  # name, type, offset, size
    symbol: struct.Struct
    word: struct.Struct
    four_words: struct.Struct
    verneed: struct.Struct
    vernaux: struct.Struct
    verdef: struct.Struct


class _VersionNeed(NamedTuple):
    library: str
    version: str
    weak: bool


class _Sections(NamedTuple):
    headers: bytes
    names: bytes


class _GnuHashTable(NamedTuple):
    bucket_count: int
    first_hashed: int  # the index of a symbol
    buckets_at: int
    chains_at: int


@lru_cache
def _layout(wide: bool, order: str) -> _Layout:
    sized = ("HH12xQQ6xHHHHH", "I4xQQ8xQ16x", "qQ", "II16xQQ24x", "IBxHQQ")
    if not wide:
        sized = ("HH8xII6xHHHHH", "III4xI12x", "iI", "II8xII16x", "IIIBxH")
    return _Layout(*(struct.Struct(order + text) for text in (*sized, "I", "IIII", "2xHIII", "4xHHII", "2xH8xII")))


_POWERS = [pow(33, exponent, 1 << 32) for exponent in range(256)]


@lru_cache(maxsize=1 << 12)
def _gnu_hash(name: str) -> int:
    """h = 33 * h + byte, as a sum of products, which runs outside the interpreter's loop."""
    data, value = name.encode("utf-8", "surrogateescape"), 5381
    for at in range(0, len(data), 255):
        part = data[at : at + 255]
        value = value * _POWERS[len(part)] + sum(map(mul, part[::-1], _POWERS)) & 0xFFFFFFFF
    return value


def _sysv_hash(name: str) -> int:
    value = 0
    for byte in name.encode("utf-8", "surrogateescape"):
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


class Elf(Binary):
    """Raises FormatError at once for a bad header, and from any method for a bad table."""

    rpath: str | None = None
    runpath: str | None = None

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        ident = blob.near(0, min(16, blob.size))
        if len(ident) < 16 or ident[:4] != MAGIC or ident[4] not in (1, 2) or ident[5] not in (1, 2):
            raise FormatError("it is not an ELF file" if blob.size else "it is empty")
        self.wide = ident[4] == 2
        self._order = "<" if ident[5] == 1 else ">"
        self._is = layout = _layout(self.wide, self._order)
        kind, machine, table, self._section_table, _, count, _, self._section_count, self._section_names = blob.unpack(
            layout.header, 16
        )
        self.machine = MACHINES.get(machine, f"machine {machine}")
        if self.machine == "x86_64" and not self.wide:
            self.machine = "x32"
        segments: dict[int, list[tuple[int, ...]]] = {PT_LOAD: [], PT_DYNAMIC: [], PT_INTERP: []}
        for segment in layout.segment.iter_unpack(blob.near(table, count * layout.segment.size)):
            if segment[0] in segments:
                segments[segment[0]].append(segment[1:])
        self._loads = segments[PT_LOAD][:64]
        self._interpreter_at = segments[PT_INTERP][0][0] if segments[PT_INTERP] else None
        self.executable = kind == 2 or self._interpreter_at is not None
        self._tags: dict[int, int] = {}
        self._exported: set[str] = set()
        self._mentioned: frozenset[str] = frozenset()
        if any(offset + size > blob.size for offset, _, size in self._loads):
            self.damage = "it is cut off"
            return
        for offset, _, size in segments[PT_DYNAMIC][:1]:
            self._read_dynamic(offset, min(size // layout.dynamic.size, MOST_ENTRIES))

    def interpreter(self) -> str:
        """The loader that starts this program, or "" if it names none."""
        return "" if self._interpreter_at is None else self.blob.string(self._interpreter_at, 4096)

    def _read_dynamic(self, offset: int, count: int) -> None:
        needed = []
        for tag, value in self._is.dynamic.iter_unpack(self.blob.read(offset, count * self._is.dynamic.size)):
            if tag == 0:
                break
            if tag == DT_NEEDED:
                needed.append(value)
            self._tags[tag] = value
        if needed:
            self.needed = tuple(self.blob.strings(self._strings, needed, 4096))
        if DT_SONAME in self._tags:
            self.soname = self._name(self._tags[DT_SONAME], 4096)
            # libc.so.6 has an interpreter too.
            self.executable = self.executable and bool(self._tags.get(DT_FLAGS_1, 0) & DF_1_PIE)
        if DT_RUNPATH in self._tags:
            self.runpath = self._name(self._tags[DT_RUNPATH])
        elif DT_RPATH in self._tags:
            self.rpath = self._name(self._tags[DT_RPATH])

    @property
    def skips_default_folders(self) -> bool:
        return bool(self._tags.get(DT_FLAGS_1, 0) & DF_1_NODEFLIB)

    def _offset(self, address: int) -> int:
        for offset, start, size in self._loads:
            if start <= address < start + size:
                return int(offset + address - start)
        raise FormatError("it points outside itself")

    def _table(self, tag: int) -> int:
        if tag not in self._tags:
            raise FormatError("it lacks a table that the loader needs")
        return self._offset(self._tags[tag])

    @cached_property
    def _strings(self) -> int:
        return self._table(DT_STRTAB)

    @cached_property
    def _symbols(self) -> int:
        return self._table(DT_SYMTAB)

    def _name(self, index: int, longest: int = 1 << 16) -> str:
        return self.blob.string(self._strings + index, longest)

    @cached_property
    def _sections(self) -> _Sections:
        layout = self._is.section
        headers = self.blob.read(self._section_table, self._section_count * layout.size)
        if self._section_names >= self._section_count:
            return _Sections(headers=b"", names=b"")
        _, _, start, length = layout.unpack_from(headers, self._section_names * layout.size)
        return _Sections(headers=headers, names=self.blob.read(start, min(length, _LONGEST_SECTION_NAMES)))

    def section(self, name: str) -> Blob | None:
        headers, names = self._sections
        wanted = f"{name}\0".encode()
        if wanted not in names:
            return None
        for at, kind, offset, size in reversed(list(self._is.section.iter_unpack(headers))):
            if kind != SHT_NOBITS and names.startswith(wanted, at):
                return self.blob.part(offset, size)
        return None

    def fatbins(self) -> Blob | None:
        return self.section(".nv_fatbin")

    def constants(self) -> Blob | None:
        return self.section(".rodata")

    def _chain(self, offset: int, layout: struct.Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Version records, each of which ends with the distance to the next."""
        for _ in range(MOST_ENTRIES):
            fields = self.blob.unpack(layout, offset)
            yield offset, fields
            if not fields[-1]:
                return
            offset += fields[-1]
        raise FormatError("its version table has no end")

    @cached_property
    def _needs(self) -> dict[int, _VersionNeed]:
        needs: dict[int, _VersionNeed] = {}
        if DT_VERNEED in self._tags:
            for offset, (_, file, first, _) in self._chain(self._table(DT_VERNEED), self._is.verneed):
                library = self._name(file, 4096)
                for _, (flags, index, name, _) in self._chain(offset + first, self._is.vernaux):
                    if index in needs:
                        raise FormatError("its version table repeats itself")
                    needs[index] = _VersionNeed(library, self._name(name, 4096), weak=bool(flags & VER_FLG_WEAK))
        return needs

    def version_needs(self) -> dict[str, list[str]]:
        """For each library, the versions that it must define, such as GLIBC_2.28."""
        needs: dict[str, list[str]] = {}
        for library, version, weak in self._needs.values():
            if not weak:
                needs.setdefault(library, []).append(version)
        return needs

    @cached_property
    def versions(self) -> frozenset[str]:
        """The versions that it defines."""
        if DT_VERDEF not in self._tags:
            return frozenset()
        records = self._chain(self._table(DT_VERDEF), self._is.verdef)
        names = (self.blob.unpack(self._is.word, offset + first)[0] for offset, (_, first, _) in records)
        return frozenset(self._name(name, 4096) for name in names)

    @cached_property
    def _gnu(self) -> _GnuHashTable:
        table = self._table(DT_GNU_HASH)
        count, first, bloom, _ = self.blob.unpack(self._is.four_words, table)
        buckets = table + 16 + bloom * (8 if self.wide else 4)
        return _GnuHashTable(bucket_count=count, first_hashed=first, buckets_at=buckets, chains_at=buckets + 4 * count)

    def _candidates(self, name: str) -> Iterator[int]:
        unpack, word = self.blob.unpack, self._is.word
        if DT_GNU_HASH in self._tags:
            count, first, buckets, chains = self._gnu
            value = _gnu_hash(name)
            start = unpack(word, buckets + value % count * 4)[0] if count else 0
            for index in range(start, start + MOST_ENTRIES) if start >= max(first, 1) else ():
                stored = unpack(word, chains + 4 * (index - first))[0]
                if stored | 1 == value | 1:
                    yield index
                if stored & 1:
                    return
        elif DT_HASH in self._tags:
            table = self._table(DT_HASH)
            count = unpack(word, table)[0]
            index = unpack(word, table + 8 + _sysv_hash(name) % count * 4)[0] if count else 0
            for _ in range(MOST_ENTRIES):
                if not index:
                    return
                yield index
                index = unpack(word, table + 8 + 4 * (count + index))[0]

    def _definition(self, name: str) -> tuple[int, int] | None:
        layout = self._is.symbol
        for index in self._candidates(name):
            fields = self.blob.unpack(layout, self._symbols + index * layout.size)
            section, address, size = fields[2:] if self.wide else (fields[4], fields[1], fields[2])
            if section and self._name(fields[0]) == name:
                return address, size
        return None

    def exports(self, name: str) -> bool:
        if name not in self._exported and self._definition(name):
            self._exported.add(name)
        return name in self._exported

    def mentioned(self, wanted: int) -> frozenset[str]:
        """The names in its string table, or none if it is quicker to look up `wanted` symbols one by one."""
        size = self._tags.get(DT_STRSZ, 0)
        is_worth_listing = size <= min(wanted * _STRINGS_FOR_A_NAME, _MOST_LISTED_STRINGS)
        if is_worth_listing and not self._mentioned and DT_STRTAB in self._tags:
            strings = self.blob.read(self._strings, size).decode("utf-8", "surrogateescape")
            self._mentioned = frozenset(strings.split("\0"))
        return self._mentioned

    def body(self, symbol: str, longest: int) -> bytes | None:
        found = self._definition(symbol)
        return self.blob.read(self._offset(found[0]), min(found[1], longest)) if found else None

    def may_open_libraries(self) -> bool:
        """Searching the symbols' names is far quicker than going through the imports."""
        if DT_STRTAB not in self._tags:
            return False
        return next(self.blob.search(b"dlopen\0", self._strings, self._tags.get(DT_STRSZ, 0)), None) is not None

    def exports_like(self, prefix: str) -> list[str]:
        """Exports that start with `prefix`. It reads the whole string table, so it is for explaining a failure."""
        hits = self.blob.search(prefix.encode("utf-8", "surrogateescape"), self._strings, self._tags.get(DT_STRSZ, 0))
        names = [self.blob.string(at) for at, _ in zip(hits, range(200), strict=False)]
        return [name for name in names if self.exports(name)]

    def _unhashed(self) -> int:
        """How many symbols to read to meet every undefined one. GNU's table puts them first."""
        if DT_GNU_HASH in self._tags and self._gnu.first_hashed > 1:
            return self._gnu.first_hashed
        if DT_HASH in self._tags:
            return int(self.blob.unpack(self._is.word, self._table(DT_HASH) + 4)[0])
        # A file that exports nothing has an empty GNU table, which says nothing of the symbols' number.
        symbols = self.section(".dynsym")
        return symbols.size // self._is.symbol.size if symbols else 0

    def imports(self, libraries: Collection[str] | None = None, prefixes: tuple[str, ...] = ()) -> list[Import]:
        """With `libraries`, only those bound to one of them, and unversioned ones that have one of `prefixes`."""
        count, layout = self._unhashed(), self._is.symbol
        if not count:
            return []
        if count > MOST_IMPORTS:
            raise FormatError(f"it has more than {MOST_IMPORTS} imports")
        versions = (0,) * count
        if DT_VERSYM in self._tags:
            versions = struct.unpack(f"{self._order}{count}H", self.blob.read(self._table(DT_VERSYM), 2 * count))
        bound = {index: need.library for index, need in self._needs.items()}
        info, section = (1, 2) if self.wide else (3, 4)
        table = self.blob.read(self._symbols, count * layout.size)
        if libraries is None:
            chosen = list(range(count))
        else:
            wanted = {index | hidden for index, name in bound.items() if name in libraries for hidden in (0, 0x8000)}
            chosen = list(compress(range(count), map(wanted.__contains__, versions)))
            chosen += [index for index in self._starting_with(prefixes, table) if versions[index] & 0x7FFF not in bound]
        undefined = [
            (symbol[0], bound.get(versions[index] & 0x7FFF, ""))
            for index in sorted(chosen)
            if not (symbol := layout.unpack_from(table, index * layout.size))[section]
            and symbol[info] >> 4 == STB_GLOBAL
        ]
        found, budget = [], 64 << 20
        names = self.blob.strings(self._strings, [offset for offset, _ in undefined]) if undefined else iter(())
        for name, (_, library) in zip(names, undefined, strict=True):
            found.append(Import(name, library))
            if (budget := budget - len(name)) < 0:
                raise FormatError("its imports' names take more than 64 MB")
        return found

    def _starting_with(self, prefixes: tuple[str, ...], table: bytes) -> list[int]:
        """The symbols whose names start so. torch has thousands of imports, and decoding each name is slow."""
        if not prefixes:
            return []
        starts = tuple(prefix.encode() for prefix in prefixes)
        # A symbol's first word is the offset of its name.
        words = array("I", table)[:: self._is.symbol.size // 4]
        if (self._order == "<") != (sys.byteorder == "little"):
            words.byteswap()
        offsets = words.tolist()
        span = max(offsets) + max(map(len, starts))
        if span <= len(offsets) * _DENSE_STRINGS:
            matching = {at - self._strings for start in starts for at in self.blob.search(start, self._strings, span)}
        else:
            matching = set(self._strewn_starting_with(starts, sorted(offsets)))
        return list(compress(range(len(offsets)), map(matching.__contains__, offsets)))

    def _strewn_starting_with(self, starts: tuple[bytes, ...], offsets: list[int]) -> Iterator[int]:
        """For names that lie far apart, among megabytes of exports. Only the windows that hold some are read."""
        done, longest = 0, max(map(len, starts))
        while done < len(offsets):
            base = offsets[done]
            inside = offsets[done : bisect_left(offsets, base + _WINDOW, done)]
            done += len(inside)
            window = self.blob.read_up_to(self._strings + base, inside[-1] - base + longest)
            yield from [offset for offset in inside if window.startswith(starts, offset - base)]
