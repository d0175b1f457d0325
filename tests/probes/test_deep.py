"""--deep: real work on each GPU, and imports that are really done."""

import sys

import pytest

from tests.support import native, trees
from tests.support.command import judge, run

pytestmark = pytest.mark.linux


PAIR = "Tesla T4:7.5,Tesla T4:7.5"


@pytest.mark.gpuless
@pytest.mark.parametrize(
    ("settings", "causes"),
    [
        ({}, []),
        ({"FAULT": "launch", "BAD": 1}, ["hardware"]),
        ({"FAULT": "wrong", "BAD": 1}, ["hardware"]),
        ({"FAULT": "crash", "BAD": 0}, ["hardware"]),
        ({"FAULT": "full", "BAD": 1}, []),
        ({"FAULT": "crash", "GPUS": "Tesla T4:7.5"}, ["driver-state"]),
    ],
)
def test_deep_runs_each_card_by_itself(doctor, settings, causes):
    found = doctor("--deep", **{"GPUS": PAIR, **settings})
    assert found.causes() == causes
    assert "GPU 0: running a kernel" in found.err
    assert any("busy or full" in item["reason"] for item in found.json["undecided"]) == (
        settings.get("FAULT") == "full"
    )


@pytest.mark.gpuless
def test_deep_uses_the_curand_that_the_binary_loads(doctor, tmp_path):
    library = native.curand(tmp_path / "libcurand.so.10", 10400, "int curandCreateGenerator(void) { return 203; }")
    found = doctor("--deep", "--binary", native.program(tmp_path / "marian", library, native.runpath(tmp_path)))
    assert (found.first["id"], found.first["quote"]) == ("work-fails", "curandCreateGenerator: curand error 203")


def test_nothing_is_imported_or_run_without_deep(site, tmp_path, stand_in):
    trees.torch(site)
    trees.link(site.parents[2] / "bin/python", sys.executable)
    trees.write(site / "torch/__init__.py", f"open({str(tmp_path / 'imported')!r}, 'w')\nimport os\nos.abort()")
    tripwire = (
        f'#include <stdio.h>\n__attribute__((constructor)) static void go(void) {{ fopen("{tmp_path}/ran", "w"); }}\n'
    )
    library = native.library(tmp_path / "libcublas.so.13", tripwire)
    program = native.program(
        tmp_path / "main", library, native.runpath(tmp_path), source=tripwire + "int main(void) {}"
    )
    options = ["--python", site.parents[2], "--binary", program, "--binary", library]
    for command in ("doctor", "check", "report", "snapshot"):
        run(command, *options)
    assert not (tmp_path / "imported").exists() and not (tmp_path / "ran").exists()
    deep = judge("doctor", "--deep", *options, PYTHONPATH=site, LD_LIBRARY_PATH=stand_in)
    assert (tmp_path / "imported").exists() and not (tmp_path / "ran").exists()
    assert (deep.first["id"], deep.first["severity"]) == ("work-fails", "error")
    assert "SIGABRT" in deep.first["quote"]


@pytest.mark.gpuless
def test_the_copy_that_the_import_loads_replaces_the_predicted_one(site, tmp_path):
    trees.torch(site)
    trees.link(site.parents[2] / "bin/python", sys.executable)
    # ctypes is compiled, so it must come from the standard library of this very interpreter.
    trees.write(site.parents[2] / "pyvenv.cfg", f"home = {sys.base_prefix}/bin\nversion = 3.11.7\n")
    other = native.library(tmp_path / "other/libnccl.so.2", "void ncclCommResume(void) {}")
    trees.write(site / "torch/__init__.py", f"import ctypes\nctypes.CDLL({str(other)!r})")

    def copies(*words):
        snapshot = run("snapshot", "--python", site.parents[2], *words, PYTHONPATH=site).json
        loads = snapshot["consumers"][0]["loads"]["value"]
        return [copy["path"] for load in loads if load["name"] == "nccl" for copy in load["copies"]]

    predicted = str(site / "nvidia/nccl/lib/libnccl.so.2")
    assert copies() == [predicted]
    assert copies("--deep") == [str(other), predicted]
