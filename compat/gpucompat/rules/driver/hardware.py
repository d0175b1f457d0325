"""Faults of the card, which no change of versions will cure."""

from gpucompat.model import status
from gpucompat.model.host import Driver, Gpu
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import Administer
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver.health import reboot
from gpucompat.rules.subjects import each_gpu, the_driver


class _Fault(NamedTuple):
    what: str
    fix: str
    cause: str = "hardware"


# What nvml.h says of each code.
_FAULTS = {
    status.NVML_INSUFFICIENT_POWER: _Fault(
        "lacks power: its power cables are not properly attached", "Switch the machine off, and check those cables."
    ),
    status.NVML_IRQ_ISSUE: _Fault(
        "has a fault with its interrupts", "Read dmesg. Reseat the card, and look for a newer BIOS."
    ),
    status.NVML_CORRUPTED_INFOROM: _Fault("has a corrupted infoROM", "Ask the card's vendor to repair or replace it."),
    status.NVML_RESET_REQUIRED: _Fault(
        "must be reset before it is used again", "Stop its jobs and reset it, or reboot.", cause="driver-state"
    ),
}


def _index_of(gpu: Gpu, case: Case) -> int:
    """Cards that have not told their UUID may be equal in every field."""
    return next(index for index, other in enumerate(case.snapshot.all_gpus()) if other is gpu)


def _named(gpu: Gpu, case: Case) -> str:
    name = gpu.name.get()
    return f"GPU {_index_of(gpu, case)} ({name})" if name else f"GPU {_index_of(gpu, case)}"


def _reset(text: str, gpu: Gpu, case: Case) -> Administer:
    from_outside = case.in_container or case.is_wsl
    return Administer(text, ("reset-gpus",), from_outside=from_outside, gpu=_index_of(gpu, case))


def _observed_gpus(case: Case) -> list[tuple[str, Gpu]]:
    """Only NVML knows a card's health."""
    return each_gpu(case) if case.driver.nvml_works() else []


@rule("gpu-lost", "hardware", the_driver, question="whether every GPU still answers")
def gpu_lost(driver: Driver, case: Case) -> Verdict:
    """A GPU has fallen off the bus, or fails with an uncorrectable error as CUDA starts."""
    lost = [name for name, gpu in each_gpu(case) if gpu.lost]
    fix = "Power-cycle the machine. If it comes back, check the card's power, cooling and seating."
    if lost or driver.nvml_said(status.NVML_GPU_IS_LOST):
        message = f"{listing(lost) or 'A GPU'} no longer answers: it has fallen off the bus."
        return Fail(message, {"NVML": "GPU is lost"}, fix)
    if driver.cuda_said(status.CUDA_ECC_UNCORRECTABLE):
        return Fail("CUDA can't start: a GPU has an uncorrectable ECC error.", {"cuInit": driver.cuda_init}, fix)
    driver.nvml_init.need()
    return Pass({"nvmlInit": driver.nvml_init})


def _cards_or_driver(case: Case) -> list[tuple[str, Gpu | None]]:
    """If one card keeps NVML from starting, it does not say which."""
    return [("driver", None)] if case.driver.nvml_said(*status.NVML_CARD_FAULTS) else [*_observed_gpus(case)]


@rule(
    "gpu-error",
    "hardware",
    _cards_or_driver,
    caused_by=["ecc-errors"],
    question="whether the driver reports an error for {}",
)
def gpu_error(gpu: Gpu | None, case: Case) -> Verdict:
    """NVML answers for a GPU with an error, or the driver asks that it be reset or drained.

    nvidia-smi shows "ERR!", or "Unable to determine the device handle".
    """
    if gpu is None:
        fault = _FAULTS[case.driver.nvml_init.need().code]
        return Fail(f"A GPU {fault.what}.", {"nvmlInit": case.driver.nvml_init}, fault.fix, cause=fault.cause)
    if gpu.recovery.get() not in (None, "none"):
        return _recovery(gpu, case)
    if gpu.refusal is None:
        return Pass()
    evidence: Evidence = {"NVML": f"error {gpu.refusal}"}
    if gpu.refusal in _FAULTS:
        fault = _FAULTS[gpu.refusal]
        remedies = [_reset(fault.fix, gpu, case)] if gpu.refusal == status.NVML_RESET_REQUIRED else []
        return Fail(f"{_named(gpu, case)} {fault.what}.", evidence, fault.fix, remedies, cause=fault.cause)
    fix = "Look for an Xid in dmesg, and reboot. If it comes back, suspect the card."
    if case.in_container:
        fix = (
            "Restart the container, which may have lost its access to the device. If that fails, read the host's dmesg."
        )
    # WSL and Jetson have only part of NVML.
    severity = error_unless(case.variant is not None and case.driver.works())
    message = f"{_named(gpu, case)} answers NVML with error {gpu.refusal}, which names no cause."
    return Fail(message, evidence, fix, severity=severity, cause="driver-state")


