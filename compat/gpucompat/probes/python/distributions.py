"""Installed distributions, from their dist-info folders.

https://packaging.python.org/en/latest/specifications/recording-installed-packages/
"""

import csv
import re
from collections.abc import Collection, Iterator, Sequence

from gpucompat.model.errors import InputError
from gpucompat.model.host import System
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement, canonical
from gpucompat.model.version import Version
from gpucompat.system.files import Files

_LONGEST_ROW = 8192
_LONGEST_HEAD = 1 << 17
_SYSTEM_MARKERS: dict[System, dict[str, str]] = {
    "linux": {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"},
    "windows": {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows"},
    "macos": {"os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin"},
}


class Distribution(NamedTuple):
    name: str
    version: str
    site: str
    info: str


class Recorded(NamedTuple):
    digest: str
    size: int


class Platform(NamedTuple):
    """What is known of the inspected environment, which need not be the one that we run in."""

    system: System | None = None
    python: Version | None = None

    def satisfies(self, marker: str) -> bool | None:
        """None if the marker is damaged, or asks about something that is not known."""
        values = dict(_SYSTEM_MARKERS[self.system]) if self.system else {}
        if self.python:
            values["python_version"] = str(self.python.cut())
        if not values:
            return None
        from packaging.markers import Marker, default_environment

        # packaging would answer for our own process where a value is not given.
        if any(name in marker and name not in values for name in default_environment()):
            return None
        try:
            return Marker(marker).evaluate(values)
        except ValueError:
            return None


class _Need(NamedTuple):
    requirement: Requirement
    marker: str


def _name_and_version(files: Files, site: str, entry: str) -> tuple[str, str]:
    stem = entry.rpartition(".")[0]
    name, *version = re.split(r"-(?=[0-9])", stem, maxsplit=1)
    if version:
        # An egg's name goes on with its Python: name-1.0-py3.11.egg-info.
        return name, version[0].partition("-py")[0]
    written = _headers(files.text(f"{site}/{entry}/PKG-INFO", 4096), "Version")
    return name, written[0][:99] if written else ""


def _headers(metadata: str, name: str) -> list[str]:
    """The values of one field. Importing email.parser for it would cost every diagnosis a tenth of its time."""
    head = metadata.partition("\n\n")[0].partition("\r\n\r\n")[0]
    return [value.strip() for value in re.findall(rf"\n{name}: (.{{1,400}})", f"\n{head}")]


def distributions_in(files: Files, site: str) -> Iterator[Distribution]:
    for entry in files.names(site):
        # pip renames what it is replacing to ~name, and leaves that behind when it is interrupted.
        if entry.startswith("~") or not entry.endswith((".dist-info", ".egg-info")):
            continue
        name, version = _name_and_version(files, site, entry)
        if version:
            yield Distribution(name=canonical(name), version=version, site=site, info=f"{site}/{entry}")


def _rows_with(record: str, mark: str) -> Iterator[list[str]]:
    """torch's RECORD has 12,000 rows, so only those that a search finds are parsed."""
    at = record.find(mark)
    while at >= 0:
        start, end = record.rfind("\n", 0, at) + 1, record.find("\n", at)
        if end < 0:
            end = len(record)
        try:
            fields = next(csv.reader([record[start:end][:_LONGEST_ROW]]))
        except csv.Error:
            fields = []
        if fields:
            yield fields
        at = record.find(mark, end)


class Packages:
    def __init__(self, files: Files, sites: Sequence[str], platform: Platform | None = None) -> None:
        self._files = files
        self._platform = platform or Platform()
        self.all = [distribution for site in sites for distribution in distributions_in(files, site)]
        self._first = {distribution.name: distribution for distribution in reversed(self.all)}
        self._records: dict[str, str] = {}
        self._ending_in_a_row: set[str] = set()
        self._requirements: dict[str, list[str]] = {}

    def get(self, name: str) -> Distribution | None:
        return self._first.get(name)

    def versions(self) -> dict[str, str]:
        return {name: distribution.version for name, distribution in sorted(self._first.items())}

    def _read_record(self, distribution: Distribution) -> str:
        record = self._files.text(f"{distribution.info}/RECORD").replace("\\", "/")
        if record.endswith(("\n", ",,")):
            self._ending_in_a_row.add(distribution.info)
        return record

    def ends_in_a_row(self, distribution: Distribution) -> bool:
        """Of a RECORD that has been read."""
        return distribution.info in self._ending_in_a_row

    def recorded(self, distribution: Distribution, path: str) -> Recorded | None:
        """What the wheel wrote at `path`, which is relative to the site folder."""
        if not path:
            return None
        if distribution.info not in self._records:
            self._records[distribution.info] = self._read_record(distribution)
        for fields in _rows_with(self._records[distribution.info], path):
            if len(fields) == 3 and fields[0] == path:
                _, digest, size = fields
                return Recorded(digest.partition("=")[2], int(size)) if re.fullmatch(r"[0-9]{1,19}", size) else None
        return None

    def paths(self, distribution: Distribution, *marks: str) -> list[str]:
        """Its files whose row in RECORD has one of `marks`."""
        # This is asked of every distribution, so keeping each RECORD would take much memory.
        record = self._records.get(distribution.info) or self._read_record(distribution)
        return list(dict.fromkeys(fields[0] for mark in marks for fields in _rows_with(record, mark)))

    def requirement_lines(self, distribution: Distribution) -> list[str]:
        if distribution.info not in self._requirements:
            metadata = self._files.text(f"{distribution.info}/METADATA", _LONGEST_HEAD)
            self._requirements[distribution.info] = _headers(metadata, "Requires-Dist")
        return self._requirements[distribution.info]

    def was_requested(self, distribution: Distribution) -> bool:
        """Only pip's mark counts. uv marks every package, and conda's packages keep the mark of their own build."""
        marked = self._files.is_file(f"{distribution.info}/REQUESTED")
        return marked and self._files.text(f"{distribution.info}/INSTALLER", 99).strip() == "pip"

    def _needs(self, distribution: Distribution) -> dict[str, list[_Need]]:
        needs: dict[str, list[_Need]] = {}
        for line in self.requirement_lines(distribution):
            text, _, marker = line.partition(";")
            if "extra" in marker:
                continue
            try:
                requirement = Requirement.parse(text)
            except InputError:
                continue
            needs.setdefault(requirement.name, []).append(_Need(requirement, marker.strip()))
        return needs

    def _is_met(self, requirement: Requirement) -> bool:
        installed = self.get(requirement.name)
        return installed is not None and requirement.admits_release(installed.version) is True

    def _applying(self, needs: list[_Need]) -> list[_Need]:
        # Importing packaging's markers takes a fifth of a diagnosis, and pins that are all met can't mislead.
        if not any(need.marker for need in needs) or all(self._is_met(need.requirement) for need in needs):
            return needs
        return [need for need in needs if not need.marker or self._platform.satisfies(need.marker) is not False]

    def requires(self, distribution: Distribution, only: Collection[str] | None = None) -> dict[str, str]:
        """Its requirements, but not those of extras or of other platforms. One that stays ambiguous is left out."""
        found = {}
        for name, needs in self._needs(distribution).items():
            if only is not None and name not in only:
                continue
            specifiers = {need.requirement.specifier for need in self._applying(needs)}
            if len(specifiers) == 1:
                found[name] = specifiers.pop()
        return found
