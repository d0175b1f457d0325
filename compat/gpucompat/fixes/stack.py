"""Finds releases of several GPU packages that go with each other, and with the driver and the GPUs.

Each set is tried as a project of its own, by the rules that judge any project.
"""

from collections.abc import Iterator, Sequence

from gpucompat.fixes import builds
from gpucompat.matrix.prediction.published import Published, exact_pin, requirements
from gpucompat.matrix.prediction.snapshot import predict
from gpucompat.matrix.rows import Build, Wheel
from gpucompat.model.project import Install, Location, Platform, Project, Wanted
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version
from gpucompat.rules.base import Tag
from gpucompat.rules.case import Case
from gpucompat.rules.run import judge

_MOST_TRIALS = 400


class Wish(NamedTuple):
    requirement: Requirement  # a framework goes by its descriptor's name
    current: str = ""  # the release that is kept if it can be
    cuda: Version | None = None  # of that build


class Pin(NamedTuple):
    package: str  # as it was wished for
    name: str  # of the distribution
    release: str
    extras: tuple[str, ...] = ()
    cuda: Version | None = None
    index_url: str = ""
    is_compiled: bool = False  # where it is installed, against the framework

    @property
    def requirement(self) -> str:
        return Requirement(self.name, f"=={self.release}", self.extras).with_extras()

    @property
    def label(self) -> str:
        """The local label of its build, if that comes from an index of its own."""
        return "+" + self.index_url.rstrip("/").rpartition("/")[2] if self.index_url else ""


class Solution(NamedTuple):
    pins: tuple[Pin, ...] = ()  # none if no set fits
    conflicts: tuple[str, ...] = ()  # why newer releases were passed over, or why no set fits
    snapshot: Snapshot | None = None


def _passed_over(pin: Pin, objection: str) -> str:
    name = f"{pin.package} {pin.release}{pin.label}"
    why = "it" + objection.removeprefix(name) if objection.startswith(f"{name} ") else objection
    return f"{name} does not fit: {why}."


def _pin_of(case: Case, build: Build) -> Pin:
    install = Requirement.parse(build.install)
    return Pin(
        package=build.package,
        name=install.name,
        release=str(build.release),
        extras=install.extras,
        cuda=build.cuda,
        index_url=builds.index_of(case, build),
    )


