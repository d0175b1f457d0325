"""A job that is running, and a command that has run. What they loaded is judged by the rules for any program."""

from gpucompat.model.facts import NotApplicable
from gpucompat.model.running import Caller, Outdated, Watched
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.logs import weighing

_MOST_EVIDENCE = 6
# Linux's numbers. A snapshot may be judged on another system than it was taken on.
_REQUESTS_TO_END = (1, 2, 3, 13, 14, 15)
_CRASHES = (4, 6, 7, 8, 11)
_KILL = 9
# A shell whose program was ended by a signal exits with this plus the signal's number.
_OF_A_SHELL = 128
# On Windows, a crash leaves an NTSTATUS of this severity.
_NTSTATUS_ERROR = 0xC0000000
# The failures that old files in a process can bring about, alone or beside new ones.
_OF_OLD_FILES = (
    "package-mismatch", "cuda-mixed", "library-missing", "library-shadowed", "cudnn-version", "cxx-abi",
    "cpu-only-build", "gpu-arch", "system-runtime",
)  # fmt: skip


def _the_process(case: Case) -> list[tuple[str, Watched]]:
    watched = case.snapshot.watched
    return [(f"process {watched.pid}", watched)] if watched and watched.pid else []


def _the_command(case: Case) -> list[tuple[str, Watched]]:
    watched = case.snapshot.watched
    return [("command", watched)] if watched and watched.status is not None else []


@rule("mapped-file-changed", "library-missing", _the_process, question="whether files changed under the running job")
def mapped_file_changed(watched: Watched, case: Case) -> Verdict:
    """A running job uses files of CUDA that have been deleted or replaced since it loaded them.

    It goes on with the old ones, so this only warns. What it loads from now on, and any worker that it starts, gets
    the new ones or none.
    """
    if not watched.changed:
        return Pass()
    first, *others = sorted(watched.changed, key=lambda file: not file.of_the_driver)
    message = f"Process {first.pid} still uses {first.path}, which has been {first.change} since it was loaded."
    if others:
        message += f" The same goes for {listing(file.path for file in others)}."
    evidence: Evidence = {file.path: file.change for file in watched.changed[:_MOST_EVIDENCE]}
    if first.of_the_driver:
        fix = "The driver's files were changed under the job. Let it save its work, then reboot."
        return Fail(message, evidence, fix, severity="warning", cause="driver-mismatch")
    cause = "package-mismatch" if first.change == "replaced" else "library-missing"
    fix = "Run doctor on what is installed now, then restart the job when it can be spared."
    return Fail(message, evidence, fix, severity="warning", cause=cause)


def _the_caller(case: Case) -> list[tuple[str, Caller]]:
    caller = case.snapshot.caller
    return [("this interpreter", caller)] if caller else []


def _cause_in_the_log(case: Case) -> str | None:
    """The likeliest cause of the log's failure, if a restart can be its cure."""
    readings = weighing.readings(case)
    if not readings:
        return None
    kind = weighing.decisive(readings).kind
    likeliest = kind.cause or next(iter(kind.candidates), "")
    return likeliest if likeliest in _OF_OLD_FILES else None


def _how_it_changed(outdated: Outdated, case: Case) -> str:
    consumer = case.snapshot.consumer(outdated.name)
    if outdated.release and consumer:
        return f"{outdated.name} ({outdated.release} is loaded, and {consumer.release.get()} is installed)"
    return outdated.name


@rule("restart-needed", "package-mismatch", _the_caller, question="whether this Python must be restarted")
def restart_needed(caller: Caller, case: Case) -> Verdict:
    """A package or a CUDA library was changed on disk after the interpreter that calls `diagnose` had loaded it.

    This is a warning, or an error if the old files can explain the exception. The other findings are then of the
    files on disk, as a new interpreter will find them.
    """
    if not caller.outdated:
        return Pass()
    changed = listing(_how_it_changed(one, case) for one in caller.outdated)
    process = "This kernel" if caller.is_a_kernel else "This Python"
    message = f"{process} still runs old files, which have been replaced or removed since it loaded them: {changed}."
    fix = "Restart the kernel, and run the cells again." if caller.is_a_kernel else "Start Python again."
    cause = _cause_in_the_log(case)
    return Fail(message, {}, fix, severity=error_unless(cause is None), cause=cause or "")


def _signal_of(status: int) -> int | None:
    if status < 0:
        return -status
    return status - _OF_A_SHELL if status - _OF_A_SHELL in (*_REQUESTS_TO_END, *_CRASHES, _KILL) else None


@rule(
    "command-failed",
    "application",
    _the_command,
    tags=[Tag.CONSEQUENCE, Tag.OF_USERS_INPUT],
    question="why the command failed",
)
def command_failed(watched: Watched, case: Case) -> Verdict:
    """The command after `--` failed, and neither its output nor any other finding says why.

    A program that ends with an error status of its own choosing has failed for its own reason. A crash or a kill may
    have other causes, which are listed.
    """
    if not watched.status:
        return Pass()
    if weighing.readings(case):
        raise NotApplicable
    ended, number = f"{watched.program} {watched.ending()}", _signal_of(watched.status)
    if number in _REQUESTS_TO_END:
        message = f"{ended}: it was told to stop. What it had loaded until then was judged."
        return Fail(message, {}, "Run it again, until it fails or ends.", severity="note")
    if number == _KILL:
        message = f"{ended}: it was killed, as Linux and schedulers do to a job that takes too much memory or time."
        fix = "Look for the kill in the kernel's or the scheduler's log."
        return Fail(
            message, {}, fix, severity="warning", cause="system-limit", candidates=("system-limit", "application")
        )
    if number or watched.status >= _NTSTATUS_ERROR:
        fix = "Run doctor --deep, to tell the environment from the program."
        candidates = ("application", "library-shadowed", "package-mismatch")
        return Fail(f"{ended}: it crashed without saying why.", {}, fix, severity="warning", candidates=candidates)
    message = f"{ended}, and its error output shows no failure of CUDA."
    if watched.seen_whole:
        message = f"{ended}. Nothing in its error output points to CUDA, so it seems to have failed for its own reason."
    fix = "Look at what it printed. If it writes its errors to a file, give that to `gpucompat explain --here`."
    return Fail(message, {}, fix, severity=error_unless(not watched.seen_whole))
