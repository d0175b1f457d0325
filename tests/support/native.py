"""Small real libraries and programs, compiled for the tests."""

import shutil
import struct
import subprocess
from pathlib import Path

import pytest

STAND_IN = Path(__file__).with_name("stand_in.c")


def compile_c(source, output, *flags, compiler="gcc"):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    output.parent.mkdir(parents=True, exist_ok=True)
    language = "c++" if "++" in compiler else "c"
    command = [compiler, "-x", language, "-", "-x", "none", "-o", output, "-Wl,--no-as-needed", *flags]
    done = subprocess.run(list(map(str, command)), input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return output


def library(path, source="int nothing;", *flags, soname=None, compiler="gcc"):
    return compile_c(source, path, "-shared", "-fPIC", f"-Wl,-soname,{soname or path.name}", *flags, compiler=compiler)


def program(path, *flags, source="int main(void) { return 0; }", compiler="gcc"):
    return compile_c(source, path, "-Wl,--allow-shlib-undefined", *flags, compiler=compiler)


def rpath(*folders):
    return "-Wl,--disable-new-dtags,-rpath," + ":".join(map(str, folders))


def runpath(*folders):
    return "-Wl,--enable-new-dtags,-rpath," + ":".join(map(str, folders))


def stand_in(folder, *flags):
    library(folder / "libcuda.so.1", STAND_IN.read_text(), "-DLIBCUDA", *flags)
    library(folder / "libnvidia-ml.so.1", STAND_IN.read_text(), *flags)
    return folder


def stub(folder):
    """Built as NVIDIA's is: every call only returns CUDA_ERROR_STUB_LIBRARY."""
    source = "int cuInit(void) { return 34; } int cuDriverGetVersion(void) { return 34; }"
    return library(folder / "libcuda.so.1", source, "-O2", "-nostdlib", "-fcf-protection=none").parent


def curand(path, number, extra=""):
    return library(
        path, f"int curandGetVersion(int *v) {{ *v = {number}; return 0; }} {extra}", soname="libcurand.so.10"
    )


def bare_elf(soname=None, needed=(), rpath=None, runpath=None, machine=62, nodefaultlib=False):
    """The bytes of a library without code, which glibc can load. Writing them is far quicker than linking."""
    named = [(1, name) for name in needed] + [(14, soname), (15, rpath), (29, runpath)]
    strings, tags = b"\0", []
    for tag, text in named:
        if text is not None:
            tags.append((tag, len(strings)))
            strings += f"{text}\0".encode()
    strings += bytes(-len(strings) % 8)
    # The headers are followed by a hash table with one empty bucket, the null symbol, and the strings.
    tables = struct.pack("<4I", 1, 1, 0, 0) + bytes(24) + strings
    hash_at, symbols_at, strings_at, dynamic_at = 232, 248, 272, 232 + len(tables)
    flags = 0x800 if nodefaultlib else 0
    tags += [(4, hash_at), (6, symbols_at), (11, 24), (5, strings_at), (10, len(strings)), (0x6FFFFFFB, flags), (0, 0)]
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in tags)
    end = dynamic_at + len(dynamic)
    header = (
        b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 3, machine, 1, 0, 64, 0, 0, 64, 56, 3, 64, 0, 0)
    )
    segment = struct.Struct("<IIQQQQQQ")
    load = segment.pack(1, 6, 0, 0, 0, end, end, 4096)
    dynamic_segment = segment.pack(2, 6, dynamic_at, dynamic_at, 0, len(dynamic), len(dynamic), 8)
    stack = segment.pack(0x6474E551, 6, 0, 0, 0, 0, 0, 16)
    return header + load + dynamic_segment + stack + tables + dynamic
