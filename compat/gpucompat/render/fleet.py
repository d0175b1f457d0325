"""What is kept of a fleet's results: a row for each subject, and each kind of failure with those who have it."""

import re
from collections.abc import Sequence

from gpucompat.model.record import NamedTuple
from gpucompat.model.result import NOTHING_TO_CHECK, Finding, Fix, Result
from gpucompat.model.snapshot import Snapshot
from gpucompat.render import overview
from gpucompat.render.gate import WORST_FIRST, State

# For each subject, the targets on which it has something.
Who = dict[str, list[str]]

_PATH = re.compile(r"(?<![\w.])(?:[A-Za-z]:\\|\.{0,2}/)[^\s,;()]*[^\s,;:.()]")
_PCI_ADDRESS = re.compile(r"\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])[0-9]+(?:\.[0-9]+)*")
_SEPARATOR = re.compile(r"[/\\]")


class Cell(NamedTuple):
    state: State
    causes: tuple[str, ...] = ()


class Row(NamedTuple):
    subject: str
    cells: tuple[Cell, ...]

    @property
    def state(self) -> State:
        return min((cell.state for cell in self.cells), key=WORST_FIRST.index)


class Planned(NamedTuple):
    """One fix, and those for whom it was planned."""

    first: Fix  # as it is worded for the first of them
    who: Who
    interpreters: set[str]


class Alike(NamedTuple):
    """Findings that differ only in what is particular to a machine or a target."""

    example: Finding
    who: Who
    # Each wording, with those of whom it is true.
    messages: dict[str, Who]
    # Commands name paths and packages, so a fix is only for those for whom it was planned.
    fixes: dict[Fix, Planned]


class Note(NamedTuple):
    """A line that several subjects have, perhaps with other paths in it."""

    who: Who
    wordings: dict[str, Who]


def _shape(text: str, result: Result) -> str:
    """Without folders, the host's name, counts and the driver's own numbers. Releases and file names stay."""
    text = _PCI_ADDRESS.sub("#", _PATH.sub(_without_folders, text))
    host = result.snapshot.host.name
    if host and host in text:
        text = re.sub(rf"(?<![\w-]){re.escape(host)}(?![\w-])", "#", text)
    of_the_driver = (result.summary["driver"], result.summary["driver_cuda"])
    return _NUMBER.sub(lambda number: number[0] if "." in number[0] and number[0] not in of_the_driver else "#", text)


def _without_folders(path: re.Match[str]) -> str:
    name = _SEPARATOR.split(path[0])[-1]
    # The name of a library tells which fault it is. That of a folder is as arbitrary as the rest of its path.
    return name if ".so" in name or name.lower().endswith((".dll", ".pyd")) else "#"


def _add(who: Who, result: Result) -> None:
    targets = who.setdefault(result.subject, [])
    if result.target not in targets:
        targets.append(result.target)


def _own_fix(finding: Finding, result: Result) -> Fix:
    """Among a fleet's findings, the fix above may be another subject's."""
    if not finding.fix.shared:
        return finding.fix
    commands = finding.fix.commands
    earlier = next((one for one in result.findings if not one.fix.shared and one.fix.commands == commands), None)
    return Fix(f"The fix for {earlier.cause if earlier else 'the other failure'} clears this too.", shared=True)


class Tally:
    """It keeps no snapshot, so that a fleet of any size fits in memory."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.rows: list[Row] = []
        self.findings: dict[tuple[str, ...], Alike] = {}
        self.decisive_doubts: dict[str, Note] = {}
        self.other_doubts: dict[str, Note] = {}
        self.remarks: dict[str, Note] = {}
        self._ignored: dict[tuple[str, str], Finding] = {}
        self._bugs: dict[str, None] = {}
        self._with_tables: Result | None = None

    def add(self, results: Sequence[Result], states: Sequence[State]) -> None:
        """One subject's, for each target."""
        self.rows.append(Row(results[0].subject, tuple(map(_cell, results, states))))
        for result in results:
            for finding in result.findings:
                if self.verbose or finding.severity != "note":
                    self._add_finding(finding, result)
            self._add_doubts(result)
            for remark in result.remarks:
                if remark not in result.reassurances:
                    _add_note(self.remarks, remark, result)
            for finding in result.ignored:
                self._ignored.setdefault((finding.id, _shape(finding.message, result)), finding)
            self._bugs.update(dict.fromkeys(result.bugs))
            if self._with_tables is None or not self._with_tables.matrices:
                self._with_tables = result._replace(snapshot=Snapshot())

    def _add_finding(self, finding: Finding, result: Result) -> None:
        key = (finding.id, finding.cause, finding.severity, _shape(finding.message, result))
        alike = self.findings.setdefault(key, Alike(example=finding, who={}, messages={}, fixes={}))
        message = f"At {finding.location}: {finding.message}" if finding.location else finding.message
        _add(alike.who, result)
        _add(alike.messages.setdefault(message, {}), result)
        fix, python = _own_fix(finding, result), result.snapshot.python.get()
        interpreter = python.executable if python else ""
        # The same commands, to be run in each one's own environment, are one fix.
        for_any = fix._replace(text=fix.text.replace(f" {interpreter} ", " each subject ")) if interpreter else fix
        planned = alike.fixes.setdefault(for_any, Planned(first=fix, who={}, interpreters=set()))
        planned.interpreters.add(interpreter)
        _add(planned.who, result)

    def _add_doubts(self, result: Result) -> None:
        decisive, other = [], []
        for item in result.undecided:
            if item.id == NOTHING_TO_CHECK or (item.id, item.subject) == ("unread", result.subject):
                # These are about the subject as a whole, whose name is given anyway.
                _add_note(self.decisive_doubts, item.reason, result)
            elif item.asked:
                decisive.append(item)
            else:
                other.append(item)
        for notes, items in ((self.decisive_doubts, decisive), (self.other_doubts, other)):
            for line in overview.doubts(result._replace(undecided=tuple(items)), with_rule=True) if items else ():
                _add_note(notes, line, result)

    def rest(self) -> Result:
        """What was ignored, our own bugs and the tables that were used, as one result."""
        assert self._with_tables
        ignored, bugs = tuple(self._ignored.values()), tuple(self._bugs)
        return self._with_tables._replace(undecided=(), remarks=(), ignored=ignored, bugs=bugs)

    @property
    def state(self) -> State:
        return min((row.state for row in self.rows), key=WORST_FIRST.index)


def _add_note(notes: dict[str, Note], text: str, result: Result) -> None:
    note = notes.setdefault(_shape(text, result), Note(who={}, wordings={}))
    _add(note.who, result)
    _add(note.wordings.setdefault(text, {}), result)


def _cell(result: Result, state: State) -> Cell:
    if state != "failed" or not result.findings:
        return Cell(state)
    gravest = [one.cause for one in result.findings if one.severity == result.findings[0].severity]
    return Cell(state, tuple(dict.fromkeys(gravest)))
