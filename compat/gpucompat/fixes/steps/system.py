"""Steps that change the machine: its driver, its GPUs' modes, its compilers and its C++ runtime.

We can't know what the driver will answer afterwards. So a step only takes back the answers that it can change, and
only if its conditions are met: loading a module that was never built changes nothing.
"""

import re
from typing import Any

from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import (
    AFTERWARDS,
    BY_THE_FIX,
    State,
    Step,
    cuda_asked_again,
    driver_asked_again,
    with_loads,
)
from gpucompat.fixes.vocabulary import UnsafeWord
from gpucompat.matrix.matrices import WINDOWS_BRANCH_SPAN
from gpucompat.model import status
from gpucompat.model.consumer import Consumer, Load
from gpucompat.model.facts import Absent, Known
from gpucompat.model.host import Compiler, Family, Gpu
from gpucompat.model.kernel import Dkms
from gpucompat.model.other_driver import other_driver
from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version

# A word of a snapshot stands in a command for root only if it has exactly the form of what it names.
_UUID = r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LIBCUDA_PACKAGE = r"libnvidia-compute(?:-[0-9]{3}(?:-server)?)?|libcuda1|libnvidia-tesla(?:-[0-9]{3})?-cuda1"
_DKMS_MODULE = r"nvidia(?:-current|-srv|-tesla)?(?:-open)?/[0-9]{3}(?:\.[0-9]{1,3}){1,2}"


class _GccPackage(NamedTuple):
    install: str
    path: str = "/usr/bin/g++-{major}"


_GCC_PACKAGES: dict[Family | None, _GccPackage] = {
    "ubuntu": _GccPackage("apt-get install g++-{major}"),
    "debian": _GccPackage("apt-get install g++-{major}"),
    "rhel": _GccPackage("dnf install gcc-toolset-{major}-gcc-c++", "/opt/rh/gcc-toolset-{major}/root/usr/bin/g++"),
    "fedora": _GccPackage("dnf install gcc{major}-c++"),
    "suse": _GccPackage("zypper install gcc{major}-c++"),
}


def _with_gpus(snapshot: Snapshot, **fields: Any) -> Snapshot:
    gpus = tuple(gpu._replace(**fields) for gpu in snapshot.all_gpus())
    return snapshot._replace(gpus=Known(gpus, BY_THE_FIX)) if gpus else snapshot


def _module_loaded_anew(snapshot: Snapshot) -> Snapshot:
    """Of the GPUs only their models are still known."""
    snapshot = driver_asked_again(snapshot)
    gpus = tuple(Gpu(gpu.name, gpu.capability) for gpu in snapshot.all_gpus())
    return snapshot._replace(
        driver=snapshot.driver._replace(libcuda=AFTERWARDS, nvml=AFTERWARDS, module=AFTERWARDS),
        gpus=Known(gpus, BY_THE_FIX) if gpus else snapshot.gpus,
    )


def _has_module_for_this_kernel(snapshot: Snapshot) -> bool:
    built_for, running = snapshot.host.module_kernels.otherwise(()), snapshot.host.kernel.get()
    return running in built_for if running else bool(built_for)


class ByOthers(NamedTuple):
    """A step that must be taken on another machine, or by hand, so that we print no command for it."""

    step: Step

    def commands(self, shell: Shell) -> list[str]:
        return []

    def effect(self, state: State) -> State:
        return self.step.effect(state)


class Reboot(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("Restart-Computer" if shell.windows else "reboot")]

    def effect(self, state: State) -> State:
        snapshot, driver = state.snapshot, state.snapshot.driver
        if state.next_driver:
            return state.having(snapshot._replace(driver=other_driver(snapshot, Known(state.next_driver, BY_THE_FIX))))
        module_never_loaded = isinstance(driver.module, Absent) and driver.cuda_said(status.CUDA_NO_DEVICE)
        has_no_driver = module_never_loaded or (isinstance(driver.libcuda, Absent) and not driver.module.get())
        if has_no_driver and not state.module_is_ready:
            return state
        return state.having(_module_loaded_anew(snapshot))


