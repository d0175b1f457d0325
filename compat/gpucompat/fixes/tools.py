"""The steps that give a package the tools with which it compiles as it runs."""

from collections.abc import Iterator

from gpucompat.fixes.settings import setting
from gpucompat.fixes.steps.base import Change, Step
from gpucompat.fixes.steps.packages import Install
from gpucompat.fixes.steps.tools import CreateCondaToolkit, InstallCompilerWheel, InstallSystemTool, LinkRuntime
from gpucompat.fixes.steps.variables import SetVariable, entries_of
from gpucompat.model import remedies
from gpucompat.model.consumer import Consumer, Tool
from gpucompat.model.host import Toolkit
from gpucompat.model.paths import folder_of
from gpucompat.model.version import Version
from gpucompat.model.words import sentences
from gpucompat.rules.case import Case
from gpucompat.rules.driver.ceiling import host_ceiling
from gpucompat.rules.libraries.loads import nvidia_wheels
from gpucompat.rules.tools import first_cuda_that_targets, framework_cuda, ptxas_for

# The major that serves the most drivers and GPUs, for an environment that gives no reason for another.
_USUAL_MAJOR = 12


def _toolkits(case: Case, major: int | None) -> list[Toolkit]:
    """The installed ones that have a compiler, of this major if one is given."""
    usable = [one for one in case.snapshot.toolkits.otherwise(()) if one.nvcc.get() and one.version.get()]
    return [one for one in usable if major in (None, one.version.need().major)]


def _whole_toolkits(case: Case, major: int | None) -> list[Toolkit]:
    """NVIDIA's wheels hold an nvcc, but lack the folders and links that a build expects around it."""
    return [one for one in _toolkits(case, major) if "wheel" not in one.found_by]


def _from_the_system(case: Case, tool: Tool) -> Change | None:
    python = case.snapshot.python.need()
    if tool.elsewhere:
        # A compiler needs the assembler and the linker that lie beside it, so its whole folder goes on PATH.
        folder = folder_of(tool.elsewhere)
        entries = [*entries_of(case, "PATH", case.host.variable("PATH")), folder]
        return setting(case, f"Put {folder}, which has a C compiler, on PATH.", SetVariable("PATH", ":".join(entries)))
    step = InstallSystemTool(tool.kind, case.host.family.get(), python.version.otherwise(Version("3")))
    if not step.has_command:
        return None
    return Change("Install gcc." if tool.kind == "c-compiler" else "Install Python's headers.", [step])


def _nvcc(case: Case, consumer: Consumer, tool: Tool) -> Change | None:
    cuda, host = framework_cuda(case), case.host
    if not tool.variable:
        return None
    for toolkit in _whole_toolkits(case, cuda.major if cuda else None):
        text = f"Point {tool.variable} at {toolkit.root}, which is already installed."
        return setting(case, text, SetVariable(tool.variable, toolkit.root))
    if cuda is None:
        return None
    text = f"Install nvcc {cuda.cut()}, and point {tool.variable} at it."
    wheel = InstallCompilerWheel(cuda.cut(), case.snapshot.python.need().site)
    if wheel.has_nvcc and wheel.site and any(need.builds_with_wheels for need in case.descriptor(consumer).tools):
        link = LinkRuntime(wheel.root, cuda.major)
        return setting(case, text, SetVariable(tool.variable, wheel.root), before=[wheel, link])
    if host.conda and host.home and cuda.major >= _USUAL_MAJOR:
        created = CreateCondaToolkit(cuda.cut(), host.conda, root=f"{host.home}/.local/opt/cuda-{cuda.cut()}")
        return setting(case, text, SetVariable(tool.variable, created.root), before=[created])
    return None


def _nvvm(case: Case, consumer: Consumer, tool: Tool) -> Change | None:
    # The driver must be able to compile the PTX that libNVVM writes.
    ceiling = host_ceiling(case).get()
    for toolkit in _whole_toolkits(case, None):
        if ceiling is None or ceiling.meets(toolkit.version.need().cut()):
            text = f"Point {tool.variable} at {toolkit.root}, which is already installed."
            return setting(case, text, SetVariable(tool.variable, toolkit.root))
    install = next((need.install for need in case.descriptor(consumer).tools if need.kind == tool.kind), "")
    majors = [*(one.cuda_major() for one in case.programs), *(wheel.cuda_major for wheel in nvidia_wheels(case))]
    major = next(filter(None, majors), _USUAL_MAJOR)
    if not install or major < _USUAL_MAJOR:
        return None
    requirement = install.format(major=major)
    return Change(f"Install {requirement}, which brings libNVVM.", [Install((requirement,))])


def _newer_ptxas(case: Case, consumer: Consumer) -> Change | None:
    for capability in case.snapshot.capabilities():
        tool, first = ptxas_for(consumer, capability), first_cuda_that_targets(case, capability)
        if tool is None or first is None or tool.version.otherwise(first).meets(first):
            continue
        for toolkit in _toolkits(case, first.major):
            if toolkit.version.need().meets(first):
                text = f"Give it the ptxas of {toolkit.root}, which is already installed."
                return setting(case, text, SetVariable(tool.variable, f"{toolkit.root}/bin/ptxas"))
        wheel = InstallCompilerWheel(first, case.snapshot.python.need().site)
        text = f"Install the ptxas of CUDA {first}, and give {consumer.name} that one."
        return setting(case, text, SetVariable(tool.variable, f"{wheel.root}/bin/ptxas"), before=[wheel])
    return None


def _change(case: Case, consumer: Consumer, tool: Tool) -> Change | None:
    if tool.kind == "nvcc":
        return _nvcc(case, consumer, tool)
    if tool.kind == "nvvm":
        return _nvvm(case, consumer, tool)
    return None if tool.kind == "ptxas" else _from_the_system(case, tool)


def supply_tool(remedy: remedies.SupplyTool, case: Case) -> Iterator[Change]:
    consumer = case.snapshot.consumer(remedy.consumer)
    assert consumer
    lacking = [tool for tool in consumer.tools if not tool.path.get() or tool.same_cuda_major]
    changes = [change for tool in lacking if (change := _change(case, consumer, tool))]
    if changes:
        steps: list[Step] = [step for change in changes for step in change.steps]
        caveat = next(filter(None, (change.caveat for change in changes)), "")
        yield Change(sentences(*(change.text for change in changes)), steps, caveat)
    if change := _newer_ptxas(case, consumer):
        yield change
