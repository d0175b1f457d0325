"""For a terminal, and for a build log."""

import textwrap
from collections.abc import Sequence
from typing import Literal

from gpucompat.model.result import CAUSES, Finding, Result
from gpucompat.render import overview
from gpucompat.render.overview import printable
from gpucompat.rules.base import Tag
from gpucompat.rules.catalogue import RULES

# How `check` ended for one target.
GateState = Literal["passed", "failed", "undecided"]

WIDTH = 80
_MOST_DOUBTS = 4
_WIDEST_LABEL = 16
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "36", "good": "1;32", "dim": "2", "bold": "1"}
_VERDICT_STYLES = {"ok": "good", "unknown": "warning", "environment": "error", "not-environment": "error"}
_STATE_STYLES = {"passed": "good", "failed": "error", "undecided": "warning"}
_WORST_FIRST: tuple[GateState, ...] = ("failed", "undecided", "passed")


class Page:
    def __init__(self, colour: bool = False) -> None:
        self._colour = colour
        self.lines: list[str] = []

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if self._colour and style and text else text

    def say(self, text: str, lead: str = "", style: str = "", indent: int | None = None, whole: str = "") -> None:
        """Wraps at spaces only, so that a path stays whole. `style` paints the lead, and `whole` the text."""
        hang = len(lead) if indent is None else indent
        lines = textwrap.wrap(
            printable(text).lstrip(),
            width=WIDTH,
            initial_indent=" " * len(lead),
            subsequent_indent=" " * hang,
            break_long_words=False,
            break_on_hyphens=False,
        )
        # The indents only hold the room, because colour codes must not count towards the width.
        first, *rest = [self.paint(line.lstrip(), whole) for line in lines] or [""]
        self.lines.append(self.paint(lead, style) + first)
        self.lines += [" " * hang + line for line in rest]

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    def __str__(self) -> str:
        return "\n".join(self.lines).rstrip() + "\n"


def _only_reads_a_log(finding: Finding) -> bool:
    return Tag.LOG in RULES[finding.id].tags


def _title(finding: Finding) -> str:
    if finding.candidates:
        return "undecided"
    if finding.id == finding.cause or _only_reads_a_log(finding):
        return f"{finding.severity}: {finding.cause}"
    return f"{finding.severity}: {finding.cause} [{finding.id}]"


def _add_fix(page: Page, finding: Finding) -> None:
    only_a_next_step = finding.candidates or _only_reads_a_log(finding)
    page.say(finding.fix.text, "  Next: " if only_a_next_step else "  Fix: ", style="bold", indent=2)
    if not finding.fix.shared:
        page.lines += [f"    {page.paint(printable(command), 'bold')}" for command in finding.fix.commands]
    for other in finding.fix.alternatives:
        page.say(other, "  Or: ", style="bold", indent=2)


def add_finding(page: Page, finding: Finding, verbose: bool) -> None:
    page.gap()
    page.lines.append(page.paint(_title(finding), finding.severity))
    page.say(finding.message, "  ")
    if finding.quote:
        page.say(finding.quote, "  > ", style="dim", whole="dim")
    for number, cause in enumerate(finding.candidates, 1):
        page.say(f"{cause}: {CAUSES.get(cause, '')}", f"  {number}. ")
    if verbose:
        for line in finding.evidence:
            page.say(line, "  - ", whole="dim")
        for line in finding.folded:
            page.say(line, "  Follows from it: ", indent=4, whole="dim")
    elif finding.folded:
        verb = "follows" if len(finding.folded) == 1 else "follow"
        page.say(f"({len(finding.folded)} more {verb} from this; -v shows what.)", "  ", whole="dim")
    _add_fix(page, finding)


def _add_rows(page: Page, result: Result, verbose: bool, without: Sequence[str] = ()) -> None:
    rows = [(label, text) for label, text in overview.rows(result, verbose) if label not in without]
    width = min(max((len(label) for label, _ in rows), default=0), _WIDEST_LABEL) + 2
    for label, text in rows:
        page.say(text, f"{label}  ".ljust(width), style="dim", indent=width)


def _add_rest(page: Page, result: Result, verbose: bool) -> None:
    page.gap()
    for remark in result.remarks:
        page.say(remark)
    doubts = overview.doubts(result)
    shown = doubts if verbose else doubts[:_MOST_DOUBTS]
    for doubt in shown:
        page.say(doubt, "Not checked: ", style="dim", indent=2)
    if len(doubts) > len(shown):
        page.say(f"{len(doubts) - len(shown)} more; -v shows them.", "Not checked: ", style="dim")
    if result.ignored:
        page.say(f"{len(result.ignored)} ignored: {', '.join(dict.fromkeys(one.id for one in result.ignored))}.")
    for bug in result.bugs:
        page.say(f"{bug}. Please report it.", "Bug in gpucompat: ", style="error", indent=2)
    if verbose or not result.tables_are_shipped:
        page.say(f"Judged by the {' and the '.join(result.matrices)}.", whole="dim")


