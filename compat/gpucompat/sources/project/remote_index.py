"""The files that an index has of a distribution, and which of them a platform would get.

https://packaging.python.org/en/latest/specifications/simple-repository-api/
"""

import re
from collections.abc import Callable, Iterable, Iterator
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_version, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version as Release

from gpucompat.model.project import Platform
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.sources.project.remote import glibc_of
from gpucompat.sources.project.remote_archive import file_name
from gpucompat.sources.project.remote_file import Network, NotThere, RemoteError
from gpucompat.sources.project.remote_requires import USUAL_PYTHON, marker_values
from gpucompat.sources.project.remote_settings import without_login


class File(NamedTuple):
    url: str
    name: str  # of the distribution
    release: Release
    tags: frozenset[Tag]  # none for a source archive
    python: str = ""
    is_yanked: bool = False

    def is_for_the_system(self, platform: Platform) -> bool:
        """Whether it is a wheel for this operating system and processor, whatever its Python and glibc."""
        return any(_is_for_the_system(tag, platform) for tag in self.tags)

    def allows(self, platform: Platform) -> bool:
        """Whether the index lets this Python take it."""
        try:
            return SpecifierSet(self.python).contains(marker_values(platform)["python_full_version"])
        except ValueError:
            return True

    def fits(self, platform: Platform) -> bool:
        floor = glibc_of(file_name(self.url))
        if floor and platform.glibc and platform.glibc < floor:
            return False
        python = platform.python or USUAL_PYTHON
        return any(_is_for_the_system(tag, platform) and _is_for_python(tag, python) for tag in self.tags)


def _is_for_the_system(tag: Tag, platform: Platform) -> bool:
    if tag.platform == "any":
        return True
    if platform.os == "windows":
        return tag.platform == ("win_amd64" if platform.machine == "x86_64" else "win_arm64")
    return tag.platform.startswith(("linux", "manylinux")) and tag.platform.endswith(platform.machine)


def _is_for_python(tag: Tag, python: Version) -> bool:
    match = re.fullmatch(r"(cp|py)3([0-9]{0,2})", tag.interpreter)
    # An ABI that ends in t is for the build without a global lock.
    if match is None or tag.abi.endswith("t"):
        return False
    is_a_floor = match[1] == "py" or tag.abi == "abi3"
    return int(match[2] or 0) <= python.minor if is_a_floor else match[2] == str(python.minor)


def file_at(url: str) -> File | None:
    """None unless it is named as a wheel or a source archive is."""
    try:
        if file_name(url).endswith(".whl"):
            name, release, _, tags = parse_wheel_filename(file_name(url))
            return File(url=url, name=name, release=release, tags=tags)
        name, release = parse_sdist_filename(file_name(url))
        return File(url=url, name=name, release=release, tags=frozenset())
    except ValueError:
        return None


def is_remote(url: str) -> bool:
    """A URL with a variable in it is not complete, and must not be filled in from the user's environment."""
    return re.fullmatch(r"https?://[^\s$]+", url) is not None


def is_a_page_of_links(url: str) -> bool:
    """Such a page, which pip takes with --find-links, lists the files of every distribution at once."""
    return urlsplit(url).path.endswith((".html", ".htm")) or "/releases/expanded_assets/" in url


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found.append(dict(attrs))


def _page_of(index: str, name: str) -> str:
    return index if is_a_page_of_links(index) else f"{index.rstrip('/')}/{name}/"


def _files_on(network: Network, url: str) -> list[File]:
    try:
        page = network.page(url)
    except NotThere:
        return []
    links, found = _Links(), []
    try:
        # To a browser, <![ starts a comment. Older Pythons take it for SGML, and raise AssertionError.
        links.feed(page.body.decode(errors="replace").replace("<![", "<! ["))
    except ValueError:
        raise RemoteError("its page is not sound HTML") from None
    for link in links.found:
        try:
            file = file_at(urljoin(without_login(page.url), (link.get("href") or "").partition("#")[0]))
        except ValueError:
            continue
        # A server may not point us to a file of this machine.
        if file and (url.startswith("file:") or file.url.startswith("http")):
            found.append(file._replace(python=link.get("data-requires-python") or "", is_yanked="data-yanked" in link))
    return found


class Indexes:
    """The user's indexes, behind those that a project names. No page is asked for twice."""

    def __init__(self, network: Network, default: Callable[[], str]) -> None:
        self.network, self._default = network, default
        self._pages: dict[str, list[File]] = {}
        self.failures: dict[str, str] = {}  # why each index that failed did so

    def _on(self, index: str, name: str) -> list[File]:
        # Otherwise a server that is down would be waited for once for each package.
        if index in self.failures:
            raise RemoteError(self.failures[index])
        page = _page_of(index, name)
        try:
            if page not in self._pages:
                self._pages[page] = _files_on(self.network, page)
        except RemoteError as error:
            self.failures[index] = str(error)
            raise
        return [file for file in self._pages[page] if file.name == name]

    def _in_order(self, theirs: Iterable[str]) -> Iterator[str]:
        yield from filter(is_remote, theirs)
        yield self._default()
        yield from (one.url for one in self.network.settings.extra)

    def files(self, name: str, theirs: Iterable[str]) -> list[File]:
        """Raises RemoteError."""
        return [file for index in self._in_order(theirs) for file in self._on(index, name)]

    def wheel(self, name: str, version: str, theirs: Iterable[str], platform: Platform) -> File | None:
        """From the first index that has one of this release. Raises RemoteError."""
        for index in self._in_order(theirs):
            files = (
                file
                for file in self._on(index, name)
                if canonicalize_version(file.release) == canonicalize_version(version)
            )
            if found := best_wheel(files, platform):
                return found
        return None


def best_wheel(files: Iterable[File], platform: Platform) -> File | None:
    """Of one release. Installers prefer a compiled wheel, and of those the one for the newest glibc."""

    def rank(file: File) -> tuple[bool, Version]:
        return any(tag.platform != "any" for tag in file.tags), glibc_of(file_name(file.url)) or Version("0")

    return max((file for file in files if file.fits(platform)), key=rank, default=None)
