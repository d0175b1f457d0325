"""Libraries that are missing, damaged, hidden by a wrong copy, or unfit."""

from gpucompat.model.consumer import Consumer, Gap, Library, Load
from gpucompat.model.facts import NotApplicable, Undecidable
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.remedies import AddEntry, InstallLibraries, OtherBuild, Remedy, RepairWheels, Restore
from gpucompat.model.search import ON_REQUEST
from gpucompat.model.version import Version
from gpucompat.rules import versions
from gpucompat.rules.base import Case, Evidence, Fail, Pass, Verdict, capped, consumers, listing, rule, used
from gpucompat.rules.cudnn_fit import built_cudnn, cudnn_fits
from gpucompat.rules.mixing import described, off_the_path, route, unfit_substitute
from gpucompat.rules.symbols import is_runtime, lacked

MIXED = ["wheel-overwritten", "wheel-files-deleted", "cuda-mixed"]
_FALL_BACK_TO_CPU = ("tensorflow", "onnxruntime")


def _differ(one: Library, other: Library) -> bool:
    first, second = one.version.get(), other.version.get()
    return not first.cut(3).agrees(second.cut(3)) if first and second else False


def _split_family(case: Case, loads: list[Load], family: str) -> list[tuple[Load, str]]:
    """Parts that differ from the front library, each with the hidden copy that was installed beside it."""
    front = next((load for load in loads if load.name == family and load.copies), None)
    found = []
    for load in loads if front else ():
        assert front
        own = next((copy.path for copy in load.copies[1:] if folder_of(copy.path) == folder_of(front.path)), None)
        if (
            own
            and load.name != family
            and case.matrices.family(load.name) == family
            and folder_of(load.path) != folder_of(own)
        ):
            winner, beside = case.library(load.path), case.library(own)
            if _differ(winner, beside) or (not winner.version.get() and winner.size != beside.size):
                found.append((load, own))
    return found


def _shadowing(case: Case, consumer: Consumer) -> tuple[list[Load], list[str], str, bool] | None:
    """The loads that a wrong copy wins, the copies that it hides, the harm, and whether that harm is certain."""
    loads = [load for load in consumer.loads.need() if load.copies]
    for gap in consumer.gaps:
        losers = [load for load in loads if load.path == gap.provider]
        if losers and gap.cured_by and not is_runtime(gap):
            return losers, list(gap.cured_by), f"It lacks {lacked(gap)}, which {file_name(gap.needed_by)} needs.", True
    loads = [load for load in loads if load.use != "unused"]
    for family in ("cudnn", "cublas"):
        if split := _split_family(case, loads, family):
            winner, own = case.library(split[0][0].path).version.get(), case.library(split[0][1]).version.get()
            certain = family == "cudnn" or bool(winner and own and winner < own)
            harm = f"The parts of {case.matrices.label(family)} must all come from one release."
            return [load for load, _ in split], [path for _, path in split], harm, certain
    built, front = built_cudnn(case, consumer).get(), next((load for load in loads if load.name == "cudnn"), None)
    if built and front and (version := case.library(front.path).version.get()) and not cudnn_fits(built, version):
        hidden = [
            copy.path
            for copy in front.copies
            if (other := case.library(copy.path).version.get()) and cudnn_fits(built, other)
        ]
        if hidden:
            return [front], hidden, f"{consumer.name} needs cuDNN {built.cut()} or a later {built.major}.x.", True
    return None


