"""What gives containers their GPUs."""

from typing import Literal

from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

EngineName = Literal["docker", "podman", "containerd", "crio"]
# "unknown" is for an engine whose settings can't be read, and "gone" for an entry whose program is not there.
Registration = Literal["none", "present", "gone", "unknown"]
# "empty": the file has no contents. "unlinked": nothing is named libcuda.so.1. "unsearched": the loader never looks
# in its folder.
MountState = Literal["empty", "unlinked", "unsearched"]

# Of two specifications of one device, that in the later folder wins.
CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
CONFIGURER = "nvidia-ctk"
RUNTIME = "nvidia-container-runtime"
LEGACY_HOOK = "nvidia-container-runtime-hook"


class Engine(NamedTuple):
    name: EngineName
    registration: Registration = "none"  # of NVIDIA's runtime
    settings: str = ""  # the file that registers it, or that is damaged
    runtime: str = ""  # the program, as that file names it
    is_default: bool = False  # every container is started with that runtime
    damage: str = ""


class CdiSpecification(NamedTuple):
    """A file that tells engines what to put into a container for the devices nvidia.com/gpu=NAME."""

    path: str
    devices: tuple[str, ...] = ()
    driver: Version | None = None  # of the libcuda that it mounts
    gone: tuple[str, ...] = ()  # the files, programs and device nodes that it names and the host lacks
    damage: str = ""  # why no engine can read it
    renumbered: tuple[str, ...] = ()  # device nodes whose major number is no longer the one that it gives


class UnusableMount(NamedTuple):
    """Inside a container: a libcuda that is there, and that programs can't load."""

    path: str
    state: MountState


class ContainerRuntime(NamedTuple):
    engines: tuple[Engine, ...] = ()
    programs: tuple[str, ...] = ()  # of NVIDIA's container toolkit
    mode: str = ""  # of NVIDIA's runtime, as its settings give it
    specifications: tuple[CdiSpecification, ...] = ()
    all_specifications_read: bool = True
    mount: UnusableMount | None = None
    is_apptainer_image: bool = False
