"""A fact is known, absent or unknown. It is never None, "" or 0."""

from types import GenericAlias
from typing import TYPE_CHECKING, Generic, NoReturn, TypeVar

T_co = TypeVar("T_co", covariant=True)
D = TypeVar("D")


class NotApplicable(Exception):
    """A rule needed something that is not there, so it has nothing to judge."""


class Undecidable(Exception):
    """A rule needed something that nobody could find out."""

    def __init__(self, why: str, never_collected: bool = False) -> None:
        super().__init__(why)
        self.why = why
        self.never_collected = never_collected


class _Fact:
    __slots__: tuple[str, ...] = ()

    def _fields(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.__slots__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._fields()!r}"


class Known(_Fact, Generic[T_co]):
    """`weak` marks hearsay and inference: a failure that rests on it can only warn."""

    __slots__ = ("origin", "value", "weak")

    def __init__(self, value: T_co, origin: str, weak: bool = False) -> None:
        self.value = value
        self.origin = origin
        self.weak = weak

    def need(self) -> T_co:
        return self.value

    def get(self) -> T_co:
        return self.value

    def otherwise(self, default: object) -> T_co:
        return self.value

    def __str__(self) -> str:
        return f"{self.value} ({self.origin})"


class _Lacking(_Fact):
    __slots__ = ()

    def get(self) -> None:
        return None

    def otherwise(self, default: D) -> D:
        return default


class Absent(_Lacking):
    """We looked, and it is not there."""

    __slots__ = ("where",)

    def __init__(self, where: str) -> None:
        self.where = where

    def need(self) -> NoReturn:
        raise NotApplicable(self.where)

    def __str__(self) -> str:
        return f"absent ({self.where})"


class Unknown(_Lacking):
    """We could not look, or could not tell."""

    __slots__ = ("why",)

    def __init__(self, why: str) -> None:
        self.why = why

    def need(self) -> NoReturn:
        raise Undecidable(self.why, never_collected=self == UNSEEN)

    def __str__(self) -> str:
        return f"unknown ({self.why})"


if TYPE_CHECKING:
    Fact = Known[T_co] | Absent | Unknown
else:

    class Fact:
        """Only for annotations. typing takes 4 ms to build our two hundred of them from a real union."""

        __class_getitem__ = classmethod(GenericAlias)


UNSEEN = Unknown("not collected")


def first_known(*facts: Fact[D]) -> Fact[D]:
    """The first fact that is known, else the first one, for its reason."""
    return next((fact for fact in facts if isinstance(fact, Known)), facts[0])


def derived(source: Known[object], value: D) -> Known[D]:
    """A value that follows from `source`, and so has its origin and is no stronger."""
    return Known(value, source.origin, source.weak)
