"""What must hold of the tables: each row by itself, what it names, and the rows of a table together."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from gpucompat.matrix import documents, statements
from gpucompat.matrix.documents import DESCRIPTORS
from gpucompat.matrix.logs import messages, phrases
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.references import References
from gpucompat.matrix.rows import TABLES
from gpucompat.matrix.store import Store, key_of
from gpucompat.model.errors import InputError
from gpucompat.model.gpu_code import Target
from gpucompat.model.record import NamedTuple

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# These have rows only where something special is known.
_MAY_BE_EMPTY = ("fault", "optional")
_SHORTEST_PHRASE = 4


class _Row(NamedTuple):
    file: str
    table: str
    row: Any

    def __str__(self) -> str:
        return f"{self.file}: {name_of(self.table, self.row)}"


def name_of(table: str, row: object) -> str:
    return " ".join([table, *(str(getattr(row, field)) for field in TABLES[table].key)])


def problems(store: Store, rule_ids: Collection[str] | None = None) -> list[str]:
    """Without `rule_ids`, the rules that rows name are not checked."""
    rows, found = _read(store)
    for one in rows:
        found += [f"{one}: {problem}" for problem in _by_itself(one)]
    if not _DATE.fullmatch(store.date):
        found.append("index.toml: it needs a date")
    if found:
        # The checks below take each row to be well formed.
        return found
    matrices = Matrices(store)
    references = References(matrices, rule_ids)
    for one in rows:
        found += [f"{one}: {problem}" for problem in references.broken(one.table, one.row)]
    return [*found, *_completeness(store), *_order(matrices), *_overlaps(store), *_phrases(matrices)]


def _read(store: Store) -> tuple[list[_Row], list[str]]:
    rows: list[_Row] = []
    found: list[str] = []
    for file, table, written in store.written():
        try:
            typed = documents.typed(table, written, file, check_keys=True, check_states=True)
        except InputError as error:
            found.append(str(error))
        else:
            rows += [_Row(file, table, row) for row in typed]
    return rows, found


def _by_itself(one: _Row) -> Iterator[str]:
    row = one.row
    if not row.cite.source.strip() or not _DATE.fullmatch(row.cite.checked):
        yield "it needs a source, and the date that it was checked"
    if one.table == "fault" and not (row.message.strip() and row.fix.strip()):
        yield "it needs a message and a fix"
    for target in getattr(row, "targets", ()):
        if not Target.parse(target):
            yield f"{target!r} is not a target such as sm_86 or compute_90"
    # Our rows of a package are looked for in the file of its name alone.
    package = row.name if one.table == "package" else getattr(row, "package", None)
    if package and one.file.startswith(DESCRIPTORS) and one.file != f"{DESCRIPTORS}{package}.toml":
        yield f"it belongs in {DESCRIPTORS}{package}.toml"
    # Both find a broken template.
    yield from dict.fromkeys([*statements.unreadable(row), *statements.unknown_placeholders(row)])


def _completeness(store: Store) -> Iterator[str]:
    for table in TABLES:
        if not store.rows(table) and table not in _MAY_BE_EMPTY:
            yield f"there is no {table} row"
        seen = set()
        for row in store.rows(table):
            if key_of(table, row) in seen:
                yield f"{name_of(table, row)}: it is listed twice"
            seen.add(key_of(table, row))


def _order(matrices: Matrices) -> Iterator[str]:
    """A later release never asks for less."""
    store = matrices.store
    yield from _rising("branch", matrices.branches, "cuda")
    yield from _rising("cuda", matrices.releases, "ptx")
    yield from _rising("compiler", sorted(store.rows("compiler"), key=lambda row: row.cuda), "gcc_max")
    # From CUDA 11 the floor of a whole major lies below those of its minors.
    floors = [row for row in store.rows("floor") if row.cuda.major < 11 or len(row.cuda.parts) == 1]
    floors.sort(key=lambda row: row.cuda)
    for os in ("linux", "windows"):
        yield from _rising("floor", [row for row in floors if row.os == os], "minimum")


def _rising(table: str, rows: list[Any], field: str) -> Iterator[str]:
    for earlier, later in pairwise(rows):
        if getattr(later, field) < getattr(earlier, field):
            yield f"{name_of(table, later)}: its {field} is below that of {name_of(table, earlier)}"


def _overlaps(store: Store) -> Iterator[str]:
    loading = sorted(store.rows("loading"), key=lambda row: (row.package, row.os, row.first))
    for one, other in pairwise(loading):
        same_package = (one.package, one.os) == (other.package, other.os)
        if same_package and (other.first <= one.last or other.first.within(one.last)):
            yield f"{name_of('loading', other)}: it overlaps the row from {one.first}"


def _phrases(matrices: Matrices) -> Iterator[str]:
    found = [(f"symptom {one.symptom}", one.text, bool(one.beside)) for one in messages.all_phrases(matrices)]
    found += [(f"noise of {row.printed_by}", text, False) for row in matrices.noise for text in row.says]
    for owner, text, is_narrowed in found:
        if text.strip() != phrases.fold(text):
            yield f"{owner}: {text!r} must be lower case, with ' for quotes"
        if len("".join(phrases.literals(text))) < (1 if is_narrowed else _SHORTEST_PHRASE):
            yield f"{owner}: {text!r} is too short to tell anything"
