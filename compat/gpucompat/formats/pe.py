"""Windows executables and DLLs.

https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

import struct
from collections.abc import Iterator
from functools import cached_property

from gpucompat.formats.binary import Binary, Import
from gpucompat.formats.blob import Blob, FormatError
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

MAGIC = b"MZ"
MACHINES = {0x14C: "i386", 0x8664: "x86_64", 0xAA64: "aarch64", 0x1C4: "arm"}
EXPORTS, IMPORTS, RESOURCES, DELAY_IMPORTS = 0, 1, 2, 13
IMAGE_FILE_DLL, RT_VERSION = 0x2000, 16
MOST_LIBRARIES, MOST_SYMBOLS = 1024, 200_000

_U16, _U32, _U64, _PAIR = struct.Struct("<H"), struct.Struct("<I"), struct.Struct("<Q"), struct.Struct("<II")
_COFF = struct.Struct("<4sHH12xHH")
_SECTION = struct.Struct("<8sIIII16x")
_IMPORT = struct.Struct("<I8xII")
_DELAY_IMPORT = struct.Struct("<4xI8xI12x")
_EXPORT = struct.Struct("<24xIIII")
_RESOURCE_FOLDER = struct.Struct("<12xHH")
_FIXED_FILE_INFO = b"\xbd\x04\xef\xfe"


class _ExportTables(NamedTuple):
    """How many names are exported, and where in the file each table starts."""

    size: int = 0
    addresses: int = 0
    names: int = 0
    ordinals: int = 0


class Pe(Binary):
    """Raises FormatError at once for a bad header, and from any method for a bad table."""

    delayed: tuple[str, ...] = ()

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        if blob.size < 64 or blob.near(0, 2) != MAGIC:
            raise FormatError("it is not a Windows program or DLL" if blob.size else "it is empty")
        header = blob.unpack(_U32, 60)[0]
        signature, machine, count, optional_size, flags = blob.unpack(_COFF, header)
        optional = header + _COFF.size
        magic = blob.unpack(_U16, optional)[0]
        if signature != b"PE\0\0" or magic not in (0x10B, 0x20B) or count > 256:
            raise FormatError("it is not a Windows program or DLL")
        self.machine = MACHINES.get(machine, f"machine {machine:#x}")
        self.executable = not flags & IMAGE_FILE_DLL
        self.linker = Version.of(*blob.near(optional + 2, 2))
        self._thunk = _U64 if magic == 0x20B else _U32
        directories = optional + (112 if magic == 0x20B else 96)
        present = min(blob.unpack(_U32, directories - 4)[0], 16)
        self._directories = {index: blob.unpack(_PAIR, directories + 8 * index)[0] for index in range(present)}
        self._sections = list(_SECTION.iter_unpack(blob.near(optional + optional_size, count * _SECTION.size)))
        if any(size and offset + size > blob.size for _, _, _, size, offset in self._sections):
            self.damage = "it is cut off"
            return
        self.needed = tuple(name for name, _ in self._libraries(IMPORTS))
        self.delayed = tuple(name for name, _ in self._libraries(DELAY_IMPORTS))

    def _offset(self, address: int) -> int:
        for _, _, start, size, offset in self._sections:
            if start <= address < start + size:
                return int(offset + address - start)
        raise FormatError("it points outside itself")

    def _name(self, address: int) -> str:
        return self.blob.string(self._offset(address), 8192)

    def _libraries(self, directory: int) -> Iterator[tuple[str, int]]:
        """Each imported DLL, and the address of its table of names."""
        if not self._directories.get(directory):
            return
        start = self._offset(self._directories[directory])
        for index in range(MOST_LIBRARIES):
            if directory == IMPORTS:
                lookup, name, addresses = self.blob.unpack(_IMPORT, start + index * _IMPORT.size)
                lookup = lookup or addresses
            else:
                name, lookup = self.blob.unpack(_DELAY_IMPORT, start + index * _DELAY_IMPORT.size)
            if not name:
                return
            yield self._name(name), lookup
        raise FormatError("its import table has no end")

    def imports(self, directory: int = IMPORTS) -> list[Import]:
        """Imports by name. Those by ordinal are left out."""
        found, by_ordinal, budget = [], 1 << 8 * self._thunk.size - 1, MOST_SYMBOLS
        for library, lookup in self._libraries(directory):
            offset = self._offset(lookup)
            while entry := self.blob.unpack(self._thunk, offset)[0]:
                name = "" if entry & by_ordinal else self._name((entry & 0x7FFFFFFF) + 2)
                if name:
                    found.append(Import(name, library))
                if (budget := budget - 1 - len(name) // 256) < 0:
                    raise FormatError(f"it has more than {MOST_SYMBOLS} imports")
                offset += self._thunk.size
        return found

    @cached_property
    def _exports(self) -> _ExportTables:
        if not self._directories.get(EXPORTS):
            return _ExportTables()
        count, addresses, names, ordinals = self.blob.unpack(_EXPORT, self._offset(self._directories[EXPORTS]))
        if count > MOST_SYMBOLS:
            raise FormatError(f"it has more than {MOST_SYMBOLS} exports")
        if not count:
            return _ExportTables()
        return _ExportTables(
            size=count, addresses=self._offset(addresses), names=self._offset(names), ordinals=self._offset(ordinals)
        )

    def _export_name(self, index: int) -> str:
        return self._name(self.blob.unpack(_U32, self._exports.names + 4 * index)[0])

    def export_names(self) -> Iterator[str]:
        return map(self._export_name, range(self._exports.size))

    def _definition(self, name: str) -> int | None:
        """The names are sorted, and Windows bisects them too."""
        tables = self._exports
        low, high = 0, tables.size
        while low < high:
            middle = (low + high) // 2
            found = self._export_name(middle)
            if found == name:
                ordinal = self.blob.unpack(_U16, tables.ordinals + 2 * middle)[0]
                return int(self.blob.unpack(_U32, tables.addresses + 4 * ordinal)[0])
            low, high = (middle + 1, high) if found < name else (low, middle)
        return None

    def exports(self, name: str) -> bool:
        return self._definition(name) is not None

    def body(self, symbol: str, longest: int) -> bytes | None:
        """PE records no sizes: a function is taken to end at the padding after it."""
        address = self._definition(symbol)
        if address is None:
            return None
        return self.blob.read_up_to(self._offset(address), longest).partition(b"\xcc\xcc")[0]

    def section(self, name: str) -> Blob | None:
        for written, used, _, size, offset in self._sections:
            if written.rstrip(b"\0") == name.encode()[:8]:
                return self.blob.part(offset, min(used or size, size))
        return None

    def fatbins(self) -> Blob | None:
        return self.section(".nv_fatbin")

    def constants(self) -> Blob | None:
        return self.section(".rdata")

    def file_version(self) -> Version | None:
        """From the version resource: the first name and language under its type."""
        if not self._directories.get(RESOURCES):
            return None
        root = at = self._offset(self._directories[RESOURCES])
        for level in range(3):
            count = sum(self.blob.unpack(_RESOURCE_FOLDER, at))
            entries = _PAIR.iter_unpack(self.blob.read(at + _RESOURCE_FOLDER.size, 8 * count))
            child = next((child for kind, child in entries if level or kind == RT_VERSION), None)
            if child is None:
                return None
            at = root + (child & 0x7FFFFFFF)
        address, size = self.blob.unpack(_PAIR, at)
        data = self.blob.read(self._offset(address), min(size, 128))
        fixed = data.partition(_FIXED_FILE_INFO)[2]
        if len(fixed) < 12:
            return None
        minor, major, build, patch = struct.unpack_from("<4H", fixed, 4)
        return Version.of(major, minor, patch, build)
