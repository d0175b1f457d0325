"""Libraries that are found, and are of the wrong release."""

from gpucompat.model.consumer import Consumer, Gap
from gpucompat.model.facts import NotApplicable, Undecidable
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.remedies import InstallLibraries
from gpucompat.rules import versions
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.builds import built_cudnn, cudnn_fits
from gpucompat.rules.case import Case
from gpucompat.rules.driver.fit import compatible_series
from gpucompat.rules.libraries.loads import MIXED, described, differ, is_runtime, lacked, reinstalling_wheels, used
from gpucompat.rules.subjects import consumers


@rule(
    "cudnn-version",
    "cudnn-version",
    consumers("framework", "package", "binary"),
    caused_by=[*MIXED, "library-shadowed", "library-missing", "library-damaged"],
    question="whether cuDNN's version suits {}",
)
def cudnn_version(consumer: Consumer, case: Case) -> Verdict:
    """The cuDNN that will be loaded does not fit the one that the program was compiled against.

    It must be of the same major and at least the same minor, and all its parts must be of one release.
    """
    consumer.backend.need()
    loads = [load for load in used(consumer) if load.copies and case.matrices.family(load.name) == "cudnn"]
    core = versions.loaded(case, consumer, "cudnn")
    if core is None:
        raise NotApplicable
    install, reinstall = InstallLibraries(consumer.name, ("cudnn",)), reinstalling_wheels(case, loads)
    for part in (case.library(load.path) for load in loads):
        if differ(part, core):
            message = (
                f"{consumer.label()} loads parts of two cuDNNs: {part.path} is {part.version.get()}, {core.path} is "
                f"{core.version.get()}."
            )
            evidence: Evidence = {part.path: part.version, core.path: core.version}
            return Fail(message, evidence, "Install one cuDNN, whole.", [*reinstall, install], key=part.path)
    use, built, version = case.descriptor(consumer).cudnn, built_cudnn(case, consumer), core.version.need()
    if not built.get() and not use.compared:
        raise NotApplicable
    evidence = {"compiled against": built, core.path: core.version}
    if cudnn_fits(built.need(), version):
        return Pass(evidence)
    wanted = f"{built.need().cut()} or a later {built.need().major}.x"
    message = f"{consumer.label()} needs cuDNN {wanted}, and loads {version} from {folder_of(core.path)}."
    waived = case.host.variable(use.waived_by) == "1"
    severity = error_unless(waived or not consumer.modelled)
    return Fail(message, evidence, f"Install cuDNN {wanted}.", [install, *reinstall], severity=severity)


def _is_in_nvidias(case: Case, gap: Gap) -> bool:
    return gap.kind != "string-abi" and not is_runtime(gap) and bool(case.library(gap.provider).name)


@rule(
    "library-too-old",
    "package-mismatch",
    consumers("framework", "package", "binary", "extension"),
    caused_by=[*MIXED, "library-shadowed", "cudnn-version", "library-missing", "extension-mismatch"],
    question="whether NVIDIA's libraries are new enough for {}",
)
def library_too_old(consumer: Consumer, case: Case) -> Verdict:
    """One of NVIDIA's libraries is too old: every copy here lacks a symbol that another file needs."""
    consumer.loads.need()
    gaps = [gap for gap in consumer.gaps if _is_in_nvidias(case, gap)]
    if not gaps:
        return Pass()
    first = gaps[0]
    library = case.library(first.provider)
    families = tuple(dict.fromkeys(case.matrices.family(case.library(gap.provider).name) for gap in gaps))
    return Fail(
        message=(
            f"{file_name(first.needed_by)} needs {lacked(first)}, which {described(case, library)} in "
            f"{folder_of(library.path)} lacks."
        ),
        evidence={library.path: str(library.owner or "no package owns it")},
        fix="Install a newer release of it.",
        remedies=[InstallLibraries(consumer.name, families)],
        severity=error_unless(not consumer.modelled),
        key=library.path,
        cause="cudnn-version" if families == ("cudnn",) else "",
    )


def _unread_users_of_system_cuda(case: Case) -> list[tuple[str, Consumer]]:
    if case.knowledge.basis != "stated":
        return []
    return [(one.name, one) for one in case.programs if case.descriptor(one).takes_system_cuda]


@rule(
    "stated-versions",
    "library-missing",
    _unread_users_of_system_cuda,
    question="whether the CUDA and cuDNN in the text suit {}",
)
def stated_versions(consumer: Consumer, case: Case) -> Verdict:
    """A pasted text names another CUDA or cuDNN major than its framework needs.

    The right ones may be installed too, so this only warns, unless the log confirms it.
    """
    cuda, toolkit = consumer.cuda.need(), case.snapshot.toolkit()
    stated = toolkit.version.get() if toolkit else None
    has_its_wheels = any(case.snapshot.release(f"nvidia-{name}-cu{cuda.major}") for name in ("cuda-runtime", "cublas"))
    if has_its_wheels:
        raise NotApplicable
    if stated and not stated.agrees(compatible_series(cuda)):
        message = (
            f"{consumer.label()} loads the libraries of CUDA {compatible_series(cuda)}, and the text names CUDA "
            f"{stated.cut()}."
        )
        fix = f"Install CUDA {cuda.cut()}, or a release for CUDA {stated.cut()}."
        return Fail(message, {"its CUDA": consumer.cuda}, fix, severity="warning")
    cudnn, built = versions.library_versions(case, "cudnn")[0], built_cudnn(case, consumer)
    if not built.get() or (stated and not cudnn.get()):
        raise NotApplicable
    if not cudnn.get():
        raise Undecidable("the text does not say which cuDNN is installed")
    if cudnn_fits(built.need(), cudnn.need()):
        return Pass({"cuDNN": cudnn})
    message = f"{consumer.label()} is built against cuDNN {built.need().cut()}, and the text names {cudnn.need()}."
    fix = f"Install cuDNN {built.need().cut()}."
    return Fail(message, {"built against": built}, fix, severity="warning", cause="cudnn-version")
