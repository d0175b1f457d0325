"""The fixes of one result form one plan: each starts from what the ones before it have left."""

import pytest

from gpucompat.model.consumer import Symptom, Trial
from gpucompat.model.result import Fix
from tests.support.snapshots import (
    PIP,
    extension,
    finding_of,
    fix_of,
    known,
    library,
    load,
    machine,
    on_path,
    result_of,
    toolkit,
    user,
    wheel,
    with_python,
)

OWN = library("/cuda/libcurand.so", "curand", "10.3.9", 12)
STALE = library("/old/libcurand.so", "curand", "10.3.0", 11)
STALE_NCCL = library("/older/libnccl.so", "nccl", "2.20.5", 11)
NCCL = library("/cuda/libnccl.so", "nccl", "2.27.5", 12)
LIBRARIES = (OWN, STALE, STALE_NCCL, NCCL)


def fixes(snapshot, **policy):
    return [one.fix for one in result_of(snapshot, **policy).findings]


def with_path(*consumers, **fields):
    return machine(*consumers, libraries=LIBRARIES, variables={"LD_LIBRARY_PATH": "/old:/older:/mpi"}, **fields)


def test_a_second_change_to_a_variable_builds_on_the_first():
    snapshot = with_path(
        user("a", load("curand", on_path(STALE), OWN)), user("b", load("nccl", on_path(STALE_NCCL), NCCL))
    )
    assert [fix.commands for fix in fixes(snapshot)] == [
        ("export LD_LIBRARY_PATH=/older:/mpi",),
        ("export LD_LIBRARY_PATH=/mpi",),
    ]


def test_one_fix_clears_two_findings():
    snapshot = machine(user("a", cuda="13.0"), user("b", cuda="13.0"), driver="535.104.05")
    first, second = fixes(snapshot)
    assert (first.commands, first.shared) == (("sudo apt-get install nvidia-driver-580", "sudo reboot"), False)
    assert second == Fix(text="The fix above clears this too.", commands=first.commands, shared=True)


def test_a_shared_fix_is_the_one_that_cleared_it():
    snapshot = with_path(user("a", load("curand", on_path(STALE), OWN)), user(targets="sm_90"))
    snapshot = snapshot._replace(consumers=(*snapshot.consumers, extension("torchvision", requires={"torch": "==2.0"})))
    variable, build, companion = fixes(with_python(snapshot, packages=known({"torchvision": "0.15"})))
    assert variable.commands != build.commands
    assert (companion.commands, companion.shared) == (build.commands, True)


def test_a_fix_that_breaks_another_program_is_passed_over():
    snapshot = with_path(
        user("a", load("curand", on_path(STALE), OWN)), user("b", load("curand", on_path(STALE)), cuda="11.8")
    )
    assert fix_of("cuda-mixed", snapshot).commands == ("export LD_LIBRARY_PATH=/cuda:/old:/older:/mpi",)


def test_an_error_that_was_there_before_does_not_stop_a_fix():
    snapshot = with_path(user("a", load("curand", on_path(STALE), OWN), targets="sm_90"))
    assert fix_of("cuda-mixed", snapshot).commands == ("export LD_LIBRARY_PATH=/older:/mpi",)


def test_a_fix_that_leaves_only_a_warning_is_offered():
    toolkits = toolkit("13.0.88"), toolkit("12.4.131", ("folder",))
    fix = fix_of("toolkit-mismatch", machine(user(), toolkits=known(toolkits)), build=True)
    assert fix.commands == ("export CUDA_HOME=/usr/local/cuda-12.4.131",)


def test_a_build_that_serves_only_one_of_two_gpus_is_passed_over():
    snapshot = machine(
        user(release="2.9.1+cu130", cuda="13.0", targets="sm_60 sm_80"), driver="535.104.05", gpus=["6.0", "8.0"]
    )
    assert fix_of("driver-too-old", snapshot).text == "Install torch 2.9.1 for CUDA 12.6."


def test_at_most_two_alternatives_are_named():
    need = load("nccl", lost_from=wheel("nvidia-nccl-cu12", "2.27.5", 12), elsewhere=(NCCL.path,))
    fix = fix_of("library-missing", with_path(user("torch", need)))
    assert fix.text == "Reinstall nvidia-nccl-cu12."
    assert fix.alternatives == ("Put /cuda on LD_LIBRARY_PATH.", "Install NCCL for CUDA 12.")


@pytest.mark.parametrize(
    "others", [[], [user("a", load("nccl", on_path(STALE_NCCL), NCCL))]], ids=["alone", "beside an error"]
)
def test_a_note_gets_no_commands(others):
    snapshot = with_path(
        *others, user(), user("wheels", load("curand", on_path(OWN), NCCL, damage="it is empty"), kind="wheels")
    )
    found = finding_of("library-damaged", snapshot)
    assert (found.severity, found.fix.commands) == ("note", ())


def test_a_log_does_not_stand_in_the_way_of_a_fix():
    snapshot = machine(user(targets="sm_90"), symptoms=(Symptom(id="no-kernel-image", line="no kernel image"),))
    assert fix_of("gpu-arch", snapshot).text == "Install torch 2.9.1 for CUDA 13.0."


def test_failed_work_gets_the_fix_of_its_cause():
    snapshot = machine(user("torch", load("nvrtc")), trials=(Trial(subject="torch", step="import", outcome="failed"),))
    (fix,) = fixes(snapshot)
    assert fix.commands == (f"{PIP} install 'nvidia-cuda-nvrtc-cu12>=12,<13'",)
