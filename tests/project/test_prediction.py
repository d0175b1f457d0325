"""Projects as small files of our own, judged by the shipped tables."""

import pytest
from pytest import param

from gpucompat.engine.evaluate import evaluate
from gpucompat.model.policy import NamedTarget, Policy
from gpucompat.model.snapshot import Snapshot
from gpucompat.sources.project.source import Asked, snapshot_of
from tests.support import trees
from tests.support.command import judge, refused, run
from tests.support.snapshots import MATRICES

TORCH_INDEX = "https://download.pytorch.org/whl"


def result_of(tmp_path, text, driver="580", gpu="A100", name="requirements.txt", beside=(), **asked):
    snapshot = snapshot_of(str(trees.write(tmp_path / name, text)), Asked(**asked), MATRICES, print)
    result = evaluate(snapshot, MATRICES, Policy(driver=driver, gpus=(gpu,), gate=True, beside=beside))
    assert result.bugs == ()
    assert Snapshot.from_dict(snapshot.to_dict()) == snapshot
    return result


def outcome(*arguments, **options):
    """The first error's cause; else "not checked"; else the first warning's cause, marked as one; else "pass"."""
    result = result_of(*arguments, **options)
    first = next((one for one in result.findings if one.severity != "note"), None)
    if first and first.severity == "error":
        return first.cause
    if any(item.asked for item in result.undecided):
        return "not checked"
    return f"warning: {first.cause}" if first else "pass"


@pytest.mark.parametrize(
    ("text", "driver", "gpu", "expected"),
    [
        param("torch==2.11.0", "535", "A100", "driver-too-old", id="a plain pin is CUDA 13"),
        param("torch==2.11.0", "580", "A100", "pass"),
        param("torch==2.11.0", "580", "V100", "gpu-arch"),
        param("torch==2.10.0", "535", "V100", "pass", id="the last for CUDA 12"),
        param("torch==2.11.*", "535", "A100", "driver-too-old", id="a series"),
        param("torch==2.11.0+cu126", "535", "V100", "pass", id="a label"),
        param(f"--extra-index-url {TORCH_INDEX}/cu126\ntorch==2.11.0", "535", "V100", "pass", id="an index"),
        param(f"--index-url {TORCH_INDEX}/cpu\ntorch==2.11.0", "580", "A100", "cpu-only-build"),
        param(f"-f {TORCH_INDEX}/torch_stable.html\ntorch==1.13.1", "580", "A100", "not checked", id="many builds"),
        param("torch>=2", "580", "A100", "not checked", id="unpinned"),
        param("torch==9.0.0", "580", "A100", "not checked", id="newer than the tables"),
        param("accelerate==1.0.0", "580", "A100", "not checked", id="it brings torch"),
        param("torch==2.11.0\nfrobnicate-cuda==1.0", "580", "A100", "not checked", id="an unknown GPU package"),
        param("torch==2.11.0\nflask", "580", "A100", "pass", id="an unpinned other package"),
        param("flask==3.0.0", "580", "A100", "not checked", id="nothing to check"),
        param("torchvision==0.26.0\ntorch", "535", "A100", "driver-too-old", id="another's pin decides"),
        param("torch==2.2.2\ntorchvision==0.17.2", "535", "A100", "pass"),
        param("torch==2.2.2\ntorchvision==0.16.2", "535", "A100", "package-mismatch"),
        param("xformers==0.0.33", "580", "A100", "package-mismatch", id="an extension for another CUDA"),
        param("torch==2.13.0\nxgboost==3.0.0", "580", "A100", "cuda-mixed", id="twins"),
        param("torch==2.9.1\nxgboost==3.0.0", "580", "A100", "pass", id="one NCCL"),
        param("jax[cuda13]==0.8.0", "535", "A100", "driver-too-old"),
        param("jax[cuda12]==0.8.0", "535", "A100", "pass"),
        param("jax==0.8.0", "535", "A100", "cpu-only-build"),
        param("tensorflow[and-cuda]==2.20.0", "535", "A100", "pass"),
        param("tensorflow==2.20.0", "535", "A100", "warning: library-missing", id="the machine must bring CUDA"),
        param("cupy-cuda13x==13.6.0", "535", "A100", "driver-too-old"),
    ],
)
def test_requirements(tmp_path, text, driver, gpu, expected):
    assert outcome(tmp_path, text, driver, gpu) == expected


