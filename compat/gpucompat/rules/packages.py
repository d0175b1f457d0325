"""Python packages that were built for other partners, or without CUDA."""

from typing import NamedTuple

from gpucompat.model.consumer import Consumer, Owner
from gpucompat.model.facts import Known, NotApplicable
from gpucompat.model.remedies import MatchFramework, RepairWheels
from gpucompat.model.requirement import Requirement
from gpucompat.model.result import Severity
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver.fit import other_builds
from gpucompat.rules.libraries.loads import lacked, names_of
from gpucompat.rules.libraries.symbols import unexplained_gaps
from gpucompat.rules.subjects import consumers


class _Misfit(NamedTuple):
    problem: str  # the rest of a sentence that starts with the extension's name
    severity: Severity = "error"
    evidence: Evidence = {}


def _misfit(case: Case, extension: Consumer, host: Consumer, pin: Requirement) -> _Misfit | None:
    descriptor, files_were_read = case.descriptor(extension), case.knowledge.files_were_read
    breaks_pin = bool(pin.specifier) and pin.admits_release(host.release.need()) is False
    # With the right release of the framework, a std::string gap is left to cxx-abi.
    gaps = [gap for gap in unexplained_gaps(case, extension) if gap.kind != "string-abi" or breaks_pin]
    absent = [load for load in extension.all_loads() if not load.copies and load.use == "required"]
    if extension.uses_cuda() and host.backend.get() == "cpu":
        may_load = files_were_read and not absent
        return _Misfit(f"is a CUDA build, and {host.label()} has no CUDA", error_unless(may_load))
    own, theirs = extension.cuda.get(), host.cuda.get()
    if own and theirs and own.major != theirs.major:
        return _Misfit(
            problem=f"is built for CUDA {own.cut()}, and {host.label()} for CUDA {theirs.cut()}",
            severity=error_unless(not (absent or gaps or descriptor.compares_cuda)),
            evidence={"its CUDA": extension.cuda, f"{host.name}'s CUDA": host.cuda},
        )
    partner = str(pin) if breaks_pin else f"another {host.name}"
    made_for = f"was built for {partner}, and {host.label()} is installed"
    if gaps:
        return _Misfit(f"{made_for}: it needs {lacked(gaps[0])}, which is not there", evidence=names_of(gaps[0]))
    if of_the_framework := [load.soname for load in absent if not load.name]:
        return _Misfit(f"{made_for}: it needs {listing(of_the_framework)}")
    if breaks_pin:
        return _Misfit(f"{made_for}, though its symbols resolve" if files_were_read else made_for, "warning")
    if descriptor.has_gpu_operators and extension.backend.get() == "cpu" and host.uses_cuda():
        return _Misfit(f"is a CPU build, so its operators can't take {host.name}'s CUDA tensors", "warning")
    return None


@rule("extension-mismatch", "package-mismatch", consumers("extension", cuda_only=False))
def extension_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """An extension was built for another release, or another CUDA, of its framework.

    Its symbols decide. If they all resolve and only its metadata disagrees, that is a warning.
    """
    host = case.snapshot.consumer(consumer.framework)
    if host is None:
        raise NotApplicable
    pin = Requirement(host.name, consumer.requires.get(host.name, ""))
    evidence: Evidence = {"it asks for": str(pin)} if pin.specifier else {}
    misfit = _misfit(case, consumer, host, pin)
    if misfit is None:
        return Pass(evidence)
    return Fail(
        message=f"{consumer.label()} {misfit.problem}.",
        evidence=evidence | misfit.evidence,
        fix=f"Install the build of {consumer.name} for {host.label()}, or compile it here.",
        remedies=[MatchFramework(consumer.name)],
        severity=misfit.severity,
    )


def _with_plugins(case: Case) -> list[tuple[str, Consumer]]:
    return [(one.name, one) for one in case.programs if case.descriptor(one).plugins]


def _without_post_release(release: str) -> list[str]:
    return release.split(".")[:3]


