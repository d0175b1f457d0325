"""Is the driver new enough for each consumer, and right for the GPU?"""

from gpucompat.matrix.gpu_names import gpu_with_id
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Fact, Known, NotApplicable, first_known
from gpucompat.model.gpu_code import TEGRA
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
    question="whether the driver is new enough for {}",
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
        evidence["the oldest driver for it"] = Known(floor.minimum, floor.cite.first_source, floor.cite.weak)
    if fits:
        return Pass(evidence)
    if case.variant == "jetson":
        message = f"{consumer.label()} uses CUDA {cuda}, and this JetPack has CUDA {limit.need()}."
        fix = "Install a build for this JetPack, or a newer JetPack."
        return Fail(message, evidence, fix, severity=case.weight(consumer))
    return _too_old(consumer, case, limit.get(), evidence)


def _what_the_driver_runs(version: Version | None, limit: Version | None, cuda: Version) -> str:
    driver = f"driver {version}" if version else "this driver"
    if limit is None or limit.meets(compatible_series(cuda)):
        return f"{driver} is older"
    if limit.major < 11:
        return f"{driver} runs CUDA up to {limit}"
    # The minor is left out, because the driver runs later minors too, and the fix may well install one.
    return f"{driver} runs CUDA {limit.major}.x, not {cuda.major}"


def _too_old(consumer: Consumer, case: Case, limit: Version | None, evidence: Evidence) -> Fail:
    cuda = consumer.cuda.need().cut()
    floor = case.matrices.driver_floor(cuda, case.driver_os).get()
    needs = f"driver {floor.minimum} or later" if floor else f"a driver for CUDA {compatible_series(cuda)}"
    found = _what_the_driver_runs(case.driver.version.get(), limit, cuda)
    message = f"{consumer.label()} uses CUDA {cuda}, which needs {needs}; {found}."
    if consumer.kind == "toolkit":
        message = f"Programs built with {consumer.label()} need {needs}; {found}."
    if case.weight(consumer) == "note":
        if consumer.kind == "toolkit":
            message = f"The unused {consumer.label()} needs {needs}; {found}."
        fix = "Update the driver only if you compile CUDA code here, or use these libraries directly."
        return Fail(message, evidence, fix, severity="note")
    remedies = other_builds(consumer)
    if floor:
        remedies.append(UpgradeDriver(floor.minimum))
    fix = f"Use a build for an older CUDA, or install {needs}."
    return Fail(message, evidence, fix, remedies=remedies, severity=case.weight(consumer))


def _installed_version(case: Case) -> Fact[Version]:
    """The libraries tell which driver is installed, even if its module does not load, or is not loaded yet."""
    winner, module = case.driver.winner(), case.driver.module
    if case.driver.assumed or winner is None or winner.kind != "driver":
        return case.driver.version
    # A library that is older than the loaded module is more likely a leftover than the next driver.
    if isinstance(module, Known) and winner.version.otherwise(module.value) < module.value:
        return module
    return first_known(winner.version, case.driver.version)


def _is_answering(case: Case) -> bool:
    """Whether the snapshot's GPUs are those that the driver lists, and so drives."""
    return case.driver.works() or (case.driver.nvml_works() and any(gpu.uuid for gpu in case.snapshot.all_gpus()))


def _gpus_in_question(case: Case) -> list[tuple[str, Gpu]]:
    """A driver that lists a GPU has proved that it drives it."""
    if case.driver.assumed:
        return each_gpu(case)
    if case.knowledge.is_partial or not _installed_version(case).get():
        return []
    if not _is_answering(case):
        return [(name, gpu) for name, gpu in each_gpu(case) if gpu.capability.get()]
    # A container or a job sees the whole bus, and is given only some of its GPUs.
    cards = [one for one in case.host.pci.otherwise(()) if one.kind == "nvidia" and one.driver in ("", "nvidia")]
    if case.in_container or len(cards) <= len(case.snapshot.all_gpus()):
        return []
    on_bus = [(f"GPU at {card.address}", gpu_with_id(card.device, case.matrices)) for card in cards]
    driven = case.snapshot.capabilities()
    return [(name, gpu) for name, gpu in on_bus if gpu.capability.get() not in (None, *driven)]


def _misfit(gpu: Gpu, version: Version, case: Case) -> Fail | None:
    capability, matrices = gpu.capability.need(), case.matrices
    branch = matrices.branch(version, case.driver_os).get()
    generation = matrices.first_cuda_for(capability).get()
    if not branch or not generation or capability in TEGRA:
        raise NotApplicable
    if branch.oldest_capability and capability < branch.oldest_capability:
        keeping = [row.branch for row in matrices.branches if row.keeps(capability)]
        fix = f"Use driver {keeping[-1]}, the last that supports it." if keeping else "Use an earlier driver."
        remedies = [UpgradeDriver(Version.of(last)) for last in keeping[-1:]]
        return Fail(f"Driver {version} no longer supports {gpu.label()}.", {}, fix, remedies, cause="gpu-arch")
    first = matrices.first_branch_for(capability).get()
    if branch.cuda < generation.cuda:
        message = f"Driver {version} is too old for {gpu.label()}."
        remedies = [UpgradeDriver(Version.of(first.branch))] if first else []
        fix = f"Use driver {first.branch} or later." if first else f"Use a driver for CUDA {generation.cuda} or later."
        return Fail(message, {}, fix, remedies)
    if first and branch.branch < first.branch:
        message = f"Driver {version} may be too old for {gpu.label()}, which is known to work from {first.branch} on."
        remedies = [UpgradeDriver(Version.of(first.branch))]
        return Fail(message, {}, f"Use driver {first.branch} or later.", remedies, severity="warning")
    return None


def _another_gpu_fits(gpu: Gpu, version: Version, case: Case) -> bool:
    branch = case.matrices.branch(version, case.driver_os).need()
    for other in case.snapshot.capabilities():
        generation = case.matrices.first_cuda_for(other).get()
        if other != gpu.capability.get() and branch.keeps(other) and generation and generation.cuda <= branch.cuda:
            return True
    return False


@rule(
    "driver-unfit-for-gpu",
    "driver-too-old",
    _gpus_in_question,
    tags=[Tag.FIT],
    question="whether the driver supports {}",
)
def driver_unfit_for_gpu(gpu: Gpu, case: Case) -> Verdict:
    """The driver is too old for this GPU, or no longer supports it.

    It only warns if the machine has another GPU that the driver does drive, or if the driver knows the generation and
    is merely older than this chip: NVIDIA's lists can lag behind its drivers.
    """
    if case.variant:
        raise NotApplicable
    version = _installed_version(case)
    fail = _misfit(gpu, version.need(), case)
    evidence: Evidence = {"driver": version, "capability": gpu.capability}
    if fail is None:
        return Pass(evidence)
    if not case.driver.assumed:
        # The driver does not list this GPU, which bears out even a weak row.
        evidence["capability"] = str(gpu.capability)
    if not case.policy.gpus and _another_gpu_fits(gpu, version.need(), case):
        # A driver for this GPU may not suit the other one.
        return fail._replace(evidence=evidence, severity="warning", remedies=())
    return fail._replace(evidence=evidence, remedies=() if case.driver.assumed else fail.remedies)
