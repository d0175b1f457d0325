"""The GPU errors, called Xids, that the driver has written to the kernel's log."""

import os
import re
import sys
import time
from collections.abc import Iterable

from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.kernel import Xid
from gpucompat.model.record import NamedTuple
from gpucompat.probes.context import Context
from gpucompat.system.process import Job

RECENT_SECONDS = 24 * 3600
_DEVICE = "/dev/kmsg"
_LONGEST_RECORD = 8192
# A driver that floods the log could otherwise keep us reading for ever.
_MOST_RECORDS = 200_000
_MOST_JOURNAL_LINES = 5000
_OF_THE_DRIVER = "NVRM: "
# MIG adds its instance after the address. Old drivers leave out "PCI:".
_XID = r"NVRM: Xid \((?:PCI:)?([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})[^)]{0,60}\): ([0-9]{1,4})\b"


class Line(NamedTuple):
    seconds: float  # since the boot
    text: str


def recent_xids(context: Context, ask_journal: bool) -> Fact[tuple[Xid, ...]]:
    """The journal serves users whom the kernel refuses, but takes a program and more time than a sound machine has."""
    lines, origin = _from_the_kernel(context), _DEVICE
    if lines is None and ask_journal:
        lines, origin = _from_the_journal(context), "journalctl -k"
    if lines is None:
        why = "a container is not given it" if not context.files.stat(_DEVICE) else "this user may not read it"
        context.unread.add("the kernel log", why, "nothing")
        return Unknown(why)
    return Known(xids_in(lines, now=time.monotonic()), origin)


def xids_in(lines: Iterable[Line], now: float) -> tuple[Xid, ...]:
    found: dict[tuple[str, int], Xid] = {}
    for line in lines:
        # Loading the module anew is the cure for most of them.
        if line.text.startswith("NVRM: loading NVIDIA"):
            found.clear()
        age = max(0, int(now - line.seconds))
        match = re.match(_XID, line.text) if "Xid" in line.text else None
        if match and age <= RECENT_SECONDS:
            address, number = match[1], int(match[2])
            earlier = found.get((address, number))
            times = earlier.times + 1 if earlier else 1
            found[address, number] = Xid(number=number, address=address, times=times, seconds_ago=age)
    return tuple(found.values())


def _from_the_kernel(context: Context) -> list[Line] | None:
    entry = context.files.stat(_DEVICE)
    if entry is None:
        return None
    # Sandboxes put a plain file in the device's place.
    records = context.files.read(_DEVICE) if entry.kind == "file" else _read_device()
    return kernel_lines(records) if records else None


def kernel_lines(records: bytes) -> list[Line]:
    lines = []
    for record in records.decode(errors="replace").split("\n"):
        if _OF_THE_DRIVER not in record:
            continue
        # A record is "priority,sequence,microseconds,flags;text". A priority from 8 on was written by a program.
        fields = re.match(r"[0-7],[0-9]+,([0-9]{1,20}),[^;]*;(.*)", record)
        if fields:
            lines.append(Line(seconds=int(fields[1]) / 1e6, text=fields[2]))
    return lines


def _read_device() -> bytes | None:
    """Each read gives one record, and takes nothing from other readers."""
    if sys.platform == "win32":
        return None
    try:
        descriptor = os.open(_DEVICE, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    records = []
    try:
        for _ in range(_MOST_RECORDS):
            try:
                record = os.read(descriptor, _LONGEST_RECORD)
            except BrokenPipeError:
                # The record was overwritten as we read, and the next read goes on from the oldest.
                continue
            except OSError:
                break
            if not record:
                break
            records.append(record)
    finally:
        os.close(descriptor)
    return b"".join(records)


def _from_the_journal(context: Context) -> list[Line] | None:
    machine = context.machine
    program = machine.which("journalctl")
    if program is None:
        return None
    words = [program, "--dmesg", "--quiet", "--no-pager", "--output=short-monotonic", f"--lines={_MOST_JOURNAL_LINES}"]
    return journal_lines(Job(words, machine.timeout, machine.child_environ()).wait().output)


def journal_lines(printed: str) -> list[Line] | None:
    found = re.findall(r"(?m)^\[ *([0-9]{1,12}\.[0-9]+)\] \S+ kernel: (.*)", printed)
    # To a user outside its groups, journalctl shows an empty log.
    if not found:
        return None
    return [Line(seconds=float(seconds), text=text) for seconds, text in found if _OF_THE_DRIVER in text]
