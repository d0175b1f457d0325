"""A swap of packages as a change to the uv, Poetry or pixi project, so that the next sync keeps it."""

from collections.abc import Iterable

from gpucompat.fixes import builds, managed
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.swap import Addition, Instructions, Swap
from gpucompat.model.consumer import Dependency, Manifest
from gpucompat.model.paths import file_name
from gpucompat.model.project import Managed
from gpucompat.model.requirement import Requirement
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.case import Case

_TITLES = {"uv": "uv", "poetry": "Poetry", "pixi": "pixi"}
# Seen with pixi 0.69, which still looks in the lock for the package that the override has taken out.
_AFTER_AN_OVERRIDE = "If `pixi install --locked` then refuses the lock, use --frozen."


def _name(addition: Addition) -> str:
    return Requirement.parse(addition.requirement).name


def _plain_manifest(project: Managed, conda_packages: Iterable[str]) -> Manifest:
    """For a snapshot that only says which packages the project asks for."""
    dependencies = tuple(Dependency(name=name, by_conda=name in conda_packages) for name in project.direct)
    return Manifest(file="pixi.toml" if project.manager == "pixi" else "pyproject.toml", dependencies=dependencies)


def _by_place(entries: Iterable[tuple[Dependency, str]]) -> dict[Dependency, list[str]]:
    """One command serves all the packages of one place in the file."""
    found: dict[Dependency, list[str]] = {}
    for dependency, word in dict.fromkeys(entries):
        found.setdefault(dependency._replace(name=""), []).append(word)
    return found


