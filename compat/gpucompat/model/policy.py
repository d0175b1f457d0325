"""What the user asks of an environment."""

from typing import Literal, NamedTuple

FailOn = Literal["error", "warning"]


class NamedTarget(NamedTuple):
    name: str = ""
    driver: str | None = None
    gpus: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


class Policy(NamedTuple):
    driver: str | None = None
    gpus: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    fail_on: FailOn = "error"
    timeout: float = 10.0
    build: bool = False
    gate: bool = False  # `check`: the environment is meant for a GPU, and need not have one now
    targets: tuple[NamedTarget, ...] = ()
    matrices: tuple[str, ...] = ()
    matrix_source: str | None = None
    packages: tuple[str, ...] = ()  # that must be able to use the GPU
