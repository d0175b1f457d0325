"""The phrases of the tables, and the search for them in a text.

A phrase is plain text with * for any gap and {name} for one word. It is no regular expression, so no table can make
matching slow.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from gpucompat.model.record import NamedTuple
from gpucompat.model.symptom import CAPTURES

_CAPTURE = re.compile(rf"\{{({'|'.join(CAPTURES)})\}}")
_GAP = re.compile(rf"\*|\{{(?:{'|'.join(CAPTURES)})\}}")
_QUOTES = str.maketrans(dict.fromkeys('`"\u2018\u2019\u201c\u201d', "'"))
_MOST_LINES = 1000  # that are tried for one phrase
_LONGEST_WORD = 400


class Match(NamedTuple):
    start: int
    end: int
    captures: dict[str, tuple[int, int]]  # the columns of each


def fold(line: str) -> str:
    """A line as phrases are written."""
    return " ".join(line.translate(_QUOTES).lower().split())


def literals(phrase: str) -> list[str]:
    return _GAP.split(phrase)


@lru_cache(maxsize=1 << 10)
def _pattern(segment: str) -> re.Pattern[str]:
    """For a part of a phrase that has captures and no gap."""
    pieces = _CAPTURE.split(segment)
    start = "" if pieces[0] else r"(?<!\S)"
    word = rf"(\S{{1,{_LONGEST_WORD}}})"
    return re.compile(start + word.join(map(re.escape, pieces[::2])))


def _ends_well(folded: str, phrase: str, end: int, whole: bool) -> bool:
    following = folded[end : end + 1]
    if whole and (following.isalpha() or (following == "_" and "_status_" not in phrase)):
        return False
    return not (phrase[-1:].isdigit() and following.isdigit())


def find(folded: str, phrase: str, whole: bool = False) -> Match | None:
    """`whole` is for the name of a status, which must not be the start of a longer one."""
    starts, at, captures = [], 0, dict[str, tuple[int, int]]()
    for segment in phrase.split("*"):
        if names := _CAPTURE.findall(segment):
            found = _pattern(segment).search(folded, at)
            if found is None:
                return None
            captures |= {name: found.span(number) for number, name in enumerate(names, 1)}
            starts.append(found.start())
            at = found.end()
        else:
            starts.append(folded.find(segment, at))
            if starts[-1] < 0:
                return None
            at = starts[-1] + len(segment)
    return Match(starts[0], at, captures) if _ends_well(folded, phrase, at, whole) else None


def has(folded: str, phrase: str) -> bool:
    return find(folded, phrase) is not None


def has_one_of(folded: str, choices: str) -> bool:
    """`choices` are phrases with | between them. A space at an end of one stands for the edge of a word."""
    spaced = f" {folded} "
    words = re.sub(r"[^\w ]", " ", spaced)
    return any(has(spaced, choice) or has(words, choice) for choice in choices.split("|"))


class Found(NamedTuple):
    number: int  # of the line in which it starts
    folded: str  # that line, with the next ones if the phrase runs on into them
    match: Match


class Folded:
    """A text in which phrases are looked up."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = [fold(line) for line in lines]
        self.whole = "\n".join(self.lines)
        # CMake, pip and terminals wrap their messages.
        self._flowed = " ".join(self.lines)
        self._starts = list(accumulate((len(line) + 1 for line in self.lines), initial=0))
        self._words = set(re.findall(r"[a-z]+", self._flowed))

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def _may_hold(self, pieces: list[str]) -> bool:
        """The words inside a phrase rule out nearly all phrases, with no pass over the text."""
        return all(
            word in self._words or not word.isalpha() or not word.isascii()
            for piece in pieces
            for word in piece.split(" ")[1:-1]
        )

    def search(self, phrase: str, whole: bool = False) -> Iterator[Found]:
        pieces = literals(phrase)
        if not self._may_hold(pieces):
            return
        anchor, at = max(pieces, key=len), 0
        for _ in range(_MOST_LINES):
            at = self._flowed.find(anchor, at)
            if at < 0 or at >= len(self._flowed):
                return
            number = self.line_at(at)
            # Only a long phrase is believed across the end of a line.
            last = self.line_at(at + len(anchor.rstrip()) - 1) if anchor.count(" ") > 2 else number
            folded = " ".join(self.lines[number : last + 1])
            if all(piece in folded for piece in pieces) and (match := find(folded, phrase, whole)):
                yield Found(number, folded, match)
            at = self._starts[number + 1]
