"""Files of another CUDA major, which keep the right name."""

import re

from gpucompat.model import search
from gpucompat.model.consumer import Consumer, Library, Load, Owner
from gpucompat.model.facts import Undecidable
from gpucompat.model.paths import file_name
from gpucompat.model.remedies import Remedy, RepairWheels
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, lowered_if, rule
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import (
    MOST_EVIDENCE,
    described,
    is_own_loss,
    nvidia_wheels,
    off_the_path,
    route,
    unfit_substitute,
    used,
)
from gpucompat.rules.subjects import consumers

_MAJOR_SUFFIX = re.compile(r"-cu[0-9]{2}$")
# These keep their file names from one CUDA major to the next.
_WRITE_THE_SAME_FILES = ("nvidia-nccl", "nvidia-cudnn", "nvidia-curand")


def _stem(wheel: str) -> str | None:
    """The name that a wheel shares with its twins; None if its name has no CUDA major."""
    stem = _MAJOR_SUFFIX.sub("", wheel)
    return stem if stem != wheel else None


def _without_majors(case: Case, strangers: set[int], major: int) -> RepairWheels:
    """Uninstalling a twin deletes the files that it shares, so ours are then installed again."""
    wheels = nvidia_wheels(case)
    remove = [wheel for wheel in wheels if wheel.cuda_major in strangers]
    stems = {_stem(wheel.name) for wheel in remove} - {None}
    twins = [wheel for wheel in wheels if wheel.cuda_major == major and _stem(wheel.name) in stems]
    return RepairWheels(remove=tuple(remove), reinstall=tuple(twins))


def _strangers(case: Case, consumer: Consumer, major: int) -> list[Load]:
    found = [load for load in used(consumer) if load.name and load.copies]
    return [load for load in found if case.library(load.path).cuda_major.get() not in (major, None)]


def _need_identities(case: Case, loads: list[Load]) -> None:
    """Raises Undecidable for a file that may be of any CUDA."""
    for load in loads:
        kind = case.matrices.catalogue.get(load.name)
        if not (kind and kind.version_call and load.copies) or load.damage:
            continue
        # A copy that a wheel has renamed for itself can't be another's.
        name = load.name.lower()
        has_usual_name = load.soname.lower().startswith((f"lib{name}.so", f"{name}64"))
        if has_usual_name and not case.library(load.path).cuda_major.get():
            raise Undecidable(f"we could not tell which CUDA {load.path} is for")


def _victims(library: Library, major: int) -> list[Owner]:
    return [wheel for wheel in library.displaced if wheel.cuda_major == major]


@rule(
    "wheel-overwritten",
    "cuda-mixed",
    consumers("framework", "package", "wheels"),
    question="whether a wheel for another CUDA has overwritten libraries of {}",
)
def wheel_overwritten(consumer: Consumer, case: Case) -> Verdict:
    """A wheel's files were overwritten by the same library's wheel for another CUDA major.

    nvidia-nccl-cu12 and nvidia-nccl-cu13 write the same paths, and `pip check` does not notice.
    """
    major = consumer.cuda.need().major
    strangers = [case.library(load.path) for load in _strangers(case, consumer, major)]
    overwritten = [library for library in strangers if _victims(library, major)]
    if not overwritten:
        _need_identities(case, [load for load in used(consumer) if case.library(load.path).displaced])
        return Pass()
    writers = tuple(dict.fromkeys(library.owner for library in overwritten if library.owner))
    victims = tuple(dict.fromkeys(victim for library in overwritten for victim in _victims(library, major)))
    first = overwritten[0]
    writer = listing(map(str, writers)) or described(case, first)
    message = f"{writer} has overwritten the files of {listing(map(str, victims))}"
    if consumer.kind != "wheels":
        message += f", so {consumer.label()} (CUDA {major}) loads files for CUDA {first.cuda_major.get()}"
    evidence: Evidence = {library.path: library.cuda_major for library in overwritten[:MOST_EVIDENCE]}
    remedies: list[Remedy] = []
    # With other leftovers of that major in play, only removing them all gives a clean result.
    if len(overwritten) == len(strangers):
        remedies.append(RepairWheels(remove=writers, reinstall=victims))
    remedies.append(_without_majors(case, {one.cuda_major for one in writers if one.cuda_major}, major))
    fix = f"Uninstall {writer}, then reinstall {listing(map(str, victims))}."
    return Fail(f"{message}.", evidence, fix, remedies, key=first.path)


