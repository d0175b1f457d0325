"""What a consumer was built for: its GPU code and its cuDNN, from its files or else from its descriptor's rows."""

from functools import lru_cache

from gpucompat.matrix.rows import Build
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Fact, Known, Unknown, derived
from gpucompat.model.gpu_code import CodeGroup, parse_targets
from gpucompat.model.version import Version
from gpucompat.rules.case import Case

_TEGRA = (Version("5.3"), Version("6.2"), Version("7.2"), Version("8.7"))
_XAVIER = Version("7.2")
# A package that builds for each GPU also has a few special kernels for GPUs that it does not support as a whole.
_SHARE_THAT_SHOWS_SUPPORT = 0.25


def installed_by_conda(case: Case, consumer: Consumer) -> bool:
    return any(
        name in case.snapshot.conda_packages() for name in (consumer.name, *case.descriptor(consumer).conda_names)
    )


def _is_published_build(case: Case, consumer: Consumer, release: str) -> bool:
    public, _, local = release.partition("+")
    if not public.replace(".", "").isdigit():
        return False
    # Someone's word for a release often leaves out the tag that would show a special build.
    tag_fits = local.startswith("cu") if local else case.knowledge.files_were_read
    same_platform = case.os == "linux" and case.host.machine.get() in ("x86_64", None)
    return tag_fits and same_platform and not installed_by_conda(case, consumer)


def build_row(case: Case, consumer: Consumer) -> Fact[Build]:
    """Weak unless this is certainly the published build that the row describes."""
    release, cuda = consumer.release.get(), consumer.cuda.get()
    if not release or not cuda or consumer.kind != "framework":
        return Unknown(f"we could not tell which build of {consumer.name} this is")
    row = case.matrices.build(consumer.name, release, cuda.cut())
    if not isinstance(row, Known):
        return row
    return Known(row.value, row.origin, weak=row.weak or not _is_published_build(case, consumer, release))


def code_of(case: Case, consumer: Consumer) -> Fact[tuple[CodeGroup, ...]]:
    if isinstance(consumer.code, Unknown):
        row = build_row(case, consumer)
        if isinstance(row, Known) and row.value.targets:
            return derived(row, (CodeGroup(row.value.targets),))
    return consumer.code


# Each rule on GPU code asks this of each target and of each fix that is tried, and a fleet has the same builds.
@lru_cache(maxsize=1 << 12)
def _share(groups: tuple[CodeGroup, ...], gpu: str, ptx: bool, exact: bool) -> float:
    """With `exact`, machine code counts only if it is for this very chip."""
    capability, fitting = Version(gpu), 0
    for group in groups:
        targets = [target for target in parse_targets(group.targets) if ptx or not target.ptx]
        if any(one.capability == capability if exact and not one.ptx else one.runs_on(capability) for one in targets):
            fitting += group.containers
    return fitting / max(1, sum(group.containers for group in groups))


class Kernels:
    """A consumer's GPU code, and which GPUs it serves."""

    def __init__(self, case: Case, consumer: Consumer, groups: tuple[CodeGroup, ...]) -> None:
        self._consumer = consumer
        self._descriptor = case.descriptor(consumer)
        self._groups = groups

    def share_for(self, capability: Version, ptx: bool = True) -> float:
        """The share of its containers with code for this GPU. Their targets' union and intersection both mislead."""
        return _share(self._groups, capability.text, ptx, self._wants_exact_code(capability))

    def serve(self, capability: Version, ptx: bool = True) -> bool:
        least = _SHARE_THAT_SHOWS_SUPPORT if self._descriptor.kernels == "for-each-gpu" else 0
        return self.share_for(capability, ptx) > least

    def _wants_exact_code(self, capability: Version) -> bool:
        until = self._descriptor.tegra_exact_until
        if until is None or capability not in _TEGRA:
            return False
        # From that CUDA on, Xavier and Orin count like any other GPU. The older Tegras never do.
        cuda = self._consumer.cuda.get()
        return capability < _XAVIER or cuda is None or cuda < until


def only_special_kernels(consumer: Consumer) -> bool:
    """An extension with separate kernels for a few GPU generations, and none for all, has another way for the rest."""
    if consumer.kind not in ("extension", "package"):
        return False
    served: set[int] = set()
    for group in consumer.code.otherwise(()):
        generations = {target.capability.major for target in parse_targets(group.targets) if not target.ptx}
        if len(generations) != 1:
            return False
        served |= generations
    return len(served) > 1


def built_cudnn(case: Case, consumer: Consumer) -> Fact[Version]:
    """Where its files give only the major, its build's row may have the minor."""
    own = consumer.cudnn.get()
    if not case.descriptor(consumer).cudnn.minor_in_builds or (own and len(own.parts) > 1):
        return consumer.cudnn
    row = build_row(case, consumer)
    if isinstance(row, Known) and row.value.cudnn and (not own or row.value.cudnn.within(own)):
        return derived(row, row.value.cudnn)
    return consumer.cudnn


def cudnn_fits(built: Version, loaded: Version) -> bool:
    """https://docs.nvidia.com/deeplearning/cudnn/latest/developer/forward-compatibility.html"""
    if built.major < 7:
        return loaded.agrees(built.cut())
    return loaded.major == built.major and loaded.meets(built.cut())
