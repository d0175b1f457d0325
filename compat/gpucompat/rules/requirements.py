"""What the user requires."""

from gpucompat.model.facts import Absent, Known, Undecidable
from gpucompat.model.requirement import Requirement
from gpucompat.rules import versions
from gpucompat.rules.base import Fail, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case

_CAUSES = {
    "cuda": "toolkit-mismatch",
    "nvcc": "toolkit-mismatch",
    "cudnn": "cudnn-version",
    "driver": "driver-too-old",
    "gcc": "host-compiler",
    "clang": "host-compiler",
    "msvc": "host-compiler",
}


def _required(case: Case) -> list[tuple[str, Requirement]]:
    return [(text, Requirement.parse(text)) for text in case.policy.require]


@rule(
    "requirement", "package-mismatch", _required, tags=[Tag.ASKED, Tag.OF_USERS_INPUT], question="whether this meets {}"
)
def requirement(wanted: Requirement, case: Case) -> Verdict:
    """A requirement from --require or the policy file is not met.

    The reported cause depends on what was required: for the driver, it is driver-too-old.
    """
    holds, fact = versions.compare(case, wanted)
    if holds is None and isinstance(fact, Known):
        raise Undecidable(f"{wanted.name} is {fact.value}, which has too few digits to compare")
    if holds is None:
        raise Undecidable(str(fact))
    if holds:
        return Pass({wanted.name: fact})
    found = "is not installed" if isinstance(fact, Absent) else f"is {fact.get()}"
    message = f"{wanted} is required, and {wanted.name} {found}."
    fix = f"Install {wanted}, or change the requirement."
    return Fail(message, {wanted.name: fact}, fix, cause=_CAUSES.get(wanted.name, ""))
