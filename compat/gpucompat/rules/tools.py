"""Tools that a package needs in order to compile code as it runs."""

from gpucompat.model.consumer import Consumer, Tool, ToolKind
from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.gpu_code import sm_name
from gpucompat.model.remedies import SupplyTool
from gpucompat.model.result import Severity
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case

NAMES: dict[ToolKind, str] = {
    "c-compiler": "a C compiler",
    "python-headers": "Python.h",
    "ptxas": "ptxas",
    "nvcc": "nvcc",
    "nvvm": "libNVVM",
}
_FIXES: dict[ToolKind, str] = {
    "c-compiler": "Install gcc, or name a C compiler in CC.",
    "python-headers": "Install this Python's development headers.",
    "ptxas": "Reinstall it, since it comes with its own ptxas.",
    "nvcc": "Install the CUDA toolkit, and point CUDA_HOME at it.",
    "nvvm": "Install the CUDA toolkit, and point CUDA_HOME at it.",
}


def _with_tools(case: Case) -> list[tuple[str, Consumer]]:
    """Beside a framework without CUDA, such a package compiles nothing for the GPU."""
    frameworks = [one for one in case.snapshot.consumers if one.kind == "framework"]
    only_cpu = bool(frameworks) and not case.programs
    found = [one for one in case.snapshot.consumers if one.tools]
    return [(one.name, one) for one in found if not only_cpu or case.demand(one).level == "named"]


def _weight(case: Case, consumer: Consumer) -> Severity:
    """Much code never reaches the part that compiles, so this is an error only for a package that the user names."""
    level = case.demand(consumer).level
    if level == "named":
        return "error"
    return "note" if level != "asked" and case.descriptor(consumer).gpu_is_optional else "warning"


def _whom_it_hits(case: Case, consumer: Consumer) -> str:
    use = case.descriptor(consumer).advice.gpu_use
    return f"That stops {use}." if use else ""


@rule(
    "tool-missing",
    "build-tools",
    _with_tools,
    tags=[Tag.WEIGHS_DEMAND],
    question="whether the compilers needed by {} are installed",
)
def tool_missing(consumer: Consumer, case: Case) -> Verdict:
    """A package compiles code as it runs, and will not find a tool for that.

    Triton needs a C compiler and Python.h, DeepSpeed and FlashInfer need nvcc, and Numba needs libNVVM.
    It is an error with --package, and otherwise a warning.
    """
    missing = [tool for tool in consumer.tools if isinstance(tool.path, Absent)]
    if not missing:
        for tool in consumer.tools:
            tool.path.need()
        return Pass()
    names = listing(NAMES[tool.kind] for tool in missing)
    message = f"{consumer.label()} compiles code as it runs, and will not find {names}."
    return Fail(
        message=sentences(message, _whom_it_hits(case, consumer)),
        evidence={NAMES[tool.kind]: tool.path for tool in missing},
        fix=" ".join(dict.fromkeys(_FIXES[tool.kind] for tool in missing)),
        remedies=[SupplyTool(consumer.name)],
        severity=_weight(case, consumer),
    )


def ptxas_for(consumer: Consumer, capability: Version) -> Tool | None:
    serving = [one for one in consumer.tools if one.kind == "ptxas" and capability >= (one.oldest_gpu or Version("0"))]
    return max(serving, key=lambda tool: tool.oldest_gpu or Version("0"), default=None)


def first_cuda_that_targets(case: Case, capability: Version) -> Version | None:
    """The first whose compiler knows exactly this GPU, and not only its generation."""
    return case.matrices.first_cuda_that_targets(capability)


@rule(
    "ptxas-predates-gpu",
    "build-tools",
    _with_tools,
    caused_by=["gpu-arch"],
    tags=[Tag.WEIGHS_DEMAND],
    question="whether the ptxas of {} knows the GPU",
)
def ptxas_predates_gpu(consumer: Consumer, case: Case) -> Verdict:
    """The ptxas with which a package compiles its kernels is older than this GPU.

    It stops with "Value 'sm_103a' is not defined for option 'gpu-name'", though the framework itself runs there.
    """
    if not any(tool.kind == "ptxas" for tool in consumer.tools):
        raise NotApplicable
    for gpu in case.gpus():
        capability = gpu.capability.need()
        tool, first = ptxas_for(consumer, capability), first_cuda_that_targets(case, capability)
        if tool is None or first is None or tool.version.need().meets(first):
            continue
        message = (
            f"{consumer.label()} compiles with the ptxas of CUDA {tool.version.need()}, which does not know "
            f"{gpu.label()} ({sm_name(capability)})."
        )
        evidence: Evidence = {"ptxas": tool.path, "its CUDA": tool.version, "capability": gpu.capability}
        return Fail(
            message=sentences(message, _whom_it_hits(case, consumer)),
            evidence=evidence,
            fix=f"Set {tool.variable} to the ptxas of CUDA {first} or later.",
            remedies=[SupplyTool(consumer.name)],
            severity=_weight(case, consumer),
        )
    return Pass()


def framework_cuda(case: Case) -> Version | None:
    """Of the framework that builds extensions."""
    builders = (one for one in case.programs if case.descriptor(one).toolkit_search)
    return next((one.cuda.get() for one in builders), None)


@rule(
    "tool-for-other-cuda",
    "toolkit-mismatch",
    _with_tools,
    tags=[Tag.WEIGHS_DEMAND],
    question="whether this nvcc is accepted by {}",
)
def tool_for_other_cuda(consumer: Consumer, case: Case) -> Verdict:
    """A package that compiles as it runs refuses an nvcc of another CUDA major than its framework's."""
    tool = next((one for one in consumer.tools if one.same_cuda_major), None)
    cuda = framework_cuda(case)
    if tool is None or cuda is None:
        raise NotApplicable
    path, version = tool.path.need(), tool.version.need()
    evidence: Evidence = {path: tool.version}
    if version.major == cuda.major:
        return Pass(evidence)
    message = f"{consumer.label()} refuses to compile with nvcc {version}, since its framework uses CUDA {cuda.cut()}."
    return Fail(
        message=sentences(message, _whom_it_hits(case, consumer)),
        evidence=evidence,
        fix=f"Install the CUDA {cuda.cut()} toolkit, and point CUDA_HOME at it.",
        remedies=[SupplyTool(consumer.name)],
        severity=_weight(case, consumer),
    )
