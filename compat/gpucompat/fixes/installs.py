"""The steps for remedies that install or remove packages."""

from collections.abc import Callable, Iterator

from gpucompat.fixes import builds, switch
from gpucompat.fixes.steps.base import Change, Step
from gpucompat.fixes.steps.packages import CondaInstall, CondaUpdate, Install, Reinstall, Uninstall
from gpucompat.fixes.vocabulary import CONDA_RUNTIMES
from gpucompat.matrix.rows import Build
from gpucompat.model import remedies
from gpucompat.model.consumer import Consumer, Owner
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Tag
from gpucompat.rules.builds import built_cudnn, installed_by_conda
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import nvidia_wheels
from gpucompat.rules.run import judge


def _reinstalling(case: Case, wheels: tuple[Owner, ...]) -> list[Step]:
    """One step for each index, since a framework's own index lacks most other wheels."""
    by_index: dict[str, list[Owner]] = {}
    for wheel in wheels:
        by_index.setdefault(builds.index_of_installed(case.matrices, wheel.name, wheel.version), []).append(wheel)
    return [Reinstall(tuple(group), index_url) for index_url, group in by_index.items()]


def _about_unknown_indexes(case: Case, wheels: tuple[Owner, ...]) -> str:
    labelled = [wheel for wheel in wheels if "+" in wheel.version]
    names = [one.name for one in labelled if not builds.index_of_installed(case.matrices, one.name, one.version)]
    return (
        f"PyPI lacks this build of {listing(names)}, so give the installer the index that it came from."
        if names
        else ""
    )


def repair_wheels(remedy: remedies.RepairWheels, case: Case) -> Iterator[Change]:
    removed = tuple(wheel.name for wheel in remedy.remove)
    if not all(map(case.snapshot.release, removed)):
        return
    again = listing(wheel.name for wheel in remedy.reinstall)
    reinstalls, caveat = _reinstalling(case, remedy.reinstall), _about_unknown_indexes(case, remedy.reinstall)
    if removed and again:
        them = "it" if len(remedy.reinstall) == 1 else "them"
        text = f"Uninstall {listing(removed)}. That deletes files of {again} too, so install {them} again."
        yield Change(text, [Uninstall(removed), *reinstalls], caveat)
    elif removed:
        yield Change(f"Uninstall {listing(removed)}.", [Uninstall(removed)])
    elif again:
        yield Change(f"Reinstall {again}.", reinstalls, caveat)


def update_conda_runtime(remedy: remedies.UpdateCondaRuntime, case: Case) -> Iterator[Change]:
    yield Change("Update this conda environment's C++ runtime.", [CondaUpdate(tuple(CONDA_RUNTIMES))])


def _cudnn_in_soname(consumer: Consumer) -> Version | None:
    """The 9 of libcudnn.so.9 or cudnn64_9.dll."""
    for load in consumer.all_loads():
        if load.name.startswith("cudnn"):
            return Version.find(load.soname.rpartition("64_" if "64_" in load.soname else ".so")[2])
    return None


def specifier_for(case: Case, consumer: Consumer, family: str) -> str | None:
    """The versions of a library that fit this consumer: "" for any, and None if none does."""
    cuda = consumer.cuda.need()
    if family == "cudnn":
        built, cap = built_cudnn(case, consumer).get() or _cudnn_in_soname(consumer), builds.cudnn_cap(case, cuda)
        if not built or (cap and cap <= built):
            return None
        next_major = Version.of(built.major + 1)
        return f">={built.cut()},<{min(cap or next_major, next_major)}"
    row = case.matrices.components_of(cuda.cut(1))
    newest = row.versions.get(family.lower()) if row else None
    if newest is None:
        return ""
    # Any later minor of the same major has what an older one lacks.
    lacks_symbols = any(case.matrices.family(case.library(gap.provider).name) == family for gap in consumer.gaps)
    return f">={newest if lacks_symbols else newest.major},<{newest.major + 1}"


def has_twin(case: Case, family: str, major: int) -> bool:
    """Whether a wheel for another CUDA is installed whose files this library's wheel would overwrite."""
    wheel = case.matrices.wheel_for(family, major) or ""
    stem = wheel.removesuffix(str(major))
    return stem != wheel and any(one.name.startswith(stem) and one.name != wheel for one in nvidia_wheels(case))


def _by_pip(case: Case, consumer: Consumer, specifiers: dict[str, str]) -> Install | None:
    cuda, release = consumer.cuda.need(), consumer.release.otherwise("")
    row = case.matrices.build(consumer.name, release, cuda.cut()).get()
    finds_wheels = case.descriptor(consumer).depends_on_wheels or (row and row.with_extra)
    if not finds_wheels or any(has_twin(case, family, cuda.major) for family in specifiers):
        return None
    missing = {load.name for load in consumer.all_loads() if not load.copies}
    if row and row.with_extra and missing & specifiers.keys() & {"cudart", "nvrtc"}:
        # The extra also brings what no loader asks for, such as ptxas and headers.
        return Install((f"{row.with_extra}=={release}", *builds.cudnn_bound(case, row)))
    requirements = []
    for family, specifier in specifiers.items():
        wheel = case.matrices.wheel_for(family, cuda.major)
        if wheel is None:
            return None
        requirements.append(wheel + (consumer.requires.get(wheel) or specifier))
    return Install(tuple(requirements))


