"""The newest published build that passes our own rules on a machine."""

import pytest

from gpucompat.model.errors import InputError
from gpucompat.model.snapshot import Snapshot
from tests.support.snapshots import (
    NOTHING,
    PIP,
    UNREADABLE,
    known,
    machine,
    recommendation,
    user,
    version,
    with_driver,
    with_host,
    with_python,
    without_driver,
)

INDEX = "--index-url https://download.pytorch.org/whl"
OLD_DRIVER = "535.104.05"
VOLTA = machine(gpus=["Tesla V100"])


def test_the_newest_build():
    assert recommendation("torch", machine()).to_dict() == {
        "schema_version": 1,
        "package": "torch",
        "version": "2.16.0",
        "cuda": "13.2",
        "commands": [f"{PIP} install torch==2.16.0"],
        "reasons": ["It is the newest that the tables know."],
    }


def test_the_newest_build_within_a_bound():
    found = recommendation("torch<2.10", machine())
    assert (found.version, found.cuda) == ("2.9.1", "12.8")
    assert found.reasons == ("It is the newest that the tables know within <2.10.",)


@pytest.mark.parametrize(
    ("alias", "package"),
    [("PyTorch", "torch"), ("tf", "tensorflow"), ("onnxruntime-gpu", "onnxruntime"), ("cuda-toolkit", "cuda")],
)
def test_other_names(alias, package):
    assert recommendation(alias, machine()).package == package


@pytest.mark.parametrize(
    ("text", "words"), [("torc", "'torc' is not one of torch, .*torch"), ("torch<new", "is not a requirement")]
)
def test_a_bad_request(text, words):
    with pytest.raises(InputError, match=words):
        recommendation(text, machine())


