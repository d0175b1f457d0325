"""The compilers that packages look for as they run."""

import pytest

from gpucompat.model.consumer import Tool
from gpucompat.model.version import Version
from tests.support import packages, trees
from tests.support.command import check
from tests.support.snapshots import (
    NOTHING,
    UNREADABLE,
    fix_of,
    headlines,
    known,
    machine,
    status,
    toolkit,
    user,
    version,
    with_python,
)

NO_NVCC = Tool(kind="nvcc", path=NOTHING, variable="CUDA_HOME", same_cuda_major=True)


def beside_torch(name, *tools, cuda="12.8", **options):
    package = user(name, kind="package", cuda=NOTHING, targets="", tools=tools)
    snapshot = machine(user("torch", cuda=cuda), package, packages={"torch": "2.9.1", name: "1.0"}, **options)
    return with_python(snapshot, site="/env/site")


def ptxas(release, oldest_gpu=None):
    return Tool("ptxas", known("/ptxas"), version(release), "TRITON_PTXAS_PATH", oldest_gpu and Version(oldest_gpu))


@pytest.mark.parametrize(
    ("path", "named", "expected"),
    [
        (known("/gcc"), (), "silent"),
        (NOTHING, (), "warning"),
        (NOTHING, ("triton",), "error"),
        (UNREADABLE, (), "undecided"),
    ],
)
def test_a_missing_tool(path, named, expected):
    assert status("tool-missing", beside_torch("triton", Tool("c-compiler", path)), packages=named) == expected


def test_nothing_is_compiled_beside_a_cpu_framework():
    snapshot = beside_torch("triton", Tool("c-compiler", NOTHING))
    on_cpu = snapshot.consumers[0]._replace(backend=known("cpu"))
    assert status("tool-missing", snapshot._replace(consumers=(on_cpu, snapshot.consumers[1]))) == "silent"


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        (Tool("c-compiler", NOTHING), "sudo apt-get install gcc libc6-dev"),
        (Tool("c-compiler", NOTHING, elsewhere="/usr/bin/gcc"), "export PATH=/usr/bin"),
        (Tool("python-headers", NOTHING), "sudo apt-get install python3.11-dev"),
    ],
)
def test_the_systems_tools(tool, command):
    assert fix_of("tool-missing", beside_torch("triton", tool)).commands == (command,)


@pytest.mark.parametrize(
    ("tools", "gpu", "expected"),
    [
        ([ptxas("12.8")], "10.3", "warning"),
        ([ptxas("12.9")], "10.3", "silent"),
        ([ptxas("12.8")], "10.0", "silent"),
        ([ptxas("12.8"), ptxas("13.0", oldest_gpu="10.0")], "10.3", "silent"),
        ([ptxas(UNREADABLE)], "10.3", "undecided"),
    ],
)
def test_a_ptxas_from_before_the_gpu(tools, gpu, expected):
    assert status("ptxas-predates-gpu", beside_torch("triton", *tools, gpus=[gpu])) == expected


def test_a_newer_ptxas_comes_from_a_toolkit_or_else_a_wheel():
    snapshot = beside_torch("triton", ptxas("12.8"), gpus=["10.3"])
    assert fix_of("ptxas-predates-gpu", snapshot).commands[0].endswith("'nvidia-cuda-nvcc-cu12==12.9.*'")
    with_toolkit = snapshot._replace(toolkits=known((toolkit("12.9.1", ("folder",)),)))
    expected = ("export TRITON_PTXAS_PATH=/usr/local/cuda-12.9.1/bin/ptxas",)
    assert fix_of("ptxas-predates-gpu", with_toolkit).commands == expected


@pytest.mark.parametrize(("nvcc", "expected"), [("12.1", "silent"), ("13.0", "warning"), (UNREADABLE, "undecided")])
def test_an_nvcc_of_another_major(nvcc, expected):
    tool = NO_NVCC._replace(path=known("/nvcc"), version=version(nvcc))
    assert status("tool-for-other-cuda", beside_torch("deepspeed", tool)) == expected


@pytest.mark.parametrize(
    ("found_by", "expected"), [("folder", ("export CUDA_HOME=/usr/local/cuda-12.8.1",)), ("wheel", ())]
)
def test_cuda_home_is_pointed_only_at_a_whole_toolkit(found_by, expected):
    snapshot = beside_torch("deepspeed", NO_NVCC, toolkits=known((toolkit("12.8.1", (found_by,)),)))
    assert fix_of("tool-missing", snapshot).commands == expected


def test_nvidias_wheels_serve_only_a_package_that_can_build_with_them():
    _, link, variable = fix_of("tool-missing", beside_torch("deepspeed", NO_NVCC, cuda="13.0")).commands
    assert link == "ln -sf libcudart.so.13 /env/site/nvidia/cu13/lib/libcudart.so"
    assert variable == "export CUDA_HOME=/env/site/nvidia/cu13"
    assert fix_of("tool-missing", beside_torch("flashinfer-python", NO_NVCC, cuda="13.0")).commands == ()


@pytest.mark.parametrize(("tools", "expected"), [((Tool("nvcc", known("/nvcc")),), "warning"), ((), "note")])
def test_the_toolkit_matters_to_a_package_that_runs_its_nvcc(tools, expected):
    consumers = (user("quill", kind="package", tools=tools), user("CUDA toolkit", kind="toolkit", cuda="13.0"))
    assert headlines(machine(*consumers, driver="575.57")) == [("driver-too-old", expected)]


@pytest.mark.linux
def test_each_package_is_given_its_own_search(site, tmp_path):
    packages.package(site, "numba")
    assert packages.said(site) == [("numba", "tool-missing", "warning")]
    assert check(site).first["fix"]["commands"][0].endswith("'numba-cuda[cu12]'")
    # Only numba-cuda looks in NVIDIA's wheels.
    packages.needing(site / "nvidia/cu13/lib/libnvvm.so.4")
    assert packages.said(site) == [("numba", "tool-missing", "warning")]
    trees.write(tmp_path / "cuda/nvvm/lib64/libnvvm.so.4")
    assert packages.said(site, CUDA_HOME=tmp_path / "cuda") == []
    packages.package(site, "numba-cuda", requires=["numba"])
    assert packages.said(site) == []
