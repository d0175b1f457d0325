import gzip
import hashlib
import json
import os
import signal
import subprocess
import time

import pytest

from gpucompat.formats.compression import zstd_module
from gpucompat.model.errors import InputError
from gpucompat.system import image
from gpucompat.system.files import RootFiles
from tests.support import trees
from tests.support.command import COMMAND, environment, heed_signals, judge, memory_cap, refused

PACKERS = {"plain": bytes, "gzip": gzip.compress, "zstd": lambda data: zstd_module().compress(data)}


def files_of(tmp_path, *layers, pack=bytes):
    archive = trees.docker_archive([pack(trees.tar(layer)) for layer in layers])
    return image.open_image(str(trees.write(tmp_path / "image.tar", archive)), None, print).files


@pytest.mark.parametrize("packer", PACKERS)
def test_layers_whiteouts_and_links(tmp_path, packer):
    lower = {
        "usr/lib": None,
        "lib": ("link", "usr/lib"),
        "a/kept": b"1",
        "a/gone": b"2",
        "b/old": b"3",
        "c/d/e": b"4",
        "a/twin": ("hardlink", "a/gone"),
    }
    upper = {
        "a/.wh.gone": b"",
        "b/new": b"5",
        "b/.wh..wh..opq": b"",
        ".wh.c": b"",
        "lib/through": b"6",
        "n" * 200: b"7",
        "a/kept": b"8",
    }
    files = files_of(tmp_path, lower, upper, pack=PACKERS[packer])
    assert [files.names(folder) for folder in ("/a", "/b", "/usr/lib")] == [["kept", "twin"], ["new"], ["through"]]
    assert [files.read(path) for path in ("/a/kept", "/a/twin", "/lib/through", "/" + "n" * 200, "/c/d/e")] == [
        b"8",
        b"2",
        b"6",
        b"7",
        None,
    ]


@pytest.mark.parametrize("packer", PACKERS)
def test_hard_links_share_an_inode_and_equal_files_do_not(tmp_path, packer):
    lower = {"first": b"1", "equal": b"1", "twin": ("hardlink", "first")}
    files = files_of(tmp_path, lower, {"later": b"1"}, pack=PACKERS[packer])
    first, twin, equal, later = (files.stat(f"/{name}").inode for name in ("first", "twin", "equal", "later"))
    assert first == twin and len({first, equal, later}) == 3


def test_names_and_links_stay_inside(tmp_path):
    outside = trees.write(tmp_path / "secret", "outside")
    entries = {
        "../../up": b"1",
        "/absolute": b"2",
        "out": ("link", outside.as_posix()),
        "dots": ("link", "../../../up"),
        "loop": ("link", "loop"),
        "hard": ("hardlink", "../secret"),
    }
    files = files_of(tmp_path, entries)
    assert [files.read(path) for path in ("/up", "/absolute", "/out", "/dots", "/loop", "/hard")] == [
        b"1",
        b"2",
        None,
        b"1",
        None,
        None,
    ]
    assert sorted(os.listdir(tmp_path)) == ["image.tar", "secret"]
    with pytest.raises(InputError, match="loop"):
        files_of(tmp_path / "again", {"loop": ("link", "loop"), "loop/x": b""})


@pytest.mark.linux
def test_links_stay_inside_a_root_folder(tmp_path):
    outside, root = trees.write(tmp_path / "secret", "outside"), tmp_path / "root"
    trees.write(root / "secret", "inside")
    for name, target in {"absolute": outside, "dots": "../../secret", "a": "b", "b": "a", "top": "/"}.items():
        trees.link(root / name, target)
    files = RootFiles(str(root))
    assert [files.read(path) for path in ("/absolute", "/dots", "/a", "/top/../../secret")] == [
        None,
        b"inside",
        None,
        b"inside",
    ]


