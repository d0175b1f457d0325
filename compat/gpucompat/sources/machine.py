"""A snapshot of this machine, a root folder or an image: the probes, side by side."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import SYSTEM_PREFIXES, Consumer, Python
from gpucompat.model.errors import InputError, our_bug
from gpucompat.model.facts import UNSEEN, Absent, Fact, Known, Unknown
from gpucompat.model.host import Driver, Host, Toolkit
from gpucompat.model.knowledge import knowledge_from
from gpucompat.model.snapshot import Snapshot
from gpucompat.probes.context import Context
from gpucompat.probes.host import hiding, operating_system
from gpucompat.probes.host.driver import DriverProbe
from gpucompat.probes.native import installed, programs
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import frameworks
from gpucompat.probes.packages.discovery import Discovery
from gpucompat.probes.python.environment import Environment, find_environment
from gpucompat.probes.python.hidden import hidden_copies
from gpucompat.probes.toolchain import compilers, toolkits
from gpucompat.system import process
from gpucompat.system.machine import Machine, Progress, root_folder, this_machine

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


class _Beside(Generic[T]):
    """Runs in a thread. These probes mostly wait for child processes."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._results: list[T] = []
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._results.append(work())
        except BaseException as error:
            self._error = error

    def result(self) -> T:
        self._thread.join()
        if self._error:
            raise self._error
        return self._results[0]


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


def _machine(where: Where, progress: Progress) -> Machine:
    if where.root is not None and where.image is not None:
        raise InputError("--root and --image can't be used together")
    if where.deep and (where.root is not None or where.image is not None):
        raise InputError("--deep runs programs, and nothing in a root folder or an image is ever run")
    if not 0 < where.timeout <= LONGEST_TIMEOUT:
        raise InputError(f"--timeout must be above 0 and at most {LONGEST_TIMEOUT} seconds")
    if where.image is not None:
        from gpucompat.system.image import open_image

        machine = open_image(where.image, where.platform, progress)
    elif where.root is not None:
        machine = root_folder(where.root)
    else:
        machine = this_machine(where.timeout)
    return hiding.apply(machine._replace(environ={**machine.environ, **where.env}))


def collect(where: Where, matrices: Matrices, progress: Progress) -> Snapshot:
    jobs = process.running()
    try:
        return _collect(Context(_machine(where, progress), matrices), where, progress)
    except BaseException:
        for job in process.running() - jobs:
            job.kill()
        raise


def _collect(context: Context, where: Where, progress: Progress) -> Snapshot:
    machine, guard = context.machine, _Guard()
    paths = [programs.locate(context, wanted) for wanted in dict.fromkeys(where.binaries)]
    probe = guard("driver", lambda: DriverProbe(context), None)
    found_host = guard("host", lambda: operating_system.observe(context), Host())
    environment = guard("Python", lambda: find_environment(context, where.python), None)
    found_toolkits: Fact[tuple[Toolkit, ...]] = guard("toolkit", lambda: toolkits.observe(context, environment), UNSEEN)
    snapshot = Snapshot(
        source=machine.source,
        knowledge=knowledge_from(machine.source),
        taken=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        toolkits=found_toolkits,
    )
    found_compilers = _Beside(lambda: guard("compiler", lambda: compilers.observe(context, snapshot.toolkit()), UNSEEN))
    recorder = Recorder(context, environment, found_toolkits.otherwise(()))
    users = _consumers(recorder, paths, guard)
    representatives: dict[str, str] = guard("library", lambda: installed.representatives(recorder, users), {})
    libraries = guard("identity", lambda: recorder.identities.finish(recorder.toolkits), ())
    unknown = (Driver(), UNSEEN)
    driver, gpus = guard("driver", lambda: probe.finish(found_host), unknown) if probe else unknown
    if machine.live and not driver.module.get() and gpus.get() and not driver.works():
        found_host = found_host._replace(
            module_kernels=guard("module", lambda: operating_system.module_kernels(machine), UNSEEN)
        )
    no_python = Unknown("the interpreter could not be read") if context.unread or guard.bugs else Absent("PATH")
    python = (
        guard("requirement", lambda: _python(context, environment, users), environment.python) if environment else None
    )
    snapshot = snapshot._replace(
        host=found_host,
        driver=driver,
        gpus=gpus,
        compilers=found_compilers.result(),
        python=Known(python, python.executable) if python else no_python,
        consumers=tuple(users),
        libraries=libraries,
        installed=representatives,
    )
    if where.deep:
        from gpucompat.probes.deep import run

        snapshot = guard("--deep", lambda: run(recorder, snapshot, progress), snapshot)
        seen = {library.path for library in libraries}
        added = tuple(library for path, library in recorder.identities.known.items() if path not in seen)
        snapshot = snapshot._replace(libraries=libraries + added)
    return snapshot._replace(unread=dict(context.unread), bugs=guard.bugs)


def _consumers(recorder: Recorder, paths: list[str], guard: _Guard) -> list[Consumer]:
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
