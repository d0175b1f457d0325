import pytest

from gpucompat.model.errors import InputError
from gpucompat.model.facts import Absent, Unknown
from gpucompat.probes.context import Context
from gpucompat.probes.toolchain import cmake, compilers
from gpucompat.system.disk import Disk
from gpucompat.system.machine import root_folder
from tests.support import trees
from tests.support.command import judge
from tests.support.snapshots import MATRICES

CACHE = """\
# This is the CMakeCache file.

//CUDA architectures
CMAKE_CUDA_ARCHITECTURES:STRING=75;80-real
CMAKE_CUDA_COMPILER:FILEPATH={nvcc}
"A:QUOTED NAME":STRING='a=b '
CUDA_cudart_LIBRARY:FILEPATH=CUDA_cudart_LIBRARY-NOTFOUND
CMAKE_CACHE_MAJOR_VERSION:INTERNAL=3
CMAKE_CACHE_MINOR_VERSION:INTERNAL=25
CMAKE_CACHE_PATCH_VERSION:INTERNAL=1
CMAKE_HOME_DIRECTORY:INTERNAL=/src
"""
USUAL = CACHE.format(nvcc="/opt/my cuda/bin/nvcc")


def context_of(root, **variables):
    trees.toolkit(root / "opt/my cuda", "12.4.131", gcc_max=13)
    machine = root_folder(str(root), Disk())
    return Context(machine._replace(environ=machine.environ | variables), MATRICES)


def observe(root, text=USUAL, wanted="/b"):
    trees.write(root / "b/CMakeCache.txt", text)
    return cmake.observe(context_of(root), wanted)


@pytest.mark.parametrize("text", [USUAL, USUAL.replace("\n", " \r\n"), "\ufeff" + USUAL])
@pytest.mark.parametrize("wanted", ["b/", "/b/CMakeCache.txt"])
def test_a_cache_is_read(text, wanted, tmp_path):
    build = observe(tmp_path, text.encode(), wanted)
    assert (build.folder, build.source, build.architectures, build.cudart) == ("/b", "/src", "75;80-real", "")
    assert (str(build.toolkit.value.version.value), build.toolkit.value.limits.value.gcc_max) == ("12.4.131", 13)
    assert not build.nvcc_was_named


def test_only_the_last_cmakes_findings_count(tmp_path):
    for release, nvcc in (("3.22.1", "11.8.89"), ("3.25.1", "12.2.140"), ("3.31.0", "13.0.88")):
        text = f'set(CMAKE_CUDA_HOST_COMPILER "/gone/g++")\nset(CMAKE_CUDA_COMPILER_VERSION "{nvcc}")\n'
        trees.write(tmp_path / f"b/CMakeFiles/{release}/CMakeCUDACompiler.cmake", text)
    build = observe(tmp_path)
    assert str(build.configured_with.value) == "12.2.140"
    assert build.host_compiler.family == Absent("/gone/g++")


@pytest.mark.parametrize(
    ("nvcc", "kind"), [("/gone/nvcc", Absent), ("CMAKE_CUDA_COMPILER-NOTFOUND", Absent), ("/bin/clang++", Unknown)]
)
def test_a_compiler_that_is_no_nvcc(nvcc, kind, tmp_path):
    trees.write(tmp_path / "bin/clang++")
    assert isinstance(observe(tmp_path, CACHE.format(nvcc=nvcc)).toolkit, kind)


def test_a_project_without_cuda_is_not_passed(tmp_path):
    trees.write(tmp_path / "b/CMakeCache.txt", "CMAKE_HOME_DIRECTORY:INTERNAL=/src\n")
    context = context_of(tmp_path)
    assert cmake.observe(context, "/b") is None
    assert context.unread.bearings == {"/b": "verdict"}


@pytest.mark.parametrize(
    ("text", "wanted", "words"),
    [
        (USUAL, "/nowhere", "no such folder"),
        (USUAL, "/opt", "it has no CMakeCache.txt"),
        ("", "/b", "is not whole"),
        (USUAL + "some words\n", "/b", "line 12"),
        (USUAL.encode("utf-16"), "/b", "line 1 "),
        pytest.param(b"#" * (17 << 20), "/b", "limit of 16 MB", id="too large"),
    ],
)
def test_what_is_no_cache_is_refused(text, wanted, words, tmp_path):
    with pytest.raises(InputError, match=words):
        observe(tmp_path, text, wanted)


@pytest.mark.linux
@pytest.mark.parametrize("value", ["/opt/my cuda/bin/nvcc", '"/opt/my cuda/bin/nvcc" -O2', "nvcc -lineinfo"])
def test_cudacxx_is_followed_to_its_nvcc(value, tmp_path):
    trees.link(tmp_path / "usr/bin/nvcc", "/opt/my cuda/bin/nvcc")
    found = compilers.CompilerProbe(context_of(tmp_path, CUDACXX=value), None).finish().value
    assert [(one.chosen_by, one.path) for one in found] == [("CUDACXX", "/opt/my cuda/bin/nvcc")]


@pytest.mark.parametrize("command", ["doctor", "check"])
def test_the_option_reaches_the_rules(command, tmp_path, site):
    old, new = trees.toolkit(tmp_path / "old", "12.4.131"), trees.toolkit(tmp_path / "new", "13.0.88")
    for name, toolkit in (("stale", old), ("sound", new)):
        trees.write(tmp_path / name / "CMakeCache.txt", CACHE.format(nvcc=toolkit / "bin/nvcc"))
    options = ["--cmake", "stale", "--cmake=sound", "--python", site.parents[2]]
    done = judge(command, *options, cwd=tmp_path, CUDACXX=new / "bin/nvcc")
    found = [(one["subject"], one["severity"]) for one in done.json["findings"] if one["id"].startswith("cmake")]
    assert (done.status, found) == (1, [(str(tmp_path / "stale"), "error")])
