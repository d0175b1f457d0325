"""One consistent plan. Each fix is tried on the snapshot as the fixes before it have left it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import tee
from typing import Any

from gpucompat.fixes import caller, compiling, containers, fresh, installs, machine, packages, settings, tools
from gpucompat.fixes.screening import Screen
from gpucompat.fixes.steps.base import Change, as_shared
from gpucompat.matrix.rows import Build
from gpucompat.model import remedies
from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.model.result import Fix
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Tag
from gpucompat.rules.case import Case
from gpucompat.rules.run import Failure, FailureName, Judgement, judge

MOST_ALTERNATIVES = 2
# Each function gives the ways to carry out one kind of remedy, the best first. `_proof` adds OtherBuild.
_WAYS: dict[type, Callable[[Any, Case], Iterable[Change]]] = {
    remedies.DropEntry: settings.drop_entry,
    remedies.AddEntry: settings.add_entry,
    remedies.Unset: settings.unset,
    remedies.SkipUserSite: settings.skip_user_site,
    remedies.UseCompiler: settings.use_compiler,
    remedies.InstallCompiler: settings.install_compiler,
    remedies.UseToolkit: settings.use_toolkit,
    remedies.Administer: machine.administer,
    remedies.JoinGroup: machine.join_group,
    remedies.UpgradeDriver: machine.upgrade_driver,
    remedies.RepairWheels: installs.repair_wheels,
    remedies.InstallLibraries: installs.install_libraries,
    remedies.MatchFramework: installs.match_framework,
    remedies.UpdateCondaRuntime: installs.update_conda_runtime,
    remedies.OlderNumpy: installs.older_numpy,
    remedies.SupplyLibraries: packages.supply_libraries,
    remedies.NewerRelease: packages.newer_release,
    remedies.HonourPin: packages.honour_pin,
    remedies.SupplyTool: tools.supply_tool,
    remedies.SetTo: compiling.set_to,
    remedies.ConfigureAgain: compiling.configure_again,
    remedies.RegenerateCdi: containers.regenerate_cdi,
    remedies.ConfigureEngine: containers.configure_engine,
}
# These change one machine. Any other remedy changes the environment, which all the targets share.
_OF_ONE_MACHINE = (
    remedies.Administer,
    remedies.JoinGroup,
    remedies.UpgradeDriver,
    remedies.RegenerateCdi,
    remedies.ConfigureEngine,
)


class Standing(NamedTuple):
    """A case, and what the rules find in it."""

    case: Case
    judgement: Judgement


class Planned(NamedTuple):
    failure: Failure
    fix: Fix
    after: Standing


class _Proof(NamedTuple):
    remedy: remedies.Remedy
    change: Change
    after: Standing
    others: dict[str, Standing]  # how the other targets stand afterwards
    unfit: tuple[str, ...]  # those of them that it does not fit


def _misfits(judgement: Judgement) -> set[FailureName]:
    """Errors, and the misfits that only warn because their table is weakly sourced."""
    warnings = [one for one in judgement.failures if one.severity == "warning" and Tag.FIT in one.rule.tags]
    return judgement.errors() | {one.name for one in warnings}


def _packages(case: Case) -> set[str]:
    return {one.name for one in case.snapshot.consumers if one.is_python}


def _standing(case: Case) -> Standing:
    return Standing(case, judge(case))


class Rehearsals:
    """What steps lead to. The plans for one environment's targets try the same steps on each, and so share these."""

    def __init__(self) -> None:
        self._starts: dict[Case, Standing] = {}
        self._outcomes: dict[tuple[Case, str], Standing] = {}
        self._screens: dict[Case, Screen] = {}

    def start(self, case: Case, judgement: Judgement) -> Standing:
        """How a case stands before any fix."""
        if case not in self._starts:
            start = fresh.installing_there(case)
            # A log shows what has happened, and no fix changes that.
            if start.snapshot.symptoms:
                start = start.of(start.snapshot._replace(symptoms=()))
            self._starts[case] = Standing(start, judgement)
        return self._starts[case]

    def after(self, change: Change, before: Standing) -> Standing:
        # Steps are tuples, so two of different kinds can be equal. Their text names the kind.
        key = (before.case, repr(change.steps))
        if key not in self._outcomes:
            self._outcomes[key] = _standing(change.result(before.case))
        return self._outcomes[key]

    def screen(self, case: Case) -> Screen:
        if case not in self._screens:
            self._screens[case] = Screen(case)
        return self._screens[case]


def mends(change: Change, failure: Failure, before: Standing, rehearsals: Rehearsals | None = None) -> Standing | None:
    """How things stand after the change's steps, if they clear the failure and do no harm."""
    try:
        case, judgement = after = (rehearsals or Rehearsals()).after(change, before)
    except InputError:
        # The snapshot gave a name or a pin that makes no requirement. That is no reason to withhold the diagnosis.
        return None
    # A fault also goes away when the package that has it is removed, and that is no fix.
    if not _packages(before.case) <= _packages(case):
        return None
    remaining = judgement.failure(failure.name)
    if remaining and remaining.mildness <= failure.mildness:
        return None
    if judgement.bugs or not _misfits(judgement) <= _misfits(before.judgement):
        return None
    return after


