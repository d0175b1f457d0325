"""Images that come through a pipe, archives of several images, and the progress of a long read."""

import contextlib
import gzip
import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import threading
import time

import pytest

from gpucompat.formats.blob import FormatError
from gpucompat.model.errors import InputError
from gpucompat.system import image, piped
from gpucompat.system.files import LARGEST_TEXT
from tests.support import trees
from tests.support.command import COMMAND, environment, heed_signals, judge, refused, run

pytestmark = pytest.mark.linux


def layer(tmp_path, cuda="13.0"):
    trees.torch_metadata(trees.venv(tmp_path / cuda / "opt/venv"), "2.9.1", cuda)
    return trees.layer_of(tmp_path / cuda)


def through_a_fifo(tmp_path, content):
    def write():
        with contextlib.suppress(BrokenPipeError):
            (tmp_path / "fifo").write_bytes(content)

    os.mkfifo(tmp_path / "fifo")
    threading.Thread(target=write, daemon=True).start()
    return image.open_image(str(tmp_path / "fifo"), None, lambda _: None).files


def zstd(content):
    if not shutil.which("zstd"):
        pytest.skip("needs zstd")
    return subprocess.run(["zstd"], input=content, capture_output=True, check=True).stdout


@pytest.mark.parametrize("around", [bytes, gzip.compress, zstd])
@pytest.mark.parametrize("inside", [bytes, gzip.compress])
@pytest.mark.parametrize("layout", [trees.docker_archive, lambda layers: trees.oci_archive({"amd64": layers})])
def test_each_layout_and_compression(tmp_path, layout, inside, around):
    archive = layout([inside(trees.tar({"a": b"1", "b": b"2"})), inside(trees.tar({".wh.a": b""}))])
    files = through_a_fifo(tmp_path, around(archive))
    assert (files.read("/a"), files.read("/b")) == (None, b"2")


@pytest.mark.parametrize("around", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [100, 512, 3000, 10752, 11000])
def test_a_pipe_that_is_cut_off(tmp_path, around, length):
    whole = around(trees.docker_archive([trees.tar({"a": os.urandom(8000)})]))
    with pytest.raises(InputError, match="cut off"):
        through_a_fifo(tmp_path, whole[: min(length, len(whole) - 5)])


def test_a_line_of_text_is_not_taken_for_the_start_of_an_archive():
    assert "not a tar archive" in refused("check", "--image", "-", stdin="Error: no such image\n")
    assert "not a tar archive" not in refused("check", "--image", "-", stdin=trees.tar({"a": b"1"})[:100])


def test_large_data_takes_no_room_and_is_never_read_as_zeros(tmp_path):
    large = b"x" * (LARGEST_TEXT + 1)
    # Without tar's end, only the digest shows that the layer is whole.
    content = trees.tar({"weights": large, "program": b"\x7fELF" + large, "last": b"1"}).rstrip(b"\0") + bytes(511)
    config = {"rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(content).hexdigest()}"]}}
    manifest = b'[{"Config": "config", "Layers": ["layer"]}]'
    archive = trees.tar({"layer": content, "config": json.dumps(config).encode(), "manifest.json": manifest})
    files = through_a_fifo(tmp_path, archive)
    assert files.read("/last") == b"1" and files.open("/program").read(LARGEST_TEXT, 5) == b"xxxxx"
    assert files.stat("/weights").size == len(large)
    with pytest.raises(OSError, match="not a program"):
        files.open("/weights")
    assert piped.copy(io.BytesIO(archive), 1 << 30, lambda _: None).blob.read(LARGEST_TEXT, 4) == bytes(4)


def test_what_would_pass_the_limit_is_refused_before_it_is_copied():
    pipe = io.BytesIO(trees.tar({"layer": bytes(4 << 20)}))
    with pytest.raises(FormatError, match="limit"):
        piped.copy(pipe, 3 << 20, lambda _: None)
    assert pipe.tell() < 2 << 20


def test_standard_input_serves_several_targets_and_other_commands(tmp_path):
    archive = trees.docker_archive([layer(tmp_path)])
    found = judge("check", "--image", "-", "--driver", "535", "--driver", "580", stdin=archive)
    assert [one["verdict"] for one in found.json["targets"]] == ["environment", "ok"]
    assert "/opt/venv" in run("doctor", "--all", "--image", "-", stdin=archive).out
    assert "nothing came through the pipe" in refused("snapshot", "--image", "-")
    assert "only once" in refused("explain", "--image", "-", stdin=archive)


