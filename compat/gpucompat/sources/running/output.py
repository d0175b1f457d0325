"""Joins what a command printed with the machine's facts, as `explain --here` joins a log."""

import re
from collections.abc import Callable
from itertools import pairwise

from gpucompat.formats import paste
from gpucompat.matrix import rows
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.errors import InputError
from gpucompat.model.result import NOT_ENVIRONMENT
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.symptom import HARMLESS, Symptom
from gpucompat.sources.paste import assemble, excerpt
from gpucompat.system.running.job import Job

_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffd]+")
# Shorter values, such as the 1 of USE_AUTH=1, would be found all over the output.
_SHORTEST_SECRET = 6
_HIDDEN = "<secret>"


def secrets_of(job: Job, words: list[str], names_a_secret: Callable[[str], bool]) -> list[str]:
    """The values that the job was given under a secret's name. Echoed in a message, they may look like any word."""
    launches = [*job.launchers, *(one.launch for one in job.processes)]
    named = {pair for launch in launches for pair in launch.environ().items()}
    for arguments in (words, *(launch.words() for launch in launches)):
        # The argument of `sh -c` is a command line of its own.
        for line in (arguments, " ".join(arguments).split()):
            named.update((flag, value) for flag, value in pairwise(line) if flag.startswith("-") and "=" not in flag)
            named.update((name, value) for name, _, value in (word.partition("=") for word in line))
    values = {value.strip("'\";") for name, value in named if value[:1] != "-" and names_a_secret(name[-100:])}
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def _outlasts_success(symptom: Symptom, matrices: Matrices) -> bool:
    """A command that succeeds may print failures that it expected. Only one that convicts the environment counts."""
    if symptom.id == HARMLESS:
        return True
    kind = matrices.symptoms.get(symptom.id)
    return kind is not None and kind.cause not in ("", *NOT_ENVIRONMENT) and kind.rank < rows.AFTERMATH


def as_text(printed: str) -> str:
    return _NOT_TEXT.sub(" ", paste.strip_colours(printed))


def without(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, _HIDDEN)
    return text


def joined(snapshot: Snapshot, job: Job, matrices: Matrices, secrets: list[str]) -> Snapshot:
    text = without(as_text(job.output), secrets)
    if not job.output_is_whole:
        what = "the middle of the command's output"
        snapshot = snapshot._replace(
            unread=snapshot.unread | {what: "it is so long that only its start and end were read"},
            bearings=snapshot.bearings | {what: "nothing"},
        )
    try:
        snapshot = assemble.snapshot_of(excerpt.of_text(text, "the command's output"), matrices, snapshot)
    except InputError:
        # It printed nothing that is text.
        return snapshot
    if job.status:
        return snapshot
    return snapshot._replace(symptoms=tuple(one for one in snapshot.symptoms if _outlasts_success(one, matrices)))
