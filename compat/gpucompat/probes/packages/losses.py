"""Compiled files that a wheel's RECORD lists, that would be loaded, and that are gone or cut off."""

import re
from fnmatch import fnmatchcase

from gpucompat.model.consumer import Consumer, LostFile, Owner
from gpucompat.model.paths import file_name
from gpucompat.model.requirement import is_named_for_cuda
from gpucompat.probes.context import Context
from gpucompat.probes.packages import siblings
from gpucompat.probes.packages.inventory import Inventory
from gpucompat.probes.packages.natives import Native
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

GONE = "it is not on disk"
_NOT_RECORDED = 1 << 62
# Bundled libraries are judged as the needs of what loads them, and people delete the rest to make images small.
_NOT_LOADED_BY_PYTHON = r"(?:^|/)(?:[^/]{0,200}\.libs?|tests?|testing|examples?|benchmarks?)/"


def _wheel(context: Context, distribution: Distribution) -> Owner | None:
    """conda and the system's packagers move and strip files after RECORD is written."""
    if not distribution.info:
        return None
    if context.files.text(f"{distribution.info}/INSTALLER", 99).strip() in ("conda", "rpm", "debian"):
        return None
    return Owner(kind="wheel", name=distribution.name, version=distribution.version)


def of_framework(
    context: Context, environment: Environment, consumer: Consumer, patterns: list[str]
) -> tuple[LostFile, ...]:
    """`patterns` are those of the files that it opens as it is imported, and that match nothing."""
    distribution = environment.packages.get(consumer.package) if patterns else None
    wheel = _wheel(context, distribution) if distribution else None
    if distribution is None or wheel is None:
        return ()
    listed = environment.packages.paths(distribution, ".so", ".pyd,", ".dll,")
    paths = [f"{distribution.site}/{path}" for path in listed if any(fnmatchcase(path, one) for one in patterns)]
    return tuple(LostFile(path, GONE, wheel) for path in paths if not context.files.obstacle(path))


class Losses:
    """Of one distribution that is no framework."""

    def __init__(
        self, context: Context, environment: Environment, inventory: Inventory, distribution: Distribution
    ) -> None:
        self._context = context
        self._environment = environment
        self._inventory = inventory
        self._distribution = distribution
        self._site = f"{distribution.site}/"

    def _damage(self, path: str) -> str:
        files = self._context.files
        if files.obstacle(path):
            return ""
        entry = files.stat(path)
        if entry is None:
            # A row without a size may be a piece of a damaged RECORD.
            return GONE if self._size(path) != _NOT_RECORDED else ""
        # A file that is as the wheel wrote it may be a linker script, or for another system.
        is_shorter = entry.size < self._size(path)
        return self._context.binaries.get(path, keep=False).damage if is_shorter else ""

    def _size(self, path: str) -> int:
        recorded = self._environment.packages.recorded(self._distribution, path.removeprefix(self._site))
        return recorded.size if recorded else _NOT_RECORDED

    def _is_loaded_by_python(self, path: str, paths: list[str]) -> bool:
        relative = path.removeprefix(self._site)
        if patterns := self._context.matrices.descriptor(self._distribution.name).gpu_library:
            return any(fnmatchcase(relative, pattern) for pattern in patterns)
        if re.search(_NOT_LOADED_BY_PYTHON, relative):
            return False
        is_named_as_a_module = not file_name(path).startswith("lib") and not path.endswith(".dll")
        return is_named_as_a_module or path == max(paths, key=self._size)

    def _is_done_without(self, path: str, partners: siblings.Partners) -> bool:
        """Whether the package would pick a sibling that is still there."""
        whole = self._inventory.natives(self._distribution)
        absent = Native(path=path, size=0, needed=(), is_module=False, links_cuda=True)
        group = next(group for group in siblings.groups([*whole, absent], self._site) if absent in group)
        if len(group) == 1:
            return False
        picked = siblings.pick(group, self._site, partners, faults=lambda native: 0)
        return picked.loaded != absent or bool(picked.others) or partners.framework is None

    def find(self, partners: siblings.Partners) -> tuple[LostFile, ...]:
        paths = self._inventory.own_paths(self._distribution)
        unloadable = [path for path in paths if not self._inventory.is_loadable(path)]
        wheel = _wheel(self._context, self._distribution) if unloadable else None
        if wheel is None:
            return ()
        found = [LostFile(path, damage, wheel) for path in unloadable if (damage := self._damage(path))]
        loaded = [lost for lost in found if self._is_loaded_by_python(lost.path, paths)]
        return tuple(lost for lost in loaded if not self._is_done_without(lost.path, partners))

    def is_for_the_gpu(self, frameworks: list[Consumer]) -> bool:
        """What its metadata says, for when the files that would tell are the lost ones."""
        name, matrices = self._distribution.name, self._context.matrices
        if name in matrices.descriptors or is_named_for_cuda(name) or "+cu" in self._distribution.version:
            return True
        required = self._environment.graph.always_required_by(name)
        return any(one.package in required for one in frameworks) or any(map(is_named_for_cuda, required))
