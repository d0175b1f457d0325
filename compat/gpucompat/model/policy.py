"""What the user asks of an environment."""

from typing import Literal

from gpucompat.model.record import NamedTuple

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
    # The other targets that the same environment is judged for in this run. A fix must fit them too.
    beside: tuple[NamedTarget, ...] = ()

    def for_target(self, target: NamedTarget) -> "Policy":
        """For one of `beside`, whose fields are complete."""
        return self._replace(
            driver=target.driver, gpus=target.gpus, require=target.require, ignore=target.ignore, beside=()
        )