def test_a_constraint_pins_what_another_package_brings(tmp_path):
    trees.write(tmp_path / "limits.txt", "torch==2.11.0")
    assert outcome(tmp_path, "-c limits.txt\naccelerate==1.0.0", "535") == "driver-too-old"


def test_on_windows_a_plain_torch_has_no_cuda(tmp_path):
    assert outcome(tmp_path, "torch==2.9.1", platform="windows/amd64") == "cpu-only-build"
    assert outcome(tmp_path, "torch==2.9.1", platform="linux/arm64") == "not checked"


RUNTIME, DEVEL = "nvidia/cuda:12.1.1-runtime-ubuntu22.04", "nvidia/cuda:12.1.1-devel-ubuntu22.04"
FLASH = "RUN pip install torch==2.4.1\nRUN pip install flash-attn==2.6.3"


@pytest.mark.parametrize(
    ("text", "gpu", "expected"),
    [
        param(f"FROM {RUNTIME}\n{FLASH}", "A100", "build-tools", id="no nvcc"),
        param(f"FROM {DEVEL}\n{FLASH}", "A100", "not checked", id="nvcc"),
        param(f"FROM {RUNTIME}\nRUN conda install cuda-nvcc\n{FLASH}", "A100", "not checked", id="conda's nvcc"),
        param(f"FROM {RUNTIME}\n{FLASH}\nRUN conda install cuda-nvcc", "A100", "build-tools", id="too late"),
        param(f"FROM {RUNTIME}\nRUN ./setup.sh\n{FLASH}", "A100", "not checked", id="a script may install it"),
        param(f"FROM {RUNTIME}\nENV FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE\n{FLASH}", "A100", "not checked"),
        param(f"FROM {RUNTIME}\nRUN pip install torch==2.4.1", "RTX 4090", "warning: build-tools", id="Triton"),
        param(f"FROM {RUNTIME}\nRUN apt-get install gcc && pip install torch==2.4.1", "RTX 4090", "pass"),
        param("FROM nvidia/cuda:12.8.1-base-ubuntu22.04", "RTX 4090", "driver-too-old", id="the image's demands"),
        param("FROM nvidia/cuda:12.8.1-base-ubuntu22.04", "A100", "pass", id="which let this brand in"),
        param("FROM pytorch/pytorch:2.4.1-cuda12.1-cudnn9-devel\nRUN pip install torch", "A100", "pass"),
        param("FROM pytorch/pytorch:2.4.1-cuda12.1-cudnn9-runtime", "K80", "gpu-arch"),
        param("FROM python:3.11-slim\nRUN pip install tensorflow==2.20.0", "A100", "library-missing"),
        param("FROM python:3.11-alpine\nRUN pip install torch==2.9.1", "A100", "system-runtime"),
        param("FROM ubuntu:18.04\nRUN pip install torch==2.9.1", "A100", "system-runtime", id="an old glibc"),
        param("FROM example.org/private:1\nRUN pip install torch==2.9.1", "A100", "not checked"),
    ],
)
def test_dockerfiles(tmp_path, text, gpu, expected):
    assert outcome(tmp_path, text, "535", gpu, name="Dockerfile") == expected


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        ("pytorch=2.1.2, pytorch-cuda=12.1", "driver-too-old"),
        ("pytorch=2.1.2, pytorch-cuda=11.8", "pass"),
        ("pytorch=2.1.2, cpuonly", "cpu-only-build"),
        ("pytorch=2.1.2", "not checked"),
    ],
)
def test_conda(tmp_path, packages, expected):
    text = f"channels: [pytorch, nvidia]\ndependencies: [{packages}]\n"
    assert outcome(tmp_path, text, "470", name="environment.yml") == expected


