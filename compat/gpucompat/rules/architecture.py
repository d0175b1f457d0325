"""Is there code for this GPU, and can the driver run it?"""

from collections.abc import Callable

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Fact, Known, NotApplicable, Undecidable, Unknown, derived
from gpucompat.model.gpu_code import TEGRA, TEGRA_UNIFIED_FROM, CodeGroup, main_targets, parse_targets, sm_name
from gpucompat.model.host import Gpu
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import InstallLibraries, Unset, UpgradeDriver
from gpucompat.model.result import Severity
from gpucompat.model.version import Version
from gpucompat.model.words import listing
from gpucompat.rules import versions
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, error_unless, lowered_if, rule
from gpucompat.rules.builds import Kernels, code_of, only_special_kernels
from gpucompat.rules.case import Case
from gpucompat.rules.driver.ceiling import ceiling
from gpucompat.rules.driver.fit import other_builds
from gpucompat.rules.subjects import consumers

_WITH_KERNELS = consumers("framework", "package", "binary", "extension")


class _Unfit(NamedTuple):
    """The GPUs that fail a test."""

    gpus: list[Gpu]
    # The machine has others, on which the program can still run. GPUs that the user names must all fit.
    others_remain: bool

    @property
    def names(self) -> str:
        return listing(map(_with_capability, self.gpus))

    @property
    def capability(self) -> Fact[Version]:
        return self.gpus[0].capability

    @property
    def target(self) -> str:
        return sm_name(self.capability.need())

    @property
    def severity(self) -> Severity:
        return error_unless(self.others_remain)


def _with_capability(gpu: Gpu) -> str:
    """A GPU that the user gave by its capability has that for its name."""
    capability = str(gpu.capability.get())
    return gpu.label() if gpu.label().endswith(f" {capability}") else f"{gpu.label()} ({capability})"


def _unfit(case: Case, fits: Callable[[Version], bool]) -> _Unfit | None:
    gpus = case.gpus()
    unfit = [gpu for gpu in gpus if gpu.capability.get() and not fits(gpu.capability.need())]
    if unfit:
        return _Unfit(unfit, others_remain=len(unfit) < len(gpus) and not case.policy.gpus)
    # All of them fit only if all of them are known.
    for gpu in gpus:
        gpu.capability.need()
    return None


def _is_nvidias(consumer: Consumer, case: Case) -> bool:
    """NVIDIA's libraries keep most of their GPU code where we don't read it."""
    return case.matrices.library_named(consumer.name) is not None


def _surely_serves(consumer: Consumer, case: Case, capability: Version, ptx: bool = True) -> bool:
    """Whether it has code for this GPU, without counting on a Tegra to run another chip's machine code."""
    groups, cuda = code_of(case, consumer).need(), consumer.cuda.get()
    if capability in TEGRA and not (cuda and cuda >= TEGRA_UNIFIED_FROM):
        groups = _only(groups, (sm_name(capability), "compute_"))
    return Kernels(case, consumer, groups).serve(capability, ptx)


@rule(
    "gpu-arch",
    "gpu-arch",
    _WITH_KERNELS,
    tags=[Tag.ASKED_BY_GPU, Tag.FIT],
    question="whether there is code for the GPU in {}",
)
def gpu_arch(consumer: Consumer, case: Case) -> Verdict:
    """The build has neither machine code nor PTX for this GPU.

    Machine code runs on later GPUs of the same major, so sm_86 serves an RTX 4090 (8.9).
    Kernels fail with "no kernel image is available for execution on the device". It is no error for an extension
    that works without its kernels, or that has only special ones for a few GPU generations. Before CUDA 13.2, a
    Jetson is only promised to run machine code for exactly its chip.
    """
    case.gpus()
    consumer.backend.need()
    code = code_of(case, consumer)
    if _is_nvidias(consumer, case):
        raise NotApplicable
    if isinstance(code, Unknown) and case.descriptor(consumer).kernels == "mostly-at-run-time":
        # What counts then is its CUDA's range, which cuda-drops-gpu judges.
        raise NotApplicable
    kernels = Kernels(case, consumer, code.need())
    targets = " ".join(main_targets(code.need()))
    assert isinstance(code, Known)
    evidence: Evidence = {"GPU code": derived(code, targets)}
    if unfit := _unfit(case, kernels.serve):
        return _no_code(consumer, case, unfit, derived(code, targets))
    if tegra := _unfit(case, lambda gpu: gpu not in TEGRA or _surely_serves(consumer, case, gpu)):
        message = (
            f"{consumer.label()} is built for {targets}. Before CUDA {TEGRA_UNIFIED_FROM}, {tegra.names} is not "
            "meant to run the machine code of other chips."
        )
        fix = f"If it fails with error 209, install a build for this JetPack, or compile it for {tegra.target}."
        severity: Severity = "note" if case.can_do_without(consumer) else "warning"
        return Fail(message, {**evidence, "capability": tegra.capability}, fix, severity=severity)
    if consumer.kind == "binary" and (partly := _unfit(case, lambda gpu: kernels.share_for(gpu) >= 0.5)):
        message = f"Only a part of {consumer.label()}'s kernels is built for {partly.names}."
        fix = f"If it fails with error 209, rebuild it with -arch={partly.target}."
        return Fail(message, {**evidence, "capability": partly.capability}, fix, severity="warning")
    return Pass(evidence)


