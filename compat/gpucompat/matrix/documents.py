"""The files that hold tables: ours, those of an update's bundle, and those of a site's folder."""

import json
import os
import sys
from functools import cache
from typing import Any, get_args

from gpucompat.formats.blob import FormatError
from gpucompat.matrix.citation import Citation
from gpucompat.matrix.rows import MESSAGE_FILES, PROJECT_FILES, TABLES
from gpucompat.model import codec
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.release import MATRIX_FORMAT

LARGEST_BUNDLE = 16 << 20
# A descriptor's document is named for its path: "packages/" and its package.
DESCRIPTORS = "packages/"
COMMON_FILES = sorted({"index", *(name for table in TABLES.values() for name in table.files)})
Document = dict[str, Any]


def shipped_folder() -> str:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    checkout = os.path.join(os.path.dirname(os.path.dirname(package)), "matrices")
    in_checkout = os.path.basename(os.path.dirname(package)) == "compat" and os.path.isdir(checkout)
    return checkout if in_checkout else os.path.join(package, "matrices")


def _read_shipped(file: str) -> bytes:
    # The module's loader reads from inside a zipapp too.
    loader: Any = sys.modules[__name__].__loader__
    data: bytes = loader.get_data(os.path.join(shipped_folder(), file))
    return data


@cache
def _compiled(written: bytes) -> str:
    """Kept as text, because callers change the documents that they get."""
    from gpucompat.formats import toml

    return json.dumps(toml.parse_text(written.decode()), default=str)


def shipped(name: str) -> Document:
    """A wheel has each document as JSON, which parses far faster. A checkout has only the TOML."""
    try:
        document: Document = json.loads(_read_shipped(f"{name}.json"))
    except OSError:
        document = json.loads(_compiled(_read_shipped(f"{name}.toml")))
    return document


def shipped_descriptors() -> dict[str, Document]:
    """A wheel has them all in one file, since every run needs them and a zipapp's folders can't be listed."""
    try:
        documents: dict[str, Document] = json.loads(_read_shipped("packages.json"))
    except OSError:
        files = sorted(os.listdir(os.path.join(shipped_folder(), DESCRIPTORS)))
        names = [DESCRIPTORS + file.removesuffix(".toml") for file in files if file.endswith(".toml")]
        documents = {name: shipped(name) for name in names}
    return documents


def all_shipped() -> dict[str, Document]:
    return {name: shipped(name) for name in COMMON_FILES} | shipped_descriptors()


def _unknown_key(kind: Any, written: object) -> str | None:
    """Looks into the records that a row holds, too."""
    if isinstance(written, list):
        return next(filter(None, (_unknown_key(kind, item) for item in written)), None)
    record = next((one for one in (kind, *get_args(kind)) if hasattr(one, "_fields")), None)
    if record is None or not isinstance(written, dict):
        return None
    fields = dict(record.__annotations__)
    if fields.pop("cite", None):
        fields |= Citation.__annotations__
    for key, value in written.items():
        if key not in fields:
            return f"unknown key {key!r}{did_you_mean(key, fields)}"
        if problem := _unknown_key(fields[key], value):
            return problem
    return None


def typed(table: str, rows: object, where: str, check_keys: bool = False, check_states: bool = False) -> list[Any]:
    """With `check_keys`, a key that the table lacks is refused: in a file that a person wrote it is a misspelling."""
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{where}: write each {table} row as [[{table}]]")
    record = TABLES[table].row
    found = []
    for number, row in enumerate(rows, 1):
        if check_keys and (problem := _unknown_key(record, row)):
            raise InputError(f"{where}: {table} row {number}: {problem}")
        cite = {**row, "checked": str(row.get("checked", ""))}
        try:
            found.append(codec.decode(record, {**row, "cite": cite}, check_states))
        except codec.Mismatch as error:
            raise InputError(f"{where}: {table} row {number}: {str(error).removeprefix('cite: ')}") from None
    return found


def check_format(written: object, where: str) -> None:
    if written is None:
        raise InputError(f"{where}: it does not say which format it is in")
    if type(written) is not int or written < 1:
        raise InputError(f"{where}: its format must be a whole number without quotes, such as {MATRIX_FORMAT}")
    if written > MATRIX_FORMAT:
        raise InputError(f"{where}: its format {written} is newer than this gpucompat reads; upgrade gpucompat")


