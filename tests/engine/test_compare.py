"""What differs between snapshots, and which machines are the odd ones out."""

import pytest

from gpucompat.model.consumer import Library
from gpucompat.model.host import Answer, DriverFile, Gpu
from gpucompat.model.snapshot import Snapshot
from tests.support.snapshots import (
    NOTHING,
    comparison,
    compiler,
    known,
    library,
    load,
    machine,
    toolkit,
    user,
    version,
    with_driver,
    with_host,
)

PLAIN, OLDER, OLDEST = machine(), machine(driver="535.104.05"), machine(driver="470.256.02")
NCCL = library("/env/libnccl.so", "nccl", "2.27.5", 12)
A100 = Gpu(name=known("A100"))


def differences(one, other):
    found = comparison(one=one, other=other).to_dict()["differences"]
    return [(item["area"], item["name"], *item["values"]) for item in found]


def test_the_minority_is_the_odd_one_out():
    assert comparison(a=OLDER, b=PLAIN, c="it is cut off", d=PLAIN).to_dict() == {
        "schema_version": 1,
        "groups": [["b", "d"], ["a"]],
        "odd_ones_out": ["a"],
        "differences": [{"area": "driver", "name": "version", "values": ["580.95.05", "535.104.05"]}],
        "unreadable": [{"name": "c", "reason": "it is cut off"}],
    }


@pytest.mark.parametrize(
    ("snapshots", "odd"),
    [
        pytest.param([], [], id="none"),
        pytest.param([PLAIN, PLAIN], [], id="all alike"),
        pytest.param([PLAIN, OLDER], [], id="no majority"),
        pytest.param([PLAIN, PLAIN, OLDER, OLDER, OLDEST], [], id="a tie for the majority"),
        pytest.param([OLDEST, PLAIN, PLAIN, OLDER], ["a", "d"], id="two minorities"),
    ],
)
def test_odd_ones_out(snapshots, odd):
    assert comparison(**dict(zip("abcde", snapshots, strict=False))).to_dict()["odd_ones_out"] == odd


def on_gpus(*gpus):
    return PLAIN._replace(gpus=known(gpus))


def with_gpu(**fields):
    return on_gpus(A100._replace(**fields))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (with_driver(PLAIN, ceiling=version("13.0")), ("driver", "CUDA up to", "none", "13.0")),
        (with_driver(PLAIN, libcuda=NOTHING), ("driver", "libcuda", "driver", "none")),
        (
            with_driver(PLAIN, libcuda=known((DriverFile(path="/x", kind="compat", version=version("590.1")),))),
            ("driver", "libcuda", "driver", "compat 590.1"),
        ),
        (with_driver(PLAIN, cuda_init=known(Answer(outcome="returned", code=803))), ("driver", "cuInit", "0", "803")),
        (with_driver(PLAIN, cuda_init=known(Answer(outcome="hung"))), ("driver", "cuInit", "0", "hung")),
        (with_driver(PLAIN, cuda_init=NOTHING), ("driver", "cuInit", "0", "none")),
        (
            machine(libraries=(NCCL,), installed={"nccl": NCCL.path}),
            ("libraries", "nccl", "none", "2.27.5 for CUDA 12"),
        ),
        (machine(user()), ("frameworks", "torch", "none", "2.9.1+cu128 for CUDA 12.8")),
        (machine(user("app", cuda=NOTHING, backend=known("cpu"))), ("frameworks", "app", "none", "1.0 cpu")),
        (machine(python=NOTHING), ("frameworks", "Python", "3.11.7", "none")),
        (
            machine(user("CUDA", kind="toolkit"), toolkits=known((toolkit(),))),
            ("compiler", "CUDA toolkit", "none", "13.0.88"),
        ),
        (
            machine(compilers=known((compiler(number="9", chosen_by=""), compiler(), compiler("clang", "18", "CC")))),
            ("compiler", "host compiler", "none", "gcc 12.2.0"),
        ),
        (machine(gpus=["Tesla T4", "A100", "A100"]), ("hardware", "GPUs", "A100", "2 x A100, Tesla T4")),
        (with_gpu(memory_mib=known(81559)), ("hardware", "GPU memory", "none", "80 GB")),
        (with_gpu(ecc_errors=known(3)), ("hardware", "GPUs with ECC errors or bad rows", "none", "1")),
        (with_gpu(remap=known("pending")), ("hardware", "GPUs with ECC errors or bad rows", "none", "1")),
        (with_gpu(remap=known("failed")), ("hardware", "GPUs with ECC errors or bad rows", "none", "1")),
        (with_gpu(lost=True), ("hardware", "lost GPUs", "none", "1")),
        (with_gpu(pcie_width=known(4)), ("hardware", "PCIe lanes", "none", "4")),
        (with_gpu(mig_instances=known(0)), ("hardware", "MIG instances", "none", "0")),
        (with_gpu(compute_mode=known("exclusive")), ("hardware", "compute mode", "none", "exclusive")),
        (with_gpu(fabric=known("failed")), ("hardware", "fabric", "none", "failed")),
        (with_host(PLAIN, cpu=known("EPYC")), ("hardware", "CPU", "none", "EPYC")),
        (with_host(PLAIN, distribution=known("Debian 12")), ("system", "OS", "none", "Debian 12")),
        (with_host(PLAIN, kernel=known("6.8")), ("system", "kernel", "none", "6.8")),
        (with_host(PLAIN, glibc=version("2.36")), ("system", "glibc", "none", "2.36")),
        (with_host(PLAIN, variant=known("wsl2")), ("system", "platform", "none", "wsl2")),
        (machine(packages={"numpy": "2.0"}), ("packages", "numpy", "none", "2.0")),
    ],
    ids=lambda value: "" if isinstance(value, Snapshot) else f"{value[1]} {value[3]}",
)
def test_each_fact_is_compared(other, expected):
    assert differences(PLAIN, other) == [expected]


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(with_host(PLAIN, name="node7", user="other")._replace(taken="noon"), id="names and times"),
        pytest.param(with_gpu(uuid="GPU-1", free_mib=known(3), pcie_generation=known(1)), id="a GPU's moods"),
        pytest.param(with_gpu(ecc_errors=known(0), remap=known("none")), id="healthy memory"),
    ],
)
def test_noise_is_left_out(other):
    assert differences(PLAIN, other) == []


def loading(need, file=NCCL):
    return machine(user("torch", need), libraries=(file,))


@pytest.mark.parametrize(
    ("other", "value"),
    [
        pytest.param(loading(load("nccl")), "not found", id="missing"),
        pytest.param(loading(load("nccl", NCCL, damage="it is empty")), "it is empty", id="damaged"),
        pytest.param(loading(load("nccl", NCCL, use="unused")), "none", id="unused"),
        pytest.param(loading(load("", NCCL)), "none", id="not NVIDIA's"),
        pytest.param(
            loading(load("nccl", NCCL), Library(path=NCCL.path, name="nccl", size=7)), "7 bytes", id="unknown"
        ),
    ],
)
def test_what_a_program_loads_is_compared(other, value):
    assert differences(loading(load("nccl", NCCL)), other) == [
        ("libraries", "nccl of torch", "2.27.5 for CUDA 12", value)
    ]


def test_differences_are_ordered_by_area_and_a_framework_is_named_once():
    other = machine(user(), driver="535.104.05", gpus=["Tesla T4"], packages={"torch": "2.9.1", "b": "1", "a": "1"})
    names = [name for _, name, *_ in differences(PLAIN, with_driver(other, ceiling=version("12.2")))]
    assert names == ["version", "CUDA up to", "torch", "GPUs", "a", "b"]
