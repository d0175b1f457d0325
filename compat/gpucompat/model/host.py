"""The machine: its OS, driver, GPUs, toolkits and compilers."""

from typing import Literal

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.record import NamedTuple
from gpucompat.model.status import SUCCESS
from gpucompat.model.version import Version

System = Literal["linux", "windows", "macos"]
Variant = Literal["wsl1", "wsl2", "jetson"]
Family = Literal["ubuntu", "debian", "rhel", "fedora", "suse", "arch"]
# "nvidia" and "amd" are GPUs.
PciKind = Literal["nvidia", "amd", "nvswitch"]
DriverFileKind = Literal["driver", "stub", "compat", "wsl"]
AnswerOutcome = Literal["returned", "hung", "crashed", "unloadable"]
ComputeMode = Literal["default", "exclusive", "prohibited"]
DriverModel = Literal["WDDM", "TCC", "MCDM"]
Remap = Literal["none", "pending", "failed"]
Throttle = Literal["power cap", "hardware slowdown", "heat", "overheating", "power brake"]
# What the driver asks for before the GPU is used again. To drain is to end the jobs that reach it from other GPUs.
Recovery = Literal["none", "reset", "reboot", "drain", "drain and reset", "recover IMEX"]
Fabric = Literal["ready", "not-started", "in-progress", "failed"]
# "default" is /usr/local/cuda or /opt/cuda, and "folder" any other usual place.
FoundBy = Literal["PATH", "CUDA_HOME", "CUDA_PATH", "conda", "default", "folder", "wheel"]
CompilerFamily = Literal["gcc", "clang", "msvc"]

# Variables by which a build system chooses its compilers, and those that add flags to every call of nvcc.
BUILD_VARIABLES = ("CUDAHOSTCXX", "CXX", "CC")
NVCC_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


class DeviceNode(NamedTuple):
    path: str
    usable: bool
    mode: str = ""
    group: str = ""


class PciDevice(NamedTuple):
    kind: PciKind
    device: str
    address: str = ""
    driver: str = ""


class Host(NamedTuple):
    os: Fact[System] = UNSEEN
    variant: Fact[Variant] = UNSEEN  # absent on an ordinary machine
    distribution: Fact[str] = UNSEEN
    family: Fact[Family] = UNSEEN
    kernel: Fact[str] = UNSEEN
    machine: Fact[str] = UNSEEN  # x86_64, aarch64
    cpu: Fact[str] = UNSEEN
    board: Fact[str] = UNSEEN
    glibc: Fact[Version] = UNSEEN
    l4t: Fact[Version] = UNSEEN
    container: Fact[str] = UNSEEN
    variables: Fact[dict[str, str]] = UNSEEN
    nodes: Fact[tuple[DeviceNode, ...]] = UNSEEN
    pci: Fact[tuple[PciDevice, ...]] = UNSEEN
    nouveau: Fact[bool] = UNSEEN
    secure_boot: Fact[bool] = UNSEEN
    module_kernels: Fact[tuple[str, ...]] = UNSEEN  # kernels that have an nvidia module on disk
    set_in: dict[str, tuple[str, ...]] = {}  # variable: the "file:line" of each profile that sets it
    shell: str = "sh"
    conda: str = ""  # conda, mamba or micromamba, if one is installed
    superuser: bool = False
    name: str = ""
    user: str = ""
    home: str = ""

    def variable(self, name: str) -> str | None:
        return (self.variables.get() or {}).get(name)


class DriverFile(NamedTuple):
    """A copy of libcuda or NVML, and why the loader comes to it."""

    path: str
    kind: DriverFileKind = "driver"
    version: Fact[Version] = UNSEEN
    via: str = ""
    entry: str = ""
    branches: tuple[int, ...] = ()  # kernel modules that it accepts as a forward-compatibility library


