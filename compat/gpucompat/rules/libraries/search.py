"""Libraries that are hidden by a wrong copy, damaged, or missing."""

from typing import get_args

from gpucompat.model.consumer import Consumer, ConsumerKind, Library, Load
from gpucompat.model.facts import NotApplicable
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import (
    AddEntry,
    Administer,
    InstallLibraries,
    NewerRelease,
    OtherBuild,
    Remedy,
    SupplyLibraries,
)
from gpucompat.model.search import ON_REQUEST
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.builds import built_cudnn, cudnn_fits
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import (
    MIXED,
    MOST_EVIDENCE,
    described,
    differ,
    is_runtime,
    lacked,
    nvidia_wheels,
    off_the_path,
    reinstalling_wheels,
    route,
    unfit_substitute,
    used,
)
from gpucompat.rules.subjects import consumers

_MOST_MISSING_SHOWN = 8


class _Shadowing(NamedTuple):
    loads: list[Load]  # that a wrong copy wins
    hidden: list[str]  # the copies that would do
    harm: str
    certain: bool = True


def _by_symbols(consumer: Consumer) -> _Shadowing | None:
    for gap in consumer.gaps:
        loads = [load for load in consumer.loads.need() if load.copies and load.path == gap.provider]
        if loads and gap.cured_by and not is_runtime(gap):
            harm = f"It lacks {lacked(gap)}, which {file_name(gap.needed_by)} needs."
            return _Shadowing(loads, list(gap.cured_by), harm)
    return None


def _are_other_files(winner: Library, own: Library) -> bool:
    return differ(winner, own) or (not winner.version.get() and winner.size != own.size)


def _by_split_family(case: Case, loads: list[Load], family: str) -> _Shadowing | None:
    """Parts that come from elsewhere than the front library, and differ from those that were installed beside it."""
    front = next((load for load in loads if load.name == family), None)
    if front is None:
        return None
    home = folder_of(front.path)
    strays, hidden = [], []
    for load in loads:
        if load.name == family or case.matrices.family(load.name) != family or folder_of(load.path) == home:
            continue
        own = next((copy.path for copy in load.copies if folder_of(copy.path) == home), None)
        if own and _are_other_files(case.library(load.path), case.library(own)):
            strays.append(load)
            hidden.append(own)
    if not strays:
        return None
    stray_version, own_version = case.library(strays[0].path).version.get(), case.library(hidden[0]).version.get()
    # cuDNN compares its parts' versions. cuBLAS does not, and a newer cuBLASLt often serves an older cuBLAS.
    is_older = stray_version is not None and own_version is not None and stray_version < own_version
    harm = f"The parts of {case.matrices.label(family)} must all come from one release."
    return _Shadowing(strays, hidden, harm, certain=family == "cudnn" or is_older)


def _by_cudnn_version(case: Case, consumer: Consumer, loads: list[Load]) -> _Shadowing | None:
    built = built_cudnn(case, consumer).get()
    front = next((load for load in loads if load.name == "cudnn"), None)
    if built is None or front is None:
        return None
    version = case.library(front.path).version.get()
    if version is None or cudnn_fits(built, version):
        return None
    hidden = []
    for copy in front.copies:
        other = case.library(copy.path).version.get()
        if other and cudnn_fits(built, other):
            hidden.append(copy.path)
    if not hidden:
        return None
    return _Shadowing([front], hidden, f"{consumer.name} needs cuDNN {built.cut()} or a later {built.major}.x.")


@rule(
    "library-shadowed",
    "library-shadowed",
    consumers("framework", "package", "binary", "extension", cuda_only=False),
    caused_by=MIXED,
    question="whether the right copy of each library is loaded by {}",
)
def library_shadowed(consumer: Consumer, case: Case) -> Verdict:
    """A wrong copy of a library is found first, and will break the program.

    It lacks a symbol, is too old, or is one part of cuDNN or cuBLAS from another release than the rest. An old copy
    that nothing will load is not reported.
    """
    if not consumer.uses_cuda() and not consumer.loads.get():
        raise NotApplicable
    loads = [load for load in used(consumer) if load.copies]
    found = (
        _by_symbols(consumer)
        or _by_split_family(case, loads, "cudnn")
        or _by_split_family(case, loads, "cublas")
        or _by_cudnn_version(case, consumer, loads)
    )
    if found is None:
        return Pass()
    first = found.loads[0]
    winner, own = case.library(first.path), case.library(found.hidden[0])
    what = f"{winner.path} ({described(case, winner)})" if winner.version.get() else winner.path
    instead = f"{described(case, own)} in {folder_of(own.path)}" if own.version.get() else own.path
    evidence: Evidence = {
        load.soname: " hides ".join(copy.path for copy in load.copies[:2]) for load in found.loads[:MOST_EVIDENCE]
    }
    return Fail(
        message=f"{consumer.label()} loads {what} {route(first)}, in place of {instead}. {found.harm}",
        evidence=evidence,
        fix="Take that copy off the search path.",
        remedies=off_the_path(found.loads, found.hidden),
        severity=error_unless(not (consumer.modelled and found.certain)),
        key=winner.path,
    )


