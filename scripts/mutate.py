"""Mutation testing: change the code in small ways, and list the changes that no test notices.

    scripts/environment .venv-mutate --editable '.[test,mutate]' pip
    .venv-mutate/bin/python scripts/mutate.py [--count 200] [--seed 0] [--jobs 2] [--whole-suite] [PATH ...]

The mutants are those of cosmic-ray's operators, and the sample is drawn uniformly from them. Mutants inside type
annotations are left out: cosmic-ray does that only for the `|` of an annotated assignment, and the rest would die on
import without any test's help. Nothing else is left out, so any other mutant that can't be imported counts as killed,
and so does one whose tests run out of time.

Each job works on its own copy of the tree, and the checkout is only read. This needs a POSIX system.
"""

import argparse
import ast
import contextlib
import difflib
import os
import queue
import random
import resource
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

REPOSITORY = Path(__file__).resolve().parents[1]
PACKAGE = Path("compat/gpucompat")
TESTS = Path("tests")
# The tests of these folders run in pytest's own process, which makes them quick.
FOLDERS = ("rules", "engine", "fixes", "probes/loader")
# A mutant's tests may take this many times as long as they do without it, and some seconds more.
SLOWDOWN = 3
GRACE_SECONDS = 10
# A mutant may allocate without end.
MOST_MEMORY = 4 << 30
# pytest's exit status for files whose tests all belong to another tier.
NO_TESTS_SELECTED = 5


class Mutant(NamedTuple):
    file: Path  # relative to the repository
    line: int
    operator: str
    occurrence: int  # which of the operator's places in the file


class Survivor(NamedTuple):
    mutant: Mutant
    diff: str


class Span(NamedTuple):
    """From one line and column to another."""

    start: tuple[int, int]
    end: tuple[int, int]


def annotations_in(source: str) -> Iterator[Span]:
    for node in ast.walk(ast.parse(source)):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if annotation:
            yield Span((annotation.lineno, annotation.col_offset), (annotation.end_lineno, annotation.end_col_offset))


def mutants_of(tree: Path, file: Path) -> Iterator[Mutant]:
    source = (tree / file).read_text(encoding="utf-8")
    annotations = list(annotations_in(source))
    nodes = list(ast_nodes(get_ast(source)))
    for name in sorted(plugins.operator_names()):
        operator_class = plugins.get_operator(name)
        # As in cosmic-ray itself, an operator that must be configured is not used by default.
        if operator_class.arguments():
            continue
        operator = operator_class()
        places = (start for node in nodes for start, _ in operator.mutation_positions(node))
        for occurrence, place in enumerate(places):
            if not any(span.start <= place < span.end for span in annotations):
                yield Mutant(file=file, line=place[0], operator=name, occurrence=occurrence)


def source_files(paths: list[Path]) -> list[Path]:
    """Relative to the repository. A default folder that is absent gives no file."""
    files: set[Path] = set()
    for path in paths or [REPOSITORY / PACKAGE / folder for folder in FOLDERS]:
        files.update([path] if path.is_file() else path.rglob("*.py"))
    return sorted(file.resolve().relative_to(REPOSITORY) for file in files)


def short_diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    changes = [line for line in list(lines)[2:] if not line.startswith("@@")]
    return "\n".join(f"  {line[0]} {line[1:].strip()}" for line in changes)


