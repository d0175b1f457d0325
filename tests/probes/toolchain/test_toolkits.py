"""Where toolkits are found, and which one is active."""

import pytest

from tests.support import trees
from tests.support.command import run

pytestmark = pytest.mark.linux


def test_wrapper_script_leads_to_its_toolkit(site, tmp_path):
    trees.write(
        tmp_path / "bin/nvcc", f'#!/bin/sh\nexec {trees.toolkit(tmp_path / "real")}/bin/nvcc "$@"\n', executable=True
    )
    toolkits = run("snapshot", "--python", site.parents[2], PATH=tmp_path / "bin").json["toolkits"]["value"]
    assert [one["root"] for one in toolkits if one.get("active")] == [str(tmp_path / "real")]


@pytest.mark.parametrize(
    ("variables", "active"),
    [
        pytest.param([], "/usr/local/cuda-12.8", id="the default link"),
        pytest.param(["CUDA_PATH=/opt/cuda-11.8"], "/opt/cuda-11.8", id="CUDA_PATH before the default"),
        pytest.param(["CUDA_PATH=/opt/cuda-11.8", "CUDA_HOME=/apps/13"], "/apps/13", id="CUDA_HOME before CUDA_PATH"),
        pytest.param(["CUDA_HOME=/apps/13", "PATH=/opt/cuda-11.8/bin"], "/opt/cuda-11.8", id="PATH before CUDA_HOME"),
        pytest.param(["PATH=/apps/13/bin:/opt/cuda-11.8/bin"], "/apps/13", id="the first on PATH"),
        pytest.param(["CUDA_HOME=/nowhere"], "/usr/local/cuda-12.8", id="a CUDA_HOME that holds no toolkit"),
    ],
)
def test_the_active_toolkit(tmp_path, variables, active):
    for folder in ("usr/local/cuda-12.8", "opt/cuda-11.8", "apps/13"):
        trees.toolkit(tmp_path / folder)
    trees.link(tmp_path / "usr/local/cuda", "cuda-12.8")
    options = [word for variable in variables for word in ("--env", variable)]
    toolkits = run("snapshot", "--root", tmp_path, *options).json["toolkits"]["value"]
    assert [one["root"] for one in toolkits if one.get("active")] == [active]
    assert {"/usr/local/cuda-12.8", "/opt/cuda-11.8"} <= {one["root"] for one in toolkits}