@rule(
    "library-shadowed", "library-shadowed", consumers("framework", "binary", "extension", cuda_only=False), after=MIXED
)
def library_shadowed(consumer: Consumer, case: Case) -> Verdict:
    """A wrong copy of a library wins the search, and will break the program.

    It lacks a symbol, is too old, or is one part of cuDNN or cuBLAS from another release than the rest.
    An old copy that nothing will load is not reported.
    """
    if not consumer.uses_cuda() and not consumer.loads.get():
        raise NotApplicable
    found = _shadowing(case, consumer)
    if found is None:
        return Pass()
    loads, hidden, harm, certain = found
    winner, own = case.library(loads[0].path), case.library(hidden[0])
    what = f" ({described(case, winner)})" if winner.version.get() else ""
    instead = f"{described(case, own)} in {folder_of(own.path)}" if own.version.get() else own.path
    message = f"{consumer.label()} loads {winner.path}{what} {route(loads[0])}, in place of {instead}. {harm}"
    evidence: Evidence = {load.soname: " hides ".join(copy.path for copy in load.copies[:2]) for load in loads[:6]}
    severity = capped("error", not consumer.modelled or not certain)
    return Fail(
        message, evidence, "Take that copy off the search path.", off_the_path(loads, hidden), severity, winner.path
    )


def _wheels_listing(case: Case, loads: list[Load]) -> list[Remedy]:
    owners = [load.lost_from for load in loads] + [
        owner for load in loads for owner in (case.library(load.path).owner, *case.library(load.path).displaced)
    ]
    wheels = tuple(dict.fromkeys(owner for owner in owners if owner and owner.kind == "wheel"))
    return [RepairWheels((), wheels)] if wheels else []


@rule(
    "library-damaged",
    "library-missing",
    consumers("framework", "binary", "extension", "wheels", "toolkit", cuda_only=False),
    after=MIXED,
)
def library_damaged(consumer: Consumer, case: Case) -> Verdict:
    """The copy that will be loaded is cut off, empty, or no library at all.

    The loader fails on it, or dies with SIGBUS, and does not look further.
    """
    damaged = [load for load in consumer.all_loads() if load.damage and load.copies and load.use != "unused"]
    if not damaged:
        return Pass()
    first = damaged[0]
    whole = [copy.path for load in damaged for copy in load.copies[1:]] or list(first.elsewhere[:1])
    remedies = [*_wheels_listing(case, damaged), *off_the_path(damaged, whole[:1])]
    message = f"{consumer.label()} loads {first.path} {route(first)}, and {first.damage}."
    return Fail(
        message,
        {load.path: load.damage for load in damaged[:6]},
        "Reinstall it, or delete it.",
        remedies,
        case.weight(consumer),
        first.path,
    )


def _install(case: Case, consumer: Consumer, missing: list[Load], nearby: list[str]) -> list[Remedy]:
    remedies = _wheels_listing(case, missing)
    if nearby:
        remedies.append(AddEntry(tuple(nearby)))
    if any(load.soname.lower().startswith(("msvcp", "vcruntime")) for load in missing):
        remedies.append(
            Restore("Install the Visual C++ runtime.", ("winget install Microsoft.VCRedist.2015+.x64",), False)
        )
    names = tuple(dict.fromkeys(case.matrices.family(load.name) for load in missing if load.name))
    install: list[Remedy] = [InstallLibraries(consumer.name, names)] if names else []
    swap: list[Remedy] = [OtherBuild(consumer.name, True)] if consumer.kind == "framework" and names else []
    # CuPy has a wheel for each CUDA, and the smallest change is the one for the CUDA that is here.
    here = {one.cuda.need().major for one in case.snapshot.consumers if one.cuda.get() and one is not consumer}
    here |= {
        content[1]
        for name, version in (
            case.snapshot.python.need().packages.otherwise({}) if case.snapshot.python.get() else {}
        ).items()
        if (content := case.matrices.library_of_wheel(name, version)) and content[1]
    }
    wrong_wheel = consumer.name == "cupy" and here and consumer.cuda.otherwise(Version("0")).major not in here
    return (
        remedies + (swap + install if wrong_wheel else install) + ([OtherBuild(consumer.name, False)] if swap else [])
    )


