"""Does an nvcc, or a list of architectures for it, fit the GPUs? For variables and for CMake's cache alike."""

from gpucompat.model.arch_lists import ArchList
from gpucompat.model.cmake import COMPILER_VARIABLE
from gpucompat.model.facts import Absent, Known
from gpucompat.model.gpu_code import parse_targets
from gpucompat.model.host import Compiler, Gpu, Toolkit
from gpucompat.model.paths import folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence
from gpucompat.rules.case import Case


class Misfit(NamedTuple):
    """`text` completes a sentence that starts with the list or the compiler."""

    text: str
    evidence: Evidence = {}
    stops_the_build: bool = False
    spares_a_gpu: bool = False  # what is built still runs on another GPU of this machine


def chosen_by(case: Case, variable: str) -> Compiler | None:
    if not case.host.variable(variable):
        return None
    return next((one for one in case.snapshot.compilers.otherwise(()) if one.chosen_by == variable), None)


def with_nvcc(case: Case) -> list[Toolkit]:
    return [one for one in case.snapshot.toolkits.otherwise(()) if one.nvcc.get() and one.version.get()]


def in_cudacxx(case: Case) -> Toolkit | None:
    compiler = chosen_by(case, COMPILER_VARIABLE)
    if compiler is None or isinstance(compiler.family, Absent):
        return None
    root = folder_of(folder_of(compiler.path))
    return next((one for one in with_nvcc(case) if one.root == root and "clang" not in compiler.path), None)


def selected(case: Case) -> Toolkit | None:
    """The toolkit that the user's shell selects. One that merely lies in a usual place shows no wish."""
    for way in ("PATH", "CUDA_PATH", "CUDA_HOME"):
        for toolkit in with_nvcc(case):
            if way in toolkit.found_by:
                return toolkit
    return None


def for_cmake(case: Case) -> Toolkit | None:
    """The toolkit for a folder that is configured today."""
    return in_cudacxx(case) if case.host.variable(COMPILER_VARIABLE) else selected(case)


def release(toolkit: Toolkit) -> Version:
    return toolkit.version.need().cut()


def _gpus(case: Case) -> list[Gpu]:
    return [gpu for gpu in case.snapshot.all_gpus() if gpu.capability.get() and not gpu.hidden]


def _name(gpu: Gpu) -> str:
    capability = str(gpu.capability.need())
    return gpu.label() if gpu.label().endswith(capability) else f"{gpu.label()} ({capability})"


def _for_gpus(case: Case, text: str, unfit: list[Gpu], evidence: Evidence) -> Misfit:
    # GPUs that the user names must all fit.
    spares_a_gpu = len(unfit) < len(_gpus(case)) and not case.policy.gpus
    evidence = {**evidence, "capability": unfit[0].capability}
    return Misfit(f"{text} {listing(map(_name, unfit))}", evidence, spares_a_gpu=spares_a_gpu)


def dropped_gpus(case: Case, toolkit: Toolkit) -> Misfit | None:
    """A GPU that is newer than the toolkit is no misfit, since it runs the PTX of an older one."""
    if not _gpus(case):
        return None
    oldest = case.matrices.oldest_capability(release(toolkit))
    dropped = [gpu for gpu in _gpus(case) if gpu.capability.need() < oldest.need()]
    if not dropped:
        return None
    text = f"needs compute capability {oldest.need()} or later, and so no longer supports"
    return _for_gpus(case, text, dropped, {"nvcc": toolkit.version, "its oldest GPU": oldest})


def misfit_of(case: Case, wanted: ArchList, toolkit: Toolkit) -> Misfit | None:
    if wanted.malformed:
        example = "80;86-real" if wanted.notation == "cmake" else "8.0;8.6+PTX"
        words = listing(repr(word[:40]) if word else "an empty entry" for word in wanted.malformed)
        return Misfit(f"has {words}, where a list such as {example} is needed", stops_the_build=True)
    row = case.matrices.cuda(release(toolkit))
    if refused := [entry.text for entry in wanted.entries if entry.sm not in row.need().targets]:
        assert isinstance(row, Known)
        known = Known(" ".join(row.value.targets), row.origin, row.weak)
        text = f"asks for {listing(refused)}, which nvcc {release(toolkit)} can't compile for"
        return Misfit(text, {"nvcc": toolkit.version, "its targets": known}, stops_the_build=True)
    if unserved := [gpu for gpu in _gpus(case) if not wanted.serves(gpu.capability.need())]:
        return _for_gpus(case, "gives no code for", unserved, {})
    return None


def only_ptx(case: Case, wanted: ArchList) -> Misfit | None:
    by_ptx = [gpu for gpu in _gpus(case) if not wanted.serves(gpu.capability.need(), ptx=False)]
    return _for_gpus(case, "gives only PTX for", by_ptx, {}) if by_ptx else None


def fitted(case: Case, wanted: ArchList, toolkit: Toolkit) -> ArchList:
    """The list without what this nvcc refuses, and with the best code that it has for each GPU."""
    row = case.matrices.cuda(release(toolkit)).get()
    wanted = wanted.respelled()
    if row is None:
        return wanted
    wanted = wanted._replace(entries=tuple(entry for entry in wanted.entries if entry.sm in row.targets))
    plain = [target for target in parse_targets(row.targets) if not target.suffix]
    newest = max(plain).capability
    for gpu in _gpus(case):
        capability = gpu.capability.need()
        usable = [target.capability for target in plain if target.runs_on(capability)]
        if usable and not wanted.serves(capability, ptx=False):
            wanted = wanted.with_gpu(max(usable))
        elif not wanted.serves(capability) and newest < capability:
            wanted = wanted.with_gpu(newest, ptx=True)
    # The PTX of the oldest target runs on all the others.
    return wanted if wanted.entries else wanted.with_gpu(min(plain).capability, ptx=True)
