"""For a build log: how `check` ended for one subject, on each target."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from gpucompat.model.result import Finding, Result
from gpucompat.render import overview
from gpucompat.render.conclusion import closing, judged_no_program
from gpucompat.render.text import Page, add_finding, add_rest, add_rows

State = Literal["passed", "failed", "undecided"]

STYLES = {"passed": "good", "failed": "error", "undecided": "warning"}
WORST_FIRST: tuple[State, ...] = ("failed", "undecided", "passed")
_MOST_LABELS = 6


def _rows_omitted(result: Result) -> tuple[str, ...]:
    if result.target:
        # The table of targets gives each one's driver and GPUs.
        return ("System", "Driver", "GPU")
    return ("System",) if result.summary["driver"] else ("System", "Driver")


def _findings_once(results: Sequence[Result]) -> list[Finding]:
    """A finding that several results share is given once, with their names before its message."""
    alike: dict[tuple[str, str], tuple[Finding, list[str]]] = {}
    for result in results:
        for finding in result.findings:
            _, labels = alike.setdefault((finding.id, finding.message), (finding, []))
            labels.append(result.label)
    if not results[0].label:
        return [finding for finding, _ in alike.values()]
    return [finding._replace(message=f"For {_some(labels)}: {finding.message}") for finding, labels in alike.values()]


def _some(labels: list[str]) -> str:
    more = f" and {len(labels) - _MOST_LABELS} more" if len(labels) > _MOST_LABELS else ""
    return ", ".join(labels[:_MOST_LABELS]) + more


def _merged(results: Sequence[Result], verbose: bool) -> Result:
    """The first result, with what any of them leaves undecided, ignores or remarks."""
    undecided = dict.fromkeys(item for result in results for item in result.undecided)
    ignored = dict.fromkeys(item for result in results for item in result.ignored)
    bugs = dict.fromkeys(bug for result in results for bug in result.bugs)
    cautions = [remark for result in results for remark in result.remarks if remark not in result.reassurances]
    remarks = dict.fromkeys([*(results[0].reassurances if verbose else ()), *cautions])
    return results[0]._replace(
        undecided=tuple(undecided),
        ignored=tuple(ignored),
        bugs=tuple(bugs),
        remarks=tuple(remarks),
        matrices=max((result.matrices for result in results), key=len),
    )


def _outcome(result: Result, state: State) -> str:
    if state == "failed" and result.findings:
        return f"failed: {result.findings[0].cause}"
    if state == "undecided" and result.nothing_to_check:
        return "undecided: nothing uses CUDA"
    return state


def _gpus(result: Result) -> str:
    counts = Counter(result.summary["gpus"])
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in counts.items())


def _add_table(page: Page, results: Sequence[Result], states: Sequence[State]) -> None:
    columns = {
        "Target": [result.target for result in results],
        "Driver": [result.summary["driver"] or "-" for result in results],
        "GPUs": [_gpus(result) or "-" for result in results],
    }
    filled = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    pairs = zip(results, states, strict=True)
    outcomes = [page.paint(_outcome(result, state), STYLES[state]) for result, state in pairs]
    page.table(list(zip(*filled, strict=True)), ["Result", *outcomes])


def log(results: Sequence[Result], states: Sequence[State], verbose: bool = False, colour: bool = False) -> str:
    """`states` has one entry for each result."""
    page, first = Page(colour), results[0]
    add_rows(page, first, verbose, without=_rows_omitted(first))
    needs = overview.needs(first)
    if needs and not first.nothing_to_check:
        page.say(needs)
    for finding in _findings_once(results):
        if verbose or finding.severity != "note":
            add_finding(page, finding, verbose, with_rule=True)
    add_rest(page, _merged(results, verbose), verbose, with_rule=True)
    if first.label:
        _add_table(page, results, states)
    worst = min(states, key=WORST_FIRST.index)
    if first.nothing_to_check and first.snapshot.knowledge.is_predicted:
        page.say("The project installs nothing that we know to use CUDA. An --extra or a --group may.")
    elif worst == "undecided" and first.nothing_to_check:
        page.say(
            "Found nothing here that uses CUDA. Name an environment with --python or a program with --binary, or "
            "put the toolkit on PATH."
        )
    if worst == "passed" and judged_no_program(first):
        page.say(closing(first).text)
    page.say(f"gpucompat check: {worst}", whole=STYLES[worst])
    return str(page)
