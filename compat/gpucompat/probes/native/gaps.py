"""Symbols and versions that a loaded file needs and no loaded file gives."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from gpucompat.formats import mangling
from gpucompat.formats.binary import Binary, Import
from gpucompat.formats.elf import Elf
from gpucompat.model import search
from gpucompat.model.consumer import Gap, GapKind
from gpucompat.model.paths import file_name
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Loaded, Process

SHOWN = 3
# This many of the missing symbols are enough to tell whether the string ABI explains them.
_SAMPLED = 20
_OF_THE_DRIVER = re.compile(r"(?:cu|nvml)[A-Z]")
Chooser = Callable[[Import], bool]


def find(context: Context, process: Process, files: Iterable[Loaded], also: dict[str, Chooser]) -> tuple[Gap, ...]:
    """Checks every version need, and every import from NVIDIA's libraries. `also` picks more imports, by file."""
    found: list[Gap] = []
    for loaded in files:
        if loaded.file.loadable and loaded.how.via != search.SYSTEM_FOLDER:
            try:
                found += _gaps_of(context, process, loaded, also.get(loaded.file.real))
            except ValueError as error:
                context.unread.add(f"the symbols of {loaded.file.real}", str(error), "verdict")
    return tuple(found)


def _gaps_of(context: Context, process: Process, loaded: Loaded, chooser: Chooser | None) -> list[Gap]:
    assert loaded.file.binary
    gaps = list(_version_gaps(context, process, loaded))
    # A library that lacks a version lacks that version's symbols too, which would only say the same again.
    too_old = {gap.provider for gap in gaps}
    for library, names in _lacking_symbols(context, process, loaded.file.binary, chooser).items():
        holder = process.holder(library) if library else None
        if holder is None:
            gaps.append(_unbound_gap(context, process, loaded, names))
        elif holder.file.real not in too_old:
            cures = _cures(context, process, holder, _exports_all(names))
            gaps.append(_gap("symbol", loaded, names, provider=holder.file.real, cured_by=cures))
    return gaps


def _gap(kind: GapKind, loaded: Loaded, names: list[str], *, provider: str = "", cured_by: tuple[str, ...] = ()) -> Gap:
    return Gap(
        kind=kind,
        needed_by=loaded.file.real,
        names=tuple(names[:SHOWN]),
        total=len(names),
        provider=provider,
        cured_by=cured_by,
    )


def _exports_all(names: list[str]) -> Callable[[Binary], bool]:
    return lambda binary: all(map(binary.exports, names))


def _defines_all(versions: set[str]) -> Callable[[Binary], bool]:
    return lambda binary: isinstance(binary, Elf) and binary.versions >= versions


def _cures(context: Context, process: Process, provider: Loaded, gives: Callable[[Binary], bool]) -> tuple[str, ...]:
    """The copies that the provider hides, and that give what it lacks."""
    need = next((need for need in process.needs.values() if need.loaded is provider), None)
    if need is None:
        return ()
    cures = []
    for copy in process.copies(need)[1:]:
        binary = context.binaries.get(copy.path).loadable
        with contextlib.suppress(ValueError):
            if binary and gives(binary):
                cures.append(copy.path)
    return tuple(cures)


def _version_gaps(context: Context, process: Process, loaded: Loaded) -> Iterator[Gap]:
    if not isinstance(loaded.file.binary, Elf):
        return
    for library, versions in loaded.file.binary.version_needs().items():
        provider = process.holder(library)
        elf = provider.file.loadable if provider else None
        # A library with no versions at all only gets a warning from the loader.
        if not (provider and isinstance(elf, Elf) and elf.versions):
            continue
        if lacking := set(versions) - elf.versions:
            newest_first = sorted(lacking, key=lambda name: (len(name), name), reverse=True)
            cures = _cures(context, process, provider, _defines_all(lacking))
            yield _gap("version", loaded, newest_first, provider=provider.file.real, cured_by=cures)


def _nvidia_imports(context: Context, process: Process, binary: Binary) -> list[Import]:
    kinds = {name: named[0] for name in binary.needed if (named := context.matrices.library_named(name))}
    if isinstance(binary, Elf) and not kinds:
        return []
    if not isinstance(binary, Elf):
        runtimes = ("msvcp", "vcruntime")
        return [item for item in binary.imports() if item.library in kinds or item.library.lower().startswith(runtimes)]
    # NCCL and cuSPARSELt don't version their symbols, so only a symbol's prefix tells that it is theirs.
    versioned = binary.version_needs()
    prefixes = {kind.symbols: name for name, kind in kinds.items() if kind.symbols and name not in versioned}
    prefixes = {prefix: name for prefix, name in prefixes.items() if _is_unversioned(_binary(process, name))}
    if not (prefixes or kinds.keys() & versioned.keys()):
        return []
    return [item if item.library else _by_prefix(item, prefixes) for item in binary.imports(kinds, tuple(prefixes))]


