"""There is a GPU, and this process may not use it."""

import pytest
from pytest import param

from gpucompat.model.host import DeviceNode
from gpucompat.model.limits import Limits
from tests.support.drivers import (
    NVIDIA_CARD,
    UNREADABLE,
    driver_file,
    driverless,
    finding,
    gpu,
    labels,
    machine_with,
    outcome,
)
from tests.support.snapshots import NOTHING, result_of, saved

REAL = driver_file("/usr/lib/libcuda.so.1")
STUB = driver_file("/cuda/stubs/libcuda.so.1", "stub", via="LD_LIBRARY_PATH")


def container(**changes):
    """A container that is meant for a GPU, and was given none."""
    return driverless(**{"container": "docker", "variables": {"NVIDIA_VISIBLE_DEVICES": "all"}} | changes)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({}, "error", id="no libcuda"),
        param({"variables": {}}, "silent", id="not meant for a GPU"),
        param({"variables": {"NVIDIA_VISIBLE_DEVICES": "void"}}, "silent", id="meant for no GPU"),
        param({"variables": {}, "pci": (NVIDIA_CARD,)}, "error", id="a GPU on the bus"),
        param({"variables": {}, "module": "580.95.05"}, "error", id="the host has the module"),
        param({"libcuda": (REAL,), "cuda_init": 100}, "error", id="libcuda finds no device"),
        param({"libcuda": (REAL,), "cuda_init": 100, "nvml_init": 0}, "silent", id="NVML reaches the driver"),
        param({"libcuda": (REAL,), "cuda_init": 999}, "silent", id="another error"),
        param({"cuda_init": 0}, "silent", id="CUDA starts"),
        param({"source": "text"}, "silent", id="a paste"),
        param({"source": "image"}, "silent", id="an image"),
        param({"container": NOTHING, "pci": (NVIDIA_CARD,)}, "silent", id="no container"),
        param({"container": UNREADABLE}, "undecided", id="container unknown"),
        param({"libcuda": (REAL,), "cuda_init": UNREADABLE}, "undecided", id="cuInit unknown"),
        param({"variant": "wsl1"}, "under wsl1", id="WSL 1"),
        param({"libcuda": (STUB,), "cuda_init": 100}, "under driver-stub", id="a stub"),
        param({"nvml_init": 18}, "under driver-mismatch", id="a mismatch"),
    ],
)
def test_not_passed(changes, expected):
    assert outcome("gpu-not-passed", container(**changes)) == expected


@pytest.mark.parametrize(
    ("engine", "words"),
    [
        ("docker", "--gpus all"),
        ("podman", "--device nvidia.com/gpu=all"),
        ("apptainer", "--nv."),
        ("kubernetes", "nvidia.com/gpu limit"),
    ],
)
def test_each_engine_has_its_way_to_pass_the_gpu(engine, words):
    found = finding("gpu-not-passed", container(container=engine))
    assert (found.cause, found.message) == ("gpu-not-visible", "No GPU is passed into this container.")
    assert found.evidence == (f"container: {engine} (test)", "NVIDIA_VISIBLE_DEVICES: all")
    assert words in found.fix.text


def test_a_container_without_the_compute_capability():
    found = finding("gpu-not-passed", container(nvml_init=0, module="580.95.05", variables={}))
    assert "lack `compute`" in found.message
    assert "NVIDIA_VISIBLE_DEVICES: not set" in found.evidence
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in found.fix.text


def node(path="/dev/nvidiactl", usable=False, mode="crw-rw----", group="video"):
    return DeviceNode(path=path, usable=usable, mode=mode, group=group)


