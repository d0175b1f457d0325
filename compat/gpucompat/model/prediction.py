"""What only a project's files can show, beside the facts that an installed environment has too."""

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.project import FileKind, Location, Platform, Wanted
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version


class SourceBuild(NamedTuple):
    """A package whose install runs nvcc, and what it will find at that step."""

    package: str
    nvcc: Fact[Version | None] = UNSEEN  # known as None: there is one, of a version that we can't tell
    framework: str = ""
    framework_cuda: Version | None = None
    waived_by: tuple[str, ...] = ()
    oldest_capability: Version | None = None


class Lack(NamedTuple):
    """NVIDIA's libraries that a package needs, and that nothing in the project brings."""

    consumer: str
    libraries: tuple[str, ...]  # file names, or the wheels that it requires
    # False where the machine, or a step that we could not follow, may provide them.
    is_certain: bool = False
    are_wheels: bool = False


class Prediction(NamedTuple):
    file: str
    kind: FileKind
    platform: Platform = Platform()
    image: str = ""
    manifest: str = ""  # the file that its manager's settings are in
    packages: tuple[Wanted, ...] = ()  # those that bear on the GPU
    brought_by: dict[str, str] = {}  # package: the one that requires it, where the project does not name it
    locations: dict[str, Location] = {}  # by the subject of a finding
    builds: tuple[SourceBuild, ...] = ()
    lacks: tuple[Lack, ...] = ()
    glibc_floors: dict[str, Version] = {}  # by consumer
    remarks: tuple[str, ...] = ()
