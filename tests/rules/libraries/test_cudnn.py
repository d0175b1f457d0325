"""cuDNN's version, the parts of cuDNN and cuBLAS, and the versions that a paste states."""

import pytest

from gpucompat.model.consumer import Copy
from gpucompat.model.result import Fix
from gpucompat.model.version import Version
from tests.support.snapshots import (
    NOTHING,
    UNREADABLE,
    finding_of,
    folded_rules,
    from_source,
    gap,
    headlines,
    hearsay,
    known,
    library,
    load,
    machine,
    on_path,
    pasted,
    result_of,
    saved,
    status,
    toolkit,
    user,
    version,
)


def part(name, number, folder="/env", **fields):
    return library(f"{folder}/lib{name}.so", name, number, 12, **fields)


ZLIB = load("", Copy(path="/usr/lib/libz.so"), soname="libz.so")


def with_cudnn(name, built, loaded, variables=None, gpus=("A100",), **fields):
    cudnn = part("cudnn", loaded)
    program = user(name, load("cudnn", cudnn), cudnn=version(built), **fields)
    return machine(program, libraries=(cudnn,), variables=variables, gpus=gpus)


@pytest.mark.parametrize(
    ("name", "built", "loaded", "expected"),
    [
        pytest.param("torch", "9.8.0", "9.10.2", "silent", id="a later minor"),
        pytest.param("torch", "9.8.1", "9.8.0", "silent", id="an earlier patch"),
        pytest.param("torch", "9.8.0", "9.7.1", "error", id="an earlier minor"),
        pytest.param("torch", "8.9.2", "9.1.0", "error", id="a later major"),
        pytest.param("app", "7.1.4", "7.6.5", "silent", id="7 takes a later minor"),
        pytest.param("app", "6.0.21", "6.1.0", "error", id="6 takes only its own minor"),
        pytest.param("app", "6.0.21", "6.0.20", "silent", id="6 takes any patch"),
        pytest.param("torch", "9.8.0", UNREADABLE, "undecided", id="the library is unreadable"),
        pytest.param("torch", UNREADABLE, "9.1.0", "undecided", id="torch's own is unknown"),
        pytest.param("torch", NOTHING, "9.1.0", "silent", id="torch is built without"),
        pytest.param("app", UNREADABLE, "9.1.0", "silent", id="a program does not say"),
        pytest.param("torch", hearsay(Version("9.8")), "9.7.1", "warning", id="hearsay"),
        pytest.param("torch", "9", "9.1.0", "silent", id="torch's pin is not its floor"),
        pytest.param("tensorflow", "9", "9.2.1", "error", id="below the table's minor"),
        pytest.param("tensorflow", "9", "9.3.0", "silent", id="at the table's minor"),
        pytest.param("tensorflow", UNREADABLE, "9.2.1", "error", id="only the table knows"),
        pytest.param("tensorflow", "9.1", "9.2.1", "silent", id="its own minor beats the table"),
        pytest.param("tensorflow", "8", "8.9.7", "silent", id="its own major beats the table"),
        pytest.param("jax", "9", "9.7.1", "error", id="below the table's minor for JAX"),
    ],
)
def test_cudnn_version(name, built, loaded, expected):
    assert status("cudnn-version", with_cudnn(name, built, loaded)) == expected


def test_a_cudnn_that_is_too_old():
    found = finding_of("cudnn-version", with_cudnn("app", "9.8.0", "9.7.1"))
    assert found.cause == "cudnn-version"
    assert found.message == "app 1.0 needs cuDNN 9.8 or a later 9.x, and loads 9.7.1 from /env."
    assert found.evidence == ("compiled against: 9.8.0 (test)", "/env/libcudnn.so: 9.7.1 (test)")
    assert found.fix == Fix(text="Install cuDNN 9.8 or a later 9.x.")


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        pytest.param("torch", {"variables": {"PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK": "1"}}, "warning", id="waived"),
        pytest.param("torch", {"variables": {"PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK": "0"}}, "error", id="not waived"),
        pytest.param("app", {"variables": {"PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK": "1"}}, "error", id="not torch"),
        pytest.param("torch", {"modelled": False}, "warning", id="newer than the tables"),
        pytest.param("torch", {"backend": UNREADABLE}, "undecided", id="unknown backend"),
        pytest.param("torch", {"backend": known("cpu")}, "silent", id="a CPU build"),
        pytest.param("torch", {"loads": UNREADABLE}, "undecided", id="unknown loads"),
        pytest.param("torch", {"loads": known(())}, "silent", id="it loads no cuDNN"),
    ],
)
def test_what_softens_an_old_cudnn(name, fields, expected):
    assert status("cudnn-version", with_cudnn(name, "9.8.0", "9.7.1", **fields)) == expected