class Workplace:
    """A copy of the tree, with an interpreter that imports gpucompat from it."""

    def __init__(self, folder: Path) -> None:
        self.tree = folder / "tree"
        self._scratch = folder / "tmp"
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0"):
            if (REPOSITORY / name).is_file():
                (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, self.tree / name)
        # The tests start the command without PYTHONPATH, so only an environment can lead it to the copy.
        venv.create(folder / "env", symlinks=True)
        self._python = folder / "env/bin/python"
        site = next(folder.glob("env/lib/python*/site-packages"))
        (site / "copy.pth").write_text(f"{self.tree / 'compat'}\n{sysconfig.get_path('purelib')}\n")

    def stages(self, file: Path, whole_suite: bool) -> list[tuple[str, ...]]:
        """The arguments of each run of pytest. The tests that are likeliest to fail come first."""
        folder = TESTS / file.parent.relative_to(PACKAGE)
        mirror = folder / f"test_{file.name}"
        if not (self.tree / mirror).exists():
            mirror = folder
        own = [mirror] if mirror != TESTS and (self.tree / mirror).exists() else []
        in_process = [test for name in FOLDERS for test in self._tests_in(TESTS / name)]
        others = [test for test in in_process if not any(test.is_relative_to(path) for path in own)]
        # pytest keeps the order of its arguments, so the mirror's neighbours run before the other folders.
        others.sort(key=lambda test: test.parent != folder)
        stages = [own, others]
        if whole_suite:
            stages.append([test for test in self._tests_in(TESTS) if test not in in_process])
        return [tuple(map(str, stage)) for stage in stages if stage]

    def _tests_in(self, folder: Path) -> list[Path]:
        return sorted(test.relative_to(self.tree) for test in (self.tree / folder).rglob("test_*.py"))

    def passes(self, tests: tuple[str, ...], timeout: float | None, log: Path | None = None) -> bool:
        options = ["-x", "-q", "-p", "no:cacheprovider", "--basetemp", str(self._scratch)]
        environ = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
            environ.pop(name, None)
        with open(log or os.devnull, "w") as output:
            process = subprocess.Popen(
                [self._python, "-m", "pytest", *options, *([] if log else ["--tb=no"]), *tests],
                cwd=self.tree,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            return process.wait(timeout) in (0, NO_TESTS_SELECTED)
        except subprocess.TimeoutExpired:
            return False
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    @contextlib.contextmanager
    def mutated(self, mutant: Mutant) -> Iterator[str]:
        """Gives the change as a diff."""
        path = self.tree / mutant.file
        original = path.read_text(encoding="utf-8")
        changed = mutate_code(original, plugins.get_operator(mutant.operator)(), mutant.occurrence)
        _write_source(path, changed)
        try:
            yield short_diff(original, changed)
        finally:
            _write_source(path, original)


def _write_source(path: Path, source: str) -> None:
    path.write_text(source, encoding="utf-8")
    # Python would take the old bytecode for that of a file of the same size, written in the same second.
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
        compiled.unlink()


def timeout_of(workplace: Workplace, stages: list[tuple[str, ...]]) -> float:
    """Runs all these tests without a mutant. One that failed anyway would seem to kill every mutant."""
    tests = tuple(sorted({test for stage in stages for test in stage}))
    log = workplace.tree.parent / "baseline.log"
    started = time.monotonic()
    if not workplace.passes(tests, timeout=None, log=log):
        sys.exit(f"The tests fail without a mutant:\n{log.read_text()}")
    return SLOWDOWN * (time.monotonic() - started) + GRACE_SECONDS


def survivors_of(sample: list[Mutant], workplaces: list[Workplace], whole_suite: bool) -> Iterator[Survivor]:
    first = workplaces[0]
    files = {mutant.file for mutant in sample}
    stages = {file: first.stages(file, whole_suite) for file in files}
    quick = [stage for file in files for stage in first.stages(file, whole_suite=False)]
    timeouts = dict.fromkeys(quick, timeout_of(first, quick))
    for stage in {stage for file in files for stage in stages[file]} - set(quick):
        timeouts[stage] = timeout_of(first, [stage])
    idle: queue.SimpleQueue[Workplace] = queue.SimpleQueue()
    for workplace in workplaces:
        idle.put(workplace)

    def attempt(mutant: Mutant) -> Survivor | None:
        workplace = idle.get()
        try:
            with workplace.mutated(mutant) as diff:
                survives = all(workplace.passes(stage, timeouts[stage]) for stage in stages[mutant.file])
        finally:
            idle.put(workplace)
        return Survivor(mutant, diff) if survives else None

    with ThreadPoolExecutor(len(workplaces)) as pool:
        yield from filter(None, pool.map(attempt, sample))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, help=f"files or folders (default: {', '.join(FOLDERS)})")
    parser.add_argument("--count", type=int, default=200, help="the size of the sample (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed draws the same sample from the same code")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="mutants to try at once")
    parser.add_argument("--whole-suite", action="store_true", help="give the survivors all the quick tests")
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    for path in options.paths:
        if not (path.exists() and path.resolve().is_relative_to(REPOSITORY / PACKAGE)):
            parser.error(f"{path} is not a file or folder in {PACKAGE}")
    return options


def main() -> None:
    options = parse_options()
    # Where the limit is lower already, or can't be set, it stays as it is.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    with tempfile.TemporaryDirectory(prefix="mutate-") as scratch:
        workplaces = [Workplace(Path(scratch, str(job))) for job in range(options.jobs)]
        mutants = [mutant for file in source_files(options.paths) for mutant in mutants_of(workplaces[0].tree, file)]
        if not mutants:
            sys.exit("These files have no mutants.")
        sample = sorted(random.Random(options.seed).sample(mutants, min(options.count, len(mutants))))
        print(f"Trying {len(sample)} of {len(mutants)} mutants, with seed {options.seed}.", flush=True)
        killed = len(sample)
        for mutant, diff in survivors_of(sample, workplaces, options.whole_suite):
            killed -= 1
            print(f"{mutant.file}:{mutant.line}\n{diff}", flush=True)
    print(f"Killed {killed} of {len(sample)} ({killed / len(sample):.1%}).")


if __name__ == "__main__":
    main()
