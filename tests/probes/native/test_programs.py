"""Programs that --binary names, built small and linked as the real ones are."""

import subprocess

import pytest

from tests.support import host, native, samples, trees
from tests.support.command import check, judge

pytestmark = pytest.mark.linux


@pytest.fixture
def marian(tmp_path):
    """A program for CUDA 13, with a toolkit of its own."""
    lib = trees.toolkit(tmp_path / "cuda") / "lib64"
    libraries = native.curand(lib / "libcurand.so.10", 10400), native.library(lib / "libcudart.so.13")
    return native.program(tmp_path / "marian", *libraries, native.runpath(lib))


def test_stale_curand_on_the_path(site, marian, tmp_path):
    old = native.curand(tmp_path / "old lib/libcurand.so.10.4.0.35", 10300)
    trees.link(old.with_name("libcurand.so.10"), old.name)
    assert check(site, "--binary", marian).json["findings"] == []
    trees.write(tmp_path / ".bashrc", "# mine\nexport LD_LIBRARY_PATH=/x\n")
    found = check(site, "--binary", marian, LD_LIBRARY_PATH=f"{old.parent}:/opt/my mpi", HOME=tmp_path)
    assert (found.causes(), found.json["summary"]["curand"]) == (["cuda-mixed"], "10.3.0")
    assert found.first["fix"]["commands"] == ["export LD_LIBRARY_PATH='/opt/my mpi'"]
    assert f"{tmp_path}/.bashrc:2" in found.first["fix"]["text"]


def test_stale_curand_inside_the_toolkit(site, marian, tmp_path):
    native.curand(tmp_path / "cuda/lib64/libcurand.so.10", 10300)
    native.library(tmp_path / "cuda/lib64/libcudart.so.11.0")
    for more in ([], ["--binary", marian]):
        assert check(site, *more, PATH=f"{tmp_path}/cuda/bin:/usr/bin").causes() == ["cuda-mixed"]


def test_missing_library_that_lies_off_the_path(site, marian, tmp_path):
    # A name that no system has in its own folders.
    program = native.program(tmp_path / "plain", native.library(tmp_path / "cuda/lib64/libcurand.so.77"))
    found = check(site, "--binary", program, CUDA_HOME=tmp_path / "cuda")
    assert (found.causes(), found.first["fix"]["commands"]) == (
        ["library-missing"],
        [f"export LD_LIBRARY_PATH={tmp_path}/cuda/lib64"],
    )


def test_missing_glibcxx_version(site, tmp_path):
    def runtime(folder, version):
        script = trees.write(tmp_path / "map", f"{version} {{ global: *; }};")
        return native.library(tmp_path / folder / "libstdc++.so.6", "void f(void) {}", f"-Wl,--version-script={script}")

    source = "void f(void); int main(void) { f(); }"
    program = native.program(
        tmp_path / "main", runtime("new", "GLIBCXX_3.4.32"), native.runpath(tmp_path / "new"), source=source
    )
    old = {"LD_LIBRARY_PATH": str(runtime("old", "GLIBCXX_3.4.28").parent)}
    assert b"GLIBCXX_3.4.32' not found" in subprocess.run([program], env=old, capture_output=True).stderr
    found = judge(
        "doctor",
        "--root",
        "/",
        "--binary",
        program,
        "--python",
        site.parents[2],
        "--env",
        f"{host.VARIABLE}={host.cuda_paths()}",
        "--env",
        "LD_LIBRARY_PATH=" + old["LD_LIBRARY_PATH"],
    )
    assert (found.causes(), found.first["fix"]["commands"]) == (["system-runtime"], ["unset LD_LIBRARY_PATH"])


def test_gpu_code_in_the_programs_own_library(site, tmp_path):
    backend = trees.write(
        tmp_path / "libggml-cuda.so", samples.elf("libggml-cuda.so", gpu_code=samples.kernels(86, 90))
    )
    program = trees.write(tmp_path / "llama-cli", samples.elf("llama", needed=[str(backend)]))
    assert check(site, "--binary", program, "--gpu", "RTX 4090").causes() == []
    assert check(site, "--binary", program, "--gpu", "T4").causes() == ["gpu-arch"]


@pytest.mark.parametrize(
    ("variable", "gpu", "errors"),
    [("FORCE", "H100", 1), ("FORCE", "B200", 0), ("DISABLE", "H100", 0), ("DISABLE", "RTX 5090", 1)],
)
def test_variables_that_rule_out_a_kind_of_code(site, tmp_path, variable, gpu, errors):
    code = samples.fatbin((2, 90, 0, b"cubin"), (1, 100, 0, b"ptx"))
    options = ["--binary", trees.write(tmp_path / "main", samples.elf("main", gpu_code=code)), "--gpu", gpu]
    assert check(site, *options).causes() == []
    found = check(site, *options, **{f"CUDA_{variable}_PTX_JIT": "1"}).json["findings"]
    assert [one["fix"]["commands"] for one in found] == [[f"unset CUDA_{variable}_PTX_JIT"]] * errors
