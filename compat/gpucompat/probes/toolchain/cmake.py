"""Reads a CMake build folder. Such a folder may be anybody's, so no program that it names is run."""

import re

from gpucompat.model import cmake
from gpucompat.model.cmake import CMakeBuild
from gpucompat.model.errors import InputError
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.toolchain import compilers, toolkits
from gpucompat.system.files import LARGEST_TEXT

CACHE = "CMakeCache.txt"
# As cmState::ParseCacheEntry reads a line.
_ENTRY = r'(?:"(?P<quoted>[^"]*)"|(?P<name>[^=:]*))(?::(?P<type>[^=]*))?=(?P<value>.*)'
_SETTING = r'(?m)^set\((CMAKE_CUDA_\w+) "([^"\n]*)"\)'
# Where the language, FindCUDAToolkit and the older FindCUDA keep their nvcc.
_NVCC_ENTRIES = (cmake.COMPILER, "CUDAToolkit_NVCC_EXECUTABLE", "CUDA_NVCC_EXECUTABLE")
_CUDART_ENTRIES = ("CUDA_cudart_LIBRARY", "CUDA_CUDART", "CUDA_CUDART_LIBRARY")


class _Cache(NamedTuple):
    values: dict[str, str]
    types: dict[str, str]

    def found(self, *names: str) -> str:
        """The first of these entries that holds a result."""
        values = (self.values.get(name, "") for name in names)
        return next((value for value in values if value and not value.endswith("NOTFOUND")), "")


def _text_of_cache(context: Context, wanted: str, path: str) -> str:
    entry = context.files.stat(path)
    if entry and entry.size > LARGEST_TEXT:
        raise InputError(f"--cmake {wanted}: its {CACHE} is larger than the limit of {LARGEST_TEXT >> 20} MB")
    if entry and entry.kind == "file" and (data := context.files.read(path)) is not None:
        return data.decode("utf-8-sig", "surrogateescape")
    if obstacle := context.files.obstacle(path):
        raise InputError(f"--cmake {wanted}: {obstacle.path}: {obstacle.why}")
    if entry:
        raise InputError(f"--cmake {wanted}: its {CACHE} can't be read")
    if context.files.is_dir(folder_of(path)):
        raise InputError(f"--cmake {wanted}: it has no {CACHE}; name the folder that `cmake -B` was given")
    raise InputError(f"--cmake {wanted}: there is no such folder")


def _parse(text: str, wanted: str) -> _Cache:
    cache, entry = _Cache(values={}, types={}), re.compile(_ENTRY)
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip(" \t\r")
        if not line or line.startswith(("#", "//")):
            continue
        match = entry.fullmatch(line)
        if match is None or "\0" in line:
            raise InputError(f"--cmake {wanted}: line {number} of {CACHE} is not NAME:TYPE=VALUE in UTF-8")
        name, value = match["quoted"] or match["name"], match["value"]
        # CMake quotes a value that ends in a space.
        cache.values[name] = value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
        cache.types[name] = match["type"] or ""
    if "CMAKE_HOME_DIRECTORY" not in cache.values:
        raise InputError(f"--cmake {wanted}: its {CACHE} is not whole: it has no CMAKE_HOME_DIRECTORY")
    return cache


def _cmake_release(cache: _Cache) -> Version | None:
    parts = (cache.values.get(f"CMAKE_CACHE_{part}_VERSION", "") for part in ("MAJOR", "MINOR", "PATCH"))
    return Version.find(".".join(parts))


def _detected(context: Context, folder: str, release: Version | None) -> dict[str, str]:
    """What CMake learnt of the CUDA compiler. Each release of CMake that has been used keeps a file of its own."""
    for path in context.files.glob(folder, "CMakeFiles/[0-9]*/CMakeCUDACompiler.cmake"):
        if Version.find(file_name(folder_of(path))) == release:
            return dict(re.findall(_SETTING, context.files.text(path, 1 << 18)))
    return {}


