"""The host compiler that nvcc will call, and programs that answer badly when asked for their version."""

import time

import pytest

from tests.support import trees
from tests.support.command import judge, refused

pytestmark = pytest.mark.linux


@pytest.fixture
def doctor(site, tmp_path):
    trees.toolkit(tmp_path / "cuda")
    for major in (12, 15, 16):
        trees.compiler(tmp_path / f"gcc{major}/gcc", f"{major}.1.0")

    def call(*words, path="gcc15", **variables):
        variables = {name: value.format(tmp_path) for name, value in variables.items()}
        return judge(
            "doctor", "--python", site.parents[2], *words, PATH=f"{tmp_path}/cuda/bin:{tmp_path}/{path}", **variables
        )

    return call


@pytest.mark.parametrize(
    ("path", "variables", "gcc", "errors"),
    [
        ("gcc15", {}, "15.1.0", 0),
        ("gcc16", {}, "16.1.0", 1),
        ("gcc16", {"NVCC_CCBIN": "{}/gcc12"}, "12.1.0", 0),
        ("gcc15", {"NVCC_CCBIN": "{}/gcc12/gcc", "NVCC_PREPEND_FLAGS": "-O2 -ccbin {}/gcc16/gcc"}, "16.1.0", 1),
        (
            "gcc15",
            {"NVCC_PREPEND_FLAGS": "-ccbin={}/gcc16", "NVCC_APPEND_FLAGS": "--compiler-bindir {}/gcc12"},
            "12.1.0",
            0,
        ),
        ("gcc16", {"NVCC_APPEND_FLAGS": "-allow-unsupported-compiler"}, "16.1.0", 0),
        ("gcc15", {"CUDAHOSTCXX": "{}/gcc16/gcc"}, "15.1.0", 0),
    ],
)
def test_the_compiler_that_nvcc_will_call(doctor, path, variables, gcc, errors):
    found = doctor(path=path, **variables)
    assert (found.json["summary"]["gcc"], found.causes()) == (gcc, ["host-compiler"] * errors)


def test_compilers_of_builds_count_with_build(doctor):
    assert doctor(CC="ccache {}/gcc16/gcc").causes("warning")[-1] == "host-compiler"
    assert doctor("--build", CC="ccache {}/gcc16/gcc").causes() == ["host-compiler"]


def test_gcc_beside_nvcc_wins(doctor, tmp_path):
    trees.compiler(tmp_path / "cuda/bin/gcc", "13.1.0")
    assert doctor(path="gcc16").json["summary"]["gcc"] == "13.1.0"


def test_the_header_outranks_the_table(doctor, tmp_path):
    trees.toolkit(tmp_path / "cuda", "14.0.1", gcc_max=16)
    assert "host-compiler" not in doctor(path="gcc16").causes()
    (tmp_path / "cuda/include/crt/host_config.h").unlink()
    assert "host-compiler" in [item["id"] for item in doctor(path="gcc16").json["undecided"]]


MISBEHAVIOURS = {"hangs": "/bin/sleep 60", "floods": "exec /usr/bin/yes", "babbles": "printf '\\377\\033[2J?'"}


@pytest.mark.parametrize("how", MISBEHAVIOURS)
@pytest.mark.parametrize("program", ["cuda/bin/nvcc", "gcc15/gcc", "gcc15/python3"])
def test_misbehaving_programs(doctor, tmp_path, program, how):
    trees.write(tmp_path / program, f"#!/bin/sh\n{MISBEHAVIOURS[how]}\n", executable=True)
    started = time.monotonic()
    found = judge("doctor", "--timeout", "1", PATH=f"{tmp_path}/cuda/bin:{tmp_path}/gcc15")
    assert time.monotonic() - started < 15
    assert (found.status, found.json["summary"]["nvcc"]) == (0, "13.0")
    assert any(program in item["subject"] + item["reason"] for item in found.json["undecided"])
    if "python" in program:
        assert judge("check", "--timeout", "1", PATH=f"{tmp_path}/cuda/bin:{tmp_path}/gcc15").status == 3
        assert "did not answer" in refused("doctor", "--timeout", "1", "--python", tmp_path / program)
