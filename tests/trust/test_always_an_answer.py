"""Dead mounts, signals and long search paths."""

import os
import signal
import subprocess
import time

import pytest

from tests.support import samples, trees
from tests.support.command import COMMAND, environment, heed_signals, judge, processes_with, refused

pytestmark = pytest.mark.linux

# A FUSE mount whose server never answers blocks every call, as a dead NFS server does.
DEAD = 'exec 9<>/dev/fuse && mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 x "$0" && "$@" 9<&-'


@pytest.fixture
def dead(tmp_path):
    """The folder, and a command for which it is a dead mount."""
    folder = tmp_path / "dead"
    folder.mkdir()
    wrapper = ["/usr/bin/unshare", "--mount", "/bin/sh", "-c", DEAD, folder]
    if not os.path.exists(wrapper[0]) or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount FUSE")
    return folder, [*wrapper, "timeout", "--signal", "KILL", "30", *COMMAND]


@pytest.mark.parametrize("variable", ["CUDA_HOME", "PATH", "LD_LIBRARY_PATH", "XDG_DATA_HOME"])
def test_a_dead_mount_is_named_and_the_rest_is_judged(dead, site, variable):
    folder, command = dead
    trees.torch(site)
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    words, variables = ["--env", f"{variable}={folder}/lib"], {}
    if variable == "XDG_DATA_HOME":
        words, variables = [], {variable: folder}
    found = judge("doctor", "--python", site.parents[2], "--timeout", "0.5", *words, command=command, **variables)
    assert found.causes() == ["cuda-mixed"]
    assert str(folder) in found.out and "gave no answer in 0.5 s" in found.out


@pytest.mark.parametrize("flag", ["--from", "--image", "--python"])
def test_a_subject_on_a_dead_mount_is_refused(dead, flag):
    folder, command = dead
    assert "gave no answer" in refused("check", flag, folder / "subject", "--timeout", "0.5", command=command)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("name", ["SIGQUIT", "SIGKILL"])
def test_no_signal_leaves_a_child_behind(tmp_path, name):
    started = tmp_path / "started"
    trees.write(tmp_path / "cuda/bin/nvcc", f"#!/bin/sh\ntouch {started}\nexec sleep 25\n", executable=True)
    variables = environment(PATH=f"{tmp_path}/cuda/bin:/usr/bin:/bin", MARKER=tmp_path)
    with subprocess.Popen([*COMMAND, "doctor"], env=variables, preexec_fn=heed_signals) as doctor:
        wait_until(started.exists)
        doctor.send_signal(getattr(signal, name))
    wait_until(lambda: not processes_with(f"MARKER={tmp_path}"))


@pytest.mark.parametrize("variable", ["PYTHONPATH", "LD_LIBRARY_PATH"])
def test_time_is_linear_in_path_entries(site, tmp_path, variable):
    trees.torch(site)

    def seconds(count):
        for number in range(count):
            (tmp_path / str(number)).mkdir(exist_ok=True)
        before = os.times()
        setting = f"{variable}={':'.join(map(str, range(count)))}"
        assert judge("check", "--python", site.parents[2], "--env", setting, cwd=tmp_path).status == 0
        return os.times().children_user - before.children_user

    # Growth with the square would make this about 60.
    assert seconds(4000) < 12 * seconds(500)


def test_time_is_linear_in_packages_that_hold_only_a_library(site):
    trees.torch(site)
    library = samples.elf()

    def seconds(numbers):
        for number in numbers:
            trees.record(site, f"p{number}", "1.0", trees.write(site / f"p{number}/libp.so", library))
        before = os.times()
        assert judge("check", "--python", site.parents[2]).status == 0
        return os.times().children_user - before.children_user

    few = seconds(range(300))
    # The start is most of the first run, so linear growth makes this about 3, and growth with the square 12.
    assert seconds(range(300, 3000)) < 7 * few
