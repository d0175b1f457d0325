import pytest

from gpucompat.formats.project import entries, locked, pixi_lock, poetry_lock, pylock, uv_lock
from gpucompat.model.errors import InputError
from gpucompat.model.project import Location, Platform, Wanted
from gpucompat.model.version import Version
from tests.support.manifests import by_name, read_with, versions


def uv_package(name, version, rest="", tags="py3-none-any"):
    return f"""
[[package]]
name = "{name}"
version = "{version}"
source = {{ registry = "https://index.example/simple" }}
wheels = [{{ url = "https://files.example/{name}-{version}-{tags}.whl", hash = "sha256:00", size = 1 }}]
{rest}
"""


UV = (
    """version = 1
requires-python = ">=3.10"
conflicts = [[{ package = "app", extra = "old" }, { package = "app", extra = "new" }]]

[[package]]
name = "app"
source = { editable = "." }
dependencies = [{ name = "trainer" }]
[package.optional-dependencies]
old = [{ name = "torch", version = "2.8.0" }]
new = [{ name = "torch", version = "2.13.0" }]
[package.dev-dependencies]
dev = [{ name = "pytest" }]
"""
    + uv_package(
        "trainer",
        "1.0",
        """dependencies = [
    { name = "torch", version = "2.8.0", marker = "extra == 'extra-3-app-old'" },
    { name = "torch", version = "2.13.0", marker = "extra != 'extra-3-app-old'" },
]""",
    )
    + uv_package("torch", "2.8.0", tags="cp311-cp311-manylinux_2_28_x86_64")
    + uv_package("torch", "2.13.0", """dependencies = [{ name = "nccl", marker = "sys_platform == 'linux'" }]""")
    + uv_package("nccl", "2.29.7")
    + uv_package("pytest", "9.0.0")
)
PYLOCK = """
lock-version = "1.0"
extras = ["gpu"]
[[packages]]
name = "torch"
version = "2.8.0"
marker = "'gpu' in extras and sys_platform == 'linux'"
wheels = [{ name = "torch-2.8.0-py3-none-any.whl", url = "https://files.example/1" }]
[[packages]]
name = "flash-attn"
version = "2.8.3"
sdist = { url = "https://files.example/flash_attn-2.8.3.tar.gz" }
"""
POETRY = """
[[package]]
name = "torch"
version = "2.0.0"
optional = true
files = [{ file = "torch-2.0.0-cp310-cp310-manylinux1_x86_64.whl", hash = "sha256:00" }]
#torch
[package.dependencies]
nccl = { version = "2.14.3", markers = 'platform_system == "Linux"' }
[[package]]
name = "nccl"
version = "2.14.3"
optional = true
files = [{ file = "nccl-2.14.3-py3-none-manylinux1_x86_64.whl", hash = "sha256:00" }]
#nccl
[extras]
gpu = ["torch"]
[metadata]
lock-version = "2.0"
python-versions = "^3.8"
"""
POETRY_MANIFEST = """
[tool.poetry.dependencies]
torch = { version = "^2.0", optional = true }
[tool.poetry.extras]
gpu = ["torch"]
"""
PIXI = """
version: 6
environments:
  default:
    packages:
      linux-64:
      - conda: https://channel.example/c/linux-64/python-3.12.3-h0_0.conda
  gpu:
    packages:
      linux-64:
      - conda: https://channel.example/c/linux-64/python-3.12.3-h0_0.conda
      - conda: https://channel.example/c/noarch/cuda-version-12.9-h4_3.conda
      - pypi: https://files.example/jax-0.6.0-py3-none-any.whl
packages:
- conda: https://channel.example/c/linux-64/python-3.12.3-h0_0.conda
- conda: https://channel.example/c/noarch/cuda-version-12.9-h4_3.conda
  constrains:
  - __cuda >=12
  - cudatoolkit 12.9|12.9.*
- pypi: https://files.example/jax-0.6.0-py3-none-any.whl
  name: jax
  version: 0.6.0
  requires_dist:
  - jaxlib<=0.6.0
  - jax-cuda12-plugin ; extra == 'cuda12'
"""


def test_uv_walks_the_graph():
    project = read_with(uv_lock, {"uv.lock": UV})
    packages = by_name(project)
    assert versions(project) == {"trainer": "1.0", "torch": "2.13.0", "nccl": "2.29.7", "pytest": "9.0.0"}
    assert (packages["torch"].direct, packages["torch"].requires) == (False, ("nccl",))
    assert (packages["pytest"].direct, packages["pytest"].group) == (True, "group:dev")
    assert UV.splitlines()[packages["nccl"].location.line - 1] == 'name = "nccl"'
    assert project.installs[0].is_closed
    assert "nccl" not in by_name(read_with(uv_lock, {"uv.lock": UV}, os="windows"))


def test_uv_markers_know_the_chosen_side_of_a_conflict():
    project = read_with(uv_lock, {"uv.lock": UV}, extras=("old",))
    assert versions(project) == {"trainer": "1.0", "torch": "2.8.0", "pytest": "9.0.0"}
    assert by_name(project)["torch"].group == "extra:old"
    with pytest.raises(InputError, match=r"uv\.lock:3: extra old and extra new exclude each other"):
        read_with(uv_lock, {"uv.lock": UV}, extras=("old", "new"))


