"""How CUDA reads CUDA_VISIBLE_DEVICES.

https://docs.nvidia.com/cuda/cuda-programming-guide/05-appendices/environment-variables.html
That a repeat leaves no GPU, and that text after a number is ignored, is from PyTorch's model of the driver.
"""

import re
from collections.abc import Sequence

from gpucompat.model.record import NamedTuple

# Python refuses to convert thousands of digits, and nine are beyond any count.
_INDEX = r"\+?0*([0-9]{1,9})"


class Selection(NamedTuple):
    kept: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()  # the first entry that names no GPU, and all after it
    repeated: str = ""  # an entry that names a GPU a second time, so that none is kept


def select(value: str, uuids: Sequence[str] | None) -> Selection:
    """`uuids` has an item for each GPU, "" where that is unknown. With None, any GPU may exist."""
    entries = [entry.strip() for entry in value.split(",")]
    named: set[str] = set()
    for place, entry in enumerate(entries):
        gpu = _gpu_of(entry, uuids)
        if gpu is None:
            return Selection(kept=tuple(entries[:place]), dropped=tuple(entries[place:]))
        if gpu in named:
            return Selection(repeated=entry)
        named.add(gpu)
    return Selection(kept=tuple(entries))


def _gpu_of(entry: str, uuids: Sequence[str] | None) -> str | None:
    """The same text for all entries that surely name the same GPU."""
    if index := re.match(_INDEX, entry):
        return index[1] if uuids is None or int(index[1]) < len(uuids) else None
    # We don't know the ids of MIG instances.
    if entry.startswith("MIG-"):
        return entry
    if not entry.startswith("GPU-"):
        return None
    if uuids is None or not all(uuids):
        return entry
    # The start of an id will do, if only one GPU has it.
    matching = [uuid for uuid in uuids if uuid.lower().startswith(entry.lower())]
    return matching[0] if len(matching) == 1 else None