PROHIBITED = gpu(compute_mode="prohibited")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({"nodes": (node(),)}, "error", id="a closed node"),
        param({"nodes": (node(usable=True),)}, "silent", id="an open node"),
        param({"nodes": (node(),), "cuda_init": 0}, "silent", id="CUDA starts all the same"),
        param({"cards": (PROHIBITED,), "cuda_init": 0}, "error", id="prohibited"),
        param({"cards": (PROHIBITED, gpu(compute_mode="default"))}, "silent", id="one of two prohibited"),
        param({"cards": NOTHING}, "silent", id="no GPU"),
        param({"nvml_init": 4}, "error", id="NVML has no permission"),
        param({"nvml_init": 17}, "error", id="NVML is blocked"),
        param({"cuda_init": 102}, "error", id="no licence"),
        param({"nodes": (node(),), "cuda_init": NOTHING}, "silent", id="no cuInit"),
        param({"cuda_init": UNREADABLE}, "undecided", id="cuInit unknown"),
        param({"nodes": (node(),), "cuda_init": 803}, "under driver-mismatch", id="a mismatch"),
        param({"nodes": (node(),), "libcuda": NOTHING}, "under driver-missing", id="no driver"),
        param({"nvml_init": 4, "container": "docker"}, "under gpu-not-passed", id="a container"),
    ],
)
def test_forbidden(changes, expected):
    assert outcome("gpu-forbidden", machine_with(**{"cuda_init": 100} | changes)) == expected


def test_prohibited_compute_mode_is_reset():
    found = finding("gpu-forbidden", machine_with(cards=(PROHIBITED,)))
    assert (found.cause, found.evidence) == ("gpu-not-visible", ("compute mode: prohibited (test)",))
    assert "Prohibited" in found.message
    assert "back to the default" in found.fix.text
    assert found.fix.commands == ("sudo nvidia-smi -c DEFAULT",)


@pytest.mark.parametrize(
    ("closed", "advice", "commands"),
    [
        param(node(), "Join the group video", ('sudo usermod -aG video "$USER"',), id="the group may write"),
        param(node(mode="crw-r-----"), "Ask the administrator", (), id="the group may only read"),
        param(node(group="root"), "Ask the administrator", (), id="root's group"),
        param(node(group="44"), "Ask the administrator", (), id="a group without a name"),
    ],
)
def test_closed_device_node(closed, advice, commands):
    snapshot = machine_with(cuda_init=100, nvml_init=9, nodes=(node("/dev/nvidia0", usable=True), closed))
    found = finding("gpu-forbidden", snapshot)
    assert found.message == "This user may not open /dev/nvidiactl."
    assert found.evidence == (f"/dev/nvidiactl: {closed.mode} {closed.group}",)
    assert advice in found.fix.text
    assert found.fix.commands == commands


@pytest.mark.parametrize(("code", "words"), [(102, "has no licence"), (100, "denies this process")])
def test_denied_without_a_closed_node(code, words):
    found = finding("gpu-forbidden", machine_with(cuda_init=code, nvml_init=4))
    assert words in found.message
    assert labels(found) == ["cuInit"]
    assert "cgroup" in found.fix.text


