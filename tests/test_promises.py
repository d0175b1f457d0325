"""The released interface, and a frozen sample of every stored format. Never edit the samples."""

import json
import re
import sys

import pytest

import gpucompat
from gpucompat.rules.catalogue import RULES
from gpucompat.sources import policy_file
from tests.support.command import REPOSITORY, judge, run

FORMATS = REPOSITORY / "tests/data/formats"


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("name", ["snapshot-1.json", "snapshot-1-windows.json"])
def test_a_snapshot_opens_whole(name):
    stored = json.loads((FORMATS / name).read_text())
    del stored["gpucompat"]
    assert contains(gpucompat.Snapshot.from_dict(stored).to_dict(), stored)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("snapshot-1.json", "wheel-overwritten"),
        ("report-1.md", "wheel-overwritten"),
        ("snapshot-1-windows.json", "driver-too-old"),
    ],
)
def test_it_replays_on_any_os(name, rule):
    assert [
        one["id"] for one in judge("doctor", "--from", FORMATS / name).json["findings"] if one["severity"] == "error"
    ] == [rule]


def test_a_policy_and_its_site_rows_open():
    policy = policy_file.load(str(FORMATS / "policy-1.toml"))
    assert policy[:7] == ("580", ("A100",), ("cuda>=12.4,<14",), ("pcie-narrow",), "warning", 5.0, False)
    assert policy.targets == (
        ("cluster", "580", ("A100", "H100"), (), ()),
        ("old", "535.104.05", ("T4",), ("torch",), ("toolkit-predates-gpu",)),
    )
    found = judge(
        "check", "--from", FORMATS / "snapshot-1.json", "--config", FORMATS / "policy-1.toml", "--gpu", "lab card 9"
    )
    assert (found.json["summary"]["gpus"], len(found.json["matrices"])) == (["Lab Card 9"], 2)


def test_rule_ids_stay():
    assert set((FORMATS / "rule-ids.txt").read_text().split()) <= RULES.keys()


def test_the_python_interface():
    assert sorted(gpucompat.__all__) == [
        "Finding",
        "InputError",
        "Result",
        "Snapshot",
        "__version__",
        "collect",
        "evaluate",
        "explain",
    ]
    snapshot = gpucompat.Snapshot.from_dict(json.loads(json.dumps(gpucompat.collect().to_dict())))
    assert gpucompat.evaluate(snapshot, driver=535, gpus="T4").summary["gpus"] == ["Tesla T4"]
    with pytest.raises(gpucompat.InputError, match="no such file"):
        gpucompat.collect(binaries=["no-such-program"])
    assert re.fullmatch(rf"gpucompat {gpucompat.__version__}\n", run("--version").out)


def test_doctor_imports_no_slow_library():
    done = run("doctor", command=[sys.executable, "-X", "importtime", "-m", "gpucompat"])
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "gpucompat.render.text" in imported
    assert not imported & {"typer", "requests", "packaging.markers", "xml.etree.ElementTree"}
