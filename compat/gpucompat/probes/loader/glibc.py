"""glibc's search for a shared library: _dl_map_object in its elf/dl-load.c, and ld.so(8)."""

import re
from collections.abc import Iterator
from itertools import chain

from gpucompat.formats.blob import FormatError
from gpucompat.formats.elf import Elf
from gpucompat.formats.ldcache import LdCache
from gpucompat.model import search
from gpucompat.model.consumer import Copy
from gpucompat.model.paths import folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.probes.loader.process import Binaries, File, Loaded, Preload, Process
from gpucompat.system.files import Inode
from gpucompat.system.machine import Machine
from gpucompat.system.unread import Obstacle

_TOKEN = re.compile(r"\$(?:(?P<bare>ORIGIN|LIB|PLATFORM)\b|\{(?P<braced>ORIGIN|LIB|PLATFORM)\})")
# The first processor's flags lie within this much of /proc/cpuinfo, which is slow to read whole.
_FIRST_PROCESSOR = 8192
_LONGEST_SETTINGS = 65536
_HASWELL = frozenset(["avx2", "bmi1", "bmi2", "fma", "abm", "movbe", "popcnt"])
# The sub-folders of glibc-hwcaps in the order of the search, and the processor flags that each calls for.
_LEVELS = {
    "x86-64-v4": frozenset(["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"]),
    "x86-64-v3": _HASWELL,
    "x86-64-v2": frozenset(["sse4_2", "popcnt", "cx16"]),
}


class _SearchPath(NamedTuple):
    entries: str  # as they are written, with their separators
    origin: str  # what $ORIGIN stands for
    via: str