def _no_code(consumer: Consumer, case: Case, unfit: _Unfit, targets: Known[str]) -> Fail:
    evidence: Evidence = {"GPU code": targets, "capability": unfit.capability}
    if case.can_do_without(consumer) or only_special_kernels(consumer):
        message = f"{consumer.label()}'s own kernels are built for {targets.value}, so they won't run on {unfit.names}."
        fix = f"Only if you use the features that need them: install or compile a build for {unfit.target}."
        return Fail(message, evidence, fix, severity="note" if case.can_do_without(consumer) else "warning")
    message = f"{consumer.label()} has no code for {unfit.names}: it is built for {targets.value}."
    fix = f"Install a build that includes {unfit.target}, or compile it for that."
    if case.variant == "jetson":
        message += " It is not a Jetson build."
        fix = "Install NVIDIA's build for this JetPack."
    # Bare libraries come in sets, with the package that uses them, and are replaced as a set.
    key = unfit.target if consumer.only_libraries else ""
    return Fail(message, evidence, fix, other_builds(consumer), severity=unfit.severity, key=key)


def _only(groups: tuple[CodeGroup, ...], prefix: str | tuple[str, ...]) -> tuple[CodeGroup, ...]:
    kept = []
    for group in groups:
        kept.append(group._replace(targets=tuple(name for name in group.targets if name.startswith(prefix))))
    return tuple(kept)


@rule(
    "jit-variable",
    "gpu-arch",
    _WITH_KERNELS,
    caused_by=["gpu-arch"],
    question="whether a variable rules out the GPU code of {}",
)
def jit_variable(consumer: Consumer, case: Case) -> Verdict:
    """A variable rules out the only kind of code that the build has for this GPU.

    CUDA_FORCE_PTX_JIT=1 makes the driver ignore machine code, and CUDA_DISABLE_PTX_JIT=1 makes it ignore PTX.
    """
    if case.host.variable("CUDA_FORCE_PTX_JIT") == "1":
        variable, kind, prefix = "CUDA_FORCE_PTX_JIT", "PTX", "compute_"
    elif case.host.variable("CUDA_DISABLE_PTX_JIT") == "1":
        variable, kind, prefix = "CUDA_DISABLE_PTX_JIT", "machine code", "sm_"
    else:
        raise NotApplicable
    groups = consumer.code.get()
    if not groups or _is_nvidias(consumer, case):
        raise NotApplicable
    every, allowed = Kernels(case, consumer, groups), Kernels(case, consumer, _only(groups, prefix))
    unfit = _unfit(case, lambda gpu: allowed.serve(gpu) or not every.serve(gpu))
    if unfit is None:
        return Pass()
    message = f"{variable}=1 allows only {kind}, and {consumer.label()} has none for {unfit.names}."
    evidence: Evidence = {"GPU code": " ".join(main_targets(groups))}
    return Fail(message, evidence, f"Unset {variable}.", [Unset(variable)], severity=unfit.severity, key=variable)


