"""gpucompat matrix show, validate and update"""

from typing import Any

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.cli.request import Request
from gpucompat.matrix.rows import TABLES
from gpucompat.matrix.store import Store
from gpucompat.model import codec
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.requirement import Requirement
from gpucompat.render import data
from gpucompat.render.overview import printable


def _flat(row: object) -> dict[str, Any]:
    """As it is written in its file, with its source beside its other fields."""
    fields: dict[str, Any] = codec.encode(row)
    cite: dict[str, str] = fields.pop("cite")
    return fields | cite


def _of_package(store: Store, package: str) -> dict[str, list[Any]]:
    tables = {"package": [row for row in store.rows("package") if row.name == package]}
    for table in ("loading", "optional", "build"):
        tables[table] = [row for row in store.rows(table) if row.package == package]
    tables["fault"] = [row for row in store.rows("fault") if package in _names(row.affects)]
    return {table: rows for table, rows in tables.items() if rows}


def _names(requirements: tuple[str, ...]) -> list[str]:
    return [Requirement.parse(text).name for text in requirements]


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        return (" " if all(" " not in _plain(item) for item in value) else "; ").join(map(_plain, value))
    return printable(str(value))


def _text(tables: dict[str, list[dict[str, Any]]], store: Store, values: Values) -> str:
    lines, hidden = [], ("source", "checked", "note") if "verbose" not in values else ()
    for name, rows in tables.items():
        columns = [key for key in dict.fromkeys(key for row in rows for key in row) if key not in hidden]
        # The widest column goes last, where it pushes nothing aside.
        widths = {key: max(len(key), *(len(_plain(row.get(key, ""))) for row in rows)) for key in columns}
        columns.sort(key=lambda key: max(30, widths[key]))
        cells = [columns, *([_plain(row.get(key, "")) for key in columns] for row in rows)]
        lines += [
            f"[{name}]",
            *(
                "  ".join(cell.ljust(min(widths[key], 60)) for key, cell in zip(columns, row, strict=True)).rstrip()
                for row in cells
            ),
            "",
        ]
    return "\n".join([*lines, f"From the {' and the '.join(store.origins)}.", ""])


def show(values: Values) -> int:
    matrices, wanted = Request(values).matrices, values.get("table")
    store = matrices.store
    if wanted in matrices.descriptors:
        chosen = _of_package(store, wanted)
    else:
        chosen = {name: store.rows(name) for name, table in TABLES.items() if wanted in (None, name, *table.files)}
    tables = {name: [_flat(row) for row in rows] for name, rows in chosen.items()}
    if not tables:
        names = [*TABLES, *matrices.descriptors]
        raise InputError(
            f"there is no table {wanted!r}{did_you_mean(str(wanted), names) or '; there are ' + ', '.join(names)}"
        )
    output.write(values, data.dumps(tables) if values.get("format") == "json" else _text(tables, store, values))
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
