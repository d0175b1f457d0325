"""A line for each area of a result, for every format that people read."""

from collections import Counter
from collections.abc import Iterator

from gpucompat.model.consumer import Consumer, Library
from gpucompat.model.facts import UNSEEN, Absent, Known
from gpucompat.model.gpu_code import main_targets
from gpucompat.model.host import Gpu, Toolkit
from gpucompat.model.result import NOTHING_TO_CHECK, Result
from gpucompat.model.running import Watched
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.words import listing
from gpucompat.rules.catalogue import RULES

_MOST_NAMES = 6
_MOST_PROGRAMS = 6
_MOST_NAMES_IN_A_DOUBT = 3
_LIBRARIES = {"cudart": "cudart", "cudnn": "cuDNN", "curand": "cuRAND", "cublas": "cuBLAS", "nccl": "NCCL"}
_MORE_LIBRARIES = {
    "cufft": "cuFFT",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "nvrtc": "NVRTC",
    "nvjitlink": "nvJitLink",
}
_BACKENDS = {"cpu": "built without CUDA", "rocm": "a ROCm build, not checked", "xpu": "an Intel XPU build, not checked"}
_PLATFORMS = {"wsl1": "WSL 1", "wsl2": "WSL 2", "jetson": "Jetson"}


def printable(text: str) -> str:
    """Names and logs may hold escape codes, line ends and bytes that are not UTF-8."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _system(snapshot: Snapshot) -> str:
    host = snapshot.host
    parts = [host.distribution.get(), host.machine.get(), _PLATFORMS.get(host.variant.otherwise(""))]
    if l4t := host.l4t.get():
        parts.append(f"L4T {l4t}")
    if host.container.get() and snapshot.knowledge.is_of_a_machine:
        parts.append("in a container")
    return joined(*parts)


def _driver(result: Result) -> str:
    driver = result.snapshot.driver
    version, ceiling = result.summary["driver"], result.summary["driver_cuda"]
    if version or ceiling:
        parts = [version, ceiling and f"CUDA up to {ceiling}"]
        winner = driver.winner()
        if winner and winner.kind == "compat":
            parts.append("with cuda-compat")
        if driver.assumed and isinstance(driver.version, Known):
            parts.append(f"from {driver.version.origin}")
        return joined(*parts)
    if result.snapshot.knowledge.is_partial:
        return ""
    if driver.assumed:
        return "comes with the host"
    return "none" if isinstance(driver.libcuda, Absent) else "version not known"


def _gpu(gpu: Gpu) -> str:
    details: list[object] = []
    capability = gpu.capability.get()
    # A GPU that was given only by its capability has that for its name.
    if gpu.label() != f"capability {capability}":
        details.append(capability)
    if memory := gpu.memory_mib.get():
        details.append(f"{round(memory / 1024)} GB{' shared' if gpu.shares_memory else ''}")
    details.append(gpu.driver_model.get())
    if gpu.mig_instances.get() is not None:
        details.append("MIG")
    if gpu.hidden:
        details.append("hidden")
    return f"{gpu.label()} ({joined(*details)})" if any(details) else gpu.label()


def _gpus(snapshot: Snapshot) -> str:
    counts = Counter(_gpu(gpu) for gpu in snapshot.all_gpus())
    if counts:
        return joined(*(f"{count} x {name}" if count > 1 else name for name, count in counts.items()))
    if snapshot.knowledge.is_partial or snapshot.driver.assumed:
        return ""
    return "none"


def _active_toolkit(toolkit: Toolkit) -> str:
    version = toolkit.version.get()
    text = f"CUDA {version.cut()}" if version else "CUDA (version not known)"
    if toolkit.root:
        text += f" in {toolkit.root}"
    if isinstance(toolkit.nvcc, Absent):
        text += ", no nvcc"
    return text


def _toolkits(snapshot: Snapshot) -> str:
    parts = []
    if active := snapshot.toolkit():
        parts.append(_active_toolkit(active))
    others = [one.version.get() for one in snapshot.toolkits.otherwise(()) if not one.active]
    if any(others):
        parts.append("also installed: " + " ".join(str(version.cut()) for version in others if version))
    if parts or snapshot.knowledge.is_partial:
        return joined(*parts)
    return "none"


def _compiler(snapshot: Snapshot) -> str:
    for compiler in snapshot.compilers.otherwise(()):
        if compiler.chosen_by and compiler.version.get():
            return f"{compiler.family.get()} {compiler.version.get()}"
    return ""


def _python(snapshot: Snapshot) -> str:
    python = snapshot.python.get()
    if python is None:
        return ""
    version = str(python.version.otherwise(""))
    return f"{version} in {python.prefix}" if python.prefix else version


def _how_it_was_built(consumer: Consumer) -> Iterator[str]:
    if linkage := consumer.cudart.get():
        yield f"{linkage} cudart"
    if compiler := consumer.compiler.get():
        yield compiler
    if consumer.cxx11_abi.get() is False:
        yield "the pre-C++11 std::string"
    if ptx := consumer.ptx.get():
        yield f"PTX {ptx}"


def _consumer(consumer: Consumer, verbose: bool) -> str:
    parts = [consumer.release.get()]
    backend = consumer.backend.otherwise("cuda")
    if backend != "cuda":
        return joined(*parts, _BACKENDS.get(backend, f"a {backend} build, not checked"))
    if cuda := consumer.cuda.get():
        parts.append(f"CUDA {cuda.cut()}")
    parts.append(" ".join(main_targets(consumer.code.otherwise(()))))
    if consumer.kind == "binary" or verbose:
        parts += _how_it_was_built(consumer)
    return joined(*parts) or "version not known"


def _names(consumers: list[Consumer], verbose: bool) -> str:
    labels = [one.label() for one in consumers]
    if verbose or len(labels) <= _MOST_NAMES:
        return joined(*labels)
    return joined(*labels[:_MOST_NAMES], f"{len(labels) - _MOST_NAMES} more")


def _libraries(result: Result, verbose: bool) -> str:
    names = _LIBRARIES | _MORE_LIBRARIES if verbose else _LIBRARIES
    return joined(*(f"{label} {result.summary[key]}" for key, label in names.items() if result.summary.get(key)))


def _test_runs(snapshot: Snapshot) -> str:
    counts = Counter("passed" if trial.outcome == "ok" else trial.outcome for trial in snapshot.trials)
    return joined(*(f"{count} {outcome}" for outcome, count in counts.items()))


def _job(watched: Watched | None) -> tuple[str, str]:
    if watched is None:
        return "Command", ""
    if watched.pid:
        return "Process", joined(watched.pid, watched.program)
    return "Command", joined(watched.program, watched.ending())


def _project(snapshot: Snapshot) -> str:
    prediction = snapshot.prediction
    return joined(prediction.file, prediction.image and f"on {prediction.image}") if prediction else ""


def rows(result: Result, verbose: bool = False) -> Iterator[tuple[str, str]]:
    """A label and a text for each area of which there is something to say."""
    snapshot = result.snapshot
    programs = [one for one in snapshot.consumers if one.kind in ("framework", "binary")]
    others = [one for one in snapshot.consumers if one.kind in ("extension", "package")]
    # A package that the user names, or wants and that is built for one CUDA, gets a line as a framework does.
    programs += [one for one in others if one.name in result.foremost][:_MOST_PROGRAMS]
    others = [one for one in others if one not in programs]
    found = [
        ("Project", _project(snapshot)),
        _job(snapshot.watched),
        ("System", _system(snapshot)),
        ("Driver", _driver(result)),
        ("GPU", _gpus(snapshot)),
        ("Toolkit", _toolkits(snapshot)),
        ("Compiler", _compiler(snapshot)),
        *(("CMake", build.folder) for build in snapshot.cmake),
        ("Python", _python(snapshot)),
        *((program.name, _consumer(program, verbose)) for program in programs),
        ("Extensions", _names([one for one in others if one.kind == "extension"], verbose)),
        ("Packages", _names([one for one in others if one.kind == "package"], verbose)),
        ("Libraries", _libraries(result, verbose)),
        ("Test runs", _test_runs(snapshot)),
    ]
    return ((printable(label), printable(text)) for label, text in found if text)


def _identity(library: Library | None) -> str:
    if library is None:
        return ""
    major = library.cuda_major.get()
    return joined(library.version.get(), major and f"CUDA {major}", library.owner and library.owner.name)


def loads(result: Result) -> Iterator[str]:
    """For every library that is needed: the copy that is loaded, why that one, and the copies that it hides."""
    libraries = {library.path: library for library in result.snapshot.libraries}
    for consumer in result.snapshot.consumers:
        if consumer.all_loads():
            yield printable(f"{consumer.label()} loads:")
        for load in consumer.all_loads():
            presence = "found" if load.copies else "not found"
            yield printable(f"  {load.soname}: {_identity(libraries.get(load.path)) or presence}")
            if not load.copies:
                continue
            winner, *hidden = load.copies
            yield printable(f"    {winner.path} ({winner.via})")
            for copy in hidden:
                if copy.path != winner.path:
                    yield printable(f"    hides {copy.path} ({copy.via})")


def needs(result: Result) -> str | None:
    clauses = []
    if result.needs.driver:
        clauses.append(f"needs driver {result.needs.driver} or later")
    if result.needs.generations:
        clauses.append(f"runs on these GPUs: {result.needs.generations}")
    elif result.needs.capabilities:
        clauses.append(f"runs on GPUs of compute capability {' '.join(result.needs.capabilities)}")
    return f"It {', and '.join(clauses)}." if clauses else None


def question(rule_id: str, subjects: list[str], with_rule: bool) -> str:
    rule, names = RULES.get(rule_id), listing(subjects, _MOST_NAMES_IN_A_DOUBT + 1)
    if rule is None:
        # What could not be read belongs to no rule, and its name says enough.
        return names
    asked = rule.question.format(names) if rule.question else names
    return f"{asked} (rule {rule.id})" if with_rule else asked


def doubts(result: Result, with_rule: bool = False) -> list[str]:
    """What was not checked: a line for each reason, first those that the verdict rests on."""
    by_reason: dict[str, dict[str, list[str]]] = {}
    for item in sorted(result.undecided, key=lambda item: not item.asked):
        # That there was nothing to check is said by the conclusion.
        if item.id != NOTHING_TO_CHECK:
            by_reason.setdefault(item.reason, {}).setdefault(item.id, []).append(item.subject)
    lines = []
    for reason, by_rule in by_reason.items():
        questions = [question(rule_id, subjects, with_rule) for rule_id, subjects in by_rule.items()]
        what = ", ".join(questions[:_MOST_NAMES_IN_A_DOUBT])
        if len(questions) > _MOST_NAMES_IN_A_DOUBT:
            what += ", and more"
        why = "the facts for that were not collected" if reason == UNSEEN.why else reason
        is_of_rules = any(rule_id in RULES for rule_id in by_rule)
        lines.append(printable(f"{what}; {why}." if is_of_rules else f"{what}: {why}"))
    return lines
