"""The tables don't change once they are read, so a look-up in them is done once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gpucompat.model.version import Version

F = TypeVar("F", bound=Callable[..., Any])
# The questions come from snapshots, of which there may be any number.
_MOST_ANSWERS = 1 << 15


def remembered(look_up: F) -> F:
    """For a function whose first argument is a `Matrices`. Its answers are shared, so callers must not change them."""

    @wraps(look_up)
    def answer(matrices: Any, *arguments: Any, **named: Any) -> Any:
        if named:
            return look_up(matrices, *arguments, **named)
        # 12 equals 12.0, but only the first stands for the whole major. So a version counts as it is written.
        key = (look_up, *[one.text if type(one) is Version else one for one in arguments])
        answers = matrices.answers
        try:
            return answers[key]
        except KeyError:
            if len(answers) >= _MOST_ANSWERS:
                answers.clear()
        found = answers[key] = look_up(matrices, *arguments)
        return found

    return cast(F, answer)
