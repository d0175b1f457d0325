"""Lines of JSON from many machines, as srun, clush and kubectl pass them on."""

import io
import re
from collections.abc import Iterable, Iterator

from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple

# srun passes a line on in pieces of this many bytes. With --label, each becomes a line, between those of other tasks.
_PIECE = 1024
_TASK = re.compile(r" {0,9}([0-9]{1,9}): ")
# `clush -b` and dshbak put the machines' names between two such rules, with their count if there are several.
_RULE = re.compile(r"-{15,16}")
_HEADING = re.compile(r"([\w.,\[\]/-]+)(?: \([0-9]+\))?")


class Line(NamedTuple):
    number: int  # of the line on which it starts
    label: str  # the machines or the task that printed it, if that is said
    text: str


def is_cut(line: str) -> bool:
    """Whether this is a full piece from `srun --label`, so that the task's next line continues it."""
    task = _TASK.match(line)
    return task is not None and len(line.rstrip("\r\n")) - task.end() == _PIECE


def whole_lines(lines: Iterable[str], largest: int) -> Iterator[Line]:
    """Each line that a machine printed. At most `largest` characters of cut lines may wait for their rest."""
    heading, heading_follows, was_heading = "", False, False
    for number, line in _joined(lines, largest):
        text = line.strip()
        names = _HEADING.fullmatch(text) if heading_follows else None
        is_rule = _RULE.fullmatch(text) is not None
        heading_follows, was_heading = is_rule and not was_heading, names is not None
        if names:
            heading = names[1]
        elif text and not is_rule:
            before, brace, rest = text.partition("{")
            label = _label(before) if brace else ""
            yield Line(number=number, label=label or heading, text=brace + rest or text)


def _label(before: str) -> str:
    label = before.strip(" :\ufeff")
    # kubectl's brackets go around the label. Those of clush are part of it, as in gpu[01-32].
    return label.strip("[]") if label.startswith("[") else label


def _joined(lines: Iterable[str], largest: int) -> Iterator[tuple[int, str]]:
    unfinished: dict[str, tuple[int, io.StringIO]] = {}
    waiting = 0
    for number, line in enumerate(lines, 1):
        task = _TASK.match(line)
        if task is None or not (task[1] in unfinished or is_cut(line)):
            yield number, line
            continue
        if task[1] not in unfinished:
            unfinished[task[1]] = number, io.StringIO()
        first, pieces = unfinished[task[1]]
        start = 0 if first == number else task.end()
        waiting += pieces.write(line[start:].rstrip("\r\n"))
        if not is_cut(line):
            del unfinished[task[1]]
            waiting -= pieces.tell()
            yield first, pieces.getvalue()
        elif waiting > largest:
            raise InputError(f"at line {number}, the lines that srun has cut are past the limit of {largest >> 20} MB")
    for first, pieces in unfinished.values():
        yield first, pieces.getvalue()
