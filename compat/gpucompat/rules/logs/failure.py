"""The failure that a log shows: its message proposes causes, and the other rules' outcomes confirm or refute them."""

from gpucompat.matrix.rows import BLAMES_THE_SETUP_WITHOUT_SAYING_WHY, COMPLAINT, SymptomKind
from gpucompat.model.facts import NotApplicable
from gpucompat.model.remedies import Advice
from gpucompat.model.result import CAUSES
from gpucompat.model.symptom import Symptom
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Outcome, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.logs import weighing

_CLEARED_BY_A_WORKING_DRIVER = ("driver-missing", "driver-stub", "driver-mismatch", "gpu-not-visible", "forward-compat")


def _explains(fail: Fail, cause: str, kind: SymptomKind) -> bool:
    if cause == "known-bug" and fail.quote:
        return True
    if fail.severity == "error":
        return cause in (kind.cause, *kind.candidates)
    # A vague symptom does not turn a mere warning into the cause.
    specific = kind.rank <= 0 or kind.rank == BLAMES_THE_SETUP_WITHOUT_SAYING_WHY
    likeliest = (kind.cause,) if kind.cause else kind.candidates
    return specific and fail.severity == "warning" and cause in likeliest


def _borne_out(case: Case, kind: SymptomKind) -> Outcome | None:
    """The earlier failure that best explains this symptom: a proven one, then one of its own cause, then the first."""
    best, best_standing = None, None
    for outcome in case.earlier:
        fail = outcome.verdict
        if not isinstance(fail, Fail):
            continue
        cause = fail.cause or outcome.rule.cause
        proven = fail.severity == "error" and cause in (kind.cause, *kind.candidates)
        standing = (proven, cause == kind.cause)
        if _explains(fail, cause, kind) and (best_standing is None or standing > best_standing):
            best, best_standing = outcome, standing
    return best


def _refuted(case: Case, rule_id: str) -> bool:
    """Whether that rule was decided for a program or the driver, and failed for nothing."""
    outcomes = [outcome for outcome in case.earlier if outcome.rule.id == rule_id]
    telling = {program.name for program in case.programs} | {"driver"}
    decided = any(outcome.subject in telling for outcome in outcomes)
    return decided and all(isinstance(outcome.verdict, Pass) for outcome in outcomes)


def _remaining_candidates(case: Case, kind: SymptomKind) -> tuple[str, ...]:
    """Those that the facts leave open. If they rule out all, one of the facts may be wrong, so all remain."""
    cleared = {cause for cause in ("driver-too-old", "gpu-arch") if _refuted(case, cause)}
    if case.driver.works():
        cleared.update(_CLEARED_BY_A_WORKING_DRIVER)
    if case.driver.version.get():
        cleared.add("driver-missing")
    if case.programs:
        cleared.add("cpu-only-build")
    remaining = tuple(cause for cause in kind.candidates if cause not in cleared)
    # A warning is too weak to convict, and still makes its cause the likelier.
    warned = {
        one.verdict.cause or one.rule.cause
        for one in case.earlier
        if isinstance(one.verdict, Fail) and one.verdict.severity == "warning"
    }
    return tuple(sorted(remaining, key=lambda cause: cause not in warned)) or kind.candidates or (kind.cause,)


def _the_log(case: Case) -> list[tuple[str, tuple[Symptom, ...]]]:
    return [("log", case.snapshot.symptoms)] if case.snapshot.symptoms else []


def _has_an_error(case: Case) -> bool:
    is_reported = any(one.severity == "error" for one in case.snapshot.reported)
    return is_reported or any(isinstance(one.verdict, Fail) and one.verdict.severity == "error" for one in case.earlier)


def _undecided(case: Case, kind: SymptomKind, fail: Fail) -> Fail:
    candidates, capabilities = _remaining_candidates(case, kind), case.snapshot.capabilities()
    nothing_failed = all(isinstance(outcome.verdict, Pass) for outcome in case.earlier)
    message = fail.message
    if candidates[0] == "gpu-arch" and capabilities:
        message += f" The GPU has compute capability {listing(map(str, capabilities))}."
    elif not kind.cause and nothing_failed and _refuted(case, "driver-too-old"):
        message += " The versions fit each other, as far as they are known."
    return fail._replace(message=message, severity="warning", cause=candidates[0], candidates=candidates)


@rule(
    "failure-in-log",
    "application",
    _the_log,
    tags=[Tag.LOG, Tag.OF_USERS_INPUT],
    question="what the log's failure means",
)
def failure_in_log(symptoms: tuple[Symptom, ...], case: Case) -> Verdict:
    """A line of the log shows a failure.

    The line decides which cause is reported; `gpucompat matrix show symptom` lists the kinds of lines. If neither it
    nor the other facts show the cause, this is a warning that lists the possible ones.
    """
    readings = weighing.readings(case)
    if not readings:
        raise NotApplicable
    symptom, kind = weighing.decisive(readings)
    if kind.id == COMPLAINT and _has_an_error(case):
        raise NotApplicable
    fail = Fail(
        message=kind.message.replace("{about}", symptom.about),
        evidence={},
        fix=kind.next,
        quote=symptom.line,
        commands=kind.commands,
        advice=Advice(kind.advice, symptom) if kind.advice else None,
    )
    if earlier := _borne_out(case, kind):
        return fail._replace(confirms=(earlier.rule.id, earlier.subject))
    if not kind.cause:
        return _undecided(case, kind, fail)
    if _refuted(case, kind.refuted_by):
        message = f"The log suggests that {CAUSES.get(kind.cause, kind.cause)}, but the versions given rule that out."
        return _undecided(
            case, kind, fail._replace(message=message, fix="Run `gpucompat doctor` where it fails.", advice=None)
        )
    evidence: Evidence = {"source": str(kind.cite)}
    return fail._replace(evidence=evidence, cause=kind.cause)
