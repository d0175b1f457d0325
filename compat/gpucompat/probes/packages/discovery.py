"""Finds every distribution that uses CUDA by what its files say, and works out what it will load."""

from gpucompat.model.consumer import Consumer
from gpucompat.model.paths import file_name
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import entries
from gpucompat.probes.packages.inventory import Inventory
from gpucompat.probes.packages.reading import Reading
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment


class Discovery:
    def __init__(self, recorder: Recorder, environment: Environment, frameworks: list[Consumer]) -> None:
        self._recorder = recorder
        self._environment = environment
        self._frameworks = frameworks
        self._inventory = Inventory(recorder.context, environment, frameworks)
        self.distributions = [one for one in self._inventory.paths if not self._inventory.is_judged_elsewhere(one)]

    def _reading(self, distribution: Distribution) -> Reading:
        return Reading(self._recorder, self._environment, self._inventory, distribution, frameworks=self._frameworks)

    def observe(self, distribution: Distribution) -> Consumer | None:
        """None if it has nothing to do with CUDA."""
        descriptor = self._recorder.context.matrices.descriptor(distribution.name)
        if descriptor.role == "package" and descriptor.kernels == "at-run-time" and not descriptor.gpu_library:
            return self._reading(distribution).without_files("cuda")
        groups = entries.candidates(self._inventory, distribution, descriptor)
        if groups:
            return self._reading(distribution).of_package(groups)
        if descriptor.role != "package":
            return None
        if descriptor.kernels == "mostly-at-run-time":
            return self._reading(distribution).without_files("cuda")
        return self._reading(distribution).without_files(self._other_backend(distribution))

    def _other_backend(self, distribution: Distribution) -> str:
        needed = [name for native in self._inventory.natives(distribution) for name in native.needed]
        return "rocm" if any(name.startswith("libamdhip") for name in needed) else "cpu"

    def judge_file(self, path: str) -> Consumer | None:
        """A library that the user names, as its package or its framework loads it. None if it has neither."""
        inventory, files = self._inventory, self._recorder.context.files
        real = files.real(path)
        native = inventory.native(real)
        listed = next((one for one in inventory.named(file_name(path)) if files.real(one) == real), None)
        if native is None:
            return None
        if listed:
            return self._reading(inventory.owners[listed]).of_file(native._replace(path=listed))
        if inventory.framework_linked(native.needed) in self._recorder.processes:
            return self._reading(Distribution(name=file_name(path), version="", site="", info="")).of_file(native)
        return None
