"""Which GPUs a piece of machine code or PTX runs on.

https://docs.nvidia.com/cuda/blackwell-compatibility-guide/
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

_TARGET = re.compile(r"(sm|compute)_([0-9]{1,3})([0-9])([af]?)")
# Machine code is compatible neither among these chips, nor between them and other GPUs: "Binary Compatibility" in the
# CUDA C++ Programming Guide. Thor has a major of its own, and so needs no exception.
TEGRA = (Version("5.3"), Version("6.2"), Version("7.2"), Version("8.7"))
# From this CUDA on, Xavier and Orin take the machine code of other GPUs. The reverse never holds.
TEGRA_UNIFIED_FROM = Version("13.2")
_NEVER_UNIFIED = TEGRA[:2]


class Target(NamedTuple):
    """sm_86 is machine code and compute_86 is PTX."""

    capability: Version
    ptx: bool
    suffix: str

    @staticmethod
    @lru_cache(maxsize=512)
    def parse(name: str) -> "Target | None":
        match = _TARGET.fullmatch(name)
        return Target(Version(f"{match[2]}.{match[3]}"), match[1] == "compute", match[4]) if match else None

    def runs_on(self, gpu: Version) -> bool:
        """On Xavier and Orin, code for another GPU also needs TEGRA_UNIFIED_FROM."""
        built, gpu = _renumbered(self.capability), _renumbered(gpu)
        if self.suffix == "a":
            return gpu == built
        if self.ptx and not self.suffix:
            return gpu >= built
        if not self.ptx and (built in TEGRA or gpu in _NEVER_UNIFIED):
            return gpu == built
        return gpu.major == built.major and gpu >= built


class CodeGroup(NamedTuple):
    """`containers` fatbins, about one for each source file, that all hold these targets."""

    targets: tuple[str, ...]
    containers: int = 1


def _renumbered(capability: Version) -> Version:
    # Thor is 10.1 to CUDA 12 and 11.0 to CUDA 13.
    return Version("11.0") if capability.parts == (10, 1) else capability


def parse_targets(names: Iterable[str]) -> list[Target]:
    return [target for target in map(Target.parse, names) if target]


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    parsed = {name: target for name in names if (target := Target.parse(name))}
    return tuple(sorted(parsed, key=lambda name: (parsed[name].ptx, parsed[name])))


def main_targets(groups: Iterable[CodeGroup]) -> tuple[str, ...]:
    """The targets that the bulk of the code is built for, without those of a few special kernels."""
    return _main_targets(tuple(groups))


@lru_cache(maxsize=512)
def _main_targets(groups: tuple[CodeGroup, ...]) -> tuple[str, ...]:
    counts: dict[str, int] = {}
    for group in groups:
        for name in group.targets:
            counts[name] = counts.get(name, 0) + group.containers
    most = max(counts.values(), default=0)
    return in_order(name for name, count in counts.items() if 4 * count >= most)


def sm_name(capability: Version) -> str:
    return f"sm_{capability.major}{capability.minor}"
