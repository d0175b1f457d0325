"""What a project's own file asks for, and which of its parts an installed environment has."""

import re
from collections.abc import Iterator
from typing import Any

from gpucompat.formats import toml
from gpucompat.model.consumer import Dependency, Manifest
from gpucompat.model.errors import InputError
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.project import Manager
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import Requirement, canonical
from gpucompat.probes.context import Context
from gpucompat.probes.python.distributions import Packages

_MOST_MEMBERS = 200
_PIXI_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
Table = dict[str, Any]


class _Written(NamedTuple):
    dependency: Dependency
    requirement: Requirement


def _table(value: Any, *keys: str) -> Table:
    """Empty where the file has something else, which is for its manager to complain of."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _document(context: Context, path: str) -> Table:
    try:
        return toml.parse(context.files.read(path, toml.LARGEST + 1) or b"")
    except ValueError:
        return {}


def _requirement(text: str) -> Requirement | None:
    try:
        return Requirement.parse(text.partition("@")[0])
    except InputError:
        return None


def _standard(document: Table, member: str = "") -> Iterator[_Written]:
    """The lists of PEP 621 and PEP 735."""
    lists = {"": _table(document, "project").get("dependencies")}
    lists |= {f"extra:{name}": one for name, one in _table(document, "project", "optional-dependencies").items()}
    lists |= {f"group:{name}": one for name, one in _table(document, "dependency-groups").items()}
    lists.setdefault("group:dev", _table(document, "tool", "uv").get("dev-dependencies"))
    own_name = canonical(str(_table(document, "project").get("name", "")))
    for group, lines in lists.items():
        for line in filter(lambda one: isinstance(one, str), _list(lines)):
            text, _, marker = line.partition(";")
            requirement = _requirement(text)
            # An extra such as `all` only names other extras of the project.
            if requirement and requirement.name != own_name:
                dependency = Dependency(name=requirement.name, group=group, member=member, marker=marker.strip())
                yield _Written(dependency, requirement)


def _of_poetry(document: Table) -> Iterator[_Written]:
    poetry, standard = _table(document, "tool", "poetry"), list(_standard(document))
    yield from standard
    extra_of = {
        canonical(str(name)): f"extra:{extra}"
        for extra, names in _table(poetry, "extras").items()
        for name in _list(names)
    }
    tables = {"": _table(poetry, "dependencies"), "group:dev": _table(poetry, "dev-dependencies")}
    tables |= {f"group:{name}": _table(one, "dependencies") for name, one in _table(poetry, "group").items()}
    # Beside the standard lists, Poetry's own table only adds a source to their entries.
    known = {"python", *(one.dependency.name for one in standard)}
    for group, table in tables.items():
        for name in map(canonical, table):
            if name not in known:
                yield _Written(Dependency(name=name, group=group or extra_of.get(name, "")), Requirement(name))


def _members(context: Context, folder: str, document: Table) -> Iterator[_Written]:
    patterns = [
        one for one in _list(_table(document, "tool", "uv", "workspace").get("members")) if isinstance(one, str)
    ]
    paths = [path for one in patterns[:_MOST_MEMBERS] for path in context.files.glob(folder, f"{one}/pyproject.toml")]
    for path in paths[:_MOST_MEMBERS]:
        member = _document(context, path)
        if name := _table(member, "project").get("name"):
            yield from _standard(member, canonical(str(name)))


def _index_label(document: Table, dependency: Dependency) -> str:
    """The cpu or cu126 that ends the address of the index from which uv takes it."""
    uv, (kind, _, part) = _table(document, "tool", "uv"), dependency.group.partition(":")
    urls = {str(_table(index).get("name")): str(_table(index).get("url")) for index in _list(uv.get("index"))}
    for source in map(_table, _list(_table(uv, "sources").get(dependency.name))):
        url = urls.get(str(source.get("index")), "")
        if source.get(kind) == part and (label := re.search(r"/(cpu|cu[0-9]+|rocm[0-9.]+|xpu)/?$", url)):
            return label[1]
    return ""


def _is_installed(one: _Written, document: Table, packages: Packages) -> bool:
    installed = packages.get(one.requirement.name)
    if installed is None or one.requirement.admits_release(installed.version) is False:
        return False
    # Extras that exclude each other often name the same package, each from its own index.
    if _index_label(document, one.dependency) not in ("", installed.version.partition("+")[2]):
        return False
    for line in packages.requirement_lines(installed) if one.requirement.extras else ():
        text, _, marker = line.partition(";")
        extra, needed = re.fullmatch(r"""extra ?== ?['"](.*?)['"]""", marker.strip()), _requirement(text)
        if extra and needed and canonical(extra[1]) in one.requirement.extras and not packages.get(needed.name):
            return False
    return True


