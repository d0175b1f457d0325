"""What a log shows, weighed against the facts; and the faults that specific releases are known for."""

from gpucompat.matrix.rows import Fault, SymptomKind
from gpucompat.model.consumer import Symptom
from gpucompat.model.facts import NotApplicable
from gpucompat.model.requirement import Requirement
from gpucompat.model.result import CAUSES
from gpucompat.rules import versions
from gpucompat.rules.base import Case, Evidence, Fail, Outcome, Pass, Verdict, listing, rule

_CLEARED_BY_A_WORKING_DRIVER = ("driver-missing", "driver-stub", "driver-mismatch", "gpu-not-visible", "forward-compat")
_BLAMES_THE_SETUP_WITHOUT_SAYING_WHY = 3  # a rank: no GPU is seen, or an empty program does not compile


@rule("known-fault", "known-bug", lambda case: [(row.id, row) for row in case.matrices.faults])
def known_fault(fault: Fault, case: Case) -> Verdict:
    """These releases have a documented fault. `gpucompat matrix show fault` lists them."""
    shown = next((symptom for symptom in case.snapshot.symptoms if symptom.id == fault.symptom), None)
    evidence: Evidence = {}
    for requirement in map(Requirement.parse, fault.affects):
        holds, fact = versions.test(case, requirement)
        named = any(requirement.name == one.package for one in case.snapshot.consumers)
        # A log that shows the fault makes up for a version that it does not give.
        if (holds is False and (fact.get() or not shown)) or (holds is None and not (shown or named)):
            raise NotApplicable
        evidence |= {requirement.name: fact} if holds and not shown else {}
    evidence["source"] = str(fault.cite)
    certain = shown or (fault.certain and not fault.cite.weak)
    return Fail(
        fault.message, evidence, fault.fix, (), "error" if certain else "warning", quote=shown.line if shown else ""
    )


def _decisive(case: Case) -> tuple[Symptom, SymptomKind]:
    """The first symptom; or a later one that settles what the first leaves open."""
    known = [
        (one, case.matrices.symptoms[one.id]) for one in case.snapshot.symptoms if one.id in case.matrices.symptoms
    ]
    if not known:
        raise NotApplicable
    first = known[0][1]
    settling = (pair for pair in known if pair[1].cause in (first.cause, *first.candidates) and pair[1].cause)
    return known[0] if first.cause or first.refines else next(settling, known[0])


def _borne_out(case: Case, kind: SymptomKind) -> Outcome | None:
    """An earlier failure that explains this symptom. A vague symptom does not turn a mere warning into the cause."""
    specific = kind.rank <= 0 or kind.rank == _BLAMES_THE_SETUP_WITHOUT_SAYING_WHY
    found: list[tuple[bool, bool, int, Outcome]] = []
    for outcome in case.earlier:
        if isinstance(verdict := outcome.verdict, Fail):
            cause = verdict.cause or outcome.rule.cause
            proven = verdict.severity == "error" and cause in (kind.cause, *kind.candidates)
            likely = (
                specific
                and verdict.severity == "warning"
                and cause in ([kind.cause] if kind.cause else kind.candidates)
            )
            if proven or likely or (cause == "known-bug" and verdict.quote):
                found.append((not proven, cause != kind.cause, len(found), outcome))
    return min(found)[-1] if found else None


def _refuted(case: Case, rule_id: str) -> bool:
    verdicts = [outcome.verdict for outcome in case.earlier if outcome.rule.id == rule_id]
    programs = {program.name for program in case.programs} | {"driver"}
    judged = any(outcome.rule.id == rule_id and outcome.subject in programs for outcome in case.earlier)
    return judged and all(isinstance(verdict, Pass) for verdict in verdicts)


@rule("failure-in-log", "application", lambda case: [("log", case.snapshot.symptoms)] if case.snapshot.symptoms else [])
def failure_in_log(symptoms: tuple[Symptom, ...], case: Case) -> Verdict:
    """A line of the log shows a failure. Its cause is that line's, from `gpucompat matrix show symptom`.

    If the line can't settle it and the facts don't either, this is a warning that lists the candidates.
    """
    symptom, kind = _decisive(case)
    message = kind.message.replace("{about}", symptom.about)
    if earlier := _borne_out(case, kind):
        return Fail(message, {}, kind.next, quote=symptom.line, confirms=(earlier.rule.id, earlier.subject))
    if kind.cause and not (kind.refuted_by and _refuted(case, kind.refuted_by)):
        return Fail(
            message, {"source": str(kind.cite)}, kind.next, cause=kind.cause, quote=symptom.line, commands=kind.commands
        )
    cleared = {rule_id for rule_id in ("driver-too-old", "gpu-arch") if _refuted(case, rule_id)}
    cleared |= set(_CLEARED_BY_A_WORKING_DRIVER) if case.driver.works() else set()
    cleared |= {"cpu-only-build"} if case.programs else set()
    cleared |= {"driver-missing"} if case.driver.version.get() else set()
    candidates = tuple(cause for cause in kind.candidates if cause not in cleared) or kind.candidates or (kind.cause,)
    if kind.cause:
        message = f"The log suggests that {CAUSES.get(kind.cause, kind.cause)}, but the versions given rule that out."
    capabilities = [str(capability) for gpu in case.snapshot.all_gpus() if (capability := gpu.capability.get())]
    if candidates[0] == "gpu-arch" and capabilities:
        message += f" The GPU has compute capability {listing(capabilities)}."
    elif (
        not kind.cause
        and _refuted(case, "driver-too-old")
        and all(isinstance(one.verdict, Pass) for one in case.earlier)
    ):
        message += " The versions fit each other, as far as they are known."
    fix = "Run doctor where it fails." if kind.cause else kind.next
    return Fail(
        message,
        {},
        fix,
        (),
        "warning",
        cause=candidates[0],
        quote=symptom.line,
        candidates=candidates,
        commands=kind.commands,
    )
