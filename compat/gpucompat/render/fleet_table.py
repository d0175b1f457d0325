"""The table of subject by target, and the count that closes it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gpucompat.model.policy import Policy
from gpucompat.model.record import NamedTuple
from gpucompat.model.words import listing
from gpucompat.render.fleet import Cell, Row, Tally
from gpucompat.render.gate import STYLES, WORST_FIRST
from gpucompat.render.overview import printable
from gpucompat.render.text import Page

# With more subjects than this, those with the same results share a row.
MOST_ROWS = 40
MOST_NAMES = 4
_WIDEST_TABLE, _WIDEST_NAME, _WIDEST_HEADING = 100, 32, 20
_GAP = 2


class Line(NamedTuple):
    """The subjects that one row of the table stands for."""

    subjects: list[str]
    cells: tuple[Cell, ...]

    @property
    def label(self) -> str:
        return self.subjects[0] if len(self.subjects) == 1 else f"{len(self.subjects):,} subjects"


def _worst_first(line: Line) -> tuple[int, int]:
    return WORST_FIRST.index(Row("", line.cells).state), -len(line.subjects)


def lines_of(tally: Tally) -> tuple[list[Line], int]:
    """The rows to show, and how many subjects are in none of them."""
    if tally.verbose or len(tally.rows) <= MOST_ROWS:
        return [Line([row.subject], row.cells) for row in tally.rows], 0
    alike: dict[tuple[Cell, ...], list[str]] = {}
    for row in tally.rows:
        alike.setdefault(row.cells, []).append(row.subject)
    lines = sorted((Line(subjects, cells) for cells, subjects in alike.items()), key=_worst_first)
    return lines[:MOST_ROWS], sum(len(line.subjects) for line in lines[MOST_ROWS:])


def cell_text(cell: Cell, with_state: bool) -> str:
    if not cell.causes:
        return cell.state
    more = f" +{len(cell.causes) - 1}" if len(cell.causes) > 1 else ""
    return f"failed: {cell.causes[0]}{more}" if with_state else cell.causes[0] + more


def failures_by_target(tally: Tally) -> list[str]:
    counts = [
        sum(row.cells[index].state == "failed" for row in tally.rows) for index in range(len(tally.rows[0].cells))
    ]
    return [f"{count:,}" for count in counts]


def count(tally: Tally) -> str:
    """A subject counts by its worst target."""
    states = Counter(row.state for row in tally.rows)
    parts = [f"{states[state]:,} {state}" for state in WORST_FIRST if states[state]]
    return f"{len(tally.rows):,} subjects: {', '.join(parts)}."


def _described(policy: Policy) -> str:
    driver = f"driver {policy.driver}" if policy.driver else ""
    return " with ".join(filter(None, (driver, listing(policy.gpus, len(policy.gpus)))))


def legend(targets: Mapping[str, Policy], headings: Sequence[str]) -> list[str]:
    """What the headings do not say of the targets."""
    if "" in targets:
        return [f"For {described}." for described in [_described(targets[""])] if described]
    if all(name == f"driver {policy.driver}" for name, policy in targets.items()):
        gpus = next(iter(targets.values())).gpus
        return [f"Each driver with {listing(gpus, len(gpus))}."] if gpus else []
    lines = []
    for heading, (name, policy) in zip(headings, targets.items(), strict=True):
        parts = [name if heading != name else "", _described(policy)]
        if any(parts):
            lines.append(f"{heading}: {', '.join(filter(None, parts))}")
    return lines


def _heading(number: int, target: str) -> str:
    name = printable(target) or "Result"
    return name if len(name) <= _WIDEST_HEADING else f"[{number}]"


def _blocks(widths: Sequence[int], room: int) -> Iterator[range]:
    """The columns, in as few tables as fit the room."""
    start = 0
    for index in range(1, len(widths)):
        if sum(widths[start : index + 1]) - _GAP > room:
            yield range(start, index)
            start = index
    yield range(start, len(widths))


def _add_row(page: Page, label: str, indent: int, cells: Sequence[tuple[str, int, str]]) -> None:
    """Each cell has its text, its width and its style."""
    if len(label) + _GAP > indent:
        # A path is of use only if it is whole.
        page.lines.append(label)
        label = ""
    painted = [page.paint(text, style) + " " * (width - len(text)) for text, width, style in cells]
    page.lines.append((label.ljust(indent) + "".join(painted)).rstrip())


def add_table(page: Page, tally: Tally, targets: Mapping[str, Policy]) -> None:
    lines, left_out = lines_of(tally)
    headings = [_heading(number, name) for number, name in enumerate(targets, 1)]
    labels = [printable(line.label) for line in lines]
    texts = [[cell_text(cell, with_state=len(targets) == 1) for cell in line.cells] for line in lines]
    failures = failures_by_target(tally)
    widths = [max(map(len, column)) + _GAP for column in zip(headings, failures, *texts, strict=True)]
    fitting = max(_WIDEST_NAME, _WIDEST_TABLE - sum(widths))
    indent = max(len(label) for label in ("Subject", *labels) if len(label) <= fitting) + _GAP
    page.gap()
    for sentence in legend(targets, headings):
        page.say(sentence, indent=2)
    for columns in _blocks(widths, _WIDEST_TABLE - indent):
        if columns.start:
            page.gap()
        _add_row(page, "Subject", indent, [(headings[at], widths[at], "") for at in columns])
        for line, label, row in zip(lines, labels, texts, strict=True):
            _add_row(page, label, indent, [(row[at], widths[at], STYLES[line.cells[at].state]) for at in columns])
            if len(line.subjects) > 1:
                page.say(listing(line.subjects, MOST_NAMES), "  ", whole="dim")
        if len(targets) > 1:
            _add_row(page, "Failed", indent, [(failures[at], widths[at], "") for at in columns])
    page.gap()
    if left_out:
        page.say(f"{left_out:,} more subjects have other results.")
    if len(lines) < len(tally.rows):
        page.say("-v gives each subject a row.")
