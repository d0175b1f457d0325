"""What the user requires."""

import pytest
from pytest import param

from tests.support.drivers import UNREADABLE, doubt, finding, hearsay, machine_with, outcome
from tests.support.snapshots import NOTHING, consumer, machine, result_of, status


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        param("535.104.05", "silent", id="met"),
        param("535.104.04", "error", id="not met"),
        param(hearsay("535.104.04"), "warning", id="not met, by hearsay"),
        param(NOTHING, "error", id="absent"),
        param(UNREADABLE, "undecided", id="unknown"),
        param("535.104", "undecided", id="too coarse"),
    ],
)
def test_requirement(driver, expected):
    assert outcome("requirement", machine_with(driver=driver), require=("driver>=535.104.05",)) == expected


def test_an_unmet_requirement_says_what_is_there():
    found = finding("requirement", machine_with(consumer()), require=("torch >= 3",))
    assert (found.subject, found.message) == ("torch >= 3", "torch>=3 is required, and torch is 2.9.1+cu128.")
    assert found.evidence == ("torch: 2.9.1+cu128 (test)",)
    assert found.fix.text == "Install torch>=3, or change the requirement."


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cuda", "toolkit-mismatch"),
        ("nvcc", "toolkit-mismatch"),
        ("cudnn", "cudnn-version"),
        ("driver", "driver-too-old"),
        ("gcc", "host-compiler"),
        ("clang", "host-compiler"),
        ("msvc", "host-compiler"),
        ("numpy", "package-mismatch"),
    ],
)
def test_the_cause_is_that_of_the_thing_required(name, cause):
    found = finding("requirement", machine_with(driver=NOTHING), require=(f"{name}>=1",))
    assert (found.cause, found.message) == (cause, f"{name}>=1 is required, and {name} is not installed.")


@pytest.mark.parametrize(
    ("cuda", "reason"),
    [("12", "cuda is 12, which has too few digits to compare"), (UNREADABLE, "unknown (it could not be read)")],
    ids=["too coarse", "unknown"],
)
def test_an_undecided_requirement_says_why(cuda, reason):
    assert doubt("requirement", machine_with(consumer(cuda=cuda)), require=("cuda>=12.4",)) == reason


def test_each_requirement_is_judged():
    result = result_of(machine_with(consumer()), require=("torch>=3", "cuda>=12", "driver>=600"))
    assert [found.subject for found in result.findings] == ["torch>=3", "driver>=600"]


@pytest.mark.parametrize(("field", "wanted"), [("toolkits", "nvcc>=12"), ("compilers", "gcc>=9")])
def test_a_tool_that_could_not_be_looked_for_is_not_called_absent(field, wanted):
    assert status("requirement", machine(**{field: UNREADABLE}), require=(wanted,)) == "undecided"
    assert status("requirement", machine(**{field: NOTHING}), require=(wanted,)) == "error"
