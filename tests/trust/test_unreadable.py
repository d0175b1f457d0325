"""What can't be read is unknown, and what is damaged is an error."""

import json
from xml.etree import ElementTree

import pytest

from tests.support import native, packages, trees
from tests.support.command import as_nobody, check, judge, run

pytestmark = pytest.mark.linux
resource = pytest.importorskip("resource")


@pytest.fixture
def toolkit(tmp_path):
    """A healthy toolkit on PATH, which alone would be something to check."""
    return {"PATH": f"{trees.toolkit(tmp_path / 'cuda')}/bin"}


def rests_on(found):
    return [item["subject"] for item in found.json["undecided"] if item["asked"]]


@pytest.mark.parametrize("locked", ["", "torch", "../.."])
def test_a_folder_of_another_user_is_not_an_empty_one(site, toolkit, locked):
    trees.torch(site)
    variables = {"VIRTUAL_ENV": site.parents[2], "before": as_nobody, **toolkit}
    assert judge("check", **variables).status == 0
    folder = (site / locked).resolve()
    folder.chmod(0)
    found = judge("check", **variables)
    assert (found.status, found.json["verdict"]) == (3, "unknown")
    assert any(subject.startswith(str(folder)) for subject in rests_on(found))
    assert "not everything could be checked" in run("doctor", **variables).out


def test_a_locked_folder_on_the_path_does_not_hold_up_a_judged_environment(site, tmp_path):
    trees.torch(site)
    (tmp_path / "locked").mkdir(0)
    assert check(site, PATH=f"{tmp_path}/locked/bin", before=as_nobody).status == 0
    assert check(site, "--build", PATH=f"{tmp_path}/locked/bin", before=as_nobody).status != 0


def test_nothing_to_check_reads_as_ok_in_no_format(tmp_path):
    words = ["check", "--root", tmp_path]
    found = judge(*words)
    assert (found.status, found.json["verdict"]) == (3, "unknown")
    assert [item["id"] for item in found.json["undecided"] if item["asked"]] == ["nothing-to-check"]
    assert "**Undecided: found nothing here that uses CUDA.**" in run(*words, "--format", "markdown").out
    assert ElementTree.fromstring(run(*words, "--format", "junit").out)[0].get("errors") == "1"
    assert run(*words, "--format", "github").out.startswith("::error")


@pytest.mark.parametrize("limit", [20, 24, 40])
def test_few_descriptors_neither_hide_a_fault_nor_make_one(site, limit):
    trees.torch(site)
    first = packages.torch_extension(site)
    copies = [trees.write(site / f"ops/part_{'x' * count}.so", first.read_bytes()) for count in range(1, 60)]
    trees.record(site, "ops", "1", first, *copies)

    def few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    assert check(site, before=few).status == 0
    trees.record(site, "bad", "1", packages.torch_extension(site, "bad", symbol=packages.GONE_FROM_TORCH))
    assert check(site, before=few).causes() == ["package-mismatch"]


@pytest.mark.parametrize("damage", ["deleted", "cut off", "emptied"])
def test_an_extension_that_record_lists(site, damage):
    trees.torch(site)
    file = packages.torch_extension(site)
    packages.package(site, "ops", file, requires=["torch"])
    assert check(site).status == 0
    if damage == "deleted":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: 5000 if damage == "cut off" else 0])
    found = check(site)
    assert (found.status, found.first["id"], found.first["subject"]) == (1, "package-damaged", "ops")
    assert found.first["fix"]["commands"][0].endswith("--force-reinstall --no-deps ops==1.0")


def test_a_deleted_file_that_is_never_loaded(site):
    trees.torch(site)
    unused = packages.torch_extension(site, file="tests/_helper.so")
    packages.package(site, "ops", packages.torch_extension(site), unused, requires=["torch"])
    unused.unlink()
    assert check(site).json["findings"] == []


def test_the_frameworks_own_module_is_deleted(site):
    trees.torch(site)
    module = next(site.glob("torch/_C.*"))
    trees.record(site, "torch", "2.14.1", site / "torch/version.py", module)
    module.unlink()
    assert check(site).causes() == ["library-missing"]


def test_the_last_of_many_files_is_judged(site):
    trees.torch(site)
    good = packages.torch_extension(site).read_bytes()
    files = [trees.write(site / f"ops/k{number}.so", good) for number in range(201)]
    files.append(packages.torch_extension(site, file="k9999.so", symbol=packages.GONE_FROM_TORCH))
    trees.record(site, "ops", "1", *files)
    assert check(site).causes() == ["package-mismatch"]


@pytest.mark.parametrize(
    ("good", "bad", "causes"),
    [
        pytest.param("k0.so", "k9999.so", ["package-mismatch"], id="shards, which all load"),
        pytest.param("k_torch214.so", "k_torch213.so", [], id="one for each release of torch"),
    ],
)
def test_names_that_differ_in_digits(site, good, bad, causes):
    trees.torch(site)
    files = [packages.torch_extension(site, file=good)]
    files.append(packages.torch_extension(site, file=bad, symbol=packages.GONE_FROM_TORCH))
    trees.record(site, "ops", "1", *files)
    assert check(site).causes() == causes


@pytest.mark.parametrize(("libc", "causes"), [("libc.musl-x86_64.so.1", ["system-runtime"]), ("libc.so.6", [])])
def test_a_manylinux_wheel_on_musl(tmp_path, libc, causes):
    site = trees.venv(tmp_path / "opt/venv")
    trees.torch(site)
    trees.write(tmp_path / "usr/bin/python3", native.bare_elf(needed=[libc]), executable=True)
    trees.link(tmp_path / "opt/venv/bin/python", "/usr/bin/python3")
    packages.needing(tmp_path / "lib" / libc)
    if "musl" in libc:
        trees.link(tmp_path / "lib/ld-musl-x86_64.so.1", libc)
    assert judge("check", "--root", tmp_path).causes() == causes


def test_a_snapshot_of_format_1_that_lists_what_was_unread(site, tmp_path):
    trees.torch(site)
    written = run("snapshot", "--python", site.parents[2]).json | {"unread": {"nvcc --version": "it hung"}}
    written.pop("bearings", None)
    assert judge("check", "--from", trees.write(tmp_path / "old.json", json.dumps(written))).status == 0
