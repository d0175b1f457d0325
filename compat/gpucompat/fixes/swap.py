"""What the steps of one fix do to an environment's packages, apart from any installer's words."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from gpucompat.model.consumer import Owner
from gpucompat.model.record import NamedTuple


class Addition(NamedTuple):
    requirement: str
    index_url: str = ""
    by_conda: bool = False


class Swap(NamedTuple):
    additions: tuple[Addition, ...] = ()
    uninstalled: tuple[str, ...] = ()
    returning: tuple[str, ...] = ()  # those of `uninstalled` that an addition brings back
    rewritten: tuple[Owner, ...] = ()
    removed_by_conda: tuple[str, ...] = ()
    updated_by_conda: tuple[str, ...] = ()


@runtime_checkable
class PackageStep(Protocol):
    def swap(self) -> Swap: ...


def together(steps: Iterable[PackageStep]) -> Swap:
    swaps = [step.swap() for step in steps]
    return Swap(*(tuple(dict.fromkeys(one for part in field for one in part)) for field in zip(*swaps, strict=True)))


class Instructions(NamedTuple):
    commands: tuple[str, ...]
    remark: str = ""  # where to run them, or why there are none
    # Lines to put into a project's file, before the commands are run.
    file: str = ""
    lines: tuple[str, ...] = ()
