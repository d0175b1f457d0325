"""Do the variables that steer a build go with nvcc and the GPU?"""

from gpucompat.model import arch_lists
from gpucompat.model.cmake import ARCHITECTURES_VARIABLE, COMPILER_VARIABLE, HOST_COMPILER_VARIABLE
from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import Remedy, SetTo, Unset, UseCompiler
from gpucompat.model.result import Severity
from gpucompat.rules import nvcc_fit, versions
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.compilers import best_first, builders_of_extensions, refusal, toolkit_of
from gpucompat.rules.nvcc_fit import Misfit, release


def _weight(case: Case, misfit: Misfit) -> Severity:
    if case.snapshot.building:
        return error_unless(misfit.spares_a_gpu)
    # Images and shared profiles list architectures for other machines' GPUs.
    return "warning" if misfit.stops_the_build else "note"


def _cuda_compiler(case: Case) -> list[tuple[str, Compiler]]:
    compiler = nvcc_fit.chosen_by(case, COMPILER_VARIABLE)
    return [(COMPILER_VARIABLE, compiler)] if compiler else []


def _other_compilers(case: Case) -> list[Remedy]:
    toolkits = [one for one in nvcc_fit.with_nvcc(case) if one.active or "wheel" not in one.found_by]
    toolkits.sort(key=lambda one: not one.active)
    return [SetTo(COMPILER_VARIABLE, one.nvcc.need()) for one in toolkits]


@rule("cudacxx", "toolkit-mismatch", _cuda_compiler, question="whether CUDACXX names a suitable nvcc")
def cudacxx(compiler: Compiler, case: Case) -> Verdict:
    """CUDACXX, which gives CMake its nvcc, names a missing or unsuitable one, or not the one that other builds use.

    With --build it is an error if there is no such file, or if that nvcc drops the GPU, refuses the host compiler or is
    of another CUDA major than the framework.
    """
    remedies = _other_compilers(case)
    fix = f"Point {COMPILER_VARIABLE} at the nvcc that you mean, or unset it."
    if isinstance(compiler.family, Absent):
        message = f"{COMPILER_VARIABLE} names {compiler.path}, which is not found, so CMake will stop."
        severity = error_unless(not case.snapshot.building)
        return Fail(message, {}, fix, remedies or [Unset(COMPILER_VARIABLE)], severity=severity, cause="build-tools")
    toolkit = nvcc_fit.in_cudacxx(case)
    if toolkit is None:
        raise NotApplicable
    start = f"{COMPILER_VARIABLE} gives CMake nvcc {release(toolkit)}"
    evidence: Evidence = {compiler.path: toolkit.version}
    # Other rules judge the active toolkit.
    if toolkit.active:
        return Pass(evidence)
    if misfit := nvcc_fit.dropped_gpus(case, toolkit):
        message = f"{start}, which {misfit.text}."
        return Fail(message, misfit.evidence, fix, remedies, severity=_weight(case, misfit), cause="gpu-arch")
    host = nvcc_fit.chosen_by(case, HOST_COMPILER_VARIABLE) or versions.host_compiler(case)
    if host and (accepted := refusal(case, toolkit, host)):
        message = f"{start}, which accepts {accepted} and will get {host.family.need()} {host.version.need()}."
        fix = f"Point {HOST_COMPILER_VARIABLE} at a compiler that it accepts."
        severity = error_unless(not case.snapshot.building)
        remedies = [UseCompiler(one.path, HOST_COMPILER_VARIABLE) for one in best_first(case)]
        return Fail(message, {host.path: host.version}, fix, remedies, severity=severity, cause="host-compiler")
    frameworks = [one for _, one in builders_of_extensions(case) if one.cuda.get()]
    for framework in frameworks if case.snapshot.building else ():
        if framework.cuda.need().major != release(toolkit).major:
            message = f"{start}, and {framework.label()} uses CUDA {framework.cuda.need().cut()}."
            return Fail(message, {**evidence, f"{framework.name}'s CUDA": framework.cuda}, fix, remedies)
    other = nvcc_fit.selected(case)
    if other is None or release(other) == release(toolkit):
        return Pass(evidence)
    message = f"{start}, and other builds take nvcc {release(other)} from {other.found_by[0]}."
    evidence[other.nvcc.need()] = other.version
    return Fail(message, evidence, fix, remedies, severity="warning" if case.snapshot.building else "note")


class _Setting(NamedTuple):
    variable: str
    notation: arch_lists.Notation
    toolkit: Toolkit | None  # whose nvcc is given the list


def _lists(case: Case) -> list[tuple[str, _Setting]]:
    # In a paste or a Dockerfile, a value may be of another moment than the nvcc, or not be expanded.
    if not case.knowledge.files_were_read:
        return []
    found = []
    if case.host.variable(ARCHITECTURES_VARIABLE):
        toolkit = nvcc_fit.for_cmake(case)
        if not case.host.variable(COMPILER_VARIABLE):
            toolkit = toolkit or case.snapshot.toolkit()
        found.append(_Setting(ARCHITECTURES_VARIABLE, "cmake", toolkit))
    for _, consumer in builders_of_extensions(case):
        for variable in case.descriptor(consumer).variables:
            if variable.endswith("_ARCH_LIST") and case.host.variable(variable):
                toolkit = toolkit_of(case, consumer, case.snapshot.toolkits.otherwise(()))
                found.append(_Setting(variable, "dotted", toolkit))
    return [(one.variable, one) for one in found]


@rule("arch-list", "gpu-arch", _lists, question="whether the architectures in {} suit nvcc and the GPU")
def arch_list(setting: _Setting, case: Case) -> Verdict:
    """CUDAARCHS or TORCH_CUDA_ARCH_LIST is malformed, asks for what nvcc refuses, or gives no code for the GPU.

    Each is an error with --build. Without it the first two are warnings, and the last is a note.
    """
    variable, notation, toolkit = setting
    value = case.host.variable(variable) or ""
    if toolkit is None or not toolkit.nvcc.get() or arch_lists.is_keyword(value, notation):
        raise NotApplicable
    wanted = arch_lists.parse(value, notation)
    misfit = nvcc_fit.misfit_of(case, wanted, toolkit)
    if misfit is None:
        return Pass({variable: value})
    better = str(nvcc_fit.fitted(case, wanted, toolkit))
    is_hopeless = nvcc_fit.dropped_gpus(case, toolkit) is not None
    remedies: list[Remedy] = [SetTo(variable, better)] if better else []
    fix = f"Set {variable} to architectures that both nvcc and your GPU have."
    return Fail(
        message=f"{variable} {misfit.text}.",
        evidence={variable: value, **misfit.evidence},
        fix="Build with an earlier CUDA, which still has this GPU." if is_hopeless else fix,
        remedies=[] if is_hopeless else remedies,
        severity=_weight(case, misfit),
    )
