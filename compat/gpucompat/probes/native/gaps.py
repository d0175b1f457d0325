"""Symbols and versions that a loaded file needs and no loaded file gives."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from gpucompat.formats import mangling
from gpucompat.formats.binary import Binary, Import
from gpucompat.formats.elf import Elf
from gpucompat.model.consumer import Gap
from gpucompat.model.paths import file_name
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Loaded, Process

SHOWN = 3
Chooser = Callable[[Import], bool]


def find(context: Context, process: Process, files: Iterable[Loaded], also: dict[str, Chooser]) -> tuple[Gap, ...]:
    """Checks every version need, and every import from NVIDIA's libraries. `also` picks more imports, by file."""
    found: list[Gap] = []
    for loaded in files:
        binary = loaded.file.binary
        if binary and not loaded.file.damage and loaded.how.via != "the system folder":
            try:
                versions = list(_version_gaps(context, process, loaded)) if isinstance(binary, Elf) else []
                skip = {gap.provider for gap in versions}
                found += versions + _symbol_gaps(context, process, loaded, also.get(loaded.file.real), skip)
            except ValueError as error:
                context.unread[f"the symbols of {loaded.file.real}"] = str(error)
    return tuple(found)


def _cures(context: Context, process: Process, provider: Loaded, gives: Callable[[Binary], bool]) -> tuple[str, ...]:
    cures = []
    for need in [need for need in process.needs.values() if need.loaded is provider][:1]:
        for copy in process.copies(need)[1:]:
            file = context.binaries.get(copy.path)
            with contextlib.suppress(ValueError):
                if file.binary and not file.damage and gives(file.binary):
                    cures.append(copy.path)
    return tuple(cures)


def _version_gaps(context: Context, process: Process, loaded: Loaded) -> Iterator[Gap]:
    assert isinstance(loaded.file.binary, Elf)
    for library, versions in loaded.file.binary.version_needs().items():
        provider = process.holder(library)
        elf = provider.file.binary if provider and not provider.file.damage else None
        # A library with no versions at all only gets a warning from the loader.
        if provider and isinstance(elf, Elf) and elf.versions and (lacking := set(versions) - elf.versions):
            newest = sorted(lacking, key=lambda name: (len(name), name), reverse=True)
            cures = _cures(context, process, provider, lambda other: getattr(other, "versions", set()) >= lacking)
            yield Gap("version", loaded.file.real, tuple(newest[:SHOWN]), len(lacking), provider.file.real, cures)


def _nvidia_imports(context: Context, process: Process, binary: Binary) -> list[Import]:
    kinds = {name: named[0] for name in binary.needed if (named := context.matrices.library_named(name))}
    if not isinstance(binary, Elf):
        return [
            item
            for item in binary.imports()
            if item.library in kinds or item.library.lower().startswith(("msvcp", "vcruntime"))
        ]
    # NCCL and cuSPARSELt don't version their symbols, so theirs go by prefix.
    versioned = binary.version_needs()
    prefixes = {kind.symbols: name for name, kind in kinds.items() if kind.symbols and name not in versioned}
    prefixes = {
        prefix: name for prefix, name in prefixes.items() if not getattr(_binary(process, name), "versions", True)
    }
    if not (prefixes or kinds.keys() & versioned.keys()):
        return []
    starts = tuple(prefixes)
    return [
        item if item.library else Import(item.name, next(prefixes[p] for p in starts if item.name.startswith(p)))
        for item in binary.imports(kinds, starts)
    ]


def _binary(process: Process, name: str) -> Binary | None:
    holder = process.holder(name)
    return holder.file.binary if holder and not holder.file.damage else None


def _symbol_gaps(
    context: Context, process: Process, loaded: Loaded, chooser: Chooser | None, skip: set[str]
) -> list[Gap]:
    binary = loaded.file.binary
    assert binary
    imports = {item.name: item for item in _nvidia_imports(context, process, binary)}
    direct = [_binary(process, name) for name in binary.needed]
    if chooser and (all(direct) or not isinstance(binary, Elf) or not _lacks_any(process, binary)):
        imports = {**{item.name: item for item in binary.imports() if chooser(item)}, **imports}
    everything = [other.file.binary for other in process.loaded.values() if other.file.binary and not other.file.damage]
    # An ELF symbol may come from any loaded file; the likeliest are tried first.
    scope = [*filter(None, direct), *everything] if isinstance(binary, Elf) else []
    lacking: dict[str, list[str]] = {}
    for name, library in imports.values():
        provider = _binary(process, library) if library else None
        if (provider or not library) and not (provider and provider.exports(name)):
            if giver := next((other for other in scope if other.exports(name)), None):
                if giver is not scope[0]:
                    scope = [giver, *(other for other in scope if other is not giver)]
            else:
                lacking.setdefault(library, []).append(name)
    gaps = []
    for library, names in lacking.items():
        holder = process.holder(library) if library else None
        if holder is None:
            gaps.append(_unbound_gap(context, process, loaded, names))
        elif holder.file.real not in skip:
            cures = _cures(context, process, holder, lambda other: all(map(other.exports, names)))  # noqa: B023
            gaps.append(Gap("symbol", loaded.file.real, tuple(names[:SHOWN]), len(names), holder.file.real, cures))
    return gaps


def _lacks_any(process: Process, binary: Binary) -> bool:
    """With a library missing, so are its symbols, and that is no news."""
    return any(
        not _binary(process, name) and not process.is_builtin(name) and "libcuda." not in name for name in binary.needed
    )


def _unbound_gap(context: Context, process: Process, loaded: Loaded, names: list[str]) -> Gap:
    """The format does not say which library should have these, so look for the one that comes closest."""
    assert loaded.file.binary
    direct = [holder for name in loaded.file.binary.needed if (holder := process.holder(name))]
    direct = [holder for holder in direct if isinstance(holder.file.binary, Elf) and not holder.file.damage]
    for holder in direct:
        if cures := _cures(context, process, holder, lambda other: all(map(other.exports, names))):
            return Gap("symbol", loaded.file.real, tuple(names[:SHOWN]), len(names), holder.file.real, cures)
    twins = {name: twin for name in names[:20] if (twin := _abi_twin(name, direct))}
    if twins and all(name in twins or mangling.string_abi(name) for name in names[:20]):
        shown = [*twins, *(name for name in names if name not in twins)][:SHOWN]
        return Gap("string-abi", loaded.file.real, tuple(shown), len(names), next(iter(twins.values())))
    return Gap("symbol", loaded.file.real, tuple(names[:SHOWN]), len(names))


def _abi_twin(name: str, holders: list[Loaded]) -> str | None:
    """The file that has this function with the other std::string."""
    prefix, wanted = mangling.name_prefix(name), mangling.string_abi(name)
    for holder in holders if prefix else ():
        assert isinstance(holder.file.binary, Elf)
        if not file_name(holder.file.real).startswith(("libstdc++", "libc.")):
            offered = {mangling.string_abi(other) for other in holder.file.binary.exports_like(prefix)}
            # A function that only returns a string shows the new ABI by a tag, and the old one by nothing.
            if offered and wanted not in offered and "new" in {wanted, *offered}:
                return holder.file.real
    return None
