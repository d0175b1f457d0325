"""A snapshot of this machine, a root folder or an image: the probes, side by side."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import SYSTEM_PREFIXES, Consumer, Python
from gpucompat.model.errors import InputError, our_bug
from gpucompat.model.facts import UNSEEN, Absent, Fact, Known, Unknown
from gpucompat.model.host import Compiler, Driver, Gpu, Host, Toolkit
from gpucompat.model.knowledge import knowledge_from
from gpucompat.model.snapshot import Bearing, Snapshot
from gpucompat.probes.context import Context
from gpucompat.probes.host import containers, hiding, kernel, limits, operating_system
from gpucompat.probes.host.driver import DriverProbe
from gpucompat.probes.native import installed, programs
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import frameworks
from gpucompat.probes.packages.discovery import Discovery
from gpucompat.probes.python import choice, places
from gpucompat.probes.python.environment import Environment, read_environment
from gpucompat.probes.python.hidden import hidden_copies
from gpucompat.probes.toolchain import compilers, toolkits
from gpucompat.system import process
from gpucompat.system.disk import Disk
from gpucompat.system.machine import Machine, Progress, root_folder, this_machine
from gpucompat.system.watchdog import Beside, Watchdog

if TYPE_CHECKING:
    from gpucompat.sources.running.processes import Processes
    from gpucompat.system.running.job import Job

T = TypeVar("T")
F = TypeVar("F")
LONGEST_TIMEOUT = 86400


class _Guard:
    """A bug in one probe is recorded as ours, and the others still run."""

    def __init__(self) -> None:
        self.bugs: dict[str, str] = {}

    def __call__(self, name: str, probe: Callable[[], T], fallback: F) -> T | F:
        try:
            return probe()
        except InputError:
            raise
        except Exception as error:
            self.bugs[f"the {name} probe"] = our_bug(error)
            return fallback


class Where(NamedTuple):
    """What to inspect."""

    python: str | None = None
    root: str | None = None
    image: str | None = None
    platform: str | None = None
    binaries: tuple[str, ...] = ()
    env: dict[str, str] = {}
    deep: bool = False
    timeout: float = 10.0
    our_python: bool = False  # unless `python` names another, judge the interpreter that runs us
    cmake: tuple[str, ...] = ()  # build folders
    job: "Job | None" = None
    packages: tuple[str, ...] = ()  # that are judged even if the job did not load them
    opened: Callable[[], Machine] | None = None  # gives `image`, where the caller has read it already


class _HostFacts(NamedTuple):
    host: Host
    driver: Driver
    gpus: Fact[tuple[Gpu, ...]]


def _refuse_contradictions(where: Where) -> None:
    if where.root is not None and where.image is not None:
        raise InputError("--root and --image can't be used together")
    if where.deep and (where.root is not None or where.image is not None):
        raise InputError("--deep runs programs, and nothing in a root folder or an image is ever run")
    if not 0 < where.timeout <= LONGEST_TIMEOUT:
        raise InputError(f"--timeout must be above 0 and at most {LONGEST_TIMEOUT} seconds")


def _with_settings(machine: Machine, where: Where) -> Machine:
    return hiding.apply(machine._replace(environ={**machine.environ, **where.env}))


class Collector:
    """Takes one snapshot after another. Each dead mount is waited for once, and the driver is asked once."""

    def __init__(self, matrices: Matrices, progress: Progress, watchdog: Watchdog) -> None:
        self._matrices = matrices
        self._progress = progress
        self._watchdog = watchdog
        self._this_host: _HostFacts | None = None

    def snapshot(self, where: Where) -> Snapshot:
        return self._inspect(where, partial(self._collect, where))

    def refuse_mistakes(self, where: Where) -> None:
        """Raises InputError if the interpreter or a program that is named is not there."""

        def look(machine: Machine) -> None:
            context = Context(machine, self._matrices)
            choice.choose(context, choice.Wish(named=where.python))
            for wanted in where.binaries:
                programs.locate(context, wanted)

        self._inspect(where, look)

    def environments(self, where: Where) -> list[str]:
        """The folder of each Python environment that can be found."""

        def search(machine: Machine) -> list[str]:
            context = Context(machine, self._matrices)
            found = places.environments(machine, thorough=True)
            for what, why in context.unread.reasons.items():
                self._progress(f"not searched: {what}: {why}")
            return [prefix for prefix in found if not choice.is_private(context, prefix)]

        return self._inspect(where, search)

    def _inspect(self, where: Where, work: Callable[[Machine], T]) -> T:
        _refuse_contradictions(where)
        if where.opened:
            return work(_with_settings(where.opened(), where))
        if where.image is not None:
            from gpucompat.system.image import open_image

            return work(_with_settings(open_image(where.image, where.platform, self._progress), where))
        jobs_of_others = process.running()

        def on_disk(disk: Disk) -> T:
            machine = this_machine(where.timeout, disk) if where.root is None else root_folder(where.root, disk)
            return work(_with_settings(machine, where))

        def end_children() -> None:
            for job in process.running() - jobs_of_others:
                job.kill()
                job.forget()

        try:
            return self._watchdog.run(on_disk, give_up=end_children)
        except BaseException:
            end_children()
            raise

    def _collect(self, where: Where, machine: Machine) -> Snapshot:
        guard, started = _Guard(), tuple[str, ...]()
        # Variables that choose a Python are the user's word too.
        chooses_by_variable = not where.env.keys().isdisjoint(("VIRTUAL_ENV", "CONDA_PREFIX", "PATH"))
        wish = choice.Wish(named=where.python, ours=where.our_python and not chooses_by_variable)
        if machine.command:
            from gpucompat.probes.entry import follow

            if entry := guard("entry", partial(follow, machine), None):
                machine = entry.machine._replace(environ={**entry.machine.environ, **where.env}, cwd=machine.cwd)
                wish, started = wish._replace(of_entry=entry.python), entry.programs
        context, processes = Context(machine, self._matrices), None
        if where.job:
            from gpucompat.sources.running.processes import Processes

            processes = Processes(where.job, machine, self._matrices)
            context = guard("job", processes.context, context)
            wish = wish._replace(of_entry=guard("job", lambda: processes.interpreter, None))
        paths = [programs.locate(context, wanted) for wanted in dict.fromkeys(where.binaries)]
        host_facts = self._start_on_host(context, guard)
        chosen = guard("Python", partial(choice.choose, context, wish), choice.Choice(None))
        environment = None
        if chosen.interpreter:
            environment = guard("Python", partial(read_environment, context, chosen.interpreter, where.python), None)
        with context.unread.bearing_on("search"):
            found_toolkits: Fact[tuple[Toolkit, ...]] = guard(
                "toolkit", partial(toolkits.observe, context, environment), UNSEEN
            )
        snapshot = Snapshot(
            source=machine.source,
            knowledge=knowledge_from(machine.source),
            taken=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            toolkits=found_toolkits,
        )
        found_compilers = Beside(lambda: guard("compiler", partial(_compilers, context, snapshot.toolkit()), UNSEEN))
        recorder = Recorder(context, environment, found_toolkits.otherwise(()))
        users = _consumers(recorder, paths, started, guard, where, processes)
        with context.unread.bearing_on("search"):
            representatives: dict[str, str] = guard("library", lambda: installed.representatives(recorder, users), {})
        libraries = guard("identity", lambda: recorder.identities.finish(recorder.toolkits), ())
        if bearing := _bearing_of_other_environments(where, chosen, users):
            guard(
                "Python",
                partial(choice.mention_others, context, environment.sites if environment else (), bearing),
                None,
            )
        snapshot = snapshot._replace(
            **host_facts()._asdict(),
            compilers=found_compilers.result(),
            python=_python_fact(context, environment, users, guard),
            consumers=tuple(users),
            libraries=libraries,
            installed=representatives,
        )
        if processes and (watched := guard("job", processes.watched, None)):
            set_in = snapshot.host.set_in | watched.own_variables
            snapshot = snapshot._replace(watched=watched, host=snapshot.host._replace(set_in=set_in))
        snapshot = _with_surroundings(context, snapshot, where, guard)
        if where.deep:
            snapshot = _with_real_work(recorder, snapshot, self._progress, guard)
        return snapshot._replace(
            unread=dict(context.unread.reasons), bearings=dict(context.unread.bearings), bugs=guard.bugs
        )

    def _start_on_host(self, context: Context, guard: _Guard) -> Callable[[], _HostFacts]:
        """Starts the driver's probes, and gives the function that waits for them."""
        machine, known = context.machine, self._this_host
        if machine.live and known:
            return lambda: known
        with context.unread.bearing_on("search"):
            probe = guard("driver", partial(DriverProbe, context), None)
        with context.unread.bearing_on("nothing"):
            host = guard("host", partial(operating_system.observe, context), Host())

        def finish() -> _HostFacts:
            unknown = (Driver(), UNSEEN)
            with context.unread.bearing_on("nothing"):
                driver, gpus = guard("driver", partial(probe.finish, host), unknown) if probe else unknown
                facts = _HostFacts(host, driver, gpus)
                if machine.live and not driver.module.get() and gpus.get() and not driver.works():
                    kernels = guard("module", partial(operating_system.module_kernels, machine), UNSEEN)
                    facts = facts._replace(host=host._replace(module_kernels=kernels))
            if machine.live:
                self._this_host = facts
            return facts

        return finish


