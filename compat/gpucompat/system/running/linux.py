"""Runs a command as a shell would, in our process group and on our terminal, and watches it."""

import contextlib
import ctypes
import errno
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Iterable
from typing import NoReturn

from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.system.running import procfs
from gpucompat.system.running.job import Job, Sightings
from gpucompat.system.running.relay import Relay
from gpucompat.system.running.tracer import Tracer

_STDOUT, _STDERR = 1, 2
if sys.platform != "win32":
    _STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
    _ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
    # Schedulers warn a job of its time limit with these.
    _WARNINGS = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
    _WAKE_UP = signal.SIGURG
    _AWAITED = {*_STOPS, *_ENDINGS, *_WARNINGS, signal.SIGCONT, signal.SIGWINCH, _WAKE_UP}
_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1
# Seconds within which the command takes a signal that was sent to our whole process group.
_ECHO = 0.05
# Seconds between looks at the live processes. Where some are not traced, these looks are all that we have.
_SELDOM, _OFTEN = 1.0, 0.02
_IDLE_FOR_EACH_BUSY_SECOND = 100


class _Start(NamedTuple):
    program: str
    words: list[str]
    environ: dict[str, str]
    streams: dict[int, int]  # the descriptor that each standard stream becomes
    blocked: Iterable[int]
    ignores_children: bool


def _become(start: _Start, gate: int, complaints: int) -> NoReturn:
    """In the child."""
    try:
        # SIGKILL can't be passed on, so the kernel is asked to.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
        for number in _ENDINGS:
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        # Python ignores these for itself.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if start.ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for stream, descriptor in start.streams.items():
            os.dup2(descriptor, stream)
        os.read(gate, 1)
        signal.pthread_sigmask(signal.SIG_SETMASK, start.blocked)
        try:
            os.execve(start.program, start.words, start.environ)
        except OSError as error:
            with open(start.program, "rb") as file:
                if error.errno != errno.ENOEXEC or b"\0" in file.read(128):
                    raise
            # A shell runs a text file that has no #! line.
            os.execve("/bin/sh", ["sh", start.program, *start.words[1:]], start.environ)
    except OSError as error:
        why = "its interpreter is missing" if error.errno == errno.ENOENT else error.strerror
        os.write(complaints, str(why).encode())
    finally:
        os._exit(127)


def _relays(output_is_data: bool) -> dict[int, Relay]:
    """By stream. A terminal or a file stays the command's own standard output, to be controlled or sought in."""
    try:
        out, err = os.fstat(_STDOUT), os.fstat(_STDERR)
    except OSError:
        return {}
    errors = Relay(_STDERR)
    # Two streams with one destination share a relay, which keeps their order.
    if not os.isatty(_STDERR) and (output_is_data or os.path.samestat(out, err)):
        return {_STDOUT: errors, _STDERR: errors}
    if not output_is_data and stat.S_ISFIFO(out.st_mode):
        return {_STDOUT: Relay(_STDOUT), _STDERR: errors}
    return {_STDERR: errors}


