"""Pasted text, saved snapshots and policies."""

import contextlib
import io
import json
import random

from gpucompat.engine.compare import compare
from gpucompat.formats import embedding
from gpucompat.model.errors import InputError
from gpucompat.render.redact import redact
from gpucompat.sources import policy_file, saved
from gpucompat.sources.paste import assemble, excerpt
from tests.support import snapshots
from tests.support.fuzz import bundle
from tests.support.fuzz.bundle import DATA
from tests.support.fuzz.judging import judge, judge_new
from tests.support.snapshots import MATRICES


def read_paste(data):
    with contextlib.suppress(InputError):
        snapshot = assemble.snapshot_of(excerpt.read(io.BytesIO(data), "fuzz"), MATRICES)
        judge_new(snapshot)
        judge_new(redact(snapshot))


def paste_seeds():
    return [path.read_bytes() for path in sorted((DATA / "pastes").iterdir())] + bundle.stored("paste")


def read_snapshot(data):
    with contextlib.suppress(InputError):
        snapshot = saved.parse(data)
        judge(snapshot)
        compare([("a", snapshot), ("b", redact(snapshot))])


def snapshot_seeds():
    stored = [snapshots.random_machine(random.Random(seed)).to_dict() for seed in range(4)]
    return [
        *(json.dumps(one).encode() for one in stored),
        embedding.pack(stored[0]).encode(),
        (DATA / "formats/snapshot-1.json").read_bytes(),
    ]


def read_policy(data):
    with contextlib.suppress(InputError):
        judge(snapshots.machine(snapshots.consumer()), policy_file.parse(data, "."))


def policy_seeds():
    return [(DATA / "formats/policy-1.toml").read_bytes()]
