"""TOML as editors save it."""

import sys
from typing import Any

from gpucompat.formats.blob import FormatError
from gpucompat.formats.encoding import decode

LARGEST = 8 << 20


def parse(data: bytes) -> dict[str, Any]:
    """A file of the user's, in whatever encoding it was saved."""
    if len(data) > LARGEST:
        raise FormatError(f"it is larger than {LARGEST >> 20} MB")
    return parse_text(decode(data))


def parse_text(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except ValueError as error:
        raise FormatError(f"it is not valid TOML: {error}") from None
    except RecursionError:
        raise FormatError("it is nested too deeply") from None
