"""What an exception's text leads the rules to."""

import sys

import pytest

import gpucompat
from gpucompat.api import errors

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


class Odd(Exception):
    pass


class Unprintable(RuntimeError):
    def __str__(self):
        raise TypeError


class Group(Exception):
    """As the backport for Python 3.10 has it."""


def having(error, **attributes):
    for name, value in attributes.items():
        setattr(error, name, value)
    return error


def grouped(*members):
    return ExceptionGroup("tasks", members) if sys.version_info >= (3, 11) else having(Group(), exceptions=members)  # noqa: F821


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        pytest.param(ValueError("bad shape"), "application", id="an ordinary one"),
        pytest.param(ValueError(), "application", id="no message"),
        pytest.param(Odd("bad shape"), "application", id="a name that does not end in Error"),
        pytest.param(Unprintable(NO_KERNEL), "gpu-arch", id="str raises"),
        pytest.param(having(Odd("failed"), __cause__=RuntimeError(NO_KERNEL)), "gpu-arch", id="a cause"),
        pytest.param(having(KeyError(1), __context__=OSError(NO_KERNEL), __cause__=None), "gpu-arch", id="from None"),
        pytest.param(having(RuntimeError("step 3"), __notes__=[NO_KERNEL]), "gpu-arch", id="a note"),
        pytest.param(grouped(*map(KeyError, range(30)), grouped(OSError(NO_KERNEL))), "gpu-arch", id="a wide group"),
        pytest.param(having(KeyboardInterrupt(), __context__=OSError(NO_KERNEL)), "gpu-arch", id="interrupted"),
        pytest.param(SystemExit(NO_KERNEL), "gpu-arch", id="an exit with a message"),
        pytest.param(RuntimeError(f"A worker failed.\nOriginal error:\n  {NO_KERNEL}"), "gpu-arch", id="many lines"),
    ],
)
def test_the_cause_is_found(error, cause):
    first = gpucompat.explain(errors.text_of(error)).findings[0]
    assert (first.cause, first.severity) == (cause, "error")


@pytest.mark.parametrize("error", [None, KeyboardInterrupt(), SystemExit(1), GeneratorExit()])
def test_these_are_no_failure(error):
    assert errors.text_of(error) == ""


def test_a_chain_may_be_a_circle_or_endless():
    first = last = ValueError(0)
    for number in range(1, 5000):
        last = having(ValueError(number), __cause__=last)
    first.__cause__ = last
    text = errors.text_of(last)
    assert text.count("ValueError") == errors.MOST_EXCEPTIONS
    assert text.endswith("ValueError: 4999")


def test_the_one_being_handled_comes_before_the_last_one(monkeypatch):
    monkeypatch.setattr(sys, "last_value", last := KeyError(), raising=False)
    assert errors.current() is last
    try:
        raise ValueError
    except ValueError as handled:
        assert errors.current() is handled
