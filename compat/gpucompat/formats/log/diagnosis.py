"""Reads a diagnosis that gpucompat printed, as text or JSON, where it is pasted without its snapshot."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gpucompat.model.result import CAUSES, SEVERITIES, Severity
from gpucompat.model.symptom import Reported

_MOST = 20
_LONGEST_MESSAGE = 600
_START_OF_JSON = re.compile(r'\{\s{0,20}"schema_version"')
_TITLE = re.compile(
    r" {0,8}(?:(?P<severity>error|warning|note): (?P<cause>[a-z-]{1,40})(?: \[(?P<rule>[a-z-]{1,60})\])?"
    r"|undecided|cause unknown)"
)
_AFTER_THE_MESSAGE = re.compile(
    r"(?:Fix|Next|Or|Rule|Related|Follows from it): |- |[0-9]\. |\([0-9]+ more|[0-9]+ related problem"
)
_RULE = re.compile(r"Rule: ([a-z0-9-]{1,60})")
_CANDIDATE = re.compile(r"[0-9]\. ([a-z-]{1,40}): ")
# The summary's keys, in the words of the tools whose output the other readers know.
_AS_STATEMENTS = {
    "driver": "Driver Version: {}",
    "nvcc": "CUDA runtime version: {}",
    "gcc": "GCC version: {}",
    "python": "Python version: {}",
    "torch": "PyTorch version: {}",
    "torch_cuda": "CUDA used to build PyTorch: {}",
    "tensorflow": "tensorflow=={}",
    "jax": "jax=={}",
    "cupy": "cupy=={}",
    "cudnn": "cuDNN: {}",
}


def _items(document: Any, key: str, kind: type) -> list[Any]:
    value = document.get(key) if isinstance(document, dict) else None
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def _as_text(result: dict[str, Any]) -> Iterator[str]:
    summary = result.get("summary")
    if isinstance(summary, dict):
        yield from (line.format(summary[key]) for key, line in _AS_STATEMENTS.items() if summary.get(key))
        yield from (f"GPU {index}: {name}" for index, name in enumerate(_items(summary, "gpus", str)))
    for finding in _items(result, "findings", dict):
        candidates = _items(finding, "candidates", str)
        yield ""
        yield "undecided" if candidates else f"{finding.get('severity')}: {finding.get('cause')} [{finding.get('id')}]"
        yield "  " + " ".join(str(finding.get("message")).split())
        yield from (f"  1. {cause}: " for cause in candidates)
        yield "  Fix: "
    yield ""


def with_json_as_text(text: str) -> str:
    """Each result in JSON is replaced with the text that says the same."""
    pieces, done = [], 0
    for _, match in zip(range(_MOST), _START_OF_JSON.finditer(text), strict=False):
        if match.start() < done:
            continue
        try:
            document, end = json.JSONDecoder(strict=False).raw_decode(text, match.start())
        except (ValueError, RecursionError):
            continue
        pieces.append(text[done : match.start()])
        for result in _items(document, "targets", dict) or [document]:
            pieces += _as_text(result)
        done = end
    return "\n".join([*pieces, text[done:]])


def _reported(title: re.Match[str], body: list[str]) -> Reported | None:
    """None if these lines only look like a finding."""
    if not any(line.startswith(("Fix:", "Next:")) for line in body) and title["cause"] is None:
        return None
    length = next((number for number, line in enumerate(body) if _AFTER_THE_MESSAGE.match(line)), len(body))
    message = " ".join(body[:length])[:_LONGEST_MESSAGE]
    candidates = tuple(match[1] for line in body if (match := _CANDIDATE.match(f"{line} ")) and match[1] in CAUSES)
    cause = title["cause"] or next(iter(candidates), "")
    if cause not in CAUSES:
        return None
    severity: Severity = next((one for one in SEVERITIES if one == title["severity"]), "warning")
    rule = title["rule"] or next((match[1] for line in body if (match := _RULE.fullmatch(line))), cause)
    return Reported(rule=rule, cause=cause, severity=severity, message=message, candidates=candidates)


def take_findings(text: str) -> tuple[tuple[Reported, ...], str]:
    """The findings, and the text without them. Their words would otherwise be taken for a program's."""
    lines, found = text.split("\n"), list[Reported]()
    for start in range(len(lines)):
        title = _TITLE.fullmatch(lines[start].rstrip())
        if title is None or len(found) >= _MOST:
            continue
        block = lines[start + 1 : start + 100]
        body = [line.strip() for line in block[: next((at for at, line in enumerate(block) if not line.strip()), None)]]
        if reported := _reported(title, body):
            found.append(reported)
            lines[start : start + 1 + len(body)] = [""] * (1 + len(body))
    return tuple(found), "\n".join(lines)
