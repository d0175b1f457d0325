"""What is left to say where the helper process gave no answer."""

import io

from gpucompat.model.knowledge import knowledge_from
from gpucompat.model.result import SUMMARY_KEYS, Result, Undecided
from gpucompat.model.snapshot import Snapshot

_SUBJECT = "this interpreter"
_FAILED = "the checks failed"
_NO_FACTS = Snapshot(source="text", knowledge=knowledge_from("text"))


class NoAnswer(Exception):
    """The helper could not be started, or did not get to answer. The message says why."""


def _bare(why: str, bug: str) -> Result:
    """This needs no tables and imports nothing, so it can be given whatever else has failed."""
    return Result(
        verdict="unknown",
        summary={**dict.fromkeys(SUMMARY_KEYS), "gpus": []},
        findings=(),
        undecided=(Undecided("unread", _SUBJECT, why or _FAILED, asked=True),),
        snapshot=_NO_FACTS,
        bugs=(bug,) if bug else (),
    )


def by_the_error_alone(error: str | bytes, why: str = "", bug: str = "") -> Result:
    """Reading a text needs neither a thread nor a child, so the caller's process can do it."""
    try:
        from gpucompat.engine.evaluate import evaluate
        from gpucompat.matrix.matrices import Matrices
        from gpucompat.matrix.store import Store
        from gpucompat.model.policy import Policy
        from gpucompat.sources.paste import assemble, excerpt

        matrices = Matrices(Store())
        text = excerpt.of_text(error, "") if isinstance(error, str) else excerpt.read(io.BytesIO(error), "")
        facts = _NO_FACTS._replace(unread={_SUBJECT: why or _FAILED}, bearings={_SUBJECT: "verdict"})
        result = evaluate(assemble.snapshot_of(text, matrices, facts), matrices, Policy())
    except Exception:
        # There was no error to read, or what stopped the helper stops this too.
        return _bare(why, bug)
    return result._replace(bugs=(*result.bugs, bug)) if bug else result


def report(why: str = "") -> str:
    """Only the helper knows what to redact, so neither the error nor a bug's message is quoted."""
    reason = why or f"{_FAILED}; `gpucompat.diagnose()` says how"
    return f"### gpucompat report\n\n**Not checked:** {reason}. Run `gpucompat report` in a terminal instead.\n"
