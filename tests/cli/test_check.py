import json
from xml.etree import ElementTree

import pytest

from gpucompat.matrix.gpu_names import target_gpus
from gpucompat.model.errors import InputError
from gpucompat.model.requirement import Requirement
from gpucompat.model.version import Version
from tests.support import native, samples, snapshots, trees
from tests.support.command import judge, refused, run

POLICY = """\
require = ["cuda>=13"]  # für alle
[targets.new]
driver = 580
gpu = ["A100", 8.9]
[targets.old]
driver = "535.104.05"
"""


@pytest.fixture
def saved(tmp_path):
    torch = snapshots.consumer(release="2.14.1+cu130", cuda="13.0", targets="sm_75 sm_80 sm_86 sm_90")
    snapshot = snapshots.machine(torch, driver="470.256.02", gpus=["Tesla K80"], packages={"numpy": "2.1.0rc1"})
    return ["check", "--from", trees.write(tmp_path / "snapshot.json", json.dumps(snapshot.to_dict()))]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 1),
        ("--driver 580", 0),
        ("--driver R580 --gpu 8.0;8.6", 0),
        ("--gpu T4", 0),
        ("--gpu T4 --gpu V100", 1),
        ("--driver 535.104.05", 1),
        ("--driver 535 --ignore driver-too-old", 0),
        ("--driver 580 --require cuda>=12.4,<13", 1),
        ("--driver 580 --require cuda<=13.0 --require torch>=2.14 --require numpy>=2 --require driver>=580.65", 0),
        ("--driver 580 --require scipy", 1),
        ("--gpu T4 --require driver>=550", 3),
        ("--driver 535 --gpu 12.0 --ignore driver-too-old --ignore gpu-arch --fail-on warning", 0),
    ],
)
def test_exit_status(saved, options, status):
    assert judge(*saved, *options.split()).status == status


def test_a_pass_says_what_it_needs_and_counts_what_was_ignored(saved):
    shown = " ".join(run(*saved, "--driver", "535", "--ignore", "driver-too-old").out.split())
    assert "needs driver 580.65.06 or later, and runs on these GPUs: Turing (Tesla T4) to Hopper." in shown
    assert "1 ignored: driver-too-old" in shown and shown.endswith("passed")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--gpu", "no such card"], "not a GPU"),
        (["--gpu", "RTX 4009"], "RTX 4090"),
        (["--gpu", "6000"], "ambiguous"),
        (["--driver", "12.2"], "looks like a CUDA version"),
        (["--ignore", "driver-to-old"], "did you mean driver-too-old"),
        (["--require", "cuda>=twelve"], "not a comparison"),
        (["--require", "cuda 12"], "not a requirement"),
        (["--require", "numpy>>2"], "not a version specifier"),
        (["--target", "x"], "no such target"),
        (["--fail-on", "note"], "not one of"),
        (["--timeout", "soon"], "--timeout"),
        (["--deep"], "--from"),
    ],
)
def test_bad_options(saved, options, words):
    assert words in refused(*saved, *options)


@pytest.mark.parametrize(
    ("text", "capabilities"),
    [
        ("H100", "9.0"),
        ("rtx 4090", "8.9"),
        ("rtx4090", "8.9"),
        ("4090", "8.9"),
        ("NVIDIA A100-SXM4-80GB", "8.0"),
        ("sm_75", "7.5"),
        ("7.5", "7.5"),
        ("8.0;8.6+PTX", "8.0 8.6"),
        ("7.0 9.0a", "7.0 9.0"),
        ("sm_120", "12.0"),
        ("Tesla V100S-PCIE-32GB", "7.0"),
        ("A10", "8.6"),
        ("A10G", "8.6"),
        ("L40S", "8.9"),
        ("L4", "8.9"),
        ("RTX A6000", "8.6"),
        ("Quadro RTX 6000", "7.5"),
        ("NVIDIA RTX 6000 Ada Generation", "8.9"),
        ("GTX1080Ti", "6.1"),
        ("GeForce GTX TITAN X", "5.2"),
        ("TITAN X", "6.1"),
        ("NVIDIA GeForce RTX 3050 Laptop GPU", "8.6"),
        ("GRID T4-4C", "7.5"),
        ("orin", "8.7"),
        ("T4,A100", "7.5 8.0"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "12.0"),
        ("NVIDIA GH200 480GB", "9.0"),
    ],
)
def test_gpus_as_people_type_them(text, capabilities):
    assert " ".join(str(gpu.capability.value) for gpu in target_gpus(text, snapshots.MATRICES)) == capabilities


@pytest.mark.parametrize("text", ["", "rtx", "titan", "GTX 860M", "RTX 6000", "H999"])
def test_unclear_gpus(text):
    with pytest.raises(InputError):
        target_gpus(text, snapshots.MATRICES)


def test_every_row_is_found_by_its_name():
    for row in snapshots.MATRICES.gpus:
        if not row.other_capabilities:
            assert target_gpus(row.name, snapshots.MATRICES)[0].capability.value == row.capability


@pytest.mark.parametrize(
    ("specifier", "version", "holds"),
    [
        ("<=12.4", "12.4.1", True),
        (">12.4", "12.4.1", False),
        ("==12", "12.8", True),
        ("<13", "13.0", False),
        ("~=12.4", "12.9", True),
        ("!=9.10", "9.10.2", False),
        (">=12.4.1", "12.4", None),
        (">=12.4", "12", None),
    ],
)
def test_nvidias_versions_compare_at_the_precision_written(specifier, version, holds):
    assert Requirement("cuda", specifier).admits(Version(version)) is holds


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")],
)
def test_named_targets(saved, tmp_path, encode):
    trees.write(tmp_path / "gpucompat.toml", encode(POLICY))
    found = judge(*saved, cwd=tmp_path)
    assert (found.status, [(one["name"], one["verdict"]) for one in found.json["targets"]]) == (
        1,
        [("new", "ok"), ("old", "environment")],
    )
    assert run(*saved, "--target", "new", cwd=tmp_path).status == 0
    assert "failed: driver-too-old" in run(*saved, cwd=tmp_path).out.splitlines()[-2]


