"""Installed distributions, from their dist-info folders.

https://packaging.python.org/en/latest/specifications/recording-installed-packages/
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpucompat.model.errors import InputError
from gpucompat.model.requirement import Requirement, canonical
from gpucompat.system.files import Files


class Distribution(NamedTuple):
    name: str
    version: str
    site: str
    info: str


class Recorded(NamedTuple):
    digest: str
    size: int


def distributions_in(files: Files, site: str) -> Iterator[Distribution]:
    for entry in files.names(site):
        # pip renames what it is replacing to ~name, and leaves that behind when it is interrupted.
        if entry.endswith((".dist-info", ".egg-info")) and entry[0] != "~":
            stem = entry.rpartition(".")[0]
            name, version = [*re.split(r"-(?=[0-9])", stem, maxsplit=1), ""][:2]
            if not version:
                written = re.search(r"^Version: (\S{1,99})", files.text(f"{site}/{entry}/PKG-INFO", 4096), re.M)
                version = written[1] if written else ""
            if version:
                yield Distribution(canonical(name), version.partition("-py")[0], site, f"{site}/{entry}")


class Packages:
    def __init__(self, files: Files, sites: Sequence[str]) -> None:
        self._files = files
        self.all = [distribution for site in sites for distribution in distributions_in(files, site)]
        self._first = {distribution.name: distribution for distribution in reversed(self.all)}
        self._records: dict[str, str] = {}

    def get(self, name: str) -> Distribution | None:
        return self._first.get(name)

    def versions(self) -> dict[str, str]:
        return {name: distribution.version for name, distribution in sorted(self._first.items())}

    def _record(self, distribution: Distribution) -> str:
        if distribution.info not in self._records:
            self._records[distribution.info] = "\n" + self._files.text(f"{distribution.info}/RECORD").replace("\\", "/")
        return self._records[distribution.info]

    def recorded(self, distribution: Distribution, path: str) -> Recorded | None:
        """What the wheel wrote at `path`, which is relative to the site folder."""
        record = self._record(distribution)
        at = record.find(f"\n{path},")
        fields = record[at + 1 : at + len(path) + 200].partition("\n")[0].strip().rsplit(",", 2) if at >= 0 else []
        if len(fields) != 3 or not (fields[2].isascii() and fields[2].isdigit()):
            return None
        return Recorded(fields[1].partition("=")[2], int(fields[2]))

    def paths(self, distribution: Distribution, *marks: str) -> list[str]:
        """Its files whose line in RECORD has one of `marks`. It is found by search, since RECORD can be long."""
        record = self._records.get(distribution.info) or "\n" + self._files.text(f"{distribution.info}/RECORD")
        found: dict[str, None] = {}
        for mark in marks:
            at = record.find(mark)
            while at >= 0:
                end = record.find("\n", at) % (len(record) + 1)
                found[record[record.rfind("\n", 0, at) + 1 : end].rsplit(",", 2)[0].strip('"')] = None
                at = record.find(mark, end)
        return [path.replace("\\", "/") for path in found]

    def requires(self, distribution: Distribution) -> dict[str, str]:
        """Its requirements, but not those of extras. One that a marker makes ambiguous is left out."""
        head = self._files.text(f"{distribution.info}/METADATA", 1 << 17).replace("\r\n", "\n").partition("\n\n")[0]
        found: dict[str, set[str]] = {}
        for line in re.findall(r"^Requires-Dist: (.{1,400})", head, re.M):
            text, _, marker = line.partition(";")
            if "extra" not in marker:
                try:
                    requirement = Requirement.parse(text)
                except InputError:
                    continue
                found.setdefault(requirement.name, set()).add(requirement.specifier)
        return {name: specifiers.pop() for name, specifiers in found.items() if len(specifiers) == 1}
