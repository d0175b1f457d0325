"""Fixes that change the library search path."""

import pytest

from gpucompat.model.consumer import Copy
from gpucompat.model.host import Answer, DriverFile
from gpucompat.model.result import Fix
from gpucompat.model.running import Watched
from tests.support.snapshots import (
    NOTHING,
    fix_of,
    from_source,
    gap,
    known,
    library,
    load,
    machine,
    on_path,
    result_of,
    user,
    version,
    with_driver,
    with_host,
)

OWN = library("/cuda/lib/libcurand.so", "curand", "10.3.9", 12)
STALE = library("/old/libcurand.so", "curand", "10.3.0", 11)
STALER = library("/older/libcurand.so", "curand", "10.1.2", 10)
FOR_THIS_SHELL = "That lasts for this shell."


def stale(*copies, path="/old", variable="LD_LIBRARY_PATH", name="app", **fields):
    """A program finds a cuRAND of another CUDA first."""
    program = user(name, load("curand", *(copies or (on_path(STALE, variable), OWN))))
    variables = {} if path is None else {variable: path}
    return machine(program, libraries=(OWN, STALE, STALER), variables=variables, **fields)


def test_an_entry_is_taken_off_the_path():
    assert fix_of("cuda-mixed", stale(path="/mpi:/old:/mkl")) == Fix(
        text=f"Take /old off LD_LIBRARY_PATH. {FOR_THIS_SHELL}",
        commands=("export LD_LIBRARY_PATH=/mpi:/mkl",),
        alternatives=("Put /cuda/lib first on LD_LIBRARY_PATH.",),
    )


@pytest.mark.parametrize(
    ("shell", "path", "command"),
    [
        ("bash", "/old", "unset LD_LIBRARY_PATH"),
        ("bash", "/old:/my libs:/old", "export LD_LIBRARY_PATH='/my libs'"),
        ("bash", "/old;/mpi", "export LD_LIBRARY_PATH=/mpi"),
        ("fish", "/old", "set -e LD_LIBRARY_PATH"),
        ("fish", "/old:/mpi", "set -gx LD_LIBRARY_PATH /mpi"),
        ("tcsh", "/old:/mpi", "setenv LD_LIBRARY_PATH /mpi"),
    ],
)
def test_the_command_is_for_the_users_shell(shell, path, command):
    assert fix_of("cuda-mixed", with_host(stale(path=path), shell=shell)).commands == (command,)


def test_windows_has_path_and_powershell():
    snapshot = stale(path="C:\\Windows;/old;D:\\my tools", variable="PATH", os="windows")
    assert fix_of("cuda-mixed", snapshot).commands == ("$env:PATH = 'C:\\Windows;D:\\my tools'",)


def test_ld_preload_is_split_at_spaces_too():
    snapshot = stale(
        Copy(path=STALE.path, via="LD_PRELOAD", entry=STALE.path),
        OWN,
        variable="LD_PRELOAD",
        path=f"/a.so {STALE.path}",
    )
    fix = fix_of("cuda-mixed", snapshot)
    assert (fix.commands, fix.alternatives) == (("export LD_PRELOAD=/a.so",), ())


def test_an_empty_entry_is_named():
    fix = fix_of("cuda-mixed", stale(Copy(path=STALE.path, via="LD_LIBRARY_PATH"), OWN, path="/mpi:"))
    assert fix.text.startswith("Take the empty entry off LD_LIBRARY_PATH.")
    assert fix.commands == ("export LD_LIBRARY_PATH=/mpi",)


def test_every_entry_with_a_wrong_copy_goes_and_the_fitting_one_stays():
    fix = fix_of("cuda-mixed", stale(on_path(STALE), on_path(STALER), on_path(OWN), path="/old:/older:/cuda/lib"))
    assert fix.text.startswith("Take /old and /older off LD_LIBRARY_PATH.")
    assert fix.commands == ("export LD_LIBRARY_PATH=/cuda/lib",)


@pytest.mark.parametrize(
    ("snapshot", "ending"),
    [
        pytest.param(
            with_host(stale(), set_in={"LD_LIBRARY_PATH": ("~/.bashrc:3",)}),
            "That lasts for this shell; LD_LIBRARY_PATH is set in ~/.bashrc:3.",
            id="a profile",
        ),
        pytest.param(from_source("image", stale()), "Make the change in the image's ENV.", id="an image"),
        pytest.param(from_source("root", stale()), "Make the change in the image's ENV.", id="a root"),
    ],
)
def test_where_to_make_the_change_last(snapshot, ending):
    fix = fix_of("cuda-mixed", snapshot)
    assert fix.text == f"Take /old off LD_LIBRARY_PATH. {ending}"


@pytest.mark.parametrize("step", ["DT_RUNPATH", "ld.so.cache", "a default folder"])
def test_a_fitting_folder_is_put_ahead_of_what_the_variable_beats(step):
    assert fix_of("cuda-mixed", stale(on_path(STALE, step), OWN, path="/mpi::/cuda/lib")) == Fix(
        text=f"Put /cuda/lib first on LD_LIBRARY_PATH. {FOR_THIS_SHELL}",
        commands=("export LD_LIBRARY_PATH=/cuda/lib:/mpi",),
    )


def test_no_variable_beats_an_rpath():
    assert fix_of("cuda-mixed", stale(on_path(STALE, "DT_RPATH"), OWN)).commands == ()


def test_an_entry_is_not_taken_off_a_variable_that_was_not_seen():
    assert fix_of("cuda-mixed", stale(path=None)).commands == ("export LD_LIBRARY_PATH=/cuda/lib",)


