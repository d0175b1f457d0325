"""Turns a modelled process into the loads of a consumer."""

from collections.abc import Iterable

from gpucompat.matrix.rows import LibraryKind
from gpucompat.model import search
from gpucompat.model.consumer import Consumer, Copy, Load, Owner
from gpucompat.model.facts import Known
from gpucompat.model.host import Toolkit
from gpucompat.model.paths import file_name
from gpucompat.model.record import NamedTuple
from gpucompat.probes.context import Context
from gpucompat.probes.host import driver_files
from gpucompat.probes.loader.process import Loaded, Need, Process
from gpucompat.probes.native import cudnn_parts, gaps, musl
from gpucompat.probes.native.identity import Identities
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.toolchain import toolkits

MOST_COPIES = 8
# These come with the driver, which a build machine does not have.
_OF_THE_DRIVER = ("libcuda.so", "libnvidia-", "libnvcuvid", "libnvoptix", "nvcuda.dll", "nvml.dll", "nvcuvid", "nvapi")
_OF_JETPACK = ("libnvdla", "libnvrm", "libnvos", "libnvsci", "libnvcudla", "libnvmedia", "libnvbuf")


class _Loss(NamedTuple):
    wheel: Owner  # it is installed and lists the file, which is gone
    with_headers: bool  # as when another wheel that wrote to the same folders is uninstalled


