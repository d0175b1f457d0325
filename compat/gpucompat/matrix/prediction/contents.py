"""Follows a project's installs in their order, to what is there at each step and in the end."""

import re
from collections.abc import Iterator

from gpucompat.matrix.prediction.published import Published, exact_pin, public, requirements
from gpucompat.model.project import Install, Location, Wanted
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement


class Member(NamedTuple):
    wanted: Wanted
    brought_by: str = ""
    is_closed: bool = False  # its installer added none of its requirements
    of_the_image: bool = False

    @property
    def name(self) -> str:
        return self.wanted.name

    @property
    def version(self) -> str:
        return self.wanted.version


def _limited(wanted: Wanted, install: Install) -> Wanted:
    for override in install.overrides:
        if override.name == wanted.name:
            return wanted._replace(version=override.version, specifier=override.specifier)
    pins = (one.version for one in install.constraints if one.name == wanted.name)
    return wanted._replace(version=wanted.version or next(filter(None, pins), ""))


class Contents:
    """The packages of one environment."""

    def __init__(self, published: Published) -> None:
        self._published = published
        self.python: dict[str, Member] = {}  # from an index or from conda
        self.system: list[Wanted] = []
        self.unfollowed: Location | None = None

    def of_conda(self) -> dict[str, Wanted]:
        return {name: one.wanted for name, one in self.python.items() if one.wanted.ecosystem == "conda"}

    def _name_of(self, wanted: Wanted) -> str:
        """pip finds conda's pytorch under the name torch."""
        framework = self._published.framework(wanted) if wanted.ecosystem == "conda" else None
        return framework.name if framework and not self._published.is_part_of_a_framework(wanted.name) else wanted.name

    def _with_its_release(self, wanted: Wanted) -> Wanted:
        """A pin on a series is taken for the last release of that series, whose build they all share."""
        if wanted.version:
            return wanted
        if wanted.ecosystem == "conda":
            match = re.fullmatch(r"=?=?([0-9]+(?:\.[0-9]+)+)(?:\.?\*)?", wanted.specifier)
            return wanted._replace(version=match[1]) if match else wanted
        if not re.fullmatch(r"==[0-9]+\.[0-9]+\.\*|~=[0-9]+\.[0-9]+\.[0-9]+", wanted.specifier):
            return wanted
        pin = Requirement(wanted.name, wanted.specifier)
        return wanted._replace(version=next(filter(pin.admits_release, self._published.releases(wanted.name)), ""))

    def _is_satisfied(self, wanted: Wanted) -> bool:
        """An installer leaves a package alone that is there and is admitted."""
        present = self.python.get(self._name_of(wanted))
        if present is None or wanted.url:
            return False
        specifier = f"=={wanted.version}" if wanted.version else wanted.specifier
        if not specifier or wanted.ecosystem == "conda":
            return not specifier or public(present.version) == wanted.version
        if "+" in wanted.version:
            return present.version == wanted.version
        return bool(present.version and Requirement(wanted.name, specifier).admits_release(present.version))

    def _required_by(self, member: Member) -> Iterator[Wanted]:
        wanted, listed = member.wanted, self._published.listed(member.name)
        if wanted.ecosystem != "pypi":
            return
        wheel = self._published.wheel(wanted.name, wanted.version) if wanted.version else None
        found = list(requirements(wheel, wanted.extras)) if wheel else []
        if wheel is None and listed and listed.framework:
            found = [Requirement(listed.framework)]
        for one in found:
            # Another build than the default one brings the wheels of its own CUDA.
            if one.name.startswith(("nvidia-", "cuda-")) and is_another_build(wanted):
                continue
            version = exact_pin(one.specifier)
            yield Wanted(
                name=one.name,
                location=wanted.location,
                version=version,
                specifier="" if version else one.specifier,
                extras=one.extras,
                indexes=wanted.indexes,
                group=wanted.group,
            )

    def _put(self, member: Member) -> None:
        self.python[self._name_of(member.wanted)] = member

    def _named(self, install: Install) -> dict[str, Wanted]:
        """One entry for each package, with the pin if any line has one, and the extras of all."""
        named: dict[str, Wanted] = {}
        for wanted in (self._with_its_release(one) for one in install.packages if one.ecosystem != "system"):
            earlier = named.get(self._name_of(wanted), wanted)
            kept = earlier if earlier.version or not wanted.version else wanted
            named[self._name_of(wanted)] = kept._replace(extras=tuple({*earlier.extras, *wanted.extras}))
        return named

    def apply(self, install: Install, of_the_image: bool = False) -> list[Member]:
        """Gives what it installs."""
        self.unfollowed = self.unfollowed or install.unfollowed
        self.system += [one for one in install.packages if one.ecosystem == "system"]
        for name in install.removes:
            self.python.pop(name, None)
        added = {
            name: Member(wanted, is_closed=install.is_closed, of_the_image=of_the_image)
            for name, wanted in self._named(install).items()
            if not self._is_satisfied(wanted)
        }
        pinned = {name for name, wanted in self._named(install).items() if wanted.version}
        for member in added.values():
            self._put(member)
        waiting = [] if install.is_closed else list(added.values())
        for member in waiting:
            for wanted in (_limited(one, install) for one in self._required_by(member)):
                earlier = added.get(wanted.name)
                is_settled = wanted.name in pinned or (earlier and (earlier.version or not wanted.version))
                if is_settled or (earlier is None and self._is_satisfied(wanted)):
                    continue
                if earlier:
                    # The project names it without a pin, and another package's pin decides.
                    required = earlier._replace(wanted=earlier.wanted._replace(version=wanted.version))
                else:
                    required = Member(wanted, brought_by=member.name, of_the_image=of_the_image)
                added[wanted.name] = required
                self._put(required)
                waiting.append(required)
        return list(added.values())


def accelerator_indexes(wanted: Wanted) -> list[str]:
    """Those of its indexes that hold the builds for one CUDA, or for another kind of device."""
    hint = r"(?<![a-z])(?:cu[0-9]{2,3}|cpu|rocm|xpu)(?![a-z])|torch_stable|nightly|jetson"
    return [index for index in wanted.indexes if re.search(hint, index.partition("//")[2].partition("/")[2])]


def is_another_build(wanted: Wanted) -> bool:
    return "+" in wanted.version or bool(accelerator_indexes(wanted))
