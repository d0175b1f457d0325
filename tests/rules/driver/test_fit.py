"""Is the driver new enough for each program, and right for the GPU?"""

import pytest
from pytest import param

from gpucompat.model.host import PciDevice
from tests.support.drivers import (
    UNREADABLE,
    driver_file,
    driverless,
    finding,
    gpu,
    hearsay,
    image,
    labels,
    machine_with,
    outcome,
)
from tests.support.snapshots import NOTHING, consumer, known, result_of, toolkit

APP = consumer("app", "1.0", "13.0.2", kind="binary")


@pytest.mark.parametrize(
    ("driver", "cuda", "os", "expected"),
    [
        ("525.60.13", "12.8", "linux", "silent"),
        ("525.60.11", "12.8", "linux", "error"),
        ("580", "13.0", "linux", "silent"),
        ("580.65.05", "13.0", "linux", "error"),
        ("450.36.06", "11.0", "linux", "silent"),
        ("450.36.06", "11.2", "linux", "error"),
        ("418.67", "10.2", "linux", "error"),
        ("440.33", "10.2", "linux", "silent"),
        ("527.41", "12.4", "windows", "silent"),
        ("526.98", "12.4", "windows", "error"),
        ("700.1", "13.0", "linux", "silent"),
        ("580.95.05", "13.9", "linux", "silent"),
        ("580.95.05", "99.0", "linux", "undecided"),
        param(NOTHING, "12.8", "linux", "silent", id="no driver"),
        param(NOTHING, UNREADABLE, "linux", "silent", id="no driver, and CUDA unknown"),
        param(UNREADABLE, "12.8", "linux", "undecided", id="driver unknown"),
        param("535.104.05", UNREADABLE, "linux", "undecided", id="CUDA unknown"),
        param(hearsay("535.1"), "13.0", "linux", "warning", id="driver from hearsay"),
        param("535.104.05", hearsay("13.0"), "linux", "warning", id="CUDA from hearsay"),
    ],
)
def test_floor_of_a_driver_that_does_not_report_its_cuda(driver, cuda, os, expected):
    assert outcome("driver-too-old", machine_with(consumer(cuda=cuda), driver=driver, os=os)) == expected


@pytest.mark.parametrize(
    ("driver", "ceiling", "cuda", "expected"),
    [
        param("535.104.05", "12.2", "12.8", "silent", id="an older minor of the same major"),
        param("525.60.13", "12.0", "12.8", "silent", id="the first minor of the same major"),
        param("520.61.05", "11.8", "12.0", "error", id="the last minor of the major before"),
        param("450.80.02", "11.0", "11.8", "silent", id="the first major whose minors are compatible"),
        param("418.67", "10.1", "10.2", "error", id="before CUDA 11 the minor counts"),
        param("440.33", "10.2", "10.2.89", "silent", id="before CUDA 11, the same minor"),
        param("580.95.05", "13.5", "14.0", "error", id="beyond the tables, too old"),
        param("580.95.05", "14.1", "14.0", "silent", id="beyond the tables, new enough"),
        param(UNREADABLE, "12.2", "13.0", "error", id="only its CUDA is known"),
        param("535.104.05", hearsay("12.2"), "13.0", "warning", id="its CUDA is hearsay"),
    ],
)
def test_floor_of_a_driver_that_reports_its_cuda(driver, ceiling, cuda, expected):
    assert outcome("driver-too-old", machine_with(consumer(cuda=cuda), driver=driver, ceiling=ceiling)) == expected


def test_wsl_has_the_floors_of_windows():
    assert outcome("driver-too-old", machine_with(consumer(), driver="526.98")) == "silent"
    assert outcome("driver-too-old", machine_with(consumer(), driver="526.98", variant="wsl2")) == "error"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        param({"initialises": known(True)}, "silent", id="it was seen to start CUDA"),
        param({"initialises": known(False)}, "error", id="it was seen to fail"),
        param({"backend": known("cpu")}, "silent", id="a CPU build"),
        param({"backend": UNREADABLE}, "undecided", id="backend unknown"),
        param({"kind": "extension"}, "silent", id="an extension"),
        param({"kind": "wheels"}, "error", id="wheels"),
        param({"kind": "toolkit"}, "error", id="a toolkit"),
    ],
)
def test_which_programs_need_the_driver(fields, expected):
    assert outcome("driver-too-old", machine_with(APP._replace(**fields), driver="535.104.05")) == expected


