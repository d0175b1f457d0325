"""Keeps our imports from running a file of the user's that has the name of a standard module, such as token.py.

As a library we share the caller's sys.path, which we may not change. So this module imports nothing that such a file
could stand in for.
"""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_lock = _thread.RLock()


def _split_path() -> tuple[list[str], list[str]]:
    """The entries of sys.path that come before the standard library, and the rest."""
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    library = os.path.dirname(getattr(os, "__file__", ""))
    start = entries.index(library) if library and library in entries else 0
    return entries[:start], entries[start:]


def _standard_names_in(folder: str) -> set[str]:
    try:
        entries = os.listdir(folder or ".")
    except (OSError, ValueError):
        return set()
    return {entry.partition(".")[0] for entry in entries} & sys.stdlib_module_names


class StandardLibraryFirst:
    """Within `with`, this thread imports the real modules. Afterwards, the caller's imports find what they did before.

    Where no such file is on sys.path, as is usual, it changes nothing at all.
    """

    def __init__(self) -> None:
        front, self._rest = _split_path()
        self._shadowed = {name for folder in front for name in _standard_names_in(folder)}
        self._thread = _thread.get_ident()
        self._imported: set[str] = set()
        self._finders = sys.meta_path

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self._shadowed or _thread.get_ident() != self._thread:
            return None
        # These are importlib.machinery's finders. Importing that module would import others.
        core, external = sys.modules["_frozen_importlib"], sys.modules["_frozen_importlib_external"]
        if core.BuiltinImporter.find_spec(name) or core.FrozenImporter.find_spec(name):
            return None
        self._imported.add(name)
        spec: ModuleSpec | None = external.PathFinder.find_spec(name, self._rest)
        if spec is None:
            # The standard library tries modules of other systems, such as msvcrt, and expects this.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec

    def __enter__(self) -> None:
        if self._shadowed:
            _lock.acquire()
            # Another thread may be going through the list, so it is replaced and not edited.
            self._finders = sys.meta_path
            sys.meta_path = [self, *self._finders]

    def __exit__(self, *raised: object) -> None:
        if not self._shadowed:
            return
        try:
            self._finders[:] = [finder for finder in sys.meta_path if finder is not self]
            sys.meta_path = self._finders
            for name in list(sys.modules):
                if name.partition(".")[0] in self._imported:
                    sys.modules.pop(name, None)
        finally:
            _lock.release()
