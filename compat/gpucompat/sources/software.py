"""What uses CUDA on a machine: frameworks, other packages, programs and toolkits."""

from functools import partial
from typing import TYPE_CHECKING

from gpucompat.model.consumer import SYSTEM_PREFIXES, Consumer, Python
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.record import NamedTuple
from gpucompat.probes.context import Context
from gpucompat.probes.native import installed
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import frameworks
from gpucompat.probes.packages.discovery import Discovery
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.python.hidden import hidden_copies
from gpucompat.sources.guard import Guard

if TYPE_CHECKING:
    from gpucompat.sources.running.processes import Processes


class Programs(NamedTuple):
    """Those that are judged beside the packages."""

    named: list[str]  # by the user
    started: tuple[str, ...]  # by an image's entry point; they count only if they use CUDA


def consumers(
    recorder: Recorder, programs: Programs, guard: Guard, *, job: "Processes | None", kept: tuple[str, ...] | None
) -> list[Consumer]:
    """Of a job's packages, only those that it loaded and those in `kept` are judged; all if `kept` is None."""
    found, discovery = _packages(recorder, recorder.environment, guard) if recorder.environment else ([], None)
    named = _programs(recorder, programs, discovery, guard)
    if job:
        seen: list[Consumer] = guard("job", partial(job.programs, recorder), [])
        seen += guard("job", partial(job.loose_libraries, recorder, discovery), [])
        # What was seen of a program replaces what we would predict of it.
        named = [*seen, *(one for one in named if not any(one.path == other.path for other in seen))]
        if kept is not None:
            found = guard("job", partial(job.only_used, found, kept), found)
    return _with_unique_names(named, found) + found + _toolkits_in_use(recorder, guard)


def _packages(recorder: Recorder, environment: Environment, guard: Guard) -> tuple[list[Consumer], Discovery | None]:
    found: list[Consumer] = []
    for framework in recorder.context.matrices.frameworks:
        if consumer := guard(framework.name, partial(frameworks.observe, recorder, environment, framework), None):
            found.append(consumer)
    discovery = guard("package", partial(Discovery, recorder, environment, list(found)), None)
    if discovery:
        for distribution in discovery.distributions:
            if consumer := guard(distribution.name, partial(discovery.observe, distribution), None):
                found.append(consumer)
        has_cuda = any(one.can_be_judged() or one.kind == "framework" for one in found)
        # The system's Python has many packages that nobody meant to run on a GPU.
        if not has_cuda and environment.python.prefix not in SYSTEM_PREFIXES:
            named_already = {name for one in found for name in (one.name, one.package)}
            others: list[Consumer] = guard("package", discovery.cpu_builds, [])
            found += [one for one in others if one.name not in named_already]
    # NVIDIA's wheels are judged for themselves unless they are a framework's.
    if not any(consumer.uses_cuda() and consumer.kind != "package" for consumer in found):
        found += guard("wheel", lambda: installed.wheels(recorder, environment), [])
    return found, discovery


def _programs(recorder: Recorder, wanted: Programs, discovery: Discovery | None, guard: Guard) -> list[Consumer]:
    if not (wanted.named or wanted.started):
        return []
    from gpucompat.probes.native import programs

    found = [guard("binary", partial(programs.observe, recorder, path, discovery), None) for path in wanted.named]
    for path in wanted.started:
        if path not in wanted.named:
            found.append(guard("binary", partial(programs.observe_if_for_cuda, recorder, path), None))
    return [one for one in found if one]


def _with_unique_names(named: list[Consumer], others: list[Consumer]) -> list[Consumer]:
    """A finding names its consumer, so a file whose name is not unique goes by its path."""
    names = [consumer.name for consumer in named + others]
    return [one._replace(name=one.path) if names.count(one.name) > 1 else one for one in named]


def _python(context: Context, environment: Environment, consumers: list[Consumer]) -> Python:
    """With what the rules need to tell who wants each consumer, and which copy of it is imported."""
    names = [one.package for one in consumers if one.is_python]
    helpers = [one.package for one in consumers if one.only_libraries]
    requires = environment.graph.leading_to(names, helpers) if names else {}
    packages = environment.packages
    requested = [name for name in requires if (listed := packages.get(name)) and packages.was_requested(listed)]
    return environment.python._replace(
        requires=requires,
        requested=tuple(requested),
        hidden=tuple(hidden_copies(context, environment, names)),
        unmet=tuple(environment.graph.unmet(requires, names)),
    )


def _toolkits_in_use(recorder: Recorder, guard: Guard) -> list[Consumer]:
    """The active toolkit, and then the one in CUDA_HOME if that is another."""
    found = []
    for toolkit in sorted(recorder.toolkits, key=lambda toolkit: not toolkit.active):
        if toolkit.active or "CUDA_HOME" in toolkit.found_by:
            name = "CUDA toolkit" if toolkit.active else "CUDA_HOME toolkit"
            if consumer := guard("toolkit", partial(installed.toolkit, recorder, toolkit, name), None):
                found.append(consumer)
    return found


def python_fact(context: Context, environment: Environment | None, users: list[Consumer], guard: Guard) -> Fact[Python]:
    if environment:
        python = guard("requirement", partial(_python, context, environment, users), environment.python)
        return Known(python, python.executable)
    if guard.bugs or "verdict" in context.unread.bearings.values():
        return Unknown("the interpreter could not be read")
    return Absent("PATH")
