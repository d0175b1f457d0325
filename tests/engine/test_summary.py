"""The versions that a result leads with, its remarks, and what the environment asks of a machine."""

import pytest

from gpucompat.model.result import SUMMARY_KEYS, Needs
from gpucompat.model.snapshot import Snapshot
from tests.support.snapshots import (
    MATRICES,
    NOTHING,
    UNREADABLE,
    compiler,
    extension,
    from_source,
    known,
    library,
    load,
    machine,
    pasted,
    result_of,
    toolkit,
    user,
    version,
    with_driver,
    with_host,
    with_python,
)

CUDART = library("/opt/cuda/lib/libcudart.so", "cudart", "12.8.90", 12)


def test_the_summary_of_a_full_machine():
    cudnn = library("/env/libcudnn.so", "cudnn", "9.10.2", 12)
    torch = user("torch", load("cudart", CUDART), load("cudnn", cudnn), cuda="12.8.1")
    snapshot = machine(
        torch,
        *map(user, ("tensorflow", "jax", "cupy", "onnxruntime")),
        gpus=["A100", "Tesla T4"],
        libraries=(CUDART, cudnn),
        toolkits=known((toolkit("12.4.131"),)),
        compilers=known((compiler(),)),
    )
    assert result_of(snapshot).summary == {
        "driver": "580.95.05",
        "driver_cuda": "13.0",
        "gpus": ["A100", "Tesla T4"],
        "nvcc": "12.4",
        "gcc": "12.2.0",
        "python": "3.11.7",
        "torch": "2.9.1+cu128",
        "torch_cuda": "12.8",
        "tensorflow": "2.20.0",
        "jax": "0.10.2",
        "cupy": "14.2.0",
        "onnxruntime": "1.26.0",
        "cudart": "12.8.90",
        "cudnn": "9.10.2",
        **dict.fromkeys(["curand", "cublas", "cufft", "cusolver", "cusparse", "nvrtc", "nvjitlink", "nccl"]),
    }


def test_the_summary_of_nothing_has_every_key():
    summary = result_of(Snapshot()).summary
    assert summary.pop("gpus") == []
    assert set(summary) >= set(SUMMARY_KEYS)
    assert set(summary.values()) == {None}


def test_a_toolkit_without_nvcc_and_a_clang_are_not_summarised_as_nvcc_and_gcc():
    snapshot = machine(toolkits=known((toolkit()._replace(nvcc=NOTHING),)), compilers=known((compiler("clang"),)))
    summary = result_of(snapshot).summary
    assert (summary["nvcc"], summary["gcc"]) == (None, None)


def remarks(snapshot, **policy):
    return result_of(snapshot, **policy).remarks


THREE_CUDAS = machine(user(cuda="12.8.1"), user("jax"), driver="535.104.05", toolkits=known((toolkit("12.4.131"),)))


def test_three_cuda_versions_that_differ_harmlessly():
    result = result_of(THREE_CUDAS)
    assert result.findings == ()
    assert result.remarks == (
        "These differ, and that is fine: nvidia-smi's \"CUDA Version\" 12.2, nvcc 12.4, torch's CUDA 12.8.",
    )


def test_a_paste_is_told_of_nvidia_smis_cuda_only_if_it_shows_it():
    assert remarks(pasted(THREE_CUDAS)) == ("These differ, and that is fine: nvcc 12.4, torch's CUDA 12.8.",)
    assert remarks(pasted(with_driver(THREE_CUDAS, ceiling=version("12.2")))) == remarks(THREE_CUDAS)


STALE = library("/old/libcurand.so", "curand", "10.3.0", 11)


@pytest.mark.parametrize(
    ("consumers", "policy", "fine"),
    [
        pytest.param([user(cuda="12.2")], {}, False, id="they are equal"),
        pytest.param([user("cupy")], {}, False, id="they agree as far as they are written"),
        pytest.param([user(cuda=UNREADABLE)], {}, False, id="only one is known"),
        pytest.param([user(cuda="13.0")], {}, False, id="the driver is too old"),
        pytest.param([user(targets="compute_75")], {}, False, id="the PTX is too new"),
        pytest.param([user()], {"build": True}, False, id="the toolkit does not fit"),
        pytest.param([user("app", load("curand", STALE))], {}, False, id="two CUDAs are mixed"),
        pytest.param([user("app", load("cudart"))], {}, False, id="a library is missing"),
        pytest.param([user(targets="sm_90")], {}, True, id="the fault is of another kind"),
        pytest.param([user(), user("CUDA", kind="toolkit", cuda="13.0")], {}, True, id="the fault is only a note"),
    ],
)
def test_when_differing_versions_are_called_fine(consumers, policy, fine):
    said = remarks(machine(*consumers, driver="535.104.05", libraries=(STALE,)), **policy)
    assert any("that is fine" in remark for remark in said) == fine


NEWEST_CUDA = MATRICES.releases[-1].cuda
NEWEST_BRANCH = MATRICES.branches[-1].branch


