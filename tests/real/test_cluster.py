"""The recipes of docs/clusters.md, on a real Slurm and ClusterShell. Only their numbers of nodes are changed."""

import contextlib
import json
import os
import re
import shutil

import pytest

from tests.real import store
from tests.real.cluster import Node, running
from tests.support import trees
from tests.support.command import REPOSITORY, processes_with

pytestmark = [pytest.mark.real, pytest.mark.gpuless]
HEALTHY = [Node("gpu01"), Node("gpu02")]
OLD_DRIVER = Node("gpu03", {"DRIVER": "535.104.05", "CUDA": 12020})
DOWN = Node("gpu04", is_up=False)
# Each with the cause that its log must give.
BROKEN = [
    (Node("dead", {"CUINIT": 999}), "driver-state"),
    (Node("worn", {"FAULT": "ecc", "BAD": 5}), "hardware"),
    (Node("bare", None), "gpu-not-visible|driver-missing"),
]


def recipe(heading, index=0):
    page = (REPOSITORY / "docs/clusters.md").read_text()
    _, section = re.split(rf"(?m)^#+ {heading}\n", page)
    block = re.findall(r"(?ms)^```\w+\n(.*?)^```", section)[index]
    return block.replace("--nodes=32", "--nodes=3").replace("gpu[01-32]", "gpu[01-03]")


@contextlib.contextmanager
def started(nodes, *settings):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    folder = store.scratch()
    try:
        with running(folder, nodes, *settings) as cluster:
            yield cluster
        assert processes_with(f"HOME={cluster.home}") == []
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cluster():
    with started([*HEALTHY, OLD_DRIVER, DOWN]) as cluster:
        trees.link(cluster.home / "env", store.environment("torch-2.14"))
        yield cluster


def assert_the_old_driver_stands_out(cluster, source="all.jsonl"):
    diff, check = recipe("Compare and judge them").replace("all.jsonl", source).splitlines()
    compared = cluster.run(diff)
    assert (compared.returncode, compared.stderr) == (1, "")
    assert re.match(r"2 of 3 are alike: \S*gpu0[12]\S*, \S*gpu0[12]", compared.stdout), compared.stdout
    assert re.search(r"Odd one out: \S*gpu03\S*\n.*580.95.05 -> 535.104.05", compared.stdout)

    assert cluster.run(check).returncode == 1
    targets = json.loads(cluster.run(f"{check} --format json").stdout)["targets"]
    verdicts = {re.search(r"gpu0\d", target["name"])[0]: target["verdict"] for target in targets}
    assert verdicts == {"gpu01": "ok", "gpu02": "ok", "gpu03": "environment"}


def test_srun_into_one_file(cluster):
    cluster.output(recipe("Slurm"))
    assert len((cluster.home / "all.jsonl").read_text().splitlines()) > 30, "srun no longer cuts long lines"
    assert_the_old_driver_stands_out(cluster)


def test_srun_into_a_folder(cluster):
    # Module systems and wrappers write to standard error. So does Python with this variable.
    cluster.output(recipe("Slurm", 1), PYTHONWARNINGS="no-such-action")
    assert "no-such-action" in (cluster.home / "errors.txt").read_text()
    assert_the_old_driver_stands_out(cluster, "snapshots")


@pytest.mark.parametrize("flags", ["", "-N", "-L", "-b", "-bL"])
def test_clush(cluster, flags):
    cluster.output(recipe("ClusterShell").replace("clush", f"clush {flags}"))
    assert max(map(len, (cluster.home / "all.jsonl").read_text().splitlines())) > 16 << 10
    assert_the_old_driver_stands_out(cluster)


@pytest.mark.parametrize("flags", ["-b", "-bL"])
def test_nodes_that_clush_folds_keep_their_names(cluster, flags):
    """Snapshots are the same to the byte only if they are redacted and taken in the same second."""
    saved = f"{cluster.home}/$(hostname).json"
    cluster.output(f"clush -w gpu01,gpu03 'gpucompat snapshot --redact -o {saved}'; cp gpu01.json gpu02.json")
    cluster.output(f"clush {flags} -w 'gpu[01-03]' 'cat {saved}' > folded")
    compared = cluster.run("gpucompat diff folded")
    assert (compared.returncode, compared.stdout.splitlines()[0], compared.stderr) == (1, "gpu[01-02] -> gpu03", "")


def test_clush_with_a_node_that_is_down(cluster):
    command = recipe("ClusterShell").replace("01-03", "01-04")
    assert "gpu04" in cluster.run(command).stderr
    assert_the_old_driver_stands_out(cluster)
    assert cluster.run(command.replace("clush", "clush -S")).returncode != 0


def test_a_nodes_error_among_the_snapshots_is_never_a_pass(cluster):
    cluster.output("clush -w 'gpu[01-02,04]' gpucompat snapshot --python ~/env > mixed 2>&1")
    for command in ("diff", "check --from"):
        assert cluster.run(f"gpucompat {command} mixed").returncode == 3


