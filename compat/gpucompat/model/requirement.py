"""Requirements such as "cuda>=12.4,<13", on NVIDIA's versions and on Python packages."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SEPARATORS = re.compile(r"[-_.]+")
_CUDA_IN_A_NAME = re.compile(r"-(?:gpu|cu[0-9]{2,3}|cuda[0-9x]{0,3})(?:-|$)")
_SHAPE = re.compile(r"([A-Za-z0-9][A-Za-z0-9._+-]*) *(?:\[([^\]]*)\])? *\(?([^()]*)\)?")
_CLAUSE = re.compile(r"(==|!=|<=|>=|~=|<|>|=)([0-9]{1,9}(?:\.[0-9]{1,9}){0,5})(\.\*|\.x)?")


def canonical(name: str) -> str:
    """A distribution's name as PEP 503 compares it, by the PEP's own expression.

    packaging.utils has the same, but importing it would cost every diagnosis a tenth of its time.
    """
    return _SEPARATORS.sub("-", name).lower()


def is_named_for_cuda(distribution: str) -> bool:
    """As NAME-gpu, NAME-cu126 and NAME-cuda12x are."""
    return _CUDA_IN_A_NAME.search(distribution) is not None


def _compare(version: Version, sign: str, bound: Version) -> bool | None:
    if sign == "~=":
        series = bound.cut(max(1, len(bound.parts) - 1))
        return version.meets(bound) and version.within(series)
    is_too_coarse = len(version.parts) < len(bound.parts) and bound.within(version) and bound != version
    if is_too_coarse:
        is_driver_branch = len(version.parts) == 1 and version.major >= 100
        # A bare driver branch meets every floor inside it.
        return True if is_driver_branch and sign == ">=" else None
    padded = version.parts + (0,) * len(bound.parts)
    return COMPARISONS[sign](padded[: len(bound.parts)], bound.parts)


def _compare_release(version: Version, clause: str) -> bool | None:
    """What pip would say of a release that is plain numbers. None for a clause whose answer is not as simple."""
    match = _CLAUSE.fullmatch(clause)
    if not match or match[1] == "=":
        return None
    sign, bound, wildcard = match[1], Version(match[2]), match[3]
    if sign != "~=" and not wildcard:
        return COMPARISONS[sign](version, bound)
    if len(version.parts) < len(bound.parts):
        return None
    if sign == "==" and wildcard == ".*":
        return version.within(bound)
    if sign == "~=" and not wildcard and len(bound.parts) > 1:
        return _compare(version, sign, bound)
    return None


class Requirement(NamedTuple):
    name: str
    specifier: str = ""
    extras: tuple[str, ...] = ()

    @staticmethod
    @lru_cache(maxsize=1 << 10)
    def parse(text: str) -> "Requirement":
        match = _SHAPE.fullmatch(text.strip()) if len(text) < 500 else None
        if not match or match[3].strip()[:1] not in "<>=!~":
            raise InputError(f'{text[:80]!r} is not a requirement; write it like "cuda>=12.4,<13"')
        extras = tuple(canonical(extra) for extra in (match[2] or "").replace(",", " ").split())
        return Requirement(canonical(match[1]), "".join(match[3].split()), extras)

    def __str__(self) -> str:
        return self.name + self.specifier

    def with_extras(self) -> str:
        """As it was asked for. Its plain text leaves the extras out, since they have no bearing on a version."""
        return f"{self.name}[{','.join(self.extras)}]{self.specifier}" if self.extras else str(self)

    def admits(self, version: Version) -> bool | None:
        """Compare at the precision written, so 12.4.1 is within <=12.4. None if `version` is too coarse to tell."""
        answers = []
        for clause in filter(None, self.specifier.split(",")):
            match = _CLAUSE.fullmatch(clause)
            if not match:
                raise InputError(f"{clause!r} in {str(self)!r} is not a comparison with a version")
            answer = _compare(version, match[1], Version(match[2]))
            if answer is None:
                return None
            answers.append(answer)
        return all(answers)

    def _admits_plain(self, release: str) -> bool | None:
        """None unless the release and every bound are plain numbers."""
        public = release.partition("+")[0]
        version = Version.find(public)
        if version is None or version.text != public:
            return None
        answers = []
        for clause in filter(None, self.specifier.split(",")):
            answer = _compare_release(version, clause)
            if answer is None:
                return None
            answers.append(answer)
        return all(answers)

    def admits_release(self, release: str) -> bool | None:
        """Compare as pip does. None if either side is not PEP 440."""
        # Importing packaging takes a fifth of a whole diagnosis, and most pins are plain numbers.
        answer = self._admits_plain(release)
        if answer is not None:
            return answer
        from packaging.specifiers import SpecifierSet
        from packaging.version import Version as Release

        try:
            return SpecifierSet(self.specifier).contains(Release(release), prereleases=True)
        except ValueError:
            return None
