"""Cuts a paste into its parts, line by line: what a person wrote, what they typed, and what programs printed."""

import re
from collections.abc import Iterator
from typing import Literal

from gpucompat.formats.log import events, prose
from gpucompat.formats.log.events import Event, Level
from gpucompat.model.record import NamedTuple

# code: source that is quoted or echoed, and the unanswered lines of a form. It says nothing of what happened.
# dump: "key: value", from a tool or in a form. output: anything else that a program evidently printed.
# plain: a line that a person or a program may have written.
Part = Literal[
    "blank", "prose", "command", "code", "traceback", "build", "kernel-log", "log",
    "nvidia-smi", "package-list", "dump", "output", "plain",
]  # fmt: skip


class Line(NamedTuple):
    text: str
    part: Part
    level: Level = ""
    event: Event | None = None
    frames: tuple[str, ...] = ()  # for an exception, those of its traceback, the innermost last
    was_handled: bool = False  # an exception that was caught, and whose handler then failed in its own way

    @property
    def frame(self) -> str:
        return self.frames[-1] if self.frames else ""

    @property
    def may_be_a_persons(self) -> bool:
        return self.part in ("prose", "plain")


_FRAME = re.compile(
    r'File "?[^"\n]{1,400}"?, line [0-9]|File \S{1,400}:[0-9]{1,6}, in |\S\.py(?::[0-9]{1,6})? in \S|Cell In ?\['
    r"|\.py:[0-9]{1,6}: in "
)
_NUMBERED_SOURCE = re.compile(r"[ \u2502\u2771>-]{0,12}[0-9]{1,5}(?: |$)")
_HANDLED = "During handling of the above exception"
_SOURCE = re.compile(
    r" {0,40}(?:raise [\w.]{1,80}(?:\(|$)|assert [\w.(]{1,80}[^:]{0,200}$|except\b[\w., ()]{0,200}:"
    r"|(?:el)?if .{1,200}:$|def \w{1,80}\("
    r"|class \w{1,80}[(:]|(?:print|printf|fprintf"
    r"|(?:logger|logging|log|warnings)\.\w{1,12})\((?!.*\) *(?:#|->|=>|False))"
    r"|throw (?:new|std::)|[\w.]{1,60} = [\w.]{0,60}[(\"'\[]|[-*] \[ \] |<!--)"
)
_ECHOED = re.compile(r"\braise [\w.]{1,80}\(|\bgrep\b")
_COMMAND = re.compile(
    r" {0,8}(?:\([\w.-]{1,40}\) ?)?(?:[$%!\u276f] ?[\w./]|\[?[\w.-]{1,40}@[\w.-]{1,60}[: ][^$#]{0,200}[$#]"
    r"|(?:PS )?[A-Z]:\\[^>]{0,200}>"
    r"|(?:sudo|export|FROM|RUN|ENV|#SBATCH) \S|-D\w{1,60}="
    r"|(?:docker|podman|singularity|apptainer|kubectl|pip3?|uv|conda"
    r"|apt(?:-get)?)"
    r"[ -](?:run|build|exec|compose|install|pip|logs|apply)\b(?= [^ ]*[-./=:]|$| \w+$| up)"
    r"|(?:python3?|cmake|make|srun|sbatch|torchrun) (?:-|\S+\.\w+|\.))"
)
_BY_LOOK: tuple[tuple[Part, re.Pattern[str]], ...] = (
    ("kernel-log", re.compile(r"\bNVRM:|\bkernel: |^\[ {0,6}[0-9]{1,9}\.[0-9]{6}\] |\b[a-z-]{3,30}\[[0-9]{1,8}\]: ")),
    (
        "build",
        re.compile(
            r"^ {0,8}(?:-- \S|\[ {0,2}[0-9]{1,3}%\] |\[[0-9]{1,5}/[0-9]{1,5}\] |g?make(?:\[[0-9]\])?: |ninja: )"
        ),
    ),
    (
        "nvidia-smi",
        re.compile(r"^ {0,8}(?:\+[-=+]{9}|\|[-=+]{9}|\| NVIDIA-SMI |\|.{1,80}(?:MiB|\b(?:On|Off|WDDM)) {0,9}\|)"),
    ),
    ("package-list", re.compile(r"^ {0,8}(?:\[(?:pip3?|conda)\] |[\w.-]{1,60}(?:==| {2,80})[0-9]{1,4}\.[0-9])")),
)
_KEY_AND_VALUE = re.compile(
    r" {0,40}(?:[-*] )?\*{0,2}(?:[\w()/.-]{1,30} ){0,4}[\w()/.-]{1,30}\*{0,2} {0,60}:\*{0,2} {0,60}\S+(?: +\S+){0,9}$"
)
# How far below its frame an exception may stand, and still be taken for that frame's.
_LONGEST_EXCERPT = 12


