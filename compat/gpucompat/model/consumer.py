"""Programs that use CUDA: what each was built for, and the files that it will load."""

from typing import Literal

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.gpu_code import CodeGroup
from gpucompat.model.host import DriverFile
from gpucompat.model.project import Managed
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

Installer = Literal["pip", "uv"]
OwnerKind = Literal["wheel", "conda", "toolkit"]
# "unused" is a preload that nothing binds to.
Use = Literal["required", "optional", "unused"]
GapKind = Literal["symbol", "version", "string-abi"]
# An extension links a framework. A package is any other Python distribution that uses CUDA.
ConsumerKind = Literal["framework", "extension", "package", "binary", "toolkit", "wheels"]
Linkage = Literal["static", "shared"]
ToolKind = Literal["c-compiler", "python-headers", "ptxas", "nvcc", "nvvm"]
Setting = Literal["PYTHONPATH", "user site", "sys.path"]
TrialOutcome = Literal["ok", "failed", "wrong", "crashed", "hung", "busy", "skipped"]

# Of a Python that is in no environment.
SYSTEM_PREFIXES = ("/usr", "/usr/local")
# The subject of the trials that use the driver and NVIDIA's libraries directly.
CUDA_ITSELF = "CUDA"


class HiddenCopy(NamedTuple):
    """A distribution of the environment that another copy, earlier on sys.path, is imported in place of."""

    name: str
    release: str
    site: str
    winner_site: str
    setting: Setting  # what puts the winner's folder first
    entry: str = ""  # of PYTHONPATH, as it is written there


class Unmet(NamedTuple):
    """A package asks for another release of a consumer than the installed one."""

    package: str
    name: str
    specifier: str


class Dependency(NamedTuple):
    """A package that a project's own file asks for, and where in the file."""

    name: str
    group: str = ""  # "extra:NAME" or "group:NAME", which to pixi are features; "" for the main list
    member: str = ""  # of a uv workspace
    marker: str = ""
    platform: str = ""  # pixi's target
    by_conda: bool = False


class Manifest(NamedTuple):
    """What a fix must know to edit the project of a managed environment."""

    file: str
    dependencies: tuple[Dependency, ...] = ()  # of the main list, and of the parts that are installed
    parts: tuple[str, ...] = ()  # the extras and groups that are installed
    environment: str = ""  # pixi's
    place_for_new: Dependency = Dependency("")
    own_names: tuple[str, ...] = ()  # of the project and the members of its workspace
    unlocked: tuple[str, ...] = ()  # installed by hand: the lock lacks them
    required_by: dict[str, tuple[str, ...]] = {}  # of frameworks, and of wheels that are named for a CUDA


class Python(NamedTuple):
    executable: str = ""
    version: Fact[Version] = UNSEEN
    prefix: str = ""
    installer: Installer = "pip"
    conda: str = ""  # the program that manages this environment, if it is conda's
    packages: Fact[dict[str, str]] = UNSEEN
    conda_packages: dict[str, str] = {}
    complete: bool = True  # False for a pasted list, which may leave packages out
    site: str = ""  # where its installer puts packages
    # Of the consumers and of all that lead to one: which of these each requires, and those that pip was asked for.
    requires: dict[str, tuple[str, ...]] = {}
    requested: tuple[str, ...] = ()
    hidden: tuple[HiddenCopy, ...] = ()
    unmet: tuple[Unmet, ...] = ()
    managed: Managed | None = None
    manifest: Manifest | None = None
    externally_managed: bool = False  # pip refuses to change it

    def release(self, name: str) -> str | None:
        return (self.packages.get() or {}).get(name)


class Owner(NamedTuple):
    """What wrote a file."""

    kind: OwnerKind
    name: str
    version: str = ""
    cuda_major: int | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class Library(NamedTuple):
    """The true identity of one file."""

    path: str
    name: str  # in the catalogue: cudart, cublasLt, cudnn_graph
    version: Fact[Version] = UNSEEN
    cuda_major: Fact[int] = UNSEEN
    owner: Owner | None = None
    displaced: tuple[Owner, ...] = ()  # wheels that also list this path, and whose file is gone
    size: int = 0


class Copy(NamedTuple):
    """A file that answers a need, and the step of the search that comes to it."""

    path: str
    via: str = ""  # see model/search.py
    entry: str = ""  # of a variable or a search path, as it is written there


class Load(NamedTuple):
    """One need of a consumer. The first copy wins and hides the rest."""

    soname: str
    needed_by: str = ""
    name: str = ""  # in the catalogue, or "" for a library that is not NVIDIA's
    copies: tuple[Copy, ...] = ()
    use: Use = "required"
    damage: str = ""  # why the winner can't be loaded
    elsewhere: tuple[str, ...] = ()  # when there is no copy: files of this name that lie off the path
    lost_from: Owner | None = None  # the installed wheel that lists such a file, which is gone
    lost_with_headers: bool = False
    weak: bool = False  # the program may never ask for it: it is only named in a file, or a side module needs it
    found_after: str = ""  # when there is no copy: a framework that loads one, if it is imported first
    forbidden: str = ""  # when there is no copy: a file or folder in the search that this user may not read

    @property
    def path(self) -> str:
        return self.copies[0].path if self.copies else ""


