"""An archive that can be read only once, from its start: a pipe, which can't seek, and whose manifest may come last.

It is copied to a file that has no name, so that it is gone when we end, however we end. The large files of plain layers
that no probe reads, such as a model's weights, are left as holes, which take no room on the disk.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from typing import IO, BinaryIO

from gpucompat.formats import tar
from gpucompat.formats.blob import Blob, FileBlob, FormatError
from gpucompat.model.record import NamedTuple
from gpucompat.system import streams
from gpucompat.system.files import LARGEST_TEXT

MAGIC_SIZE = 4


class Copy(NamedTuple):
    blob: Blob
    # Of the layers with holes, as they came. Their digests can no longer be worked out from `blob`.
    digests: frozenset[str]
    has_its_end: bool


def is_a_program(head: bytes) -> bool:
    return head.startswith((b"\x7fELF", b"MZ"))


class _Copying:
    """A tar stream that writes what passes to a file, each byte at its own offset."""

    def __init__(self, source: streams.UnpackedStream, file: IO[bytes]) -> None:
        self._source, self._file = source, file
        self._member_end: int | None = None
        self._digest = hashlib.sha256()
        self.digests: set[str] = set()
        self.position = 0

    def _next(self, size: int) -> bytes:
        if self._member_end is None:
            data = self._source.take(size)
        else:
            data = self._source.take(min(size, self._member_end - self.position))
            self._digest.update(data)
        self.position += len(data)
        return data

    def take(self, size: int) -> bytes:
        data = self._next(size)
        self._file.write(data)
        return data

    def skip(self, size: int) -> None:
        self._pass(size, self.take)

    def _pass(self, size: int, take: Callable[[int], bytes]) -> None:
        self._source.expect(size)
        while size > 0:
            taken = len(take(min(size, streams.CHUNK)))
            if not taken:
                raise FormatError("it is cut off")
            size -= taken

    def _leave_a_hole(self, size: int) -> None:
        try:
            self._pass(size, self._next)
        finally:
            self._file.seek(self.position)

    def thin_out(self, size: int) -> None:
        """Copies the archive's next `size` bytes, with holes if they are a plain layer."""
        self._source.expect(size)
        self._member_end, self._digest = self.position + size, hashlib.sha256()
        # What is not a sound layer is copied as it is. If an image needs it, its fault is told when it is read.
        with contextlib.suppress(FormatError):
            for member in tar.members(self):
                if member.size > LARGEST_TEXT and not is_a_program(self.take(MAGIC_SIZE)):
                    self._leave_a_hole(member.size - MAGIC_SIZE)
        self.skip(self._member_end - self.position)
        self.digests.add(f"sha256:{self._digest.hexdigest()}")
        self._member_end = None


def copy(pipe: BinaryIO, limit: int, report: streams.Report) -> Copy:
    """Raises FormatError as soon as the bytes show that they are no archive, or would pass `limit`."""
    ends_early: list[bool] = []
    with tempfile.TemporaryFile(buffering=streams.CHUNK) as file:
        stream = _Copying(streams.of_pipe(pipe, limit, report), file)
        for member in tar.members(stream, without_end=lambda: ends_early.append(True)):
            if member.size > LARGEST_TEXT:
                stream.thin_out(member.size)
        file.truncate(stream.position)
        blob = FileBlob(os.dup(file.fileno()), stream.position)
    return Copy(blob=blob, digests=frozenset(stream.digests), has_its_end=not ends_early)
