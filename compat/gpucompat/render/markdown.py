"""GitHub Markdown. Whatever came from the user's machine stands in code, where it can't format, link or mention."""

import re
from collections.abc import Iterable
from typing import Any

from gpucompat.formats import embedding
from gpucompat.model.release import VERSION
from gpucompat.model.result import Result
from gpucompat.render import overview, text
from gpucompat.render.conclusion import closing

LONGEST = 30_000
_FINDINGS_ROOM, _DETAILS_ROOM = 6000, 5000


def _inert(line: str) -> str:
    """Also inert where a renderer does not know fences, and to our own reader of reports."""
    line = re.sub(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9])", "@\u200b", line).replace("```", "'''").replace("~~~", "---")
    line = re.sub(r"<(?=[/!a-zA-Z])", "<\u200b", line)
    return line.replace("gpucompat-snapshot", "gpucompat_snapshot").replace(embedding.TITLE, "gpucompat  report")


def cell(value: str) -> str:
    return "`" + _inert(value[:300]).replace("`", "'").replace("|", "/") + "`"


def fenced(lines: Iterable[str], room: int, rest: str = "(more is in the snapshot)") -> list[str]:
    kept = []
    for line in map(_inert, lines):
        if (room := room - len(line) - 1) < 0:
            kept.append(rest)
            break
        kept.append(line)
    return ["```text", *kept, "```"]


def _folded(title: str, body: list[str]) -> list[str]:
    return [f"<details><summary>{title}</summary>", "", *body, "", "</details>", ""]


def document(result: Result, snapshot: dict[str, Any] | None = None, notice: str = "") -> str:
    """`notice` is a report's account of the free text in it."""
    first = next((finding for finding in result.findings if finding.severity == "error"), None)
    verdict = f"**{closing(result).text}**" + (f" Cause: `{first.cause}`." if first else "")
    lines = [
        f"### {embedding.TITLE}" + (f" for {cell(overview.printable(result.label))}" if result.label else ""),
        "",
        verdict,
        "",
        "| Area | Found |",
        "|---|---|",
    ]
    for label, value in list(overview.rows(result))[:16]:
        lines.append(f"| {label if label.replace(' ', '').isalnum() else cell(label)} | {cell(value)} |")
    lines.append("")
    page, details = text.Page(), text.Page()
    for finding in result.findings:
        text.add_finding(page, finding, verbose=True)
    if page.lines:
        lines += [*fenced(page.lines, _FINDINGS_ROOM), ""]
    if result.snapshot.symptoms:
        lines += _folded(
            "Decisive lines of the log",
            fenced((overview.printable(one.line) for one in result.snapshot.symptoms), 2000),
        )
    for line in (
        *result.remarks,
        *(f"Not checked: {doubt}" for doubt in overview.doubts(result)),
        *(f"Bug in gpucompat: {bug}" for bug in result.bugs),
    ):
        details.say(line, indent=2)
    details.say(
        f"gpucompat {VERSION}, with the {' and the '.join(result.matrices)}."
        + (f" {len(result.ignored)} ignored." if result.ignored else "")
    )
    if notice:
        lines += [notice, ""]
    packed = embedding.pack(snapshot).split("\n") if snapshot else []
    room = min(_DETAILS_ROOM, LONGEST - 500 - sum(len(line) + 1 for line in [*lines, *packed]))
    lines += _folded("Details", fenced([*details.lines, *overview.loads(result)], room))
    if packed:
        lines += _folded("Snapshot, for <code>gpucompat explain</code>", ["```text", *packed, "```"])
    return "\n".join(lines)
