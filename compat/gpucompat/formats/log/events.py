"""Tells by its shape alone whether a line reports a failure, and how grave its printer takes it to be."""

import re
from typing import Literal

from gpucompat.model.record import NamedTuple

Level = Literal["", "debug", "info", "warning", "error"]
# An "error" is a line after which the program may have gone on. It did not get past any of the others.
Shape = Literal["exception", "traceback", "compiler", "assertion", "signal", "fatal", "exit", "error"]


class Event(NamedTuple):
    shape: Shape
    column: int
    name: str  # of the exception, the signal or the exit status
    reason: str  # the rest of the line


# Loggers put the level before the message, after a time and a place.
_LEVEL_WITHIN = 160
_LEVEL = re.compile(
    r"(?<![\w=/-])(?P<word>DEBUG|TRACE|INFO|NOTICE|WARN(?:ING)?|ERROR?|CRITICAL|FATAL|DBG|INF|WRN|ERR)(?![\w=/!.-])"
    r"|(?i:(?:\[ ?|<|level=|\"level\": ?\")(?P<marked>debug|trace|info|warn(?:ing)?|error|critical"
    r"|fatal)\b(?! \w+ ?[ \]]))"
    r"|(?:^|[ \[])(?P<letter>[IWEF])(?:[0-9]{3,4} [0-9]{2}:| \S{1,150}:[0-9]{1,5}\]|:onnxruntime|\])"
    r"|(?P<named>[Ww]arning(?: #?[A-Z]?[0-9]{1,5}(?:-D)?)? ?:|CMake Warning)"
    r"|^(?P<opening>Debug|Info|[Nn]ote): |^(?P<status>-- )"
)
_LEVELS: dict[str, Level] = {
    "d": "debug", "t": "debug", "i": "info", "n": "info", "-": "info",
    "w": "warning", "e": "error", "c": "error", "f": "error",
}  # fmt: skip

