"""What differs between snapshots, and which machines are the odd ones out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from gpucompat.model.consumer import Library
from gpucompat.model.host import Gpu
from gpucompat.model.record import NamedTuple
from gpucompat.model.release import RESULT_FORMAT
from gpucompat.model.snapshot import Snapshot

NONE = "none"
Values = dict[str, object]
_GPU_SETTINGS = {
    "PCIe lanes": "pcie_width",
    "MIG instances": "mig_instances",
    "compute mode": "compute_mode",
    "fabric": "fabric",
}


class _Trait(NamedTuple):
    area: str
    name: str
    value: str


class Difference(NamedTuple):
    area: str
    name: str
    values: tuple[str, ...]  # one for each group


class Comparison(NamedTuple):
    groups: list[list[str]]  # of like machines, the largest first
    differences: list[Difference]
    unreadable: list[tuple[str, str]]

    def odd_ones(self) -> list[str]:
        has_majority = len(self.groups) > 1 and len(self.groups[0]) > len(self.groups[1])
        return [name for group in self.groups[1:] for name in group] if has_majority else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": RESULT_FORMAT,
            "groups": self.groups,
            "odd_ones_out": self.odd_ones(),
            "differences": [{**one._asdict(), "values": list(one.values)} for one in self.differences],
            "unreadable": [{"name": name, "reason": reason} for name, reason in self.unreadable],
        }


def _counted(values: Iterable[object]) -> str:
    counts = Counter(str(value) for value in values if value is not None)
    return ", ".join(f"{count} x {value}" if count > 1 else value for value, count in sorted(counts.items()))


def _driver(snapshot: Snapshot) -> Values:
    driver = snapshot.driver
    values: Values = {"version": driver.version.get(), "CUDA up to": driver.ceiling.get()}
    if winner := driver.winner():
        values["libcuda"] = f"{winner.kind} {winner.version.otherwise('')}".strip()
    if answer := driver.cuda_init.get():
        values["cuInit"] = answer.code if answer.outcome == "returned" else answer.outcome
    return values


def _identity(library: Library | None) -> str:
    if library is None:
        return "not found"
    identity = str(library.version.get() or f"{library.size} bytes")
    major = library.cuda_major.get()
    return f"{identity} for CUDA {major}" if major else identity


def _libraries(snapshot: Snapshot) -> Values:
    by_path = {library.path: library for library in snapshot.libraries}
    values: Values = {name: _identity(by_path.get(path)) for name, path in snapshot.installed.items()}
    for consumer in snapshot.consumers:
        for load in consumer.all_loads():
            if load.name and load.use != "unused":
                values.setdefault(f"{load.name} of {consumer.name}", load.damage or _identity(by_path.get(load.path)))
    return values


def _frameworks(snapshot: Snapshot) -> Values:
    python = snapshot.python.get()
    values: Values = {"Python": python.version.get() if python else None}
    for consumer in snapshot.consumers:
        if consumer.kind != "toolkit":
            build = f"for CUDA {consumer.cuda.get()}" if consumer.cuda.get() else consumer.backend.otherwise("")
            values[consumer.name] = f"{consumer.release.otherwise('')} {build}".strip()
    return values


def _compiler(snapshot: Snapshot) -> Values:
    toolkit = snapshot.toolkit()
    values: Values = {"CUDA toolkit": toolkit.version.get() if toolkit else None}
    if compiler := next((one for one in snapshot.compilers.otherwise(()) if one.chosen_by), None):
        values["host compiler"] = f"{compiler.family.get()} {compiler.version.get()}"
    return values


def _has_bad_memory(gpu: Gpu) -> bool:
    return bool(gpu.ecc_errors.get()) or gpu.remap.get() in ("pending", "failed")


def _hardware(snapshot: Snapshot) -> Values:
    gpus = snapshot.all_gpus()
    sizes = filter(None, (gpu.memory_mib.get() for gpu in gpus))
    values: Values = {"CPU": snapshot.host.cpu.get()}
    values["GPUs"] = _counted(gpu.label() for gpu in gpus)
    values["GPU memory"] = _counted(f"{round(size / 1024)} GB" for size in sizes)
    values["GPUs with ECC errors or bad rows"] = sum(map(_has_bad_memory, gpus)) or None
    values["lost GPUs"] = sum(gpu.lost for gpu in gpus) or None
    for name, field in _GPU_SETTINGS.items():
        values[name] = _counted(getattr(gpu, field).get() for gpu in gpus)
    return values


def _system(snapshot: Snapshot) -> Values:
    host = snapshot.host
    facts = {"OS": host.distribution, "kernel": host.kernel, "glibc": host.glibc, "platform": host.variant}
    return {name: fact.get() for name, fact in facts.items()}


def _packages(snapshot: Snapshot) -> Values:
    judged = {consumer.package for consumer in snapshot.consumers}
    return {name: release for name, release in snapshot.packages().items() if name not in judged}


# In the order in which differences are shown. Host names, paths, UUIDs, times, free memory, clocks and idle link
# speeds are noise, and are left out.
_AREAS = {
    "driver": _driver,
    "libraries": _libraries,
    "frameworks": _frameworks,
    "compiler": _compiler,
    "hardware": _hardware,
    "system": _system,
    "packages": _packages,
}


def _traits(snapshot: Snapshot) -> Iterator[_Trait]:
    for area, values_of in _AREAS.items():
        for name, value in values_of(snapshot).items():
            if value not in (None, ""):
                yield _Trait(area, name, str(value))


def _place(key: tuple[str, str]) -> list[int | str]:
    area, name = key
    return [list(_AREAS).index(area), name != "version", name]


def compare(snapshots: Iterable[tuple[str, Snapshot | str]]) -> Comparison:
    """A text in place of a snapshot says why it could not be read."""
    members: dict[frozenset[_Trait], list[str]] = {}
    unreadable = []
    # A thousand machines have mostly the same traits, so each is kept once.
    shared: dict[_Trait, _Trait] = {}
    for name, snapshot in snapshots:
        if isinstance(snapshot, str):
            unreadable.append((name, snapshot))
        else:
            traits = frozenset(shared.setdefault(trait, trait) for trait in _traits(snapshot))
            members.setdefault(traits, []).append(name)
    largest_first = sorted(members, key=lambda traits: len(members[traits]), reverse=True)
    common = frozenset.intersection(*members) if members else frozenset()
    profiles = [{(one.area, one.name): one.value for one in traits - common} for traits in largest_first]
    keys = sorted({key for profile in profiles for key in profile}, key=_place)
    differences = [Difference(*key, tuple(profile.get(key, NONE) for profile in profiles)) for key in keys]
    return Comparison([members[traits] for traits in largest_first], differences, unreadable)
