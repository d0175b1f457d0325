"""The rows of each table. Every row also has a source, a grade and the date it was checked."""

from typing import Any, Literal

from gpucompat.matrix.citation import Citation
from gpucompat.matrix.descriptor import Descriptor
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

Os = Literal["linux", "windows"]
GpuKind = Literal["data-centre", "workstation", "consumer", "jetson"]
Action = Literal["open", "preload", "dlopen", "find", "folder"]
# "cuda" is both the runtime and the driver.
Api = Literal["cuda", "cudnn", "curand", "cublas", "cusolver", "nccl", "nvml", "xid"]
About = Literal["", "library", "symbol", "old-string", "new-string"]

# When a step runs, if not always. The name of a package is a condition too: that it was imported first.
IF_NEXT_STEP_FAILS = "rescue"
IF_ASKED = "asked"
IF_CUDART_FROM_WHEEL = "cudart"

# Ranks of symptoms that mean more than their order. The first says that no GPU is seen, or that an empty program does
# not compile; the second marks lines that only follow another failure.
BLAMES_THE_SETUP_WITHOUT_SAYING_WHY = 3
AFTERMATH = 4

# The symptoms of failures that are told by their shape, with no message from a table.
ORDINARY = "program-failed"
GPU_FAILED = "gpu-call-failed"
IMPORT_FAILED = "import-failed"
COMPILE_FAILED = "compile-failed"
CRASHED = "crashed"
KILLED = "killed"
BUS_ERROR = "bus-error"
FOLLOWED = "aftermath"
COMPLAINT = "failure-told"
# What a symptom's `given` may hold beside requirements.
CIRCUMSTANCES = ("container", "windows", "wsl", "jetson", "two-sites", "cpu-build")
# What its `advice` may name beside the words that a message captures. docs/matrices.md says what each is.
ADVICE_VALUES = (
    "about", "driver", "driver_cuda", "nvcc", "gcc_max", "python", "capability", "sm", "first_cuda", "last_cuda",
    "framework", "framework_release", "framework_cuda", "framework_driver",
    "library_label", "library_major", "library_cuda", "wheel", "search_path",
)  # fmt: skip
PROJECT_FILES = ("wheels", "gpu-packages", "images")
MESSAGE_FILES = ("messages-nvidia", "messages-system", "messages-packages", "messages-general")


class Floor(NamedTuple):
    """The oldest driver for a CUDA series: "12" or "10.2"."""

    cite: Citation
    cuda: Version
    os: Os
    minimum: Version


class Branch(NamedTuple):
    cite: Citation
    branch: int
    cuda: Version
    oldest_capability: Version | None = None
    windows: tuple[int, ...] = ()
    long_term: bool = False

    def keeps(self, capability: Version) -> bool:
        """Whether it is known not to have dropped such a GPU."""
        return self.oldest_capability is not None and self.oldest_capability <= capability


class Compat(NamedTuple):
    cite: Citation
    cuda: Version
    branches: tuple[int, ...]


class Cuda(NamedTuple):
    cite: Citation
    cuda: Version
    ptx: Version
    targets: tuple[str, ...]


class Components(NamedTuple):
    cite: Citation
    cuda: Version
    versions: dict[str, Version]
    sonames: dict[str, str] = {}


class HostCompiler(NamedTuple):
    cite: Citation
    cuda: Version
    gcc_max: int
    clang_max: Version | None = None
    msvc_min: int | None = None
    msvc_max: int | None = None


class StlFloor(NamedTuple):
    cite: Citation
    msvc: int
    cuda: Version


class Cudnn(NamedTuple):
    cite: Citation
    cudnn: Version
    cuda: Version
    oldest_capability: Version | None = None


class GpuModel(NamedTuple):
    cite: Citation
    name: str
    capability: Version
    architecture: str
    kind: GpuKind
    pci: tuple[str, ...] = ()
    other_capabilities: tuple[Version, ...] = ()  # of other chips sold under this name
    other_pci: dict[str, Version] = {}  # the ids of such chips, each with its capability
    soc: str = ""
    first_branch: int | None = None  # that lists it, where that is later than its first CUDA's


