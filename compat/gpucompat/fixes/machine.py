"""The steps for remedies that need an administrator."""

from collections.abc import Iterator

from gpucompat.fixes import driver_packages
from gpucompat.fixes.steps import system
from gpucompat.fixes.steps.base import Change, Step
from gpucompat.matrix.matrices import WINDOWS_BRANCH_SPAN
from gpucompat.matrix.rows import Branch
from gpucompat.model import remedies
from gpucompat.model.kernel import Flavour
from gpucompat.model.words import sentences
from gpucompat.rules.case import Case
from gpucompat.rules.driver.flavour import kernel_of, needed

_FIRST_OPEN_BRANCH = 515
_OPEN_BY_DEFAULT_FROM = 560

STEPS: dict[remedies.Action, Step] = {
    "reboot": system.Reboot(),
    "load-module": system.LoadModule(),
    "blacklist-nouveau": system.BlacklistNouveau(),
    "install-recommended-driver": system.InstallRecommendedDriver(),
    "reload-uvm": system.ReloadUvm(),
    "start-fabric-manager": system.StartFabricManager(),
    "allow-compute": system.AllowCompute(),
    "turn-mig-off": system.TurnMigOff(),
    "install-visual-cpp-runtime": system.InstallVisualCppRuntime(),
}


def _by_others(steps: list[Step]) -> list[Step]:
    return [system.ByOthers(step) for step in steps]


def _step(action: remedies.Action, remedy: remedies.Administer, case: Case) -> Step:
    kernel = kernel_of(case)
    if action == "build-module":
        return system.BuildModule(kernel.dkms.get())
    if action == "load-uvm":
        return system.LoadUvm(kernel.has_nvidia_modprobe.otherwise(True))
    if action == "purge-linux-driver":
        return system.PurgeLinuxDriver(kernel.libcuda_package)
    if action == "reset-gpus":
        return system.ResetGpus(position=remedy.gpu, uuid=case.snapshot.all_gpus()[remedy.gpu].uuid)
    return STEPS[action]


def administer(remedy: remedies.Administer, case: Case) -> Iterator[Change]:
    steps = [_step(action, remedy, case) for action in remedy.actions]
    yield Change(remedy.text, _by_others(steps) if remedy.from_outside else steps)


def join_group(remedy: remedies.JoinGroup, case: Case) -> Iterator[Change]:
    yield Change(f"Join the group {remedy.group}, and log in again.", [system.AddUserToGroup(remedy.group)])


def drives_every_gpu(case: Case, branch: Branch) -> bool:
    """Whether the branch is known to have dropped none of them, and is from before none of them."""
    if branch.oldest_capability is None:
        return False
    for capability in case.snapshot.capabilities():
        first = case.matrices.first_cuda_for(capability).get()
        listed_from = case.matrices.first_branch_for(capability).get()
        if listed_from and branch.branch < listed_from.branch:
            return False
        if not branch.keeps(capability) or (first and branch.cuda < first.cuda):
            return False
    return True


def _flavour_for(case: Case, branch: int) -> Flavour | None:
    """None if a GPU that we don't know may need either."""
    if required := needed(case):
        return min(required)
    installed = kernel_of(case).flavour.get()
    if len(case.snapshot.capabilities()) < len(case.snapshot.all_gpus()):
        return installed if case.driver.works() else None
    if branch >= _OPEN_BY_DEFAULT_FROM or (installed == "open" and branch >= _FIRST_OPEN_BRANCH):
        return "open"
    return "proprietary"


def _is_anothers_driver(case: Case) -> bool:
    return case.driver.assumed or case.in_container or case.knowledge.may_mix_machines


def _install_commands(case: Case, branch: int) -> tuple[str, ...]:
    flavour = _flavour_for(case, branch)
    if flavour is None or case.driver_os == "windows" or _is_anothers_driver(case):
        return ()
    return driver_packages.commands(case.host.family.get(), kernel_of(case).packaging, branch, flavour)


def _best_branch(remedy: remedies.UpgradeDriver, case: Case, fitting: list[Branch]) -> int:
    """Of those that this machine's repository has: the installed one, else a long-term one, else any."""
    offered = [row for row in fitting if _install_commands(case, row.branch)]
    installed = case.driver.version.get()
    if installed and any(row.branch == installed.major for row in offered):
        return installed.major
    long_term = [row for row in offered or fitting if row.long_term]
    branches = [row.branch for row in long_term or offered or fitting]
    return max(branches) if remedy.newest else min(branches)


def _caveats(case: Case) -> str:
    """What else must be done before the reboot, or the machine comes up without CUDA."""
    kernel = kernel_of(case)
    has_switch = any(device.kind == "nvswitch" for device in case.host.pci.otherwise(()))
    has_fabric = has_switch or any(gpu.fabric.get() for gpu in case.snapshot.all_gpus())
    wants_signature = kernel.demands_signature.otherwise(case.host.secure_boot.otherwise(False))
    return sentences(
        "Install this kernel's headers first." if kernel.has_headers.get() is False else "",
        "With Secure Boot, the new module loads only if its key is enrolled." if wants_signature else "",
        "The fabric manager must be brought to the same version." if has_fabric else "",
    )


def upgrade_driver(remedy: remedies.UpgradeDriver, case: Case) -> Iterator[Change]:
    lowest = remedy.at_least.major
    if case.driver_os == "windows":
        lowest -= WINDOWS_BRANCH_SPAN
    fitting = [row for row in case.matrices.branches if row.branch >= lowest and drives_every_gpu(case, row)]
    # Jetson's driver comes with its JetPack.
    if not fitting or case.variant == "jetson":
        return
    branch = _best_branch(remedy, case, fitting)
    install = system.InstallDriver(branch, remedy.at_least, _install_commands(case, branch))
    steps: list[Step] = [install, system.Reboot()]
    if case.driver_os == "windows":
        in_wsl = ", and none inside WSL" if case.is_wsl else ""
        text = f"Install NVIDIA's Windows driver {install.version} or later{in_wsl}; that needs an administrator."
        yield Change(text, _by_others(steps))
        return
    required = needed(case)
    # Named GPUs may be in different machines, but one machine loads one module.
    if len(required) > 1 and not case.driver.assumed:
        return
    driver = f"driver {branch} ({min(required)} kernel module)" if len(required) == 1 else f"driver {branch}"
    if _is_anothers_driver(case):
        text = f"Run it on a host with {driver}; changing a host's driver needs root and a reboot."
        yield Change(text, _by_others(steps))
        return
    text = f"Install {driver}, which needs root and a reboot."
    if install.lines:
        yield Change(text, steps, _caveats(case))
    else:
        yield Change(
            text, _by_others(steps), sentences(driver_packages.why_none(kernel_of(case).packaging), _caveats(case))
        )
