"""Signs that a package with no CUDA in it comes in another build that has some, or compiles its own."""

import contextlib
import re
from collections.abc import Iterable

from gpucompat.probes.context import Context
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

# What a build without CUDA says when it is asked for the GPU.
_REFUSAL = (
    rb"(?i)(?:(?:not|n't)(?: been)? (?:compiled?|built|build) with|(?:compiled|built) without) (?:CUDA|GPU)"
    rb"|(?:CUDA|GPU)(?:[\w ]{0,30} (?:is|was))? not (?:enabled|compiled|built)"
    rb"|\b(?:no|not include) (?:CUDA|GPU) support"
    rb"|compile with (?:CMake option )?-D\w{0,30}(?:CUDA|GPU)=(?:ON|1)"
)
_AROUND = 48
_FOR_CUDA = r"(?:.{1,30}-)?(?:gpu|cuda|cu(?=[0-9]))[-0-9x]{0,6}"
# Many packages carry the source of one optional kernel. For one that is all about its kernels, they are a large part.
_LEAST_SHARE_OF_KERNELS = 0.1


def refuses_the_gpu(context: Context, paths: Iterable[str]) -> bool:
    """Whether one of these files holds a message that it is built without CUDA."""
    for path in paths:
        binary = context.binaries.get(path, keep=False).loadable
        with contextlib.suppress(ValueError):
            constants = binary.constants() if binary else None
            for word in (b"CUDA", b"GPU", b"cuda") if constants else ():
                assert constants
                for at in constants.search(word, 0, constants.size):
                    if re.search(_REFUSAL, constants.read_up_to(max(0, at - _AROUND), 2 * _AROUND)):
                        return True
    return False


def unused_cuda_extras(environment: Environment, distribution: Distribution) -> tuple[str, ...]:
    """Its extras for CUDA, if nothing that only they require is installed."""
    graph = environment.graph
    extras = tuple(extra for extra in graph.extras_of(distribution.name) if re.fullmatch(_FOR_CUDA, extra))
    brought = set(graph.required_under(distribution.name, extras)) - set(graph.always_required_by(distribution.name))
    return () if brought - {distribution.name} else extras


def compiles_its_kernels(environment: Environment, distribution: Distribution) -> bool:
    """Whether it ships its CUDA code as source."""
    kernels = len(environment.packages.paths(distribution, ".cu,"))
    if not kernels:
        return False
    return kernels >= _LEAST_SHARE_OF_KERNELS * (kernels + len(environment.packages.paths(distribution, ".py,")))
