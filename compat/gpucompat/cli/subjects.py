"""The environments, root folders, images and saved snapshots that the options name."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import canonical
from gpucompat.model.snapshot import Snapshot
from gpucompat.system.watchdog import Watchdog

if TYPE_CHECKING:
    from gpucompat.sources.machine import Collector, Where
    from gpucompat.sources.project.source import Asked
    from gpucompat.system.image import Image
    from gpucompat.system.machine import Machine
    from gpucompat.system.running.job import Job

PROBING = ("python", "binary", "cmake", "root", "image", "platform", "env", "deep", "project")
_OF_A_PROJECT = {"extras": "--extra", "groups": "--group", "build_args": "--build-arg", "resolve": "--resolve"}
_NOT_OF_A_JOB = {"root": "--root", "image": "--image", "saved": "--from", "project": "--project", "all": "--all"}


class Subject(NamedTuple):
    name: str  # "" if it is the only one
    snapshot: Snapshot | None
    why_lost: str = ""
    refusal: str = ""  # the same as an error, for a run that has no other subject


def _refuse_beside_a_job(values: Values) -> None:
    if "pid" in values and "command" in values:
        raise InputError("--pid judges a process that runs already, so it can't be used with a command")
    what = "--pid" if "pid" in values else "a command"
    for key, flag in _NOT_OF_A_JOB.items():
        if key in values:
            raise InputError(f"{what} is for what runs on this machine, so it can't be used with {flag}")


class Subjects:
    def __init__(self, values: Values, matrices: Matrices, watchdog: Watchdog) -> None:
        self._values = values
        self._matrices = matrices
        self._watchdog = watchdog
        self.line = output.ProgressLine()
        for key, flag in _OF_A_PROJECT.items():
            if key in values and "project" not in values:
                raise InputError(f"{flag} is for --project")
        if values.keys() & {"pid", "command"}:
            _refuse_beside_a_job(values)

    def of_a_job(self, packages: tuple[str, ...], hide_secrets: bool) -> Snapshot:
        """This machine, as the command or the process that the options name finds it."""
        where = self._where(self._values)
        job = self._job(where)
        snapshot = self._collector.snapshot(where._replace(job=job, packages=tuple(map(canonical, packages))))
        if job.pid:
            return snapshot
        from gpucompat.sources.running import output as of_output

        secrets: list[str] = []
        if hide_secrets:
            from gpucompat.render.redact.secrets import names_a_secret

            secrets = of_output.secrets_of(job, self._values["command"], names_a_secret)
        return of_output.joined(snapshot, job, self._matrices, secrets)

    def _job(self, where: "Where") -> "Job":
        if "pid" in self._values:
            from gpucompat.system.running.job import running

            return running(self._values["pid"])
        from gpucompat.system.running import command

        # A mistake in these must not come to light only after a command of hours.
        if where.python or where.binaries:
            self._collector.refuse_mistakes(where)
        output.refuse_unwritable(self._values)
        return command.run(self._values["command"], where.env, output.is_data(self._values))

    def last(self) -> Snapshot:
        """For the commands that take one, where the last value of a repeated option counts."""
        if "saved" not in self._values:
            return self.snapshot(self._values)
        from gpucompat.sources import saved

        self._refuse_probing()
        for path, why in self._watchdog.silent([self._values["saved"]]).items():
            raise InputError(f"{path}: {why}")
        return saved.load(self._values["saved"])

    def environments(self) -> Iterator[Subject]:
        """Every Python environment that can be found."""
        if self._values.keys() & {"python", "saved", "project"}:
            raise InputError("--all searches for environments, so it can't be used with --python, --from or --project")
        where = self._where(self._values)
        prefixes = self._collector.environments(where)
        if not prefixes:
            raise InputError("--all found no Python environment")
        for number, prefix in enumerate(prefixes, 1):
            self.line.turn_to(f"{number} of {len(prefixes)}: {prefix}")
            try:
                yield Subject(prefix, self._collector.snapshot(where._replace(python=prefix)))
            except InputError as error:
                yield Subject(prefix, None, why_lost=str(error))

    def refuse_mistakes(self, values: Values) -> None:
        """Those in the options, which must not pass for a subject that can't be read."""
        if "project" not in values:
            self._where(values)
            return
        from gpucompat.sources.project import source

        source.choices_of(self._asked(values))

    def snapshot(self, values: Values, opened: "Callable[[], Machine] | None" = None) -> Snapshot:
        """Of the one subject that `values` name. `opened` gives its image, if that has been read."""
        if "project" not in values:
            where = self._where(values)
            return self._collector.snapshot(where._replace(opened=opened or where.opened))
        from gpucompat.sources.project import source

        return source.snapshot_of(values["project"], self._asked(values), self._matrices, self.line.say)

    def _asked(self, values: Values) -> "Asked":
        from gpucompat.sources.project.source import Asked

        for key in ("binary", "cmake", "root", "image", "env", "deep"):
            if key in values:
                raise InputError(f"--project judges what is not installed yet, so it can't be used with --{key}")
        return Asked(
            extras=values.get("extras", ()),
            groups=values.get("groups", ()),
            build_args=values.get("build_args", ()),
            python=values.get("python"),
            platform=values.get("platform"),
            resolve="resolve" in values,
            timeout=self._watchdog.timeout,
        )

    def _first_image(self) -> "Machine":
        return self._image.machine()

    @cached_property
    def _image(self) -> "Image":
        """It is read once for all its environments, as a pipe demands."""
        from gpucompat.system.image import Archive

        with self.line:
            archive = Archive(self._values["image"], self.line.reading)
            return archive.read(archive.first(self._values.get("platform")))

    def _refuse_probing(self) -> None:
        for key in PROBING:
            if key in self._values:
                raise InputError(f"--from takes every fact from the file, so it can't be used with --{key}")

    @cached_property
    def _collector(self) -> "Collector":
        from gpucompat.sources.machine import Collector

        return Collector(self._matrices, self.line.say, self._watchdog)

    def _where(self, values: Values) -> "Where":
        from gpucompat.sources.machine import Where

        for setting in values.get("env", ()):
            if "=" not in setting[1:]:
                raise InputError(f"--env {setting}: write it as NAME=VALUE")
        return Where(
            python=values.get("python"),
            root=values.get("root"),
            image=values.get("image"),
            platform=values.get("platform"),
            binaries=tuple(values.get("binary", ())),
            cmake=tuple(values.get("cmake", ())),
            env=dict(setting.split("=", 1) for setting in values.get("env", ())),
            deep=values.get("deep", False),
            timeout=self._watchdog.timeout,
            our_python=values.get("our_python", False),
            opened=self._first_image if "image" in values else None,
        )
