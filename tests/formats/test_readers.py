import struct
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from gpucompat.formats import compression, container_demands, elf, fatbin, host_config, mangling
from gpucompat.formats.blob import BytesBlob, FormatError
from gpucompat.formats.ldcache import LdCache
from gpucompat.model.host import CompilerLimits
from gpucompat.model.version import Version
from tests.support import native, samples


@pytest.mark.linux
@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_elf_equals_pyelftools(tmp_path, style):
    source = (
        "#include <stdio.h>\nint given(void); __attribute__((weak)) int maybe(void); int offered(void) "
        '{ puts("x"); return given() + maybe(); }'
    )
    path = native.library(tmp_path / "libone.so.1", source, f"-Wl,--hash-style={style}", native.runpath("$ORIGIN/x"))
    ours = elf.Elf(BytesBlob(path.read_bytes()))
    with path.open("rb") as file:
        needs = {
            need.name: [one.name for one in names]
            for need, names in ELFFile(file).get_section_by_name(".gnu.version_r").iter_versions()
        }
    assert (ours.soname, ours.runpath, ours.rpath, ours.executable) == ("libone.so.1", "$ORIGIN/x", None, False)
    assert ours.version_needs() == needs
    assert sorted(ours.imports()) == [("given", ""), ("puts", "libc.so.6")]
    assert ours.exports("offered") and not ours.exports("given") and not ours.exports("absent")


@pytest.mark.linux
@pytest.mark.parametrize("exports", [0, 400], ids=["names close together", "names strewn among exports"])
def test_imports_are_picked_by_the_start_of_their_names(tmp_path, exports):
    called = ["ncclSend", "my_ncclSend", "other", "cusparseLtInit", "ncc", "ncclRecv"]
    source = ""
    for name in called:
        source += f"int {name}(void); int calls_{name}(void) {{ return {name}(); }}\n"
        source += "".join(f"int nccl{'x' * 99}_{name}_{number} = 1;\n" for number in range(exports))
    ours = elf.Elf(BytesBlob(native.library(tmp_path / "libone.so", source).read_bytes()))
    picked = {item.name for item in ours.imports((), ("nccl", "cusparseLt"))}
    assert picked == {"ncclSend", "ncclRecv", "cusparseLtInit"}


@pytest.mark.linux
def test_a_string_table_is_listed_only_for_enough_names(tmp_path):
    source = "".join(f"int {'x' * 99}{number} = 1;\n" for number in range(400))
    ours = elf.Elf(BytesBlob(native.library(tmp_path / "libone.so", source).read_bytes()))
    assert not ours.mentioned(wanted=1)
    assert f"{'x' * 99}399" in ours.mentioned(wanted=50)


@pytest.mark.linux
def test_cut_off_elf_is_damaged(tmp_path):
    data = native.library(tmp_path / "lib.so", "char big[99999] = {1};").read_bytes()
    assert elf.Elf(BytesBlob(data[:50000])).damage == "it is cut off"


@pytest.mark.linux
def test_ld_cache_equals_ldconfig():
    listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout.splitlines()
    theirs = {(line.split()[0], line.split(" => ")[1]) for line in listed if " => " in line and "hwcap" not in line}
    with open("/etc/ld.so.cache", "rb") as file:
        cache = LdCache(file.read())
    assert {(name, path) for name in cache.sonames() for path in cache.paths(name)} == theirs


@pytest.mark.parametrize("old_table", [False, True])
def test_ld_cache_layouts(old_table):
    data = samples.ld_cache({"libz.so.1": "/lib/libz.so.1"})
    prefix = b"ld.so-1.7.0\0" + struct.pack("<I", 2) + bytes(24) if old_table else b""
    assert LdCache(prefix + data).paths("libz.so.1") == ["/lib/libz.so.1"]
    with pytest.raises(FormatError, match="cut off"):
        LdCache(data[:60])


def test_fatbin_counts_containers_and_skips_the_link_stub():
    kernel = b"\x7fELF" + bytes(16) + struct.pack("<I", 124) + b".text.k"
    section = BytesBlob(
        samples.fatbin((2, 75, 0, b"\x7fELF stub"))
        + samples.fatbin((2, 90, fatbin.ARCH_ONLY, kernel), (1, 80, 0, b"ptx")) * 2
        + bytes(16)
        + samples.fatbin((2, 100, fatbin.FAMILY_ONLY, kernel))
    )
    code = fatbin.read(section)
    assert code.groups == ((("sm_90a", "compute_80"), 2), (("sm_100f",), 1))
    assert code.ptx == Version("8.4")
    assert fatbin.toolkit(section, list(fatbin.containers(section))[1][0]) == Version("12.4")


def test_lz4_repeats_an_overlapping_match():
    assert compression.lz4_block(b"\x2fab\x02\x00\x01\x10c", 23) == b"ab" * 11 + b"c"


def test_host_config_passes_over_vendor_clangs():
    header = """
#if __GNUC__ > 13

#error -- unsupported GNU version!
#if (__clang_major__ >= 12) || (__clang_major__ < 3)
#error -- unsupported HOS clang version!
#if (__clang_major__ >= 18) || (__clang_major__ < 3)
#error -- unsupported clang version!
#if _MSC_VER < 1910 || _MSC_VER >= 1950
#error -- unsupported Microsoft Visual Studio version!
"""
    assert host_config.read(header) == CompilerLimits(13, Version("17"), 1910, 1949)
    assert host_config.read("nothing") is None


@pytest.mark.parametrize(
    ("symbol", "name", "abi"),
    [
        ("_ZN3c106detail14torchCheckFailEPKcS2_jRKSs", "c10::detail::torchCheckFail(... std::string ...)", "old"),
        ("_Z3fooRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", "foo(... std::__cxx11::string ...)", "new"),
        ("_ZNK1a1B4nameB5cxx11Ev", "a::B::name[abi:cxx11]()", "new"),
        ("_ZN2at7SsizeOfEi", "at::SsizeOf(...)", None),
        ("_ZN3c105ErrorC2Ev", "c10::Error::Error()", None),
        ("ncclCommResume", "ncclCommResume", None),
    ],
)
def test_mangling(symbol, name, abi):
    assert (mangling.demangle(symbol), mangling.string_abi(symbol)) == (name, abi)


@pytest.mark.parametrize(
    ("cuda", "driver", "brand", "holds"),
    [
        ("12.6", "560.35", None, True),
        ("12.2", "535.104.05", "tesla", True),
        ("12.2", "535", "tesla", True),
        ("12.2", "535", "geforce", False),
        ("12.3", "545", "tesla", False),
        ("12.2", "535", None, None),
    ],
)
def test_container_demands(cuda, driver, brand, holds):
    expression = "cuda>=12.6 brand=tesla,driver>=535,driver<536"
    assert (
        container_demands.holds(expression, {"cuda": Version(cuda), "driver": Version(driver), "brand": brand}) is holds
    )
