"""Plays what a framework loads for itself, from matrices/loading.toml, on a modelled process."""

import contextlib
import re
from collections.abc import Iterator

from gpucompat.matrix.rows import LibraryKind, Step
from gpucompat.model.consumer import Consumer
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.search import ON_REQUEST
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Loaded, Process
from gpucompat.probes.native.identity import Identities
from gpucompat.probes.packages.frameworks import Site

_CUDNN_OF_CUDA = {11: "8", 12: "9", 13: "9"}


def soname(context: Context, name: str, digits: str) -> str:
    if not context.machine.windows:
        return f"lib{name}.so.{digits}"
    digits = digits.replace(".", "")
    if name in ("nvrtc", "nvJitLink"):
        return f"{name}{'64' if name == 'nvrtc' else ''}_{digits.ljust(3, '0')}_0.dll"
    return f"{name}64_{digits}.dll"


class Startup:
    def __init__(self, site: Site, consumer: Consumer, cuda: Version) -> None:
        self._site, self._context, self._consumer, self._cuda = site, site.context, consumer, cuda
        self._via = f"{consumer.name}'s own preload"
        self.opened = False

    def _soname(self, name: str) -> str | None:
        matrices = self._context.matrices
        digits = matrices.soname_digits(name, self._cuda) or {"nccl": "2", "nvshmem_host": "3"}.get(name)
        if name == "cudnn":
            build = matrices.build(self._consumer.name, self._consumer.release.otherwise(""), self._cuda.cut(1)).get()
            cudnn = self._consumer.cudnn.get() or (build and build.cudnn)
            digits = str(cudnn.major) if cudnn else _CUDNN_OF_CUDA.get(self._cuda.major)
        elif name == "cupti" and self._cuda.major < 12:
            return None
        return soname(self._context, name, digits) if digits else None

    def _places(self, template: str, kind: LibraryKind | None) -> list[str]:
        context, environment = self._context, self._site.environment
        family = context.matrices.catalogue[kind.family or kind.name] if kind else None
        values = {**context.machine.environ, "prefix": environment.python.prefix, "major": str(self._cuda.major)}
        values["folder"] = family.folder if family else ""
        if not all(values.get(key) for key in re.findall(r"\{(\w+)\}", template)):
            return []
        folder = template.format_map(values)
        return (
            [folder] if template.startswith(("{prefix", "{C")) else [f"{site}/{folder}" for site in environment.sites]
        )

    def _in_folders(
        self, process: Process, kind: LibraryKind, templates: tuple[str, ...], exact: bool
    ) -> Iterator[str]:
        wanted = self._soname(kind.name)
        places = [
            (place, t.endswith("{soname}"))
            for t in templates
            for place in self._places(t.removesuffix("/{soname}"), kind)
        ]
        # Python's preloads try every folder under one entry of sys.path before the next entry.
        sites = self._site.environment.sites
        places.sort(key=lambda place: next((i for i, site in enumerate(sites) if place[0].startswith(f"{site}/")), 0))
        for folder, by_soname in places:
            if exact or by_soname:
                yield from filter(None, [process.in_folder(folder, wanted)] if wanted else [])
            else:
                yield from self._context.files.glob(folder, f"lib{kind.name}.so.*[0-9]")

    def _preload(self, process: Process, step: Step) -> None:
        via = ON_REQUEST if step.when in ("asked", "torch") else self._via
        for name in step.libraries:
            path = next(self._in_folders(process, self._context.matrices.catalogue[name], step.folders, False), None)
            if path:
                process.open(path, via, use="unused")
            elif step.stop_at_missing:
                return

    def _find(self, process: Process, step: Step) -> None:
        for name in step.libraries:
            wanted, kind = self._soname(name), self._context.matrices.catalogue[name]
            for template in step.folders if wanted else ():
                assert wanted
                if process.holder(wanted) or (template == "{system}" and next(process.matches(wanted, None), None)):
                    break
                paths = self._in_folders(process, kind, (template,), True)
                if template == "{cudart}":
                    runtimes = process.matches(self._soname("cudart") or "", None)
                    paths = filter(None, (process.in_folder(folder_of(file.real), wanted) for _, file in runtimes))
                if path := next(paths, None):
                    process.open(path, f"{self._consumer.name}'s own search", step.native)
            if wanted:
                process.request(wanted, None)

    def _open(self, process: Process, step: Step) -> Loaded | None:
        opened = None
        for pattern in step.files:
            pattern = pattern.format(major=self._cuda.major)
            paths = [
                path
                for site in (self._site.path, *self._site.environment.sites)
                for path in self._context.files.glob(site, pattern)
            ]
            paths = [path for path in dict.fromkeys(paths) if folder_of(path) == folder_of(paths[0])]
            for path in paths if pattern.endswith("*.dll") else paths[:1]:
                opened, self.opened = process.open(path, self._consumer.name, step.native), True
        return opened

    def _play(self, process: Process, steps: tuple[Step, ...], on_request: bool) -> Process:
        caller: Loaded | None = None
        for index, step in enumerate(steps):
            if step.when == "rescue":
                trial = process.fork()
                self._open(trial, steps[index + 1])
                applies = bool(trial.missing() - process.missing())
            elif step.when == "cudart":
                applies = any("/nvidia/cuda_runtime/lib/" in path for path in process.loaded)
            else:
                applies = not step.when or (on_request and (step.when == "asked" or bool(self._site.find("torch/lib"))))
            if not applies:
                continue
            if step.action == "open":
                caller = self._open(process, step) or caller
            elif step.action == "preload":
                self._preload(process, step)
            elif step.action == "find":
                self._find(process, step)
            elif step.action == "folder":
                own = [f"{self._site.path}/{name}" for name in step.files]
                for folder in own + [place for template in step.folders for place in self._places(template, None)]:
                    process.add_folder(folder)
            elif caller or step.native:
                self.opened = True
                for name in (*step.libraries, *step.optional):
                    if wanted := self._soname(name):
                        process.request(wanted, caller, "required" if name in step.libraries else "optional")
        return process

    def play(self, interpreter: Process, steps: tuple[Step, ...]) -> Process:
        process = self._play(interpreter.fork(), steps, False)
        if process.missing() and any(step.when in ("asked", "torch") for step in steps):
            helped = self._play(interpreter.fork(), steps, True)
            return helped if len(helped.missing()) < len(process.missing()) else process
        return process


