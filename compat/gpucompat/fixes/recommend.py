"""The newest published build that passes our own rules on a machine."""

from typing import Any

from gpucompat.fixes import builds, switch
from gpucompat.fixes.machine import drives_every_gpu
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import Change, State, Step
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import Build
from gpucompat.model.consumer import Consumer
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.facts import Absent, Known
from gpucompat.model.other_driver import other_driver
from gpucompat.model.policy import Policy
from gpucompat.model.record import NamedTuple
from gpucompat.model.release import RESULT_FORMAT
from gpucompat.model.remedies import UpgradeDriver
from gpucompat.model.requirement import Requirement
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version
from gpucompat.model.words import listing
from gpucompat.rules.base import Tag
from gpucompat.rules.case import Case
from gpucompat.rules.driver.fit import compatible_series
from gpucompat.rules.run import Failure, judge

# The toolkit can be asked for as a package can. Its builds are the rows of the components table.
TOOLKIT = "cuda"
MOST_REASONS = 6
# The oldest toolkit that the package index has as one metapackage.
_OLDEST_TOOLKIT = Version("11.8")
_FIRST_TOOLKIT_ON_CONDA_FORGE = 12
_WHOLE_TOOLKIT = "all"  # the extra of that metapackage


class Recommendation(NamedTuple):
    package: str
    version: str | None = None
    cuda: str | None = None
    commands: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    packages: dict[str, str] = {}  # the release of each, where a set was asked for
    lines: tuple[str, ...] = ()  # for a project's file

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": RESULT_FORMAT,
            **{key: value for key, value in self._asdict().items() if key not in ("packages", "lines")},
            "commands": list(self.commands),
            "reasons": list(self.reasons),
            **({"packages": self.packages, "lines": list(self.lines)} if self.packages else {}),
        }


class _Objection(NamedTuple):
    build: Build
    why: str
    group: str  # builds that fail for the same reason are named together
    driver: Version | None = None  # the oldest driver for its CUDA, if the present one is too old


def _names(matrices: Matrices) -> dict[str, str]:
    names = {TOOLKIT: TOOLKIT, "cuda-toolkit": TOOLKIT}
    for framework in matrices.frameworks:
        names |= dict.fromkeys((framework.name, *framework.aliases), framework.name)
    return names


def takes(name: str, matrices: Matrices) -> bool:
    """Whether it is a framework or the toolkit."""
    return name in _names(matrices)


def parse_request(text: str, matrices: Matrices) -> Requirement:
    names, wanted = _names(matrices), Requirement.parse(text)
    if wanted.name not in names:
        offered = [*(framework.name for framework in matrices.frameworks), TOOLKIT]
        raise InputError(f"{wanted.name!r} is not one of {', '.join(offered)}{did_you_mean(wanted.name, offered)}")
    if wanted.admits_release("0") is None:
        raise InputError(f'{text!r} is not a requirement such as "{names[wanted.name]}<2.8"')
    wanted = wanted._replace(name=names[wanted.name])
    _check_extras(wanted, matrices)
    return wanted


def _extras_of(build: Build) -> set[str]:
    return set(Requirement.parse(build.install).extras) if build.install else set()


def _check_extras(wanted: Requirement, matrices: Matrices) -> None:
    known = {extra for build in matrices.builds(wanted.name) for extra in _extras_of(build)}
    if wanted.name == TOOLKIT:
        known.add(_WHOLE_TOOLKIT)
    for extra in wanted.extras:
        if extra not in known:
            choice = f"use {' or '.join(sorted(known))}, or " if known else ""
            raise InputError(
                f"the tables list no build of {wanted.name} with the extra {extra!r}; {choice}leave it out"
            )


def _toolkits(case: Case, wanted: Requirement) -> list[Build]:
    """The last update of each release, newest first."""
    found: dict[Version, Build] = {}
    for row in reversed(case.matrices.components):
        series = row.cuda.cut()
        if wanted.admits(row.cuda) and not row.cite.weak and series >= _OLDEST_TOOLKIT and series not in found:
            install = f"cuda-toolkit[{_WHOLE_TOOLKIT}]=={row.cuda}"
            found[series] = Build(row.cite, TOOLKIT, release=row.cuda, series=series, cuda=series, install=install)
    return [] if builds.platform_problem(case) else list(found.values())