def two_gpus(visible, **changes):
    return machine_with(variables={"CUDA_VISIBLE_DEVICES": visible}, **{"gpus": ["A100", "A100"]} | changes)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("0", "silent"),
        ("1", "silent"),
        ("2", "error"),
        ("3", "error"),
        (" 2 ", "error"),
        ("1,2", "silent"),
        ("2,1", "error"),
        ("", "error"),
        ("-1", "error"),
        ("none", "error"),
        ("x1", "error"),
        ("2x", "error"),
        ("1x", "silent"),
        ("0,0", "error"),
        ("0,1,00", "error"),
        ("0,2,0", "silent"),
        ("GPU-8932f937", "silent"),
        ("MIG-8932f937", "silent"),
        param("\u00b2", "error", id="a digit that is no number"),
        param("9" * 5000, "error", id="too long for an integer"),
    ],
)
def test_visible_devices_are_counted_when_cuda_fails_for_another_reason(visible, expected):
    assert outcome("gpu-hidden", two_gpus(visible, cuda_init=101)) == expected


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(two_gpus("2"), "silent", id="CUDA starts, so it counts other GPUs than NVML"),
        param(two_gpus("-1"), "error", id="no valid entry, whatever CUDA says"),
        param(two_gpus("2", cuda_init=101, nvml_init=9), "silent", id="NVML did not count them"),
        param(two_gpus("-1", cuda_init=101, cards=NOTHING), "silent", id="no GPU to hide"),
        param(two_gpus("0", cuda_init=100), "error", id="CUDA finds none"),
        param(two_gpus("0", cuda_init=100, cards=NOTHING), "error", id="CUDA finds none, and none is listed"),
        param(two_gpus("-1", source="text"), "silent", id="a paste"),
        param(machine_with(cuda_devices=0), "error", id="CUDA counts none"),
        param(machine_with(cuda_devices=1), "silent", id="CUDA counts one"),
        param(machine_with(cuda_init=NOTHING), "silent", id="no cuInit"),
        param(machine_with(cuda_init=UNREADABLE), "undecided", id="cuInit unknown"),
        param(machine_with(cuda_init=100, nvml_init=15), "under gpu-lost", id="a lost GPU"),
        param(machine_with(cuda_init=100, nvml_init=4), "under gpu-forbidden", id="a forbidden GPU"),
        param(machine_with(cuda_init=100, libcuda=NOTHING), "under driver-missing", id="no libcuda"),
        param(container(libcuda=(REAL,), cuda_init=100, module="580.95.05"), "under gpu-not-passed", id="a container"),
    ],
)
def test_hidden(snapshot, expected):
    assert outcome("gpu-hidden", snapshot) == expected


@pytest.mark.parametrize(
    ("sign", "expected"),
    [
        param({}, "silent", id="none"),
        param({"nvml_init": 0}, "error", id="NVML starts"),
        param({"module": "580.95.05"}, "error", id="the module is loaded"),
        param({"cuda_init": 0, "cuda_devices": 0}, "error", id="CUDA starts"),
        param({"variant": "wsl2"}, "error", id="WSL"),
        param({"os": "windows"}, "error", id="Windows"),
    ],
)
def test_hidden_needs_a_sign_of_a_driver(sign, expected):
    assert outcome("gpu-hidden", driverless(**{"libcuda": (REAL,), "cuda_init": 100} | sign)) == expected


@pytest.mark.parametrize("cards", [(gpu(),), NOTHING], ids=["a GPU is listed", "none is listed"])
def test_hiding_variable_is_unset(cards):
    found = finding("gpu-hidden", two_gpus("7", cuda_init=100, cards=cards))
    assert (found.cause, labels(found)) == ("gpu-not-visible", ["cuInit"])
    assert found.message.startswith("CUDA_VISIBLE_DEVICES is '7'")
    assert found.fix.commands == ("unset CUDA_VISIBLE_DEVICES",)


def test_mig_without_an_instance():
    found = finding("gpu-hidden", machine_with(cuda_init=100, cards=(gpu(mig_instances=0),)))
    assert found.message.startswith("MIG is on and no instance exists")
    assert found.fix.text.startswith("Create a MIG instance")
    assert found.fix.commands == ("sudo nvidia-smi -mig 0",)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        param({}, "read dmesg", id="Linux"),
        param({"cards": NOTHING}, "read dmesg", id="no GPU is listed"),
        param({"cards": (gpu(mig_instances=0), gpu(mig_instances=1))}, "read dmesg", id="MIG has an instance"),
        param({"variant": "wsl2"}, "Update the driver in Windows", id="WSL"),
    ],
)
def test_hidden_for_no_reason_that_we_see(changes, advice):
    found = finding("gpu-hidden", machine_with(cuda_init=100, **changes))
    assert found.message == "The driver is installed, but CUDA sees no GPU."
    assert advice in found.fix.text


def test_a_saved_snapshot_of_windows_gets_the_advice_for_windows():
    found = finding("gpu-hidden", saved(machine_with(cuda_init=100, os="windows")))
    assert found.fix.text == "Update the driver in Windows."
    assert found.fix.commands == ()


