"""A snapshot inside a report: zlib and base64 in short lines, which survive quoting, mail and CI logs."""

import base64
import binascii
import json
import re
import zlib
from typing import Any

from gpucompat.formats.blob import FormatError
from gpucompat.formats.encoding import parse_json

TITLE = "gpucompat report"
BEGIN, END = "gpucompat-snapshot-begin", "gpucompat-snapshot-end"
LARGEST_UNPACKED = 16 << 20
_WIDTH = 100


def pack(document: dict[str, Any]) -> str:
    text = base64.b64encode(zlib.compress(json.dumps(document, separators=(",", ":")).encode(), 9)).decode()
    return "\n".join([BEGIN, *(text[at : at + _WIDTH] for at in range(0, len(text), _WIDTH)), END])


def span(text: str) -> tuple[int, int] | None:
    """Where the first report starts and ends, visible part included."""
    begin = text.find(BEGIN)
    if begin < 0:
        return None
    title, end = text.rfind(TITLE, 0, begin), text.find(END, begin)
    return begin if title < 0 else title, len(text) if end < 0 else end + len(END)


def unpack(text: str) -> Any:
    body, found, _ = text.partition(BEGIN)[2].partition(END)
    if not found:
        raise FormatError("it is cut off")
    lines = [line.split() for line in body.split("\n") if line.strip()]
    # Whatever a mail program or a log put before each line also stands before the end marker.
    prefixed = len(lines) > 1 and len(lines[0]) > 1 and not body.endswith("\n")
    if prefixed:
        body = "".join(line[-1] for line in lines[:-1])
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(base64.b64decode(re.sub(r"[^A-Za-z0-9+/=]", "", body)), LARGEST_UNPACKED)
    except (binascii.Error, zlib.error):
        raise FormatError("it is damaged") from None
    if not unpacker.eof and len(data) == LARGEST_UNPACKED:
        raise FormatError(f"it unpacks to more than {LARGEST_UNPACKED >> 20} MB")
    if not unpacker.eof:
        raise FormatError("it is damaged")
    return parse_json(data)
