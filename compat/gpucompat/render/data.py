"""JSON."""

import json
from collections.abc import Sequence
from typing import Any

from gpucompat.model.record import NamedTuple
from gpucompat.model.result import SEVERITIES, Conclusion, Result

_WORST_FIRST: tuple[Conclusion, ...] = ("environment", "not-environment", "unknown", "ok")


def dumps(document: object, one_line: bool = False) -> str:
    if one_line:
        return json.dumps(document, separators=(",", ":")) + "\n"
    return json.dumps(document, indent=2) + "\n"


class Part(NamedTuple):
    """What one result adds to a document of several."""

    findings: list[dict[str, Any]]
    undecided: list[dict[str, Any]]
    entry: dict[str, Any]  # of `targets`


def part_of(result: Result) -> Part:
    own = result.to_dict()
    return Part(
        findings=[{**finding, "target": result.label} for finding in own["findings"]],
        undecided=[{**item, "target": result.label} for item in own["undecided"]],
        entry={"name": result.label, "subject": result.subject, "target": result.target, **own},
    )


def worst(found: Sequence[Result]) -> Result:
    return min(found, key=lambda result: _WORST_FIRST.index(result.verdict))


def results(found: Sequence[Result]) -> dict[str, Any]:
    """With several subjects or named targets: the worst result with the findings of all, and then each by itself."""
    if not found[0].label:
        return found[0].to_dict()
    parts = [part_of(result) for result in found]
    findings = [finding for part in parts for finding in part.findings]
    return {
        **worst(found).to_dict(),
        "findings": sorted(findings, key=lambda finding: SEVERITIES.index(finding["severity"])),
        "undecided": [item for part in parts for item in part.undecided],
        "targets": [part.entry for part in parts],
    }
