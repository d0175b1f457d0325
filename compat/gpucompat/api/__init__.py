"""The Python interface. Each function raises InputError for an argument or a file that it can't use."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gpucompat.api import errors, unanswered
from gpucompat.api.shown import shown
from gpucompat.model.errors import InputError, our_bug
from gpucompat.model.policy import Policy
from gpucompat.model.release import VERSION
from gpucompat.model.result import Finding, Result
from gpucompat.model.snapshot import Snapshot
from gpucompat.system.own_imports import StandardLibraryFirst

if TYPE_CHECKING:
    from gpucompat.matrix.matrices import Matrices

__all__ = [
    "Finding", "InputError", "Result", "Snapshot", "__version__",
    "collect", "diagnose", "evaluate", "explain", "report",
]  # fmt: skip
__version__ = VERSION

Path = str | os.PathLike[str]


def _texts(values: Path | Iterable[Path]) -> tuple[str, ...]:
    return (os.fspath(values),) if isinstance(values, str | os.PathLike) else tuple(os.fspath(one) for one in values)


def _tables(folders: Path | Iterable[Path]) -> "Matrices":
    from gpucompat.matrix.matrices import Matrices
    from gpucompat.matrix.store import Store

    return Matrices(Store(_texts(folders)))


def collect(
    *,
    python: Path | None = None,
    binaries: Path | Iterable[Path] = (),
    root: Path | None = None,
    image: Path | None = None,
    env: Mapping[str, str] | None = None,
    deep: bool = False,
    timeout: float = 10.0,
    matrices: Path | Iterable[Path] = (),
    progress: Callable[[str], None] | None = None,
) -> Snapshot:
    """Gather the facts of this machine, or of a root folder or an image archive, without judging them.

    The arguments are the command line's options. `env` sets variables in what is inspected. Without `python`, the
    environment is that of the running interpreter.
    """
    from gpucompat.sources import machine

    python, root, image = (None if path is None else os.fspath(path) for path in (python, root, image))
    where = machine.Where(
        python=python,
        root=root,
        image=image,
        platform=None,
        binaries=_texts(binaries),
        env=dict(env or {}),
        deep=deep,
        timeout=timeout,
        our_python=True,
    )
    return machine.collect(where, _tables(matrices), progress or (lambda _: None))


def evaluate(
    snapshot: Snapshot | None = None,
    *,
    driver: str | int | None = None,
    gpus: str | Iterable[str] = (),
    build: bool = False,
    require: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    packages: str | Iterable[str] = (),
    matrices: Path | Iterable[Path] = (),
) -> Result:
    """Judge a snapshot, by default one of this machine. `driver` and `gpus` stand in for the ones that it has."""
    from gpucompat.engine import evaluate as engine

    policy = Policy(
        driver=None if driver is None else str(driver),
        gpus=_texts(gpus),
        require=_texts(require),
        ignore=_texts(ignore),
        build=build,
        packages=_texts(packages),
    )
    if snapshot is None:
        snapshot = collect(matrices=matrices)
    return shown(engine.evaluate(snapshot, _tables(matrices), policy))


def explain(text: str | bytes, *, snapshot: Snapshot | None = None, matrices: Path | Iterable[Path] = ()) -> Result:
    """Diagnose a log, an environment dump or a report. With `snapshot`, the facts come from there."""
    from gpucompat.engine import evaluate as engine
    from gpucompat.sources.paste import assemble, excerpt

    tables = _tables(matrices)
    name = "the text"
    kept = excerpt.of_text(text, name) if isinstance(text, str) else excerpt.read(io.BytesIO(text), name)
    found = assemble.snapshot_of(kept, tables, snapshot)
    return shown(engine.evaluate(found, tables, Policy()))


def _ask(error: BaseException | str | bytes | None, wants_a_report: bool) -> Any:
    if not isinstance(error, BaseException | str | bytes | None):
        raise InputError(f"the error must be an exception, or a log as str or bytes, and not {type(error).__name__}")
    remark = ""
    if error is None:
        error = errors.current()
        if error is not None and error is not sys.exc_info()[1]:
            remark = f"The last exception ({type(error).__name__}) was taken into account."
    text: str | bytes = ""
    why, bug = "", ""
    try:
        from gpucompat.api import asking
        from gpucompat.system.running.interpreter import this_interpreter

        text = errors.text_of(error)
        question = asking.Question(
            interpreter=this_interpreter(),
            error=text,
            is_a_log=isinstance(error, str | bytes),
            remark=remark if text else "",
            wants_a_report=wants_a_report,
        )
        answer = asking.ask(question)
    except unanswered.NoAnswer as reason:
        why = str(reason)
    except Exception as failure:
        bug = our_bug(failure)
    else:
        if isinstance(answer, InputError):
            raise answer
        return answer
    return unanswered.report(why) if wants_a_report else unanswered.by_the_error_alone(text, why, bug)


def diagnose(error: BaseException | str | bytes | None = None) -> Result:
    """Judge the interpreter that is running, with an exception or a log.

    Without `error`, it takes the exception that is being handled, or else the last one that a prompt or a notebook has
    shown, if any. It prints nothing, changes nothing, imports no framework, and raises only for a bad argument.
    """
    with StandardLibraryFirst():
        return shown(_ask(error, wants_a_report=False))


def report(error: BaseException | str | bytes | None = None) -> str:
    """What `diagnose` finds, as the redacted Markdown of `gpucompat report`."""
    with StandardLibraryFirst():
        return str(_ask(error, wants_a_report=True))
