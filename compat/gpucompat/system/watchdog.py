"""Work on files that ends even if a file system never answers.

A call to a dead network mount can't be interrupted, only left behind. So the work runs in a thread, which is abandoned
when one of its calls hangs, and is then done again without that mount.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from gpucompat.model.errors import InputError
from gpucompat.system.disk import Disk, mount_of

T = TypeVar("T")
MOST_DEAD_MOUNTS = 10
# On a busy machine a healthy call can wait this long for the processor.
_LEAST_PATIENCE = 0.5


class Beside(Generic[T]):
    """Runs in a thread of its own."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._results: list[T] = []
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._results.append(work())
        except BaseException as error:
            self._error = error

    def ends_within(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> T:
        self._thread.join()
        if self._error:
            raise self._error
        return self._results[0]


def _path_that_hangs(attempt: Beside[T], disk: Disk, patience: float) -> str | None:
    """None once the attempt has ended."""
    left = patience
    while not attempt.ends_within(left):
        call = disk.call_under_way()
        left = call.since + patience - time.monotonic() if call else patience
        if call and left <= 0:
            return call.path
    return None


class Watchdog:
    """Remembers the dead mounts, so that each costs one wait however often it is met."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.dead: dict[str, str] = {}

    def run(self, work: Callable[[Disk], T], give_up: Callable[[], None] = lambda: None) -> T:
        """`give_up` is called after each attempt that is abandoned."""
        while len(self.dead) <= MOST_DEAD_MOUNTS:
            # One dead server often takes several mounts with it, and those get no second full wait.
            patience = max(self.timeout / 10 if self.dead else self.timeout, _LEAST_PATIENCE)
            disk = Disk(self.dead)
            attempt = self._start(work, disk)
            try:
                path = _path_that_hangs(attempt, disk, patience)
            finally:
                disk.abandon()
            if path is None:
                return attempt.result()
            give_up()
            self.dead[mount_of(path)] = f"its file system gave no answer in {patience:g} s"
        raise InputError(
            f"more than {MOST_DEAD_MOUNTS} file systems give no answer, among them {next(iter(self.dead))}"
        )

    def _start(self, work: Callable[[Disk], T], disk: Disk) -> Beside[T]:
        def work_and_close() -> T:
            try:
                return work(disk)
            finally:
                disk.close_files()

        return Beside(work_and_close)

    def silent(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of `paths` that must not be touched, each with the reason."""
        absolute = {path: os.path.abspath(path) for path in paths}
        if not absolute:
            return {}

        def touch(disk: Disk) -> dict[str, str]:
            found = {}
            for path, whole in absolute.items():
                if mount := disk.dead_mount_of(whole):
                    found[path] = disk.dead[mount]
                else:
                    disk.call(whole, os.path.exists, whole)
            return found

        return self.run(touch)
