"""Whether a compiled module was built against NumPy 1, whose C interface NumPy 2 refuses."""

import contextlib
from collections.abc import Iterable

from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.python.environment import Environment


def built_for_numpy_1(context: Context, environment: Environment, paths: Iterable[str]) -> str:
    """The first such file; "" if there is none, or if NumPy 2 is not installed."""
    numpy = environment.packages.get("numpy")
    release = Version.find(numpy.version) if numpy else None
    if release is None or release.major < 2:
        return ""
    for path in paths:
        file = context.binaries.get(path, keep=False)
        # NumPy's headers put the name of its core module into each file. Those of NumPy 2 add the new name to the old.
        with contextlib.suppress(ValueError):
            binary = file.loadable
            if binary and binary.text_after(b"numpy.core._multiarray_umath") and not binary.text_after(b"numpy._core"):
                return file.real
    return ""
