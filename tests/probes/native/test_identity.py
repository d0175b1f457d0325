"""Which library a file is, and which wheel wrote it."""

import pytest

from tests.support import native, trees
from tests.support.command import check

pytestmark = pytest.mark.linux


def test_overwritten_twin_is_the_headline_over_its_missing_symbol(site):
    trees.torch(site)
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    found = check(site)
    assert [one["id"] for one in found.json["findings"]] == ["wheel-overwritten"]
    assert "ncclCommResume" in found.first["folded"][-1]
    python = site.parents[2] / "bin/python"
    assert found.first["fix"]["commands"] == [
        f"{python} -m pip uninstall -y nvidia-nccl-cu12",
        f"{python} -m pip install --force-reinstall --no-deps nvidia-nccl-cu13==2.30.7",
    ]


def test_twin_that_lost_is_harmless(site):
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    trees.torch(site)
    assert check(site).json["findings"] == []


def test_twins_with_no_framework(site):
    trees.nccl_wheel(site, 13, "2.30.7", ["a"])
    assert check(site).status == 0
    trees.nccl_wheel(site, 12, "2.21.5", ["b"])
    found = check(site)
    assert (found.causes(), len(found.first["fix"]["commands"])) == (["cuda-mixed"], 2)


def test_a_library_that_only_a_child_can_identify(site, tmp_path):
    source = "int cudaRuntimeGetVersion(int *v) { *v = 13020; return 0; }"
    native.library(trees.toolkit(tmp_path / "cuda") / "lib64/libcudart.so.13", source)
    native.library(
        tmp_path / "cuda/lib64/libcublas.so.13", "void abort(void); int cublasGetProperty(void) { abort(); }"
    )
    summary = check(site, PATH=f"{tmp_path}/cuda/bin").json["summary"]
    assert (summary["cudart"], summary["cublas"]) == ("13.2", None)
