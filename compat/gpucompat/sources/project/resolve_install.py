"""Turns one open install into a closed one, without falling for what --no-build does to uv's answers.

uv passes over every release that has no wheel, silently if an older one has. So we offer it a stand-in for each such
release, and take the requirements of the one that it chooses from the metadata in its source archive.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version as Release

from gpucompat.model.project import Install, Platform, Wanted
from gpucompat.model.requirement import canonical
from gpucompat.sources.project.remote_archive import Archive, source_metadata
from gpucompat.sources.project.remote_file import RemoteError
from gpucompat.sources.project.remote_index import File, Indexes, best_wheel, file_at, is_remote
from gpucompat.sources.project.remote_requires import USUAL_PYTHON, parsed
from gpucompat.sources.project.remote_settings import without_login
from gpucompat.sources.project.resolve_uv import Pin, Question, StandIn, Unresolved, Uv

MOST_ROUNDS = 30
MOST_PROBES = 20  # of direct requirements that did not get their newest release
AT_A_TIME = 4


def _specifier(wanted: Wanted) -> str:
    return f"=={wanted.version}" if wanted.version else wanted.specifier


def _line(wanted: Wanted, specifier: str) -> str:
    """Only a name, extras and comparisons: anything else could make uv run code, or fill in a variable."""
    extras = ",".join(map(canonical, wanted.extras))
    text = f"{canonical(wanted.name)}[{extras}]{specifier}"
    try:
        if re.fullmatch(r"[a-z0-9-]+\[[a-z0-9,-]*\][\w.,*+!<>=~ -]*", text):
            return str(Requirement(text))
    except InvalidRequirement:
        pass
    raise Unresolved(f"{(wanted.name + specifier)[:80]!r} is not a requirement")


def _release(text: str) -> Release | None:
    try:
        return Release(text)
    except ValueError:
        return None


def _by_name(limits: tuple[Wanted, ...]) -> tuple[str, ...]:
    """One with a URL would have uv build it."""
    return tuple(_line(one._replace(extras=()), _specifier(one)) for one in limits if not one.url)


class Resolution:
    def __init__(
        self,
        install: Install,
        present: Mapping[str, Wanted],
        *,
        uv: Uv,
        indexes: Indexes,
        platform: Platform,
        progress: Callable[[str], None],
    ) -> None:
        """`present` is what the base image, conda and the earlier installs have put there, by its name for pip."""
        self._install, self._present = install, present
        self._uv, self._indexes, self._platform, self._progress = uv, indexes, platform, progress
        self._direct = [one for one in install.packages if one.ecosystem == "pypi"]
        self._by_url = {one.name: one for one in self._direct if one.url}
        self._named = [one for one in self._direct if one.name not in self._by_url]
        named_indexes = dict.fromkeys(index for one in self._direct for index in one.indexes)
        self._theirs = tuple(filter(is_remote, named_indexes))
        self._stand_ins: dict[tuple[str, str], StandIn] = {}
        self._unopened: dict[tuple[str, str], File] = {}
        self._sources: dict[tuple[str, str], File] = {}
        self._requirements: list[str] = []
        self._excluded: list[str] = []
        self._preferred: list[str] = []
        self.remarks: list[str] = []
        self.unread: dict[str, str] = {}
        if len(self._theirs) < len(named_indexes):
            why = "an index is a folder or holds a variable, so it was not asked"
            self.unread[f"the indexes for {self._direct[0].location}"] = why

    def _files(self, name: str) -> list[File]:
        try:
            return self._indexes.files(name, self._theirs)
        except RemoteError:
            # uv asks for the same page, and has the better words for it. It may also have credentials that we lack.
            return []

    def _assume(self, name: str, version: str, lines: tuple[str, ...] = ()) -> None:
        requirements = parsed(lines)
        for one in requirements:
            if one.url and "extra" not in str(one.marker):
                self.unread[f"{one.name} (for {name})"] = "it is required by a URL, which is not followed"
        named = tuple(str(one) for one in requirements if not one.url)
        self._stand_ins[name, version] = StandIn(name, version, named)

    def _keep_what_is_present(self) -> None:
        asked = {one.name for one in self._named if _specifier(one)}
        for name, wanted in self._present.items():
            release = _release(wanted.version)
            if name in self._by_url or not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
                continue
            if release is None:
                self._excluded += [] if name in asked else [name]
                continue
            self._preferred.append(f"{name}=={release}")
            if wanted.ecosystem == "conda" or release.local or wanted.indexes or wanted.form == "source":
                # The user's index lacks this build, or has another under its number. What it requires is there too.
                self._assume(name, str(release))

    def _take_by_url(self, wanted: Wanted) -> None:
        """uv never sees the URL: it follows the URLs that such a package requires, and builds folders."""
        file = file_at(wanted.url) if is_remote(wanted.url) else None
        why = "it has no wheel, and its build is not run"
        if file and file.name == wanted.name:
            try:
                network = self._indexes.network
                found = Archive(network, file.url).metadata() if file.tags else source_metadata(network, file.url)
                self._assume(wanted.name, str(file.release), found.requires)
                self._requirements.append(_line(wanted, f"==={file.release}"))
                return
            except RemoteError as error:
                why = str(error)
        elif wanted.url.endswith(".whl"):
            why = "it is not at a URL that can be read"
        self._excluded.append(_line(wanted._replace(extras=()), ""))
        if not self._install.is_closed:
            self.unread[f"what {wanted.name} requires ({wanted.location})"] = why

    def _offer_sources(self, name: str, even_beside_wheels: bool = False) -> bool:
        """Whether it found any new ones. Releases with wheels for other Pythons are offered only as a last resort."""
        files, platform = self._files(name), self._platform
        is_built = File.fits if even_beside_wheels else File.is_for_the_system
        built = {file.release for file in files if is_built(file, platform)}
        pinned = {_release(one.version) for one in self._named if one.name == name}
        count = len(self._stand_ins)
        for file in files:
            key = name, str(file.release)
            is_offered = file.allows(platform) and (file.release in pinned or not file.is_yanked)
            if is_offered and not file.tags and file.release not in built and key not in self._stand_ins:
                self._assume(*key)
                self._sources[key] = self._unopened[key] = file
        return len(self._stand_ins) > count

    def _open(self, key: tuple[str, str]) -> bool:
        """Whether the source archive turns out to require anything."""
        try:
            self._assume(*key, source_metadata(self._indexes.network, self._unopened.pop(key).url).requires)
        except RemoteError as error:
            self.unread[f"what {' '.join(key)} requires"] = f"it has no wheel, and {error}"
        return bool(self._stand_ins[key].requires)

    def _question(self) -> Question:
        return Question(
            requirements=tuple(self._requirements),
            indexes=self._theirs,
            stand_ins=tuple(self._stand_ins.values()),
            excluded=tuple(self._excluded),
            preferred=tuple(self._preferred),
            is_closed=self._install.is_closed,
            constraints=_by_name(self._install.constraints),
            overrides=_by_name(self._install.overrides),
        )

    def _solve(self) -> dict[str, Pin]:
        for _ in range(MOST_ROUNDS):
            try:
                pins = self._uv.pins(self._question())
            except Unresolved as failure:
                names = failure.lacking_wheels
                offered = [name for name in names if self._offer_sources(name)]
                if not (offered or [name for name in names if self._offer_sources(name, even_beside_wheels=True)]):
                    raise
                continue
            chosen = [(name, pin.version) for name, pin in pins.items() if (name, pin.version) in self._unopened]
            if self._install.is_closed or not [key for key in chosen if self._open(key)]:
                return pins
        raise Unresolved(f"its packages without wheels were not settled in {MOST_ROUNDS} rounds")

    def _newest(self, wanted: Wanted, files: list[File]) -> Release | None:
        platform = self._platform
        usable = (one for one in files if not one.tags or one.is_for_the_system(platform))
        releases = {one.release for one in usable if one.allows(platform) and not one.is_yanked}
        specifiers = ",".join(_specifier(one) for one in self._named if one.name == wanted.name)
        return max(SpecifierSet(specifiers).filter(releases), default=None)

    def _behind(self, pins: dict[str, Pin]) -> Iterator[tuple[Wanted, Release]]:
        for wanted in {one.name: one for one in self._named if not one.version and one.name in pins}.values():
            version = Release(pins[wanted.name].version)
            newest = self._newest(wanted, self._files(wanted.name))
            is_kept = f"{wanted.name}=={version}" in self._preferred
            if newest and not is_kept and version < Release(newest.public):
                yield wanted, newest

    def _lacking_for(self, wanted: Wanted, newest: Release) -> tuple[str, ...] | None:
        """What lacks a wheel, if that release is asked for alone. None if it resolves so."""
        try:
            self._uv.pins(self._question()._replace(requirements=(_line(wanted, f"=={newest}"),), preferred=()))
        except Unresolved as failure:
            return failure.lacking_wheels
        return None

    def _without_holding_back(self) -> dict[str, Pin]:
        pins, probed = self._solve(), {}
        for _ in range(MOST_PROBES):
            behind = next((one for one in self._behind(pins) if one[0].name not in probed), None)
            if behind is None:
                break
            self._progress(f"asking why {behind[0].name} is not {behind[1]}")
            lacking = self._lacking_for(*behind)
            if lacking and [name for name in lacking if self._offer_sources(name)]:
                pins = self._solve()
            else:
                probed[behind[0].name] = lacking
        reasons = (self._why_behind(wanted, newest, pins, probed) for wanted, newest in self._behind(pins))
        self.remarks += filter(None, reasons)
        return pins

    def _why_behind(
        self, wanted: Wanted, newest: Release, pins: dict[str, Pin], probed: dict[str, tuple[str, ...] | None]
    ) -> str:
        """Nothing where other requirements hold it back, as they would for any installer."""
        pin, lacking = pins[wanted.name], probed.get(wanted.name)
        start = f"{wanted.name} resolved to {pin.version}, not to the newest allowed, {newest}"
        if self._their_index(pin):
            return f"{start}, because the project's index was asked first; pip with --extra-index-url takes the newest"
        if not lacking:
            return "" if wanted.name in probed else start
        platform = self._platform
        where = f"Python {platform.python or USUAL_PYTHON}" + (f" and glibc {platform.glibc}" if platform.glibc else "")
        return f"{start}, for which {', '.join(lacking)} has no wheel with {where}; an installer may try to build that"

    def _their_index(self, pin: Pin) -> tuple[str, ...]:
        return tuple(index for index in self._theirs if index.rstrip("/") == pin.index_url.rstrip("/"))[:1]

    def _led_by(self, requires: dict[str, list[str]]) -> dict[str, Wanted]:
        """The direct requirement that is nearest to each package."""
        found: dict[str, Wanted] = {}
        for wanted in self._direct:
            found.setdefault(wanted.name, wanted)
        waiting = list(found)
        for name in waiting:
            for other in requires.get(name, ()):
                if other not in found:
                    found[other] = found[name]
                    waiting.append(other)
        return found

    def _packages(self, pins: dict[str, Pin]) -> Iterator[Wanted]:
        requires: dict[str, list[str]] = {}
        for name, pin in pins.items():
            for parent in pin.required_by:
                requires.setdefault(parent, []).append(name)
        led_by, urls = self._led_by(requires), self._uv.wheel_urls(self._question(), pins)
        for name, pin in pins.items():
            leader, needed = led_by.get(name, self._direct[0]), tuple(requires.get(name, ()))
            if name in self._by_url:
                yield self._by_url[name]._replace(version=pin.version, specifier="", requires=needed)
            elif f"{name}=={pin.version}" not in self._preferred:
                source = self._sources.get((name, pin.version))
                file = source or best_wheel(filter(None, map(file_at, urls.get(name, ()))), self._platform)
                yield Wanted(
                    name=name,
                    location=leader.location,
                    version=pin.version,
                    extras=pin.extras,
                    indexes=self._their_index(pin),
                    url=file.url if file else "",
                    form="source" if source else "wheel",
                    requires=needed,
                    direct=leader.name == name and leader.direct,
                    group=leader.group,
                )
        for name, wanted in self._by_url.items():
            if name not in pins:
                yield wanted._replace(form=wanted.form or ("wheel" if wanted.url.endswith(".whl") else "source"))

    def closed(self) -> Install:
        """Without what is present and stays. Raises Unresolved."""
        self._requirements += [_line(one, _specifier(one)) for one in self._named]
        self._keep_what_is_present()
        for wanted in self._by_url.values():
            self._take_by_url(wanted)
        names = list(dict.fromkeys(one.name for one in self._named))
        with ThreadPoolExecutor(2 * AT_A_TIME) as pool:
            list(pool.map(self._files, names))
        for index in filter(self._indexes.failures.get, self._theirs):
            # uv passes over an index that refuses it, and would take another build from the next.
            raise Unresolved(f"the index {without_login(index)} can't be read: {self._indexes.failures[index]}")
        for name in names:
            self._offer_sources(name)
        others = (one for one in self._install.packages if one.ecosystem != "pypi")
        return self._install._replace(packages=(*others, *self._packages(self._without_holding_back())), is_closed=True)
