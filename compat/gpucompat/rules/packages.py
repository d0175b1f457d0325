"""Python packages that were built for other partners, or without CUDA."""

from gpucompat.model.consumer import Consumer, Owner
from gpucompat.model.facts import Known, NotApplicable
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import HonourPin, MatchFramework, NewerRelease, OlderNumpy, RepairWheels, Unset
from gpucompat.model.requirement import Requirement, is_named_for_cuda
from gpucompat.model.result import Severity
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.demand import Demand
from gpucompat.rules.driver.fit import other_builds
from gpucompat.rules.libraries.loads import lacked, names_of
from gpucompat.rules.libraries.symbols import unexplained_gaps
from gpucompat.rules.subjects import consumers


class _Misfit(NamedTuple):
    problem: str  # the rest of a sentence that starts with the extension's name
    severity: Severity = "error"
    evidence: Evidence = {}


def _breaks(pin: Requirement, host: Consumer) -> bool:
    return bool(pin.specifier) and pin.admits_release(host.release.need()) is False


def _misfit(case: Case, extension: Consumer, host: Consumer, pin: Requirement) -> _Misfit | None:
    descriptor, files_were_read = case.descriptor(extension), case.knowledge.files_were_read
    breaks_pin = _breaks(pin, host)
    # With the right release of the framework, a std::string gap is left to cxx-abi.
    gaps = [gap for gap in unexplained_gaps(case, extension) if gap.kind != "string-abi" or breaks_pin]
    absent = [load for load in extension.all_loads() if not load.copies and load.use == "required"]
    marks = case.descriptor(host).extensions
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
    if of_the_framework := [load.soname for load in absent if marks.is_library(load.soname)]:
        return _Misfit(f"{made_for}: it needs {listing(of_the_framework)}")
    if breaks_pin:
        if case.knowledge.is_predicted:
            return _Misfit(f"was built for {pin}, and the project has {host.label()}")
        return _Misfit(
            f"{made_for}, though every symbol that it needs is there" if files_were_read else made_for, "warning"
        )
    has_gpu_operators = descriptor.has_gpu_operators or extension.has_a_cuda_build
    if has_gpu_operators and extension.backend.get() == "cpu" and host.uses_cuda():
        return _Misfit(f"is a CPU build, so its operators can't take {host.name}'s CUDA tensors", "warning")
    return None


@rule(
    "extension-mismatch",
    "package-mismatch",
    consumers("extension", cuda_only=False),
    question="whether the installed framework suits {}",
)
def extension_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """An extension was built for another release, or another CUDA, of its framework.

    If the framework has every symbol that it needs and only its metadata disagrees, that is a warning.
    """
    host = case.snapshot.consumer(consumer.framework)
    if host is None:
        raise NotApplicable
    pin = Requirement(host.name, consumer.requires.get(host.name, ""))
    evidence: Evidence = {"it asks for": str(pin)} if pin.specifier else {}
    misfit = _misfit(case, consumer, host, pin)
    if misfit is None:
        return Pass(evidence)
    # A companion follows its framework. Any other extension is what the framework was installed for.
    is_companion = any(consumer.name in row.companions for row in case.matrices.builds(host.name))
    is_the_product = misfit.severity == "error" and not is_companion
    was_left_behind = is_the_product and _breaks(pin, host)
    return Fail(
        message=f"{consumer.label()} {misfit.problem}.",
        evidence=evidence | misfit.evidence,
        fix=f"Install the build of {consumer.name} for {host.label()}, or compile it here.",
        remedies=[MatchFramework(consumer.name), *([HonourPin(consumer.name)] if was_left_behind else [])],
        severity=misfit.severity,
        leads=is_the_product and case.demand(consumer).level in ("named", "asked"),
    )


def _with_a_choice(case: Case) -> list[tuple[str, Consumer]]:
    return [(one.name, one) for one in case.snapshot.consumers if one.choice]


