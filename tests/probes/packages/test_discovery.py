"""Any package that uses CUDA is found by its files, and judged as its own import would load it."""

import pytest

from tests.support import native, trees
from tests.support.command import check, judge
from tests.support.packages import (
    CUDART,
    SUFFIX,
    conda_package,
    cudart,
    judged,
    module,
    needing,
    opening,
    package,
    said,
    with_bundled_cudart,
)

pytestmark = pytest.mark.linux
LOADS_BY_PATH = "import ctypes\nctypes.CDLL(path)\n"


def test_only_a_package_with_cuda_is_a_consumer(site):
    with_bundled_cudart(site, "quill", major=13)
    package(site, "plain", module(site, "plain", "libm.so.6"))
    assert judged(site) == {"quill": "13"}
    assert said(site, "--driver", "580") == []
    assert said(site, "--driver", "575") == [("quill", "driver-too-old", "error")]


def test_a_wheel_off_its_path_is_found_only_if_its_code_loads_it(site):
    cudart(site)
    package(site, "quill", module(site, "quill", CUDART))
    assert said(site) == [("quill", "library-missing", "error")]
    package(site, "quill", module(site, "quill", CUDART), source=LOADS_BY_PATH, requires=["nvidia-cuda-runtime-cu12"])
    assert said(site) == []


def test_cuda_pathfinder_takes_the_wheel_ahead_of_the_library_path(site, tmp_path):
    wheel = cudart(site)
    stale = trees.write(tmp_path / "old" / CUDART, b"cut off")
    package(site, "cuda-pathfinder")
    package(site, "quill", module(site, "quill", CUDART), requires=["cuda-pathfinder"])
    assert said(site, "--env", f"LD_LIBRARY_PATH={stale.parent}") == []
    wheel.unlink()
    assert ("quill", "library-damaged", "error") in said(site, "--env", f"LD_LIBRARY_PATH={stale.parent}")


@pytest.mark.parametrize(("name", "severity"), [("quill", "warning"), ("ctranslate2", "error")])
def test_a_library_that_is_only_named_is_certain_once_a_descriptor_says_so(site, name, severity):
    package(site, name, opening(site / name / f"_ext{SUFFIX}", "libcublas.so.12"))
    assert said(site) == [(name, "library-missing", severity)]
    assert judged(site) == {name: "12"}


def test_a_name_in_a_message_is_no_need(site):
    package(site, "quill", opening(site / f"quill/_ext{SUFFIX}", "could not open libcublas.so.12"))
    assert judged(site) == {}


def test_what_its_framework_loads_counts_only_if_that_is_imported_first(site):
    trees.torch(site)
    file = module(site, "quill", "libnccl.so.2")
    package(site, "quill", file, requires=["torch"])
    assert said(site) == []
    package(site, "quill", file)
    found = check(site)
    assert (found.first["subject"], found.first["severity"]) == ("quill", "warning")
    assert "only if torch is imported first" in found.first["message"]
    package(site, "quill", file, source="import torch\n")
    assert said(site) == []


def test_bare_libraries_are_left_to_the_package_that_loads_them(site):
    cudart(site)
    big = trees.write(site / "quilllib/lib/libquill.so.2", native.bare_elf("libquill.so.2", [CUDART]) + bytes(999))
    feature = needing(site / "quilllib/lib/libquillMp.so.2", "libquill.so.2", "libnccl.so.2")
    package(site, "quilllib", big, feature)
    package(site, "front", requires=['quilllib; extra == "cu12"'])
    assert said(site) == []
    assert said(site, "--driver", "470") == [("quilllib", "driver-too-old", "error")]


@pytest.mark.parametrize(("function", "expected"), [("stays", []), ("moved", [("quill", "symbol-missing", "error")])])
def test_a_symbol_of_another_package(site, function, expected):
    runtime = cudart(site)
    pool = native.library(site / "libpool/libpool.so", "void _ZN4pool5staysEv(void) {}")
    package(site, "libpool", pool)
    source = f"void _ZN4pool5{function}Ev(void), PyThing(void); void f(void) {{ _ZN4pool5{function}Ev(); PyThing(); }}"
    file = native.library(
        site / f"quill/_core{SUFFIX}", source, pool, runtime, native.rpath(pool.parent, runtime.parent)
    )
    package(site, "quill", file, requires=["libpool"])
    assert said(site) == expected


@pytest.mark.parametrize(("last", "severity"), [("quill", "error"), ("quill-cu12", "warning")])
def test_two_builds_that_write_the_same_files(site, last, severity):
    runtime = cudart(site)
    for name in sorted(["quill", "quill-cu12"], key=lambda name: name == last):
        needed = [CUDART] if name == "quill-cu12" else []
        trees.record(site, name, "1.0", module(site, "quill", *needed, runpath=str(runtime.parent)))
    assert said(site) == [("quill-cu12", "rival-packages", severity)]
    uninstall, reinstall = check(site).first["fix"]["commands"]
    assert (uninstall.split()[-1], reinstall.split()[-1]) == ("quill", "quill-cu12==1.0")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not compiled with CUDA support", ["cpu-only-build"]),
        ("The GPU learner was not enabled in this build", ["cpu-only-build"]),
        ("CUDA not enabled. Requested GPU 0", ["cpu-only-build"]),
        ("Please compile with -DQUILL_USE_GPU=ON", ["cpu-only-build"]),
        ("device types: CPU, CUDA", []),
    ],
)
def test_a_build_that_says_it_has_no_cuda(site, text, expected):
    package(site, "quill", native.library(site / f"quill/_core{SUFFIX}", f'const char text[] = "{text}";'))
    assert said(site) == [("quill", rule, "warning") for rule in expected]
    assert check(site).status == 3


