"""What a process keeps of the files that it loads, whichever loader searches for them."""

import errno
import os
import shutil

import pytest

from gpucompat.model import search
from gpucompat.model.consumer import Copy
from gpucompat.probes.loader.process import Binaries, Need
from gpucompat.system.files import RootFiles
from tests.support import native
from tests.support.loader import winner

pytestmark = pytest.mark.linux


def cut_off(*needed):
    """A library whose headers can be read, and whose one segment claims more than the file holds."""
    whole = native.bare_elf("libinner.so", needed)
    return whole[:96] + (1 << 20).to_bytes(8, "little") + whole[104:]


def test_a_file_is_parsed_once_until_it_is_released(root):
    root.elf("/a/liba.so")
    root.link("/a/alias.so", "liba.so")
    binaries = Binaries(root.machine())
    passing = binaries.get("/a/liba.so", keep=False)
    kept = binaries.get("/a/alias.so")
    assert (kept.real, kept.damage, kept.obstacle) == ("/a/liba.so", "", None)
    assert kept is not passing and binaries.get("/a/liba.so") is kept
    binaries.release(["/none", "/a/alias.so"])
    assert binaries.get("/a/liba.so") is not kept


@pytest.mark.parametrize(
    ("path", "damage"), [("/none", "there is no such file"), ("/cwd", "it is a folder"), ("/empty", "it is empty")]
)
def test_a_file_that_cannot_be_parsed_says_why(root, path, damage):
    root.write("/empty", "")
    file = Binaries(root.machine()).get(path)
    assert (file.binary, file.damage, file.obstacle) == (None, damage, None)


class Locked(RootFiles):
    """Permissions don't bind the superuser, who often runs these tests. So these files refuse by themselves."""

    def open(self, path):
        raise OSError(errno.EACCES, "")

    def _list(self, folder):
        raise OSError(errno.EACCES, "")


@pytest.mark.parametrize(("source", "damage"), [("host", "this user may not read it"), ("root", "")])
def test_a_file_that_may_not_be_read_stops_only_this_users_programs(root, source, damage):
    file = Binaries(root.machine()._replace(source=source, files=Locked(str(root.top)))).get("/a/liba.so")
    assert (file.damage, file.obstacle.forbidden) == (damage, True)


def test_any_other_error_says_nothing_against_the_file(root):
    class Failing(RootFiles):
        def open(self, path):
            raise OSError(errno.EIO, "Input/output error")

    file = Binaries(root.machine()._replace(files=Failing(str(root.top)))).get("/a/liba.so")
    assert (file.damage, file.obstacle.why) == ("", "Input/output error")


def test_a_folder_that_may_not_be_listed_is_still_searched(root):
    root.elf("/a/liba.so")
    process = root.glibc()
    process.machine = process.machine._replace(files=Locked(str(root.top)))
    assert (process.in_folder("/a/", "liba.so"), process.in_folder("/a/", "libb.so")) == ("/a/liba.so", None)


def test_a_dangling_link_is_not_in_its_folder(root):
    root.link("/a/liba.so", "gone")
    assert root.glibc().in_folder("/a", "liba.so") is None


def test_needs_are_loaded_breadth_first_and_once(root):
    root.elf("/bin/main", "liba.so", "libb.so")
    root.elf("/lib/liba.so", "libdeep.so", "libb.so")
    root.elf("/lib/libb.so", "liba.so")
    root.elf("/lib/libdeep.so")
    process = root.started()
    assert list(process.loaded) == ["/bin/main", "/lib/liba.so", "/lib/libb.so", "/lib/libdeep.so"]
    asked_by = {name: need.by.file.real for name, need in process.needs.items()}
    assert asked_by == {"liba.so": "/bin/main", "libb.so": "/bin/main", "libdeep.so": "/lib/liba.so"}


def test_a_loaded_soname_answers_before_any_search(root):
    root.elf("/bin/main", "/first/renamed.so", "libb.so")
    root.elf("/first/renamed.so", soname="liba.so")
    root.elf("/lib/libb.so", "liba.so", rpath="/second")
    root.elf("/second/liba.so")
    assert winner(root.started(), "liba.so").path == "/first/renamed.so"


def test_two_names_of_one_file_load_it_once(root):
    root.elf("/bin/main", "liba.so", "libalias.so")
    root.elf("/lib/liba.so")
    root.link("/lib/libalias.so", "liba.so")
    process = root.started()
    assert process.holder("libalias.so") is process.holder("liba.so") is process.loaded["/lib/liba.so"]


def bundled_twice(root):
    """A wheel's renamed copy of a library that is loaded already."""
    root.elf("/bin/main", "liba.so", "liba.1234.so")
    root.elf("/lib/liba.so", "libhelper.so", runpath="$ORIGIN")
    root.elf("/lib/libhelper.so")
    root.folder("/usr/lib")
    return root.outside("/lib/liba.so"), root.outside("/usr/lib/liba.1234.so")


def test_hard_links_are_loaded_once(root):
    os.link(*bundled_twice(root))
    process = root.started()
    assert list(process.loaded) == ["/bin/main", "/lib/liba.so", "/lib/libhelper.so"]
    first = process.loaded["/lib/liba.so"]
    assert process.holder("liba.1234.so") is process.loaded_as("/usr/lib/liba.1234.so") is first
    assert process.fork().open("/usr/lib/liba.1234.so", "a test") is first