class Solver:
    def __init__(self, cases: Sequence[Case], python: Version | None) -> None:
        """The set must fit the driver and GPUs of every case, and the Python if one is given."""
        self._cases, self._case = cases, cases[0]
        self._published = Published(self._case.matrices)
        self._trials = 0
        self._python = python

    def knows(self, name: str) -> bool:
        return bool(self._published.releases(name) or builds.offered(self._case, name))

    def _has_our_python(self, specifier: str) -> bool:
        return (
            self._python is None
            or Requirement("python", specifier).admits_release(str(self._python.cut())) is not False
        )

    def _predicted(self, pins: Sequence[Pin]) -> Snapshot:
        place = Location("the set")
        packages = [Wanted(one.name, place, one.release + one.label, extras=one.extras, direct=True) for one in pins]
        platform = Platform("windows" if self._case.os == "windows" else "linux", python=self._python)
        return predict(Project(place.file, "requirements", (Install(tuple(packages)),), platform), self._published)

    def _objection(self, pins: Sequence[Pin]) -> str | None:
        self._trials += 1
        snapshot = self._predicted(pins)
        for case in self._cases:
            on_target = snapshot._replace(
                driver=case.driver, gpus=case.snapshot.gpus, host=snapshot.host._replace(variant=case.host.variant)
            )
            policy = case.policy._replace(gpus=case.policy.gpus or ("local",), require=(), packages=(), build=False)
            for failure in judge(Case(on_target, case.matrices, policy)).failures:
                is_a_misfit = Tag.FIT in failure.rule.tags or failure.cause in ("package-mismatch", "gpu-arch")
                if failure.severity == "error" or (is_a_misfit and failure.severity == "warning"):
                    return failure.fail.message.rstrip(".")
        return None

    def _in_order(self, pins: list[Pin], wish: Wish) -> list[Pin]:
        """`pins` come newest first. The present build leads, then the nearest later releases, then the earlier ones."""
        current = Version.find(wish.current)
        if current is None:
            return pins

        def release_of(pin: Pin) -> Version:
            return Version.find(pin.release) or current

        present = [pin for pin in pins if pin.release == wish.current]
        present.sort(key=lambda pin: pin.cuda != wish.cuda)
        others = [pin for pin in pins if pin.release != wish.current]
        # The sort is stable, so the last patch of a series stays ahead of its first.
        later = sorted((pin for pin in others if release_of(pin) >= current), key=lambda pin: release_of(pin).cut())
        return [*present, *later, *(pin for pin in others if release_of(pin) < current)]

    def _builds_of(self, wish: Wish) -> list[Pin]:
        wanted, found = wish.requirement, []
        for row in builds.offered(self._case, wanted.name):
            if not self._has_our_python(row.python) or builds.lacks_targets(self._case, row):
                continue
            if not set(Requirement.parse(row.install).extras) >= set(wanted.extras):
                continue
            found += [
                builds.for_release(row, one) for one in builds.releases_of(row) if wanted.admits_release(str(one))
            ]
        pins = (_pin_of(self._case, build) for build in builds.newest_first(found))
        return self._in_order(list(dict.fromkeys(pins)), wish)

    def _goes_with(self, name: str, wheel: Wheel, host: Pin) -> bool:
        """By its metadata. Old releases often set only a floor, and still need the release that they were built for."""
        pin = next((one for one in requirements(wheel) if one.name == host.name), None)
        if pin and pin.specifier and not pin.admits_release(host.release):
            return False
        if wheel.framework != host.package or (pin and ("==" in pin.specifier or "<" in pin.specifier)):
            return True
        if wheel.built_for and wheel.built_for.partition("+")[0] == host.release:
            return True
        # A floor is meant only by releases after the last exact pin, which have moved to the stable interface.
        for release in self._published.releases(name):
            row = self._published.wheel(name, release)
            if row and (pinned := Version.find(self._exact_pin(row, host.name))):
                is_later = (Version.find(wheel.releases[0]) or pinned) > (Version.find(release) or pinned)
                return is_later and (Version.find(host.release) or pinned) > pinned
        return False

    def _exact_pin(self, wheel: Wheel, name: str) -> str:
        return next((exact_pin(one.specifier) for one in requirements(wheel) if one.name == name), "")

    def _releases_of(self, wish: Wish, host: Pin | None) -> list[Pin]:
        name, found = wish.requirement.name, []
        is_companion = host is not None and any(
            name in row.companions for row in self._case.matrices.builds(host.package)
        )
        rows = {release: self._published.wheel(name, release) for release in self._published.releases(name)}
        has_wheels = any(row and row.backend != "source" for row in rows.values())
        for release, wheel in rows.items():
            if wheel and wheel.backend == "source" and has_wheels:
                continue
            if wheel is None or wheel.backend == "unknown" or not wish.requirement.admits_release(release):
                continue
            if not self._has_our_python(wheel.python):
                continue
            if host and wheel.backend != "source" and not self._goes_with(name, wheel, host):
                continue
            index_url = host.index_url if host and is_companion else ""
            cuda = host.cuda if host and index_url else wheel.cuda
            pin = Pin(
                package=name,
                name=name,
                release=release,
                extras=wish.requirement.extras,
                cuda=cuda,
                index_url=index_url,
                is_compiled=wheel.backend == "source",
            )
            found.append(pin)
        return self._in_order(found, wish)

    def _options(self, wish: Wish, host: Pin | None) -> list[Pin]:
        is_a_framework = self._case.matrices.descriptor(wish.requirement.name).role == "framework"
        return self._builds_of(wish) if is_a_framework else self._releases_of(wish, host)

    def _completed(self, pins: list[Pin], wishes: Sequence[Wish], conflicts: list[str]) -> list[Pin] | None:
        host = pins[0] if pins else None
        for wish in wishes:
            name, options = wish.requirement.name, self._options(wish, host)
            first_objection = None
            for option in self._while_trials_last(options):
                objection = self._objection([*pins, option])
                if objection is None:
                    pins = [*pins, option]
                    break
                first_objection = first_objection or objection
            else:
                beside = f" beside {host.package} {host.release}" if host else ""
                why = first_objection or "the tables have no release of it that is built for that and for this Python"
                conflicts.append(f"No {name}{wish.requirement.specifier} fits{beside}: {why}.")
                return None
            if first_objection:
                conflicts.append(_passed_over(options[0], first_objection))
        return pins

    def _while_trials_last(self, options: list[Pin]) -> Iterator[Pin]:
        return (option for option in options if self._trials < _MOST_TRIALS)

    def solve(self, wishes: Sequence[Wish]) -> Solution:
        """The framework that the others are built against is chosen first, and gives way where one can't follow."""
        matrices = self._case.matrices
        anchor = next((one for one in wishes if matrices.descriptor(one.requirement.name).toolkit_search), None)
        others = [one for one in wishes if one is not anchor]
        starts = [[pin] for pin in self._builds_of(anchor)] if anchor else [[]]
        unfit: list[str] = []
        dead_ends: list[str] = []
        for start in starts:
            if start and (objection := self._objection(start)):
                unfit.append(_passed_over(start[0], objection))
                continue
            conflicts: list[str] = []
            pins = self._completed(start, others, conflicts)
            if pins is not None:
                return Solution(tuple(pins), (*unfit[:1], *dead_ends[:1], *conflicts), self._predicted(pins))
            dead_ends.append(conflicts[-1])
        if not starts and anchor:
            unfit.append(
                f"The tables offer no build of {anchor.requirement.with_extras()} for this platform and Python."
            )
        return Solution(conflicts=(*unfit[:1], *dead_ends[:1], *dead_ends[1:][-1:]))