@pytest.mark.parametrize(("release", "expected"), [("2.20.0.dev1", "warning"), ("9.9.9", "silent")])
def test_the_table_says_little_of_an_unpublished_build(release, expected):
    assert status("cudnn-version", with_cudnn("tensorflow", "9", "9.1.0", release=release)) == expected


def with_parts(other, use="required"):
    front = part("cudnn", "9.10.2.21")
    program = user("app", load("cudnn", front), load(other.name, other, use=use))
    return machine(program, libraries=(front, other))


def test_parts_of_two_cudnns():
    (found,) = result_of(with_parts(part("cudnn_cnn", "9.8.0", "/usr/lib"))).findings
    assert (found.id, found.severity) == ("cudnn-version", "error")
    assert found.message == (
        "app 1.0 loads parts of two cuDNNs: /usr/lib/libcudnn_cnn.so is 9.8.0, /env/libcudnn.so is 9.10.2.21."
    )
    assert found.evidence == ("/usr/lib/libcudnn_cnn.so: 9.8.0 (test)", "/env/libcudnn.so: 9.10.2.21 (test)")
    assert found.fix == Fix(text="Install one cuDNN, whole.")


@pytest.mark.parametrize(
    ("other", "use", "expected"),
    [
        pytest.param(part("cudnn_cnn", "9.10.1.4"), "required", "error", id="another patch"),
        pytest.param(part("cudnn_cnn", "9.10.2.22"), "required", "silent", id="another build of the patch"),
        pytest.param(part("cudnn_cnn", "9.10"), "required", "silent", id="a coarser version"),
        pytest.param(part("cudnn_cnn", UNREADABLE), "required", "silent", id="an unknown version"),
        pytest.param(part("cudnn_cnn", "9.8.0"), "unused", "silent", id="nothing binds to it"),
        pytest.param(part("cublas", "12.8.4"), "required", "silent", id="another library"),
    ],
)
def test_which_parts_of_cudnn_differ(other, use, expected):
    assert status("cudnn-version", with_parts(other, use)) == expected


def split(front, winner, beside=None, use="required"):
    """A part on the path hides the one that was installed beside the front library."""
    beside = beside or part(winner.name, front.version, size=100)
    program = user("app", ZLIB, load(front.name, front), load(winner.name, on_path(winner), beside, use=use))
    return machine(program, libraries=(front, winner, beside), variables={"LD_LIBRARY_PATH": "/old"})


CUDNN = part("cudnn", "9.10.2")
CUBLAS = part("cublas", "12.8.4")


@pytest.mark.parametrize(
    ("front", "winner", "expected"),
    [
        pytest.param(CUDNN, part("cudnn_cnn", "9.8.0", "/old"), "error", id="an older part of cuDNN"),
        pytest.param(CUDNN, part("cudnn_cnn", "9.12.0", "/old"), "error", id="a newer part of cuDNN"),
        pytest.param(CUDNN, part("cudnn_cnn", "9.10.2", "/old", size=7), "silent", id="the same release"),
        pytest.param(CUDNN, part("cudnn_cnn", UNREADABLE, "/old", size=7), "error", id="no version, another size"),
        pytest.param(CUDNN, part("cudnn_cnn", UNREADABLE, "/old", size=100), "silent", id="no version, the same size"),
        pytest.param(CUBLAS, part("cublasLt", "12.1.3", "/old"), "error", id="an older part of cuBLAS"),
        pytest.param(CUBLAS, part("cublasLt", "12.9.1", "/old"), "warning", id="a newer part of cuBLAS"),
        pytest.param(CUBLAS, part("cublasLt", UNREADABLE, "/old", size=7), "warning", id="a part of unknown age"),
        pytest.param(CUBLAS, part("cufft", "11.0.2", "/old"), "silent", id="no part of it"),
    ],
)
def test_a_part_from_another_release(front, winner, expected):
    assert status("library-shadowed", split(front, winner)) == expected