@rule(
    "library-missing",
    "library-missing",
    consumers("framework", "binary", "extension", "wheels", cuda_only=False),
    after=[*MIXED, "extension-mismatch", "library-damaged"],
)
def library_missing(consumer: Consumer, case: Case) -> Verdict:
    """A library that the program needs is not found.

    TensorFlow and ONNX Runtime then fall back to the CPU without failing: that is an error on a machine
    with a GPU and in `check`, and a warning elsewhere.
    """
    if not consumer.uses_cuda() and not consumer.loads.get():
        raise NotApplicable
    required = [load for load in used(consumer) if load.use == "required"]
    missing = [load for load in required if not load.copies or unfit_substitute(case, consumer, load)]
    if not missing:
        return Pass()
    major = consumer.cuda.need().major if consumer.cuda.get() else None
    fitting = (
        [path for path in load.elsewhere if case.library(path).cuda_major.get() in (major, None) or not major]
        for load in missing
    )
    nearby = [paths[0] for paths in fitting if paths]
    names = listing(load.soname for load in missing)
    message = f"{consumer.label()} needs {names}, which {'is' if len(missing) == 1 else 'are'} not found."
    if consumer.kind == "wheels" or all(load.copies for load in missing):
        message = f"{listing(str(load.lost_from) for load in missing)} lists {names}, which is not on disk."
        message += f" {missing[0].path} is loaded in its place, and does not fit." if missing[0].copies else ""
    quiet = consumer.name in _FALL_BACK_TO_CPU
    message += " It will run on the CPU." if quiet else ""
    toolkit = case.snapshot.toolkit()
    other = toolkit.version.get() if toolkit else None
    if nearby:
        message += f" A fitting copy lies off the search path, in {folder_of(nearby[0])}."
    elif major and other and other.major != major and any(load.name for load in missing):
        message += f" It is built for CUDA {major}, and the toolkit here is {other.cut()}."
    # An extension's own Python may load the wheel that lies nearby.
    doubt = (
        (quiet and not case.expects_gpu()) or not consumer.modelled or (consumer.kind == "extension" and bool(nearby))
    )
    evidence: Evidence = {load.soname: f"needed by {load.needed_by or consumer.name}" for load in missing[:8]}
    fix = (
        "Put its folder on the library search path." if nearby else f"Install {'it' if len(missing) == 1 else 'them'}."
    )
    return Fail(
        message, evidence, fix, _install(case, consumer, missing, nearby), capped("error", doubt), f"{names} {major}"
    )


@rule("preload-needed", "library-missing", consumers("framework"), after=["library-missing"])
def preload_needed(consumer: Consumer, case: Case) -> Verdict:
    """ONNX Runtime finds NVIDIA's wheels only if the program loads them first."""
    if not any(
        load.copies and load.copies[0].via == ON_REQUEST and load.use == "required" for load in consumer.all_loads()
    ):
        return Pass()
    fix = "Call onnxruntime.preload_dlls() (1.21 and later), or import torch, before you create a session."
    return Fail(f"{consumer.label()} does not look in NVIDIA's wheels by itself.", {}, fix, (), "note")


