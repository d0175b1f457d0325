"""Fixes that install another build of a framework, or the extension that goes with it."""

import pytest

from gpucompat.model.result import Fix
from tests.support.snapshots import (
    NOTHING,
    PIP,
    UNREADABLE,
    extension,
    fix_of,
    known,
    machine,
    result_of,
    saved,
    user,
    version,
    with_host,
    with_python,
)

INDEX = "--index-url https://download.pytorch.org/whl"
CPU = {"backend": known("cpu"), "cuda": NOTHING}
OLD_DRIVER = "535.104.05"


def torch_13(*others, release="2.9.1+cu130", **fields):
    """A torch for CUDA 13 on a driver for CUDA 12."""
    return machine(user(release=release, cuda="13.0"), *others, **{"driver": OLD_DRIVER} | fields)


def test_the_same_release_is_installed_for_an_older_cuda():
    assert fix_of("driver-too-old", torch_13()) == Fix(
        text="Install torch 2.9.1 for CUDA 12.8.",
        commands=(f"{PIP} uninstall -y torch", f"{PIP} install torch==2.9.1"),
        alternatives=("Install driver 580, which needs root and a reboot.",),
    )


def test_companions_move_along_and_the_wheels_of_other_majors_go_first():
    packages = {
        "torchvision": "0.24.1",
        "cuda-toolkit": "13.0.2",
        "nvidia-nccl-cu13": "2.28.3",
        "nvidia-nccl-cu14": "3.0.0",
        "nvidia-cudnn-cu12": "9.10.2.21",
        "nvidia-cufft-cu11": "10.9.0.58",
        "jax-cuda12-plugin": "0.10.2",
    }
    others = extension("torchvision", cuda="13.0"), user("wheels", kind="wheels", cuda="13.0")
    fix = fix_of("driver-too-old", torch_13(*others, packages=packages))
    assert fix.text == "Install torch 2.9.1 for CUDA 12.8, with torchvision."
    assert fix.commands == (
        f"{PIP} uninstall -y torch torchvision cuda-toolkit nvidia-cufft-cu11 nvidia-nccl-cu13 nvidia-nccl-cu14",
        f"{PIP} install torch==2.9.1 torchvision==0.24.1",
    )


def test_the_toolkits_wheel_stays_if_no_wheel_is_stale():
    fix = fix_of("driver-too-old", torch_13(packages={"cuda-toolkit": "12.8.1"}))
    assert fix.commands[0] == f"{PIP} uninstall -y torch"


def test_uv_switches_builds():
    assert fix_of("driver-too-old", with_python(torch_13(release="2.14.1"), installer="uv")).commands == (
        "uv pip uninstall --python /env/bin/python torch",
        f"uv pip install --python /env/bin/python torch==2.14.1 {INDEX}/cu126",
    )


def test_conda_removes_what_it_installed():
    conda_packages = {"pytorch": "2.9.1", "torchaudio": "2.9.1", "numpy": "2.0"}
    snapshot = with_python(torch_13(packages={"torchaudio": "2.9.1"}), conda="mamba", conda_packages=conda_packages)
    assert fix_of("driver-too-old", snapshot).commands == (
        "mamba remove -y -p /env pytorch torchaudio",
        f"{PIP} uninstall -y torch torchaudio",
        f"{PIP} install torch==2.9.1 torchaudio==2.9.1",
    )


def test_an_earlier_release_if_this_one_has_no_fitting_build():
    fix = fix_of("driver-too-old", torch_13(release="2.16.0"))
    assert fix.text == "Install torch 2.14.1 for CUDA 12.6. That is an earlier release, so test your code with it."
    assert fix.commands[-1] == f"{PIP} install torch==2.14.1 {INDEX}/cu126"


@pytest.mark.parametrize(("python", "release"), [("3.11.7", "2.16.0"), ("3.10.12", "2.14.1"), ("3.9.2", "2.8.0")])
def test_a_later_release_for_a_new_gpu_goes_with_this_python(python, release):
    snapshot = machine(user(release="2.5.1", cuda="12.4", targets="sm_90"), gpus=["RTX 5090"])
    fix = fix_of("gpu-arch", with_python(snapshot, version=version(python)))
    assert fix.text.endswith("That is a later release, so test your code with it.")
    assert fix.commands == (f"{PIP} uninstall -y torch", f"{PIP} install torch=={release}")


