"""The true identity of each library file: its version, its CUDA major, and what wrote it."""

import contextlib
import re
from typing import Any

from gpucompat.formats.encoding import parse_json
from gpucompat.matrix.rows import LibraryKind
from gpucompat.model.consumer import Library, Owner
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.host import Toolkit
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.native import contents
from gpucompat.probes.python.distributions import Packages, Recorded
from gpucompat.system.process import start_script

_CUDNN_CORES = ("libcudnn_graph.so.9", "libcudnn_ops_infer.so.8", "cudnn_graph64_9.dll", "cudnn_ops_infer64_8.dll")
MOST_CHILDREN = 16


class Claim(NamedTuple):
    """A wheel's word that it wrote a file."""

    owner: Owner
    recorded: Recorded


class Identities:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._files = context.files
        self._matrices = context.matrices
        self._sites: dict[str, Packages] = {}
        self._loadable: set[str] = set()
        self.known: dict[str, Library] = {}

    def of(self, path: str, kind: LibraryKind, may_load: bool = False) -> Library:
        """`may_load`: if its files can't tell its version, `finish` may ask it in a child process."""
        real = self._files.real(path)
        if real not in self.known:
            self.known[real] = self._identify(real, kind)
        if may_load:
            self._loadable.add(real)
        return self.known[real]

    def _identify(self, real: str, kind: LibraryKind) -> Library:
        entry = self._files.stat(real)
        size = entry.size if entry else 0
        owner, displaced = self._wheel_owner(real, kind, size)
        owner = owner or self._conda_owner(real, kind, size)
        library = Library(path=real, name=kind.name, owner=owner, displaced=displaced, size=size)
        release = Version.find(owner.version) if owner and owner.name != "cudatoolkit" else None
        if owner and release and owner.cuda_major:
            origin = f"{owner}, by the size that it recorded"
            return library._replace(version=Known(release, origin), cuda_major=Known(owner.cuda_major, origin))
        try:
            version = Known(release, str(owner)) if release else self._version(real, kind)
            return library._replace(version=version, cuda_major=self._cuda_major(real, kind, version.get()))
        except ValueError as error:
            return library._replace(version=Unknown(str(error)), cuda_major=Unknown(str(error)))

    def packages_at(self, site: str) -> Packages:
        if site not in self._sites:
            self._sites[site] = Packages(self._files, [site])
        return self._sites[site]

    def claims(self, site: str, relative: str, kind: LibraryKind) -> list[Claim]:
        """The wheels in `site` that list this file."""
        packages, wheel = self.packages_at(site), self._matrices.catalogue[kind.family or kind.name].wheel
        found = []
        for distribution in (d for d in packages.all if d.name.startswith(wheel)):
            recorded = packages.recorded(distribution, relative)
            content = self._matrices.library_of_wheel(distribution.name, distribution.version)
            if recorded and content:
                folder = re.match(r"nvidia/cu([0-9]{2})/", relative)
                major = int(folder[1]) if folder else content[1]
                owner = Owner(kind="wheel", name=distribution.name, version=distribution.version, cuda_major=major)
                found.append(Claim(owner, recorded))
        return found

    def _wheel_owner(self, real: str, kind: LibraryKind, size: int) -> tuple[Owner | None, tuple[Owner, ...]]:
        """The wheel that wrote this file, and the wheels whose file it has replaced."""
        plain = real.replace("\\", "/")
        at = plain.rfind("/nvidia/")
        claims = self.claims(real[:at], plain[at + 1 :], kind) if at >= 0 else []
        fitting = [claim for claim in claims if claim.recorded.size == size]
        # The file is hashed only if its size leaves a doubt, because it may be hundreds of megabytes long.
        if len({claim.recorded.digest for claim in fitting}) > 1:
            digest = self._digest(real)
            if digest is None:
                return None, ()
            fitting = [claim for claim in fitting if claim.recorded.digest == digest]
        displaced = tuple(claim.owner for claim in claims if claim not in fitting)
        if not fitting:
            return None, displaced
        if len({claim.owner.cuda_major for claim in fitting}) > 1:
            # A file that is the same in the wheels for two majors of CUDA serves both.
            return fitting[0].owner._replace(cuda_major=None), displaced
        return fitting[0].owner, displaced

    def _digest(self, real: str) -> str | None:
        import base64
        import hashlib

        digest = hashlib.sha256()
        try:
            blob = self._files.open(real)
            for at in range(0, blob.size, 1 << 22):
                digest.update(blob.read_up_to(at, 1 << 22))
        except (OSError, ValueError) as error:
            self._files.unread.add(real, getattr(error, "strerror", None) or str(error), "verdict")
            return None
        return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")

    def _conda_owner(self, real: str, kind: LibraryKind, size: int) -> Owner | None:
        plain = real.replace("\\", "/")
        place = re.search(r"/(?:targets/[^/]{1,40}/lib|lib|Library/bin|bin)/[^/]{1,200}$", plain)
        if not place:
            return None
        meta = f"{real[: place.start()]}/conda-meta"
        relative = place[0].removeprefix("/")
        name = self._matrices.catalogue[kind.family or kind.name].conda
        for entry in self._files.names(meta):
            # A record is named NAME-VERSION-BUILD.json, and NAME may end in a platform, as in _linux-64.
            package = entry.rsplit("-", 2)[0].partition("_")[0]
            if package not in (name, f"lib{name}", "cudatoolkit"):
                continue
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                record = parse_json(self._files.read(f"{meta}/{entry}") or b"")
                sizes = {path["_path"]: path.get("size_in_bytes") for path in record["paths_data"]["paths"]}
                if sizes.get(relative) == size:
                    return _conda_package(record)
        return None

    def _soname_digits(self, real: str) -> str:
        binary = self._context.binaries.get(real).binary
        named = self._matrices.library_named(binary.soname if binary and binary.soname else file_name(real))
        return named[1] if named else ""

    def _cudnn_core(self, real: str, kind: LibraryKind) -> Library | None:
        """Most of cuDNN's parts don't show their version. The core in the same folder was installed with them."""
        if "cudnn" not in kind.name:
            return None
        for name in _CUDNN_CORES:
            core, path = self._matrices.library_named(name), f"{folder_of(real)}/{name}"
            same_major = core is not None and core[1] == self._soname_digits(real)[:1]
            if core and same_major and core[0].name != kind.name and self._files.is_file(path):
                return self.of(path, core[0]) if self._files.real(path) != real else None
        return None

    def _version(self, real: str, kind: LibraryKind) -> Fact[Version]:
        file = self._context.binaries.get(real)
        if file.binary is None or file.damage:
            return Unknown(file.damage)
        soname = Version.find(self._soname_digits(real))
        named = Version.find(file_name(real).partition(".so.")[2])
        if named and (len(named.parts) < 3 or not soname or named.major != soname.major):
            named = None
        inside = contents.version(file.binary, kind, soname.major if soname else None)
        if inside:
            return Known(named if named and named.within(inside) else inside, "its contents")
        if named:
            return Known(named, "its file name and soname")
        if banner := contents.banner_version(file.binary, kind):
            return Known(banner, "its contents")
        core = self._cudnn_core(real, kind)
        if core and (version := core.version.get()):
            return Known(version, f"{file_name(core.path)} beside it")
        return Unknown("neither its name nor its contents tell its version")

    def _cuda_major(self, real: str, kind: LibraryKind, version: Version | None) -> Fact[int]:
        digits, binary = self._soname_digits(real), self._context.binaries.get(real).binary
        majors = self._matrices.cuda_majors_of_soname(kind.name, digits)
        soname = Version.find(digits) if ".so" in real else None
        if soname and kind.follows_cuda and soname.major >= 11:
            return Known(soname.major, "its soname")
        if version and (major := self._matrices.cuda_major_of(kind.name, version)):
            return Known(major, f"{kind.label} {version} was released with CUDA {major}")
        if binary and not binary.damage and (major := contents.cuda_major(binary, kind)):
            return Known(major, "its contents")
        core = self._cudnn_core(real, kind)
        if core and (major := core.cuda_major.get()):
            return Known(major, f"{file_name(core.path)} beside it")
        # The newest soname may go on into a CUDA that the matrices don't have yet.
        if len(majors) == 1 and max(majors) < self._matrices.components[-1].cuda.major:
            return Known(max(majors), "its soname")
        return Unknown(f"nothing in {file_name(real)} tells which CUDA it is for")

    def finish(self, toolkits: tuple[Toolkit, ...]) -> tuple[Library, ...]:
        machine, catalogue = self._context.machine, self._matrices.catalogue
        doubtful = [
            library
            for path, library in self.known.items()
            if machine.live and path in self._loadable and not library.version.get()
            if catalogue[library.name].version_call and not self._context.binaries.get(path).damage
        ]
        jobs = [
            start_script(
                "library", [library.path, catalogue[library.name].version_call], machine.timeout, machine.environ
            )
            for library in doubtful[:MOST_CHILDREN]
        ]
        for library, job in zip(doubtful, jobs, strict=False):
            outcome, kind = job.wait(), catalogue[library.name]
            facts = outcome.merged()
            version: Fact[Version] = Unknown(facts.get("cannot") or f"{kind.version_call}: {outcome.detail}")
            if (parts := facts.get("parts")) and parts[0] > 0 and 0 <= min(parts) <= max(parts) < 10**9:
                version = Known(_decoded(parts, kind), kind.version_call)
            with contextlib.suppress(ValueError):
                major = self._cuda_major(library.path, kind, version.get())
                self.known[library.path] = library._replace(version=version, cuda_major=major)
        return tuple(_with_toolkit(library, toolkits) for library in self.known.values())


