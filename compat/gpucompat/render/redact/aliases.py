"""The parts of a text that are to be hidden, and the words that stand in for them."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from gpucompat.model.record import NamedTuple

Label = Literal["SECRET", "CREDENTIALS", "UUID", "SERIAL", "ADDRESS", "HOST", "USER", "HOME"]
ALIAS = re.compile(r"\b(?:SECRET|CREDENTIALS|UUID|SERIAL|ADDRESS|HOST|USER|HOME)[0-9]*\b")


class Span(NamedTuple):
    start: int
    end: int
    label: Label

    def moved(self, by: int) -> "Span":
        return self._replace(start=self.start + by, end=self.end + by)


def span_of(match: re.Match[str], group: int | str, label: Label) -> Span:
    return Span(start=match.start(group), end=match.end(group), label=label)


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Spans that overlap become one, with the label of the first and longest."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        elif span.start < span.end:
            merged.append(span)
    return merged


class Aliases:
    """Equal things get one alias and different things get different ones, so paths compare as they did."""

    def __init__(self, texts: Iterable[str]) -> None:
        """`texts` may have been redacted before, and the aliases in them are taken."""
        self._taken = {alias for text in texts for alias in ALIAS.findall(text)}
        self._given: dict[tuple[Label, str], str] = {}
        self._counts: Counter[Label] = Counter()

    def _unused(self, label: Label) -> str:
        while True:
            self._counts[label] += 1
            alias = label if self._counts[label] == 1 else f"{label}{self._counts[label]}"
            if alias not in self._taken:
                return alias

    def of(self, label: Label, hidden: str) -> str:
        if ALIAS.fullmatch(hidden):
            return hidden
        if (label, hidden) not in self._given:
            self._given[label, hidden] = self._unused(label)
        return self._given[label, hidden]

    def put_in(self, text: str, spans: Iterable[Span]) -> str:
        pieces, done = [], 0
        for span in _merged(spans):
            pieces += [text[done : span.start], self.of(span.label, text[span.start : span.end])]
            done = span.end
        return "".join([*pieces, text[done:]])
