"""A watched command behaves as it does by itself."""

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from gpucompat.system.running.relay import Transcript
from tests.support import native

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs ptrace")
# Only the watching, without the diagnosis that follows it.
_WATCH = """import ctypes, os, sys
from gpucompat.system.running import command, linux
if "AS_NOBODY" in os.environ:
    os.setgid(65534); os.setuid(65534)
    ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # changing the user has made us untraceable
job = command.run(sys.argv[1:], {}, False)
os._exit(job.status % 256)
"""
WATCH = [sys.executable, "-c", _WATCH]
ENVIRON = {"PATH": "/usr/bin:/bin"}


def outcome(*words, **options):
    done = subprocess.run(words, capture_output=True, timeout=30, cwd="/", **({"env": ENVIRON} | options))
    return done.returncode % 256, done.stdout, done.stderr


def test_streams_variables_descriptors_and_signal_settings_are_the_same():
    script = (
        r"cat; env; ls /proc/self/fd; grep '^Sig[BI]' /proc/self/status; printf '\377\r\n' >&2; yes | head -1; exit 7"
    )
    assert outcome(*WATCH, "sh", "-c", script, input=b"in\0put") == outcome("sh", "-c", script, input=b"in\0put")


def test_two_streams_with_one_destination_keep_their_order():
    script = "for n in $(seq 200); do echo $n; echo -$n >&2; done"
    assert outcome("sh", "-c", '"$@" 2>&1', "sh", *WATCH, "sh", "-c", script) == outcome("sh", "-c", f"({script}) 2>&1")


def test_a_process_that_is_left_behind_lives_on_and_keeps_its_output():
    status, _, said = outcome(*WATCH, "sh", "-c", "(sleep 0.3; grep TracerPid /proc/self/status >&2) &")
    assert (status, said) == (0, b"TracerPid:\t0\n")


COUNTER = """import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", sys.stdout.isatty(), sys.stderr.isatty(), file=sys.stderr, flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.15)
sys.exit(len(seen))
"""


@pytest.mark.parametrize("send", ["kill", "killpg"])
def test_a_signal_arrives_once(send):
    words = [*WATCH, sys.executable, "-S", "-c", COUNTER]
    with subprocess.Popen(words, stderr=subprocess.PIPE, start_new_session=True) as process:
        process.stderr.readline()
        getattr(os, send)(process.pid, signal.SIGINT)
        assert process.wait(10) == 1


def _read_until(terminal, mark):
    seen, deadline = b"", time.monotonic() + 20
    while mark not in seen:
        assert select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_the_terminal_and_its_keys_reach_the_command(tmp_path):
    (tmp_path / "watch.py").write_text(_WATCH)
    (tmp_path / "counter.py").write_text(COUNTER)
    terminal, inner = os.openpty()
    words = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
    with subprocess.Popen(words, stdin=inner, stdout=inner, stderr=inner, cwd=tmp_path, env=ENVIRON) as shell:
        try:
            os.write(terminal, f"{sys.executable} watch.py {sys.executable} -S counter.py\n".encode())
            _read_until(terminal, b"ready True True\r\n")
            os.write(terminal, b"\x1a")
            _read_until(terminal, b"Stopped")
            os.write(terminal, b"fg; echo status=$?.\n")
            while os.tcgetpgrp(terminal) == shell.pid:
                time.sleep(0.01)
            os.write(terminal, b"\x03")
            _read_until(terminal, b"status=1.")
        finally:
            os.close(terminal)
            os.close(inner)


def test_a_program_that_traces_is_left_free_to(tmp_path):
    source = "#include <sys/ptrace.h>\nint main(void) { return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0; }"
    program = native.program(tmp_path / "debugger", source=source)
    assert outcome(*WATCH, "sh", "-c", f"{program}; exit $?") == outcome("sh", "-c", f"{program}; exit $?")


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs to change its user")
def test_a_set_user_id_program_keeps_its_rights():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        program = Path(shutil.copy("/usr/bin/id", folder))
        os.chown(program, 65533, 65533)
        program.chmod(0o4755)
        script = f"{program} -u; env {program} -u; exec {program} -u"
        alone = outcome("sh", "-c", script, user=65534)
        assert outcome(*WATCH, "sh", "-c", script, env=ENVIRON | {"AS_NOBODY": "1"}) == alone


def test_a_long_output_keeps_both_its_ends():
    transcript = Transcript()
    for chunk in (b"first\n", *[b"x" * 65536] * 100, b"last"):
        transcript.add(chunk)
    text = transcript.text()
    assert (text[:5], text[-4:], transcript.is_whole, len(text) < 2 << 20) == ("first", "last", False, True)


def test_where_tracing_is_refused_a_longer_process_is_still_seen():
    inner = """from gpucompat.system.running import command
job = command.run(["sh", "-c", "sleep 0.3; exit 5"], {}, False)
print(job.status, any(one.program.endswith("/sleep") for one in job.processes), *job.unseen)
"""
    # A process can have only one tracer.
    assert outcome(*WATCH, sys.executable, "-c", inner)[1] == b"5 True short-lived processes\n"
