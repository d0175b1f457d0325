"""Of the libraries that a package ships for different partners, only the one that it picks is judged."""

import pytest

from tests.support import native, trees
from tests.support.command import check
from tests.support.packages import cudart, judged, needing, package, said

pytestmark = pytest.mark.linux
GONE = "void _ZN2at4goneEv(void); void g(void) { _ZN2at4goneEv(); }"


def for_each_torch(site, *releases):
    """All but the one for 2.14 need a symbol that the installed torch lacks."""
    files = []
    for release in releases:
        source = "int x;" if release == "214" else GONE
        files.append(native.library(site / f"quill/libops_torch{release}.so", source, site / "torch/lib/libc10.so"))
    package(site, "quill", *files)


def for_each_cuda(site, name, *releases):
    runtime = cudart(site, 13)
    files = [
        needing(site / f"{name}/lib{name}_cuda{release}.so", f"libcudart.so.{release[:2]}", runpath=str(runtime.parent))
        for release in releases
    ]
    package(site, name, *files, requires=["torch"], version="0.45.5")


def test_one_for_each_release_of_its_framework(site):
    trees.torch(site)
    for_each_torch(site, "28", "29", "214")
    assert said(site) == []
    for_each_torch(site, "28", "29")
    assert said(site) == [("quill", "no-fitting-library", "error")]


def test_none_fits_in_a_package_that_only_came_with_another(site):
    trees.torch(site)
    for_each_torch(site, "28", "29")
    package(site, "vllm", needing(site / "vllm/_C.abi3.so", "libtorch_cuda.so"), requires=["torch", "quill"])
    assert said(site) == [("quill", "no-fitting-library", "note")]
    assert "It came with vllm" in check(site).first["message"]
    assert said(site, "--package", "quill") == [("quill", "no-fitting-library", "error")]


def test_one_for_each_cuda(site):
    trees.torch(site)
    for_each_cuda(site, "quill", "118", "128", "130")
    assert (said(site), judged(site)["quill"]) == ([], "13")
    for_each_cuda(site, "quill", "118", "128")
    assert said(site) == [("quill", "no-fitting-library", "error")]


def test_a_number_that_is_no_cuda_release(site):
    trees.torch(site)
    package(site, "quill", *(needing(site / f"quill/quill_cuda_{size}.so", "libc10_cuda.so") for size in (64, 256)))
    assert said(site) == [("quill", "extension-mismatch", "error")]


def test_a_library_for_another_backend_is_not_judged(site):
    runtime = cudart(site)
    cuda = needing(site / "quill/libquill_cuda.so", runtime.name, runpath=str(runtime.parent))
    package(site, "quill", cuda, needing(site / "quill/libquill_rocm.so", "libamdhip64.so.6", "libcuda.so.1"))
    assert (said(site), judged(site)) == ([], {"quill": "12"})


def test_a_newer_release_is_offered_where_the_descriptor_has_one(site):
    trees.torch(site)
    for_each_cuda(site, "bitsandbytes", "118", "128")
    assert check(site).first["fix"]["commands"][0].endswith("install bitsandbytes==0.50.2")


@pytest.mark.parametrize("value", ["128", "121"])
def test_a_variable_that_picks_one_which_cannot_load(site, value):
    trees.torch(site)
    for_each_cuda(site, "bitsandbytes", "128", "130")
    assert said(site, BNB_CUDA_VERSION="130") == []
    assert check(site, BNB_CUDA_VERSION=value).first["fix"]["commands"] == ["unset BNB_CUDA_VERSION"]


def test_with_no_framework_to_follow_it_takes_the_cuda_that_is_installed(site, tmp_path):
    cudart(site, 12)
    elsewhere = needing(tmp_path / "toolkit/libcudart.so.13").parent
    files = [needing(site / f"quill/libhook_cu{major}.so", f"libcudart.so.{major}") for major in (12, 13)]
    package(site, "quill", *files)
    assert judged(site, "--env", f"LD_LIBRARY_PATH={elsewhere}") == {"quill": "12"}


def test_none_fits_for_one_part_of_a_package(site):
    trees.torch(site)
    for_each_torch(site, "28", "29")
    main = needing(site / "quill/_core.abi3.so", "libnccl.so.2")
    package(site, "quill", main, *site.glob("quill/libops*"), requires=["torch"])
    assert said(site) == [("quill", "no-fitting-library", "warning")]