class _Reader:
    def __init__(self) -> None:
        self._is_fenced = False
        self._frames: list[str] = []
        self._frame_column = 0
        self._lines_since_frame = _LONGEST_EXCERPT

    def _is_source(self, text: str) -> bool:
        if _SOURCE.match(text) or _ECHOED.search(text):
            return True
        # Python indents a frame's source by two more columns, and notebooks number it.
        if self._lines_since_frame == 1 and text[self._frame_column : self._frame_column + 2] == "  ":
            return True
        return self._lines_since_frame < _LONGEST_EXCERPT and _NUMBERED_SOURCE.match(text) is not None

    def _part_of(self, text: str, level: Level, event: Event | None) -> Part:
        # A variable that the program sets is as good as one that its command sets.
        if _COMMAND.match(text) or "os.environ[" in text:
            return "command"
        for part, pattern in _BY_LOOK:
            if pattern.search(text):
                return part
        if level:
            return "log"
        voice = None if self._is_fenced else prose.voice_at(text)
        if voice is not None and (event is None or voice < event.column):
            return "prose"
        if event and event.shape in ("exception", "traceback"):
            return "traceback"
        if event:
            return "build" if event.shape == "compiler" else "output"
        if _KEY_AND_VALUE.match(text):
            return "dump"
        return "output" if self._is_fenced else "plain"

    def read(self, text: str) -> Line:
        self._lines_since_frame += 1
        stripped = text.strip()
        if stripped.startswith("```") and stripped.count("```") == 1 and len(stripped) < 20:
            self._is_fenced = not self._is_fenced
            return Line("", "blank")
        if not stripped:
            return Line("", "blank")
        level, after_level = events.level_of(text)
        event = events.event_in(text)
        frame = _FRAME.search(text)
        # A traceback that has lost its line ends has its frames and its exception in one line.
        if frame and not (event and event.column > frame.end() and event.reason and event.shape == "exception"):
            if self._lines_since_frame >= _LONGEST_EXCERPT:
                self._frames = []
            self._frames.append(stripped)
            self._frame_column, self._lines_since_frame = frame.start(), 0
            if event is None or event.shape != "traceback":
                return Line(text, "traceback")
        elif not frame and self._is_source(text):
            return Line(text, "code")
        if event and level and event.shape != "error" and event.column < after_level - len("WARNING"):
            # The word is part of the failure's own message.
            level = ""
        if event is None and level == "error":
            event = Event(shape="error", column=after_level, name="", reason=text[after_level:].strip(" :]|"))
        is_near = self._lines_since_frame < _LONGEST_EXCERPT and event is not None and event.shape == "exception"
        line = Line(text, self._part_of(text, level, event), level, event, tuple(self._frames) if is_near else ())
        if is_near:
            self._lines_since_frame = _LONGEST_EXCERPT
        return line


def _with_chains_followed(lines: list[Line]) -> Iterator[Line]:
    handled, last_exception = set(), None
    for number, line in enumerate(lines):
        if line.event and line.event.shape == "exception":
            last_exception = number
        elif _HANDLED in line.text:
            handled.add(last_exception)
    for number, line in enumerate(lines):
        yield line._replace(was_handled=True) if number in handled else line


def cut(text: str) -> list[Line]:
    """One for each line of `text`, whose lines are short."""
    reader = _Reader()
    return list(_with_chains_followed([reader.read(line) for line in text.split("\n")]))
