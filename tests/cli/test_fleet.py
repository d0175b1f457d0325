"""`check` with many subjects: which ones the options name, and what each format makes of them."""

import json
import re
import tracemalloc
from xml.etree import ElementTree

import jsonschema
import pytest

from gpucompat.cli import main
from gpucompat.engine.evaluate import evaluate, evaluate_each
from gpucompat.model.policy import NamedTarget, Policy
from gpucompat.render import data
from tests.support import snapshots, trees
from tests.support.command import SCHEMA, Run

TWO_DRIVERS = ("--driver", "535", "--driver", "580")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main.run(["check", *map(str, words)])
        return Run(status, *capsys.readouterr())

    return run


def node(name, cuda="13.0", *consumers):
    snapshot = snapshots.machine(*consumers or [snapshots.consumer(release="2.9.1", cuda=cuda)])
    return snapshot._replace(host=snapshot.host._replace(name=name))


def nodes(path, *found):
    return trees.write(path, "".join(json.dumps(one.to_dict()) + "\n" for one in found))


def verdicts(done):
    jsonschema.validate(done.json, SCHEMA)
    return {one["subject"]: one["verdict"] for one in done.json["targets"]}


def row(done, label):
    return next(line for line in done.out.splitlines() if line.startswith(f"{label}  ")).split()[len(label.split()) :]


def flat(text):
    return " ".join(text.split())


@pytest.fixture
def kinds(tmp_path):
    """One subject of each kind. Those that are built for CUDA 13 fail on driver 535."""
    trees.torch_metadata(trees.venv(tmp_path / "new"), "2.9.1", "13.0")
    trees.torch_metadata(trees.venv(tmp_path / "old"), "2.9.1", "12.8")
    trees.torch_metadata(trees.venv(tmp_path / "root/opt/venv"), "2.9.1", "12.8")
    trees.write(tmp_path / "app.tar", trees.docker_archive([trees.layer_of(tmp_path / "root")]))
    trees.write(tmp_path / "project/requirements.txt", "torch==2.9.1\n")
    nodes(tmp_path / "snaps/a", node("a"))


@pytest.mark.linux
@pytest.mark.usefixtures("kinds")
@pytest.mark.parametrize(
    ("words", "failing", "passing"),
    [
        (
            "--python new --python old --image app.tar --root root --project project --from snaps",
            "new snaps/a",
            "old app.tar root project",
        ),
        ("--image app.tar --root root", "", "app.tar root"),
        ("--python new --from snaps", "new snaps/a", ""),
        ("--project project --python new", "new", "project"),
        ("--project project --python 3.12 --image app.tar", "", "project app.tar"),
        ("--root root --root ./root --python /opt/venv", "", "root ./root"),
    ],
)
def test_mixed_kinds(check, words, failing, passing):
    done = check(*words.split(), "--driver", "535", "--format", "json")
    assert verdicts(done) == dict.fromkeys(failing.split(), "environment") | dict.fromkeys(passing.split(), "ok")
    assert done.status == int(bool(failing))


@pytest.mark.linux
@pytest.mark.usefixtures("kinds")
@pytest.mark.parametrize(
    "words", ["--image app.tar --python /opt/venv", "--root root --python /opt/venv", "--project project --python 3.12"]
)
def test_python_beside_one_kind_is_no_subject_of_its_own(check, words):
    done = check(*words.split(), "--driver", "535", "--format", "json")
    assert (done.status, "targets" in done.json) == (0, False)


@pytest.mark.linux
@pytest.mark.usefixtures("kinds")
@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--image app.tar --from snaps --python /opt/venv", "ambiguous: app.tar has that path too"),
        ("--root root --project project --python /opt/venv", "ambiguous: root has that path too"),
        ("--image app.tar --root root --binary /bin/x", "--binary could be meant for --image or --root"),
        ("--python new --from snaps --env A=1", "can't be used with --env"),
        ("--python new --project project --deep", "can't be used with --deep"),
        ("--image app.tar --image other.tar --deep", "--deep runs programs"),
        ("--python new --python old --env A", "NAME=VALUE"),
        ("--project project --project other --build-arg A", "NAME=VALUE"),
        ("--image - --image -", "only once"),
        ("--image - --from -", "only once"),
        ("--python new --python old -o nowhere/out", "no such folder"),
    ],
)
def test_what_is_refused(check, words, said):
    done = check(*words.split())
    assert (done.status, done.out) == (2, "") and said in done.err


@pytest.mark.linux
@pytest.mark.usefixtures("kinds")
@pytest.mark.parametrize("flag", ["--python", "--image", "--root", "--project", "--from"])
def test_a_subject_that_cannot_be_read_stops_no_other(check, flag):
    words = [flag, "./missing", "--from", "snaps", "--driver", "580"]
    done = check(*words, "--format", "json")
    assert (done.status, verdicts(done)) == (3, {"./missing": "unknown", "snaps/a": "ok"})
    assert "Undecided: ./missing: " in check(*words).out
    assert check(flag, "./missing").status == 2


def test_the_table(check, tmp_path):
    done = check("--from", nodes(tmp_path / "all", node("a"), node("b", "12.8"), node("b", "12.8")), *TWO_DRIVERS)
    assert row(done, "Subject") == ["driver", "535", "driver", "580"]
    assert row(done, "a") == ["driver-too-old", "passed"]
    assert row(done, "b") == row(done, "b (2)") == ["passed", "passed"]
    assert row(done, "Failed") == ["1", "0"]
    assert done.out.endswith("3 subjects: 1 failed, 2 passed.\ngpucompat check: failed\n")


