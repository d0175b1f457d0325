"""One diagnosis, for a terminal."""

import textwrap
from collections.abc import Sequence

from gpucompat.model.result import CAUSES, Finding, Result
from gpucompat.render import overview, phrases
from gpucompat.render.conclusion import closing, judged_no_program
from gpucompat.render.overview import printable

WIDTH = 80
_MOST_DOUBTS = 4
_WIDEST_LABEL = 16
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "36", "good": "1;32", "dim": "2", "bold": "1"}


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

    def table(self, rows: Sequence[Sequence[str]], last_cells: Sequence[str]) -> None:
        """The last column stands apart, since it may be painted and needs no padding."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        self.gap()
        for row, last in zip(cells, last_cells, strict=True):
            self.lines.append("".join(map(str.ljust, row, widths)) + last)

    def __str__(self) -> str:
        return "\n".join(self.lines).rstrip() + "\n"


def add_fix(page: Page, finding: Finding) -> None:
    page.say(finding.fix.text, f"  {phrases.fix_lead(finding)}: ", style="bold", indent=2)
    if not finding.fix.shared:
        page.lines += [f"    {printable(line)}" for line in finding.fix.lines]
        page.lines += [f"    {page.paint(printable(command), 'bold')}" for command in finding.fix.commands]
    for other in finding.fix.alternatives:
        page.say(other, "  Or: ", style="bold", indent=2)


def add_finding(page: Page, finding: Finding, verbose: bool, with_rule: bool = False) -> None:
    """`with_rule` gives the rule's id, for --ignore, even without `verbose`."""
    page.gap()
    page.lines.append(page.paint(phrases.title(finding), finding.severity))
    if finding.location:
        page.say(str(finding.location), "  At ", style="dim", whole="dim")
    page.say(finding.message, "  ")
    if finding.quote:
        page.say(finding.quote, "  > ", style="dim", whole="dim")
    for number, cause in enumerate(finding.candidates, 1):
        page.say(f"{cause}: {CAUSES.get(cause, '')}", f"  {number}. ")
    if (verbose or with_rule) and (finding.id != finding.cause or finding.candidates):
        page.say(finding.id, "  Rule: ", style="dim", whole="dim")
    if verbose:
        for line in finding.evidence:
            page.say(line, "  - ", whole="dim")
        for line in finding.folded:
            page.say(line, "  Related: ", indent=4, whole="dim")
    elif finding.folded:
        page.say(f"{phrases.related(finding)}; see -v.", "  ", whole="dim")
    add_fix(page, finding)


def add_rows(page: Page, result: Result, verbose: bool, without: Sequence[str] = ()) -> None:
    rows = [(label, text) for label, text in overview.rows(result, verbose) if label not in without]
    width = min(max((len(label) for label, _ in rows), default=0), _WIDEST_LABEL) + 2
    for label, text in rows:
        page.say(text, f"{label}  ".ljust(width), style="dim", indent=width)


def add_rest(page: Page, result: Result, verbose: bool, with_rule: bool = False) -> None:
    page.gap()
    for remark in result.remarks:
        page.say(remark)
    doubts = overview.doubts(result, with_rule=verbose or with_rule)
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
        page.say(f"Checked against the {' and the '.join(result.matrices)}.", whole="dim")


def _add_closing(page: Page, result: Result) -> None:
    last = closing(result)
    page.say(last.text, whole=last.tone)
    if result.verdict == "ok" and judged_no_program(result) and not (result.snapshot.watched or result.snapshot.caller):
        page.say("Name an environment with --python or a program with --binary; --all lists every environment.")


def diagnosis(result: Result, verbose: bool = False, colour: bool = False) -> str:
    page = Page(colour)
    if not result.applies and not result.findings and not verbose:
        return f"{result.remarks[0]}\n"
    add_rows(page, result, verbose)
    if verbose:
        page.gap()
        page.lines += overview.loads(result)
    for finding in result.findings:
        add_finding(page, finding, verbose)
    add_rest(page, result, verbose)
    _add_closing(page, result)
    return str(page)
