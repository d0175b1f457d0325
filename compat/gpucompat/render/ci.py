"""JUnit XML and GitHub workflow commands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal
from xml.etree import ElementTree

from gpucompat.model.policy import FailOn
from gpucompat.model.project import Location
from gpucompat.model.record import NamedTuple
from gpucompat.model.result import SEVERITIES, Finding, Result
from gpucompat.render import overview
from gpucompat.render.overview import printable

_Level = Literal["error", "warning", "notice"]

JUNIT_START = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="gpucompat">\n'
JUNIT_END = "</testsuites>\n"


class _Case(NamedTuple):
    name: str
    # The element that JUnit has for it. A case that passed holds only "system-out".
    outcome: Literal["failure", "error", "skipped", "system-out"]
    message: str = ""
    body: Sequence[str] = ()


def _body(finding: Finding) -> list[str]:
    lines = [finding.message, finding.quote, f"Fix: {finding.fix.text}", *finding.fix.lines, *finding.fix.commands]
    return [printable(line) for line in lines if line]


def _overview(result: Result) -> list[str]:
    return [f"{label}: {value}" for label, value in overview.rows(result)]


def _fails(finding: Finding, fail_on: FailOn) -> bool:
    return SEVERITIES.index(finding.severity) <= SEVERITIES.index(fail_on)


def _cases(result: Result, fail_on: FailOn, gate: bool) -> Iterator[_Case]:
    yield _Case(name="environment", outcome="system-out", body=_overview(result))
    for finding in result.findings:
        yield _Case(
            name=f"{finding.id}: {finding.subject}",
            outcome="failure" if _fails(finding, fail_on) else "system-out",
            message=finding.message,
            body=_body(finding),
        )
    for finding in result.ignored:
        yield _Case(name=f"{finding.id}: {finding.subject}", outcome="skipped", message=f"ignored: {finding.message}")
    for item in result.undecided:
        blocks = item.asked and gate
        yield _Case(name=f"{item.id}: {item.subject}", outcome="error" if blocks else "skipped", message=item.reason)
    for bug in result.bugs:
        yield _Case(name="bug in gpucompat", outcome="error", message=bug)


def _suite(name: str, cases: Sequence[_Case]) -> ElementTree.Element:
    counts = Counter(case.outcome for case in cases)
    suite = ElementTree.Element(
        "testsuite",
        name=name,
        tests=str(len(cases)),
        failures=str(counts["failure"]),
        errors=str(counts["error"]),
        skipped=str(counts["skipped"]),
    )
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(case.name))
        outcome = ElementTree.SubElement(element, case.outcome)
        outcome.text = "\n".join(case.body)
        if case.outcome != "system-out":
            outcome.set("message", printable(case.message))
    return suite


def junit_suite(result: Result, fail_on: FailOn, gate: bool) -> str:
    suite = _suite(printable(result.label or "gpucompat"), list(_cases(result, fail_on, gate)))
    ElementTree.indent(suite, level=1)
    # Written in ASCII, the document is valid UTF-8 whatever the encoding of standard output.
    return f"  {ElementTree.tostring(suite, encoding='us-ascii', short_empty_elements=False).decode()}\n"


def junit(results: Sequence[Result], fail_on: FailOn, gate: bool) -> str:
    return JUNIT_START + "".join(junit_suite(result, fail_on, gate) for result in results) + JUNIT_END


def _as_property(text: str) -> str:
    return printable(text).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")


def _command(level: _Level, title: str, lines: list[str], location: Location | None = None) -> str:
    """https://docs.github.com/actions/reference/workflow-commands-for-github-actions"""
    place = f"file={_as_property(location.file.removeprefix('./'))}," if location else ""
    place += f"line={location.line}," if location and location.line else ""
    message = "%0A".join(printable(line).replace("%", "%25") for line in lines)
    # The runner also takes ##[name] for a command, anywhere in a line.
    return f"::{level} {place}title={_as_property(title)}::{message}".replace("##[", "## [")


def _level(finding: Finding, fail_on: FailOn) -> _Level:
    if _fails(finding, fail_on):
        return "error"
    return "notice" if finding.severity == "note" else "warning"


def _commands(result: Result, fail_on: FailOn, gate: bool) -> Iterator[str]:
    where = f" ({result.label})" if result.label else ""
    for finding in result.findings:
        yield _command(_level(finding, fail_on), f"gpucompat {finding.id}{where}", _body(finding), finding.location)
    for item in result.undecided:
        if item.asked:
            doubt = f"Not checked: {overview.question(item.id, [item.subject], with_rule=True)}: {item.reason}"
            yield _command("error" if gate else "warning", f"gpucompat undecided{where}", [doubt])
    for bug in result.bugs:
        yield _command("error", "bug in gpucompat", [bug])
    summary = _overview(result)
    if result.ignored:
        summary.append(f"{len(result.ignored)} ignored")
    yield _command("notice", f"gpucompat{where}", summary)


def github(results: Sequence[Result], fail_on: FailOn, gate: bool) -> str:
    return "".join(f"{command}\n" for result in results for command in _commands(result, fail_on, gate))