class Gap(NamedTuple):
    """Something that a loaded file needs and no loaded file gives."""

    kind: GapKind
    needed_by: str
    names: tuple[str, ...]
    total: int = 1
    provider: str = ""  # the file that should have given it
    cured_by: tuple[str, ...] = ()  # hidden copies of the provider that do


class Choice(NamedTuple):
    """A package ships one library for each release of a partner, and picks one. This is kept where that may fail."""

    partner: str  # "CUDA", or a framework
    offered: tuple[Version, ...]
    wanted: Version
    fits: bool  # one of them is for `wanted`
    variable: str = ""  # it is set, and makes the package pick the one for `wanted`
    fits_without_variable: bool = False
    is_for_a_part: bool = False  # the package has other compiled files, which load whatever it picks here


class LostFile(NamedTuple):
    """A compiled file that a wheel installed, and that is no longer whole."""

    path: str
    damage: str
    wheel: Owner


class Tool(NamedTuple):
    """A program or file with which a package compiles code as it runs."""

    kind: ToolKind
    path: Fact[str] = UNSEEN  # where the package's own search ends
    version: Fact[Version] = UNSEEN  # of the CUDA that it belongs to
    variable: str = ""  # through which the package can be given another
    oldest_gpu: Version | None = None  # it is used only from this capability on
    elsewhere: str = ""  # when there is none: one that is installed, in a folder that is not searched
    same_cuda_major: bool = False  # it must be of the CUDA major of the framework


class Consumer(NamedTuple):
    name: str
    kind: ConsumerKind
    path: str = ""
    package: str = ""  # the distribution that holds it
    release: Fact[str] = UNSEEN
    backend: Fact[str] = UNSEEN  # "cuda", "cpu", or the name of any other accelerator's build
    cuda: Fact[Version] = UNSEEN
    cudnn: Fact[Version] = UNSEEN  # that it was compiled against
    code: Fact[tuple[CodeGroup, ...]] = UNSEEN
    ptx: Fact[Version] = UNSEEN  # the PTX ISA version
    loads: Fact[tuple[Load, ...]] = UNSEEN
    gaps: tuple[Gap, ...] = ()
    libcuda: tuple[DriverFile, ...] = ()  # only where its own search path finds another than the host's
    modelled: bool = True  # False: newer than our data on what it loads for itself
    initialises: Fact[bool] = UNSEEN  # it was seen to start CUDA, or to fail to
    cudart: Fact[Linkage] = UNSEEN
    compiler: Fact[str] = UNSEEN
    cxx11_abi: Fact[bool] = UNSEEN
    framework: str = ""  # of an extension or a plugin
    requires: dict[str, str] = {}  # its pins on its framework and on NVIDIA's wheels
    rivals: tuple[str, ...] = ()  # other distributions that write the same files
    links: tuple[str, ...] = ()  # other distributions whose libraries it links
    choice: Choice | None = None
    tools: tuple[Tool, ...] = ()
    for_numpy_1: str = ""  # a file of it that is built against NumPy 1, where NumPy 2 is installed
    compiles_to_ptx: bool = False  # with NVRTC, as it runs, and it leaves the rest to the driver
    has_a_cuda_build: bool = False  # this one is without CUDA, and shows that there is another
    cuda_extras: tuple[str, ...] = ()  # that would install that build
    only_libraries: bool = False  # it has nothing to import or run, and serves other packages
    lost: tuple[LostFile, ...] = ()  # of those that it would load
    needs_glibc: str = ""  # a file of it that is built for glibc, where the C library is musl

    def label(self) -> str:
        release = self.release.get()
        return f"{self.name} {release}" if release else self.name

    def uses_cuda(self) -> bool:
        return self.backend.get() == "cuda"

    @property
    def is_python(self) -> bool:
        return self.kind in ("framework", "extension", "package")

    def can_be_judged(self) -> bool:
        """A package that merely knows the driver's name gives no rule anything to hold against a machine."""
        if self.kind != "package":
            return self.backend.get() in ("cuda", None)
        return bool(self.cuda.get() or self.code.get() or self.all_loads() or self.tools or self.choice)

    def all_loads(self) -> tuple[Load, ...]:
        return self.loads.get() or ()

    def cuda_major(self) -> int | None:
        cuda = self.cuda.get()
        return cuda.major if cuda else None


class Trial(NamedTuple):
    """One step of real work, under --deep."""

    subject: str  # a consumer, or CUDA_ITSELF
    step: str
    outcome: TrialOutcome
    detail: str = ""
    gpu: int | None = None
    gpu_name: str = ""
