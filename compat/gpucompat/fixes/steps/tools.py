"""Steps that install a tool for compiling at run time, and how variables then lead a package to it."""

from collections.abc import Callable

from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import BY_THE_FIX, State
from gpucompat.fixes.swap import Addition, Swap
from gpucompat.fixes.vocabulary import NVCC_WHEELS, PTXAS_WHEEL
from gpucompat.model.consumer import Consumer, Tool, ToolKind
from gpucompat.model.facts import Absent, Known
from gpucompat.model.host import Family, Toolkit
from gpucompat.model.paths import folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version

_INSTALLERS: dict[Family | None, str] = {
    "ubuntu": "apt-get install",
    "debian": "apt-get install",
    "rhel": "dnf install",
    "fedora": "dnf install",
}
# From this major on, NVIDIA's wheels have no suffix, share one folder, and hold a whole nvcc.
_FIRST_WHOLE_NVCC = 13


def with_tools(snapshot: Snapshot, change: Callable[[Consumer, Tool], Tool]) -> Snapshot:
    consumers = [one._replace(tools=tuple(change(one, tool) for tool in one.tools)) for one in snapshot.consumers]
    return snapshot._replace(consumers=tuple(consumers))


def _supplied(snapshot: Snapshot, kind: ToolKind, path: str) -> Snapshot:
    def found(_: Consumer, tool: Tool) -> Tool:
        return tool._replace(path=Known(path, BY_THE_FIX)) if tool.kind == kind and not tool.path.get() else tool

    return with_tools(snapshot, found)


def led_by_variable(snapshot: Snapshot, variable: str, value: str | None) -> Snapshot:
    """A tool's variable names a toolkit, or a file in one. On PATH a package looks for its programs."""
    toolkits = snapshot.toolkits.otherwise(())

    def looked_up(_: Consumer, tool: Tool) -> Tool:
        if variable == "PATH" and tool.elsewhere and folder_of(tool.elsewhere) in (value or "").split(":"):
            return tool._replace(path=Known(tool.elsewhere, BY_THE_FIX))
        if tool.variable != variable or tool.kind == "c-compiler":
            return tool
        for toolkit in toolkits:
            is_named = value == (f"{toolkit.root}/bin/ptxas" if tool.kind == "ptxas" else toolkit.root)
            if is_named and (toolkit.nvcc.get() or tool.kind == "ptxas"):
                return tool._replace(path=Known(str(value), BY_THE_FIX), version=toolkit.version)
        return tool._replace(path=Absent(variable)) if tool.kind == "nvcc" else tool

    return with_tools(snapshot, looked_up)


class InstallSystemTool(NamedTuple):
    """The distribution's C compiler, or the headers of its Python."""

    kind: ToolKind
    family: Family | None
    python: Version

    @property
    def has_command(self) -> bool:
        return self.family in _INSTALLERS

    def commands(self, shell: Shell) -> list[str]:
        by_apt = self.family in ("ubuntu", "debian")
        if self.kind == "c-compiler":
            # Debian's gcc only recommends the C library's headers.
            packages = "gcc libc6-dev" if by_apt else "gcc"
        else:
            packages = f"python{self.python.cut()}-{'dev' if by_apt else 'devel'}"
        return [shell.privileged(f"{_INSTALLERS[self.family]} {packages}")]

    def effect(self, state: State) -> State:
        path = "/usr/bin/gcc" if self.kind == "c-compiler" else f"/usr/include/python{self.python.cut()}/Python.h"
        return state.having(_supplied(state.snapshot, self.kind, path))


class InstallCompilerWheel(NamedTuple):
    """NVIDIA's wheel of nvcc. Before CUDA 13 it holds only ptxas and libNVVM."""

    cuda: Version
    site: str

    @property
    def has_nvcc(self) -> bool:
        return self.cuda.major >= _FIRST_WHOLE_NVCC

    @property
    def root(self) -> str:
        return f"{self.site}/nvidia/cu{self.cuda.major}" if self.has_nvcc else f"{self.site}/nvidia/cuda_nvcc"

    def _requirements(self) -> list[str]:
        series = f"=={self.cuda.cut()}.*"
        names = NVCC_WHEELS if self.has_nvcc else (PTXAS_WHEEL.format(major=self.cuda.major),)
        return [name + series for name in names]

    def commands(self, shell: Shell) -> list[str]:
        return [shell.pip("install", self._requirements())]

    def swap(self) -> Swap:
        return Swap(additions=tuple(map(Addition, self._requirements())))

    def effect(self, state: State) -> State:
        nvcc = Known(f"{self.root}/bin/nvcc", BY_THE_FIX) if self.has_nvcc else Absent(self.root)
        toolkit = Toolkit(root=self.root, version=Known(self.cuda, BY_THE_FIX), nvcc=nvcc, found_by=("wheel",))
        toolkits = Known((*state.snapshot.toolkits.otherwise(()), toolkit), BY_THE_FIX)
        return state.having(state.snapshot._replace(toolkits=toolkits))


class LinkRuntime(NamedTuple):
    """The wheel of cudart lacks the name without a version, which is the one that a linker looks for."""

    root: str
    major: int

    def commands(self, shell: Shell) -> list[str]:
        folder = shell.vocabulary.folder_to_write(f"{self.root}/lib")
        return [shell.command("ln", "-sf", f"libcudart.so.{self.major}", f"{folder}/libcudart.so")]

    def effect(self, state: State) -> State:
        return state


class CreateCondaToolkit(NamedTuple):
    """In an environment of its own, so that it changes none of the user's."""

    cuda: Version
    conda: str
    root: str

    def commands(self, shell: Shell) -> list[str]:
        return [shell.conda_create(self.conda, self.root, [f"cuda-toolkit={self.cuda.cut()}"])]

    def effect(self, state: State) -> State:
        nvcc = Known(f"{self.root}/bin/nvcc", BY_THE_FIX)
        toolkit = Toolkit(root=self.root, version=Known(self.cuda, BY_THE_FIX), nvcc=nvcc, found_by=("folder",))
        toolkits = Known((*state.snapshot.toolkits.otherwise(()), toolkit), BY_THE_FIX)
        return state.having(state.snapshot._replace(toolkits=toolkits))


def with_what_brings_a_tool(state: State, requirement: str) -> State:
    """A descriptor names the requirement that brings its tool, with {major} for CUDA's."""

    def brought(consumer: Consumer, tool: Tool) -> Tool:
        installs = [need.install for need in state.case.descriptor(consumer).tools if need.kind == tool.kind]
        majors = {row.cuda.major for row in state.matrices.releases}
        if any(install.format(major=major) == requirement for install in installs for major in majors):
            return tool._replace(path=Known(requirement, BY_THE_FIX))
        return tool

    return state.having(with_tools(state.snapshot, brought))