class InstallDriver(NamedTuple):
    branch: int
    at_least: Version
    lines: tuple[str, ...] = ()  # the commands, which hold no word of the snapshot

    @property
    def version(self) -> Version:
        """The installer takes the branch's newest release, which meets any floor that lies within the branch."""
        in_branch = 0 <= self.at_least.major - self.branch <= WINDOWS_BRANCH_SPAN
        return self.at_least if in_branch else Version.of(self.branch)

    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged(line) for line in self.lines]

    def effect(self, state: State) -> State:
        return state._replace(next_driver=self.version)


class InstallRecommendedDriver(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("ubuntu-drivers install")]

    def effect(self, state: State) -> State:
        return state._replace(module_is_ready=state.snapshot.host.family.get() == "ubuntu")


class BlacklistNouveau(NamedTuple):
    """The initial RAM disk is rebuilt, because nouveau is loaded from there."""

    def commands(self, shell: Shell) -> list[str]:
        blacklist = "sh -c 'echo blacklist nouveau > /etc/modprobe.d/blacklist-nouveau.conf'"
        rebuild = "update-initramfs -u" if shell.family in ("ubuntu", "debian") else "dracut --force"
        return [shell.privileged(blacklist), shell.privileged(rebuild)]

    def effect(self, state: State) -> State:
        return state._replace(module_is_ready=bool(state.snapshot.host.module_kernels.get()))


class BuildModule(NamedTuple):
    dkms: Dkms | None = None

    def commands(self, shell: Shell) -> list[str]:
        name = f"{self.dkms.module}/{self.dkms.version}" if self.dkms else ""
        if re.fullmatch(_DKMS_MODULE, name):
            return [shell.privileged(f"dkms install {name}")]
        return [shell.privileged("dkms autoinstall")]

    def effect(self, state: State) -> State:
        host = state.snapshot.host
        kernels = Known((*host.module_kernels.otherwise(()), host.kernel.otherwise("")), BY_THE_FIX)
        built = state.having(state.snapshot._replace(host=host._replace(module_kernels=kernels)))
        return built._replace(module_is_ready=True)


class LoadModule(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("modprobe nvidia")]

    def effect(self, state: State) -> State:
        if state.snapshot.host.nouveau.get() or not _has_module_for_this_kernel(state.snapshot):
            return state
        return state.having(_module_loaded_anew(state.snapshot))


class ReloadUvm(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("rmmod nvidia_uvm"), shell.privileged("modprobe nvidia_uvm")]

    def effect(self, state: State) -> State:
        return state.having(driver_asked_again(state.snapshot))


class LoadUvm(NamedTuple):
    """nvidia-modprobe also makes the device node, which modprobe leaves to udev or to the first program of root."""

    has_nvidia_modprobe: bool = True

    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("nvidia-modprobe -u -c=0" if self.has_nvidia_modprobe else "modprobe nvidia_uvm")]

    def effect(self, state: State) -> State:
        return state.having(driver_asked_again(state.snapshot))


class PurgeLinuxDriver(NamedTuple):
    package: str  # that owns libcuda

    def commands(self, shell: Shell) -> list[str]:
        if not re.fullmatch(_LIBCUDA_PACKAGE, self.package):
            raise UnsafeWord
        return [shell.privileged(f"apt-get purge {self.package}"), shell.privileged("ldconfig")]

    def effect(self, state: State) -> State:
        snapshot = driver_asked_again(state.snapshot)
        left = tuple(copy for copy in snapshot.driver.libcuda.otherwise(()) if copy.kind != "driver")
        driver = snapshot.driver._replace(libcuda=Known(left, BY_THE_FIX) if left else AFTERWARDS, nvml=AFTERWARDS)
        return state.having(snapshot._replace(driver=driver))


