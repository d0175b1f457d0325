"""A Dockerfile's instructions, as BuildKit splits them.

dockerfile-parse is not used: it has no heredocs, and ends an instruction at a blank line.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator

from gpucompat.formats.project.files import malformed
from gpucompat.model.project import Location
from gpucompat.model.record import NamedTuple

MOST_INSTRUCTIONS = 2000
_NAMES = re.compile(
    "ADD|ARG|CMD|COPY|ENTRYPOINT|ENV|EXPOSE|FROM|HEALTHCHECK|LABEL|MAINTAINER|ONBUILD|RUN|SHELL|STOPSIGNAL|USER"
    "|VOLUME|WORKDIR"
)
# Quoted text is matched so that a << inside it is passed over.
_HEREDOC = re.compile(r"""'[^']*'|"[^"]*"|(?<!\S)\d?<<-? ?(["']?)(?P<name>[A-Za-z_][\w.-]*)\1(?![\w.)-])""")
_FLAG = re.compile(r"\s*--([\w-]+)(?:=(\S*))?")


class Text(NamedTuple):
    """Text that knows the line of each of its characters."""

    value: str
    first: Location
    line_starts: tuple[int, ...] = ()  # where in `value` each line after the first begins

    def location(self, offset: int) -> Location:
        return self.first._replace(line=self.first.line + bisect_right(self.line_starts, offset))

    def after(self, offset: int) -> "Text":
        starts = tuple(start - offset for start in self.line_starts if start > offset)
        return Text(self.value[offset:], self.location(offset), starts)


class Heredoc(NamedTuple):
    name: str
    body: Text


class Instruction(NamedTuple):
    name: str  # in upper case
    location: Location
    flags: tuple[tuple[str, str], ...]
    text: Text  # what follows the flags
    heredocs: tuple[Heredoc, ...]

    def flag(self, name: str) -> str:
        return dict(self.flags).get(name, "")


def _joined(parts: list[str], first: Location) -> Text:
    starts, length = [], 0
    for part in parts[:-1]:
        length += len(part)
        starts.append(length)
    return Text("".join(parts), first, tuple(starts))


def _is_empty(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _continued(line: str, first: Location, rest: Iterator[tuple[int, str]], escape: str) -> Text:
    parts = []
    while line.rstrip().endswith(escape):
        parts.append(line.rstrip()[:-1])
        line = ""
        for _, following in rest:
            if not _is_empty(following):
                line = following
                break
            parts.append("")
    return _joined([*parts, line], first)


def _heredocs(text: Text, rest: Iterator[tuple[int, str]]) -> Iterator[Heredoc]:
    for match in _HEREDOC.finditer(text.value):
        if not match["name"]:
            continue
        lines: list[str] = []
        for number, line in rest:
            if line.strip() == match["name"]:
                yield Heredoc(match["name"], _joined(lines, text.first._replace(line=number - len(lines))))
                break
            lines.append(line + "\n")
        else:
            raise malformed(text.first, f"no line ends the heredoc {match['name'][:40]}")


def _escape_of(lines: list[str]) -> str:
    for line in lines:
        directive = re.fullmatch(r"\s*#\s*(\w+)\s*=\s*(\S.*)", line)
        if not directive:
            break
        if directive[1].lower() == "escape" and directive[2].strip() == "`":
            return "`"
    return "\\"


def instructions(content: str, path: str) -> list[Instruction]:
    lines = re.split(r"\r\n|\r|\n", content.removeprefix("\ufeff"))
    escape = _escape_of(lines)
    rest = enumerate(lines, 1)
    found: list[Instruction] = []
    for number, line in rest:
        if _is_empty(line):
            continue
        location = Location(path, number)
        if len(found) == MOST_INSTRUCTIONS:
            raise malformed(location, f"there are more than {MOST_INSTRUCTIONS} instructions")
        text = _continued(line.lstrip(), location, rest, escape)
        if not text.value.strip():
            continue
        name = text.value.split(maxsplit=1)[0]
        if not _NAMES.fullmatch(name.upper()):
            raise malformed(location, f"{name[:40]!a} is not an instruction of a Dockerfile")
        flags, end = [], text.value.index(name) + len(name)
        while flag := _FLAG.match(text.value, end):
            flags.append((flag[1], flag[2] or "true"))
            end = flag.end()
        takes_heredocs = name.upper() in ("RUN", "COPY", "ADD", "ONBUILD")
        heredocs = tuple(_heredocs(text, rest)) if takes_heredocs else ()
        found.append(Instruction(name.upper(), location, tuple(flags), text.after(end), heredocs))
    return found
