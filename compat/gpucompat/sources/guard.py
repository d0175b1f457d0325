"""Keeps a bug in one probe from costing the others' facts."""

from collections.abc import Callable
from typing import TypeVar

from gpucompat.model.errors import InputError, our_bug

T = TypeVar("T")
F = TypeVar("F")


class Guard:
    """A bug in one probe is recorded as ours, and the others still run."""

    def __init__(self) -> None:
        self.bugs: dict[str, str] = {}

    def __call__(self, name: str, probe: Callable[[], T], fallback: F) -> T | F:
        try:
            return probe()
        except InputError:
            raise
        except Exception as error:
            self.bugs[f"the {name} probe"] = our_bug(error)
            return fallback