class _Edit:
    def __init__(self, swap: Swap, case: Case, shell: Shell, project: Managed) -> None:
        self._swap, self._case, self._shell = swap, case, shell
        self._manager = project.manager
        self._manifest = shell.python.manifest or _plain_manifest(project, shell.python.conda_packages)
        self._added = set(map(_name, swap.additions))
        self._file = self._manifest.file if shell.is_first_hand else self._usual_name()

    def _usual_name(self) -> str:
        return "pixi.toml" if file_name(self._manifest.file) == "pixi.toml" else "pyproject.toml"

    def _declared(self, name: str, by_conda: bool = False) -> list[Dependency]:
        return [one for one in self._manifest.dependencies if (one.name, one.by_conda) == (name, by_conda)]

    def _going(self) -> list[str]:
        """The wheels that must not come back."""
        return [name for name in self._swap.uninstalled if name not in (*self._added, *self._swap.returning)]

    def _kept_out(self) -> list[str]:
        """Those of them that another package asks for, so that the lock would bring them back."""
        changed = {*self._swap.uninstalled, *self._added}
        required_by = self._manifest.required_by
        locked = [name for name in self._going() if name not in self._manifest.unlocked]
        # The project itself may be installed, and its own requirements are edited.
        undeclared = {name: set(required_by.get(name, ())) - {*self._manifest.own_names} for name in locked}
        return [name for name, askers in undeclared.items() if askers - changed - {*self._manifest.unlocked}]

    def _is_for_conda(self, addition: Addition) -> bool:
        """As the package was installed."""
        name = _name(addition)
        stays_condas = name in self._shell.python.conda_packages and not self._swap.removed_by_conda
        return self._manager == "pixi" and (addition.by_conda or stays_condas)

    def _only_loosens(self, addition: Addition) -> bool:
        """As cuda-version=12 would, in place of the project's own cuda-version 12.9."""
        wanted = Requirement.parse(addition.requirement)
        installed = Version.find(self._shell.python.conda_packages.get(wanted.name, ""))
        if not (addition.by_conda and installed and self._declared(wanted.name, by_conda=True)):
            return False
        return wanted.specifier == f"={installed.major}"

    def _index(self, addition: Addition) -> str:
        """The index of which this very package is a build, if any. NVIDIA's wheels come from the usual one."""
        name = _name(addition)
        # A project that has a labelled build takes it from such an index, which may still come before the usual one.
        has_label = "+" in (self._case.snapshot.release(name) or "")
        requirements = [one.requirement for one in self._swap.additions]
        for row in self._case.matrices.store.rows("build"):
            if not row.install or name not in (Requirement.parse(row.install).name, *row.companions):
                continue
            if addition.index_url and addition.index_url == row.index_url:
                return addition.index_url
            if (
                has_label
                and not addition.index_url
                and row.install in requirements
                and not builds.index_of(self._case, row)
            ):
                return str(row.index_url)
        return ""

    def _places(self, addition: Addition) -> list[Dependency]:
        """Where the project has it, or else has what it replaces or goes with."""
        by_conda = self._is_for_conda(addition)
        declared = self._declared(_name(addition), by_conda)
        if len({(one.group, one.member) for one in declared}) < len(declared):
            # It is listed once for each of several platforms. pixi goes by the narrowest, and the others get one entry.
            return declared[-1:] if self._manager == "pixi" else list({one._replace(marker=""): 0 for one in declared})
        if declared:
            return declared
        touched = (*self._added, *self._swap.uninstalled, *self._swap.removed_by_conda)
        default = self._manifest.place_for_new
        place = next((one for one in self._manifest.dependencies if one.name in touched), default)
        return [place._replace(by_conda=by_conda, platform=default.platform)]

    def _removals(self) -> list[str]:
        # uv and Poetry would keep the extras and the index of an old entry, and its pin would block the next lock.
        names = self._going() if self._manager == "pixi" else [*self._going(), *sorted(self._added)]
        entries = [one for name in names for one in self._declared(name)]
        entries += [one for name in self._swap.removed_by_conda for one in self._declared(name, by_conda=True)]
        places = _by_place((one._replace(marker=""), one.name) for one in entries)
        return [line for place, names in places.items() for line in managed.remove_at(self._shell, names, place)]

    def _additions(self) -> tuple[list[str], list[str]]:
        """The lines for the file, and the commands."""
        indexes = {_name(one): url for one in self._swap.additions if (url := self._index(one))}
        index_url = next(iter(indexes.values()), "")
        needed = [one for one in self._swap.additions if not self._only_loosens(one)]
        wanted = [(place, one.requirement) for one in needed for place in self._places(one)]
        in_pyproject = self._usual_name() == "pyproject.toml"
        tables: dict[tuple[str, ...], None] = {}
        commands: list[str] = []
        for place, requirements in _by_place(wanted).items():
            lines = managed.index_lines(self._shell, requirements, index_url, [*indexes], in_pyproject, place.group)
            tables[tuple(lines)] = None
            commands += managed.add_at(self._shell, requirements, index_url, [*indexes], place)
        return [line for table in tables for line in table], commands

    def _updates(self) -> list[str]:
        installed = self._shell.python.conda_packages
        # conda-forge has moved the files of libstdcxx-ng and libgcc-ng to packages without that ending.
        both = [name for one in self._swap.updated_by_conda for name in (one, one.removesuffix("-ng"))]
        present = [name for name in dict.fromkeys(both) if name in installed]
        pinned = [
            (one, f"{name}>={installed[name]}") for name in present for one in self._declared(name, by_conda=True)
        ]
        places = _by_place(pinned).items()
        commands = [line for place, specs in places for line in managed.add_at(self._shell, specs, "", (), place)]
        names = list(map(self._shell.vocabulary.for_conda, present))
        if self._manager == "pixi":
            # pixi does not take a new override for a reason to lock again.
            names += map(self._shell.vocabulary.to_remove, self._kept_out())
        if names:
            commands.append(managed.command(self._shell, "update", "--no-install", *names))
        return commands

    def _sync(self) -> list[str]:
        """It leaves alone what was installed by hand, and the extras that were chosen."""
        shell, manifest, swap = self._shell, self._manifest, self._swap
        by_hand = [wheel for wheel in swap.rewritten if wheel.name in manifest.unlocked]
        rewritten = [wheel.name for wheel in swap.rewritten if wheel not in by_hand]
        if self._manager == "pixi":
            # pixi removes what has left its lock, and may have no pip to do so.
            uninstalled = [name for name in swap.uninstalled if name in manifest.unlocked]
            rewritten += swap.returning
        else:
            # Poetry has no command that writes a package again.
            uninstalled = [*swap.uninstalled, *(rewritten if self._manager == "poetry" else ())]
        commands = [shell.pip("uninstall", uninstalled)] if uninstalled else []
        commands += managed.sync(shell, manifest, rewritten)
        for wheel in by_hand:
            index_url = builds.index_of_installed(self._case.matrices, wheel.name, wheel.version)
            commands.append(shell.reinstall([wheel], index_url))
        return commands

    def _beyond_the_manager(self) -> str:
        if self._manager == "poetry" and (returning := self._kept_out()):
            return (
                f"Poetry can't leave out {listing(returning)}, which another package asks for, so `poetry install` "
                "brings it back. To end that, move that package to a release that does without it."
            )
        by_conda = self._swap.removed_by_conda
        if by_conda and not any(self._declared(name, by_conda=True) for name in by_conda):
            return f"Another of conda's packages brings {listing(by_conda)}, so take that one from PyPI too."
        return ""

    def instructions(self) -> Instructions:
        lines, additions = self._additions()
        lines += managed.exclusion_lines(self._shell, self._kept_out(), self._usual_name() == "pyproject.toml")
        commands = [*self._removals(), *additions, *self._updates()]
        is_edited, obstacle = bool(lines or commands), self._beyond_the_manager()
        if obstacle and not is_edited:
            return Instructions(commands=(), remark=obstacle)
        lock = managed.command(self._shell, "lock")
        # It is enough to lock at the end, which a sync does by itself.
        commands = [one for one in commands if one != lock]
        commands += [lock] if self._case.knowledge.basis == "predicted" else self._sync()
        to_add = f"First add these lines to {self._file}, merging them with any table or key of the same name."
        remark = sentences(
            f"This changes the {_TITLES[self._manager]} project, so the next sync keeps it." if is_edited else "",
            obstacle,
            _AFTER_AN_OVERRIDE if self._manager == "pixi" and self._kept_out() else "",
            to_add if lines else "",
        )
        return Instructions(tuple(commands), remark, file=self._file if lines else "", lines=tuple(lines))


def in_project(swap: Swap, case: Case, shell: Shell, project: Managed) -> Instructions:
    """Without commands where the manager can't do it, and the steps' own must serve."""
    return _Edit(swap, case, shell, project).instructions()
