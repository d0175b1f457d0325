"""What could not be read during one diagnosis, and how much may rest on it."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import BEARINGS, Bearing


class Obstacle(NamedTuple):
    """A file or folder that may be there, and that we could not look into."""

    path: str
    why: str
    forbidden: bool = False  # this user lacks the permission, so the user's own programs fare no better


class Unread:
    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}
        self.bearings: dict[str, Bearing] = {}
        # Unless a probe says otherwise, what it reads is taken to decide the verdict. None keeps no record.
        self._bearing: Bearing | None = "verdict"

    def add(self, what: str, why: str, bearing: Bearing) -> None:
        """What several probes have missed has the greatest of their bearings."""
        self.reasons.setdefault(what, why)
        self.bearings[what] = min(bearing, self.bearings.get(what, bearing), key=BEARINGS.index)

    def meet(self, obstacle: Obstacle) -> None:
        """Records it with the bearing of the work in hand."""
        if self._bearing:
            self.add(obstacle.path, obstacle.why, self._bearing)

    @contextmanager
    def bearing_on(self, bearing: Bearing | None) -> Iterator[None]:
        before, self._bearing = self._bearing, bearing
        try:
            yield
        finally:
            self._bearing = before
