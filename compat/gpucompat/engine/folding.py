"""Orders failures by what a log shows, and folds what follows from one fault under it."""

from gpucompat.model.consumer import CUDA_ITSELF
from gpucompat.model.result import CAUSES
from gpucompat.rules.base import Fail, Tag, lowered_if
from gpucompat.rules.case import Case
from gpucompat.rules.catalogue import RULES
from gpucompat.rules.logs.failure import failure_in_log
from gpucompat.rules.run import Failure


def leading_first(case: Case, failures: list[Failure]) -> list[Failure]:
    """The machine's failures stay ahead of all packages'."""
    of_consumers = (index for index, failure in enumerate(failures) if case.snapshot.consumer(failure.subject))
    start = next(of_consumers, len(failures))
    return failures[:start] + sorted(failures[start:], key=lambda failure: not failure.fail.leads)


def in_light_of_log(case: Case, failures: list[Failure]) -> list[Failure]:
    """What actually failed comes first."""
    log = next((failure for failure in failures if Tag.LOG in failure.rule.tags), None)
    if log is None:
        return failures
    rest = [failure for failure in failures if failure is not log]
    confirmed = next((failure for failure in rest if failure.name == log.fail.confirms), None)
    if confirmed:
        rest.remove(confirmed)
        fail = confirmed.fail._replace(severity="error", quote=log.fail.quote, advice=log.fail.advice)
        log = confirmed._replace(fail=fail)
    if case.knowledge.may_mix_machines:
        # Facts that the log does not bear out may be of another machine.
        log_is_sure = log.severity == "error"
        return [log, *(one.with_severity(lowered_if(log_is_sure, one.severity)) for one in rest)]
    if confirmed:
        return [log, *rest]
    # The machine's own facts are surer than a reading of its log.
    errors = [one for one in rest if one.severity == "error"]
    return [*errors, log, *(one for one in rest if one.severity != "error")]


def with_reported(case: Case, failures: list[Failure]) -> list[Failure]:
    """A pasted diagnosis saw the machine itself, so it stands before what the rest of the text suggests."""
    reported = []
    for one in case.snapshot.reported:
        if one.cause not in CAUSES:
            continue
        fail = Fail(
            message=f"The pasted diagnosis says that {CAUSES[one.cause]}."
            if not one.candidates
            else "The pasted diagnosis names no single cause.",
            evidence={},
            # Its commands are not repeated, since anybody may have written them.
            fix="Run doctor on that machine, and follow its fix. `gpucompat report` gives all the facts.",
            severity=one.severity,
            cause=one.cause,
            quote=one.message,
            candidates=tuple(cause for cause in one.candidates if cause in CAUSES),
            commands=("gpucompat doctor",),
        )
        reported.append(Failure(RULES.get(one.rule, failure_in_log), "the pasted diagnosis", fail))
    causes = {failure.cause for failure in reported}
    return reported + [failure for failure in failures if failure.cause not in causes]


def _follows_from(case: Case, child: Failure, parent: Failure) -> bool:
    # A failure is never hidden under a milder one.
    if parent.mildness > child.mildness:
        return False
    consumer = case.snapshot.consumer(child.subject)
    of_its_framework = consumer is not None and parent.subject == consumer.framework
    of_the_machine = case.snapshot.consumer(parent.subject) is None and Tag.OF_USERS_INPUT not in parent.rule.tags
    related = parent.subject == child.subject or of_its_framework or of_the_machine
    if Tag.CONSEQUENCE in child.rule.tags:
        # The trials of CUDA itself use the libraries that a program loads, so any program's fault can break them.
        # So can it break the user's command.
        return related or child.subject == CUDA_ITSELF or Tag.OF_USERS_INPUT in child.rule.tags
    if Tag.EXPLAINS_ITS_SUBJECT in parent.rule.tags and child.rule is not parent.rule:
        links_it = consumer is not None and parent.subject in consumer.links
        return parent.subject == child.subject or of_its_framework or links_it
    if child.rule is parent.rule:
        same_fault = child.fail.key != "" and child.fail.key == parent.fail.key
        harmless_echo = child.severity == "note" and parent.severity != "note"
        if same_fault or harmless_echo:
            return True
    if related and parent.rule.id in child.rule.caused_by:
        return True
    # What keeps a framework or a linked package from running keeps this one from running too.
    of_a_link = consumer is not None and parent.subject in consumer.links
    return (of_its_framework or of_a_link) and parent.cause == child.cause


def _may_follow_its_own_rule(case: Case, child: Failure) -> bool:
    """False where `_follows_from` is sure to be, for each parent of the child's rule."""
    if child.fail.key or child.severity == "note" or case.snapshot.consumer(child.subject):
        return True
    return Tag.CONSEQUENCE in child.rule.tags or child.rule.id in child.rule.caused_by


def fold(case: Case, failures: list[Failure]) -> list[Failure]:
    """One fault, one headline. Errors come first, and failures of one severity keep their order."""
    failures = sorted(failures, key=lambda failure: failure.mildness)
    parents: dict[int, int] = {}

    def headline_of(index: int) -> int:
        while index in parents:
            index = parents[index]
        return index

    # A policy may have thousands of unmet requirements, and comparing each with each would take minutes.
    everything = range(len(failures))
    of_other_rules = {
        rule: [index for index in everything if failures[index].rule.id != rule]
        for rule in {failure.rule.id for failure in failures}
    }
    # From the last to the first, so that of two that follow from each other the earlier one is the headline.
    for index in reversed(everything):
        child = failures[index]
        for other in everything if _may_follow_its_own_rule(case, child) else of_other_rules[child.rule.id]:
            if headline_of(other) != index and _follows_from(case, child, failures[other]):
                parents[index] = other
                break
    folded: dict[int, list[Failure]] = {index: [] for index in everything if index not in parents}
    for index in sorted(parents):
        folded[headline_of(index)].append(failures[index])
    return [failures[index]._replace(folded=tuple(children)) for index, children in folded.items()]