def collect(where: Where, matrices: Matrices, progress: Progress) -> Snapshot:
    return Collector(matrices, progress, Watchdog(where.timeout)).snapshot(where)


def _with_surroundings(context: Context, snapshot: Snapshot, where: Where, guard: _Guard) -> Snapshot:
    """These probes come last, so that each can leave out what the other facts make pointless."""
    with context.unread.bearing_on("nothing"):
        snapshot = snapshot._replace(
            kernel=guard("kernel", partial(kernel.observe, context, snapshot), None),
            container_runtime=guard("container", partial(containers.observe, context, snapshot), None),
            limits=guard("limit", partial(limits.observe, context, snapshot), None),
        )
    if not where.cmake:
        return snapshot
    from gpucompat.probes.toolchain import cmake

    builds = [guard("CMake", partial(cmake.observe, context, folder), None) for folder in dict.fromkeys(where.cmake)]
    return snapshot._replace(cmake=tuple(build for build in builds if build))


def _compilers(context: Context, toolkit: Toolkit | None) -> Fact[tuple[Compiler, ...]]:
    with context.unread.bearing_on("search"):
        return compilers.observe(context, toolkit)


def _bearing_of_other_environments(where: Where, chosen: choice.Choice, users: list[Consumer]) -> Bearing | None:
    """None if they are not worth a search."""
    if chosen.is_a_guess:
        return "verdict"
    # A notebook is often run with another kernel than its user thinks.
    is_a_job = where.job is not None and where.job.caller is None
    if any(one.is_python for one in users) or where.binaries or is_a_job:
        return None
    return "search" if where.python is None else "nothing"