def _by_prefix(item: Import, libraries: dict[str, str]) -> Import:
    return Import(item.name, next(name for prefix, name in libraries.items() if item.name.startswith(prefix)))


def _is_unversioned(binary: Binary | None) -> bool:
    return isinstance(binary, Elf) and not binary.versions


def _binary(process: Process, name: str) -> Binary | None:
    holder = process.holder(name)
    return holder.file.loadable if holder else None


def _lacking_symbols(
    context: Context, process: Process, binary: Binary, chooser: Chooser | None
) -> dict[str, list[str]]:
    """By the library that should have them, or under "" where the format does not name one."""
    imports = {item.name: item for item in _nvidia_imports(context, process, binary)}
    if chooser and not (isinstance(binary, Elf) and _lacks_a_library(process, binary)):
        chosen = {item.name: item for item in binary.imports() if chooser(item) and not _is_the_drivers(item, binary)}
        imports = {**chosen, **imports}
    scope: list[Binary] = []
    lacking: dict[str, list[str]] = {}
    counts = Counter(item.library for item in imports.values())
    providers = {library: _binary(process, library) for library in counts if library}
    named = {library: _named_in(provider, counts[library]) for library, provider in providers.items()}
    for name, library in imports.values():
        provider = providers.get(library)
        # A library that is missing is reported by itself.
        if library and (provider is None or name in named[library] or provider.exports(name)):
            continue
        scope = scope or _scope(process, binary)
        giver = next((other for other in scope if other.exports(name)), None)
        if giver is None:
            lacking.setdefault(library, []).append(name)
        elif giver is not scope[0]:
            # The next symbol is likely to come from the same file.
            scope = [giver, *(other for other in scope if other is not giver)]
    return lacking


def _named_in(provider: Binary | None, wanted: int) -> frozenset[str]:
    """A library does not import the very symbols that are expected of it, so it has those that it names."""
    return provider.mentioned(wanted) if isinstance(provider, Elf) else frozenset()


def _is_the_drivers(item: Import, binary: Binary) -> bool:
    """The driver comes with the machine that runs the program, so what it lacks or has here says nothing."""
    return _OF_THE_DRIVER.match(item.name) is not None and any(map(_is_the_driver, binary.needed))


def _is_the_driver(library: str) -> bool:
    return library.startswith(("libcuda.so", "libnvidia-ml.so"))


def _scope(process: Process, binary: Binary) -> list[Binary]:
    """The files that may give a symbol in place of its library: for ELF any loaded one, with the likeliest first."""
    if not isinstance(binary, Elf):
        return []
    direct = [_binary(process, name) for name in binary.needed]
    everything = [loaded.file.loadable for loaded in process.loaded.values()]
    return [other for other in direct + everything if other]


def _lacks_a_library(process: Process, binary: Binary) -> bool:
    """If it does, that library's symbols are missing too, and ELF does not say which ones they are."""
    return any(
        not _binary(process, name) and not process.is_builtin(name) and not _is_the_driver(name)
        for name in binary.needed
    )


def _unbound_gap(context: Context, process: Process, loaded: Loaded, names: list[str]) -> Gap:
    """The format does not say which library should have these, so look for the one that comes closest."""
    assert loaded.file.binary
    holders = filter(None, map(process.holder, loaded.file.binary.needed))
    direct = [holder for holder in holders if isinstance(holder.file.loadable, Elf)]
    for holder in direct:
        if cures := _cures(context, process, holder, _exports_all(names)):
            return _gap("symbol", loaded, names, provider=holder.file.real, cured_by=cures)
    sample = names[:_SAMPLED]
    twins = {name: twin for name in sample if (twin := _abi_twin(name, direct))}
    if twins and all(name in twins or mangling.string_abi(name) for name in sample):
        twins_first = [*twins, *(name for name in names if name not in twins)]
        return _gap("string-abi", loaded, twins_first, provider=next(iter(twins.values())))
    return _gap("symbol", loaded, names)


def _abi_twin(name: str, holders: list[Loaded]) -> str | None:
    """The file that has this function with the other std::string."""
    prefix, wanted = mangling.name_prefix(name), mangling.string_abi(name)
    if not prefix:
        return None
    for holder in holders:
        assert isinstance(holder.file.binary, Elf)
        if not file_name(holder.file.real).startswith(("libstdc++", "libc.")):
            offered = {mangling.string_abi(other) for other in holder.file.binary.exports_like(prefix)}
            # A function that only returns a string shows the new ABI by a tag, and the old one by nothing.
            if offered and wanted not in offered and "new" in {wanted, *offered}:
                return holder.file.real
    return None