@rule(
    "cuda-drops-gpu",
    "gpu-arch",
    consumers("framework", "package", "wheels", "toolkit"),
    caused_by=["gpu-arch"],
    tags=[Tag.ASKED_BY_GPU, Tag.FIT],
    question="whether the CUDA of {} still supports the GPU",
)
def cuda_drops_gpu(consumer: Consumer, case: Case) -> Verdict:
    """This CUDA release no longer supports the GPU: its compiler and libraries have no code for it."""
    case.gpus()
    consumer.backend.need()
    if consumer.initialises.get():
        return Pass({"it starts CUDA": consumer.initialises})
    cuda = consumer.cuda.need().cut()
    oldest = case.matrices.oldest_capability(cuda)
    if not oldest.get() and consumer.code.get():
        # The tables lack this CUDA, but gpu-arch has judged the build's own code.
        raise NotApplicable
    unfit = _unfit(case, lambda capability: capability >= oldest.need())
    evidence: Evidence = {"CUDA": consumer.cuda, "its oldest GPU": oldest}
    if unfit is None:
        return Pass(evidence)
    evidence["capability"] = unfit.capability
    keeping = [row.cuda for row in case.matrices.releases if unfit.target in row.targets]
    message = (
        f"{consumer.label()} uses CUDA {cuda}, which no longer supports {unfit.names}: "
        f"it needs compute capability {oldest.need()} or later."
    )
    fix = f"Use CUDA {keeping[-1]} or earlier." if keeping else "Use an earlier CUDA."
    severity = lowered_if(unfit.others_remain, case.weight(consumer))
    return Fail(message, evidence, fix, other_builds(consumer), severity=severity)


@rule(
    "toolkit-predates-gpu",
    "gpu-arch",
    consumers("toolkit"),
    tags=[Tag.FIT],
    question="whether the toolkit can compile for the GPU",
)
def toolkit_predates_gpu(consumer: Consumer, case: Case) -> Verdict:
    """The toolkit is older than this GPU, so nvcc can't produce machine code for it.

    What it builds can still run through PTX, so this is an error only with --build.
    """
    case.gpus()
    release = case.matrices.cuda(consumer.cuda.need().cut()).need()
    newest = max(target.capability for target in parse_targets(release.targets))
    unfit = _unfit(case, lambda capability: capability.major <= newest.major)
    if unfit is None:
        return Pass({"CUDA": consumer.cuda})
    first = case.matrices.first_cuda_for(unfit.capability.need()).get()
    message = (
        f"{consumer.label()} can't compile for {unfit.names}: "
        f"the newest architecture that it knows is {sm_name(newest)}."
    )
    fix = f"Use CUDA {first.cuda} or later." if first else "Use a newer CUDA."
    severity = lowered_if(not case.snapshot.building, case.weight(consumer))
    return Fail(message, {"CUDA": consumer.cuda}, fix, severity=severity)


@rule(
    "cudnn-drops-gpu",
    "gpu-arch",
    consumers("framework", "package", "binary"),
    caused_by=["gpu-arch", "cuda-drops-gpu", "library-shadowed", "cuda-mixed"],
    question="whether the cuDNN of {} supports the GPU",
)
def cudnn_drops_gpu(consumer: Consumer, case: Case) -> Verdict:
    """The cuDNN that will be loaded no longer supports this GPU.

    A fresh install often takes the newest cuDNN, though the framework itself still supports the GPU.
    """
    case.gpus()
    library = versions.loaded(case, consumer, "cudnn")
    if library is None:
        raise NotApplicable
    version = library.version.need()
    row = case.matrices.cudnn(version, consumer.cuda.need().cut()).need()
    oldest = row.oldest_capability
    if oldest is None:
        raise NotApplicable
    unfit = _unfit(case, lambda capability: capability >= oldest)
    evidence: Evidence = {"cuDNN": library.version, "its oldest GPU": Known(oldest, str(row.cite), row.cite.weak)}
    if unfit is None:
        return Pass(evidence)
    message = (
        f"{consumer.label()} loads cuDNN {version}, which no longer supports {unfit.names}: "
        f"it needs compute capability {oldest} or later."
    )
    remedies = [InstallLibraries(consumer.name, ("cudnn",))]
    return Fail(message, evidence, "Install an earlier cuDNN of the same major.", remedies, severity=unfit.severity)


