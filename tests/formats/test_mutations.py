"""Seeded mutations of valid inputs: no parser raises anything but its own error."""

import random
import time

import pytest

import gpucompat
from gpucompat.model.symptom import Symptom
from gpucompat.render.redact import redact
from tests.support.fuzz import TARGETS, mutation

# These take a few milliseconds for an input, or less.
QUICK = ("elf", "pe", "fatbin", "ld-cache", "manifest", "policy", "snapshot")


@pytest.mark.parametrize("name", TARGETS)
def test_mutations_are_survived(name):
    target, rng = TARGETS[name], random.Random(name)
    seeds = target.seeds()
    assert seeds
    # Words from the source would give other inputs after each change to it, so that a test failed out of the blue.
    mutator = mutation.Mutator(rng, [], seeds)
    for seed in seeds:
        target.read(seed)
    for _ in range(300 if name in QUICK else 40):
        target.read(
            mutator.mutated(rng.choice(seeds)) if target.is_text else mutator.with_other_bytes(rng.choice(seeds))
        )


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1.",
        " ",
        "cuda ",
        "> ",
        "| 0 ",
        "GPU 0: ",
        "gcc (",
        "undefined symbol: _Z1",
        "a@",
        "://",
        "x, ",
        "\\n",
        "\n",
        "torch==",
    ],
)
def test_no_pattern_is_worse_than_linear(unit):
    """At this size a quadratic pattern takes minutes."""
    started = time.process_time()
    gpucompat.explain("CUDA error " + unit * (120_000 // len(unit)))
    redact(gpucompat.Snapshot(symptoms=(Symptom("x", unit * (60_000 // len(unit))),)))
    assert time.process_time() - started < 20