def test_the_python_is_one_that_the_lock_has_wheels_for():
    assert str(read_with(uv_lock, {"uv.lock": UV}, extras=("old",)).platform.python) == "3.11"
    (reason,) = read_with(uv_lock, {"uv.lock": UV}, extras=("old",), python="3.12").unread.values()
    assert reason.startswith("torch 2.8.0 has no file for Python 3.12")


@pytest.mark.parametrize(
    ("asked", "rest", "is_stale"),
    [
        ("trainer==1", "", False),
        ("trainer==1.1", "", True),
        ("jax", "", True),
        ("jax; sys_platform == 'darwin'", "", False),
        ("trainer==1.1", "override-dependencies = ['trainer==1.0']", False),
        (
            "trainer",
            "sources.trainer.index = 'a'\nindex = [{name = 'a', url = 'https://index.example/simple/'}]",
            False,
        ),
        ("trainer", "sources.trainer.index = 'a'\nindex = [{name = 'a', url = 'https://index.example/cu126'}]", True),
    ],
)
def test_a_stale_lock(asked, rest, is_stale):
    manifest = f'[project]\nname = "app"\ndependencies = ["{asked}"]\n[tool.uv]\ndefault-groups = []\n{rest}'
    project = read_with(uv_lock, {"uv.lock": UV, "pyproject.toml": manifest})
    assert list(project.unread) == (["pyproject.toml:3"] if is_stale else [])
    assert "pytest" not in by_name(project)


def test_a_lock_that_is_cut_short():
    with pytest.raises(InputError, match="needs pytest, which the lock does not hold"):
        read_with(uv_lock, {"uv.lock": UV.rpartition("[[package]]")[0]})


@pytest.mark.parametrize(
    ("tags", "fits"),
    [
        ("cp312-cp312-manylinux_2_28_x86_64", True),
        ("cp312-cp312-manylinux_2_31_x86_64", False),
        ("cp39-abi3-manylinux2014_x86_64", True),
        ("cp313-abi3-manylinux2014_x86_64", False),
        ("cp312-cp312t-linux_x86_64", False),
        ("cp312-cp312-musllinux_1_2_x86_64", False),
        ("py3-none-manylinux2014_aarch64", False),
        ("py2.py3-none-any", True),
    ],
)
def test_wheel_tags(tags, fits):
    platform = Platform(python=Version("3.12"), glibc=Version("2.28"))
    assert bool(locked.best_wheel([f"a-1-{tags}.whl"], platform)) == fits


def test_pylock():
    assert versions(read_with(pylock, {"pylock.toml": PYLOCK})) == {"flash-attn": "2.8.3"}
    packages = by_name(read_with(pylock, {"pylock.toml": PYLOCK}, extras=("gpu",)))
    assert (packages["torch"].url, packages["torch"].location.line) == ("https://files.example/1", 4)
    assert packages["flash-attn"].form == "source"


WITH_MARKERS = POETRY.replace("#torch", "groups = ['main']\nmarkers = 'extra == \"gpu\"'").replace(
    "#nccl", "groups = ['main']\nmarkers = { main = 'extra == \"gpu\" and platform_system == \"Linux\"' }"
)


@pytest.mark.parametrize("lock", [POETRY, WITH_MARKERS], ids=["2.0", "2.1"])
@pytest.mark.parametrize("beside", [{"pyproject.toml": POETRY_MANIFEST}, {}], ids=["with its manifest", "alone"])
def test_poetry(lock, beside):
    files = {"poetry.lock": lock, **beside}
    assert versions(read_with(poetry_lock, files)) == {}
    project = read_with(poetry_lock, files, extras=("gpu",))
    assert (versions(project), project.unread) == ({"torch": "2.0.0", "nccl": "2.14.3"}, {})
    assert (by_name(project)["torch"].direct, str(project.platform.python)) == (bool(beside), "3.10")
    assert "nccl" not in by_name(read_with(poetry_lock, files, extras=("gpu",), os="windows"))


def test_pixi():
    assert versions(read_with(pixi_lock, {"pixi.lock": PIXI})) == {"python": "3.12.3"}
    manifest = '[workspace]\n[dependencies]\npython = "3.12.*"\ncuda-version = "13.*"'
    project = read_with(pixi_lock, {"pixi.lock": PIXI, "pixi.toml": manifest}, groups=("gpu",))
    cuda, jax = by_name(project)["cuda-version"], by_name(project)["jax"]
    assert (cuda.build, cuda.requires, cuda.location.line, cuda.direct) == ("h4_3", ("__cuda >=12",), 15, True)
    assert (jax.ecosystem, jax.form, jax.requires) == ("pypi", "wheel", ("jaxlib",))
    assert (str(project.platform.python), list(project.unread)) == ("3.12.3", ["pixi.toml:4"])


@pytest.mark.parametrize(
    ("choices", "problem"), [({"groups": ("x",)}, "it has default and gpu"), ({"os": "windows"}, "not for win-64")]
)
def test_pixi_refuses(choices, problem):
    with pytest.raises(InputError, match=problem):
        read_with(pixi_lock, {"pixi.lock": PIXI}, **choices)


def test_a_version_of_thousands_of_digits_is_within_no_range():
    assert not entries.is_within("9" * 5000, "<2")
    with pytest.raises(InputError, match="longer than"):
        entries.with_specifier(Wanted(name="a", location=Location("a.toml")), ">=" + "9" * 5000)
