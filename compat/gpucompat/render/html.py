"""One diagnosis, for a notebook.

Text inherits the page's colour, and backgrounds are a translucent grey, so it can be read in any theme. All that the
layout needs is inline, because notebooks that are not trusted lose their <style>. That only tunes the accents.
"""

import re
from collections.abc import Iterable, Iterator
from html import escape

from gpucompat.model.result import CAUSES, Finding, Fix, Result
from gpucompat.render import overview, phrases
from gpucompat.render.conclusion import closing

# Each is dark enough to stand behind white text.
_ACCENTS = {"error": "#cf222e", "warning": "#9a6700", "note": "#0969da", "good": "#1a7f37"}
_ON_DARK = {"error": "#f85149", "warning": "#d29922", "note": "#4493f8", "good": "#3fb950"}
# How JupyterLab, VS Code and Colab mark their themes, which need not be the system's.
_DARK_PAGES = ('[data-jp-theme-light="false"]', ".vscode-dark", '[theme="dark"]')
_LIGHT_PAGES = ('[data-jp-theme-light="true"]', ".vscode-light", '[theme="light"]')

_PAGE = "max-width:72em;line-height:1.45;text-align:left;word-wrap:break-word"
_PARAGRAPH = "margin:0.4em 0"
_CODE = (
    "margin:0.4em 0;padding:0.5em 0.7em;border-radius:4px;background-color:rgba(128,128,128,0.15);color:inherit;"
    "font-family:monospace;font-size:0.95em;line-height:1.45;word-break:normal;overflow-x:auto"
)
_INLINE = "padding:0.1em 0.3em;border-radius:4px;background-color:rgba(128,128,128,0.15);color:inherit"
_QUOTED = re.compile(r"`([^`]+)`")
_CELL = "padding:0.1em 1.2em 0.1em 0;border:0;text-align:left;vertical-align:top;white-space:normal;max-width:none"


def _text(text: str) -> str:
    """MathJax looks for a pair of dollars in one run of text, and not every notebook lets a class turn it off."""
    return escape(overview.printable(text)).replace("$", "<span>$</span>")


def _accent_rules(pages: Iterable[str], colours: dict[str, str]) -> str:
    selector = ",".join(f"{page} .gpucompat".strip() for page in pages)
    return selector + "{" + ";".join(f"--gpucompat-{tone}:{colour}" for tone, colour in colours.items()) + "}"


def _style() -> str:
    return (
        f"<style>@media (prefers-color-scheme:dark){{{_accent_rules([''], _ON_DARK)}}}"
        f"{_accent_rules(_LIGHT_PAGES, _ACCENTS)}{_accent_rules(_DARK_PAGES, _ON_DARK)}"
        ".gpucompat summary{cursor:pointer}.gpucompat .gpucompat-commands{-webkit-user-select:all;user-select:all}"
        ".gpucompat pre{scrollbar-width:thin;scrollbar-color:#888 transparent}"
        "</style>"
    )


def _paragraph(text: str, lead: str = "") -> str:
    label = f"<b>{_text(lead)}:</b> " if lead else ""
    said = _QUOTED.sub(rf'<code style="{_INLINE}">\1</code>', _text(text))
    return f'<div style="{_PARAGRAPH}">{label}{said}</div>'


def _code(lines: Iterable[str], to_copy: bool = False) -> str:
    """One click selects a block that is `to_copy`. It does not wrap, so that no command looks like two."""
    shown = "\n".join(map(_text, lines))
    if to_copy:
        return f'<pre class="gpucompat-commands" style="{_CODE};white-space:pre">{shown}</pre>'
    return f'<pre style="{_CODE};white-space:pre-wrap">{shown}</pre>'


def _list(items: Iterable[str], tag: str = "ul") -> str:
    listed = "".join(f"<li>{_text(item)}</li>" for item in items)
    return f'<{tag} style="{_PARAGRAPH};padding-left:1.6em">{listed}</{tag}>' if listed else ""


