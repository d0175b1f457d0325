"""Forward-only readers over stored bytes, plain or compressed."""

import contextlib
import shutil
import subprocess
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from gpucompat.formats import compression
from gpucompat.formats.blob import Blob, FormatError
from gpucompat.system import interruptible

CHUNK = 1 << 20
_MAGIC_SIZE = 6
Report = Callable[[int], None]


class PlainStream:
    def __init__(self, blob: Blob, report: Report) -> None:
        self._blob, self._report = blob, report
        self.position = 0

    def take(self, size: int) -> bytes:
        data = self._blob.read_up_to(self.position, size)
        self.position += len(data)
        return data

    def skip(self, size: int) -> None:
        self.position += size
        if self.position > self._blob.size:
            raise FormatError("it is cut off")
        self._report(self.position)


class UnpackedStream:
    def __init__(self, chunks: Iterator[bytes], limit: int) -> None:
        self._chunks, self._limit = chunks, limit
        self._chunk, self._at = b"", 0
        self._damage = ""
        self.position = 0

    def take(self, size: int) -> bytes:
        data = self._chunk[self._at : self._at + size]
        self._at += len(data)
        if len(data) < size:
            data = self._filled(data, size)
        self.position += len(data)
        self.expect(0)
        return data

    def _filled(self, start: bytes, size: int) -> bytes:
        pieces, left = [start], size - len(start)
        while left and (chunk := self._next_chunk()) is not None:
            self._chunk, self._at = chunk, min(len(chunk), left)
            pieces.append(chunk[: self._at])
            left -= self._at
        return b"".join(pieces)

    def _next_chunk(self) -> bytes | None:
        # A generator that has raised only ends, which a later read would take for a cut.
        if self._damage:
            raise FormatError(self._damage)
        try:
            return next(self._chunks, None)
        except FormatError as error:
            self._damage = str(error)
            raise

    def expect(self, size: int) -> None:
        """Refuse at once what would pass the limit."""
        if self.position + size > self._limit:
            raise FormatError("it unpacks to more than the limit; see the documentation's limits")

    def skip(self, size: int) -> None:
        self.expect(size)
        while size > 0:
            taken = len(self.take(min(size, CHUNK)))
            if not taken:
                raise FormatError("it is cut off")
            size -= taken


def _unpacking(magic: bytes, chunks: Iterator[bytes]) -> Iterator[bytes] | None:
    """None if what starts with `magic` is not compressed."""
    if magic.startswith(compression.GZIP_MAGIC):
        return _gunzip(chunks)
    # zstd:chunked layers may start with a skippable frame.
    if magic.startswith(compression.ZSTD_MAGIC) or magic[1:4] == b"\x2a\x4d\x18":
        zstd = compression.zstd_module()
        return _unzstd(chunks, zstd) if zstd else _through_zstd_command(chunks)
    if magic.startswith((b"\xfd7zXZ", b"BZh9")):
        raise FormatError("it is compressed with xz or bzip2; unpack it first")
    return None


def unpacked(blob: Blob, limit: int, report: Report) -> UnpackedStream | None:
    """None if `blob` is not compressed."""
    chunks = _unpacking(blob.read_up_to(0, _MAGIC_SIZE), _chunks(blob, report))
    return UnpackedStream(chunks, limit) if chunks else None


def of_pipe(pipe: BinaryIO, limit: int, report: Report) -> UnpackedStream:
    """What comes through it, unpacked if it is compressed."""
    magic = pipe.read(_MAGIC_SIZE)
    if not magic:
        raise FormatError("it is empty: nothing came through the pipe")

    def chunks() -> Iterator[bytes]:
        data, done = magic, 0
        while data:
            done += len(data)
            if done > limit:
                raise FormatError("it is larger than the limit; see the documentation's limits")
            report(done)
            yield data
            # This gives what has come so far, so a slow writer's bytes are counted and judged as they arrive.
            data = pipe.read1(CHUNK)  # type: ignore[attr-defined]

    return UnpackedStream(_unpacking(magic, chunks()) or chunks(), limit)


def _chunks(blob: Blob, report: Report) -> Iterator[bytes]:
    for at in range(0, blob.size, CHUNK):
        report(at)
        yield blob.read_up_to(at, CHUNK)


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unpacker = zlib.decompressobj(31)
    try:
        for data in chunks:
            while data and not (unpacker.eof and not data.strip(b"\0")):
                if unpacker.eof:
                    unpacker = zlib.decompressobj(31)
                yield unpacker.decompress(data, CHUNK)
                data = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
    except zlib.error as error:
        raise FormatError(f"its gzip data is damaged ({error})") from None
    if not unpacker.eof:
        raise FormatError("it is cut off")


def _unzstd(chunks: Iterator[bytes], zstd: Any) -> Iterator[bytes]:
    unpacker = zstd.ZstdDecompressor()
    try:
        for data in chunks:
            while data or not (unpacker.eof or unpacker.needs_input):
                if unpacker.eof:
                    unpacker = zstd.ZstdDecompressor()
                yield unpacker.decompress(data, CHUNK)
                data = unpacker.unused_data if unpacker.eof else b""
    except zstd.ZstdError as error:
        raise FormatError(f"its zstd data is damaged ({error})") from None
    if not unpacker.eof:
        raise FormatError("it is cut off")


def _through_zstd_command(chunks: Iterator[bytes]) -> Iterator[bytes]:
    command = shutil.which("zstd")
    if not command:
        raise FormatError("it is compressed with zstd, which needs Python 3.14, backports.zstd or the zstd command")
    pipe = subprocess.PIPE
    process = subprocess.Popen([command, "-dc"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    source, sink = process.stdout, process.stdin
    assert source and sink

    def feed() -> None:
        # ValueError: the data is damaged, or its pipe was closed because nobody waits for the rest.
        with contextlib.suppress(OSError, ValueError), sink:
            sink.writelines(chunks)

    threading.Thread(target=feed, daemon=True).start()
    try:
        with source:
            output = interruptible.reader(source)
            yield from iter(lambda: output.read(CHUNK), b"")
        if process.wait():
            raise FormatError("its zstd data is damaged or cut off")
    finally:
        process.kill()
        process.wait()
