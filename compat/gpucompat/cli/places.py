"""Which subjects the options of `check` name. docs/fleets.md gives the rule for --python."""

import os
import re
from collections import Counter
from itertools import product

from gpucompat.cli.options import COMMANDS, Values, every
from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.system.watchdog import Watchdog

_KINDS = ("python", "root", "image", "project", "saved")
_VERSION = re.compile(r"[0-9]+(?:\.[0-9]+)*")


class Place(NamedTuple):
    """One subject, or one archive of them."""

    name: str
    values: Values  # as if nothing else had been named


class Places(NamedTuple):
    probed: list[Place]
    saved: list[str]  # files and folders of snapshots
    # The paths of --python that are taken for this machine's, though a root or an image is named beside them.
    beside_file_systems: tuple[str, ...] = ()


def _flag(key: str) -> str:
    return COMMANDS["check"].options[key].flags[0]


def _of_this_machine(values: Values, watchdog: Watchdog) -> list[str]:
    """The values of --python that are subjects themselves. The others say which Python another subject uses."""
    pythons = every(values, "python")
    others = [kind for kind in _KINDS if kind in values and kind != "python"]
    if others in (["root"], ["image"]):
        return []
    if "project" in values:
        pythons = [python for python in pythons if not _VERSION.fullmatch(python)]
    if others == ["project"]:
        # What is not there may be a misspelt version, which the project then refuses.
        silent = watchdog.silent(pythons)
        return [python for python in pythons if python in silent or os.path.exists(python)]
    return pythons


def _refuse_what_has_no_owner(values: Values, kinds: list[str]) -> None:
    """An option that would be dropped for some of the subjects, or that might be meant for any of them."""
    for key in ("binary", "cmake", "env", "deep"):
        if key in values and "saved" in kinds:
            raise InputError(f"--from takes every fact from the file, so it can't be used with --{key}")
    if "platform" in values and "saved" in kinds and not {"image", "project"} & set(kinds):
        raise InputError("--from takes every fact from the file, so it can't be used with --platform")
    if "deep" in values and {"root", "image"} & set(kinds):
        raise InputError("--deep runs programs, and nothing in a root folder or an image is ever run")
    for key in ("binary", "cmake"):
        if key in values and len(kinds) > 1:
            raise InputError(
                f"--{key} could be meant for {' or '.join(map(_flag, kinds))}; check each kind in a run of its own"
            )


def _variations(kind: str, values: Values, own_pythons: list[str]) -> dict[str, list[str]]:
    """The options that go with a kind of subject, each of whose values makes another subject."""
    inner = [python for python in every(values, "python") if python not in own_pythons]
    # Beside a project, what is left of --python are its versions.
    takes_python = kind == "project" or (kind != "python" and "project" not in values)
    found = {
        "platform": every(values, "platform") if kind in ("image", "project") else [],
        "python": inner if takes_python else [],
    }
    return {key: given for key, given in found.items() if given}


def places_in(values: Values, watchdog: Watchdog) -> Places:
    """Kinds come in the order of their first mention, and snapshots last."""
    own_pythons = _of_this_machine(values, watchdog)
    named = {kind: own_pythons if kind == "python" else every(values, kind) for kind in values if kind in _KINDS}
    named = {kind: given for kind, given in named.items() if given}
    _refuse_what_has_no_owner(values, list(named))
    common = {key: value for key, value in values.items() if key not in (*_KINDS, "platform")}
    if not named:
        return Places(probed=[Place("", common)], saved=[])
    saved = named.pop("saved", [])
    mentions = Counter(path for given in named.values() for path in given)
    probed = []
    for kind, given in named.items():
        variations = _variations(kind, values, own_pythons)
        for path, *chosen in product(given, *variations.values()):
            varied = dict(zip(variations, chosen, strict=True))
            words = [_flag(kind)] if mentions[path] > 1 else []
            words.append("standard input" if (kind, path) == ("image", "-") else path)
            words += [value for key, value in varied.items() if len(variations[key]) > 1]
            probed.append(Place(" ".join(words), common | {kind: path} | varied))
    has_file_systems = "root" in named or "image" in named
    return Places(probed=probed, saved=saved, beside_file_systems=tuple(own_pythons if has_file_systems else ()))
