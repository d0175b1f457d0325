"""A fix as it must be given to an interpreter that is running: where to make it, and what to restart."""

from gpucompat.fixes.steps.base import Change, Step
from gpucompat.fixes.steps.packages import CondaInstall, CondaRemove, CondaUpdate
from gpucompat.fixes.steps.tools import LinkRuntime
from gpucompat.fixes.steps.variables import SetVariable
from gpucompat.fixes.swap import PackageStep
from gpucompat.model.consumer import Python
from gpucompat.model.result import Fix
from gpucompat.model.running import READ_AT_START
from gpucompat.model.words import listing, sentences
from gpucompat.rules.case import Case

# IPython puts Python's values in place of these in a line that starts with "!". Windows hands that line to cmd.exe,
# which does not know PowerShell's quotes.
_NOT_FOR_A_CELL = set("{}$")
_NOT_FOR_CMD = set("'&%<>^|")


def _needs_no_terminal(step: Step) -> bool:
    """A cell can't ask for a password, and conda is often a function of the user's shell."""
    is_condas = isinstance(step, CondaInstall | CondaRemove | CondaUpdate)
    return isinstance(step, PackageStep | LinkRuntime) and not is_condas


def _as_cell(fix: Fix, change: Change, case: Case) -> tuple[str, ...]:
    """Empty where the commands are for a terminal."""
    unfit = _NOT_FOR_A_CELL | _NOT_FOR_CMD if case.os == "windows" else _NOT_FOR_A_CELL
    if fix.lines or not all(map(_needs_no_terminal, change.steps)) or not unfit.isdisjoint("".join(fix.commands)):
        return ()
    return tuple(f"!{command}" for command in fix.commands)


def _in_python(step: SetVariable) -> str:
    if step.value is None:
        return f"os.environ.pop({step.name!r}, None)"
    return f"os.environ[{step.name!r}] = {step.value!r}"


def _for_a_kernel(fix: Fix, change: Change, case: Case) -> Fix:
    variables = [step for step in change.steps if isinstance(step, SetVariable)]
    python = case.snapshot.python.otherwise(Python())
    installs = any(isinstance(step, PackageStep) for step in change.steps)
    if installs and python.externally_managed and not (python.conda or python.managed):
        then = "Run this in a terminal. Then install ipykernel in the new environment, and choose that as the kernel."
        return fix._replace(text=sentences(fix.text, then), says_what_to_restart=True)
    if len(variables) == len(change.steps) and not any(step.name in READ_AT_START for step in variables):
        then = "Restart the kernel, and run this in its first cell, before any import."
        cell = ("import os", *map(_in_python, variables))
        return fix._replace(text=sentences(fix.text, then), commands=cell, cell=cell, says_what_to_restart=True)
    if variables:
        then = (
            "A cell can't do that. Stop the Jupyter server, run this in its terminal, and start it again from there; "
            'or set the variable under "env" in this kernel\'s kernel.json, and restart the kernel.'
        )
        return fix._replace(text=sentences(fix.text, then), says_what_to_restart=True)
    if installs:
        then = "Then restart the kernel."
        return fix._replace(text=sentences(fix.text, then), cell=_as_cell(fix, change, case), says_what_to_restart=True)
    return fix


def without_shell_caveat(change: Change, case: Case) -> Change:
    """A kernel has no shell for a variable to last in."""
    caller = case.snapshot.caller
    names = [step.name for step in change.steps if isinstance(step, SetVariable)]
    if not (caller and caller.is_a_kernel and names):
        return change
    places = case.host.set_in.get(names[-1])
    return change._replace(caveat=f"It is set in {listing(places)}." if places else "")


def for_the_caller(fix: Fix, change: Change, case: Case) -> Fix:
    """Any other snapshot's fix stays as it is."""
    caller = case.snapshot.caller
    if caller is None or not fix.commands:
        return fix
    if caller.is_a_kernel:
        return _for_a_kernel(fix, change, case)
    if any(isinstance(step, SetVariable | PackageStep) for step in change.steps):
        return fix._replace(text=sentences(fix.text, "Then start Python again."), says_what_to_restart=True)
    return fix
