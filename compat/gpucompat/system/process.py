"""Child processes that can hang, crash or flood without harming us, and that never outlive us."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from gpucompat.child import MARK
from gpucompat.model.record import NamedTuple

MOST_OUTPUT = 1 << 20
_running: set["Job"] = set()
_lock = threading.RLock()
_stopping = threading.Event()


class Outcome(NamedTuple):
    ending: str  # exited, crashed, hung, flooded, unstartable
    detail: str
    output: str = ""
    status: int = 0

    def records(self) -> list[dict[str, Any]]:
        """What one of our own scripts reported before it ended, among whatever else was printed."""
        found = []
        for line in self.output.split("\n"):
            if line.startswith(MARK):
                with contextlib.suppress(ValueError):
                    found.append(json.loads(line[len(MARK) :]))
        return [record for record in found if isinstance(record, dict)]

    def merged(self) -> dict[str, Any]:
        return {key: value for record in self.records() for key, value in record.items()}

    def last_words(self) -> str:
        lines = [line.strip() for line in self.output.split("\n") if line.strip() and not line.startswith(MARK)]
        return "\n".join(lines[-6:])[-1500:]


def _death(status: int) -> str | None:
    if status < 0:
        with contextlib.suppress(ValueError):
            return signal.Signals(-status).name
        return f"signal {-status}"
    return f"exception {status:#x}" if status >= 0xC0000000 else None


class _Reaper:
    """A shell that kills our children when its input ends, which happens however we end, by SIGKILL too."""

    _SCRIPT = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups'

    def __init__(self) -> None:
        self._shell: subprocess.Popen[bytes] | None = None

    def watch(self, groups: list[int]) -> None:
        """From here on, these are the process groups to kill."""
        if sys.platform == "win32" or not (groups or self._shell):
            return
        # An image may have no shell. Our own scripts then still ask the kernel to end them with us.
        with contextlib.suppress(OSError):
            self._shell = self._shell or subprocess.Popen(
                ["/bin/sh", "-c", self._SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                cwd="/",
                bufsize=0,
                start_new_session=True,
            )
            assert self._shell.stdin
            self._shell.stdin.write(" ".join(f"-{group}" for group in groups).encode() + b"\n")
        if self._shell and not groups:
            self._shell.communicate()
            self._shell = None


_reaper = _Reaper()


def _set_running(jobs: set["Job"]) -> None:
    global _running
    _running = jobs
    _reaper.watch([job.group for job in jobs])


class Job:
    """Starts at once. The timeout runs from then, so jobs that hang side by side cost one timeout."""

    def __init__(self, command: Sequence[str], timeout: float, environ: Mapping[str, str] | None = None) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._output = bytearray()
        self._outcome: Outcome | None = None
        options: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            options = {"creationflags": subprocess.CREATE_NO_WINDOW}
        with _lock:
            try:
                if _stopping.is_set():
                    raise OSError("gpucompat is stopping")
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=environ, bufsize=0, **options
                )
            except (OSError, ValueError) as error:
                self._outcome = Outcome("unstartable", f"could not be started ({getattr(error, 'strerror', error)})")
                return
            self.group = self._process.pid
            _set_running(_running | {self})
        assert self._process.stdin
        self._process.stdin.close()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            while len(self._output) <= MOST_OUTPUT and (data := stream.read(65536)):
                self._output += data
        if len(self._output) <= MOST_OUTPUT:
            self._process.wait()

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def forget(self) -> None:
        with _lock:
            _set_running(_running - {self})

    def wait(self) -> Outcome:
        if self._outcome is None:
            self._reader.join(max(0.0, self._deadline - time.monotonic()))
            status = self._process.returncode if not self._reader.is_alive() else self._process.poll()
            self.kill()
            # A process stuck inside the driver ignores even SIGKILL: don't wait for it.
            self._reader.join(0.2)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.2)
            self.forget()
            self._outcome = self._ending(status, self._output.decode("utf-8", "replace").replace("\r\n", "\n"))
        return self._outcome

    def _ending(self, status: int | None, output: str) -> Outcome:
        if len(self._output) > MOST_OUTPUT:
            return Outcome("flooded", f"printed more than {MOST_OUTPUT >> 20} MB", output)
        if status is None:
            return Outcome("hung", f"no answer in {self._timeout:g} s", output)
        if death := _death(status):
            return Outcome("crashed", death, output, status)
        return Outcome("exited", f"exit status {status}", output, status)


def running() -> set[Job]:
    with _lock:
        return set(_running)


def stop_all() -> None:
    """Kill every child, and refuse the ones that other threads may be about to start."""
    with _lock:
        _stopping.set()
        for job in running():
            job.kill()
        _set_running(set())


def start_script(name: str, arguments: object, timeout: float, environ: Mapping[str, str]) -> Job:
    """Run gpucompat.child.NAME in our own interpreter, isolated from the current folder and from site hooks."""
    here = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    path = [here, *(entry for entry in sys.path[1:] if os.path.isabs(entry))]
    code = f"import sys; sys.path += {path!a}; from gpucompat.child import run; run({name!r}, {arguments!a})"
    return Job([sys.executable, "-I", "-S", "-c", code], timeout, environ)


def start_foreign_script(
    python: str, name: str, arguments: Sequence[str], timeout: float, environ: Mapping[str, str]
) -> Job:
    """Run the source of gpucompat.child.NAME in the inspected interpreter, which can't import us."""
    import pkgutil

    source = (pkgutil.get_data("gpucompat.child", f"{name}.py") or b"").decode()
    return Job([python, "-B", "-c", source, MARK, *arguments], timeout, environ)
