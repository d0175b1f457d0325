"""The kernel's side of the driver: its module, how that is built and packaged, and what it has logged."""

from typing import Literal

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.record import NamedTuple

Flavour = Literal["open", "proprietary"]
# "broken" has lost its source. The others are how far it has come for one kernel.
DkmsState = Literal["broken", "added", "failed", "built", "installed"]
# "nvidia" is NVIDIA's network repository, and "local" a downloaded copy of one release of it.
Repository = Literal["distribution", "nvidia", "local", "rpmfusion", "runfile", "none"]


class Dkms(NamedTuple):
    """One version of the module in DKMS's tree, as it stands for one kernel."""

    module: str
    version: str
    kernel: str
    state: DkmsState
    has_headers: bool = True

    @property
    def log(self) -> str:
        return f"/var/lib/dkms/{self.module}/{self.version}/build/make.log"


class Xid(NamedTuple):
    """The reports of one error on one GPU."""

    number: int
    address: str  # without the PCI function
    times: int = 1
    seconds_ago: int = 0  # the last of them


class Packaging(NamedTuple):
    """Where this machine gets its driver from."""

    repository: Repository = "distribution"
    system: str = ""  # ID of os-release
    release: int | None = None  # the major of its VERSION_ID
    # Ubuntu's two further series of packages.
    server: bool = False
    headless: bool = False
    # dnf has a module stream or a version lock for the driver.
    has_stream: bool = False
    is_locked: bool = False


class Kernel(NamedTuple):
    flavour: Fact[Flavour] = UNSEEN  # of the loaded module, or else of the one that would be loaded
    is_signed: Fact[bool] = UNSEEN  # the module on disk, which is read only if none is loaded
    demands_signature: Fact[bool] = UNSEEN
    certificate: str = ""  # of the key with which DKMS signs
    has_headers: Fact[bool] = UNSEEN
    dkms: Fact[Dkms] = UNSEEN  # for the running kernel
    next_dkms: Fact[Dkms] = UNSEEN  # for a newer kernel that is installed and has no module
    uvm_is_loaded: Fact[bool] = UNSEEN
    has_nvidia_modprobe: Fact[bool] = UNSEEN
    xids: Fact[tuple[Xid, ...]] = UNSEEN  # the recent ones
    packaging: Packaging = Packaging()
    libcuda_package: str = ""  # under WSL, the one that owns a Linux driver's libcuda
