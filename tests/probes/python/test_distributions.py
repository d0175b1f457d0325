import sys

import pytest

from gpucompat.model.version import Version
from gpucompat.probes.python.distributions import Packages, Platform
from gpucompat.system.files import HostFiles, WindowsFiles
from tests.support import trees

LINUX = Platform(system="linux", python=Version("3.11.7"))
WINDOWS = Platform(system="windows", python=Version("3.13"))
BY_SYSTEM = ['base==1.0; sys_platform == "linux"', 'base==2.0; sys_platform == "win32"']


def packages_in(site, platform=None):
    files = WindowsFiles() if sys.platform == "win32" else HostFiles()
    return Packages(files, [site.as_posix()], platform)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        pytest.param("Nvidia_cuDNN.cu12-9.1.dist-info", {"nvidia-cudnn-cu12": "9.1"}, id="mixed separators"),
        pytest.param("a__b-1.0.dist-info", {"a-b": "1.0"}, id="a run of separators"),
        pytest.param("old-1.0-py3.11.egg-info", {"old": "1.0"}, id="an egg with its Python"),
        pytest.param("developed.egg-info", {"developed": "0.3"}, id="an egg whose version is inside"),
        pytest.param("~orch-2.1.dist-info", {}, id="left by an interrupted pip"),
    ],
)
def test_names_and_versions(site, entry, expected):
    trees.write(site / entry / "PKG-INFO", "Name: any\r\nVersion: 0.3\r\n")
    assert packages_in(site).versions() == expected


@pytest.mark.parametrize(
    ("lines", "platform", "expected"),
    [
        pytest.param(["base (>=1, <2)"], LINUX, {"base": ">=1,<2"}, id="no marker"),
        pytest.param(['base==1.0; extra == "gpu"'], LINUX, {}, id="an extra"),
        pytest.param(BY_SYSTEM, LINUX, {"base": "==1.0"}, id="the pin for Linux"),
        pytest.param(BY_SYSTEM, WINDOWS, {"base": "==2.0"}, id="the pin for Windows"),
        pytest.param(BY_SYSTEM, None, {}, id="ambiguous on an unknown system"),
        pytest.param(['base==1.0; platform_system == "Linux"'], WINDOWS, {}, id="only for another system"),
        pytest.param(['base==1.0; python_version < "3.12"'], LINUX, {"base": "==1.0"}, id="for this Python"),
        pytest.param(['base==1.0; python_version < "3.12"'], WINDOWS, {}, id="for an older Python"),
        pytest.param(['base==1.0; platform_machine == "vax"'], LINUX, {"base": "==1.0"}, id="an unknown property"),
        pytest.param(["base==1.0; sys_platform =="], LINUX, {"base": "==1.0"}, id="a damaged marker"),
    ],
)
def test_requirements_follow_the_inspected_platform(site, lines, platform, expected):
    trees.record(site, "plugin", "1.0", requires=lines)
    trees.record(site, "base", "3.0")
    packages = packages_in(site, platform)
    assert packages.requires(packages.get("plugin")) == expected


@pytest.mark.parametrize(
    ("row", "path", "expected"),
    [
        pytest.param("a/lib.so,sha256=abc,12", "a/lib.so", ("abc", 12), id="plain"),
        pytest.param('"a/x,y.so",sha256=abc,12', "a/x,y.so", ("abc", 12), id="quoted for its comma"),
        pytest.param("a\\lib.dll,sha256=abc,12\r", "a/lib.dll", ("abc", 12), id="written on Windows"),
        pytest.param("b/a/lib.so,sha256=abc,12", "a/lib.so", None, id="only the end of another path"),
        pytest.param("a/lib.so,,", "a/lib.so", None, id="without a size"),
    ],
)
def test_what_a_wheel_recorded(site, row, path, expected):
    trees.write(trees.record(site, "a", "1.0") / "RECORD", f"a/first.py,sha256=x,1\n{row}\n")
    packages = packages_in(site)
    assert packages.recorded(packages.get("a"), path) == expected


def test_paths_are_found_by_their_marks(site):
    trees.write(trees.record(site, "a", "1.0") / "RECORD", 'a/x.py,,\n"a/x,y.so.1",sha256=x,1\na\\z.dll,sha256=x,1')
    packages = packages_in(site)
    assert packages.paths(packages.get("a"), ".so", ".dll,") == ["a/x,y.so.1", "a/z.dll"]
