"""TOML and YAML as values that know their line, and that complain there if they have the wrong shape."""

import re
from collections.abc import Iterator
from typing import Any

from gpucompat.formats import toml
from gpucompat.formats.blob import FormatError
from gpucompat.formats.project.files import Files, malformed
from gpucompat.model.errors import InputError
from gpucompat.model.project import Location
from gpucompat.model.requirement import canonical

DEEPEST = 40
Keys = tuple[str | int, ...]
_PACKAGE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"[^"\\]*(?:\\.[^"\\]*)*"|'[^']*\''''
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[\[\]{{}}=,\n]|[^\s\[\]{{}}=,#.\"']+", re.DOTALL)
# Checksums, sizes and dates are half of a lock. Parsing them would take longer than all else that we do.
_FILE_DETAILS = re.compile(
    r""",\ (?: hash\ =\ "[\w:]*" | hashes\ =\ \{\ sha256\ =\ "\w*"\ \} | size\ =\ \d+
             | upload[-_]time\ =\ (?:"[\w:.+-]*"|[\w:.+-]+) )(?=,|\ ?\})""",
    re.VERBOSE,
)


class Value:
    """A part of a document. One that is missing is false, and reads as empty."""

    def __init__(self, raw: Any, file: str, lines: dict[Keys, int], keys: Keys = ()) -> None:
        self.raw, self.file, self._lines, self._keys = raw, file, lines, keys

    def __bool__(self) -> bool:
        return self.raw is not None

    def __getitem__(self, key: str) -> "Value":
        return self._part(key, self._shaped(dict, "a table", {}).get(key))

    @property
    def location(self) -> Location:
        keys = self._keys
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return Location(self.file, self._lines.get(keys, 0))

    @property
    def is_table(self) -> bool:
        return isinstance(self.raw, dict)

    def items(self) -> list[tuple[str, "Value"]]:
        return [(key, self._part(key, raw)) for key, raw in self._shaped(dict, "a table", {}).items()]

    def each(self) -> list["Value"]:
        return [self._part(number, raw) for number, raw in enumerate(self._shaped(list, "a list", []))]

    def one_or_each(self) -> list["Value"]:
        return self.each() if self.raw is None or isinstance(self.raw, list) else [self]

    def text(self) -> str:
        return str(self._shaped(str, "text", ""))

    def texts(self) -> list[str]:
        return [value.text() for value in self.one_or_each()]

    def package_name(self) -> str:
        """Canonical."""
        if not _PACKAGE_NAME.fullmatch(self.needed().text()):
            raise malformed(self.location, f"{self.text()[:80]!a} is not the name of a package")
        return canonical(self.text())

    def needed(self) -> "Value":
        if self.raw is None:
            raise malformed(self.location, f"{self._name()} is missing")
        return self

    def _part(self, key: str | int, raw: Any) -> "Value":
        return Value(raw, self.file, self._lines, (*self._keys, key))

    def _shaped(self, shape: type, described: str, empty: Any) -> Any:
        if self.raw is None:
            return empty
        if not isinstance(self.raw, shape):
            raise malformed(self.location, f"{self._name()} must be {described}")
        return self.raw

    def _name(self) -> str:
        name = ".".join(key for key in self._keys if isinstance(key, str))
        if not name:
            return "the file"
        shown = ascii(name[:80])[1:-1]
        return f"each entry of {shown}" if isinstance(self._keys[-1], int) else shown


def text_of(path: str, files: Files) -> str:
    text = files.text(path)
    if text is None:
        raise InputError(f"{path}: No such file or directory")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def toml_file(path: str, files: Files) -> Value:
    """A file that is not there is a missing value."""
    if files.text(path) is None:
        return Value(None, path, {})
    return _toml(text_of(path, files), path)


def toml_lock(path: str, files: Files) -> Value:
    return _toml(_FILE_DETAILS.sub("", text_of(path, files)), path)


def _toml(text: str, path: str) -> Value:
    try:
        raw = toml.parse_text(text)
    except toml.LongKey as error:
        raise malformed(Location(path, error.line), str(error)) from None
    except FormatError as error:
        raw = _newer_toml(text, path, str(error))
    return Value(raw, path, _TomlLines(text).lines)


def _newer_toml(text: str, path: str, complaint: str) -> dict[str, Any]:
    """uv and pixi take TOML 1.1, in which an inline table may have several lines."""
    try:
        import tomli

        return tomli.loads(text)
    except (ImportError, RecursionError):
        pass
    except ValueError as error:
        # The older parser may have stopped at something valid, before the real fault.
        if str(error).rpartition("(at ")[2] not in complaint:
            complaint = f"it is not valid TOML: {error}"
    line = re.search(r"at line (\d+)", complaint)
    raise malformed(Location(path, int(line[1]) if line else text.rstrip().count("\n") + 1), complaint)


class _TomlLines:
    """The line of each key and each entry of valid TOML. No library for TOML keeps them."""

    def __init__(self, text: str) -> None:
        self.lines: dict[Keys, int] = {}
        self._line = 1
        self._tokens = self._scan(text)
        self._lengths: dict[Keys, int] = {}
        table: Keys = ()
        for token in self._tokens:
            if token == "[":
                table = self._header()
            else:
                self._pair(table, token)

    def _scan(self, text: str) -> Iterator[str]:
        for token in _TOKEN.findall(text):
            if token == "\n":
                self._line += 1
                yield token
            elif token[0] != "#":
                yield token
                self._line += token.count("\n")

    def _header(self) -> Keys:
        words = list(iter(lambda: next(self._tokens, "\n"), "\n"))
        names = [word.strip("\"'") for word in words if word not in ("[", "]")]
        keys: Keys = ()
        for position, name in enumerate(names, 1):
            keys = (*keys, name)
            if position == len(names) and words[0] == "[":
                self._lengths[keys] = self._lengths.get(keys, 0) + 1
            if keys in self._lengths:
                keys = (*keys, self._lengths[keys] - 1)
            self.lines.setdefault(keys, self._line)
        return keys

    def _pair(self, keys: Keys, token: str) -> None:
        # What follows a value's first token, such as the decimals of a number, ends here too.
        while token not in ("=", "\n", ""):
            keys = (*keys, token.strip("\"'"))
            self.lines.setdefault(keys, self._line)
            token = next(self._tokens, "")
        if token == "=":
            self._value(keys, next(self._tokens, ""))

    def _value(self, keys: Keys, first: str) -> None:
        if first not in ("[", "{"):
            return
        count, is_expected = 0, True
        for token in self._tokens:
            if token in ("]", "}"):
                return
            if token == ",":
                is_expected = True
            elif token != "\n" and is_expected:
                is_expected = False
                if first == "{":
                    self._pair(keys, token)
                    continue
                self.lines[(*keys, count)] = self._line
                self._value((*keys, count), token)
                count += 1


def yaml_file(path: str, files: Files) -> Value:
    """Every scalar is text, so that Python 3.10 does not become 3.1."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    text = text_of(path, files)
    tree = _YamlTree(path)
    try:
        for event in yaml.parse(text, loader):
            tree.take(event)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        line = mark.line + 1 if mark else 0
        raise malformed(Location(path, line), f"it is not valid YAML: {problem}{_yaml_culprit(text, line)}") from None
    documents = [document for document in tree.documents if document is not None]
    if len(documents) != 1:
        raise malformed(Location(path), "it holds several YAML documents" if documents else "it is empty")
    return Value(documents[0], path, tree.lines)


def _yaml_culprit(text: str, line: int) -> str:
    """These look like spaces, so the parser's words alone do not help. It may stumble only on the line after."""
    near = "".join(text.split("\n")[max(line - 2, 0) : line])
    if "\N{NO-BREAK SPACE}" in near:
        return "; there is a no-break space on this line or the one before"
    return "; indent with spaces, not tabs" if "\t" in near else ""


class _YamlTree:
    """Built from the parser's events. PyYAML's own builder in C crashes the process on deep nesting."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.documents: list[Any] = []
        self.lines: dict[Keys, int] = {}
        self._open: list[tuple[Any, Keys]] = []
        self._key: str | None = None
        self._anchors: dict[str, Any] = {}

    def take(self, event: Any) -> None:
        kind = type(event).__name__
        if kind == "ScalarEvent":
            is_null = not event.style and event.value in ("", "~", "null")
            self._add(None if is_null else event.value, event)
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            if len(self._open) > DEEPEST:
                raise self._error(event, "it is nested too deeply")
            collection: Any = {} if kind == "MappingStartEvent" else []
            self._open.append((collection, self._add(collection, event)))
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            collection, _ = self._open.pop()
            if isinstance(collection, dict) and "<<" in collection:
                raise self._error(event, "YAML's merge key << is not supported")
        elif kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} is not defined")
            self._add(self._anchors[event.anchor], event)

    def _add(self, raw: Any, event: Any) -> Keys:
        if event.anchor:
            self._anchors[event.anchor] = raw
        if not self._open:
            self.documents.append(raw)
            return ()
        parent, keys = self._open[-1]
        if isinstance(parent, list):
            keys = (*keys, len(parent))
            parent.append(raw)
        elif self._key is not None:
            key, self._key = self._key, None
            parent[key] = raw
            return (*keys, key)
        elif isinstance(raw, str):
            self._key = raw
            keys = (*keys, raw)
        else:
            raise self._error(event, "a key must be text")
        self.lines[keys] = event.start_mark.line + 1
        return keys

    def _error(self, event: Any, problem: str) -> InputError:
        return malformed(Location(self.path, event.start_mark.line + 1), problem)
