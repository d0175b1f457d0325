"""Files that the user names."""

import contextlib
import os
import select
import stat
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from gpucompat.model.errors import InputError
from gpucompat.system import interruptible

WAIT_FOR_WRITER = 3.0


def _open_pipe(path: str) -> BinaryIO:
    """A FIFO that nobody writes to must not hang us. It stays non-blocking, for `interruptible.reader` to read."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    stream, deadline = os.fdopen(descriptor, "rb"), time.monotonic() + WAIT_FOR_WRITER
    is_anonymous = os.path.realpath(path).startswith(("/proc/", "/dev/"))
    while not is_anonymous and not select.select([descriptor], [], [], 0.05)[0] and time.monotonic() < deadline:
        continue
    return stream


@contextlib.contextmanager
def pipe(path: str) -> Iterator[BinaryIO]:
    """Standard input for `-`, which stays open, or else a FIFO. Raises OSError."""
    if path == "-":
        yield interruptible.reader(sys.stdin.buffer)
        return
    with open(path, "rb") if sys.platform == "win32" else _open_pipe(path) as stream:
        yield interruptible.reader(stream)


@contextlib.contextmanager
def opened(path: str, pipes: bool = False) -> Iterator[BinaryIO]:
    """`-` is standard input."""
    try:
        if path == "-":
            if sys.stdin is None:
                raise InputError("standard input is closed")
            yield interruptible.reader(sys.stdin.buffer)
            return
        mode = os.stat(path).st_mode
        anonymous = path.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/"))
        if stat.S_ISFIFO(mode) and (pipes or anonymous) and sys.platform != "win32":
            stream = _open_pipe(path)
        elif stat.S_ISREG(mode):
            stream = open(path, "rb")  # noqa: SIM115 - closed below
        else:
            raise InputError(f"{path}: it is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}")
        with stream:
            yield interruptible.reader(stream)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            raise InputError(f"{path}: it is a link to a file that does not exist") from None
        raise InputError(f"{path}: {error.strerror or error}") from None


def read_whole(path: str, limit: int) -> bytes:
    with opened(path) as stream:
        too_large = path != "-" and os.stat(path).st_size > limit
        data = b"" if too_large else stream.read(limit + 1)
    if too_large or len(data) > limit:
        raise InputError(f"{path}: it is larger than the limit of {limit >> 20} MB")
    return data