def _names_its_parts(loaded: Loaded, steps: tuple[Step, ...]) -> bool:
    """A file that does not hold the name of a part can't open it, whatever the table says of its version."""
    with contextlib.suppress(ValueError):
        parts = (part.removeprefix("cudnn_").encode() for step in steps for part in step.libraries)
        return any(loaded.file.binary and loaded.file.binary.text_after(part) is not None for part in parts)
    return True


def load_parts(context: Context, identities: Identities, process: Process) -> bool:
    """cuDNN opens its parts as it runs. Returns False for a cuDNN newer than our data on that."""
    modelled = True
    for name in ("cudnn", "cudnn_graph"):
        for loaded in [loaded for loaded in process.loaded.values() if "cudnn" in file_name(loaded.how.path)]:
            named = context.matrices.library_named(process.own_name(loaded))
            major = Version.find(named[1]) if named and named[0].name == name and not loaded.file.damage else None
            if not (named and major and major.major >= 8):
                continue
            version = identities.of(loaded.file.real, named[0]).version.otherwise(major)
            found = context.matrices.loading(name, version, context.machine.os)
            bound = process.needs.get(process.key(process.own_name(loaded)))
            if not found or not bound or bound.use == "unused":
                continue
            if not _names_its_parts(loaded, found[0].steps):
                continue
            modelled = modelled and found[1]
            for step in found[0].steps:
                for part in (*step.libraries, *step.optional):
                    use = bound.use if part in step.libraries else "optional"
                    # cuDNN 9 tries its full version first, which keeps a system install together.
                    tries = [version.cut(3), version.cut(2)] if major.major >= 9 and not context.machine.windows else []
                    names = [soname(context, part, str(digits)) for digits in tries]
                    exact = next((exact for exact in names if next(process.matches(exact, loaded), None)), None)
                    process.request(exact or soname(context, part, str(major.major)), loaded, use)
    return modelled
