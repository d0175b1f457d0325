"""Does nvcc accept the host compiler, and does it go with the framework?"""

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, NotApplicable, Undecidable, derived
from gpucompat.model.host import BUILD_VARIABLES, NVCC_FLAG_VARIABLES, Compiler, CompilerLimits, Toolkit
from gpucompat.model.remedies import InstallCompiler, Remedy, UseCompiler, UseToolkit
from gpucompat.model.result import Severity
from gpucompat.model.version import Version
from gpucompat.rules import versions
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case


def _with_nvcc(case: Case) -> Toolkit:
    case.snapshot.toolkits.need()
    toolkit = case.snapshot.toolkit()
    if toolkit is None or isinstance(toolkit.nvcc, Absent):
        raise NotApplicable
    return toolkit


def _limits(case: Case, toolkit: Toolkit) -> Fact[CompilerLimits]:
    """The toolkit's own header outranks the table."""
    if toolkit.limits.get():
        return toolkit.limits
    row = case.matrices.compiler_limits(toolkit.version.need())
    if not isinstance(row, Known):
        return row
    listed = row.value
    limits = CompilerLimits(
        gcc_max=listed.gcc_max, clang_max=listed.clang_max, msvc_min=listed.msvc_min, msvc_max=listed.msvc_max
    )
    return derived(row, limits)


def _msc_ver(version: Version) -> int:
    """19.38 is 1938 to the macro _MSC_VER."""
    return 100 * version.major + version.minor


def _accepted_instead(limits: CompilerLimits, family: str, version: Version) -> str | None:
    """What nvcc accepts, if it does not accept this."""
    if family == "gcc" and limits.gcc_max:
        return f"gcc up to {limits.gcc_max}" if version.major > limits.gcc_max else None
    if family == "clang" and limits.clang_max:
        accepted = version <= limits.clang_max or version.within(limits.clang_max)
        return None if accepted else f"clang up to {limits.clang_max}"
    if family == "msvc" and limits.msvc_min and limits.msvc_max:
        span = " to ".join(f"{number // 100}.{number % 100:02}" for number in (limits.msvc_min, limits.msvc_max))
        return None if limits.msvc_min <= _msc_ver(version) <= limits.msvc_max else f"MSVC {span}"
    raise Undecidable(f"we don't know which versions of {family} this nvcc accepts")


def _check_is_waived(case: Case) -> bool:
    return any("allow-unsupported-compiler" in (case.host.variable(name) or "") for name in NVCC_FLAG_VARIABLES)


def refusal(case: Case, toolkit: Toolkit, compiler: Compiler) -> str | None:
    """What this toolkit's nvcc accepts, if it is known to refuse the compiler."""
    if _check_is_waived(case) or not compiler.version.get():
        return None
    return _accepted_instead(_limits(case, toolkit).need(), compiler.family.need(), compiler.version.need())


def _preference(compiler: Compiler) -> list[int]:
    """The platform's usual family before clang, then the newest, then the C++ driver before the C one."""
    return [compiler.family.get() != "clang", compiler.version.need().major, "++" in compiler.path]


def best_first(case: Case) -> list[Compiler]:
    """The host compilers whose versions are known."""
    known = [one for one in case.snapshot.compilers.otherwise(()) if one.version.get() and one.family.get()]
    return sorted(known, key=_preference, reverse=True)


def _alternatives(case: Case, limits: CompilerLimits, compiler: Compiler) -> list[Remedy]:
    chosen_by_variable = compiler.chosen_by.isupper() and compiler.chosen_by != "PATH"
    variable = compiler.chosen_by if chosen_by_variable else compiler.selector
    if not variable:
        return []
    others = [other for other in best_first(case) if other is not compiler]
    remedies: list[Remedy] = [UseCompiler(other.path, variable) for other in others]
    if limits.gcc_max and case.os == "linux":
        remedies.append(InstallCompiler(limits.gcc_max, variable))
    return remedies


def _chosen(case: Case) -> list[tuple[str, Compiler]]:
    found = []
    for compiler in case.snapshot.compilers.otherwise(()):
        if compiler.for_nvcc:
            found.append(("nvcc", compiler))
        elif compiler.chosen_by in BUILD_VARIABLES:
            found.append((compiler.chosen_by, compiler))
    return found


def _weight_of_absence(case: Case, compiler: Compiler) -> Severity:
    if case.snapshot.building:
        return "error"
    # Many images have nvcc and no compiler. A variable that names a missing one is a mistake.
    return "note" if compiler.chosen_by == "PATH" else "warning"


def _weight_of_refusal(case: Case, toolkit: Toolkit, compiler: Compiler) -> Severity:
    # A dump shows the default compiler, which the build may not use.
    if _check_is_waived(case) or not case.knowledge.files_were_read:
        return "warning"
    if case.snapshot.building:
        return "error"
    is_selected = any(how in toolkit.found_by for how in ("PATH", "CUDA_HOME", "CUDA_PATH"))
    return error_unless(not (compiler.for_nvcc and is_selected))


