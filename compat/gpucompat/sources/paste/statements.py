"""The versions that a text states. Tools' output is believed; what a person typed is weak."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gpucompat.sources.paste import host_patterns, package_patterns
from gpucompat.sources.paste.patterns import Statement

# What starts a block of facts in the middle of a long log.
DUMP_MARKS = (
    "nvidia-smi ", "collecting environment information", "pytorch version", "cuda compilation tools", "sys.platform",
    "cupy version", "compute capability", "compiler identification", "build info", "cuda-version:", "jaxlib",
    "successfully installed", "libcudnn", "gcc version", "driver version",
)  # fmt: skip

_MOST_MATCHES = 200
_PACKAGE_NAMES = {"pytorch": "torch", "tf": "tensorflow", "onnx runtime": "onnxruntime"}


class Claim(NamedTuple):
    key: str
    value: str
    line: str
    weak: bool


# A version in such a line is one that something asks for, not one that is there.
_NOT_A_STATEMENT = re.compile(
    r"requir|must |need|at least|or (?:later|newer|higher|above)|[<>]=|support|compiled (?:with|against|for)|"
    r"built (?:with|against|for)"
    r"|upgrad|downgrad|tried|install (?:cuda|torch|tensorflow)|expect|recommend|works? (?:with|on|fine)|to build|"
    r"used to|^ ?- (?:cudnn|gcc) [0-9.]+(?: \(|$)"
)


def as_statements(text: str) -> str:
    """Lower case, single spaces, and a form's headings and a table's rows as "key: value"."""
    text = re.sub(r"  +", " ", text.lower().replace("**", "").replace("`", ""))
    text = re.sub(r"^#{1,4} ([^\n]{1,80})\n{1,3}(?=[^#\n])", r"\1: ", text, flags=re.M)
    return re.sub(r"^\| ([^|\n]{1,40}) \| ([^|\n]{1,200}) \|$", r"\1: \2", text, flags=re.M)


def _lines_of(match: re.Match[str]) -> str:
    text = match.string
    start, end = text.rfind("\n", 0, match.start() + 1) + 1, text.find("\n", match.end() - 1)
    return text[start:] if end < 0 else text[start:end]


def _claims_of(statement: Statement, match: re.Match[str]) -> Iterator[Claim]:
    line = _lines_of(match)
    # The labels of TensorFlow's issue form state a fact, whatever else their line says.
    is_form = line.startswith(("cuda/cudnn", "tensorflow version"))
    if statement.weak and not is_form and _NOT_A_STATEMENT.search(line):
        return
    if statement.names_its_package:
        package, release = match.groups()
        yield Claim(key=_PACKAGE_NAMES.get(package, package), value=release, line=line, weak=statement.weak)
        return
    for key, value in zip(statement.keys, match.groups(), strict=True):
        yield Claim(key=key, value=statement.decode(value), line=line, weak=statement.weak)


def claims(text: str) -> Iterator[Claim]:
    """`text` is from `as_statements`."""
    for statement in (*host_patterns.STATEMENTS, *package_patterns.STATEMENTS):
        if statement.guard in text:
            for match in islice(re.finditer(statement.pattern, text, re.M), _MOST_MATCHES):
                yield from _claims_of(statement, match)
