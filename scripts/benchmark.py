"""Measure gpucompat as a whole process: benchmark.py [PART...]

The parts are peers, stack, growth, cold, large, project, watching and fleet.
Run it with the tests' Python. It installs a built wheel and the peers in the tests' cache. `cold` needs root.
"""

import argparse
import gzip
import importlib
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmark_fleet import fleet
from measuring import Cost, cost, median

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))
store, stacks, native, trees = (
    importlib.import_module(f"tests.{name}")
    for name in ("real.store", "real.stacks", "support.native", "support.trees")
)

PEERS = {"cuda-doctor==0.2.0": ["cuda-doctor"], "rapids-cli==0.2.0": ["rapids", "doctor"]}
ROUNDS = 21


def peers(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    """The peers inspect the environment that they are installed in, so each gets its own copy of the same one."""
    torch = store.environment("torch-2.14")
    runs = {"gpucompat doctor": ([ours, "doctor"], torch)}
    for requirement, (program, *words) in PEERS.items():
        prefix = store.clone(torch, scratch / program)
        store.install(prefix, "--compile-bytecode", requirement)
        runs[requirement] = ([prefix / "bin" / program, *words], prefix)
    costs: dict[str, list[Cost]] = {name: [] for name in runs}
    for _ in range(ROUNDS + 1):
        for name, (command, prefix) in runs.items():
            active = {"VIRTUAL_ENV": prefix, "PATH": f"{prefix}/bin:/usr/local/bin:/usr/bin:/bin", "HOME": scratch}
            costs[name].append(cost(command, variables | active))
    base = median(costs["gpucompat doctor"][1:])
    print("| Tool | Seconds | Ratio | Peak MB | Ratio | Exit |\n|---|---|---|---|---|---|")
    for name, found in costs.items():
        seconds, megabytes, _, status = median(found[1:])
        print(
            f"| {name} | {seconds:.3f} | {seconds / base.seconds:.1f} | {megabytes:.0f} | "
            f"{megabytes / base.megabytes:.1f} | {status:.0f} |"
        )


def stack(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    prefixes = {"torch": store.environment("torch-2.14"), "vLLM": stacks.shared("vllm-0.35")}
    costs: dict[str, list[Cost]] = {name: [] for name in prefixes}
    for _ in range(ROUNDS + 1):
        for name, prefix in prefixes.items():
            costs[name].append(cost([ours, "doctor", "--python", prefix], variables))
    base = median(costs["torch"][1:])
    print("| Environment | Packages | Seconds | Ratio | Peak MB |\n|---|---|---|---|---|")
    for name, prefix in prefixes.items():
        found, count = median(costs[name][1:]), len(list(store.site_packages(prefix).glob("*.dist-info")))
        print(
            f"| {name} | {count} | {found.seconds:.3f} | {found.seconds / base.seconds:.1f} | {found.megabytes:.0f} |"
        )


def _log(path: Path, megabytes: int, separator: str = "\n") -> Path:
    rng = random.Random(0)
    with path.open("w") as file:
        while file.tell() < megabytes * 10**6:
            step = f"12:{rng.randrange(60):02} INFO step {rng.randrange(10**6)} on cuda:0 loss {rng.random():.4f}"
            file.write(
                f"{step} error_rate {rng.random():.3f} batch {rng.randbytes(4).hex()} memory not freed{separator}"
            )
        file.write("CUDA error: an illegal memory access was encountered")
    return path


def _image(folder: Path, entries: int) -> Path:
    layer = gzip.compress(trees.tar({f"usr/share/d{n // 50}/file{n}": b"x" * 99 for n in range(entries)}), 1)
    return Path(trees.write(folder / "image.tar", trees.docker_archive([layer])))


def growth(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    torch = store.environment("torch-2.14")
    Case = tuple[list[object], dict[str, object]]

    def packages(count: int) -> Case:
        prefix = store.clone(torch, scratch / f"packages{count}")
        site, sample = store.site_packages(prefix), native.library(scratch / "sample.so").read_bytes()
        for number in range(count):
            files = [
                trees.write(site / f"p{number}/{name}", sample if ".so" in name else "")
                for name in ("a.py", "b.py", "c.so")
            ]
            trees.record(site, f"p{number}", "1.0", *files)
        return ["doctor", "--python", prefix], {}

    def entries(count: int) -> Case:
        folders = [trees.write(scratch / f"lib{number}/libother.so").parent for number in range(count)]
        return ["doctor", "--python", torch], {
            "LD_LIBRARY_PATH": ":".join(map(str, [*folders, variables["LD_LIBRARY_PATH"]]))
        }

    cases: dict[str, tuple[int, Callable[[int], Case]]] = {
        "packages": (400, packages),
        "path entries": (50, entries),
        "GPUs": (
            8,
            lambda count: (["doctor", "--python", torch], {"STAND_IN_GPUS": ",".join(["NVIDIA H100:9.0"] * count)}),
        ),
        "MB of log": (10, lambda count: (["explain", _log(scratch / "log", count)], {})),
        "image entries": (30_000, lambda count: (["check", "--image", _image(scratch, count)], {})),
    }
    print("| Of | From, to | Seconds | Peak MB |\n|---|---|---|---|")
    for name, (count, make) in cases.items():
        small, large = (
            median([cost([ours, *words], variables | more) for _ in range(3)])
            for words, more in map(make, (count, 10 * count))
        )
        print(
            f"| {name} | {count:,}, {10 * count:,} | {small.seconds:.2f}, {large.seconds:.2f} | "
            f"{small.megabytes:.0f}, {large.megabytes:.0f} |"
        )


def cold(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")
    found = cost([ours, "doctor", "--python", store.environment("torch-2.14")], variables)
    print(f"From a cold disk, doctor reads {found.read_megabytes:.0f} MB in {found.seconds:.2f} s.")


def _used(folder: Path) -> int:
    return shutil.disk_usage(folder).used


def large(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    torch = store.environment("torch-2.14")
    taken = subprocess.run(
        [ours, "snapshot", "--python", torch],
        env={key: str(value) for key, value in variables.items()},
        capture_output=True,
    )
    snapshot = json.loads(taken.stdout)
    snapshot["python"]["value"]["packages"]["value"] |= {f"package{number}": "1.0" for number in range(400)}
    lines = trees.write(scratch / "all.jsonl", (json.dumps(snapshot) + "\n") * 1000)
    runs = {
        "explain, a 100 MB log": ["explain", _log(scratch / "lines", 100)],
        "explain, 100 MB in one line": ["explain", _log(scratch / "line", 100, " ")],
        "diff, 1,000 snapshots": ["diff", lines],
    }
    print("| Input | Seconds | Peak MB | Temporary GB |\n|---|---|---|---|")
    for name, words in runs.items():
        found = median([cost([ours, *words]) for _ in range(3)])
        print(f"| {name} | {found.seconds:.1f} | {found.megabytes:.0f} | 0 |")
    for name, compress in (("plain", "cat"), ("gzip", "gzip -1"), ("zstd", "zstd -q")):
        subprocess.run(
            f"tar -C {torch} --transform 's,^[.],opt/venv,S' -c . | {compress} > {scratch}/layer",
            shell=True,
            check=True,
        )
        config = {"config": {"Env": ["VIRTUAL_ENV=/opt/venv"]}}
        with tarfile.open(scratch / "image.tar", "w") as archive:
            archive.add(scratch / "layer", "layer")
            for file, content in (("config", config), ("manifest.json", [{"Config": "config", "Layers": ["layer"]}])):
                archive.add(trees.write(scratch / file, json.dumps(content)), file)
        os.sync()
        command, before, peak = [ours, "check", "--image", scratch / "image.tar"], _used(scratch), 0
        with subprocess.Popen(
            list(map(str, command)), env={"TMPDIR": str(scratch)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None:
                peak = max(peak, _used(scratch) - before)
                time.sleep(0.1)
        found, size = cost(command, {"TMPDIR": scratch}), (scratch / "layer").stat().st_size / 1e9
        assert found.status == 0
        print(
            f"| check --image, a {size:.1f} GB {name} layer | {found.seconds:.1f} | {found.megabytes:.0f} | "
            f"{peak / 1e9:.1f} |"
        )


def _lock(folder: Path, count: int) -> Path:
    """With 25 wheels for each package, which is what makes a real lock large."""
    releases = {"torch": "2.9.1", "torchvision": "0.24.1"} | {f"package{number}": "1.0" for number in range(count - 3)}
    wanted = "".join(f'    {{ name = "{name}" }},\n' for name in releases)
    text = 'version = 1\nrequires-python = ">=3.11"\n\n[[package]]\nname = "app"\nversion = "1"\n'
    text += f'source = {{ virtual = "." }}\ndependencies = [\n{wanted}]\n'
    for name, release in releases.items():
        files = [
            f"{name}-{release}-cp3{10 + number % 5}-abi3-manylinux_2_{17 + number}_x86_64.whl" for number in range(25)
        ]
        wheels = "".join(
            f'    {{ url = "https://index.example/{"0" * 60}/{file}", hash = "sha256:{"0" * 64}", size = 1 }},\n'
            for file in files
        )
        text += f'\n[[package]]\nname = "{name}"\nversion = "{release}"\n'
        text += f'source = {{ registry = "https://index.example/simple" }}\nwheels = [\n{wheels}]\n'
    return Path(trees.write(folder / "uv.lock", text))


def project(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    lock, target = _lock(scratch / "locked", 300), ["--driver", "535", "--gpu", "A100"]
    found = median([cost([ours, "check", "--project", lock, *target]) for _ in range(5)])
    print(f"A lock of 300 packages ({lock.stat().st_size / 1e6:.1f} MB) takes {found.seconds:.2f} s.")
    store.install(scratch / "ours", "uv")
    requirements = trees.write(scratch / "unpinned/requirements.txt", "vllm\n")
    subprocess.run(
        [ours, "check", "--project", requirements, "--resolve", *target],
        env={**os.environ, "XDG_CACHE_HOME": str(scratch / "cache")},
        stdout=subprocess.DEVNULL,
    )


# Work of a fixed length, so that whatever the watching costs is added to it. It has threads, output and children.
_A_MINUTE = """import subprocess, sys, threading, time
for step in range(600):
    worker = threading.Thread(target=time.sleep, args=[0.09])
    worker.start()
    sum(range(400_000))
    worker.join()
    time.sleep(0.005)
    print(f"step {step} loss {1 / (step + 1):.4f}\\n" * 20, file=sys.stderr, flush=True)
    if step % 10 == 0:
        subprocess.run(["true"])
"""
_PROGRAMS = 2000


def watching(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    """What `doctor -- COMMAND` adds to a command, with the diagnosis at its end."""
    python = store.environment("torch-2.14") / "bin/python"
    commands: dict[str, list[object]] = {
        "torch, for a minute": [python, "-c", f"import torch\n{_A_MINUTE}"],
        f"a script that starts {_PROGRAMS:,} programs": [
            "/bin/sh",
            "-c",
            f"for n in $(seq {_PROGRAMS}); do /bin/true; done",
        ],
    }
    # So that both runs find the files in memory.
    cost([ours, "doctor", "--", python, "-c", "import torch"], variables)
    print("| Command | Seconds alone | Watched | Added |\n|---|---|---|---|")
    for name, command in commands.items():
        alone, watched = cost(command, variables), cost([ours, "doctor", "--", *command], variables)
        assert alone.status == 0
        print(f"| {name} | {alone.seconds:.1f} | {watched.seconds:.1f} | {watched.seconds / alone.seconds - 1:.1%} |")


def main() -> None:
    parts = {part.__name__: part for part in (peers, stack, growth, cold, large, project, watching, fleet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers"])
    chosen = [parts[name] for name in parser.parse_args().parts]
    scratch = store.scratch()
    try:
        store.uv("venv", "--python", store.PYTHON, scratch / "ours")
        store.install(scratch / "ours", "--compile-bytecode", "--reinstall-package", "gpucompat", f"{REPOSITORY}[zstd]")
        for part in chosen:
            part(scratch, scratch / "ours/bin/gpucompat", {"LD_LIBRARY_PATH": native.stand_in(scratch / "driver")})
            print()
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