@rule(
    "no-fitting-library",
    "package-mismatch",
    _with_a_choice,
    tags=[Tag.FIT],
    question="whether there is a library for this CUDA and framework in {}",
)
def no_fitting_library(consumer: Consumer, case: Case) -> Verdict:
    """A package ships a library for each CUDA or each release of its framework, and none is for the installed one.

    Or a variable makes it pick one that it lacks, or that can't be loaded here.
    """
    choice = consumer.choice
    assert choice
    evidence: Evidence = {"it has libraries for": " ".join(map(str, choice.offered))}
    absent = [load.soname for load in consumer.all_loads() if not load.copies and load.use == "required"]
    if choice.fits and not absent:
        return Pass(evidence)
    if choice.variable:
        problem = f"the loader can't find {listing(absent)} for that" if choice.fits else "it has none"
        message = (
            f"{choice.variable}={case.host.variable(choice.variable)} makes {consumer.label()} take its library for "
            f"CUDA {choice.wanted}, and {problem}."
        )
        return Fail(message, evidence, f"Unset {choice.variable}.", [Unset(choice.variable)])
    span = " to ".join(dict.fromkeys(map(str, (choice.offered[0], choice.offered[-1]))))
    message = f"{consumer.label()} has libraries for {choice.partner} {span}, and none for the {choice.wanted} here."
    fix = f"Install a release of {consumer.name} for {choice.partner} {choice.wanted}."
    # A helper that picks among libraries often has a slower way, for when none fits.
    may_do_without = case.descriptor(consumer).picks is None and case.demand(consumer).level not in ("named", "asked")
    return Fail(
        message,
        evidence,
        fix,
        [NewerRelease(consumer.name)],
        severity=error_unless(may_do_without or choice.is_for_a_part),
    )


@rule(
    "partner-mismatch",
    "package-mismatch",
    consumers("package"),
    question="whether the installed packages are those expected by {}",
)
def partner_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """A package links the library of another package, and was built for another release of that.

    If that library has every symbol that it needs and only its metadata disagrees, that is a warning.
    """
    for name in consumer.links:
        pin, release = Requirement(name, consumer.requires.get(name, "")), case.snapshot.release(name)
        if not release or not pin.specifier or pin.admits_release(release) is not False:
            continue
        message = f"{consumer.label()} was built for {pin}, and {name} {release} is installed"
        evidence: Evidence = {"it asks for": str(pin)}
        gaps = unexplained_gaps(case, consumer)
        absent = [load.soname for load in consumer.all_loads() if not (load.copies or load.name or load.weak)]
        if gaps or absent:
            message += f": it needs {lacked(gaps[0]) if gaps else listing(absent)}, which is not there"
        fix = f"Install {pin}, or the release of {consumer.name} that goes with {name} {release}."
        return Fail(f"{message}.", evidence, fix, severity=error_unless(not (gaps or absent)))
    return Pass()


@rule(
    "numpy-mismatch",
    "package-mismatch",
    consumers("framework", "package", "extension", cuda_only=False),
    question="whether the installed NumPy suits {}",
)
def numpy_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """A package is built against NumPy 1, and NumPy 2 is installed.

    It fails with "A module that was compiled using NumPy 1.x cannot be run in NumPy 2".
    """
    if not consumer.for_numpy_1:
        return Pass()
    message = (
        f"{consumer.label()} is built against NumPy 1, and can't work with NumPy {case.snapshot.release('numpy')}."
    )
    fix = f"Install a newer release of {consumer.name}, or NumPy 1."
    return Fail(message, {"built against NumPy 1": consumer.for_numpy_1}, fix, [OlderNumpy()], key="numpy")


def _with_plugins(case: Case) -> list[tuple[str, Consumer]]:
    return [(one.name, one) for one in case.programs if case.descriptor(one).plugins]


def _without_post_release(release: str) -> list[str]:
    return release.split(".")[:3]


@rule("plugin-mismatch", "package-mismatch", _with_plugins, question="whether the CUDA plugin matches {}")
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
        if (flavour and flavour.backend == "cuda") or (consumer.kind != "framework" and is_named_for_cuda(name)):
            return name
    return None


@rule(
    "rival-packages",
    "package-mismatch",
    consumers("framework", "package", "extension", cuda_only=False),
    question="whether two builds of {} overwrite each other",
)
def rival_packages(consumer: Consumer, case: Case) -> Verdict:
    """Two distributions of one package are installed over each other, such as onnxruntime and onnxruntime-gpu.

    It is an error if the files are now the CPU build's, and a GPU is expected.
    """
    if not consumer.rivals:
        return Pass()
    beaten = _cuda_rival(case, consumer) if consumer.backend.need() == "cpu" else None
    names = [consumer.package, *consumer.rivals]
    ending = ", and the CPU build has overwritten the other's files." if beaten else "; only one can work."
    owners = {name: Owner("wheel", name, case.snapshot.release(name) or "") for name in names}
    kept = owners.pop(beaten or consumer.package)
    # The rivals of a package with plugins are those plugins, and removing them does not touch the package itself.
    has_plugins = case.descriptor(consumer).plugins is not None
    cause = "cpu-only-build" if beaten and consumer.kind != "framework" else ""
    return Fail(
        message=f"{listing(names)} are installed together{ending}",
        evidence={},
        fix="Uninstall all of them, then install one.",
        remedies=[] if has_plugins else [RepairWheels(remove=tuple(owners.values()), reinstall=(kept,))],
        severity="error" if beaten and case.expects_gpu() else "warning",
        cause=cause,
    )


