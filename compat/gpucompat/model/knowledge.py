"""What kind of knowledge a snapshot holds. Rules ask this, and never which source made the snapshot."""

from typing import Literal

from gpucompat.model.record import NamedTuple

Extent = Literal["complete", "partial"]
Basis = Literal["observed", "predicted", "stated"]
Scope = Literal["machine", "file-system", "any-machines"]
Source = Literal["host", "root", "image", "text", "project"]


class Knowledge(NamedTuple):
    # Complete: every probe was tried, so what is not listed is not there. Partial: most facts were never given.
    extent: Extent = "complete"
    # Observed: read from the files and the driver. Predicted: what an installation would give. Stated: someone's word.
    basis: Basis = "observed"
    # A running machine; a file system that will run on some host; or facts that may be of several machines.
    scope: Scope = "machine"
    # It was read from a file or a dict, and not collected by this process. No file stores this, so none can deny it.
    was_loaded: bool = False

    # A snapshot that is saved and read back equals the original, so only what is stored is compared.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Knowledge) and self.to_dict() == other.to_dict()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self.to_dict().values()))

    def to_dict(self) -> dict[str, str]:
        return {"extent": self.extent, "basis": self.basis, "scope": self.scope}

    @property
    def is_first_hand(self) -> bool:
        """Whether this process saw it on this machine. Anything else may have been written by a stranger."""
        return self.files_were_read and self.is_of_a_machine and not self.was_loaded

    @property
    def is_partial(self) -> bool:
        return self.extent == "partial"

    @property
    def files_were_read(self) -> bool:
        return self.basis == "observed"

    @property
    def is_predicted(self) -> bool:
        return self.basis == "predicted"

    @property
    def is_of_a_machine(self) -> bool:
        return self.scope == "machine"

    @property
    def is_of_a_file_system(self) -> bool:
        return self.scope == "file-system"

    @property
    def may_mix_machines(self) -> bool:
        return self.scope == "any-machines"


def knowledge_from(source: Source) -> Knowledge:
    """What each source can know."""
    if source == "text":
        return Knowledge(extent="partial", basis="stated", scope="any-machines")
    if source == "project":
        return Knowledge(extent="partial", basis="predicted", scope="file-system")
    if source in ("root", "image"):
        return Knowledge(scope="file-system")
    return Knowledge()
