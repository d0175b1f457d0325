"""Pasted text, saved snapshots and policies."""

import contextlib
import gzip
import io
import json
import random
import tempfile
from pathlib import Path

from gpucompat.engine.compare import compare
from gpucompat.formats import embedding
from gpucompat.model.errors import InputError
from gpucompat.render import text
from gpucompat.render.redact import redact
from gpucompat.sources import policy_file, saved
from gpucompat.sources.paste import assemble, excerpt
from gpucompat.system.watchdog import Watchdog
from tests.support import snapshots, trees
from tests.support.fuzz import bundle, machines, projects
from tests.support.fuzz.bundle import DATA
from tests.support.fuzz.judging import judge, judge_new
from tests.support.snapshots import MATRICES

_LONG = b"long:"


def read_paste(data):
    # No input of the fuzzer's is long enough by itself to be thinned.
    if data.startswith(_LONG):
        data = data.removeprefix(_LONG)
        data += b"\nstep 1 of 9" * (excerpt.WHOLE // 12 + 1) + b"\n" + data
    with contextlib.suppress(InputError):
        snapshot = assemble.snapshot_of(excerpt.read(io.BytesIO(data), "fuzz"), MATRICES)
        judge_new(snapshot)
        judge_new(redact(snapshot))
        return snapshot


def paste_seeds():
    plain = [path.read_bytes() for path in sorted((DATA / "pastes").iterdir())] + bundle.stored("paste")
    log = bundle.stored("paste")[0]
    result = snapshots.result_of(snapshots.machine(snapshots.consumer(), driver="470.82.01"))
    output = {"output_type": "error", "traceback": log.decode().splitlines()}
    notebook = {"cells": [{"cell_type": "code", "source": ["import torch"], "outputs": [output]}], "nbformat": 4}
    return [
        *plain,
        text.diagnosis(result, colour=True).encode(),
        json.dumps(result.to_dict()).encode(),
        json.dumps(notebook).encode(),
        gzip.compress(log, mtime=0),
        plain[0].decode().encode("utf-16"),
        _LONG + log + b"CUDA error: 700\n" * 20,
    ]


def read_snapshot(data):
    if data.count(b"\n") in range(1, 9):
        # It may be a fleet's file, with a snapshot on each line.
        with tempfile.TemporaryDirectory() as folder:
            path = trees.write(Path(folder, "fleet.jsonl"), data)
            compare(saved.load_many([str(path)], Watchdog(86400)))
    with contextlib.suppress(InputError):
        snapshot = saved.parse(data)
        judge(snapshot)
        compare([("a", snapshot), ("b", redact(snapshot))])


def snapshot_seeds():
    stored = [snapshots.random_machine(random.Random(seed)).to_dict() for seed in range(4)]
    # Those of the other targets have the parts that a made-up machine lacks.
    made = [
        *(projects.read(bundle.stored(name)[0]) for name in ("uv-lock", "conda")),
        projects.read(bundle.stored("dockerfile")[1]),
        *map(machines.read_environment, bundle.stored("environment")),
        *map(machines.read_host, bundle.stored("host")),
        machines.read_cmake(bundle.stored("cmake")[0]),
        machines.read_engines(machines.engine_seeds()[0]),
        *map(read_paste, bundle.stored("paste")),
    ]
    stored += [snapshot._replace(taken="").to_dict() for snapshot in made]
    first, second = (json.dumps(one) for one in stored[:2])
    return [
        f"0: {first}\nnode2: {second}\n".encode(),
        *(json.dumps(one).encode() for one in stored),
        embedding.pack(stored[0]).encode(),
        (DATA / "formats/snapshot-1.json").read_bytes(),
    ]


def read_policy(data):
    with contextlib.suppress(InputError):
        judge(snapshots.machine(snapshots.consumer()), policy_file.parse(data, "."))


def policy_seeds():
    return [(DATA / "formats/policy-1.toml").read_bytes()]
