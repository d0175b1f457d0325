"""There is a GPU, and this process may not use it."""

from gpucompat.model import status
from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.host import DeviceNode, Driver
from gpucompat.model.limits import Allocator
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import Administer, JoinGroup, Unset
from gpucompat.model.visible_devices import Selection, select
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.subjects import the_driver

_WRONG_DRIVER = ["wsl1", "wsl-linux-driver", "driver-stub", "driver-mismatch"]
_LEAVE_IT_TO_SLURM = "Slurm sets it to this job's GPUs: take your own setting out of the job's script and your profile."
_PASS_IT_IN = {
    "apptainer": "Start the container with --nv.",
    "podman": "Start the container with --device nvidia.com/gpu=all.",
    "kubernetes": "Give the pod a nvidia.com/gpu limit, and the nvidia runtime class if the cluster needs one.",
}


@rule(
    "gpu-not-passed",
    "gpu-not-visible",
    the_driver,
    caused_by=[*_WRONG_DRIVER, "gpu-not-allocated"],
    question="whether this container was given the GPU",
)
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


@rule(
    "gpu-forbidden",
    "gpu-not-visible",
    the_driver,
    caused_by=[*_WRONG_DRIVER, "gpu-not-passed", "driver-missing", "gpu-not-allocated"],
    question="whether this user may use the GPU",
)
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


def _selection(value: str, case: Case) -> Selection:
    """Only NVML's list is of all the GPUs."""
    uuids = [gpu.uuid for gpu in case.snapshot.all_gpus()]
    return select(value, uuids if uuids and case.driver.nvml_works() else None)


def _hides_all(value: str, case: Case) -> bool:
    if case.driver.works():
        # CUDA has found a GPU, whatever we make of a repeat or of NVML's list.
        unchecked = select(value, None)
        return not (unchecked.kept or unchecked.repeated)
    return not _selection(value, case).kept


def _is_from_slurm(case: Case) -> bool:
    return case.snapshot.limits is not None and case.snapshot.limits.gpus_allocated


def _hidden_by_variable(value: str, case: Case) -> Fail:
    evidence: Evidence = {"cuInit": case.driver.cuda_init}
    message = f"CUDA_VISIBLE_DEVICES is {value!r}, which leaves CUDA no GPU."
    repeated = _selection(value, case).repeated
    if repeated:
        message = f"CUDA_VISIBLE_DEVICES is {value!r}, which names GPU {repeated} twice and so leaves CUDA no GPU."
    if _is_from_slurm(case):
        # Without the variable, a job may take the GPUs of other jobs.
        return Fail(message, evidence, _LEAVE_IT_TO_SLURM)
    fix = "Name each GPU once, or unset it." if repeated else "Unset it, or name a GPU that exists."
    return Fail(message, evidence, fix, [Unset("CUDA_VISIBLE_DEVICES")])


def _hidden_from_named_gpus(case: Case) -> Verdict:
    """The variable may be meant for this machine alone, as on a login node, so this only warns."""
    value = case.host.variable("CUDA_VISIBLE_DEVICES")
    if value is None or not case.policy.gpus or select(value, None).kept:
        raise NotApplicable
    message = f"CUDA_VISIBLE_DEVICES is {value!r}, which would leave CUDA no GPU there."
    return Fail(message, {}, "Unset it.", [Unset("CUDA_VISIBLE_DEVICES")], severity="warning")


