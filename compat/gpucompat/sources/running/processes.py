"""Which of a job's processes use CUDA, and what each of those is to the rules."""

import re
from functools import cached_property

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Known
from gpucompat.model.paths import file_name
from gpucompat.model.running import ChangedFile, Watched
from gpucompat.probes.context import Context
from gpucompat.probes.native import programs
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.native.observed import ObservedContext, WithDeleted, is_of_the_driver
from gpucompat.probes.packages.discovery import Discovery
from gpucompat.probes.python.environment import Environment
from gpucompat.sources.running import variables
from gpucompat.system.disk import Disk
from gpucompat.system.machine import Machine
from gpucompat.system.running.job import Job
from gpucompat.system.running.procfs import DELETED, Seen

_INTERPRETER = re.compile(r"(?:python|pypy)[0-9.]*[a-z]?(?: \(deleted\))?")
_IN_AN_ENVIRONMENT = re.compile(r"(.*?)/lib(?:64)?/python3[^/]*/(?:site|dist)-packages/")
_MOST_PROGRAMS = 12
_MAPPED = "the files that the process had mapped"


def _is_python(seen: Seen) -> bool:
    return seen.is_python or _INTERPRETER.fullmatch(file_name(seen.program)) is not None


def _was_imported(consumer: Consumer, mapped: set[str]) -> bool:
    loads = consumer.all_loads()
    if consumer.kind == "wheels":
        return any(load.path in mapped for load in loads)
    # Python's own files are not mapped, so a package without compiled ones leaves no trace.
    if consumer.kind == "package" and not loads and not consumer.code.get():
        return True
    return any(path.startswith(consumer.path) for path in mapped)


