"""Data goes to standard output or to -o, and all else to standard error."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from gpucompat.cli.options import Values
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.model.result import Result
from gpucompat.render import data, text
from gpucompat.render.overview import printable

if TYPE_CHECKING:
    from gpucompat.render.fleet_formats import Format
    from gpucompat.render.gate import State

PASSED, FAILED, UNDECIDED, OUR_BUG = 0, 1, 3, 4
_WORST_FIRST = (FAILED, OUR_BUG, UNDECIDED, PASSED)
_SECONDS_BEFORE_PROGRESS = 0.5


def _to_standard_error(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()


def progress(line: str) -> None:
    _to_standard_error(f"gpucompat: {printable(line)}\n")


def _terminal_width() -> int | None:
    """None unless standard error is a terminal that can rewrite a line."""
    try:
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            return None
        # A terminal that was never told its size has 0 columns.
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (OSError, ValueError, AttributeError):
        return None


class ProgressLine:
    """On a terminal, one line that rewrites itself. Leaving its `with` erases it.

    It uses only carriage returns and spaces, which every console understands.
    """

    def __init__(self) -> None:
        self._due = time.monotonic() + _SECONDS_BEFORE_PROGRESS
        self._subject = ""
        self._shown = 0  # characters

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()

    def turn_to(self, subject: str) -> None:
        """A log is not told of this, since it would get a line for each of a thousand nodes."""
        self._subject = subject
        self._show(subject)

    def reading(self, how_far: str) -> None:
        if _terminal_width() is None:
            progress(how_far)
        else:
            self._show(f"{self._subject}: {how_far}" if self._subject else how_far)

    def say(self, line: str) -> None:
        """A line that stays."""
        self.erase()
        progress(line)

    def _show(self, text: str) -> None:
        width = _terminal_width() if time.monotonic() >= self._due else None
        if width is None:
            return
        # A line that wraps can't be rewritten, and only in ASCII is each character sure to take one column.
        line = f"gpucompat: {printable(text)}".encode("ascii", "replace").decode()
        room = width - 1
        if len(line) > room:
            start = room // 3
            line = (line[:start] + "..." + line[len(line) - (room - start - 3) :])[:room]
        padded = line.ljust(min(self._shown, room))
        self._shown = len(padded)
        _to_standard_error(f"\r{padded}")

    def erase(self) -> None:
        if self._shown:
            _to_standard_error(f"\r{' ' * self._shown}\r")
            self._shown = 0


def coloured(values: Values) -> bool:
    """https://no-color.org. Windows' older console would print the codes as they are."""
    capable = os.environ.get("TERM") != "dumb" and (sys.platform != "win32" or "WT_SESSION" in os.environ)
    return (
        capable
        and not os.environ.get("NO_COLOR")
        and values.get("output", "-") == "-"
        and bool(sys.stdout and sys.stdout.isatty())
    )


def is_data(values: Values) -> bool:
    """Whether standard output is for another program to read, so that nothing else may go there."""
    return bool(values.get("format", "text") != "text" and values.get("output", "-") == "-")


def refuse_unwritable(values: Values) -> None:
    path = values.get("output", "-")
    if path != "-" and not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"{path}: there is no such folder")


def write(values: Values, content: str) -> None:
    _write_pieces(values, [content])


def _write_pieces(values: Values, pieces: Iterable[str]) -> None:
    path = values.get("output", "-")
    try:
        if path != "-":
            from gpucompat.formats import atomic

            atomic.write(path, (piece.encode("utf-8", "backslashreplace") for piece in pieces))
        elif sys.stdout:
            encoding = sys.stdout.encoding or "ascii"
            for piece in pieces:
                sys.stdout.write(piece.encode(encoding, "backslashreplace").decode(encoding))
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has had enough, which changes nothing about the verdict.
        pass
    except OSError as error:
        raise InputError(f"{'standard output' if path == '-' else path}: {error.strerror or error}") from None


def status(result: Result, policy: Policy) -> int:
    watched = result.snapshot.watched
    if result.reaches(policy.fail_on) or (watched and watched.failed):
        return FAILED
    if result.bugs:
        return OUR_BUG
    return UNDECIDED if policy.gate and any(item.asked for item in result.undecided) else PASSED


def _state(exit_status: int) -> "State":
    if exit_status == PASSED:
        return "passed"
    return "failed" if exit_status == FAILED else "undecided"


def _rendered(values: Values, results: Sequence[Result], policy: Policy) -> str:
    form, verbose = values.get("format", "text"), "verbose" in values
    if form == "json":
        return data.dumps(data.results(results))
    if form == "markdown":
        from gpucompat.render import markdown

        return "\n".join(map(markdown.document, results))
    if form in ("junit", "github"):
        from gpucompat.render import ci

        render = ci.junit if form == "junit" else ci.github
        return render(results, policy.fail_on, policy.gate)
    if "all" in values:
        from gpucompat.render import listing

        return listing.environments(results, coloured(values))
    if policy.gate or results[0].target:
        from gpucompat.render import gate

        states = [_state(status(result, policy)) for result in results]
        return gate.log(results, states, verbose, coloured(values))
    return text.diagnosis(results[0], verbose, coloured(values))


def show(values: Values, results: Sequence[Result], policy: Policy) -> int:
    """Writes the results, and returns the exit status that they call for."""
    write(values, _rendered(values, results, policy))
    return min((status(result, policy) for result in results), key=_WORST_FIRST.index)


def _fleet_format(values: Values, policy: Policy, targets: Mapping[str, Policy]) -> "Format":
    from gpucompat.render import fleet_formats

    form, verbose = values.get("format", "text"), "verbose" in values
    if form == "json":
        return fleet_formats.Json()
    if form == "markdown":
        return fleet_formats.Markdown(targets, verbose)
    if form == "junit":
        return fleet_formats.Junit(policy.fail_on)
    if form == "github":
        return fleet_formats.Github(policy.fail_on)
    return fleet_formats.Text(targets, verbose, coloured(values))


def show_fleet(
    values: Values, subjects: Iterable[Sequence[Result]], policy: Policy, targets: Mapping[str, Policy]
) -> int:
    """As `show`, for the results of one subject after another. Nothing is written before the last has come."""
    form, seen = _fleet_format(values, policy, targets), set[int]()
    for results in subjects:
        statuses = [status(result, policy) for result in results]
        form.add(results, [_state(one) for one in statuses])
        seen.update(statuses)
    _write_pieces(values, form.pieces())
    return min(seen, key=_WORST_FIRST.index)
