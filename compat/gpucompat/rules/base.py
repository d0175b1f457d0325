"""What a rule is, and what it answers."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, TypeVar

from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import Advice, Remedy
from gpucompat.model.result import Severity

if TYPE_CHECKING:
    from gpucompat.rules.case import Case

S = TypeVar("S")
Evidence = dict[str, object]
Subjects = Callable[["Case"], Iterable[tuple[str, S]]]


class Tag(Enum):
    """What the layers above need to know of a rule, so that none of them keeps a list of ids."""

    # If it can't be decided, `check` has not answered its question: always, or when --driver or --gpu is given.
    ASKED = auto()
    ASKED_BY_DRIVER = auto()
    ASKED_BY_GPU = auto()
    # It says that a build does not fit the driver or the GPU, so no build that fails it is offered.
    FIT = auto()
    # It judges what the user gave us, and not the machine, so it holds even where CUDA does not apply.
    OF_USERS_INPUT = auto()
    # It reads a log, which shows what really failed.
    LOG = auto()
    # Any other failure explains it.
    CONSEQUENCE = auto()
    # It says that the wrong copy of its subject was judged, which explains every other failure of that subject.
    EXPLAINS_ITS_SUBJECT = auto()
    # It weighs for itself how much the user wants its subject.
    WEIGHS_DEMAND = auto()


class Pass(NamedTuple):
    evidence: Evidence = {}


class Fail(NamedTuple):
    """If a fact in `evidence` is weak, an error becomes a warning."""

    message: str
    evidence: Evidence
    fix: str  # what to do, in words; the first remedy that proves out replaces it
    remedies: Sequence[Remedy] = ()
    severity: Severity = "error"
    key: str = ""  # failures of one rule with the same key are one fault
    leads: bool = False  # it is of what the user runs, so it comes before the failures of other packages
    cause: str = ""  # if not the rule's
    quote: str = ""
    candidates: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()  # that tell more, and change nothing
    confirms: tuple[str, str] | None = None  # the rule and subject of an earlier failure that this one bears out
    advice: Advice | None = None


Verdict = Pass | Fail


class Rule(NamedTuple):
    id: str
    cause: str
    each: Subjects[Any]
    judge: Callable[[Any, "Case"], Verdict]
    caused_by: tuple[str, ...]
    tags: frozenset[Tag]
    question: str = ""

    @property
    def doc(self) -> str:
        return "\n".join(line.strip() for line in (self.judge.__doc__ or self.id).strip().splitlines())


class Outcome(NamedTuple):
    rule: Rule
    subject: str
    verdict: Verdict


def rule(
    id: str,
    cause: str,
    each: Subjects[S],
    *,
    caused_by: Sequence[str] = (),
    tags: Sequence[Tag] = (),
    question: str = "",
) -> Callable[[Callable[[S, "Case"], Verdict]], Rule]:
    """Makes a rule of a function, which is called for `each` subject.

    `caused_by` names the rules whose failure, on the same subject or on the machine, can bring this one about. This
    one is then folded under it. A rule that merely matters more is no cause: it only stands earlier in the catalogue.

    `question` follows "Not checked:" when the rule can't decide. A `{}` in it stands for the names of its subjects.
    """

    def declare(judge: Callable[[S, "Case"], Verdict]) -> Rule:
        return Rule(
            id=id,
            cause=cause,
            each=each,
            judge=judge,
            caused_by=tuple(caused_by),
            tags=frozenset(tags),
            question=question,
        )

    return declare


def error_unless(doubt: bool) -> Severity:
    return "warning" if doubt else "error"


def lowered_if(doubt: bool, severity: Severity) -> Severity:
    """An error that is in doubt is a warning."""
    return error_unless(doubt) if severity == "error" else severity