_EXCEPTION = re.compile(
    r"(?<![\w.])(?P<name>(?:\w{1,60}\.){0,9}(?:[A-Z_]\w{1,60}(?:Error|Exception|Failed)|Exception)|(?:\w{1,60}\.){1,9}Error)"
    r"(?::(?!:)|\((?=['\"])|\s*$)"
    r"|(?P<what>\bwhat\(\): )"
)
_SIGNALS = (
    r"[Ss]egmentation [Ff]ault|\bsegfault at|\bSIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL)\b|Bus error|Illegal instruction"
    r"|Floating point exception|(?i:access violation)|\b0x[Cc]0000[0-9A-Fa-f]{3}\b|\bAborted\b|core dumped"
    r"|(?:^|[0-9] |: )Killed\b|\bOOMKilled|signal: (?:killed|aborted)"
    r"|(?:by|with|on|[Cc]aught|[Rr]eceived) signal [0-9]{1,2}\b"
    r"|terminate called|double free or corruption|free\(\): invalid|stack smashing detected"
)
_EXIT = (
    r"(?i:(?:exit(?:ed)?[ _]?(?:with )?(?:non-zero |error |exit )?(?:code|status)"
    r"|return(?:ed)?[ _]?(?:non-zero |error )?code)"
    r"[ :=]{1,5}\(?(?P<name>-?[1-9][0-9]{0,9})\b)|\*\*\* \[[^\]]{0,400}\] \S{1,12} (?P<status>[0-9]{1,3})\b"
    r"|CrashLoopBackOff"
)
# A measured error, or one that says that there is none.
_NO_REASON = (
    r"(?! *(?:$|[0-9.e+%-]{1,12}(?:$|[ ,])(?! *[A-Za-z]{3,} [a-z])"
    r"|(?i:none|null|<?nil|no error|false|(?:cuda)?success)))"
)
_BY_SHAPE: tuple[tuple[Shape, re.Pattern[str]], ...] = (
    ("traceback", re.compile(r"Traceback \(most recent call last\)|^goroutine [0-9]{1,9} \[|\[CALL STACK\]")),
    (
        "compiler",
        re.compile(
            r"(?:\.(?:cuh?|cc?|cpp|cxx|hp{0,2}|inl|ptx)(?::[0-9]{1,6}){0,2}|\([0-9,]{1,12}\)) ?: (?:fatal "
            r"|catastrophic )?error\b"
            r"|fatal error: \S{1,200}\.(?:h|hpp|cuh)\b"
            r"|undefined reference to|\berror (?:C|LNK|MSB)[0-9]{4}\b|#error\b|\b(?:nvcc|ptxas|nvlink) (?:fatal|error)"
        ),
    ),
    (
        "assertion",
        re.compile(
            r"[Aa]ssertion\b.{0,300}\bfailed|Check failed|ASSERT(?:ION)?(?: FAILED|:|\(.{0,300}\) failed)|panicked at"
        ),
    ),
    ("signal", re.compile(rf"(?P<name>{_SIGNALS})")),
    (
        "fatal",
        re.compile(
            r"(?i:\b(?:fatal|unhandled|uncaught)(?: \w{1,9})? (?:error|exception)\b|\b(?:fatal|panic) ?:)|CMake Error"
        ),
    ),
    ("exit", re.compile(_EXIT)),
    (
        "error",
        re.compile(
            rf"(?i:(?<![\w-])(?:error|failure|failed)(?: #?[A-Za-z]{{0,4}}[0-9]{{1,6}}| code [0-9]{{1,6}}"
            rf"| ?\[\w{{1,20}}\])? ?:){_NO_REASON}"
            r"|(?:^ {0,20}|[:\]|] {1,9})(?i:(?:failed|unable) to|could ?n[o']t(?! collect)|cannot"
            r"|error (?:\w{2,20}ing|while|during|in|at|from|on|when)) \S"
            r"|\b(?:FAILED|FAIL)\b|\bfailed(?: with | \(|[.!]? *$)|\b[Ee]rror occurred|command not found|[Ee]rror!"
        ),
    ),
)
# Nearly all lines have none of these, and are spared the patterns above.
_MAY_FAIL = re.compile(
    r"rror|RROR|xception|ail|AIL|atal|FATAL|anic|ssert|SSERT|ault|SIG|ignal|bort|illed|dumped|xit|eturn|raceback"
    r"|nable|ould|annot|ound|llegal|iolation|0x[Cc]0|terminate|free|smashing|what\(|undefined|\*\*\*|Crash|goroutine|STACK"
)


def level_of(line: str) -> tuple[Level, int]:
    """The level that the line's printer gave it, and the column after that mark."""
    match = _LEVEL.search(line, 0, _LEVEL_WITHIN)
    if match is None:
        return "", 0
    # NCCL has no higher level than WARN, and prints its fatal errors with it.
    if line.endswith("NCCL ", 0, match.start()) and match[0] == "WARN":
        return "error", match.end()
    if match["named"]:
        return "warning", match.end()
    return _LEVELS[match[match.lastindex or 0][0].lower()], match.end()


def _exception(line: str) -> Event | None:
    match = _EXCEPTION.search(line)
    if match is None:
        return None
    reason = line[match.end() :].strip()
    # A name at the end of a sentence or of a list is no exception that was raised.
    if not reason and not match[0].rstrip().endswith(":") and re.search(r"[\w,] ?$", line[: match.start()]):
        return None
    return Event(shape="exception", column=match.start(), name=match["name"] or "", reason=reason)


def event_in(line: str) -> Event | None:
    if not _MAY_FAIL.search(line):
        return None
    if exception := _exception(line):
        return exception
    for shape, pattern in _BY_SHAPE:
        if match := pattern.search(line):
            name = next((group for group in match.groups() if group), "")
            return Event(shape=shape, column=match.start(), name=name, reason=line[match.start() :].strip(" :]|"))
    return None
