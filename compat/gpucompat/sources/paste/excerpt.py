"""Reads a text of any size as it arrives: packed or not, in any encoding, a log or a notebook."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO, cast

from gpucompat.formats import encoding, paste
from gpucompat.formats.blob import FormatError
from gpucompat.formats.compression import GZIP_MAGIC, ZSTD_MAGIC
from gpucompat.formats.log.thinning import Coverage, Thinner
from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple

CHUNK = 1 << 20
WHOLE = 256 << 10  # a text up to this size is not thinned
LARGEST = 2 << 30
LARGEST_JSON = 64 << 20  # such as a notebook, which must be parsed whole
_TOO_LARGE = f"it is larger than the limit of {LARGEST >> 30} GB"
_COVERAGES: tuple[Coverage, ...] = ("all", "marked", "some")


class Excerpt(NamedTuple):
    text: str
    coverage: Coverage = "all"


def joined(excerpts: Sequence[Excerpt]) -> Excerpt:
    least: Coverage = max((one.coverage for one in excerpts), key=_COVERAGES.index, default="all")
    return Excerpt("\n".join(one.text for one in excerpts), least)


def _without_colours(data: bytes) -> bytes:
    if b"\x1b" not in data:
        return data
    # Latin-1 maps bytes to characters and back, one for one.
    return paste.strip_colours(data.decode("latin-1")).encode("latin-1")


def _whole_characters(head: bytes) -> bytes:
    """The head without its last word, which may end inside a character."""
    # UTF-16 and UTF-32 must be cut at a multiple of their width. The other encodings can be cut before any space.
    aligned = range((len(head) - 1) // 4 * 4, 0, -4)
    for end in chain(aligned, range(len(head) - 1, 0, -1)):
        if head[end] <= ord(" "):
            return head[:end]
    return head


def _as_utf8(stream: BinaryIO, head: bytes, codec: str) -> Iterator[bytes]:
    data, total = head, 0
    decoder = None if codec in ("ascii", "utf_8") else codecs.getincrementaldecoder(codec)("replace")
    while data:
        if (total := total + len(data)) > LARGEST:
            raise FormatError(_TOO_LARGE)
        yield decoder.decode(data).encode("utf-8", "replace") if decoder else data
        data = stream.read(CHUNK)


def _thinned(chunks: Iterator[bytes]) -> Excerpt:
    thinner = Thinner()
    for chunk in chunks:
        thinner.add(chunk)
    return Excerpt(thinner.finish().decode("utf-8", "replace"), thinner.coverage)


def _unpacked_json(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A document's strings hold their line ends as escapes, and a notebook's source must not pass for its output."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > LARGEST_JSON:
            raise FormatError(f"it is a JSON document above the limit of {LARGEST_JSON >> 20} MB; clear its images")
    stream = io.BytesIO(paste.unescaped(data.decode("utf-8", "replace")).encode("utf-8", "replace"))
    return iter(lambda: stream.read(CHUNK), b"")


def _refuse_what_is_no_text(text: str) -> None:
    sample = text[:4096].replace("\0", "")
    odd = sum(character < " " and character not in "\t\n\r\x1b\x08\x0c" for character in sample)
    if odd > max(4, len(sample) // 20):
        raise FormatError("it is not text")


def _of_a_long_text(stream: BinaryIO, head: bytes, codec: str) -> Excerpt:
    chunks = _as_utf8(stream, head, codec)
    first = next(chunks)
    _refuse_what_is_no_text(_without_colours(first).decode("utf-8", "replace"))
    rest = chain([first], chunks)
    return _thinned(_unpacked_json(rest) if paste.starts_one_document(first) else rest)


def _refuse_binary(head: bytes) -> None:
    if head.startswith((GZIP_MAGIC, ZSTD_MAGIC, b"PK\x03\x04", b"\xfd7zXZ")):
        raise FormatError("it is compressed; unpack it first")
    if head.startswith(b"\x7fELF"):
        raise FormatError("it is a program, not text; try `doctor --binary`")
    if head.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        raise FormatError("it is not text")


def _decoded(stream: BinaryIO, head: bytes) -> Excerpt:
    _refuse_binary(head)
    # Colour codes come off first, because a log that is full of them does not look like text in any code page.
    plain = _without_colours(head)
    if len(head) <= WHOLE:
        return Excerpt(encoding.decode(plain))
    return _of_a_long_text(stream, head, encoding.codec_of(_whole_characters(plain)))


def _cleaned(excerpt: Excerpt) -> Excerpt:
    _refuse_what_is_no_text(excerpt.text)
    text = paste.clean(excerpt.text)
    if not text.strip():
        raise FormatError("it is empty")
    return excerpt._replace(text=text)


class _Rejoined(io.RawIOBase):
    """A stream with the head that was read from it put back, since a pipe can't be rewound."""

    def __init__(self, head: bytes, stream: BinaryIO) -> None:
        self._head, self._stream = io.BytesIO(head), stream

    def read(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or self._stream.read(size)


def _refuse_by_size(stream: BinaryIO) -> None:
    if isinstance(stream, io.BufferedReader) and os.fstat(stream.fileno()).st_size > LARGEST:
        raise FormatError(_TOO_LARGE)


def read(stream: BinaryIO, name: str) -> Excerpt:
    try:
        _refuse_by_size(stream)
        head = stream.read(WHOLE + 1)
        if head.startswith(GZIP_MAGIC):
            stream = cast(BinaryIO, gzip.GzipFile(fileobj=_Rejoined(head, stream)))
            head = stream.read(WHOLE + 1)
        return _cleaned(_decoded(stream, head))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name}: its gzip data is damaged or cut off") from None
    except FormatError as error:
        raise InputError(f"{name}: {error}") from None


def of_text(text: str, name: str) -> Excerpt:
    """As `read`, for a text that needs no decoding."""
    # An argument or a string may hold lone surrogates, which could not be written out again.
    stream = io.BytesIO(text.encode("utf-8", "replace"))
    head = stream.read(WHOLE + 1)
    try:
        return _cleaned(Excerpt(head.decode()) if len(head) <= WHOLE else _of_a_long_text(stream, head, "utf_8"))
    except FormatError as error:
        raise InputError(f"{name}: {error}") from None