def _python_fact(
    context: Context, environment: Environment | None, users: list[Consumer], guard: _Guard
) -> Fact[Python]:
    if environment:
        python = guard("requirement", partial(_python, context, environment, users), environment.python)
        return Known(python, python.executable)
    if guard.bugs or "verdict" in context.unread.bearings.values():
        return Unknown("the interpreter could not be read")
    return Absent("PATH")


def _with_real_work(recorder: Recorder, snapshot: Snapshot, progress: Progress, guard: _Guard) -> Snapshot:
    from gpucompat.probes.deep import run

    seen = {library.path for library in snapshot.libraries}
    snapshot = guard("--deep", partial(run, recorder, snapshot, progress), snapshot)
    added = tuple(library for path, library in recorder.identities.known.items() if path not in seen)
    return snapshot._replace(libraries=snapshot.libraries + added)


def _consumers(
    recorder: Recorder,
    paths: list[str],
    started: tuple[str, ...],
    guard: _Guard,
    where: Where,
    processes: "Processes | None",
) -> list[Consumer]:
    environment, discovery = recorder.environment, None
    found: list[Consumer] = []
    if environment:
        for framework in recorder.context.matrices.frameworks:
            if consumer := guard(framework.name, partial(frameworks.observe, recorder, environment, framework), None):
                found.append(consumer)
        discovery = guard("package", partial(Discovery, recorder, environment, list(found)), None)
        for distribution in discovery.distributions if discovery else ():
            assert discovery
            if consumer := guard(distribution.name, partial(discovery.observe, distribution), None):
                found.append(consumer)
        # The system's Python has many packages that nobody meant to run on a GPU.
        if discovery and not any(one.can_be_judged() or one.kind == "framework" for one in found):
            is_the_systems = environment.python.prefix in SYSTEM_PREFIXES
            named_already = {name for one in found for name in (one.name, one.package)}
            others: list[Consumer] = [] if is_the_systems else guard("package", discovery.cpu_builds, [])
            found += [one for one in others if one.name not in named_already]
        # NVIDIA's wheels are judged for themselves unless they are a framework's.
        if not any(consumer.uses_cuda() and consumer.kind != "package" for consumer in found):
            found += guard("wheel", lambda: installed.wheels(recorder, environment), [])
    named = [guard("binary", partial(programs.observe, recorder, path, discovery), None) for path in paths]
    for path in started:
        if path not in paths:
            named.append(guard("binary", partial(programs.observe_if_for_cuda, recorder, path), None))
    if processes:
        seen: list[Consumer] = guard("job", partial(processes.programs, recorder), [])
        seen += guard("job", partial(processes.loose_libraries, recorder, discovery), [])
        # What was seen of a program replaces what we would predict of it.
        named = [*seen, *(one for one in named if one and not any(one.path == other.path for other in seen))]
        if where.python is None:
            found = guard("job", partial(processes.only_used, found, where.packages), found)
    return _with_unique_names([one for one in named if one], found) + found + _toolkits_in_use(recorder, guard)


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


def _toolkits_in_use(recorder: Recorder, guard: _Guard) -> list[Consumer]:
    """The active toolkit, and then the one in CUDA_HOME if that is another."""
    found = []
    for toolkit in sorted(recorder.toolkits, key=lambda toolkit: not toolkit.active):
        if toolkit.active or "CUDA_HOME" in toolkit.found_by:
            name = "CUDA toolkit" if toolkit.active else "CUDA_HOME toolkit"
            if consumer := guard("toolkit", partial(installed.toolkit, recorder, toolkit, name), None):
                found.append(consumer)
    return found
