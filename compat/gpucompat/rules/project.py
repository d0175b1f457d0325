"""Faults that only a project's files show, since the install itself would fail or leave something out."""

from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.prediction import Lack, SourceBuild
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case


def _source_builds(case: Case) -> list[tuple[str, SourceBuild]]:
    prediction = case.snapshot.prediction
    return [(one.package, one) for one in prediction.builds] if prediction else []


@rule("install-needs-nvcc", "build-tools", _source_builds, question="whether there is an nvcc to install {} with")
def install_needs_nvcc(build: SourceBuild, case: Case) -> Verdict:
    """A package runs nvcc as it is installed, and the image has none at that step.

    A -runtime image has no nvcc. It counts too if an earlier step installs it with conda or apt.
    """
    if not isinstance(build.nvcc, Absent):
        build.nvcc.need()
        return Pass({"nvcc": build.nvcc})
    waiver = (
        f"Where it has a prebuilt wheel for this stack, {build.waived_by[0]}=TRUE will do." if build.waived_by else ""
    )
    fix = sentences("Use a -devel base image, or install cuda-nvcc in an earlier step.", waiver)
    return Fail(f"{build.package} runs nvcc as it is installed, and there is none at that step.", {}, fix)


@rule(
    "install-nvcc-differs",
    "toolkit-mismatch",
    _source_builds,
    question="whether the nvcc that compiles {} matches the framework's CUDA",
)
def install_nvcc_differs(build: SourceBuild, case: Case) -> Verdict:
    """A package is compiled as it is installed, with an nvcc of another CUDA major than its framework's.

    Some such packages download a prebuilt wheel where there is one, so this is a warning.
    """
    nvcc, cuda = build.nvcc.get(), build.framework_cuda
    if nvcc is None or cuda is None:
        raise NotApplicable
    evidence: Evidence = {"nvcc": build.nvcc}
    if nvcc.major == cuda.major:
        return Pass(evidence)
    message = (
        f"{build.package} is compiled with nvcc {nvcc.cut()}, which {build.framework} refuses, since it uses CUDA "
        f"{cuda.cut()}."
    )
    fix = f"Use a base image for CUDA {cuda.major}, or the build of {build.framework} for CUDA {nvcc.major}."
    return Fail(message, evidence, fix, severity="warning")


@rule("install-predates-gpu", "gpu-arch", _source_builds, question="whether the GPU is new enough for {}")
def install_predates_gpu(build: SourceBuild, case: Case) -> Verdict:
    """A package that is compiled as it is installed has no kernels for GPUs as old as this one.

    Projects often install it and use it only where they can, so this is a warning.
    """
    oldest = build.oldest_capability
    if oldest is None:
        raise NotApplicable
    unfit = [gpu.label() for gpu in case.gpus() if gpu.capability.need() < oldest]
    if not unfit:
        return Pass()
    message = f"{build.package} needs compute capability {oldest} or later, so it won't run on {listing(unfit)}."
    return Fail(message, {}, "Turn off what uses it there.", severity="warning")


def _lacks(case: Case) -> list[tuple[str, Lack]]:
    prediction = case.snapshot.prediction
    return [(one.consumer, one) for one in prediction.lacks] if prediction else []


def _wheels_for(case: Case, lack: Lack, major: int | None) -> list[str]:
    kinds = (case.matrices.library_named(name) for name in lack.libraries)
    wheels = (case.matrices.wheel_for(named[0].name, major) for named in kinds if named and major)
    return [wheel for wheel in wheels if wheel]


@rule(
    "library-not-brought",
    "library-missing",
    _lacks,
    caused_by=["extension-mismatch"],
    question="whether the project installs NVIDIA's libraries for {}",
)
def library_not_brought(lack: Lack, case: Case) -> Verdict:
    """A package needs NVIDIA's libraries, and neither the project's wheels nor its base image have them.

    It is a warning where the machine may provide them.
    """
    consumer = case.snapshot.consumer(lack.consumer)
    if consumer is None or case.gpu_is_optional(consumer):
        raise NotApplicable
    doubt = "" if lack.is_certain else "So the machine that runs it must have them."
    if lack.are_wheels:
        message = f"{consumer.label()} requires {listing(lack.libraries, 3)}, which this would not install."
        fix = "Add those wheels to the project, or lock a release whose metadata lists them."
    else:
        message = f"{consumer.label()} needs {listing(lack.libraries)}, which nothing in the project brings."
        row = case.matrices.build(consumer.name, consumer.release.otherwise(""), consumer.cuda.get()).get()
        wheels = listing(_wheels_for(case, lack, consumer.cuda_major()), 8)
        adding = row.with_extra if row and row.with_extra else wheels
        image = f"a base image for CUDA {consumer.cuda_major()}"
        fix = f"Add {adding}, or use {image}." if adding else f"Use {image}."
    # A framework that only came with another package may never be used on the GPU.
    is_wanted = case.demand(consumer).level in ("named", "asked") or lack.are_wheels
    return Fail(sentences(message, doubt), {}, fix, severity=error_unless(not (lack.is_certain and is_wanted)))


def _glibc_floors(case: Case) -> list[tuple[str, tuple[str, Version]]]:
    prediction = case.snapshot.prediction
    return [(name, (name, floor)) for name, floor in prediction.glibc_floors.items()] if prediction else []


@rule(
    "no-wheel-for-system", "system-runtime", _glibc_floors, question="whether there is a wheel of {} for the base image"
)
def no_wheel_for_system(need: tuple[str, Version], case: Case) -> Verdict:
    """A package has no wheel for the base image: its glibc is too old, or it has musl."""
    name, floor = need
    glibc = case.host.glibc
    fix = "Use a newer base image with glibc, or an earlier release."
    if isinstance(glibc, Absent):
        return Fail(f"{name} has wheels for glibc only, and the base image has musl.", {}, fix, key="glibc")
    if glibc.need() >= floor:
        return Pass({"glibc": glibc})
    message = f"This release of {name} has wheels from glibc {floor} on, and the base image has {glibc.need()}."
    return Fail(message, {"glibc": glibc}, fix, key="glibc")