def test_an_entry_stays_if_a_library_would_then_be_missing():
    assert fix_of("cuda-mixed", stale(on_path(STALE))).commands == ()


def off_the_path(name="app", folder="/cuda/lib", **fields):
    return machine(user(name, load("curand", elsewhere=(f"{folder}/libcurand.so",))), **fields)


def test_the_folder_of_a_missing_library_goes_last_on_the_path():
    assert fix_of("library-missing", off_the_path(variables={"LD_LIBRARY_PATH": "/mpi"})) == Fix(
        text=f"Put /cuda/lib on LD_LIBRARY_PATH. {FOR_THIS_SHELL}", commands=("export LD_LIBRARY_PATH=/mpi:/cuda/lib",)
    )


def test_a_folder_with_a_colon_can_not_go_on_the_path():
    assert fix_of("library-missing", off_the_path(folder="/a:b")) == Fix(
        text="Put its folder on the library search path."
    )


@pytest.mark.parametrize(
    ("name", "helps"), [("app", True), ("tensorflow", True), ("onnxruntime", True), ("torch", False)]
)
def test_on_windows_path_helps_only_those_that_search_it(name, helps):
    fix = fix_of("library-missing", off_the_path(name, "C:/cuda", os="windows", variables={"PATH": "C:/bin"}))
    assert (fix.commands == ("$env:PATH = 'C:/bin;C:/cuda'",)) == helps


def test_a_damaged_copy_is_taken_off_the_path():
    broken = OWN._replace(path="/old/libcurand.so")
    program = user("app", load("curand", on_path(broken), OWN, damage="it is empty"))
    fix = fix_of("library-damaged", machine(program, libraries=(OWN,), variables={"LD_LIBRARY_PATH": "/old"}))
    assert fix.commands == ("unset LD_LIBRARY_PATH",)
    assert fix.alternatives == ("Put /cuda/lib first on LD_LIBRARY_PATH.",)


def test_a_whole_copy_off_the_path_is_put_ahead_of_a_damaged_one():
    program = user("app", load("curand", STALE, damage="it is empty", elsewhere=(OWN.path, "/other/libcurand.so")))
    assert fix_of("library-damaged", machine(program)).commands == ("export LD_LIBRARY_PATH=/cuda/lib",)


def test_what_the_wrong_copy_needed_goes_with_it():
    program = user(
        "app",
        load("curand", on_path(STALE), OWN),
        load("", soname="libold.so", needed_by=STALE.path),
        gaps=(gap(needed_by=STALE.path),),
    )
    snapshot = machine(program, libraries=(OWN, STALE), variables={"LD_LIBRARY_PATH": "/old"})
    assert fix_of("cuda-mixed", snapshot).commands == ("unset LD_LIBRARY_PATH",)


STUB = DriverFile(path="/stubs/libcuda.so.1", kind="stub", via="LD_LIBRARY_PATH", entry="/stubs")
REAL = DriverFile(path="/usr/lib/libcuda.so.1", via="ld.so.cache")
STUBBED = machine(variables={"LD_LIBRARY_PATH": "/stubs:/mpi"})


@pytest.mark.parametrize(
    ("rule", "snapshot"),
    [
        pytest.param(
            "driver-stub",
            with_driver(STUBBED, libcuda=known((STUB, REAL)), cuda_init=known(Answer(outcome="returned", code=34))),
            id="libcuda",
        ),
        pytest.param("nvml-stub", with_driver(STUBBED, nvml=known((STUB, REAL)), nvml_init=NOTHING), id="NVML"),
        pytest.param("driver-stub", STUBBED._replace(consumers=(user(libcuda=(STUB, REAL)),)), id="one program's"),
    ],
)
def test_stubs_are_taken_off_the_path(rule, snapshot):
    assert fix_of(rule, snapshot).commands == ("export LD_LIBRARY_PATH=/mpi",)


def test_what_a_stray_driver_library_answered_no_longer_counts():
    stray = STUB._replace(kind="driver", version=version("470.256.02"))
    snapshot = with_driver(
        STUBBED._replace(consumers=(user(initialises=known(False)),)),
        libcuda=known((stray, REAL._replace(version=version("580.95.05")))),
        cuda_init=known(Answer(outcome="returned", code=803)),
        ceiling=version("11.4"),
    )
    assert fix_of("driver-mismatch", snapshot).commands == ("export LD_LIBRARY_PATH=/mpi",)


def test_taking_off_the_only_libcuda_is_no_fix():
    snapshot = with_driver(STUBBED, libcuda=known((STUB,)), cuda_init=known(Answer(outcome="returned", code=34)))
    assert fix_of("driver-stub", snapshot).commands == ()


def test_a_variable_that_hides_the_gpus_is_unset():
    snapshot = with_driver(
        machine(variables={"CUDA_VISIBLE_DEVICES": ""}), cuda_init=known(Answer(outcome="returned", code=100))
    )
    assert fix_of("gpu-hidden", with_host(snapshot, shell="fish")).commands == ("set -e CUDA_VISIBLE_DEVICES",)


def test_a_variable_that_the_job_sets_is_explained_once():
    watched = Watched("train", status=0, own_variables={"LD_LIBRARY_PATH": ("run.sh:3",), "CUDA_HOME": ("run.sh:4",)})
    result = result_of(stale(watched=watched))
    assert result.findings[0].fix.text.endswith("Make the change in run.sh:3.")
    assert result.remarks == ("The job sets CUDA_HOME itself, in run.sh:4. Any change to it must be made there.",)
