"""What each string of a snapshot is.

A field that is not listed here is `text`, which gets every kind of redaction. So a new field is safe as it is, and
needs a line only to be spared. A field that is a `Literal` needs none.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from gpucompat.model.facts import UNSEEN, Absent, Known, Unknown
from gpucompat.model.record import NamedTuple

R = TypeVar("R")
# name: of a package, a library, a symbol, a product or a state, or a version. Rules compare these, so they stay.
# identity: nothing but an identity, which is dropped.
# variable: the value of an environment variable.
# quote: a line of the user's log.
# message: what another program printed.
# remark: our own account of where a fact is from, which may quote a path, an error or a pasted line.
# key: of a table, such as a path. All are treated alike, so that tables with the same keys keep the same keys.
Kind = Literal["name", "path", "identity", "variable", "quote", "message", "remark", "key", "text"]

_CONTEXT = 200  # characters
_FIELDS: dict[Kind, str] = {
    # A field without a record's name means the same in every record.
    "name": """
        package packages conda_packages release version soname specifier framework requires requested variable via
        Snapshot.taken Host.distribution Host.kernel Host.machine Host.cpu Host.board Host.container Host.shell
        Host.module_kernels Host.conda DeviceNode.mode PciDevice.device PciDevice.address PciDevice.driver Gpu.name
        Gpu.address Compiler.chosen_by Compiler.selector HiddenCopy.name Unmet.name Python.conda Owner.name
        Library.name Load.name Load.found_after Gap.names Choice.partner CodeGroup.targets Consumer.name
        Consumer.backend Consumer.compiler Consumer.rivals Consumer.links Consumer.cuda_extras Trial.subject
        Trial.step Trial.gpu_name Symptom.id Symptom.about Symptom.leads
        Reported.rule Reported.cause Reported.candidates Managed.direct Dependency.name Dependency.platform
        Manifest.own_names Manifest.unlocked Manifest.required_by Outdated.name Caller.unused
    """,
    "path": """
        path prefix executable site entry needed_by elsewhere Snapshot.installed Host.home Host.set_in Toolkit.root
        Toolkit.nvcc HiddenCopy.winner_site Gap.provider Gap.cured_by Consumer.for_numpy_1 Managed.folder
        Manifest.file Watched.own_variables
    """,
    "identity": "Host.name Host.user Gpu.uuid",
    "variable": "Host.variables",
    "quote": "Symptom.line Reported.message",
    "message": "Trial.detail Answer.detail Snapshot.bugs",
    "remark": "Load.damage Snapshot.unread",
}
# Tables of names have names for keys, and so do these.
_KEYED_BY_NAME = ("Snapshot.installed", "Host.variables", "Host.set_in", "Symptom.details", "Watched.own_variables")


class Field(NamedTuple):
    """One string of a snapshot."""

    kind: Kind
    text: str
    key: str = ""  # under which a table holds it
    preceding: str = ""  # the items before it in a list, which may be a command line


Change = Callable[[Field], str]


class _Kinds(NamedTuple):
    values: Kind
    keys: Kind


@cache
def listed() -> dict[str, Kind]:
    return {field: kind for kind, names in _FIELDS.items() for field in names.split()}


def _holds_states(annotation: object) -> bool:
    """Whether it is a `Literal`, or a fact, a list or a table of them."""
    if get_origin(annotation) is dict:
        return _holds_states(get_args(annotation)[1])
    return get_origin(annotation) is Literal or any(map(_holds_states, get_args(annotation)))


@cache
def _kinds_in(record: type) -> list[_Kinds]:
    found = []
    for field, annotation in record.__annotations__.items():
        full_name = f"{record.__name__}.{field}"
        kind = listed().get(full_name) or listed().get(field, "text")
        keys: Kind = "name" if kind == "name" or full_name in _KEYED_BY_NAME else "key"
        found.append(_Kinds(values="name" if _holds_states(annotation) else kind, keys=keys))
    return found


class _Walk:
    def __init__(self, change: Change) -> None:
        self._change = change

    def value(self, value: Any, kinds: _Kinds, key: str = "") -> Any:
        if isinstance(value, str):
            return self._change(Field(kinds.values, value, key=key))
        if isinstance(value, Known | Absent | Unknown):
            return self._fact(value, kinds)
        if isinstance(value, dict):
            return {
                self._change(Field(kinds.keys, name)): self.value(item, kinds, name) for name, item in value.items()
            }
        if not isinstance(value, tuple):
            return value
        if hasattr(value, "_fields"):
            return type(value)(*map(self.value, value, _kinds_in(type(value))))
        return self._list(value, kinds)

    def _fact(self, fact: Known[object] | Absent | Unknown, kinds: _Kinds) -> object:
        if isinstance(fact, Known):
            return Known(self.value(fact.value, kinds), self._change(Field("remark", fact.origin)), fact.weak)
        if isinstance(fact, Absent):
            return Absent(self._change(Field("remark", fact.where)))
        # Rules know this one by its words.
        if fact == UNSEEN:
            return fact
        return Unknown(self._change(Field("remark", fact.why)))

    def _list(self, items: tuple[object, ...], kinds: _Kinds) -> tuple[object, ...]:
        changed, preceding = [], ""
        for item in items:
            if isinstance(item, str) and kinds.values == "text":
                changed.append(self._change(Field("text", item, preceding=preceding)))
                preceding = f"{preceding}{item} "[-_CONTEXT:]
            else:
                changed.append(self.value(item, kinds))
        return tuple(changed)


def rewrite(record: R, change: Change) -> R:
    """The record with each of its strings, however deep, as `change` gives it."""
    changed: R = _Walk(change).value(record, _Kinds(values="text", keys="key"))
    return changed


def strings(record: object) -> list[Field]:
    """Each different string of a record, in order."""
    found: dict[Field, None] = {}

    def note(field: Field) -> str:
        found[field] = None
        return field.text

    rewrite(record, note)
    return list(found)
