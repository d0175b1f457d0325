"""Does what a CMake build folder remembers still hold?"""

from gpucompat.model import arch_lists, cmake
from gpucompat.model.cmake import CMakeBuild
from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.model.remedies import ConfigureAgain, Remedy
from gpucompat.rules import nvcc_fit
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.compilers import best_first, builders_of_extensions, refusal
from gpucompat.rules.driver.ceiling import ceiling
from gpucompat.rules.nvcc_fit import release

_AFRESH = "Delete its CMakeCache.txt, and configure it again with the {} that you mean."


def _folders(case: Case) -> list[tuple[str, CMakeBuild]]:
    return [(build.folder, build) for build in case.snapshot.cmake]


def _architectures_for(case: Case, build: CMakeBuild, toolkit: Toolkit) -> str:
    """Today's list, or else the folder's, made to fit. "" leaves the choice to nvcc."""
    value = case.host.variable(cmake.ARCHITECTURES_VARIABLE) or build.architectures
    if not value or arch_lists.is_keyword(value, "cmake"):
        return value
    return str(nvcc_fit.fitted(case, arch_lists.parse(value, "cmake"), toolkit))


def _afresh(case: Case, build: CMakeBuild, toolkit: Toolkit, host_compiler: Compiler | None = None) -> Remedy:
    if not build.enables_cuda:
        return ConfigureAgain(build.folder, {cmake.TOOLKIT_ROOT: toolkit.root})
    settings = {cmake.COMPILER: toolkit.nvcc.need(), cmake.ARCHITECTURES: _architectures_for(case, build, toolkit)}
    if host_compiler is None and not case.host.variable(cmake.HOST_COMPILER_VARIABLE):
        named = build.host_compiler
        host_compiler = named if named and not named.for_nvcc and named.version.get() else None
    if host_compiler:
        settings[cmake.HOST_COMPILER] = host_compiler.path
    return ConfigureAgain(build.folder, {name: value for name, value in settings.items() if value})


def _with_other_toolkits(case: Case, build: CMakeBuild) -> list[Remedy]:
    """Today's comes first, and then the one that the folder's path leads to now."""
    installed = [one for one in nvcc_fit.with_nvcc(case) if "wheel" not in one.found_by]
    toolkits = [nvcc_fit.for_cmake(case), build.toolkit.get(), *installed]
    return [_afresh(case, build, one) for one in toolkits if one and one.version.get()]


def _against_todays(case: Case, build: CMakeBuild, toolkit: Toolkit) -> Verdict:
    todays = nvcc_fit.for_cmake(case)
    evidence: Evidence = {build.nvcc: toolkit.version}
    if todays is None or release(todays) == release(toolkit):
        return Pass(evidence)
    by_variable = nvcc_fit.in_cudacxx(case) is not None
    way = cmake.COMPILER_VARIABLE if by_variable else todays.found_by[0]
    # With -D, or with CUDA_HOME, people build with another toolkit than PATH has.
    homes = [one.root for one in nvcc_fit.with_nvcc(case) if {"CUDA_HOME", "CUDA_PATH"} & set(one.found_by)]
    may_be_meant = (build.nvcc_was_named or toolkit.root in homes) and not by_variable
    return Fail(
        message=f"{build.folder} keeps using CUDA {release(toolkit)} ({build.nvcc}), though {way} now gives "
        f"{release(todays)}: CMake looks only once.",
        evidence={**evidence, todays.nvcc.need(): todays.version},
        fix=_AFRESH.format("toolkit"),
        remedies=[_afresh(case, build, todays)],
        severity=error_unless(may_be_meant or release(todays).major == release(toolkit).major),
    )


