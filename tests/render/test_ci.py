from xml.etree import ElementTree

import pytest

from gpucompat.model.result import Finding, Undecided
from gpucompat.render import ci
from tests.support import snapshots


def result_with(severity="error", message="it is wrong", **fields):
    finding = Finding(id="a-rule", cause="known-bug", severity=severity, subject="app", message=message)
    return snapshots.result_of(snapshots.machine())._replace(findings=(finding,), **fields)


@pytest.mark.parametrize(
    ("severity", "fail_on", "element", "level"),
    [
        ("error", "error", "failure", "error"),
        ("warning", "error", "system-out", "warning"),
        ("warning", "warning", "failure", "error"),
        ("note", "warning", "system-out", "notice"),
    ],
)
def test_a_finding_fails_from_the_chosen_severity(severity, fail_on, element, level):
    results = [result_with(severity)]
    suite = ElementTree.fromstring(ci.junit(results, fail_on, gate=True))[0]
    assert suite.find("testcase[@name='a-rule: app']")[0].tag == element
    assert suite.get("failures") == str(int(element == "failure"))
    assert ci.github(results, fail_on, gate=True).startswith(f"::{level} title=gpucompat a-rule::")


@pytest.mark.parametrize(
    ("asked", "gate", "element"), [(True, True, "error"), (True, False, "skipped"), (False, True, "skipped")]
)
def test_a_doubt_is_an_error_only_if_a_gate_asked(asked, gate, element):
    result = result_with(undecided=(Undecided(id="other", subject="app", reason="it hung", asked=asked),))
    suites = ElementTree.fromstring(ci.junit([result], "error", gate))
    assert suites.find(f".//testcase[@name='other: app']/{element}").get("message") == "it hung"


def test_junit_is_ascii_and_keeps_any_message():
    document = ci.junit([result_with(message='<a> & "\u6a21\u5757"\x1b')], "error", gate=False)
    assert document.isascii()
    assert ElementTree.fromstring(document).find(".//failure").get("message") == '<a> & "\u6a21\u5757"\\x1b'