def test_too_old_follows_from_a_mismatch():
    snapshot = machine_with(APP, driver="535.104.05", cuda_init=803)
    assert outcome("driver-too-old", snapshot) == "under driver-mismatch"


def test_too_old_follows_from_a_refused_cuda_compat():
    compat = driver_file("/compat/libcuda.so.1", "compat", "580.95.05", via="LD_LIBRARY_PATH")
    snapshot = machine_with(APP, driver="535.104.05", libcuda=(compat,), cuda_init=804)
    assert outcome("driver-too-old", snapshot) == "under forward-compat"


@pytest.mark.parametrize(
    ("changes", "ending", "evidence"),
    [
        param({"ceiling": "12.2"}, "driver 535.104.05 runs CUDA 12.x, not 13.", ["the driver's CUDA"], id="reported"),
        param(
            {}, "driver 535.104.05 runs CUDA 12.x, not 13.", ["driver", "the oldest driver for it"], id="from the table"
        ),
        param(
            {"driver": "536.1"}, "driver 536.1 is older.", ["driver", "the oldest driver for it"], id="not in the table"
        ),
        param(
            {"driver": UNREADABLE, "ceiling": "12.2"},
            "this driver runs CUDA 12.x, not 13.",
            ["the driver's CUDA"],
            id="no number",
        ),
    ],
)
def test_too_old_says_what_is_needed_and_what_is_there(changes, ending, evidence):
    found = finding("driver-too-old", machine_with(APP, **{"driver": "535.104.05"} | changes))
    assert (found.cause, found.subject) == ("driver-too-old", "app")
    assert found.message == f"app 1.0 uses CUDA 13.0, which needs driver 580.65.06 or later; {ending}"
    assert labels(found) == ["app's CUDA", *evidence]


def test_the_floor_cites_its_first_source():
    floor = finding("driver-too-old", machine_with(APP, driver="535.104.05")).evidence[-1]
    assert floor.startswith("the oldest driver for it: 580.65.06 (https://docs.nvidia.com/")
    assert " ; " not in floor


def test_no_driver_is_named_for_a_cuda_beyond_the_tables():
    found = finding("driver-too-old", machine_with(consumer("app", cuda="14.2", kind="binary"), ceiling="13.0"))
    assert "which needs a driver for CUDA 14;" in found.message
    assert (found.fix.text, found.fix.commands) == (
        "Use a build for an older CUDA, or install a driver for CUDA 14.",
        (),
    )


@pytest.mark.parametrize(
    ("changes", "advice", "commands"),
    [
        param({}, "Install driver 580", ("sudo apt-get install nvidia-driver-580-open", "sudo reboot"), id="Ubuntu"),
        param({"family": "rhel"}, "Install driver 580", (), id="RHEL of an unknown release"),
        param({"family": "arch"}, "Install driver 580", (), id="Arch"),
        param({"container": "docker"}, "on a host with driver 580", (), id="a container"),
        param({"source": "text"}, "on a host with driver 580", (), id="a paste"),
        param({"os": "windows"}, "Windows driver 580 or later;", (), id="Windows"),
        param({"variant": "wsl2"}, "and none inside WSL", (), id="WSL"),
    ],
)
def test_a_binary_needs_a_newer_driver(changes, advice, commands):
    fix = finding("driver-too-old", machine_with(APP, driver="535.104.05", ceiling="12.2", **changes)).fix
    assert advice in fix.text
    assert fix.commands == commands


def test_a_framework_keeps_its_release_and_changes_its_cuda():
    torch = consumer("torch", "2.9.1+cu130", "13.0")
    fix = finding("driver-too-old", machine_with(torch, driver="535.104.05", ceiling="12.2")).fix
    assert fix.commands == ("/env/bin/python -m pip uninstall -y torch", "/env/bin/python -m pip install torch==2.9.1")
    assert fix.alternatives == ("Install driver 580, which needs root and a reboot.",)


