"""The faults that specific releases are known for."""

from gpucompat.matrix.rows import Fault
from gpucompat.model.facts import NotApplicable
from gpucompat.model.requirement import Requirement
from gpucompat.rules import versions
from gpucompat.rules.base import Evidence, Fail, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.logs import weighing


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


@rule("known-fault", "known-bug", _faults, question="whether the known fault {} applies")
def known_fault(fault: Fault, case: Case) -> Verdict:
    """These releases have a documented fault. `gpucompat matrix show fault` lists them."""
    lines = weighing.readings(case) if case.snapshot.symptoms else []
    shown = next((line.symptom for line in lines if line.kind.id == fault.symptom and line.kind.cause), None)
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
