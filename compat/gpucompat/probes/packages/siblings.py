"""Packages ship one library for each release of a framework, each CUDA, GPU or backend, and load only one."""

import re
from collections.abc import Callable, Iterable

from gpucompat.model.consumer import Choice, Consumer
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.packages.natives import Native

_BACKEND = re.compile(r"(?<![a-z])(cuda|cu(?=[0-9])|gpu|cpu|rocm|hip|xpu|mps|metal|vulkan)(?![a-z])", re.I)
_CUDA = re.compile(r"(?<![a-z])cu(?:da)?[-_]?(1[0-9])[._]?([0-9])?(?![0-9])", re.I)
# A number that follows the name of a partner, a GPU, a processor or a Python; or one that is written as a release is.
_TAG = (
    r"(?i)(?:cu|cuda|rocm|cudnn|trt|torch|pt|tf|sm|cc|arch|gfx|avx|sse|py|cp|python|abi|fa|\.so\.|(?<![a-z])v)[-_]?[0-9]{1,9}"
    r"|[0-9]{1,9}[._][0-9]{1,9}"
)
_FOR_CUDA = ("cuda", "cu", "gpu")


class Partners(NamedTuple):
    """What a package can go by as it picks."""

    framework: Consumer | None  # that is imported before it
    cuda_majors: frozenset[int]  # of all that is installed
    follows_framework: bool = False  # its descriptor says that it picks by the framework's CUDA alone
    variable: str = ""  # that overrides this, if it is set
    overridden: Version | None = None


class Pick(NamedTuple):
    loaded: Native | None = None
    others: tuple[Native, ...] = ()  # that fit as well, and may be for other GPUs
    choice: Choice | None = None


def _are_alternatives(group: list[Native], site: str) -> bool:
    """Files that are merely numbered, as the shards of a large library are, all load."""
    paths = [native.path.removeprefix(site) for native in group]
    if len({tuple(_BACKEND.findall(path)) for path in paths}) > 1:
        return True
    if len({tuple(re.findall(_TAG, path)) for path in paths}) > 1:
        return True
    # Each may be for one major of a library, as a file for each FFmpeg is.
    needs = {name for native in group for name in native.needed}
    needs -= needs.intersection(*(native.needed for native in group))
    return len({re.sub(r"(?:\.so\.|[-_])[0-9._]+", "", name) for name in needs}) < len(needs)


def _shape(path: str) -> str:
    return re.sub(r"[0-9._]", "", _BACKEND.sub("@", path))


def groups(natives: Iterable[Native], site: str) -> list[list[Native]]:
    """Siblings' paths differ only in the name of a backend, and in numbers that name what each is for."""
    found: dict[str, list[Native]] = {}
    for native in natives:
        found.setdefault(_shape(native.path.removeprefix(site)), []).append(native)
    split = []
    for group in found.values():
        split += [group] if len(group) == 1 or _are_alternatives(group, site) else [[native] for native in group]
    return split


def cuda_in(text: str) -> Version | None:
    """12 in cu12, and 12.8 in cuda128."""
    found = _CUDA.findall(text)
    return Version(".".join(filter(None, found[-1]))) if found else None


def _release_in(text: str, framework: str) -> Version | None:
    """2.9 in torch29, and 2.10 in torch210 or torch_2.10.0."""
    found = re.findall(rf"{re.escape(framework)}[-_]?([0-9])[._]?([0-9]{{1,2}})", text, re.I)
    return Version(".".join(found[-1])) if found else None


def _tags(group: list[Native], site: str, tag_in: Callable[[str], Version | None]) -> dict[Native, Version]:
    tags = {native: tag_in(native.path.removeprefix(site)) for native in group}
    return {native: tag for native, tag in tags.items() if tag}


def _nearest_first(tags: dict[Native, Version], wanted: Version) -> list[Native]:
    """The newest that is not above `wanted`, and so on down; then those above it."""
    below = sorted((one for one in tags if tags[one] <= wanted), key=lambda one: tags[one], reverse=True)
    return below + sorted((one for one in tags if one not in below), key=lambda one: tags[one])


def _for_backend(group: list[Native], site: str, framework: Consumer | None) -> list[Native]:
    def backend(native: Native) -> str:
        words = _BACKEND.findall(native.path.removeprefix(site))
        return words[-1].lower() if words else "cuda"

    for_cuda = [native for native in group if backend(native) in _FOR_CUDA]
    # With only one CUDA library it is a CUDA build, which loads that whatever its framework is.
    if framework and framework.backend.get() != "cuda" and len(for_cuda) > 1:
        return [native for native in group if backend(native) == framework.backend.get()]
    return for_cuda or group


def _choice(partner: str, tags: dict[Native, Version], wanted: Version, fits: bool) -> Choice:
    return Choice(partner=partner, offered=tuple(sorted(set(tags.values()))), wanted=wanted, fits=fits)


def _by_variable(tags: dict[Native, Version], partners: Partners, wanted: Version, usual: Version | None) -> Pick:
    named = next((native for native, tag in tags.items() if tag == wanted), None)
    usual_fits = usual is not None and any(tag.major == usual.major for tag in tags.values())
    choice = _choice("CUDA", tags, wanted, fits=named is not None)
    return Pick(named, choice=choice._replace(variable=partners.variable, fits_without_variable=usual_fits))


def pick(group: list[Native], site: str, partners: Partners, faults: Callable[[Native], int]) -> Pick:
    """Names narrow the choice where they can. Of those that remain, the package is taken to find one that loads."""
    framework = partners.framework
    candidates = _for_backend(group, site, framework)
    release = Version.find(framework.release.otherwise("")) if framework else None
    if framework and release:
        tags = _tags(candidates, site, lambda text: _release_in(text, framework.name))
        if len(set(tags.values())) > 1:
            candidates = [native for native, tag in tags.items() if release.within(tag)]
            nearest = _nearest_first(tags, release)[0]
            if not candidates and faults(nearest):
                return Pick(choice=_choice(framework.name, tags, release.cut(), fits=False))
            candidates = candidates or [nearest]
    tags, cuda = _tags(candidates, site, cuda_in), framework.cuda.get() if framework else None
    if tags and partners.overridden:
        return _by_variable(tags, partners, partners.overridden, cuda)
    if len(set(tags.values())) > 1 or (tags and partners.follows_framework):
        if cuda is None:
            for_what_is_here = [native for native, tag in tags.items() if tag.major in partners.cuda_majors]
            # The lowest major asks least of the driver, so it can raise no false alarm.
            return Pick(_soundest(sorted(for_what_is_here or tags, key=lambda one: tags[one].major), faults))
        in_order = _nearest_first(tags, cuda.cut())
        best = next((native for native in in_order if tags[native].major == cuda.major), None)
        if best is None and (partners.follows_framework or faults(in_order[0])):
            return Pick(choice=_choice("CUDA", tags, cuda.cut(), fits=False))
        candidates = [native for native in in_order if tags[native] == tags[best or in_order[0]]]
    if not candidates:
        return Pick()
    loaded = _soundest(candidates, faults)
    return Pick(loaded, others=tuple(native for native in candidates if native is not loaded))


def _soundest(candidates: list[Native], faults: Callable[[Native], int]) -> Native:
    if len(candidates) == 1:
        return candidates[0]
    counts = {}
    for native in candidates:
        counts[native] = faults(native)
        if not counts[native]:
            break
    return min(counts, key=lambda native: counts[native])