def two_images(tmp_path, tagged):
    """They share their layer, and differ in what they demand."""
    entries, listed = {"layer": layer(tmp_path, "12.8")}, []
    for name, env in (("app:1", []), ("app:2", ["NVIDIA_REQUIRE_CUDA=cuda>=13.0"])):
        entries[name] = json.dumps({"config": {"Env": env}}).encode()
        listed.append({"Config": name, "Layers": ["layer"], "RepoTags": [name] if tagged else None})
    return trees.tar({**entries, "manifest.json": json.dumps(listed).encode()})


@pytest.mark.parametrize(("tagged", "names"), [(True, ["app:1", "app:2"]), (False, ["image 1", "image 2"])])
def test_check_judges_each_image_of_an_archive(tmp_path, tagged, names):
    found = judge("check", "--image", "-", "--driver", "535", stdin=two_images(tmp_path, tagged))
    assert {one["subject"]: one["verdict"] for one in found.json["targets"]} == {
        names[0]: "ok",
        names[1]: "environment",
    }


def test_other_commands_say_that_they_left_an_image_out(tmp_path):
    assert "2 images" in through_a_fifo(tmp_path, two_images(tmp_path, True)).unread.reasons["the rest of the archive"]


def test_each_tag_of_an_oci_archive_gives_one_platform(tmp_path):
    def put(document):
        content = json.dumps(document).encode()
        trees.write(tmp_path / "blobs/sha256" / hashlib.sha256(content).hexdigest(), content)
        return {"digest": f"sha256:{hashlib.sha256(content).hexdigest()}"}

    def tag(name, *architectures):
        manifests = [put({"config": put({"architecture": one, "config": {"Cmd": [name]}})}) for one in architectures]
        return put({"manifests": manifests}) | {"annotations": {"io.containerd.image.name": name}}

    index = {"manifests": [tag("docker.io/library/a:1", "s390x", "amd64"), tag("example.org/b:1", "s390x")]}
    trees.write(tmp_path / "index.json", json.dumps(index))
    found = image.Archive(str(tmp_path), print).each(None)
    assert [(one.name, one.platform) for one in found] == [("a:1", "linux/amd64"), ("example.org/b:1", "linux/s390x")]


@contextlib.contextmanager
def checking(tmp_path, **options):
    words = [*COMMAND, "check", "--image", "-", "--driver", "580"]
    (tmp_path / "tmp").mkdir()
    variables = environment(TMPDIR=tmp_path / "tmp", TERM="xterm")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(words, env=variables, cwd=tmp_path, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def drip(process, content, descriptor):
    """Feeds it slowly until it tells of its progress. Gives what it said, and what is left to feed."""
    import select

    for at in range(len(content)):
        process.stdin.write(content[at : at + 1])
        if select.select([descriptor], [], [], 0.05)[0]:
            return os.read(descriptor, 9999), content[at + 1 :]
    raise AssertionError("it showed no progress")


def rest_of(terminal):
    shown = b""
    with contextlib.suppress(OSError):
        while data := os.read(terminal, 9999):
            shown += data
    os.close(terminal)
    return shown


@pytest.mark.parametrize("interrupted", [False, True])
def test_progress_on_a_terminal_is_one_line_that_is_erased(tmp_path, interrupted):
    import termios

    terminal, its_end = os.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(its_end, (24, 60))
    with checking(tmp_path, stderr=its_end, preexec_fn=heed_signals) as process:
        os.close(its_end)
        started = time.monotonic()
        shown, rest = drip(process, trees.docker_archive([layer(tmp_path)]), terminal)
        assert time.monotonic() - started > 0.5 and not os.listdir(tmp_path / "tmp")
        if interrupted:
            process.send_signal(signal.SIGINT)
        else:
            process.communicate(rest)
        assert process.wait(60) == (130 if interrupted else 0)
    shown += rest_of(terminal)
    *lines, blank, after = shown.decode().split("\r")
    assert "gpucompat: reading standard input: 0 MB" in lines and b"\n" not in shown
    assert (blank, after) == (" " * max(map(len, lines)), "") and not os.listdir(tmp_path / "tmp")


def test_a_log_gets_plain_lines(tmp_path):
    with checking(tmp_path) as process:
        said, rest = drip(process, trees.docker_archive([layer(tmp_path)]), process.stderr.fileno())
        said += process.communicate(rest)[1]
    assert said.startswith(b"gpucompat: reading standard input: 0 MB\n") and b"\r" not in said


def test_a_terminal_is_no_image(tmp_path):
    terminal, its_end = os.openpty()
    with checking(tmp_path, stdin=its_end) as process:
        assert process.wait(60) == 2 and b"is a terminal" in process.stderr.read()
    os.close(its_end)
    os.close(terminal)
