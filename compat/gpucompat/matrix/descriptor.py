"""What we know of one package. matrices/packages/README.md describes each field."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

from gpucompat.matrix.citation import Citation
from gpucompat.model.consumer import ToolKind
from gpucompat.model.host import FoundBy
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

Role = Literal["framework", "extension", "package", "program"]
Reader = Literal["", "torch", "tensorflow", "jax"]
Kernels = Literal["shipped", "for-each-gpu", "mostly-at-run-time", "at-run-time"]

_CUDA_IN_A_NAME = re.compile(r"([0-9]{2})x|([0-9]{1,2})([0-9])")
_LIBRARY_FILE = re.compile(r"(?:lib)?([\w-]{1,99})\.(?:so[.0-9]{0,40}|dll)")


class Flavour(NamedTuple):
    """One of the distributions that install a package."""

    name: str
    backend: str = ""

    @property
    def names_its_cuda(self) -> bool:
        return "{cuda}" in self.name

    def matches(self, distribution: str) -> bool:
        if self.names_its_cuda:
            return self.cuda_of(distribution) is not None
        return fnmatchcase(distribution, self.name) if "*" in self.name else distribution == self.name

    def cuda_of(self, distribution: str) -> Version | None:
        """NAME-cuda12x is for CUDA 12, and NAME-cuda118 for 11.8."""
        before, _, after = self.name.partition("{cuda}")
        if not (self.names_its_cuda and distribution.startswith(before) and distribution.endswith(after)):
            return None
        digits = _CUDA_IN_A_NAME.fullmatch(distribution.removeprefix(before).removesuffix(after))
        if digits is None:
            return None
        return Version(digits[1] or f"{digits[2]}.{digits[3]}")


class Assignment(NamedTuple):
    """A line such as `cuda = "12.4"`, in one of the package's files."""

    file: str
    variable: str


class StatedVersions(NamedTuple):
    release: Assignment | None = None
    cuda: Assignment | None = None
    cudnn: Assignment | None = None


class ExtensionMarks(NamedTuple):
    libraries: tuple[str, ...] = ()
    cuda_libraries: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()

    def is_library(self, file_name: str) -> bool:
        return _stem(file_name) in self.libraries

    def is_cuda_library(self, file_name: str) -> bool:
        return _stem(file_name) in self.cuda_libraries


class CudnnUse(NamedTuple):
    compared: bool = False
    waived_by: str = ""
    minor_in_builds: bool = False
    takes_newest: bool = False


class Plugins(NamedTuple):
    names: tuple[str, ...]
    match: str
    compared_from: Version = Version("0")

    def for_cuda(self, major: int) -> list[str]:
        return [name.replace("{major}", str(major)) for name in self.names]

    def includes(self, distribution: str) -> bool:
        """Whether this is one of the plugins, for any CUDA."""
        return any(fnmatchcase(distribution, name.replace("{major}", "[0-9][0-9]")) for name in self.names)


class Picking(NamedTuple):
    """The package picks one of its libraries by its framework's CUDA."""

    variable: str = ""


class ToolNeed(NamedTuple):
    kind: ToolKind
    variables: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    oldest_gpu: Version | None = None
    unless: tuple[str, ...] = ()
    install: str = ""
    same_cuda_major: bool = False
    builds_with_wheels: bool = False


class Advice(NamedTuple):
    preload: str = "Load NVIDIA's libraries from their wheels before you use it."
    after_installing_libraries: str = ""
    windows_cpu_reason: str = ""
    windows_cpu_fix: str = ""
    cpu_fix: str = ""
    gpu_use: str = ""


class Descriptor(NamedTuple):
    cite: Citation
    name: str
    role: Role
    order: int = 100
    aliases: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    module: str = ""

    marker: str = ""
    distributions: tuple[Flavour, ...] = ()
    shared_file: tuple[str, ...] = ()
    gpu_library: tuple[str, ...] = ()
    states: StatedVersions = StatedVersions()
    reader: Reader = ""
    file_prefix: str = ""
    library_folders: tuple[str, ...] = ()
    extensions: ExtensionMarks = ExtensionMarks()
    variables: tuple[str, ...] = ()
    deep_variables: dict[str, str] = {}
    numpy_library: tuple[str, ...] = ()
    imports_first: tuple[str, ...] = ()
    opens: tuple[str, ...] | None = None
    feature_libraries: tuple[str, ...] = ()
    picks: Picking | None = None
    tools: tuple[ToolNeed, ...] = ()

    kernels: Kernels = "shipped"
    tegra_exact_until: Version | None = None
    falls_back_to_cpu: bool = False
    takes_system_cuda: bool = False
    depends_on_wheels: bool = False
    searches_windows_path: bool = False
    toolkit_search: tuple[FoundBy, ...] = ()
    cudnn: CudnnUse = CudnnUse()
    plugins: Plugins | None = None
    compares_cuda: bool = False
    has_gpu_operators: bool = False
    gpu_is_optional: bool = False
    needs: tuple[str, ...] = ()
    shares_memory_for: str = ""
    advice: Advice = Advice()

    @property
    def import_name(self) -> str:
        return self.module or self.name.replace("-", "_")

    @property
    def conda_names(self) -> tuple[str, ...]:
        return self.conda or (self.name,)

    @property
    def all_variables(self) -> tuple[str, ...]:
        named = [*self.variables, self.cudnn.waived_by, self.picks.variable if self.picks else ""]
        named += [variable for tool in self.tools for variable in tool.variables]
        return tuple(filter(None, named))

    @property
    def has_a_wheel_for_each_cuda(self) -> bool:
        return any(flavour.names_its_cuda for flavour in self.distributions)

    def flavour(self, distribution: str) -> Flavour | None:
        """None for a distribution that does not install this package."""
        flavours = self.distributions or (Flavour(self.name),)
        return next((flavour for flavour in flavours if flavour.matches(distribution)), None)


@lru_cache(maxsize=1 << 12)
def undescribed(name: str) -> Descriptor:
    """Stands in for a package that has no descriptor, so that every question has its usual answer."""
    return Descriptor(cite=Citation(source="", grade="derived", checked=""), name=name, role="program")


@lru_cache(maxsize=1 << 12)
def _stem(file_name: str) -> str:
    match = _LIBRARY_FILE.fullmatch(file_name)
    return match[1] if match else ""