@rule(
    "cmake-toolkit",
    "toolkit-mismatch",
    _folders,
    tags=[Tag.ASKED, Tag.OF_USERS_INPUT],
    question="whether the toolkit of {} is still the selected one",
)
def cmake_toolkit(build: CMakeBuild, case: Case) -> Verdict:
    """A CMake build folder holds a toolkit that is gone, has been replaced, or is not the one that is selected now.

    Another major is an error. Another minor is a warning, and so is a toolkit that -D or CUDA_HOME names.
    """
    fix, remedies = _AFRESH.format("toolkit"), _with_other_toolkits(case, build)
    gone = build.cudart if isinstance(build.cudart_release, Absent) else ""
    if isinstance(build.toolkit, Absent):
        if not build.nvcc:
            message = f"{build.folder} was configured when CMake found no nvcc."
            return Fail(message, {}, fix, remedies, cause="build-tools")
        gone = build.nvcc
    if gone:
        message = f"{build.folder} was configured with {gone}, which is gone."
        return Fail(message, {}, fix, remedies, cause="" if remedies else "build-tools")
    toolkit = build.toolkit.need()
    now = release(toolkit)
    evidence: Evidence = {build.nvcc: toolkit.version}
    if (then := build.configured_with.get()) and then.cut() != now:
        message = f"{build.folder} was configured when {build.nvcc} was CUDA {then.cut()}, and it is {now} now."
        evidence["configured with"] = build.configured_with
        return Fail(message, evidence, fix, remedies, severity=error_unless(then.major == now.major))
    if (linked := build.cudart_release.get()) and linked.major != now.major:
        message = f"{build.folder} compiles with nvcc {now}, and links CUDA {linked.major}'s {build.cudart}."
        return Fail(message, {**evidence, "libcudart": build.cudart_release}, fix, remedies, cause="cuda-mixed")
    return _against_todays(case, build, toolkit)


@rule(
    "cmake-toolkit-unfit",
    "gpu-arch",
    _folders,
    caused_by=["cmake-toolkit"],
    question="whether the toolkit of {} suits the driver and GPU",
)
def cmake_toolkit_unfit(build: CMakeBuild, case: Case) -> Verdict:
    """The toolkit of a CMake build folder no longer supports the GPU, or is too new for the driver.

    With --build, it must also be of the framework's major.
    """
    toolkit = build.toolkit.get()
    if toolkit is None or not toolkit.version.get():
        raise NotApplicable
    cuda = release(toolkit)
    evidence: Evidence = {build.nvcc: toolkit.version}
    start = f"{build.folder} uses CUDA {cuda}"
    fix, remedies = _AFRESH.format("toolkit"), _with_other_toolkits(case, build)
    if misfit := nvcc_fit.dropped_gpus(case, toolkit):
        message = f"{start}, which {misfit.text}."
        return Fail(message, misfit.evidence, fix, remedies, severity=error_unless(misfit.spares_a_gpu))
    limit = ceiling(case, cuda)
    if (newest := limit.get()) and newest.major < cuda.major:
        message = f"{start}, and the driver runs up to CUDA {newest}."
        return Fail(message, {**evidence, "the driver's CUDA": limit}, fix, remedies, cause="driver-too-old")
    for _, framework in builders_of_extensions(case) if case.snapshot.building else ():
        if (needed := framework.cuda.get()) and needed.major != cuda.major:
            message = f"{start}, and {framework.label()} uses CUDA {needed.cut()}."
            return Fail(message, evidence, fix, remedies, cause="toolkit-mismatch")
    return Pass(evidence)


def _differ(one: str, other: str) -> bool:
    return set(filter(None, one.split(";"))) != set(filter(None, other.split(";")))