@pytest.mark.parametrize(("count", "is_grouped"), [(40, False), (41, True)])
def test_alike_rows_are_grouped_in_a_large_fleet(check, tmp_path, count, is_grouped):
    path = nodes(tmp_path / "all", *(node(f"n{number}", "12.8") for number in range(count - 1)), node("odd"))
    done = check("--from", path, "--driver", "535")
    assert row(done, "odd") == ["failed:", "driver-too-old"]
    assert row(done, f"{count - 1} subjects" if is_grouped else "n38") == ["passed"]
    assert row(check("--from", path, "--driver", "535", "-v"), "n38") == ["passed"]


def test_many_targets_and_long_names_keep_the_table_narrow(check, tmp_path):
    targets = "".join(f'[targets.{"rack-" * number}x]\ndriver = "535"\n' for number in range(12))
    trees.write(tmp_path / "gpucompat.toml", targets)
    long_name = "node-" * 30
    table = check("--from", nodes(tmp_path / "all", node(long_name), node("b"))).out.rpartition("x: driver 535\n")[2]
    assert max(len(line) for line in table.splitlines() if line != long_name) <= 100
    assert table.count("driver-too-old") == 24 and "[12]" in table


@pytest.mark.linux
def test_like_failures_are_given_once_and_commands_only_to_their_own(check, tmp_path):
    for name in "ab":
        trees.torch_metadata(trees.venv(tmp_path / name), "2.9.1+cu130", "13.0")
    out = check("--python", "a", "--python", "b", "--driver", "535", "--driver", "570").out
    assert out.count("error: driver-too-old") == flat(out).count("uses CUDA 13.0") == 1 and "In: a and b\n" in out
    for name, fix in zip("ab", out.split("Fix: ")[1:], strict=True):
        assert fix.startswith(f"For {name}: ") and set(re.findall(r"/(\w)/bin/python", fix)) == {name}


def test_paths_and_host_names_do_not_part_like_failures_and_releases_do(check, tmp_path):
    def program(host):
        return node(host, "", snapshots.consumer(f"/home/{host}/{host}.bin", kind="binary", cuda="13.0"))

    path = nodes(tmp_path / "all", program("a"), program("b"), node("c"))
    assert re.findall("In: (.*)", check("--from", path, "--driver", "535").out) == ["a and b", "c"]
    assert "/home/b/b.bin" in check("--from", path, "--driver", "535", "-v").out


def test_json_is_the_document_of_the_same_results(check, tmp_path):
    fleet = [node("a", "12.8"), node("b"), node("c")]
    done = check("--from", nodes(tmp_path / "all", *fleet), "--driver", "535", "--format", "json")
    loaded = [type(one).from_dict(one.to_dict()) for one in fleet]
    policy = Policy(driver="535", gate=True)
    results = [evaluate(one, snapshots.MATRICES, policy)._replace(subject=one.host.name) for one in loaded]
    assert done.json == data.results(results)


def test_targets_that_share_their_work_get_what_each_gets_alone():
    targets = [
        NamedTarget(name="old", driver="470", gpus=("T4",)),
        NamedTarget(name="today", driver="535", gpus=("A100",)),
        NamedTarget(name="new", driver="570", gpus=("RTX 5090",)),
    ]
    policies = {
        one.name: Policy(gate=True).for_target(one)._replace(beside=tuple(t for t in targets if t is not one))
        for one in targets
    }
    together = evaluate_each(node("a"), snapshots.MATRICES, policies)
    assert together == [evaluate(node("a"), snapshots.MATRICES, policy, name) for name, policy in policies.items()]


def test_every_format_has_each_pair_and_keeps_names_as_text(check, tmp_path):
    path = nodes(tmp_path / "all", node("<b>|`@x\x1b\n::error::"), node("b", "12.8"))
    path.write_text(path.read_text() + '{"snapshot_version": 1, "ho\n')
    words = ["--from", path, *TWO_DRIVERS, "--format"]
    suites = ElementTree.fromstring(check(*words, "junit").out)
    assert [suite.get("failures") + suite.get("errors") for suite in suites] == ["10", "00", "00", "00", "01", "01"]
    commands = [line.split()[0] for line in check(*words, "github").out.splitlines()]
    assert (commands.count("::error"), commands.count("::notice"), len(commands)) == (3, 6, 9)
    markdown = check(*words, "markdown").out
    table = markdown.split("\n\n")[2].splitlines()
    assert [line.count("|") for line in table] == [4] * 6 and table[2].endswith("**failed: driver-too-old** | passed |")
    assert "<b>" not in markdown and "\x1b" not in markdown + check(*words, "text").out


def test_no_snapshot_is_kept(check, tmp_path):
    def peak(count):
        packages = {f"package{number}": "1.0" for number in range(2000)}
        large = snapshots.machine(snapshots.consumer(release="2.9.1", cuda="12.8"), packages=packages)
        path = nodes(tmp_path / "all", *[large] * count)
        tracemalloc.start()
        try:
            assert check("--from", path, "--driver", "535", "--format", "json", "-o", "out").status == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Each of these snapshots takes 300 KB.
    few = min(peak(3), peak(3))
    assert peak(23) - few < 1_000_000
