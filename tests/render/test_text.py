import pytest

from gpucompat.model.knowledge import Knowledge
from gpucompat.render import gate, text
from tests.support import snapshots


@pytest.fixture
def healthy():
    return snapshots.result_of(snapshots.machine(snapshots.consumer(cuda="12.4")))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        pytest.param(f"{'a' * 70} 1234", [f"Fix: {'a' * 70} 1234"], id="fills the width"),
        pytest.param(f"{'a' * 70} 12345", [f"Fix: {'a' * 70}", "  12345"], id="one more than the width"),
        pytest.param(f"see {'/a-b' * 30}", ["Fix: see", f"  {'/a-b' * 30}"], id="a long path stays whole"),
        pytest.param("a\nb\x1b", ["Fix: a\\nb\\x1b"], id="control codes are escaped"),
        pytest.param("", ["Fix: "], id="no text"),
    ],
)
def test_wrapping(words, expected):
    page = text.Page()
    page.say(words, "Fix: ", indent=2)
    assert page.lines == expected


def test_colour_codes_take_no_room():
    page = text.Page(colour=True)
    page.say(f"{'a' * 70} 1234", "Fix: ", style="bold", whole="dim")
    assert page.lines == [f"\x1b[1mFix: \x1b[0m\x1b[2m{'a' * 70} 1234\x1b[0m"]


@pytest.mark.parametrize("verbose", [False, True])
def test_a_gate_reassures_only_when_verbose(healthy, verbose):
    result = healthy._replace(
        remarks=("It is harmless.", "It is in /opt/fine-tuning."), reassurances=("It is harmless.",)
    )
    shown = gate.log([result], ["passed"], verbose)
    assert "/opt/fine-tuning" in shown
    assert ("harmless" in shown) == verbose


@pytest.mark.parametrize("shipped", [False, True])
def test_the_tables_are_named_unless_they_are_the_shipped_ones(healthy, shipped):
    shown = text.diagnosis(healthy._replace(tables_are_shipped=shipped))
    assert ("Checked against the" in shown) == (not shipped)


@pytest.mark.parametrize(
    ("extent", "says_none"),
    [pytest.param("complete", True, id="looked"), pytest.param("partial", False, id="not told")],
)
def test_only_complete_knowledge_says_that_there_is_no_toolkit(healthy, extent, says_none):
    snapshot = healthy.snapshot._replace(knowledge=Knowledge(extent=extent))
    rows = [line.split() for line in text.diagnosis(healthy._replace(snapshot=snapshot)).splitlines()]
    assert (["Toolkit", "none"] in rows) == says_none
