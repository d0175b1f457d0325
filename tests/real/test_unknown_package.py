"""A package that no table knows, built with the real nvcc, is judged by its files alone."""

import os

import pytest

from tests.real import store
from tests.support import host, trees
from tests.support.command import environment, judge

pytestmark = pytest.mark.real
SOURCE = """#include <curand.h>
__global__ void kernel(int *p) { *p = 1; }
extern "C" void *PyInit__core() { int version; curandGetVersion(&version); kernel<<<1, 1>>>(0); return 0; }
"""


@pytest.fixture
def module(folder):
    """It is for CUDA 13 and sm_90 alone, and finds cuRAND through its RUNPATH."""
    toolkit, prefix = store.toolkit_13(), folder / "env"
    store.uv("venv", "--python", store.PYTHON, prefix)
    site = store.site_packages(prefix)
    file = site / "quillfire/_core.so"
    (site / "quillfire/lib").mkdir(parents=True)
    os.link(toolkit / "lib/libcurand.so.10", site / "quillfire/lib/libcurand.so.10")
    flags = [
        "-shared",
        "-Xcompiler=-fPIC",
        "-gencode=arch=compute_90,code=sm_90",
        f"-Xlinker=-rpath,{site}/quillfire/lib",
    ]
    source = trees.write(folder / "core.cu", SOURCE)
    store.run(toolkit / "bin/nvcc", source, "-o", file, *flags, f"-L{toolkit}/lib", "-l:libcurand.so.10")
    trees.record(site, "quillfire", "0.3", file, trees.write(site / "quillfire/__init__.py"))
    return file


def findings(module, driver, gpu):
    options = ["--python", module.parents[4], "--driver", driver, "--gpu", gpu]
    found = judge("check", *options, **{host.VARIABLE: host.cuda_paths()})
    assert found.json["consumers"] == [{"name": "quillfire", "version": "0.3", "cuda": "13.0"}]
    assert found.json["undecided"] == []
    return [(one["subject"], one["cause"], one["severity"]) for one in found.json["findings"]]


def curand_of(module):
    """Where the real loader finds it."""
    lines = store.run("ldd", module, env=environment()).splitlines()
    return next(line.split("=>")[1].split()[0] for line in lines if "libcurand" in line)


@pytest.mark.parametrize(
    ("driver", "gpu", "cause"),
    [
        ("580", "H100", None),
        ("575", "H100", "driver-too-old"),
        ("580", "A100", "gpu-arch"),
        ("580", "B200", "gpu-arch"),
    ],
)
def test_its_driver_and_gpu(module, driver, gpu, cause):
    assert findings(module, driver, gpu) == ([("quillfire", cause, "error")] if cause else [])


def test_its_missing_library(module):
    own = module.parent / "lib/libcurand.so.10"
    assert curand_of(module) == str(own)
    own.unlink()
    assert findings(module, "580", "H100") == [("quillfire", "library-missing", "error")]
