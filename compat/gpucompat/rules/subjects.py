"""What rules are run for: each function gives pairs of a subject's name and the subject."""

from gpucompat.model.consumer import Consumer, ConsumerKind
from gpucompat.model.host import Driver, Gpu
from gpucompat.rules.base import Subjects
from gpucompat.rules.case import Case


def the_driver(case: Case) -> list[tuple[str, Driver]]:
    return [] if case.os == "macos" else [("driver", case.driver)]


def each_gpu(case: Case) -> list[tuple[str, Gpu]]:
    return [(f"GPU {index}", gpu) for index, gpu in enumerate(case.snapshot.all_gpus())]


def consumers(*kinds: ConsumerKind, cuda_only: bool = True) -> Subjects[Consumer]:
    """With `cuda_only`, builds that are known to have no CUDA are left out."""

    def each(case: Case) -> list[tuple[str, Consumer]]:
        chosen = [one for one in case.snapshot.consumers if one.kind in kinds]
        if cuda_only:
            chosen = [one for one in chosen if one.backend.get() in ("cuda", None)]
        return [(one.name, one) for one in chosen]

    return each
