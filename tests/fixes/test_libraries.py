"""Fixes that install NVIDIA's libraries, or repair their wheels."""

import pytest

from gpucompat.model.consumer import Owner
from gpucompat.model.result import Fix
from tests.support.snapshots import (
    PIP,
    UNREADABLE,
    fix_of,
    gap,
    known,
    library,
    load,
    machine,
    on_path,
    saved,
    user,
    version,
    wheel,
    with_host,
    with_python,
)

TORCH_INDEX = "https://download.pytorch.org/whl"
REINSTALL = f"{PIP} install --force-reinstall --no-deps"
OURS = wheel("nvidia-nccl-cu12", "2.27.5", 12)
NCCL = library("/env/libnccl.so", "nccl", "2.27.5", 12, OURS.name)
OVERWRITTEN = library(NCCL.path, "nccl", "2.28.3", 13, "nvidia-nccl-cu13", displaced=(OURS,))
TWINS = {"nvidia-nccl-cu12": "2.27.5", "nvidia-nccl-cu13": "2.28.3"}
CURAND_13 = library("/env/cu13/libcurand.so", "curand", "10.4.0.35", 13, "nvidia-curand")
CURAND_12 = library("/env/libcurand.so", "curand", "10.3.9.90", 12, "nvidia-curand-cu12")
CURANDS = {"nvidia-curand": "10.4.0.35", "nvidia-curand-cu12": "10.3.9.90"}


def overwritten(*loads, packages=TWINS, **fields):
    program = user("torch", load("nccl", OVERWRITTEN), *loads, **fields)
    return machine(program, libraries=(OVERWRITTEN, CURAND_12, CURAND_13), packages=packages)


def test_the_twin_goes_and_the_overwritten_wheel_is_installed_again():
    snapshot = overwritten(packages=TWINS | CURANDS, gaps=(gap(NCCL.path),))
    assert fix_of("wheel-overwritten", snapshot) == Fix(
        text="Uninstall nvidia-nccl-cu13. That deletes files of nvidia-nccl-cu12 too, so install it again.",
        commands=(f"{PIP} uninstall -y nvidia-nccl-cu13", f"{REINSTALL} nvidia-nccl-cu12==2.27.5"),
    )


def test_uv_repairs_its_own_environment():
    assert fix_of("wheel-overwritten", with_python(overwritten(), installer="uv")).commands == (
        "uv pip uninstall --python /env/bin/python nvidia-nccl-cu13",
        "uv pip install --python /env/bin/python --force-reinstall --no-deps nvidia-nccl-cu12==2.27.5",
    )


def test_with_other_leftovers_in_play_all_of_that_major_go():
    cudnns = {"nvidia-cudnn-cu12": "9.10.2.21", "nvidia-cudnn-cu13": "9.13.0.50"}
    packages = TWINS | CURANDS | cudnns | {"numpy": "2.0"}
    fix = fix_of("wheel-overwritten", overwritten(load("curand", CURAND_13, CURAND_12), packages=packages))
    assert fix.text.endswith("deletes files of nvidia-nccl-cu12 and nvidia-cudnn-cu12 too, so install them again.")
    assert fix.commands == (
        f"{PIP} uninstall -y nvidia-nccl-cu13 nvidia-curand nvidia-cudnn-cu13",
        f"{REINSTALL} nvidia-nccl-cu12==2.27.5 nvidia-cudnn-cu12==9.10.2.21",
    )


def test_a_twin_that_is_not_in_this_environment_can_not_be_uninstalled():
    assert fix_of("wheel-overwritten", overwritten(packages={})) == Fix(
        text="Uninstall nvidia-nccl-cu13 2.28.3, then reinstall nvidia-nccl-cu12 2.27.5."
    )


def leftover(*others, packages=CURANDS):
    program = user("torch", load("curand", on_path(CURAND_13, "DT_RPATH"), CURAND_12))
    return machine(program, *others, libraries=(CURAND_12, CURAND_13), packages=packages)


def test_a_leftover_wheel_of_another_major_is_uninstalled():
    wheels = user("wheels", load("curand", CURAND_13), kind="wheels", cuda="13.0", requires={"nvidia-curand": ""})
    assert fix_of("cuda-mixed", leftover(wheels)) == Fix(
        text="Uninstall nvidia-curand.", commands=(f"{PIP} uninstall -y nvidia-curand",)
    )


