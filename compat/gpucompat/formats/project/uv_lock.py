"""uv.lock. It lists the packages of every platform, extra and group, so what is installed is found by a walk."""

import posixpath
from collections import deque

from gpucompat.formats.project import choosing, documents, entries, locked, markers, pyproject, uv_tables
from gpucompat.formats.project.documents import Value
from gpucompat.formats.project.files import Files, malformed
from gpucompat.formats.project.markers import Target
from gpucompat.model.project import Choices, Install, Platform, Project, Wanted
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import canonical

FORMAT = 1
_FOLDERS = ("editable", "virtual", "directory")
_MOST_WALKS = 10


class _Start(NamedTuple):
    """One of the lists of the project or of a member of its workspace."""

    package: str
    label: str  # as Wanted.group
    edges: Value


def _name(package: Value) -> str:
    return package["name"].package_name()


def _folder(package: Value) -> str:
    return "".join(package["source"][kind].text() for kind in _FOLDERS)


def _marker_name(package: str, label: str) -> str:
    """The extra by which uv's markers ask whether one side of a conflict is chosen."""
    kind, _, name = label.partition(":")
    return f"{kind}-{len(package)}-{package}-{name}" if label else f"project-{len(package)}-{package}"


class _Lock:
    def __init__(self, document: Value, member: str) -> None:
        self.document = document
        if document["version"].needed().raw != FORMAT:
            raise malformed(document["version"].location, f"only version {FORMAT} of uv's lock can be read")
        self.packages = document["package"].each()
        self._by_name: dict[str, list[Value]] = {}
        for package in self.packages:
            self._by_name.setdefault(_name(package), []).append(package)
        self.roots = [package for package in self.packages if _folder(package) == member]
        if not self.roots:
            # The root of a workspace need not be a package. Then `uv sync` installs all its members.
            members = set(map(canonical, document["manifest"]["members"].texts()))
            self.roots = [package for package in self.packages if _name(package) in members and _folder(package)]
        if not self.roots and not document["manifest"]:
            raise malformed(document.location, "it does not hold the project itself, so it may be cut short")
        self.project = _name(self.roots[0]) if len(self.roots) == 1 else ""
        self.conflicts = document["conflicts"]

    def extras(self) -> list[str]:
        names = [name for root in self.roots for name, _ in root["optional-dependencies"].items()]
        return names + [name for root in self.roots for name in root["metadata"]["provides-extras"].texts()]

    def groups(self) -> list[str]:
        tables = [self.document["manifest"]["dependency-groups"]]
        for root in self.roots:
            tables += [root["dev-dependencies"], root["metadata"]["requires-dev"]]
        return list(dict.fromkeys(name for table in tables for name, _ in table.items()))

    def starts(self, extras: list[str], groups: list[str]) -> list[_Start]:
        manifest = self.document["manifest"]
        starts = [_Start(_name(root), "", root["dependencies"]) for root in self.roots]
        starts.append(_Start("", "", manifest["requirements"]))
        for root in self.roots:
            starts += [_Start(_name(root), f"extra:{name}", root["optional-dependencies"][name]) for name in extras]
            starts += [_Start(_name(root), f"group:{name}", root["dev-dependencies"][name]) for name in groups]
        return starts + [_Start("", f"group:{name}", manifest["dependency-groups"][name]) for name in groups]

    def end_of(self, edge: Value, target: Target) -> Value:
        """An edge gives the version and source only where the name alone would not do."""
        found = [
            package
            for package in self._by_name.get(_name(edge), ())
            if all(not edge[key] or edge[key].raw == package[key].raw for key in ("version", "source"))
        ]
        if len(found) > 1:
            found = [package for package in found if _is_for(package["resolution-markers"], target)]
        if not found:
            raise malformed(edge.location, f"it needs {_name(edge)}, which the lock does not hold")
        return found[0]


def _is_for(alternatives: Value, target: Target) -> bool:
    return not alternatives.each() or any(target.meets(each.text(), each.location) for each in alternatives.each())


