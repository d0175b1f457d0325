"""The version of a thing, as the summary, requirements and known faults all mean it."""

from collections.abc import Sequence

from gpucompat.model.consumer import Consumer, Library
from gpucompat.model.facts import Absent, Fact, Known, Unknown, derived
from gpucompat.model.host import Compiler
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement
from gpucompat.model.version import Version
from gpucompat.rules.case import Case

# cuDNN's front library only forwards: the version that a program sees is its core's.
_ANSWERING = {"cudnn": ("cudnn_graph", "cudnn_ops_infer", "cudnn")}


class Comparison(NamedTuple):
    holds: bool | None  # None if that can't be told
    fact: Fact[object]


def loaded(case: Case, consumer: Consumer, name: str) -> Library | None:
    """The copy of a library that a consumer will use."""
    found = [load for load in consumer.all_loads() if load.copies]
    found.sort(key=lambda load: load.use == "unused")
    for part in _ANSWERING.get(name, (name,)):
        for load in found:
            if load.name == part:
                return case.library(load.path)
    return None


def library_versions(case: Case, name: str) -> list[Fact[Version]]:
    """Of each program that loads it, else of the copy that is installed."""
    libraries = [library for program in case.programs if (library := loaded(case, program, name))]
    if libraries:
        return [library.version for library in libraries]
    if name in case.snapshot.installed:
        return [case.library(case.snapshot.installed[name]).version]
    if any(program.loads.get() is None for program in case.programs):
        return [Unknown("we could not tell what the programs load")]
    return [Absent("no program loads it, and no search finds it")]


def _running_cuda(case: Case, consumer: Consumer) -> Fact[Version]:
    """The runtime that it loads, unless that is a stray one of another major; else what it was built with."""
    runtime = loaded(case, consumer, "cudart") or loaded(case, consumer, "nvrtc")
    if runtime is None or not isinstance(runtime.version, Known):
        return consumer.cuda
    if consumer.cuda_major() in (None, runtime.version.value.major):
        return runtime.version
    return consumer.cuda


def cuda_versions(case: Case) -> list[Fact[Version]]:
    """What the programs run on, else the wheels, else the active toolkit."""
    users = case.programs or [one for one in case.snapshot.consumers if one.kind == "wheels"]
    toolkit = case.snapshot.toolkit()
    if users:
        facts = [_running_cuda(case, consumer) for consumer in users]
    elif toolkit:
        facts = [toolkit.version]
    else:
        facts = library_versions(case, "cudart")
    # The third number of cudart and nvcc is a build's, not the toolkit's update.
    return [derived(fact, fact.value.cut()) if isinstance(fact, Known) else fact for fact in facts]


def host_compiler(case: Case) -> Compiler | None:
    """The one that nvcc calls, else the first that a build would choose."""
    chosen = [compiler for compiler in case.snapshot.compilers.otherwise(()) if compiler.chosen_by]
    return min(chosen, key=lambda compiler: not compiler.for_nvcc, default=None)


def nvcc_version(case: Case) -> Fact[Version]:
    if isinstance(case.snapshot.toolkits, Unknown):
        return case.snapshot.toolkits
    toolkit = case.snapshot.toolkit()
    if toolkit is None or isinstance(toolkit.nvcc, Absent):
        return Absent("the active toolkit")
    return toolkit.version


def _compiler_version(case: Case, family: str) -> Fact[Version]:
    if isinstance(case.snapshot.compilers, Unknown):
        return case.snapshot.compilers
    compiler = host_compiler(case)
    return compiler.version if compiler and compiler.family.get() in (family, None) else Absent("PATH")


def nvidia_versions(case: Case, name: str) -> list[Fact[Version]] | None:
    """None if `name` is none of ours, and so a Python package or a program."""
    if name == "cuda":
        return cuda_versions(case)
    if name == "driver":
        if case.policy.gate and not case.driver.version.get():
            return [Unknown("there is no driver here; give --driver")]
        return [case.driver.version]
    if name == "nvcc":
        return [nvcc_version(case)]
    if name in ("gcc", "clang", "msvc"):
        return [_compiler_version(case, name)]
    if name == "gpus":
        gpus = case.snapshot.gpus
        return [Known(Version.of(len(gpus.value)), gpus.origin) if isinstance(gpus, Known) else gpus]
    kind = next((kind for kind in case.matrices.catalogue.values() if kind.name.lower() == name), None)
    return library_versions(case, kind.name) if kind else None


def release_of(case: Case, name: str) -> Fact[str]:
    for consumer in case.snapshot.consumers:
        if name in (consumer.name, consumer.package) and consumer.kind in ("framework", "package", "binary"):
            return consumer.release
    python = case.snapshot.python
    if not isinstance(python, Known):
        return python
    if name == "python":
        version = python.value.version
        return Known(str(version.value), version.origin) if isinstance(version, Known) else version
    release = python.value.release(name) or python.value.conda_packages.get(name)
    if release:
        return Known(release, "the Python environment")
    if python.value.complete and isinstance(python.value.packages, Known):
        return Absent("the Python environment")
    return Unknown("the list of packages is partial")


def _holds(requirement: Requirement, fact: Fact[object]) -> bool | None:
    if isinstance(fact, Absent):
        return False
    if isinstance(fact, Unknown):
        return None
    if isinstance(fact.value, Version):
        return requirement.admits(fact.value)
    return requirement.admits_release(str(fact.value))


def compare(case: Case, requirement: Requirement) -> Comparison:
    """Where programs use several versions of a thing, the worst answer counts."""
    facts: Sequence[Fact[object]] | None = nvidia_versions(case, requirement.name)
    if facts is None:
        facts = [release_of(case, requirement.name)]
    answers = [Comparison(_holds(requirement, fact), fact) for fact in facts]
    worst_first = (False, None, True)
    return min(answers, key=lambda answer: worst_first.index(answer.holds))
