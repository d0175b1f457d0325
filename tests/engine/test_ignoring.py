"""One fault never hides another: not by being ignored, and not by being the headline."""

import pytest

from gpucompat.model.consumer import Copy
from tests.support.drivers import driver_file, machine_with
from tests.support.snapshots import consumer, headlines, library, load, result_of, user

STUB = driver_file("/cuda/stubs/libcuda.so.1", "stub", via="LD_LIBRARY_PATH")


def with_stub(cuda):
    return machine_with(consumer(cuda=cuda), libcuda=(STUB, driver_file("/usr/lib/libcuda.so.1")), cuda_init=34)


@pytest.mark.parametrize(("cuda", "left"), [("13.0", [("driver-too-old", "error")]), ("12.8", [])])
def test_ignoring_a_stub_leaves_the_drivers_age_to_be_judged(cuda, left):
    assert headlines(with_stub(cuda), gate=True, driver="535", ignore=("driver-stub",)) == left


def test_a_stub_is_no_cause_of_an_old_driver():
    assert headlines(with_stub("13.0"), driver="535") == [("driver-stub", "error"), ("driver-too-old", "error")]


def test_what_would_be_folded_under_an_ignored_finding_stands_by_itself():
    stale = library("/opt/old/libcurand.so.10", "curand", "10.3.0", 11)
    snapshot = machine_with(user("torch", load("curand", Copy(stale.path)), load("cufft")), libraries=(stale,))
    assert headlines(snapshot) == [("cuda-mixed", "error")]
    assert headlines(snapshot, ignore=("cuda-mixed",)) == [("library-missing", "error")]


@pytest.mark.parametrize("ignore", [(), ("driver-stub",), ("driver-too-old",)])
def test_versions_that_conflict_are_never_called_fine(ignore):
    assert result_of(with_stub("13.0"), driver="535", ignore=ignore).remarks == ()


def test_versions_that_a_folded_failure_rests_on_are_not_called_fine():
    snapshot = machine_with(consumer(cuda="13.0"), driver="535.104.05", cuda_init=803)
    assert headlines(snapshot) == [("driver-mismatch", "error")]
    assert result_of(snapshot).remarks == ()


def test_versions_that_only_differ_are_called_fine():
    result = result_of(with_stub("12.8"), driver="535")
    assert result.remarks == result.reassurances and "that is fine" in result.remarks[0]