def test_a_leftover_in_a_saved_snapshot_is_uninstalled():
    assert fix_of("cuda-mixed", saved(leftover())).commands == ("python -m pip uninstall -y nvidia-curand",)


def test_a_leftover_that_another_framework_needs_stays():
    assert fix_of("cuda-mixed", leftover(user("jax", load("curand", CURAND_13), cuda="13.0"))).commands == ()


def test_another_environments_leftover_is_not_uninstalled():
    assert fix_of("cuda-mixed", leftover(packages={"nvidia-nccl-cu13": "2.28.3"})).commands == ()


@pytest.mark.parametrize(
    ("rule", "need"),
    [
        ("wheel-files-deleted", load("nccl", lost_from=OURS, lost_with_headers=True)),
        ("library-missing", load("nccl", lost_from=OURS)),
        ("library-damaged", load("nccl", NCCL, damage="it is cut off")),
    ],
    ids=["deleted with its headers", "deleted alone", "damaged"],
)
def test_a_broken_wheel_is_reinstalled(rule, need):
    fix = fix_of(rule, machine(user("torch", need), libraries=(NCCL,)))
    assert (fix.text, fix.commands) == ("Reinstall nvidia-nccl-cu12.", (f"{REINSTALL} nvidia-nccl-cu12==2.27.5",))


def having_lost_files_of(*wheels):
    needs = [load(name, lost_from=one) for name, one in zip(("nccl", "cublas"), wheels, strict=False)]
    return machine(user("torch", *needs))


@pytest.mark.parametrize(
    ("name", "release", "index"),
    [
        pytest.param("torch", "2.9.1+cu128", "cu128", id="the default build, from its own index"),
        pytest.param("torch", "2.9.1+cu126", "cu126", id="another build"),
        pytest.param("torch", "2.9.0+cu130", "cu130", id="another patch of the series"),
        pytest.param("torchvision", "0.24.0+cu128", "cu128", id="a companion"),
        pytest.param("torch", "2.9.1", None, id="no label"),
        pytest.param("torch", "2.9.1+cu118", None, id="a build that has no row"),
        pytest.param("torch", "2.9.1+cpu", None, id="a CPU build"),
        pytest.param("torch", "2.9.0.dev20250801+cu128", None, id="a nightly"),
        pytest.param("torchvision", "0.15.2+cu128", None, id="a companion of another series"),
        pytest.param("xformers", "2.9.1+cu128", None, id="another package"),
    ],
)
def test_a_wheel_with_a_local_label_is_reinstalled_from_its_index(name, release, index):
    snapshot = having_lost_files_of(wheel(name, release))
    ending = f"--no-deps {name}=={release}" + (f" --index-url {TORCH_INDEX}/{index}" if index else "")
    for fix in (fix_of("library-missing", snapshot), fix_of("library-missing", saved(snapshot))):
        (command,) = fix.commands
        assert command.endswith(ending)
        assert ("the index that it came from" in fix.text) == ("+" in release and not index)


def test_wheels_of_two_indexes_are_reinstalled_apart():
    assert fix_of("library-missing", having_lost_files_of(wheel("torch", "2.9.1+cu128"), OURS)).commands == (
        f"{REINSTALL} torch==2.9.1+cu128 --index-url {TORCH_INDEX}/cu128",
        f"{REINSTALL} nvidia-nccl-cu12==2.27.5",
    )


def test_pip_does_not_reinstall_condas_library():
    file = NCCL._replace(owner=Owner(kind="conda", name="nccl", version="2.27.5"))
    snapshot = machine(user("torch", load("nccl", file, damage="it is cut off")), libraries=(file,))
    assert fix_of("library-damaged", snapshot).commands == ()


def lacking(*names, name="torch", packages=None, gpus=("A100",), **fields):
    return machine(user(name, *map(load, names), **fields), packages=packages, gpus=gpus)


