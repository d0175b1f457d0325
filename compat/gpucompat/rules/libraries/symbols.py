"""Symbols and versions that won't resolve: the C and C++ runtimes, the two std::string ABIs, and the rest."""

from gpucompat.formats import mangling
from gpucompat.model.consumer import Consumer, Gap
from gpucompat.model.paths import file_name
from gpucompat.model.remedies import Remedy, UpdateCondaRuntime
from gpucompat.rules.base import Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import is_runtime, lacked, names_of, off_the_path, route
from gpucompat.rules.subjects import consumers

_ANY_FILE = consumers("framework", "package", "binary", "extension", cuda_only=False)


def unexplained_gaps(case: Case, consumer: Consumer) -> list[Gap]:
    """Those that are not the fault of an old runtime, of a hidden copy, or of one of NVIDIA's libraries."""
    gaps = [gap for gap in consumer.gaps if not is_runtime(gap) and not gap.cured_by]
    return [gap for gap in gaps if not case.library(gap.provider).name]


def _is_condas(case: Case, gap: Gap) -> bool:
    python = case.snapshot.python.get()
    if python is None or not python.conda:
        return False
    # glibc is always the system's.
    return gap.provider.startswith(f"{python.prefix}/") and not gap.names[0].startswith("GLIBC_")


@rule("system-runtime", "system-runtime", _ANY_FILE, question="whether glibc and libstdc++ are new enough for {}")
def system_runtime(consumer: Consumer, case: Case) -> Verdict:
    """glibc or libstdc++ is older than a file needs.

    The loader stops with "version `GLIBCXX_3.4.30' not found". conda's own libstdc++ is a common source.
    """
    gap = next((gap for gap in consumer.gaps if is_runtime(gap)), None)
    if gap is None:
        return Pass()
    message = f"{file_name(gap.needed_by)} needs {gap.names[0]}, which {gap.provider} does not have."
    fix = "Use a build for an older distribution, or compile it here."
    remedies: list[Remedy] = []
    loads = [load for load in consumer.all_loads() if load.path == gap.provider]
    if loads and gap.cured_by:
        message += f" It is loaded {route(loads[0])}, and hides {gap.cured_by[0]}, which has it."
        remedies += off_the_path(loads, list(gap.cured_by))
    if _is_condas(case, gap):
        fix = "Update this conda environment's C++ runtime."
        remedies.append(UpdateCondaRuntime())
    return Fail(message, names_of(gap), fix, remedies, key=gap.provider)


@rule(
    "cxx-abi",
    "cxx-abi",
    _ANY_FILE,
    caused_by=["extension-mismatch"],
    question="whether the files of {} agree on the C++ ABI",
)
def cxx_abi(consumer: Consumer, case: Case) -> Verdict:
    """Two files were built with different std::string ABIs (_GLIBCXX_USE_CXX11_ABI).

    A function is there, but under the name that the other ABI gives it.
    """
    gap = next((gap for gap in consumer.gaps if gap.kind == "string-abi" and gap.names), None)
    if gap is None:
        return Pass()
    if mangling.string_abi(gap.names[0]) == "new":
        own, other, setting = "C++11", "pre-C++11", 0
    else:
        own, other, setting = "pre-C++11", "C++11", 1
    message = (
        f"{file_name(gap.needed_by)} is built with the {own} std::string and {file_name(gap.provider)} with the "
        f"{other} one, so {lacked(gap)} is not found."
    )
    fix = f"Rebuild {consumer.name} with -D_GLIBCXX_USE_CXX11_ABI={setting}, or take its build for that ABI."
    return Fail(message, names_of(gap), fix)


@rule(
    "symbol-missing",
    "package-mismatch",
    consumers("framework", "package", "binary", cuda_only=False),
    caused_by=[
        "cuda-mixed",
        "library-shadowed",
        "library-missing",
        "library-damaged",
        "system-runtime",
        "cxx-abi",
        "partner-mismatch",
    ],
    question="whether all the symbols needed by {} are found",
)
def symbol_missing(consumer: Consumer, case: Case) -> Verdict:
    """A program needs a symbol or version that none of the libraries it loads has."""
    gap = next((gap for gap in unexplained_gaps(case, consumer) if gap.kind != "string-abi"), None)
    if gap is None:
        return Pass()
    where = f"{gap.provider} lacks" if gap.provider else "no library that it loads has"
    message = f"{file_name(gap.needed_by)} needs {lacked(gap)}, which {where}."
    # A library may leave symbols to the program that opens it.
    may_be_left = not gap.provider and ".so" in file_name(consumer.path)
    fix = "Rebuild it against the installed libraries."
    owner = mangling.namespace(gap.names[0]) if gap.names else ""
    if partner := next((name for name in consumer.links if owner and owner in name), None):
        message = (
            f"{consumer.label()} was built for another release of {partner} than {case.snapshot.release(partner)}: "
            f"it needs {lacked(gap)}, which is not there."
        )
        fix, may_be_left = f"Install releases of {consumer.name} and {partner} that came out together.", False
    return Fail(message, names_of(gap), fix, severity=error_unless(may_be_left))