def _cpu_builds_demand(case: Case, consumer: Consumer) -> Demand:
    """A framework that only its own extensions require was installed together with them."""
    demand = case.demand(consumer)
    extensions = {one.package for one in case.snapshot.consumers if one.framework == consumer.name}
    others = tuple(name for name in demand.required_by if name not in extensions)
    if demand.level == "named" or (demand.level != "asked" and others):
        return demand._replace(required_by=others)
    return Demand("asked")


def _weight_of_cpu_build(case: Case, consumer: Consumer, demand: Demand) -> Severity:
    if demand.level == "named":
        return "error"
    other_accelerator = any(one.backend.get() not in ("cpu", "cuda", None) for one in case.snapshot.consumers)
    if case.programs or other_accelerator or case.gpu_is_optional(consumer):
        return "note"
    gpu_is_hearsay = isinstance(case.snapshot.gpus, Known) and case.snapshot.gpus.weak
    # Nothing but its being here shows that a package which we don't know was meant for the GPU.
    is_a_guess = consumer.kind == "binary" or consumer.has_a_cuda_build
    return error_unless(is_a_guess or gpu_is_hearsay or demand.level != "asked")


def _may_be_cpu_builds(case: Case) -> list[tuple[str, Consumer]]:
    """A package with no descriptor may have no CUDA build at all, so it counts only if it shows one, or is named."""
    found = [one for one in case.snapshot.consumers if one.kind in ("framework", "binary")]
    for one in case.snapshot.consumers:
        if one.kind in ("package", "extension"):
            is_described = one.kind == "package" and (case.descriptor(one).role == "package" or one.has_a_cuda_build)
            follows_its_framework = case.descriptor(one).picks is not None
            if (is_described and not follows_its_framework) or case.demand(one).level == "named":
                found.append(one)
    return [(one.name, one) for one in found]


@rule(
    "cpu-only-build",
    "cpu-only-build",
    _may_be_cpu_builds,
    caused_by=["rival-packages"],
    tags=[Tag.WEIGHS_DEMAND],
    question="whether the build of {} has CUDA",
)
def cpu_only_build(consumer: Consumer, case: Case) -> Verdict:
    """The framework or package is a build without CUDA, where a GPU is expected.

    It is an error if it was asked for and nothing else here uses the GPU. It is a warning if it only came with another
    package, and a note beside a CUDA build of something else. ROCm and other builds are named, and not judged.
    """
    if not case.expects_gpu() or case.os == "macos":
        raise NotApplicable
    evidence: Evidence = {"build": consumer.backend}
    if consumer.backend.need() != "cpu":
        return Pass(evidence)
    advice, demand = case.descriptor(consumer).advice, _cpu_builds_demand(case, consumer)
    message = f"{consumer.label()} is built without CUDA, so it can't use the GPU."
    fix = advice.cpu_fix or "Install or compile a CUDA build of it."
    if consumer.cuda_extras:
        message = f"{consumer.label()} is installed without its extra for CUDA, so it can't use the GPU."
        fix = f"Install {' or '.join(f'{consumer.package}[{extra}]' for extra in consumer.cuda_extras[-3:])}."
    if case.os == "windows":
        message = sentences(message, advice.windows_cpu_reason)
        fix = advice.windows_cpu_fix or fix
    elif case.variant == "jetson":
        fix = "Install NVIDIA's build for this JetPack: the package index has none for Jetson."
    severity = _weight_of_cpu_build(case, consumer, demand)
    if demand.level not in ("named", "asked"):
        message += f" It came with {listing(demand.required_by, 3)}, and this affects only what runs through it."
        fix = sentences("If that should use the GPU too:", fix) if severity == "note" else fix
    return Fail(message, evidence, fix, other_builds(consumer), severity=severity, key="cpu")
