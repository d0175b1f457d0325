"""One requirement as pip takes it, by name or by URL, and what several of them come to."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from gpucompat.formats.project.documents import Value
from gpucompat.formats.project.files import malformed
from gpucompat.formats.project.markers import Target
from gpucompat.model.project import Location, Wanted
from gpucompat.model.requirement import canonical

LONGEST_REQUIREMENT = 4096
MOST_ENTRIES = 10_000
ARCHIVES = (".tar.gz", ".tar.bz2", ".tar.xz", ".tgz", ".zip")
_DEFAULT_INDEX = re.compile(r"(?:https?://pypi\.(?:python\.)?org(?:/simple|/pypi)?/?)?", re.IGNORECASE)
_WHEEL = re.compile(r"(?P<name>[\w.]+)-(?P<version>\d[^-]*)(?:-[^-]+){3,4}\.whl")


def refuse_too_many(count: int, location: Location) -> None:
    if count > MOST_ENTRIES:
        raise malformed(location, f"there are more than {MOST_ENTRIES} requirements")


def without_password(url: str) -> str:
    """What we read is printed in reports and in the logs of CI."""
    return re.sub(r"^((?:git\+)?https?://)[^/]*@", r"\1", url)


def indexes(urls: Iterable[str]) -> tuple[str, ...]:
    """Those that are not the default one."""
    plain = (without_password(url) for url in urls)
    return tuple(dict.fromkeys(url for url in plain if not _DEFAULT_INDEX.fullmatch(url)))


def joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))


def file_name(url: str) -> str:
    return unquote(re.split(r"[#?]", url)[0]).replace("\\", "/").rstrip("/").rpartition("/")[2]


def from_wheel(url: str, location: Location) -> Wanted | None:
    """None if that is not a wheel's name."""
    match = _WHEEL.fullmatch(file_name(url))
    if match is None:
        return None
    return Wanted(
        name=canonical(match["name"]),
        location=location,
        version=match["version"],
        url=without_password(url),
        form="wheel",
        direct=True,
    )


def at_url(wanted: Wanted, url: str) -> Wanted:
    """It comes from that file, repository or folder."""
    if wheel := from_wheel(url, wanted.location):
        return wanted._replace(version=wheel.version, specifier="", url=wheel.url, form="wheel")
    return wanted._replace(url=without_password(url), form="source")


def with_specifier(wanted: Wanted, specifier: str) -> Wanted:
    if len(specifier) > LONGEST_REQUIREMENT:
        raise malformed(wanted.location, f"a requirement is longer than {LONGEST_REQUIREMENT} characters")
    try:
        clauses = sorted(SpecifierSet(specifier), key=str)
    except InvalidSpecifier:
        raise malformed(wanted.location, f"{specifier[:80]!r} is not a version or a range of versions") from None
    pins = [clause.version for clause in clauses if clause.operator in ("==", "===") and "*" not in clause.version]
    # Of ==2.1.0 and ==2.1.0+cu118, the longer says more. Pins that contradict each other stay a specifier.
    for pin in sorted(pins, key=len, reverse=True):
        if is_within(pin, specifier):
            return wanted._replace(version=str(Version(pin)), specifier="")
    return wanted._replace(version="", specifier=",".join(map(str, clauses)))


def is_within(version: str, specifier: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except ValueError:
        # packaging raises the plain kind, and none of its own, for a number of thousands of digits.
        return False


def parse(text: str, location: Location, target: Target) -> Wanted | None:
    """A requirement of PEP 508. None if its marker leaves it out."""
    if len(text) > LONGEST_REQUIREMENT:
        raise malformed(location, f"a requirement is longer than {LONGEST_REQUIREMENT} characters")
    # A URL may hold a semicolon, so there a space must stand beside the one that starts the marker.
    body, *marker = re.split(r"\s;|;\s" if "://" in text else ";", text, maxsplit=1)
    try:
        requirement = Requirement(body.strip())
    except InvalidRequirement:
        hint = "; write == for an exact version" if re.search(r"[^=<>!~]=[^=]", body) else ""
        raise malformed(location, f"{text.strip()[:80]!a} is not a valid requirement{hint}") from None
    if marker and not target.meets(marker[0], location):
        return None
    extras = tuple(sorted(map(canonical, requirement.extras)))
    wanted = Wanted(name=canonical(requirement.name), location=location, extras=extras, direct=True)
    if requirement.url:
        return at_url(wanted, requirement.url)
    return with_specifier(wanted, str(requirement.specifier))


def specifier_of(wanted: Wanted) -> str:
    return f"=={wanted.version}" if wanted.version else wanted.specifier


def narrowed(first: Wanted, second: Wanted) -> Wanted:
    """What meets both. Its place is that of the one that decides its version."""
    extras = tuple(sorted({*first.extras, *second.extras}))
    if first.url:
        return first._replace(extras=extras)
    if second.url:
        return second._replace(extras=extras, direct=first.direct, group=first.group)
    both = with_specifier(first, ",".join(filter(None, [specifier_of(first), specifier_of(second)])))
    location = second.location if both.version and both.version != first.version else first.location
    return both._replace(extras=extras, location=location, indexes=first.indexes or second.indexes)


def merged(packages: Iterable[Wanted], constraints: Iterable[Wanted] = ()) -> tuple[Wanted, ...]:
    """One for each name. A constraint narrows a package that is asked for, and adds none."""
    by_name: dict[str, Wanted] = {}
    for wanted in packages:
        earlier = by_name.get(wanted.name)
        by_name[wanted.name] = _narrowed_within_limit(earlier, wanted) if earlier else wanted
    for constraint in constraints:
        if earlier := by_name.get(constraint.name):
            by_name[constraint.name] = _narrowed_within_limit(earlier, constraint)
    return tuple(by_name.values())


def _narrowed_within_limit(first: Wanted, second: Wanted) -> Wanted:
    """Each step reads all earlier clauses again, so their number must have an end."""
    if len(first.specifier) + len(first.extras) > 400:
        raise malformed(second.location, f"{second.name} is asked for in too many different ways")
    return narrowed(first, second)


def git_url(table: Value) -> str:
    """Of a dependency that uv, Poetry or pixi writes as a table."""
    revision = table["rev"].text() or table["tag"].text() or table["branch"].text()
    url = "git+" + table["git"].text().removeprefix("git+")
    return f"{url}@{revision}" if revision else url


def name_in(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def is_folder(wanted: Wanted) -> bool:
    is_remote = "://" in wanted.url or wanted.url.startswith("git+")
    return wanted.form == "source" and not is_remote and not wanted.url.endswith(ARCHIVES)
