"""An environment as it would stand on another driver than the one that was observed."""

from gpucompat.model.facts import Absent, Fact, Known
from gpucompat.model.host import Driver, DriverFile
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.status import CUDA_NO_DEVICE, CUDA_OLD_STUB, CUDA_STUB
from gpucompat.model.version import Version

NOT_HERE = Absent("the driver and the GPUs come with the machine that runs it")


def has_own_driver(snapshot: Snapshot) -> bool:
    driver = snapshot.driver
    # WSL and Jetson get their driver from the platform.
    if driver.module.get() or driver.nvml_works() or snapshot.host.variant.get():
        return True
    answer = driver.cuda_init.get()
    if answer is None or answer.outcome == "unloadable":
        return False
    return not answer.returned(CUDA_NO_DEVICE, CUDA_STUB, CUDA_OLD_STUB)


def other_driver(snapshot: Snapshot, version: Fact[Version], gate: bool = False) -> Driver:
    """A driver of which only the version is known.

    Nothing that was observed of the local driver's health holds for it. The copies of libcuda and NVML that belong to
    the environment stay, because they will hide the other driver's too.
    """
    being_built = not snapshot.knowledge.is_of_a_machine or (gate and bool(snapshot.host.container.get()))
    all_are_the_environments = snapshot.driver.assumed or (being_built and not has_own_driver(snapshot))

    def travelling(fact: Fact[tuple[DriverFile, ...]]) -> Fact[tuple[DriverFile, ...]]:
        copies = fact.get() or ()
        if not all_are_the_environments:
            copies = _ahead_of_the_driver(copies)
        return Known(copies, "the loader's search") if copies else NOT_HERE

    return Driver(
        version=version,
        module=NOT_HERE,
        ceiling=NOT_HERE,
        libcuda=travelling(snapshot.driver.libcuda),
        nvml=travelling(snapshot.driver.nvml),
        cuda_init=NOT_HERE,
        nvml_init=NOT_HERE,
        cuda_devices=NOT_HERE,
        compat=snapshot.driver.compat,
        assumed=True,
    )


def _ahead_of_the_driver(copies: tuple[DriverFile, ...]) -> tuple[DriverFile, ...]:
    """Whatever the local driver's copy hides, the other driver's will hide too."""
    for index, copy in enumerate(copies):
        if copy.kind in ("driver", "wsl"):
            return copies[:index]
    return copies
