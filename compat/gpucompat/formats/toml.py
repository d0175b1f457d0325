"""TOML as editors save it."""

import re
import sys
from typing import Any

from gpucompat.formats.blob import FormatError
from gpucompat.formats.encoding import decode

LARGEST = 8 << 20
_KEY_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_LONG_KEY = rf"(?m)(?:^[ \t]*(?:\[+[ \t]*)?|[{{,][ \t]*)(?:{_KEY_PART}[ \t]*\.[ \t]*){{40}}"


class LongKey(FormatError):
    """tomllib takes quadratic time over the parts of one dotted key."""

    def __init__(self, line: int) -> None:
        super().__init__("it is nested too deeply")
        self.line = line


def parse(data: bytes, may_be_empty: bool = False) -> dict[str, Any]:
    """A file of the user's, in whatever encoding it was saved."""
    if len(data) > LARGEST:
        raise FormatError(f"it is larger than {LARGEST >> 20} MB")
    text = decode(data)
    # That is valid TOML, but far more often it is what a failed write or download leaves.
    if not text.strip() and not may_be_empty:
        raise FormatError("it is empty")
    return parse_text(text)


def parse_text(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if long_key := re.search(_LONG_KEY, text):
        raise LongKey(text.count("\n", 0, long_key.start()) + 1)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise FormatError(f"it is not valid TOML: {error}{_culprit(text, str(error))}") from None
    except RecursionError:
        raise FormatError("it is nested too deeply") from None


def _culprit(text: str, message: str) -> str:
    """Text from a web page has spaces and quotes that look right, so their position alone does not help."""
    import unicodedata

    # tomllib gives the position only in its message before Python 3.14.
    position = re.search(r"line (\d+), column (\d+)\)$", message)
    if position is None:
        return ""
    line, column = int(position[1]), int(position[2])
    character = text.split("\n")[line - 1][column - 1 : column]
    if character.isascii():
        return ""
    return f"; there is a {unicodedata.name(character, 'character that is not ASCII').lower()} there"