@pytest.mark.parametrize(("size", "expected"), [(4_200_000, "silent"), (4_200_001, "error")], ids=["equal", "larger"])
def test_parts_without_a_version_are_compared_by_size_in_a_saved_snapshot(size, expected):
    winner, beside = part("cudnn_cnn", UNREADABLE, "/old", size=size), part("cudnn_cnn", UNREADABLE, size=4_200_000)
    assert status("library-shadowed", saved(split(CUDNN, winner, beside))) == expected


def test_an_older_part_stays_an_error_when_a_newer_one_is_loaded_under_another_name():
    own = part("cublasLt", "12.8.4")
    older, newer = part("cublasLt", "12.1.3", "/old"), part("cublasLt", "12.9.1", "/new")
    program = user(
        "app",
        load("cublas", CUBLAS),
        load("cublasLt", on_path(older), own, soname="libcublasLt.so.12"),
        load("cublasLt", on_path(newer), own, soname="libcublasLt.so"),
    )
    snapshot = machine(program, libraries=(CUBLAS, own, older, newer), variables={"LD_LIBRARY_PATH": "/old:/new"})
    assert status("library-shadowed", snapshot) == "error"


def test_a_split_cublas():
    (found,) = result_of(split(CUBLAS, part("cublasLt", "12.1.3", "/old"))).findings
    assert found.message == (
        "app 1.0 loads /old/libcublasLt.so (cuBLAS 12.1.3) because of the LD_LIBRARY_PATH entry /old, in place of "
        "cuBLAS 12.8.4 in /env. The parts of cuBLAS must all come from one release."
    )
    assert found.fix.commands == ("unset LD_LIBRARY_PATH",)


@pytest.mark.parametrize(
    "snapshot",
    [
        pytest.param(split(CUBLAS, part("cublasLt", "12.1.3", "/old"), use="unused"), id="nothing binds to the part"),
        pytest.param(
            split(CUBLAS, part("cublasLt", "12.1.3", "/old"), part("cublasLt", "12.8.4", "/usr/lib")),
            id="the hidden part is not beside the front",
        ),
        pytest.param(
            split(CUBLAS, part("cublasLt", "12.1.3")._replace(path="/env/libcublasLt.so.12")),
            id="both parts are beside the front",
        ),
    ],
)
def test_no_split(snapshot):
    assert headlines(snapshot) == []


def hiding(winner, hidden, built="9.8.0"):
    copies = part("cudnn", winner, "/old"), part("cudnn", hidden)
    program = user("torch", ZLIB, load("cudnn", on_path(copies[0]), copies[1]), cudnn=version(built))
    return machine(program, libraries=copies, variables={"LD_LIBRARY_PATH": "/old"})


def test_an_old_cudnn_hides_one_that_fits():
    (found,) = result_of(hiding("9.1.0", "9.10.2")).findings
    assert (found.id, found.severity, folded_rules(found)) == ("library-shadowed", "error", ["cudnn-version"])
    assert found.message.endswith("in place of cuDNN 9.10.2 in /env. torch needs cuDNN 9.8 or a later 9.x.")


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(hiding("9.8.0", "9.10.2"), [], id="the winner fits"),
        pytest.param(hiding("9.1.0", "9.5.1"), [("cudnn-version", "error")], id="neither fits"),
        pytest.param(hiding("9.1.0", UNREADABLE), [("cudnn-version", "error")], id="the hidden one is unreadable"),
        pytest.param(hiding(UNREADABLE, "9.10.2"), [], id="the winner is unreadable"),
        pytest.param(hiding("9.1.0", "9.10.2", UNREADABLE), [], id="what it needs is unknown"),
    ],
)
def test_a_hidden_cudnn_that_is_no_cure(snapshot, expected):
    assert headlines(snapshot) == expected


def test_a_symbol_that_cudnn_lacks_is_a_matter_of_its_version():
    snapshot = with_cudnn("app", "9.8", "9.8.0", gaps=(gap("/env/libcudnn.so"),))
    assert finding_of("library-too-old", snapshot).cause == "cudnn-version"


