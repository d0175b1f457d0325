"""The compilers and files that a package looks for when it builds code as it runs."""

import contextlib
import re
from collections.abc import Iterator

from gpucompat.matrix.descriptor import ToolNeed
from gpucompat.model.consumer import Tool
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.paths import folder_of
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.toolchain.toolkits import real_nvcc

_USUAL_FOLDERS = ("/usr/bin", "/usr/local/bin")
# Where a tool lies in the toolkit that a variable such as CUDA_HOME names.
_IN_TOOLKIT = {"nvcc": "bin/nvcc", "nvvm": "nvvm/lib64/libnvvm.so*"}


def observe(context: Context, environment: Environment, needs: tuple[ToolNeed, ...]) -> tuple[Tool, ...]:
    # The searches that descriptors give are those on Linux.
    if context.machine.os != "linux":
        return ()
    needed = [need for need in needs if not any(map(environment.packages.get, need.unless))]
    tools = [_tool(context, environment, need) for need in needed]
    # A release from before such a GPU has no separate tool for it, and uses its one for all.
    return tuple(tool for tool in tools if tool.path.get() or not tool.oldest_gpu)


def _tool(context: Context, environment: Environment, need: ToolNeed) -> Tool:
    path = (
        _python_headers(context, environment) if need.kind == "python-headers" else _search(context, environment, need)
    )
    tool = Tool(
        kind=need.kind,
        path=path,
        variable=need.variables[0] if need.variables else "",
        oldest_gpu=need.oldest_gpu,
        same_cuda_major=need.same_cuda_major,
    )
    if not isinstance(path, Known):
        off_path = (context.machine.program(folder, name) for folder in _USUAL_FOLDERS for name in need.programs)
        return tool._replace(elsewhere=next(filter(None, off_path), ""))
    if need.kind == "ptxas" or need.same_cuda_major:
        return tool._replace(version=_release(context, real_nvcc(context, path.value)))
    return tool


def _named_by(context: Context, need: ToolNeed, value: str) -> str | None:
    if need.kind in _IN_TOOLKIT:
        return next(iter(context.files.glob(context.machine.absolute(value), _IN_TOOLKIT[need.kind])), None)
    return context.machine.which(value)


def _in_places(context: Context, environment: Environment, need: ToolNeed) -> Iterator[str]:
    for place in need.places:
        if place.startswith("{prefix}/"):
            yield from context.files.glob(environment.python.prefix, place.removeprefix("{prefix}/"))
        elif place.startswith("{system}/"):
            matches = context.process().matches(place.removeprefix("{system}/"), None)
            yield from (file.real for _, file in matches)
        else:
            for folder in [""] if place.startswith("/") else environment.sites:
                yield from context.files.glob(folder, place.removeprefix("/"))


def _search(context: Context, environment: Environment, need: ToolNeed) -> Fact[str]:
    for variable in need.variables:
        value = context.machine.environ.get(variable)
        if not value:
            continue
        if path := _named_by(context, need, value):
            return Known(path, variable)
        # A compiler that is named is called without a look. For the other tools a wrong setting is passed over.
        if need.kind in ("c-compiler", "nvcc"):
            return Absent(f"{variable}={value}")
    for name in need.programs:
        if path := context.machine.which(name):
            return Known(path, "PATH")
    if path := next(_in_places(context, environment, need), None):
        return Known(path, "its usual place")
    looked = [*need.variables[:1], *(["PATH"] if need.programs else []), *(["its usual places"] if need.places else [])]
    return Absent(", ".join(looked))


def _python_headers(context: Context, environment: Environment) -> Fact[str]:
    """A virtual environment has none of its own, and uses those of the installation that it was made from."""
    python, files = environment.python, context.files
    version = python.version.get()
    home = re.search(r"^home ?= ?(.+)", files.text(f"{python.prefix}/pyvenv.cfg", 4096), re.M)
    prefixes = [folder_of(folder_of(files.real(python.executable)))]
    if home:
        prefixes.append(folder_of(files.real(home[1].strip())))
    if version is None:
        return Unknown("we could not tell which Python this is")
    for prefix in prefixes:
        for path in files.glob(prefix, f"include/python{version.cut()}*/Python.h"):
            return Known(path, "the interpreter's installation")
    return Absent(f"{prefixes[-1]}/include/python{version.cut()}")


def _release(context: Context, path: str) -> Fact[Version]:
    binary = context.binaries.get(path, keep=False).loadable
    with contextlib.suppress(ValueError):
        if binary and (version := Version.find(binary.text_after(b"Cuda compilation tools, release ", 8) or "")):
            return Known(version, f"the contents of {path}")
    return Unknown(f"{path} does not tell its version")
