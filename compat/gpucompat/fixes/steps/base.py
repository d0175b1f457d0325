"""What a step is, and the state that steps work on."""

from collections.abc import Callable, Sequence
from typing import Protocol

from gpucompat.fixes import fresh, lasting
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.swap import Instructions, PackageStep, together
from gpucompat.fixes.vocabulary import UnsafeWord
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import Consumer, Gap, Load
from gpucompat.model.facts import Known, Unknown
from gpucompat.model.record import NamedTuple
from gpucompat.model.result import Fix
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version
from gpucompat.model.words import sentences
from gpucompat.rules.case import Case

AFTERWARDS = Unknown("it must be observed again after the fix")
BY_THE_FIX = "a fix"


class State(NamedTuple):
    """An environment part of the way through a fix."""

    case: Case
    # An uninstall has deleted these files. They keep their place in the search, since a later step may put them back.
    deleted: frozenset[str] = frozenset()
    # These wait for a reboot.
    next_driver: Version | None = None
    module_is_ready: bool = False

    @property
    def snapshot(self) -> Snapshot:
        return self.case.snapshot

    @property
    def matrices(self) -> Matrices:
        return self.case.matrices

    def having(self, snapshot: Snapshot) -> "State":
        return self._replace(case=self.case.of(snapshot))


class Step(Protocol):
    def commands(self, shell: Shell) -> list[str]: ...

    def effect(self, state: State) -> State: ...


def _why_no_commands(case: Case) -> str:
    if case.knowledge.is_first_hand:
        return "No command is given, because a name or a version in it would be malformed."
    return (
        "No command is given, because it would hold a name or a path taken from a file that anybody may have written. "
        "For the command, run gpucompat in that environment itself."
    )


def _in_place_of_pip(steps: Sequence[PackageStep], case: Case, shell: Shell) -> Instructions:
    """Without commands where the steps' own serve."""
    if steps and shell.python.managed:
        return lasting.in_project(together(steps), case, shell, shell.python.managed)
    if steps and shell.python.externally_managed and not shell.python.conda:
        return fresh.in_new_environment(together(steps), case, shell)
    return Instructions(commands=())


def _where_to_run(shell: Shell) -> str:
    needs_activating = shell.assumes_active_environment and shell.python.executable
    return sentences(
        f"Activate the environment of {shell.python.executable} first." if needs_activating else "",
        "Run the commands in the project's folder." if shell.assumes_project_folder else "",
    )


class Change(NamedTuple):
    """One way to mend a failure."""

    text: str
    steps: Sequence[Step]
    caveat: str = ""  # said after the commands' own text, and not where this is only named as an alternative

    def instructions(self, case: Case) -> Instructions:
        """All the commands or none, since a part of them may only remove things."""
        shell = Shell(case.snapshot, case.matrices)
        try:
            found = _in_place_of_pip([step for step in self.steps if isinstance(step, PackageStep)], case, shell)
            # The other steps only link to or point at what has been installed.
            rest = [step for step in self.steps if not (found.commands and isinstance(step, PackageStep))]
            commands = (*found.commands, *(command for step in rest for command in step.commands(shell)))
        except UnsafeWord:
            return Instructions(commands=(), remark=_why_no_commands(case))
        return found._replace(commands=commands, remark=sentences(_where_to_run(shell), found.remark))

    def result(self, case: Case) -> Case:
        """The case as it stands once all the steps are taken. Nothing that was tried under --deep holds for it."""
        state = State(case)
        for step in self.steps:
            state = step.effect(state)

        def without_deleted(consumer: Consumer, load: Load) -> Load | None:
            copies = tuple(copy for copy in load.copies if copy.path not in state.deleted)
            # The libraries of stray wheels are listed only because they are there, and nothing misses them.
            if consumer.kind == "wheels" and load.copies and not copies:
                return None
            return load._replace(copies=copies)

        snapshot = with_loads(state.snapshot, without_deleted) if state.deleted else state.snapshot
        return case.of(snapshot._replace(trials=()))


def as_shared(fix: Fix) -> Fix:
    """An earlier finding's fix, for a later finding that it also clears."""
    return fix._replace(text="The fix above clears this too.", alternatives=(), shared=True)


def with_loads(snapshot: Snapshot, change: Callable[[Consumer, Load], Load | None]) -> Snapshot:
    """Changes each load of each consumer. `change` gives None for a need that is met by a file we know nothing of."""
    consumers = [_with_loads(one, change) if one.all_loads() else one for one in snapshot.consumers]
    return snapshot._replace(consumers=tuple(consumers))


def _with_loads(consumer: Consumer, change: Callable[[Consumer, Load], Load | None]) -> Consumer:
    loads = []
    successors: dict[str, str] = {}  # of each file that no longer wins; "" if we know of none
    for old in consumer.all_loads():
        new = change(consumer, old)
        if new is not None and new.path == old.path:
            loads.append(new)
            continue
        if old.copies:
            successors[old.path] = new.path if new else ""
        if new is not None:
            loads.append(new._replace(damage=""))
    # What only a replaced file needed is no longer missed.
    loads = [load for load in loads if load.copies or load.needed_by not in successors]
    gaps = [left for gap in consumer.gaps if (left := _gap_left(gap, successors))]
    return consumer._replace(loads=Known(tuple(loads), BY_THE_FIX), gaps=tuple(gaps))


def _gap_left(gap: Gap, successors: dict[str, str]) -> Gap | None:
    """A symbol that the old copy lacked is taken to be lacking in the new one too, unless we have seen it there."""
    if gap.needed_by in successors:
        return None
    if gap.provider not in successors:
        return gap
    successor = successors[gap.provider]
    if not successor or successor in gap.cured_by:
        return None
    return gap._replace(provider=successor)


def cuda_asked_again(snapshot: Snapshot) -> Snapshot:
    """What cuInit answered no longer holds."""
    return snapshot._replace(driver=snapshot.driver._replace(cuda_init=AFTERWARDS, cuda_devices=AFTERWARDS))


def driver_asked_again(snapshot: Snapshot) -> Snapshot:
    """Neither cuInit's answer nor nvmlInit's holds any longer."""
    snapshot = cuda_asked_again(snapshot)
    return snapshot._replace(driver=snapshot.driver._replace(nvml_init=AFTERWARDS))
