"""One way of stating a version, and the parts of its pattern. It is matched against the text of `as_statements`."""

import re
from collections.abc import Callable

from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

DOTTED = r"([0-9]{1,3}(?:\.[0-9]{1,5}){1,3})"
# As DOTTED, or a major alone.
LOOSE = r"([0-9]{1,2}(?:\.[0-9]{1,5}){0,3})(?![0-9])"
DRIVER = r"([3-9][0-9]{2}\.[0-9]{1,3}(?:\.[0-9]{1,3})?)(?![0-9.]*[0-9])"
RELEASE = r"v?([0-9]{1,2}\.[0-9]{1,3}(?:[0-9a-z.]{0,24}[0-9a-z])?(?:\+[0-9a-z.]{0,30}[0-9a-z])?)"
# What may stand between a name and its version.
IS = r"(?: ?version| ver\.?)?(?: is| used)?(?: \([^()\n]{1,60}\))?[ :=|-]{1,4}"


class Statement(NamedTuple):
    printed_by: str
    pattern: str
    keys: tuple[str, ...] = ()  # what each group of the pattern states
    guard: str = ""  # a text without these words is not searched, which saves compiling the pattern
    decode: Callable[[str], str] = str
    weak: bool = False  # it may be a slip, or about something else than what is installed
    names_its_package: bool = False  # in place of `keys`: the groups are a package and its release


def cuda_number(text: str) -> str:
    return str(Version.from_cuda_number(int(text)))


def cudnn_number(text: str) -> str:
    return str(Version.from_library_number(int(text), 10000))


def library_number(text: str) -> str:
    return str(Version.from_library_number(int(text), 1000))


def numbers(text: str) -> str:
    """For a version whose parts stand apart, as in "12-4" or "35 (release), revision: 4.1"."""
    return ".".join(re.findall(r"[0-9]+", text))
