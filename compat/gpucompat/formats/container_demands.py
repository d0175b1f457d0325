"""NVIDIA_REQUIRE_* expressions, which NVIDIA's container runtime tests before it starts an image.

A space means "or" and a comma "and", which binds tighter.
https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/docker-specialized.html
"""

import re
from collections.abc import Iterable

from gpucompat.model.requirement import COMPARISONS
from gpucompat.model.version import Version

_CONDITION = re.compile(r"([a-z]{1,20})(!=|<=|>=|=|<|>)(.{1,80})")
Properties = dict[str, Version | str | None]


def demands(variables: dict[str, str]) -> dict[str, str]:
    # The values that Go's strconv.ParseBool takes for true.
    if variables.get("NVIDIA_DISABLE_REQUIRE") in ("1", "t", "T", "true", "True", "TRUE"):
        return {}
    names = (name for name in variables if name.startswith("NVIDIA_REQUIRE_") and "_JETPACK" not in name)
    return {name: variables[name] for name in names if variables[name].strip()}


def holds(expression: str, properties: Properties) -> bool | None:
    """None if it depends on a property that is not known."""
    return _any_holds(_all_hold(group, properties) for group in expression.split())


def _any_holds(answers: Iterable[bool | None]) -> bool | None:
    seen = set(answers)
    if True in seen:
        return True
    return None if None in seen else False


def _all_hold(group: str, properties: Properties) -> bool | None:
    seen = {_test(condition, properties) for condition in group.split(",") if condition}
    if False in seen:
        return False
    return None if None in seen else True


def _test(condition: str, properties: Properties) -> bool | None:
    match = _CONDITION.fullmatch(condition)
    if not match:
        return None
    if match[1] not in properties:
        # The runtime skips a key that it does not know.
        return True
    have, wanted = properties[match[1]], Version.find(match[3])
    if isinstance(have, str):
        return COMPARISONS[match[2]](have, match[3].lower())
    if have is None or wanted is None:
        return None
    if len(have.parts) == 1 and wanted.within(have) and match[2] in (">=", ">"):
        return True
    return COMPARISONS[match[2]](have, wanted)
