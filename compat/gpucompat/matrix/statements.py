"""Checks that the texts which a row states in a small language of their own can be read."""

import re
from collections.abc import Iterator

from gpucompat.matrix.descriptor import Descriptor
from gpucompat.matrix.rows import ADVICE_VALUES, CIRCUMSTANCES, Build, Fault, LibraryKind, Loading, Step, SymptomKind
from gpucompat.model.errors import InputError
from gpucompat.model.requirement import Requirement
from gpucompat.model.symptom import CAPTURES
from gpucompat.model.version import Version

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_IN_FOLDERS = ("major", "folder", "prefix", "soname", "system", "cudart")


def unreadable(row: object) -> Iterator[str]:
    """An empty name, or a requirement or template that can't be read. A diagnosis can use no such row."""
    for field in ("name", "id", "package"):
        value = getattr(row, field, None)
        if isinstance(value, str) and not value.strip():
            yield f"its {field} is empty"
    if isinstance(row, Fault):
        for text in row.affects:
            yield from _requirement("affects", text)
    if isinstance(row, SymptomKind):
        for text in row.given:
            if text not in CIRCUMSTANCES:
                yield from _requirement("given", text)
    if isinstance(row, Build):
        yield from _requirement("python", f"python{row.python}")
        yield from _requirement("install", row.install or row.package)
        for name, specifier in row.companions.items():
            yield from _requirement("companions", name + specifier)
    if isinstance(row, Loading):
        for step in row.steps:
            yield from _unfillable(step)
    if isinstance(row, Descriptor):
        for tool in row.tools:
            yield from _placeholders(tool.install, ("major",))


def _unfillable(step: Step) -> Iterator[str]:
    for file in step.files:
        yield from _placeholders(file, ("major",))
    for folder in step.folders:
        # Any name may be that of a variable. A folder is passed over where the variable is not set.
        names = tuple(name for name in _PLACEHOLDER.findall(folder) if name.isidentifier())
        yield from _placeholders(folder, names)


def libraries_named(row: object) -> list[str]:
    """Those that a diagnosis will look up in the `library` table."""
    if isinstance(row, Loading):
        return [name for step in row.steps for name in (*step.libraries, *step.optional)]
    if isinstance(row, Descriptor):
        return [*(row.opens or ()), *row.feature_libraries]
    if isinstance(row, LibraryKind):
        return [row.family or row.name, *row.found_first]
    return []


def _requirement(field: str, text: str) -> Iterator[str]:
    try:
        requirement = Requirement.parse(text)
    except InputError as error:
        yield f"{field}: {error}"
        return
    if not _compares_numbers(requirement) and requirement.admits_release("0") is None:
        yield f"{field}: {text[:80]!r} does not compare with a version"


def _compares_numbers(requirement: Requirement) -> bool:
    try:
        for clause in requirement.specifier.split(","):
            Requirement(requirement.name, clause).admits(Version("0.0.0.0"))
    except InputError:
        return False
    return True


def not_for_nvidia(row: Fault, nvidia_names: set[str]) -> Iterator[str]:
    """NVIDIA's versions are plain numbers, so a bound such as 12.4rc1, which pip would take, can't be compared."""
    for requirement in map(Requirement.parse, row.affects):
        if requirement.name in nvidia_names and not _compares_numbers(requirement):
            yield f"affects: {str(requirement)!r} must compare with plain numbers"


def unknown_placeholders(row: object) -> Iterator[str]:
    if isinstance(row, Loading):
        for step in row.steps:
            yield from _of_step(step)
    if isinstance(row, SymptomKind):
        yield from _placeholders(row.message, ("about",) if row.about else ())
        for sentence in row.advice:
            yield from _placeholders(sentence, CAPTURES + ADVICE_VALUES)
    if isinstance(row, Descriptor):
        for flavour in row.distributions:
            yield from _placeholders(flavour.name, ("cuda",))
        for name in row.plugins.names if row.plugins else ():
            yield from _placeholders(name, ("major",))


def _of_step(step: Step) -> Iterator[str]:
    for folder in step.folders:
        variables = tuple(name for name in _PLACEHOLDER.findall(folder) if name.isidentifier() and name.isupper())
        yield from _placeholders(folder, _IN_FOLDERS + variables)


def _placeholders(text: str, allowed: tuple[str, ...]) -> Iterator[str]:
    for name in _PLACEHOLDER.findall(text):
        if name not in allowed:
            yield f"{{{name}}} in {text!r} stands for nothing"
    if set(_PLACEHOLDER.sub("", text)) & set("{}"):
        yield f"{text!r} has a brace without its partner"
