"""The limits that the system sets on a job."""

from typing import Literal

from gpucompat.model.record import NamedTuple

# Who hands out the GPUs here. "slurm" is a machine with Slurm's commands, outside any job.
Allocator = Literal["", "slurm", "slurm-job", "colab", "kaggle"]


class SharedMemory(NamedTuple):
    """/dev/shm, in bytes."""

    size: int
    free: int


class LockedMemory(NamedTuple):
    """What a process may lock, in bytes."""

    limit: int
    can_be_lifted: bool = False  # the hard limit is unlimited, so this user can lift it


class Limits(NamedTuple):
    """A limit is None where there is none, or where nothing here needs what it limits."""

    allocator: Allocator = ""
    gpus_allocated: bool = False  # to this Slurm job, on this node
    shared_memory: SharedMemory | None = None
    locked_memory: LockedMemory | None = None
    rdma_adapter: str = ""  # for InfiniBand or RoCE, whose link is up
