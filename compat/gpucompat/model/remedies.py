"""Changes that a rule proposes. `fixes` turns each into steps, and tries those on the snapshot."""

from typing import Literal

from gpucompat.model.consumer import Owner
from gpucompat.model.record import NamedTuple
from gpucompat.model.symptom import Symptom
from gpucompat.model.version import Version


class Advice(NamedTuple):
    """Sentences with {names} in them, for a line of a log. No change can be tried on a log, so it is no remedy."""

    sentences: tuple[str, ...]
    symptom: Symptom


class DropEntry(NamedTuple):
    variable: str
    entries: tuple[str, ...]


class AddEntry(NamedTuple):
    """Put the folders of these files on the library search path."""

    files: tuple[str, ...]
    first: bool = False


class Unset(NamedTuple):
    variable: str


class SetTo(NamedTuple):
    variable: str
    value: str


class ConfigureAgain(NamedTuple):
    """Configure a CMake build folder anew."""

    folder: str
    settings: dict[str, str]


class RegenerateCdi(NamedTuple):
    file: str


class ConfigureEngine(NamedTuple):
    """Register NVIDIA's runtime with a container engine."""

    engine: str


class RepairWheels(NamedTuple):
    remove: tuple[Owner, ...]
    reinstall: tuple[Owner, ...]


class InstallLibraries(NamedTuple):
    consumer: str
    libraries: tuple[str, ...]


class OtherBuild(NamedTuple):
    """Another build of a framework: of the same release, or of any."""

    consumer: str
    same_release: bool


class MatchFramework(NamedTuple):
    """The release of an extension that goes with its framework."""

    consumer: str


class HonourPin(NamedTuple):
    """The release of a framework that an extension pins."""

    consumer: str


class NewerRelease(NamedTuple):
    """Of a package that is no framework."""

    consumer: str


class SupplyLibraries(NamedTuple):
    """What a package that is no framework misses, installed and put where it looks."""

    consumer: str


class SupplyTool(NamedTuple):
    consumer: str


class OlderNumpy(NamedTuple):
    """The last NumPy 1."""


class SkipUserSite(NamedTuple):
    """Keep Python from importing from the user's own site-packages."""


class UpgradeDriver(NamedTuple):
    at_least: Version
    newest: bool = False  # nothing here asks for a branch, so the latest long-term one is taken


class UseCompiler(NamedTuple):
    path: str
    variable: str


class InstallCompiler(NamedTuple):
    gcc: int
    variable: str


class UseToolkit(NamedTuple):
    root: str


class UpdateCondaRuntime(NamedTuple):
    """A newer libstdc++ and libgcc, in a conda environment."""


class JoinGroup(NamedTuple):
    group: str


Action = Literal[
    "reboot",
    "load-module",
    "build-module",
    "blacklist-nouveau",
    "install-recommended-driver",
    "purge-linux-driver",
    "reload-uvm",
    "load-uvm",
    "start-fabric-manager",
    "reset-gpus",
    "allow-compute",
    "turn-mig-off",
    "install-visual-cpp-runtime",
]


class Administer(NamedTuple):
    """Actions on the machine itself, which an administrator takes."""

    text: str
    actions: tuple[Action, ...]
    # They must be taken outside this container or WSL, so a command typed here would not do.
    from_outside: bool = False
    gpu: int = 0  # the index of the one to reset


Remedy = (
    DropEntry
    | AddEntry
    | Unset
    | SetTo
    | ConfigureAgain
    | RegenerateCdi
    | ConfigureEngine
    | RepairWheels
    | InstallLibraries
    | OtherBuild
    | MatchFramework
    | HonourPin
    | NewerRelease
    | SupplyLibraries
    | SupplyTool
    | OlderNumpy
    | SkipUserSite
    | UpgradeDriver
    | UseCompiler
    | InstallCompiler
    | UseToolkit
    | UpdateCondaRuntime
    | JoinGroup
    | Administer
)
