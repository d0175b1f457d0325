"""An exception as the text of a traceback. This runs in the caller's process, on objects that may be half broken.

The traceback module would read source files into its cache, import more modules, and leave out a suppressed context
and most of a large group.
"""

import sys
from typing import Any

MOST_EXCEPTIONS = 1000
_MOST_FRAMES = 100
_NEXT_IN_THE_CHAIN = "\n\nThe above exception was the direct cause of the following exception:\n\n"


def current() -> BaseException | None:
    """The exception that is being handled, or else the last one that a prompt or a notebook has shown."""
    for error in (sys.exc_info()[1], getattr(sys, "last_value", None), getattr(sys, "last_exc", None)):
        if isinstance(error, BaseException):
            return error
    return None


def _attribute(error: BaseException, name: str) -> Any:
    try:
        return getattr(error, name, None)
    except Exception:
        return None


def _items(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _members(error: BaseException) -> list[BaseException]:
    """Of a group: Python's own, or one of the backport for 3.10."""
    return [one for one in _items(_attribute(error, "exceptions")) if isinstance(one, BaseException)]


def _chain(error: BaseException) -> list[BaseException]:
    """Each exception once, and those that led to one before it."""
    found: dict[int, BaseException] = {}
    waiting = [error]
    while waiting and len(found) < MOST_EXCEPTIONS:
        one = waiting.pop()
        if id(one) not in found:
            found[id(one)] = one
            earlier = [_attribute(one, "__context__"), _attribute(one, "__cause__"), *_members(one)]
            waiting += [other for other in earlier if isinstance(other, BaseException)]
    return list(found.values())[::-1]


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return " ".join(word for word in _items(_attribute(error, "args")) if isinstance(word, str))


def _frames(error: BaseException) -> list[str]:
    lines, trace = [], _attribute(error, "__traceback__")
    while trace:
        code = trace.tb_frame.f_code
        lines.append(f'  File "{code.co_filename}", line {trace.tb_lineno}, in {code.co_name}')
        trace = trace.tb_next
    return lines[-_MOST_FRAMES:]


def _name(kind: type) -> str:
    """The reader of logs knows an exception by the ending of its name."""
    name = kind.__name__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__name__}"
    return name if kind.__name__[:1].isupper() and name.endswith(("Error", "Exception")) else f"Exception: {name}"


def _traceback(error: BaseException) -> str:
    first, *rest = _message(error).strip().split("\n")
    # On a line of its own, a note would count for no more than a message that the program had got past.
    notes = [f"({note})" for note in _items(_attribute(error, "__notes__")) if isinstance(note, str)]
    said = " ".join([first or "(no message)", *notes])
    return "\n".join(["Traceback (most recent call last):", *_frames(error), f"{_name(type(error))}: {said}", *rest])


def _is_a_failure(error: BaseException) -> bool:
    if isinstance(error, Exception):
        return True
    if isinstance(error, SystemExit):
        return isinstance(error.code, str | BaseException)
    # Rust's panics and the like derive from BaseException. Cancellations and interruptions have no message.
    return not isinstance(error, KeyboardInterrupt) and bool(_message(error))


def text_of(error: BaseException | str | bytes | None) -> str | bytes:
    """Empty if nothing failed: an interruption or a plain exit counts only for what led to it."""
    # A log may be of a subclass, which the helper process could not unpickle.
    if isinstance(error, str):
        return str.__str__(error)
    if isinstance(error, bytes):
        return bytes(error)
    failures = filter(_is_a_failure, _chain(error) if error is not None else [])
    return _NEXT_IN_THE_CHAIN.join(map(_traceback, failures))