@rule("plugin-mismatch", "package-mismatch", _with_plugins)
def plugin_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """JAX's CUDA plugin is of another release than jaxlib, which then refuses its kernels.

    A jaxlib before 0.5.3 does not compare the two and may well work, so there it is a warning.
    """
    plugins = case.descriptor(consumer).plugins
    assert plugins
    wanted, names = case.snapshot.release(plugins.match), plugins.for_cuda(consumer.cuda.need().major)
    installed = {name: release for name in names if (release := case.snapshot.release(name))}
    if not wanted or not installed:
        raise NotApplicable
    evidence: Evidence = {plugins.match: wanted}
    odd = [
        f"{name} {release}"
        for name, release in installed.items()
        if _without_post_release(release) != _without_post_release(wanted)
    ]
    if not odd:
        return Pass(evidence)
    version = Version.find(wanted)
    return Fail(
        message=f"{listing(odd)} {'are' if odd[1:] else 'is'} of another release than {plugins.match} {wanted}.",
        evidence=evidence,
        fix=f"Install the plugin of {plugins.match}'s release.",
        remedies=[RepairWheels(remove=(), reinstall=tuple(Owner("wheel", name, wanted) for name in names))],
        severity=error_unless(version is not None and version < plugins.compared_from),
    )


def _cuda_rival(case: Case, consumer: Consumer) -> str | None:
    for name in consumer.rivals:
        flavour = case.descriptor(consumer).flavour(name)
        if flavour and flavour.backend == "cuda":
            return name
    return None


@rule("rival-packages", "package-mismatch", consumers("framework", cuda_only=False))
def rival_packages(consumer: Consumer, case: Case) -> Verdict:
    """Two distributions of one framework are installed over each other, such as onnxruntime and onnxruntime-gpu.

    It is an error if the CPU one has won where a GPU is expected.
    """
    if not consumer.rivals:
        return Pass()
    beaten = _cuda_rival(case, consumer) if consumer.backend.need() == "cpu" else None
    names = [consumer.package, *consumer.rivals]
    ending = ", and the CPU one's files have won." if beaten else "; only one can work."
    owners = {name: Owner("wheel", name, case.snapshot.release(name) or "") for name in names}
    kept = owners.pop(beaten or consumer.package)
    # The rivals of a package with plugins are those plugins, and removing them does not touch the package itself.
    has_plugins = case.descriptor(consumer).plugins is not None
    return Fail(
        message=f"{listing(names)} are installed together{ending}",
        evidence={},
        fix="Uninstall all of them, then install one.",
        remedies=[] if has_plugins else [RepairWheels(remove=tuple(owners.values()), reinstall=(kept,))],
        severity="error" if beaten and case.expects_gpu() else "warning",
    )


def _weight_of_cpu_build(case: Case, consumer: Consumer) -> Severity:
    other_accelerator = any(one.backend.get() not in ("cpu", "cuda", None) for one in case.snapshot.consumers)
    if case.programs or other_accelerator:
        return "note"
    gpu_is_hearsay = isinstance(case.snapshot.gpus, Known) and case.snapshot.gpus.weak
    return error_unless(consumer.kind == "binary" or gpu_is_hearsay)


@rule(
    "cpu-only-build", "cpu-only-build", consumers("framework", "binary", cuda_only=False), caused_by=["rival-packages"]
)
def cpu_only_build(consumer: Consumer, case: Case) -> Verdict:
    """The framework is a build without CUDA, where a GPU is expected.

    It is an error if nothing else here uses the GPU, and a note beside a CUDA build of something else.
    ROCm and other builds are named, and not judged.
    """
    if not case.expects_gpu() or case.os == "macos":
        raise NotApplicable
    evidence: Evidence = {"build": consumer.backend}
    if consumer.backend.need() != "cpu":
        return Pass(evidence)
    message = f"{consumer.label()} is built without CUDA, so it can't use the GPU."
    fix = "Install or compile a CUDA build of it."
    if case.os == "windows":
        advice = case.descriptor(consumer).advice
        message = sentences(message, advice.windows_cpu_reason)
        fix = advice.windows_cpu_fix or fix
    elif case.variant == "jetson":
        fix = "Install NVIDIA's build for this JetPack: the package index has none for Jetson."
    severity = _weight_of_cpu_build(case, consumer)
    return Fail(message, evidence, fix, other_builds(consumer), severity=severity, key="cpu")
