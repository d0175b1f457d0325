"""The model of glibc's loader against the loader itself, on random layouts of small libraries."""

import random
import shutil
import subprocess

import pytest

from gpucompat.probes.context import Context
from gpucompat.system.machine import this_machine
from tests.support import native, samples, trees
from tests.support.snapshots import MATRICES

pytestmark = pytest.mark.linux
NAMES = ["liba.so", "libb.so.1", "libc1.so", "libd.so", "libz.so.1"]
MAIN = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **names) {
    for (int i = 1; i < count; i++) if (!dlopen(names[i], RTLD_LAZY)) return 3;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for name in NAMES:
        native.library(folder / name, "int x;", "-nostdlib")
    native.compile_c("int x;", folder / "empty.o", "-c", "-fPIC")
    return folder


def linked(path, needs, search_path, parts):
    command = ["ld", "-shared", "-soname", path.name, "-o", path, parts / "empty.o", *needs, *search_path]
    subprocess.run(command, check=True, capture_output=True)


def written(path, needs, search_path, parts):
    """The same library as `linked` makes, in far less time."""
    options = {}
    if search_path:
        options["rpath" if search_path[0] == "--disable-new-dtags" else "runpath"] = search_path[-1]
    trees.write(path, native.bare_elf(path.name, [need.name for need in needs], **options))


def layout(rng, top, parts, make_library):
    folders = [top / name for name in ("d0", "d1", "d2", "d1/sub", "cwd", "lib/x86_64-linux-gnu", "lib64")]
    for folder in folders:
        folder.mkdir(parents=True)
    trees.link(top / "alias", top / "d1/sub")

    def entries(most):
        choices = [
            *map(str, folders[:4]),
            f"{top}/alias",
            "$ORIGIN",
            "${ORIGIN}/../d2",
            "$ORIGIN/..",
            f"{top}/$LIB",
            "",
            ".",
            "../d0",
            "/nowhere",
        ]
        return rng.sample(choices, rng.randint(1, most))

    def search_path():
        kind = rng.choice([None, "--disable-new-dtags", "--enable-new-dtags"])
        return [kind, "-rpath", ":".join(["/none", *entries(4)])] if kind else []

    for index, name in enumerate(NAMES):
        for folder in rng.sample(folders, rng.randint(2, 6)):
            kind, needs = rng.random(), [parts / other for other in NAMES[index + 1 :] if rng.random() < 0.35]
            if kind < 0.1:
                trees.write(folder / name, samples.elf(name, machine=183))
            elif kind < 0.12:
                trees.write(folder / name, "not a library, though long enough to be read as one " * 9)
            else:
                make_library(folder / name, needs, search_path(), parts)
                if kind > 0.9:
                    moved = shutil.move(folder / name, rng.choice(folders) / f"{name}.{folder.name}")
                    trees.link(folder / name, moved)
    needs = [parts / name for name in NAMES if rng.random() < 0.4]
    native.program(top / "d0/main", *needs, "-ldl", *(f"-Wl,{word}" for word in search_path()), source=MAIN)
    environ = {"LD_LIBRARY_PATH": rng.choice(":;").join(entries(5))} if rng.random() < 0.8 else {}
    if rng.random() < 0.2:
        environ["LD_PRELOAD"] = rng.choice([NAMES[3], f"{top}/d2/{NAMES[2]}"])
    return environ, rng.sample([*NAMES, f"{top}/d1/{NAMES[0]}"], rng.randint(0, 2))


def agrees(seed, top, parts, make_library):
    """Returns whether the program started."""
    environ, opened = layout(random.Random(seed), top, parts, make_library)
    real = subprocess.run([top / "d0/main", *opened], env=environ, cwd=top / "cwd", capture_output=True, text=True)
    machine = this_machine(5)._replace(environ=environ, cwd=str(top / "cwd"))
    process = Context(machine, MATRICES).process(str(top / "d0/main"))
    for name in opened:
        process.request(name, process.main)
    fails = bool(process.missing()) or any(one.file.damage for one in process.loaded.values())
    assert fails == (real.returncode != 0), (seed, real.stderr)
    if not fails:
        assert set(process.loaded) == {line.split()[-1] for line in real.stdout.splitlines() if " /" in line}, seed
    return not fails


def test_three_dozen_layouts(tmp_path, parts):
    assert 12 < sum(agrees(seed, tmp_path / str(seed), parts, written) for seed in range(36)) < 36


@pytest.mark.real
def test_five_hundred_layouts(tmp_path, parts):
    assert sum(agrees(seed, tmp_path / str(seed), parts, linked) for seed in range(1000, 1500)) > 200
