"""A fleet's output in each format. It is given one subject at a time, and keeps only what it will write."""

import json
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from gpucompat.model.policy import FailOn, Policy
from gpucompat.model.result import SEVERITIES, Result
from gpucompat.model.words import listing
from gpucompat.render import ci, data, fleet_table, fleet_text, markdown
from gpucompat.render.fleet import Tally
from gpucompat.render.gate import State
from gpucompat.render.overview import printable
from gpucompat.render.text import Page

# GitHub takes 65,536 characters in a comment, and 1 MB in a job's summary.
_MOST_REPORTS = 12
_DETAILS_ROOM = 30_000


class Format(Protocol):
    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        """One subject's, for each target."""

    def pieces(self) -> Iterator[str]:
        """The whole output."""


class _Pile:
    """Texts that wait for the end of the run. A fleet's are many and much alike, so they wait compressed."""

    _BATCH = 1 << 18

    def __init__(self, separator: str = "") -> None:
        self._separator = separator
        self._packed: list[bytes] = []
        self._loose: list[str] = []
        self._loose_size = 0
        self.count = 0

    def add(self, text: str) -> None:
        self._loose.append(self._separator + text if self.count else text)
        self._loose_size += len(text)
        self.count += 1
        if self._loose_size > self._BATCH:
            self._packed.append(zlib.compress("".join(self._loose).encode("utf-8", "surrogatepass"), 1))
            self._loose, self._loose_size = [], 0

    def __iter__(self) -> Iterator[str]:
        for packed in self._packed:
            yield zlib.decompress(packed).decode("utf-8", "surrogatepass")
        yield "".join(self._loose)


class Text:
    def __init__(self, targets: Mapping[str, Policy], verbose: bool, colour: bool) -> None:
        self._targets = targets
        self._colour = colour
        self._tally = Tally(verbose)

    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        self._tally.add(results, states)

    def pieces(self) -> Iterator[str]:
        yield fleet_text.log(self._tally, self._targets, self._colour)


class Json:
    """The document of `data.results`, with each item of its long lists on one line."""

    _BETWEEN = ",\n    "

    def __init__(self) -> None:
        self._worst: Result | None = None
        self._findings = {severity: _Pile(self._BETWEEN) for severity in SEVERITIES}
        self._undecided = _Pile(self._BETWEEN)
        self._targets = _Pile(self._BETWEEN)

    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        self._worst = data.worst([self._worst, *results] if self._worst else results)
        for result in results:
            part = data.part_of(result)
            for finding in part.findings:
                self._findings[finding["severity"]].add(json.dumps(finding))
            for item in part.undecided:
                self._undecided.add(json.dumps(item))
            self._targets.add(json.dumps(part.entry))

    def _list(self, piles: list[_Pile]) -> Iterator[str]:
        filled = [pile for pile in piles if pile.count]
        for pile in filled:
            yield "[\n    " if pile is filled[0] else self._BETWEEN
            yield from pile
        yield "\n  ]" if filled else "[]"

    def pieces(self) -> Iterator[str]:
        assert self._worst
        lists = {"findings": [*self._findings.values()], "undecided": [self._undecided], "targets": [self._targets]}
        for index, (key, value) in enumerate((self._worst.to_dict() | lists).items()):
            yield f'{"," if index else "{"}\n  "{key}": '
            if key in lists:
                yield from self._list(value)
            else:
                yield json.dumps(value, indent=2).replace("\n", "\n  ")
        yield "\n}\n"


class Junit:
    def __init__(self, fail_on: FailOn) -> None:
        self._fail_on = fail_on
        self._suites = _Pile()

    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        for result in results:
            self._suites.add(ci.junit_suite(result, self._fail_on, gate=True))

    def pieces(self) -> Iterator[str]:
        yield ci.JUNIT_START
        yield from self._suites
        yield ci.JUNIT_END


class Github:
    def __init__(self, fail_on: FailOn) -> None:
        self._fail_on = fail_on
        self._commands = _Pile()

    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        self._commands.add(ci.github(results, self._fail_on, gate=True))

    def pieces(self) -> Iterator[str]:
        yield from self._commands


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _code(text: str) -> str:
    return markdown.cell(printable(text))


class Markdown:
    """The table and the like failures. Each pair's own report follows if there are few, or with -v."""

    def __init__(self, targets: Mapping[str, Policy], verbose: bool) -> None:
        self._targets = targets
        self._tally = Tally(verbose)
        self._reports = _Pile("\n")

    def _has_too_many(self) -> bool:
        return not self._tally.verbose and len(self._tally.rows) * len(self._targets) > _MOST_REPORTS

    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        self._tally.add(results, states)
        if not self._has_too_many():
            for result in results:
                self._reports.add(markdown.document(result))

    def _table(self) -> Iterator[str]:
        lines, left_out = fleet_table.lines_of(self._tally)
        yield _table_row(["Subject", *(_code(name) if name else "Result" for name in self._targets)])
        yield "|---" * (1 + len(self._targets)) + "|"
        for line in lines:
            names = _code(listing(line.subjects, fleet_table.MOST_NAMES))
            texts = [fleet_table.cell_text(cell, with_state=True) for cell in line.cells]
            cells = [text if text == "passed" else f"**{text}**" for text in texts]
            yield _table_row([names if len(line.subjects) == 1 else f"{line.label}: {names}", *cells])
        if len(self._targets) > 1:
            yield _table_row(["Failed", *fleet_table.failures_by_target(self._tally)])
        if left_out:
            yield f"\n{left_out:,} more subjects have other results."

    def pieces(self) -> Iterator[str]:
        tally, page = self._tally, Page()
        lines = [f"### gpucompat check: {tally.state}", "", f"**{fleet_table.count(tally)}**", "", *self._table(), ""]
        for sentence in fleet_table.legend(self._targets, list(self._targets)):
            page.say(sentence, indent=2)
        fleet_text.add_details(page, tally)
        if details := str(page).strip():
            room = sys.maxsize if tally.verbose else _DETAILS_ROOM
            lines += [*markdown.fenced(details.split("\n"), room, rest="(-v shows the rest)"), ""]
        yield "\n".join(lines) + "\n"
        if self._has_too_many():
            yield "`-v` adds a report for each subject and target.\n"
        else:
            yield from self._reports