@rule(
    "cmake-architectures",
    "gpu-arch",
    _folders,
    caused_by=["cmake-toolkit", "cmake-toolkit-unfit"],
    question="whether the architectures of {} suit nvcc and the GPU",
)
def cmake_architectures(build: CMakeBuild, case: Case) -> Verdict:
    """A CMake build folder holds architectures that its nvcc refuses, or that give no code for the GPU.

    It is a warning if CUDAARCHS now says otherwise, or if the GPU gets only PTX that the driver can't compile.
    """
    toolkit, value = build.toolkit.get(), build.architectures
    if toolkit is None or not toolkit.version.get() or not value or not build.enables_cuda:
        raise NotApplicable
    start = f"{cmake.ARCHITECTURES} in {build.folder}"
    evidence: Evidence = {cmake.ARCHITECTURES: value}
    fix = f"Configure it again with -D{cmake.ARCHITECTURES}=LIST."
    listed = value
    if value == "native" and build.native:
        # The GPU was asked once, with the compiler, so only a new start asks it again.
        listed = evidence["the value of native"] = build.native
        remedies = [_afresh(case, build, toolkit)]
    else:
        remedies = [ConfigureAgain(build.folder, {cmake.ARCHITECTURES: _architectures_for(case, build, toolkit)})]
    wanted = None if arch_lists.is_keyword(listed, "cmake") else arch_lists.parse(listed, "cmake")
    if wanted and (misfit := nvcc_fit.misfit_of(case, wanted, toolkit)):
        severity = error_unless(misfit.spares_a_gpu)
        return Fail(f"{start} {misfit.text}.", evidence | misfit.evidence, fix, remedies, severity=severity)
    if (todays := case.host.variable(cmake.ARCHITECTURES_VARIABLE)) and _differ(todays, value):
        message = f"{start} stays {value}, though {cmake.ARCHITECTURES_VARIABLE} is now {todays}: CMake reads it once."
        remedies = [ConfigureAgain(build.folder, {cmake.ARCHITECTURES: todays})]
        return Fail(message, evidence, fix, remedies, severity="warning")
    limit = ceiling(case, release(toolkit)).get()
    if wanted and limit and not limit.meets(release(toolkit)) and (misfit := nvcc_fit.only_ptx(case, wanted)):
        # CMake caches nvcc's default, which many projects override for their targets.
        message = f"{start} {misfit.text}, from CUDA {release(toolkit)}; the driver compiles up to {limit}."
        return Fail(message, evidence | misfit.evidence, fix, remedies, severity="warning", cause="ptx-too-new")
    return Pass(evidence)


def _label(compiler: Compiler) -> str:
    return f"{compiler.family.need()} {compiler.version.need().major}"


@rule(
    "cmake-compiler",
    "host-compiler",
    _folders,
    caused_by=["cmake-toolkit"],
    question="whether nvcc accepts the host compiler of {}",
)
def cmake_compiler(build: CMakeBuild, case: Case) -> Verdict:
    """A CMake build folder holds a host compiler that is gone, or that its nvcc refuses.

    It is a warning if CUDAHOSTCXX or CXX now names another.
    """
    toolkit, host = build.toolkit.get(), build.host_compiler
    if toolkit is None or not toolkit.version.get():
        raise NotApplicable
    fix = _AFRESH.format("compiler")
    remedies = [_afresh(case, build, toolkit, one) for one in best_first(case)]
    for compiler in filter(None, (host, build.cxx_compiler)):
        if isinstance(compiler.family, Absent) and not compiler.for_nvcc:
            return Fail(f"{build.folder} was configured with {compiler.path}, which is gone.", {}, fix, remedies)
    if host and not build.allows_any_compiler and (accepted := refusal(case, toolkit, host)):
        message = f"In {build.folder}, nvcc {release(toolkit)} accepts {accepted}, and gets {_label(host)}."
        return Fail(message, {host.path: host.version, "chosen by": host.chosen_by}, fix, remedies)
    for variable, kept in ((cmake.HOST_COMPILER_VARIABLE, host), (cmake.CXX_VARIABLE, build.cxx_compiler)):
        todays = nvcc_fit.chosen_by(case, variable)
        if kept and todays and kept.version.get() and todays.version.get() and _label(kept) != _label(todays):
            message = (
                f"{build.folder} keeps using {_label(kept)} ({kept.path}), though {variable} now names "
                f"{_label(todays)}: CMake reads it once."
            )
            evidence: Evidence = {kept.path: kept.version, todays.path: todays.version}
            return Fail(message, evidence, fix, [_afresh(case, build, toolkit)], severity="warning")
    return Pass()
