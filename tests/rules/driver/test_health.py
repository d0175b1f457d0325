"""Is there a driver, do its parts agree, and does it start?"""

import pytest
from pytest import param

from gpucompat.model.host import Answer, DeviceNode, PciDevice
from gpucompat.model.kernel import Kernel
from tests.support.drivers import (
    CRASHED,
    HUNG,
    NVIDIA_CARD,
    UNREADABLE,
    doubt,
    driver_file,
    driverless,
    finding,
    gpu,
    labels,
    machine_with,
    outcome,
)
from tests.support.snapshots import NOTHING, known, result_of

OWN = driver_file("/usr/lib/libcuda.so.580.95.05", number="580.95.05")
OLDER = driver_file("/usr/lib/libcuda.so.570.86.10", number="570.86.10")
STRAY = driver_file("/opt/lib/libcuda.so.570.86.10", number="570.86.10", via="LD_LIBRARY_PATH")
UNNUMBERED = driver_file("/usr/lib/libcuda.so.1")
STUB = driver_file("/cuda/stubs/libcuda.so.1", "stub", via="LD_LIBRARY_PATH")
OWN_NVML = driver_file("/usr/lib/libnvidia-ml.so.580.95.05", number="580.95.05")
STRAY_NVML = driver_file("/opt/lib/libnvidia-ml.so.570.86.10", number="570.86.10", via="LD_LIBRARY_PATH")
UNLOADABLE = Answer(outcome="unloadable", detail="file too short")
REBOOT = ("sudo reboot",)
RELOAD = ("sudo rmmod nvidia_uvm", "sudo modprobe nvidia_uvm")


def test_a_working_machine_has_no_finding():
    assert result_of(machine_with(libcuda=(OWN,), nvml=(OWN_NVML,), ceiling="13.0")).findings == ()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({"cuda_init": 803}, "error", id="CUDA refuses"),
        param({"nvml_init": 18}, "error", id="NVML refuses"),
        param({"cuda_init": 100, "libcuda": (OLDER, OWN)}, "error", id="libcuda differs"),
        param({"cuda_init": 100, "nvml": (STRAY_NVML,)}, "error", id="NVML differs"),
        param({"cuda_init": 100, "libcuda": (OLDER,), "module": UNREADABLE}, "error", id="NVML tells the module"),
        param({"cuda_init": 100, "libcuda": (OLDER,), "module": UNREADABLE, "nvml_init": 9}, "silent", id="no module"),
        param({"cuda_init": 100, "libcuda": (OWN, OLDER)}, "silent", id="the other version is hidden"),
        param({"cuda_init": 100, "libcuda": (OLDER._replace(kind="compat"),)}, "silent", id="cuda-compat may differ"),
        param({"cuda_init": 100}, "silent", id="libcuda's version is unknown"),
        param({"libcuda": (OLDER,)}, "silent", id="CUDA starts all the same"),
        param({"cuda_init": NOTHING}, "silent", id="no cuInit"),
        param({"cuda_init": UNREADABLE}, "undecided", id="cuInit unknown"),
        param({"libcuda": (STUB, OWN), "cuda_init": 34, "nvml_init": 18}, "under driver-stub", id="behind a stub"),
    ],
)
def test_mismatch(changes, expected):
    assert outcome("driver-mismatch", machine_with(**changes)) == expected


def test_mismatch_after_an_update_takes_a_reboot():
    found = finding("driver-mismatch", machine_with(module="570.86.10", libcuda=(OWN,), cuda_init=803, nvml_init=18))
    assert found.cause == "driver-mismatch"
    assert found.message == f"The kernel module is 570.86.10, but {OWN.path} is 580.95.05."
    assert labels(found) == ["kernel module", "cuInit", "nvmlInit"]
    assert (found.fix.commands, found.folded) == (REBOOT, ())


