"""Installs newer tables for this user.

A bundle is a folder of two files: matrices.json, and manifest.json with its format and SHA-256.
"""

import datetime
import hashlib
import json
import os
from typing import Any

from gpucompat.formats import atomic, encoding
from gpucompat.formats.blob import FormatError
from gpucompat.matrix import documents, store, validate
from gpucompat.model.errors import InputError
from gpucompat.model.release import MATRIX_FORMAT

MANIFEST, TABLES_FILE = "manifest.json", "matrices.json"


def bundle(files: dict[str, documents.Document]) -> dict[str, bytes]:
    tables = json.dumps({"format": MATRIX_FORMAT, "files": files}, default=str, separators=(",", ":")).encode()
    manifest = {
        "format": MATRIX_FORMAT,
        "date": str(files["index"]["date"]),
        "sha256": hashlib.sha256(tables).hexdigest(),
    }
    return {TABLES_FILE: tables, MANIFEST: json.dumps(manifest, indent=2).encode()}


def _read(folder: str, name: str) -> bytes:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        raise InputError(f"there is no {path}")
    try:
        with open(path, "rb") as file:
            return file.read(documents.LARGEST_BUNDLE + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _download(source: str, name: str, timeout: float) -> bytes:
    from gpucompat.matrix import download

    # The source may name the manifest in place of its folder, and may carry a token in its query.
    base, mark, query = source.partition("?")
    folder = base.removesuffix(MANIFEST).rstrip("/")
    try:
        return download.get(f"{folder}/{name}{mark}{query}", timeout, documents.LARGEST_BUNDLE)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _fetch(source: str, name: str, timeout: float) -> bytes:
    if source.startswith(("http://", "https://")):
        data = _download(source, name, timeout)
    else:
        data = _read(source.removeprefix("file://"), name)
    if len(data) > documents.LARGEST_BUNDLE:
        raise InputError(f"{name} is larger than the limit of {documents.LARGEST_BUNDLE >> 20} MB")
    return data


def _json(data: bytes, name: str) -> dict[str, Any]:
    try:
        document = encoding.parse_json(data)
    except FormatError as error:
        raise InputError(f"{name}: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{name}: it is not part of a bundle of tables")
    return document


def _is_in_the_future(date: str) -> bool:
    """It may already be tomorrow where the tables were made, and a clock may be behind the tables that we ship."""
    tomorrow = datetime.date.today() + datetime.timedelta(days=1)
    return date > max(tomorrow.isoformat(), store.Store(update=False).date)


def install(source: str, timeout: float) -> str:
    """Nothing is written until all of it has been checked, and then by one rename. Returns what was done."""
    path = store.update_path()
    manifest = _json(_fetch(source, MANIFEST, timeout), MANIFEST)
    documents.check_format(manifest.get("format"), MANIFEST)
    data = _fetch(source, TABLES_FILE, timeout)
    if hashlib.sha256(data).hexdigest() != manifest.get("sha256"):
        raise InputError(f"{TABLES_FILE} does not match the checksum in {MANIFEST}")
    update = store.Store(files=documents.bundle_files(_json(data, TABLES_FILE), TABLES_FILE))
    if found := validate.problems(update):
        raise InputError(f"its tables are not valid: {found[0]}")
    if _is_in_the_future(update.date):
        raise InputError(f"its tables are dated {update.date}, which by this machine's clock is in the future")
    current = store.Store()
    if _is_in_the_future(current.date):
        # An installed update with a wrong date must not keep every right one out.
        current = store.Store(update=False)
    if update.date < current.date:
        return f"The update of {update.date} is older than the {current.origins[0]}, and was not installed."
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        atomic.write(path, data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return f"Installed the tables of {update.date} in {path}."


def reset() -> str:
    try:
        os.unlink(store.update_path())
    except FileNotFoundError:
        return "No update is installed."
    except OSError as error:
        raise InputError(f"{store.update_path()}: {error.strerror}") from None
    return "Removed the update; the shipped tables are used again."
