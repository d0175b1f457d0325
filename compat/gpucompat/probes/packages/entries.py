"""Which of a package's compiled files its Python loads."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from gpucompat.matrix.descriptor import Descriptor
from gpucompat.model.consumer import Choice
from gpucompat.model.record import NamedTuple
from gpucompat.probes.packages import siblings
from gpucompat.probes.packages.inventory import Inventory
from gpucompat.probes.packages.natives import Native
from gpucompat.probes.packages.siblings import Partners
from gpucompat.probes.python.distributions import Distribution

# auditwheel and delvewheel put the libraries that they bundle here.
_BUNDLED = re.compile(r"\.libs?/|/\.libs/")


class Entries(NamedTuple):
    main: list[Native]  # without which it can't use the GPU
    side: list[Native]  # that it may load only for a feature
    alternatives: list[Native]  # siblings that fit as well as a loaded one
    choice: Choice | None


def candidates(
    inventory: Inventory, distribution: Distribution, descriptor: Descriptor, only_libraries: bool
) -> list[list[Native]]:
    """The groups of siblings that Python may load, and that lead to CUDA or to a framework."""
    site = f"{distribution.site}/"
    if descriptor.gpu_library:
        paths = [path for path in inventory.paths[distribution] if _is_one_of(path.removeprefix(site), descriptor)]
        loadable = [native for path in paths if (native := inventory.native(path))]
    elif only_libraries:
        loadable = inventory.natives(distribution)
    else:
        natives = inventory.natives(distribution)
        needed = {name for native in natives for name in native.needed}
        loadable = [one for one in natives if one.is_module or not _is_only_needed(one, needed, site)]
    if not any(map(inventory.uses_cuda, loadable)):
        return []
    return [group for group in siblings.groups(loadable, site) if any(map(inventory.uses_cuda, group))]


def largest_own_files(inventory: Inventory, distribution: Distribution) -> list[str]:
    """Its largest module and its largest library. What it bundles says nothing of the package itself."""
    own = [native for native in inventory.natives(distribution) if not _BUNDLED.search(native.path)]
    by_kind = {native.is_module: native.path for native in sorted(own, key=lambda native: native.size)}
    return list(by_kind.values())


def _is_one_of(relative: str, descriptor: Descriptor) -> bool:
    return any(fnmatchcase(relative, pattern) for pattern in descriptor.gpu_library)


def _is_only_needed(native: Native, needed: set[str], site: str) -> bool:
    """Whether the loader brings it in for another file. A wheel holds copies where a system has links."""
    is_needed = any(name.startswith(native.name) or native.name.startswith(name) for name in needed)
    return is_needed or _BUNDLED.search(native.path.removeprefix(site)) is not None


def choose(
    inventory: Inventory,
    distribution: Distribution,
    groups: list[list[Native]],
    *,
    partners: Partners,
    faults: Callable[[Native], int],
    all_are_main: bool,
    only_libraries: bool,
) -> Entries:
    picks = [siblings.pick(group, f"{distribution.site}/", partners, faults) for group in groups]
    loaded = [pick.loaded for pick in picks if pick.loaded and inventory.uses_cuda(pick.loaded)]
    alternatives = [other for pick in picks for other in pick.others]
    choice = next((pick.choice for pick in picks if pick.choice), None)
    if all_are_main or not loaded:
        return Entries(main=loaded, side=[], alternatives=alternatives, choice=choice)
    if only_libraries:
        # Its other libraries add features, such as the use of several GPUs, for those who link them.
        return Entries(main=[max(loaded, key=lambda one: one.size)], side=[], alternatives=alternatives, choice=choice)

    def weight(native: Native) -> tuple[bool, int]:
        closure = list(inventory.closure(native))
        return any(one.links_cuda for one in closure), sum(one.size for one in closure)

    # The bulk of a package's code is what it is for. A framework's operators are loaded by path, like modules, but
    # any other library that nothing links is a plugin.
    modules = [native for native in loaded if native.is_module or inventory.host_of(native)]
    main = max(loaded, key=weight)
    side = [native for native in modules if native is not main]
    if modules and not main.is_module and not inventory.host_of(main):
        heaviest = max(modules, key=weight)
        if weight(heaviest)[0]:
            main, side = heaviest, [native for native in modules if native is not heaviest]
    return Entries(main=[main], side=side, alternatives=alternatives, choice=choice)