@rule(
    "library-damaged",
    "library-missing",
    consumers(*get_args(ConsumerKind), cuda_only=False),
    caused_by=MIXED,
    question="whether the libraries of {} are whole",
)
def library_damaged(consumer: Consumer, case: Case) -> Verdict:
    """The copy that will be loaded is cut off, empty, or no library at all.

    The loader fails on it, or dies with SIGBUS, and does not look further.
    """
    damaged = [load for load in consumer.all_loads() if load.damage and load.copies and load.use != "unused"]
    if not damaged:
        return Pass()
    first = damaged[0]
    others = [copy.path for load in damaged for copy in load.copies[1:]] + list(first.elsewhere)
    return Fail(
        message=f"{consumer.label()} loads {first.path} {route(first)}, and {first.damage}.",
        evidence={load.path: load.damage for load in damaged[:MOST_EVIDENCE]},
        fix="Reinstall it, or delete it.",
        remedies=[*reinstalling_wheels(case, damaged), *off_the_path(damaged, others[:1])],
        severity=case.weight(consumer),
        key=first.path,
    )


def nearby_copies(case: Case, consumer: Consumer, missing: list[Load]) -> list[str]:
    """For each load that has one, a copy that lies off the search path and may be for the consumer's CUDA."""
    major, found = consumer.cuda_major(), []
    for load in missing:
        for path in load.elsewhere:
            if major is None or case.library(path).cuda_major.get() in (major, None):
                found.append(path)
                break
    return found


def _is_for_another_cuda_than_the_rest(case: Case, consumer: Consumer) -> bool:
    here = {one.cuda_major() for one in case.snapshot.consumers if one is not consumer}
    here |= {wheel.cuda_major for wheel in nvidia_wheels(case)}
    here.discard(None)
    return bool(here) and consumer.cuda_major() not in here


def _other_cudnn(case: Case, missing: list[Load]) -> Version | None:
    """The installed cuDNN, if what is missing is cuDNN of another major."""
    wanted = {Version.find(load.soname.partition(".so.")[2]) for load in missing if load.name.startswith("cudnn")}
    for wheel in nvidia_wheels(case):
        version = Version.find(wheel.version) if wheel.name.startswith("nvidia-cudnn") else None
        if version and wanted and version.cut(1) not in wanted:
            return version
    return None


def _supplying(case: Case, consumer: Consumer, missing: list[Load], nearby: list[str]) -> list[Remedy]:
    remedies = reinstalling_wheels(case, missing)
    if nearby:
        remedies.append(AddEntry(tuple(nearby)))
    if any(load.soname.lower().startswith(("msvcp", "vcruntime")) for load in missing):
        remedies.append(Administer("Install the Visual C++ runtime.", ("install-visual-cpp-runtime",)))
    families = tuple(dict.fromkeys(case.matrices.family(load.name) for load in missing if load.name))
    if not families:
        return remedies
    if consumer.kind in ("package", "extension"):
        supply, newer = SupplyLibraries(consumer.name), NewerRelease(consumer.name)
        # An older cuDNN would replace the one that is installed, so a release that does without it is tried first.
        return remedies + ([newer, supply] if _other_cudnn(case, missing) else [supply, newer])
    # Where there is a wheel for each CUDA, the smallest change is to take the one for the CUDA that is here.
    if case.descriptor(consumer).has_a_wheel_for_each_cuda and _is_for_another_cuda_than_the_rest(case, consumer):
        remedies.append(OtherBuild(consumer.name, same_release=True))
    remedies.append(InstallLibraries(consumer.name, families))
    if consumer.kind == "framework":
        remedies.append(OtherBuild(consumer.name, same_release=False))
    return remedies


def _what_is_missing(consumer: Consumer, missing: list[Load]) -> str:
    names = listing(load.soname for load in missing)
    if missing[0].weak:
        return f"{consumer.label()} may ask for {names}, which {'is' if len(missing) == 1 else 'are'} not found."
    if consumer.kind != "wheels" and not all(load.copies for load in missing):
        return f"{consumer.label()} needs {names}, which {'is' if len(missing) == 1 else 'are'} not found."
    message = f"{listing(str(load.lost_from) for load in missing)} lists {names}, which is not on disk."
    if missing[0].copies:
        message += f" {missing[0].path} is loaded in its place, and does not fit."
    return message


