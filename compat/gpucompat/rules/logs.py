"""What a log shows, weighed against the facts; and the faults that specific releases are known for."""

from typing import NamedTuple

from gpucompat.matrix.rows import BLAMES_THE_SETUP_WITHOUT_SAYING_WHY, Fault, SymptomKind
from gpucompat.model.consumer import Symptom
from gpucompat.model.facts import NotApplicable
from gpucompat.model.requirement import Requirement
from gpucompat.model.result import CAUSES
from gpucompat.model.words import listing
from gpucompat.rules import versions
from gpucompat.rules.base import Evidence, Fail, Outcome, Pass, Tag, Verdict, error_unless, rule
from gpucompat.rules.case import Case

_CLEARED_BY_A_WORKING_DRIVER = ("driver-missing", "driver-stub", "driver-mismatch", "gpu-not-visible", "forward-compat")


class _Line(NamedTuple):
    symptom: Symptom
    kind: SymptomKind


def _faults(case: Case) -> list[tuple[str, Fault]]:
    return [(row.id, row) for row in case.matrices.faults]


def _may_apply(case: Case, requirement: Requirement, answer: versions.Comparison, shown: bool) -> bool:
    if answer.holds:
        return True
    if answer.holds is False and answer.fact.get():
        return False
    # A log that shows the fault makes up for a version that it does not give.
    if shown:
        return True
    is_here = any(requirement.name == one.package for one in case.snapshot.consumers)
    return answer.holds is None and is_here


@rule("known-fault", "known-bug", _faults)
def known_fault(fault: Fault, case: Case) -> Verdict:
    """These releases have a documented fault. `gpucompat matrix show fault` lists them."""
    shown = next((symptom for symptom in case.snapshot.symptoms if symptom.id == fault.symptom), None)
    evidence: Evidence = {}
    for requirement in map(Requirement.parse, fault.affects):
        answer = versions.compare(case, requirement)
        if not _may_apply(case, requirement, answer, shown is not None):
            raise NotApplicable
        # Once the log has shown it, a weak version must not lower the finding.
        if answer.holds and not shown:
            evidence[requirement.name] = answer.fact
    evidence["source"] = str(fault.cite)
    if shown:
        return Fail(fault.message, evidence, fault.fix, quote=shown.line)
    return Fail(fault.message, evidence, fault.fix, severity=error_unless(fault.cite.weak or not fault.certain))


def _decisive(case: Case) -> _Line:
    """The first symptom; or a later one that settles what the first leaves open."""
    kinds = case.matrices.symptoms
    lines = [_Line(symptom, kinds[symptom.id]) for symptom in case.snapshot.symptoms if symptom.id in kinds]
    if not lines:
        raise NotApplicable
    first = lines[0]
    if first.kind.cause or first.kind.refines:
        return first
    return next((line for line in lines if line.kind.cause in first.kind.candidates), first)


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
    return remaining or kind.candidates or (kind.cause,)


def _the_log(case: Case) -> list[tuple[str, tuple[Symptom, ...]]]:
    return [("log", case.snapshot.symptoms)] if case.snapshot.symptoms else []


@rule("failure-in-log", "application", _the_log, tags=[Tag.LOG, Tag.OF_USERS_INPUT])
def failure_in_log(symptoms: tuple[Symptom, ...], case: Case) -> Verdict:
    """A line of the log shows a failure. Its cause is that line's, from `gpucompat matrix show symptom`.

    If the line can't settle it and the facts don't either, this is a warning that lists the candidates.
    """
    symptom, kind = _decisive(case)
    message, fix = kind.message.replace("{about}", symptom.about), kind.next
    if earlier := _borne_out(case, kind):
        return Fail(message, {}, fix, quote=symptom.line, confirms=(earlier.rule.id, earlier.subject))
    if kind.cause and not _refuted(case, kind.refuted_by):
        evidence: Evidence = {"source": str(kind.cite)}
        return Fail(message, evidence, fix, cause=kind.cause, quote=symptom.line, commands=kind.commands)
    if kind.cause:
        message = f"The log suggests that {CAUSES.get(kind.cause, kind.cause)}, but the versions given rule that out."
        fix = "Run doctor where it fails."
    candidates, capabilities = _remaining_candidates(case, kind), case.snapshot.capabilities()
    nothing_failed = all(isinstance(outcome.verdict, Pass) for outcome in case.earlier)
    if candidates[0] == "gpu-arch" and capabilities:
        message += f" The GPU has compute capability {listing(map(str, capabilities))}."
    elif not kind.cause and nothing_failed and _refuted(case, "driver-too-old"):
        message += " The versions fit each other, as far as they are known."
    return Fail(
        message=message,
        evidence={},
        fix=fix,
        severity="warning",
        cause=candidates[0],
        quote=symptom.line,
        candidates=candidates,
        commands=kind.commands,
    )
