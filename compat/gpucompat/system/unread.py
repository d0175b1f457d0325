"""What could not be read during one diagnosis, and how much may rest on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import BEARINGS, Bearing


class Obstacle(NamedTuple):
    """A file or folder that may be there, and that we could not look into."""

    path: str
    why: str
    forbidden: bool = False  # this user lacks the permission, so the user's own programs fare no better


class _Purpose(threading.local):
    # Unless a probe says otherwise, what it reads is taken to decide the verdict. None keeps no record.
    bearing: Bearing | None = "verdict"


class Unread:
    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}
        self.bearings: dict[str, Bearing] = {}
        self._purpose = _Purpose()

    def add(self, what: str, why: str, bearing: Bearing) -> None:
        """What several probes have missed has the greatest of their bearings."""
        self.reasons.setdefault(what, why)
        self.bearings[what] = min(bearing, self.bearings.get(what, bearing), key=BEARINGS.index)

    def meet(self, obstacle: Obstacle) -> None:
        """Records it with the bearing of the work that this thread is doing."""
        if self._purpose.bearing:
            self.add(obstacle.path, obstacle.why, self._purpose.bearing)

    @contextmanager
    def bearing_on(self, bearing: Bearing | None) -> Iterator[None]:
        before, self._purpose.bearing = self._purpose.bearing, bearing
        try:
            yield
        finally:
            self._purpose.bearing = before
