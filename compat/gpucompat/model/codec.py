"""Records to and from JSON values, led by their annotations. Fields at their default are left out."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.version import Version

R = TypeVar("R")
Reader = Callable[[Any], Any]


class Mismatch(ValueError):
    """A value has the wrong shape. `where` is the chain of keys that leads to it."""

    def __init__(self, problem: str, where: tuple[str, ...] = ()) -> None:
        super().__init__(f"{'.'.join(where)}: {problem}" if where else problem)
        self.problem, self.where = problem, where


def encode(value: Any) -> Any:
    if isinstance(value, Version):
        return value.text
    if isinstance(value, Known):
        return {"value": encode(value.value), "origin": value.origin, **({"weak": True} if value.weak else {})}
    if isinstance(value, Absent):
        return {"absent": value.where}
    if isinstance(value, Unknown):
        return {"unknown": value.why}
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        fields = zip(value._fields, value, strict=True)
        return {key: encode(item) for key, item in fields if key not in defaults or item != defaults[key]}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return value


def decode(record: type[R], data: object, check_states: bool = True) -> R:
    """Keys that `record` lacks are passed over: a later release may have added them.

    Without `check_states`, a field that is a `Literal` takes any text.
    """
    result: R = _reader(record, check_states)(data)  # type: ignore[arg-type]
    return result


def _expect(data: Any, kind: type) -> Any:
    if type(data) is not kind:
        names = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}
        raise Mismatch(f"expected {names[kind]}")
    return data


@cache
def _version(text: str) -> Version:
    try:
        return Version(text)
    except ValueError as error:
        raise Mismatch(str(error)) from None


@cache
def _reader(kind: Any, check_states: bool) -> Reader:
    if kind is Version:
        return lambda data: _version(_expect(data, str))
    if kind in (str, int, bool):
        return lambda data: data if type(data) is kind else _expect(data, kind)
    if hasattr(kind, "_field_defaults"):
        return _record_reader(kind, check_states)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return _state_reader(arguments) if check_states else _reader(str, check_states)
    if origin is tuple:
        item = _reader(arguments[0], check_states)
        return lambda data: tuple(map(item, _expect(data, list)))
    if origin is dict:
        entry = _reader(arguments[1], check_states)
        return lambda data: {key: entry(value) for key, value in _expect(data, dict).items()}
    if origin is Fact:
        return _fact_reader(_reader(arguments[0], check_states))
    present = _reader(arguments[0], check_states)
    return lambda data: None if data is None else present(data)


def _state_reader(states: tuple[str, ...]) -> Reader:
    def read(data: Any) -> Any:
        if _expect(data, str) not in states:
            raise Mismatch(f"{data[:40]!r} is not one of {', '.join(filter(None, states))}")
        return data

    return read


def _fact_reader(value: Reader) -> Reader:
    def read(data: Any) -> Any:
        if "value" in _expect(data, dict):
            return Known(value(data["value"]), _expect(data.get("origin", ""), str), data.get("weak") is True)
        if "absent" in data:
            return Absent(_expect(data["absent"], str))
        return Unknown(_expect(data.get("unknown"), str))

    return read


def _record_reader(record: Any, check_states: bool) -> Reader:
    readers = {key: _reader(kind, check_states) for key, kind in record.__annotations__.items()}
    required = [key for key in readers if key not in record._field_defaults]

    def read(data: Any) -> Any:
        fields = {}
        for key, value in _expect(data, dict).items():
            if key in readers:
                try:
                    fields[key] = readers[key](value)
                except Mismatch as error:
                    raise Mismatch(error.problem, (key, *error.where)) from None
        try:
            return record(**fields)
        except TypeError:
            raise Mismatch(f"lacks {', '.join(key for key in required if key not in fields)}") from None

    return read
