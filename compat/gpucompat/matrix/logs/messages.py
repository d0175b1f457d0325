"""Finds the lines that the tables of messages, status codes and noise know, and the best reading of each."""

import re
from collections.abc import Iterator
from itertools import islice

from gpucompat.formats.log import prose
from gpucompat.formats.log.parts import Line
from gpucompat.matrix.logs import phrases, subjects
from gpucompat.matrix.logs.phrases import Folded, Found, Match
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import AFTERMATH, BLAMES_THE_SETUP_WITHOUT_SAYING_WHY, SymptomKind
from gpucompat.model.record import NamedTuple

_TRIES = 50  # lines for one phrase
_CODE = re.compile(
    r"\b(cuda|cudart|cudnn|curand|cublas|nccl|nvml)[a-z_]{0,30}(?:\(\))? ?(?:runtime |driver |api |call |current ){0,2}"
    r"(?:error|failure|status|failed|returned|err)(?: with| error| code| status| number|[ :=(#\[']){1,6}([0-9]{1,4})"
    r"(?![0-9a-z]|[.:][0-9])"
)
# "cuInit returned 802", "cuInit: UNKNOWN ERROR (34)", "cudaGetDeviceCount(). Error 35", "[222] Call to cuLinkAddData"
_CALL = re.compile(
    r"\bcu(?:init|dagetdevice|ctxcreate|deviceget|moduleload|launchkernel|da driver library init)[^\n]{0,160}?"
    r"(?:returned|returns|error|err|code|failure|failed)[ :=(]{1,3}([0-9]{1,3})(?![0-9a-z]|\.[0-9])"
    r"|\[([0-9]{1,3})\] call to cu"
)
_XID = re.compile(r"\bxid(?: \([^()]{0,40}\))?(?: error| code)?[ :=]{1,3}([0-9]{1,3})\b")


class Phrase(NamedTuple):
    text: str
    symptom: str
    unless: tuple[str, ...] = ()
    beside: tuple[str, ...] = ()
    is_a_name: bool = False  # of a status
    is_anyones: bool = False  # a wording that a person may use as well as a program


class _Hit(NamedTuple):
    number: int
    match: Match
    phrase: Phrase  # with no text for a bare status number


class _Doubt(NamedTuple):
    """Of the readings of one line, the one that sorts first is taken."""

    # A bare number is believed only where the line has no words for the error, because codes were renumbered.
    vague: bool
    rank: float
    shortness: int


class Reading(NamedTuple):
    kind: SymptomKind
    column: int
    about: str = ""
    details: dict[str, str] = {}
    is_anyones: bool = False


def all_phrases(matrices: Matrices) -> Iterator[Phrase]:
    for row in matrices.messages:
        for text in row.says:
            yield Phrase(text, row.symptom, row.unless, row.beside, is_anyones=row.is_wording)
    for kind in matrices.symptoms.values():
        yield from (Phrase(text, kind.id) for text in kind.says)
    for status in matrices.statuses:
        yield from (Phrase(text, status.symptom, is_a_name=" " not in text) for text in status.says)


def _codes(text: Folded, matrices: Matrices) -> Iterator[_Hit]:
    by_number: dict[tuple[str, int], str] = {
        (row.api, number): row.symptom for row in reversed(matrices.statuses) for number in row.numbers
    }
    found = [(match, match[1].removesuffix("rt"), match[2]) for match in _CODE.finditer(text.whole)]
    found += [(match, "cuda", match[1] or match[2]) for match in _CALL.finditer(text.whole)]
    found += [(match, "xid", match[1]) for match in _XID.finditer(text.whole)]
    for match, api, code in found:
        if symptom := by_number.get((api, int(code))):
            column = match.start() - text.whole.rfind("\n", 0, match.start()) - 1
            place = Match(column, column + len(match[0]), {})
            yield _Hit(text.line_at(match.start()), place, Phrase("", symptom))


def _has_its_company(phrase: Phrase, found: Found, line: Line) -> bool:
    """A person's line holds many statements, so the other words must be in the same sentence."""
    around = prose.sentence_at(found.folded, found.match.start) if line.part == "prose" else found.folded
    return all(phrases.has_one_of(around, choices) for choices in phrase.beside)


def _hits(lines: list[Line], text: Folded, matrices: Matrices) -> Iterator[_Hit]:
    for phrase in all_phrases(matrices):
        found = text.search(phrase.text, phrase.is_a_name)
        for one in islice((one for one in found if _has_its_company(phrase, one, lines[one.number])), _TRIES):
            yield _Hit(one.number, one.match, phrase)
    yield from _codes(text, matrices)


def _doubt(hit: _Hit, kind: SymptomKind) -> _Doubt:
    # A wording yields to a program's own message, unless that is the vaguer by two ranks.
    rank = kind.rank + (1.5 if hit.phrase.is_anyones else 0)
    length = sum(map(len, phrases.literals(hit.phrase.text)))
    return _Doubt(vague=not length or kind.rank >= AFTERMATH, rank=rank + (0 if length else 2), shortness=-length)


def _counts(hit: _Hit, kind: SymptomKind, line: Line, folded: str) -> bool:
    if any(phrases.has(folded, phrase) for phrase in (*kind.unless, *hit.phrase.unless)):
        return False
    if line.level == "debug" and line.event is None:
        return False
    # Logs tell at a low level of every optional thing that is not found, and dumps list them.
    is_routine = line.level in ("debug", "info") or line.part in ("dump", "nvidia-smi", "package-list")
    is_general = hit.phrase.is_anyones or (line.level != "" and kind.about != "")
    if is_routine and is_general and kind.rank != BLAMES_THE_SETUP_WITHOUT_SAYING_WHY:
        return False
    if line.part == "prose" or (line.part == "plain" and hit.phrase.is_anyones):
        return not prose.is_denied(folded, hit.match.start, len(folded))
    return True


def _details(hit: _Hit, line: Line, folded: str) -> dict[str, str]:
    spaced = " ".join(line.text.split())
    # A few letters change their length with their case, and then the columns fit the folded line alone.
    source = spaced if len(spaced) == len(folded) else folded
    words = {name: subjects.as_detail(source[start:end]) for name, (start, end) in hit.match.captures.items()}
    return {name: word for name, word in words.items() if word}


def readings(lines: list[Line], text: Folded, matrices: Matrices) -> dict[int, Reading]:
    """By the line's number."""
    best: dict[int, tuple[_Doubt, Reading]] = {}
    for hit in _hits(lines, text, matrices):
        kind, line, folded = matrices.symptoms.get(hit.phrase.symptom), lines[hit.number], text.lines[hit.number]
        if kind is None or not _counts(hit, kind, line, folded):
            continue
        doubt = _doubt(hit, kind)
        if hit.number in best and best[hit.number][0] <= doubt:
            continue
        details = _details(hit, line, folded)
        following = lines[hit.number + 1].text if hit.number + 1 < len(lines) else ""
        about = subjects.about(kind, line.text, following, details)
        if about is not None:
            best[hit.number] = doubt, Reading(kind, hit.match.start, about, details, hit.phrase.is_anyones)
    return {number: reading for number, (_, reading) in best.items()}
