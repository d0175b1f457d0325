"""Steps that install and remove packages. What one does follows from the names that it gives to the installer."""

from collections.abc import Iterable

from gpucompat.fixes import builds
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import BY_THE_FIX, State, with_loads
from gpucompat.fixes.steps.libraries import with_library, with_what_an_extra_brings, with_wheel
from gpucompat.fixes.steps.tools import with_what_brings_a_tool
from gpucompat.fixes.steps.variables import unread
from gpucompat.fixes.swap import Addition, Swap
from gpucompat.fixes.vocabulary import CONDA_RUNTIMES
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.memo import remembered
from gpucompat.matrix.rows import Build
from gpucompat.model.consumer import Consumer, Library, Load, Owner
from gpucompat.model.facts import Known, Unknown
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version


class Uninstall(NamedTuple):
    names: tuple[str, ...]
    returning: tuple[str, ...] = ()  # those that a later step brings back without naming them

    def commands(self, shell: Shell) -> list[str]:
        return [shell.pip("uninstall", self.names)]

    def swap(self) -> Swap:
        return Swap(uninstalled=self.names, returning=self.returning)

    def effect(self, state: State) -> State:
        # pip deletes every path that a wheel lists, also one that another wheel has since overwritten.
        deleted = {library.path for library in state.snapshot.libraries if _listed_by(library, self.names)}
        consumers = []
        for one in state.snapshot.consumers:
            rivals = tuple(name for name in one.rivals if name not in self.names)
            if one.package not in self.names or not one.is_python:
                consumers.append(_without_losses_of(one._replace(rivals=rivals), self.names))
            elif rivals:
                # The rival is still listed, but the files that both wrote are gone.
                consumers.append(one._replace(package=rivals[0], rivals=rivals[1:], backend=Known("cpu", BY_THE_FIX)))
        packages = {name: release for name, release in state.snapshot.packages().items() if name not in self.names}
        snapshot = _with_packages(state.snapshot._replace(consumers=tuple(consumers)), packages)
        return state.having(snapshot)._replace(deleted=state.deleted | deleted)


class Reinstall(NamedTuple):
    """Writes the files of exactly these releases again, and touches nothing that they depend on."""

    wheels: tuple[Owner, ...]
    index_url: str = ""

    def commands(self, shell: Shell) -> list[str]:
        return [shell.reinstall(self.wheels, self.index_url)]

    def swap(self) -> Swap:
        return Swap(rewritten=self.wheels)

    def effect(self, state: State) -> State:
        names = tuple(wheel.name for wheel in self.wheels)
        fresh = {library.path for library in state.snapshot.libraries if _listed_by(library, names)}

        def rewritten(_: Consumer, load: Load) -> Load | None:
            if load.lost_from and load.lost_from.name in names:
                return None
            return load._replace(damage="") if load.path in fresh else load

        snapshot = with_loads(state.snapshot, rewritten)
        consumers = []
        for one in snapshot.consumers:
            gaps = tuple(gap for gap in one.gaps if gap.provider not in fresh and gap.needed_by not in fresh)
            lost = tuple(file for file in one.lost if file.wheel.name not in names)
            consumers.append(_with_own_files(state, one._replace(gaps=gaps, lost=lost), names))
        libraries = tuple(_rewritten(library, names, snapshot) for library in snapshot.libraries)
        snapshot = snapshot._replace(consumers=tuple(consumers), libraries=libraries)
        packages = snapshot.packages() | {wheel.name: wheel.version for wheel in self.wheels}
        return state.having(_with_packages(snapshot, packages))._replace(deleted=state.deleted - fresh)


@remembered
def _installed_by(matrices: Matrices, requirement: str) -> list[Build]:
    return [row for row in matrices.store.rows("build") if row.install == requirement]


@remembered
def _with_companion(matrices: Matrices, name: str) -> list[Build]:
    return [row for row in matrices.store.rows("build") if name in row.companions]