def test_the_new_build_must_fit_in_every_way():
    fix = fix_of("driver-too-old", torch_13(release="2.14.1", driver="570.86.10", gpus=["RTX 5090"]))
    assert fix.commands[-1] == f"{PIP} install torch==2.11.0 {INDEX}/cu128"


def test_the_installed_build_is_not_offered_again():
    fix = fix_of("gpu-arch", machine(user(targets="sm_90")))
    assert fix.commands[-1] == f"{PIP} install torch==2.9.1 {INDEX}/cu130"


@pytest.mark.parametrize(
    ("snapshot", "install"),
    [
        pytest.param(machine(user(release="2.9.1+cpu", **CPU)), "torch==2.9.1", id="Linux"),
        pytest.param(machine(user(release="2.9.1+cpu", **CPU), python=NOTHING), "torch==2.9.1", id="no Python"),
        pytest.param(machine(user(release="2.9.1", **CPU), os="windows"), f"torch==2.9.1 {INDEX}/cu128", id="Windows"),
        pytest.param(machine(user(release="2.9.0", **CPU)), "torch==2.16.0", id="a release without a row"),
        pytest.param(machine(user(release=UNREADABLE, **CPU)), "torch==2.16.0", id="an unknown release"),
        pytest.param(machine(user(**CPU), extension(**CPU)), "torch==2.9.1", id="an extension keeps its release"),
    ],
)
def test_a_cpu_build_is_replaced(snapshot, install):
    uninstall, installation = fix_of("cpu-only-build", snapshot).commands
    assert uninstall.endswith("python -m pip uninstall -y torch")
    assert installation.endswith(f"python -m pip install {install}")


def test_the_distribution_is_uninstalled_and_not_the_framework():
    snapshot = machine(user("tensorflow", package="tensorflow-cpu", **CPU), gpus=["Tesla V100"])
    assert fix_of("cpu-only-build", snapshot).commands == (
        f"{PIP} uninstall -y tensorflow-cpu",
        f"{PIP} install 'tensorflow[and-cuda]==2.20.0' 'nvidia-cudnn-cu12<9.11'",
    )


def test_jax_stays_and_its_plugins_go():
    packages = {"jax": "0.10.2", "jaxlib": "0.10.2", "jax-cuda13-plugin": "0.10.2", "jax-cuda13-pjrt": "0.10.2"}
    assert fix_of(
        "driver-too-old", machine(user("jax", cuda="13.0"), driver=OLD_DRIVER, packages=packages)
    ).commands == (f"{PIP} uninstall -y jax-cuda13-plugin jax-cuda13-pjrt", f"{PIP} install 'jax[cuda12]==0.10.2'")


def test_a_cpu_jax_has_nothing_to_uninstall():
    assert fix_of("cpu-only-build", machine(user("jax", **CPU))).commands == (f"{PIP} install 'jax[cuda13]==0.10.2'",)


def test_an_extension_holds_its_framework_to_its_major():
    assert fix_of("driver-too-old", torch_13(extension(cuda="13.0"))).text.startswith("Install driver 580")


def test_an_extension_in_a_saved_snapshot_holds_its_framework():
    assert fix_of("driver-too-old", saved(torch_13(extension(cuda="13.0")))).text.startswith("Install driver 580")


def test_the_extension_of_another_framework_does_not_hold_this_one():
    snapshot = torch_13(user("jax"), extension(framework="jax"))
    assert fix_of("driver-too-old", snapshot).text == "Install torch 2.9.1 for CUDA 12.8."


def test_an_extension_holds_its_framework_to_its_release():
    snapshot = machine(user(release="2.5.1", cuda="12.4", targets="sm_90"), extension(), gpus=["RTX 5090"])
    assert fix_of("gpu-arch", snapshot).commands == ()


def test_an_extension_allows_another_minor():
    snapshot = machine(user(), extension(targets="sm_60"), gpus=["6.0"])
    assert fix_of("gpu-arch", snapshot).commands[-1] == f"{PIP} install torch==2.9.1 {INDEX}/cu126"


