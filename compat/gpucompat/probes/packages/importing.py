"""Plays the import of a package for which no table says what it loads.

Its compiled files load after the packages that it depends on, so what those have loaded counts. Its Python may also
load libraries by their paths first. Where its source shows code for that, we take it that this code does its job.
"""

import re
from functools import cached_property

from gpucompat.matrix.rows import Step
from gpucompat.model.consumer import Consumer
from gpucompat.model.version import Version
from gpucompat.probes.loader.process import Loaded, Process
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.native.sonames import is_nvidias
from gpucompat.probes.packages.inventory import Inventory
from gpucompat.probes.packages.natives import Native
from gpucompat.probes.packages.site import Site
from gpucompat.probes.packages.startup import Startup
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.python.interpreter import started_interpreter

_PATHFINDER = "cuda-pathfinder"
_LOADS_LIBRARIES = r"CDLL|LoadLibrary|load_library|load_nvidia_dynamic_lib|add_dll_directory"
# Code that runs as a package is imported lies near its top, so this much of its source is read, from the top down.
_MOST_SOURCES = 60
_LONGEST_SOURCE = 1 << 16
_MOST_SOURCES_OF_LIBRARIES = 4


class Import:
    """The import of one distribution."""

    def __init__(
        self, recorder: Recorder, environment: Environment, inventory: Inventory, distribution: Distribution
    ) -> None:
        self._recorder = recorder
        self._context = recorder.context
        self._environment = environment
        self._inventory = inventory
        self._distribution = distribution
        self._descriptor = recorder.context.matrices.descriptor(distribution.name)
        self._sources: dict[Distribution, str] = {}

    def framework_before(self, frameworks: list[Consumer], linked: str | None) -> Consumer | None:
        """The framework that is imported before its compiled files load."""
        imported = [one for one in frameworks if one.name in self._recorder.processes]
        required = self._environment.graph.always_required_by(self._distribution.name)
        for framework in imported:
            if framework.name == linked or framework.name in self._descriptor.imports_first:
                return framework
        # The other frameworks load their libraries only when they first compute.
        eager = [one for one in imported if self._context.matrices.descriptor(one.name).extensions.libraries]
        return next((one for one in eager if one.package in required), None)

    def start(self, framework: Consumer | None, sample: Native) -> Process:
        if framework:
            return self._recorder.processes[framework.name]
        return started_interpreter(self._context, self._environment, sample=sample.path)

    def open(self, before: Process, native: Native) -> Process:
        """A process that has also loaded this file, and whatever the package loads for it."""
        prepared = before.fork()
        if _PATHFINDER in self._environment.graph.always_required_by(self._distribution.name):
            prepared = self._with_pathfinder(prepared, native)
        while True:
            process = prepared.fork()
            process.open(native.path, "its package")
            missing = [process.needs[key].name for key in sorted(process.missing() - before.missing())]
            supplies = [path for name in missing if not prepared.holder(name) and (path := self._supply(name))]
            loaded_so_far = len(prepared.loaded)
            for path in supplies:
                prepared.open(path, f"{self._distribution.name}'s own import", use="unused")
            if len(prepared.loaded) == loaded_so_far:
                return process

    def request(self, process: Process, name: str, by: Loaded) -> None:
        """A library that a file opens by name."""
        if not process.holder(name) and not next(process.matches(name, by), None) and (path := self._supply(name)):
            process.open(path, f"{self._distribution.name}'s own import", use="unused")
        process.request(name, by)

    def _with_pathfinder(self, process: Process, native: Native) -> Process:
        matrices = self._context.matrices
        site = Site(self._context, self._environment, self._descriptor, self._distribution.site)
        for needed in dict.fromkeys(name for one in self._inventory.closure(native) for name in one.needed):
            named = matrices.library_named(needed)
            majors = matrices.cuda_majors_of_soname(named[0].name, named[1]) if named else set()
            if named and len(majors) == 1:
                startup = Startup(site, Consumer(self._distribution.name, "package"), Version.of(*majors))
                process = startup.play(process, (Step("find", libraries=(named[0].name,)),))
        return process

    @cached_property
    def _dependencies(self) -> list[str]:
        return [self._distribution.name, *self._environment.graph.may_use(self._distribution.name)]

    def is_of_a_dependency(self, path: str) -> bool:
        owner = self._inventory.owners.get(path)
        return owner is not None and owner.name in self._dependencies

    def _supply(self, name: str) -> str | None:
        """An installed file of this name that Python code is going to load by its path."""
        for path in self._inventory.named(name):
            if not self._context.files.is_file(path):
                continue
            owner, own_source = self._inventory.owners[path], self._source(self._distribution)
            # A package of bare libraries leaves that to the one that loads it.
            loads_by_path = re.search(_LOADS_LIBRARIES, own_source) is not None or self.only_libraries
            if self.is_of_a_dependency(path) and (loads_by_path or self._loads_its_own(owner)):
                return path
            # It need not require the wheels or packages that it is ready to use.
            top = path.removeprefix(f"{owner.site}/").partition("/")[0]
            if (
                loads_by_path
                and is_nvidias(name)
                and re.search(rf"""['"]{re.escape(top)}\b|import {top}\b""", own_source)
            ):
                return path
            if self.imports(top) and self._loads_its_own(owner):
                return path
        return None

    @cached_property
    def only_libraries(self) -> bool:
        """Whether it is there for another package to load, with no more Python than makes its folder a package."""
        distribution = self._distribution
        if self._descriptor.role == "package" or not self._inventory.paths.get(distribution):
            return False
        if not distribution.info or self._has_modules(distribution):
            return False
        if len(self._environment.packages.paths(distribution, ".py,")) > _MOST_SOURCES_OF_LIBRARIES:
            return False
        return self._environment.graph.is_listed_by_another(distribution.name)

    def runs_nvcc(self) -> bool:
        return (
            re.search(r"""nvcc ?= ?['"]nvcc['"]|[\[(]['"]nvcc['"], ?['"]-""", self._source(self._distribution))
            is not None
        )

    def _has_modules(self, distribution: Distribution) -> bool:
        return any(native.is_module for native in self._inventory.natives(distribution))

    def _loads_its_own(self, distribution: Distribution) -> bool:
        """Whether importing it loads the libraries that it ships, by its code or as needs of its modules."""
        return self._has_modules(distribution) or re.search(_LOADS_LIBRARIES, self._source(distribution)) is not None

    def imports(self, module: str, always: bool = False) -> bool:
        """Whether its source imports this module, though its metadata may not say so. `always`: on no condition."""
        if always and self._descriptor.role == "package":
            return module in self._descriptor.imports_first
        pattern = rf"^{'' if always else ' *'}(?:import|from) {re.escape(module)}\b"
        return re.search(pattern, self._source(self._distribution), re.M) is not None

    def _source(self, distribution: Distribution) -> str:
        if distribution not in self._sources:
            listed = self._environment.packages.paths(distribution, ".py,")
            listed.sort(key=lambda path: (path.count("/"), not path.endswith("__init__.py")))
            paths = [f"{distribution.site}/{path}" for path in listed[:_MOST_SOURCES]]
            paths = paths or self._context.files.glob(distribution.site, f"{self._descriptor.import_name}/*.py")
            self._sources[distribution] = "\n".join(self._context.files.text(path, _LONGEST_SOURCE) for path in paths)
        return self._sources[distribution]