def test_mismatch_without_versions():
    found = finding("driver-mismatch", machine_with(module=UNREADABLE, cuda_init=803, nvml_init=NOTHING))
    assert "refuse the loaded kernel module" in found.message
    assert (found.evidence, found.fix.commands) == (("cuInit: returned 803 (test)",), REBOOT)


@pytest.mark.parametrize(
    ("changes", "words", "commands"),
    [
        param({}, "Reboot, which ends every job", REBOOT, id="Linux"),
        param({"os": "windows"}, "Reboot", ("Restart-Computer",), id="Windows"),
        param({"variant": "wsl2"}, "wsl --shutdown", (), id="WSL"),
        param({"container": "docker"}, "Reboot the host", (), id="a container"),
    ],
)
def test_how_to_reboot(changes, words, commands):
    fix = finding("driver-mismatch", machine_with(cuda_init=803, **changes)).fix
    assert words in fix.text
    assert fix.commands == commands


@pytest.mark.parametrize(
    ("changes", "commands"),
    [
        param({"libcuda": (STRAY, OWN), "cuda_init": 803}, ("unset LD_LIBRARY_PATH",), id="libcuda"),
        param({"nvml": (STRAY_NVML, OWN_NVML), "nvml_init": 18}, ("unset LD_LIBRARY_PATH",), id="NVML"),
        param({"libcuda": (STRAY, OWN, OLDER), "cuda_init": 803}, ("unset LD_LIBRARY_PATH",), id="a third copy"),
        param({"libcuda": (STRAY, UNNUMBERED), "cuda_init": 803, "module": UNREADABLE}, REBOOT, id="module unknown"),
        param({"libcuda": (STRAY, OLDER), "cuda_init": 803}, REBOOT, id="no copy fits the module"),
        param({"libcuda": (OLDER, OWN), "cuda_init": 803}, REBOOT, id="the stray copy is in the cache"),
        param(
            {"libcuda": (driver_file("/opt/lib/libcuda.so.1", number="580.95.05", via="LD_LIBRARY_PATH"), OLDER)}
            | {"cuda_init": 803},
            REBOOT,
            id="only the winner fits the module",
        ),
        param(
            {"libcuda": (STRAY, driver_file("/good/libcuda.so.1", number="580.95.05", via="LD_LIBRARY_PATH"))}
            | {"cuda_init": 803},
            ("export LD_LIBRARY_PATH=/good",),
            id="the fitting copy is on the path too",
        ),
    ],
)
def test_a_stray_copy_is_dropped_if_it_hides_the_modules_own(changes, commands):
    assert finding("driver-mismatch", machine_with(**changes)).fix.commands == commands


def without_module(**changes):
    """A machine with a GPU on its bus, and the driver's libraries on its disk."""
    facts = {"libcuda": (OWN,), "cuda_init": 100, "nvml_init": 9, "pci": (NVIDIA_CARD,), "kernel": "6.8.0-2"}
    return driverless(**facts | changes)


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(driverless(), "warning", id="no sign of a GPU"),
        param(driverless(pci=(NVIDIA_CARD,)), "error", id="a GPU on the bus"),
        param(driverless(module="580.95.05"), "error", id="a module without libraries"),
        param(driverless(libcuda=(OWN,), cuda_init=UNLOADABLE), "error", id="a damaged libcuda"),
        param(driverless(source="text"), "silent", id="a paste"),
        param(driverless(source="image"), "silent", id="an image"),
        param(without_module(), "error", id="libraries without a module"),
        param(without_module(pci=NOTHING), "warning", id="libraries without a module or a GPU"),
        param(without_module(nvml_init=NOTHING), "error", id="the module is not listed"),
        param(without_module(module=UNREADABLE), "error", id="NVML says that it is not loaded"),
        param(without_module(module=UNREADABLE, nvml_init=NOTHING), "undecided", id="nothing tells of the module"),
        param(without_module(module="580.95.05"), "silent", id="the module is loaded"),
        param(without_module(nvml_init=0), "silent", id="NVML starts"),
        param(without_module(cuda_init=999), "silent", id="another error"),
        param(without_module(os="windows"), "silent", id="Windows has no module"),
        param(without_module(variant="jetson"), "silent", id="Jetson has no module"),
        param(without_module(cuda_init=UNREADABLE), "undecided", id="cuInit unknown"),
        param(without_module(libcuda=NOTHING, cuda_init=0), "silent", id="CUDA starts from a place unknown to us"),
        param(without_module(container="docker"), "under gpu-not-passed", id="a container"),
        param(without_module(libcuda=(STUB, OWN)), "under driver-stub", id="behind a stub"),
        param(without_module(nvml_init=18), "under driver-mismatch", id="NVML refuses the module"),
        param(
            driverless(container="docker", variables={"NVIDIA_VISIBLE_DEVICES": "all"}),
            "under gpu-not-passed",
            id="a container that is meant for a GPU",
        ),
    ],
)
def test_missing(snapshot, expected):
    assert outcome("driver-missing", snapshot) == expected