@pytest.mark.parametrize(
    ("name", "release", "built", "loaded", "expected"),
    [
        ("jax", "0.10.2", "9.8", "9.10.0.56", "error"),
        ("jax", "0.10.2", "9.8", "9.10.2.21", "silent"),
        ("darknet", "2.0", "8", "8.9.4", "warning"),
        ("darknet", "2.0", "8", "8.4.1", "silent"),
    ],
)
def test_a_cudnn_with_a_known_fault(name, release, built, loaded, expected):
    assert status("known-fault", with_cudnn(name, built, loaded, release=release)) == expected


def stating(name="cupy", cuda="12.5", nvcc=None, built=UNREADABLE, cudnn=None, packages=None):
    snapshot = machine(user(name, cuda=cuda, cudnn=version(built), kind="framework"), packages=packages)
    if nvcc:
        snapshot = snapshot._replace(toolkits=known((toolkit(nvcc),)))
    if cudnn:
        snapshot = snapshot._replace(libraries=(part("cudnn", cudnn),), installed={"cudnn": "/env/libcudnn.so"})
    return pasted(snapshot)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"nvcc": "11.8.89"}, "warning", id="another major"),
        pytest.param({"nvcc": "11.8.89", "name": "tensorflow"}, "warning", id="TensorFlow"),
        pytest.param({"nvcc": "11.8.89", "name": "onnxruntime"}, "warning", id="ONNX Runtime"),
        pytest.param({"nvcc": "11.8.89", "name": "cntk"}, "warning", id="CNTK"),
        pytest.param({"nvcc": "11.8.89", "name": "torch"}, "silent", id="torch brings its own"),
        pytest.param({"nvcc": "11.8.89", "cuda": "11.2"}, "silent", id="another minor of 11"),
        pytest.param({"nvcc": "10.2.89", "cuda": "10.1"}, "warning", id="another minor of 10"),
        pytest.param({"nvcc": "10.1.243", "cuda": "10.1.105"}, "silent", id="the same minor of 10"),
        pytest.param({"nvcc": "11.8.89", "packages": {"nvidia-cublas-cu12": "12.5"}}, "silent", id="cuBLAS's wheel"),
        pytest.param({"nvcc": "11.8", "packages": {"nvidia-cuda-runtime-cu12": "12.5"}}, "silent", id="cudart's wheel"),
        pytest.param({"nvcc": "11.8", "packages": {"nvidia-cublas-cu11": "11.11"}}, "warning", id="a wheel for 11"),
        pytest.param({"nvcc": "11.8.89", "cuda": UNREADABLE}, "undecided", id="unknown CUDA"),
        pytest.param({"built": "9.3", "cudnn": "9.3.0"}, "silent", id="its cuDNN"),
        pytest.param({"built": "9.3", "cudnn": "8.9.7"}, "warning", id="another cuDNN"),
        pytest.param({"built": "9.3"}, "undecided", id="neither CUDA nor cuDNN is stated"),
        pytest.param({"built": "9.3", "nvcc": "12.5.82"}, "silent", id="only CUDA is stated"),
        pytest.param({"cudnn": "8.9.7"}, "silent", id="it needs no cuDNN"),
        pytest.param({}, "silent", id="nothing is stated or needed"),
    ],
)
def test_stated_versions(fields, expected):
    assert status("stated-versions", stating(**fields)) == expected


def test_versions_that_were_read_from_files_are_not_statements():
    assert status("stated-versions", from_source("host", stating(nvcc="11.8.89"))) == "silent"


@pytest.mark.parametrize(("cuda", "needed"), [("11.2", "11"), ("10.1", "10.1")])
def test_a_paste_names_another_cuda(cuda, needed):
    found = finding_of("stated-versions", stating(cuda=cuda, nvcc="12.4.131"))
    assert found.cause == "library-missing"
    assert found.message == f"cupy 14.2.0 loads the libraries of CUDA {needed}, and the text names CUDA 12.4."
    assert found.evidence == (f"its CUDA: {cuda} (test)",)
    assert found.fix.text == f"Install CUDA {cuda}, or a release for CUDA 12.4."


def test_a_paste_names_another_cudnn():
    found = finding_of("stated-versions", stating(built="9.3.0", cudnn="8.9.7"))
    assert found.cause == "cudnn-version"
    assert found.message == "cupy 14.2.0 is built against cuDNN 9.3, and the text names 8.9.7."
    assert found.fix.text == "Install cuDNN 9.3."
