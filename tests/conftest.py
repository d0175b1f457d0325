import os
import shutil
import sys

import pytest

from tests.support import host, native, trees

TIERS_ON_THE_HOST = ("real", "wine", "gpu", "whole_gpu")


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also build and check real environments")
    parser.addoption("--wine", action="store_true", help="also run a Windows Python under wine")
    parser.addoption("--whole-gpu", action="store_true", help="also fill a GPU's memory; use with --numprocesses 0")


def pytest_collection_modifyitems(config, items):
    has_gpu = os.path.exists("/proc/driver/nvidia/gpus") or os.path.exists("/dev/dxg")
    left_out = [tier for tier in ("real", "wine", "whole_gpu") if not config.getoption(tier)]
    items[:] = [item for item in items if not any(map(item.get_closest_marker, left_out))]
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu:
            item.add_marker(pytest.mark.skip("needs an NVIDIA GPU"))
        if item.get_closest_marker("linux") and sys.platform != "linux":
            item.add_marker(pytest.mark.skip("needs Linux"))
        if item.get_closest_marker("gpuless") and has_gpu:
            item.add_marker(pytest.mark.skip("needs a machine without an NVIDIA driver"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """Hides this machine's CUDA from a quick test. An autouse fixture would come too late for a module's fixtures."""
    with pytest.MonkeyPatch.context() as patch:
        if not any(map(item.get_closest_marker, TIERS_ON_THE_HOST)):
            patch.setenv(host.VARIABLE, host.cuda_paths())
            for name in [name for name in os.environ if name.startswith(host.CHOOSING_VARIABLES)]:
                patch.delenv(name)
        elif sbatch := shutil.which("sbatch"):
            # The cluster's tests need Slurm installed, which would make this machine a login node for all others.
            patch.setenv(host.VARIABLE, sbatch)
        yield


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return native.stand_in(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def site(tmp_path):
    """The site-packages of an empty environment in tmp_path / "env"."""
    return trees.venv(tmp_path / "env")
