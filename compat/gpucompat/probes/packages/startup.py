"""Plays what a package loads for itself, from its descriptor's `loading` rows, on a modelled process."""

import re
from collections.abc import Iterator

from gpucompat.matrix import rows
from gpucompat.matrix.rows import LibraryKind, Step
from gpucompat.model.consumer import Consumer
from gpucompat.model.paths import folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.search import ON_REQUEST
from gpucompat.model.version import Version
from gpucompat.probes.loader.process import Loaded, Process
from gpucompat.probes.native.sonames import soname
from gpucompat.probes.packages.site import Site

# For a package that does not say which cuDNN it is built against.
_CUDNN_OF_CUDA = {11: "8", 12: "9", 13: "9"}
# These are not part of the toolkit, so the components table lacks them.
_OTHER_SONAMES = {"nccl": "2", "nvshmem_host": "3"}

# cuda-pathfinder's search: _load_lib_no_cache in its _dynamic_libs/load_nvidia_dynamic_lib.py, release 1.10.2.
_PATHFINDER = (
    "nvidia/cu{major}/lib",
    "nvidia/{folder}/lib",
    "{CONDA_PREFIX}/lib",
    "{system}",
    "{CUDA_HOME}/lib64",
    "{CUDA_HOME}/lib",
    "{CUDA_PATH}/lib64",
    "{CUDA_PATH}/lib",
    "{cudart}",
)


class _Place(NamedTuple):
    folder: str
    by_soname: bool  # else any version of the library will do
    position: int  # of its entry of sys.path


