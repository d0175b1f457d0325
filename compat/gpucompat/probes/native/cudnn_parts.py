"""cuDNN opens its parts as it runs. This plays that, from matrices/loading.toml, on a modelled process."""

from gpucompat.matrix.rows import Step
from gpucompat.model.paths import file_name
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Loaded, Process
from gpucompat.probes.native.identity import Identities
from gpucompat.probes.native.sonames import soname

# Before this major, cuDNN was one file.
_FIRST_IN_PARTS = 8


def load_parts(context: Context, identities: Identities, process: Process) -> bool:
    """Returns False for a cuDNN that is newer than our data on what it opens."""
    modelled = True
    # The front library opens the graph library, which opens parts of its own.
    for name in ("cudnn", "cudnn_graph"):
        for loaded in [one for one in process.loaded.values() if "cudnn" in file_name(one.how.path)]:
            named = context.matrices.library_named(process.own_name(loaded))
            if named is None or named[0].name != name or loaded.file.damage:
                continue
            major, need = Version.find(named[1]), process.needs.get(process.key(process.own_name(loaded)))
            if major is None or major.major < _FIRST_IN_PARTS:
                continue
            version = identities.of(loaded.file.real, named[0]).version.otherwise(major)
            found = context.matrices.loading(name, version, context.machine.os)
            if not found or not need or need.use == "unused" or not _names_its_parts(loaded, found[0].steps):
                continue
            modelled = modelled and found[1]
            tries = _versions_tried(version, major.major, context.machine.windows)
            for step in found[0].steps:
                for part in (*step.libraries, *step.optional):
                    names = [soname(part, digits, context.machine.windows) for digits in tries]
                    use = need.use if part in step.libraries else "optional"
                    process.request(_first_found(process, loaded, names), loaded, use)
    return modelled


def _versions_tried(version: Version, major: int, windows: bool) -> list[str]:
    """cuDNN 9 tries its full version first, which keeps a system install together."""
    if major >= 9 and not windows:
        return [str(version.cut(3)), str(version.cut(2)), str(major)]
    return [str(major)]


def _first_found(process: Process, caller: Loaded, names: list[str]) -> str:
    """The last name is the one that is missed if none is found."""
    for name in names[:-1]:
        if next(process.matches(name, caller), None):
            return name
    return names[-1]


def _names_its_parts(loaded: Loaded, steps: tuple[Step, ...]) -> bool:
    """A file that does not hold the name of a part can't open it, whatever the table says of its version."""
    binary = loaded.file.binary
    parts = (part.removeprefix("cudnn_").encode() for step in steps for part in step.libraries)
    try:
        return binary is not None and any(binary.text_after(part) is not None for part in parts)
    except ValueError:
        return True
