"""The steps that put one build of a framework in place of another. Fixes and `recommend` share them."""

from gpucompat.fixes import builds
from gpucompat.fixes.steps.base import Step
from gpucompat.fixes.steps.packages import CondaRemove, Install, Uninstall
from gpucompat.matrix.rows import Build
from gpucompat.model.consumer import Consumer
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import nvidia_wheels


def installed_companions(case: Case, build: Build) -> list[str]:
    return [name for name in build.companions if case.snapshot.release(name)]


def installing(case: Case, build: Build) -> Install:
    """With the releases of its installed companions that go with it."""
    companions = [name + build.companions[name] for name in installed_companions(case, build)]
    return Install((build.install, *companions, *builds.cudnn_bound(case, build)), builds.index_of(case, build))


def removing(case: Case, old: Consumer, build: Build, keep_wheels: bool = False) -> list[Step]:
    """What must go first.

    The installer takes any installed build of a release for good enough, and NVIDIA's wheels for two CUDA majors
    overwrite each other. `keep_wheels` is for an environment in which something else still needs the old ones.
    """
    descriptor, companions = case.descriptor(old), installed_companions(case, build)
    if descriptor.plugins:
        # The package itself has no CUDA in it.
        going = [*companions, *filter(descriptor.plugins.includes, case.snapshot.packages())]
    else:
        going = [old.package or old.name, *companions]
    stale = [wheel.name for wheel in nvidia_wheels(case) if wheel.cuda_major != build.cuda.major]
    if stale and not keep_wheels:
        # NVIDIA's metapackage pins the stale wheels.
        if case.snapshot.release("cuda-toolkit"):
            going.append("cuda-toolkit")
        going += stale
    steps: list[Step] = []
    if by_conda := [name for name in (*descriptor.conda_names, *companions) if name in case.snapshot.conda_packages()]:
        steps.append(CondaRemove(tuple(by_conda)))
    if going:
        steps.append(Uninstall(tuple(going)))
    return steps
