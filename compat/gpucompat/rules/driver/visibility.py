"""There is a GPU, and this process may not use it."""

from gpucompat.model import status
from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.host import DeviceNode, Driver
from gpucompat.model.remedies import Administer, JoinGroup, Unset
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.subjects import the_driver

_WRONG_DRIVER = ["wsl1", "wsl-linux-driver", "driver-stub", "driver-mismatch"]
_PASS_IT_IN = {
    "apptainer": "Start the container with --nv.",
    "podman": "Start the container with --device nvidia.com/gpu=all.",
    "kubernetes": "Give the pod a nvidia.com/gpu limit, and the nvidia runtime class if the cluster needs one.",
}


@rule("gpu-not-passed", "gpu-not-visible", the_driver, caused_by=_WRONG_DRIVER)
def gpu_not_passed(driver: Driver, case: Case) -> Verdict:
    """This container was started without the GPU, or without the driver's compute libraries."""
    engine = case.host.container.need()
    if driver.assumed or case.knowledge.is_partial:
        raise NotApplicable
    if not (case.gpu_container() or case.device_evident() or driver.module.get()):
        raise NotApplicable
    lacks_libcuda = isinstance(driver.libcuda, Absent)
    lacks_devices = (
        not lacks_libcuda and driver.cuda_init.need().returned(status.CUDA_NO_DEVICE) and not driver.nvml_works()
    )
    if driver.works() or not (lacks_libcuda or lacks_devices):
        return Pass({"cuInit": driver.cuda_init})
    evidence: Evidence = {
        "container": case.host.container,
        "NVIDIA_VISIBLE_DEVICES": case.host.variable("NVIDIA_VISIBLE_DEVICES") or "not set",
    }
    if driver.nvml_works():
        message = "This container has nvidia-smi's library but not libcuda: its driver capabilities lack `compute`."
        return Fail(message, evidence, "Start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility.")
    how = _PASS_IT_IN.get(engine, "Start the container with --gpus all.")
    fix = f"{how} The host needs the driver and NVIDIA's container toolkit."
    return Fail("No GPU is passed into this container.", evidence, fix)


def _closed_nodes(closed: list[DeviceNode]) -> Fail:
    message = f"This user may not open {listing(node.path for node in closed)}."
    evidence: Evidence = {node.path: f"{node.mode} {node.group}" for node in closed}
    group = next((node.group for node in closed if _group_may_use(node)), "root")
    if group == "root":
        return Fail(message, evidence, "Ask the administrator for access to them.")
    return Fail(message, evidence, "Join the group that owns them.", [JoinGroup(group)])


def _group_may_use(node: DeviceNode) -> bool:
    # The mode is as ls shows it, "crw-rw----". A group that has only a number can't be joined.
    return node.mode[4:6] == "rw" and node.group.isidentifier()


@rule("gpu-forbidden", "gpu-not-visible", the_driver, caused_by=[*_WRONG_DRIVER, "gpu-not-passed", "driver-missing"])
def gpu_forbidden(driver: Driver, case: Case) -> Verdict:
    """This user may not open the GPU's device nodes, or the GPU refuses all programs."""
    gpus = case.snapshot.all_gpus()
    if gpus and all(gpu.compute_mode.get() == "prohibited" for gpu in gpus):
        remedy = Administer("Set the compute mode back to the default.", ("allow-compute",))
        message = "The GPU's compute mode is Prohibited."
        return Fail(message, {"compute mode": gpus[0].compute_mode}, remedy.text, [remedy])
    evidence: Evidence = {"cuInit": driver.cuda_init}
    if driver.cuda_init.need().returned(status.SUCCESS):
        return Pass(evidence)
    if closed := [node for node in case.host.nodes.otherwise(()) if not node.usable]:
        return _closed_nodes(closed)
    fix = "Check the job's device cgroup, and nvidia-smi -q."
    if driver.cuda_said(status.CUDA_NOT_LICENSED):
        return Fail("The virtual GPU has no licence.", evidence, fix)
    if driver.nvml_said(status.NVML_NO_PERMISSION, status.NVML_BLOCKED):
        return Fail("The system denies this process the GPU.", evidence, fix)
    return Pass(evidence)


def _hides_all(value: str, count: int | None) -> bool:
    """CUDA keeps the entries before the first one that is not valid, so the first entry decides."""
    first = value.split(",")[0].strip()
    if first.isascii() and first.isdigit():
        # Python refuses to convert thousands of digits, and nine are beyond any count.
        return count is not None and int(first[:9]) >= count
    return not first.startswith(("GPU-", "MIG-")) and not first[:1].isdigit()


def _hidden_from_named_gpus(case: Case) -> Verdict:
    """The variable may be meant for this machine alone, as on a login node, so this only warns."""
    value = case.host.variable("CUDA_VISIBLE_DEVICES")
    if value is None or not case.policy.gpus or not _hides_all(value, None):
        raise NotApplicable
    message = f"CUDA_VISIBLE_DEVICES is {value!r}, which would leave CUDA no GPU there."
    return Fail(message, {}, "Unset it.", [Unset("CUDA_VISIBLE_DEVICES")], severity="warning")


@rule(
    "gpu-hidden",
    "gpu-not-visible",
    the_driver,
    caused_by=[*_WRONG_DRIVER, "gpu-not-passed", "driver-missing", "gpu-forbidden", "gpu-lost"],
)
def gpu_hidden(driver: Driver, case: Case) -> Verdict:
    """The driver works, and shows CUDA no GPU.

    CUDA_VISIBLE_DEVICES hides them, MIG is on with no instance, or the driver has found none.
    """
    if case.knowledge.is_partial:
        raise NotApplicable
    if driver.assumed:
        return _hidden_from_named_gpus(case)
    sees_none = driver.cuda_init.need().returned(status.CUDA_NO_DEVICE) or driver.cuda_devices.get() == 0
    module_is_loaded = driver.nvml_works() or driver.module.get() or driver.works()
    if not (module_is_loaded or case.variant or case.os == "windows"):
        raise NotApplicable
    gpus, value = case.snapshot.all_gpus(), case.host.variable("CUDA_VISIBLE_DEVICES")
    evidence: Evidence = {"cuInit": driver.cuda_init}
    # Only NVML's count is of all the GPUs, and once CUDA has started, the index was valid.
    count = len(gpus) if driver.nvml_works() and not driver.works() else None
    if value is not None and (sees_none or (gpus and _hides_all(value, count))):
        message = f"CUDA_VISIBLE_DEVICES is {value!r}, which leaves CUDA no GPU."
        return Fail(message, evidence, "Unset it, or name a GPU that exists.", [Unset("CUDA_VISIBLE_DEVICES")])
    if not sees_none:
        return Pass(evidence)
    if gpus and all(gpu.mig_instances.get() == 0 for gpu in gpus):
        remedy = Administer("Create a MIG instance, or turn MIG off.", ("turn-mig-off",))
        return Fail("MIG is on and no instance exists, so CUDA has no GPU.", evidence, remedy.text, [remedy])
    fix = "See whether this job was given a GPU, and read dmesg."
    if case.driver_os == "windows":
        fix = "Update the driver in Windows."
    return Fail("The driver is there, and shows CUDA no GPU.", evidence, fix)
