"""What a CMake build folder remembers, and what the paths in it lead to today."""

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

# CMake reads these variables when it first configures a folder, and never again.
COMPILER_VARIABLE = "CUDACXX"
ARCHITECTURES_VARIABLE = "CUDAARCHS"
HOST_COMPILER_VARIABLE = "CUDAHOSTCXX"
CXX_VARIABLE = "CXX"

# From then on these entries of its cache rule.
COMPILER = "CMAKE_CUDA_COMPILER"
ARCHITECTURES = "CMAKE_CUDA_ARCHITECTURES"
HOST_COMPILER = "CMAKE_CUDA_HOST_COMPILER"
CXX_COMPILER = "CMAKE_CXX_COMPILER"
TOOLKIT_ROOT = "CUDAToolkit_ROOT"


class CMakeBuild(NamedTuple):
    folder: str
    source: str = ""
    cmake: Version | None = None
    generator: str = ""
    build_type: str = ""
    nvcc: str = ""  # as the cache has it; "" if CMake found none
    nvcc_was_named: bool = False  # with -D, and not found by CMake
    enables_cuda: bool = True  # as a language; else the project only asks find_package for the toolkit
    configured_with: Fact[Version] = UNSEEN  # the release that `nvcc` was then
    toolkit: Fact[Toolkit] = UNSEEN  # what `nvcc` leads to now
    cudart: str = ""  # the library that find_package found
    cudart_release: Fact[Version] = UNSEEN  # absent if that file is gone
    architectures: str = ""
    native: str = ""  # what "native" stood for then
    host_compiler: Compiler | None = None  # chosen by HOST_COMPILER, or else by nvcc
    cxx_compiler: Compiler | None = None
    allows_any_compiler: bool = False
