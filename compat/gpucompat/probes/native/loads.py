"""Turns a modelled process into the loads of a consumer."""

from collections.abc import Iterable

from gpucompat.matrix.rows import LibraryKind
from gpucompat.model.consumer import Consumer, Copy, Load, Owner
from gpucompat.model.facts import Known
from gpucompat.model.host import Toolkit
from gpucompat.model.paths import file_name
from gpucompat.probes.context import Context
from gpucompat.probes.host import driver_files
from gpucompat.probes.loader.process import Loaded, Need, Process
from gpucompat.probes.native import gaps
from gpucompat.probes.native.identity import Identities
from gpucompat.probes.packages import startup
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.toolchain import toolkits

MOST_COPIES = 8
# These come with the driver, which a build machine does not have.
_OF_THE_DRIVER = ("libcuda.so", "libnvidia-", "libnvcuvid", "libnvoptix", "nvcuda.dll", "nvml.dll", "nvcuvid", "nvapi")
_OF_JETPACK = ("libnvdla", "libnvrm", "libnvos", "libnvsci", "libnvcudla", "libnvmedia", "libnvbuf")


class Recorder:
    def __init__(self, context: Context, environment: Environment | None, found: tuple[Toolkit, ...]) -> None:
        self.context, self.environment, self.toolkits = context, environment, found
        self.identities = Identities(context)
        self.processes: dict[str, Process] = {}  # of each framework, once it is imported
        self._off_path: list[str] | None = None

    def off_path_folders(self) -> list[str]:
        """Where CUDA libraries lie, whether or not a search leads there."""
        if self._off_path is None:
            context, sites = self.context, self.environment.sites if self.environment else ()
            patterns = ("nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/x86_64", "torch/lib")
            folders = [path for site in sites for pattern in patterns for path in context.files.glob(site, pattern)]
            folders += [path for toolkit in self.toolkits for path in toolkits.library_folders(context, toolkit.root)]
            if self.environment and self.environment.python.conda:
                folders += toolkits.library_folders(context, self.environment.python.prefix)
            if context.machine.windows:
                cudnn = f"{context.machine.environ.get('PROGRAMFILES', '')}\\NVIDIA\\CUDNN"
                folders += context.files.glob(cudnn, "v*/bin/*") + context.files.glob(cudnn, "v*/bin")
                folders += context.machine.path_folders()
            self._off_path = list(dict.fromkeys(folders))
        return self._off_path

    def _lost_from(self, name: str) -> tuple[Owner | None, bool]:
        """The installed wheel that lists a file of this name, which is not there; and whether its headers went too."""
        environment, files = self.environment, self.context.files
        for distribution in environment.packages.all if environment else ():
            content = self.context.matrices.library_of_wheel(distribution.name, distribution.version)
            if environment and content:
                for path in environment.packages.paths(distribution, f"/{name},"):
                    if not files.stat(f"{distribution.site}/{path}"):
                        headers = environment.packages.paths(distribution, ".h,")
                        gone = any(not files.stat(f"{distribution.site}/{header}") for header in headers)
                        shared = "-cu" in distribution.name[-5:] and not path.startswith("nvidia/cu1")
                        return Owner("wheel", distribution.name, distribution.version, content[1]), gone and shared
        return None, False

    def _from_a_wheel(self, path: str, kind: LibraryKind) -> bool:
        library = self.identities.of(path, kind)
        return bool(library.displaced) or (library.owner is not None and library.owner.kind == "wheel")

    def load_of(self, process: Process, need: Need, may_load: bool, copies: tuple[Copy, ...] | None = None) -> Load:
        named = self.context.matrices.library_named(need.name)
        copies = (process.copies(need) if copies is None else copies)[:MOST_COPIES] if need.loaded else ()
        by = need.by.file.real if need.by else ""
        load = Load(need.name, by, named[0].name if named else "", copies, need.use)
        if need.loaded:
            load = load._replace(damage=need.loaded.file.damage)
        if need.loaded is None or load.damage:
            found = (process.in_folder(folder, need.name) for folder in self.off_path_folders())
            usable = [path for path in found if path and not self.context.binaries.get(path).damage]
            real = self.context.files.real
            load = load._replace(elsewhere=tuple(dict.fromkeys(map(real, usable)))[:MOST_COPIES])
        if not named:
            return load
        for path in [*(copy.path for copy in copies), *load.elsewhere]:
            self.identities.of(path, named[0], may_load and path == load.path and need.use == "required")
        # Where a framework's wheel has lost the file, the search goes on, to the system's copy.
        if not copies or (may_load and not self._from_a_wheel(load.path, named[0])):
            lost_from, with_headers = self._lost_from(need.name)
            load = load._replace(lost_from=lost_from, lost_with_headers=with_headers)
        return load

    def complete(
        self,
        consumer: Consumer,
        process: Process,
        before: Process | None = None,
        also: dict[str, gaps.Chooser] | None = None,
    ) -> Consumer:
        """Adds what `process` has loaded since it was `before`."""
        context = self.context
        modelled = startup.load_parts(context, self.identities, process)
        files = [loaded for real, loaded in process.loaded.items() if not before or real not in before.loaded]
        found = gaps.find(context, process, files, also or {})
        providers = {gap.provider for gap in found}
        # A root without a C library is a partial tree, and what else it lacks says nothing.
        whole = context.machine.windows or bool(next(process.matches("libc.so.6", None), None))
        may_load, loads, bound = consumer.kind == "framework", [], set()
        for key, need in process.needs.items():
            real = need.loaded.file.real if need.loaded else ""
            bound.add(real)
            if need.name.lower().startswith(_OF_THE_DRIVER) or (
                need.name.startswith(_OF_JETPACK) and not context.machine.live
            ):
                continue
            is_new = not before or before.needs.get(key) is not need
            # A fix that drops a path entry must know of everything that comes from there.
            by_variable = need.loaded is not None and need.loaded.how.via in ("LD_LIBRARY_PATH", "PATH")
            ours = by_variable or context.matrices.library_named(need.name) is not None
            broken = need.use == "required" and (need.loaded.file.damage if need.loaded else whole)
            if real in providers or (is_new and (broken or (ours and (need.loaded or need.use == "required")))):
                loads.append(self.load_of(process, need, may_load))
        loads += self._unbound(process, (loaded for loaded in files if loaded.file.real not in bound))
        consumer = consumer._replace(loads=Known(tuple(loads), "the loader's search"), gaps=found)
        return self._with_libcuda(consumer._replace(modelled=consumer.modelled and modelled), process)

    def _unbound(self, process: Process, files: Iterable[Loaded]) -> list[Load]:
        """Files that were opened by path: preloads that nothing then needed, and damaged ones."""
        loads = []
        for loaded in files:
            name = process.own_name(loaded) or file_name(loaded.how.path)
            if loaded.file.damage or (self.context.matrices.library_named(name) and loaded is not process.main):
                need = Need(name, None, loaded, "required" if loaded.file.damage else "unused")
                loads.append(self.load_of(process, need, False, (loaded.how._replace(path=loaded.file.real),)))
        return loads

    def _with_libcuda(self, consumer: Consumer, process: Process) -> Consumer:
        """An RPATH into the stubs or cuda-compat gives one program another libcuda than the rest."""
        name = driver_files.LIBCUDA["linux"]
        need = process.needs.get(name)
        if need is None:
            runtime = next((need.loaded for key, need in process.needs.items() if key.startswith("libcudart.so")), None)
            need = Need(name, runtime or process.main, None)
        copies = process.copies(need) if not self.context.machine.windows else ()
        if copies and copies[0].via.startswith("DT_"):
            return consumer._replace(libcuda=tuple(driver_files.describe(self.context, copy) for copy in copies))
        return consumer
