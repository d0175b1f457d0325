"""Fuzz our parsers with atheris: fuzz.py [--seconds N] [--jobs N] [--folder FOLDER] [TARGET...]

Run it with the tests' Python, after installing atheris there. All times are CPU time, so a loaded or paused machine
neither shortens a run nor looks like a hang. FOLDER/TARGET gets the log, the state, the finds and the corpus, from
which the next run goes on. --state prints the table of a run, and --replay TARGET FILE gives one input to a target.
"""

import argparse
import contextlib
import faulthandler
import hashlib
import importlib
import io
import json
import multiprocessing
import multiprocessing.connection
import os
import random
import re
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# The source beside this script is fuzzed, whichever is installed.
sys.path[:0] = [str(ROOT), str(ROOT / "compat")]

HANG_SECONDS = 10
LONGEST_INPUT = 16384
NEVER = 10**7


def kind_of(error: Exception) -> str:
    """The same text for all inputs that meet the same fault."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if f"{os.sep}gpucompat{os.sep}" in frame.filename] or frames
    recorded = re.search(r" at (gpucompat\S+)$", str(error))
    place = recorded[1] if recorded else f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return f"{type(error).__name__} at {place}"


def save_find(folder: Path, kind: str, data: bytes, details: str) -> None:
    name = hashlib.sha256(kind.encode()).hexdigest()[:8]
    (folder / f"find-{name}").write_bytes(data)
    (folder / f"find-{name}.txt").write_text(f"{kind}\n{details}", errors="backslashreplace")


class Run:
    """One target, in a process of its own. It goes on after an exception, so that one fault hides no others."""

    def __init__(self, target: Any, folder: Path, seconds: int) -> None:
        self.target, self.folder, self.seconds = target, folder, seconds
        self.executions, self.slowest, self.saved_at = 0, 0.0, 0.0
        self.kinds: set[str] = set()

    def start(self) -> None:
        import atheris

        mutation = importlib.import_module("tests.support.fuzz.mutation")
        with open(self.folder / "log", "w") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        seeds, corpus = self.target.seeds(), self.folder / "corpus"
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
        ours = mutation.Mutator(random.Random(), mutation.dictionary(self.target.sources), seeds)

        def mutated(data: bytes, longest: int, seed: int) -> bytes:
            if self.target.is_text and seed % 4:
                return bytes(ours.mutated(data)[:longest])
            return bytes(atheris.Mutate(data, longest))

        # The signal shows where the process is, and then ends it, even inside a library's C code.
        faulthandler.register(signal.SIGPROF, chain=True)
        # libFuzzer's own limits of time go by the clock on the wall, and can't be turned off.
        limits = [f"-timeout={NEVER}", f"-report_slow_units={NEVER}", "-rss_limit_mb=1024", f"-max_len={LONGEST_INPUT}"]
        words = [sys.argv[0], str(corpus), *limits, "-len_control=0", f"-artifact_prefix={self.folder}/"]
        self.current = os.open(self.folder / "current", os.O_WRONLY | os.O_CREAT)
        self.started = time.process_time()
        atheris.Setup(words, self.execute, custom_mutator=mutated)
        atheris.Fuzz()

    def execute(self, data: bytes) -> None:
        # If this input ends the process, the parent finds it here.
        os.ftruncate(self.current, os.pwrite(self.current, data, 0))
        before = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            self.target.read(data)
        except Exception as error:
            if (kind := kind_of(error)) not in self.kinds:
                self.kinds.add(kind)
                save_find(self.folder, kind, data, traceback.format_exc())
        signal.setitimer(signal.ITIMER_PROF, 0)
        now = time.process_time()
        self.executions += 1
        if now - before > self.slowest:
            self.slowest = now - before
            (self.folder / "slowest").write_bytes(data)
        is_done = now - self.started >= self.seconds
        if is_done or now - self.saved_at > 2:
            self.saved_at = now
            spent = {"seconds": now - self.started, "executions": self.executions, "slowest": self.slowest}
            update_state(self.folder, **spent)
        if is_done:
            # libFuzzer has no way to be told to stop.
            os._exit(0)


def state_of(folder: Path) -> dict[str, Any]:
    state: dict[str, Any] = json.loads((folder / "state.json").read_text())
    return state


def update_state(folder: Path, **changes: object) -> None:
    earlier = state_of(folder) if (folder / "state.json").exists() else {}
    (folder / "state.new").write_text(json.dumps(earlier | changes))
    (folder / "state.new").replace(folder / "state.json")


def prepare(folder: Path) -> None:
    """Earlier finds join the corpus, so each is found again unless it has been mended."""
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for path in folder.glob("find-*"):
        if path.suffix == ".txt":
            path.unlink()
        else:
            path.replace(folder / "corpus" / path.name)
    (folder / "log").write_text("")
    (folder / "current").write_bytes(b"")
    update_state(folder, status="waiting", seconds=0, executions=0, slowest=0)


def finish(folder: Path, status: int | None) -> None:
    if status:
        kind = "a hang" if status == -signal.SIGPROF else f"the process ended with {status}"
        log = (folder / "log").read_text(errors="replace")
        save_find(folder, kind, (folder / "current").read_bytes(), log[-4000:])
    update_state(folder, status="cut short" if status else "done")


def fuzz(names: list[str], top: Path, seconds: int, jobs: int) -> None:
    import atheris

    # The hook stays in place, since much of the product is imported only when an input needs it.
    with atheris.instrument_imports(include=["gpucompat"]):
        # Instrumenting is slow, so it is done once, before the forks. It names each module on standard error.
        with contextlib.redirect_stderr(io.StringIO()):
            targets = importlib.import_module("tests.support.fuzz").TARGETS
            for name in names:
                for seed in targets[name].seeds():
                    with contextlib.suppress(Exception):
                        targets[name].read(seed)
        # Otherwise the fuzzer would not see the seeds reach the rules.
        importlib.import_module("tests.support.fuzz.judging").forget()
        waiting = list(names)
        running: dict[Any, tuple[str, multiprocessing.process.BaseProcess]] = {}
        while waiting or running:
            while waiting and len(running) < jobs:
                name = waiting.pop(0)
                update_state(top / name, status="running")
                process = multiprocessing.get_context("fork").Process(
                    target=Run(targets[name], top / name, seconds).start
                )
                process.start()
                running[process.sentinel] = name, process
            for sentinel in multiprocessing.connection.wait(list(running)):
                name, ended = running.pop(sentinel)
                ended.join()
                finish(top / name, ended.exitcode)


def print_state(folders: list[Path]) -> int:
    """Returns the number of finds. Coverage is libFuzzer's count of the edges in our code that were reached."""
    row, finds = "{:<14}{:<11}{:>7}{:>12}{:>17}{:>11}{:>7}", []
    print(row.format("target", "status", "CPU s", "executions", "coverage", "slowest s", "finds"))
    for folder in folders:
        state, found = state_of(folder), sorted(folder.glob("find-*.txt"))
        edges = re.findall(r" cov: (\d+)", (folder / "log").read_text(errors="replace")) or ["0"]
        spent = f"{state['seconds']:.0f}", state["executions"], f"{edges[0]} -> {edges[-1]}", f"{state['slowest']:.2f}"
        print(row.format(folder.name, state["status"], *spent, len(found)))
        finds += found
    for path in finds:
        print(f"{path.with_suffix('')}: {path.read_text().splitlines()[0]}")
    return len(finds)


def known_targets() -> list[str]:
    return list(importlib.import_module("tests.support.fuzz").TARGETS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time, for each target")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=ROOT / ".fuzz_cache")
    parser.add_argument("--state", action="store_true")
    parser.add_argument("--replay", nargs=2, metavar=("TARGET", "FILE"))
    options = parser.parse_args()
    if options.state:
        return int(print_state(sorted(path.parent for path in options.folder.glob("*/state.json"))) > 0)
    if options.replay:
        name, file = options.replay
        importlib.import_module("tests.support.fuzz").TARGETS[name].read(Path(file).read_bytes())
        return 0
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    # What this process imported now would not be instrumented.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        known = pool.apply(known_targets)
    names = list(dict.fromkeys(options.targets or known))
    if not set(names) <= set(known):
        parser.error(f"the targets are {', '.join(known)}")
    for name in names:
        prepare(options.folder / name)
    fuzz(names, options.folder, options.seconds, options.jobs)
    return int(print_state([options.folder / name for name in names]) > 0)


if __name__ == "__main__":
    sys.exit(main())
