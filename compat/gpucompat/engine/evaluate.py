"""A snapshot and a policy in, a result out."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from gpucompat.engine import summary, targets
from gpucompat.engine.folding import fold, in_light_of_log, leading_first, with_reported
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.errors import InputError, did_you_mean, our_bug
from gpucompat.model.facts import Unknown
from gpucompat.model.policy import Policy
from gpucompat.model.project import Location
from gpucompat.model.requirement import Requirement
from gpucompat.model.result import (
    CAUSES,
    NOT_ENVIRONMENT,
    NOTHING_TO_CHECK,
    SUMMARY_KEYS,
    Conclusion,
    Finding,
    Fix,
    Needs,
    Result,
    Undecided,
)
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.symptom import HARMLESS
from gpucompat.model.version import Version
from gpucompat.rules import versions
from gpucompat.rules.base import Tag
from gpucompat.rules.case import Case
from gpucompat.rules.catalogue import RULES
from gpucompat.rules.run import Failure, FailureName, Judgement, judge

if TYPE_CHECKING:
    from gpucompat.fixes.plan import Rehearsals

T = TypeVar("T")


def check_policy(policy: Policy, matrices: Matrices) -> None:
    """Raises InputError, before any slow probing."""
    names = {*RULES, *CAUSES}
    for name in policy.ignore:
        if name not in names:
            raise InputError(f"--ignore {name}: there is no such rule{did_you_mean(name, names)}")
    for name in policy.packages:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
            raise InputError(f"--package {name[:80]!r} is not the name of a package; for a version, use --require")
    if policy.driver is not None:
        targets.driver_version(policy.driver)
    targets.gpus_named(policy.gpus, matrices)
    for requirement in map(Requirement.parse, policy.require):
        if versions.nvidia_versions(Case(Snapshot(), matrices, policy), requirement.name) is not None:
            # Each clause raises if it is no comparison with plain numbers.
            for clause in requirement.specifier.split(","):
                Requirement(requirement.name, clause).admits(Version("0.0.0.0"))
        elif requirement.admits_release("0") is None:
            raise InputError(f'--require {requirement}: this is not a version specifier such as ">=2.4,<3"')


def _finding(failure: Failure, fix: Fix | None = None) -> Finding:
    fail = failure.fail
    return Finding(
        id=failure.rule.id,
        cause=failure.cause,
        severity=fail.severity,
        subject=failure.subject,
        message=fail.message,
        evidence=tuple(f"{label}: {fact}" for label, fact in fail.evidence.items()),
        fix=fix or Fix(fail.fix, fail.commands),
        folded=tuple(f"{other.rule.id}: {other.fail.message}" for other in failure.folded),
        quote=fail.quote,
        candidates=fail.candidates,
    )


def _located(finding: Finding, case: Case) -> Finding:
    prediction = case.snapshot.prediction
    if prediction is None:
        return finding
    return finding._replace(location=prediction.locations.get(finding.subject, Location(prediction.file)))


def _no_versions() -> dict[str, Any]:
    return {**dict.fromkeys(SUMMARY_KEYS), "gpus": []}


def _verdict(result: Result, policy: Policy) -> Conclusion:
    findings, snapshot = result.findings, result.snapshot
    causes = [finding.cause for finding in findings if finding.severity == "error"]
    if any(cause not in NOT_ENVIRONMENT for cause in causes):
        return "environment"
    if causes:
        return "not-environment"
    if result.bugs or any(finding.candidates for finding in findings):
        return "unknown"
    if any(item.asked and (policy.gate or item.id == "unread") for item in result.undecided):
        return "unknown"
    shows_noise = any(symptom.id == HARMLESS for symptom in snapshot.symptoms)
    told_nothing = not any(result.summary.values()) and not snapshot.consumers and not shows_noise
    return "unknown" if snapshot.knowledge.is_partial and told_nothing else "ok"


def _why_cuda_does_not_apply(case: Case) -> str | None:
    if case.driver.assumed or case.knowledge.is_partial:
        return None
    if case.os == "macos":
        return "CUDA does not apply here: NVIDIA has no driver for macOS."
    kinds = {device.kind for device in case.host.pci.otherwise(())}
    if kinds == {"amd"} and not case.driver.libcuda.get() and not case.gpu_container():
        return "CUDA does not apply here: this machine has only AMD GPUs."
    return None


def _is_ignored(failure: Failure, policy: Policy) -> bool:
    return failure.rule.id in policy.ignore or failure.cause in policy.ignore


def _verdict_may_rest_on(name: str, case: Case) -> bool:
    snapshot = case.snapshot
    bearing = snapshot.bearings.get(name)
    if case.knowledge.is_partial:
        return bearing == "verdict"
    if bearing == "search":
        return snapshot.building or not summary.has_programs(case)
    if bearing is None:
        # A snapshot of format 1 gives no bearings.
        return case.policy.gate and isinstance(snapshot.python, Unknown)
    return bearing == "verdict"


def _unread(case: Case) -> list[Undecided]:
    snapshot = case.snapshot
    found = [Undecided("unread", name, why, _verdict_may_rest_on(name, case)) for name, why in snapshot.unread.items()]
    for consumer in snapshot.consumers:
        if not case.knowledge.is_partial and isinstance(consumer.backend, Unknown):
            found.append(Undecided("unread", consumer.name, consumer.backend.why, asked=True))
    return found


class _OnTargets:
    """One snapshot on each target. A fix must fit them all, so each target's result asks about the others."""

    def __init__(self, snapshot: Snapshot, matrices: Matrices, policies: Mapping[str, Policy]) -> None:
        self._snapshot = snapshot
        self._matrices = matrices
        self._policies = policies
        self._judged: dict[str, tuple[Case, Judgement]] = {}
        self._needs: dict[str | None, Needs] = {}

    def judged(self, target: str) -> tuple[Case, Judgement]:
        if target not in self._judged:
            policy = self._policies[target]
            case = Case(targets.apply(self._snapshot, policy, self._matrices), self._matrices, policy)
            self._judged[target] = case, judge(case)
        return self._judged[target]

    def beside(self, target: str) -> dict[str, tuple[Case, Judgement]]:
        return {name: self.judged(name) for name in self._policies if name != target}

    def needs(self, case: Case) -> Needs:
        """What an environment asks of a machine depends on the kind of machine, and not on its driver or GPUs."""
        if case.variant not in self._needs:
            self._needs[case.variant] = summary.needs(case)
        return self._needs[case.variant]

    @cached_property
    def rehearsals(self) -> "Rehearsals":
        from gpucompat.fixes.plan import Rehearsals

        return Rehearsals()