class GlibcProcess(Process):
    def __init__(self, machine: Machine, binaries: Binaries, architecture: str) -> None:
        super().__init__(machine, binaries, architecture)
        files = machine.files
        triplet = {"ppc64le": "powerpc64le"}.get(architecture, architecture) + "-linux-gnu"
        if files.is_dir(f"/lib/{triplet}") or files.is_dir(f"/usr/lib/{triplet}"):
            self._lib = f"lib/{triplet}"
            self._defaults = [f"/lib/{triplet}", f"/usr/lib/{triplet}", "/lib", "/usr/lib"]
        else:
            self._lib = "lib64"
            self._defaults = ["/lib64", "/usr/lib64"]
        self._expanded: dict[_SearchPath, list[Copy]] = {}
        self._blind: dict[str, Obstacle] = {}  # folders of search paths that we can't look into
        self.cache_damage = ""
        self._cache: LdCache | None = None
        try:
            data = files.read("/etc/ld.so.cache")
            self._cache = None if data is None else LdCache(data)
        except FormatError as error:
            self.cache_damage = str(error)
        # NVIDIA's container runtime runs ldconfig as it starts an image, so there the configuration counts.
        # Apptainer's --nv does not.
        is_rebuilt = not machine.live and not files.is_dir("/.singularity.d")
        self._configured = self._read_configuration() if is_rebuilt else []
        # A root folder may also be started in other ways, so what only its old cache lists is not called missing.
        if self._configured and machine.source == "image":
            self._cache = None

    def identity(self, real: str) -> str | Inode:
        """Hard links are one file to glibc, and uv links equal files of different wheels to each other."""
        entry = self.machine.files.stat(real)
        return entry.inode if entry and entry.inode else real

    def _read_configuration(self) -> list[str]:
        files = self.machine.files
        folders = []
        for path in [*files.glob("/etc/ld.so.conf.d", "*.conf"), "/etc/ld.so.conf"]:
            for line in files.text(path, _LONGEST_SETTINGS).splitlines():
                setting = line.partition("#")[0].strip()
                if setting.startswith("/"):
                    folders.append(setting)
        return folders

    def _cpu(self) -> frozenset[str]:
        """The words that describe the processor. A root folder or an image may run on any."""
        if not self.machine.live:
            return frozenset()
        return frozenset(self.machine.files.text("/proc/cpuinfo", _FIRST_PROCESSOR).split())

    def _platform(self) -> str:
        cpu = self._cpu()
        return "haswell" if "GenuineIntel" in cpu and cpu.issuperset(_HASWELL) else self.architecture

    def _expand(self, entry: str, origin: str) -> str:
        def value(match: re.Match[str]) -> str:
            known = {"ORIGIN": origin, "LIB": self._lib}
            token = match["bare"] or match["braced"]
            return known[token] if token in known else self._platform()

        return self.machine.absolute(_TOKEN.sub(value, entry) if "$" in entry else entry)

    def _folders(self, entries: str | None, owner: Loaded | None, via: str) -> list[Copy]:
        """The folders of a search path that exist. An empty entry is the current folder."""
        if not entries:
            return []
        search_path = _SearchPath(entries, origin=_origin(owner), via=via)
        if search_path not in self._expanded:
            self._expanded[search_path] = list(self._existing_folders(search_path))
        return self._expanded[search_path]

    def _existing_folders(self, search_path: _SearchPath) -> Iterator[Copy]:
        files = self.machine.files
        separators = ":" if search_path.via in search.LINKED_IN else "[:;]"
        for entry in dict.fromkeys(re.split(separators, search_path.entries)):
            folder = self._expand(entry, search_path.origin)
            obstacle = files.obstacle(f"{folder}/glibc-hwcaps")
            if obstacle is None and files.is_dir(folder):
                for path in self._with_hwcaps(files.real(folder)):
                    yield Copy(path, via=search_path.via, entry=entry)
            elif obstacle and self._may_hide_a_library(obstacle, entry, search_path.via):
                files.unread.meet(obstacle)
                self._blind[folder] = obstacle
                yield Copy(folder, via=search_path.via, entry=entry)

    def _may_hide_a_library(self, obstacle: Obstacle, entry: str, via: str) -> bool:
        """Many wheels still name a folder of the machine that built them, such as /root/build."""
        is_left_from_the_build = via in search.LINKED_IN and entry.startswith(("/root/", "/home/"))
        return not (obstacle.forbidden and is_left_from_the_build)

    def _with_hwcaps(self, folder: str) -> list[str]:
        if not self.in_folder(folder, "glibc-hwcaps"):
            return [folder]
        cpu = self._cpu()
        supported = [level for level, flags in _LEVELS.items() if cpu.issuperset(flags)]
        return [*(f"{folder}/glibc-hwcaps/{level}" for level in supported), folder]

    def _before_cache(self, by: Loaded | None) -> Iterator[Copy]:
        requester = _elf(by)
        # A RUNPATH, even an empty one, turns off the RPATH of every file that led here.
        if requester is None or requester.runpath is None:
            link = by
            while link:
                yield from self._rpath(link)
                link = link.parent
            yield from self._rpath(self.main)
        yield from self._folders(self.machine.environ.get("LD_LIBRARY_PATH"), self.main, search.LD_LIBRARY_PATH)
        if requester:
            yield from self._folders(requester.runpath, by, search.RUNPATH)

    def _rpath(self, owner: Loaded | None) -> list[Copy]:
        elf = _elf(owner)
        return self._folders(elf.rpath, owner, search.RPATH) if elf else []

    def _in_cache(self, name: str) -> list[str]:
        rebuilt = [self._as_ldconfig_finds(folder, name) for folder in self._configured]
        cached = self._cache.paths(name) if self._cache else []
        return list(dict.fromkeys([*rebuilt, *cached]))

    def _as_ldconfig_finds(self, folder: str, name: str) -> str:
        """ldconfig makes a missing link from a soname to its file, as from libcuda.so.1 to the stub libcuda.so."""
        path = f"{folder}/{name}"
        stem, suffix, _ = name.partition(".so")
        if not suffix or self.machine.files.stat(path):
            return path
        alike = [other for other in self.machine.files.names(folder) if other.startswith(stem + suffix)]
        for other in sorted(alike, key=_numbers, reverse=True):
            binary = self.binaries.get(f"{folder}/{other}").binary
            if isinstance(binary, Elf) and binary.soname == name:
                return f"{folder}/{other}"
        return path

    def _of_the_system(self, name: str, by: Loaded | None) -> Iterator[Copy]:
        """Where the cache and the default folders would have the file."""
        requester = _elf(by)
        if requester and requester.skips_default_folders:
            # `ld -z nodefaultlib` also rules out the cache's entries that lie in those folders.
            cached = [path for path in self._in_cache(name) if not path.startswith(tuple(self._defaults))]
            defaults = []
        else:
            cached = self._in_cache(name)
            defaults = self._defaults
        for path in cached:
            yield Copy(path, via=search.CACHE, entry=folder_of(path))
        for folder in defaults:
            yield Copy(f"{folder}/{name}", via=search.DEFAULT_FOLDER, entry=folder)

    def candidates(self, name: str, by: Loaded | None) -> Iterator[Copy]:
        by = by or self.main
        if "/" in name:
            path = self._expand(name, _origin(by))
            if self.machine.files.stat(path):
                yield Copy(path, via="its path")
            return
        for folder in self._before_cache(by):
            if found := self.in_folder(folder.path, name):
                yield folder._replace(path=found)
        for copy in self._of_the_system(name, by):
            if self.machine.files.stat(copy.path):
                yield copy

    def obstacle(self, name: str, by: Loaded | None) -> Obstacle | None:
        by = by or self.main
        in_folders = (self._blind.get(folder.path) for folder in self._before_cache(by))
        in_the_system = (self.machine.files.obstacle(copy.path) for copy in self._of_the_system(name, by))
        return super().obstacle(name, by) or next(filter(None, chain(in_folders, in_the_system)), None)

    def search_folders(self) -> Iterator[str]:
        yield from (folder.path for folder in self._before_cache(None))
        yield from self._configured
        yield from self._defaults

    def known_names(self) -> Iterator[str]:
        yield from super().known_names()
        if self._cache:
            yield from self._cache.sonames()

    def preloads(self) -> list[Preload]:
        sources = {
            search.LD_PRELOAD: self.machine.environ.get("LD_PRELOAD", ""),
            "/etc/ld.so.preload": self.machine.files.text("/etc/ld.so.preload", _LONGEST_SETTINGS),
        }
        return [Preload(name, via) for via, text in sources.items() for name in text.replace(":", " ").split()]

    def is_builtin(self, name: str) -> bool:
        return name.startswith(("ld-linux", "ld64.so", "linux-vdso"))

    def passes_over(self, file: File) -> bool:
        """A file of another architecture is skipped, but one that is no ELF file at all ends the search."""
        return file.obstacle is not None or (isinstance(file.binary, Elf) and file.binary.machine != self.architecture)


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", name)]


def _origin(loaded: Loaded | None) -> str:
    """$ORIGIN is the folder in which the loader found the file, even if the file there is a link."""
    return folder_of(loaded.how.path) if loaded else "/"


def _elf(loaded: Loaded | None) -> Elf | None:
    return loaded.file.binary if loaded and isinstance(loaded.file.binary, Elf) else None
