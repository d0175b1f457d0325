"""Libraries that a framework needs, and that are gone or damaged."""

import os
import shutil

import pytest

from tests.support import native, trees
from tests.support.command import check

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(
    ("gone", "rule"), [("nvidia/nccl", "wheel-files-deleted"), ("nvidia/nccl/lib", "library-missing")]
)
def test_deleted_files(site, gone, rule):
    trees.torch(site)
    shutil.rmtree(site / gone)
    found = check(site)
    assert [one["id"] for one in found.json["findings"]] == [rule]
    assert found.first["fix"]["commands"][0].endswith("nvidia-nccl-cu13==2.30.7")


@pytest.mark.parametrize(
    ("gone", "symbols", "findings"),
    [
        ("nvidia/nccl", ["ncclAllReduce"], [("wheel-files-deleted", "error")]),
        ("nvidia/nccl", ["ncclCommResume"], [("wheel-files-deleted", "warning")]),
        ("nvidia/nccl/lib", ["ncclAllReduce"], [("library-missing", "error")]),
        ("nvidia/nccl/lib", ["ncclCommResume"], []),
    ],
)
def test_deleted_files_with_a_system_copy_behind_them(site, tmp_path, gone, symbols, findings):
    trees.torch(site)
    shutil.rmtree(site / gone)
    system = native.library(tmp_path / "lib/libnccl.so.2", " ".join(f"void {name}(void) {{}}" for name in symbols))
    found = check(site, LD_LIBRARY_PATH=system.parent).json["findings"]
    assert [(one["id"], one["severity"]) for one in found] == findings
    for one in found:
        assert str(system) in one["message"] and one["fix"]["commands"][0].endswith("nvidia-nccl-cu13==2.30.7")


@pytest.mark.parametrize("kind", ["empty", "cut", "random", "fifo", "folder", "loop"])
def test_damaged_library(site, kind):
    trees.torch(site)
    path = site / "nvidia/nccl/lib/libnccl.so.2"
    data = path.read_bytes()
    path.unlink()
    makers = {"fifo": os.mkfifo, "folder": os.mkdir, "loop": lambda path: path.symlink_to(path.name)}
    contents = {"empty": b"", "cut": data[:9000], "random": bytes(range(256)) * 9}
    makers[kind](path) if kind in makers else path.write_bytes(contents[kind])
    assert check(site).causes() == ["library-missing"]