def _folded(title: str, body: str) -> str:
    return f'<details style="{_PARAGRAPH}"><summary>{_text(title)}</summary>{body}</details>' if body else ""


def _box(tone: str, body: str) -> str:
    accent = _ACCENTS[tone]
    border = f"border-left:4px solid {accent};border-left-color:var(--gpucompat-{tone},{accent})"
    return f'<div style="margin:0.8em 0;padding:0.1em 0.9em;{border}">{body}</div>'


def _badge(text: str, tone: str) -> str:
    look = f"padding:0.1em 0.6em;border-radius:4px;color:#fff;background-color:{_ACCENTS[tone]}"
    return f'<div style="{_PARAGRAPH}"><b style="{look}">{_text(text)}</b></div>'


def _fix(fix: Fix, lead: str) -> Iterator[str]:
    if fix.text:
        yield _paragraph(fix.text, lead)
    if fix.shared:
        return
    if fix.lines:
        yield _code(fix.lines, to_copy=True)
    if fix.commands:
        yield f'<div style="{_PARAGRAPH};font-size:0.9em">{"In a cell" if fix.cell else "In a terminal"}:</div>'
        yield _code(fix.cell or fix.commands, to_copy=True)
    for other in fix.alternatives:
        yield _paragraph(other, "Or")


def _finding(finding: Finding) -> Iterator[str]:
    yield _badge(phrases.title(finding), finding.severity)
    if finding.location:
        yield _paragraph(str(finding.location), "At")
    yield _paragraph(finding.message)
    if finding.quote:
        yield _code([finding.quote])
    yield _list((f"{cause}: {CAUSES.get(cause, '')}" for cause in finding.candidates), tag="ol")
    yield from _fix(finding.fix, phrases.fix_lead(finding))
    yield _folded(phrases.related(finding), _list(finding.folded))
    yield _folded("Evidence", _list([*finding.evidence, f"rule: {finding.id}"]))


def _table(result: Result) -> str:
    rows = "".join(
        f'<tr style="background-color:transparent;color:inherit"><th style="{_CELL};white-space:nowrap">{_text(label)}'
        f'</th><td style="{_CELL}">{_text(text)}</td></tr>'
        for label, text in overview.rows(result)
    )
    look = "margin:0.8em 0;border:0;border-collapse:collapse;table-layout:auto;font-size:1em;color:inherit"
    return f'<table style="{look}">{rows}</table>' if rows else ""


def _parts(result: Result) -> Iterator[str]:
    """A cell's output is read from the top, so the verdict comes first and the versions last."""
    if not result.applies and not result.findings:
        yield _paragraph(result.remarks[0])
        return
    verdict = closing(result)
    yield _box(verdict.tone, f'<div style="{_PARAGRAPH};font-size:1.15em"><b>{_text(verdict.text)}</b></div>')
    for finding in result.findings:
        yield _box(finding.severity, "".join(_finding(finding)))
    yield from map(_paragraph, result.remarks)
    for bug in result.bugs:
        yield _paragraph(f"{bug}. Please report it.", "Bug in gpucompat")
    yield _table(result)
    doubts = overview.doubts(result)
    if any(item.asked for item in result.undecided):
        # The verdict rests on these, so they are not folded away.
        yield from (_paragraph(doubt, "Not checked") for doubt in doubts)
    else:
        yield _folded(f"Not checked: {len(doubts)}", _list(doubts))
    yield _folded(f"Ignored: {len(result.ignored)}", _list(f"{one.id}: {one.message}" for one in result.ignored))
    loads = list(overview.loads(result))
    yield _folded("Which copy of each library is used", _code(loads) if loads else "")


def diagnosis(result: Result) -> str:
    body = "\n".join(filter(None, _parts(result)))
    return f'<div class="gpucompat tex2jax_ignore mathjax_ignore" style="{_PAGE}">{_style()}\n{body}\n</div>'
