"""Where a running interpreter is told to make a fix, and what to restart."""

import os

import pytest

from gpucompat.fixes import caller
from gpucompat.fixes.steps.base import Change
from gpucompat.fixes.steps.packages import CondaRemove, Uninstall
from gpucompat.fixes.steps.system import Reboot
from gpucompat.fixes.steps.variables import SetVariable
from gpucompat.model.consumer import Python
from gpucompat.model.facts import Known
from gpucompat.model.policy import Policy
from gpucompat.model.result import Fix
from gpucompat.model.running import Caller
from gpucompat.model.snapshot import Snapshot
from gpucompat.rules.case import Case
from tests.support.snapshots import MATRICES

KERNEL = Caller(is_a_kernel=True)


def fix_for(step, called_by=KERNEL, executable="/env/bin/python", **python):
    snapshot = Snapshot(python=Known(Python(executable, prefix="/env", **python), ""), caller=called_by)
    case, change = Case(snapshot, MATRICES, Policy()), Change("Do it.", [step])
    return caller.for_the_caller(Fix(change.text, change.instructions(case).commands), change, case)


def test_packages_are_changed_from_a_cell_for_the_kernels_python():
    fix = fix_for(Uninstall(("old",)))
    assert (fix.text, fix.cell) == ("Do it. Then restart the kernel.", ("!/env/bin/python -m pip uninstall -y old",))


def test_what_a_cell_would_garble_or_lack_is_for_a_terminal():
    assert fix_for(Uninstall(("old",)), executable="/{env}/bin/python").cell == ()
    assert fix_for(CondaRemove(("old",))).cell == ()
    assert fix_for(Reboot()).cell == ()


def test_a_new_environment_must_become_the_kernel():
    fix = fix_for(Uninstall(("old",)), externally_managed=True)
    assert (fix.cell, "choose that as the kernel" in fix.text) == ((), True)


@pytest.mark.parametrize("value", ["/it's/$cuda", None])
def test_a_variable_is_set_in_the_first_cell(value, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", "before")
    exec("\n".join(fix_for(SetVariable("CUDA_HOME", value)).cell))
    assert os.environ.get("CUDA_HOME") == value


def test_the_loaders_variable_needs_the_server():
    fix = fix_for(SetVariable("LD_LIBRARY_PATH", None))
    assert (fix.cell, fix.commands, "Jupyter server" in fix.text) == ((), ("unset LD_LIBRARY_PATH",), True)


def test_outside_a_notebook():
    assert fix_for(Uninstall(("old",)), Caller()).text == "Do it. Then start Python again."
    assert fix_for(Uninstall(("old",)), None).text == "Do it."