def _recovery(gpu: Gpu, case: Case) -> Fail:
    action = gpu.recovery.need()
    message = f"{_named(gpu, case)} has had a fault, and the driver asks for this recovery: {action}."
    evidence: Evidence = {"recovery action": gpu.recovery}
    if action == "drain":
        fix = "Stop the jobs that use it together with other GPUs, and run doctor again."
        return Fail(message, evidence, fix, cause="driver-state")
    if action == "recover IMEX":
        return Fail(message, evidence, "Have the IMEX domain of this node restarted.", cause="driver-state")
    remedy = reboot(case) if action == "reboot" else _reset("Stop its jobs and reset it.", gpu, case)
    return Fail(message, evidence, remedy.text, [remedy], cause="driver-state")


@rule("ecc-errors", "hardware", _observed_gpus, question="whether there are memory errors on {}")
def ecc_errors(gpu: Gpu, case: Case) -> Verdict:
    """The GPU's memory has had uncorrectable errors since the driver loaded, or bad rows wait to be remapped."""
    errors, remap = gpu.ecc_errors.get(), gpu.remap.get()
    if not errors and remap in (None, "none"):
        gpu.ecc_errors.need()
        return Pass({"uncorrectable ECC errors": gpu.ecc_errors})
    facts = {"uncorrectable ECC errors": gpu.ecc_errors, "row remapping": gpu.remap}
    evidence: Evidence = {label: fact for label, fact in facts.items() if fact.get()}
    if remap == "failed":
        return Fail(f"{_named(gpu, case)} could not remap its bad memory rows.", evidence, "Have the card replaced.")
    seen = f"has had {errors} uncorrectable memory errors" if errors else "has bad memory rows that wait to be remapped"
    reset = _reset("Stop its jobs and reset it. If errors come back, have it replaced.", gpu, case)
    return Fail(f"{_named(gpu, case)} {seen}. That is the card, not the software.", evidence, reset.text, [reset])


@rule("gpu-throttled", "hardware", _observed_gpus, question="whether heat or power slows down {}")
def gpu_throttled(gpu: Gpu, case: Case) -> Verdict:
    """The GPU's own protection is slowing it down, for heat or for power.

    Reaching the configured power cap under load is normal, and is not reported.
    """
    reasons = listing(reason for reason in gpu.throttle.need() if reason not in ("power cap", "heat"))
    if not reasons:
        return Pass({"throttling": gpu.throttle})
    message = f"{gpu.label()} is slowed down by {reasons}."
    return Fail(message, {"throttling": reasons}, "Check its cooling and its power supply.", severity="warning")


@rule("pcie-narrow", "hardware", _observed_gpus, question="whether the PCIe link of {} has all its lanes")
def pcie_narrow(gpu: Gpu, case: Case) -> Verdict:
    """The GPU's PCIe link has at most a quarter of its lanes.

    A link's generation drops when it is idle, and half the lanes are usual on desktop boards; neither is reported.
    """
    width, most = gpu.pcie_width.need(), gpu.pcie_max_width.need()
    if width == 0 or 4 * width > most:
        return Pass({"lanes": gpu.pcie_width})
    message = f"{gpu.label()} runs on {width} of its {most} PCIe lanes, which slows transfers."
    fix = "If that is not intended, reseat it or use another slot."
    return Fail(message, {"lanes": gpu.pcie_width}, fix, severity="note")