@pytest.mark.parametrize(
    ("text", "driver", "gpu"),
    [
        ("torch==2.11.0\ntorchvision==0.26.0", "535", "V100"),
        ("torch==2.13.0\nxgboost==3.0.0", "580", "A100"),
        ("torch==2.2.2\ntorchvision==0.16.2", "535", "A100"),
        ("jax[cuda13]==0.8.0", "535", "A100"),
        ("tensorflow-cpu==2.20.0", "535", "A100"),
    ],
)
def test_the_lines_of_a_fix_mend_the_file(tmp_path, text, driver, gpu):
    fix = result_of(tmp_path, text, driver, gpu).findings[0].fix
    replaced = [line.split("==")[0].split("[")[0] for line in fix.lines]
    kept = [
        line
        for line in text.splitlines()
        if not line.startswith(tuple(f"{name}{x}" for name in replaced for x in "=[-"))
    ]
    assert (fix.file, fix.commands) == ((tmp_path / "requirements.txt").as_posix(), ())
    assert outcome(tmp_path, "\n".join([*kept, *fix.lines]), driver, gpu) == "pass"


def test_one_fix_fits_every_target(tmp_path):
    alone = result_of(tmp_path, "torch==2.11.0", "535").findings[0].fix
    together = result_of(tmp_path, "torch==2.11.0", "535", beside=(NamedTarget("old", "535", ("V100",)),))
    assert (alone.lines[-1], together.findings[0].fix.lines[-1]) == ("torch==2.11.0+cu128", "torch==2.11.0+cu126")


def test_a_finding_has_its_line_in_every_format(tmp_path):
    trees.write(tmp_path / "base.txt", "flask\n\ntorch==2.11.0\n")
    trees.write(tmp_path / "requirements.txt", "-r base.txt\n")
    options = ["check", "--project", ".", "--driver", "535", "--gpu", "A100"]
    found = judge(*options, cwd=tmp_path)
    assert (found.status, found.first["location"]) == (1, {"file": "base.txt", "line": 3})
    assert "::error file=base.txt,line=3,title=" in run(*options, "--format", "github", cwd=tmp_path).out
    assert "At base.txt:3" in run(*options, cwd=tmp_path).out


def test_each_project_is_judged(tmp_path):
    pinned, loose = trees.write(tmp_path / "a.txt", "torch==2.9.1"), trees.write(tmp_path / "b.txt", "torch")
    found = judge("check", "--project", pinned, "--project", loose, "--driver", "535")
    assert (found.status, [one["verdict"] for one in found.json["targets"]]) == (3, ["ok", "unknown"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--extra", "gpu"], "is for --project"),
        (["--project", ".", "--deep"], "can't be used with --deep"),
        (["--project", ".", "--python", ".venv"], "give a version"),
        (["--project", ".", "--build-arg", "X"], "NAME=VALUE"),
    ],
)
def test_options_that_do_not_go_together(words, said):
    assert said in refused("check", *words)


@pytest.mark.parametrize(("driver", "gpu"), [("535", "A100"), ("580", "H100")])
def test_a_recommended_stack_passes(tmp_path, driver, gpu):
    file = trees.write(tmp_path / "requirements.txt", "flask\n")
    target = ["--driver", driver, "--gpu", gpu, "--python", "3.12", "--project", file]
    found = run("recommend", "torch", "torchvision", "vllm", *target, "--format", "json").json
    assert (found["package"], list(found["packages"])) == ("torch", ["torch", "torchvision", "vllm"])
    assert result_of(tmp_path, "\n".join(found["lines"]), driver, gpu).verdict != "environment"


def test_a_stack_with_no_answer_names_its_conflict():
    done = run("recommend", "torch==2.2.2", "torchvision>=0.20", "--driver", "535", "--gpu", "A100")
    assert (done.status, "No torchvision>=0.20 fits beside torch 2.2.2" in done.out) == (1, True)
