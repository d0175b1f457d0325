"""Reading a pipe or a terminal so that one Ctrl-C or SIGTERM always ends the wait.

Python runs a signal's handler only between its own steps. A signal that comes just before a read does not end that
read, so its handler would wait for the next byte, which a stalled writer never sends.
"""

import contextlib
import io
import os
import select
import sys
from typing import IO, Any, BinaryIO, cast

_SECONDS_BETWEEN_LOOKS = 0.1


class _InShortWaits(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def fileno(self) -> int:
        # Asked anew each time: once the stream is closed, its number may be another file's.
        return self._stream.fileno()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            is_ready = bool(select.select([self], [], [], _SECONDS_BETWEEN_LOOKS)[0])
            # A FIFO that never had a writer is never ready: only a read tells that it is empty.
            if is_ready or not os.get_blocking(self.fileno()):
                with contextlib.suppress(BlockingIOError):
                    return os.readv(self.fileno(), [buffer])


def reader(stream: IO[bytes]) -> BinaryIO:
    """Reads in place of `stream`, which must not have been read from, and which the caller still has to close."""
    # Windows can't wait for a pipe in this way, and a file never keeps us waiting for a writer.
    if sys.platform == "win32" or stream.seekable():
        return cast(BinaryIO, stream)
    return io.BufferedReader(_InShortWaits(stream))
