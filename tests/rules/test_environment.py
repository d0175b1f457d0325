"""Two copies of a package on sys.path, and requirements that are not met."""

import pytest

from tests.support import packages, trees
from tests.support.command import check, refused

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(("driver", "severity"), [("575", "error"), ("580", "warning")])
def test_a_copy_on_pythonpath(site, tmp_path, driver, severity):
    packages.with_bundled_cudart(site, "quill", version="1.0")
    packages.with_bundled_cudart(tmp_path / "other", "quill", major=13, version="2.0")
    setting = ["--driver", driver, "--env", f"PYTHONPATH={tmp_path}/other:/kept"]
    assert packages.said(site, *setting) == [("quill", "package-shadowed", severity)]
    first = check(site, *setting).first
    assert f"quill 2.0 from {tmp_path}/other, in place of this environment's 1.0 in {site}" in first["message"]
    assert first["fix"]["commands"] == ["export PYTHONPATH=/kept"]


def test_the_same_release_twice_is_harmless(site, tmp_path):
    for folder in (site, tmp_path / "other"):
        packages.with_bundled_cudart(folder, "quill")
    assert packages.said(site, "--env", f"PYTHONPATH={tmp_path}/other") == []


def test_a_copy_in_the_user_site(tmp_path):
    packages.with_bundled_cudart(tmp_path / "opt/conda/lib/python3.11/site-packages", "quill", version="1.0")
    packages.with_bundled_cudart(tmp_path / "root/.local/lib/python3.11/site-packages", "quill", 13, version="2.0")
    inside = tmp_path.joinpath("/opt/conda/lib/python3.11/site-packages")
    options = ["--root", tmp_path, "--driver", "575"]
    assert check(inside, *options).first["fix"]["commands"] == ["export PYTHONNOUSERSITE=1"]
    assert packages.said(inside, *options, "--env", "PYTHONNOUSERSITE=1") == []


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("quill>=1.1", [("app", "requirement-unmet", "warning")]),
        ("quill>=1.0", []),
        ('quill>=1.1; sys_platform == "win32"', []),
        ('quill>=1.1; extra == "fast"', []),
    ],
)
def test_a_requirement_on_a_consumer(site, requirement, expected):
    packages.with_bundled_cudart(site, "quill")
    packages.package(site, "app", requires=[requirement])
    assert packages.said(site) == expected


def test_the_exit_status_for_a_named_package(site, tmp_path):
    packages.with_bundled_cudart(site, "quill")
    packages.package(site, "plain")
    statuses = [check(site, "--package", name).status for name in ("quill", "absent", "plain")]
    assert statuses == [0, 1, 3]
    policy = trees.write(tmp_path / "gpucompat.toml", 'packages = ["absent"]')
    assert check(site, "--config", policy).status == 1
    assert "use --require" in refused("check", "--package", "quill>=1")