WITH_IDS = (gpu()._replace(uuid="GPU-8932f937"), gpu()._replace(uuid="GPU-89aa0000"))


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("GPU-893", "silent"), ("GPU-89", "error"), ("GPU-77", "error"), ("GPU-893,GPU-8932", "error")],
)
def test_ids_are_matched_to_gpus(visible, expected):
    assert outcome("gpu-hidden", two_gpus(visible, cuda_init=101, cards=WITH_IDS)) == expected


@pytest.mark.parametrize("code", [100, 101])
def test_a_repeat_is_named_and_needs_no_reboot(code):
    snapshot = two_gpus("0,0", cuda_init=code)
    assert "names GPU 0 twice" in finding("gpu-hidden", snapshot).message
    assert outcome("driver-state", snapshot) in ("silent", "under gpu-hidden")


def test_a_repeat_that_the_driver_takes_is_no_fault():
    assert outcome("gpu-hidden", two_gpus("0,0")) == "silent"


@pytest.mark.parametrize(
    ("visible", "changes", "expected"),
    [
        ("0,1", {}, "silent"),
        ("0,", {}, "silent"),
        ("0,-1,1", {}, "silent"),
        ("0,1,2,3", {}, "note"),
        ("0,2,1", {}, "warning"),
        ("0,,1", {}, "warning"),
        ("0,x,1", {"nvml_init": 9}, "warning"),
        ("0,2,1", {"nvml_init": 9}, "silent"),
        ("0,2,1", {"cuda_devices": 3}, "silent"),
        ("GPU-893,GPU-77,GPU-89a", {"cards": WITH_IDS}, "warning"),
    ],
)
def test_a_bad_entry_cuts_off_the_rest(visible, changes, expected):
    assert outcome("gpu-list-cut", two_gpus(visible, **changes)) == expected


IN_A_CGROUP = {"cuda_init": 100, "nodes": (node("/dev/nvidia0", mode="crw-rw-rw-", group="root"),)}


@pytest.mark.parametrize(
    ("allocator", "snapshot", "severity", "words"),
    [
        param("slurm-job", machine_with(**IN_A_CGROUP), "error", "--gres=gpu:1", id="a job on a GPU node"),
        param("slurm-job", two_gpus("NoDevFiles", cuda_init=100), "error", "--gres=gpu:1", id="an older Slurm"),
        param("slurm-job", driverless(), "warning", "--gres=gpu:1", id="a job on a CPU node"),
        param("slurm", driverless(), "warning", "srun --gres=gpu:1", id="a login node"),
        param("colab", container(), "error", "Change runtime type", id="Colab"),
        param("kaggle", container(), "error", "Accelerator", id="Kaggle"),
    ],
)
def test_no_gpu_is_put_in_the_allocators_terms(allocator, snapshot, severity, words):
    (found,) = result_of(snapshot._replace(limits=Limits(allocator=allocator))).findings
    assert (found.id, found.severity, found.fix.commands) == ("gpu-not-allocated", severity, ())
    assert words in found.fix.text


@pytest.mark.parametrize(
    ("limits", "snapshot"),
    [
        param(Limits("slurm-job"), machine_with(), id="whole nodes are handed out"),
        param(Limits("slurm-job"), driverless(cards=(gpu(),)), id="the node has lost its driver"),
        param(Limits("slurm-job", gpus_allocated=True), machine_with(**IN_A_CGROUP), id="the job has a GPU"),
        param(Limits("colab"), container(nodes=(node("/dev/nvidia0", usable=True),)), id="only libcuda is lost"),
        param(Limits("colab"), two_gpus("", cuda_init=100), id="the notebook hid its GPUs"),
        param(Limits(), driverless(), id="no allocator"),
    ],
)
def test_the_allocator_is_not_blamed(limits, snapshot):
    assert outcome("gpu-not-allocated", snapshot._replace(limits=limits)) == "silent"


def test_slurms_variable_is_not_unset():
    snapshot = two_gpus("3", cuda_init=100)._replace(limits=Limits("slurm-job", gpus_allocated=True))
    fix = finding("gpu-hidden", snapshot).fix
    assert fix.text.startswith("Slurm sets it")
    assert fix.commands == ()
