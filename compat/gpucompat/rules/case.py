"""What a rule is given."""

from functools import cached_property

from gpucompat.matrix.descriptor import Descriptor, undescribed
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import SYSTEM_PREFIXES, Consumer, Library
from gpucompat.model.host import Gpu
from gpucompat.model.policy import Policy
from gpucompat.model.result import Severity
from gpucompat.model.snapshot import Snapshot
from gpucompat.rules.base import Outcome
from gpucompat.rules.demand import Demand, Demands


class Case:
    """One snapshot under judgement, with the views of it that several rules share."""

    def __init__(self, snapshot: Snapshot, matrices: Matrices, policy: Policy) -> None:
        self.snapshot = snapshot
        self.matrices = matrices
        self.policy = policy
        self.host = snapshot.host
        self.driver = snapshot.driver
        self.knowledge = snapshot.knowledge
        self.os = snapshot.host.os.otherwise("linux")
        self.variant = snapshot.host.variant.get()
        self.earlier: list[Outcome] = []

    def of(self, snapshot: Snapshot) -> "Case":
        """A new case for another snapshot, with the same tables and policy."""
        return Case(snapshot, self.matrices, self.policy)

    @property
    def is_wsl(self) -> bool:
        return self.variant in ("wsl1", "wsl2")

    @property
    def driver_os(self) -> str:
        """WSL runs on Windows' driver, and has its numbers."""
        return "windows" if self.is_wsl else self.os

    @property
    def in_container(self) -> bool:
        return bool(self.host.container.get())

    @cached_property
    def demands(self) -> Demands:
        return Demands(self.snapshot, self.matrices, self.policy.packages)

    def demand(self, consumer: Consumer) -> Demand:
        return self.demands.of(consumer)

    def gpu_is_optional(self, consumer: Consumer) -> bool:
        """Whether the user may well never run this on the GPU."""
        if self.snapshot.caller and consumer.name in self.snapshot.caller.unused:
            return True
        level = self.demand(consumer).level
        return level in ("likely", "optional") or (level != "named" and self.descriptor(consumer).gpu_is_optional)

    @cached_property
    def programs(self) -> list[Consumer]:
        """What the user evidently runs on the GPU. An extension counts as part of its framework."""
        users = [one for one in self.snapshot.consumers if one.uses_cuda()]
        packages = [one for one in users if one.kind == "package" and one.cuda.get() and not self.gpu_is_optional(one)]
        return [one for one in users if one.kind in ("framework", "binary")] + packages

    @cached_property
    def _libraries(self) -> dict[str, Library]:
        return {library.path: library for library in self.snapshot.libraries}

    def library(self, path: str) -> Library:
        return self._libraries.get(path) or Library(path, "")

    def descriptor(self, consumer: Consumer) -> Descriptor:
        """A file that the user names is not a package, whatever it is called."""
        if consumer.is_python:
            return self.matrices.descriptor(consumer.name)
        return undescribed(consumer.name)

    def gpus(self) -> list[Gpu]:
        """Those that CUDA sees. A rule that calls this does not apply without GPUs."""
        return [gpu for gpu in self.snapshot.gpus.need() if not gpu.hidden]

    def device_evident(self) -> bool:
        on_bus = any(device.kind == "nvidia" for device in self.host.pci.get() or ())
        return on_bus or bool(self.snapshot.gpus.get())

    def gpu_container(self) -> bool:
        # CDI sets NVIDIA_VISIBLE_DEVICES to "void" in the containers that it gives a GPU, and says where libcuda is.
        by_cdi = self.host.variable("NVIDIA_CTK_LIBCUDA_DIR") is not None
        return self.in_container and (by_cdi or self.host.variable("NVIDIA_VISIBLE_DEVICES") not in (None, "void"))

    def expects_gpu(self) -> bool:
        """Whether running on the CPU would be a failure here."""
        named = self.driver.assumed and self.driver.version.get() is not None
        told = self.policy.gate or named or bool(self.policy.packages)
        return told or self.device_evident() or self.gpu_container() or self.driver.works()

    def can_do_without(self, consumer: Consumer) -> bool:
        """Whether this is a package that works without its compiled parts."""
        is_listed = consumer.kind == "extension" and consumer.package in self.matrices.optional_kernels
        return is_listed and self.demand(consumer).level != "named"

    def _is_what_the_user_runs(self, consumer: Consumer) -> bool:
        if consumer.kind != "package":
            return consumer.kind == "wheels"
        python = self.snapshot.python.get()
        # The system's Python has many packages that have nothing to do with why we are asked.
        in_environment = python is not None and python.prefix not in SYSTEM_PREFIXES
        return in_environment and not self.gpu_is_optional(consumer)

    def weight(self, consumer: Consumer) -> Severity:
        """The severity of a misfit. A toolkit or stray wheels that no program here uses do no harm."""
        if consumer.kind == "toolkit" and not self.snapshot.building:
            asked = [one for one in self.programs if self.demand(one).level in ("named", "asked")]
            if any(tool.kind == "nvcc" for one in asked for tool in one.tools):
                return "warning"
            return (
                "note" if self.programs or any(map(self._is_what_the_user_runs, self.snapshot.consumers)) else "error"
            )
        if consumer.kind == "wheels" and self.programs:
            return "note"
        return "error"