def _installed_parts(written: list[_Written], document: Table, packages: Packages) -> list[str]:
    """Nothing records which extras and groups were chosen, so those count whose packages are all there."""
    has: set[str] = set()
    lacks: set[str] = set()
    for one in written:
        if one.dependency.group and _is_installed(one, document, packages):
            has.add(one.dependency.group)
        elif not one.dependency.marker:
            lacks.add(one.dependency.group)
    parts = has - lacks
    for conflict in _list(_table(document, "tool", "uv").get("conflicts")):
        rivals = [f"{kind}:{name}" for one in _list(conflict) for kind, name in _table(one).items()]
        parts -= set([rival for rival in rivals if rival in parts][1:])
    return sorted(parts)


def _own_names(document: Table, dependencies: tuple[Dependency, ...]) -> tuple[str, ...]:
    name = _table(document, "project").get("name") or _table(document, "tool", "poetry").get("name", "")
    return tuple(sorted({canonical(str(name)), *(one.member for one in dependencies)} - {""}))


def of_uv_or_poetry(context: Context, manager: Manager, folder: str, packages: Packages) -> Manifest:
    file = f"{folder}/pyproject.toml"
    document = _document(context, file)
    if manager == "poetry":
        written = list(_of_poetry(document))
    else:
        written = [*_standard(document), *_members(context, folder, document)]
    parts = _installed_parts(written, document, packages)
    dependencies = tuple(dict.fromkeys(one.dependency for one in written if one.dependency.group in ("", *parts)))
    # The root of a workspace need not be a package, and can then have no dependencies.
    members = [] if _table(document, "project") else [one.member for one in dependencies if one.member]
    home = Dependency(name="", member=next(iter(members), ""))
    own = _own_names(document, dependencies)
    return Manifest(file=file, dependencies=dependencies, parts=tuple(parts), place_for_new=home, own_names=own)


def _of_feature(feature: Table, group: str, platform: str) -> Iterator[Dependency]:
    for target in ("", "unix", platform.partition("-")[0], platform):
        table = _table(feature, "target", target) if target else feature
        for key in ("dependencies", "pypi-dependencies"):
            for name in map(canonical, _table(table, key)):
                yield Dependency(name=name, group=group, platform=target, by_conda=key == "dependencies")


def of_pixi(context: Context, file: str, environment: str) -> Manifest:
    document = _document(context, file)
    in_pyproject = file_name(file) == "pyproject.toml"
    pixi = _table(document, "tool", "pixi") if in_pyproject else document
    platform = "win-64" if context.machine.windows else _PIXI_PLATFORMS.get(context.architecture, "")
    chosen = _table(pixi, "environments").get(environment)
    features = [str(name) for name in _list(chosen) or _list(_table(chosen).get("features"))]
    dependencies = list(_of_feature(pixi, "", platform))
    for name in features:
        dependencies += _of_feature(_table(pixi, "feature", name), f"group:{name}", platform)
    for one in _standard(document) if in_pyproject else ():
        # To pixi, each extra and each group is a feature.
        if one.dependency.group.partition(":")[2] in ("", *features):
            dependencies.append(one.dependency._replace(marker=""))
    platforms = _list((_table(pixi, "workspace") or _table(pixi, "project")).get("platforms"))
    stands_alone = _table(chosen).get("no-default-feature") and features
    # Most platforms have no CUDA packages, and pixi locks for all of them at once.
    home = Dependency(
        name="", group=f"group:{features[0]}" if stands_alone else "", platform=platform if len(platforms) > 1 else ""
    )
    return Manifest(
        file=file,
        dependencies=tuple(dependencies),
        environment=environment,
        place_for_new=home,
        own_names=_own_names(document, ()),
    )


def unlocked(context: Context, manager: Manager, manifest: Manifest, packages: Packages) -> tuple[str, ...]:
    """Parsing a lock takes longer than a whole diagnosis, and only its names are needed."""
    lock = context.files.text(f"{folder_of(manifest.file)}/{manager}.lock", 8 * toml.LARGEST)
    pattern = r"\n  name: ([\w.-]+)" if manager == "pixi" else r'\nname = "([\w.-]+)"'
    locked = set(map(canonical, re.findall(pattern, lock)))
    strays = [one for one in packages.all if one.name not in locked]
    if manager == "pixi":
        # conda's packages are locked under names of their own, as cupy is under cupy-core.
        strays = [one for one in strays if context.files.text(f"{one.info}/INSTALLER", 99).strip() in ("pip", "uv")]
    return tuple(sorted({one.name for one in strays}))
