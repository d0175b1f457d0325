"""Frameworks on disk, built small and linked as the real ones are."""

import shutil

import pytest

from tests.support import trees
from tests.support.command import check, judge, run

pytestmark = pytest.mark.linux


def test_healthy_torch(site):
    trees.torch(site)
    found = check(site, "--fail-on", "warning")
    assert (found.status, found.json["summary"]["nccl"], found.json["needs"]["driver"]) == (0, "2.30.7", "580.65.06")


def test_release_newer_than_the_loading_data_only_warns(site):
    trees.torch(site, "3.0.0+cu130")
    shutil.rmtree(site / "nvidia/nccl/lib")
    found = check(site)
    assert (found.causes(), found.causes("warning")) == ([], ["library-missing"])
    assert "Newer than the tables" in found.json["remarks"][-1]


def test_rocm_build_is_named_and_not_judged(site):
    trees.write(site / "torch/version.py", "__version__ = '2.9.1+rocm6.4'\ncuda = None\nhip: Optional[str] = '6.4'\n")
    options = ["doctor", "--python", site.parents[2], "--gpu", "V100", "--driver", "535"]
    assert "torch" not in [finding["subject"] for finding in judge(*options).json["findings"]]
    assert "a ROCm build, not checked" in run(*options).out


def test_jax_plugin_of_another_release(site):
    trees.write(site / "jax/version.py")
    for name, version in {
        "jax": "0.10.2",
        "jaxlib": "0.10.2",
        "jax-cuda13-plugin": "0.9.0",
        "jax-cuda13-pjrt": "0.9.0",
    }.items():
        trees.record(site, name, version)
    found = check(site)
    assert found.causes() == ["package-mismatch"]
    assert found.first["fix"]["commands"][0].endswith("jax-cuda13-plugin==0.10.2 jax-cuda13-pjrt==0.10.2")


def test_cpu_onnxruntime_over_the_gpu_one(site):
    core = site / "onnxruntime/capi/onnxruntime_pybind11_state.so"
    trees.record(site, "onnxruntime-gpu", "1.23.2", trees.write(core, "the GPU build"))
    trees.record(site, "onnxruntime", "1.23.2", trees.write(core, "CPU"))
    found = check(site)
    assert (found.causes(), len(found.first["fix"]["commands"])) == (["package-mismatch"], 2)
