"""The symptoms that a text shows, each with its role in what happened. The rules weigh them."""

import re
from collections.abc import Iterator
from functools import cached_property

from gpucompat.formats.log import parts, prose
from gpucompat.formats.log.parts import Line
from gpucompat.matrix import rows
from gpucompat.matrix.logs import failures, messages, noise, phrases, subjects
from gpucompat.matrix.logs.messages import Reading
from gpucompat.matrix.logs.phrases import Folded
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import SymptomKind
from gpucompat.model.record import NamedTuple
from gpucompat.model.symptom import HARMLESS, ROLES, Lead, Role, Symptom

MOST_SYMPTOMS = 12
_MOST_HARMLESS = 3
_LONGEST_QUOTE = 400
_QUOTED_BEFORE = 150  # characters before the phrase
_BOX = "\u2502"  # the border that rich draws around a traceback
# A value that stands in the line below its question.
_BROKEN_OFF = re.compile(
    r"(?<=undefined) {0,300}\n {0,40}(?=symbol)|(?<=symbol:) {0,300}\n {0,40}(?=_)"
    r"|(?:(?<=\(\))|(?<=\(\)\))|(?<=\(\)\)[\"'])|(?<=GPU['\"]\))"
    r"|(?<=GPU['\"]\)\))) {0,9}\n(?:Out\[[0-9]{1,4}\]:)? {0,9}(?=(?:False|\[\]) *$)",
    re.M,
)


class _Seen(NamedTuple):
    number: int
    reading: Reading
    role: Role