class _Walk:
    def __init__(self, lock: _Lock, platform: Platform, active: set[tuple[str, str]]) -> None:
        self.lock, self.platform = lock, platform
        self.target = Target(platform, [_marker_name(*each) for each in active])
        self.active = set(active)
        self._reached: dict[int, Value] = {}
        self._group: dict[int, str] = {}
        self._direct: set[int] = set()
        self._extras: dict[int, set[str]] = {}
        self._requires: dict[int, list[str]] = {}

    def follow(self, start: _Start) -> None:
        roots = {id(root.raw) for root in self.lock.roots}
        waiting: deque[tuple[int | None, Value]] = deque([(None, start.edges)])
        while waiting:
            parent, edges = waiting.popleft()
            for edge in edges.each():
                if not self.target.meets(edge["marker"].text(), edge.location):
                    continue
                package = self.lock.end_of(edge, self.target)
                key = id(package.raw)
                if key not in self._reached:
                    self._reached[key], self._group[key] = package, start.label
                    self._extras[key], self._requires[key] = set(), []
                    self.active.add((_name(package), ""))
                    waiting.append((key, package["dependencies"]))
                if (parent is None or parent in roots) and key not in self._direct:
                    self._direct.add(key)
                    self._group[key] = start.label
                if parent is not None:
                    self._requires[parent].append(_name(package))
                for extra in sorted({*edge["extra"].texts(), *edge["extras"].texts()} - self._extras[key]):
                    self._extras[key].add(extra)
                    self.active.add((_name(package), f"extra:{extra}"))
                    waiting.append((key, package["optional-dependencies"][extra]))

    def packages(self) -> list[Wanted]:
        roots = {id(root.raw) for root in self.lock.roots}
        found = [
            self._wanted(key, package)
            for key, package in self._reached.items()
            if key not in roots and not package["source"]["virtual"]
        ]
        return sorted(found, key=lambda wanted: wanted.location)

    def _wanted(self, key: int, package: Value) -> Wanted:
        source = package["source"]
        wanted = Wanted(
            name=_name(package),
            location=package["name"].location,
            version=package["version"].text(),
            extras=tuple(sorted(self._extras[key])),
            indexes=entries.indexes([source["registry"].text()]),
            requires=tuple(dict.fromkeys(self._requires[key])),
            direct=key in self._direct,
            group=self._group[key],
        )
        if source["git"]:
            return entries.at_url(wanted, "git+" + source["git"].text())
        if place := source["url"].text() or source["path"].text() or _folder(package):
            return entries.at_url(wanted, place)
        wheels = [_place(wheel) for wheel in package["wheels"].each()]
        return locked.with_file(wanted, wheels, _place(package["sdist"]), self.platform)


def _place(file: Value) -> str:
    return file["url"].text() or file["path"].text() or file["filename"].text()


def _walk(lock: _Lock, starts: list[_Start], platform: Platform) -> list[Wanted]:
    sides = {side for each in lock.conflicts.each() for side in uv_tables.conflict_members(each, lock.project)}
    active = {(start.package, start.label) for start in starts} & sides
    # An edge can switch on one side of a conflict, which the markers that were already judged may ask about.
    for _ in range(_MOST_WALKS):
        uv_tables.refuse_conflicts(lock.conflicts, lock.project, active)
        walk = _Walk(lock, platform, active)
        for start in starts:
            walk.follow(start)
        if walk.active & sides == active:
            return walk.packages()
        active = walk.active & sides
    raise malformed(lock.conflicts.location, "its conflicts depend on each other too deeply")


def _moved(asked: list[Wanted], packages: list[Wanted], path: str) -> dict[str, str]:
    """Where the manifest has since named another index for a package, which is how a CUDA build is changed."""
    held = {wanted.name: [index.rstrip("/") for index in wanted.indexes] for wanted in packages}
    return {
        str(wanted.location): f"{path} is out of date: its {wanted.name} is not from {wanted.indexes[0]}"
        for wanted in asked
        if wanted.name in held and wanted.indexes and "://" in wanted.indexes[0]
        if wanted.indexes[0].rstrip("/") not in held[wanted.name]
    }


def read(path: str, files: Files, choices: Choices, member: str = ".", default_groups: bool = True) -> Project:
    """`member` is the folder of the workspace's package that is synced, from that of the lock."""
    document = documents.toml_lock(path, files)
    lock = _Lock(document, member)
    manifest = pyproject.Manifest(entries.joined(posixpath.dirname(path), f"{member}/{pyproject.NAME}"), files)
    # What only the manifest has is no mistake of the user's: the lock is then out of date.
    all_extras, all_groups = [*lock.extras(), *manifest.extra_names()], [*lock.groups(), *manifest.group_names()]
    extras = choosing.chosen("extra", choices.extras, all_extras, path)
    groups = choosing.chosen("group", choices.groups, all_groups, path)
    if default_groups:
        labels = [start.label for start in lock.starts(extras, groups)]
        defaults = uv_tables.default_groups(manifest.uv, all_groups, lock.conflicts, lock.project, labels)
        groups = list(dict.fromkeys([*groups, *defaults]))
    starts = lock.starts(extras, groups)

    requires = document["requires-python"]
    platforms = markers.candidates(choices.platform, requires.location, files, requires.text())
    supported = document["supported-markers"]
    platforms = [platform for platform in platforms if _is_for(supported, Target(platform))]
    if not platforms:
        raise malformed(supported.location, f"it is not locked for {choices.platform.os} {choices.platform.machine}")
    platform, packages = locked.first_installable(platforms, lambda each: _walk(lock, starts, each))

    asked = pyproject.asked_for(manifest, files, platform, extras, groups)
    return Project(
        file=path,
        kind="uv.lock",
        installs=(Install(packages=tuple(packages), is_closed=True),),
        platform=platform,
        manager="uv",
        unread=locked.without_file(packages, platform)
        | _moved(asked, packages, path)
        | locked.stale(asked, packages, path),
        remarks=(*choosing.left_out("extra", extras, all_extras), *choosing.left_out("group", groups, all_groups)),
    )
