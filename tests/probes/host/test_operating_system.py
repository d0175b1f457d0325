"""WSL, Jetson and other machines, as trees laid out after their vendors' documents."""

import pytest

from gpucompat.model.host import PciDevice
from gpucompat.render import text
from tests.support import samples, snapshots, trees
from tests.support.command import judge

WSL2, WSL1 = "5.15.167.4-microsoft-standard-WSL2", "4.4.0-19041-Microsoft"


def with_torch(root, release, cuda, *architectures, machine=62):
    site = trees.venv(root / "opt/venv")
    trees.torch_metadata(site, release, cuda)
    trees.write(
        site / "torch/lib/libtorch_cuda.so", samples.elf(machine=machine, gpu_code=samples.kernels(*architectures))
    )
    return ["doctor", "--root", root, "--python", "/opt/venv"]


@pytest.fixture
def wsl(tmp_path):
    trees.write(tmp_path / "proc/version", f"Linux version {WSL2} (root@builder)")
    trees.write(tmp_path / "etc/os-release", "ID=ubuntu\n")
    trees.write(tmp_path / "dev/dxg")
    trees.write(tmp_path / "usr/lib/wsl/lib/libcuda.so.1", samples.elf("libcuda.so.1"))
    trees.write(tmp_path / "etc/ld.so.cache", samples.ld_cache({"libcuda.so.1": "/usr/lib/wsl/lib/libcuda.so.1"}))
    return with_torch(tmp_path, "2.14.1+cu130", "13.0", 75, 86)


@pytest.mark.linux
def test_healthy_wsl2(wsl):
    assert judge(*wsl).json["findings"] == []


@pytest.mark.linux
def test_wsl2_has_windows_floors_and_no_linux_driver_advice(wsl, tmp_path):
    with_torch(tmp_path / "other", "2.9.1+cu128", "12.8", 86)
    trees.torch_metadata(tmp_path / "opt/venv/lib/python3.11/site-packages", "2.9.1+cu128", "12.8")
    assert judge(*wsl, "--driver", "527.41").causes() == []
    found = judge(*wsl, "--driver", "526.98")
    assert found.causes() == ["driver-too-old"]
    assert "none inside WSL" in found.out and "apt-get" not in found.out


@pytest.mark.linux
def test_linux_driver_inside_wsl2(wsl, tmp_path):
    folder = "usr/lib/x86_64-linux-gnu"
    trees.write(tmp_path / folder / "libcuda.so.535.183.01", samples.elf("libcuda.so.1"))
    trees.link(tmp_path / folder / "libcuda.so.1", "libcuda.so.535.183.01")
    assert judge(*wsl).causes() == []
    trees.write(tmp_path / "etc/ld.so.cache", samples.ld_cache({"libcuda.so.1": f"/{folder}/libcuda.so.1"}))
    found = judge(*wsl)
    assert [one["id"] for one in found.json["findings"]] == ["wsl-linux-driver"]
    assert found.first["fix"]["commands"] == []
    trees.write(tmp_path / "var/lib/dpkg/info/libnvidia-compute-535:amd64.list", f"/{folder}/libcuda.so.535.183.01\n")
    assert judge(*wsl).first["fix"]["commands"][0].endswith("purge libnvidia-compute-535")


@pytest.mark.linux
def test_wsl1(tmp_path):
    trees.write(tmp_path / "proc/version", f"Linux version {WSL1} (Microsoft@Microsoft.com)")
    assert [one["id"] for one in judge("doctor", "--root", tmp_path).json["findings"]] == ["wsl1"]


@pytest.mark.linux
@pytest.mark.parametrize(
    ("release", "cuda", "architectures", "causes"),
    [
        pytest.param("2.5.0a0+872d972e41.nv24.08", "12.6", [87], [], id="jetpack-wheel"),
        pytest.param("2.9.1+cu126", "12.6", [80, 90], ["gpu-arch"], id="server-arm-wheel"),
        pytest.param("2.9.1+cpu", None, [], ["cpu-only-build"], id="cpu-wheel"),
        pytest.param("2.9.0", "13.0", [87], ["driver-too-old"], id="for-a-later-jetpack"),
    ],
)
def test_jetson_orin(tmp_path, release, cuda, architectures, causes):
    trees.write(
        tmp_path / "etc/nv_tegra_release",
        "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic, EABI: aarch64\n",
    )
    trees.write(tmp_path / "proc/device-tree/model", "NVIDIA Jetson AGX Orin Developer Kit\0")
    trees.write(tmp_path / "proc/device-tree/compatible", "nvidia,p3737-0000+p3701-0005\0nvidia,tegra234\0")
    trees.write(tmp_path / "usr/lib/aarch64-linux-gnu/nvidia/libcuda.so.1", samples.elf("libcuda.so.1", machine=183))
    trees.write(tmp_path / "etc/ld.so.conf.d/nvidia-tegra.conf", "/usr/lib/aarch64-linux-gnu/nvidia\n")
    found = judge(*with_torch(tmp_path, release, cuda, *architectures, machine=183))
    assert (found.causes(), found.causes("warning"), found.json["summary"]["driver_cuda"]) == (causes, [], "12.6")
    assert all("JetPack" in one["fix"]["text"] and not one["fix"]["commands"] for one in found.json["findings"])


@pytest.mark.linux
def test_grace_is_ordinary_linux(tmp_path):
    trees.write(tmp_path / "proc/device-tree/compatible", "nvidia,tegra241\0")
    options = with_torch(tmp_path, "2.9.1+cu130", "13.0", 90, machine=183)
    assert judge(*options, "--driver", "580", "--gpu", "GH200").causes() == []
    assert judge(*options, "--driver", "570", "--gpu", "GH200").causes() == ["driver-too-old"]


def test_where_cuda_does_not_apply():
    bare = snapshots.machine(snapshots.consumer(backend=snapshots.known("cpu")), gpus=())
    bare = bare._replace(driver=type(bare.driver)(*[snapshots.NOTHING] * 8))
    amd = bare._replace(host=bare.host._replace(pci=snapshots.known((PciDevice("amd", "744c"),))))
    for snapshot in (amd, bare._replace(host=bare.host._replace(os=snapshots.known("macos")))):
        shown = text.diagnosis(snapshots.result_of(snapshot))
        assert shown.startswith("CUDA does not apply") and shown.count("\n") == 1


def test_windows_binaries_are_read_anywhere(tmp_path, site):
    content = samples.pe(["KERNEL32.dll", "cudart64_100.dll"], ["cudnn64_7.dll"], gpu_code=samples.kernels(60, 70))
    options = [
        "doctor",
        "--python",
        site.parents[2],
        "--binary",
        trees.write(tmp_path / "Cntk.Math-2.7.dll", content),
        "--ignore",
        "library-missing",
    ]
    assert judge(*options, "--driver", "418.96", "--gpu", "V100").causes() == []
    # Only the table for Windows knows that this driver is also too old for the GPU.
    found = judge(*options, "--driver", "391.35", "--gpu", "A100", "--ignore", "driver-unfit-for-gpu")
    assert found.causes() == ["driver-too-old", "gpu-arch"]
    assert "2.7 uses CUDA 10.0" in found.first["message"]