def test_a_framework_changes_its_release_if_it_must():
    fix = finding("driver-too-old", machine_with(consumer(), driver="470.256.02", ceiling="11.4")).fix
    assert "an earlier release" in fix.text
    assert fix.commands[-1].endswith("install torch==2.7.1 --index-url https://download.pytorch.org/whl/cu118")


def test_a_binary_with_a_frameworks_name_is_not_replaced():
    binary = consumer("torch", "2.9.1+cu130", "13.0", kind="binary")
    assert finding("driver-too-old", machine_with(binary, driver="535.104.05")).fix.text.startswith("Install driver")


def test_a_toolkit_matters_only_to_builds():
    snapshot = machine_with(consumer(), consumer("toolkit", "13.0", "13.0", kind="toolkit"), driver="535.104.05")
    unused = finding("driver-too-old", snapshot)
    assert unused.severity == "note"
    assert unused.message.startswith("The unused toolkit 13.0 needs driver 580.65.06 or later")
    assert unused.fix.text.startswith("Update the driver only if you compile")
    assert finding("driver-too-old", snapshot, build=True).severity == "error"


def test_three_cuda_versions_that_differ_harmlessly():
    snapshot = machine_with(consumer(), driver="535.104.05", toolkits=known((toolkit("12.4.131"),)))
    result = result_of(snapshot)
    assert result.findings == ()
    assert result.remarks == (
        "These differ, and that is fine: nvidia-smi's \"CUDA Version\" 12.2, nvcc 12.4, torch's CUDA 12.8.",
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({"l4t": "36.4.3"}, "silent", id="a JetPack of the same major"),
        param({"l4t": "32.7.1"}, "error", id="an older JetPack"),
        param({"l4t": "35.4.1"}, "warning", id="an older JetPack, by a weak row"),
        param({"l4t": "32.7.1", "ceiling": "12.2"}, "silent", id="the driver's answer outranks the table"),
        param({"l4t": "99.1"}, "undecided", id="beyond the tables"),
        param({"l4t": UNREADABLE}, "undecided", id="release unknown"),
        param({"l4t": NOTHING}, "silent", id="no release"),
    ],
)
def test_jetson_is_judged_by_its_jetpack(changes, expected):
    assert outcome("driver-too-old", machine_with(consumer(), variant="jetson", driver=NOTHING, **changes)) == expected


def test_jetson_needs_a_build_for_its_jetpack():
    found = finding("driver-too-old", machine_with(consumer(), variant="jetson", driver=NOTHING, l4t="32.7.1"))
    assert found.message.endswith("uses CUDA 12.8, and this JetPack has CUDA 10.2.")
    assert found.evidence[-1].startswith("the driver's CUDA: 10.2 (JetPack 4.6")
    assert "a newer JetPack" in found.fix.text
    assert found.fix.commands == ()


@pytest.mark.parametrize(
    ("driver", "capability", "expected"),
    [
        param("590", "7.5", "silent", id="the oldest GPU that it drives"),
        param("590", "7.0", "error", id="the newest GPU that it dropped"),
        param("580", "7.0", "silent", id="the last branch for a GPU"),
        param("570", "12.0", "silent", id="the first branch for a GPU"),
        param("565", "12.0", "error", id="the branch before"),
        param("535", "B200", "error", id="a long-term branch from before the generation"),
        param("570", "B200", "silent", id="the first branch for a B200"),
        param("570", "GB10", "warning", id="a later chip of a generation that it knows"),
        param("575", "B300", "warning", id="its CUDA knows the chip, and NVIDIA does not list it"),
        param("580", "B300", "silent", id="the first branch that lists a B300"),
        param("580", "GB10", "silent", id="the first branch that lists a GB10"),
        param("515", "8.9", "warning", id="the branch before Ada"),
        param("520", "8.9", "silent", id="the first branch for Ada"),
        param("590", "7.2", "silent", id="a Tegra"),
        param("352", "3.5", "silent", id="a branch whose oldest GPU is not listed"),
        param("999", "7.0", "silent", id="a driver beyond the tables"),
        param("535", "19.0", "silent", id="a GPU beyond the tables"),
        param(None, "7.0", "silent", id="no driver named"),
    ],
)
def test_named_driver_against_the_gpu(driver, capability, expected):
    assert outcome("driver-unfit-for-gpu", image(), driver=driver, gpus=(capability,)) == expected


