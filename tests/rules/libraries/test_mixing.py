"""Files of another CUDA major, which keep the right name."""

import pytest

from gpucompat.model.consumer import Copy
from gpucompat.model.result import Fix
from gpucompat.model.version import Version
from tests.support.snapshots import (
    NOTHING,
    UNREADABLE,
    finding_of,
    folded_rules,
    gap,
    hearsay,
    library,
    load,
    machine,
    on_path,
    pasted,
    result_of,
    status,
    user,
    version,
    wheel,
)

OURS = wheel("nvidia-nccl-cu12", "2.27.5", 12)
TWIN = wheel("nvidia-nccl-cu13", "2.28.3", 13)
NCCL = library("/env/libnccl.so", "nccl", "2.27.5", 12, OURS.name)
OVERWRITTEN = library(NCCL.path, "nccl", "2.28.3", 13, TWIN.name, displaced=(OURS,))
CURAND = library("/env/libcurand.so", "curand", "10.3.9", 12)
STALE = library("/old/libcurand.so", "curand", "10.3.0", 11)
STALE_NCCL = library("/old/libnccl.so", "nccl", "2.20.5", 11)


def overwritten(file=OVERWRITTEN, name="torch", use="required", damage="", **fields):
    return machine(user(name, load("nccl", file, use=use, damage=damage), **fields), libraries=(file,))


def test_a_wheel_is_overwritten_by_its_twin():
    (found,) = result_of(overwritten()).findings
    assert (found.id, found.cause, found.severity) == ("wheel-overwritten", "cuda-mixed", "error")
    assert found.message == (
        "nvidia-nccl-cu13 2.28.3 has overwritten the files of nvidia-nccl-cu12 2.27.5, "
        "so torch 2.9.1+cu128 (CUDA 12) loads files for CUDA 13."
    )
    assert found.evidence == ("/env/libnccl.so: 13 (test)",)
    assert folded_rules(found) == ["cuda-mixed"]


def test_overwritten_wheels_that_no_framework_uses():
    found = finding_of("wheel-overwritten", overwritten(OVERWRITTEN._replace(owner=None), "wheels", kind="wheels"))
    assert found.message == "NCCL 2.28.3 has overwritten the files of nvidia-nccl-cu12 2.27.5."


UNIDENTIFIED = OVERWRITTEN._replace(cuda_major=UNREADABLE)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"file": NCCL._replace(displaced=(TWIN,))}, "silent", id="ours was written last"),
        pytest.param({"file": OVERWRITTEN._replace(displaced=())}, "silent", id="ours was never there"),
        pytest.param({"cuda": "11.8"}, "silent", id="the victim is not its own"),
        pytest.param({"use": "unused"}, "silent", id="nothing binds to it"),
        pytest.param({"file": OVERWRITTEN._replace(cuda_major=hearsay(13))}, "warning", id="an inferred major"),
        pytest.param({"file": UNIDENTIFIED}, "undecided", id="the winner is unknown"),
        pytest.param({"file": UNIDENTIFIED, "damage": "it is empty"}, "silent", id="the file is damaged"),
        pytest.param({"file": UNIDENTIFIED._replace(displaced=())}, "silent", id="an unknown file without a twin"),
        pytest.param({"cuda": UNREADABLE}, "undecided", id="unknown CUDA"),
        pytest.param({"cuda": NOTHING}, "silent", id="no CUDA"),
    ],
)
def test_wheel_overwritten(fields, expected):
    assert status("wheel-overwritten", overwritten(**fields)) == expected


def deleted(*copies, lost_from=OURS, headers=True, use="required", **fields):
    name = copies[0].name if copies else "nccl"
    need = load(name, *copies, lost_from=lost_from, lost_with_headers=headers, use=use)
    return machine(user("torch", need, **fields), libraries=copies)


OTHER_NCCL = library("/usr/lib/libnccl.so", "nccl", "2.21.5", 12)
OTHER_CUDNN = library("/usr/lib/libcudnn.so", "cudnn", "9.8.0", 12)


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(deleted(), "error", id="nothing takes its place"),
        pytest.param(deleted(lost_from=TWIN), "error", id="nothing takes the place of the twin's"),
        pytest.param(deleted(OTHER_NCCL), "warning", id="a fitting copy"),
        pytest.param(deleted(OTHER_NCCL._replace(cuda_major=UNREADABLE)), "warning", id="a copy of unknown major"),
        pytest.param(deleted(STALE_NCCL), "error", id="a copy of another major"),
        pytest.param(deleted(OTHER_NCCL, gaps=(gap(OTHER_NCCL.path),)), "error", id="a copy that lacks a symbol"),
        pytest.param(deleted(OTHER_NCCL, gaps=(gap("/libz.so"),)), "warning", id="another file lacks a symbol"),
        pytest.param(deleted(OTHER_NCCL, cudnn=version("9.10")), "warning", id="NCCL is not held to cuDNN's version"),
        pytest.param(deleted(OTHER_CUDNN, cudnn=version("9.10")), "error", id="an older cuDNN"),
        pytest.param(deleted(OTHER_CUDNN, cudnn=version("9.8")), "warning", id="a fitting cuDNN"),
        pytest.param(deleted(OTHER_CUDNN), "warning", id="it is unknown which cuDNN fits"),
        pytest.param(deleted(OTHER_NCCL, lost_from=TWIN), "silent", id="the loss is the twin's"),
        pytest.param(deleted(OTHER_NCCL, cuda=UNREADABLE), "silent", id="it is unknown whose loss it is"),
        pytest.param(deleted(headers=False), "silent", id="the headers are there"),
        pytest.param(deleted(use="unused"), "silent", id="nothing binds to it"),
        pytest.param(deleted(kind="wheels"), "error", id="wheels alone"),
        pytest.param(deleted(loads=UNREADABLE), "undecided", id="unknown loads"),
    ],
)
def test_wheel_files_deleted(snapshot, expected):
    assert status("wheel-files-deleted", snapshot) == expected