@rule(
    "wheel-files-deleted",
    "cuda-mixed",
    consumers("framework", "package", "wheels"),
    caused_by=["wheel-overwritten"],
    question="whether libraries of {} have been deleted",
)
def wheel_files_deleted(consumer: Consumer, case: Case) -> Verdict:
    """A wheel is listed as installed, but its library and headers are gone.

    Uninstalling the same library's wheel for another CUDA major does that. If a suitable copy elsewhere is loaded in
    its place, this only warns.
    """
    lost = [load for load in used(consumer) if load.lost_with_headers and is_own_loss(consumer, load)]
    if not lost:
        return Pass()
    owners = tuple(dict.fromkeys(load.lost_from for load in lost if load.lost_from))
    message = (
        f"{listing(map(str, owners))} is listed as installed, but {listing(load.soname for load in lost)} and its "
        "headers are gone, as happens when the same library's wheel for another CUDA is uninstalled."
    )
    harmed = [load for load in lost if not load.copies or unfit_substitute(case, consumer, load)]
    first = (harmed or lost)[0]
    if first.copies:
        message += f" {consumer.label()} loads {first.path} in its place{', which does not fit' if harmed else ''}."
    return Fail(
        message=message,
        evidence={load.soname: "listed in RECORD, not on disk" for load in lost},
        fix="Reinstall it.",
        remedies=[RepairWheels(remove=(), reinstall=owners)],
        severity=error_unless(not harmed),
        key=str(owners[0]),
    )


def _leftover_majors(case: Case, loads: list[Load]) -> set[int]:
    """The CUDA majors of the installed wheels that these loads come from."""
    majors = set()
    for load in loads:
        owner = case.library(load.path).owner
        if owner and owner.kind == "wheel" and owner.cuda_major and case.snapshot.release(owner.name):
            majors.add(owner.cuda_major)
    return majors


@rule(
    "cuda-mixed",
    "cuda-mixed",
    consumers("framework", "package", "binary", "toolkit"),
    caused_by=["wheel-overwritten", "wheel-files-deleted"],
    question="whether libraries of another CUDA are loaded by {}",
)
def cuda_mixed(consumer: Consumer, case: Case) -> Verdict:
    """A program, or the active toolkit, loads a library of another CUDA major than its own.

    libcurand.so.10 is the name in CUDA 10 to 13, so the loader takes a stale one without complaint.
    """
    consumer.backend.need()
    major = consumer.cuda.need().major
    wrong = _strangers(case, consumer, major)
    hidden = [copy.path for load in wrong for copy in load.copies[1:]]
    fitting = [path for path in hidden if case.library(path).cuda_major.get() == major]
    # With its own CUDA not installed at all, a name that happens to be shared is no stale file.
    own_is_absent = any(load.name in ("cudart", "cublas", "nvrtc") and not load.copies for load in used(consumer))
    if not wrong or (own_is_absent and not fitting):
        _need_identities(case, used(consumer))
        return Pass({"CUDA": consumer.cuda})
    first = wrong[0]
    library, winner = case.library(first.path), first.copies[0]
    label = case.matrices.label(library.name)
    what = f"{library.path}, which is {described(case, library)} of CUDA {library.cuda_major.get()}"
    more = f" So are {listing(file_name(load.path) for load in wrong[1:])}." if wrong[1:] else ""
    evidence: Evidence = {"built for CUDA": consumer.cuda}
    evidence |= {load.path: case.library(load.path).cuda_major for load in wrong[:MOST_EVIDENCE]}
    if consumer.kind == "toolkit" and not winner.entry and winner.via not in search.VARIABLES:
        message = f"{consumer.label()} holds a stale file: {what}.{more}"
        return Fail(message, evidence, f"Delete it, and reinstall the toolkit's {label}.", key=library.path)
    who = f"{consumer.label()} is built for CUDA {major}, but loads"
    if consumer.kind == "toolkit":
        who = f"Programs built with {consumer.label()} load"
    # Two packages in one process share whichever copy came first, and most calls work with either.
    shares_a_frameworks = consumer.kind == "package" and winner.via not in search.VARIABLES and not consumer.gaps
    remedies = off_the_path(wrong, fitting)
    if leftovers := _leftover_majors(case, wrong):
        remedies.append(_without_majors(case, leftovers, major))
    return Fail(
        message=f"{who} {what}, {route(first)}.{more}",
        evidence=evidence,
        fix=f"Remove it, or put CUDA {major}'s own {label} ahead of it.",
        remedies=remedies,
        severity=lowered_if(not consumer.modelled or shares_a_frameworks, case.weight(consumer)),
        key=library.path,
    )