@rule(
    "gpu-hidden",
    "gpu-not-visible",
    the_driver,
    caused_by=[
        *_WRONG_DRIVER,
        "gpu-not-passed",
        "driver-missing",
        "gpu-forbidden",
        "gpu-lost",
        "gpu-error",
        "module-flavour",
        "gpu-not-allocated",
        "driver-unfit-for-gpu",
    ],
    question="whether CUDA sees a GPU",
)
def gpu_hidden(driver: Driver, case: Case) -> Verdict:
    """The driver works, but CUDA sees no GPU.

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
    if value is not None and (sees_none or (gpus and _hides_all(value, case))):
        return _hidden_by_variable(value, case)
    if not sees_none:
        return Pass(evidence)
    if gpus and all(gpu.mig_instances.get() == 0 for gpu in gpus):
        remedy = Administer("Create a MIG instance, or turn MIG off.", ("turn-mig-off",))
        return Fail("MIG is on and no instance exists, so CUDA has no GPU.", evidence, remedy.text, [remedy])
    fix = "See whether this job was given a GPU, and read dmesg."
    if case.driver_os == "windows":
        fix = "Update the driver in Windows."
    return Fail("The driver is installed, but CUDA sees no GPU.", evidence, fix)


@rule(
    "gpu-list-cut",
    "gpu-not-visible",
    the_driver,
    caused_by=["gpu-hidden"],
    question="whether each entry of CUDA_VISIBLE_DEVICES names a GPU",
)
def gpu_list_cut(driver: Driver, case: Case) -> Verdict:
    """An entry of CUDA_VISIBLE_DEVICES names no GPU, so CUDA silently ignores it and all that follow.

    It is a warning if that loses a GPU, and a note if the list is merely longer than this machine's.
    """
    value = case.host.variable("CUDA_VISIBLE_DEVICES")
    if value is None or case.knowledge.is_partial or not driver.works():
        raise NotApplicable
    selection = _selection(value, case)
    if not selection.kept or driver.cuda_devices.otherwise(0) > len(selection.kept):
        raise NotApplicable
    ignored = [entry for entry in selection.dropped if entry]
    # -1 is the documented way to end the list on purpose.
    if not ignored or ignored[0] == "-1":
        return Pass()
    message = (
        f"CUDA_VISIBLE_DEVICES is {value!r}. {selection.dropped[0]!r} names no GPU here, so CUDA stops there and "
        f"uses only {listing(selection.kept)}."
    )
    loses_a_gpu = any(entry not in selection.kept and _selection(entry, case).kept for entry in ignored)
    fix = _LEAVE_IT_TO_SLURM if _is_from_slurm(case) else "Correct that entry, or take it out."
    return Fail(message, {}, fix, severity="warning" if loses_a_gpu else "note")


class _NoGpu(NamedTuple):
    message: str
    fix: str


_NO_GPU: dict[Allocator, _NoGpu] = {
    "slurm": _NoGpu(
        message="This machine of a Slurm cluster has no GPU, as is usual for a login node.",
        fix="Run this in a job: `srun --gres=gpu:1 gpucompat doctor`. Or check from here, with --driver and --gpu.",
    ),
    "slurm-job": _NoGpu(
        message="Slurm has given this job no GPU on this machine.",
        fix=(
            "Ask for one with --gres=gpu:1, in a partition that has GPUs (`sinfo -o '%P %G'`). After salloc, start "
            "programs with srun."
        ),
    ),
    "colab": _NoGpu(
        message="This Colab runtime has no GPU.",
        fix="Choose a GPU under Runtime > Change runtime type. That starts a new session.",
    ),
    "kaggle": _NoGpu(
        message="This Kaggle session has no GPU.",
        fix="Choose a GPU as the Accelerator in the notebook's settings. That starts a new session.",
    ),
}
_SAY_NO_GPU = ("driver-missing", "gpu-not-passed", "gpu-forbidden", "gpu-hidden")


def _is_kept_from_gpus(allocator: Allocator, case: Case) -> bool:
    """Whether it is the allocator's doing that there is no GPU, and no fault of the driver."""
    driver = case.driver
    is_driven = driver.module.get() or driver.nvml_works()
    if allocator == "slurm-job" and is_driven and driver.cuda_said(status.CUDA_NO_DEVICE):
        return True
    # Some clusters hand out whole nodes and say nothing of GPUs, so a GPU in sight leaves the driver to blame.
    has_a_node = any(node.path.removeprefix("/dev/nvidia").isdigit() for node in case.host.nodes.otherwise(()))
    return not (case.device_evident() or has_a_node)


@rule(
    "gpu-not-allocated",
    "gpu-not-visible",
    the_driver,
    caused_by=[*_WRONG_DRIVER, "driver-unfit-for-gpu"],
    question="whether this job was given a GPU",
)
def gpu_not_allocated(driver: Driver, case: Case) -> Verdict:
    """There is no GPU because Slurm, Colab or Kaggle has not given this job one.

    It replaces the finding of a missing driver or a hidden GPU, with the same severity.
    """
    limits = case.snapshot.limits
    if limits is None or not limits.allocator or driver.assumed:
        raise NotApplicable
    earlier = [one.verdict for one in case.earlier if one.rule.id in _SAY_NO_GPU]
    severities = [verdict.severity for verdict in earlier if isinstance(verdict, Fail)]
    if not severities or limits.gpus_allocated or not _is_kept_from_gpus(limits.allocator, case):
        return Pass()
    no_gpu = _NO_GPU[limits.allocator]
    return Fail(no_gpu.message, {}, no_gpu.fix, severity=error_unless("error" not in severities))
