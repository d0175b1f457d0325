"""A job is a process with its descendants: one that runs already, or a command that we ran."""

import contextlib
import os
import sys
from collections import deque

from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.system.running import procfs
from gpucompat.system.running.interpreter import Interpreter
from gpucompat.system.running.procfs import Seen

_MOST_PROCESSES = 2000
_MOST_LAUNCHERS = 200


class Job(NamedTuple):
    name: str  # of its first program
    processes: tuple[Seen, ...] = ()
    pid: int | None = None  # of one that is still running
    status: int | None = None  # of one that has ended; below 0 for a signal
    output: str = ""
    output_is_whole: bool = True
    unseen: dict[str, str] = {}  # what could not be watched: why
    launchers: tuple[procfs.Launch, ...] = ()  # the last shells that it started
    caller: Interpreter | None = None  # if the job is the interpreter that called us


class Sightings:
    """A build starts the same programs thousands of times, so those that loaded the same files count once."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, frozenset[str], bool], Seen] = {}
        self.overflowed = False
        self.launchers: deque[procfs.Launch] = deque(maxlen=_MOST_LAUNCHERS)

    def add(self, seen: Seen) -> None:
        key = (seen.program, frozenset(seen.files), seen.failed)
        if len(self._seen) < _MOST_PROCESSES:
            self._seen.setdefault(key, seen)
        elif key not in self._seen:
            self.overflowed = True

    def look_at(self, pid: int, launch: procfs.Launch | None = None, failed: bool = False) -> None:
        with contextlib.suppress(OSError):
            self.add(procfs.look(pid, launch)._replace(failed=failed))

    def all(self) -> tuple[Seen, ...]:
        return tuple(self._seen.values())


def _first(given: str) -> Seen:
    if not (given.isascii() and given.isdigit() and len(given) < 10):
        raise InputError(f"--pid {given[:40]} is not the number of a process")
    try:
        return procfs.look(int(given))
    except PermissionError:
        raise InputError(f"--pid {given}: this user may not read that process; run as its owner") from None
    except OSError:
        if os.path.exists(f"/proc/{int(given)}"):
            raise InputError(f"--pid {given}: that process has ended, or is part of the kernel") from None
        raise InputError(f"--pid {given}: there is no such process") from None


def running(given: str) -> Job:
    if sys.platform != "linux":
        raise InputError("--pid works only on Linux; name the program with --binary, or its environment with --python")
    first, sightings, unseen = _first(given), Sightings(), {}
    sightings.add(first)
    # We are ourselves a descendant of the shell that started us.
    for pid in procfs.family(first.pid)[1:]:
        try:
            if pid != os.getpid():
                sightings.add(procfs.look(pid))
        except PermissionError:
            unseen[f"process {pid}"] = "this user may not read it"
        except OSError:
            continue
    name = os.path.basename(first.program.removesuffix(procfs.DELETED))
    return Job(name=name, processes=sightings.all(), pid=first.pid, unseen=unseen)
