"""What ELF and PE files have in common."""

from gpucompat.formats.blob import Blob
from gpucompat.model.record import NamedTuple


class Import(NamedTuple):
    name: str
    library: str = ""  # the file that must define it, where the format says so


class Binary:
    blob: Blob
    machine: str
    executable: bool
    soname: str = ""
    needed: tuple[str, ...] = ()
    damage: str = ""  # why the loader would refuse it, or crash on it

    def section(self, name: str) -> Blob | None:
        raise NotImplementedError

    def fatbins(self) -> Blob | None:
        raise NotImplementedError

    def constants(self) -> Blob | None:
        """The section that holds string literals."""
        raise NotImplementedError

    def exports(self, name: str) -> bool:
        raise NotImplementedError

    def imports(self) -> list[Import]:
        """The symbols that it can't do without."""
        raise NotImplementedError

    def may_open_libraries(self) -> bool:
        """False if it has no way to load a library by name as it runs."""
        return True

    def body(self, symbol: str, longest: int) -> bytes | None:
        """The bytes of an exported function or variable."""
        raise NotImplementedError

    def text_after(self, marker: bytes, size: int = 64) -> str | None:
        """What follows `marker` among the string literals."""
        constants = self.constants()
        if constants:
            for at in constants.search(marker, 0, constants.size):
                return constants.read_up_to(at + len(marker), size).decode("latin-1")
        return None
