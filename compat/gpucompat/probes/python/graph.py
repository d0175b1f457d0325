"""Which installed distribution requires which."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from gpucompat.model.consumer import Unmet
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement, canonical
from gpucompat.probes.python.distributions import Packages

_NAME_AND_EXTRAS = re.compile(r"([\w.-]{1,200}) ?(?:\[([^\]]{0,200})\])?")
_EXTRA = re.compile(r"""extra ?== ?['"]([^'"]{1,99})""")


class _Edge(NamedTuple):
    """One requirement. Its markers for platforms don't matter, since only what is installed is followed."""

    name: str
    with_extras: frozenset[str]  # that it asks of `name`
    under_extras: frozenset[str]  # of the package that has it; none if it always applies


class Graph:
    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._edges: dict[str, list[_Edge]] = {}

    def _edges_of(self, name: str) -> list[_Edge]:
        if name not in self._edges:
            distribution = self._packages.get(name)
            lines = self._packages.requirement_lines(distribution) if distribution else []
            self._edges[name] = [edge for line in lines if (edge := self._parse(line))]
        return self._edges[name]

    def _parse(self, line: str) -> _Edge | None:
        match = _NAME_AND_EXTRAS.match(line)
        name = canonical(match[1]) if match else ""
        if match is None or self._packages.get(name) is None:
            return None
        asked = re.findall(r"[\w.-]+", match[2] or "")
        return _Edge(name, frozenset(map(canonical, asked)), frozenset(map(canonical, _EXTRA.findall(line))))

    def always_required_by(self, name: str) -> list[str]:
        return [edge.name for edge in self._edges_of(name) if not edge.under_extras]

    def extras_of(self, name: str) -> list[str]:
        distribution = self._packages.get(name)
        lines = self._packages.requirement_lines(distribution) if distribution else []
        return list(dict.fromkeys(canonical(extra) for line in lines for extra in _EXTRA.findall(line)))

    def required_under(self, name: str, extras: Iterable[str]) -> list[str]:
        return [edge.name for edge in self._edges_of(name) if not edge.under_extras.isdisjoint(extras)]

    @cached_property
    def _listed_by_another(self) -> frozenset[str]:
        names = self._packages.versions()
        return frozenset(edge.name for name in names for edge in self._edges_of(name) if edge.name != name)

    def is_listed_by_another(self, name: str) -> bool:
        """Whether any installed package requires it, if only under an extra."""
        return name in self._listed_by_another

    def may_use(self, name: str) -> list[str]:
        """All that it leads to, the nearest first. Extras count, since nothing records which the user chose."""
        found = {name: None}
        waiting = [name]
        for current in waiting:
            for edge in self._edges_of(current):
                if edge.name not in found:
                    found[edge.name] = None
                    waiting.append(edge.name)
        return waiting[1:]

    @cached_property
    def requires(self) -> dict[str, set[str]]:
        """Under an extra, a requirement counts only if another installed package asks for that extra."""
        names = list(self._packages.versions())
        found: dict[str, set[str]] = {name: set() for name in names}
        # "" stands for a package without any extra.
        waiting = [(name, "") for name in names]
        seen = set(waiting)
        for name, extra in waiting:
            for edge in self._edges_of(name):
                if extra not in (edge.under_extras or {""}):
                    continue
                if edge.name != name:
                    found[name].add(edge.name)
                asked = {(edge.name, other) for other in edge.with_extras} - seen
                seen |= asked
                waiting += sorted(asked)
        return found

    def leading_to(self, names: Iterable[str], helpers: Collection[str] = ()) -> dict[str, tuple[str, ...]]:
        """The part of the graph through which any of these is required.

        Nobody installs `helpers` for their own sake, so an extra that lists one is taken to be what brought it.
        """
        requires = {
            name: required | {edge.name for edge in self._edges_of(name) if edge.name in helpers}
            for name, required in self.requires.items()
        }
        required_by: dict[str, list[str]] = {}
        for name, required in requires.items():
            for other in required:
                required_by.setdefault(other, []).append(name)
        waiting = [name for name in dict.fromkeys(names) if name in self.requires]
        kept = set(waiting)
        for name in waiting:
            new = set(required_by.get(name, ())) - kept
            kept |= new
            waiting += new
        return {name: tuple(sorted(requires[name] & kept)) for name in sorted(kept)}

    def unmet(self, names: Iterable[str], consumers: Collection[str]) -> Iterator[Unmet]:
        """What any of `names` asks of one of `consumers`, and does not get."""
        for name in names:
            distribution, wanted = self._packages.get(name), set(self.always_required_by(name)).intersection(consumers)
            pins = self._packages.requires(distribution, only=wanted) if distribution and wanted else {}
            for other, specifier in pins.items():
                installed = self._packages.get(other)
                if installed and specifier and Requirement(other, specifier).admits_release(installed.version) is False:
                    yield Unmet(package=name, name=other, specifier=specifier)