@rule(
    "cudnn-version",
    "cudnn-version",
    consumers("framework", "binary"),
    after=[*MIXED, "library-shadowed", "library-missing", "library-damaged"],
)
def cudnn_version(consumer: Consumer, case: Case) -> Verdict:
    """The cuDNN that will be loaded does not fit the one that the program was compiled against.

    It must be of the same major and at least the same minor, and all its parts must be of one release.
    """
    consumer.backend.need()
    loads = [load for load in used(consumer) if load.copies and case.matrices.family(load.name) == "cudnn"]
    library = versions.loaded(case, consumer, "cudnn")
    if library is None:
        raise NotApplicable
    remedies = [InstallLibraries(consumer.name, ("cudnn",)), *_wheels_listing(case, loads)]
    odd = next((other for load in loads if _differ(other := case.library(load.path), library)), None)
    if odd:
        message = (
            f"{consumer.label()} loads parts of two cuDNNs: {odd.path} is {odd.version.get()}, {library.path} is "
            f"{library.version.get()}."
        )
        return Fail(
            message,
            {odd.path: odd.version, library.path: library.version},
            "Install one cuDNN, whole.",
            remedies[::-1],
            key=odd.path,
        )
    built, version = built_cudnn(case, consumer), library.version.need()
    if not built.get() and consumer.name != "torch":
        raise NotApplicable
    evidence: Evidence = {"compiled against": built, library.path: library.version}
    if cudnn_fits(built.need(), version):
        return Pass(evidence)
    wanted = f"{built.need().cut()} or a later {built.need().major}.x"
    message = f"{consumer.label()} needs cuDNN {wanted}, and loads {version} from {folder_of(library.path)}."
    waived = consumer.name == "torch" and case.host.variable("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"
    return Fail(
        message, evidence, f"Install cuDNN {wanted}.", remedies, capped("error", waived or not consumer.modelled)
    )


def _gap_in_nvidia(case: Case, gap: Gap) -> bool:
    return gap.kind != "string-abi" and not is_runtime(gap) and bool(case.library(gap.provider).name)


@rule(
    "library-too-old",
    "package-mismatch",
    consumers("framework", "binary", "extension"),
    after=[*MIXED, "library-shadowed", "cudnn-version", "library-missing", "extension-mismatch"],
)
def library_too_old(consumer: Consumer, case: Case) -> Verdict:
    """One of NVIDIA's libraries lacks a symbol that another file needs, and no hidden copy has it."""
    consumer.loads.need()
    gaps = [gap for gap in consumer.gaps if _gap_in_nvidia(case, gap)]
    if not gaps:
        return Pass()
    library = case.library(gaps[0].provider)
    message = (
        f"{file_name(gaps[0].needed_by)} needs {lacked(gaps[0])}, which {described(case, library)} in "
        f"{folder_of(library.path)} lacks."
    )
    names = tuple(dict.fromkeys(case.matrices.family(case.library(gap.provider).name) for gap in gaps))
    cause = "cudnn-version" if names == ("cudnn",) else ""
    remedies, severity = [InstallLibraries(consumer.name, names)], capped("error", not consumer.modelled)
    return Fail(
        message,
        {library.path: str(library.owner or "no package owns it")},
        "Install a newer release of it.",
        remedies,
        severity,
        library.path,
        cause,
    )


def _pasted_frameworks(case: Case) -> list[tuple[str, Consumer]]:
    takes_system_cuda = ("tensorflow", "onnxruntime", "cupy", "cntk")
    return [(one.name, one) for one in case.programs if case.pasted and one.name in takes_system_cuda]


@rule("stated-versions", "library-missing", _pasted_frameworks)
def stated_versions(consumer: Consumer, case: Case) -> Verdict:
    """A paste names another CUDA or cuDNN major than this release loads.

    The right ones may be installed too, so this only warns, unless the log bears it out.
    """
    toolkit, cuda = case.snapshot.toolkit(), consumer.cuda.need()
    stated = toolkit.version.get() if toolkit else None
    cudnn, built = versions.library_versions(case, "cudnn")[0], built_cudnn(case, consumer)
    if any(case.snapshot.release(f"nvidia-{name}-cu{cuda.major}") for name in ("cuda-runtime", "cublas")):
        raise NotApplicable
    if stated and not (stated.major == cuda.major and (cuda.major >= 11 or stated.cut().agrees(cuda.cut()))):
        message = (
            f"{consumer.label()} loads the libraries of CUDA {cuda.cut(1) if cuda.major >= 11 else cuda.cut()}, and "
            f"the text names CUDA {stated.cut()}."
        )
        return Fail(
            message,
            {"its CUDA": consumer.cuda},
            f"Install CUDA {cuda.cut()}, or a release for CUDA {stated.cut()}.",
            (),
            "warning",
        )
    if not cudnn.get() or not built.get():
        raise (
            Undecidable("the text does not say which cuDNN is installed")
            if built.get() and not stated
            else NotApplicable
        )
    if cudnn_fits(built.need(), cudnn.need()):
        return Pass({"cuDNN": cudnn})
    message = f"{consumer.label()} is built against cuDNN {built.need().cut()}, and the text names {cudnn.need()}."
    return Fail(
        message, {"built against": built}, f"Install cuDNN {built.need().cut()}.", (), "warning", cause="cudnn-version"
    )
