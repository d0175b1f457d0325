"""Setting a variable. What that does follows from the variable's name, and from its old and new value."""

import re
from collections.abc import Callable
from typing import TypeVar

from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import AFTERWARDS, BY_THE_FIX, State, cuda_asked_again, driver_asked_again, with_loads
from gpucompat.fixes.steps.tools import led_by_variable
from gpucompat.model import search
from gpucompat.model.consumer import Consumer, Copy, HiddenCopy, Load
from gpucompat.model.facts import Absent, Fact, Known
from gpucompat.model.host import BUILD_VARIABLES, NVCC_FLAG_VARIABLES, Compiler, DriverFile, FoundBy
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import Snapshot
from gpucompat.rules.case import Case

C = TypeVar("C", Copy, DriverFile)
# The loader comes to these after the variable. An RPATH and a preload come before it.
_AFTER_THE_VARIABLE = (search.RUNPATH, search.CACHE, search.DEFAULT_FOLDER)


class SetVariable(NamedTuple):
    name: str
    value: str | None  # None unsets it

    def commands(self, shell: Shell) -> list[str]:
        return [shell.set(self.name, self.value)]

    def effect(self, state: State) -> State:
        snapshot = led_by_variable(self._consequences(state.case), self.name, self.value)
        variables = dict(snapshot.host.variables.otherwise({}))
        if self.value is None:
            variables.pop(self.name, None)
        else:
            variables[self.name] = self.value
        return state.having(snapshot._replace(host=snapshot.host._replace(variables=Known(variables, BY_THE_FIX))))

    def _consequences(self, case: Case) -> Snapshot:
        if self.name in search.VARIABLES and (self.name != search.PATH or case.os == "windows"):
            return _with_search_path(case, self.name, self.value)
        if self.name == "CUDA_VISIBLE_DEVICES":
            return cuda_asked_again(case.snapshot)
        if self.name == "PYTHONPATH":
            kept = entries_of(case, self.name, self.value)
            return _uncovered(case.snapshot, lambda copy: copy.setting == "PYTHONPATH" and copy.entry not in kept)
        if self.name == "PYTHONNOUSERSITE" and self.value:
            return _uncovered(case.snapshot, lambda copy: copy.setting == "user site")
        if self.name == "CUDA_HOME":
            return _with_cuda_home(case.snapshot, self.value)
        if self.value and self.name in ("NVCC_CCBIN", *NVCC_FLAG_VARIABLES, *BUILD_VARIABLES):
            return _with_compiler(case.snapshot, self.name, self.value)
        return case.snapshot if self.value else _picking_for_themselves(case.snapshot, self.name)


def unread(consumer: Consumer) -> Consumer:
    """The same package, of whose files nothing is known any longer."""
    return Consumer(
        name=consumer.name,
        kind=consumer.kind,
        package=consumer.package,
        release=consumer.release,
        backend=consumer.backend,
        framework=consumer.framework,
        tools=consumer.tools,
    )


def _picking_for_themselves(snapshot: Snapshot, variable: str) -> Snapshot:
    consumers = []
    for one in snapshot.consumers:
        is_freed = one.choice and one.choice.variable == variable and one.choice.fits_without_variable
        consumers.append(unread(one) if is_freed else one)
    return snapshot._replace(consumers=tuple(consumers))


def _uncovered(snapshot: Snapshot, is_uncovered: Callable[[HiddenCopy], bool]) -> Snapshot:
    """The environment's own copies are imported again. We have not read those, nor what loads on top of them."""
    python = snapshot.python.get()
    if python is None:
        return snapshot
    releases = {copy.name: copy.release for copy in python.hidden if is_uncovered(copy)}
    changed = {one.name for one in snapshot.consumers if one.package in releases}
    consumers = []
    for one in snapshot.consumers:
        if one.package in releases:
            one = unread(one)._replace(release=Known(releases[one.package], BY_THE_FIX))
        elif changed & {one.framework, *one.links}:
            one = unread(one)._replace(requires=one.requires)
        consumers.append(one)
    python = python._replace(
        packages=Known(snapshot.packages() | releases, BY_THE_FIX),
        hidden=tuple(copy for copy in python.hidden if copy.name not in releases),
        unmet=tuple(one for one in python.unmet if not releases.keys() & {one.package, one.name}),
    )
    return snapshot._replace(consumers=tuple(consumers), python=Known(python, BY_THE_FIX))


def entries_of(case: Case, variable: str, value: str | None) -> list[str]:
    """An empty entry counts: it stands for the current folder."""
    if not value:
        return []
    if case.os == "windows":
        return value.split(";")
    separators = {search.LD_PRELOAD: "[: ]", search.LD_LIBRARY_PATH: "[:;]"}
    return re.split(separators.get(variable, ":"), value)


