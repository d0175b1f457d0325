"""The set of files that a process has loaded, and how each came to be there. Only the search differs by OS."""

from collections.abc import Iterator

from gpucompat.formats import executable
from gpucompat.formats.binary import Binary
from gpucompat.formats.blob import FormatError, ReadError
from gpucompat.model import search
from gpucompat.model.consumer import Copy, Use
from gpucompat.model.paths import file_name
from gpucompat.model.record import NamedTuple
from gpucompat.system.files import Inode
from gpucompat.system.machine import Machine
from gpucompat.system.unread import Obstacle

# The use that matters most comes first.
USES: tuple[Use, ...] = ("required", "optional", "unused")
# A fix may take an entry out of a search path, and must then know whether another step still leads to the same file.
_LISTED_BY_ENTRY = (*search.VARIABLES, search.RUNPATH)


class File(NamedTuple):
    real: str
    binary: Binary | None
    damage: str = ""  # why the loader fails on it
    obstacle: Obstacle | None = None  # why we could not read it

    @property
    def loadable(self) -> Binary | None:
        """Its contents, if the loader would accept them."""
        return None if self.damage else self.binary

    @property
    def problem(self) -> str:
        """Why it is not loadable."""
        return self.obstacle.why if self.obstacle else self.damage


class Binaries:
    """Parses each file once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._files = machine.files
        self._parsed: dict[str, File] = {}

    def get(self, path: str, keep: bool = True) -> File:
        """A file that is kept holds the tables that were read from it until it is released."""
        real = self._files.real(path)
        file = self._parsed.get(real) or self._parse(real)
        if file.obstacle:
            self._files.unread.meet(file.obstacle)
        if keep:
            self._parsed[real] = file
        return file

    def _parse(self, real: str) -> File:
        try:
            binary = executable.parse(self._files.open(real))
        except ReadError as error:
            return File(real, binary=None, obstacle=Obstacle(real, str(error)))
        except FormatError as error:
            return File(real, binary=None, damage=str(error))
        except OSError as error:
            obstacle = self._files.failed(real, error)
            if obstacle is None:
                return File(real, binary=None, damage=error.strerror or "it can't be read")
            # Any other failure is ours, and says nothing against the file.
            damage = obstacle.why if self._machine.stops_its_programs(obstacle) else ""
            return File(real, binary=None, damage=damage, obstacle=obstacle)
        return File(real, binary, damage=binary.damage)

    def release(self, paths: list[str]) -> None:
        for path in paths:
            self._parsed.pop(self._files.real(path), None)


class Loaded(NamedTuple):
    how: Copy  # with the path as the loader found it, which $ORIGIN depends on
    file: File
    parent: "Loaded | None" = None  # the file that listed it as a need; None for one opened at run time
    native: bool = False  # on Windows: opened by native code, which searches PATH


class Need(NamedTuple):
    name: str
    by: Loaded | None
    loaded: Loaded | None
    use: Use = "required"


class Preload(NamedTuple):
    name: str
    via: str  # the setting that names it


class Process:
    def __init__(self, machine: Machine, binaries: Binaries, architecture: str) -> None:
        self.machine = machine
        self.binaries = binaries
        self.architecture = architecture
        self.main: Loaded | None = None
        self.searches_path = False  # on Windows: as Python before 3.8 does for the imports of an extension
        self.loaded: dict[str, Loaded] = {}  # by real path, in load order
        self.needs: dict[str, Need] = {}
        self._by_name: dict[str, Loaded] = {}
        self._by_identity: dict[str | Inode, Loaded] = {}
        self._listings: dict[str, dict[str, str] | None] = {}

    def key(self, name: str) -> str:
        """A name as the loader compares it."""
        return name

    def identity(self, real: str) -> str | Inode:
        """What tells the loader that it has this file already."""
        return real

    def candidates(self, name: str, by: Loaded | None) -> Iterator[Copy]:
        """Every file of this name, in the order of the search."""
        raise NotImplementedError

    def search_folders(self) -> Iterator[str]:
        """Where a program with no search path of its own looks."""
        raise NotImplementedError

    def known_names(self) -> Iterator[str]:
        """Every name that such a program could find."""
        return (name for folder in self.search_folders() for name in self.machine.files.names(folder))

    def is_builtin(self, name: str) -> bool:
        """Whether the OS supplies this library without a file that we could find."""
        raise NotImplementedError

    def passes_over(self, file: File) -> bool:
        """Whether the search goes on as if this file were not there."""
        raise NotImplementedError

    def obstacle(self, name: str, by: Loaded | None) -> Obstacle | None:
        """The first place in the search for this name that could not be read."""
        files = (self.binaries.get(copy.path) for copy in self.candidates(name, by))
        return next((file.obstacle for file in files if file.obstacle), None)

    def add_folder(self, folder: str) -> None:
        """os.add_dll_directory, where there is such a thing."""

    def fork(self) -> "Process":
        """A process that has loaded the same so far. The two share only what was read from the disk."""
        child = object.__new__(type(self))
        child.__dict__.update(self.__dict__)
        child.loaded = dict(self.loaded)
        child.needs = dict(self.needs)
        child._by_name = dict(self._by_name)
        child._by_identity = dict(self._by_identity)
        return child

    def _listing(self, folder: str) -> dict[str, str] | None:
        """The folder's names by their keys, or None for a folder that may be searched but not listed."""
        if folder not in self._listings:
            with self.machine.files.unread.bearing_on(None):
                names = self.machine.files.names(folder)
            if not names and self.machine.files.is_dir(folder):
                self._listings[folder] = None
            else:
                self._listings[folder] = {self.key(name): name for name in names}
        return self._listings[folder]

    def in_folder(self, folder: str, name: str) -> str | None:
        listing = self._listing(folder)
        entry = name if listing is None else listing.get(self.key(name))
        if not entry:
            return None
        path = f"{folder.rstrip('/')}/{entry}"
        return path if self.machine.files.stat(path) else None

    def matches(self, name: str, by: Loaded | None) -> Iterator[tuple[Copy, File]]:
        for copy in self.candidates(name, by):
            file = self.binaries.get(copy.path)
            if not self.passes_over(file):
                yield copy, file

    def holder(self, name: str) -> Loaded | None:
        """The loaded file that answers to this name."""
        return self._by_name.get(self.key(name))

    def loaded_as(self, path: str) -> Loaded | None:
        """The loaded file that this path leads to."""
        real = self.machine.files.real(path)
        return self.loaded.get(real) or self._by_identity.get(self.identity(real))

    def copies(self, need: Need) -> tuple[Copy, ...]:
        """The winner, then each copy that it hides, by real path."""
        found = [(need.loaded.how, need.loaded.file)] if need.loaded else []
        found += self.matches(need.name, need.by)
        copies: dict[Copy, Copy] = {}
        for copy, file in found:
            real = copy._replace(path=file.real)
            identity = real if copy.via in _LISTED_BY_ENTRY else Copy(file.real)
            copies.setdefault(identity, real)
        return tuple(copies.values())

    def _admit(self, loaded: Loaded, waiting: list[Loaded]) -> Loaded:
        """A file is loaded once, however many names lead to it. `waiting` holds the files whose needs come next."""
        # Each damaged file is reported by its own name, though all empty files may be links to one.
        identity = self.identity(loaded.file.real) if loaded.file.loadable else loaded.file.real
        if identity not in self._by_identity:
            self.loaded[loaded.file.real] = self._by_identity[identity] = loaded
            self._by_name.setdefault(self.key(self.own_name(loaded)), loaded)
            if loaded.file.loadable:
                waiting.append(loaded)
        return self._by_identity[identity]

    def own_name(self, loaded: Loaded) -> str:
        """The name under which a loaded file answers later needs."""
        binary = loaded.file.loadable
        return binary.soname if binary else file_name(loaded.how.path)

    def _search(self, name: str, by: Loaded | None, waiting: list[Loaded], *, listed: bool) -> Loaded | None:
        match = next(self.matches(name, by), None)
        if match is None:
            return None
        copy, file = match
        if listed and by:
            found = Loaded(copy, file, parent=by, native=by.native)
        else:
            # A file that asks for a library at run time does so from native code.
            found = Loaded(copy, file, native=by is not None)
        loaded = self._admit(found, waiting)
        self._by_name[self.key(name)] = loaded
        return loaded

    def _resolve(self, name: str, by: Loaded | None, waiting: list[Loaded], *, listed: bool, use: Use) -> Need:
        """`listed` says that `by` has the name in its headers, and does not ask for it at run time."""
        loaded = self.holder(name) or self._search(name, by, waiting, listed=listed)
        need = Need(name, by=by, loaded=loaded, use=use)
        if loaded is None and self.is_builtin(name):
            return need
        # The first need of a name stands until one that matters more follows. So a need that failed stays failed,
        # even if another file finds the library later.
        earlier = self.needs.get(self.key(name))
        if earlier and USES.index(earlier.use) <= USES.index(use):
            return need
        self.needs[self.key(name)] = need
        # A library that was only preloaded is gone through again, because its needs matter as much as it does.
        if loaded and loaded.file.loadable and loaded not in waiting:
            waiting.append(loaded)
        return need

    def _load_needs(self, waiting: list[Loaded], use: Use) -> None:
        """The loader goes breadth first, so `waiting` grows while we go through it."""
        for loaded in waiting:
            assert loaded.file.binary
            for name in loaded.file.binary.needed:
                self._resolve(name, loaded, waiting, listed=True, use=use)

    def preloads(self) -> list[Preload]:
        """Files that the loader forces into every program."""
        return []

    def start(self, program: str | None) -> None:
        waiting: list[Loaded] = []
        if program:
            file = self.binaries.get(program)
            self.main = self._admit(Loaded(Copy(file.real, via="the program"), file, native=True), waiting)
        for preload in self.preloads():
            match = next(self.matches(preload.name, self.main), None)
            if match is None:
                continue
            copy, file = match
            # The loader only warns of a preload that it can't use, and tries no other copy.
            if file.loadable:
                how = Copy(copy.path, via=preload.via, entry=preload.name)
                self._admit(Loaded(how, file, parent=self.main), waiting)
        self._load_needs(waiting, "required")

    def open(self, path: str, via: str, native: bool = False, use: Use = "required") -> Loaded:
        """dlopen with a path."""
        waiting: list[Loaded] = []
        loaded = self._admit(Loaded(Copy(path, via), self.binaries.get(path), native=native), waiting)
        self._load_needs(waiting, use)
        return loaded

    def request(self, name: str, by: Loaded | None, use: Use = "required") -> Need:
        """dlopen with a bare name."""
        waiting: list[Loaded] = []
        need = self._resolve(name, by, waiting, listed=False, use=use)
        self._load_needs(waiting, use)
        return need

    def missing(self) -> set[str]:
        return {key for key, need in self.needs.items() if need.loaded is None and need.use == "required"}
