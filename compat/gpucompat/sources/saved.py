"""Snapshots that were saved: as JSON, as JSON Lines, or inside a report."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import BinaryIO

from gpucompat.formats import embedding, encoding, launchers, paste
from gpucompat.formats.blob import FormatError
from gpucompat.model.errors import InputError
from gpucompat.model.snapshot import Snapshot
from gpucompat.system import inputs
from gpucompat.system.watchdog import Watchdog

LARGEST = 16 << 20
_START = '"snapshot_version"'
_OTHER_TEXT = "it is neither a snapshot nor a report; for other text, use `gpucompat explain`"

# A name, and the snapshot or the reason why it can't be read.
_Named = tuple[str, Snapshot | str]


def _text(data: bytes) -> str:
    try:
        return encoding.decode(data)
    except FormatError:
        raise InputError(_OTHER_TEXT) from None


def parse(data: bytes) -> Snapshot:
    return _parse_text(_text(data))


def _parse_text(text: str) -> Snapshot:
    text = text.strip()
    if text.startswith("```") and embedding.BEGIN not in text:
        text = text.partition("\n")[2].rstrip("`").strip()
    if not text:
        raise InputError("it is empty")
    try:
        if embedding.BEGIN in text:
            return Snapshot.from_dict(embedding.unpack(paste.clean(text)))
        if not text.startswith(("{", "[")):
            raise InputError("it has other text before its snapshot; take that out" if _START in text else _OTHER_TEXT)
        return Snapshot.from_dict(encoding.parse_json(text))
    except FormatError as error:
        raise InputError(f"its snapshot can't be read: {error}") from None


def load(path: str) -> Snapshot:
    return parse_named(path, inputs.read_whole(path, LARGEST))


def parse_named(path: str, data: bytes) -> Snapshot:
    try:
        return parse(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _attempt(text: str) -> Snapshot | str:
    try:
        return _parse_text(text)
    except InputError as error:
        return str(error)


def _is_whole(line: str) -> bool:
    return _START in line and line.rstrip().endswith("}")


def _lines(stream: BinaryIO, first: bytes) -> Iterator[str]:
    """JSON Lines are UTF-8 by definition. A fleet's file is too large to hold at once."""
    for number, line in enumerate(chain([first], iter(lambda: stream.readline(LARGEST), b"")), 1):
        if len(line) >= LARGEST:
            raise InputError(f"line {number} is longer than the limit of {LARGEST >> 20} MB")
        yield line.decode("utf-8", "replace")


def _by_line(path: str, lines: Iterable[str]) -> Iterator[_Named]:
    """A snapshot is named by its host, or by the label that srun, clush or kubectl put before its line."""
    for line in launchers.whole_lines(lines, LARGEST):
        found, place = _attempt(line.text), f"{path}:{line.number}"
        if isinstance(found, Snapshot):
            yield found.host.name or line.label or place, found
        else:
            yield place, found


def _in_file(path: str) -> Iterator[_Named]:
    with inputs.opened(path) as stream:
        first = stream.readline(LARGEST)
        opening = first.decode("utf-8", "replace")
        if _is_whole(opening) or (_START in opening and launchers.is_cut(opening)):
            yield from _by_line(path, _lines(stream, first))
            return
        data = first + stream.read(LARGEST)
    if len(data) >= LARGEST:
        raise InputError(f"it is larger than the limit of {LARGEST >> 20} MB")
    text = _text(data)
    lines = re.split(r"\r\n?|\n", text)
    # These are JSON Lines in UTF-16, or with a first line that is damaged or a heading.
    if any(_is_whole(line) or (_START in line and launchers.is_cut(line)) for line in lines[1:]):
        yield from _by_line(path, lines)
    else:
        yield path, _attempt(text)


def _named_in(path: str) -> Iterator[_Named]:
    """A file's only snapshot takes the file's name."""
    try:
        found = _in_file(path)
        _, only = first = next(found, (path, "it is empty"))
        second = next(found, None)
        if second is None:
            yield path, only
        else:
            yield from chain([first, second], found)
    except InputError as error:
        yield path, str(error).removeprefix(f"{path}: ")


def load_many(paths: Sequence[str], watchdog: Watchdog) -> Iterator[_Named]:
    """Each snapshot with its name; for one that can't be read, the reason."""
    silent = watchdog.silent(paths)
    for path in paths:
        if path in silent:
            yield path, silent[path]
            continue
        if not os.path.isdir(path):
            yield from _named_in(path)
            continue
        try:
            names = sorted(name for name in os.listdir(path) if not name.startswith("."))
        except OSError as error:
            yield path, str(error.strerror)
            continue
        if not names:
            yield path, "the folder is empty"
        for name in names:
            yield from _named_in(os.path.join(path, name))