def _toolkit(context: Context, nvcc: str, detected: dict[str, str]) -> Fact[Toolkit]:
    if not nvcc:
        return Absent(CACHE)
    path = context.machine.which(nvcc)
    if path is None:
        obstacle = context.files.obstacle(context.machine.absolute(nvcc))
        return Unknown(f"{obstacle.path}: {obstacle.why}") if obstacle else Absent(nvcc)
    if detected.get("CMAKE_CUDA_COMPILER_ID", "NVIDIA") != "NVIDIA" or "clang" in file_name(path):
        return Unknown(f"it compiles CUDA with {file_name(path)}, and we know only nvcc")
    return Known(toolkits.of_nvcc(context, path), CACHE)


def _cudart_release(context: Context, path: str) -> Fact[Version]:
    files = context.files
    if not path:
        return Unknown("the project did not look for libcudart")
    if not files.stat(path):
        return Unknown(f"{path} can't be read") if files.obstacle(path) else Absent(path)
    version = Version.find(file_name(files.real(path)).partition(".so.")[2])
    return Known(version, files.real(path)) if version else Unknown(f"the name of {path} does not tell its release")


def _host_compiler(context: Context, named: str, toolkit: Toolkit | None) -> Compiler | None:
    if named:
        return compilers.from_files(context, named, chosen_by=cmake.HOST_COMPILER)
    return compilers.default_of(context, toolkit.nvcc.need()) if toolkit else None


def observe(context: Context, folder: str) -> CMakeBuild | None:
    """Raises InputError for anything but a configured folder or its cache. None if the project has no CUDA."""
    path = context.machine.absolute(folder)
    path = context.files.real(folder_of(path) if file_name(path) == CACHE else path)
    cache = _parse(_text_of_cache(context, folder, f"{path}/{CACHE}"), folder)
    # A toolchain file, or the project itself, can name the compiler without the cache.
    detected = _detected(context, path, _cmake_release(cache))
    if not detected and cache.values.keys().isdisjoint((*_NVCC_ENTRIES, *_CUDART_ENTRIES)):
        context.unread.add(path, "its CMake cache names no CUDA compiler or toolkit", "verdict")
        return None
    return _build(context, path, cache, detected)


def _build(context: Context, folder: str, cache: _Cache, detected: dict[str, str]) -> CMakeBuild:
    nvcc = detected.get(cmake.COMPILER) or cache.found(*_NVCC_ENTRIES)
    cudart = cache.found(*_CUDART_ENTRIES)
    if not nvcc and (programs := cache.found("CUDAToolkit_BIN_DIR")):
        nvcc = context.machine.program(programs, "nvcc") or ""
    toolkit = _toolkit(context, nvcc, detected)
    if not nvcc and cudart:
        toolkit = Unknown("it links a toolkit that has no nvcc")
    then = Version.find(detected.get("CMAKE_CUDA_COMPILER_VERSION", ""))
    host_compiler = detected.get(cmake.HOST_COMPILER) or cache.found(cmake.HOST_COMPILER)
    cxx = cache.found(cmake.CXX_COMPILER)
    enables_cuda = bool(detected) or cmake.COMPILER in cache.values
    flags = cache.found("CMAKE_CUDA_FLAGS") + cache.found("CMAKE_CUDA_COMPILER_ARG1")
    return CMakeBuild(
        folder=folder,
        source=cache.values["CMAKE_HOME_DIRECTORY"],
        cmake=_cmake_release(cache),
        generator=cache.found("CMAKE_GENERATOR"),
        build_type=cache.found("CMAKE_BUILD_TYPE"),
        nvcc=nvcc,
        # find_program gives what it finds the type FILEPATH, and CMake turns a compiler from -D into a STRING.
        nvcc_was_named=enables_cuda and cache.types.get(cmake.COMPILER) != "FILEPATH",
        enables_cuda=enables_cuda,
        configured_with=Known(then, "CMakeCUDACompiler.cmake") if then else Unknown("CMake did not record it"),
        toolkit=toolkit,
        cudart=cudart,
        cudart_release=_cudart_release(context, cudart),
        architectures=cache.found(cmake.ARCHITECTURES),
        native=detected.get("CMAKE_CUDA_ARCHITECTURES_NATIVE", ""),
        host_compiler=_host_compiler(context, host_compiler, toolkit.get()) if enables_cuda else None,
        cxx_compiler=compilers.from_files(context, cxx, chosen_by=cmake.CXX_COMPILER) if cxx else None,
        allows_any_compiler="allow-unsupported-compiler" in flags,
    )