@pytest.mark.parametrize(
    ("copies", "ending"),
    [
        ((), ""),
        ((OTHER_NCCL,), " torch 2.9.1+cu128 loads /usr/lib/libnccl.so in its place."),
        ((STALE_NCCL,), " torch 2.9.1+cu128 loads /old/libnccl.so in its place, which does not fit."),
    ],
    ids=["no copy", "a fitting copy", "an unfit copy"],
)
def test_what_takes_the_place_of_deleted_files(copies, ending):
    (found,) = result_of(deleted(*copies)).findings
    assert (found.id, found.cause) == ("wheel-files-deleted", "cuda-mixed")
    assert found.message == (
        "nvidia-nccl-cu12 2.27.5 is listed as installed, but libnccl.so and its headers are gone, "
        f"as happens when the same library's wheel for another CUDA is uninstalled.{ending}"
    )
    assert found.evidence == ("libnccl.so: listed in RECORD, not on disk",)


def mixed(*loads, name="app", libraries=(STALE, CURAND, STALE_NCCL), **fields):
    return machine(user(name, *(loads or [load("curand", STALE)]), **fields), libraries=libraries)


def test_a_program_loads_a_file_of_another_cuda():
    (found,) = result_of(mixed()).findings
    assert (found.id, found.cause, found.severity) == ("cuda-mixed", "cuda-mixed", "error")
    assert found.message == (
        "app 1.0 is built for CUDA 12, but loads /old/libcurand.so, which is cuRAND 10.3.0 of CUDA 11, "
        "through ld.so.cache."
    )
    assert found.evidence == ("built for CUDA: 12.8 (test)", "/old/libcurand.so: 11 (test)")
    assert found.fix == Fix(text="Remove it, or put CUDA 12's own cuRAND ahead of it.")


def test_further_stale_files_and_an_empty_entry_are_named():
    snapshot = mixed(load("curand", Copy(path=STALE.path, via="LD_LIBRARY_PATH")), load("nccl", STALE_NCCL))
    assert finding_of("cuda-mixed", snapshot).message.endswith(
        "because of the LD_LIBRARY_PATH entry (empty: the current folder). So are libnccl.so."
    )


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(mixed(name="torch"), "error", id="a framework"),
        pytest.param(mixed(cuda="11.2"), "silent", id="another minor of its major"),
        pytest.param(mixed(load("curand", CURAND, STALE)), "silent", id="the stale copy is hidden"),
        pytest.param(mixed(load("curand", STALE, use="unused")), "silent", id="nothing binds to it"),
        pytest.param(mixed(load("", STALE)), "silent", id="not NVIDIA's library"),
        pytest.param(mixed(modelled=False), "warning", id="newer than the tables"),
        pytest.param(mixed(cuda=hearsay(Version("12.8"))), "warning", id="hearsay"),
        pytest.param(mixed(load("curand", STALE), load("cudart")), "silent", id="its cudart is not installed"),
        pytest.param(mixed(load("curand", STALE), load("cublas")), "silent", id="its cuBLAS is not installed"),
        pytest.param(mixed(load("curand", STALE), load("nvrtc")), "silent", id="its NVRTC is not installed"),
        pytest.param(mixed(load("curand", STALE), load("cufft")), "error", id="only cuFFT is not installed"),
        pytest.param(mixed(load("curand", STALE), load("cudart", CURAND)), "error", id="its cudart is installed"),
        pytest.param(mixed(load("curand", STALE, CURAND), load("cudart")), "error", id="its own copy is hidden"),
        pytest.param(mixed(load("curand", STALE, STALE_NCCL), load("cudart")), "silent", id="a stale copy is hidden"),
        pytest.param(mixed(libraries=()), "undecided", id="an unknown file"),
        pytest.param(mixed(load("curand", STALE, soname="curand64_10.dll"), libraries=()), "undecided", id="a DLL"),
        pytest.param(
            mixed(load("curand", STALE, soname="libcurand-0a1b2c3d.so"), libraries=()), "silent", id="renamed"
        ),
        pytest.param(mixed(load("curand", STALE, damage="it is empty"), libraries=()), "silent", id="damaged"),
        pytest.param(mixed(load("cupti", STALE), libraries=()), "silent", id="a library that tells no version"),
        pytest.param(mixed(cuda=UNREADABLE), "undecided", id="unknown CUDA"),
        pytest.param(mixed(backend=UNREADABLE), "undecided", id="unknown backend"),
        pytest.param(mixed(loads=UNREADABLE), "undecided", id="unknown loads"),
        pytest.param(mixed(cuda=NOTHING), "silent", id="no CUDA"),
    ],
)
def test_cuda_mixed(snapshot, expected):
    assert status("cuda-mixed", snapshot) == expected


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(load("", Copy(path="/usr/lib/libz.so"), soname="libz.so"), id="not NVIDIA's library"),
        pytest.param(load("cupti", Copy(path="/env/libcupti.so")), id="a library that tells no version"),
        pytest.param(load("cufft"), id="a missing library"),
        pytest.param(load("nccl", NCCL), id="a known file"),
    ],
)
def test_an_unknown_file_is_noticed_behind_another_load(first):
    assert status("cuda-mixed", mixed(first, load("curand", STALE), libraries=(NCCL,))) == "undecided"


