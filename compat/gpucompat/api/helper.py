"""The helper process of `diagnose` and `report`. It has the caller's folder and variables, and judges the caller."""

import gc
import io
import os
import pickle
import signal
import sys
from collections.abc import Iterator

from gpucompat.api.asking import MARK, Question
from gpucompat.engine.evaluate import evaluate
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.store import Store
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.model.result import Result
from gpucompat.model.snapshot import Snapshot
from gpucompat.sources.paste import excerpt
from gpucompat.sources.running import caller, output
from gpucompat.system import process
from gpucompat.system.running.interpreter import Interpreter

_LOADERS = ("LD_LIBRARY_PATH", "LD_PRELOAD")


def _error_in(question: Question) -> excerpt.Excerpt | None:
    """Raises InputError for a log that is no text."""
    error = question.error
    if not error.strip():
        return None
    if isinstance(error, bytes):
        return excerpt.read(io.BytesIO(error), "the log")
    return excerpt.of_text(error if question.is_a_log else output.as_text(error), "the log")


def _changed_too_late(running: Interpreter) -> Iterator[str]:
    for name in _LOADERS:
        if name not in running.set_late:
            continue
        changed = set(running.set_late[name].split(":")) ^ set(running.variables.get(name, "").split(":"))
        # Some packages add a folder that does not exist as they are imported, which misleads nobody.
        if any(map(os.path.exists, changed)):
            started = "the kernel" if running.is_a_kernel else "Python"
            yield (
                f"{name} was changed in os.environ after {started} had started. That does nothing for this process, "
                f"so the earlier value was checked. Set it before {started} starts."
            )


def _remarks(result: Result, question: Question) -> Iterator[str]:
    if question.remark:
        yield question.remark
    yield from _changed_too_late(question.interpreter)
    is_outdated = result.snapshot.caller and result.snapshot.caller.outdated
    is_said = is_outdated or any(finding.fix.says_what_to_restart for finding in result.findings)
    if question.interpreter.is_a_kernel and result.verdict == "environment" and not is_said:
        yield "After the fix, restart the kernel: it keeps the libraries that it has loaded."


def _judged(snapshot: Snapshot, question: Question, matrices: Matrices) -> Result:
    result = evaluate(snapshot, matrices, Policy())
    return result._replace(remarks=(*result.remarks, *_remarks(result, question)))


def answer(question: Question) -> Result | str | InputError:
    try:
        error = _error_in(question)
    except InputError as refusal:
        return refusal
    matrices = Matrices(Store())
    job = caller.job_of(question.interpreter, matrices)
    if not question.wants_a_report:
        return _judged(caller.snapshot_of(job, error, matrices), question, matrices)
    from gpucompat.render import report
    from gpucompat.render.redact import redact
    from gpucompat.render.redact.contents import free_text
    from gpucompat.render.redact.secrets import names_a_secret

    if error:
        error = error._replace(text=output.without(error.text, output.secrets_of(job, [], names_a_secret)))
    snapshot = redact(caller.snapshot_of(job, error, matrices), matrices)
    result = report.without_table_paths(_judged(snapshot, question, matrices), matrices)
    return report.document(result, matrices, free_text(snapshot, redacted=True))


def main() -> None:
    # A diagnosis ends before it has made this many objects, so it never pays for a collection.
    gc.set_threshold(1_000_000)
    if sys.platform != "win32":
        # This is inherited where the caller ignores it, and would hide how each probe's child has ended.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        found = answer(pickle.load(sys.stdin.buffer))
    finally:
        process.stop_all()
    sys.stdout.buffer.write(MARK + pickle.dumps(found))
    sys.stdout.buffer.flush()
    # A thread that hangs on a dead mount must not keep the caller waiting.
    os._exit(0)
