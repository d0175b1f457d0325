"""Faults of the card, which no change of versions will cure."""

from gpucompat.model import status
from gpucompat.model.host import Driver, Gpu
from gpucompat.model.remedies import Administer
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.subjects import each_gpu, the_driver


def _observed_gpus(case: Case) -> list[tuple[str, Gpu]]:
    """Only NVML knows a card's health."""
    return each_gpu(case) if case.driver.nvml_works() else []


@rule("gpu-lost", "hardware", the_driver)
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


@rule("ecc-errors", "hardware", _observed_gpus)
def ecc_errors(gpu: Gpu, case: Case) -> Verdict:
    """The GPU's memory has had uncorrectable errors since the driver loaded, or bad rows wait to be remapped."""
    errors, remap = gpu.ecc_errors.get(), gpu.remap.get()
    if not errors and remap in (None, "none"):
        gpu.ecc_errors.need()
        return Pass({"uncorrectable ECC errors": gpu.ecc_errors})
    facts = {"uncorrectable ECC errors": gpu.ecc_errors, "row remapping": gpu.remap}
    evidence: Evidence = {label: fact for label, fact in facts.items() if fact.get()}
    if remap == "failed":
        return Fail(f"{gpu.label()} could not remap its bad memory rows.", evidence, "Have the card replaced.")
    seen = f"has had {errors} uncorrectable memory errors" if errors else "has bad memory rows that wait to be remapped"
    reset = Administer("Stop its jobs and reset it. If errors come back, have it replaced.", ("reset-gpus",))
    return Fail(f"{gpu.label()} {seen}. That is the card, not the software.", evidence, reset.text, [reset])


@rule("gpu-throttled", "hardware", _observed_gpus)
def gpu_throttled(gpu: Gpu, case: Case) -> Verdict:
    """The GPU's own protection is slowing it down, for heat or for power.

    Reaching the configured power cap under load is normal, and is not reported.
    """
    reasons = listing(reason for reason in gpu.throttle.need() if reason not in ("power cap", "heat"))
    if not reasons:
        return Pass({"throttling": gpu.throttle})
    message = f"{gpu.label()} is slowed down by {reasons}."
    return Fail(message, {"throttling": reasons}, "Check its cooling and its power supply.", severity="warning")


@rule("pcie-narrow", "hardware", _observed_gpus)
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