class Install(NamedTuple):
    requirements: tuple[str, ...]
    index_url: str = ""
    # What the installer brings along unasked. A project may pin it otherwise, and so has to name it.
    implied: tuple[str, ...] = ()

    def commands(self, shell: Shell) -> list[str]:
        return [shell.pip("install", self.requirements, index_url=self.index_url)]

    def swap(self) -> Swap:
        return Swap(additions=tuple(Addition(one, self.index_url) for one in (*self.implied, *self.requirements)))

    def effect(self, state: State) -> State:
        for text in self.requirements:
            requirement = Requirement.parse(text)
            if releases := self._releases_named(state, text):
                state = state.having(_with_release(state, releases))
            elif build := self._build_named(state, text):
                state = _with_build(state, build)
            elif pinned := _framework_brought_by(state, requirement):
                state = _with_pinned_framework(state, pinned)
            elif requirement.name == "numpy":
                state = state.having(_with_numpy(state.snapshot, requirement))
            elif companion := self._companion_named(state, requirement):
                state = state.having(_with_consumer(state.snapshot, companion))
            else:
                state = with_wheel(state, requirement)
            if "[" in text:
                state = with_what_brings_a_tool(with_what_an_extra_brings(state, requirement), text)
        return state

    def _builds(self, state: State, rows: Iterable[Build]) -> list[Build]:
        """Those that this index gives."""
        return [row for row in rows if row.install and builds.index_of(state.case, row) == self.index_url]

    def _releases_named(self, state: State, text: str) -> list[Build]:
        """A package that is no framework has a row for each CUDA that one release of it serves."""
        rows = self._builds(state, _installed_by(state.matrices, text))
        return [row for row in rows if state.matrices.descriptor(row.package).role == "package"]

    def _build_named(self, state: State, text: str) -> Build | None:
        return next(iter(self._builds(state, _installed_by(state.matrices, text))), None)

    def _companion_named(self, state: State, wanted: Requirement) -> Consumer | None:
        """An extension, as it is built for the release of its framework that its own release goes with."""
        asked = Version.find(wanted.specifier)
        for build in self._builds(state, _with_companion(state.matrices, wanted.name)):
            host, pin = state.snapshot.consumer(build.package), build.companions.get(wanted.name)
            if host is None or pin is None or not _is_of_series(host, build):
                continue
            pinned = Version.find(pin)
            if pin == wanted.specifier or (asked and pinned and pinned.within(asked)):
                return Consumer(
                    name=wanted.name,
                    kind="extension",
                    package=wanted.name,
                    backend=Known("cuda", BY_THE_FIX),
                    cuda=Known(build.cuda, BY_THE_FIX),
                    framework=build.package,
                )
        return None


class CondaInstall(NamedTuple):
    specs: tuple[str, ...]
    cuda_major: int

    def commands(self, shell: Shell) -> list[str]:
        return [shell.conda("install", [*self.specs, f"cuda-version={self.cuda_major}"])]

    def swap(self) -> Swap:
        specs = (*self.specs, f"cuda-version={self.cuda_major}")
        return Swap(additions=tuple(Addition(spec, by_conda=True) for spec in specs))

    def effect(self, state: State) -> State:
        for wanted in map(Requirement.parse, self.specs):
            for kind in state.matrices.catalogue.values():
                if kind.conda == wanted.name:
                    state = with_library(state, kind.name, self.cuda_major, wanted, by_conda=True)
        return state


class CondaRemove(NamedTuple):
    names: tuple[str, ...]

    def commands(self, shell: Shell) -> list[str]:
        return [shell.conda("remove", self.names)]

    def swap(self) -> Swap:
        return Swap(removed_by_conda=self.names)

    def effect(self, state: State) -> State:
        python = state.snapshot.python.need()
        left = {name: release for name, release in python.conda_packages.items() if name not in self.names}
        consumers = [one for one in state.snapshot.consumers if not self._removes(state, one)]
        python_left = Known(python._replace(conda_packages=left), BY_THE_FIX)
        return state.having(state.snapshot._replace(consumers=tuple(consumers), python=python_left))

    def _removes(self, state: State, consumer: Consumer) -> bool:
        return any(name in self.names for name in state.case.descriptor(consumer).conda_names)


class CondaUpdate(NamedTuple):
    names: tuple[str, ...]

    def commands(self, shell: Shell) -> list[str]:
        return [shell.conda("update", self.names)]

    def swap(self) -> Swap:
        return Swap(updated_by_conda=self.names)

    def effect(self, state: State) -> State:
        prefix = state.snapshot.python.need().prefix
        starts = tuple(start for name in self.names for start in CONDA_RUNTIMES.get(name, ()))

        def renewed(_: Consumer, load: Load) -> Load | None:
            return None if load.soname.startswith(starts) and load.path.startswith(f"{prefix}/") else load

        return state.having(with_loads(state.snapshot, renewed))


def _listed_by(library: Library, names: tuple[str, ...]) -> Owner | None:
    owners = (*library.displaced, library.owner)
    return next((owner for owner in owners if owner and owner.name in names), None)


def _rewritten(library: Library, names: tuple[str, ...], snapshot: Snapshot) -> Library:
    owner = _listed_by(library, names)
    version = Version.find(owner.version) if owner else None
    if not (owner and version and owner.cuda_major):
        return library
    others = [one for one in (*library.displaced, library.owner) if one and one.name != owner.name]
    return Library(
        path=library.path,
        name=library.name,
        version=Known(version, str(owner)),
        cuda_major=Known(owner.cuda_major, str(owner)),
        owner=owner,
        displaced=tuple(one for one in others if snapshot.release(one.name)),
    )


