"""A snapshot of this machine, a root folder or an image: the probes, side by side."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import Consumer
from gpucompat.model.errors import InputError
from gpucompat.model.knowledge import knowledge_from
from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import Bearing, Snapshot
from gpucompat.probes.context import Context
from gpucompat.probes.host import containers, hiding, kernel, limits
from gpucompat.probes.python import choice, places
from gpucompat.probes.python.environment import read_environment
from gpucompat.sources.guard import Guard
from gpucompat.sources.host import HostFacts, HostProbes
from gpucompat.sources.toolchain import ToolchainProbes
from gpucompat.system import process
from gpucompat.system.disk import Disk
from gpucompat.system.machine import Machine, Progress, root_folder, this_machine
from gpucompat.system.watchdog import Watchdog

if TYPE_CHECKING:
    from gpucompat.probes.native.loads import Recorder
    from gpucompat.system.running.job import Job

T = TypeVar("T")
LONGEST_TIMEOUT = 86400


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
        self._this_host: HostFacts | None = None

    def snapshot(self, where: Where) -> Snapshot:
        return self._inspect(where, partial(self._collect, where))

    def refuse_mistakes(self, where: Where) -> None:
        """Raises InputError if the interpreter or a program that is named is not there."""

        def look(machine: Machine) -> None:
            context = Context(machine, self._matrices)
            choice.choose(context, choice.Wish(named=where.python))
            _located(context, where.binaries)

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
        guard, started = Guard(), tuple[str, ...]()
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
        paths = _located(context, where.binaries)
        of_the_host = HostProbes(context, guard, known=self._this_host if machine.live else None)
        chosen = guard("Python", partial(choice.choose, context, wish), choice.Choice(None))
        environment = None
        if chosen.interpreter:
            environment = guard("Python", partial(read_environment, context, chosen.interpreter, where.python), None)
        toolchain = ToolchainProbes(context, guard, environment)
        # These are imported while the driver and nvcc are being asked.
        from gpucompat.probes.native import installed
        from gpucompat.probes.native.loads import Recorder
        from gpucompat.sources import software

        of_the_host.start_the_rest()
        snapshot = Snapshot(
            source=machine.source,
            knowledge=knowledge_from(machine.source),
            taken=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            toolkits=toolchain.finish_toolkits(),
        )
        toolchain.start_compilers(snapshot.toolkit())
        recorder = Recorder(context, environment, snapshot.toolkits.otherwise(()))
        kept = where.packages if where.python is None else None
        users = software.consumers(recorder, software.Programs(paths, started), guard, job=processes, kept=kept)
        with context.unread.bearing_on("search"):
            representatives: dict[str, str] = guard("library", lambda: installed.representatives(recorder, users), {})
        libraries = guard("identity", lambda: recorder.identities.finish(recorder.toolkits), ())
        if bearing := _bearing_of_other_environments(where, chosen, users):
            guard(
                "Python",
                partial(choice.mention_others, context, environment.sites if environment else (), bearing),
                None,
            )
        host_facts = of_the_host.finish()
        if machine.live:
            self._this_host = host_facts
        snapshot = snapshot._replace(
            **host_facts._asdict(),
            compilers=toolchain.finish_compilers(),
            python=software.python_fact(context, environment, users, guard),
            consumers=tuple(users),
            libraries=libraries,
            installed=representatives,
        )
        if processes:
            snapshot = snapshot._replace(watched=guard("job", processes.watched, None))
        snapshot = _with_surroundings(context, snapshot, where, guard)
        if where.deep:
            snapshot = _with_real_work(recorder, snapshot, self._progress, guard)
        return snapshot._replace(
            unread=dict(context.unread.reasons), bearings=dict(context.unread.bearings), bugs=guard.bugs
        )


def collect(where: Where, matrices: Matrices, progress: Progress) -> Snapshot:
    return Collector(matrices, progress, Watchdog(where.timeout)).snapshot(where)


def _with_surroundings(context: Context, snapshot: Snapshot, where: Where, guard: Guard) -> Snapshot:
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


def _located(context: Context, binaries: tuple[str, ...]) -> list[str]:
    if not binaries:
        return []
    from gpucompat.probes.native import programs

    return [programs.locate(context, wanted) for wanted in dict.fromkeys(binaries)]


def _bearing_of_other_environments(where: Where, chosen: choice.Choice, users: list[Consumer]) -> Bearing | None:
    """None if they are not worth a search."""
    if chosen.is_a_guess:
        return "verdict"
    # A notebook is often run with another kernel than its user thinks.
    is_a_job = where.job is not None and where.job.caller is None
    if any(one.is_python for one in users) or where.binaries or is_a_job:
        return None
    return "search" if where.python is None else "nothing"


def _with_real_work(recorder: "Recorder", snapshot: Snapshot, progress: Progress, guard: Guard) -> Snapshot:
    from gpucompat.probes.deep import run

    seen = {library.path for library in snapshot.libraries}
    snapshot = guard("--deep", partial(run, recorder, snapshot, progress), snapshot)
    added = tuple(library for path, library in recorder.identities.known.items() if path not in seen)
    return snapshot._replace(libraries=snapshot.libraries + added)
