"""GPUCOMPAT_HIDE, by which the quick tests also keep this machine's CUDA out of sight."""

import pytest

import gpucompat
from tests.support import samples, trees
from tests.support.command import run

pytestmark = pytest.mark.linux
OLD, NEW = "/opt/cuda-11.8", "/usr/local/cuda-13.0"


def snapshot_of(root, hidden):
    return gpucompat.Snapshot.from_dict(run("snapshot", "--root", root, "--env", f"GPUCOMPAT_HIDE={hidden}").json)


@pytest.mark.parametrize(
    ("hidden", "roots"),
    [
        pytest.param("", [NEW, OLD], id="nothing"),
        pytest.param(":/:", [NEW, OLD], id="empty entries and the root"),
        pytest.param("/opt/cuda-11", [NEW, OLD], id="only the start of a name"),
        pytest.param(f"{OLD}/", [NEW], id="a folder"),
        pytest.param("/opt", [NEW], id="the folder above"),
        pytest.param(NEW, [OLD], id="the target of the default link"),
        pytest.param("/opt/cuda*:/usr/local/cuda*", [], id="patterns"),
    ],
)
def test_toolkits(tmp_path, hidden, roots):
    trees.toolkit(tmp_path / OLD[1:], "11.8.89")
    trees.toolkit(tmp_path / NEW[1:])
    trees.link(tmp_path / "usr/local/cuda", NEW)
    snapshot = snapshot_of(tmp_path, hidden)
    assert [toolkit.root for toolkit in snapshot.toolkits.otherwise(())] == roots
    assert snapshot.host.variable("GPUCOMPAT_HIDE") == hidden


def test_libraries_in_the_cache_and_in_a_default_folder(tmp_path):
    paths = {"cudart": "/apps/lib/libcudart.so.13", "nccl": "/usr/lib64/libnccl.so.2"}
    for path in paths.values():
        trees.write(tmp_path / path[1:], samples.elf(path.rpartition("/")[2]))
    trees.write(tmp_path / "etc/ld.so.cache", samples.ld_cache({"libcudart.so.13": paths["cudart"]}))
    assert snapshot_of(tmp_path, "").installed == paths
    assert snapshot_of(tmp_path, "/apps:/usr/lib*/libnccl*").installed == {}


def test_a_quick_test_sees_no_cuda_on_this_machine():
    for snapshot in (gpucompat.Snapshot.from_dict(run("snapshot").json), gpucompat.collect()):
        assert (snapshot.toolkits.get(), snapshot.installed) == (None, {})
