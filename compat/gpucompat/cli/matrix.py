"""gpucompat matrix show, validate and update"""

import shutil
from typing import Any

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.cli.request import Request
from gpucompat.matrix.rows import TABLES
from gpucompat.matrix.store import Store
from gpucompat.model import codec
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.requirement import Requirement
from gpucompat.render import data, tables
from gpucompat.render.overview import printable


def _flat(row: object) -> dict[str, Any]:
    """As it is written in its file, with its source beside its other fields."""
    fields: dict[str, Any] = codec.encode(row)
    cite: dict[str, str] = fields.pop("cite")
    return fields | cite


def _of_package(store: Store, package: str) -> dict[str, list[Any]]:
    found = {"package": [row for row in store.rows("package") if row.name == package]}
    for table in ("loading", "optional", "build"):
        found[table] = [row for row in store.rows(table) if row.package == package]
    found["fault"] = [row for row in store.rows("fault") if package in _names(row.affects)]
    return {table: rows for table, rows in found.items() if rows}


def _names(requirements: tuple[str, ...]) -> list[str]:
    return [Requirement.parse(text).name for text in requirements]


def _add_phrases(symptoms: list[dict[str, Any]], store: Store) -> None:
    """Programs that read this JSON find a symptom's phrases under `says`, though they are rows of their own."""
    phrases: dict[str, list[str]] = {}
    for message in store.rows("message") if symptoms else ():
        phrases.setdefault(message.symptom, []).extend(message.says)
    for symptom in symptoms:
        symptom["says"] = list(dict.fromkeys([*symptom.get("says", ()), *phrases.get(symptom["id"], ())]))


def show(values: Values) -> int:
    matrices, wanted = Request(values).matrices, values.get("table")
    store = matrices.store
    if wanted in matrices.descriptors:
        chosen = _of_package(store, wanted)
    else:
        chosen = {name: store.rows(name) for name, table in TABLES.items() if wanted in (None, name, *table.files)}
    if not chosen:
        names = [*TABLES, *matrices.descriptors]
        raise InputError(
            f"there is no table {wanted!r}{did_you_mean(str(wanted), names) or '; there are ' + ', '.join(names)}"
        )
    flat = {name: [_flat(row) for row in rows] for name, rows in chosen.items()}
    if values.get("format") == "json":
        _add_phrases(flat.get("symptom", []), store)
        text = data.dumps(flat)
    elif wanted is None:
        text = tables.index(flat, list(matrices.descriptors), store.origins)
    else:
        text = tables.contents(flat, store.origins, shutil.get_terminal_size().columns, verbose="verbose" in values)
    output.write(values, text)
    return 0


def validate(values: Values) -> int:
    from gpucompat.matrix.validate import problems
    from gpucompat.rules.catalogue import RULES

    store = Request(values).matrices.store
    found = problems(store, RULES)
    count = 0 if found else sum(len(store.rows(table)) for table in TABLES)
    output.write(
        values,
        "".join(
            f"{printable(line)}\n"
            for line in found or [f"{count} rows are valid: the {' and the '.join(store.origins)}."]
        ),
    )
    return int(bool(found))


def update(values: Values) -> int:
    from gpucompat.matrix.update import install, reset

    policy = Request(values).policy
    source = values.get("source", policy.matrix_source)
    if "reset" in values and "source" in values:
        raise InputError("--reset and --source can't be used together")
    if not source and "reset" not in values:
        raise InputError("there is no default source: give --source, or set matrix-source in gpucompat.toml")
    try:
        output.write(values, printable(reset() if "reset" in values else install(str(source), policy.timeout)) + "\n")
    except InputError as error:
        raise InputError(f"the tables were not changed: {error}") from None
    return 0