def _conda_package(record: dict[str, Any]) -> Owner:
    pins = " ".join([f"{record['name']} {record['version']}", *record.get("depends", [])])
    pinned = re.search(r"(?:cuda-version|cudatoolkit) [>=]{0,2}([0-9]{1,2})", pins)
    major = int(pinned[1]) if pinned else None
    return Owner(kind="conda", name=str(record["name"]), version=str(record["version"]), cuda_major=major)


def _decoded(parts: list[int], kind: LibraryKind) -> Version:
    if len(parts) > 1:
        return Version.of(*parts)
    if kind.version_scale:
        return Version.from_library_number(parts[0], kind.version_scale)
    return Version.from_cuda_number(parts[0])


def _with_toolkit(library: Library, toolkits: tuple[Toolkit, ...]) -> Library:
    """A file in a toolkit's folder is that toolkit's only if it is of the same CUDA."""
    if library.owner is not None:
        return library
    for toolkit in toolkits:
        version = toolkit.version.get()
        inside = library.path.startswith((f"{toolkit.root}/", f"{toolkit.root}\\"))
        if inside and version and library.cuda_major.get() == version.major:
            owner = Owner(kind="toolkit", name="CUDA toolkit", version=str(version.cut()), cuda_major=version.major)
            return library._replace(owner=owner)
    return library
