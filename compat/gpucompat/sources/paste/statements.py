"""The versions that a text states. Tools' output is believed; what a person typed is weak."""

import re
from collections.abc import Iterator
from itertools import islice

from gpucompat.formats.log.parts import Line, Part
from gpucompat.model.record import NamedTuple
from gpucompat.sources.paste import host_patterns, package_patterns
from gpucompat.sources.paste.patterns import Statement

PART_NAMES: dict[Part, str] = {
    "blank": "the text", "plain": "the text", "prose": "a sentence", "command": "a command", "code": "source code",
    "traceback": "a traceback", "build": "a build's output", "kernel-log": "the system's log", "log": "a log",
    "nvidia-smi": "nvidia-smi", "package-list": "a list of packages", "dump": "a dump or form", "output": "output",
}  # fmt: skip
# A version that merely stands in one of these is part of a path, a message or a program.
_STATE_NOTHING: tuple[Part, ...] = ("code", "traceback")
_MOST_MATCHES = 200
_PACKAGE_NAMES = {"pytorch": "torch", "tf": "tensorflow", "onnx runtime": "onnxruntime"}


class Claim(NamedTuple):
    key: str
    value: str
    line: str
    weak: bool
    part: Part = "dump"


# A version in such a line is one that something asks for, not one that is there.
_NOT_A_STATEMENT = re.compile(
    r"requir|must |need|at least|or (?:later|newer|higher|above)|[<>]=|support|compiled (?:with|against|for)|"
    r"built (?:with|against|for)"
    r"|upgrad|downgrad|tried|install (?:cuda|torch|tensorflow)|expect|recommend|works? (?:with|on|fine)|to build|"
    r"used to|trained with|^ ?- (?:cudnn|gcc) [0-9.]+(?: \(|$)"
)


def _plain(text: str) -> str:
    return re.sub(r"  +", " ", text.lower().replace("**", "").replace("`", ""))


def as_statements(text: str) -> str:
    """Lower case, single spaces, and a form's headings and a table's rows as "key: value"."""
    text = re.sub(r"^#{1,4} ([^\n]{1,80})\n{1,3}(?=[^#\n])", r"\1: ", _plain(text), flags=re.M)
    return re.sub(r"^\| ([^|\n]{1,40}) \| ([^|\n]{1,200}) \|$", r"\1: \2", text, flags=re.M)


def _lines_of(match: re.Match[str]) -> str:
    text = match.string
    start, end = text.rfind("\n", 0, match.start() + 1) + 1, text.find("\n", match.end() - 1)
    return text[start:] if end < 0 else text[start:end]


def _claims_of(statement: Statement, match: re.Match[str], parts: dict[str, Part]) -> Iterator[Claim]:
    line = _lines_of(match)
    # What `as_statements` has joined was a form's heading and its answer.
    part = parts.get(line.partition("\n")[0].strip(), "dump")
    weak = statement.weak or part == "prose"
    if statement.weak and part in _STATE_NOTHING:
        return
    # The labels of TensorFlow's issue form state a fact, whatever else their line says.
    is_form = line.startswith(("cuda/cudnn", "tensorflow version"))
    if statement.weak and not is_form and _NOT_A_STATEMENT.search(line):
        return
    if statement.names_its_package:
        package, release = match.groups()
        yield Claim(key=_PACKAGE_NAMES.get(package, package), value=release, line=line, weak=weak, part=part)
        return
    for key, value in zip(statement.keys, match.groups(), strict=True):
        yield Claim(key=key, value=statement.decode(value), line=line, weak=weak, part=part)


def claims(text: str, lines: list[Line]) -> Iterator[Claim]:
    """`text` is what `as_statements` makes of `lines`."""
    parts = {_plain(line.text).strip(): line.part for line in lines}
    for statement in (*host_patterns.STATEMENTS, *package_patterns.STATEMENTS):
        if statement.guard in text:
            for match in islice(re.finditer(statement.pattern, text, re.M), _MOST_MATCHES):
                yield from _claims_of(statement, match, parts)
