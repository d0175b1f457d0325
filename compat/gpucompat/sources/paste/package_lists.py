"""pip's and conda's lists, in all their forms. Only packages that bear on CUDA are kept."""

import re
from collections.abc import Iterator

from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import canonical

_NAME = (
    r"(?:py)?torch(?:vision|audio|-cuda)?|tensorflow(?:[-_][a-z]{3,5})?|tf[-_]nightly|jax(?:lib|[-_]cuda[0-9]{2}[-_][a-z]{4,6})?"
    r"|cupy(?:[-_]cuda[0-9x]{2,3})?|onnxruntime(?:[-_]gpu)?|nvidia[-_][a-z0-9_-]{1,40}|cudatoolkit|cudnn|cuda[-_](?:version|nvcc|toolkit)"
)
_VERSION = r"[0-9]{1,3}\.[0-9a-z.+]{0,60}[0-9a-z]"
_LISTED = re.compile(
    rf"""^ ?(?:\[(pip3?|conda)\] |[-+] |\||")? ?({_NAME})(?:\[[a-z0-9,-]{{1,30}}\])?"""
    rf"""(?: ?==? ?|"?: "?| \| | )({_VERSION})"""
    r"""(?:[ =]([^ \n]{1,200}))?(?: [^ \n]{1,80}){0,2}[", |]{0,3}$""",
    re.M,
)
_INSTALLED = re.compile(rf"(?<= )({_NAME})-({_VERSION})(?= |$)")


class Listed(NamedTuple):
    name: str
    version: str
    build: str = ""  # conda's build string
    by_tool: bool = True


def packages(text: str) -> Iterator[Listed]:
    for match in _LISTED.finditer(text):
        build = match[4] or ""
        by_conda = bool(re.fullmatch(r"[a-z0-9._]*_[0-9]+|[0-9]", build)) and build != "pypi_0"
        if not build or by_conda or build.startswith(("pypi", "<pip>", "/", "@/")):
            typed = ": " in match[0] and not match[2].startswith("nvidia")
            yield Listed(canonical(match[2]), match[3], build if by_conda else "", not typed)
    for line in re.findall(r"^ ?successfully installed( [^\n]*)", text, re.M):
        for name, version in _INSTALLED.findall(line):
            yield Listed(canonical(name), version)