class Build(NamedTuple):
    cite: Citation
    package: str
    release: Version
    series: Version  # the releases that the row stands for
    cuda: Version
    os: Os = "linux"
    cudnn: Version | None = None
    targets: tuple[str, ...] = ()
    python: str = ""
    default: bool = False  # what the package index gives for this release
    install: str = ""  # "" for a build that we don't offer
    index_url: str = ""  # where it is published, if it is not the default build or is wanted for Windows
    also_windows: bool = False
    companions: dict[str, str] = {}

    @property
    def with_extra(self) -> str:
        """Its distribution with the extra that brings NVIDIA's wheels, "NAME[cuda]"; "" if it needs none."""
        return self.install.partition("==")[0] if "[" in self.install else ""


class Wheel(NamedTuple):
    """What the package index gives for Linux on x86-64, as read from the files of these releases."""

    cite: Citation
    name: str  # of the distribution
    releases: tuple[str, ...]
    # cuda: it has GPU code or links CUDA. cpu: it is compiled without. plain: it has no compiled file that matters.
    # source: there is no wheel, so it is compiled where it is installed. unknown: its files did not tell.
    backend: Literal["cuda", "cpu", "plain", "source", "unknown"]
    cuda: Version | None = None  # only the major, where that is all that its files show
    cudas: tuple[Version, ...] = ()  # it ships a library for each of these, and picks its framework's
    needs: tuple[
        str, ...
    ] = ()  # the sonames of NVIDIA's libraries that it links or can't do without, and does not ship
    framework: str = ""  # whose libraries it links
    built_for: str = ""  # the release of that framework, where its files say
    targets: tuple[str, ...] = ()  # all that its main library has code for, if that was read whole
    requires: tuple[str, ...] = ()  # those of its requirements that bear on the GPU, with markers only for extras
    python: str = ""  # a specifier of the Pythons that it has wheels for
    glibc: Version | None = None  # the oldest that it has a wheel for


class GpuPackage(NamedTuple):
    """Distributions that use the GPU themselves. A project that has one is not passed unless that one was judged."""

    cite: Citation
    names: tuple[str, ...]
    # needs-nvcc: its install from source fails without nvcc, unless one of `waived_by` is set.
    # may-compile: without nvcc it builds for the CPU or compiles later. prebuilt: it comes as wheels.
    # optional: most people use it on the CPU. brings: it has no GPU code, and requires a package that has.
    kind: Literal["needs-nvcc", "may-compile", "prebuilt", "optional", "brings"]
    framework: str = ""  # that it is built against, or that it brings
    waived_by: tuple[str, ...] = ()
    oldest_capability: Version | None = None


class BaseImage(NamedTuple):
    cite: Citation
    repository: str  # as in FROM, without docker.io/ and library/
    tags: tuple[str, ...]  # with * for any text
    system: str = ""  # the id of a `system` row
    cuda: Version | None = None  # of the toolkit in it
    # base has only cudart, runtime adds the libraries, and devel adds nvcc and headers.
    flavour: Literal["", "base", "runtime", "devel"] = ""
    cudnn: Version | None = None  # outside any Python package
    demands: str = ""  # NVIDIA_REQUIRE_CUDA
    compiler: bool = False  # gcc is installed
    python: Version | None = None
    packages: tuple[str, ...] = ()  # "NAME==RELEASE" of its GPU packages, with the local label that shows their CUDA
    own_builds: bool = False  # those are its maker's builds, which our rows of published ones don't describe
    targets: tuple[str, ...] = ()  # of those builds


class SystemRelease(NamedTuple):
    """A release of a Linux distribution."""

    cite: Citation
    id: str  # such as ubuntu22.04
    glibc: Version | None = None  # None with musl
    gcc: Version | None = None  # its default
    python: Version | None = None  # its python3
    nvcc: Version | None = None  # of its own nvidia-cuda-toolkit package


class LibraryKind(NamedTuple):
    cite: Citation
    name: str  # libNAME.so, NAME64_*.dll
    label: str
    family: str = ""  # the library that it is a part of
    wheel: str = ""
    folder: str = ""  # under site-packages/nvidia
    conda: str = ""
    suffixed: bool = False  # its wheel ends in -cuNN from CUDA 13 too
    follows_cuda: bool = False  # from CUDA 11 its major is the toolkit's
    version_call: str = ""
    version_scale: int = 0  # of the major in that call's answer; 0 for the CUDA API's own encoding
    version_symbols: tuple[str, ...] = ()  # where its contents show the version
    symbols: str = ""  # prefix of its unversioned exports
    found_first: tuple[str, ...] = ()  # the libraries that cuda-pathfinder loads before this one
    auxiliary: bool = False  # programs that open it by name work without it