@pytest.mark.linux
@pytest.mark.parametrize("packer", PACKERS)
def test_image_and_root_agree(tmp_path, packer):
    root = tmp_path / "root"
    site = trees.venv(root / "opt/venv")
    trees.torch(site)
    trees.link(root / "opt/venv/bin/python", "/usr/bin/python3")
    healthy = PACKERS[packer](trees.layer_of(root))
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    layers, env = [healthy, PACKERS[packer](trees.layer_of(root))], ["VIRTUAL_ENV=/opt/venv"]
    expected = judge("check", "--root", root)
    assert expected.causes() == ["cuda-mixed"]
    archives = {
        "docker": trees.docker_archive(layers, env),
        "oci": trees.oci_archive({"arm64": [healthy], "unknown": [], "amd64": layers}, env),
    }
    archives["packed"] = PACKERS[packer](archives["docker"])
    for name, archive in archives.items():
        found = judge(
            "check",
            "--image",
            trees.write(tmp_path / name, archive),
            "--platform",
            "amd64",
            LD_LIBRARY_PATH=site,
            CUDA_HOME="/usr/local/cuda",
        )
        assert (found.json["findings"], found.json["summary"]) == (expected.json["findings"], expected.json["summary"])
    assert judge("check", "--image", tmp_path / "oci", "--platform", "linux/arm64").status == 0
    assert "only linux/amd64, linux/arm64" in refused("check", "--image", tmp_path / "oci", "--platform", "s390x")


@pytest.mark.parametrize("packer", PACKERS)
def test_cut_off(tmp_path, packer):
    layer = PACKERS[packer](trees.tar({"file": os.urandom(50_000)}))
    whole = trees.docker_archive([layer])
    for archive in (trees.docker_archive([layer[:30_000]]), whole[:30_000]):
        assert "cut off" in refused("check", "--image", trees.write(tmp_path / "image.tar", archive))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        pytest.param(lambda layer: b"", "it is empty", id="emptied"),
        pytest.param(lambda layer: layer[:1024], "cut off", id="cut at a header"),
        pytest.param(lambda layer: bytes(512) + layer[512:], "damaged", id="zeros at its start"),
    ],
)
def test_a_plain_layer_that_still_reads_as_tar(tmp_path, damage, words):
    layer = trees.tar({"first": b"1", "second": b"2"})
    assert words in refused("check", "--image", trees.write(tmp_path / "a.tar", trees.docker_archive([damage(layer)])))


def test_a_layer_that_was_built_without_tars_end_is_read(tmp_path):
    layer = trees.tar({"first": b"1", "second": b"2"})[:2048]
    config = {"rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    entries = {"layer": layer, "config": json.dumps(config).encode()}
    archive = trees.tar({**entries, "manifest.json": b'[{"Config": "config", "Layers": ["layer"]}]'})
    assert image.open_image(str(trees.write(tmp_path / "a.tar", archive)), None, print).files.read("/second") == b"2"


def test_not_an_image(tmp_path):
    assert "neither index.json nor manifest.json" in refused(
        "check", "--image", trees.write(tmp_path / "a.tar", trees.tar({"x": b""}))
    )


@pytest.mark.linux
def test_a_layer_over_the_limit_is_refused_at_once(tmp_path):
    import tarfile

    member = tarfile.TarInfo("huge")
    member.size = image.LARGEST_UNPACKED + 1
    archive = trees.write(tmp_path / "image.tar", trees.docker_archive([gzip.compress(member.tobuf() + bytes(9999))]))
    assert "limit" in refused("check", "--image", archive, before=memory_cap)
    assert "layers" in refused("check", "--image", trees.write(archive, trees.docker_archive([b""] * 1025)))


@pytest.mark.linux
def test_progress_and_no_temporary_file_after_ctrl_c(tmp_path):
    import tarfile

    member = tarfile.TarInfo("weights")
    member.size = 1 << 36
    layer = gzip.compress(trees.tar({"kept": b"x"})[:1024] + member.tobuf()) + gzip.compress(bytes(1 << 24)) * 2000
    archive, scratch = trees.write(tmp_path / "image.tar", trees.docker_archive([layer])), tmp_path / "scratch"
    scratch.mkdir()
    options = {"env": environment(TMPDIR=scratch), "preexec_fn": heed_signals}
    with subprocess.Popen([*COMMAND, "check", "--image", archive], stderr=subprocess.PIPE, **options) as process:
        assert b"reading layer 1 of 1" in process.stderr.readline()
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    assert os.listdir(scratch) == []
