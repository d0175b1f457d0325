"""The names, versions, variables and paths that may stand in a command.

People paste our commands without reading them. So a word from this machine must at least have the form of what it
stands for, and a word from a saved snapshot, a paste or an image must be one that we would have written ourselves.
"""

import re
from collections.abc import Callable

from gpucompat.fixes.builds import FIRST_CUDA_IN_WHEELS
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.memo import remembered
from gpucompat.model import search
from gpucompat.model.host import BUILD_VARIABLES, NVCC_FLAG_VARIABLES

# conda's packages of the C++ runtime, and how the names of their libraries start.
CONDA_RUNTIMES = {"libstdcxx-ng": ("libstdc++",), "libgcc-ng": ("libgcc", "libgomp")}
# nvcc leaves the other three unpinned, and refuses the code of a newer libNVVM or the headers of another release.
NVCC_WHEELS = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-cccl")
PTXAS_WHEEL = "nvidia-cuda-nvcc-cu{major}"

_OTHER_WHEELS = ("numpy", "cuda-toolkit", "cuda-toolkit[all]", *NVCC_WHEELS)
_OTHER_CONDA_PACKAGES = ("cuda-toolkit", "cuda-version", *CONDA_RUNTIMES, "libstdcxx", "libgcc", "numpy")
_CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
# Any other group may be one that gives root.
_GPU_GROUPS = ("video", "render", "vglusers")
_VARIABLES = (
    *search.VARIABLES,
    *BUILD_VARIABLES,
    *NVCC_FLAG_VARIABLES,
    "NVCC_CCBIN",
    "CUDA_HOME",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_DISABLE_PTX_JIT",
    "PYTHONPATH",
    "PYTHONNOUSERSITE",
)

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_REQUIREMENT = rf"(?P<package>{_NAME}(?:\[[A-Za-z0-9._,-]+\])?)(?P<specifier>[<>=!~].*)?"
_SIGN = r"(?:[<>=!~]=|[<>=])"
_ANY_RELEASE = r"[0-9][A-Za-z0-9.+!*_-]*"
# PEP 440 lets a local label hold any word, so only the labels of CUDA and CPU builds are taken.
_NUMERIC_RELEASE = r"[0-9]+(?:\.[0-9]+)*(?:\.\*|(?:(?:a|b|rc|\.post|\.dev)[0-9]+)*(?:\+cpu|\+cu[0-9]+)?)"
# The places that only an administrator can write to, under the names that distributions and NVIDIA give them.
_USUAL_PLACES = (
    r"(?:/usr|/usr/local)?/(?:s?bin|lib|lib64)",
    r"(?:/usr)?/lib/(?:x86_64|aarch64)-linux-gnu",
    r"/usr/lib/wsl/lib",
    r"/usr/local/nvidia/(?:bin|lib|lib64)",
    r"(?:/usr/local|/opt)/cuda(?:-[0-9]+(?:\.[0-9]+)*)?(?:/bin|/bin/ptxas|/lib|/lib64|/compat)?",
    r"(?:/opt/rh/gcc-toolset-[0-9]+/root)?/usr/bin/(?:gcc|g\+\+|clang|clang\+\+)(?:-[0-9]+)?",
)


class UnsafeWord(Exception):
    """A command would hold a word that we can't answer for, so it must not be printed."""


def _require(is_safe: object) -> None:
    if not is_safe:
        raise UnsafeWord


def _is_usual_place(path: str) -> bool:
    return any(re.fullmatch(place, path.removesuffix("/")) for place in _USUAL_PLACES)