def read_document(path: str, as_json: bool = False) -> Document:
    from gpucompat.formats import encoding, toml

    try:
        if not os.path.isfile(path):
            raise FormatError("it is not a regular file")
        with open(path, "rb") as file:
            data = file.read(LARGEST_BUNDLE + 1)
        document = encoding.parse_json(data) if as_json else toml.parse(data)
    except (OSError, FormatError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: it holds no tables")
    return document


def bundle_files(bundle: Document, where: str) -> dict[str, Document]:
    """The documents of a bundle, in the present format."""
    check_format(bundle.get("format"), where)
    files = bundle.get("files")
    if not isinstance(files, dict) or not all(isinstance(document, dict) for document in files.values()):
        raise InputError(f"{where}: it lacks some of the tables")
    for name, document in files.items():
        for table in document.keys() & TABLES.keys():
            if not isinstance(document[table], list):
                raise InputError(f"{where}: the {table} table of {name} is not a list of rows")
    # Each format keeps the builds in files of their own, beside the common ones.
    if not files.keys() & set(MESSAGE_FILES) and "symptoms" in files:
        files = _with_our_messages(files)
    if not files.keys() & set(PROJECT_FILES):
        files = files | {name: shipped(name) for name in PROJECT_FILES}
    if not files.keys() > set(COMMON_FILES):
        raise InputError(f"{where}: it lacks some of the tables")
    return _from_format_1(files) if bundle["format"] == 1 else files


def _with_our_messages(files: dict[str, Document]) -> dict[str, Document]:
    """For a bundle that keeps its phrases in its symptoms. It gains our messages, and the symptoms that it lacks."""
    theirs = files["symptoms"].get("symptom", [])
    ours = _without_rows_of(shipped("symptoms"), files)["symptom"]
    return {**files, "symptoms": {"symptom": theirs + ours}, **{name: shipped(name) for name in MESSAGE_FILES}}


def _from_format_1(files: dict[str, Document]) -> dict[str, Document]:
    """Format 1 has a file of builds for each package, and no `package` rows. Those are then taken from ours."""
    migrated = {name: files[name] for name in COMMON_FILES}
    for name, document in shipped_descriptors().items():
        builds = files.get(name.removeprefix(DESCRIPTORS))
        if builds is None:
            # The bundle knows nothing of this package but what its common files say, which ours must not repeat.
            migrated[name] = _without_rows_of(document, files)
        else:
            migrated[name] = {"package": document["package"], **builds}
    return migrated


def _without_rows_of(document: Document, files: dict[str, Document]) -> Document:
    kept = {}
    for table, rows in document.items():
        key = TABLES[table].key
        theirs = [row for name in TABLES[table].files for row in files[name].get(table, [])]
        taken = [[row.get(field) for field in key] for row in theirs if isinstance(row, dict)]
        kept[table] = [row for row in rows if [row.get(field) for field in key] not in taken]
    return kept


def site_documents(folder: str) -> dict[str, Document]:
    """By path. A site's folder is laid out as ours is, or has its descriptors beside its other files."""
    paths = _toml_files(folder)
    descriptors = os.path.join(folder, DESCRIPTORS.rstrip("/"))
    if os.path.isdir(descriptors) or os.path.islink(descriptors):
        paths += _toml_files(descriptors)
    if not paths:
        raise InputError(f"--matrices {folder}: it has no .toml file")
    documents = {}
    for path in paths:
        document = read_document(path)
        check_format(document.pop("format", MATRIX_FORMAT), path)
        document.pop("date", None)
        for table in document:
            if table not in TABLES:
                raise InputError(f"{path}: unknown table {table!r}{did_you_mean(table, TABLES)}")
        documents[path] = document
    return documents


def _toml_files(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"--matrices {folder}: {error.strerror}") from None
    # Editors and macOS leave hidden files beside the real ones.
    return [os.path.join(folder, name) for name in names if name.lower().endswith(".toml") and not name.startswith(".")]