def _is_tegra_left_with_ptx(consumer: Consumer, case: Case, capability: Version) -> bool:
    if capability not in TEGRA:
        return False
    return _surely_serves(consumer, case, capability) and not _surely_serves(consumer, case, capability, ptx=False)


def _cuda_of_ptx(consumer: Consumer, case: Case) -> Known[Version]:
    isa = consumer.ptx.get()
    if isa is None:
        # A build by clang can hold older PTX than its toolkit's.
        return Known(consumer.cuda.need().cut(), "the CUDA that it is built with", weak=True)
    release = case.matrices.cuda_of_ptx(isa).get()
    if release is None:
        raise Undecidable(f"the tables don't list PTX {isa}")
    return Known(release.cuda, f"PTX {isa}", release.cite.weak)


@rule(
    "ptx-too-new",
    "ptx-too-new",
    _WITH_KERNELS,
    caused_by=["driver-too-old", "gpu-arch"],
    tags=[Tag.ASKED_BY_DRIVER, Tag.FIT],
    question="whether the driver can compile the PTX of {}",
)
def ptx_too_new(consumer: Consumer, case: Case) -> Verdict:
    """Only PTX fits this GPU, and it is newer than the driver can compile.

    Minor-version compatibility does not cover PTX. Kernels fail with error 222.
    """
    gpus, groups = case.gpus(), code_of(case, consumer).get()
    driver_is_known = case.driver.version.get() or case.driver.ceiling.get()
    if not (gpus and groups and driver_is_known):
        raise NotApplicable
    kernels = Kernels(case, consumer, groups)
    by_ptx = _unfit(case, lambda gpu: kernels.serve(gpu, ptx=False) or not kernels.serve(gpu))
    # A Tegra may yet run the machine code of another chip, and then needs no PTX.
    in_doubt = by_ptx is None
    by_ptx = by_ptx or _unfit(case, lambda gpu: not _is_tegra_left_with_ptx(consumer, case, gpu))
    if by_ptx is None:
        return Pass()
    needed = _cuda_of_ptx(consumer, case)
    limit = ceiling(case, needed.value)
    evidence: Evidence = {"its PTX needs CUDA": needed, "the driver's CUDA": limit}
    if limit.need().meets(needed.value):
        return Pass(evidence)
    message = (
        f"{consumer.label()} has only PTX for {by_ptx.names}, from CUDA {needed.value}; the driver compiles up to "
        f"{limit.need()}."
    )
    fix = f"Rebuild it with -arch={by_ptx.target}, or update the driver."
    remedies = [*other_builds(consumer), *_driver_for(case, needed.value)]
    return Fail(message, evidence, fix, remedies, severity=lowered_if(in_doubt, by_ptx.severity))


def _driver_for(case: Case, cuda: Version) -> list[UpgradeDriver]:
    return [UpgradeDriver(Version.of(row.branch)) for row in case.matrices.branches if row.cuda >= cuda][:1]


@rule(
    "nvrtc-too-new",
    "ptx-too-new",
    consumers("package"),
    caused_by=["driver-too-old"],
    tags=[Tag.ASKED_BY_DRIVER, Tag.FIT],
    question="whether the driver can compile the kernels that NVRTC makes for {}",
)
def nvrtc_too_new(consumer: Consumer, case: Case) -> Verdict:
    """A package has NVRTC compile its kernels to PTX as it runs, and that NVRTC is newer than the driver.

    Minor-version compatibility does not cover PTX. Kernels fail with error 222.
    """
    load = next((load for load in consumer.all_loads() if load.name == "nvrtc" and load.copies), None)
    if load is None or not consumer.compiles_to_ptx or not (case.driver.version.get() or case.driver.ceiling.get()):
        raise NotApplicable
    version = case.library(load.path).version
    cuda = version.need().cut()
    limit = ceiling(case, cuda)
    evidence: Evidence = {load.path: version, "the driver's CUDA": limit}
    if limit.need().meets(cuda):
        return Pass(evidence)
    message = f"{consumer.label()} makes PTX with NVRTC {cuda} as it runs; the driver compiles up to {limit.need()}."
    return Fail(message, evidence, f"Install NVRTC {limit.need()}, or update the driver.", _driver_for(case, cuda))
