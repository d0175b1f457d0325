"""Nothing that `check` is told is dropped."""

import json

import pytest

from tests.support import snapshots, trees
from tests.support.command import judge, refused, run


def saved(path, cuda):
    snapshot = snapshots.machine(snapshots.consumer(release="2.9.1", cuda=cuda))
    return trees.write(path, json.dumps(snapshot.to_dict()))


def verdicts(found):
    return [(one["name"].rpartition("/")[2], one["verdict"]) for one in found.json["targets"]]


@pytest.mark.parametrize("ending", [pytest.param([], id="quick parser"), pytest.param(["-vv"], id="typer")])
def test_each_driver(tmp_path, ending):
    found = judge("check", "--from", saved(tmp_path / "a", "12.8"), "--driver", "470", "--driver", "580", *ending)
    assert (found.status, verdicts(found)) == (1, [("driver 470", "environment"), ("driver 580", "ok")])


@pytest.mark.linux
@pytest.mark.parametrize("flag", ["--python", "--root", "--image"])
def test_each_place(tmp_path, flag):
    words = []
    for name, cuda in (("new", "13.0"), ("old", "12.8")):
        trees.torch_metadata(trees.venv(tmp_path / name / "venv"), "2.9.1", cuda)
        archive = trees.write(tmp_path / f"{name}.tar", trees.docker_archive([trees.layer_of(tmp_path / name)]))
        words += [flag, {"--python": tmp_path / name / "venv", "--root": tmp_path / name, "--image": archive}[flag]]
    found = judge("check", *words, "--driver", "535")
    assert (found.status, [one["verdict"] for one in found.json["targets"]]) == (1, ["environment", "ok"])
    lost = judge("check", flag, tmp_path / "missing", *words[2:])
    assert (lost.status, verdicts(lost)[0]) == (3, ("missing", "unknown"))


@pytest.mark.linux
def test_each_snapshot_for_each_driver(tmp_path):
    saved(tmp_path / "nodes/a", "12.8")
    words = ["check", "--from", tmp_path / "nodes", "--from", saved(tmp_path / "b", "13.0")]
    assert verdicts(judge(*words, "--driver", "535", "--driver", "580")) == [
        ("a on driver 535", "ok"),
        ("a on driver 580", "ok"),
        ("b on driver 535", "environment"),
        ("b on driver 580", "ok"),
    ]
    assert run(*words, "--driver", "580").status == 0
    trees.write(tmp_path / "nodes/lost", '{"snapshot_version": 1, "ho')
    lost = run(*words, "--driver", "580")
    assert (lost.status, lost.out.splitlines()[-2]) == (3, "3 subjects: 1 undecided, 2 passed.")


def test_elsewhere_the_last_value_wins_and_the_other_is_named(tmp_path):
    found = judge("doctor", "--from", saved(tmp_path / "a", "12.8"), "--driver", "470", "--driver", "580")
    assert (found.status, found.err) == (0, "gpucompat: only the last --driver is used, and not 470\n")


def test_two_policies_are_refused(tmp_path):
    assert "only one policy" in refused("check", "--config", tmp_path / "a", "--config", tmp_path / "b")
