"""gpucompat.toml, or [tool.gpucompat] in pyproject.toml."""

import os
from typing import Any

from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.policy import NamedTarget, Policy

FORMAT = 1
LARGEST = 8 << 20
_TARGET_KEYS = ("driver", "gpu", "require", "ignore")
_KEYS = (*_TARGET_KEYS, "fail-on", "timeout", "build", "targets", "matrices", "matrix-source", "packages", "format")
_SPELLINGS = {"gpus": "gpu", "target": "targets", "package": "packages"}


def find(folder: str) -> str | None:
    """The nearest one, up to the top of the repository."""
    while True:
        own, shared = os.path.join(folder, "gpucompat.toml"), os.path.join(folder, "pyproject.toml")
        if os.path.lexists(own):
            return own
        if os.path.isfile(shared) and _mentions_us(shared):
            return shared
        if os.path.dirname(folder) == folder or os.path.exists(os.path.join(folder, ".git")):
            return None
        folder = os.path.dirname(folder)


def _mentions_us(path: str) -> bool:
    """Someone else's broken pyproject.toml is no reason to fail, and parsing it takes longer than our probes."""
    try:
        with open(path, "rb") as file:
            text = file.read(LARGEST).replace(b"\0", b"").replace(b'"', b"").replace(b" ", b"")
    except OSError:
        return False
    return b"tool.gpucompat" in text or (b"[tool]" in text and b"\ngpucompat" in text)


def _table(value: Any, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} must be a table")
    table = {_SPELLINGS.get(key, key.replace("_", "-")): item for key, item in value.items()}
    for key in table:
        if key not in keys:
            raise InputError(f"unknown key {key!r} in {where}{did_you_mean(key, keys)}")
    return table


def _texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
    values = table.get(key, [])
    values = values if isinstance(values, list) else [values]
    # A capability is often written as a number.
    if not all(isinstance(value, str) or (key == "gpu" and type(value) in (int, float)) for value in values):
        raise InputError(f"{key} must be text in quotes, or a list of such")
    return tuple(map(str, values))


def _target(name: str, table: dict[str, Any]) -> NamedTarget:
    driver = table.get("driver")
    if driver is not None and type(driver) not in (str, int):
        raise InputError('write driver in quotes, as driver = "535.104.05"')
    return NamedTarget(
        name=name,
        driver=None if driver is None else str(driver),
        gpus=_texts(table, "gpu"),
        require=_texts(table, "require"),
        ignore=_texts(table, "ignore"),
    )


def _targets(value: Any) -> tuple[NamedTarget, ...]:
    if isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        value = {str(item["name"]): {key: item[key] for key in item if key != "name"} for item in value}
    if not isinstance(value, dict):
        raise InputError("write each target as [targets.NAME]")
    return tuple(_target(name, _table(item, _TARGET_KEYS, f"target {name}")) for name, item in value.items())


def _our_part(document: dict[str, Any], in_pyproject: bool) -> Any:
    """A file of any name may use pyproject.toml's layout."""
    tool = document.get("tool")
    if isinstance(tool, dict):
        return tool.get("gpucompat", {})
    return {} if in_pyproject else document


def _matrix_source(table: dict[str, Any], folder: str) -> str | None:
    sources = _texts(table, "matrix-source")
    if not sources:
        return None
    return sources[0] if "://" in sources[0] else os.path.join(folder, sources[0])


def parse(data: bytes, folder: str, in_pyproject: bool = False) -> Policy:
    from gpucompat.formats import toml

    try:
        document = toml.parse(data)
    except ValueError as error:
        raise InputError(str(error)) from None
    table = _table(_our_part(document, in_pyproject), _KEYS, "the policy")
    written, timeout = table.get("format", FORMAT), table.get("timeout", 10.0)
    if written != FORMAT:
        raise InputError(f"its format is {written!r}, and this gpucompat reads format {FORMAT}")
    if table.get("fail-on", "error") not in ("error", "warning"):
        raise InputError('fail-on must be "error" or "warning"')
    if type(timeout) not in (int, float) or not 0 < timeout < 1e9:
        raise InputError("timeout must be a number of seconds")
    if not isinstance(table.get("build", False), bool):
        raise InputError("build must be true or false")
    own = _target("", table)
    return Policy(
        driver=own.driver,
        gpus=own.gpus,
        require=own.require,
        ignore=own.ignore,
        fail_on=table.get("fail-on", "error"),
        timeout=float(timeout),
        build=table.get("build", False),
        targets=_targets(table.get("targets", {})),
        matrices=tuple(os.path.join(folder, path) for path in _texts(table, "matrices")),
        matrix_source=_matrix_source(table, folder),
        packages=_texts(table, "packages"),
    )


def load(path: str) -> Policy:
    from gpucompat.system import inputs

    data = inputs.read_whole(path, LARGEST)
    try:
        return parse(data, os.path.dirname(path), os.path.basename(path) == "pyproject.toml")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