class _Watch:
    def __init__(self, pid: int, relays: list[Relay]) -> None:
        self._pid = pid
        self._relays = relays
        self._stop_with: int | None = None
        main = threading.get_ident()
        self.sightings = Sightings()
        self.tracer = Tracer(pid, self.sightings, changed=lambda: signal.pthread_kill(main, _WAKE_UP))

    def until_it_ends(self, program: str, gate: int) -> None:
        def trace() -> None:
            self.tracer.attach(program)
            os.write(gate, b"!")
            self.tracer.follow()

        tracing = threading.Thread(target=trace, daemon=True)
        tracing.start()
        next_look = time.monotonic() + _OFTEN
        while self.tracer.status is None and tracing.is_alive():
            if info := signal.sigtimedwait(_AWAITED, max(0, next_look - time.monotonic())):
                self._take(info)
            else:
                next_look = time.monotonic() + self._look()
            if self._stop_with and self.tracer.is_stopped:
                self._stop(self._stop_with)
        tracing.join()
        if self.tracer.status is None:
            # A bug has ended the tracer, which is no reason to end the command.
            self.tracer.untraced["the rest of the command"] = "the watching failed"
            self.tracer.status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        for pid, launch in self.tracer.launches.items():
            self.sightings.look_at(pid, launch)

    def _look(self) -> float:
        """Catches what a process unloads before it ends, or takes with it when killed. Returns the time to wait."""
        started, launches = time.thread_time(), self.tracer.launches.copy()
        everyone = procfs.family(self._pid) if self.tracer.untraced else list(launches)
        for pid in everyone:
            with contextlib.suppress(OSError):
                # Until it starts its program, the command is a copy of us.
                if pid != self._pid or procfs.launch_of(pid).arguments != procfs.launch_of("self").arguments:
                    self.sightings.look_at(pid, launches.get(pid))
        busy = time.thread_time() - started
        return max(_OFTEN if self.tracer.untraced else _SELDOM, busy * _IDLE_FOR_EACH_BUSY_SECOND)

    def _take(self, info: "signal.struct_siginfo") -> None:
        number, arrived = info.si_signo, time.monotonic()
        if number == _WAKE_UP:
            return
        if number == signal.SIGWINCH:
            for relay in self._relays:
                relay.resize()
        if number in _STOPS:
            self._stop_with = number
        elif number == signal.SIGCONT:
            self._stop_with, self.tracer.is_stopped = None, False
        # A terminal signals the whole group, except that a hang-up goes to the leader of its session.
        if info.si_pid == self._pid or (info.si_code == _SI_KERNEL and number != signal.SIGHUP):
            return
        # Many programs take a second interrupt as an order to give up their cleaning.
        time.sleep(_ECHO)
        if self.tracer.status is None and self.tracer.signalled.pop(number, 0) < arrived - _ECHO:
            self.tracer.forwarded.add(number)
            with contextlib.suppress(OSError):
                os.kill(self._pid, number)

    def _stop(self, number: int) -> None:
        """The shell waits for us, so we stop once the command has."""
        self._stop_with = None
        signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])

    def unseen(self) -> dict[str, str]:
        found = {name: f"{why}, so some libraries may have been missed" for name, why in self.tracer.untraced.items()}
        for name in self.tracer.without_rights:
            found[name] = "being watched kept it from gaining its rights; run the command by itself, and use --pid"
        if self.sightings.overflowed:
            found["the command's later programs"] = "it ran too many different ones"
        return found


def original_environ() -> dict[str, str]:
    """Without the LC_CTYPE that Python sets for itself."""
    try:
        return procfs.launch_of("self").environ()
    except OSError:
        return dict(os.environ)


def run(program: str, words: list[str], environ: dict[str, str], output_is_data: bool) -> Job:
    relays = _relays(output_is_data)
    streams = {_STDOUT: _STDERR} if output_is_data and relays else {}
    streams |= {stream: relay.inlet for stream, relay in relays.items()}
    distinct = list(dict.fromkeys(relays.values()))
    (gate, opener), (complaint, complaints) = os.pipe(), os.pipe()
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) is signal.SIG_IGN
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        pid = os.fork()
        if pid == 0:
            _become(_Start(program, words, environ, streams, blocked, ignores_children), gate, complaints)
        os.close(complaints)
        for relay in distinct:
            relay.start()
        watch = _Watch(pid, distinct)
        watch.until_it_ends(program, opener)
        # Those that came as the command ended were meant for it.
        while signal.sigtimedwait(_AWAITED, 0):
            continue
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    for relay in distinct:
        relay.finish()
    why = os.read(complaint, 200).decode()
    for descriptor in (gate, opener, complaint):
        os.close(descriptor)
    if why:
        raise InputError(f"{words[0]} can't be run: {why}")
    return Job(
        name=os.path.basename(words[0]),
        processes=watch.sightings.all(),
        status=watch.tracer.status,
        output="\n".join(relay.transcript.text() for relay in distinct),
        output_is_whole=all(relay.transcript.is_whole for relay in distinct),
        unseen=watch.unseen(),
        launchers=tuple(watch.sightings.launchers),
    )
