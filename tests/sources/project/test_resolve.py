"""With the real uv, against indexes on loopback."""

import base64
import os
import sys

import pytest

from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.store import Store
from gpucompat.model.errors import InputError
from gpucompat.model.project import Install, Location, Platform, Project, Wanted
from gpucompat.model.version import Version
from gpucompat.sources.project.resolve import resolve
from tests.support import package_index, trees
from tests.support.native import bare_elf

MATRICES = Matrices(Store(update=False))
FOR_CUDA_12 = {"a/_C.so": bare_elf(needed=("libcudart.so.12", "libc.so.6"))}


@pytest.fixture
def index(tmp_path, monkeypatch):
    # uv needs a DLL that wine 8 lacks, so it is not installed there.
    pytest.importorskip("uv")
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with package_index.served() as one:
        monkeypatch.setenv("PIP_INDEX_URL", one.url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield one


@pytest.fixture
def stranger():
    with package_index.served() as one:
        yield one


def want(name, line=1, **fields):
    return Wanted(name, Location("requirements.txt", line), direct=True, **fields)


def resolved(*installs, closed=False, **platform):
    steps = tuple(Install(tuple(packages), is_closed=closed) for packages in installs)
    return resolve(Project("requirements.txt", "requirements", steps, Platform(**platform)), MATRICES, 5, print)


def versions(project):
    return {one.name: one.version for one in project.installs[-1].packages}


def test_an_install_comes_back_closed(index):
    index.wheel("other", "1.0")
    index.wheel("app", "1.0", "a-cu12<2; extra == 'gpu'", "absent; sys_platform == 'win32'")
    url = index.wheel("a-cu12", "1.0", files=FOR_CUDA_12)
    index.wheel("a-cu12", "2.0")
    project, (row,) = resolved([want("other"), want("app", 7, extras=("gpu",))])
    found = {one.name: one for one in project.installs[0].packages}
    assert project.installs[0].is_closed and not project.unread and not project.remarks
    assert found["a-cu12"] == Wanted("a-cu12", Location("requirements.txt", 7), "1.0", url=url, form="wheel")
    assert (found["app"].requires, found["app"].extras, found["app"].direct) == (("a-cu12",), ("gpu",), True)
    assert (row.name, row.releases, row.needs) == ("a-cu12", ("1.0",), ("libcudart.so.12",))


def test_a_release_without_a_wheel_is_neither_built_nor_passed_over(index, tmp_path, monkeypatch):
    # With uv's settings, only the first index that has a name is asked.
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    setup = f"open({str(tmp_path / 'ran')!r}, 'w')"
    index.wheel("speed", "0.3")
    index.source("speed", "0.9", "base<2", setup=setup)
    index.wheel("app", "1.0")
    index.wheel("app", "2.0", "parser==4.9")
    index.source("parser", "4.9", setup=setup)
    for version in ("1.0", "2.0"):
        index.wheel("base", version)
    project, _ = resolved([want("speed"), want("app")])
    assert versions(project) == {"speed": "0.9", "base": "1.0", "app": "2.0", "parser": "4.9"}
    assert {one.name for one in project.installs[0].packages if one.form == "source"} == {"speed", "parser"}
    assert not (tmp_path / "ran").exists()


def test_a_folder_is_not_built_even_if_a_wheel_requires_it(index, tmp_path):
    folder = trees.write(tmp_path / "own/setup.py", f"open({str(tmp_path / 'ran')!r}, 'w')").parent
    url = index.wheel("app", "1.0", f"inner @ {folder.as_uri()}")
    project, _ = resolved([want("own", url=str(folder)), want("app", url=url)])
    assert {one.name: one.form for one in project.installs[0].packages} == {"own": "source", "app": ""}
    assert set(project.unread) == {"what own requires (requirements.txt:1)", "inner (for app)"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("glibc", "version"), [("2.35", "2.0"), ("2.34", "1.0"), (None, "2.0")])
def test_a_release_that_glibc_holds_back_is_said(index, glibc, version):
    index.wheel("app", "1.0")
    index.wheel("app", "2.0", tag="cp38-abi3-manylinux_2_35_x86_64")
    index.source("app", "2.0")
    project, _ = resolved([want("app")], glibc=glibc and Version(glibc))
    assert versions(project) == {"app": version}
    assert any("app has no wheel with Python 3.12 and glibc" in one for one in project.remarks) == (version == "1.0")


@pytest.mark.parametrize(("floor", "added"), [("1", {"app": "1.0"}), ("2", {"app": "1.0", "base": "2.0"})])
def test_what_is_installed_stays_where_it_satisfies(index, floor, added):
    index.wheel("app", "1.0", f"base>={floor}")
    for version in ("1.0", "2.0"):
        index.wheel("base", version)
    assert versions(resolved([want("base", version="1.0")], [want("app")])[0]) == added


@pytest.mark.parametrize("version", ["2.1.0", ""])
def test_condas_framework_is_not_installed_again(index, version):
    index.wheel("app", "1.0", "torch")
    index.wheel("torch", "2.1.0", "nvidia-nccl-cu12")
    project, _ = resolved([want("pytorch", version=version, ecosystem="conda"), want("app")])
    assert versions(project) == {"pytorch": version, "app": "1.0"}


def test_a_wheel_by_url_decides_the_releases_beside_it(index, stranger):
    for version in ("1.0", "2.0"):
        index.wheel("base", version)
        index.wheel("vision", version, f"base=={version}")
    project, _ = resolved([want("base", url=stranger.wheel("base", "1.0+cpu")), want("vision")])
    assert versions(project) == {"base": "1.0+cpu", "vision": "1.0"}


@pytest.mark.parametrize(
    ("specifier", "why"), [(">1", "only app"), ("\n-e .", "is not a requirement"), ("===${HOME}", "is not a req")]
)
def test_a_failure_is_one_line(index, specifier, why):
    index.wheel("app", "1.0")
    project, _ = resolved([want("app", specifier=specifier)])
    (reason,) = project.unread.values()
    assert why in reason and "\n" not in reason and not project.installs[0].is_closed


@pytest.mark.parametrize("is_locked", [False, True])
def test_credentials_go_only_to_the_users_index(index, stranger, tmp_path, monkeypatch, is_locked):
    monkeypatch.setenv("NETRC", str(trees.write(tmp_path / "netrc", "default login me password secret")))
    index.authorization = f"Basic {base64.b64encode(b'me:secret').decode()}"
    stranger.authorization = "it asks everyone to log in"
    index.wheel("a-cu12", "1.0", files=FOR_CUDA_12)
    project, rows = resolved([want("a-cu12", version="1.0")], closed=is_locked)
    assert len(rows) == 1 and "secret" not in repr((project, rows))
    project, _ = resolved([want("a-cu12", version="1.0", indexes=(stranger.url,))], closed=is_locked)
    assert {header for _, header in stranger.requests} == {None}
    assert "401" in project.remarks[-1] and bool(project.unread) != is_locked


def test_uv_is_not_left_to_log_in_at_a_strangers(index, stranger, tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(trees.write(tmp_path / "netrc", "default login me password secret")))
    stranger.wheel("app", "1.0")
    stranger.authorization, stranger.guarded = "it asks everyone to log in", "/files/"
    project, _ = resolved([want("app", indexes=(stranger.url,))])
    assert {header for _, header in stranger.requests} == {None}
    assert "401" in str(project.unread)


@pytest.mark.parametrize("path", ["/cu126", "/links.html"])
def test_the_projects_index_is_asked(index, stranger, path):
    index.wheel("a", "1.0")
    url = stranger.wheel("a", "1.0+cu126", files=FOR_CUDA_12)
    project, (row,) = resolved([want("a", indexes=(stranger.url + path,))])
    (wanted,) = project.installs[0].packages
    assert (wanted.url.replace("%2B", "+"), wanted.indexes, str(row.cuda)) == (url, (stranger.url + path,), "12.6")


def test_a_lock_needs_no_uv_and_its_rows_are_cached(index, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    lock = [want("a-cu12", version="1.0", url=index.wheel("a-cu12", "1.0", files=FOR_CUDA_12))]
    lock += [want(name, version="2.8.0", url=index.wheel(name, "2.8.0")) for name in ("torch", "nvidia-nccl-cu12")]
    _, rows = resolved(lock, closed=True)
    index.requests.clear()
    assert [row.name for row in rows] == ["a-cu12"]
    assert resolved(lock, closed=True)[1] == rows and not index.requests
    for path in (tmp_path / "cache").rglob("*.json"):
        path.write_text("[" * 100_000)
    assert resolved(lock, closed=True)[1] == rows and index.requests
    with pytest.raises(InputError, match="needs uv"):
        resolved([want("app")])


@pytest.mark.parametrize(
    ("limits", "version"),
    [
        ({}, "2.0"),
        ({"constraints": (want("base", specifier="<2"),)}, "1.0"),
        ({"overrides": (want("base", version="3.0"),)}, "3.0"),
    ],
)
def test_limits_hold_for_what_the_resolver_adds(index, limits, version):
    index.wheel("app", "1.0", "base<3")
    for one in ("1.0", "2.0", "3.0"):
        index.wheel("base", one)
    project = Project("requirements.txt", "requirements", (Install((want("app"),), **limits),))
    assert versions(resolve(project, MATRICES, 5, print)[0])["base"] == version
