"""What a project's files would install, before any table is asked."""

from typing import Literal

from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

FileKind = Literal["uv.lock", "pylock", "poetry.lock", "pixi.lock", "requirements", "pyproject", "conda", "dockerfile"]
# The tool that keeps an environment in step with the project's files, and so undoes what pip changes in it.
Manager = Literal["uv", "poetry", "pixi"]
Ecosystem = Literal["pypi", "conda", "system"]  # "system" is apt, dnf and the like
# "" where the file does not say.
Form = Literal["", "wheel", "source"]


class Location(NamedTuple):
    file: str
    line: int = 0  # 0 for the file as a whole

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Platform(NamedTuple):
    os: Literal["linux", "windows"] = "linux"
    machine: str = "x86_64"
    python: Version | None = None
    glibc: Version | None = None


class Choices(NamedTuple):
    """What the user chooses of a project."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # for pixi, the environment
    build_args: dict[str, str] = {}
    platform: Platform = Platform()


class Wanted(NamedTuple):
    """One package that would be installed."""

    name: str  # canonical
    location: Location
    version: str = ""  # exact, with its local label; "" if it is not pinned
    specifier: str = ""  # as pip or conda takes it, where `version` is ""
    extras: tuple[str, ...] = ()
    ecosystem: Ecosystem = "pypi"
    # Where it may come from beside the default index: indexes, pages of links or channels. In a lock, the one.
    indexes: tuple[str, ...] = ()
    url: str = (
        ""  # of the file, repository or folder, where the project names one or the lock has one for this platform
    )
    form: Form = ""
    build: str = ""  # conda's build string
    # Its requirements on this platform, where a lock has them: names, or for conda "name specifier".
    requires: tuple[str, ...] = ()
    direct: bool = False  # the project itself asks for it
    group: str = ""  # the extra or group that asks for it, as "extra:NAME" or "group:NAME"; "" for the main list


class Install(NamedTuple):
    """One run of an installer."""

    packages: tuple[Wanted, ...]
    # Nothing is installed but these: they are a lock's, or given with --no-deps.
    is_closed: bool = False
    variables: dict[str, str] = {}  # that are set for it
    # Bounds on whatever it would add, and requirements that take the place of any other on the same package.
    constraints: tuple[Wanted, ...] = ()
    overrides: tuple[Wanted, ...] = ()
    removes: tuple[str, ...] = ()  # it uninstalls these
    # A step that may install anything, such as a script or a copy from another image. It has no packages.
    unfollowed: Location | None = None


class Project(NamedTuple):
    file: str  # that was read
    kind: FileKind
    installs: tuple[Install, ...] = ()  # in their order; only a Dockerfile has several
    platform: Platform = Platform()  # with the Python that markers were judged for
    manager: Manager | None = None
    image: str = ""  # what the last stage of a Dockerfile is built on, with its arguments filled in
    image_location: Location | None = None
    variables: dict[str, str] = {}  # that the Dockerfile leaves set; $NAME stays where the base image would fill it in
    # What could not be followed, and may hold a GPU package: its place, and why.
    unread: dict[str, str] = {}
    remarks: tuple[str, ...] = ()  # such as which other files of the folder were passed over


class Managed(NamedTuple):
    """The project that an installed environment belongs to."""

    manager: Manager
    folder: str
    direct: tuple[str, ...] = ()  # the packages that the project itself asks for