class Step(NamedTuple):
    action: Action
    files: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    when: str = ""
    stop_at_missing: bool = False
    native: bool = False  # on Windows: loaded by native code, which searches PATH

    @property
    def waits_for_the_user(self) -> bool:
        """Whether it runs only if the program asks for it, or imports another package first."""
        return self.when not in ("", IF_NEXT_STEP_FAILS, IF_CUDART_FROM_WHEEL)


class Loading(NamedTuple):
    cite: Citation
    package: str
    first: Version
    last: Version
    steps: tuple[Step, ...]
    os: Os = "linux"


class OptionalKernels(NamedTuple):
    """An extension that works without its compiled parts."""

    cite: Citation
    package: str


class JetPack(NamedTuple):
    cite: Citation
    l4t: Version
    jetpack: str
    cuda: Version
    cudnn: Version | None = None


class Status(NamedTuple):
    cite: Citation
    api: Api
    numbers: tuple[int, ...]
    symptom: str
    says: tuple[str, ...] = ()


class SymptomKind(NamedTuple):
    cite: Citation
    id: str
    message: str
    next: str
    commands: tuple[str, ...] = ()
    cause: str = ""  # "" if the line alone can't settle it
    candidates: tuple[str, ...] = ()
    rank: int = 0  # a higher one is a vaguer message, or one that follows other failures
    says: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    about: About = ""
    refines: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    refuted_by: str = ""
    naming: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()


class Message(NamedTuple):
    cite: Citation
    symptom: str
    says: tuple[str, ...]
    printed_by: str = ""  # "" for a wording that many programs share
    beside: tuple[str, ...] = ()  # the line must also have one of the choices of each
    unless: tuple[str, ...] = ()

    @property
    def is_wording(self) -> bool:
        return not self.printed_by


class Noise(NamedTuple):
    cite: Citation
    printed_by: str
    says: tuple[str, ...]
    why: str
    unless: tuple[str, ...] = ()


class Fault(NamedTuple):
    cite: Citation
    id: str
    affects: tuple[str, ...]
    message: str
    fix: str
    symptom: str = ""
    certain: bool = False  # it strikes every user of these versions


class Table(NamedTuple):
    row: Any
    key: tuple[str, ...]
    files: tuple[str, ...]  # of matrices/, without their suffix
    in_descriptors: bool = False  # the files of matrices/packages/ hold such rows too


TABLES = {
    "floor": Table(Floor, ("os", "cuda"), ("driver",)),
    "branch": Table(Branch, ("branch",), ("driver",)),
    "compat": Table(Compat, ("cuda",), ("driver",)),
    "cuda": Table(Cuda, ("cuda",), ("cuda",)),
    "components": Table(Components, ("cuda",), ("components",)),
    "compiler": Table(HostCompiler, ("cuda",), ("compilers",)),
    "stl": Table(StlFloor, ("msvc",), ("compilers",)),
    "cudnn": Table(Cudnn, ("cudnn", "cuda"), ("cudnn",)),
    "gpu": Table(GpuModel, ("name",), ("gpus",)),
    "package": Table(Descriptor, ("name",), (), in_descriptors=True),
    "build": Table(Build, ("package", "os", "release", "cuda"), (), in_descriptors=True),
    "wheel": Table(Wheel, ("name", "releases"), ("wheels",)),
    "gpu_package": Table(GpuPackage, ("names",), ("gpu-packages",)),
    "image": Table(BaseImage, ("repository", "tags"), ("images",)),
    "system": Table(SystemRelease, ("id",), ("images",)),
    "library": Table(LibraryKind, ("name",), ("libraries",)),
    "loading": Table(Loading, ("package", "os", "first"), ("loading",), in_descriptors=True),
    "optional": Table(OptionalKernels, ("package",), ("loading",), in_descriptors=True),
    "jetpack": Table(JetPack, ("l4t",), ("jetpack",)),
    "status": Table(Status, ("api", "numbers"), ("status",)),
    "symptom": Table(SymptomKind, ("id",), ("symptoms",)),
    "message": Table(Message, ("symptom", "printed_by", "says"), MESSAGE_FILES),
    "noise": Table(Noise, ("printed_by", "says"), MESSAGE_FILES),
    "fault": Table(Fault, ("id",), ("faults",), in_descriptors=True),
}
