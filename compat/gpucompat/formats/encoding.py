"""Text in the encodings that editors and shells write."""

import json
from typing import TYPE_CHECKING, Any

from gpucompat.formats.blob import FormatError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch


def _reading(data: bytes) -> "CharsetMatch":
    import charset_normalizer

    # A log may quote "encoding=latin-1" from some program, which says nothing about the log itself.
    best = charset_normalizer.from_bytes(data, preemptive_behaviour=False).best()
    if best is None:
        raise FormatError("it is not text")
    return best


def decode(data: bytes) -> str:
    """Raises FormatError if no encoding fits."""
    return str(_reading(data))


def codec_of(sample: bytes) -> str:
    """For a text that is too large to decode at once. `sample` must not end inside a character."""
    return _reading(sample).encoding


def parse_json(data: bytes | str) -> Any:
    """Bytes are in one of the Unicode encodings, as programs write JSON."""
    try:
        return json.loads(data)
    except ValueError as error:
        raise FormatError(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise FormatError("it is nested too deeply") from None
