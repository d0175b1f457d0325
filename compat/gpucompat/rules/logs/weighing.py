"""Chooses the symptom that decides, and the row that reads it best."""

from enum import IntEnum, auto

from gpucompat.matrix import rows
from gpucompat.matrix.rows import SymptomKind
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement
from gpucompat.model.result import NOT_ENVIRONMENT
from gpucompat.model.symptom import CAPTURES, ROLES, Symptom
from gpucompat.model.version import Version
from gpucompat.rules import versions
from gpucompat.rules.case import Case


class Standing(IntEnum):
    """The first that a text has decides."""

    # The program ended with a known message, or the message leaves no doubt.
    FATAL = auto()
    # It ended with a mistake of its own, so it had got past whatever it logged.
    OWN_MISTAKE = auto()
    # A known message that is vaguer, or that it may have survived.
    REPORTED = auto()
    # A crash or a failed compilation, which no warning is known to explain.
    UNEXPLAINED = auto()
    SURVIVED = auto()
    # It says that something is wrong, and a warning before it may well say what.
    VAGUE = auto()


class Reading(NamedTuple):
    symptom: Symptom
    kind: SymptomKind

    @property
    def standing(self) -> Standing:
        role, kind = self.symptom.role, self.kind
        if kind.id == rows.ORDINARY:
            return Standing.OWN_MISTAKE if role == "failure" else Standing.VAGUE
        if role == "told":
            return Standing.VAGUE
        if kind.id in (rows.CRASHED, rows.COMPILE_FAILED):
            return Standing.UNEXPLAINED
        if kind.rank >= rows.BLAMES_THE_SETUP_WITHOUT_SAYING_WHY:
            return Standing.VAGUE
        if role == "warning":
            return Standing.SURVIVED
        is_decisive = kind.rank < 0 or (role == "failure" and kind.rank == 0)
        return Standing.FATAL if is_decisive else Standing.REPORTED


def _is_so(case: Case, symptom: Symptom, condition: str) -> bool:
    """Whether the facts are known to meet one of a row's `given`."""
    frameworks = [one for one in case.snapshot.consumers if one.kind == "framework"]
    circumstances = {
        "container": case.in_container,
        "windows": case.os == "windows",
        "wsl": case.is_wsl,
        "jetson": case.variant == "jetson",
        "cpu-build": bool(frameworks) and all(one.backend.get() == "cpu" for one in frameworks),
        "two-sites": symptom.sites > 1,
    }
    if condition in circumstances:
        return circumstances[condition]
    requirement = Requirement.parse(condition)
    if requirement.name in CAPTURES:
        number = Version.find(symptom.details.get(requirement.name, ""))
        return number is not None and bool(requirement.admits(number))
    if requirement.name == "capability":
        capabilities = case.snapshot.capabilities()
        return bool(capabilities) and all(map(requirement.admits, capabilities))
    return versions.compare(case, requirement).holds is True


def _open(kind: SymptomKind, first: tuple[str, ...] = ()) -> SymptomKind:
    """The row with its cause as no more than a candidate."""
    candidates = dict.fromkeys(filter(None, (*first, kind.cause, *kind.candidates)))
    return kind._replace(cause="", candidates=tuple(candidates))


def _on_someones_word(kind: SymptomKind, refined: SymptomKind) -> SymptomKind:
    """A sentence may choose among the causes that the message convicts of, and otherwise only orders them."""
    is_among_them = bool(kind.cause) and refined.cause in (kind.cause, *kind.candidates)
    is_same_verdict = (kind.cause in NOT_ENVIRONMENT) == (refined.cause in NOT_ENVIRONMENT)
    if not refined.cause or (is_among_them and is_same_verdict):
        return refined
    told = _open(refined)
    return told._replace(candidates=_open(kind, first=told.candidates).candidates)


def _refined(case: Case, symptom: Symptom, kind: SymptomKind) -> SymptomKind:
    """A later row outranks an earlier one. The line keeps its own rank."""
    best = kind
    for other in case.matrices.symptoms.values():
        if kind.id not in other.refines or other.naming:
            continue
        lead = symptom.leads.get(other.id) if other.context or other.lacks else "shown"
        if lead and all(_is_so(case, symptom, condition) for condition in other.given):
            best = other if lead == "shown" else _on_someones_word(kind, other)
    best = best._replace(rank=kind.rank)
    # That no GPU is seen, a person can tell as well as a program. The facts then say why.
    rests_on_facts = bool(best.given) and kind.rank == rows.BLAMES_THE_SETUP_WITHOUT_SAYING_WHY
    return _open(best) if symptom.role == "told" and not rests_on_facts else best


def readings(case: Case) -> list[Reading]:
    """In the text's order. A symptom that only a later release knows is passed over."""
    kinds = case.matrices.symptoms
    return [Reading(one, _refined(case, one, kinds[one.id])) for one in case.snapshot.symptoms if one.id in kinds]


def _order(reading: Reading) -> tuple[Standing, float, int]:
    rank: float = reading.kind.rank
    if reading.symptom.role == "told" and rank < rows.BLAMES_THE_SETUP_WITHOUT_SAYING_WHY:
        rank = rows.AFTERMATH
    return reading.standing, rank, ROLES.index(reading.symptom.role)


def ranked(found: list[Reading]) -> list[Reading]:
    """Equals keep the text's order, in which the first failure comes before those that follow from it."""
    return sorted(found, key=_order)


def _settles(other: Reading, first: Reading) -> bool:
    if other.kind.cause not in first.kind.candidates or other.kind.id == rows.ORDINARY:
        return False
    return first.standing != Standing.UNEXPLAINED


def decisive(found: list[Reading]) -> Reading:
    """The one of the highest standing; or another that settles what that one leaves open."""
    first, *others = ranked(found)
    # A row that rests on several circumstances has weighed the whole text already.
    if first.kind.cause or len(first.kind.context) > 1:
        return first
    if settling := next((other for other in others if _settles(other, first)), None):
        return settling
    hinted = tuple(other.kind.cause for other in others if other.standing == Standing.SURVIVED)
    return first._replace(kind=_open(first.kind, first=hinted)) if first.standing == Standing.UNEXPLAINED else first