class Startup:
    def __init__(self, site: Site, consumer: Consumer, cuda: Version) -> None:
        self._site = site
        self._context = site.context
        self._consumer = consumer
        self._cuda = cuda
        self.opened = False
        self.absent: list[str] = []  # the patterns of files that it opens, and that match nothing

    def play(self, interpreter: Process, steps: tuple[Step, ...]) -> Process:
        """The steps that wait for the user are taken only if something is missing without them, and they help."""
        process = self._play(interpreter.fork(), steps, on_request=False)
        if process.missing() and any(step.waits_for_the_user for step in steps):
            helped = self._play(interpreter.fork(), steps, on_request=True)
            if len(helped.missing()) < len(process.missing()):
                return helped
        return process

    def _play(self, process: Process, steps: tuple[Step, ...], on_request: bool) -> Process:
        caller: Loaded | None = None
        for index, step in enumerate(steps):
            if (step.waits_for_the_user and not on_request) or not self._applies(process, step, steps[index + 1 :]):
                continue
            if step.action == "open":
                caller = self._open(process, step) or caller
            elif step.action == "preload":
                self._preload(process, step)
            elif step.action == "find":
                self._find(process, step)
            elif step.action == "folder":
                self._add_folders(process, step)
            elif caller or step.native:
                self._dlopen(process, step, caller)
        return process

    def _applies(self, process: Process, step: Step, later: tuple[Step, ...]) -> bool:
        if step.when in ("", rows.IF_ASKED):
            return True
        if step.when == rows.IF_NEXT_STEP_FAILS:
            trial = process.fork()
            self._open(trial, later[0])
            return bool(trial.missing() - process.missing())
        if step.when == rows.IF_CUDART_FROM_WHEEL:
            return any("/nvidia/cuda_runtime/lib/" in path for path in process.loaded)
        imported_first = self._context.matrices.descriptor(step.when)
        return bool(imported_first.marker and self._site.find(imported_first.marker))

    def _soname(self, name: str) -> str | None:
        matrices = self._context.matrices
        if name == "cupti" and self._cuda.major < 12:
            # Its soname then held the toolkit's minor, which a build for the whole major can't know.
            return None
        digits = matrices.soname_digits(name, self._cuda) or _OTHER_SONAMES.get(name)
        if name == "cudnn":
            build = matrices.build(self._consumer.name, self._consumer.release.otherwise(""), self._cuda.cut(1)).get()
            cudnn = self._consumer.cudnn.get() or (build and build.cudnn)
            digits = str(cudnn.major) if cudnn else _CUDNN_OF_CUDA.get(self._cuda.major)
        return soname(name, digits, self._context.machine.windows) if digits else None

    def _folders(self, template: str, kind: LibraryKind | None) -> list[str]:
        """One for each entry of sys.path, unless the template is absolute. None if a placeholder has no value here."""
        context, environment = self._context, self._site.environment
        values = {**context.machine.environ, "prefix": environment.python.prefix, "major": str(self._cuda.major)}
        values["folder"] = context.matrices.catalogue[kind.family or kind.name].folder if kind else ""
        if not all(values.get(key) for key in re.findall(r"\{(\w+)\}", template)):
            return []
        folder = template.format_map(values)
        is_absolute = re.match(r"\{(?:prefix|[A-Z][A-Z0-9_]*)\}", template)
        return [folder] if is_absolute else [f"{site}/{folder}" for site in environment.sites]

    def _in_folders(self, process: Process, name: str, templates: tuple[str, ...], exact: bool) -> Iterator[str]:
        wanted, kind = self._soname(name), self._context.matrices.catalogue[name]
        places = []
        for template in templates:
            by_soname = exact or template.endswith("{soname}")
            folders = self._folders(template.removesuffix("/{soname}"), kind)
            places += [_Place(folder, by_soname, position) for position, folder in enumerate(folders)]
        # Python's preloads try every folder under one entry of sys.path before the next entry.
        for place in sorted(places, key=lambda place: place.position):
            if not place.by_soname:
                yield from self._context.files.glob(place.folder, f"lib{name}.so.*[0-9]")
            elif wanted and (path := process.in_folder(place.folder, wanted)):
                yield path

    def _open(self, process: Process, step: Step) -> Loaded | None:
        """Gives the file that was opened last."""
        opened = None
        for template in step.files:
            pattern = template.format(major=self._cuda.major)
            sites = (self._site.path, *self._site.environment.sites)
            paths = next(filter(None, (self._context.files.glob(site, pattern) for site in sites)), [])
            if not paths:
                self.absent.append(pattern)
            # "*.dll" means every file of a folder. Any other pattern only spares us spelling out one file's name.
            for path in paths if pattern.endswith("*.dll") else paths[:1]:
                opened = process.open(path, self._consumer.name, step.native)
                self.opened = True
        return opened

    def _preload(self, process: Process, step: Step) -> None:
        via = ON_REQUEST if step.waits_for_the_user else f"{self._consumer.name}'s own preload"
        for name in step.libraries:
            if path := next(self._in_folders(process, name, step.folders, exact=False), None):
                process.open(path, via, use="unused")
            elif step.stop_at_missing:
                return

    def _beside_cudart(self, process: Process, wanted: str) -> Iterator[str]:
        for _, file in process.matches(self._soname("cudart") or "", None):
            if path := process.in_folder(folder_of(file.real), wanted):
                yield path

    def _find(self, process: Process, step: Step) -> None:
        for name in step.libraries:
            if step.folders:
                self._find_in(process, name, step)
            else:
                self._pathfind(process, name)

    def _pathfind(self, process: Process, name: str) -> None:
        """cuda-pathfinder looks for each library that this one needs in the same way, before the loader can."""
        for earlier in self._context.matrices.catalogue[name].found_first:
            self._pathfind(process, earlier)
        self._find_in(process, name, Step("find", folders=_PATHFINDER))

    def _find_in(self, process: Process, name: str, step: Step) -> None:
        wanted = self._soname(name)
        if wanted is None:
            return
        for template in step.folders:
            if process.holder(wanted) or (template == "{system}" and next(process.matches(wanted, None), None)):
                break
            if template == "{cudart}":
                paths = self._beside_cudart(process, wanted)
            else:
                paths = self._in_folders(process, name, (template,), exact=True)
            if path := next(paths, None):
                process.open(path, f"{self._consumer.name}'s own search", step.native)
        process.request(wanted, None)

    def _add_folders(self, process: Process, step: Step) -> None:
        for name in step.files:
            process.add_folder(f"{self._site.path}/{name}")
        for template in step.folders:
            for folder in self._folders(template, None):
                process.add_folder(folder)

    def _dlopen(self, process: Process, step: Step, caller: Loaded | None) -> None:
        self.opened = True
        for name in (*step.libraries, *step.optional):
            if wanted := self._soname(name):
                process.request(wanted, caller, "required" if name in step.libraries else "optional")
