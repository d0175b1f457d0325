"""The files of an image that came from the build context, by their paths in the image."""

import posixpath
from fnmatch import fnmatchcase

from gpucompat.formats.project.dockerfile_syntax import Text
from gpucompat.formats.project.files import Files
from gpucompat.model.project import Location
from gpucompat.model.record import NamedTuple

_MOST_PARENTS = 3


class Copy(NamedTuple):
    """Something was put at `target`, which is an absolute path in the image."""

    target: str
    source: str = ""  # in the build context; its last part may be a pattern
    heredoc: Text | None = None

    @property
    def is_unknown(self) -> bool:
        """A command wrote it, so the context's file of that name no longer tells what it holds."""
        return not self.source and self.heredoc is None


def below(path: str, folder: str) -> str | None:
    """The rest of `path`, which is "" for the folder itself. None if it lies elsewhere."""
    if path == folder:
        return ""
    start = folder.rstrip("/") + "/"
    return path.removeprefix(start) if path.startswith(start) else None


def _joined(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


class Context:
    """A Dockerfile does not name its build context: it is its own folder, or one above that has its files."""

    def __init__(self, dockerfile: str, sources: list[str], files: Files) -> None:
        self._files = files
        self._listings: dict[str, list[str]] = {}
        folders = [_joined(posixpath.dirname(dockerfile), ".")]
        while len(folders) <= _MOST_PARENTS and ".git" not in self._listed(folders[-1]):
            folders.append(_joined(folders[-1], ".."))
        folders.sort(key=lambda folder: -sum(self._has(_joined(folder, source)) for source in sources))
        self._folders = []
        for folder in folders:
            self._folders.append(folder)
            if {"pyproject.toml", "setup.py"} & set(self._listed(folder)):
                break

    def _listed(self, folder: str) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = self._files.names_in(folder)
        return self._listings[folder]

    def _has(self, path: str) -> bool:
        return posixpath.basename(path) in self._listed(posixpath.dirname(path) or ".")

    def file(self, source: str) -> str | None:
        """Its path as the user would type it."""
        paths = (_joined(folder, source) for folder in self._folders)
        return next((path for path in paths if self._has(path) and not self._listed(path)), None)

    def names_in(self, source: str) -> set[str]:
        return {name for folder in self._folders for name in self._listed(_joined(folder, source))}

    def text(self, path: str) -> str | None:
        return self._files.text(path)


class ImageFiles:
    """Lets the readers of other formats read files by the paths that a RUN gives."""

    def __init__(self, copies: list[Copy], context: Context) -> None:
        self._copies, self._context = copies, context
        self._origins: dict[str, Location] = {}
        self.changed = ""  # a file that was asked for, and that a command has written

    def _file_from(self, copy: Copy, rest: str) -> str | None:
        """The source is a folder that holds `rest`, or is a file that became the target or was put into it."""
        if found := self._context.file(_joined(copy.source, rest)):
            return found
        folder, pattern = posixpath.split(copy.source)
        if rest and "/" not in rest and fnmatchcase(rest, pattern):
            return self._context.file(_joined(folder, rest))
        return None

    def _find(self, path: str) -> Text | str | None:
        """The heredoc, or the path of the project's file, that was last put there."""
        for copy in reversed(self._copies):
            rest = below(path, copy.target)
            if rest is None:
                continue
            if copy.is_unknown:
                self.changed = path
                return None
            if copy.heredoc and not rest:
                return copy.heredoc
            if copy.source and (found := self._file_from(copy, rest)):
                return found
        return None

    def is_copied(self, path: str) -> bool:
        return self._find(path) is not None

    def text(self, path: str) -> str | None:
        path = posixpath.normpath(path)
        found = self._find(path)
        if found is None:
            return None
        if isinstance(found, Text):
            self._origins[path] = found.first
            return found.value
        self._origins[path] = Location(found)
        return self._context.text(found)

    def names_in(self, folder: str) -> list[str]:
        folder = posixpath.normpath(folder)
        names: set[str] = set()
        for copy in self._copies:
            if inner := below(copy.target, folder):
                names.add(inner.partition("/")[0])
            rest = below(folder, copy.target)
            if rest is None or not copy.source:
                continue
            names |= self._context.names_in(_joined(copy.source, rest))
            parent, pattern = posixpath.split(copy.source)
            if not rest:
                matching = (name for name in self._context.names_in(parent) if fnmatchcase(name, pattern))
                names.update(name for name in matching if self._context.file(_joined(parent, name)))
        return sorted(names)

    def origin(self, location: Location) -> Location:
        """The place in the project's own files, for a place in a file that was read here."""
        origin = self._origins.get(location.file)
        if origin is None:
            return location
        # A heredoc's lines are counted from where it starts in the Dockerfile.
        return Location(origin.file, location.line + max(origin.line - 1, 0))

    def with_origin(self, text: str) -> str:
        """For a text that starts with a place: FILE or FILE:LINE."""
        file, colon, rest = text.partition(":")
        line, second_colon, message = rest.partition(":")
        if line.isdecimal():
            return f"{self.origin(Location(file, int(line)))}{second_colon}{message}"
        return f"{self.origin(Location(file))}{colon}{rest}"


def carried(copies: list[Copy], source: str, target: str) -> list[Copy]:
    """What `COPY --from` of `source` to `target` brings of the files that another stage has."""
    found = []
    for copy in copies:
        if (inner := below(copy.target, source)) is not None:
            found.append(copy._replace(target=_joined(target, inner)))
        elif (rest := below(source, copy.target)) and copy.source:
            found.append(Copy(target, _joined(copy.source, rest)))
            if fnmatchcase(rest, posixpath.basename(copy.source)):
                found.append(Copy(target, _joined(posixpath.dirname(copy.source), rest)))
    return found
