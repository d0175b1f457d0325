"""The versions that a result leads with, and what the environment asks of a machine."""

from itertools import combinations
from typing import Any

from gpucompat.matrix.matrices import WINDOWS_BRANCH_SPAN
from gpucompat.model import remedies, search
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import UNSEEN, Fact, Known
from gpucompat.model.gpu_code import parse_targets
from gpucompat.model.record import NamedTuple
from gpucompat.model.result import SUMMARY_KEYS, Needs
from gpucompat.model.symptom import HARMLESS
from gpucompat.model.version import Version
from gpucompat.model.words import listing
from gpucompat.rules import versions
from gpucompat.rules.builds import Kernels, code_of, only_special_kernels
from gpucompat.rules.case import Case
from gpucompat.rules.driver.ceiling import host_ceiling
from gpucompat.rules.run import Failure

# With a failure of one of these causes, differing CUDA versions may be the very problem.
_CAUSES_OF_VERSIONS = ("driver-too-old", "ptx-too-new", "toolkit-mismatch", "cuda-mixed", "library-missing")
# CUDA 12's number for Thor, which is 11.0 to every later release.
_RENUMBERED = Version("10.1")


class Remarks(NamedTuple):
    reassurances: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()


def _text(fact: Fact[object]) -> str | None:
    return str(fact.value) if isinstance(fact, Known) else None


def _series(fact: Fact[Version]) -> str | None:
    return str(fact.value.cut()) if isinstance(fact, Known) else None


def summarise(case: Case) -> dict[str, Any]:
    compiler, python = versions.host_compiler(case), case.snapshot.python.get()
    gcc = compiler.version if compiler and compiler.family.get() == "gcc" else UNSEEN
    summary: dict[str, Any] = {
        "driver": _text(case.driver.version),
        "driver_cuda": _text(host_ceiling(case)),
        "gpus": [gpu.label() for gpu in case.snapshot.all_gpus()],
        "nvcc": _series(versions.nvcc_version(case)),
        "gcc": _text(gcc),
        "python": _text(python.version) if python else None,
    }
    for framework in case.matrices.frameworks:
        consumer = case.snapshot.consumer(framework.name)
        summary.setdefault(framework.name, _text(consumer.release if consumer else UNSEEN))
        if f"{framework.name}_cuda" in SUMMARY_KEYS:
            summary.setdefault(f"{framework.name}_cuda", _series(consumer.cuda if consumer else UNSEEN))
    for name, kind in case.matrices.catalogue.items():
        if kind.version_call and not kind.family:
            summary[name.lower()] = _text(versions.library_versions(case, name)[0])
    # The contract's keys are there whatever a site's rows have replaced.
    return summary | {key: None for key in SUMMARY_KEYS if key not in summary}


def _cuda_numbers(case: Case) -> dict[str, Version]:
    """The CUDA versions that people compare, and take to be in conflict."""
    numbers = {}
    ceiling, nvcc = host_ceiling(case).get(), versions.nvcc_version(case).get()
    # Where the text did not show nvidia-smi's number, nobody has been puzzled by it.
    if ceiling and (case.driver.ceiling.get() or not case.knowledge.is_partial):
        numbers['nvidia-smi\'s "CUDA Version"'] = ceiling
    if nvcc:
        numbers["nvcc"] = nvcc.cut()
    if case.programs and (cuda := case.programs[0].cuda.get()):
        numbers[f"{case.programs[0].name}'s CUDA"] = cuda.cut()
    return numbers


def _newer_than_the_tables(case: Case) -> list[str]:
    newest = case.matrices.releases[-1].cuda
    newer = []
    for one in case.snapshot.consumers:
        if one.kind not in ("extension", "package") and (not one.modelled or one.cuda.otherwise(newest).cut() > newest):
            newer.append(one.label())
    driver = case.driver.version.get()
    if driver and driver.major > case.matrices.branches[-1].branch + WINDOWS_BRANCH_SPAN:
        newer.append(f"driver {driver}")
    return newer


def _harmless_lines(case: Case) -> list[str]:
    phrases = {symptom.about for symptom in case.snapshot.symptoms if symptom.id == HARMLESS}
    rows = [row for row in case.matrices.noise if phrases & set(row.says)] if phrases else []
    return [f"A line from {row.printed_by} looks alarming, and is harmless. {row.why}" for row in rows]


def _variables_in_fixes(failures: list[Failure]) -> set[str]:
    """The fix for one of these says itself where the job sets it."""
    proposed = [remedy for failure in failures for remedy in failure.fail.remedies]
    names = {one.variable for one in proposed if isinstance(one, remedies.DropEntry | remedies.Unset)}
    if any(isinstance(one, remedies.AddEntry) for one in proposed):
        names.add(search.LD_LIBRARY_PATH)
    return names


def _set_by_the_job(case: Case, failures: list[Failure]) -> list[str]:
    """A fix that is typed into the shell does not reach a variable that a wrapper script sets."""
    watched = case.snapshot.watched
    if watched is None:
        return []
    explained, lines = _variables_in_fixes(failures), []
    for name, places in watched.own_variables.items():
        if name in explained:
            continue
        if places:
            lines.append(f"The job sets {name} itself, in {listing(places)}. Any change to it must be made there.")
        else:
            lines.append(f"The job has another {name} than this shell. Any change to it must be made where it starts.")
    return lines