def _candidates(case: Case, wanted: Requirement) -> list[Build]:
    if wanted.name == TOOLKIT:
        return _toolkits(case, wanted)
    found: dict[tuple[Version, Version], Build] = {}
    for row in builds.offered(case, wanted.name):
        if not _extras_of(row) >= set(wanted.extras):
            continue
        release = next((one for one in builds.releases_of(row) if wanted.admits_release(str(one))), None)
        if release is not None:
            # The rows come newest first, so a release's own row replaces a later one that stood in for it.
            found[release, row.cuda] = builds.for_release(row, release)
    return builds.newest_first(found.values())


def _as_consumer(case: Case, build: Build) -> Consumer:
    consumer = builds.as_consumer(case, build)
    if build.package != TOOLKIT:
        return consumer
    release = Known(str(build.cuda), "the table")
    return Consumer("CUDA", "toolkit", release=release, backend=consumer.backend, cuda=consumer.cuda)


def _driver_needed(failure: Failure, consumer: Consumer) -> Version | None:
    if failure.cause != "driver-too-old" or failure.subject != consumer.name:
        return None
    return next((one.at_least for one in failure.fail.remedies if isinstance(one, UpgradeDriver)), None)


def _objection(case: Case, build: Build) -> _Objection | None:
    if problem := builds.python_problem(case, build):
        return _Objection(build, problem, group=problem)
    major = build.cuda.major
    if builds.lacks_targets(case, build) and case.snapshot.all_gpus():
        return _Objection(build, "the tables don't list the GPUs that it is built for", group=f"targets {major}")
    consumer = _as_consumer(case, build)
    alone = case.snapshot._replace(
        consumers=(consumer,), building=False, toolkits=Absent("not in play"), trials=(), symptoms=()
    )
    for failure in judge(case.of(alone)).failures:
        if Tag.FIT in failure.rule.tags:
            why = failure.fail.message.replace(consumer.label(), "it", 1).rstrip(".")
            # A driver that does not fit the GPU rules out every CUDA alike.
            group = f"{failure.rule.id} {major}" if failure.subject == consumer.name else failure.rule.id
            return _Objection(build, why, group, driver=_driver_needed(failure, consumer))
    cap = builds.cudnn_cap(case, build.cuda)
    if cap and build.cudnn and build.cudnn >= cap:
        return _Objection(build, f"its cuDNN {build.cudnn.cut()} no longer supports this GPU", group=f"cudnn {major}")
    return None


def _name(build: Build) -> str:
    return f"CUDA {build.cuda}" if build.package == TOOLKIT else f"{build.release} for CUDA {build.cuda.cut()}"


def _needing_a_driver(build: Build, driver: Version) -> str:
    series = compatible_series(build.cuda)
    if build.package == TOOLKIT:
        return f"CUDA {series} needs driver {driver} or later."
    return f"Builds for CUDA {series}, such as {build.package} {build.release}, need driver {driver} or later."


def _passed_over(objections: list[_Objection]) -> list[str]:
    groups: dict[str, list[_Objection]] = {}
    for objection in objections:
        groups.setdefault(objection.group, []).append(objection)
    lines = []
    for first, *rest in list(groups.values())[:MOST_REASONS]:
        if first.driver and all(other.driver == first.driver for other in rest):
            lines.append(_needing_a_driver(first.build, first.driver))
            continue
        more = f" The same goes for {listing((_name(other.build) for other in rest), 3)}." if rest else ""
        lines.append(f"{_name(first.build)} does not fit: {first.why}.{more}")
    return lines


class _InstallToolkit(NamedTuple):
    build: Build
    conda: str  # the host's, if it has one

    def commands(self, shell: Shell) -> list[str]:
        cuda = self.build.cuda
        if cuda.major >= _FIRST_TOOLKIT_ON_CONDA_FORGE:
            if shell.python.conda:
                return [shell.conda("install", [f"cuda-toolkit={cuda}"])]
            if self.conda:
                create = [shell.vocabulary.conda_program(self.conda), "create", "-n", f"cuda-{cuda}"]
                return [shell.command(*create, "-c", "conda-forge", f"cuda-toolkit={cuda}")]
        return [shell.pip("install", [self.build.install])]

    def effect(self, state: State) -> State:
        return state


