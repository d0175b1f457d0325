"""Compiled extensions of a framework, found by what they link."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from gpucompat.formats import mangling
from gpucompat.formats.binary import Binary, Import
from gpucompat.matrix.descriptor import ExtensionMarks
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Known
from gpucompat.model.paths import file_name
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Process
from gpucompat.probes.native import builds
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

# Of one package; some ship thousands of small kernels.
MOST_FILES = 200
_MOST_GAPS = 10


def _is_frameworks(marks: ExtensionMarks, item: Import) -> bool:
    """Whether an extension expects this symbol of its framework."""
    if item.library.lower().endswith(".dll"):
        return marks.is_library(item.library.lower())
    return item.name.startswith(marks.prefixes) or mangling.namespace(item.name) in marks.namespaces


def framework_of(matrices: Matrices, binary: Binary | None) -> str | None:
    needed = binary.needed if binary else ()
    for framework in matrices.frameworks:
        if framework.extensions.libraries and any(map(framework.extensions.is_library, needed)):
            return framework.name
    return None


def _built_in_place(context: Context, folder: str, suffix: str) -> list[str]:
    return context.files.glob(folder, f"*{suffix}") + context.files.glob(folder, f"*/*{suffix}")


def _files_by_package(context: Context, environment: Environment) -> Iterator[tuple[Distribution, list[str]]]:
    packages, files = environment.packages, context.files
    suffix = ".pyd" if context.machine.windows else ".so"
    hosts = {framework.name for framework in context.matrices.frameworks if framework.extensions.libraries}
    for distribution in packages.all:
        is_hidden = packages.get(distribution.name) != distribution
        if is_hidden or distribution.name in hosts or distribution.name.startswith("nvidia-cu"):
            continue
        paths = [f"{distribution.site}/{path}" for path in packages.paths(distribution, f"{suffix},")]
        if not paths and not files.is_file(f"{distribution.info}/RECORD"):
            # An egg-info lists no files.
            paths = _built_in_place(context, f"{distribution.site}/{distribution.name.replace('-', '_')}", suffix)
        yield distribution, paths
    # An editable install puts its source folder on sys.path, and is built there.
    for site in environment.sites:
        if site.endswith(("-packages", "lib-dynload", "DLLs")) or files.is_file(f"{site}/os.py"):
            continue
        for name in files.names(site)[:MOST_FILES]:
            if files.is_file(f"{site}/{name}/__init__.py") and name not in hosts:
                listed = packages.get(name.replace("_", "-")) or Distribution(name, version="", site=site, info="")
                yield listed, _built_in_place(context, f"{site}/{name}", suffix)


def observe(recorder: Recorder, environment: Environment, host: Consumer, process: Process) -> list[Consumer]:
    """`process` has imported the framework."""
    context = recorder.context
    if not context.matrices.descriptor(host.name).extensions.libraries:
        return []

    def links_host(path: str) -> bool:
        return framework_of(context.matrices, context.binaries.get(path, keep=False).binary) == host.name

    found = {}
    for distribution, paths in _files_by_package(context, environment):
        if distribution.name == host.package or distribution.name in host.rivals:
            continue
        if chosen := list(islice(filter(links_host, paths), MOST_FILES)):
            parts = {path: judge_file(recorder, path, host, process) for path in chosen}
            found[distribution.name] = _joined(environment, distribution, _one_of_each(distribution, parts))
            context.binaries.release(chosen)
    return list(found.values())


def _faults(part: Consumer) -> int:
    return len(part.gaps) + sum(not load.copies for load in part.all_loads())


def _one_of_each(distribution: Distribution, parts: dict[str, Consumer]) -> list[Consumer]:
    """Files that differ only in digits are built for different partners, and the package picks one that loads."""
    variants: dict[str, list[Consumer]] = {}
    for path, part in parts.items():
        variants.setdefault(re.sub(r"[0-9]", "", path[len(distribution.site) :]), []).append(part)
    return [min(group, key=_faults) for group in variants.values()]


def _joined(environment: Environment, distribution: Distribution, parts: list[Consumer]) -> Consumer:
    """One consumer for all the files of a package."""
    main = next((part for part in parts if part.uses_cuda()), parts[0])
    groups = [group for part in parts for group in part.code.otherwise(())]
    loads = {load.soname: load for part in reversed(parts) for load in part.all_loads()}
    gaps = [gap for part in parts for gap in part.gaps]
    ptx_versions = [version for part in parts if (version := part.ptx.get())]
    pin = environment.packages.requires(distribution).get(main.framework)
    joined = main._replace(
        name=distribution.name,
        package=distribution.name,
        ptx=Known(max(ptx_versions), main.path) if ptx_versions else Absent("it has no PTX"),
        loads=Known(tuple(loads.values()), "the loader's search"),
        gaps=tuple(gaps[:_MOST_GAPS]),
        requires={} if pin is None else {main.framework: pin},
    )
    if distribution.version:
        joined = joined._replace(release=Known(distribution.version, "its dist-info"))
    return joined._replace(code=Known(tuple(groups), main.path)) if groups else joined


def judge_file(recorder: Recorder, path: str, host: Consumer, imported: Process) -> Consumer:
    """It loads into a process that has imported its framework. Its own RPATH is often a dead build folder."""
    marks = recorder.context.matrices.descriptor(host.name).extensions
    process = imported.fork()
    loaded = process.open(path, "its package")
    consumer = builds.describe(recorder.context, Consumer(file_name(path), "extension", loaded.file.real), loaded.file)
    consumer = consumer._replace(framework=host.name, modelled=host.modelled)
    consumer = recorder.complete(consumer, process, imported, {loaded.file.real: partial(_is_frameworks, marks)})
    # The package's own Python may load the rest of what it needs, so only these can be judged.
    ours = [load for load in consumer.all_loads() if load.name or load.copies or marks.is_library(load.soname)]
    return consumer._replace(loads=Known(tuple(ours), "the loader's search"))
