"""Compiled extensions of a framework, found by what they link."""

import re
from collections.abc import Iterator

from gpucompat.formats import mangling
from gpucompat.formats.binary import Binary, Import
from gpucompat.model.consumer import Consumer, Gap, Load
from gpucompat.model.facts import Absent, Known
from gpucompat.model.gpu_code import CodeGroup
from gpucompat.model.paths import file_name
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Process
from gpucompat.probes.native import builds
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

LIBRARIES = {
    "torch": re.compile(r"(?:lib)?(?:c10|torch)(?:_(?:cpu|cuda|cuda_cu|cuda_cpp|hip|python))?\.(?:so|dll)"),
    "tensorflow": re.compile(r"libtensorflow_framework\.so[.0-9]*"),
}
_NAMESPACES = frozenset(["at", "c10", "c10d", "caffe2", "torch", "tensorflow", "tsl"])
_C_PREFIXES = ("aoti_torch_", "torch_", "THP", "TF_")
MOST_FILES = 200  # of one package; some ship thousands of small kernels


def is_frameworks(item: Import) -> bool:
    if item.library.lower().endswith(".dll"):
        return any(pattern.fullmatch(item.library.lower()) for pattern in LIBRARIES.values())
    return item.name.startswith(_C_PREFIXES) or mangling.namespace(item.name) in _NAMESPACES


def framework_of(binary: Binary | None) -> str | None:
    needed = binary.needed if binary else ()
    return next((name for name, pattern in LIBRARIES.items() if any(map(pattern.fullmatch, needed))), None)


def _files_by_package(context: Context, environment: Environment) -> Iterator[tuple[Distribution, list[str]]]:
    packages, files = environment.packages, context.files
    suffix = ".pyd" if context.machine.windows else ".so"
    for distribution in packages.all:
        if (
            distribution.name in LIBRARIES
            or distribution.name.startswith("nvidia-cu")
            or packages.get(distribution.name) != distribution
        ):
            continue
        paths = [f"{distribution.site}/{path}" for path in packages.paths(distribution, f"{suffix},")]
        if not paths and not files.is_file(f"{distribution.info}/RECORD"):
            # An egg-info lists no files.
            paths = _built_in_place(context, f"{distribution.site}/{distribution.name.replace('-', '_')}", suffix)
        yield distribution, paths
    # An editable install puts its source folder on sys.path, and is built there.
    for site in environment.sites:
        if not site.endswith(("-packages", "lib-dynload", "DLLs")) and not files.is_file(f"{site}/os.py"):
            for name in files.names(site)[:MOST_FILES]:
                if files.is_file(f"{site}/{name}/__init__.py") and name not in LIBRARIES:
                    listed = packages.get(name.replace("_", "-")) or Distribution(name, "", site, "")
                    yield listed, _built_in_place(context, f"{site}/{name}", suffix)


def _built_in_place(context: Context, folder: str, suffix: str) -> list[str]:
    return context.files.glob(folder, f"*{suffix}") + context.files.glob(folder, f"*/*{suffix}")


def observe(recorder: Recorder, environment: Environment, host: Consumer, process: Process) -> list[Consumer]:
    context, found = recorder.context, {}
    for distribution, paths in _files_by_package(context, environment) if host.name in LIBRARIES else ():
        if distribution.name != host.package and distribution.name not in host.rivals:
            linked = (
                path for path in paths if framework_of(context.binaries.get(path, keep=False).binary) == host.name
            )
            if chosen := [path for path, _ in zip(linked, range(MOST_FILES), strict=False)]:
                found[distribution.name] = _package(recorder, environment, distribution, chosen, host, process)
                context.binaries.release(chosen)
    return list(found.values())


def _package(
    recorder: Recorder,
    environment: Environment,
    distribution: Distribution,
    paths: list[str],
    host: Consumer,
    process: Process,
) -> Consumer:
    variants: dict[str, list[Consumer]] = {}
    for path in paths:
        # Files that differ only in digits are built for different partners, and the package picks one that loads.
        variants.setdefault(re.sub(r"[0-9]", "", path[len(distribution.site) :]), []).append(
            judge_file(recorder, path, host, process)
        )
    parts = [
        min(group, key=lambda part: len(part.gaps) + sum(not load.copies for load in part.all_loads()))
        for group in variants.values()
    ]
    with_cuda = next((part for part in parts if part.uses_cuda()), parts[0])
    groups: list[CodeGroup] = [group for part in parts for group in part.code.otherwise(())]
    loads: dict[str, Load] = {load.soname: load for part in reversed(parts) for load in part.all_loads()}
    gaps: list[Gap] = [gap for part in parts for gap in part.gaps]
    versions = [version for part in parts if (version := part.ptx.get())]
    requires = environment.packages.requires(distribution)
    return with_cuda._replace(
        name=distribution.name,
        package=distribution.name,
        release=Known(distribution.version, "its dist-info") if distribution.version else with_cuda.release,
        code=Known(tuple(groups), with_cuda.path) if groups else with_cuda.code,
        ptx=Known(max(versions), with_cuda.path) if versions else Absent("it has no PTX"),
        loads=Known(tuple(loads.values()), "the loader's search"),
        gaps=tuple(gaps[:10]),
        requires={host.name: requires[host.name]} if host.name in requires else {},
    )


def judge_file(recorder: Recorder, path: str, host: Consumer, imported: Process) -> Consumer:
    """It loads into a process that has imported its framework. Its own RPATH is often a dead build folder."""
    process = imported.fork()
    loaded = process.open(path, "its package")
    consumer = builds.describe(recorder.context, Consumer(file_name(path), "extension", loaded.file.real), loaded.file)
    consumer = consumer._replace(framework=host.name, modelled=host.modelled)
    consumer = recorder.complete(consumer, process, imported, {loaded.file.real: is_frameworks})
    # The package's own Python may load the rest of what it needs, so only these can be judged.
    ours = [
        load for load in consumer.all_loads() if load.name or load.copies or LIBRARIES[host.name].fullmatch(load.soname)
    ]
    return consumer._replace(loads=Known(tuple(ours), "the loader's search"))
