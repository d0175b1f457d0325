"""The steps for packages other than frameworks: their missing libraries, and other releases of them."""

from collections.abc import Iterator

from gpucompat.fixes import builds
from gpucompat.fixes.installs import has_twin, specifier_for
from gpucompat.fixes.settings import setting
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import Change, Step
from gpucompat.fixes.steps.libraries import folder_of_wheel
from gpucompat.fixes.steps.packages import CondaInstall, Install, Uninstall
from gpucompat.fixes.steps.variables import SetVariable, entries_of
from gpucompat.model import remedies
from gpucompat.model.consumer import Consumer
from gpucompat.model.paths import folder_of
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.builds import installed_by_conda
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import nvidia_wheels
from gpucompat.rules.libraries.search import nearby_copies


def _supplying(case: Case, consumer: Consumer) -> Change | None:
    """Installs the libraries that it misses, and puts them on the search path, since it may not look in wheels."""
    major = consumer.cuda_major()
    missing = [load for load in consumer.all_loads() if load.name and not load.copies and load.use == "required"]
    if not missing or major is None or major < builds.FIRST_CUDA_IN_WHEELS or builds.platform_problem(case):
        return None
    folders = [folder_of(path) for path in nearby_copies(case, consumer, missing)]
    absent = [load for load in missing if not nearby_copies(case, consumer, [load])]
    specifiers = {}
    for family in dict.fromkeys(case.matrices.family(load.name) for load in absent):
        specifier = specifier_for(case, consumer, family)
        if specifier is None or has_twin(case, family, major) or not case.matrices.wheel_for(family, major):
            return None
        specifiers[family] = specifier
    installed = f"Install {listing(map(case.matrices.label, specifiers))} for CUDA {major}." if specifiers else ""
    if specifiers and installed_by_conda(case, consumer):
        specs = [case.matrices.catalogue[family].conda + specifier for family, specifier in specifiers.items()]
        return Change(installed, [CondaInstall(tuple(specs), major)])
    if case.os != "linux" or (specifiers and not case.snapshot.python.get()):
        return None
    wheels = [f"{case.matrices.wheel_for(family, major)}{specifier}" for family, specifier in specifiers.items()]
    folders = list(dict.fromkeys([*folders, *(folder_of_wheel(case, family, major) for family in specifiers)]))
    shell = Shell(case.snapshot, case.matrices)
    present = entries_of(case, shell.search_variable, case.host.variable(shell.search_variable))
    entries = [*(entry for entry in present if entry and entry not in folders), *folders]
    text = sentences(
        installed, f"{consumer.name} does not look in NVIDIA's wheels, so put {listing(folders)} on its path."
    )
    step = SetVariable(shell.search_variable, shell.separator.join(entries))
    return setting(case, text, step, before=[Install(tuple(wheels))] if wheels else [])


def supply_libraries(remedy: remedies.SupplyLibraries, case: Case) -> Iterator[Change]:
    consumer = case.snapshot.consumer(remedy.consumer)
    change = _supplying(case, consumer) if consumer else None
    # With nothing to install, this would only repeat the remedy that puts a folder on the path.
    if change and not all(isinstance(step, SetVariable) for step in change.steps):
        yield change


def newer_release(remedy: remedies.NewerRelease, case: Case) -> Iterator[Change]:
    old = case.snapshot.consumer(remedy.consumer)
    release = Version.find(old.release.otherwise("")) if old else None
    if old is None or release is None or installed_by_conda(case, old):
        return
    newer = [row for row in builds.offered(case, case.descriptor(old).name) if row.release > release]
    for build in {row.install: row for row in newer if not builds.python_problem(case, row)}.values():
        change = Change(f"Install {old.name} {build.release}.", [Install((build.install,))])
        after = change.result(case)
        new = after.snapshot.consumer(old.name)
        if new and (rest := _supplying(after, new)):
            change = Change(sentences(change.text, rest.text), [*change.steps, *rest.steps], rest.caveat)
        yield change


def honour_pin(remedy: remedies.HonourPin, case: Case) -> Iterator[Change]:
    """Asks for the extension again, so that the installer brings the release of the framework that it pins."""
    extension = case.snapshot.consumer(remedy.consumer)
    host = case.snapshot.consumer(extension.framework) if extension else None
    if extension is None or host is None or builds.platform_problem(case) or installed_by_conda(case, host):
        return
    pinned, release = builds.pinned_build(case, extension), extension.release.get()
    if pinned is None or release is None:
        return
    going = [host.package]
    if host.cuda_major() != pinned.cuda.major:
        # Twins have overwritten each other's files, so the wheels of both majors go, and the installer brings one back.
        going += [name for name in ("cuda-toolkit",) if case.snapshot.release(name)]
        going += [
            wheel.name for wheel in nvidia_wheels(case) if wheel.cuda_major in (host.cuda_major(), pinned.cuda.major)
        ]
    returning = [one.name for one in nvidia_wheels(case) if one.name in going and one.cuda_major == pinned.cuda.major]
    steps: list[Step] = [
        Uninstall(tuple(going), returning=tuple(returning)),
        Install((f"{extension.package}=={release}",), implied=(pinned.install,)),
    ]
    text = (
        f"Install the {host.name} {pinned.release} that {extension.label()} is built for. To keep {host.label()}, "
        f"move {extension.name} to a release for that instead."
    )
    yield Change(text, steps)
