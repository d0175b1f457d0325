"""What becomes of each consumer's loads when one of NVIDIA's libraries is installed."""

from gpucompat.fixes.steps.base import BY_THE_FIX, State, with_loads
from gpucompat.model import search
from gpucompat.model.consumer import Consumer, Copy, Library, Load
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.requirement import Requirement
from gpucompat.model.version import Version
from gpucompat.rules.case import Case


def with_what_an_extra_brings(state: State, wanted: Requirement) -> State:
    def supplied(consumer: Consumer, load: Load) -> Load | None:
        is_lacking = not load.copies or load.lost_from is not None
        return None if consumer.package == wanted.name and load.name and is_lacking else load

    return state.having(with_loads(state.snapshot, supplied))


def with_wheel(state: State, wanted: Requirement) -> State:
    installed = state.snapshot.release(wanted.name)
    if installed and wanted.admits_release(installed):
        # The installer finds the requirement met, whatever has become of the files.
        return state
    majors = {major for one in state.snapshot.consumers if (major := one.cuda_major())}
    for major in majors:
        for kind in state.matrices.catalogue.values():
            if not kind.family and state.matrices.wheel_for(kind.name, major) == wanted.name:
                state = with_library(state, kind.name, major, wanted, by_conda=False)
    return state


def folder_of_wheel(case: Case, family: str, major: int) -> str:
    """On Linux. A wheel whose name has no CUDA major shares one folder with the others of that major."""
    python, kind = case.snapshot.python.need(), case.matrices.catalogue[family]
    has_own_folder = case.matrices.wheel_for(family, major) != kind.wheel
    return f"{python.site}/nvidia/{kind.folder if has_own_folder else f'cu{major}'}/lib"


def _version_installed(state: State, family: str, major: int, wanted: Requirement) -> Fact[Version]:
    """The installer takes the newest that is admitted. Only cuDNN's version is ever judged."""
    if wanted.specifier.startswith("==") and (pinned := Version.find(wanted.specifier)):
        return Known(pinned, BY_THE_FIX)
    rows = state.matrices.store.rows("cudnn") if family == "cudnn" else []
    admitted = [row.cudnn for row in rows if row.cuda.major == major and wanted.admits(row.cudnn)]
    return Known(max(admitted), BY_THE_FIX) if admitted else Unknown("the installer chooses it")


def with_library(state: State, family: str, major: int, wanted: Requirement, *, by_conda: bool) -> State:
    """The frameworks for that CUDA then load a new copy, unless a variable puts another ahead of it.

    Other packages find conda's libraries too, but a wheel's only once its folder is on the search path.
    """
    new = Library(
        path=f"{wanted.name}/{family}",
        name=family,
        version=_version_installed(state, family, major, wanted),
        cuda_major=Known(major, BY_THE_FIX),
    )

    def takes_it(consumer: Consumer) -> bool:
        return (consumer.kind == "framework" or (by_conda and consumer.is_python)) and consumer.cuda_major() == major

    def lying_nearby(consumer: Consumer, load: Load) -> Load:
        if load.copies or consumer.cuda_major() != major or state.matrices.family(load.name) != family:
            return load
        return load._replace(elsewhere=(f"{folder_of_wheel(state.case, family, major)}/{load.soname}",))

    def replaced(consumer: Consumer, load: Load) -> Load | None:
        is_forced = bool(load.copies) and load.copies[0].via in (search.LD_LIBRARY_PATH, search.LD_PRELOAD)
        return None if takes_it(consumer) and state.matrices.family(load.name) == family and not is_forced else load

    snapshot = with_loads(state.snapshot, replaced)
    consumers = []
    for before, after in zip(state.snapshot.consumers, snapshot.consumers, strict=True):
        if any(replaced(before, load) is None for load in before.all_loads()):
            load = Load(soname=family, name=family, copies=(Copy(new.path, BY_THE_FIX),))
            after = after._replace(loads=Known((*after.all_loads(), load), BY_THE_FIX))
        consumers.append(after)
    snapshot = snapshot._replace(consumers=tuple(consumers), libraries=(*snapshot.libraries, new))
    return state.having(with_loads(snapshot, lying_nearby))
