"""The rows in use: the shipped ones or those of a user's update, with a site's own on top."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from gpucompat.matrix import documents
from gpucompat.matrix.documents import DESCRIPTORS, Document
from gpucompat.matrix.rows import TABLES
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.record import NamedTuple


class WrittenRows(NamedTuple):
    """The rows of one table in one file, as they are written."""

    file: str
    table: str
    rows: object


class Origin(NamedTuple):
    what: str
    detail: str = ""  # it may hold a path, so a report leaves it out

    def __str__(self) -> str:
        return f"{self.what} {self.detail}".strip()


def update_path() -> str:
    """Where `matrix update` keeps its bundle."""
    # The XDG folder is used on macOS too, and on Windows if it is set.
    if folder := os.environ.get("XDG_DATA_HOME"):
        # platformdirs would pass over one that starts with a drive letter.
        return os.path.join(folder, "gpucompat", "matrices.json")
    if sys.platform == "win32":
        from platformdirs.windows import Windows as Folders
    else:
        from platformdirs.unix import Unix as Folders

    try:
        return os.path.join(Folders("gpucompat", appauthor=False).user_data_dir, "matrices.json")
    except RuntimeError:
        raise InputError("there is no home folder to keep an update in; set XDG_DATA_HOME") from None


def data_home() -> str:
    """The folder above `update_path`, to the extent that it can be told without touching the disk."""
    return os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")


def _may_have_an_update() -> bool:
    """Importing platformdirs takes a twentieth of a diagnosis, and most users have never installed an update."""
    has_usual_folder = sys.platform != "win32" and not os.environ.get("XDG_DATA_HOME")
    return not has_usual_folder or os.path.isdir(os.path.expanduser("~/.local/share/gpucompat"))


def key_of(table: str, row: Any) -> tuple[Any, ...]:
    """A version counts by its parts: 12 and 12.0 are equal versions, but different series."""
    values = (getattr(row, field) for field in TABLES[table].key)
    return tuple(getattr(value, "parts", value) for value in values)


class Store:
    """Reads a file when a row of it is first wanted."""

    def __init__(self, sites: Sequence[str] = (), files: dict[str, Document] | None = None, update: bool = True):
        self._given = files
        self._read: dict[str, Document] = dict(files or {})
        self._typed: dict[tuple[str, str], list[Any]] = {}
        self.date = str(self._document("index").get("date"))
        self.sources = [Origin(f"shipped tables of {self.date}")]
        self.is_as_shipped = files is None and not sites
        if update and files is None:
            self._use_update()
        self._site_documents: dict[str, Document] = {}
        self._site_rows: dict[str, list[Any]] = {}
        for folder in sites:
            self._add_site(folder)
        if sites:
            self._refuse_unknown_libraries()

    @property
    def origins(self) -> list[str]:
        return [str(origin) for origin in self.sources]

    def _use_update(self) -> None:
        if not _may_have_an_update() or not os.path.exists(path := update_path()):
            return
        self.is_as_shipped = False
        try:
            files = documents.bundle_files(documents.read_document(path, as_json=True), "the installed update")
            update = Store(files=files)
            if update.date < self.date:
                raise InputError(f"the installed update of {update.date} is older")
            # A damaged update is passed over whole, so all of it is read now.
            for table in TABLES:
                update.rows(table)
        except InputError as error:
            self.pass_over_update(str(error))
            return
        self._given, self._read, self._typed = files, files, update._typed
        self.date = update.date
        self.sources = [Origin(f"updated tables of {update.date}")]

    def pass_over_update(self, why: str) -> None:
        self.is_as_shipped = False
        self.sources[0] = self.sources[0]._replace(detail=f"(not used: {why})")

    def _add_site(self, folder: str) -> None:
        """The rows of a later site come before those of an earlier one."""
        added: dict[str, list[Any]] = {}
        for path, document in documents.site_documents(folder).items():
            self._site_documents[path] = document
            for table, rows in document.items():
                added.setdefault(table, []).extend(_site_rows(table, rows, path))
        for table, rows in added.items():
            self._site_rows[table] = rows + self._site_rows.get(table, [])
        self.sources.append(Origin("site rows", f"in {folder}"))

    def _refuse_unknown_libraries(self) -> None:
        """This waits for all sites, since one may add the library that another names."""
        from gpucompat.matrix import statements

        known = {row.name for row in self.rows("library")}
        for path, document in self._site_documents.items():
            for table, written in document.items():
                for number, row in enumerate(documents.typed(table, written, path), 1):
                    for name in statements.libraries_named(row):
                        if name not in known:
                            problem = f"there is no library {name}{did_you_mean(name, known)}"
                            raise InputError(f"{path}: {table} row {number}: {problem}")

    @cached_property
    def _descriptors(self) -> list[str]:
        if self._given is None:
            self._read |= documents.shipped_descriptors()
        return [name for name in self._read if name.startswith(DESCRIPTORS)]

    def _document(self, name: str) -> Document:
        if name not in self._read:
            self._read[name] = documents.shipped(name)
        return self._read[name]

    def _files_of(self, table: str, package: str = "") -> list[str]:
        names = list(TABLES[table].files)
        if TABLES[table].in_descriptors:
            names += [name for name in self._descriptors if package in ("", name.removeprefix(DESCRIPTORS))]
        return names

    def written(self) -> Iterator[WrittenRows]:
        """Every row as it stands in its file, a site's too."""
        for table in TABLES:
            for name in self._files_of(table):
                yield WrittenRows(f"{name}.toml", table, self._document(name).get(table, []))
        for path, document in self._site_documents.items():
            for table, rows in document.items():
                yield WrittenRows(path, table, rows)

    def rows(self, table: str, package: str = "") -> list[Any]:
        """A site's rows come first, and replace ours of the same key. `package` spares reading other descriptors."""
        if (table, package) not in self._typed:
            self._typed[table, package] = [
                row
                for name in self._files_of(table, package)
                for row in documents.typed(table, self._document(name).get(table, []), f"{name}.toml")
            ]
        ours = self._typed[table, package]
        own = self._site_rows.get(table)
        if not own:
            return ours
        taken = {key_of(table, row) for row in own}
        return own + [row for row in ours if key_of(table, row) not in taken]


def _site_rows(table: str, rows: object, path: str) -> list[Any]:
    """What would stop a diagnosis is refused here, by its file's name. `matrix validate` finds the rest."""
    from gpucompat.matrix import statements

    found = documents.typed(table, rows, path, check_keys=True, check_states=table == "package")
    for number, row in enumerate(found, 1):
        for problem in statements.unreadable(row):
            raise InputError(f"{path}: {table} row {number}: {problem}")
    return found