@pytest.mark.parametrize(
    ("snapshot", "words"),
    [
        param(driverless(), "No NVIDIA driver is installed, and no NVIDIA GPU was found", id="nothing"),
        param(driverless(module="580.95.05"), "libcuda is not found, though", id="only the module"),
        param(driverless(nvml_init=0), "libcuda is not found", id="only NVML"),
        param(without_module(cuda_init=UNLOADABLE), "libcuda can't be loaded (file too short)", id="damaged"),
        param(without_module(), "module is not loaded, though this machine has an NVIDIA GPU.", id="no module"),
        param(without_module(cards=(gpu("Tesla T4"),)), "this machine has Tesla T4.", id="a named GPU"),
    ],
)
def test_missing_says_what_was_seen(snapshot, words):
    found = finding("driver-missing", snapshot)
    assert found.cause == "driver-missing"
    assert words in found.message


def test_missing_shows_where_libcuda_is():
    assert finding("driver-missing", without_module()).evidence == (f"libcuda: {OWN.path}",)
    assert finding("driver-missing", driverless()).evidence == ("libcuda: absent (test)",)


def test_a_machine_without_a_gpu_is_not_told_to_install_a_driver():
    fix = finding("driver-missing", driverless()).fix
    assert "give --driver and --gpu" in fix.text
    assert fix.commands == ()


def test_a_container_that_is_meant_for_a_gpu_counts_as_a_sign_of_one():
    snapshot = driverless(container="docker", variables={"NVIDIA_VISIBLE_DEVICES": "all"})
    (missing,) = finding("gpu-not-passed", snapshot).folded
    assert "though this machine has an NVIDIA GPU" in missing


def test_missing_says_why_it_is_undecided():
    snapshot = without_module(module=UNREADABLE, nvml_init=NOTHING)
    assert "whether the kernel module is loaded" in doubt("driver-missing", snapshot)


BUILT = {"module_kernels": ("6.8.0-1", "6.8.0-2")}
BLACKLIST = "sudo sh -c 'echo blacklist nouveau > /etc/modprobe.d/blacklist-nouveau.conf'"
INITRAMFS = (BLACKLIST, "sudo update-initramfs -u", "sudo reboot")
PASSED_THROUGH = NVIDIA_CARD._replace(driver="vfio-pci")
MODPROBE = ("sudo modprobe nvidia",)


