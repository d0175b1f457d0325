"""Writing a file so that it is either the old one or the whole new one."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable


def write(path: str, data: bytes | Iterable[bytes]) -> None:
    """Raises OSError."""
    pieces = [data] if isinstance(data, bytes) else data
    try:
        mode: int | None = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or path.startswith(("/dev/std", "/dev/fd/"))):
        # /dev/null or a pipe can't be replaced. Without O_NONBLOCK, a FIFO with no reader would hang us.
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0))
        if hasattr(os, "O_NONBLOCK"):
            os.set_blocking(descriptor, True)
        with os.fdopen(descriptor, "wb") as stream:
            stream.writelines(pieces)
        return
    if mode is not None and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    target = os.path.realpath(path)
    scratch = os.path.join(os.path.dirname(target), f".gpucompat-{os.urandom(6).hex()}.tmp")
    try:
        with open(scratch, "xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            os.chmod(scratch, stat.S_IMODE(mode))
        os.replace(scratch, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
        raise
