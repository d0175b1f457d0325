"""Carries what a parser made through the rules and the renderers."""

import json

from gpucompat.engine.evaluate import evaluate
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.model.snapshot import Snapshot
from gpucompat.render import ci, markdown, text
from tests.support.snapshots import MATRICES

_judged = set()


class Bug(Exception):
    """One that the product has caught and recorded in `bugs`."""


def refuse_bugs(bugs):
    if bugs:
        raise Bug(bugs[0])


def judge(snapshot, policy=None, matrices=MATRICES):
    result = evaluate(snapshot, matrices, policy or Policy())
    # A saved snapshot may tell of bugs in the run that made it, and those come first.
    refuse_bugs(result.bugs[len(snapshot.bugs) :])
    json.dumps(result.to_dict())
    for rendered in (text.diagnosis(result, True), markdown.document(result), ci.junit([result], "error", True)):
        rendered.encode()


def judge_new(snapshot, policy=None):
    """A snapshot that we have just made, which is given back. It has no bugs, and can be saved and read again."""
    refuse_bugs([f"{name}: {bug}" for name, bug in snapshot.bugs.items()])
    saved = json.dumps(snapshot._replace(taken="").to_dict())
    # Most mutations leave the snapshot as it was, and judging takes longer than parsing.
    if hash(saved) in _judged:
        return snapshot
    try:
        Snapshot.from_dict(json.loads(saved))
    except (InputError, ValueError) as error:
        raise Bug(f"it can't be read again: {error}") from None
    judge(snapshot, policy)
    _judged.add(hash(saved))
    return snapshot


def forget():
    _judged.clear()
