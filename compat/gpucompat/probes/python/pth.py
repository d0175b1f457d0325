"""The folders that a site folder's .pth files and import hooks add to sys.path. They are read, and never run.

https://docs.python.org/3/library/site.html
"""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.system.files import Files

if TYPE_CHECKING:
    import ast

_CHANGES_THE_PATH = r"addsitedir|sys\.path\.(?:insert|append)"
# These give back the path that they are given, for our purpose.
_CONVERSIONS = ("fsdecode", "str", "decode", "fspath", "abspath", "normpath", "realpath")
_MOST_SITES = 64


class _Addition(NamedTuple):
    folder: str | None  # None if only running the line would tell
    is_site: bool = False  # its own .pth files are read too
    first: bool = False


def _called(call: "ast.Call") -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _literal_path(node: "ast.expr") -> str | None:
    import ast

    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        return os.fsdecode(node.value)
    if not isinstance(node, ast.Call) or _called(node) not in _CONVERSIONS:
        return None
    if _called(node) == "decode" and isinstance(node.func, ast.Attribute):
        return _literal_path(node.func.value)
    return _literal_path(node.args[0]) if node.args else None


def _additions_of_code(line: str) -> Iterator[_Addition]:
    import ast

    try:
        statements = ast.parse(line).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Python reports such a line, and adds nothing for it.
        return
    calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
    for call in calls:
        is_of_the_path = getattr(getattr(call.func, "value", None), "attr", "") == "path"
        if _called(call) == "addsitedir" and call.args:
            yield _Addition(_literal_path(call.args[0]), is_site=True)
        elif _called(call) == "append" and is_of_the_path and call.args:
            yield _Addition(_literal_path(call.args[0]))
        elif _called(call) == "insert" and is_of_the_path and len(call.args) == 2:
            yield _Addition(_literal_path(call.args[1]), first=True)


def _additions(text: str) -> Iterator[_Addition]:
    for line in text.lstrip("\ufeff").splitlines():
        if line.startswith(("import ", "import\t")):
            if re.search(_CHANGES_THE_PATH, line):
                yield from _additions_of_code(line)
        elif line.strip() and not line.startswith("#"):
            yield _Addition(line.rstrip())


class SearchPath:
    """sys.path, as the site module builds it."""

    def __init__(self, files: Files, start: list[str]) -> None:
        self._files = files
        self._front: list[str] = []
        self._rest = list(start)
        self._sites: set[str] = set()

    def folders(self) -> list[str]:
        return self._front[::-1] + self._rest

    def add_site(self, site: str) -> None:
        if self._files.real(site) in self._sites:
            return
        if len(self._sites) == _MOST_SITES:
            self._files.unread.add(site, f".pth files add more than {_MOST_SITES} site folders", "verdict")
            return
        self._sites.add(self._files.real(site))
        self._rest.append(site)
        for path in self._files.glob(site, "*.pth"):
            for addition in _additions(self._files.text(path)):
                self._add(site, path, addition)

    def _add(self, site: str, path: str, addition: _Addition) -> None:
        if addition.folder is None:
            self._files.unread.add(path, "it adds a folder to sys.path that only running it would tell", "search")
            return
        folder = addition.folder if os.path.isabs(addition.folder) else f"{site}/{addition.folder}"
        if addition.is_site:
            self.add_site(folder)
        elif addition.first:
            self._front.append(folder)
        else:
            self._rest.append(folder)


def adds_sites(files: Files, site: str) -> bool:
    """Whether it is laid over another environment, as the one that `uv run --with` makes is."""
    return any("addsitedir" in files.text(path) for path in files.glob(site, "*.pth"))


def hooked_sources(files: Files, site: str) -> list[str]:
    """setuptools installs most editable packages by an import hook, which names their folders and not sys.path."""
    hooks = (files.text(path) for path in files.glob(site, "__editable___*_finder.py"))
    lines = (line for text in hooks for line in text.splitlines() if line.startswith("MAPPING"))
    pairs = (pair for line in lines for pair in re.findall(r"'(\w{1,200})': '([^']{1,4096})'", line))
    return [folder_of(path.replace("\\\\", "\\")) for name, path in pairs if file_name(path) == name]
