"""The steps for remedies that need an administrator."""

from collections.abc import Iterator

from gpucompat.fixes.steps import system
from gpucompat.fixes.steps.base import Change, Step
from gpucompat.matrix.matrices import WINDOWS_BRANCH_SPAN
from gpucompat.matrix.rows import Branch
from gpucompat.model import remedies
from gpucompat.rules.case import Case

STEPS: dict[remedies.Action, Step] = {
    "reboot": system.Reboot(),
    "load-module": system.LoadModule(),
    "build-module": system.BuildModule(),
    "blacklist-nouveau": system.BlacklistNouveau(),
    "install-recommended-driver": system.InstallRecommendedDriver(),
    "purge-linux-driver": system.PurgeLinuxDriver(),
    "reload-uvm": system.ReloadUvm(),
    "start-fabric-manager": system.StartFabricManager(),
    "reset-gpus": system.ResetGpus(),
    "allow-compute": system.AllowCompute(),
    "turn-mig-off": system.TurnMigOff(),
    "install-visual-cpp-runtime": system.InstallVisualCppRuntime(),
}


def _by_others(steps: list[Step]) -> list[Step]:
    return [system.ByOthers(step) for step in steps]


def administer(remedy: remedies.Administer, case: Case) -> Iterator[Change]:
    steps = [STEPS[action] for action in remedy.actions]
    yield Change(remedy.text, _by_others(steps) if remedy.from_outside else steps)


def join_group(remedy: remedies.JoinGroup, case: Case) -> Iterator[Change]:
    yield Change(f"Join the group {remedy.group}, and log in again.", [system.AddUserToGroup(remedy.group)])


def drives_every_gpu(case: Case, branch: Branch) -> bool:
    """Whether the branch is known to have dropped none of them, and is from before none of them."""
    if branch.oldest_capability is None:
        return False
    for capability in case.snapshot.capabilities():
        first = case.matrices.first_cuda_for(capability).get()
        if not branch.keeps(capability) or (first and branch.cuda < first.cuda):
            return False
    return True


def upgrade_driver(remedy: remedies.UpgradeDriver, case: Case) -> Iterator[Change]:
    """The oldest long-term branch that will do, else the oldest of any kind."""
    lowest = remedy.at_least.major
    if case.driver_os == "windows":
        lowest -= WINDOWS_BRANCH_SPAN
    fitting = [row for row in case.matrices.branches if row.branch >= lowest and drives_every_gpu(case, row)]
    # Jetson's driver comes with its JetPack.
    if not fitting or case.variant == "jetson":
        return
    branch = min(fitting, key=lambda row: (not row.long_term, row.branch)).branch
    install = system.InstallDriver(branch, remedy.at_least, case.host.family.get())
    steps: list[Step] = [install, system.Reboot()]
    if case.driver_os == "windows":
        in_wsl = ", and none inside WSL" if case.is_wsl else ""
        text = f"Install NVIDIA's Windows driver {install.version} or later{in_wsl}; that needs an administrator."
        yield Change(text, _by_others(steps))
    elif case.driver.assumed or case.in_container or case.knowledge.may_mix_machines:
        text = f"Run it on a host with driver {branch}; changing a host's driver needs root and a reboot."
        yield Change(text, _by_others(steps))
    else:
        text = f"Install driver {branch}, which needs root and a reboot."
        yield Change(text, steps if install.has_command else _by_others(steps))