class Recorder:
    def __init__(self, context: Context, environment: Environment | None, found: tuple[Toolkit, ...]) -> None:
        self.context = context
        self.environment = environment
        self.toolkits = found
        self.identities = Identities(context)
        self.processes: dict[str, Process] = {}  # of each framework, once it is imported
        self._off_path: list[str] | None = None

    def off_path_folders(self) -> list[str]:
        """Where CUDA libraries lie, whether or not a search leads there."""
        if self._off_path is None:
            context, sites = self.context, self.environment.sites if self.environment else ()
            patterns = ["nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/x86_64"]
            patterns += [folder for framework in context.matrices.frameworks for folder in framework.library_folders]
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

    def _loss_of(self, name: str) -> _Loss | None:
        if self.environment is None:
            return None
        packages, files = self.environment.packages, self.context.files
        for wheel in packages.all:
            content = self.context.matrices.library_of_wheel(wheel.name, wheel.version)
            if not content:
                continue
            for path in packages.paths(wheel, f"/{name},"):
                if files.stat(f"{wheel.site}/{path}") or files.obstacle(f"{wheel.site}/{path}"):
                    continue
                headers_gone = any(not files.stat(f"{wheel.site}/{header}") for header in packages.paths(wheel, ".h,"))
                # The -cu12 and -cu13 wheels of one library share their folders, unless those are named for the major.
                shared = "-cu" in wheel.name[-5:] and not path.startswith("nvidia/cu1")
                owner = Owner(kind="wheel", name=wheel.name, version=wheel.version, cuda_major=content[1])
                return _Loss(wheel=owner, with_headers=headers_gone and shared)
        return None

    def _from_a_wheel(self, path: str, kind: LibraryKind) -> bool:
        library = self.identities.of(path, kind)
        return bool(library.displaced) or (library.owner is not None and library.owner.kind == "wheel")

    def _off_path_copies(self, process: Process, name: str) -> tuple[str, ...]:
        with self.context.unread.bearing_on("nothing"):
            found = [process.in_folder(folder, name) for folder in self.off_path_folders()]
            usable = [path for path in found if path and self.context.binaries.get(path).loadable]
        return tuple(dict.fromkeys(map(self.context.files.real, usable)))[:MOST_COPIES]

    def load_of(self, process: Process, need: Need, may_load: bool, copies: tuple[Copy, ...] | None = None) -> Load:
        """`may_load` says that the program loads the winner anyway, so a child of ours may ask it for its version."""
        named = self.context.matrices.library_named(need.name)
        load = Load(
            soname=need.name,
            needed_by=need.by.file.real if need.by else "",
            name=named[0].name if named else "",
            use=need.use,
        )
        if need.loaded:
            copies = process.copies(need) if copies is None else copies
            load = load._replace(copies=copies[:MOST_COPIES], damage=need.loaded.file.damage)
        elif obstacle := process.obstacle(need.name, need.by):
            load = load._replace(forbidden=obstacle.path)
        if need.loaded is None or load.damage:
            load = load._replace(elsewhere=self._off_path_copies(process, need.name))
        if not named:
            return load
        for path in [*(copy.path for copy in load.copies), *load.elsewhere]:
            self.identities.of(path, named[0], may_load=may_load and path == load.path and need.use == "required")
        # If a framework's wheel has lost the file, the loader may go on to the system's copy, and hide the loss.
        may_be_lost = not load.copies or (may_load and not self._from_a_wheel(load.path, named[0]))
        if may_be_lost and (loss := self._loss_of(need.name)):
            load = load._replace(lost_from=loss.wheel, lost_with_headers=loss.with_headers)
        return load

    def comes_with_the_driver(self, name: str) -> bool:
        if name.lower().startswith(_OF_THE_DRIVER):
            return True
        # On a Jetson, the container runtime mounts these into an image as it starts.
        return name.startswith(_OF_JETPACK) and not self.context.machine.live

    def _may_be_out_of_sight(self, process: Process, need: Need) -> bool:
        """Whether a library that we did not find may lie where only we could not look. That place is reported."""
        obstacle = process.obstacle(need.name, need.by) if need.loaded is None else None
        return obstacle is not None and not self.context.machine.stops_its_programs(obstacle)

    def _is_worth_recording(self, need: Need, whole_system: bool) -> bool:
        is_nvidias = self.context.matrices.library_named(need.name) is not None
        if need.loaded is None:
            return need.use == "required" and (is_nvidias or whole_system)
        if is_nvidias or (need.use == "required" and need.loaded.file.damage):
            return True
        # A fix that drops an entry from a variable must know of everything that comes from there.
        return need.loaded.how.via in (search.LD_LIBRARY_PATH, search.PATH)

    def complete(
        self,
        consumer: Consumer,
        process: Process,
        before: Process | None = None,
        also: dict[str, gaps.Chooser] | None = None,
    ) -> Consumer:
        """Adds what `process` has loaded since it was `before`."""
        context = self.context
        modelled = cudnn_parts.load_parts(context, self.identities, process)
        files = [loaded for real, loaded in process.loaded.items() if not before or real not in before.loaded]
        found = gaps.find(context, process, files, also or {})
        providers = {gap.provider for gap in found}
        # A root without a C library is a partial tree, in which other missing system libraries are no fault.
        whole_system = context.machine.windows or bool(next(process.matches("libc.so.6", None), None))
        loads = []
        for key, need in process.needs.items():
            if self.comes_with_the_driver(need.name) or self._may_be_out_of_sight(process, need):
                continue
            real = need.loaded.file.real if need.loaded else ""
            is_new = not before or before.needs.get(key) is not need
            if real in providers or (is_new and self._is_worth_recording(need, whole_system)):
                loads.append(self.load_of(process, need, may_load=consumer.kind in ("framework", "package")))
        bound = {need.loaded.file.real for need in process.needs.values() if need.loaded}
        loads += self._unbound(process, (loaded for loaded in files if loaded.file.real not in bound))
        consumer = consumer._replace(
            loads=Known(tuple(loads), "the loader's search"),
            gaps=found,
            needs_glibc=musl.file_for_glibc(process, files),
        )
        return self._with_libcuda(consumer._replace(modelled=consumer.modelled and modelled), process)

    def _unbound(self, process: Process, files: Iterable[Loaded]) -> list[Load]:
        """Files that were opened by path: preloads that nothing then needed, and damaged ones."""
        loads = []
        for loaded in files:
            name = process.own_name(loaded) or file_name(loaded.how.path)
            if loaded.file.damage or (self.context.matrices.library_named(name) and loaded is not process.main):
                need = Need(name, by=None, loaded=loaded, use="required" if loaded.file.damage else "unused")
                copy = loaded.how._replace(path=loaded.file.real)
                loads.append(self.load_of(process, need, may_load=False, copies=(copy,)))
        return loads

    def _with_libcuda(self, consumer: Consumer, process: Process) -> Consumer:
        """An RPATH into the stubs or cuda-compat gives one program another libcuda than the rest."""
        name = driver_files.LIBCUDA["linux"]
        need = process.needs.get(name)
        if need is None:
            runtime = next((need.loaded for key, need in process.needs.items() if key.startswith("libcudart.so")), None)
            need = Need(name, by=runtime or process.main, loaded=None)
        copies = process.copies(need) if not self.context.machine.windows else ()
        if copies and copies[0].via in search.LINKED_IN:
            return consumer._replace(libcuda=tuple(driver_files.describe(self.context, copy) for copy in copies))
        return consumer
