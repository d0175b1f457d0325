"""The newest CUDA that the driver fully supports, by itself or with cuda-compat's help."""

from gpucompat.matrix.gpu_names import model_named
from gpucompat.matrix.rows import GpuKind
from gpucompat.model.facts import Fact, Known, Undecidable
from gpucompat.model.host import DriverFile
from gpucompat.model.version import Version
from gpucompat.rules.case import Case


def gpu_kinds(case: Case) -> set[GpuKind | None]:
    """None stands for a GPU whose model we don't know."""
    kinds: set[GpuKind | None] = set()
    for gpu in case.snapshot.all_gpus():
        model = model_named(gpu.name.otherwise(""), case.matrices)
        kinds.add(model.kind if model else None)
    return kinds


def _of_branch(case: Case, version: Fact[Version], os: str) -> Fact[Version]:
    if not isinstance(version, Known):
        return version
    row = case.matrices.branch(version.value, os)
    if not isinstance(row, Known):
        return row
    return Known(row.value.cuda, f"driver {version.value}: {row.origin}", row.weak or version.weak)


def _of_jetpack(case: Case) -> Fact[Version]:
    if not isinstance(case.host.l4t, Known):
        return case.host.l4t
    row = case.matrices.jetpack(case.host.l4t.value)
    if not isinstance(row, Known):
        return row
    return Known(row.value.cuda, f"JetPack {row.value.jetpack}: {row.origin}", row.weak)


def host_ceiling(case: Case) -> Fact[Version]:
    """What the driver answered, else what the tables say of it without cuda-compat."""
    if case.driver.ceiling.get():
        return case.driver.ceiling
    if case.variant == "jetson":
        return _of_jetpack(case)
    return _of_branch(case, case.driver.version, case.driver_os)


def accepts_the_driver(case: Case, compat: DriverFile) -> bool:
    host, own = case.driver.version.need(), compat.version.need()
    if host.major >= own.major:
        return host.major == own.major and host <= own
    branches = compat.branches
    if not branches:
        cuda = case.matrices.branch(own).need().cuda
        branches = case.matrices.compat(cuda).need().branches
    return host.major in branches


def compat_in_use(case: Case) -> DriverFile | None:
    """For a driver that is named and not observed: the cuda-compat that will be loaded over it."""
    if not case.driver.assumed or case.os != "linux" or case.variant:
        return None
    winner = case.driver.winner()
    if winner and winner.kind == "compat":
        return winner
    if case.knowledge.is_of_a_machine and not case.in_container:
        return None
    # NVIDIA's container runtime adds /usr/local/cuda/compat itself, where that is newer and accepts the host's driver.
    for copy in case.driver.compat:
        if copy.via and case.driver.version.need().major < copy.version.need().major and accepts_the_driver(case, copy):
            return copy
    return None


def ceiling(case: Case, wanted: Version) -> Fact[Version]:
    """With cuda-compat, if `wanted` needs it and it will really apply."""
    own = host_ceiling(case)
    if not isinstance(own, Known) or own.value.meets(wanted):
        return own
    compat = compat_in_use(case)
    if compat is None or not accepts_the_driver(case, compat) or "consumer" in gpu_kinds(case):
        return own
    if gpu_kinds(case) != {"data-centre"}:
        raise Undecidable(
            "it relies on cuda-compat, which works on data-centre GPUs and a few others; name one with --gpu"
        )
    return _of_branch(case, compat.version, "linux")
