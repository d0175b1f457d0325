"""conda's packages that are built with CUDA. Their libraries lie outside site-packages, where no RECORD lists them."""

import json
import re
from collections.abc import Iterator

from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import canonical
from gpucompat.model.version import Version
from gpucompat.probes.context import Context

_OF_CUDA = (
    r"__cuda|cuda-|cudatoolkit|cudnn|cutensor|cusparselt|nccl|nsight|gds-tools|libnpp|libnv|libcu(?!rl|ps|gr|ml|df|vs)"
)
_FOR_THE_CPU = r"(?<![a-z])(?:cpu|nocuda|nogpu)(?![a-z])"
_DEPENDS = r'"depends": ?\[([^\]]{0,20000})\]'
# The keys are sorted, so `depends` comes before the list of files, which can take megabytes.
_HEAD = 1 << 15
_DISTRIBUTION = r"site-packages/([^/]{1,200}?)-[0-9][^/]{0,99}\.(?:dist|egg)-info"


class CondaBuild(NamedTuple):
    name: str  # of the Python distribution that it installs, or else its own
    version: str
    cuda: Version | None
    files: list[str]
    is_top: bool  # no package with files of its own depends on it


def _is_of_cuda(name: str) -> bool:
    return re.match(_OF_CUDA, name) is not None


def _depends(context: Context, record: str) -> dict[str, str]:
    listed = re.search(_DEPENDS, context.files.text(record, _HEAD))
    return dict(re.findall(r'"([^" ]{1,200}) ?([^"]{0,200})"', listed[1])) if listed else {}


def _files(context: Context, record: str) -> list[str]:
    try:
        return [str(path).replace("\\", "/") for path in json.loads(context.files.text(record))["files"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        context.unread.add(record, "it is damaged", "verdict")
        return []


class _Installed:
    def __init__(self, context: Context, prefix: str) -> None:
        folder = f"{prefix}/conda-meta"
        names = [name for name in context.files.names(folder) if name.endswith(".json") and name.count("-") > 1]
        self.records = {name.rsplit("-", 2)[0]: f"{folder}/{name}" for name in names}
        self.depends = {name: _depends(context, record) for name, record in self.records.items()}

    def is_top(self, name: str) -> bool:
        # A package such as NAME-gpu has no files, and only selects one build of NAME.
        return not any(name in needs and not other.startswith(f"{name}-") for other, needs in self.depends.items())


def builds_with_cuda(context: Context, prefix: str, versions: dict[str, str]) -> Iterator[CondaBuild]:
    """CUDA's own packages are left out: they are judged as the needs of others."""
    if not any(map(_is_of_cuda, versions)):
        return
    installed = _Installed(context, prefix)
    for name, needs in installed.depends.items():
        if _is_of_cuda(name) or not any(map(_is_of_cuda, needs)):
            continue
        files = _files(context, installed.records[name])
        distribution = next(filter(None, (re.search(_DISTRIBUTION, path) for path in files)), None)
        yield CondaBuild(
            name=canonical(distribution[1]) if distribution else name,
            version=versions[name],
            cuda=Version.find(needs.get("cuda-version") or needs.get("cudatoolkit") or ""),
            files=[f"{prefix}/{path}" for path in files],
            is_top=installed.is_top(name),
        )


def builds_for_the_cpu(context: Context, prefix: str) -> list[str]:
    """The packages, installed for their own sake, whose build is marked as the one without CUDA."""
    installed = _Installed(context, prefix)
    marked = [name for name, record in installed.records.items() if re.search(_FOR_THE_CPU, record.rpartition("-")[2])]
    # NAME often only wraps libNAME, which is the one that is marked.
    wrapped = [name.removeprefix("lib") if name.removeprefix("lib") in installed.records else name for name in marked]
    return [name for name in dict.fromkeys(wrapped) if installed.is_top(name)]
