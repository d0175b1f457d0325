"""CUDA that is installed without a program that we know to use it: toolkits, wheels, and the loader's path."""

from collections.abc import Iterator

from gpucompat.matrix.rows import LibraryKind
from gpucompat.model.consumer import Consumer, Copy, Load
from gpucompat.model.facts import Absent, Known
from gpucompat.model.host import Toolkit
from gpucompat.model.paths import file_name
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Loaded, Need, Process
from gpucompat.probes.native import sonames
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.python.distributions import Distribution, Packages
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.toolchain import toolkits

INSIDE = "the toolkit's own folder"
# How the names of NVIDIA's libraries begin. This spares us most of the thousands of names in a system's folders.
_NAME_STARTS = ("libcu", "libnv", "libnccl", "cu", "nv")


def _direct(recorder: Recorder, process: Process, name: str, place: Copy) -> Load:
    """The load of a file that we know by its place, and not from a search."""
    file = recorder.context.binaries.get(place.path)
    how = place._replace(path=file.real)
    return recorder.load_of(process, Need(name, by=None, loaded=Loaded(how, file)), may_load=False, copies=(how,))


def _main_libraries(recorder: Recorder) -> list[LibraryKind]:
    return [kind for kind in recorder.context.matrices.catalogue.values() if kind.version_call]


def _inside(recorder: Recorder, process: Process, folders: list[str], names: list[str]) -> list[Load]:
    loads = []
    for folder in folders:
        for name in names:
            if path := process.in_folder(folder, name):
                loads.append(_direct(recorder, process, name, Copy(path, via=INSIDE)))
    return loads


def _toolkit_loads(recorder: Recorder, root: str, version: Version) -> tuple[Load, ...]:
    context = recorder.context
    process = context.process()
    folders = toolkits.library_folders(context, root)
    shares_its_folders = root in ("/usr", toolkits.DEBIAN_ROOT) or context.files.is_dir(f"{root}/conda-meta")
    loads: dict[str, Load] = {}
    for kind in _main_libraries(recorder):
        digits = context.matrices.soname_digits(kind.name, version)
        soname = sonames.soname(kind.name, digits, context.machine.windows) if digits else None
        names = [soname] if soname else []
        # cuDNN and NCCL are not part of a toolkit, but are often copied into a folder that only the toolkit uses.
        if soname or not shares_its_folders:
            names.append(f"lib{kind.name}.so")
        inside = _inside(recorder, process, folders, names)
        for load in inside:
            loads.setdefault(load.path, load)
        if not (soname and inside):
            continue
        # A program links the toolkit's copy, but then runs with whichever the loader finds first.
        match = next(process.matches(soname, None), None)
        if match is None:
            continue
        copy, file = match
        if file.real not in loads:
            load = recorder.load_of(process, Need(soname, by=None, loaded=Loaded(copy, file)), may_load=False)
            own = [Copy(other.path, via=INSIDE) for other in loads.values() if other.name == kind.name]
            loads[file.real] = load._replace(copies=(*load.copies, *own[:1]))
    return tuple(loads.values())


def toolkit(recorder: Recorder, found: Toolkit, name: str) -> Consumer:
    """What programs that it builds link against, and what they then load."""
    version = found.version.get()
    loads = _toolkit_loads(recorder, found.root, version) if version else ()
    return Consumer(
        name=name,
        kind="toolkit",
        path=found.root,
        release=Known(str(version.cut()), "the toolkit") if version else Absent("its version is not known"),
        backend=Known("cuda", "the toolkit"),
        cuda=found.version,
        code=Absent("a toolkit has no GPU code"),
        loads=Known(loads, "its folders, and the loader's search"),
    )


def _wheel_loads(recorder: Recorder, process: Process, packages: Packages, wheel: Distribution) -> Iterator[Load]:
    context = recorder.context
    for relative in packages.paths(wheel, ".so", ".dll,"):
        name, path = file_name(relative), f"{wheel.site}/{relative}"
        if not context.matrices.library_named(name) or ".alt." in name:
            continue
        if context.files.stat(path):
            yield _direct(recorder, process, name, Copy(path, via="its wheel"))
        else:
            yield recorder.load_of(process, Need(name, by=None, loaded=None), may_load=False)


