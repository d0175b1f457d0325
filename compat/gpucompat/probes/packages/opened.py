"""NVIDIA's libraries that a package's files open by name as they run."""

from gpucompat.matrix.descriptor import Descriptor
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Process
from gpucompat.probes.packages.importing import Import
from gpucompat.probes.packages.natives import Native


def by_library(context: Context, native: Native) -> dict[str, list[str]]:
    """The names that it holds for each library of the catalogue, without those that programs do without.

    A name with no version is only one of several tries, or the start of a name that is completed as it runs.
    """
    found: dict[str, list[str]] = {}
    for name in native.opens:
        named = context.matrices.library_named(name)
        if named and named[1] and not named[0].auxiliary:
            found.setdefault(named[0].name, []).append(name)
    return found


def request_named(
    context: Context, importing: Import, process: Process, natives: list[Native], *, descriptor: Descriptor
) -> set[str]:
    """Asks for each in `process`. Gives the needs that the descriptor confirms, by their keys."""
    confirmed: set[str] = set()
    for native in natives:
        caller = process.loaded_as(native.path)
        for library, names in by_library(context, native).items() if caller else ():
            assert caller
            if descriptor.opens is not None and library not in descriptor.opens:
                continue
            # A file that knows several majors of a library takes whichever it finds.
            found = [name for name in names if process.holder(name) or next(process.matches(name, caller), None)]
            if len(names) > 1 and not found and descriptor.opens is None:
                continue
            known_before = set(process.needs)
            importing.request(process, (found or names)[0], caller)
            if descriptor.opens is not None:
                confirmed |= process.needs.keys() - known_before
    return confirmed