@pytest.mark.parametrize(
    ("other", "cuda"),
    [
        pytest.param(user("jax"), "12.6", id="a working framework holds the major"),
        pytest.param(user("jax", cuda=UNREADABLE), "13.0", id="one of unknown CUDA does not"),
        pytest.param(user("app"), "13.0", id="nor does a program"),
    ],
)
def test_the_wheels_that_another_framework_needs_stay(other, cuda):
    assert fix_of("gpu-arch", machine(user(targets="sm_90"), other)).text == f"Install torch 2.9.1 for CUDA {cuda}."


@pytest.mark.parametrize(
    ("other", "fields"),
    [
        pytest.param(user("jax", cuda="13.0"), {}, id="the driver is too old for it"),
        pytest.param(user("jax", cuda="13.0"), {"driver": "580.95.05", "gpus": ["7.0"]}, id="its CUDA drops the GPU"),
    ],
)
def test_a_framework_that_can_not_run_either_must_move_too(other, fields):
    first = result_of(torch_13(other, **fields)).findings[0]
    assert first.fix.text == "Install torch 2.9.1 for CUDA 12.8. jax must move to that CUDA too."


@pytest.mark.parametrize("host", [{"machine": known("aarch64")}, {"variant": known("jetson")}], ids=["Arm", "Jetson"])
def test_no_build_is_offered_for_a_platform_that_the_tables_do_not_list(host):
    assert fix_of("gpu-arch", with_host(machine(user(targets="sm_90")), **host)).commands == ()


def test_a_framework_without_code_for_the_gpu_does_not_hold_the_major():
    snapshot = machine(user(targets="sm_90"), user("jax", targets="sm_90"))
    assert (
        result_of(snapshot).findings[0].fix.text == "Install torch 2.9.1 for CUDA 13.0. jax must move to that CUDA too."
    )


def test_a_framework_that_runs_on_one_of_the_gpus_holds_the_major():
    snapshot = machine(user(targets="sm_70"), user("jax", targets="sm_90"), gpus=["8.0", "9.0"])
    assert result_of(snapshot).findings[0].fix.text == "Install torch 2.9.1 for CUDA 12.6."


def mismatched(name="torchvision", **torch):
    return machine(user(**torch), extension(name, requires={"torch": "==2.0.1"}))


def test_the_companion_that_goes_with_torch_is_installed():
    assert fix_of("extension-mismatch", mismatched()) == Fix(
        text="Install the torchvision that goes with torch 2.9.1+cu128.",
        commands=(f"{PIP} uninstall -y torchvision", f"{PIP} install torch==2.9.1 torchvision==0.24.1"),
    )


@pytest.mark.parametrize(
    ("snapshot", "wanted"),
    [
        pytest.param(mismatched("torchaudio"), "torch==2.9.1 torchaudio==2.9.1", id="torchaudio"),
        pytest.param(mismatched(cuda="12.6.3"), f"torch==2.9.1 torchvision==0.24.1 {INDEX}/cu126", id="its own index"),
        pytest.param(mismatched(release="2.9.0+cu128"), "torch==2.9.0 'torchvision==0.24.*'", id="another patch"),
    ],
)
def test_which_companion_is_asked_for(snapshot, wanted):
    assert fix_of("extension-mismatch", snapshot).commands[-1] == f"{PIP} install {wanted}"


@pytest.mark.parametrize(
    "snapshot",
    [
        pytest.param(mismatched(release="2.9.0a0+git1"), id="a pre-release"),
        pytest.param(mismatched(release="9.9.9"), id="no row"),
        pytest.param(mismatched(release="1.10.2", cuda="11.3"), id="a row that can't be installed"),
        pytest.param(mismatched(cuda=UNREADABLE), id="unknown CUDA"),
        pytest.param(with_python(mismatched(), conda_packages={"pytorch": "2.9.1"}), id="conda's torch"),
        pytest.param(with_host(mismatched(), machine=known("aarch64")), id="Arm"),
    ],
)
def test_where_no_companion_is_installed(snapshot):
    assert fix_of("extension-mismatch", snapshot).commands == ()
