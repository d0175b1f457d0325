"""Look-ups in the tables. None goes past the last row: what is not listed is Unknown."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Protocol, TypeVar

from gpucompat.matrix import rows
from gpucompat.matrix.citation import Citation
from gpucompat.matrix.descriptor import Descriptor, undescribed
from gpucompat.matrix.memo import remembered
from gpucompat.matrix.store import Store
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.gpu_code import parse_targets, sm_name
from gpucompat.model.version import Version

_LINUX_NAME = re.compile(r"lib([a-z_-]{1,60}?)(?:[-.][0-9a-f]{8})?(?:\.alt)?\.so(?:\.([0-9.]{1,40}))?")
_WINDOWS_NAME = re.compile(r"([a-z_-]{1,60}?)(?:64)?_([0-9]{1,4})(?:_[0-9]{1,2})?\.dll")
_WHEEL = re.compile(r"(nvidia-[a-z-]{1,60}?)(?:-cu([0-9]{2}))?")
# Windows' driver numbers run this far above their branch's: 537.13 is of 535.
WINDOWS_BRANCH_SPAN = 4


class _Cited(Protocol):
    @property
    def cite(self) -> Citation: ...


Row = TypeVar("Row", bound=_Cited)


def _first(found: Iterable[Row], what: str) -> Fact[Row]:
    for row in found:
        return Known(row, str(row.cite), row.cite.weak)
    return Unknown(f"the tables don't list {what}")


@lru_cache(maxsize=1 << 12)
def _split_name(file_name: str) -> re.Match[str] | None:
    lower = file_name.lower()
    return _LINUX_NAME.fullmatch(lower) or _WINDOWS_NAME.fullmatch(lower)


class Matrices:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.answers: dict[object, object] = {}  # of the look-ups that are `remembered`

    @remembered
    def driver_floor(self, cuda: Version, os: str) -> Fact[rows.Floor]:
        found = [row for row in self.store.rows("floor") if row.os == os and cuda.within(row.cuda)]
        if len(cuda.parts) == 1 and cuda.major >= 11:
            found = [row for row in found if len(row.cuda.parts) == 1]
        return _first(sorted(found, key=lambda row: -len(row.cuda.parts)), f"CUDA {cuda.cut()} on {os}")

    @cached_property
    def branches(self) -> list[rows.Branch]:
        return sorted(self.store.rows("branch"), key=lambda row: row.branch)

    @remembered
    def branch(self, driver: Version, os: str = "linux") -> Fact[rows.Branch]:
        found = [row for row in self.branches if row.branch == driver.major]
        if os == "windows":
            found += [row for row in self.branches if driver.major in row.windows]
            found += [row for row in reversed(self.branches) if 0 <= driver.major - row.branch <= WINDOWS_BRANCH_SPAN]
        return _first(found, f"driver {driver}")

    def compat(self, cuda: Version) -> Fact[rows.Compat]:
        return _first((row for row in self.store.rows("compat") if cuda.within(row.cuda)), f"cuda-compat {cuda}")

    @cached_property
    def releases(self) -> list[rows.Cuda]:
        return sorted(self.store.rows("cuda"), key=lambda row: row.cuda)

    @remembered
    def cuda(self, cuda: Version) -> Fact[rows.Cuda]:
        return _first((row for row in self.releases if cuda.within(row.cuda)), f"CUDA {cuda.cut()}")

    @remembered
    def oldest_capability(self, cuda: Version) -> Fact[Version]:
        release = self.cuda(cuda)
        if not isinstance(release, Known):
            return release
        oldest = min(target.capability for target in parse_targets(release.value.targets))
        return Known(oldest, release.origin, release.weak)

    @remembered
    def first_cuda_for(self, capability: Version) -> Fact[rows.Cuda]:
        """The first release whose compiler knows this generation."""
        generation = {f"sm_{capability.major}{minor}" for minor in range(capability.minor + 1)}
        return _first((row for row in self.releases if generation & set(row.targets)), f"capability {capability}")

    @remembered
    def first_cuda_that_targets(self, capability: Version) -> Version | None:
        """The first release whose compiler knows exactly this GPU, and not only its generation."""
        for row in self.releases:
            if any(target.capability == capability for target in parse_targets(row.targets)):
                return row.cuda
        return None

    @remembered
    def first_branch_for(self, capability: Version) -> Fact[rows.Branch]:
        """The first driver that is known to drive chips of exactly this capability. An earlier one may, too."""
        cuda = next((row.cuda for row in self.releases if sm_name(capability) in row.targets), None)
        listed = min((row.first_branch or 0 for row in self.gpus if row.capability == capability), default=0)
        found = (row for row in self.branches if cuda and row.cuda >= cuda and row.branch >= listed)
        return _first(found, f"capability {capability}")

    @remembered
    def cuda_of_ptx(self, isa: Version) -> Fact[rows.Cuda]:
        return _first((row for row in self.releases if row.ptx == isa), f"PTX {isa}")

    @remembered
    def compiler_limits(self, cuda: Version) -> Fact[rows.HostCompiler]:
        found = (row for row in self.store.rows("compiler") if cuda.within(row.cuda))
        return _first(found, f"the host compilers of CUDA {cuda.cut()}")

    def stl_floor(self, msvc: int) -> Fact[rows.StlFloor]:
        found = (row for row in self.store.rows("stl") if row.msvc <= msvc and row.msvc // 10 == msvc // 10)
        return _first(sorted(found, key=lambda row: -row.msvc), f"the STL of MSVC {msvc}")

    @remembered
    def cudnn(self, cudnn: Version, cuda: Version) -> Fact[rows.Cudnn]:
        found = (row for row in self.store.rows("cudnn") if cudnn.within(row.cudnn) and cuda.agrees(row.cuda))
        return _first(found, f"cuDNN {cudnn.cut()} with CUDA {cuda.cut()}")

    @cached_property
    def descriptors(self) -> dict[str, Descriptor]:
        found = sorted(self.store.rows("package"), key=lambda row: (row.order, row.name))
        return {row.name: row for row in found}

    @cached_property
    def frameworks(self) -> list[Descriptor]:
        return [descriptor for descriptor in self.descriptors.values() if descriptor.role == "framework"]

    def descriptor(self, name: str) -> Descriptor:
        """`name` may also be one of its distributions."""
        return self._by_distribution.get(name) or undescribed(name)

    @cached_property
    def _by_distribution(self) -> dict[str, Descriptor]:
        packages = [one for one in self.descriptors.values() if one.role == "package"]
        found = {flavour.name: one for one in packages for flavour in one.distributions}
        return found | self.descriptors

    @remembered
    def builds(self, package: str, os: str = "linux") -> list[rows.Build]:
        """Newest first."""
        found = [row for row in self.store.rows("build", package) if (row.package, row.os) == (package, os)]
        return sorted(found, key=lambda row: (row.release, row.cuda), reverse=True)

    @remembered
    def build(self, package: str, release: str, cuda: Version | None, os: str = "linux") -> Fact[rows.Build]:
        """With no `cuda`, the build that the package index gives."""
        version = Version.find(release)
        found = [row for row in self.builds(package, os) if version and version.within(row.series)]
        found = [row for row in found if (row.cuda.agrees(cuda) if cuda else row.default)]
        return _first(sorted(found, key=lambda row: row.release != version), f"{package} {release}")

    def has_loading(self, package: str) -> bool:
        return any(row.package == package for row in self.store.rows("loading", package))

    def loading(self, package: str, release: Version, os: str) -> tuple[rows.Loading, bool] | None:
        """What it loads for itself, and whether that is known for this release or borrowed from the nearest."""
        found = [row for row in self.store.rows("loading", package) if (row.package, row.os) == (package, os)]
        if not found:
            return None
        for row in found:
            if release >= row.first and (release <= row.last or release.within(row.last)):
                return row, True
        older = [row for row in found if row.first <= release]
        nearest = max(older, key=lambda row: row.first) if older else found[0]
        return nearest, False

    @cached_property
    def optional_kernels(self) -> frozenset[str]:
        return frozenset(row.package for row in self.store.rows("optional"))

    def jetpack(self, l4t: Version) -> Fact[rows.JetPack]:
        return _first((row for row in self.store.rows("jetpack") if l4t.within(row.l4t)), f"L4T {l4t}")

    @cached_property
    def catalogue(self) -> dict[str, rows.LibraryKind]:
        return {row.name: row for row in self.store.rows("library")}

    @cached_property
    def _by_lower_name(self) -> dict[str, rows.LibraryKind]:
        return {name.lower(): row for name, row in self.catalogue.items()}

    def library_named(self, file_name: str) -> tuple[rows.LibraryKind, str] | None:
        """The library that a file name belongs to, and the digits that follow."""
        match = _split_name(file_name)
        return (self._by_lower_name[match[1]], match[2] or "") if match and match[1] in self._by_lower_name else None

    def family(self, name: str) -> str:
        kind = self.catalogue.get(name)
        return kind.family or name if kind else name

    def label(self, name: str) -> str:
        kind = self.catalogue.get(self.family(name))
        return kind.label if kind else name

    @remembered
    def library_of_wheel(self, wheel: str, version: str) -> tuple[rows.LibraryKind, int | None] | None:
        """The library in one of NVIDIA's wheels, and the CUDA major that it is for."""
        match = _WHEEL.fullmatch(wheel)
        if match is None:
            return None
        kind = next((row for row in self.catalogue.values() if row.wheel == match[1]), None)
        if kind is None:
            return None
        if match[2]:
            return kind, int(match[2])
        release = Version.find(version)
        return kind, self.cuda_major_of(kind.name, release) if release else None

    def wheel_for(self, name: str, cuda_major: int) -> str | None:
        kind = self.catalogue.get(self.family(name))
        if not kind or not kind.wheel or cuda_major < 11:
            return None
        return f"{kind.wheel}-cu{cuda_major}" if kind.suffixed or cuda_major < 13 else kind.wheel

    @cached_property
    def components(self) -> list[rows.Components]:
        return sorted(self.store.rows("components"), key=lambda row: row.cuda)

    @remembered
    def components_of(self, cuda: Version) -> rows.Components | None:
        """The last update of that release, or of that major if only the major is given."""
        return next((row for row in reversed(self.components) if row.cuda.within(cuda.cut())), None)

    def soname_digits(self, name: str, cuda: Version) -> str | None:
        row = self.components_of(cuda) or (self.components_of(cuda.cut(1)) if cuda.major >= 11 else None)
        listed = row.sonames.get(self.family(name).lower()) if row else None
        kind = self.catalogue.get(name)
        if listed or not kind or not self.catalogue[self.family(name)].wheel or kind.suffixed:
            return listed
        # Up to CUDA 10.0 every soname held the toolkit's version.
        if cuda <= Version("10.0"):
            return str(cuda.cut())
        return str(cuda.major) if kind.follows_cuda else None

    def cuda_majors_of_soname(self, name: str, digits: str) -> set[int]:
        key = self.family(name).lower()
        return {row.cuda.major for row in self.components if row.sonames.get(key) == digits}

    def cuda_major_of(self, name: str, version: Version) -> int | None:
        """The CUDA major whose releases span this version of a library."""
        kind = self.catalogue.get(name)
        if kind and kind.follows_cuda and version.major >= 11:
            return version.major
        key, short = self.family(name).lower(), version.cut(3)
        spans: dict[int, list[Version]] = {}
        for row in self.components:
            if key in row.versions:
                spans.setdefault(row.cuda.major, []).append(row.versions[key].cut(3))
        majors = [major for major, seen in spans.items() if min(seen) <= short <= max(seen)]
        return majors[0] if len(majors) == 1 and len(version.parts) >= 3 else None

    @cached_property
    def symptoms(self) -> dict[str, rows.SymptomKind]:
        return {row.id: row for row in self.store.rows("symptom")}

    @property
    def messages(self) -> list[rows.Message]:
        return self.store.rows("message")

    @property
    def noise(self) -> list[rows.Noise]:
        return self.store.rows("noise")

    @property
    def statuses(self) -> list[rows.Status]:
        return self.store.rows("status")

    @property
    def faults(self) -> list[rows.Fault]:
        return self.store.rows("fault")

    @property
    def gpus(self) -> list[rows.GpuModel]:
        return self.store.rows("gpu")