def wheels(recorder: Recorder, environment: Environment) -> list[Consumer]:
    """For an environment with NVIDIA's wheels and no framework that we know: one consumer for each CUDA major."""
    context, process = recorder.context, recorder.context.process()
    by_major: dict[int, list[Distribution]] = {}
    for distribution in environment.packages.all:
        content = context.matrices.library_of_wheel(distribution.name, distribution.version)
        if content and content[1]:
            by_major.setdefault(content[1], []).append(distribution)
    found = []
    for major, distributions in sorted(by_major.items(), reverse=True):
        loads: list[Load] = []
        cuda = Known(Version.of(major), "the names of the wheels")
        for distribution in distributions:
            if distribution.name.startswith("nvidia-cuda-runtime") and (version := Version.find(distribution.version)):
                cuda = Known(version.cut(), distribution.name)
            loads += _wheel_loads(recorder, process, environment.packages, distribution)
        origin = "the installed wheels"
        consumer = Consumer(
            name=f"CUDA {major} wheels",
            kind="wheels",
            backend=Known("cuda", origin),
            cuda=cuda,
            code=Absent("NVIDIA's libraries are not judged by their targets"),
            loads=Known(tuple(loads), origin),
            requires={distribution.name: f"=={distribution.version}" for distribution in distributions},
        )
        found.append(consumer)
    return found


def _catalogue_name(context: Context, name: str) -> str:
    named = context.matrices.library_named(name) if name.startswith(_NAME_STARTS) else None
    return named[0].name if named else ""


def _search_for(recorder: Recorder, wanted: set[str]) -> dict[str, str]:
    """Looks in the conda environment, then in the active toolkit, and then on the loader's path."""
    context, environment = recorder.context, recorder.environment
    roots = [toolkit.root for toolkit in recorder.toolkits if toolkit.active]
    if environment and environment.python.conda:
        roots.insert(0, environment.python.prefix)
    folders = [folder for root in roots if root for folder in toolkits.library_folders(context, root)]
    found: dict[str, str] = {}
    for folder in folders:
        for name in reversed(context.files.names(folder)):
            library = _catalogue_name(context, name)
            if library in wanted and library not in found and context.files.is_file(f"{folder}/{name}"):
                found[library] = context.files.real(f"{folder}/{name}")
    process = context.process()
    for name in sorted({name for name in process.known_names() if name.startswith(_NAME_STARTS)}, reverse=True):
        library = _catalogue_name(context, name)
        if library in wanted and library not in found:
            path = next((file.real for _, file in process.matches(name, None)), None)
            if path and context.files.is_file(path):
                found[library] = path
    return found


def representatives(recorder: Recorder, consumers: list[Consumer]) -> dict[str, str]:
    """For each library that no program is known to load, the copy that a user would say is installed."""
    programs = [one for one in consumers if one.kind not in ("toolkit", "wheels") and one.uses_cuda()]
    # A package that is built for no particular CUDA takes whichever is installed.
    programs = [one for one in programs if one.kind != "package" or one.cuda.get()]
    loaded = {load.name for one in programs for load in one.all_loads() if load.copies}
    wanted = {kind.name: kind for kind in _main_libraries(recorder) if kind.name not in loaded and not kind.family}
    # Beside a program only the wheels count, because the toolkit's and the system's copies say nothing about it.
    holders = [one for one in consumers if one.kind == "wheels"]
    if not programs:
        holders += [one for one in consumers if one.kind == "toolkit"]
    found: dict[str, str] = {}
    for holder in holders:
        for load in holder.all_loads():
            if load.name in wanted and load.copies:
                found.setdefault(load.name, load.path)
    if not programs and (rest := wanted.keys() - found.keys()):
        found.update(_search_for(recorder, rest))
    for name, path in found.items():
        recorder.identities.of(path, wanted[name], may_load=True)
    return found
