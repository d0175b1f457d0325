"""Where a row's facts come from."""

from typing import Literal

from gpucompat.model.record import NamedTuple

Grade = Literal["package", "vendor", "copy", "secondary", "derived"]


class Citation(NamedTuple):
    source: str  # several are joined by " ; "
    grade: Grade
    checked: str
    note: str = ""

    @property
    def weak(self) -> bool:
        """A failure that rests on such a row can only warn."""
        return self.grade in ("secondary", "derived")

    @property
    def first_source(self) -> str:
        return self.source.partition(" ; ")[0]

    def __str__(self) -> str:
        return f"{self.first_source} ({self.grade}, checked {self.checked})"