@pytest.mark.parametrize(
    ("changes", "why", "advice", "commands"),
    [
        param({}, "GPU.", "distribution's NVIDIA driver", ("sudo ubuntu-drivers install", *REBOOT), id="Ubuntu"),
        param({"family": "debian"}, "GPU.", "distribution's NVIDIA driver", (), id="Debian"),
        param({"family": NOTHING}, "GPU.", "distribution's NVIDIA driver", (), id="a distribution of no known family"),
        param({"family": UNREADABLE}, "GPU.", "distribution's NVIDIA driver", (), id="distribution unknown"),
        param({"secure_boot": True, "family": "arch"}, "GPU.", "distribution's", (), id="Secure Boot and no module"),
        param(BUILT, "GPU.", "Load the module", MODPROBE, id="built and not loaded"),
        param(BUILT | {"kernel": UNREADABLE}, "GPU.", "Load the module", MODPROBE, id="kernel unknown"),
        param(BUILT | {"secure_boot": False, "nouveau": False}, "GPU.", "Load the module", MODPROBE, id="no obstacle"),
        param(BUILT | {"secure_boot": True}, "refuse unsigned modules.", "mokutil", (), id="Secure Boot"),
        param(
            {"module_kernels": ("6.8.0-1",)},
            "built for kernel 6.8.0-1, and 6.8.0-2 is running.",
            "headers",
            ("sudo dkms autoinstall", *MODPROBE),
            id="another kernel",
        ),
        param({"nouveau": True}, "nouveau holds the GPU.", "replaces nouveau", (), id="only nouveau"),
        param(BUILT | {"nouveau": True}, "nouveau holds the GPU.", "Blacklist", INITRAMFS, id="nouveau on Ubuntu"),
        param(BUILT | {"nouveau": True, "family": "debian"}, "GPU.", "Blacklist", INITRAMFS, id="nouveau on Debian"),
        param(
            BUILT | {"nouveau": True, "family": "rhel"},
            "nouveau holds the GPU.",
            "Blacklist",
            (BLACKLIST, "sudo dracut --force", *REBOOT),
            id="nouveau on RHEL",
        ),
        param({"pci": (NVIDIA_CARD, PASSED_THROUGH)}, "for a virtual machine.", "Unbind", (), id="vfio"),
        param({"libcuda": NOTHING, "module": "580.95.05"}, "GPU.", "libraries of driver 580.95.05", (), id="module"),
        param({"libcuda": NOTHING, "os": "windows"}, "GPU.", "driver in Windows.", (), id="Windows"),
        param({"libcuda": NOTHING, "variant": "wsl2"}, "GPU.", "in Windows, never inside WSL.", (), id="WSL"),
        param({"libcuda": NOTHING, "variant": "jetson"}, "GPU.", "nvidia-l4t-cuda", (), id="Jetson"),
    ],
)
def test_why_there_is_no_driver(changes, why, advice, commands):
    (found,) = result_of(without_module(**changes)).findings
    assert (found.id, found.severity, found.fix.commands) == ("driver-missing", "error", commands)
    assert found.message.endswith(why)
    assert advice in found.fix.text


@pytest.mark.parametrize("code", [0, -1, 34, 35, 100, 102, 214, 802, 803, 804])
def test_a_code_of_cuda_that_names_its_cause_is_no_bad_state(code):
    assert outcome("driver-state", machine_with(cuda_init=code)) == "silent"


@pytest.mark.parametrize("code", [0, 3, 4, 8, 9, 11, 12, 13, 14, 15, 16, 17, 18])
def test_a_code_of_nvml_that_names_its_cause_is_no_bad_state(code):
    assert outcome("driver-state", machine_with(nvml_init=code)) == "silent"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({"cuda_init": 999}, "error", id="CUDA fails"),
        param({"nvml_init": 999}, "warning", id="only NVML fails"),
        param({"nvml_init": 999, "cuda_init": 35}, "error", id="NVML fails and CUDA does not start"),
        param({"nvml_init": HUNG}, "error", id="NVML hangs"),
        param({"nvml_init": 999, "variant": "wsl2"}, "silent", id="WSL has only part of NVML"),
        param({"nvml_init": HUNG, "variant": "wsl2"}, "error", id="NVML hangs under WSL"),
        param({"nvml_init": NOTHING, "variant": "jetson"}, "silent", id="Jetson without NVML"),
        param({"cuda_init": UNLOADABLE._replace(code=999)}, "silent", id="libcuda is not loaded at all"),
        param({"cuda_init": NOTHING}, "silent", id="no cuInit"),
        param({"cuda_init": UNREADABLE}, "undecided", id="cuInit unknown"),
        param({"cuda_init": UNREADABLE, "nvml_init": 999}, "error", id="cuInit unknown and NVML fails"),
        param({"cuda_init": 999, "libcuda": (STUB, OWN)}, "under driver-stub", id="a stub"),
        param({"cuda_init": 999, "nvml_init": 18}, "under driver-mismatch", id="a mismatch"),
        param({"cuda_init": 999, "nvml_init": 15}, "under gpu-lost", id="a lost GPU"),
        param({"cuda_init": 999, "cards": (gpu(ecc_errors=2),)}, "under ecc-errors", id="bad memory"),
        param(
            {"cuda_init": 999, "nodes": (DeviceNode(path="/dev/nvidia0", usable=False),)},
            "under gpu-forbidden",
            id="a closed device",
        ),
    ],
)
def test_state(changes, expected):
    assert outcome("driver-state", machine_with(**changes)) == expected