def test_a_package_without_its_extra_for_cuda(site):
    package(site, "quill", requires=['quill-kernels; extra == "cuda12"', 'sphinx; extra == "docs"'])
    assert check(site).first["fix"]["text"] == "Install quill[cuda12]."
    assert said(site, "--package", "quill") == [("quill", "cpu-only-build", "error")]
    package(site, "quill-kernels")
    assert said(site) == []


@pytest.mark.parametrize(("text", "expected"), [("Not compiled with GPU support", ["warning"]), ("ready", [])])
def test_an_extension_without_cuda_beside_a_framework_with_it(site, text, expected):
    trees.torch(site)
    file = native.library(site / "quill/_C.so", f'const char text[] = "{text}";', site / "torch/lib/libc10.so")
    package(site, "quill", file)
    assert said(site) == [("quill", "extension-mismatch", severity) for severity in expected]


@pytest.mark.parametrize(("sources", "expected"), [(5, [("quill", "tool-missing", "warning")]), (50, [])])
def test_a_package_that_ships_its_kernels_as_source(site, sources, expected):
    trees.torch(site)
    files = [trees.write(site / f"quill/m{number}.py") for number in range(sources)]
    package(site, "quill", trees.write(site / "quill/kernel.cu"), *files, requires=["torch"])
    assert said(site) == expected


@pytest.mark.parametrize(("calls", "driver", "expected"), [("PTX", "535", 1), ("PTX", "575", 0), ("CUBIN", "535", 0)])
def test_ptx_that_nvrtc_makes_as_the_package_runs(site, calls, driver, expected):
    nvrtc = native.library(site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "int nvrtcGetPTX, nvrtcGetCUBIN;")
    trees.record(site, "nvidia-cuda-nvrtc-cu12", "12.9.86", nvrtc)
    source = f"extern int nvrtcGetPTX, nvrtcGet{calls}; int f(void) {{ return nvrtcGetPTX + nvrtcGet{calls}; }}"
    package(site, "quill", native.library(site / f"quill/_core{SUFFIX}", source, nvrtc, native.rpath(nvrtc.parent)))
    assert said(site, "--driver", driver) == [("quill", "nvrtc-too-new", "error")] * expected


def test_condas_libraries_outside_site_packages(site):
    prefix = site.parents[2]
    conda_package(prefix, "cuda-cudart", "13.0.96", needing(prefix / "lib/libcudart.so.13"))
    for name in ("quill", "helper"):
        plugin = needing(prefix / f"lib/plugins/lib{name}.so", "libcudart.so.13", rpath="$ORIGIN/..")
        conda_package(prefix, name, "2.0", plugin, depends=["cuda-cudart >=13"])
    conda_package(prefix, "viewer", "1.0", depends=["helper"])
    assert judged(site) == {"quill": "13"}
    assert said(site, "--driver", "575") == [("quill", "driver-too-old", "error")]


@pytest.mark.parametrize(
    ("numpy", "names", "expected"),
    [
        ("2.1.0", ["numpy.core._multiarray_umath"], 1),
        ("1.26.4", ["numpy.core._multiarray_umath"], 0),
        ("2.1.0", ["numpy._core._multiarray_umath", "numpy.core._multiarray_umath"], 0),
    ],
)
def test_a_module_for_numpy_1(site, numpy, names, expected):
    runtime = cudart(site)
    source = " ".join(f'const char name{index}[] = "{name}";' for index, name in enumerate(names))
    package(site, "quill", native.library(site / f"quill/_core{SUFFIX}", source, runtime, native.rpath(runtime.parent)))
    package(site, "numpy", version=numpy)
    assert said(site) == [("quill", "numpy-mismatch", "error")] * expected


def test_a_named_library_is_judged_after_its_packages_import(site):
    trees.torch(site)
    file = needing(site / "quill/_C.so", "libc10.so", "libnccl.so.2")
    package(site, "quill", file)
    assert judge("check", "--python", site.parents[2], "--binary", file).json["findings"] == []


def test_the_drivers_symbols_are_not_missed_on_a_machine_without_one(site, tmp_path):
    driver = native.library(tmp_path / "elsewhere/libcuda.so.1", "void cuMemCreate(void) {}")
    file = native.library(tmp_path / "libplugin.so", "void cuMemCreate(void); void f(void) { cuMemCreate(); }", driver)
    assert said(site, "--binary", file) == []


@pytest.mark.parametrize(
    ("build", "expected"), [("cpu_py311_h1_0", [("quill", "cpu-only-build", "warning")]), ("h1_0", [])]
)
def test_condas_build_for_the_cpu(site, build, expected):
    trees.write(site.parents[2] / f"conda-meta/quill-7.2-{build}.json", '{"depends": ["helper"], "files": []}')
    trees.write(site.parents[2] / "conda-meta/helper-1.0-cpu_0.json", '{"depends": [], "files": []}')
    assert said(site) == expected