def _why_missing(case: Case, consumer: Consumer, missing: list[Load], nearby: list[str]) -> str:
    if forbidden := next((load.forbidden for load in missing if load.forbidden), ""):
        return f"The search passes over {forbidden}, which this user may not read."
    if first := next((load.found_after for load in missing if load.found_after), ""):
        return f"It is found only if {first} is imported first, which loads it."
    if consumer.kind != "framework" and (cudnn := _other_cudnn(case, missing)):
        return f"The cuDNN that is installed is {cudnn}, of another major."
    if nearby:
        return f"A fitting copy lies off the search path, in {folder_of(nearby[0])}."
    major, toolkit = consumer.cuda_major(), case.snapshot.toolkit()
    other = toolkit.version.get() if toolkit else None
    if major and other and other.major != major and any(load.name for load in missing):
        return f"It is built for CUDA {major}, and the toolkit here is {other.cut()}."
    return ""


def _may_do_without(case: Case, consumer: Consumer, missing: list[Load], nearby: list[str]) -> bool:
    descriptor = case.descriptor(consumer)
    if missing[0].weak or not consumer.modelled:
        return True
    if descriptor.falls_back_to_cpu and not case.expects_gpu():
        return True
    # An extension's own Python may load the wheel that lies nearby.
    if consumer.kind == "extension" and nearby:
        return True
    # The package that it came with may use none of the features that these libraries are for.
    came_with_another = case.demand(consumer).level not in ("named", "asked")
    return came_with_another and all(load.name in descriptor.feature_libraries for load in missing)


@rule(
    "library-missing",
    "library-missing",
    consumers("framework", "package", "binary", "extension", "wheels", cuda_only=False),
    caused_by=[
        *MIXED,
        "extension-mismatch",
        "no-fitting-library",
        "partner-mismatch",
        "library-damaged",
        "needs-glibc",
        "package-damaged",
    ],
    question="whether all the libraries of {} are found",
)
def library_missing(consumer: Consumer, case: Case) -> Verdict:
    """A library that the program needs is not found.

    TensorFlow and ONNX Runtime then fall back to the CPU without failing: that is an error on a machine
    with a GPU and in `check`, and a warning elsewhere. It is also a warning for a library that a package only names
    in its files, or that is found if another package is imported first.
    """
    if not consumer.uses_cuda() and not consumer.loads.get():
        raise NotApplicable
    required = [load for load in consumer.loads.need() if load.use == "required"]
    missing = [load for load in required if not load.copies or unfit_substitute(case, consumer, load)]
    if not missing:
        return Pass()
    # Where some need is certain, the doubtful ones would only blur the message.
    missing = [load for load in missing if not load.weak] or missing
    nearby = nearby_copies(case, consumer, missing)
    falls_back = case.descriptor(consumer).falls_back_to_cpu
    message = sentences(
        _what_is_missing(consumer, missing),
        "It will run on the CPU." if falls_back else "",
        _why_missing(case, consumer, missing, nearby),
    )
    fix = "Install it." if len(missing) == 1 else "Install them."
    if nearby:
        fix = "Put its folder on the library search path."
    forbidden = next((load.forbidden for load in missing if load.forbidden), "")
    if forbidden:
        fix = f"Let this user read {forbidden}, or install a copy elsewhere."
    is_of_another_cudnn = consumer.kind != "framework" and _other_cudnn(case, missing) is not None
    shown = missing[:_MOST_MISSING_SHOWN]
    return Fail(
        message=message,
        evidence={load.soname: f"needed by {load.needed_by or consumer.name}" for load in shown},
        fix=fix,
        remedies=[] if forbidden else _supplying(case, consumer, missing, nearby),
        severity=error_unless(_may_do_without(case, consumer, missing, nearby)),
        cause="cudnn-version" if is_of_another_cudnn else "",
        key=f"{listing(load.soname for load in missing)} {consumer.cuda_major()}",
    )


@rule(
    "preload-needed",
    "library-missing",
    consumers("framework"),
    caused_by=["library-missing"],
    question="whether NVIDIA's libraries must be preloaded for {}",
)
def preload_needed(consumer: Consumer, case: Case) -> Verdict:
    """ONNX Runtime finds NVIDIA's wheels only if the program loads them first."""
    winners = [load.copies[0] for load in consumer.all_loads() if load.copies and load.use == "required"]
    if not any(winner.via == ON_REQUEST for winner in winners):
        return Pass()
    message = f"{consumer.label()} does not look in NVIDIA's wheels by itself."
    return Fail(message, {}, case.descriptor(consumer).advice.preload, severity="note")
