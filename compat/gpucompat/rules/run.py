"""Runs every rule on a case."""

from collections.abc import Iterable

from gpucompat.model.consumer import Consumer
from gpucompat.model.errors import InputError, our_bug
from gpucompat.model.facts import Known, NotApplicable, Undecidable
from gpucompat.model.record import NamedTuple
from gpucompat.model.result import SEVERITIES, Severity, Undecided
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Fail, Outcome, Rule, Tag, lowered_if
from gpucompat.rules.case import Case
from gpucompat.rules.catalogue import RULES

# A failure's rule and subject.
FailureName = tuple[str, str]


class Failure(NamedTuple):
    rule: Rule
    subject: str
    fail: Fail
    folded: tuple["Failure", ...] = ()

    @property
    def cause(self) -> str:
        return self.fail.cause or self.rule.cause

    @property
    def name(self) -> FailureName:
        return self.rule.id, self.subject

    @property
    def severity(self) -> Severity:
        return self.fail.severity

    @property
    def mildness(self) -> int:
        """Errors sort first by this."""
        return SEVERITIES.index(self.fail.severity)

    def with_severity(self, severity: Severity) -> "Failure":
        return self._replace(fail=self.fail._replace(severity=severity))


class Judgement(NamedTuple):
    failures: list[Failure]  # unfolded
    undecided: list[Undecided]
    bugs: list[str]

    def errors(self) -> set[FailureName]:
        return {failure.name for failure in self.failures if failure.severity == "error"}

    def failure(self, name: FailureName) -> Failure | None:
        return next((failure for failure in self.failures if failure.name == name), None)


def judge(case: Case, rules: Iterable[Rule] | None = None) -> Judgement:
    """A bug in one rule is recorded as ours, and the others still run."""
    found = Judgement(failures=[], undecided=[], bugs=[])
    for rule in RULES.values() if rules is None else rules:
        try:
            for subject, item in rule.each(case):
                _record(found, case, rule, (subject, item))
        except InputError:
            raise
        except Exception as error:
            found.bugs.append(f"the rule {rule.id}: {our_bug(error)}")
    return found


def _record(found: Judgement, case: Case, rule: Rule, named: tuple[str, object]) -> None:
    subject, item = named
    try:
        verdict = rule.judge(item, case)
    except NotApplicable:
        return
    except Undecidable as doubt:
        asked = _is_asked(case, rule, subject)
        # Partial knowledge leaves out most facts, and listing them all would bury the rest.
        goes_without_saying = case.knowledge.is_partial and doubt.never_collected
        # Nor is a doubt worth a line about a package that only came with another.
        unwanted = isinstance(item, Consumer) and case.demand(item).level in ("likely", "optional")
        if asked or not (goes_without_saying or unwanted):
            found.undecided.append(Undecided(rule.id, subject, doubt.why, asked))
        return
    if isinstance(verdict, Fail):
        on_weak_facts = any(isinstance(fact, Known) and fact.weak for fact in verdict.evidence.values())
        harmless = isinstance(item, Consumer) and case.can_do_without(item)
        verdict = verdict._replace(severity=lowered_if(on_weak_facts or harmless, verdict.severity))
        if isinstance(item, Consumer) and Tag.WEIGHS_DEMAND not in rule.tags and case.gpu_is_optional(item):
            verdict = _for_optional_use(case, rule, item, verdict)
        found.failures.append(Failure(rule, subject, verdict))
    case.earlier.append(Outcome(rule, subject, verdict))


def _for_optional_use(case: Case, rule: Rule, consumer: Consumer, fail: Fail) -> Fail:
    """No error, and the message says whom it hits."""
    demand = case.demand(consumer)
    use = case.descriptor(consumer).advice.gpu_use or f"code that uses {consumer.name} on the GPU"
    came_with = f"It came with {listing(demand.required_by, 3)}." if demand.level != "asked" else ""
    message = sentences(fail.message, came_with, f"This affects only {use}.")
    # Large packages bring helpers for every GPU and CUDA, and call those that fit. A broken file is more of a surprise.
    is_routine = demand.level not in ("asked", "likely") and (Tag.FIT in rule.tags or fail.severity != "error")
    return fail._replace(message=message, severity="note" if is_routine else lowered_if(True, fail.severity))


def _is_asked(case: Case, rule: Rule, subject: str) -> bool:
    """Whether the user's question has no answer until this rule has one."""
    if Tag.ASKED in rule.tags:
        return True
    consumer = case.snapshot.consumer(subject)
    if consumer and (case.weight(consumer) != "error" or case.gpu_is_optional(consumer)):
        return False
    if Tag.ASKED_BY_DRIVER in rule.tags and case.policy.driver:
        return True
    return Tag.ASKED_BY_GPU in rule.tags and bool(case.policy.gpus)
