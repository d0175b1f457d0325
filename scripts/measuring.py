"""The time and memory of a whole process, for the benchmarks."""

import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Runs in a small process of its own, because a child's peak memory starts at its parent's.
METER = """import os, sys, time
started = time.perf_counter()
null = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=null), 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024, usage.ru_inblock / 2048, os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    read_megabytes: float
    status: float


def cost(command: Sequence[object], variables: Mapping[str, object] = {}) -> Cost:
    environ = {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        **{key: str(value) for key, value in variables.items()},
    }
    words = [sys.executable, "-I", "-S", "-c", METER, *map(str, command)]
    return Cost(
        *map(
            float,
            subprocess.run(words, env=environ, cwd="/", capture_output=True, text=True, check=True).stdout.split(),
        )
    )


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))
