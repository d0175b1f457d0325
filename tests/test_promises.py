"""The released interface, and a frozen sample of every stored format. Never edit the samples."""

import json
import re
import shutil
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
        "diagnose",
        "evaluate",
        "explain",
        "report",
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


@pytest.mark.parametrize("name", ["update-1", "update-2"])
def test_an_installed_update_opens_whole(name, tmp_path):
    shutil.copytree(FORMATS / name, tmp_path / "gpucompat")
    shown = run("matrix", "show", "--format", "json", XDG_DATA_HOME=tmp_path).json
    for document in json.loads((FORMATS / name / "matrices.json").read_text())["files"].values():
        for table in document.keys() - {"format", "date"}:
            for row in document[table]:
                assert any(contains(other, row) for other in shown[table]), row
    found = judge("doctor", "--from", FORMATS / "snapshot-1.json", XDG_DATA_HOME=tmp_path).json
    assert found["matrices"] == ["updated tables of 2099-01-01"] and found["summary"]["torch"]


@pytest.mark.parametrize("name", ["site-1", "site-2"])
def test_a_sites_rows_stay_valid(name):
    assert run("matrix", "validate", "--matrices", FORMATS / name).status == 0


@pytest.mark.parametrize(
    ("source", "knowledge"),
    [
        ("host", ["complete", "observed", "machine"]),
        ("root", ["complete", "observed", "file-system"]),
        ("image", ["complete", "observed", "file-system"]),
        ("text", ["partial", "stated", "any-machines"]),
    ],
)
def test_a_snapshot_that_does_not_say_what_it_knows_has_its_sources_knowledge(source, knowledge):
    snapshot = gpucompat.Snapshot.from_dict({"snapshot_version": 1, "source": source})
    assert list(snapshot.to_dict()["knowledge"].values()) == knowledge
