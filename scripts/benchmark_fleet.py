"""The benchmark of a fleet: `check` on 1,000 different snapshots, and on 10,000, for four targets."""

import copy
import importlib
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import cost

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
store, stacks = (importlib.import_module(f"tests.real.{name}") for name in ("store", "stacks"))

NODES = 1000
# torch 2.14 is built for CUDA 13, so it fails on the first three, and another build is planned for it.
# The first is also too old for vLLM's torch.
POLICY = """\
[targets.old]
driver = "470"
gpu = "T4"
[targets.today]
driver = "535"
gpu = "A100"
[targets.workstations]
driver = "570"
gpu = "RTX 4090"
[targets.next]
driver = "580"
gpu = ["A100", "H100"]
"""
# A driver, the CUDA that it reports, and the GPUs of a node.
MACHINES = (
    ("535.216.03", 12020, ["Tesla T4:7.5"] * 2),
    ("550.127.08", 12040, ["NVIDIA A100-SXM4-80GB:8.0"] * 4),
    ("570.133.20", 12080, ["NVIDIA L40S:8.9"] * 4),
    ("580.95.05", 13000, ["NVIDIA H100 80GB HBM3:9.0"] * 8),
)


def _real_snapshots(ours: Path, variables: dict[str, object]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each environment on each machine, with the environment's folder."""
    for prefix in (store.environment("torch-2.14"), stacks.shared("vllm-0.16")):
        for driver, cuda, gpus in MACHINES:
            stand_in = {"STAND_IN_DRIVER": driver, "STAND_IN_CUDA": cuda, "STAND_IN_GPUS": ",".join(gpus)}
            environ = {key: str(value) for key, value in {"PATH": "/usr/bin:/bin", **variables, **stand_in}.items()}
            taken = subprocess.run([ours, "snapshot", "--python", prefix], env=environ, capture_output=True, check=True)
            yield str(prefix), json.loads(taken.stdout)


def _varied(real: dict[str, Any], prefix: str, number: int, rng: random.Random) -> str:
    """No two nodes have the same name, driver, paths, packages or GPU code."""
    snapshot = copy.deepcopy(real)
    snapshot["host"]["name"] = f"node{number:05}"
    version = snapshot["driver"]["version"]
    version["value"] = f"{version['value'].partition('.')[0]}.{rng.randrange(66, 250)}.{rng.randrange(1, 20):02}"
    for gpu in snapshot["gpus"]["value"]:
        gpu["uuid"] = gpu["uuid"][:-12] + rng.randbytes(6).hex()
    packages = snapshot["python"]["value"]["packages"]["value"]
    packages |= {f"package{rng.randrange(5000)}": f"{rng.randrange(9)}.{rng.randrange(40)}" for _ in range(30)}
    for consumer in snapshot["consumers"]:
        for group in consumer.get("code", {}).get("value", [])[:1]:
            group["containers"] = group.get("containers", 1) + number
    torch = packages["torch"].partition("+")[0]
    patched = f"{torch.rpartition('.')[0]}.{rng.randrange(2)}"
    return json.dumps(snapshot).replace(prefix, f"/home/user{number}/env").replace(torch, patched)


def write_nodes(path: Path, real: list[tuple[str, dict[str, Any]]], count: int) -> Path:
    rng = random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            prefix, snapshot = rng.choice(real)
            file.write(_varied(snapshot, prefix, number, rng) + "\n")
    return path


def fleet(scratch: Path, ours: Path, variables: dict[str, object]) -> None:
    real, policy = list(_real_snapshots(ours, variables)), scratch / "fleet.toml"
    policy.write_text(POLICY)
    print("| Snapshots, for 4 targets | Format | Seconds | Peak MB |\n|---|---|---|---|")
    for count, forms in ((NODES, ("text", "json")), (10 * NODES, ("text",))):
        nodes = write_nodes(scratch / "nodes.jsonl", real, count)
        size = f"{count:,} ({nodes.stat().st_size / 1e6:.0f} MB)"
        for form in forms:
            found = cost([ours, "check", "--from", nodes, "--config", policy, "--format", form])
            assert found.status == 1
            print(f"| {size} | {form} | {found.seconds:.1f} | {found.megabytes:.0f} |", flush=True)
        nodes.unlink()
