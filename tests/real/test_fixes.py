"""Each kind of fix, run as it is printed, mends a fault that a real program shows."""

import json
import re
import shlex

import pytest

from tests.real import fix_scenes, store
from tests.support.command import COMMAND, judge

pytestmark = pytest.mark.real
ACTION = re.compile(r"(?:uv pip|pip|micromamba) [a-z]+|^(?:export|unset) \w+")


def mend(scene, folder):
    """Runs the printed commands, then the program and `doctor` in the same shell. Returns what each command does."""
    assert scene.run_program().returncode != 0, "the scene is not broken"
    found = judge("doctor", *scene.options, **scene.variables)
    assert (found.status, found.causes()) == (1, [scene.cause])

    commands = found.first["fix"]["commands"]
    assert not any("--index-url" in command for command in commands), "a scene may need only the default index"
    doctor = [*COMMAND, "doctor", *scene.options, "--format", "json", "--output", folder / "after.json"]
    mended = scene.run_program([*commands, shlex.join(map(str, doctor)) + " || true"])
    assert mended.returncode == 0, f"{commands}\n{mended.stdout[-1500:]}\n{mended.stderr[-1500:]}"

    # What a fix leaves behind, such as the wheels of the build that it replaced, would show as a warning.
    findings = json.loads((folder / "after.json").read_text())["findings"]
    assert [one["message"] for one in findings if one["severity"] != "note"] == []
    return [ACTION.search(command)[0] for command in commands]


def case(make, *expected, marks=()):
    return pytest.param(make, list(expected), id=make.__name__, marks=marks)


def installed(folder):
    listed = store.uv("pip", "list", "--python", folder / "env/bin/python", "--format", "json")
    return {package["name"]: package["version"] for package in json.loads(listed)}


@pytest.mark.parametrize(
    ("make", "actions"),
    [
        case(fix_scenes.cpu_onnxruntime_over_the_gpu_one, "pip uninstall", "pip install"),
        case(fix_scenes.plugin_of_another_jax, "pip install"),
        case(fix_scenes.uv_nccl_overwritten, "uv pip uninstall", "uv pip install"),
        case(fix_scenes.uv_onnxruntime_without_cudnn, "uv pip install"),
        case(fix_scenes.conda_cupy_without_curand, "micromamba install"),
        case(fix_scenes.conda_cxx_runtime_too_old, "micromamba update"),
    ],
)
def test_packages_are_mended_by_the_environments_own_installer(make, actions, folder):
    assert mend(make(folder), folder) == actions


@pytest.mark.parametrize(
    ("make", "actions"),
    [
        case(fix_scenes.gpu_hidden_by_a_variable, "unset CUDA_VISIBLE_DEVICES"),
        case(fix_scenes.stub_preloaded, "unset LD_PRELOAD"),
        case(fix_scenes.stub_ahead_of_a_folder_that_needs_quotes, "export LD_LIBRARY_PATH"),
        case(fix_scenes.toolkit_off_the_library_path, "export LD_LIBRARY_PATH"),
        case(fix_scenes.compiler_in_nvccs_flags, "export NVCC_PREPEND_FLAGS"),
        case(fix_scenes.cuda_home_of_another_major, "export CUDA_HOME"),
    ],
)
def test_variables_are_mended_in_bash(make, actions, folder):
    assert mend(make(folder), folder) == actions


@pytest.mark.parametrize(
    ("make", "actions"),
    [
        case(fix_scenes.torchaudio_for_another_torch, "pip uninstall", "pip install"),
        case(fix_scenes.uv_torchvision_for_another_torch, "uv pip uninstall", "uv pip install"),
    ],
)
def test_a_companion_moves_and_its_framework_stays(make, actions, folder):
    scene = make(folder)
    before = installed(folder)
    assert mend(scene, folder) == actions
    moved = {name for name, _ in before.items() ^ installed(folder).items()}
    assert moved in ({"torchaudio"}, {"torchvision"})


@pytest.mark.gpuless
@pytest.mark.parametrize(
    ("make", "actions"),
    [
        case(fix_scenes.cupy_too_new_for_the_driver, "pip uninstall", "pip install"),
        case(fix_scenes.uv_jax_too_new_for_the_driver, "uv pip uninstall", "uv pip install"),
    ],
)
def test_a_build_for_an_older_driver_replaces_the_one_for_cuda_13(make, actions, folder):
    scene = make(folder)
    assert "CUDA error 35" in scene.run_program().stderr
    for_cuda_13 = {name for name in installed(folder) if re.search(r"cuda13|-cu13$|^nvidia-cublas$", name)}
    assert mend(scene, folder) == actions
    assert for_cuda_13 and not for_cuda_13 & installed(folder).keys()


def test_a_torch_for_a_newer_gpu_brings_its_companion_and_leaves_no_old_wheels(folder):
    assert mend(fix_scenes.uv_torch_too_old_for_the_gpu(folder), folder) == ["uv pip uninstall", "uv pip install"]
    assert [name for name in installed(folder) if name.endswith("-cu12")] == []


def test_condas_cpu_build_gives_way_to_the_wheel_for_cuda(folder):
    scene = fix_scenes.conda_cpu_onnxruntime(folder)
    assert mend(scene, folder) == ["micromamba remove", "pip uninstall", "pip install"]
    assert list(folder.glob("env/conda-meta/onnxruntime-*")) == []
