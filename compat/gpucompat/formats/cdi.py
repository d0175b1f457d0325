"""The Container Device Interface's specifications: https://github.com/cncf-tags/container-device-interface.

NVIDIA's toolkit writes one on every host that has it, and importing a YAML library would add a twentieth to a
diagnosis. So YAML is first read line by line, which is enough for the plain block style that programs write.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from gpucompat.formats.blob import FormatError
from gpucompat.model.record import NamedTuple

LARGEST = 1 << 20
_DEEPEST = 20
# An optional "- ", an optional "key:", and a value that needs no unescaping.
_PLAIN_LINE = re.compile(
    r"""(?P<indent>\ *)(?P<dash>-\ +)?(?:(?P<key>[\w./-]+):(?:\ +|$))?"""
    r"""(?P<value>"[^"\\]*"|'[^']*'|\[\]|\{\}|(?:[\w/.]|-(?=\S))(?:[^\s:]|:(?=\S))*|)"""
)


class Node(NamedTuple):
    path: str  # on the host
    major: int | None


class Specification(NamedTuple):
    kind: str
    devices: tuple[str, ...]
    files: tuple[str, ...]  # the host's files that it mounts, and the programs of its hooks
    nodes: tuple[Node, ...]


class _NotPlain(Exception):
    """It takes a real YAML parser."""


class _Line(NamedTuple):
    column: int
    key: str  # "-" for the start of a list's item, and "" for a value that stands alone
    value: str


def _lines(text: str) -> Iterator[_Line]:
    for line in text.removeprefix("---\n").split("\n"):
        match = _PLAIN_LINE.fullmatch(line)
        if match is None:
            raise _NotPlain
        indent, dash, key, value = match.groups("")
        if dash:
            yield _Line(len(indent), "-", "")
        if key or value:
            yield _Line(len(indent) + len(dash), key, value)


def _scalar(value: str) -> Any:
    if value in ("[]", "{}"):
        return None
    return value[1:-1] if value.startswith(("'", '"')) else value


def _block(rest: list[_Line], depth: int = 0) -> Any:
    """Takes one list, mapping or value from the end of `rest`, which has the lines in reverse."""
    if depth > _DEEPEST or not rest:
        raise _NotPlain
    column, first_key, _ = rest[-1]
    if not first_key:
        return _scalar(rest.pop().value)
    if first_key == "-":
        items = []
        while rest and rest[-1].column == column and rest[-1].key == "-":
            rest.pop()
            items.append(_block(rest, depth + 1))
        return items
    mapping = {}
    while rest and rest[-1].column == column and rest[-1].key not in ("", "-"):
        _, key, value = rest.pop()
        # A list may stand in the same column as its key.
        has_block = rest and (rest[-1].column > column or (rest[-1].column == column and rest[-1].key == "-"))
        mapping[key] = _block(rest, depth + 1) if has_block and not value else _scalar(value)
    return mapping


def _plain_yaml(text: str) -> Any:
    rest = list(_lines(text))[::-1]
    document = _block(rest)
    if rest:
        raise _NotPlain
    return document


def _any_yaml(text: str) -> Any:
    import yaml

    try:
        # The loader in C would crash on deep nesting.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise FormatError("it is neither valid YAML nor JSON") from None


def _document(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith("{") else _plain_yaml(text)
    except (_NotPlain, ValueError, RecursionError):
        return _any_yaml(text)


def _entries(parent: Any, key: str) -> list[dict[str, Any]]:
    entries = parent.get(key) if isinstance(parent, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _edits(owners: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    edits = [owner.get("containerEdits") for owner in owners]
    # Each list is read once, so that YAML's aliases can't multiply the work.
    distinct = {id(one.get(key)): one for one in edits if isinstance(one, dict)}
    return [entry for one in distinct.values() for entry in _entries(one, key)]


def _text(entry: dict[str, Any], key: str) -> str:
    value = entry.get(key)
    return str(value) if isinstance(value, str | int) else ""


def _node(entry: dict[str, Any]) -> Node:
    major = _text(entry, "major")
    number = int(major) if re.fullmatch(r"[1-9][0-9]{0,8}", major) else None
    return Node(path=_text(entry, "hostPath") or _text(entry, "path"), major=number)


def parse(text: str) -> Specification:
    """Raises FormatError for a file that engines refuse too."""
    document = _document(text)
    devices = _entries(document, "devices")
    if not devices or not _text(document, "kind"):
        raise FormatError("it names no kind, or no device")
    owners = [document, *devices]
    files = [_text(mount, "hostPath") for mount in _edits(owners, "mounts")]
    files += [_text(hook, "path") for hook in _edits(owners, "hooks")]
    nodes = map(_node, _edits(owners, "deviceNodes"))
    return Specification(
        kind=_text(document, "kind"),
        devices=tuple(_text(device, "name") for device in devices),
        files=tuple(path for path in dict.fromkeys(files) if path.startswith("/")),
        nodes=tuple(node for node in dict.fromkeys(nodes) if node.path.startswith("/")),
    )