@remembered
def _listed_wheels(matrices: Matrices) -> set[str]:
    """Whole names, never patterns: anyone may publish the next name in a series, or one from before it began."""
    majors = {row.cuda.major for row in matrices.releases if row.cuda.major >= FIRST_CUDA_IN_WHEELS}
    names = set(_OTHER_WHEELS)
    for major in majors:
        names.add(PTXAS_WHEEL.format(major=major))
        names.update(filter(None, (matrices.wheel_for(name, major) for name in matrices.catalogue)))
    for build in matrices.store.rows("build"):
        with_extras = build.install.partition("==")[0]
        names.update((with_extras, with_extras.partition("[")[0], build.with_extra, *build.companions))
        if plugins := matrices.descriptor(build.package).plugins:
            names.update(plugins.for_cuda(build.cuda.major))
    names.update(row.name for row in matrices.store.rows("wheel"))
    for descriptor in matrices.descriptors.values():
        if descriptor.role != "program":
            names.update([flavour.name for flavour in descriptor.distributions] or [descriptor.name])
        names.update(tool.install.format(major=major) for tool in descriptor.tools for major in majors)
    return names


class Vocabulary:
    """Each method gives its word back, or raises UnsafeWord."""

    def __init__(self, matrices: Matrices, is_first_hand: bool) -> None:
        self._matrices = matrices
        self._is_first_hand = is_first_hand

    def for_pip(self, requirement: str) -> str:
        return self._to_install(requirement, self._is_listed_wheel)

    def for_conda(self, requirement: str) -> str:
        """conda's names are kept apart from pip's, since in the other index the same name may be anybody's."""
        return self._to_install(requirement, self._is_listed_for_conda)

    def _to_install(self, requirement: str, is_listed: Callable[[str], bool]) -> str:
        match = re.fullmatch(_REQUIREMENT, requirement)
        if match is None:
            raise UnsafeWord
        _require(self._is_first_hand or is_listed(match["package"]))
        if match["specifier"]:
            clause = _SIGN + (_ANY_RELEASE if self._is_first_hand else _NUMERIC_RELEASE)
            _require(all(re.fullmatch(clause, one) for one in match["specifier"].split(",")))
        return requirement

    def to_remove(self, name: str) -> str:
        _require(re.fullmatch(_NAME, name))
        _require(self._is_first_hand or self._is_listed_wheel(name) or self._is_of_a_listed_series(name))
        return name

    def variable(self, name: str) -> str:
        _require(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name))
        if not self._is_first_hand and name not in _VARIABLES:
            _require(any(name in descriptor.all_variables for descriptor in self._matrices.descriptors.values()))
        return name

    def value(self, variable: str, value: str) -> str:
        """Nearly every variable that we set says where code is loaded from, or which program is run."""
        if self._is_first_hand or (variable, value) == ("PYTHONNOUSERSITE", "1"):
            return value
        paths = value.removeprefix("-ccbin ") if variable in NVCC_FLAG_VARIABLES else value
        _require(all(map(_is_usual_place, paths.split(":"))))
        return value

    def folder_to_write(self, path: str) -> str:
        _require(self._is_first_hand and not path.startswith("-"))
        return path

    def part_of_project(self, name: str) -> str:
        """An extra, a group, a feature or an environment. It only says where in the project's file a change goes."""
        _require(re.fullmatch(_NAME, name))
        return name

    def marker(self, marker: str) -> str:
        _require(self._is_first_hand and re.fullmatch(r"""[\w .,*'"<>=!~()-]+""", marker))
        return marker

    def conda_program(self, name: str) -> str:
        _require(name in _CONDA_PROGRAMS)
        return name

    def group(self, name: str) -> str:
        _require(self._is_first_hand or name in _GPU_GROUPS)
        return name

    def _is_listed_for_conda(self, name: str) -> bool:
        return name in _OTHER_CONDA_PACKAGES or any(name == kind.conda for kind in self._matrices.catalogue.values())

    def _is_listed_wheel(self, name: str) -> bool:
        return name in _listed_wheels(self._matrices)

    def _is_of_a_listed_series(self, name: str) -> bool:
        """Such as a wheel for a CUDA that is newer than the tables."""
        if self._matrices.library_of_wheel(name, ""):
            return True
        for descriptor in self._matrices.descriptors.values():
            is_plugin = descriptor.plugins is not None and descriptor.plugins.includes(name)
            if is_plugin or descriptor.flavour(name) or name in descriptor.conda_names:
                return True
        return False