def _steps(case: Case, build: Build) -> list[Step]:
    if build.package == TOOLKIT:
        return [_InstallToolkit(build, case.host.conda)]
    steps: list[Step] = []
    old = case.snapshot.consumer(build.package)
    old_cuda = old.cuda.get() if old else None
    if old and not (old_cuda and old_cuda.cut().agrees(build.cuda)):
        shared = any(one.kind == "framework" and one is not old for one in case.programs)
        steps += switch.removing(case, old, build, keep_wheels=shared)
    steps.append(switch.installing(case, build))
    return steps


def _first_fitting(case: Case, candidates: list[Build]) -> Build | None:
    return next((build for build in candidates if _objection(case, build) is None), None)


def _with_another_driver(case: Case, candidates: list[Build]) -> str | None:
    driver = case.driver.version.get()
    if driver is None:
        return None
    branches = [row for row in case.matrices.branches if drives_every_gpu(case, row)]
    newer = [row.branch for row in branches if row.branch > driver.major]
    older = [row.branch for row in reversed(branches) if row.branch < driver.major]
    for branch in (*newer, *older):
        changed = other_driver(case.snapshot, Known(Version.of(branch), "a change"))
        if build := _first_fitting(case.of(case.snapshot._replace(driver=changed)), candidates):
            return f"With driver {branch}{' or later' if branch in newer else ''}, {_name(build)} fits."
    return None


def _least_change(case: Case, wanted: Requirement, candidates: list[Build]) -> str:
    if wanted.specifier and (build := _first_fitting(case, _candidates(case, wanted._replace(specifier="")))):
        return f"Without the bound {wanted.specifier}, {_name(build)} fits."
    if wanted.extras and (build := _first_fitting(case, _candidates(case, wanted._replace(extras=())))):
        return f"Without the extra {listing(wanted.extras)}, {_name(build)} fits."
    if build := _first_fitting(case.of(case.snapshot._replace(python=Absent("any"))), candidates):
        return f"With Python {build.python}, {_name(build)} fits."
    return _with_another_driver(case, candidates) or (
        "No published build in the tables fits this GPU with any driver: build from source, or use another GPU."
    )


def not_checked_against(case: Case) -> str:
    """A sentence on the driver and the GPU, if either is not known."""
    unknown = [name for name, fact in (("driver", case.driver.version), ("GPU", case.snapshot.gpus)) if not fact.get()]
    if not unknown:
        return ""
    options = listing(f"--{name.lower()}" for name in unknown)
    return f"Not checked against a machine's {listing(unknown)}: give {options}."


def _why_this(case: Case, wanted: Requirement, objections: list[_Objection]) -> list[str]:
    within = f" within {wanted.specifier}" if wanted.specifier else ""
    reasons = _passed_over(objections) or [f"It is the newest that the tables know{within}."]
    return [*reasons, not_checked_against(case)]


def _why_none(case: Case, wanted: Requirement, objections: list[_Objection]) -> list[str]:
    if problem := builds.platform_problem(case):
        return [f"Nothing fits: {problem}."]
    if not _candidates(case, Requirement(wanted.name)):
        if case.os == "windows":
            return ["Nothing fits: it has no current CUDA build for Windows; use WSL 2."]
        return ["Nothing fits: the tables list no build of it that can be installed."]
    reasons = _passed_over(objections) or [f"The tables offer no build of {wanted.with_extras()}."]
    return [*reasons, _least_change(case, wanted, [objection.build for objection in objections])]


def recommend(snapshot: Snapshot, matrices: Matrices, policy: Policy, wanted: Requirement) -> Recommendation:
    """`snapshot` already has the policy's driver and GPUs in place of its own."""
    # Every GPU counts as a named one does, also one that doctor would let pass beside a better one.
    case = Case(snapshot, matrices, policy._replace(gpus=policy.gpus or ("local",), require=()))
    objections = []
    for build in _candidates(case, wanted):
        if objection := _objection(case, build):
            objections.append(objection)
            continue
        instructions = Change(f"Install {_name(build)}.", _steps(case, build)).instructions(case)
        reasons = [*_why_this(case, wanted, objections), instructions.remark]
        return Recommendation(
            package=wanted.name,
            version=str(build.release),
            cuda=str(build.cuda.cut()),
            commands=instructions.commands,
            reasons=tuple(filter(None, reasons)),
        )
    return Recommendation(wanted.name, reasons=tuple(_why_none(case, wanted, objections)))
