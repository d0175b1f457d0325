"""Puts a named driver and named GPUs in place of the local ones."""

import re

from gpucompat.matrix.gpu_names import target_gpus
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.errors import InputError
from gpucompat.model.facts import UNSEEN, Absent, Fact, Known
from gpucompat.model.host import Driver, Gpu
from gpucompat.model.other_driver import NOT_HERE, has_own_driver, other_driver
from gpucompat.model.policy import Policy
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version


def driver_version(text: str) -> Version:
    match = re.fullmatch(r"[rRv]?([0-9]{3,4}(?:\.[0-9]{1,3}){0,2})(?:\.[x*])?", text.strip())
    if not match:
        hint = "; that looks like a CUDA version" if re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)*", text.strip()) else ""
        raise InputError(f"--driver {text!r} is not a driver version such as 535, R535 or 535.104.05{hint}")
    return Version(match[1])


def gpus_named(names: tuple[str, ...], matrices: Matrices) -> tuple[Gpu, ...]:
    return tuple(gpu for name in names for gpu in target_gpus(name, matrices))


def apply(snapshot: Snapshot, policy: Policy, matrices: Matrices) -> Snapshot:
    snapshot = snapshot._replace(building=snapshot.building or policy.build)
    if policy.driver is not None or policy.gpus:
        return _with_named(snapshot, policy, matrices)
    is_for_elsewhere = policy.gate or snapshot.knowledge.is_of_a_file_system
    if is_for_elsewhere and not _says_what_it_runs_on(snapshot):
        return snapshot._replace(driver=other_driver(snapshot, NOT_HERE, policy.gate), gpus=NOT_HERE)
    return snapshot


def _says_what_it_runs_on(snapshot: Snapshot) -> bool:
    return has_own_driver(snapshot) or snapshot.driver.assumed or snapshot.knowledge.may_mix_machines


# Where only one of the two is named, doctor keeps the local other. For check the build machine plays no part.
def _driver(snapshot: Snapshot, policy: Policy) -> Driver:
    if policy.driver is not None:
        return other_driver(snapshot, Known(driver_version(policy.driver), "--driver"), policy.gate)
    if policy.gate or not _says_what_it_runs_on(snapshot):
        return other_driver(snapshot, NOT_HERE, policy.gate)
    local = snapshot.driver
    driver = other_driver(snapshot, local.version if local.version.get() else NOT_HERE)
    return driver._replace(ceiling=local.ceiling) if local.ceiling.get() else driver


def _gpus(snapshot: Snapshot, policy: Policy, matrices: Matrices) -> Fact[tuple[Gpu, ...]]:
    if policy.gpus:
        return Known(gpus_named(policy.gpus, matrices), "--gpu")
    if policy.gate or not snapshot.all_gpus():
        return NOT_HERE
    return Known(tuple(Gpu(gpu.name, gpu.capability, hidden=gpu.hidden) for gpu in snapshot.all_gpus()), "this machine")


def _with_named(snapshot: Snapshot, policy: Policy, matrices: Matrices) -> Snapshot:
    host = snapshot.host
    if policy.gate and host.variant.get() != "jetson":
        # A bare Linux driver number can't be meant for the Windows that a build under WSL runs on.
        host = host._replace(variant=Absent("a target is named"))
    # What was seen to work on the local driver and GPUs says nothing of the named ones.
    return snapshot._replace(
        host=host,
        driver=_driver(snapshot, policy),
        gpus=_gpus(snapshot, policy, matrices),
        consumers=tuple(consumer._replace(initialises=UNSEEN) for consumer in snapshot.consumers),
        trials=tuple(trial for trial in snapshot.trials if trial.gpu is None),
    )
