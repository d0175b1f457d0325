"""Does the system give the packages here the shared and the locked memory that they need?

NCCL's needs are from https://github.com/NVIDIA/nccl/tree/5067397c2676/docs/userguide/source/troubleshooting
"""

from gpucompat.model.facts import NotApplicable
from gpucompat.model.limits import Limits
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, rule
from gpucompat.rules.case import Case

_MIB = 1 << 20
_CONTAINERS_DEFAULT_SHM = 64 * _MIB
# NCCL's example is --shm-size=1g. Kubernetes' 1G is a little less, and will do.
_SHM_FOR_NCCL = 10**9
# Systems that nobody has set up for InfiniBand allow 64 KiB, 8 MiB or 64 MiB.
_UNTUNED_LOCKED_MEMORY = 64 * _MIB


def _this_job(case: Case) -> list[tuple[str, Limits]]:
    """This machine's limits say nothing of one that the user names, nor ours of a job that is already running."""
    limits, watched = case.snapshot.limits, case.snapshot.watched
    if limits is None or case.driver.assumed or (watched and watched.pid):
        return []
    return [("this machine", limits)]


def _size(count: int) -> str:
    return f"{count // _MIB} MiB" if count >= _MIB else f"{count // 1024} KiB"


def _users_of_nccl(case: Case) -> list[str]:
    return [one.name for one in case.programs if any(load.name == "nccl" and load.copies for load in one.all_loads())]


def _more_shared_memory(case: Case) -> str:
    engine = case.host.container.get()
    if engine == "kubernetes":
        return "Mount an emptyDir with medium Memory at /dev/shm."
    # Apptainer's containers have the host's.
    if engine and engine != "apptainer":
        return "Start the container with --shm-size=8g, or with --ipc=host."
    return "Have the administrator enlarge it: mount -o remount,size=8G /dev/shm."


@rule("shm-small", "system-limit", _this_job, question="whether /dev/shm is large enough")
def shm_small(limits: Limits, case: Case) -> Verdict:
    """/dev/shm is small or nearly full, and a package here passes data between processes through it.

    A container gets 64 MiB by default. That is a warning where NCCL has several GPUs to join. Otherwise it is a note,
    since a program that runs in one process never notices.
    """
    shm = limits.shared_memory
    if shm is None:
        raise NotApplicable
    evidence: Evidence = {"/dev/shm": f"{_size(shm.size)}, of which {_size(shm.free)} are free"}
    is_scarce = shm.free <= _CONTAINERS_DEFAULT_SHM
    seen, fix = f"/dev/shm holds only {_size(shm.size)}", _more_shared_memory(case)
    if is_scarce and shm.size >= _SHM_FOR_NCCL:
        seen = f"/dev/shm has only {_size(shm.free)} left"
        fix = "See with `ls -l /dev/shm` what fills it, and remove what ended jobs of yours have left there."
    gpus = [gpu for gpu in case.snapshot.all_gpus() if not gpu.hidden]
    users = _users_of_nccl(case) if len(gpus) > 1 else []
    if users and (is_scarce or shm.size < _SHM_FOR_NCCL):
        message = f"{seen}. NCCL, which {listing(users, 3)} can use to join the GPUs, may fail to start with so little."
        return Fail(message, evidence, fix, severity="warning" if is_scarce else "note")
    for program in case.programs if is_scarce else ():
        if use := case.descriptor(program).shares_memory_for:
            message = f"{seen}. {program.name} needs it for {use}, which fail when it runs out."
            return Fail(message, evidence, fix, severity="note")
    return Pass(evidence)


def _more_locked_memory(limits: Limits, case: Case) -> str:
    if limits.locked_memory and limits.locked_memory.can_be_lifted:
        return "Run `ulimit -l unlimited` before the program."
    if limits.allocator == "slurm-job":
        return "Submit the job with --propagate=NONE. If the limit stays, ask the administrator to lift slurmd's."
    engine = case.host.container.get()
    if engine == "kubernetes":
        return "Give the pod the capability IPC_LOCK."
    if engine and engine != "apptainer":
        return "Start the container with --ulimit memlock=-1."
    return "Have the administrator set memlock to unlimited in /etc/security/limits.conf, and log in again."


@rule("memlock-low", "system-limit", _this_job, question="whether enough memory may be locked")
def memlock_low(limits: Limits, case: Case) -> Verdict:
    """Little memory may be locked, and NCCL has an InfiniBand or RoCE link, for which it locks its buffers."""
    locked, users = limits.locked_memory, _users_of_nccl(case)
    # A command's own script may have lifted the limit.
    if locked is None or not limits.rdma_adapter or not users or case.snapshot.watched:
        raise NotApplicable
    evidence: Evidence = {"ulimit -l": _size(locked.limit), "adapter": limits.rdma_adapter}
    if locked.limit > _UNTUNED_LOCKED_MEMORY:
        return Pass(evidence)
    message = (
        f"A process may lock only {_size(locked.limit)} of memory. NCCL, which {listing(users, 3)} can use between "
        f"machines, needs that limit lifted for {limits.rdma_adapter}."
    )
    return Fail(message, evidence, _more_locked_memory(limits, case), severity="warning")
