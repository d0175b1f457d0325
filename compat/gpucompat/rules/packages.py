"""Python packages that were built for other partners, or without CUDA."""

from gpucompat.model.consumer import Consumer, Owner
from gpucompat.model.facts import Known, NotApplicable
from gpucompat.model.remedies import MatchFramework, OtherBuild, RepairWheels
from gpucompat.model.requirement import Requirement
from gpucompat.model.version import Version
from gpucompat.rules.base import Case, Evidence, Fail, Pass, Verdict, capped, consumers, listing, rule
from gpucompat.rules.symbols import is_runtime, lacked, names_of

# These compare their CUDA major with torch's as they are imported, and raise.
_STRICT_COMPANIONS = ("torchvision", "torchaudio")
# jaxlib/plugin_support.py compares the two releases. Before it, jax[cuda12]==0.4.35 itself installed unequal ones.
_JAXLIB_REFUSES_FROM = Version("0.5.3")


@rule("extension-mismatch", "package-mismatch", consumers("extension", cuda_only=False))
def extension_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """An extension was built for another release, or another CUDA, of its framework.

    Its symbols decide. If they all resolve and only its metadata disagrees, that is a warning.
    """
    host = case.snapshot.consumer(consumer.framework)
    if host is None:
        raise NotApplicable
    pin = Requirement(host.name, consumer.requires.get(host.name, ""))
    unpinned = bool(pin.specifier) and pin.admits_release(host.release.need()) is False
    gaps = [
        gap for gap in consumer.gaps if not is_runtime(gap) and not gap.cured_by and not case.library(gap.provider).name
    ]
    gaps = [gap for gap in gaps if gap.kind != "string-abi" or unpinned]
    absent = [load for load in consumer.all_loads() if not load.copies and load.use == "required"]
    own, theirs = consumer.cuda.get(), host.cuda.get()
    evidence: Evidence = {"it asks for": str(pin)} if pin.specifier else {}
    severity, made_for = (
        "error",
        f"was built for {pin if unpinned else f'another {host.name}'}, and {host.label()} is installed",
    )
    if consumer.uses_cuda() and host.backend.get() == "cpu":
        problem, severity = (
            f"is a CUDA build, and {host.label()} has no CUDA",
            capped("error", not absent and not case.pasted),
        )
    elif own and theirs and own.major != theirs.major:
        problem = f"is built for CUDA {own.cut()}, and {host.label()} for CUDA {theirs.cut()}"
        evidence |= {"its CUDA": consumer.cuda, f"{host.name}'s CUDA": host.cuda}
        severity = capped("error", not (absent or gaps or consumer.name in _STRICT_COMPANIONS))
    elif gaps:
        problem, evidence = (
            f"{made_for}: it needs {lacked(gaps[0])}, which is not there",
            {**evidence, **names_of(gaps[0])},
        )
    elif foreign := [load.soname for load in absent if not load.name]:
        problem = f"{made_for}: it needs {listing(foreign)}"
    elif unpinned:
        problem, severity = made_for + ("" if case.pasted else ", though its symbols resolve"), "warning"
    elif consumer.name == "torchvision" and consumer.backend.get() == "cpu" and host.uses_cuda():
        problem, severity = f"is a CPU build, so its operators can't take {host.name}'s CUDA tensors", "warning"
    else:
        return Pass(evidence)
    fix = f"Install the build of {consumer.name} for {host.label()}, or compile it here."
    return Fail(f"{consumer.label()} {problem}.", evidence, fix, [MatchFramework(consumer.name)], severity)


@rule(
    "plugin-mismatch", "package-mismatch", lambda case: [(one.name, one) for one in case.programs if one.name == "jax"]
)
def plugin_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """JAX's CUDA plugin is of another release than jaxlib, which then refuses its kernels.

    A jaxlib before 0.5.3 does not compare the two and may well work, so there it is a warning.
    """
    jaxlib, major = case.snapshot.release("jaxlib"), consumer.cuda.need().major
    parts = {name: case.snapshot.release(name) for name in (f"jax-cuda{major}-plugin", f"jax-cuda{major}-pjrt")}
    if not jaxlib or not any(parts.values()):
        raise NotApplicable
    odd = [
        f"{name} {release}"
        for name, release in parts.items()
        if release and release.split(".")[:3] != jaxlib.split(".")[:3]
    ]
    if not odd:
        return Pass({"jaxlib": jaxlib})
    remedy = RepairWheels((), tuple(Owner("wheel", name, jaxlib) for name in parts))
    version = Version.find(jaxlib)
    return Fail(
        f"{listing(odd)} {'are' if odd[1:] else 'is'} of another release than jaxlib {jaxlib}.",
        {"jaxlib": jaxlib},
        "Install the plugin of jaxlib's release.",
        [remedy],
        capped("error", version is not None and version < _JAXLIB_REFUSES_FROM),
    )


@rule("rival-packages", "package-mismatch", consumers("framework", cuda_only=False))
def rival_packages(consumer: Consumer, case: Case) -> Verdict:
    """Two distributions of one framework are installed over each other, such as onnxruntime and onnxruntime-gpu.

    It is an error if the CPU one has won where a GPU is expected.
    """
    if not consumer.rivals:
        return Pass()
    wanted = next((name for name in consumer.rivals if name.endswith("-gpu") or name == "tensorflow"), None)
    lost = consumer.backend.need() == "cpu" and wanted is not None
    keep = wanted if lost and wanted else consumer.package
    names = [consumer.package, *consumer.rivals]
    owners = {name: Owner("wheel", name, case.snapshot.release(name) or "") for name in names}
    message = f"{listing(names)} are installed together" + (
        ", and the CPU one's files have won." if lost else "; only one can work."
    )
    remedies = (
        [RepairWheels(tuple(owners[name] for name in names if name != keep), (owners[keep],))]
        if consumer.name != "jax"
        else []
    )
    return Fail(
        message,
        {},
        "Uninstall all of them, then install one.",
        remedies,
        "error" if lost and case.expects_gpu() else "warning",
    )


@rule("cpu-only-build", "cpu-only-build", consumers("framework", "binary", cuda_only=False), after=["rival-packages"])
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
    other_gpu = any(one.backend.get() not in ("cpu", "cuda", None) for one in case.snapshot.consumers)
    severity = "note" if case.programs or other_gpu else "warning" if consumer.kind == "binary" else "error"
    message, fix = (
        f"{consumer.label()} is built without CUDA, so it can't use the GPU.",
        "Install or compile a CUDA build of it.",
    )
    if consumer.name == "tensorflow" and case.os == "windows":
        message, fix = (
            f"{message} Releases after 2.10 have no GPU build for Windows.",
            "Use it under WSL 2, or stay with 2.10.",
        )
    elif case.variant == "jetson":
        fix = "Install NVIDIA's build for this JetPack: the package index has none for Jetson."
    elif consumer.name == "torch" and case.os == "windows":
        message += " On Windows, that is what a plain `pip install torch` gives."
    remedies = (
        [OtherBuild(consumer.name, True), OtherBuild(consumer.name, False)] if consumer.kind == "framework" else []
    )
    if isinstance(case.snapshot.gpus, Known) and case.snapshot.gpus.weak:
        severity = capped(severity, True)
    return Fail(message, evidence, fix, remedies, severity, "cpu")