@pytest.mark.parametrize(
    ("changes", "words", "label", "commands"),
    [
        param({"cuda_init": 999}, "cuInit returns 999", "cuInit", RELOAD, id="CUDA fails"),
        param({"cuda_init": 999, "nvml_init": 998}, "cuInit returns 999", "cuInit", RELOAD, id="both fail"),
        param({"cuda_init": HUNG}, "hangs in cuInit or after it (no answer in 10 s)", "cuInit", REBOOT, id="a hang"),
        param({"cuda_init": CRASHED}, "crashes in cuInit or after it (SIGSEGV)", "cuInit", REBOOT, id="a crash"),
        param({"nvml_init": 999}, "nvmlInit returns 999", "nvmlInit", REBOOT, id="NVML fails"),
        param({"cuda_init": 3, "os": "windows"}, "returns 3", "cuInit", ("Restart-Computer",), id="Windows"),
        param({"cuda_init": 3, "variant": "jetson"}, "returns 3", "cuInit", REBOOT, id="Jetson"),
        param({"cuda_init": 3, "container": "docker"}, "returns 3", "cuInit", (), id="a container"),
    ],
)
def test_state_is_cured_by_a_reload_or_a_reboot(changes, words, label, commands):
    found = finding("driver-state", machine_with(**changes))
    assert (found.cause, labels(found), found.fix.commands) == ("driver-state", [label], commands)
    assert words in found.message


def test_a_reboot_is_the_alternative_to_a_reload():
    fix = finding("driver-state", machine_with(cuda_init=999)).fix
    (alternative,) = fix.alternatives
    assert "reload the driver's CUDA module" in fix.text
    assert alternative.startswith("Reboot")


WAITING = (gpu(fabric="ready"), gpu(fabric="not-started"))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({"cuda_init": 802}, "error", id="CUDA says so"),
        param({"cuda_init": 100, "cards": WAITING}, "error", id="NVML says so"),
        param({"cuda_init": 0, "cards": WAITING}, "silent", id="CUDA starts all the same"),
        param({"cuda_init": 100, "cards": (gpu(fabric="ready"), gpu())}, "silent", id="the fabric is up"),
        param({"cuda_init": NOTHING, "cards": WAITING}, "silent", id="no cuInit"),
        param({"cuda_init": UNREADABLE}, "undecided", id="cuInit unknown"),
        param({"cuda_init": 803, "cards": WAITING}, "under driver-mismatch", id="a mismatch"),
        param({"cuda_init": HUNG, "cards": WAITING}, "under driver-state", id="a hang"),
    ],
)
def test_fabric(changes, expected):
    assert outcome("fabric-manager", machine_with(**changes)) == expected


SWITCHED = (NVIDIA_CARD, PciDevice(kind="nvswitch", device="22a3"))