@rule("host-compiler", "host-compiler", _chosen, question="whether nvcc accepts the host compiler")
def host_compiler(compiler: Compiler, case: Case) -> Verdict:
    """nvcc does not accept the host compiler.

    The limits come from the toolkit's own host_config.h. The compiler that nvcc calls by itself is an error;
    one in CUDAHOSTCXX, CXX or CC is a warning, and an error with --build.
    """
    toolkit = _with_nvcc(case)
    nvcc = f"nvcc {toolkit.version.need().cut()}" if toolkit.version.get() else "nvcc"
    limits = _limits(case, toolkit)
    if isinstance(compiler.family, Absent):
        return Fail(
            message=f"{nvcc} will call {compiler.path}, which is not found.",
            evidence={},
            fix="Install a C++ compiler.",
            remedies=_alternatives(case, limits.need(), compiler),
            severity=_weight_of_absence(case, compiler),
        )
    family, version = compiler.family.need(), compiler.version.need()
    evidence: Evidence = {"compiler": compiler.version, "chosen by": compiler.chosen_by}
    accepted = _accepted_instead(limits.need(), family, version)
    if accepted is None:
        return Pass(evidence)
    assert isinstance(limits, Known)
    evidence["limit"] = derived(limits, accepted)
    how = "it will call" if compiler.for_nvcc else f"{compiler.chosen_by} names"
    place = f" ({compiler.path}, from {compiler.chosen_by})" if compiler.path else ""
    severity = _weight_of_refusal(case, toolkit, compiler)
    return Fail(
        message=f"{nvcc} accepts {accepted}, and {how} {family} {version}{place}.",
        evidence=evidence,
        fix=f"Give nvcc {accepted} with -ccbin, or use a newer toolkit.",
        remedies=_alternatives(case, limits.value, compiler),
        severity=severity,
        # Each error needs its own variable mended, but warnings of one compiler are said once.
        key="" if severity == "error" else f"{family} {version}",
    )


def _nvccs_compiler(case: Case) -> list[tuple[str, Compiler]]:
    compiler = versions.host_compiler(case)
    return [("nvcc", compiler)] if compiler else []


@rule(
    "stl-too-new",
    "host-compiler",
    _nvccs_compiler,
    caused_by=["host-compiler"],
    question="whether Microsoft's standard library accepts this nvcc",
)
def stl_too_new(compiler: Compiler, case: Case) -> Verdict:
    """Microsoft's standard library refuses this nvcc, with error STL1002."""
    if compiler.family.get() != "msvc":
        raise NotApplicable
    cuda, version = _with_nvcc(case).version.need(), compiler.version.need()
    row = case.matrices.stl_floor(_msc_ver(version))
    if not isinstance(row, Known) or cuda.meets(row.value.cuda):
        return Pass({"compiler": compiler.version})
    message = f"The standard library of MSVC {version} needs CUDA {row.value.cuda} or later; nvcc is {cuda.cut()}."
    return Fail(message, {"floor": derived(row, row.value.cuda)}, "Use a newer toolkit, or an older MSVC toolset.")


def builders_of_extensions(case: Case) -> list[tuple[str, Consumer]]:
    return [(one.name, one) for one in case.programs if case.descriptor(one).toolkit_search]


def toolkit_of(case: Case, consumer: Consumer, toolkits: tuple[Toolkit, ...]) -> Toolkit | None:
    for how in case.descriptor(consumer).toolkit_search:
        for toolkit in toolkits:
            if how in toolkit.found_by:
                return toolkit
    return None


def _fitting_toolkits(toolkits: tuple[Toolkit, ...], cuda: Version) -> list[Remedy]:
    """The nearest minor first."""
    usable = [toolkit for toolkit in toolkits if toolkit.nvcc.get() and toolkit.version.get()]
    fitting = [toolkit for toolkit in usable if toolkit.version.need().major == cuda.major]
    fitting.sort(key=lambda toolkit: abs(toolkit.version.need().minor - cuda.minor))
    return [UseToolkit(toolkit.root) for toolkit in fitting]


@rule("toolkit-mismatch", "toolkit-mismatch", builders_of_extensions, question="whether nvcc matches the CUDA of {}")
def toolkit_mismatch(consumer: Consumer, case: Case) -> Verdict:
    """The nvcc that builds torch's extensions is of another CUDA than torch.

    torch brings its own CUDA, so this matters only with --build. Then another major, or no nvcc,
    is an error, as it is to torch; another minor is a warning.
    """
    if not case.snapshot.building:
        raise NotApplicable
    cuda = consumer.cuda.need().cut()
    toolkits = () if isinstance(case.snapshot.toolkits, Absent) else case.snapshot.toolkits.need()
    toolkit, remedies = toolkit_of(case, consumer, toolkits), _fitting_toolkits(toolkits, cuda)
    fix = f"Install the CUDA {cuda} toolkit, and point CUDA_HOME at it."
    if toolkit is None or isinstance(toolkit.nvcc, Absent):
        return Fail(f"Building extensions for {consumer.label()} needs nvcc, and there is none.", {}, fix, remedies)
    version = toolkit.version.need().cut()
    evidence: Evidence = {"nvcc": toolkit.version, f"{consumer.name}'s CUDA": consumer.cuda}
    if version.agrees(cuda):
        return Pass(evidence)
    same_major = version.major == cuda.major
    reaction = "warn as it builds" if same_major else "refuse to build"
    message = (
        f"{consumer.label()} uses CUDA {cuda} and nvcc is {version}, so {consumer.name} will {reaction} extensions."
    )
    return Fail(message, evidence, fix, remedies, severity=error_unless(same_major))
