"""The words for a finding that the terminal and the HTML share."""

from gpucompat.model.result import Finding
from gpucompat.rules.base import Tag
from gpucompat.rules.catalogue import RULES


def title(finding: Finding) -> str:
    """The severity and one name, the cause: "error: cuda-mixed"."""
    if finding.candidates:
        return "cause unknown"
    return f"{finding.severity}: {finding.cause}"


def fix_lead(finding: Finding) -> str:
    """The label of the advice: "Fix" where the machine's facts back it, and "Next" where only a message does."""
    if finding.candidates or Tag.LOG in RULES[finding.id].tags:
        return "Next"
    return "Fix"


def related(finding: Finding) -> str:
    """How many other problems this one causes: "1 related problem", or "" if there are none."""
    count = len(finding.folded)
    if not count:
        return ""
    return f"{count} related problem{'' if count == 1 else 's'}"
