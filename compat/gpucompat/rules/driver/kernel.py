"""Is the kernel module the right one, will the next kernel have it, and what has it logged?"""

from typing import Literal

from gpucompat.model import status
from gpucompat.model.facts import NotApplicable
from gpucompat.model.kernel import Kernel, Xid
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import Remedy, UpgradeDriver
from gpucompat.model.result import Severity
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver import flavour, obstacles

Blame = Literal["program", "driver", "card", "unknown"]
_BLAME_OF_SYMPTOM: dict[str, Blame] = {
    "xid-program": "program",
    "xid-firmware": "driver",
    "ecc": "card",
    "gpu-lost": "card",
}
# 45 is the clean-up after a killed program, and 154 only names the recovery from another Xid.
_AFTERMATH = (45, 154)
# 63 is the routine retiring of a memory row. NVML tells whether that still waits for a reset.
_ROUTINE = (63,)


def _the_kernel(case: Case) -> list[tuple[str, Kernel]]:
    """Nothing that was seen of this machine's module holds for a named driver."""
    kernel = case.snapshot.kernel
    return [("driver", kernel)] if kernel and not case.driver.assumed else []


@rule(
    "module-flavour",
    "driver-missing",
    _the_kernel,
    caused_by=["driver-unfit-for-gpu"],
    question="whether the kernel module, open or proprietary, suits the GPU",
)
def module_flavour(kernel: Kernel, case: Case) -> Verdict:
    """The kernel module is the open one where this GPU needs the proprietary one, or the reverse.

    Blackwell and Grace Hopper need the open module. Maxwell, Pascal and Volta need the proprietary one. nvidia-smi says
    "No devices were found", or the module does not load.
    """
    installed = kernel.flavour.get()
    if installed is None:
        raise NotApplicable
    gpus = case.snapshot.all_gpus()
    unfit = [gpu for gpu in gpus if flavour.needed_by(gpu, case) not in (None, installed)]
    evidence: Evidence = {"kernel module": kernel.flavour}
    # A GPU that CUDA lists is driven, whatever our table says.
    if not unfit or (case.driver.works() and not any(gpu.hidden for gpu in unfit)):
        return Pass(evidence)
    evidence["capability"] = unfit[0].capability
    right = "proprietary" if installed == "open" else "open"
    message = f"The {installed} kernel module can't drive {listing(gpu.label() for gpu in unfit)}."
    severity = error_unless(case.driver.works())
    if len(flavour.needed(case)) > 1:
        fix = "No one module drives all these GPUs. Move the older or the newer ones to another machine."
        return Fail(message, evidence, fix, severity=severity)
    remedies: list[Remedy] = [obstacles.any_fitting_driver()]
    if version := case.driver.version.get():
        remedies.insert(0, UpgradeDriver(Version.of(version.major)))
    fix = f"Install the driver with the {right} module, and reboot."
    return Fail(message, evidence, fix, remedies=remedies, severity=severity)


@rule(
    "next-kernel-lacks-module",
    "driver-missing",
    _the_kernel,
    caused_by=["driver-missing"],
    question="whether the driver will load after a reboot",
)
def next_kernel_lacks_module(kernel: Kernel, case: Case) -> Verdict:
    """A newer kernel is installed, and DKMS can't give it the module. After a reboot there will be no driver."""
    dkms = kernel.next_dkms.get()
    if dkms is None:
        raise NotApplicable
    # A build that has not been tried may yet be made as the machine starts.
    if dkms.state in ("added", "built") and dkms.has_headers:
        return Pass({"DKMS": dkms.state})
    obstacle = obstacles.in_dkms(dkms)
    message = sentences(obstacle.reason, f"A reboot into kernel {dkms.kernel} will leave this machine with no driver.")
    return Fail(message, {"DKMS": dkms.state}, obstacle.fix, severity="warning")


class _Reports(NamedTuple):
    """The Xids of one GPU that have the same one to blame."""

    gpu: str
    blame: Blame
    symptom: str
    xids: list[Xid]


def _reports(case: Case) -> list[tuple[str, _Reports]]:
    found: dict[tuple[str, Blame], _Reports] = {}
    for _, kernel in _the_kernel(case):
        for xid in kernel.xids.otherwise(()):
            gpu = _name_of_gpu(xid, case)
            if gpu is None or xid.number in _AFTERMATH:
                continue
            rows = (row for row in case.matrices.statuses if row.api == "xid" and xid.number in row.numbers)
            symptom = next((row.symptom for row in rows), "xid-other")
            blame = _BLAME_OF_SYMPTOM.get(symptom, "unknown")
            found.setdefault((gpu, blame), _Reports(gpu=gpu, blame=blame, symptom=symptom, xids=[])).xids.append(xid)
    return [(reports.gpu, reports) for reports in found.values()]


def _name_of_gpu(xid: Xid, case: Case) -> str | None:
    """None for another job's GPU: the log is the whole machine's."""
    gpus = case.snapshot.all_gpus()
    for index, gpu in enumerate(gpus):
        if gpu.address.startswith(xid.address):
            return f"GPU {index}"
    if case.driver.works() and gpus and all(gpu.address for gpu in gpus):
        return None
    return f"the GPU at {xid.address}"


def _ago(seconds: int) -> str:
    if seconds < 120:
        return "a moment ago"
    return f"{seconds // 60} minutes ago" if seconds < 7200 else f"{seconds // 3600} hours ago"


def _severity(reports: _Reports, case: Case) -> Severity:
    if reports.blame in ("program", "unknown") or all(xid.number in _ROUTINE for xid in reports.xids):
        return "note"
    # The log is of the past, and a reset leaves no line in it. So it is an error only if the driver still fails.
    answer = case.driver.cuda_init.get()
    still_fails = answer is not None and (answer.outcome == "hung" or answer.returned(status.CUDA_UNKNOWN))
    return error_unless(not still_fails)


@rule(
    "recent-xid",
    "hardware",
    _reports,
    caused_by=["gpu-lost", "gpu-error", "ecc-errors"],
    question="whether the kernel log has GPU errors",
)
def recent_xid(reports: _Reports, case: Case) -> Verdict:
    """The kernel log has a GPU error, an Xid, from the last 24 hours.

    Its number tells whether a program, the driver or the card was at fault. A program's is only a note.
    """
    kind = case.matrices.symptoms[reports.symptom]
    numbers = listing(str(xid.number) for xid in reports.xids)
    last = min(xid.seconds_ago for xid in reports.xids)
    return Fail(
        message=f"The kernel log has Xid {numbers} for {reports.gpu}, last {_ago(last)}. {kind.message}",
        evidence={f"reports of Xid {xid.number}": xid.times for xid in reports.xids},
        fix=kind.next,
        severity=_severity(reports, case),
        cause="application" if reports.blame == "program" else kind.cause,
        candidates=kind.candidates if reports.blame == "unknown" else (),
    )