def _add_closing(page: Page, result: Result) -> None:
    warnings = sum(finding.severity == "warning" for finding in result.findings)
    if result.verdict == "ok" and warnings:
        page.say(f"No error found; {warnings} {'warning' if warnings == 1 else 'warnings'}.", whole="warning")
    elif result.verdict == "ok" and result.bugs:
        page.say("No error found in what could be checked.", whole="warning")
    elif result.verdict == "ok" and result.snapshot.knowledge.is_partial:
        page.say("The text shows no failure, and no versions that conflict.", whole="good")
    elif result.verdict == "unknown" and not result.findings:
        page.say("The text shows no failure or version that we recognise.", whole="warning")
    else:
        page.say(overview.VERDICTS[result.verdict], whole=_VERDICT_STYLES[result.verdict])


def diagnosis(result: Result, verbose: bool = False, colour: bool = False) -> str:
    page = Page(colour)
    if not result.applies and not result.findings and not verbose:
        return f"{result.remarks[0]}\n"
    _add_rows(page, result, verbose)
    if verbose:
        page.gap()
        page.lines += overview.loads(result)
    for finding in result.findings:
        add_finding(page, finding, verbose)
    _add_rest(page, result, verbose)
    _add_closing(page, result)
    return str(page)


def _rows_that_a_gate_omits(result: Result) -> tuple[str, ...]:
    if result.target:
        # The table of targets gives each one's driver and GPUs.
        return ("System", "Driver", "GPU")
    return ("System",) if result.summary["driver"] else ("System", "Driver")


def _findings_once(results: Sequence[Result]) -> list[Finding]:
    """A finding that several targets share is given once, with their names before its message."""
    alike: dict[tuple[str, str], tuple[Finding, list[str]]] = {}
    for result in results:
        for finding in result.findings:
            _, targets = alike.setdefault((finding.id, finding.message), (finding, []))
            targets.append(result.target)
    if not results[0].target:
        return [finding for finding, _ in alike.values()]
    return [
        finding._replace(message=f"For {', '.join(targets)}: {finding.message}") for finding, targets in alike.values()
    ]


def _merged(results: Sequence[Result], verbose: bool) -> Result:
    """The first result, with what was undecided or ignored for any target."""
    first = results[0]
    undecided = dict.fromkeys(item for result in results for item in result.undecided)
    ignored = dict.fromkeys(item for result in results for item in result.ignored)
    remarks = [remark for remark in first.remarks if verbose or remark not in first.reassurances]
    return first._replace(undecided=tuple(undecided), ignored=tuple(ignored), remarks=tuple(remarks))


def _add_targets(page: Page, results: Sequence[Result], states: Sequence[GateState]) -> None:
    table, outcomes = [["Target", "Driver", "GPUs"]], ["Result"]
    for result, state in zip(results, states, strict=True):
        cells = [result.target, result.summary["driver"] or "-", ", ".join(result.summary["gpus"]) or "-"]
        table.append([printable(cell) for cell in cells])
        cause = f": {result.findings[0].cause}" if state == "failed" and result.findings else ""
        outcomes.append(page.paint(state + cause, _STATE_STYLES[state]))
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    page.gap()
    for row, outcome in zip(table, outcomes, strict=True):
        page.lines.append("".join(map(str.ljust, row, widths)) + outcome)


def gate(results: Sequence[Result], states: Sequence[GateState], verbose: bool = False, colour: bool = False) -> str:
    """`states` has one entry for each result."""
    page, first = Page(colour), results[0]
    _add_rows(page, first, verbose, without=_rows_that_a_gate_omits(first))
    needs = overview.needs(first)
    if needs and not first.nothing_to_check:
        page.say(needs)
    for finding in _findings_once(results):
        if verbose or finding.severity != "note":
            add_finding(page, finding, verbose)
    _add_rest(page, _merged(results, verbose), verbose)
    if first.target:
        _add_targets(page, results, states)
    worst = min(states, key=_WORST_FIRST.index)
    if worst == "undecided" and first.nothing_to_check:
        page.say(
            "Found nothing here that uses CUDA. Name an environment with --python or a program with --binary, or "
            "put the toolkit on PATH."
        )
    page.say(f"gpucompat check: {worst}", whole=_STATE_STYLES[worst])
    return str(page)
