"""Is the driver new enough for each consumer, and right for the GPU?"""

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Known, NotApplicable
from gpucompat.model.host import Gpu
from gpucompat.model.remedies import OtherBuild, Remedy, UpgradeDriver
from gpucompat.model.version import Version
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver.ceiling import ceiling, host_ceiling
from gpucompat.rules.subjects import consumers, each_gpu


def other_builds(consumer: Consumer) -> list[Remedy]:
    """The same release for another CUDA is the smaller change, so it is tried first."""
    if consumer.kind != "framework":
        return []
    return [OtherBuild(consumer.name, same_release=True), OtherBuild(consumer.name, same_release=False)]


def compatible_series(cuda: Version) -> Version:
    """From CUDA 11 the minors of a major run on each other's drivers."""
    return cuda.cut(1) if cuda.major >= 11 else cuda.cut()


@rule(
    "driver-too-old",
    "driver-too-old",
    consumers("framework", "package", "binary", "wheels", "toolkit"),
    caused_by=["driver-mismatch", "forward-compat"],
    tags=[Tag.ASKED_BY_DRIVER, Tag.FIT],
)
def driver_too_old(consumer: Consumer, case: Case) -> Verdict:
    """The driver is older than this CUDA accepts.

    From CUDA 11, any driver of the same major will do, whatever nvidia-smi's "CUDA Version" says of the minor.
    CUDA fails to start with "CUDA driver version is insufficient".
    """
    if consumer.initialises.get():
        return Pass({"it starts CUDA": consumer.initialises})
    ceiling_decides = case.variant == "jetson" or case.driver.ceiling.get()
    if not ceiling_decides:
        case.driver.version.need()
    consumer.backend.need()
    cuda = consumer.cuda.need().cut()
    limit = ceiling(case, compatible_series(cuda))
    helped_by_compat = limit != host_ceiling(case)
    evidence: Evidence = {f"{consumer.name}'s CUDA": consumer.cuda}
    if ceiling_decides or helped_by_compat:
        fits = limit.need().meets(compatible_series(cuda))
        evidence["the driver's CUDA"] = limit
    else:
        floor = case.matrices.driver_floor(cuda, case.driver_os).need()
        fits = case.driver.version.need().meets(floor.minimum)
        evidence["driver"] = case.driver.version
        evidence["floor"] = Known(floor.minimum, floor.cite.first_source, floor.cite.weak)
    if fits:
        return Pass(evidence)
    if case.variant == "jetson":
        message = f"{consumer.label()} uses CUDA {cuda}, and this JetPack has CUDA {limit.need()}."
        fix = "Install a build for this JetPack, or a newer JetPack."
        return Fail(message, evidence, fix, severity=case.weight(consumer))
    return _too_old(consumer, case, limit.get(), evidence)


def _too_old(consumer: Consumer, case: Case, limit: Version | None, evidence: Evidence) -> Fail:
    cuda = consumer.cuda.need().cut()
    floor = case.matrices.driver_floor(cuda, case.driver_os).get()
    needs = f"driver {floor.minimum} or later" if floor else f"a driver for CUDA {compatible_series(cuda)}"
    driver = case.driver.version.get() or "this one"
    found = f"{driver} stops at CUDA {limit}" if limit else f"{driver} is older"
    message = f"{consumer.label()} uses CUDA {cuda}, which needs {needs}; {found}."
    if consumer.kind == "toolkit":
        message = f"Programs built with {consumer.label()} need {needs}; {found}."
    if case.weight(consumer) == "note":
        fix = "Nothing, unless you compile CUDA code here or use these libraries directly."
        return Fail(message, evidence, fix, severity="note")
    remedies = other_builds(consumer)
    if floor:
        remedies.append(UpgradeDriver(floor.minimum))
    return Fail(
        message, evidence, f"Use a build for an older CUDA, or install {needs}.", remedies, case.weight(consumer)
    )


@rule("driver-unfit-for-gpu", "driver-too-old", each_gpu, tags=[Tag.FIT])
def driver_unfit_for_gpu(gpu: Gpu, case: Case) -> Verdict:
    """The named driver is from before this GPU's generation, or has dropped it.

    The table behind this is derived, so it only warns.
    """
    if not case.driver.assumed or case.variant:
        raise NotApplicable
    version, capability = case.driver.version.need(), gpu.capability.need()
    branch = case.matrices.branch(version, case.driver_os).get()
    first = case.matrices.first_cuda_for(capability).get()
    if not branch or not first:
        raise NotApplicable
    evidence: Evidence = {"driver": case.driver.version, "capability": gpu.capability}
    if branch.oldest_capability and capability < branch.oldest_capability:
        keeping = [row.branch for row in case.matrices.branches if row.keeps(capability)]
        fix = f"The last branch that drives it is {keeping[-1]}." if keeping else "Use an earlier driver."
        message = f"Driver {version} has dropped {gpu.label()}."
        return Fail(message, evidence, fix, severity="warning", cause="gpu-arch")
    if branch.cuda < first.cuda:
        message = f"Driver {version} is from before {gpu.label()}'s generation."
        return Fail(message, evidence, f"Use a driver for CUDA {first.cuda} or later.", severity="warning")
    return Pass(evidence)