def test_equal_copies_are_each_loaded(root):
    shutil.copy(*bundled_twice(root))
    assert winner(root.started(), "liba.1234.so").path == "/usr/lib/liba.1234.so"


def test_hard_links_that_are_damaged_keep_their_own_names(root):
    root.write("/a/liba.so", b"")
    os.link(root.outside("/a/liba.so"), root.outside("/a/libb.so"))
    process = root.glibc()
    assert [process.open(path, "a test").file.real for path in ("/a/liba.so", "/a/libb.so")] == list(process.loaded)
    assert len(process.loaded) == 2


def test_the_first_file_of_a_soname_keeps_it(root):
    root.elf("/a/liba.so")
    root.elf("/b/liba.so")
    process = root.glibc()
    first = process.open("/a/liba.so", "a test")
    process.open("/b/liba.so", "a test")
    assert (process.holder("liba.so"), list(process.loaded)) == (first, ["/a/liba.so", "/b/liba.so"])


def test_a_damaged_file_goes_by_its_file_name_and_loads_nothing(root):
    root.write("/lib64/liba.so", cut_off("libb.so"))
    root.write("/lib64/libopened.so", cut_off("libb.so"))
    process = root.glibc()
    loaded = process.request("liba.so", None).loaded
    process.open("/lib64/libopened.so", "a test")
    assert loaded.file.binary and loaded.file.damage
    assert (process.own_name(loaded), list(process.needs)) == ("liba.so", ["liba.so"])


@pytest.mark.parametrize(
    ("first", "second", "stands"),
    [
        ("unused", "optional", "second"),
        ("optional", "required", "second"),
        ("unused", "required", "second"),
        ("required", "required", "first"),
        ("required", "optional", "first"),
        ("optional", "unused", "first"),
    ],
)
def test_the_need_that_matters_most_stands(root, first, second, stands):
    root.elf("/lib64/liba.so", "libb.so")
    process = root.glibc()
    needs = {"first": process.request("liba.so", None, first), "second": process.request("liba.so", None, second)}
    assert process.needs["liba.so"] is needs[stands]
    assert process.needs["libb.so"].use == needs[stands].use


@pytest.mark.parametrize(("use", "missing"), [("required", {"libb.so"}), ("optional", set()), ("unused", set())])
def test_only_what_is_required_can_be_missing(root, use, missing):
    root.elf("/a/liba.so", "libb.so")
    process = root.glibc()
    # A use that is read from a file is equal to ours, but not the same object.
    process.open("/a/liba.so", "a test", use=use.upper().lower())
    assert process.missing() == missing


def test_a_need_that_failed_stays_failed(root):
    root.elf("/a/libblind.so", "liba.so")
    root.elf("/a/libsighted.so", "liba.so", rpath="$ORIGIN")
    root.elf("/a/liba.so")
    process = root.glibc()
    process.open("/a/libblind.so", "a test")
    process.open("/a/libsighted.so", "a test")
    assert (process.missing(), winner(process, "liba.so").path) == ({"liba.so"}, "/a/liba.so")


def test_the_loader_is_a_need_like_any_other_where_it_is_found(root):
    root.elf("/lib64/ld-linux-x86-64.so.2")
    process = root.glibc()
    process.request("ld-linux-x86-64.so.2", None)
    process.request("linux-vdso.so.1", None)
    assert list(process.needs) == ["ld-linux-x86-64.so.2"]


def test_a_fork_loads_by_itself(root):
    root.elf("/bin/main")
    root.elf("/lib64/liba.so")
    parent = root.glibc("/bin/main")
    child = parent.fork()
    child.request("liba.so", None)
    assert (list(child.loaded), child.main) == (["/bin/main", "/lib64/liba.so"], parent.main)
    assert (list(parent.loaded), parent.needs, parent.holder("liba.so")) == (["/bin/main"], {}, None)


def test_copies_begin_with_the_winner_wherever_it_came_from(root):
    root.elf("/wheel/liba.so.1.2", soname="liba.so")
    root.link("/wheel/liba.so", "liba.so.1.2")
    root.elf("/lib64/liba.so")
    process = root.glibc()
    hidden = Copy("/lib64/liba.so", search.DEFAULT_FOLDER, "/lib64")
    assert process.copies(Need("liba.so", by=None, loaded=None)) == (hidden,)
    process.open("/wheel/liba.so", "a preload")
    assert process.copies(process.request("liba.so", None)) == (Copy("/wheel/liba.so.1.2", "a preload"), hidden)


def test_a_file_is_listed_for_each_entry_of_a_variable_and_once_for_the_other_steps(root):
    root.elf("/bin/main", "liba.so")
    root.elf("/lib/liba.so")
    root.link("/alias", "lib")
    root.cache("/lib/liba.so")
    process = root.started(LD_LIBRARY_PATH="/lib:/alias:/lib")
    assert process.copies(process.needs["liba.so"]) == (
        Copy("/lib/liba.so", search.LD_LIBRARY_PATH, "/lib"),
        Copy("/lib/liba.so", search.LD_LIBRARY_PATH, "/alias"),
        Copy("/lib/liba.so", search.CACHE, "/lib"),
    )
