"""What the rules on libraries share: views of a consumer's loads, words for them, and remedies."""

from gpucompat.formats import mangling
from gpucompat.model import search
from gpucompat.model.consumer import Consumer, Gap, Library, Load, Owner
from gpucompat.model.paths import file_name
from gpucompat.model.remedies import AddEntry, DropEntry, Remedy, RepairWheels
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence
from gpucompat.rules.builds import built_cudnn, cudnn_fits
from gpucompat.rules.case import Case

MIXED = ["wheel-overwritten", "wheel-files-deleted", "cuda-mixed"]
MOST_EVIDENCE = 6
_RUNTIME_VERSIONS = ("GLIBC_", "GLIBCXX_", "CXXABI_", "GCC_", "GOMP_", "OMP_")


def used(consumer: Consumer) -> list[Load]:
    return [load for load in consumer.loads.need() if load.use != "unused"]


def differ(one: Library, other: Library) -> bool:
    """Whether they are known to be of different releases."""
    first, second = one.version.get(), other.version.get()
    return first is not None and second is not None and not first.cut(3).agrees(second.cut(3))


def is_runtime(gap: Gap) -> bool:
    """Whether it is a version of the C or C++ runtime that is lacking."""
    return gap.kind == "version" and bool(gap.names) and gap.names[0].startswith(_RUNTIME_VERSIONS)


def is_own_loss(consumer: Consumer, load: Load) -> bool:
    """What a wheel for another CUDA has lost does not matter to a program that finds a copy."""
    if load.lost_from is None:
        return False
    major = consumer.cuda_major()
    return not load.copies or (major is not None and major == load.lost_from.cuda_major)


def unfit_substitute(case: Case, consumer: Consumer, load: Load) -> bool:
    """A wheel has lost this file, and the copy that the search goes on to will not do."""
    if not (load.copies and is_own_loss(consumer, load)):
        return False
    if any(gap.provider == load.path for gap in consumer.gaps):
        return True
    library = case.library(load.path)
    if library.cuda_major.get() not in (consumer.cuda_major(), None):
        return True
    built, version = built_cudnn(case, consumer).get(), library.version.get()
    return load.name == "cudnn" and built is not None and version is not None and not cudnn_fits(built, version)


def nvidia_wheels(case: Case) -> list[Owner]:
    """The installed wheels of NVIDIA's libraries whose CUDA major is known, the lowest major first."""
    wheels = []
    for name, version in case.snapshot.packages().items():
        content = case.matrices.library_of_wheel(name, version)
        if content and content[1]:
            wheels.append(Owner("wheel", name, version, cuda_major=content[1]))
    return sorted(wheels, key=lambda wheel: wheel.cuda_major or 0)


def described(case: Case, library: Library) -> str:
    label, version = case.matrices.label(library.name), library.version.otherwise("")
    return f"{label} {version}".strip() or file_name(library.path)


def route(load: Load) -> str:
    """Why the winner wins, for the end of a sentence."""
    winner = load.copies[0]
    if winner.via in search.VARIABLES:
        return f"because of the {winner.via} entry {winner.entry or '(empty: the current folder)'}"
    return f"through {winner.via}"


def lacked(gap: Gap) -> str:
    # A C++ name with templates can run to thousands of characters.
    first = mangling.demangle(gap.names[0])[:160] if gap.names else "a symbol"
    return f"{first} and {gap.total - 1} more" if gap.total > 1 else first


def names_of(gap: Gap) -> Evidence:
    return {f"missing in {gap.needed_by}": listing(name[:200] for name in gap.names)}


def off_the_path(loads: list[Load], fitting: list[str]) -> list[Remedy]:
    """Drop the entries that bring wrong copies; else put the folder of a fitting copy first."""
    remedies: list[Remedy] = []
    winners = [load.copies[0] for load in loads if load.copies[0].via in search.VARIABLES]
    if winners:
        variable = winners[0].via
        # A later entry may lead to the same wrong file, or to another.
        wrong = winners + [copy for load in loads for copy in load.copies if copy.path not in fitting]
        entries = dict.fromkeys(copy.entry for copy in wrong if copy.via == variable)
        remedies.append(DropEntry(variable, tuple(entries)))
    if fitting:
        remedies.append(AddEntry(tuple(fitting), first=True))
    return remedies


def reinstalling_wheels(case: Case, loads: list[Load]) -> list[Remedy]:
    """Reinstall the wheels that list these files."""
    owners = [load.lost_from for load in loads]
    for load in loads:
        library = case.library(load.path)
        owners += [library.owner, *library.displaced]
    wheels = tuple(dict.fromkeys(owner for owner in owners if owner and owner.kind == "wheel"))
    return [RepairWheels(remove=(), reinstall=wheels)] if wheels else []