def test_policy_in_pyproject(saved, tmp_path):
    trees.write(tmp_path / "pyproject.toml", '[project]\nname = "x"\n[tool.gpucompat]\ndriver = "580"\n')
    (tmp_path / "sub").mkdir()
    assert run(*saved, cwd=tmp_path / "sub").status == 0


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("drivr = 1", "did you mean driver"),
        ("[targets.a]\ngpuz = 1", "gpuz"),
        ("driver = 535.10", "quotes"),
        ('ignore = ["x"]', "no such rule"),
        ("a = " + "[" * 99999, "gpucompat.toml"),
        ("format = 2", "format"),
    ],
    ids=range(6),
)
def test_bad_policy(saved, tmp_path, policy, words):
    trees.write(tmp_path / "gpucompat.toml", policy)
    assert words in refused(*saved, cwd=tmp_path)


def test_users_text_stays_text_in_ci_formats(tmp_path):
    name = 'a<b>&"\x1b\n::error::x%0A##[error]'
    path = trees.write(
        tmp_path / "s.json",
        json.dumps(snapshots.machine(snapshots.consumer(name, kind="binary", targets="sm_90")).to_dict()),
    )
    suite = ElementTree.fromstring(run("check", "--from", path, "--format", "junit").out)[0]
    assert (suite.get("failures"), suite.get("tests")) == ("1", str(len(suite)))
    assert 'a<b>&"\\x1b\\n' in suite.find(".//failure").get("message")
    lines = run("check", "--from", path, "--format", "github").out.splitlines()
    assert [line.split()[0] for line in lines] == ["::error", "::notice"]
    assert "x%250A" in lines[0] and "##[" not in lines[0]


@pytest.mark.linux
def test_nothing_to_check(site):
    assert judge("check", "--python", site.parents[2], PATH="/nonexistent").status == 3


@pytest.mark.linux
def test_with_targets_the_local_driver_plays_no_part(site, stand_in):
    trees.torch_metadata(site)
    local = {"LD_LIBRARY_PATH": stand_in, "STAND_IN_CUINIT": 803, "STAND_IN_GPUS": "Tesla V100:7.0"}
    assert judge("check", "--python", site.parents[2], "--driver", "580", **local).json["findings"] == []
    assert judge("check", "--python", site.parents[2], **local).first["cause"] == "driver-mismatch"


@pytest.fixture
def image(tmp_path):
    """CUDA 13 wheels, and cuda-compat where NVIDIA's images have it."""
    trees.torch_metadata(trees.venv(tmp_path / "opt/venv"))
    trees.write(tmp_path / "usr/local/cuda/compat/libcuda.so.580.95.05", samples.elf("libcuda.so.1"))
    trees.link(tmp_path / "usr/local/cuda/compat/libcuda.so.1", "libcuda.so.580.95.05")
    return ["check", "--root", tmp_path]


ON_PATH = "--env LD_LIBRARY_PATH=/usr/local/cuda/compat"
DEMAND = "--env NVIDIA_REQUIRE_CUDA=cuda>=13.1"


@pytest.mark.linux
@pytest.mark.parametrize(
    ("options", "status", "rule"),
    [
        ("--driver 535 --gpu A100", 0, None),
        (f"--driver 535 --gpu A100 {ON_PATH}", 0, None),
        ("--driver 535 --gpu 4090", 1, "driver-too-old"),
        (f"--driver 535 --gpu 4090 {ON_PATH}", 1, "forward-compat"),
        ("--driver 545 --gpu A100", 1, "driver-too-old"),
        (f"--driver 595 --gpu A100 {ON_PATH}", 1, "forward-compat"),
        (f"--driver 580 --gpu 4090 {ON_PATH}", 0, None),
        ("--driver 595 --gpu A100", 0, None),
        ("--driver 535", 3, None),
        (f"--driver 580 {DEMAND}", 1, "image-demands"),
        (f"--driver 590 {DEMAND}", 0, None),
        (f"--driver 580 {DEMAND} --env NVIDIA_DISABLE_REQUIRE=1", 0, None),
    ],
)
def test_what_the_image_demands(image, options, status, rule):
    found = judge(*image, *options.split())
    assert (found.status, [one["id"] for one in found.json["findings"] if one["severity"] == "error"]) == (
        status,
        [rule] if rule else [],
    )


@pytest.mark.linux
def test_driver_libraries_in_the_image(image, tmp_path):
    native.stub(tmp_path / "usr/local/cuda/lib64/stubs")
    assert judge(*image).status == 0
    assert judge(*image, "--env", "LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs").causes() == ["driver-stub"]
    trees.write(tmp_path / "usr/lib/x86_64-linux-gnu/libcuda.so.595.45.04", samples.elf("libcuda.so.1"))
    trees.link(tmp_path / "usr/lib/x86_64-linux-gnu/libcuda.so.1", "libcuda.so.595.45.04")
    assert judge(*image).causes("warning") == ["library-shadowed"]
    assert judge(*image, "--driver", "580").first["id"] == "driver-in-image"