def test_a_stale_file_inside_a_toolkit_is_an_error_even_if_the_toolkit_is_unused():
    snapshot = machine(user(), user("CUDA", load("curand", STALE), kind="toolkit"), libraries=(STALE,))
    found = finding_of("cuda-mixed", snapshot)
    assert found.severity == "error"
    assert found.message == "CUDA 1.0 holds a stale file: /old/libcurand.so, which is cuRAND 10.3.0 of CUDA 11."
    assert found.fix == Fix(text="Delete it, and reinstall the toolkit's cuRAND.")


@pytest.mark.parametrize(
    "copy",
    [on_path(STALE), Copy(path=STALE.path, via="LD_LIBRARY_PATH"), on_path(STALE, "DT_RUNPATH")],
    ids=["an entry", "an empty entry", "a RUNPATH"],
)
def test_a_stale_file_outside_an_unused_toolkit_is_a_note(copy):
    snapshot = machine(user(), user("CUDA", load("curand", copy), kind="toolkit"), libraries=(STALE,))
    found = finding_of("cuda-mixed", snapshot)
    assert found.severity == "note"
    assert found.message.startswith("Programs built with CUDA 1.0 load /old/libcurand.so")


@pytest.mark.parametrize(("rule", "displaced"), [("wheel-overwritten", (OURS,)), ("cuda-mixed", ())])
def test_six_wrong_files_are_evidence_enough(rule, displaced):
    files = tuple(OVERWRITTEN._replace(path=f"/lib{number}.so", displaced=displaced) for number in range(7))
    found = finding_of(rule, machine(user("torch", *(load("nccl", file) for file in files)), libraries=files))
    assert [line for line in found.evidence if line.startswith("/")] == [f"{one.path}: 13 (test)" for one in files[:6]]


def listed(*names):
    return machine(packages=dict.fromkeys(names, "1.0"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["nvidia-nccl-cu12", "nvidia-nccl-cu13"], "warning"),
        (["nvidia-cudnn-cu11", "nvidia-cudnn-cu12"], "warning"),
        (["nvidia-curand-cu11", "nvidia-curand-cu12"], "warning"),
        (["nvidia-cublas-cu11", "nvidia-cublas-cu12"], "silent"),
        (["nvidia-nccl-cu12", "nvidia-cudnn-cu13"], "silent"),
        (["nvidia-nccl-cu12", "nvidia-nccl-test"], "silent"),
    ],
    ids=str,
)
def test_twin_wheels_listed(names, expected):
    assert status("twin-wheels-listed", pasted(listed(*names))) == expected


def test_twins_in_a_list_are_left_to_doctor():
    snapshot = listed("nvidia-nccl-cu12", "nvidia-nccl-cu13", "numpy")
    found = finding_of("twin-wheels-listed", pasted(snapshot))
    assert (found.cause, found.subject) == ("cuda-mixed", "packages")
    assert found.message.endswith("some write the same files: nvidia-nccl-cu12 and nvidia-nccl-cu13.")
    assert found.fix.commands == ("gpucompat doctor",)
    assert status("twin-wheels-listed", snapshot) == "silent"


def test_a_paste_without_a_package_list_has_no_twins():
    assert status("twin-wheels-listed", pasted(machine(python=UNREADABLE))) == "silent"


def test_up_to_six_twins_are_named():
    names = [f"nvidia-{name}-cu{major}" for name in ("nccl", "cudnn", "curand") for major in (11, 12)]
    assert finding_of("twin-wheels-listed", pasted(listed(*names))).message.endswith("and nvidia-curand-cu12.")
    assert finding_of("twin-wheels-listed", pasted(listed(*names, "nvidia-nccl-cu13"))).message.endswith("and 2 more.")