class Processes:
    def __init__(self, job: Job, machine: Machine, matrices: Matrices) -> None:
        self._job = job
        self._matrices = matrices
        deleted = {
            path: source for one in job.processes for path, source in one.files.items() if path.endswith(DELETED)
        }
        if deleted and job.pid:
            machine = machine._replace(files=WithDeleted(machine.files, machine.disk or Disk(), deleted))
        self._machine = machine
        self._plain = Context(machine, matrices)
        self._unread = machine.files.unread
        self._cuda_files: dict[str, bool] = {}
        self._here = [one for one in job.processes if not one.in_container]

    def _is_nvidias(self, path: str) -> bool:
        name = file_name(path).removesuffix(DELETED)
        return is_of_the_driver(name) or self._matrices.library_named(name) is not None

    def _is_for_cuda(self, path: str) -> bool:
        if path not in self._cuda_files:
            with self._unread.bearing_on(None):
                binary = self._plain.binaries.get(path).loadable
            try:
                uses_cuda = binary is not None and any((*map(self._is_nvidias, binary.needed), binary.fatbins()))
            except ValueError:
                uses_cuda = False
            self._cuda_files[path] = uses_cuda or self._is_nvidias(path)
        return self._cuda_files[path]

    def _for_cuda(self, seen: Seen) -> frozenset[str]:
        return frozenset(filter(self._is_for_cuda, seen.files))

    @cached_property
    def _ranked(self) -> list[Seen]:
        """Those that use CUDA come first, then interpreters; among equals, those that failed, then the latest."""

        def rank(seen: Seen) -> tuple[bool, bool, bool, int]:
            return bool(self._for_cuda(seen)), _is_python(seen), seen.failed, len(self._for_cuda(seen))

        found = sorted(self._here, key=rank)[::-1]
        if not self._job.status:
            return found
        # An import that fails leaves nothing mapped, so an interpreter that failed may be the one that wanted CUDA.
        return sorted(found, key=lambda one: not (one.failed and (_is_python(one) or self._for_cuda(one))))

    def _interpreter_of(self, seen: Seen) -> str | None:
        """An environment's interpreter is a link, and /proc names only the file that it leads to."""
        machine = self._machine._replace(environ=seen.launch.environ(), cwd=seen.launch.cwd)
        program = seen.program.removesuffix(DELETED)
        with self._unread.bearing_on(None):
            candidates = [machine.which(word) for word in seen.launch.words()[:1]]
            candidates += [f"{found[1]}/bin/python" for found in map(_IN_AN_ENVIRONMENT.match, seen.files) if found]
            return next((path for path in (*candidates, program) if path and machine.files.real(path) == program), None)

    @cached_property
    def _python(self) -> Seen | None:
        """Judging an environment runs its interpreter, which another user must not get to choose."""
        first = next((one for one in self._ranked if _is_python(one) and one.is_ours), None)
        if first is None:
            return None
        # Workers import other things than their parent.
        files, interpreter = dict(first.files), self._interpreter_of(first)
        for other in filter(_is_python, self._ranked):
            if other.is_ours and self._interpreter_of(other) == interpreter:
                files |= other.files
            elif self._for_cuda(other) and other.is_ours:
                why = "the job ran this Python too; check it with --python"
                self._unread.add(self._interpreter_of(other) or other.program, why, "verdict")
        return first._replace(files=files, program=first.program.removesuffix(DELETED))

    @property
    def interpreter(self) -> str | None:
        return self._interpreter_of(self._python) if self._python else None

    @cached_property
    def _leading(self) -> Seen | None:
        """The process whose surroundings the machine is judged in. Our probes run programs in those, too."""
        ours = [one for one in self._ranked if one.is_ours]
        return next((one for one in ours if self._for_cuda(one) or _is_python(one)), None)

    def _as_seen_by(self, seen: Seen) -> Machine:
        environ = variables.adopted(self._machine.environ, seen.launch.environ(), self._matrices)
        return self._machine._replace(environ=environ, cwd=seen.launch.cwd)

    def context(self) -> Context:
        machine = self._as_seen_by(self._leading) if self._leading else self._machine
        context: Context
        if self._python:
            context = ObservedContext(machine, self._matrices, self._python, as_a_whole=False)
        else:
            context = Context(machine, self._matrices)
        context.caller = self._job.caller
        return context

    @cached_property
    def _native(self) -> list[Seen]:
        """One for each program and set of CUDA's files. An earlier look at a process shows a part of a later one."""
        chosen: list[Seen] = []
        candidates = [one for one in self._ranked if not (_is_python(one) and one.is_ours) and self._for_cuda(one)]
        for seen in sorted(candidates, key=lambda one: -len(self._for_cuda(one))):
            if not any(one.program == seen.program and self._for_cuda(seen) <= self._for_cuda(one) for one in chosen):
                chosen.append(seen)
        chosen.sort(key=lambda one: not one.failed)
        if left := len(chosen[_MOST_PROGRAMS:]):
            self._unread.add(f"{left} more of the job's programs", "check them with --binary", "verdict")
        return chosen[:_MOST_PROGRAMS]

    def _program(self, recorder: Recorder, seen: Seen) -> Consumer | None:
        context = ObservedContext(self._as_seen_by(seen), self._matrices, seen, as_a_whole=True)
        if not (context.files.is_file(seen.program) and context.binaries.get(seen.program).loadable):
            self._unread.add(seen.program, "the job ran it, and it can no longer be read", "verdict")
            return None
        own = Recorder(context, recorder.environment, recorder.toolkits)
        own.identities = recorder.identities
        consumer = programs.observe(own, seen.program, discovery=None)
        if not consumer.uses_cuda() and not any(load.name for load in consumer.all_loads()):
            # It only asks the driver something, as nvidia-smi does.
            return None
        return self._as_it_ran(consumer, seen)

    def _as_it_ran(self, consumer: Consumer, seen: Seen) -> Consumer:
        if seen.failed or not isinstance(consumer.loads, Known):
            return consumer
        # The loader was content, so what we could not find or bind is either there or never used.
        loads = tuple(load for load in consumer.all_loads() if load.path in seen.files)
        gaps = tuple(gap for gap in consumer.gaps if gap.kind == "symbol" and gap.provider in seen.files)
        return consumer._replace(loads=Known(loads, _MAPPED), gaps=gaps)

    def programs(self, recorder: Recorder) -> list[Consumer]:
        found: list[Consumer] = []
        for consumer in filter(None, (self._program(recorder, seen) for seen in self._native)):
            namesakes = sum(one.name.partition(" #")[0] == consumer.name for one in found)
            found.append(consumer._replace(name=f"{consumer.name} #{namesakes + 1}") if namesakes else consumer)
        return found

    def _folders_of_packages(self, environment: Environment) -> tuple[str, ...]:
        """A folder that the program has put on sys.path, such as its own, holds its own libraries as a rule."""
        installed_in = {one.site for one in environment.packages.all if one.info.endswith(".dist-info")}
        sites = [site for site in environment.sites if site not in environment.added or site in installed_in]
        frameworks = [f"{site}/{one.import_name}" for site in environment.added for one in self._matrices.frameworks]
        return tuple(f"{folder}/" for folder in sites + frameworks)

    def loose_libraries(self, recorder: Recorder, discovery: Discovery | None) -> list[Consumer]:
        """Those that Python loaded from outside its environment: the user's own, or extensions compiled as it ran."""
        if self._python is None or recorder.environment is None:
            return []
        sites = self._folders_of_packages(recorder.environment)
        paths = [path for path in sorted(self._for_cuda(self._python)) if not path.startswith(sites)]
        paths = [path for path in paths if not self._is_nvidias(path) and recorder.context.files.is_file(path)]
        context = ObservedContext(self._as_seen_by(self._python), self._matrices, self._python, as_a_whole=False)
        own = Recorder(context, recorder.environment, recorder.toolkits)
        own.identities = recorder.identities
        found = []
        for path in paths[:_MOST_PROGRAMS]:
            in_context = discovery.judge_file(path) if discovery else None
            consumer = in_context or programs.observe_opened(own, path, self._python.program)
            found.append(self._as_it_ran(consumer, self._python._replace(failed=False)))
        return found

    def only_used(self, consumers: list[Consumer], named: tuple[str, ...]) -> list[Consumer]:
        """A package that the job never loaded did not break it. One whose import failed is named in the output."""
        if self._job.unseen:
            return consumers
        mapped = {path for one in self._here for path in one.files}
        words = set(re.findall(r"\w+", self._job.output)) if self._job.status else set()
        kept = []
        for one in consumers:
            is_named = one.name in named or one.package in named or file_name(one.path) in words
            if is_named or _was_imported(one._replace(path=self._machine.files.real(one.path)), mapped):
                kept.append(one)
            elif one.kind != "wheels":
                self._unread.add(one.name, "it is installed, but the job did not load it", "nothing")
        return kept

    def _changed(self) -> tuple[ChangedFile, ...]:
        found: dict[str, ChangedFile] = {}
        for seen in self._here:
            for name in sorted(path for path in self._for_cuda(seen) if path.endswith(DELETED)):
                path, of_the_driver = name.removesuffix(DELETED), is_of_the_driver(name)
                if not of_the_driver and not self._machine.files.is_file(name):
                    self._unread.add(name, "the copy that the job loaded can't be read any more", "verdict")
                is_replaced = self._machine.files.is_file(path)
                found.setdefault(
                    path, ChangedFile(path, "replaced" if is_replaced else "deleted", seen.pid, of_the_driver)
                )
        return tuple(found.values()) if self._job.pid else ()

    def watched(self) -> Watched:
        job = self._job
        unseen = dict(job.unseen)
        for seen in job.processes:
            name = file_name(seen.program)
            if seen.in_container and (seen.pid == job.pid or any(map(self._is_nvidias, seen.files))):
                unseen[name] = "it runs in a container; run gpucompat in there"
            elif _is_python(seen) and not seen.is_ours:
                unseen[f"the packages of {name}"] = "it is another user's process; run gpucompat as that user"
        for what, why in unseen.items():
            self._unread.add(what, why, "verdict" if job.pid or not job.processes else "search")
        own = {}
        if self._leading:
            theirs = self._as_seen_by(self._leading).environ
            launches = [*job.launchers, *(one.launch for one in self._here)]
            own = variables.own(self._machine, theirs, launches)
        return Watched(
            program=job.name,
            pid=job.pid,
            status=job.status,
            seen_whole=not unseen,
            changed=self._changed(),
            own_variables=own,
        )