def _without_losses_of(consumer: Consumer, names: tuple[str, ...]) -> Consumer:
    """Once a stray wheel is uninstalled, nothing lists the files that it had lost."""
    if consumer.kind != "wheels":
        return consumer
    loads = [load for load in consumer.all_loads() if not (load.lost_from and load.lost_from.name in names)]
    return consumer._replace(loads=Known(tuple(loads), BY_THE_FIX))


def _with_own_files(state: State, consumer: Consumer, names: tuple[str, ...]) -> Consumer:
    """A framework whose distribution is written again is that distribution's build."""
    flavour = state.case.descriptor(consumer).flavour(consumer.package)
    if consumer.package in names and flavour and flavour.backend:
        return consumer._replace(backend=Known(flavour.backend, BY_THE_FIX))
    return consumer


def _with_packages(snapshot: Snapshot, packages: dict[str, str]) -> Snapshot:
    python = snapshot.python.get()
    if python is None:
        return snapshot
    unmet = tuple(one for one in python.unmet if one.name in packages and one.package in packages)
    return snapshot._replace(
        python=Known(python._replace(packages=Known(packages, BY_THE_FIX), unmet=unmet), BY_THE_FIX)
    )


def _with_consumer(snapshot: Snapshot, consumer: Consumer) -> Snapshot:
    """The installer leaves a package alone that is already there."""
    if snapshot.consumer(consumer.name):
        return snapshot
    return snapshot._replace(consumers=(*snapshot.consumers, consumer))


def _is_of_series(host: Consumer, build: Build) -> bool:
    release = Version.find(host.release.otherwise(""))
    return release is not None and release.within(build.series)


def _with_build(state: State, build: Build) -> State:
    new, old = builds.as_consumer(state.case, build), state.snapshot.consumer(build.package)
    plugins = state.matrices.descriptor(build.package).plugins
    if plugins:
        own = plugins.for_cuda(build.cuda.major)
        left = [name for name in state.snapshot.packages() if plugins.includes(name) and name not in own]
        new = new._replace(rivals=tuple(left))
    elif old and (old.package or old.name) != new.package:
        new = new._replace(rivals=(old.package,))
    elif old and Version.find(old.release.otherwise("")) == build.release:
        # The installer takes any installed build of the release for good enough.
        return state
    # NVIDIA's wheels are now the framework's, and no longer stand for themselves.
    others = [one for one in state.snapshot.consumers if one is not old and one.kind != "wheels"]
    return state.having(state.snapshot._replace(consumers=(new, *others)))


def _with_release(state: State, rows: list[Build]) -> Snapshot:
    """It misses what the old release missed, but for what its rows show that it does without."""
    snapshot, old = state.snapshot, state.snapshot.consumer(rows[0].package)
    if old is None:
        return snapshot
    new = old._replace(release=Known(str(rows[0].release), BY_THE_FIX), code=Unknown("the tables don't list it"))
    if old.choice:
        fits = any(row.cuda.major == old.choice.wanted.major for row in rows) and not old.choice.variable
        new = new._replace(choice=None) if fits else new
    elif not any(row.cudnn for row in rows):
        loads = [load for load in old.all_loads() if state.matrices.family(load.name) != "cudnn"]
        new = new._replace(loads=Known(tuple(loads), BY_THE_FIX))
    return snapshot._replace(consumers=tuple(new if one is old else one for one in snapshot.consumers))


def _framework_brought_by(state: State, wanted: Requirement) -> Build | None:
    """Asked for an extension that is installed, the installer adds the framework that it pins, if there is none."""
    for one in state.snapshot.consumers:
        is_asked_for = one.package == wanted.name and wanted.admits_release(one.release.otherwise(""))
        if is_asked_for and one.framework and state.snapshot.consumer(one.framework) is None:
            return builds.pinned_build(state.case, one)
    return None


def _with_pinned_framework(state: State, build: Build) -> State:
    """The installer also moves the extensions that the asking one requires. We have read none of the new files."""
    state = _with_build(state, build)
    consumers = [unread(one) if one.framework == build.package else one for one in state.snapshot.consumers]
    # The framework's own wheels take the place of those that were uninstalled.
    consumers = [unread(one) if _waits_for_wheels(state, one, build) else one for one in consumers]
    return state.having(state.snapshot._replace(consumers=tuple(consumers)))


def _waits_for_wheels(state: State, consumer: Consumer, build: Build) -> bool:
    if not consumer.is_python or consumer.name == build.package:
        return False
    finds_wheels = consumer.kind == "framework" and consumer.cuda_major() == build.cuda.major
    return finds_wheels or (
        consumer.kind == "package" and any(one.path in state.deleted for one in consumer.all_loads())
    )


def _with_numpy(snapshot: Snapshot, wanted: Requirement) -> Snapshot:
    if wanted.admits_release("2.0"):
        return snapshot
    return snapshot._replace(consumers=tuple(one._replace(for_numpy_1="") for one in snapshot.consumers))