def test_fabric_manager_is_started():
    found = finding("fabric-manager", machine_with(cuda_init=802, pci=SWITCHED))
    assert (found.cause, found.evidence) == ("fabric-manager", ("cuInit: returned 802 (test)",))
    assert "the fabric manager is not running" in found.message
    assert found.fix.text.endswith("exactly the driver's version, 580.95.05.")
    assert found.fix.commands == ("sudo systemctl enable --now nvidia-fabricmanager",)


def test_a_container_cannot_start_the_fabric_manager():
    snapshot = machine_with(cuda_init=802, pci=SWITCHED, container="docker", driver=UNREADABLE)
    fix = finding("fabric-manager", snapshot).fix
    assert fix.text.endswith("exactly the driver's version.")
    assert fix.commands == ()


@pytest.mark.parametrize(
    ("changes", "cause", "words", "has_command"),
    [
        param({"gpus": ["8.9"]}, "driver-state", "needs no fabric manager", False, id="RTX 4090"),
        param({}, "fabric-manager", "If the server has NVSwitches", False, id="A100, and no switch in sight"),
        param({"awaits_attestation": True, "pci": SWITCHED}, "driver-state", "attestation", False, id="confidential"),
        param({"awaits_attestation": False, "pci": SWITCHED}, "fabric-manager", "Start", True, id="attested"),
        param({"cards": (gpu("B200", "10.0", fabric="in-progress"),)}, "fabric-manager", "nvlsm", True, id="B200"),
        param({"cards": (gpu("GB200", "10.0", fabric="failed"),)}, "fabric-manager", "rack", False, id="GB200"),
        param({"cards": WAITING, "pci": (NVIDIA_CARD,)}, "fabric-manager", "on the host", False, id="a guest"),
    ],
)
def test_802_blames_the_local_fabric_manager_only_where_there_is_one(changes, cause, words, has_command):
    found = finding("fabric-manager", machine_with(cuda_init=802, **changes))
    assert (found.cause, bool(found.fix.commands)) == (cause, has_command)
    assert words in found.fix.text


@pytest.mark.parametrize(("code", "is_mps"), [(801, False), (805, True), (807, True), (809, True), (810, False)])
def test_a_failure_of_mps_takes_no_reload(code, is_mps):
    found = finding("driver-state", machine_with(cuda_init=code))
    assert ("Multi-Process Service" in found.message) is is_mps
    assert found.fix.commands == (() if is_mps else RELOAD)


CONTROL, UVM = DeviceNode(path="/dev/nvidiactl", usable=True), DeviceNode(path="/dev/nvidia-uvm", usable=True)
LOAD_UVM = ("sudo nvidia-modprobe -u -c=0",)


@pytest.mark.parametrize(
    ("changes", "loaded", "has_tool", "commands"),
    [
        param({"nodes": (CONTROL,)}, False, True, LOAD_UVM, id="neither module nor node"),
        param({"nodes": (CONTROL,)}, True, True, LOAD_UVM, id="no node"),
        param({"nodes": (CONTROL, UVM)}, False, True, LOAD_UVM, id="no module"),
        param({"nodes": (CONTROL,)}, False, False, ("sudo modprobe nvidia_uvm",), id="no nvidia-modprobe"),
        param({"nodes": (CONTROL,), "container": "docker"}, True, True, (), id="a container"),
        param({"nodes": (CONTROL, UVM)}, True, True, RELOAD, id="both are there"),
    ],
)
def test_uvm_is_loaded_if_it_is_missing(changes, loaded, has_tool, commands):
    kernel = Kernel(uvm_is_loaded=known(loaded), has_nvidia_modprobe=known(has_tool))
    assert (
        finding("driver-state", machine_with(cuda_init=999, **changes)._replace(kernel=kernel)).fix.commands == commands
    )


def test_uvm_is_not_missed_while_cuda_starts():
    assert result_of(machine_with(nodes=(CONTROL,))._replace(kernel=Kernel(uvm_is_loaded=known(False)))).findings == ()
