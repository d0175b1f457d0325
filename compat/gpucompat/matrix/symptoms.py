"""Finds the lines of a log that the symptom and status tables know.

Phrases are plain text with * for a gap, not regular expressions, so no table can make matching slow.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from gpucompat.formats import mangling
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import AFTERMATH, SymptomKind
from gpucompat.model.consumer import Symptom
from gpucompat.model.paths import file_name

MOST_SYMPTOMS = 12
_TRIES = 50  # lines for one phrase
_LONGEST_QUOTE = 400
_QUOTED_BEFORE = 150  # characters before the phrase
_QUOTES = str.maketrans(dict.fromkeys('`"\u2018\u2019\u201c\u201d', "'"))
_BOX = "\u2502"  # the border that rich draws around a traceback
_WRAPPED_SYMBOL = re.compile(r"(?<=undefined) {0,300}\n {0,40}(?=symbol)|(?<=symbol:) {0,300}\n {0,40}(?=_)")
_CODE = re.compile(
    r"\b(cuda|cudart|cudnn|curand|cublas|nccl|nvml)[a-z_]{0,30}(?:\(\))? ?(?:runtime |driver |api |call |current ){0,2}"
    r"(?:error|failure|status|failed|returned|err)(?: with| error| code| status| number|[ :=(#\[']){1,6}([0-9]{1,4})"
    r"(?![0-9a-z]|[.:][0-9])"
)
# "cuInit returned 802", "cuInit: UNKNOWN ERROR (34)", "cudaGetDeviceCount(). Error 35", "[222] Call to cuLinkAddData"
_CALL = re.compile(
    r"\bcu(?:init|dagetdevice|ctxcreate|deviceget|moduleload|launchkernel)[^\n]{0,160}?"
    r"(?:returned|returns|error|code)[ :=(]{1,3}([0-9]{1,3})(?![0-9a-z]|\.[0-9])|\[([0-9]{1,3})\] call to cu"
)
_XID = re.compile(r"\bxid(?: \([^()]{0,40}\))?(?: error| code)?[ :=]{1,3}([0-9]{1,3})\b")
_LIBRARY = re.compile(
    r"[^\s'\"(){}:,]{1,300}?\.(?:so(?:\.[0-9]{1,5}){0,4}|dll|h)\b|(?<=find )-l\w{1,40}|libdevice", re.I
)
_NOT_OPENED = re.compile(r"([^\s:'\"]{1,200}): cannot open shared|depends on \"([^\"]{1,200})")
_SYMBOL = re.compile(
    r"(?:undefined symbol:?|symbol(?! lookup)|undefined reference to) "
    r"[`'\u2018\"]?(\w{1,999}(?:::[^`'\u2019]{0,999})?(?:\([^`'\u2019]{0,999})?)",
    re.I,
)


class Phrase(NamedTuple):
    text: str
    symptom: str
    whole: bool = False  # a status name, which must not be the start of a longer one


class _Hit(NamedTuple):
    line: int
    symptom: str
    phrase_length: int = 0  # 0 for a bare status number


class _Doubt(NamedTuple):
    """Of the readings of one line, the one that sorts first is taken."""

    # A bare number is believed only where the line has no words for the error, because codes were renumbered.
    vague: bool
    rank: int
    shortness: int


class _Reading(NamedTuple):
    doubt: _Doubt
    kind: SymptomKind
    about: str


def fold(line: str) -> str:
    """A line as phrases are written."""
    return " ".join(line.translate(_QUOTES).lower().split())


def has(folded: str, phrase: str, whole: bool = False) -> bool:
    at = 0
    for part in phrase.split("*"):
        at = folded.find(part, at)
        if at < 0:
            return False
        at += len(part)
    following = folded[at : at + 1]
    if whole and (following.isalpha() or (following == "_" and "_status_" not in phrase)):
        return False
    return not (phrase[-1:].isdigit() and following.isdigit())


def phrases(matrices: Matrices) -> list[Phrase]:
    found = [Phrase(text, row.id) for row in matrices.symptoms.values() for text in row.says]
    return found + [Phrase(text, row.symptom, " " not in text) for row in matrices.statuses for text in row.says]


class _Log:
    def __init__(self, text: str) -> None:
        self.lines = _WRAPPED_SYMBOL.sub(" ", text.replace(_BOX, " ")).split("\n")
        self.folded = [fold(line) for line in self.lines]
        self.whole = "\n".join(self.folded)
        self._flowed = self.whole.replace("\n", " ")  # CMake, pip and terminals wrap their messages
        self._starts = list(accumulate((len(line) + 1 for line in self.folded), initial=0))

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def lines_with(self, phrase: str, whole: bool = False) -> Iterator[int]:
        anchor, at = max(phrase.split("*"), key=len), 0
        for _ in range(20 * _TRIES):
            at = self._flowed.find(anchor, at)
            if at < 0 or at >= len(self.whole):
                return
            number = self.line_at(at)
            last = self.line_at(at + len(anchor.rstrip()) - 1) if anchor.count(" ") > 2 else number
            if has(" ".join(self.folded[number : last + 1]), phrase, whole):
                yield number
            at = self._starts[number + 1]

    def mentions(self, choices: str) -> bool:
        return any(next(self.lines_with(choice), None) is not None for choice in choices.split("|"))


def _library_in(line: str) -> str:
    """The file that the loader could not open, or else the first one that the line names."""
    if match := _NOT_OPENED.search(line):
        return file_name(match[1] or match[2])
    for word in line.split():
        if len(word) < 400 and (match := _LIBRARY.search(word)):
            return file_name(match[0])
    return "A library"


def _about(kind: SymptomKind, line: str) -> str | None:
    """What the line names; None if that rules the symptom out."""
    if not kind.about:
        return ""
    if kind.about == "library":
        return _library_in(line)
    symbols = _SYMBOL.findall(line)
    symbol = symbols[-1] if symbols else "a symbol"
    if kind.about.endswith("-string") and mangling.string_abi(symbol) != kind.about.removesuffix("-string"):
        return None
    return mangling.demangle(symbol)[:160]


def _hits(log: _Log, matrices: Matrices) -> Iterator[_Hit]:
    for phrase in phrases(matrices):
        for number in islice(log.lines_with(phrase.text, phrase.whole), _TRIES):
            yield _Hit(number, phrase.symptom, phrase_length=len(phrase.text))
    by_number: dict[tuple[str, int], str] = {
        (row.api, number): row.symptom for row in reversed(matrices.statuses) for number in row.numbers
    }
    for match in _CODE.finditer(log.whole):
        if symptom := by_number.get((match[1].removesuffix("rt"), int(match[2]))):
            yield _Hit(log.line_at(match.start()), symptom)
    for match in _CALL.finditer(log.whole):
        if symptom := by_number.get(("cuda", int(match[1] or match[2]))):
            yield _Hit(log.line_at(match.start()), symptom)
    for match in _XID.finditer(log.whole):
        if symptom := by_number.get(("xid", int(match[1]))):
            yield _Hit(log.line_at(match.start()), symptom)


def _readings(log: _Log, matrices: Matrices) -> dict[int, _Reading]:
    """The best reading of each line that has one."""
    best: dict[int, _Reading] = {}
    for hit in _hits(log, matrices):
        kind = matrices.symptoms.get(hit.symptom)
        if kind is None or any(has(log.folded[hit.line], phrase) for phrase in kind.unless):
            continue
        vague = not hit.phrase_length or kind.rank >= AFTERMATH
        doubt = _Doubt(vague=vague, rank=kind.rank, shortness=-hit.phrase_length)
        if hit.line in best and best[hit.line].doubt <= doubt:
            continue
        about = _about(kind, log.lines[hit.line])
        if about is not None:
            best[hit.line] = _Reading(doubt, kind, about)
    return best


def _refined(kind: SymptomKind, log: _Log, matrices: Matrices) -> SymptomKind:
    """A later row outranks an earlier one."""
    for other in matrices.symptoms.values():
        if (
            kind.id in other.refines
            and all(map(log.mentions, other.context))
            and not any(map(log.mentions, other.lacks))
        ):
            kind = other
    return kind


def _quote(line: str, folded: str, kind: SymptomKind) -> str:
    """The part of a long line that matters."""
    line = " ".join(line.split())
    places = (folded.find(text.partition("*")[0]) for text in kind.says)
    at = next((place for place in places if place >= 0), 0)
    start = max(0, min(at - _QUOTED_BEFORE, len(line) - _LONGEST_QUOTE))
    end = start + _LONGEST_QUOTE
    return ("..." if start else "") + line[start:end] + ("..." if len(line) > end else "")


def recognise(text: str, matrices: Matrices) -> tuple[Symptom, ...]:
    """The most telling first: by rank, then the first failure before those that follow from it."""
    log = _Log(text)
    readings = _readings(log, matrices)
    found: dict[str, Symptom] = {}
    seen = set()
    for number in sorted(readings, key=lambda number: (readings[number].kind.rank, number)):
        kind, about = readings[number].kind, readings[number].about
        if kind.id in seen or len(found) >= MOST_SYMPTOMS:
            continue
        seen.add(kind.id)
        refined = _refined(kind, log, matrices)
        quote = _quote(log.lines[number], log.folded[number], kind)
        found.setdefault(refined.id, Symptom(id=refined.id, line=quote, about=about))
    return tuple(found.values())
