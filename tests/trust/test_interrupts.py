"""One signal ends a run that waits for a pipe, whenever it comes."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from gpucompat.system import interruptible
from tests.support.command import COMMAND, environment, heed_signals

pytestmark = pytest.mark.linux

# A signal that comes just before a read is noted, but does not end the read. interrupt_main() leaves Python in that
# state at will, where a real signal does so only by chance.
INTERRUPTED_LATE = """import _thread, threading
from gpucompat.cli.main import main
threading.Timer(1.5, _thread.interrupt_main).start()
main()
"""
START_OF_ZSTD = b"\x28\xb5\x2f\xfd\x04\x58"


def status_when_interrupted(*words, stdin):
    command = [sys.executable, "-c", INTERRUPTED_LATE, *words]
    return subprocess.run(command, stdin=stdin, env=environment(), preexec_fn=heed_signals, timeout=30).returncode


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb", buffering=0) as writer:
        yield reader, writer


@pytest.mark.parametrize("command", ["explain -", "explain /dev/stdin", "check --from -", "check --image -"])
def test_a_writer_that_has_stalled(pipe, command):
    reader, writer = pipe
    writer.write(b"so far, so good")
    assert status_when_interrupted(*command.split(), stdin=reader) == 130


@pytest.mark.skipif(not shutil.which("zstd"), reason="needs zstd")
def test_a_writer_that_has_stalled_in_compressed_data(pipe):
    reader, writer = pipe
    writer.write(START_OF_ZSTD)
    assert status_when_interrupted("check", "--image", "-", stdin=reader) == 130


def test_a_terminal_at_which_nobody_types():
    terminal, its_end = os.openpty()
    with open(terminal, "rb"), open(its_end, "rb") as keyboard:
        assert status_when_interrupted("explain", stdin=keyboard) == 130


@pytest.mark.parametrize("blocking", [True, False])
def test_a_pause_is_not_the_end(pipe, blocking):
    reader, writer = pipe
    os.set_blocking(reader.fileno(), blocking)
    words = [*COMMAND, "explain", "--format", "json"]
    with subprocess.Popen(words, stdin=reader, stdout=subprocess.PIPE, env=environment()) as process:
        writer.write(b"step 1\n")
        time.sleep(1.5)
        writer.write(b"RuntimeError: CUDA error: an illegal memory access was encountered\n")
        writer.close()
        assert b'"not-environment"' in process.stdout.read()


def test_a_reader_that_is_left_behind_takes_nothing_from_another_file(pipe):
    reader, writer = pipe
    writer.write(b"another's")
    with open(os.dup(reader.fileno()), "rb") as stream:
        left_behind, number = interruptible.reader(stream), stream.fileno()
    os.dup2(reader.fileno(), number)
    with open(number, "rb") as other:
        with pytest.raises(ValueError, match="closed"):
            left_behind.read(1)
        assert other.read(9) == b"another's"
