"""Symbols and symbol versions that won't resolve."""

import pytest

from gpucompat.model.consumer import Copy, Library
from gpucompat.model.result import Fix
from tests.support.snapshots import finding_of, gap, headlines, known, load, machine, on_path, result_of, status, user

OLD = Library(path="/env/lib/libstdc++.so.6", name="")
NEW = Library(path="/usr/lib/libstdc++.so.6", name="")
NEW_STRING = "_ZN3c104failERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_STRING = "_ZN3c104failERKSs"


def lacking(*gaps, **fields):
    return machine(user("app", gaps=gaps, **fields))


@pytest.mark.parametrize("name", ["GLIBC_2.34", "GLIBCXX_3.4.30", "CXXABI_1.3.15", "GCC_12.0.0", "GOMP_5.0", "OMP_5.0"])
def test_a_runtime_that_is_too_old(name):
    (found,) = result_of(lacking(gap(OLD.path, name, kind="version"))).findings
    assert (found.id, found.cause, found.severity, found.folded) == ("system-runtime", "system-runtime", "error", ())
    assert found.message == f"libuser.so needs {name}, which /env/lib/libstdc++.so.6 does not have."
    assert found.evidence == (f"missing in /env/libuser.so: {name}",)
    assert found.fix == Fix(text="Use a build for an older distribution, or compile it here.")


@pytest.mark.parametrize(
    "lack",
    [
        pytest.param(gap(OLD.path, "ZLIB_1.2.9", kind="version"), id="another library's version"),
        pytest.param(gap(OLD.path, "GOMP_parallel"), id="a symbol with a runtime's prefix"),
        pytest.param(gap(OLD.path, kind="version", names=()), id="no name"),
    ],
)
def test_what_is_not_the_runtimes_fault(lack):
    assert headlines(lacking(lack)) == [("symbol-missing", "error")]


@pytest.mark.parametrize("kind", ["framework", "binary", "extension"])
def test_any_file_can_need_a_newer_runtime(kind):
    snapshot = lacking(gap(OLD.path, "GLIBC_2.34", kind="version"), kind=kind, backend=known("cpu"))
    assert status("system-runtime", snapshot) == "error"


def old_runtime(cured_by):
    need = load("", on_path(OLD), NEW, soname="libstdc++.so.6")
    lack = gap(OLD.path, "GLIBCXX_3.4.30", kind="version", cured_by=cured_by)
    return machine(
        user("app", load("", Copy(path="/usr/lib/libz.so")), need, gaps=(lack,)),
        variables={"LD_LIBRARY_PATH": "/env/lib"},
    )


def test_an_old_runtime_hides_a_new_one():
    (found,) = result_of(old_runtime(cured_by=(NEW.path,))).findings
    assert found.id == "system-runtime"
    assert found.message.endswith(
        "It is loaded because of the LD_LIBRARY_PATH entry /env/lib, and hides /usr/lib/libstdc++.so.6, which has it."
    )
    assert found.fix.commands == ("unset LD_LIBRARY_PATH",)


def test_a_hidden_runtime_that_is_as_old_is_no_cure():
    found = finding_of("system-runtime", old_runtime(cured_by=()))
    assert found.message.endswith("does not have.")
    assert found.fix.commands == ()


@pytest.mark.parametrize(
    ("name", "own", "other", "flag"),
    [(NEW_STRING, "C++11", "pre-C++11", 0), (OLD_STRING, "pre-C++11", "C++11", 1)],
    ids=["new", "old"],
)
def test_the_two_string_abis(name, own, other, flag):
    (found,) = result_of(lacking(gap("/env/libc10.so", name, kind="string-abi"))).findings
    assert (found.id, found.cause, found.severity, found.folded) == ("cxx-abi", "cxx-abi", "error", ())
    assert found.message.startswith(
        f"libuser.so is built with the {own} std::string and libc10.so with the {other} one, so c10::fail"
    )
    assert found.fix.text == f"Rebuild app with -D_GLIBCXX_USE_CXX11_ABI={flag}, or take its build for that ABI."


def test_no_abi_is_blamed_without_a_symbol():
    assert headlines(lacking(gap("/env/libc10.so", kind="string-abi", names=()))) == []


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        pytest.param(gap("/libz.so"), "create, which /libz.so lacks", id="one"),
        pytest.param(gap("/libz.so", "a", "b", total=2), "a and 1 more, which /libz.so lacks", id="two"),
        pytest.param(gap("/libz.so", names=()), "a symbol, which /libz.so lacks", id="no name"),
        pytest.param(gap("/libz.so", "x" * 300), "x" * 160 + ", which /libz.so lacks", id="a long name"),
        pytest.param(gap(), "create, which no library that it loads has", id="no provider"),
    ],
)
def test_a_missing_symbol(lack, message):
    found = finding_of("symbol-missing", lacking(lack))
    assert (found.cause, found.message) == ("package-mismatch", f"libuser.so needs {message}.")
    assert found.fix == Fix(text="Rebuild it against the installed libraries.")


@pytest.mark.parametrize(
    ("lack", "fields", "expected"),
    [
        pytest.param(gap(), {"path": "/x.so/app"}, "error", id="a program"),
        pytest.param(gap(), {"path": "/lib/plugin.so"}, "warning", id="a library may leave it to its program"),
        pytest.param(gap("/libz.so"), {"path": "/lib/plugin.so"}, "error", id="a library names the provider"),
        pytest.param(gap(), {"kind": "framework", "backend": known("cpu")}, "error", id="a CPU build"),
        pytest.param(gap("/libz.so", cured_by=("/usr/libz.so",)), {}, "silent", id="a hidden copy has it"),
    ],
)
def test_symbol_missing(lack, fields, expected):
    assert status("symbol-missing", lacking(lack, **fields)) == expected
