"""The toolkits and the host compilers, whose programs run beside all the other probes."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.probes.context import Context
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.toolchain.compilers import CompilerProbe
from gpucompat.probes.toolchain.toolkits import ToolkitProbe
from gpucompat.sources.guard import Guard

T = TypeVar("T")


class ToolchainProbes:
    """Starts on the toolkits as it is made. The compilers follow, since the active toolkit decides which count."""

    def __init__(self, context: Context, guard: Guard, environment: Environment | None) -> None:
        self._context = context
        self._guard = guard
        self._toolkits = self._search("toolkit", partial(ToolkitProbe, context, environment))
        self._compilers: CompilerProbe | None = None

    def _search(self, name: str, step: Callable[[], T]) -> T | None:
        """None after a bug of ours."""
        with self._context.unread.bearing_on("search"):
            return self._guard(name, step, None)

    def finish_toolkits(self) -> Fact[tuple[Toolkit, ...]]:
        found = self._search("toolkit", self._toolkits.finish) if self._toolkits else None
        return UNSEEN if found is None else found

    def start_compilers(self, toolkit: Toolkit | None) -> None:
        self._compilers = self._search("compiler", partial(CompilerProbe, self._context, toolkit))

    def finish_compilers(self) -> Fact[tuple[Compiler, ...]]:
        found = self._search("compiler", self._compilers.finish) if self._compilers else None
        return UNSEEN if found is None else found
