"""What real work under --deep has shown."""

from gpucompat.matrix.rows import AFTERMATH, SymptomKind
from gpucompat.model.consumer import CUDA_ITSELF, Trial
from gpucompat.model.facts import Undecidable
from gpucompat.model.result import NOT_ENVIRONMENT
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.logs import weighing

_STEPS = {
    "context": "creating a context",
    "kernel": "a small kernel",
    "curand": "cuRAND",
    "cublas": "a cuBLAS multiplication",
    "cudnn": "creating a cuDNN handle",
    "import": "the import",
    "operation": "a matrix multiplication",
}
_BAD_ENDINGS = {"failed": "fails", "wrong": "gives a wrong result", "crashed": "crashes", "hung": "hangs"}
_LONGEST_REASON = 200
_LONGEST_QUOTE = 400


def _by_subject(case: Case) -> list[tuple[str, list[Trial]]]:
    found: dict[str, list[Trial]] = {}
    for trial in case.snapshot.trials:
        found.setdefault(trial.subject, []).append(trial)
    return list(found.items())


def _told(trial: Trial) -> str:
    return f"{_STEPS.get(trial.step, trial.step)} {_BAD_ENDINGS[trial.outcome]}"


def _points_at_the_card(trial: Trial, trials: list[Trial]) -> bool:
    if trial.gpu is None or trial.outcome not in _BAD_ENDINGS:
        return False
    same_work = [other for other in trials if (other.step, other.gpu_name) == (trial.step, trial.gpu_name)]
    on_other_cards = [other for other in same_work if other.gpu != trial.gpu]
    if on_other_cards:
        return any(other.outcome == "ok" for other in on_other_cards)
    # Our own kernel is so simple that no software can make its result wrong.
    return trial.outcome == "wrong" and trial.step == "kernel"


@rule("card-fails", "hardware", _by_subject, question="whether every GPU computes correctly")
def card_fails(trials: list[Trial], case: Case) -> Verdict:
    """Under --deep, one GPU fails work that others of the same model pass, or the only GPU computes a wrong result."""
    bad = [trial for trial in trials if _points_at_the_card(trial, trials)]
    if not bad:
        return Pass()
    first, cards = bad[0], listing(f"GPU {trial.gpu}" for trial in bad)
    passing = "" if all(trial.gpu == first.gpu for trial in trials) else ", while the same model beside it passes"
    message = f"On {cards} ({first.gpu_name}, in CUDA's order), {_told(first)}{passing}. That points at the card."
    evidence: Evidence = {f"GPU {trial.gpu}, {trial.step}": trial.detail or trial.outcome for trial in bad}
    return Fail(message, evidence, "Reset or reseat it, and check its power; if it stays, have it replaced.", key=cards)


def _cause_of(trial: Trial, kinds: list[SymptomKind]) -> str:
    """Gives "" where the rule's own cause holds."""
    for kind in kinds:
        if kind.rank >= AFTERMATH:
            continue
        for cause in filter(None, (kind.cause, *kind.candidates)):
            # Our own small program has no bug and needs little memory, and the card is blamed only outright.
            if cause not in NOT_ENVIRONMENT or cause == kinds[0].cause == "hardware":
                return cause
    # A crash in an import is no fault of the driver.
    return "package-mismatch" if trial.step == "import" else ""


def _need_all_run(trials: list[Trial]) -> None:
    for trial in trials:
        reason = trial.detail.partition("\n")[0][:_LONGEST_REASON]
        if trial.outcome == "busy":
            raise Undecidable(f"GPU {trial.gpu} is busy or full: {reason}")
        if trial.outcome == "skipped":
            raise Undecidable(reason)


@rule("work-fails", "driver-state", _by_subject, tags=[Tag.CONSEQUENCE], question="whether {} can run work on the GPU")
def work_fails(trials: list[Trial], case: Case) -> Verdict:
    """Under --deep, an import or a test computation fails, crashes or hangs.

    The error message decides which cause is reported. A GPU whose memory another job has filled does not count as
    failing.
    """
    failed = [trial for trial in trials if trial.outcome in _BAD_ENDINGS and not _points_at_the_card(trial, trials)]
    if not failed:
        _need_all_run(trials)
        return Pass()
    from gpucompat.formats.paste import in_short_lines
    from gpucompat.matrix.logs.recognise import Log

    bad = failed[0]
    shown = case.of(case.snapshot._replace(symptoms=Log(in_short_lines(bad.detail), case.matrices).symptoms()))
    kinds = [reading.kind for reading in weighing.ranked(weighing.readings(shown))]
    cause = _cause_of(bad, kinds)
    message = _told(bad) if bad.gpu is None else f"{_told(bad)} on GPU {bad.gpu}"
    if bad.subject != CUDA_ITSELF:
        message = f"In {bad.subject}, {message}"
    fix = "Run it by hand to see the whole error, and give that to `gpucompat explain`."
    if kinds and kinds[0].cause == cause:
        fix = kinds[0].next
    quote = " ".join(bad.detail.split())[:_LONGEST_QUOTE]
    return Fail(f"{message[0].upper()}{message[1:]}.", {}, fix, cause=cause, quote=quote)