@pytest.mark.parametrize(
    ("text", "snapshot", "wanted"),
    [
        ("torch", machine(driver=OLD_DRIVER), f"torch==2.14.1 {INDEX}/cu126"),
        ("torch", machine(gpus=["A100", "Tesla V100"]), f"torch==2.14.1 {INDEX}/cu126"),
        ("torch", machine(os="windows"), f"torch==2.16.0 {INDEX}/cu132"),
        ("torch<2.8", machine(gpus=["RTX 5090"]), f"torch==2.7.1 {INDEX}/cu128"),
        ("torch", machine(packages={"torchaudio": "2.0"}), "torch==2.16.0 'torchaudio>=2.11.1'"),
        ("tensorflow", machine(), "'tensorflow[and-cuda]==2.22.0'"),
        ("tensorflow", VOLTA, "'tensorflow[and-cuda]==2.22.0' 'nvidia-cudnn-cu12<9.11'"),
        ("jax", VOLTA, "'jax[cuda12]==0.10.2' 'nvidia-cudnn-cu12<9.11'"),
        ("onnxruntime", VOLTA, "'onnxruntime-gpu[cuda,cudnn]==1.26.0' 'nvidia-cudnn-cu12<9.11'"),
        ("onnxruntime<1.21", VOLTA, "onnxruntime-gpu==1.20.2"),
        ("cupy", VOLTA, "'cupy-cuda12x[ctk]==14.3.0'"),
        ("cuda", VOLTA, "'cuda-toolkit[all]==12.9.2'"),
        ("cuda<12.1", machine(), "'cuda-toolkit[all]==12.0.1'"),
        ("cuda", machine(driver="470.256.02"), "'cuda-toolkit[all]==11.8.0'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_installed(text, snapshot, wanted):
    assert recommendation(text, snapshot).commands == (f"{PIP} install {wanted}",)


@pytest.mark.parametrize(
    ("text", "snapshot", "command"),
    [
        ("cuda<13", with_python(machine(), conda="mamba"), "mamba install -y -p /env -c conda-forge cuda-toolkit=12.9"),
        ("cuda<13", with_host(machine(), conda="conda"), "conda create -n cuda-12.9 -c conda-forge cuda-toolkit=12.9"),
        ("cuda<12", with_host(machine(), conda="conda"), f"{PIP} install 'cuda-toolkit[all]==11.8.0'"),
    ],
    ids=["in conda's environment", "beside it", "CUDA 11"],
)
def test_a_toolkit_comes_from_conda_where_there_is_one(text, snapshot, command):
    assert recommendation(text, snapshot).commands == (command,)


PACKAGES = {"torchvision": "0.24.1", "nvidia-nccl-cu11": "2.20", "nvidia-nccl-cu12": "2.27", "nvidia-nccl-cu13": "2.28"}


@pytest.mark.parametrize(
    ("consumers", "going"),
    [
        pytest.param([], None, id="nothing is installed"),
        pytest.param([user(cuda="12.8.1")], None, id="the same CUDA"),
        pytest.param([user(cuda="12.6")], "torch torchvision nvidia-nccl-cu11 nvidia-nccl-cu13", id="another CUDA"),
        pytest.param([user(cuda=NOTHING)], "torch torchvision nvidia-nccl-cu11 nvidia-nccl-cu13", id="no CUDA"),
        pytest.param([user(cuda="13.0"), user("jax")], "torch torchvision", id="another framework shares the wheels"),
        pytest.param(
            [user(cuda="13.0"), user("app")], "torch torchvision nvidia-nccl-cu11 nvidia-nccl-cu13", id="a program"
        ),
    ],
)
def test_what_is_uninstalled_first(consumers, going):
    *before, install = recommendation("torch<2.10", machine(*consumers, packages=PACKAGES)).commands
    assert before == ([f"{PIP} uninstall -y {going}"] if going else [])
    assert install == f"{PIP} install torch==2.9.1 torchvision==0.24.1"


def test_the_wheels_of_every_other_major_go_before_a_build_for_13():
    commands = recommendation("torch", machine(user(), packages=PACKAGES | {"nvidia-nccl-cu14": "3.0"})).commands
    assert commands[0] == f"{PIP} uninstall -y torch torchvision nvidia-nccl-cu11 nvidia-nccl-cu12 nvidia-nccl-cu14"


def test_builds_that_are_passed_over_for_one_reason_share_a_line():
    (reason,) = recommendation("torch", machine(driver=OLD_DRIVER)).reasons
    assert reason == "Builds for CUDA 13, such as torch 2.16.0, need driver 580.65.06 or later."


@pytest.mark.parametrize(
    ("text", "snapshot", "reason"),
    [
        (
            "torch<2.16",
            with_python(machine(), version=version("3.10.12")),
            "2.15.0 for CUDA 13.2 does not fit: it needs Python >=3.11, and this is 3.10.12.",
        ),
        (
            "torch<2.8",
            machine(gpus=["RTX 5090"]),
            "2.7.1 for CUDA 12.6 does not fit: it has no code for RTX 5090 (12.0): "
            "it is built for sm_50 sm_60 sm_70 sm_75 "
            "sm_80 sm_86 sm_90.",
        ),
        (
            "cuda<13.1",
            VOLTA,
            "CUDA 13.0 does not fit: it uses CUDA 13.0, which no longer supports Tesla V100 (7.0): "
            "it needs compute capability 7.5 or later.",
        ),
        (
            "cuda==12.6",
            machine(gpus=["RTX 5090"]),
            "CUDA 12.6 does not fit: it can't compile for RTX 5090 (12.0): "
            "the newest architecture that it knows is sm_90.",
        ),
    ],
    ids=["Python", "GPU code", "a dropped GPU", "a new GPU"],
)
def test_why_a_build_is_passed_over(text, snapshot, reason):
    assert recommendation(text, snapshot).reasons[0] == reason


def test_ptx_that_the_driver_can_not_compile_rules_a_build_out():
    snapshot = with_driver(machine(gpus=["RTX 5090"]), ceiling=version("12.3"))
    found = recommendation("tensorflow", snapshot)
    assert found.version == "2.17.0"
    assert "it has only PTX for RTX 5090" in found.reasons[0]


def test_each_range_of_pythons_has_its_own_line_up_to_six():
    found = recommendation("torch", with_python(machine(), version=version("3.6.9")))
    *passed_over, advice = found.reasons
    assert [line.split("Python ")[1].split(", ")[0] for line in passed_over] == [
        ">=3.11", ">=3.10,<3.16", ">=3.10,<3.15", ">=3.9,<3.14", ">=3.8,<3.13", ">=3.8,<3.12",
    ]  # fmt: skip
    assert advice == "With Python >=3.11, 2.16.0 for CUDA 13.2 fits."


@pytest.mark.parametrize(
    ("policy", "last"),
    [
        ({}, "Not checked against a machine's driver and GPU: give --driver and --gpu."),
        ({"driver": "580"}, "Not checked against a machine's GPU: give --gpu."),
        ({"gpus": ("T4",)}, "Not checked against a machine's driver: give --driver."),
        ({"driver": "580", "gpus": ("T4",), "require": ("torch<1",)}, "It is the newest that the tables know."),
    ],
    ids=["neither", "a driver", "a GPU", "both"],
)
def test_what_was_not_checked_is_said(policy, last):
    found = recommendation("torch", without_driver(machine()), **policy)
    assert (found.version, found.reasons[-1]) == ("2.16.0", last)


@pytest.mark.parametrize(
    ("text", "snapshot", "last"),
    [
        ("torch<2.5", machine(gpus=["RTX 5090"]), "Without the bound <2.5, 2.16.0 for CUDA 13.2 fits."),
        ("tensorflow", machine(driver="470.256.02"), "With driver 525 or later, 2.22.0 for CUDA 12.5 fits."),
        ("cuda", machine(driver="440.33", gpus=["3.5"]), "With driver 450 or later, CUDA 11.8 fits."),
        ("jax", machine(driver="470.256.02", gpus=["5.0"]), "With driver 525 or later, 0.10.2 for CUDA 12.9 fits."),
        ("torch", machine(gpus=["3.0"]), "No published build in the tables fits this GPU with any driver"),
        ("torch", machine(driver=UNREADABLE, gpus=["3.0"]), "No published build in the tables fits this GPU"),
        ("torch", machine(os="macos"), "Nothing fits: there is no CUDA for macOS."),
        ("cuda", with_host(machine(), variant=known("jetson")), "Nothing fits: Jetson needs NVIDIA's own builds"),
        ("torch", with_host(machine(), machine=known("aarch64")), "Nothing fits: the tables list builds for x86-64"),
        ("jax", machine(os="windows"), "Nothing fits: it has no current CUDA build for Windows; use WSL 2."),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_when_nothing_fits_the_least_change_is_named(text, snapshot, last):
    found = recommendation(text, snapshot)
    assert (found.version, found.cuda, found.commands) == (None, None, ())
    assert found.reasons[-1].startswith(last)


@pytest.mark.parametrize("text", ["torch>99", "torch<1.13", "cuda<11.8"])
def test_a_bound_that_no_installable_build_meets(text):
    assert recommendation(text, machine()).reasons[0] == f"The tables offer no build of {text}."


def test_an_unknown_platform_is_taken_for_linux_on_x86():
    assert recommendation("torch", Snapshot()).commands == ("python -m pip install torch==2.16.0",)


@pytest.mark.parametrize(("driver", "gpu", "advice"), [("470", "RTX 5090", "570 or later"), ("595", "V100", "580")])
def test_the_driver_that_is_named_can_drive_the_gpu(driver, gpu, advice):
    found = recommendation("torch", machine(), driver=driver, gpus=(gpu,))
    assert found.version is None and found.reasons[-1].startswith(f"With driver {advice}, ")


def test_the_installed_branch_is_not_named_as_another_driver():
    # A stale libcuda reports an older CUDA than its branch has, and no later branch drives this GPU.
    found = recommendation("jax", with_driver(VOLTA, ceiling=version("11.4")))
    assert found.version is None
    assert found.reasons[-1].startswith("With driver ")
    assert not found.reasons[-1].startswith("With driver 580")


def test_two_builds_share_a_line_too():
    (reason,) = recommendation("torch<2.15", VOLTA).reasons
    assert reason.endswith(". The same goes for 2.14.1 for CUDA 13.2.")


def test_a_long_line_of_builds_is_cut_short():
    reasons = recommendation("torch", machine(driver="470.256.02", gpus=["RTX 5090"])).reasons
    assert reasons[2].endswith("2.5.1 for CUDA 11.8 and 6 more.")


@pytest.mark.parametrize(
    ("driver", "gpu", "words"),
    [("535", "B200", "Driver 535 is too old for B200"), ("580", "K80", "Driver 580 no longer supports Tesla K80")],
)
def test_nothing_fits_a_driver_that_can_not_run_the_gpu(driver, gpu, words):
    found = recommendation("torch", machine(), driver=driver, gpus=(gpu,))
    assert found.version is None
    assert words in " ".join(found.reasons)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        pytest.param("torch==2.9.1", "torch==2.9.1 torchvision==0.24.1", id="the row's own release"),
        pytest.param("torch==2.9.0", "torch==2.9.0 'torchvision==0.24.*'", id="an earlier patch"),
        pytest.param("torch<2.9.1", "torch==2.9.0 'torchvision==0.24.*'", id="a bound within the series"),
        pytest.param("torch==2.9.2", None, id="a later patch, which may not exist"),
        pytest.param("jax==0.8.1", None, id="a row that stands for one release"),
        pytest.param("jax[cuda12]==0.10.2", "'jax[cuda12]==0.10.2'", id="an extra"),
        pytest.param("jax[ CUDA13 ]==0.10.2", "'jax[cuda13]==0.10.2'", id="the other extra"),
        pytest.param("jax[cuda13]<0.7", None, id="an extra that came later"),
    ],
)
def test_the_release_and_the_extra_that_are_asked_for(text, wanted):
    found = recommendation(text, machine(packages={"torchvision": "0.20.0"}))
    assert found.commands == ((f"{PIP} install {wanted}",) if wanted else ())


def test_an_extra_that_does_not_fit_is_named():
    found = recommendation("jax[cuda13]", machine(driver=OLD_DRIVER))
    assert found.version is None
    assert found.reasons[-1].startswith("Without the extra cuda13, ")


@pytest.mark.parametrize(
    ("text", "words"), [("jax[tpu]", "use cuda12 or cuda13, or leave"), ("torch[x]", "; leave it")]
)
def test_an_extra_that_no_build_has_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        recommendation(text, machine())
