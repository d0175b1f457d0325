"""Which Python environment is inspected, and how its layout is found."""

import sys

import pytest

from tests.support import trees
from tests.support.command import judge

pytestmark = pytest.mark.linux


def test_the_active_environment_is_the_default(site):
    trees.torch_metadata(site)
    assert judge("doctor", VIRTUAL_ENV=site.parents[2]).json["summary"]["torch"] == "2.14.1+cu130"
    assert judge("doctor", CONDA_PREFIX=site.parents[2]).json["summary"]["torch"] == "2.14.1+cu130"


def test_an_interpreter_behind_a_shim_is_asked(site, tmp_path):
    trees.torch_metadata(site)
    trees.write(site / "sitecustomize.py", "print('@gpucompat {noise', end='')")
    trees.write(tmp_path / "json.py", "raise SystemExit('shadowed')")
    trees.write(tmp_path / "torch.py", "raise SystemExit('shadowed')")
    shim = trees.write(tmp_path / "shim", f'#!/bin/sh\nPYTHONPATH={site} exec {sys.executable} "$@"\n', executable=True)
    assert judge("doctor", "--python", shim, cwd=tmp_path).json["summary"]["torch"] == "2.14.1+cu130"


def test_damaged_dist_info(site):
    trees.torch(site)
    for name in ("torch-2.14.1.dist-info/METADATA", "nvidia_nccl_cu13-2.30.7.dist-info/RECORD"):
        trees.write(site / name, b"\xff\0,,,\nnvidia/nccl/lib/libnccl.so.2,,x\nRequires-Dist: >>\n.so,")
    for name in ("-.dist-info", "~orch-1.dist-info", "nvidia_cublas-x.dist-info", "a\nb-1.dist-info"):
        trees.write(site / name)
    assert judge("check", "--python", site.parents[2]).status == 0
