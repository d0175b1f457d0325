"""How much the user wants each package to run on the GPU, from what was asked for and what requires what."""

from collections.abc import Iterable
from typing import Literal

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import Consumer, Python
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import canonical, is_named_for_cuda
from gpucompat.model.snapshot import Snapshot

# Named: by --package. Asked: installed for its own sake. Needed: one of those can't use the GPU without it.
# Likely: one of those requires it beside a framework, perhaps for work on the CPU.
# Optional: it came with a package that has CUDA of its own, which may never call it.
Level = Literal["named", "asked", "needed", "likely", "optional"]


class Demand(NamedTuple):
    level: Level
    required_by: tuple[str, ...] = ()


class Demands:
    def __init__(self, snapshot: Snapshot, matrices: Matrices, packages: Iterable[str]) -> None:
        self._matrices = matrices
        self._python = snapshot.python.otherwise(Python())
        self._consumers = {one.package or one.name: one for one in snapshot.consumers if one.is_python}
        self._required_by: dict[str, list[str]] = {}
        for name, required in self._python.requires.items():
            for other in required:
                self._required_by.setdefault(other, []).append(name)
        names = {*self._python.requires, *self._consumers}
        self._asked = {name for name in names if name in self._python.requested or name not in self._required_by}
        # Packages that only require each other were installed for the sake of one of them.
        self._asked |= names - self._reached(self._asked, only_essential=False)
        self._needed = self._reached(self._asked, only_essential=True)
        # Where it is not clear which framework does the work on the GPU, each is taken to.
        self._has_a_needed_framework = any(
            one.kind == "framework" and one.uses_cuda() and package in self._needed
            for package, one in self._consumers.items()
        )
        self._named = {consumer.name for name in packages for consumer in self.standing_for(name)}

    def _essential(self, name: str) -> list[str]:
        """Those of its requirements without which it can't use the GPU."""
        required, consumer = self._python.requires.get(name, ()), self._consumers.get(name)
        descriptor = self._matrices.descriptor(name)
        # A package with no CUDA of its own can use the GPU only through what it requires.
        if consumer is None or not (consumer.uses_cuda() or descriptor.role == "package"):
            return list(required)
        needs = [*consumer.links, *descriptor.needs]
        for other in required:
            found = self._consumers.get(other)
            if found and (found.kind == "framework" or self._matrices.descriptor(other).compares_cuda):
                needs.append(other)
        return needs

    def _reached(self, names: Iterable[str], only_essential: bool) -> set[str]:
        found = set(names)
        waiting = list(found)
        for name in waiting:
            following = self._essential(name) if only_essential else self._python.requires.get(name, ())
            new = set(following) - found
            found |= new
            waiting += new
        return found

    def called(self, name: str) -> Consumer | None:
        """By its own name, its distribution's, or one that its descriptor gives."""
        name = canonical(name)
        for package, consumer in self._consumers.items():
            descriptor = self._matrices.descriptor(consumer.name)
            if name in (package, consumer.name, descriptor.name, *descriptor.aliases, *consumer.rivals):
                return consumer
        return None

    def standing_for(self, name: str) -> list[Consumer]:
        """The consumers that must work for this package to use the GPU."""
        own = self.called(name)
        start = (own.package or own.name) if own else canonical(name)
        reached = [one for package, one in self._consumers.items() if package in self._reached([start], True)]
        others = [one for one in reached if one is not own and not self._matrices.descriptor(one.name).gpu_is_optional]
        # Beside a CUDA build that it requires, a CPU build is there for other work.
        if any(one.uses_cuda() and one.cuda.get() for one in reached):
            others = [one for one in others if one.backend.get() != "cpu" or (own and own.framework == one.name)]
        return [own, *others] if own else others

    def _may_be_for_the_cpu(self, consumer: Consumer) -> bool:
        """Decoders, geometry and data libraries ship a CUDA part that most of their users never call."""
        is_known = consumer.kind != "package" or self._matrices.descriptor(consumer.name).role == "package"
        is_linked = any(consumer.package in other.links for other in self._consumers.values())
        return not (is_known or is_linked or is_named_for_cuda(consumer.package))

    def of(self, consumer: Consumer) -> Demand:
        package = consumer.package or consumer.name
        required_by = tuple(self._required_by.get(package, ()))
        if consumer.name in self._named:
            return Demand("named", required_by)
        if not consumer.is_python or package in self._asked:
            return Demand("asked", required_by)
        if package in self._needed and self._has_a_needed_framework and self._may_be_for_the_cpu(consumer):
            return Demand("likely", required_by)
        if package in self._needed or (consumer.kind == "framework" and not self._has_a_needed_framework):
            return Demand("needed", required_by)
        return Demand("optional", required_by)