class Answer(NamedTuple):
    """How cuInit or nvmlInit ended."""

    outcome: AnswerOutcome
    code: int = 0
    detail: str = ""

    def returned(self, *codes: int) -> bool:
        return self.outcome == "returned" and self.code in codes

    def __str__(self) -> str:
        return f"returned {self.code}" if self.outcome == "returned" else f"{self.outcome} ({self.detail})"


class Driver(NamedTuple):
    version: Fact[Version] = UNSEEN  # as nvidia-smi shows it
    module: Fact[Version] = UNSEEN
    ceiling: Fact[Version] = UNSEEN  # the newest CUDA that it fully supports
    libcuda: Fact[tuple[DriverFile, ...]] = UNSEEN  # in the loader's order: the first one wins
    nvml: Fact[tuple[DriverFile, ...]] = UNSEEN
    cuda_init: Fact[Answer] = UNSEEN
    nvml_init: Fact[Answer] = UNSEEN
    cuda_devices: Fact[int] = UNSEEN
    compat: tuple[DriverFile, ...] = ()  # cuda-compat packages on disk, on the path or not
    assumed: bool = False  # named by the user, not observed
    awaits_attestation: Fact[bool] = UNSEEN  # confidential computing is on, and the GPUs are not set ready

    def winner(self) -> DriverFile | None:
        copies = self.libcuda.get()
        return copies[0] if copies else None

    def cuda_said(self, *codes: int) -> bool:
        answer = self.cuda_init.get()
        return answer is not None and answer.returned(*codes)

    def nvml_said(self, *codes: int) -> bool:
        answer = self.nvml_init.get()
        return answer is not None and answer.returned(*codes)

    def works(self) -> bool:
        return self.cuda_said(SUCCESS)

    def nvml_works(self) -> bool:
        return self.nvml_said(SUCCESS)


class Gpu(NamedTuple):
    name: Fact[str] = UNSEEN
    capability: Fact[Version] = UNSEEN
    memory_mib: Fact[int] = UNSEEN
    free_mib: Fact[int] = UNSEEN
    mig_instances: Fact[int] = UNSEEN  # absent when MIG is off
    compute_mode: Fact[ComputeMode] = UNSEEN
    driver_model: Fact[DriverModel] = UNSEEN
    ecc_errors: Fact[int] = UNSEEN  # uncorrectable, since the driver loaded
    remap: Fact[Remap] = UNSEEN
    pcie_generation: Fact[int] = UNSEEN
    pcie_width: Fact[int] = UNSEEN
    pcie_max_width: Fact[int] = UNSEEN
    throttle: Fact[tuple[Throttle, ...]] = UNSEEN
    fabric: Fact[Fabric] = UNSEEN
    lost: bool = False
    hidden: bool = False  # NVML lists it and CUDA does not
    address: str = ""
    uuid: str = ""
    refusal: int | None = None  # the error with which NVML answers for it, if that is a fault and it is not lost
    recovery: Fact[Recovery] = UNSEEN
    shares_memory: bool = False  # it has none of its own, and `memory_mib` is the system's

    def label(self) -> str:
        return self.name.otherwise("an NVIDIA GPU")


class CompilerLimits(NamedTuple):
    gcc_max: int | None = None
    clang_max: Version | None = None
    msvc_min: int | None = None
    msvc_max: int | None = None


class Toolkit(NamedTuple):
    root: str
    version: Fact[Version] = UNSEEN
    nvcc: Fact[str] = UNSEEN
    limits: Fact[CompilerLimits] = UNSEEN
    found_by: tuple[FoundBy, ...] = ()
    active: bool = False


class Compiler(NamedTuple):
    path: str
    chosen_by: str  # how nvcc or a build comes to it; "" for one that is only installed
    for_nvcc: bool = False  # nvcc calls it when given no -ccbin
    family: Fact[CompilerFamily] = UNSEEN
    version: Fact[Version] = UNSEEN
    selector: str = ""  # the variable by which this nvcc can be given another compiler
