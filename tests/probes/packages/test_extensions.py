"""Compiled packages that link a framework."""

import pytest

from tests.support import native, trees
from tests.support.command import check

pytestmark = pytest.mark.linux


def extension(site, name, source, *flags, requires=(), version="1.0"):
    file = native.library(
        site / name / "_C.so", source, site / "torch/lib/libc10.so", native.rpath("/dead/build"), *flags
    )
    trees.record(site, name, version, file, requires=requires)


def test_extensions_are_found_by_what_they_link(site):
    trees.torch(site)
    extension(
        site, "fits", "void _ZN3c106stable1fEv(void), PyThing(void); void g(void) { _ZN3c106stable1fEv(); PyThing(); }"
    )
    assert check(site).json["findings"] == []
    extension(site, "pinned", "int x;", requires=["torch==2.13.0"])
    extension(site, "other", "void _ZN2at4goneEv(void); void g(void) { _ZN2at4goneEv(); }")
    found = check(site)
    assert [(one["subject"], one["cause"], one["severity"]) for one in found.json["findings"]] == [
        ("other", "package-mismatch", "error"),
        ("pinned", "package-mismatch", "warning"),
    ]
    assert "at::gone()" in found.first["message"]


@pytest.mark.parametrize(
    ("file", "text"),
    [("ops.pth", "{}"), ("__editable___ops_1_finder.py", "MAPPING: dict[str, str] = {{'ops': '{}/ops'}}")],
)
def test_an_editable_extension_is_found_in_its_source_folder(site, tmp_path, file, text):
    trees.torch(site)
    trees.write(tmp_path / "source/ops/__init__.py")
    source = "void _ZN2at4goneEv(void); void g(void) { _ZN2at4goneEv(); }"
    native.library(tmp_path / "source/ops/_C.so", source, site / "torch/lib/libc10.so")
    trees.record(site, "ops", "1", trees.write(site / file, text.format(tmp_path / "source")))
    assert [(one["subject"], one["cause"]) for one in check(site).json["findings"]] == [("ops", "package-mismatch")]


def test_extension_with_the_other_string_abi(site):
    trees.torch(site)
    header = "#include <string>\nnamespace c10 { void say(const std::string &); }\n"
    native.library(site / "torch/lib/libc10.so", header + "void c10::say(const std::string &) {}", compiler="g++")
    flags = (site / "torch/lib/libc10.so", "-D_GLIBCXX_USE_CXX11_ABI=0")
    trees.record(
        site, "ext", "1", native.library(site / "ext.so", header + 'void g() { c10::say(""); }', *flags, compiler="g++")
    )
    found = check(site)
    assert found.causes() == ["cxx-abi"]
    assert "-D_GLIBCXX_USE_CXX11_ABI=1" in found.first["fix"]["text"]
