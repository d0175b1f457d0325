"""A named driver and named GPUs take the place of the local ones. A result holds the snapshot that was judged."""

import pytest

from gpucompat.model.consumer import Trial
from gpucompat.model.errors import InputError
from gpucompat.model.facts import Absent
from gpucompat.model.host import Answer, DriverFile, Gpu
from tests.support.snapshots import (
    UNREADABLE,
    from_source,
    known,
    machine,
    pasted,
    result_of,
    user,
    version,
    with_driver,
    with_host,
    without_driver,
)

STUB = DriverFile(path="/stubs/libcuda.so.1", kind="stub", via="LD_LIBRARY_PATH", entry="/stubs")
REAL = DriverFile(path="/usr/lib/libcuda.so.1", via="ld.so.cache")
WSL = DriverFile(path="/usr/lib/wsl/lib/libcuda.so.1", kind="wsl", via="ld.so.cache")
WORKING = with_driver(machine(), module=version("580.95.05"), ceiling=version("13.0"))
BARE = without_driver(machine())


def judged(snapshot, **policy):
    return result_of(snapshot, **policy).snapshot


def answer(code=0, outcome="returned"):
    return known(Answer(outcome=outcome, code=code))


@pytest.mark.parametrize(
    ("text", "driver"),
    [("535", "535"), ("R535", "535"), (" v535.104.05 ", "535.104.05"), ("535.x", "535"), ("1000.1.*", "1000.1")],
)
def test_ways_to_name_a_driver(text, driver):
    assert result_of(BARE, driver=text).summary["driver"] == driver


@pytest.mark.parametrize(("text", "like_cuda"), [("12.4", True), ("12", True), ("latest", False), ("535.1.2.3", False)])
def test_what_is_no_driver(text, like_cuda):
    with pytest.raises(InputError, match="is not a driver version such as 535") as refusal:
        result_of(BARE, driver=text)
    assert ("looks like a CUDA version" in str(refusal.value)) == like_cuda


def test_named_gpus_add_up():
    assert result_of(BARE, gpus=("7.5,8.0", "9.0")).summary["gpus"] == [f"capability {n}" for n in (7.5, 8.0, 9.0)]


@pytest.mark.parametrize(
    ("policy", "driver", "cuda", "gpus"),
    [
        pytest.param({}, "580.95.05", "13.1", ["A100"], id="doctor"),
        pytest.param({"gate": True}, "580.95.05", "13.1", ["A100"], id="check"),
        pytest.param({"driver": "535"}, "535", "12.2", ["A100"], id="doctor keeps the GPU"),
        pytest.param({"gpus": ("7.5",)}, "580.95.05", "13.1", ["capability 7.5"], id="doctor keeps the driver"),
        pytest.param({"driver": "535", "gate": True}, "535", "12.2", [], id="check drops the GPU"),
        pytest.param({"gpus": ("7.5",), "gate": True}, None, None, ["capability 7.5"], id="check drops the driver"),
    ],
)
def test_the_half_that_is_not_named(policy, driver, cuda, gpus):
    summary = result_of(with_driver(WORKING, ceiling=version("13.1")), **policy).summary
    assert (summary["driver"], summary["driver_cuda"], summary["gpus"]) == (driver, cuda, gpus)


LISTED = with_driver(BARE, version=version("535.104.05"))


@pytest.mark.parametrize(
    ("snapshot", "driver"),
    [
        pytest.param(LISTED, None, id="only its libraries are here"),
        pytest.param(pasted(LISTED), "535.104.05", id="a paste states it"),
        pytest.param(with_driver(LISTED, assumed=True), "535.104.05", id="it was named before"),
    ],
)
def test_a_driver_that_does_not_run_here_is_kept_only_if_it_was_stated(snapshot, driver):
    assert result_of(snapshot, gpus=("T4",)).summary["driver"] == driver


def test_what_is_neither_named_nor_known_is_absent_and_not_undecided():
    snapshot = with_driver(WORKING, version=UNREADABLE, ceiling=UNREADABLE)._replace(gpus=UNREADABLE)
    driver = judged(snapshot, gpus=("T4",)).driver
    assert isinstance(driver.version, Absent) and isinstance(driver.ceiling, Absent)
    assert isinstance(judged(snapshot, driver="535").gpus, Absent)