def install_libraries(remedy: remedies.InstallLibraries, case: Case) -> Iterator[Change]:
    consumer = case.snapshot.consumer(remedy.consumer)
    if consumer is None or consumer.kind != "framework" or builds.platform_problem(case):
        return
    major = consumer.cuda_major()
    if major is None or major < builds.FIRST_CUDA_IN_WHEELS:
        return
    specifiers = {}
    for family in remedy.libraries:
        specifier = specifier_for(case, consumer, family)
        # A saved snapshot may name a library that these tables lack.
        if specifier is None or family not in case.matrices.catalogue:
            return
        specifiers[family] = specifier
    step: Step | None
    if installed_by_conda(case, consumer):
        specs = [case.matrices.catalogue[family].conda + specifier for family, specifier in specifiers.items()]
        has_packages = all(case.matrices.catalogue[family].conda for family in specifiers)
        step = CondaInstall(tuple(specs), major) if has_packages else None
    else:
        step = _by_pip(case, consumer, specifiers)
    if step is not None:
        text = f"Install {listing(map(case.matrices.label, remedy.libraries))} for CUDA {major}."
        yield Change(sentences(text, case.descriptor(consumer).advice.after_installing_libraries), [step])


def _unable_to_run(case: Case) -> set[str]:
    """The consumers that this driver or these GPUs rule out."""
    failures = judge(case.of(case.snapshot)).failures
    return {one.subject for one in failures if one.severity == "error" and Tag.FIT in one.rule.tags}


def _switch(case: Case, old: Consumer, build: Build) -> Change | None:
    release, companions = Version.find(old.release.otherwise("")), switch.installed_companions(case, build)
    keeps_the_abi = release == build.release and old.cuda_major() in (None, build.cuda.major)
    extensions = [one.name for one in case.snapshot.consumers if one.framework == old.name]
    if not keeps_the_abi and not set(extensions) <= set(companions):
        return None
    frameworks = [one for one in case.programs if one.kind == "framework" and one is not old]
    left_behind = [one.name for one in frameworks if one.cuda_major() not in (None, build.cuda.major)]
    # The wheels of the old major must go, so nothing that works may need them.
    if left_behind and not set(left_behind) <= _unable_to_run(case):
        return None
    text = f"Install {old.name} {build.release} for CUDA {build.cuda.cut()}"
    text += f", with {listing(companions)}." if companions else "."
    if release != build.release:
        direction = "an earlier" if release and build.release < release else "a later"
        text += f" That is {direction} release, so test your code with it."
    if left_behind:
        text += f" {listing(left_behind)} must move to that CUDA too."
    return Change(text, [*switch.removing(case, old, build), switch.installing(case, build)])


def other_builds(remedy: remedies.OtherBuild, case: Case, may_fit: Callable[[Build], bool]) -> Iterator[Change]:
    old = case.snapshot.consumer(remedy.consumer)
    if old is None:
        return
    release, cuda = Version.find(old.release.otherwise("")), old.cuda.get()
    for build in builds.offered(case, old.name):
        same_release = release == build.release
        is_installed = same_release and cuda is not None and build.cuda.agrees(cuda.cut())
        if same_release != remedy.same_release or is_installed or not may_fit(build):
            continue
        if builds.python_problem(case, build) or builds.lacks_targets(case, build):
            continue
        if change := _switch(case, old, build):
            yield change


def match_framework(remedy: remedies.MatchFramework, case: Case) -> Iterator[Change]:
    extension = case.snapshot.consumer(remedy.consumer)
    host = case.snapshot.consumer(extension.framework) if extension else None
    if extension is None or host is None or builds.platform_problem(case) or installed_by_conda(case, host):
        return
    public, cuda = host.release.otherwise("").partition("+")[0], host.cuda.get()
    # A nightly or a release candidate has no published companions.
    if cuda is None or not public.replace(".", "").isdigit():
        return
    build = case.matrices.build(host.name, public, cuda.cut()).get()
    if not (build and build.install and extension.name in build.companions):
        return
    specifier = build.companions[extension.name]
    pinned = Version.find(specifier)
    if public != str(build.release) and pinned:
        # The installer then picks the patch release that goes with this one.
        specifier = f"=={pinned.cut()}.*"
    install = Install((f"{host.name}=={public}", extension.name + specifier), builds.index_of(case, build))
    text = f"Install the {extension.name} that goes with {host.label()}."
    yield Change(text, [Uninstall((extension.name,)), install])


def older_numpy(remedy: remedies.OlderNumpy, case: Case) -> Iterator[Change]:
    text = "Install NumPy 1, or move the packages that are built for it to newer releases."
    yield Change(text, [Install(("numpy<2",))])