class StartFabricManager(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("systemctl enable --now nvidia-fabricmanager")]

    def effect(self, state: State) -> State:
        return state.having(cuda_asked_again(_with_gpus(state.snapshot, fabric=AFTERWARDS)))


class ResetGpus(NamedTuple):
    """Without -i, nvidia-smi would reset every GPU."""

    position: int = 0  # in NVML's order, which is nvidia-smi's
    uuid: str = ""

    def commands(self, shell: Shell) -> list[str]:
        target = self.uuid if re.fullmatch(_UUID, self.uuid) else self.position
        return [shell.privileged(f"nvidia-smi --gpu-reset -i {target}")]

    def effect(self, state: State) -> State:
        gpus = list(state.snapshot.all_gpus())
        gpus[self.position] = gpus[self.position]._replace(
            ecc_errors=AFTERWARDS, remap=AFTERWARDS, recovery=AFTERWARDS, refusal=None
        )
        return state.having(cuda_asked_again(state.snapshot._replace(gpus=Known(tuple(gpus), BY_THE_FIX))))


class AllowCompute(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("nvidia-smi -c DEFAULT")]

    def effect(self, state: State) -> State:
        return state.having(cuda_asked_again(_with_gpus(state.snapshot, compute_mode=Known("default", BY_THE_FIX))))


class TurnMigOff(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged("nvidia-smi -mig 0")]

    def effect(self, state: State) -> State:
        return state.having(cuda_asked_again(_with_gpus(state.snapshot, mig_instances=Absent(BY_THE_FIX))))


class AddUserToGroup(NamedTuple):
    group: str

    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged(f'usermod -aG {shell.quote(shell.vocabulary.group(self.group))} "$USER"')]

    def effect(self, state: State) -> State:
        nodes = state.snapshot.host.nodes.otherwise(())
        if not any(node.group == self.group and not node.usable for node in nodes):
            return state
        opened = tuple(node._replace(usable=node.usable or node.group == self.group) for node in nodes)
        host = state.snapshot.host._replace(nodes=Known(opened, BY_THE_FIX))
        return state.having(driver_asked_again(state.snapshot._replace(host=host)))


class InstallVisualCppRuntime(NamedTuple):
    def commands(self, shell: Shell) -> list[str]:
        return ["winget install Microsoft.VCRedist.2015+.x64"]

    def effect(self, state: State) -> State:
        def supplied(_: Consumer, load: Load) -> Load | None:
            return None if load.soname.lower().startswith(("msvcp", "vcruntime")) else load

        return state.having(with_loads(state.snapshot, supplied))


def _with_gcc(state: State, path: str, major: int) -> State:
    gcc = Compiler(
        path=path, chosen_by="", family=Known("gcc", BY_THE_FIX), version=Known(Version.of(major), BY_THE_FIX)
    )
    compilers = (gcc, *state.snapshot.compilers.otherwise(()))
    return state.having(state.snapshot._replace(compilers=Known(compilers, BY_THE_FIX)))


class InstallSystemGcc(NamedTuple):
    major: int
    family: Family | None

    @property
    def has_command(self) -> bool:
        return self.family in _GCC_PACKAGES

    @property
    def path(self) -> str:
        return _GCC_PACKAGES[self.family].path.format(major=self.major)

    def commands(self, shell: Shell) -> list[str]:
        return [shell.privileged(_GCC_PACKAGES[self.family].install.format(major=self.major))]

    def effect(self, state: State) -> State:
        return _with_gcc(state, self.path, self.major)


class InstallCondaGcc(NamedTuple):
    """In an environment of its own, so that it changes none of the user's."""

    major: int
    conda: str
    prefix: str

    @property
    def path(self) -> str:
        return f"{self.prefix}/bin/g++"

    def commands(self, shell: Shell) -> list[str]:
        return [shell.conda_create(self.conda, self.prefix, [f"gcc={self.major}", f"gxx={self.major}"])]

    def effect(self, state: State) -> State:
        return _with_gcc(state, self.path, self.major)
