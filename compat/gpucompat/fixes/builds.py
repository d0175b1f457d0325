"""The published builds that could stand in an environment, as the rules would see them."""

from collections.abc import Iterable

from gpucompat.matrix.gpu_names import target_gpus
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import Build
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.gpu_code import CodeGroup
from gpucompat.model.requirement import Requirement
from gpucompat.model.version import Version
from gpucompat.rules.case import Case

# NVIDIA has wheels of its libraries from this CUDA on.
FIRST_CUDA_IN_WHEELS = 11


def platform_problem(case: Case) -> str | None:
    if case.os == "macos":
        return "there is no CUDA for macOS"
    if case.variant == "jetson":
        return "Jetson needs NVIDIA's own builds for its JetPack, which the tables don't list"
    machine = case.host.machine.otherwise("x86_64")
    return None if machine == "x86_64" else f"the tables list builds for x86-64 only, and this is {machine}"


def offered(case: Case, package: str) -> list[Build]:
    """Newest first; within a release, the one that the package index gives comes first."""
    if platform_problem(case):
        return []
    rows = [row for row in case.matrices.builds(package) if row.install]
    if case.os == "windows":
        rows = [row for row in rows if row.also_windows]
    return newest_first(rows)


def newest_first(rows: Iterable[Build]) -> list[Build]:
    return sorted(rows, key=lambda row: (row.release, row.default, row.cuda), reverse=True)


def releases_of(row: Build) -> list[Version]:
    """Its own, and then the earlier patch releases of its series. A later one may not exist."""
    *minor, patch = row.release.parts
    earlier = [Version.of(*minor, number) for number in reversed(range(patch))] if len(minor) == 2 else []
    return [row.release, *(release for release in earlier if release.within(row.series))]


def for_release(row: Build, release: Version) -> Build:
    """The row as it would be for another release of its series."""
    if release == row.release:
        return row
    return row._replace(
        release=release,
        install=f"{row.install.partition('==')[0]}=={release}",
        companions={name: _for_any_patch(specifier) for name, specifier in row.companions.items()},
    )


def _for_any_patch(specifier: str) -> str:
    """The installer then picks the patch release of a companion that goes with its framework's."""
    pinned = Version.find(specifier)
    if pinned is None:
        return specifier
    return f">={pinned.cut()}" if specifier.startswith(">=") else f"=={pinned.cut()}.*"


def python_problem(case: Case, build: Build) -> str | None:
    python = case.snapshot.python.get()
    version = python.version.get() if python else None
    if version and Requirement("python", build.python).admits(version.cut()) is False:
        return f"it needs Python {build.python}, and this is {version}"
    return None


def lacks_targets(case: Case, build: Build) -> bool:
    """Whether its row leaves out the GPUs that it supports, where nothing else can tell them."""
    return not build.targets and case.matrices.descriptor(build.package).kernels == "for-each-gpu"


def index_of(case: Case, build: Build) -> str:
    """A package that has an index of its own keeps its CUDA builds for Windows there, even the default one."""
    return build.index_url if not build.default or case.os == "windows" else ""


def index_of_installed(matrices: Matrices, name: str, version: str) -> str:
    """Where a wheel with a local label, such as 2.9.1+cu128, is published; "" if the tables don't say.

    The package index takes no such label, so even the default build then comes from its framework's own index.
    """
    public, _, label = version.partition("+")
    release = Version.find(public)
    # A nightly or a release candidate is published somewhere else.
    if not label or release is None or not public.replace(".", "").isdigit():
        return ""
    rows: list[Build] = matrices.store.rows("build")
    for row in rows:
        has_label = label == "cu" + "".join(map(str, row.cuda.cut().parts))
        if row.index_url and has_label and _stands_for(row, name, release):
            return row.index_url
    return ""


def _stands_for(row: Build, name: str, release: Version) -> bool:
    """Whether that is a release of the row's own series, or of a companion that goes with it."""
    if name in row.companions:
        return bool(Requirement(name, _for_any_patch(row.companions[name])).admits(release))
    return name == row.install.partition("==")[0].partition("[")[0] and release.within(row.series)


def _code(case: Case, build: Build, origin: str) -> Fact[tuple[CodeGroup, ...]]:
    if case.matrices.descriptor(build.package).kernels == "at-run-time":
        return Absent("it compiles as it runs")
    if build.targets:
        return Known((CodeGroup(build.targets),), origin)
    return Unknown("the tables don't list the GPUs that it is built for")


def as_consumer(case: Case, build: Build) -> Consumer:
    origin = f"the row for {build.package} {build.release}"
    return Consumer(
        name=build.package,
        kind="framework",
        package=Requirement.parse(build.install).name,
        release=Known(str(build.release), origin),
        backend=Known("cuda", origin),
        cuda=Known(build.cuda, origin),
        code=_code(case, build, origin),
        loads=Known((), "it brings its own libraries"),
    )


def pinned_build(case: Case, extension: Consumer) -> Build | None:
    """What the package index gives for the one release of its framework that an extension asks for."""
    specifier = extension.requires.get(extension.framework, "")
    if not specifier.startswith("==") or "," in specifier:
        return None
    row = case.matrices.build(extension.framework, specifier.removeprefix("=="), None).get()
    release = Version.find(specifier)
    return row._replace(release=release, install=f"{row.package}=={release}") if row and release else None


def cudnn_cap(case: Case, cuda: Version) -> Version | None:
    """The first cuDNN for this CUDA that drops one of the GPUs, of this target or of another."""
    elsewhere = [gpu for one in case.policy.beside for name in one.gpus for gpu in target_gpus(name, case.matrices)]
    capabilities = [*case.snapshot.capabilities(), *filter(None, (gpu.capability.get() for gpu in elsewhere))]
    oldest_gpu = min(capabilities, default=None)
    if oldest_gpu is None:
        return None
    rows = [row for row in case.matrices.store.rows("cudnn") if cuda.agrees(row.cuda) and row.oldest_capability]
    return min((row.cudnn for row in rows if oldest_gpu < row.oldest_capability), default=None)


def cudnn_bound(case: Case, build: Build) -> list[str]:
    """A requirement that keeps the build's extra from taking a cuDNN that has dropped one of the GPUs."""
    if not (build.with_extra and case.matrices.descriptor(build.package).cudnn.takes_newest):
        return []
    cap, wheel = cudnn_cap(case, build.cuda), case.matrices.wheel_for("cudnn", build.cuda.major)
    return [f"{wheel}<{cap}"] if cap and wheel else []