def _fixes(on_targets: _OnTargets, target: str, headlines: list[Failure]) -> dict[FailureName, Fix]:
    case, judgement = on_targets.judged(target)
    # A healthy environment is spared importing the fixes.
    fixes: dict[FailureName, Fix] = {}
    if case.snapshot.prediction:
        if any(failure.severity == "error" for failure in headlines):
            from gpucompat.fixes.stack_advice import for_project

            fixes = for_project([case, *(other for other, _ in on_targets.beside(target).values())], headlines)
    elif any(failure.fail.remedies and failure.severity != "note" for failure in headlines):
        from gpucompat.fixes.plan import plan

        planned = plan(case, headlines, judgement, on_targets.beside(target), on_targets.rehearsals)
        fixes = {one.failure.name: one.fix for one in planned}
    for failure in headlines:
        # A fix that was proven on the facts needs no general advice beside it.
        if failure.fail.advice and failure.name not in fixes:
            from gpucompat.fixes import advice

            general = Fix(failure.fail.fix, failure.fail.commands)
            fixes[failure.name] = advice.added_to(general, failure.fail.advice, case)
    return fixes


def evaluate(snapshot: Snapshot, matrices: Matrices, policy: Policy, target: str = "") -> Result:
    check_policy(policy, matrices)
    policies = {other.name: policy.for_target(other) for other in policy.beside} | {target: policy}
    return _result(_OnTargets(snapshot, matrices, policies), target)


def evaluate_each(snapshot: Snapshot, matrices: Matrices, policies: Mapping[str, Policy]) -> list[Result]:
    """A result for each target. The policies differ only in their target, and have passed `check_policy`."""
    on_targets = _OnTargets(snapshot, matrices, policies)
    return [_result(on_targets, target) for target in policies]


def _result(on_targets: _OnTargets, target: str) -> Result:
    case, judgement = on_targets.judged(target)
    matrices, policy = case.matrices, case.policy
    bugs = [f"{name}: {bug}" for name, bug in case.snapshot.bugs.items()] + judgement.bugs

    def guarded(name: str, work: Callable[[], T], fallback: T) -> T:
        """A bug of ours in one part is recorded, and the findings still stand."""
        try:
            return work()
        except InputError:
            raise
        except Exception as error:
            bugs.append(f"{name}: {our_bug(error)}")
            return fallback

    failures = with_reported(case, in_light_of_log(case, leading_first(case, judgement.failures)))
    undecided = [item for item in judgement.undecided if item.id not in policy.ignore]
    moot = _why_cuda_does_not_apply(case)
    if moot:
        failures = [failure for failure in failures if Tag.OF_USERS_INPUT in failure.rule.tags]
        undecided = []
    # What is ignored goes before folding, so that it takes no other failure with it.
    headlines = fold(case, [failure for failure in failures if not _is_ignored(failure, policy)])
    fixes: dict[FailureName, Fix] = guarded("the fixes", lambda: _fixes(on_targets, target, headlines), {})
    findings = tuple(_located(_finding(failure, fixes.get(failure.name)), case) for failure in headlines)
    versions_seen = guarded("the summary", lambda: summary.summarise(case), _no_versions())
    if moot:
        remarks = summary.Remarks(cautions=(moot,))
    else:
        remarks = guarded("the remarks", lambda: summary.remarks(case, failures), summary.Remarks())
    nothing_to_check = summary.nothing_to_check(case)
    undecided += _unread(case)
    if policy.gate and nothing_to_check:
        undecided.append(Undecided(NOTHING_TO_CHECK, "this environment", "nothing here uses CUDA", asked=True))
    result = Result(
        verdict="unknown",
        summary=versions_seen,
        findings=findings,
        undecided=tuple(undecided),
        ignored=tuple(_finding(failure) for failure in failures if _is_ignored(failure, policy)),
        remarks=(*remarks.reassurances, *remarks.cautions),
        reassurances=remarks.reassurances,
        needs=guarded("the needs", lambda: on_targets.needs(case), Needs()),
        matrices=tuple(matrices.store.origins),
        tables_are_shipped=matrices.store.is_as_shipped,
        nothing_to_check=nothing_to_check,
        applies=not moot,
        bugs=tuple(bugs),
        target=target,
        foremost=guarded("the packages", lambda: summary.foremost(case), ()),
        snapshot=case.snapshot,
    )
    return result._replace(verdict=_verdict(result, policy))


def of_lost_subject(subject: str, reason: str) -> Result:
    """For a subject among many that can't be read. It must not hide what was found in the others."""
    lost = Undecided("unread", subject, reason, asked=True)
    return Result(
        verdict="unknown", summary=_no_versions(), findings=(), undecided=(lost,), snapshot=Snapshot(), subject=subject
    )
