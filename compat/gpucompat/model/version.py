"""NVIDIA's versions. They are not PEP 440: 535.104.05 keeps its zero, and 12.4.1 is a 12.4."""

import re
from functools import lru_cache

_DOTTED = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,5}")


class Version:
    __slots__ = ("_key", "parts", "text")

    def __init__(self, text: str) -> None:
        if not _DOTTED.fullmatch(text):
            raise ValueError(f"{text[:40]!r} is not a version")
        self.text = text
        self.parts = tuple(map(int, text.split(".")))
        self._key = self.parts + (0,) * (6 - len(self.parts))

    @classmethod
    def of(cls, *parts: int) -> "Version":
        return cls(".".join(map(str, parts)))

    @classmethod
    def find(cls, text: str) -> "Version | None":
        """The first dotted number in `text`: 2.9.1 in "2.9.1+cu128"."""
        match = _DOTTED.search(text)
        return cls(match[0]) if match else None

    @classmethod
    def from_cuda_number(cls, number: int) -> "Version":
        """12040, as the CUDA API and its headers write 12.4."""
        return cls.of(number // 1000, number % 1000 // 10)

    @classmethod
    def from_library_number(cls, number: int, scale: int) -> "Version":
        """`scale` * major + 100 * minor + patch. cuDNN and NCCL moved from 1,000 to 10,000."""
        scale = scale if number >= 10000 else 1000
        return cls.of(number // scale, number % scale // 100, number % 100)

    @property
    def major(self) -> int:
        return self._key[0]

    @property
    def minor(self) -> int:
        return self._key[1]

    def cut(self, digits: int = 2) -> "Version":
        return self if len(self.parts) <= digits else _cut(self.text, digits)

    def within(self, series: "Version") -> bool:
        return self._key[: len(series.parts)] == series.parts

    def agrees(self, other: "Version") -> bool:
        """Equal as far as both are written."""
        return self.within(other) or other.within(self)

    def meets(self, floor: "Version") -> bool:
        """At least `floor`, as far as this one is written: the bare branch 580 meets 580.65.06."""
        return self.parts >= floor._key[: len(self.parts)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._key == other._key

    def __lt__(self, other: "Version") -> bool:
        return self._key < other._key

    def __le__(self, other: "Version") -> bool:
        return self._key <= other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Version({self.text!r})"


@lru_cache(maxsize=1 << 12)
def _cut(text: str, digits: int) -> Version:
    return Version(".".join(text.split(".")[:digits]))
