"""Tells you why your CUDA stack is broken, or that it isn't.

try:
    import torch
except ImportError as error:
    print(gpucompat.diagnose(error))

result = gpucompat.evaluate(gpucompat.collect(), driver="535", gpus=["A100"])
print(result.verdict, [finding.cause for finding in result.findings])
"""

# Other packages and our child processes import this one, so nothing is imported until it is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpucompat.api import (
        Finding,
        InputError,
        Result,
        Snapshot,
        __version__,
        collect,
        diagnose,
        evaluate,
        explain,
        report,
    )

__all__ = [
    "Finding", "InputError", "Result", "Snapshot", "__version__",
    "collect", "diagnose", "evaluate", "explain", "report",
]  # fmt: skip


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'gpucompat' has no attribute {name!r}")
    from gpucompat.system.own_imports import StandardLibraryFirst

    with StandardLibraryFirst():
        return getattr(__import__("gpucompat.api", fromlist=[name]), name)


def __dir__() -> list[str]:
    """For completion in a notebook."""
    return sorted({*globals(), *__all__})
