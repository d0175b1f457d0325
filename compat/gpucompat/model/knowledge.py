"""What kind of knowledge a snapshot holds. Rules ask this, and never which source made the snapshot."""

from typing import Literal, NamedTuple

Extent = Literal["complete", "partial"]
Basis = Literal["observed", "predicted", "stated"]
Scope = Literal["machine", "file-system", "any-machines"]
Source = Literal["host", "root", "image", "text"]


class Knowledge(NamedTuple):
    # Complete: every probe was tried, so what is not listed is not there. Partial: most facts were never given.
    extent: Extent = "complete"
    # Observed: read from the files and the driver. Predicted: what an installation would give. Stated: someone's word.
    basis: Basis = "observed"
    # A running machine; a file system that will run on some host; or facts that may be of several machines.
    scope: Scope = "machine"

    @property
    def is_partial(self) -> bool:
        return self.extent == "partial"

    @property
    def files_were_read(self) -> bool:
        return self.basis == "observed"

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
    if source in ("root", "image"):
        return Knowledge(scope="file-system")
    return Knowledge()