def _leaves_unfit(remedy: remedies.Remedy, failure: Failure, misfits: set[FailureName]) -> bool:
    """Another build must fit in every way, not only in the way that failed."""
    return isinstance(remedy, remedies.OtherBuild) and any(subject == failure.subject for _, subject in misfits)


def _suits_another(remedy: remedies.Remedy, failure: Failure, before: Standing, after: Standing) -> bool:
    ignored = after.case.policy.ignore
    excused = {one.name for one in after.judgement.failures if one.rule.id in ignored or one.cause in ignored}
    misfits = _misfits(after.judgement) - excused
    return misfits <= _misfits(before.judgement) and not _leaves_unfit(remedy, failure, misfits)


def _proof(
    remedy: remedies.Remedy, failure: Failure, before: Standing, others: dict[str, Standing], rehearsals: Rehearsals
) -> _Proof | None:
    """The first way that fits every target, or else the first that fits this one."""

    def proven(changes: Iterable[Change]) -> Iterator[_Proof]:
        for change in changes:
            after = mends(change, failure, before, rehearsals)
            if after is None or _leaves_unfit(remedy, failure, _misfits(after.judgement)):
                continue
            if isinstance(remedy, _OF_ONE_MACHINE):
                yield _Proof(remedy=remedy, change=change, after=after, others=others, unfit=())
                continue
            changed = {name: rehearsals.after(change, other) for name, other in others.items()}
            unfit = tuple(name for name in others if not _suits_another(remedy, failure, others[name], changed[name]))
            yield _Proof(remedy=remedy, change=change, after=after, others=changed, unfit=unfit)

    def may_fit_here(build: Build) -> bool:
        return rehearsals.screen(before.case).passes(build)

    def may_fit_all(build: Build) -> bool:
        cases = (other.case for other in others.values())
        return may_fit_here(build) and all(rehearsals.screen(case).passes(build, case.policy.ignore) for case in cases)

    # Both of these are lazy, and what the first has tried is not judged again for the second.
    if isinstance(remedy, remedies.OtherBuild):
        for_all = proven(installs.other_builds(remedy, before.case, may_fit_all))
        for_this = proven(installs.other_builds(remedy, before.case, may_fit_here))
    else:
        for_all, for_this = tee(proven(_WAYS[type(remedy)](remedy, before.case)))
    return next((proof for proof in for_all if not proof.unfit), None) or next(for_this, None)


def _proofs(failure: Failure, before: Standing, others: dict[str, Standing], rehearsals: Rehearsals) -> list[_Proof]:
    """At most one of each kind of remedy, since a second compiler or a second build is no real alternative."""
    found: dict[object, _Proof] = {}
    for remedy in failure.fail.remedies:
        kind = remedy.actions if isinstance(remedy, remedies.Administer) else type(remedy)
        if kind in found and not found[kind].unfit:
            continue
        proof = _proof(remedy, failure, before, others, rehearsals)
        if proof and not (kind in found and proof.unfit):
            found[kind] = proof
        if len(found) > MOST_ALTERNATIVES:
            break
    return sorted(found.values(), key=lambda proof: bool(proof.unfit))


def _text(proof: _Proof) -> str:
    if not proof.unfit:
        return proof.change.text
    if isinstance(proof.remedy, remedies.OtherBuild):
        why = f"No build fits all the targets, and this one does not fit {listing(proof.unfit)}."
    else:
        why = f"That does not fit {listing(proof.unfit)}."
    return sentences(proof.change.text, why)


def plan(
    case: Case,
    headlines: list[Failure],
    judgement: Judgement,
    other_targets: Mapping[str, tuple[Case, Judgement]] | None = None,
    rehearsals: Rehearsals | None = None,
) -> Iterator[Planned]:
    """Each headline that has a proven fix. `other_targets` has the same environment on each, by name."""
    rehearsals = rehearsals or Rehearsals()
    others = {name: rehearsals.start(*other) for name, other in (other_targets or {}).items()}
    standing = rehearsals.start(case, judgement)
    made: list[Planned] = []
    for headline in headlines:
        if headline.severity == "note" or not headline.fail.remedies:
            continue
        failure = standing.judgement.failure(headline.name)
        if failure is None:
            earlier = next(one for one in made if one.after.judgement.failure(headline.name) is None)
            yield Planned(headline, as_shared(earlier.fix), standing)
            continue
        proofs = _proofs(failure, standing, others, rehearsals)
        if not proofs:
            continue
        change = caller.without_shell_caveat(proofs[0].change, standing.case)
        instructions = change.instructions(standing.case)
        fix = Fix(
            text=sentences(_text(proofs[0]), change.caveat, instructions.remark),
            commands=instructions.commands,
            file=instructions.file,
            lines=instructions.lines,
            alternatives=tuple(map(_text, proofs[1:])),
        )
        fix = caller.for_the_caller(fix, change, standing.case)
        standing, others = proofs[0].after, proofs[0].others
        made.append(Planned(headline, fix, standing))
        yield made[-1]
