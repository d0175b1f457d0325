"""Our NamedTuple must behave as typing's does, since results and snapshots are made of it."""

import copy
import inspect
import pickle
import typing

import pytest

from gpucompat.model import record


class Ours(record.NamedTuple):
    """A card."""

    name: str
    memory: int = 0
    tags: tuple[str, ...] = ()

    @property
    def label(self):
        return f"{self.name} {self.memory}"


class Theirs(typing.NamedTuple):
    """A card."""

    name: str
    memory: int = 0
    tags: tuple[str, ...] = ()

    @property
    def label(self):
        return f"{self.name} {self.memory}"


def matched(kind):
    match kind("a", 1):
        case kind(name, memory):
            return name, memory


USES = {
    "by position": lambda kind: tuple(kind("a", 1, ("x",))),
    "by name": lambda kind: tuple(kind(tags=("x",), name="a")),
    "fields": lambda kind: (kind("a", 1).name, kind("a", 1).memory, kind("a", 1).label),
    "description": lambda kind: (kind._fields, kind._field_defaults, kind.__annotations__, kind.__doc__),
    "parameters": lambda kind: [(one.name, one.default) for one in inspect.signature(kind).parameters.values()],
    "replace": lambda kind: (tuple(kind("a")._replace(memory=2)), type(kind("a")._replace()) is kind),
    "make": lambda kind: tuple(kind._make(iter(["a", 1, ()]))),
    "dict": lambda kind: kind("a")._asdict(),
    "repr": lambda kind: repr(kind("a")).removeprefix(kind.__name__),
    "hash": lambda kind: hash(kind("a")),
    "pickle": lambda kind: pickle.loads(pickle.dumps(kind("a", 1))).label,
    "copy": lambda kind: copy.deepcopy(kind("a", 1)).label,
    "match": matched,
    "subclass": lambda kind: type(type("Shown", (kind,), {})("a")._replace(memory=1)).__name__,
}
MISUSES = {
    "too few": lambda kind: kind(),
    "too many": lambda kind: kind("a", 1, (), 2),
    "an unknown name": lambda kind: kind("a", colour=1),
    "a name twice": lambda kind: kind("a", name="b"),
    "replacing an unknown name": lambda kind: kind("a")._replace(colour=1),
    "making of too few": lambda kind: kind._make(["a"]),
    "assigning": lambda kind: setattr(kind("a"), "name", "b"),
    "adding": lambda kind: setattr(kind("a"), "colour", "b"),
}


@pytest.mark.parametrize("use", USES)
def test_a_use_gives_the_same(use):
    assert USES[use](Ours) == USES[use](Theirs)


@pytest.mark.parametrize("kind", [Ours, Theirs])
@pytest.mark.parametrize("misuse", MISUSES)
def test_a_misuse_is_refused(misuse, kind):
    with pytest.raises((TypeError, ValueError, AttributeError)):
        MISUSES[misuse](kind)


def test_records_of_one_length_keep_their_own_names_and_defaults():
    class Other(record.NamedTuple):
        path: str = "/"
        size: int = 7
        name: str = "other"

    assert Other(name="x") == ("/", 7, "x")
    assert Ours(name="x") == ("x", 0, ())


def test_a_field_without_a_default_may_not_follow_one_with():
    with pytest.raises(TypeError, match="Wrong"):

        class Wrong(record.NamedTuple):
            size: int = 0
            name: str
