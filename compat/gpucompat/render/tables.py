"""The compatibility tables, for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from gpucompat.render.overview import printable
from gpucompat.render.text import Page

Row = Mapping[str, Any]

_GAP = 2
_WIDEST_COLUMN = 36
_OF_THE_SOURCE = ("source", "checked", "note")
CONTENTS = {
    "floor": "The oldest driver for each CUDA",
    "branch": "Each driver series, with its CUDA and its oldest GPU",
    "compat": "The drivers on which each cuda-compat works",
    "cuda": "The GPU architectures of each CUDA",
    "components": "The versions of the libraries in each CUDA",
    "compiler": "The host compilers that each nvcc accepts",
    "stl": "The oldest CUDA that each Visual C++ library accepts",
    "cudnn": "The oldest GPU of each cuDNN",
    "gpu": "GPU names, with their compute capabilities",
    "package": "How each known package is recognised, and how it behaves",
    "build": "The published builds of each framework",
    "wheel": "What the wheels of other GPU packages hold and require",
    "gpu_package": "Further packages that are known to use the GPU",
    "image": "What common base images hold",
    "system": "The glibc and other versions of Linux distributions",
    "library": "NVIDIA's libraries, and the wheels that hold them",
    "loading": "Where each package looks for NVIDIA's libraries",
    "optional": "Extensions that also work without their GPU code",
    "jetpack": "The CUDA of each JetPack",
    "status": "The error codes of CUDA and its libraries",
    "symptom": "Kinds of failures in logs, with their causes and advice",
    "message": "The lines that programs print for each kind of failure",
    "noise": "Lines that look alarming and are harmless",
    "fault": "Documented bugs of particular releases",
}


def _from(origins: Sequence[str]) -> str:
    return f"From the {' and the '.join(origins)}."


def index(tables: Mapping[str, Sequence[Row]], packages: Sequence[str], origins: Sequence[str]) -> str:
    """One line for each table."""
    page = Page()
    cells = [["Table", "Rows"], *([name, str(len(rows))] for name, rows in tables.items())]
    page.table(cells, ["Holds", *(CONTENTS.get(name, "") for name in tables)])
    page.gap()
    page.say(", ".join(packages), "Packages: ", indent=2)
    page.gap()
    page.say("`gpucompat matrix show NAME` prints a table, or all that is known of a package.")
    page.say(_from(origins))
    return str(page)


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        return ("; " if any(" " in item for item in items) else " ").join(items)
    return printable(str(value))


def _columns(rows: Sequence[Mapping[str, str]], keys: Sequence[str], width: int) -> dict[str, int]:
    """The widths of the fields that fit side by side."""
    columns: dict[str, int] = {}
    for key in keys:
        needed = max(len(key), *(len(row.get(key, "")) for row in rows))
        # The first field names the row, so it may take the whole line.
        widest = _WIDEST_COLUMN if columns else width
        if needed <= widest and sum(columns.values()) + needed <= width:
            columns[key] = needed + _GAP
    return columns


def _under_the_row(key: str, text: str, width: int) -> list[str]:
    return textwrap.wrap(
        f"{key}: {text}",
        width,
        initial_indent=" " * 4,
        subsequent_indent=" " * 6,
        # A URL that is cut in two can't be opened.
        break_long_words=key != "source",
        break_on_hyphens=False,
    )


def _table(rows: Sequence[Row], width: int, hidden: Sequence[str]) -> list[str]:
    """A field that does not fit into a column goes under its row."""
    texts = [{key: _plain(value) for key, value in row.items() if key not in hidden} for row in rows]
    keys = list(dict.fromkeys(key for row in texts for key in row))
    columns = _columns(texts, keys, width)
    lines = []
    for row in [{key: key for key in columns}, *texts]:
        lines.append("".join(row.get(key, "").ljust(room) for key, room in columns.items()).rstrip())
        for key in keys:
            if key not in columns and row.get(key):
                lines += _under_the_row(key, row[key], width)
    return lines


def contents(tables: Mapping[str, Sequence[Row]], origins: Sequence[str], width: int, verbose: bool) -> str:
    """Every row, within `width` but for the URLs of sources."""
    lines = []
    for name, rows in tables.items():
        lines += [f"[{name}] {CONTENTS.get(name, '')}", *_table(rows, width, () if verbose else _OF_THE_SOURCE), ""]
    return "\n".join([*lines, _from(origins), ""])