def test_missing_libraries_are_installed_as_wheels():
    fix = fix_of("library-missing", lacking("cublas", "cublasLt", "cufft", "nccl"))
    assert fix.text == "Install cuBLAS, cuFFT and NCCL for CUDA 12."
    assert fix.commands == (f"{PIP} install 'nvidia-cublas-cu12>=12,<13' 'nvidia-cufft-cu12>=11,<12' nvidia-nccl-cu12",)
    assert fix.alternatives == (
        "Install torch 2.16.0 for CUDA 13.2. That is a later release, so test your code with it.",
    )


@pytest.mark.parametrize(
    ("snapshot", "wanted"),
    [
        (lacking("cufft", requires={"nvidia-cufft-cu12": "==11.3.3.83"}), "nvidia-cufft-cu12==11.3.3.83"),
        (lacking("cufft", cuda="11.8"), "'nvidia-cufft-cu11>=10,<11'"),
        (lacking("cufft", cuda="13.0"), "'nvidia-cufft>=12,<13'"),
        (lacking("cudart"), "'nvidia-cuda-runtime-cu12>=12,<13'"),
        (lacking("nccl"), "nvidia-nccl-cu12"),
        (lacking("cudnn", cudnn=version("9.10.2")), "'nvidia-cudnn-cu12>=9.10,<10'"),
        (lacking("cudnn", cudnn=version("9.10.2"), gpus=["7.0"]), "'nvidia-cudnn-cu12>=9.10,<9.11'"),
        (lacking("cudnn", cudnn=version("9.10.2"), gpus=["7.5"]), "'nvidia-cudnn-cu12>=9.10,<10'"),
        (lacking("cudnn", cudnn=version("8.9.2"), gpus=["7.0"]), "'nvidia-cudnn-cu12>=8.9,<9'"),
        (
            machine(user("torch", load("cufft"), load("cudnn", soname="libcudnn.so.9"))),
            "'nvidia-cufft-cu12>=11,<12' 'nvidia-cudnn-cu12>=9,<10'",
        ),
        (machine(user("torch", load("cudnn", soname="cudnn64_8.dll"))), "'nvidia-cudnn-cu12>=8,<9'"),
        (lacking("cufft", name="tensorflow"), "'nvidia-cufft-cu12>=11,<12'"),
        (lacking("cudart", name="tensorflow"), "'tensorflow[and-cuda]==2.20.0'"),
        (lacking("cudart", name="tensorflow", gpus=["7.0"]), "'tensorflow[and-cuda]==2.20.0' 'nvidia-cudnn-cu12<9.11'"),
        (lacking("nvrtc", name="cupy"), "'cupy-cuda12x[ctk]==14.2.0'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_pip_is_asked_for(snapshot, wanted):
    assert fix_of("library-missing", snapshot).commands == (f"{PIP} install {wanted}",)


def test_the_soname_in_a_saved_snapshot_tells_which_cudnn_fits():
    snapshot = saved(machine(user("torch", load("cudnn", soname="libcudnn.so.9"))))
    assert fix_of("library-missing", snapshot).commands == ("python -m pip install 'nvidia-cudnn-cu12>=9,<10'",)


def test_onnxruntime_must_also_preload_what_is_installed():
    assert fix_of("library-missing", lacking("cublas", name="onnxruntime")).text == (
        "Install cuBLAS for CUDA 12. Then call onnxruntime.preload_dlls() before you create a session."
    )


@pytest.mark.parametrize(("name", "package"), [("torch", "pytorch"), ("cupy", "cupy")])
def test_a_framework_from_conda_gets_its_libraries_from_conda(name, package):
    snapshot = with_python(lacking("cufft", "nccl", name=name), conda="mamba", conda_packages={package: "1"})
    assert fix_of("library-missing", snapshot).commands == (
        "mamba install -y -p /env -c conda-forge 'libcufft>=11,<12' nccl cuda-version=12",
    )


@pytest.mark.parametrize(
    "snapshot",
    [
        pytest.param(lacking("cufft", cuda="10.2"), id="CUDA 10 has no wheels"),
        pytest.param(lacking("cufft", cuda=UNREADABLE), id="unknown CUDA"),
        pytest.param(lacking("cufft", kind="binary"), id="a program does not look in wheels"),
        pytest.param(lacking("cufft", name="cupy", release="13.6.0"), id="nor does a release without extras"),
        pytest.param(lacking("cufft", name="cupy", release="99.0"), id="an unknown release"),
        pytest.param(lacking("cudnn"), id="it is unknown which cuDNN fits"),
        pytest.param(lacking("cudnn", cudnn=version("9.11"), gpus=["7.0"]), id="its cuDNN drops the GPU"),
        pytest.param(lacking("nccl", packages={"nvidia-nccl-cu11": "2.20.5"}), id="a twin for 11 is there"),
        pytest.param(lacking("nccl", packages={"nvidia-nccl-cu13": "2.28.3"}), id="a twin for 13 is there"),
        pytest.param(
            lacking("nccl", cuda="13.0", packages={"nvidia-nccl-cu12": "2.27.5"}), id="a twin for 12 is there"
        ),
        pytest.param(with_host(lacking("cufft"), machine=known("aarch64")), id="Arm"),
    ],
)
def test_where_no_library_is_installed(snapshot):
    assert not any(
        "nvidia-" in command for command in fix_of("library-missing", snapshot).commands if " install " in command
    )


def test_a_library_that_lacks_a_symbol_is_brought_to_the_last_of_its_major():
    old = library("/env/libnvJitLink.so", "nvJitLink", "12.1.105", 12)
    snapshot = machine(user("torch", load("nvJitLink", old), gaps=(gap(old.path),)), libraries=(old,))
    assert fix_of("library-too-old", snapshot).commands == (f"{PIP} install 'nvidia-nvjitlink-cu12>=12.9.86,<13'",)


def tensorflow_with(cudnn, via="ld.so.cache"):
    file = library("/lib/libcudnn.so", "cudnn", cudnn, 12)
    program = user("tensorflow", load("cudnn", on_path(file, via)), cudnn=version("9"))
    return machine(program, libraries=(file,), gpus=["Tesla V100"])


@pytest.mark.parametrize(("rule", "cudnn"), [("cudnn-version", "9.1.0"), ("cudnn-drops-gpu", "9.17.1")])
def test_cudnn_is_held_between_the_frameworks_floor_and_the_gpus_end(rule, cudnn):
    assert fix_of(rule, tensorflow_with(cudnn)).commands == (f"{PIP} install 'nvidia-cudnn-cu12>=9.3,<9.11'",)


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_no_wheel_is_installed_that_a_variable_would_hide(variable):
    assert fix_of("cudnn-version", tensorflow_with("9.1.0", variable)).commands == ()


def test_a_cudnn_of_two_releases_is_reinstalled_before_another_is_tried():
    owner = wheel("nvidia-cudnn-cu12", "9.10.2", 12)
    front = library("/env/libcudnn.so", "cudnn", "9.10.2", 12, owner.name)
    part = library("/env/libcudnn_cnn.so", "cudnn_cnn", "9.8.0", 12, displaced=(owner,))
    program = user("torch", load("cudnn", front), load("cudnn_cnn", part), cudnn=version("9.10"))
    fix = fix_of("cudnn-version", machine(program, libraries=(front, part)))
    assert fix.commands == (f"{REINSTALL} nvidia-cudnn-cu12==9.10.2",)
    assert fix.alternatives == ("Install cuDNN for CUDA 12.",)


@pytest.mark.parametrize(
    ("others", "packages", "text"),
    [
        pytest.param([user(cuda="13.0")], {}, "Install cupy 14.2.0 for CUDA 13.", id="torch has another CUDA"),
        pytest.param([], {"nvidia-nccl-cu13": "2.28.3"}, "Install cupy 14.2.0 for CUDA 13.", id="wheels have another"),
        pytest.param([user()], {}, "Install NVRTC for CUDA 12.", id="torch has its CUDA"),
        pytest.param([user(cuda=UNREADABLE)], {"numpy": "2.0"}, "Install NVRTC for CUDA 12.", id="no CUDA is here"),
    ],
)
def test_cupy_is_swapped_for_the_wheel_of_the_cuda_that_is_here(others, packages, text):
    snapshot = machine(user("cupy", load("nvrtc")), *others, packages=packages)
    assert fix_of("library-missing", snapshot).text == text