def _with_search_path(case: Case, variable: str, value: str | None) -> Snapshot:
    old, new = entries_of(case, variable, case.host.variable(variable)), entries_of(case, variable, value)
    dropped = set(old) - set(new)
    only_drops = new == [entry for entry in old if entry not in dropped]

    def without_dropped(copies: tuple[C, ...]) -> tuple[C, ...]:
        return tuple(copy for copy in copies if copy.via != variable or copy.entry not in dropped)

    def searched_again(consumer: Consumer, load: Load) -> Load:
        load = load._replace(copies=without_dropped(load.copies))
        if only_drops or not _searches(case, consumer):
            return load
        return _along(load, variable, new)

    def remaining(fact: Fact[tuple[DriverFile, ...]]) -> Fact[tuple[DriverFile, ...]]:
        if not isinstance(fact, Known):
            return fact
        copies = without_dropped(fact.value)
        return Known(copies, BY_THE_FIX) if copies else Absent("the search path")

    snapshot = with_loads(case.snapshot, searched_again)
    consumers = tuple(one._replace(libcuda=without_dropped(one.libcuda)) for one in snapshot.consumers)
    driver = case.driver._replace(libcuda=remaining(case.driver.libcuda), nvml=remaining(case.driver.nvml))
    snapshot = snapshot._replace(consumers=consumers, driver=driver)
    if driver.assumed:
        return snapshot
    if driver.winner() != case.driver.winner():
        return driver_asked_again(snapshot._replace(driver=driver._replace(ceiling=AFTERWARDS)))
    if driver.nvml.otherwise(())[:1] != case.driver.nvml.otherwise(())[:1]:
        return driver_asked_again(snapshot)
    return snapshot


def _searches(case: Case, consumer: Consumer) -> bool:
    """On Windows, Python does not search PATH for what an extension imports."""
    return case.os != "windows" or consumer.kind == "binary" or case.descriptor(consumer).searches_windows_path


def _along(load: Load, variable: str, entries: list[str]) -> Load:
    """The load with the copies that the variable leads to, in the order of these entries."""
    known = [*(copy.path for copy in load.copies), *load.elsewhere]
    reached = []
    for entry in dict.fromkeys(entries):
        as_before = [copy for copy in load.copies if (copy.via, copy.entry) == (variable, entry)]
        in_folder = [Copy(path, variable, entry) for path in known if folder_of(path) == entry]
        reached += as_before or in_folder[:1]
    later_steps = (variable, *_AFTER_THE_VARIABLE)
    at = next((index for index, copy in enumerate(load.copies) if copy.via in later_steps), len(load.copies))
    later = [copy for copy in load.copies[at:] if copy not in reached]
    return load._replace(copies=(*load.copies[:at], *reached, *later))


def _with_cuda_home(snapshot: Snapshot, root: str | None) -> Snapshot:
    toolkits = []
    for toolkit in snapshot.toolkits.otherwise(()):
        found_by: list[FoundBy] = [how for how in toolkit.found_by if how != "CUDA_HOME"]
        if toolkit.root == root:
            found_by.append("CUDA_HOME")
        toolkits.append(toolkit._replace(found_by=tuple(found_by)))
    return snapshot._replace(toolkits=Known(tuple(toolkits), BY_THE_FIX))


def c_compiler_beside(path: str) -> str:
    """The C compiler that is installed with this C++ one."""
    name = file_name(path).replace("clang++", "clang").replace("g++", "gcc")
    return path.removesuffix(file_name(path)) + name


def _with_compiler(snapshot: Snapshot, variable: str, value: str) -> Snapshot:
    path = value
    if variable in NVCC_FLAG_VARIABLES:
        # nvcc splits the flags at spaces, and of several -ccbin takes the last.
        path = value.rpartition("-ccbin ")[2].partition(" ")[0]
    compilers = snapshot.compilers.otherwise(())
    installed = [one for one in compilers if path in (one.path, c_compiler_beside(one.path))]
    found = installed[0] if installed else Compiler(path=path, chosen_by=variable, family=Absent(path))
    for_nvcc = variable not in BUILD_VARIABLES
    chosen = found._replace(path=path, chosen_by=variable, for_nvcc=for_nvcc, selector=variable)
    if for_nvcc:
        others = [one for one in compilers if not one.for_nvcc]
    else:
        others = [one for one in compilers if one.chosen_by != variable]
    return snapshot._replace(compilers=Known((chosen, *others), BY_THE_FIX))