@pytest.mark.parametrize(
    ("snapshot", "own"),
    [
        pytest.param(BARE, False, id="nothing"),
        pytest.param(with_driver(BARE, module=version("580.95.05")), True, id="a kernel module"),
        pytest.param(with_driver(BARE, nvml_init=answer()), True, id="NVML starts"),
        pytest.param(with_driver(BARE, nvml_init=answer(9)), False, id="NVML finds no module"),
        pytest.param(with_driver(BARE, cuda_init=answer()), True, id="CUDA starts"),
        pytest.param(with_driver(BARE, cuda_init=answer(803)), True, id="CUDA finds another module"),
        pytest.param(with_driver(BARE, cuda_init=answer(outcome="hung")), True, id="CUDA hangs"),
        pytest.param(with_driver(BARE, cuda_init=answer(100)), False, id="CUDA finds no device"),
        pytest.param(with_driver(BARE, cuda_init=answer(34)), False, id="a stub"),
        pytest.param(with_driver(BARE, cuda_init=answer(-1)), False, id="an old stub"),
        pytest.param(with_driver(BARE, cuda_init=answer(outcome="unloadable")), False, id="libcuda can't be loaded"),
        pytest.param(with_host(BARE, variant=known("wsl2")), True, id="WSL"),
        pytest.param(pasted(BARE), True, id="a paste"),
    ],
)
def test_check_judges_a_machine_without_a_driver_for_any_other(snapshot, own):
    assert judged(snapshot, gate=True).driver.assumed is not own


@pytest.mark.parametrize(("source", "elsewhere"), [("host", False), ("root", True), ("image", True)])
def test_a_file_system_is_always_meant_for_another_machine(source, elsewhere):
    snapshot = judged(from_source(source, BARE._replace(gpus=UNREADABLE)))
    assert (snapshot.driver.assumed, isinstance(snapshot.gpus, Absent)) == (elsewhere, elsewhere)


def test_a_saved_target_stays():
    summary = result_of(judged(BARE, driver="535", gpus=("7.5",)), gate=True).summary
    assert (summary["driver"], summary["gpus"]) == ("535", ["capability 7.5"])


@pytest.mark.parametrize(
    ("snapshot", "gate", "copies", "kept"),
    [
        pytest.param(WORKING, False, (STUB, REAL, STUB), (STUB,), id="what hides the driver"),
        pytest.param(WORKING, False, (STUB,), (STUB,), id="a stub alone"),
        pytest.param(WORKING, False, (REAL, STUB), None, id="what the driver hides"),
        pytest.param(WORKING, False, (WSL, STUB), None, id="what WSL's driver hides"),
        pytest.param(with_driver(WORKING, assumed=True), False, (REAL,), (REAL,), id="a saved target"),
        pytest.param(from_source("image", BARE), False, (REAL, STUB), (REAL, STUB), id="baked into an image"),
        pytest.param(from_source("root", WORKING), False, (REAL,), None, id="the driver of a running root"),
        pytest.param(with_host(BARE, container=known("docker")), True, (REAL,), (REAL,), id="check in a build"),
        pytest.param(with_host(BARE, container=known("docker")), False, (REAL,), None, id="doctor in a container"),
        pytest.param(BARE, True, (REAL,), None, id="check outside a container"),
    ],
)
def test_which_driver_libraries_travel_to_the_target(snapshot, gate, copies, kept):
    driver = judged(with_driver(snapshot, libcuda=known(copies), nvml=known(copies)), driver="535", gate=gate).driver
    assert (driver.libcuda.get(), driver.nvml.get()) == (kept, kept)


def test_the_health_of_this_machine_is_left_behind():
    gpu = Gpu(name=known("A100"), capability=version("8.0"), hidden=True)
    compat = (DriverFile(path="/compat/libcuda.so.1", kind="compat"),)
    trials = (
        Trial(subject="torch", step="import", outcome="ok"),
        Trial(subject="CUDA", step="kernel", outcome="hung", gpu=0),
    )
    snapshot = machine(user(cuda="13.0", initialises=known(True)), trials=trials)
    snapshot = with_driver(snapshot, cuda_init=answer(999), compat=compat)
    result = result_of(snapshot._replace(gpus=known((gpu._replace(ecc_errors=known(3)),))), driver="535")
    assert [one.id for one in result.findings] == ["driver-too-old"]
    assert result.snapshot.gpus.get() == (gpu,)
    assert (result.snapshot.trials, result.snapshot.driver.compat) == (trials[:1], compat)


@pytest.mark.parametrize(
    ("variant", "gate", "kept"), [("wsl2", True, None), ("wsl2", False, "wsl2"), ("jetson", True, "jetson")]
)
def test_check_does_not_take_wsl_for_the_target(variant, gate, kept):
    assert judged(with_host(WORKING, variant=known(variant)), driver="535", gate=gate).host.variant.get() == kept


@pytest.mark.parametrize(("seen", "asked"), [(False, False), (True, False), (False, True)])
def test_building_is_seen_or_asked_for(seen, asked):
    assert judged(machine(building=seen), build=asked).building is (seen or asked)
