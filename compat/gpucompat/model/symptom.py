"""What a pasted text tells of a failure."""

from typing import Literal

from gpucompat.model.record import NamedTuple

# failure: the program did not get past it. error: a program printed it, and may have gone on.
# quoted: a program's message in a person's sentence. warning: its printer marks it as no failure.
# aftermath: it is likely to follow from another failure. told: a person's own words.
Role = Literal["failure", "error", "quoted", "warning", "aftermath", "told"]
ROLES: tuple[Role, ...] = ("failure", "error", "quoted", "warning", "aftermath", "told")
# Whether output or a command shows a circumstance, or a person tells of it.
Lead = Literal["shown", "told"]
# The words that a message can capture.
CAPTURES = (
    "library", "symbol", "arch", "program", "header", "module", "package", "file", "type", "size", "needed", "found",
)  # fmt: skip
# The id of a line that the table of noise knows. Its `about` is that table's phrase.
HARMLESS = "harmless"


class Symptom(NamedTuple):
    """A line of a log, and the row of the matrices that it is a case of."""

    id: str
    line: str
    about: str = ""  # the library, symbol or code that it names
    role: Role = "failure"
    details: dict[str, str] = {}  # the words that its message captured, such as "package" and "arch"
    leads: dict[str, Lead] = {}  # the rows that refine this one, and whose circumstances the text has
    sites: int = 0  # in how many places the packages of its traceback are installed


class Reported(NamedTuple):
    """A finding in a diagnosis of our own that was pasted without its snapshot."""

    rule: str
    cause: str
    severity: Literal["error", "warning", "note"]
    message: str
    candidates: tuple[str, ...] = ()
