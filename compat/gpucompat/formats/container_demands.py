"""NVIDIA_REQUIRE_* expressions, which NVIDIA's legacy hook and Jetson's runtime test before they start an image.

A space means "or" and a comma "and", which binds tighter.
https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/docker-specialized.html
"""

import re

from gpucompat.model.requirement import COMPARISONS
from gpucompat.model.version import Version

_CONDITION = r"([A-Za-z]{1,20})(!=|<=|>=|=|<|>)(.{1,80})"
_VERSION_KEYS = ("cuda", "driver", "arch")
Properties = dict[str, Version | str | None]


def demands(variables: dict[str, str]) -> dict[str, str]:
    """The expression that each variable stands for."""
    # The values that Go's strconv.ParseBool takes for true.
    if variables.get("NVIDIA_DISABLE_REQUIRE") in ("1", "t", "T", "true", "True", "TRUE"):
        return {}
    names = [name for name in variables if name.startswith("NVIDIA_REQUIRE_")]
    found = {name: variables[name] for name in names if not name.startswith("NVIDIA_REQUIRE_JETPACK")}
    # GetRequirements in the toolkit's internal/config/image/cuda_image.go takes this for an image of the old kind.
    release = re.match(r"v?([0-9]{1,4})(?:\.([0-9]{1,4}))?", variables.get("CUDA_VERSION", ""))
    if release and not variables.get("NVIDIA_REQUIRE_CUDA"):
        found["CUDA_VERSION"] = f"cuda>={release[1]}.{release[2] or 0}"
    return {name: expression for name, expression in found.items() if expression.strip()}


def invalid_conditions(expression: str) -> list[str]:
    """Those on which the legacy hook gives up with "invalid expression": libnvidia-container's src/cli/dsl.c."""
    return [condition for condition in expression.replace(",", " ").split() if not _is_valid(condition)]


def _is_valid(condition: str) -> bool:
    match = re.fullmatch(_CONDITION, condition)
    if not match:
        return False
    key, comparison, value = match.groups()
    if key.lower() == "brand":
        return comparison in ("=", "!=")
    return key.lower() in _VERSION_KEYS and re.fullmatch(r"[0-9][0-9.]*", value) is not None


def holds(expression: str, properties: Properties, skips_invalid: bool = False) -> bool | None:
    """None if it depends on a property that is not known.

    The hook reads from left to right and stops as soon as it can, so an invalid condition refuses the image only if
    it is reached. Jetson's runtime skips such a condition.
    """
    may_hold = False
    for group in expression.split():
        answer: bool | None = True
        for condition in filter(None, group.split(",")):
            if not _is_valid(condition):
                if skips_invalid:
                    continue
                return None if may_hold or answer is None else False
            result = _test(condition, properties)
            if result is not True:
                answer = result
            if result is False:
                break
        if answer:
            return True
        may_hold = may_hold or answer is None
    return None if may_hold else False


def _test(condition: str, properties: Properties) -> bool | None:
    match = re.fullmatch(_CONDITION, condition)
    assert match
    have, wanted = properties.get(match[1].lower()), Version.find(match[3])
    if isinstance(have, str):
        return COMPARISONS[match[2]](have, match[3].lower())
    if have is None or wanted is None:
        return None
    if len(have.parts) == 1 and wanted.within(have) and match[2] in (">=", ">"):
        return True
    return COMPARISONS[match[2]](have, wanted)
