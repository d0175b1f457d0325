"""For a build log: how `check` ended for many subjects."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice

from gpucompat.model.policy import Policy
from gpucompat.model.result import SEVERITIES
from gpucompat.model.words import listing
from gpucompat.render import fleet_table, phrases
from gpucompat.render.fleet import Alike, Note, Tally, Who
from gpucompat.render.gate import STYLES
from gpucompat.render.text import Page, add_fix, add_rest

# Without -v.
_MOST_FINDINGS, _MOST_FIXES, _MOST_NOTES, _MOST_NAMES, _MOST_SETS_OF_TARGETS = 12, 3, 4, 6, 3


class _Writer:
    def __init__(self, page: Page, verbose: bool, targets: int) -> None:
        self._page = page
        self._verbose = verbose
        self._targets = targets

    def _most(self, usual: int) -> int | None:
        return None if self._verbose else usual

    def _names(self, names: list[str]) -> str:
        return listing(names, len(names) if self._verbose else _MOST_NAMES)

    def _who(self, who: Who) -> str:
        """Gives "a and b on driver 535; c". No target is named where all are meant."""
        by_targets: dict[tuple[str, ...], list[str]] = {}
        for subject, targets in who.items():
            by_targets.setdefault(tuple(targets), []).append(subject)
        parts, named = [], 0
        for on, subjects in islice(by_targets.items(), self._most(_MOST_SETS_OF_TARGETS)):
            where = "" if len(on) == self._targets else f" on {self._names(list(on))}"
            parts.append(self._names(subjects) + where)
            named += len(subjects)
        if named < len(who):
            parts.append(f"{len(who) - named:,} more")
        return "; ".join(parts)

    def _one_of(self, who: Who) -> str:
        subject, targets = next(iter(who.items()))
        return self._who({subject: targets})

    def _add_messages(self, alike: Alike) -> None:
        if len(alike.messages) == 1:
            self._page.say(next(iter(alike.messages)), "  ")
        elif self._verbose:
            for message, who in alike.messages.items():
                self._page.say(f"For {self._who(who)}: {message}", "  ")
        else:
            message, who = next(iter(alike.messages.items()))
            self._page.say(f"For example, {self._one_of(who)}: {message}", "  ")

    def _add_fixes(self, alike: Alike) -> None:
        fixes = sorted(alike.fixes.items(), key=lambda pair: -len(pair[1].who))
        shown = fixes[: self._most(_MOST_FIXES)]
        for for_any, planned in shown:
            fix = planned.first if len(planned.interpreters) == 1 else for_any
            text = fix.text if len(fixes) == 1 else f"For {self._who(planned.who)}: {fix.text}"
            add_fix(self._page, alike.example._replace(fix=fix._replace(text=text)))
        others = list({subject: None for _, planned in fixes[len(shown) :] for subject in planned.who})
        if others:
            self._page.say(f"Other fixes are for {self._names(others)}; -v shows them.", "  ", whole="dim")

    def _add_finding(self, alike: Alike) -> None:
        page, example = self._page, alike.example
        page.gap()
        counted = f", in {len(alike.who):,} subjects" if len(alike.who) > 1 else ""
        page.lines.append(page.paint(phrases.title(example), example.severity) + counted)
        page.say(self._who(alike.who), "  In: ", style="bold", indent=2)
        self._add_messages(alike)
        if example.id != example.cause:
            page.say(example.id, "  Rule: ", style="dim", whole="dim")
        if self._verbose and (example.evidence or example.folded):
            page.say(f"The evidence of {next(iter(alike.who))}:", "  ", whole="dim")
            for line in (*example.evidence, *example.folded):
                page.say(line, "  - ", whole="dim")
        self._add_fixes(alike)

    def add_findings(self, found: Iterable[Alike]) -> None:
        """The gravest and then the most common first."""
        ranked = sorted(found, key=lambda alike: (SEVERITIES.index(alike.example.severity), -len(alike.who)))
        if not self._verbose and len(ranked) > _MOST_FINDINGS:
            ranked = _each_rule_first(ranked)
        shown = ranked[: self._most(_MOST_FINDINGS)]
        for alike in shown:
            self._add_finding(alike)
        if left := Counter(alike.example.cause for alike in ranked[len(shown) :]):
            self._page.gap()
            causes = ", ".join(f"{count:,} of {cause}" for cause, count in left.items())
            self._page.say(f"More findings: {causes}; -v shows them.")

    def add_notes(self, notes: Iterable[Note], lead: str, most: int) -> None:
        ranked = sorted(notes, key=lambda note: -len(note.who))
        shown = ranked[: self._most(most)]
        for note in shown:
            if self._verbose or len(note.wordings) == 1:
                lines = [f"{self._who(who)}: {text}" for text, who in note.wordings.items()]
            else:
                text, who = next(iter(note.wordings.items()))
                lines = [f"{self._who(note.who)}. For example, {self._one_of(who)}: {text}"]
            for line in lines:
                self._page.say(line, lead, style="dim", indent=2)
        if len(ranked) > len(shown):
            self._page.say(f"{len(ranked) - len(shown):,} more; -v shows them.", lead, style="dim")


def _each_rule_first(ranked: list[Alike]) -> list[Alike]:
    """So that the many releases with one fault don't crowd out the only node with another."""
    seen: Counter[str] = Counter()
    turns = []
    for alike in ranked:
        turns.append((SEVERITIES.index(alike.example.severity), seen[alike.example.id], alike))
        seen[alike.example.id] += 1
    return [alike for _, _, alike in sorted(turns, key=lambda turn: turn[:2])]


def add_details(page: Page, tally: Tally) -> None:
    """All but the table."""
    writer = _Writer(page, tally.verbose, targets=len(tally.rows[0].cells))
    writer.add_findings(tally.findings.values())
    page.gap()
    writer.add_notes(tally.remarks.values(), "For ", _MOST_NOTES)
    writer.add_notes(tally.decisive_doubts.values(), "Undecided: ", _MOST_FINDINGS)
    writer.add_notes(tally.other_doubts.values(), "Not checked in ", _MOST_NOTES)
    add_rest(page, tally.rest(), tally.verbose)


def log(tally: Tally, targets: Mapping[str, Policy], colour: bool = False) -> str:
    page = Page(colour)
    add_details(page, tally)
    fleet_table.add_table(page, tally, targets)
    page.say(fleet_table.count(tally))
    page.say(f"gpucompat check: {tally.state}", whole=STYLES[tally.state])
    return str(page)
