"""CUDA that is installed without a program that we know to use it: toolkits, wheels, and the loader's path."""

from gpucompat.matrix.rows import LibraryKind
from gpucompat.model.consumer import Consumer, Copy, Load
from gpucompat.model.facts import Absent, Known
from gpucompat.model.host import Toolkit
from gpucompat.model.paths import file_name
from gpucompat.model.version import Version
from gpucompat.probes.loader.process import Loaded, Need, Process
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import startup
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.toolchain import toolkits

INSIDE = "the toolkit's own folder"


def _direct(recorder: Recorder, process: Process, name: str, path: str, via: str) -> Load:
    file = recorder.context.binaries.get(path)
    how = Copy(file.real, via)
    return recorder.load_of(process, Need(name, None, Loaded(how, file)), False, (how,))


def _main_libraries(recorder: Recorder) -> list[LibraryKind]:
    return [kind for kind in recorder.context.matrices.catalogue.values() if kind.version_call]


def toolkit(recorder: Recorder, found: Toolkit, name: str) -> Consumer:
    """What programs that it builds link against, and what they then load."""
    context, version = recorder.context, found.version.get()
    process, loads = context.process(), dict[str, Load]()
    folders = toolkits.library_folders(context, found.root)
    shared = found.root in ("/usr", toolkits.DEBIAN_ROOT) or context.files.is_dir(f"{found.root}/conda-meta")
    for kind in _main_libraries(recorder) if version else ():
        assert version
        digits = context.matrices.soname_digits(kind.name, version)
        soname = startup.soname(context, kind.name, digits) if digits else None
        # cuDNN and NCCL are not the toolkit's, but are often copied into it.
        names = [soname] if soname else []
        names += [f"lib{kind.name}.so"] if soname or not shared else []
        inside = [(name, path) for folder in folders for name in names if (path := process.in_folder(folder, name))]
        for library, path in inside:
            load = _direct(recorder, process, library, path, INSIDE)
            loads.setdefault(load.path, load)
        need = Need(soname, None, None) if soname and inside else None
        for copy, file in process.matches(need.name, None) if need else ():
            assert need
            if file.real not in loads:
                loads[file.real] = recorder.load_of(process, need._replace(loaded=Loaded(copy, file)), False)
                own = tuple(
                    Copy(load.path, INSIDE)
                    for load in loads.values()
                    if load.name == kind.name and load.copies[0].via == INSIDE
                )
                loads[file.real] = loads[file.real]._replace(copies=loads[file.real].copies + own[:1])
            break
    return Consumer(
        name,
        "toolkit",
        found.root,
        release=Known(str(version.cut()), "the toolkit") if version else Absent("its version is not known"),
        backend=Known("cuda", "the toolkit"),
        cuda=found.version,
        code=Absent("a toolkit has no GPU code"),
        loads=Known(tuple(loads.values()), "its folders, and the loader's search"),
    )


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
        loads, cuda = [], Known(Version.of(major), "the names of the wheels")
        for distribution in distributions:
            if distribution.name.startswith("nvidia-cuda-runtime") and (version := Version.find(distribution.version)):
                cuda = Known(version.cut(), distribution.name)
            for relative in environment.packages.paths(distribution, ".so", ".dll,"):
                name, path = file_name(relative), f"{distribution.site}/{relative}"
                if context.matrices.library_named(name) and ".alt." not in name:
                    if context.files.stat(path):
                        loads.append(_direct(recorder, process, name, path, "its wheel"))
                    else:
                        loads.append(recorder.load_of(process, Need(name, None, None), False))
        origin = "the installed wheels"
        found.append(
            Consumer(
                f"CUDA {major} wheels",
                "wheels",
                backend=Known("cuda", origin),
                cuda=cuda,
                code=Absent("NVIDIA's libraries are not judged by their targets"),
                loads=Known(tuple(loads), origin),
                requires={distribution.name: f"=={distribution.version}" for distribution in distributions},
            )
        )
    return found


def representatives(recorder: Recorder, consumers: list[Consumer]) -> dict[str, str]:
    """For each library that no program is known to load, the copy that a user would say is installed."""
    context, process = recorder.context, recorder.context.process()
    programs = [one for one in consumers if one.kind not in ("toolkit", "wheels") and one.uses_cuda()]
    loaded = {load.name for one in programs for load in one.all_loads() if load.copies}
    wanted = {kind.name: kind for kind in _main_libraries(recorder) if kind.name not in loaded and not kind.family}
    found: dict[str, str] = {}
    for one in sorted(consumers, key=lambda one: one.kind != "wheels"):
        for load in one.all_loads() if one.kind == "wheels" or (one.kind == "toolkit" and not programs) else ():
            if load.name in wanted and load.copies:
                found.setdefault(load.name, load.path)
    if not programs and wanted.keys() - found.keys():
        prefix = (
            recorder.environment.python.prefix if recorder.environment and recorder.environment.python.conda else ""
        )
        roots = filter(None, [prefix, *(toolkit.root for toolkit in recorder.toolkits if toolkit.active)])
        folders = [folder for root in roots for folder in toolkits.library_folders(context, root)]
        places = [(name, f"{folder}/{name}") for folder in folders for name in reversed(context.files.names(folder))]
        starts = ("libcu", "libnv", "libnccl", "cu", "nv")
        on_path = sorted({name for name in process.known_names() if name.startswith(starts)}, reverse=True)
        for name, path in [*places, *((name, "") for name in on_path)]:
            named = context.matrices.library_named(name) if name.startswith(starts) else None
            if named and named[0].name in wanted and named[0].name not in found:
                path = path or next((file.real for _, file in process.matches(name, None)), "")
                if path and context.files.is_file(path):
                    found[named[0].name] = context.files.real(path)
    for name, path in found.items():
        recorder.identities.of(path, wanted[name], may_load=True)
    return found