def test_a_driver_that_runs_is_not_unfit():
    assert outcome("driver-unfit-for-gpu", machine_with(driver="535.104.05", gpus=["RTX 5090"])) == "silent"


def test_jetson_has_no_driver_branches():
    snapshot = machine_with(variant="jetson", gpus=["RTX 5090"])
    assert outcome("driver-unfit-for-gpu", snapshot, driver="535") == "silent"


def test_unfit_needs_the_gpus_capability():
    snapshot = machine_with(cards=(gpu(capability=UNREADABLE),))
    assert outcome("driver-unfit-for-gpu", snapshot, driver="535") == "undecided"


@pytest.mark.parametrize(("capability", "last"), [("7.0", "580"), ("5.0", "580"), ("3.7", "470")])
def test_a_dropped_gpu_is_told_its_last_branch(capability, last):
    found = finding("driver-unfit-for-gpu", image(), driver="590", gpus=(capability,))
    assert (found.cause, found.subject, labels(found)) == ("gpu-arch", "GPU 0", ["driver", "capability"])
    assert found.message == f"Driver 590 no longer supports capability {capability}."
    assert found.fix.text == f"Use driver {last}, the last that supports it."


def test_a_new_gpu_is_told_its_first_cuda():
    found = finding("driver-unfit-for-gpu", image(), driver="535", gpus=("RTX 5090",))
    assert found.cause == "driver-too-old"
    assert "Driver 535 is too old for" in found.message
    assert found.fix.text == "Use driver 570 or later."


V100, B200 = gpu("Tesla V100", "7.0"), gpu("B200", "10.0")


def not_loaded(number, *cards, **changes):
    """The driver is installed, and its module has found no GPU to drive."""
    libcuda = (driver_file("/usr/lib/libcuda.so.1", number=number),)
    return driverless(**{"libcuda": libcuda, "cuda_init": 100, "nvml_init": 9, "cards": cards} | changes)


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(not_loaded("590.48.01", V100), "error", id="dropped"),
        param(not_loaded("580.95.05", V100), "silent", id="still driven"),
        param(not_loaded("535.288.01", B200), "error", id="too old"),
        param(not_loaded("570.86.15", B200), "silent", id="new enough"),
        param(not_loaded("590.48.01", gpu(capability=hearsay("6.1"))), "error", id="the failure bears out a weak row"),
        param(not_loaded("590.48.01", gpu(capability=UNREADABLE)), "silent", id="an unlisted card"),
        param(not_loaded("590.48.01", V100, B200), "warning", id="it drives the other GPU"),
        param(not_loaded("590.48.01", V100, module="580.95.05", cuda_init=803), "error", id="before the reboot"),
        param(not_loaded("535.288.01", B200, module="580.95.05", cuda_init=803), "silent", id="a leftover library"),
        param(not_loaded("590.48.01", V100, source="text"), "silent", id="a paste"),
    ],
)
def test_observed_driver_against_the_gpu(snapshot, expected):
    assert outcome("driver-unfit-for-gpu", snapshot) == expected


@pytest.mark.parametrize(
    "snapshot",
    [
        param(not_loaded("590.48.01", V100), id="dropped"),
        param(not_loaded("535.288.01", B200), id="too old"),
        param(not_loaded("590.48.01", V100, module="580.95.05", cuda_init=803), id="a reboot would load it"),
    ],
)
def test_an_unfit_driver_is_replaced_and_not_loaded(snapshot):
    (found,) = result_of(snapshot).findings
    assert found.id == "driver-unfit-for-gpu"
    assert "580" in found.fix.text


@pytest.mark.parametrize(
    ("bound_to", "changes", "expected"),
    [("", {}, "warning"), ("vfio-pci", {}, "silent"), ("", {"container": "docker"}, "silent")],
)
def test_a_card_that_a_working_driver_leaves_out(bound_to, changes, expected):
    a100 = PciDevice(kind="nvidia", device="20b2", address="0000:01:00.0", driver="nvidia")
    v100 = PciDevice(kind="nvidia", device="1db1", address="0000:02:00.0", driver=bound_to)
    assert outcome("driver-unfit-for-gpu", machine_with(driver="590.48.01", pci=(a100, v100), **changes)) == expected
