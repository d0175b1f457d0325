"""The members of a tar stream: ustar, with GNU's and PAX's long names and large sizes.

The standard library's reader is several times slower, and holds on to every member.
https://pubs.opengroup.org/onlinepubs/9699919799/utilities/pax.html
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Literal, Protocol

from gpucompat.formats.blob import FormatError
from gpucompat.model.record import NamedTuple

Kind = Literal["file", "dir", "link", "hardlink", "other"]

BLOCK = 512
LARGEST_HEADER = 1 << 20
LARGEST_PADDING = 64 << 20
_KINDS: dict[bytes, Kind] = {b"0": "file", b"\0": "file", b"7": "file", b"1": "hardlink", b"2": "link", b"5": "dir"}


class Stream(Protocol):
    position: int

    def take(self, size: int) -> bytes:
        """`size` bytes, or fewer at the end."""

    def skip(self, size: int) -> None:
        """Raises FormatError if the stream ends first."""


class Member(NamedTuple):
    name: str
    kind: Kind
    size: int
    link: str


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip()
    if digits.strip(b"01234567"):
        raise FormatError("it is not a tar archive, or is damaged")
    return int(digits or b"0", 8)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")


def _pax(data: bytes) -> dict[str, str]:
    fields, at = {}, 0
    while at < len(data):
        length = data[at : at + 9].partition(b" ")[0]
        if not length.isdigit() or int(length) <= len(length):
            raise FormatError("it has a damaged extended header")
        key, _, value = data[at + len(length) + 1 : at + int(length) - 1].partition(b"=")
        if key in (b"path", b"linkpath", b"size"):
            fields[key.decode()] = _text(value)
        at += int(length)
    return fields


def members(stream: Stream, without_end: Callable[[], None] = lambda: None) -> Iterator[Member]:
    """When a member is yielded the stream stands at its contents, of which the caller may take any part.

    `without_end` is called if the closing block of zeros is missing: some builders leave it out, and so does a cut.
    """
    extra: dict[str, str] = {}
    while (header := stream.take(BLOCK)).strip(b"\0"):
        if len(header) < BLOCK:
            # Zeros follow a header's name. Without them this may be a line of text, such as another tool's error.
            raise FormatError("it is cut off" if b"\0" in header else "it is not a tar archive, or is cut off")
        # Adler-32's low half is one more than the sum of the bytes, and far quicker than sum().
        if (_number(header[148:156]) + 1 - zlib.adler32(header[:148] + b" " * 8 + header[156:]) % 65536) % 65521:
            raise FormatError("it is not a tar archive, or is damaged")
        flag, size = header[156:157], _number(header[124:136])
        if flag in b"xgLK":
            if size > LARGEST_HEADER:
                raise FormatError("it has an extended header of more than 1 MB")
            data = stream.take(size)
            stream.skip(size - len(data) + -size % BLOCK)
            if flag != b"g":
                extra.update(_pax(data) if flag == b"x" else {"path" if flag == b"L" else "linkpath": _text(data)})
            continue
        written = extra.get("size", "")
        size = int(written) if written.isascii() and written.isdigit() and len(written) < 20 else size
        prefix = _text(header[345:500]) if header[257:263] == b"ustar\0" else ""
        name = extra.get("path") or (f"{prefix}/" if prefix else "") + _text(header[:100])
        kind = _KINDS.get(flag, "other")
        size = 0 if flag in b"123456" else size
        end = stream.position + size
        yield Member(name, kind, size, extra.get("linkpath") or _text(header[157:257]))
        stream.skip(end - stream.position)
        # Some builders leave out the last member's padding.
        stream.take(-size % BLOCK)
        extra = {}
    if len(header) < BLOCK:
        without_end()
    end = stream.position
    while rest := stream.take(LARGEST_HEADER):
        if rest.strip(b"\0"):
            raise FormatError("it is damaged: a block of zeros stands before its end")
        if stream.position - end > LARGEST_PADDING:
            raise FormatError("it ends in more than 64 MB of zeros, so it was not written whole")
