"""Which distributions bear on the GPU, and which of a wheel's requirements do."""

import re
from collections.abc import Iterable

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from gpucompat.matrix.descriptor import Descriptor, undescribed
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import GpuPackage
from gpucompat.model.project import Platform
from gpucompat.model.requirement import canonical, is_named_for_cuda
from gpucompat.model.version import Version

USUAL_PYTHON = Version("3.12")
# The releases of the others follow from these, or decide nothing.
_PINNED_LIBRARIES = ("cudart", "cudnn", "nccl")
# The toolkit's compiler, headers and tools, and libraries that the catalogue lacks.
_OF_THE_TOOLKIT = re.compile(r"nvidia-(?:cuda-.+|nvvm|npp|nvjpeg|nvfatbin|nvptxcompiler)(?:-cu[0-9]{2})?")
_GPU_EXTRA = re.compile(r"(?:^|-)(?:gpu|ctk|cuda[0-9x]*|cu[0-9]{2,3})(?:-|$)")
# packaging takes a number of any length, and fails only later, when it converts one of over 4,300 digits.
_LONGEST_LINE = 4000
_EXTRA = re.compile(r'extra == "([^"]+)"')


def marker_values(platform: Platform) -> dict[str, str]:
    python, is_windows = platform.python or USUAL_PYTHON, platform.os == "windows"
    full = ".".join(map(str, (*python.parts, 0, 0)[:3]))
    return {
        "os_name": "nt" if is_windows else "posix",
        "sys_platform": "win32" if is_windows else "linux",
        "platform_system": "Windows" if is_windows else "Linux",
        "platform_machine": "AMD64" if is_windows and platform.machine == "x86_64" else platform.machine,
        "python_version": str(python.cut()),
        "python_full_version": full,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }


def parsed(lines: Iterable[str]) -> list[Requirement]:
    """Old releases have requirements that today's installers refuse. Of those the name is kept."""
    found = []
    for line in lines:
        try:
            if len(line) > _LONGEST_LINE:
                raise InvalidRequirement
            found.append(Requirement(line))
        except (InvalidRequirement, RecursionError):
            name = re.match(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,99}[A-Za-z0-9])?", line)
            if name and ";" not in line:
                found.append(Requirement(name[0]))
    return found


def _holds(requirement: Requirement, platform: Platform, extra: str) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate({**marker_values(platform), "extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, ValueError):
        return False


class GpuNames:
    def __init__(self, matrices: Matrices) -> None:
        self.matrices = matrices
        self._listed: dict[str, GpuPackage] = {
            name: row for row in matrices.store.rows("gpu_package") for name in row.names
        }

    def descriptor(self, name: str) -> Descriptor:
        described = (one for one in self.matrices.descriptors.values() if one.role != "program" and one.flavour(name))
        return next(described, None) or undescribed(name)

    def is_plugin_host(self, name: str) -> bool:
        """Whether its GPU code comes in other distributions, as jaxlib's does."""
        return any(one.plugins and one.plugins.match == name for one in self.matrices.frameworks)

    def _is_gpu_extra(self, extra: str) -> bool:
        """NVIDIA's metapackage has an extra for each library."""
        libraries = {name.lower() for name in self.matrices.catalogue}
        return _GPU_EXTRA.search(canonical(extra)) is not None or extra in libraries

    def _written(self, requirement: Requirement) -> str:
        name = canonical(requirement.name)
        library = self.matrices.library_of_wheel(name, "")
        if library and library[0].name not in _PINNED_LIBRARIES:
            return name
        extras = ",".join(sorted(map(canonical, requirement.extras)))
        return f"{name}[{extras}]{requirement.specifier}" if extras else f"{name}{requirement.specifier}"

    def _bears_on_the_gpu(self, name: str) -> bool:
        if self.matrices.library_of_wheel(name, ""):
            return True
        if _OF_THE_TOOLKIT.fullmatch(name) or name == "cuda-pathfinder":
            return False
        if name in self._listed:
            return self._listed[name].kind != "brings"
        is_named_so = is_named_for_cuda(name) or name.startswith("cuda-")
        return is_named_so or self.descriptor(name).role != "program" or self.is_plugin_host(name)

    def bearing_on_the_gpu(self, lines: Iterable[str], platform: Platform) -> tuple[str, ...]:
        kept = []
        for requirement in parsed(lines):
            if self._bears_on_the_gpu(canonical(requirement.name)):
                extras = ["", *filter(self._is_gpu_extra, _EXTRA.findall(str(requirement.marker)))]
                kept += [(self._written(requirement), one) for one in extras if _holds(requirement, platform, one)]
        return with_markers(kept)


def extras_asking(line: str) -> list[str]:
    """Those under which a line of a row's `requires` holds; [""] for one that always does."""
    return _EXTRA.findall(line) or [""]


def with_markers(required: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """One line for each requirement, from pairs of it and an extra that asks for it."""
    extras: dict[str, set[str]] = {}
    for text, extra in required:
        extras.setdefault(text, set()).add(canonical(extra))
    lines = []
    for text, names in sorted(extras.items()):
        marker = " or ".join(f'extra == "{name}"' for name in sorted(names))
        lines.append(text if "" in names else f"{text}; {marker}")
    return tuple(lines)