@pytest.mark.parametrize(("nodes", "trains"), [("gpu01,gpu02", True), ("gpu01,gpu03", False)])
def test_a_job_stops_before_it_fails(cluster, nodes, trains):
    trees.write(cluster.home / "job.sh", recipe("Stop a job before it fails"))
    trees.write(cluster.home / "train.py", "print('trained')")
    done = cluster.run(f"sbatch --wait --nodelist={nodes} --output=job.out job.sh")
    output = (cluster.home / "job.out").read_text()
    assert (done.returncode == 0, "trained" in output, "driver-too-old" not in output) == (trains,) * 3, output


def findings(cluster, command, **variables):
    done = cluster.run(f"{command} --python ~/env --format json", **variables)
    return {one["id"]: one for one in json.loads(done.stdout)["findings"] if one["severity"] != "note"}


def test_the_advice_on_a_login_node_leads_to_a_gpu(cluster):
    advice = findings(cluster, "gpucompat doctor")["gpu-not-allocated"]["fix"]["text"]
    command = re.search(r"`srun (.*?)`", advice)[1]
    assert findings(cluster, f"srun -w gpu01 {command}") == {}


@pytest.mark.parametrize(("request_", "visible"), [("--gres=gpu:2", "0,1"), ("", "unset")])
def test_slurm_replaces_the_users_list_of_gpus(cluster, request_, visible):
    srun = f"CUDA_VISIBLE_DEVICES=9 srun -w gpu01 {request_}"
    assert cluster.output(f"{srun} sh -c 'echo ${{CUDA_VISIBLE_DEVICES-unset}}'").strip() == visible
    assert findings(cluster, f"{srun} gpucompat doctor") == {}


def test_a_job_that_is_kept_from_the_gpus_is_told_to_ask(cluster):
    """With ConstrainDevices the driver shows such a job no GPU. Here the stand-in is told to."""
    (finding,) = findings(cluster, "srun -w gpu01 gpucompat doctor", STAND_IN_GPUS="").values()
    assert (finding["id"], finding["severity"]) == ("gpu-not-allocated", "error")
    assert "--gres=gpu:1" in finding["fix"]["text"]
    assert "gpu:8" in cluster.output(re.search(r"`(sinfo .*?)`", finding["fix"]["text"])[1])


def test_a_job_that_overwrites_slurms_list_is_not_told_to_unset_it(cluster):
    command = "srun -w gpu01 --gres=gpu:1 env CUDA_VISIBLE_DEVICES=9 gpucompat doctor"
    fix = findings(cluster, command)["gpu-hidden"]["fix"]
    assert "Slurm" in fix["text"] and fix["commands"] == []


def test_propagate_none_lifts_the_login_nodes_limit_on_locked_memory(cluster):
    """That is the advice of memlock-low."""
    submit = "ulimit -S -l 32; sbatch --quiet --wait -w gpu01 --output=limit {} --wrap 'srun sh -c \"ulimit -l\"'"
    assert cluster.output(submit.format("") + "; cat limit") == "32\n"
    assert cluster.output(submit.format("--propagate=NONE") + "; cat limit") != "32\n"


def assert_only_the_broken_are_drained(cluster):
    for node, cause in BROKEN:
        cluster.wait_for(f"sinfo --noheader --nodes={node.name} --format=%T | grep drain")
        assert re.search(rf"error: ({cause})", cluster.output(f"ssh {node.name} cat /var/log/gpucompat.log"))
    for request in ("", "--gres=gpu:1", "--gres=gpu:8"):
        assert cluster.output(f"srun -w gpu01 {request} hostname") == "gpu01\n"
    cluster.wait_for("ssh gpu01 grep A100 /var/log/gpucompat.log")
    assert "drain" not in cluster.output("sinfo --noheader --nodes=gpu01 --format=%T")


def test_the_prologue_drains_a_broken_node(folder):
    script = trees.write(folder / "prologue", recipe("Drain a broken node before a job"), executable=True)
    with started([HEALTHY[0], *(node for node, _ in BROKEN)], f"Prolog={script}") as cluster:
        for node, _ in BROKEN:
            cluster.output(f"sbatch -w {node.name} --gres=gpu:1 --wrap 'touch ran'")
        assert_only_the_broken_are_drained(cluster)
        assert not (cluster.home / "ran").exists()


def test_the_health_check_drains_a_broken_node(folder):
    script = trees.write(folder / "health", recipe("Drain a broken node at intervals"), executable=True)
    settings = [f"HealthCheckProgram={script}", "HealthCheckInterval=600"]
    # slurmd also runs it once as it starts.
    with started([HEALTHY[0], *(node for node, _ in BROKEN)], *settings) as cluster:
        assert_only_the_broken_are_drained(cluster)
