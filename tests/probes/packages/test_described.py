"""A framework that no code knows, with a descriptor in a site's folder."""

import pytest

from tests.support import native, samples, trees
from tests.support.command import REPOSITORY, judge, run

pytestmark = pytest.mark.linux
SITE_ROWS = REPOSITORY / "tests/data/formats/site-2"


def install(site, cudnn="9.8.0.87"):
    """lumenflow 3.1.0, for CUDA 13.0 and cuDNN 9.8, with code for the A100 and the H100."""
    front = native.library(site / "nvidia/cudnn/lib/libcudnn.so.9")
    trees.record(site, "nvidia-cudnn-cu13", cudnn, front)
    code = trees.write(site.parent / "kernels.bin", samples.kernels(80, 90))
    source = f'__asm__(".section .nv_fatbin, \\"a\\"; .balign 8; .incbin \\"{code}\\"; .text");'
    library = native.library(
        site / "lumenflow/lib/liblumen_gpu.so", source, front, native.rpath("$ORIGIN/../../nvidia/cudnn/lib")
    )
    about = trees.write(site / "lumenflow/about.py", 'CUDA = "13.0"\nCUDNN: str = "9.8.0"\n')
    trees.record(site, "lumenflow", "3.1.0", library, about)


def doctor(site, driver="580", gpu="A100"):
    return ["doctor", "--python", site.parents[2], "--matrices", SITE_ROWS, "--driver", driver, "--gpu", gpu]


def test_doctor_lists_it_and_passes_it_where_it_fits(site):
    install(site)
    found = judge(*doctor(site))
    assert (found.status, found.json["findings"], found.json["summary"]["lumenflow"]) == (0, [], "3.1.0")
    line = next(line for line in run(*doctor(site)).out.splitlines() if "lumenflow" in line)
    assert "3.1.0" in line and "CUDA 13.0" in line


@pytest.mark.parametrize(
    ("target", "cudnn", "rule", "command"),
    [
        ({"driver": "535"}, "9.8.0.87", "driver-too-old", "install lumenflow==2.4.0"),
        ({"gpu": "V100"}, "9.8.0.87", "gpu-arch", "install lumenflow==2.4.0"),
        ({}, "9.7.1.26", "cudnn-version", "install 'nvidia-cudnn-cu13>=9.8,<10'"),
    ],
)
def test_doctor_judges_it_and_prints_a_fix(site, target, cudnn, rule, command):
    install(site, cudnn)
    finding = judge(*doctor(site, **target)).first
    assert (finding["id"], finding["severity"], finding["subject"]) == (rule, "error", "lumenflow")
    assert finding["fix"]["commands"][-1].endswith(command)
    assert command in run(*doctor(site, **target)).out


def test_without_its_gpu_library_it_is_a_cpu_build(site):
    install(site)
    (site / "lumenflow/lib/liblumen_gpu.so").unlink()
    assert judge(*doctor(site)).causes() == ["cpu-only-build"]


def test_it_can_be_recommended():
    found = run("recommend", "lumenflow", "--matrices", SITE_ROWS, "--driver", "535", "--gpu", "A100")
    assert found.out.startswith("lumenflow 2.4.0 for CUDA 12.6")


def test_a_brace_in_the_name_of_its_library_is_only_a_brace(site, tmp_path):
    install(site)
    (site / "lumenflow/lib/liblumen_gpu.so").rename(site / "lumenflow/lib/lib{lumen.so")
    descriptor = (SITE_ROWS / "packages/lumenflow.toml").read_text().replace("liblumen_gpu.so", "lib{lumen.so")
    rows = trees.write(tmp_path / "rows/lumenflow.toml", descriptor).parent
    snapshot = run("snapshot", "--python", site.parents[2], "--matrices", rows).json
    lumenflow = next(consumer for consumer in snapshot["consumers"] if consumer["name"] == "lumenflow")
    assert [load["soname"] for load in lumenflow["loads"]["value"]] == ["libcudnn.so.9"]