@pytest.mark.parametrize(
    ("snapshot", "newer"),
    [
        pytest.param(machine(user(modelled=False)), "torch 2.9.1+cu128", id="a release"),
        pytest.param(machine(user("app", cuda="99.0")), "app 1.0", id="a CUDA"),
        pytest.param(machine(user("app", cuda=f"{NEWEST_CUDA}.9")), None, id="an update of the newest CUDA"),
        pytest.param(machine(extension(modelled=False)), None, id="an extension"),
        pytest.param(machine(driver=f"{NEWEST_BRANCH + 4}.1"), None, id="Windows' number for the newest driver"),
        pytest.param(machine(driver=f"{NEWEST_BRANCH + 5}.1"), f"driver {NEWEST_BRANCH + 5}.1", id="a driver"),
    ],
)
def test_what_is_newer_than_the_tables(snapshot, newer):
    said = [remark.partition(": ")[2] for remark in remarks(snapshot) if remark.startswith("Newer than the tables of")]
    assert said == ([f"{newer}. Update gpucompat or its tables."] if newer else [])


AMPERE = "8.0 8.6 8.7 8.8 8.9"
FROM_TURING = f"7.5 {AMPERE} 9.0 10.0 10.3 10.7 11.0 12.0 12.1"
APP = user("app", targets="sm_80")


@pytest.mark.parametrize(
    ("consumers", "driver", "capabilities"),
    [
        pytest.param([], None, "", id="nothing"),
        pytest.param([APP], "525.60.13", AMPERE, id="one program"),
        pytest.param([APP, user("b", cuda="13.0", targets="sm_86 sm_90")], "580.65.06", "8.6 8.7 8.8 8.9", id="two"),
        pytest.param([user("cupy", cuda="13.0", targets="")], "580.65.06", FROM_TURING, id="only its CUDA limits it"),
        pytest.param([user("app", cuda="13.0", targets="sm_70")], "580.65.06", "7.5", id="its CUDA limits its code"),
        pytest.param([APP, user("b", cuda="99.0", targets="sm_80")], None, AMPERE, id="no row for one CUDA"),
        pytest.param([APP, user("b", cuda="13.9", code=UNREADABLE)], "580.65.06", "", id="no word on one's GPUs"),
        pytest.param([APP, user("b", cuda=UNREADABLE, targets="sm_90")], "525.60.13", AMPERE, id="an unknown CUDA"),
        pytest.param([APP, user("CUDA", kind="toolkit", cuda="13.0")], "525.60.13", AMPERE, id="an unused toolkit"),
        pytest.param([user(backend=known("rocm"))], None, "", id="a ROCm build"),
    ],
)
def test_needs(consumers, driver, capabilities):
    assert result_of(machine(*consumers)).needs == Needs(driver=driver, capabilities=tuple(capabilities.split()))


@pytest.mark.parametrize(("variant", "driver"), [("wsl2", "527.41"), ("jetson", None)])
def test_the_driver_that_is_needed_depends_on_the_platform(variant, driver):
    assert result_of(with_host(machine(APP), variant=known(variant))).needs.driver == driver


def with_toolkit(*found_by):
    active = toolkit(found_by=found_by)._replace(active=True)
    return machine(user("CUDA", kind="toolkit"), toolkits=known((active,)))


def with_cudart(**fields):
    return machine(libraries=(CUDART,), installed={"cudart": CUDART.path}, **fields)


@pytest.mark.parametrize(
    ("snapshot", "nothing"),
    [
        pytest.param(machine(), True, id="empty"),
        pytest.param(machine(python=NOTHING), True, id="no Python"),
        pytest.param(machine(user()), False, id="a CUDA build"),
        pytest.param(machine(user(backend=UNREADABLE)), False, id="an unknown build"),
        pytest.param(machine(user(backend=known("cpu"))), True, id="a CPU build"),
        pytest.param(machine(user(backend=known("rocm"))), True, id="a ROCm build"),
        pytest.param(machine(user("app")), False, id="a program"),
        pytest.param(machine(extension()), False, id="an extension"),
        pytest.param(machine(user("CUDA 12 wheels", kind="wheels")), False, id="NVIDIA's wheels alone"),
        pytest.param(with_toolkit("default", "folder"), True, id="a toolkit on no path"),
        pytest.param(with_toolkit("default", "PATH"), False, id="a toolkit on PATH"),
        pytest.param(with_cudart(), True, id="a library on no path"),
        pytest.param(with_cudart(variables={"LD_LIBRARY_PATH": "/a:/opt/cuda/lib"}), False, id="a library on the path"),
        pytest.param(with_cudart(variables={"LD_LIBRARY_PATH": "/a:"}), True, id="other folders on the path"),
        pytest.param(with_python(with_cudart(), prefix="/opt/cuda", conda="conda"), False, id="conda's library"),
        pytest.param(with_python(with_cudart(), prefix="/opt/cuda"), True, id="a library under Python's prefix"),
        pytest.param(from_source("image", machine()), True, id="an empty image"),
        pytest.param(from_source("image", with_toolkit("default")), False, id="an image with a toolkit"),
        pytest.param(from_source("image", with_cudart()), False, id="an image with a library"),
        pytest.param(pasted(with_cudart()), False, id="a paste with a library"),
    ],
)
def test_nothing_to_check(snapshot, nothing):
    assert result_of(snapshot).nothing_to_check is nothing


def test_a_requirement_is_something_to_check():
    assert result_of(machine(), require=("numpy",)).nothing_to_check is False