def remarks(case: Case, failures: list[Failure]) -> Remarks:
    """`failures` are all of them, also the folded and the ignored: none of those is fine."""
    found, numbers = Remarks(), _cuda_numbers(case)
    troubled = any(one.cause in _CAUSES_OF_VERSIONS and one.severity != "note" for one in failures)
    if not troubled and any(not one.agrees(other) for one, other in combinations(numbers.values(), 2)):
        said = ", ".join(f"{label} {version}" for label, version in numbers.items())
        found = found._replace(reassurances=(f"These differ, and that is fine: {said}.",))
    found = found._replace(reassurances=(*found.reassurances, *_harmless_lines(case)))
    if newer := ", ".join(_newer_than_the_tables(case)):
        caution = f"Newer than the tables of {case.matrices.store.date}: {newer}. Update gpucompat or its tables."
        found = found._replace(cautions=(caution,))
    if failures:
        found = found._replace(cautions=(*_set_by_the_job(case, failures), *found.cautions))
    if prediction := case.snapshot.prediction:
        found = found._replace(cautions=(*prediction.remarks, *found.cautions))
    return found


def _must_run(case: Case, consumer: Consumer) -> bool:
    if not (consumer.uses_cuda() and consumer.cuda.get()) or case.weight(consumer) != "error":
        return False
    return not (case.can_do_without(consumer) or case.gpu_is_optional(consumer) or only_special_kernels(consumer))


def _oldest_driver(case: Case, users: list[Consumer]) -> str | None:
    floors = [case.matrices.driver_floor(one.cuda.need().cut(), case.driver_os) for one in users]
    if case.variant == "jetson" or not all(floor.get() for floor in floors):
        return None
    return str(max(floor.need().minimum for floor in floors))


def _capabilities(case: Case, users: list[Consumer]) -> list[Version]:
    """Those on which all of them run; none if that can't be told of one."""
    names = {name for row in case.matrices.releases for name in row.targets}
    fitting = sorted({target.capability for target in parse_targets(names)} - {_RENUMBERED})
    for one in users:
        groups, oldest = code_of(case, one).get(), case.matrices.oldest_capability(one.cuda.need().cut()).get()
        if not (groups or oldest):
            return []
        if oldest:
            fitting = [capability for capability in fitting if capability >= oldest]
        if groups:
            fitting = list(filter(Kernels(case, one, groups).serve, fitting))
    return fitting


def needs(case: Case) -> Needs:
    users = [one for one in case.snapshot.consumers if _must_run(case, one)]
    if not users:
        return Needs()
    capabilities = _capabilities(case, users)
    found = Needs(_oldest_driver(case, users), tuple(map(str, capabilities)))
    if not case.policy.gate:
        # Only `check` prints the names, and doctor is spared reading the table of GPUs.
        return found
    from gpucompat.engine import generations

    has_jetsons = case.host.machine.get() == "aarch64"
    models = [model for model in case.matrices.gpus if has_jetsons or model.kind != "jetson"]
    return found._replace(generations=generations.named(capabilities, models))


def _has_libraries_on_its_path(case: Case) -> bool:
    folders = (case.host.variable(search.LD_LIBRARY_PATH) or "").split(":")
    python = case.snapshot.python.get()
    if python and python.conda:
        folders.append(python.prefix)
    return any(path.startswith(tuple(filter(None, folders))) for path in case.snapshot.installed.values())


def has_programs(case: Case) -> bool:
    """Whether anything was judged that the user runs, and not only a toolkit."""
    users = [one for one in case.snapshot.consumers if one.kind != "toolkit" and one.can_be_judged()]
    # A package that is mostly used on the CPU is no reason to call an environment checked.
    return any(not case.gpu_is_optional(one) for one in users)


def nothing_to_check(case: Case) -> bool:
    if has_programs(case) or case.snapshot.cmake or case.policy.require or case.policy.packages:
        return False
    if case.knowledge.is_predicted:
        # What could not be judged has its own line.
        return not case.snapshot.toolkit() and "verdict" not in case.snapshot.bearings.values()
    toolkit = case.snapshot.toolkit()
    if not case.knowledge.is_of_a_machine:
        return not (toolkit or case.snapshot.installed)
    # On a machine, a toolkit that merely lies in a usual folder is nothing that this environment uses.
    is_selected = toolkit is not None and any(how not in ("default", "folder") for how in toolkit.found_by)
    return not is_selected and not _has_libraries_on_its_path(case)


def foremost(case: Case) -> tuple[str, ...]:
    """Those that the user names, and those with a CUDA of their own that the user runs."""
    found = []
    for one in case.snapshot.consumers:
        is_a_product = one.kind == "extension" and case.descriptor(one).role == "package"
        level = case.demand(one).level
        is_run = one in case.programs and not one.only_libraries
        if level == "named" or is_run or (is_a_product and level == "asked"):
            found.append(one.name)
    return tuple(found)