class Log:
    """A text in its parts, with the harmless lines taken out."""

    def __init__(self, text: str, matrices: Matrices) -> None:
        self._matrices = matrices
        texts = _BROKEN_OFF.sub(" ", text.replace(_BOX, " ")).split("\n")
        quiet = noise.take_out(texts, matrices)
        self._harmless, self._followed_by_noise = quiet.harmless, quiet.followed_by_noise
        self.lines = parts.cut("\n".join(quiet.lines))

    @cached_property
    def _folded(self) -> Folded:
        return Folded(["" if line.part == "code" else line.text for line in self.lines])

    def _role_of(self, line: Line, reading: Reading) -> Role:
        if line.part == "prose":
            follows_a_name = line.event is not None and line.event.column <= reading.column and ":" in line.text
            is_quoted = follows_a_name or prose.is_in_quotes(line.text, reading.column)
            return "told" if reading.is_anyones and not is_quoted else "quoted"
        if line.level in ("debug", "info", "warning"):
            return "warning"
        return "failure" if line.event and line.event.shape != "error" else "error"

    def _unknown_failure(self, number: int, after_gpu_failure: bool) -> _Seen | None:
        line = self.lines[number]
        if line.event is None or line.level in ("debug", "info", "warning"):
            return None
        if line.part == "prose" and prose.is_denied(line.text.lower(), line.event.column, len(line.text)):
            return None
        unknown = failures.classify(line.event, self.lines, number, self._matrices)
        kind = self._matrices.symptoms.get(unknown.symptom)
        if kind is None:
            return None
        reading = Reading(kind, line.event.column)
        if line.part == "prose" and line.event.shape != "exception":
            # "It failed", in a sentence, is a complaint. Only a name or a colon shows that a program is quoted.
            if line.event.shape == "error" and ":" not in line.event.reason:
                return None
            return _Seen(number, reading, "told" if kind.id == rows.KILLED else "quoted")
        role = self._role_of(line, reading)
        if kind.id == rows.ORDINARY and role == "failure":
            is_root = unknown.stands_alone and not after_gpu_failure and not line.was_handled
            role = "failure" if is_root else "aftermath"
        return _Seen(number, reading, role)

    def _complaint(self, number: int) -> _Seen | None:
        line, kind = self.lines[number], self._matrices.symptoms.get(rows.COMPLAINT)
        complaint = prose.complaint_in(line.text) if line.may_be_a_persons else ""
        if not complaint or kind is None or (complaint == "sighting" and number in self._followed_by_noise):
            return None
        return _Seen(number, Reading(kind, 0), "told")

    def _seen(self) -> Iterator[_Seen]:
        readings = messages.readings(self.lines, self._folded, self._matrices)
        after_gpu_failure = False
        for number, line in enumerate(self.lines):
            seen: _Seen | None
            if number in readings:
                seen = _Seen(number, readings[number], self._role_of(line, readings[number]))
            else:
                seen = self._unknown_failure(number, after_gpu_failure) or self._complaint(number)
            if seen:
                is_of_the_gpu = seen.reading.kind.rank < rows.AFTERMATH or seen.reading.kind.id == rows.GPU_FAILED
                after_gpu_failure = after_gpu_failure or (is_of_the_gpu and seen.role == "failure")
                yield seen

    def _without_the_solved(self, seen: list[_Seen]) -> list[_Seen]:
        """What a sentence itself calls solved is dropped. What it only points at yields to any other failure."""
        by_line = {one.number: one for one in seen if one.reading.kind.id != rows.COMPLAINT}
        dropped, pointed_at, start = set[int](), set[int](), 0
        is_below = False
        for number, line in enumerate(self.lines):
            span = prose.solved_part(line.text) if line.may_be_a_persons or line.part == "traceback" else None
            if span and number in by_line:
                if by_line[number].reading.column < span[1]:
                    dropped.add(number)
            elif span and prose.calls_solved(line.text) == "above":
                pointed_at.update(range(start, number))
                start = number
            if line.part == "prose":
                is_below = prose.calls_solved(line.text) == "below"
            elif is_below:
                pointed_at.add(number)
        left = [one for one in seen if one.number not in dropped]
        current = [one for one in left if one.number not in pointed_at]
        return current if any(one.role not in ("told", "warning") for one in current) else left

    def _mention(self, choices: str) -> Lead | None:
        """Whether output or a command shows one of these words, or only a person's sentence has it."""
        lead: Lead | None = None
        for choice in choices.split("|"):
            for found in self._folded.search(choice):
                if prose.is_denied(found.folded, found.match.start, found.match.end):
                    continue
                if not self.lines[found.number].may_be_a_persons:
                    return "shown"
                lead = "told"
        return lead

    def _leads(self, kind: SymptomKind) -> dict[str, Lead]:
        """The rows that refine this one, and whose conditions on the text hold."""
        found: dict[str, Lead] = {}
        for other in self._matrices.symptoms.values():
            if kind.id in other.refines and (other.context or other.lacks):
                mentions = [self._mention(choices) for choices in other.context]
                if all(mentions) and not any(map(self._mention, other.lacks)):
                    found[other.id] = "told" if "told" in mentions else "shown"
        return found

    def _by_its_subject(self, seen: _Seen) -> _Seen:
        """A missing libcuda is another fault than a missing libcudnn, whichever program tells of it."""
        reading = seen.reading
        subject = (reading.about or next(iter(reading.details.values()), "")).lower()
        for other in self._matrices.symptoms.values():
            if reading.kind.id in other.refines and any(phrases.has(f" {subject} ", name) for name in other.naming):
                return seen._replace(reading=reading._replace(kind=other))
        return seen

    def _symptom(self, seen: _Seen) -> Symptom:
        line, reading = self.lines[seen.number], seen.reading
        named = {"package": subjects.package_of(line), "file": subjects.file_in(line)}
        return Symptom(
            id=reading.kind.id,
            line=_quote(line.text, reading.column),
            about=reading.about,
            role=seen.role,
            details={name: word for name, word in named.items() if word} | reading.details,
            leads=self._leads(reading.kind),
            sites=subjects.count_sites(line),
        )

    def symptoms(self) -> tuple[Symptom, ...]:
        """One of each kind, in the text's order."""
        gravest: dict[str, _Seen] = {}
        for seen in map(self._by_its_subject, self._without_the_solved(list(self._seen()))):
            earlier = gravest.setdefault(seen.reading.kind.id, seen)
            if _telling(seen) < _telling(earlier):
                gravest[seen.reading.kind.id] = seen
        kept = sorted(gravest.values(), key=lambda seen: (seen.role != "failure", seen.reading.kind.rank))[
            :MOST_SYMPTOMS
        ]
        found = [self._symptom(seen) for seen in sorted(kept, key=lambda seen: seen.number)]
        if all(seen.role == "told" and seen.reading.kind.cause == "gpu-feature" for seen in kept):
            # Who asks for a feature says that it is not supported, and nothing has failed.
            found = []
        if all(symptom.role == "told" for symptom in found):
            for phrase, text in list(self._harmless.items())[:_MOST_HARMLESS]:
                found.append(Symptom(id=HARMLESS, line=_quote(text, 0), about=phrase, role="warning"))
        return tuple(found)


def _telling(seen: _Seen) -> tuple[int, bool]:
    """Of the lines of one kind, the gravest is quoted, and of those the first that names something."""
    return ROLES.index(seen.role), seen.reading.about == subjects.UNNAMED_LIBRARY


def _quote(text: str, column: int) -> str:
    """The part of a long line that matters."""
    line = " ".join(text.split())
    start = max(0, min(column - _QUOTED_BEFORE, len(line) - _LONGEST_QUOTE))
    end = start + _LONGEST_QUOTE
    return ("..." if start else "") + line[start:end] + ("..." if len(line) > end else "")