def _twins(packages: dict[str, str]) -> list[str]:
    """The wheels that write a file which another of them writes too."""
    by_files: dict[tuple[str | None, str], list[str]] = {}
    for name, release in packages.items():
        if _stem(name) in _WRITE_THE_SAME_FILES:
            # cuDNN's files are named for its own major. One that is not pinned will be the newest.
            is_old_cudnn = name.startswith("nvidia-cudnn") and release.startswith("8.")
            by_files.setdefault((_stem(name), "8" if is_old_cudnn else ""), []).append(name)
    return [name for names in by_files.values() if len(names) > 1 for name in names]


def _package_list(case: Case) -> list[tuple[str, dict[str, str]]]:
    """Where the files were read, wheel-overwritten has seen which twin is in place."""
    if case.knowledge.basis != "stated" or not case.snapshot.python.get():
        return []
    return [("packages", case.snapshot.packages())]


@rule("twin-wheels-listed", "cuda-mixed", _package_list, question="whether the listed wheels overwrite each other")
def twin_wheels_listed(packages: dict[str, str], case: Case) -> Verdict:
    """A pasted package list has wheels of two CUDA majors that write the same files.

    A list can't show which was installed last, so this only warns.
    """
    twins = _twins(packages)
    if not twins:
        return Pass()
    message = f"Wheels for two CUDA majors are installed, and some write the same files: {listing(twins, 6)}."
    fix = "Run `gpucompat doctor` on that machine, to see which files are in place."
    return Fail(message, {}, fix, severity="warning", commands=("gpucompat doctor",))


def _predicted_twins(case: Case) -> list[tuple[str, list[str]]]:
    """The subject is the twin that is not of the first framework's CUDA, so a finding points at its line."""
    twins = _twins(case.snapshot.packages()) if case.knowledge.is_predicted else []
    own = tuple(f"-cu{one.cuda_major()}" for one in case.programs[:1])
    return [(min(twins, key=lambda name: name.endswith(own)), twins)] if twins else []


@rule(
    "twin-wheels-locked", "cuda-mixed", _predicted_twins, question="whether the project's wheels overwrite each other"
)
def twin_wheels_locked(twins: list[str], case: Case) -> Verdict:
    """A project installs wheels of two CUDA majors that write the same files.

    Resolvers accept that. Whichever is unpacked last wins, so one install may work and the next fail.
    """
    requires = case.snapshot.python.need().requires
    described = []
    for twin in twins:
        parents = [name for name, required in requires.items() if twin in required]
        described.append(f"{twin} (for {listing(parents, 2)})" if parents else twin)
    message = f"The project installs wheels for two CUDA majors that overwrite each other: {listing(described, 6)}."
    return Fail(message, {}, "Keep the wheels of one CUDA major, by taking builds for the same CUDA.")
