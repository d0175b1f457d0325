"""A NamedTuple that is quick to define.

typing's compiles a constructor for each class, which for our two hundred records is an eighth of a diagnosis. This one
compiles one for each number of fields, and renames its parameters. Type checkers see typing's.
"""

from collections import namedtuple
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING, Any

__all__ = ["NamedTuple"]


class _Record(tuple[Any, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]

    @classmethod
    def _make(cls, values: Any) -> Any:
        return cls(**dict(zip(cls._fields, values, strict=True)))

    def _replace(self, /, **changes: Any) -> Any:
        changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise ValueError(f"Got unexpected field names: {list(changes)!r}")
        return changed

    __replace__ = _replace

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({fields})"


@cache
def _template(length: int) -> Any:
    return namedtuple("Template", [f"field_{index}" for index in range(length)])


def _define(name: str, body: dict[str, Any]) -> type:
    record: Any = type(name, (_Record,), {**body, "__slots__": ()})
    fields = record._fields = tuple(record.__annotations__)
    setattr(record, "__match_args__", fields)  # noqa: B010 - mypy allows no assignment to it
    defaults = record._field_defaults = {field: body[field] for field in fields if field in body}
    if tuple(defaults) != fields[len(fields) - len(defaults) :]:
        raise TypeError(f"{name} has a field without a default after one that has one")
    template = _template(len(fields))
    for field, of_template in zip(fields, template._fields, strict=True):
        setattr(record, field, getattr(template, of_template))
    code = template.__new__.__code__.replace(co_varnames=("_cls", *fields), co_name=name)
    record.__new__ = staticmethod(FunctionType(code, template.__new__.__globals__, name, tuple(defaults.values())))
    return record  # type: ignore[no-any-return]


class _Defining(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        return _define(name, body) if bases else super().__new__(cls, name, bases, body)


if TYPE_CHECKING:
    from typing import NamedTuple
else:

    class NamedTuple(metaclass=_Defining):
        pass
