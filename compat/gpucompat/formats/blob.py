"""Random access to part of a file, with every read checked against its bounds."""

import os
import struct
import sys
from _thread import allocate_lock
from collections.abc import Callable, Iterable, Iterator
from typing import Any

LARGEST_READ = 128 << 20
_PAGE = 4096


class FormatError(ValueError):
    """The bytes are not what the format says."""


class ReadError(FormatError):
    """The bytes could not be had, so they may be sound."""


class Blob:
    def __init__(self, size: int) -> None:
        self.size = size
        self._pages: dict[int, bytes] = {}

    def _read(self, offset: int, size: int) -> bytes:
        raise NotImplementedError

    def read(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError("it is cut off")
        if size > LARGEST_READ:
            raise FormatError(f"it has a table of more than {LARGEST_READ >> 20} MB")
        data = self._read(offset, size)
        if len(data) != size:
            raise FormatError("it is cut off")
        return data

    def reader(self, start: int = 0) -> Callable[[int, int], bytes]:
        """For a hot loop that checks bounds by itself: (offset from `start`, size) to bytes, which may be short."""
        return lambda offset, size: self._read(start + offset, size)

    def read_up_to(self, offset: int, size: int) -> bytes:
        return self.read(offset, min(size, self.size - offset))

    def near(self, offset: int, size: int) -> bytes:
        """A small read from a table that will be read again: its page is kept."""
        number, start = divmod(offset, _PAGE)
        if start + size > _PAGE or offset + size > self.size:
            return self.read(offset, size)
        return (self._pages.get(number) or self._page(number))[start : start + size]

    def _page(self, number: int) -> bytes:
        if len(self._pages) > 4096:
            self._pages.clear()
        page = self._pages[number] = self.read_up_to(number * _PAGE, _PAGE)
        return page

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        page, start = self._pages.get(offset // _PAGE, b""), offset % _PAGE
        if start + layout.size <= len(page):
            return layout.unpack_from(page, start)
        return layout.unpack(self.near(offset, layout.size))

    def string(self, offset: int, longest: int = 1 << 16) -> str:
        """A NUL-terminated name."""
        number, start = divmod(offset, _PAGE)
        page = self._pages.get(number) or self._page(number)
        end = page.find(b"\0", start)
        while end < 0:
            number += 1
            if len(page) - start > longest or number * _PAGE >= self.size:
                raise FormatError("it has a name without an end")
            page += self._pages.get(number) or self._page(number)
            end = page.find(b"\0", start)
        return page[start:end].decode("utf-8", "surrogateescape")

    def strings(self, base: int, offsets: Iterable[int], longest: int = 1 << 16) -> Iterator[str]:
        """The name at each offset from `base`. Most lie whole in a page that is kept, which spares a call."""
        for offset in offsets:
            page, start = self._pages.get((base + offset) // _PAGE, b""), (base + offset) % _PAGE
            end = page.find(b"\0", start)
            yield self.string(base + offset, longest) if end < 0 else page[start:end].decode("utf-8", "surrogateescape")

    def search(self, needle: bytes, start: int, size: int) -> Iterator[int]:
        """Each offset of `needle` in a range."""
        # A larger piece would be mapped afresh for each read, and would not stay in the processor's cache.
        end, step = min(start + size, self.size), 96 << 10
        for base in range(start, end, step):
            data = self.read(base, min(step + len(needle) - 1, end - base))
            at = data.find(needle)
            while 0 <= at < step:
                yield base + at
                at = data.find(needle, at + 1)

    def part(self, offset: int, size: int) -> "Blob":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError("it is cut off")
        return _Part(self, offset, size)


class _Part(Blob):
    def __init__(self, whole: Blob, start: int, size: int) -> None:
        super().__init__(size)
        self._whole, self._start = whole, start

    def _read(self, offset: int, size: int) -> bytes:
        return self._whole._read(self._start + offset, size)

    def reader(self, start: int = 0) -> Callable[[int, int], bytes]:
        return self._whole.reader(self._start + start)


class BytesBlob(Blob):
    def __init__(self, data: bytes) -> None:
        super().__init__(len(data))
        self._data = data

    def _read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class FileBlob(Blob):
    """Owns a descriptor. It reads and does not map: a mapped file that shrinks kills the process with SIGBUS."""

    def __init__(self, descriptor: int, size: int) -> None:
        super().__init__(size)
        self._descriptor = descriptor
        self._lock = allocate_lock()

    def _read(self, offset: int, size: int) -> bytes:
        try:
            if sys.platform == "win32":
                with self._lock:
                    os.lseek(self._descriptor, offset, os.SEEK_SET)
                    return os.read(self._descriptor, size)
            return os.pread(self._descriptor, size, offset)
        except OSError as error:
            raise ReadError(f"it can't be read ({error.strerror})") from None

    def __del__(self, close: Any = os.close) -> None:
        close(self._descriptor)
