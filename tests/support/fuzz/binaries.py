"""Compiled files, the loader's cache and images."""

import contextlib
import gzip
import tempfile
from pathlib import Path

from gpucompat.formats import elf, fatbin, image_manifest, pe
from gpucompat.formats.blob import BytesBlob, FormatError
from gpucompat.formats.ldcache import LdCache
from gpucompat.model.errors import InputError
from gpucompat.system.image import open_image
from tests.support import samples, trees


def _each(*steps):
    for step in steps:
        with contextlib.suppress(FormatError):
            step()


def _binary(kind, data, *more):
    with contextlib.suppress(FormatError):
        binary = kind(BytesBlob(data))
        _each(binary.imports, binary.fatbins, lambda: binary.body("offered", 99), lambda: binary.text_after(b"x"))
        _each(*(lambda step=step: step(binary) for step in more))


def read_elf(data):
    _binary(elf.Elf, data, elf.Elf.version_needs, lambda one: one.versions, lambda one: one.exports_like("_Z"))


def read_pe(data):
    _binary(
        pe.Pe, data, pe.Pe.file_version, lambda one: list(one.export_names()), lambda one: one.imports(pe.DELAY_IMPORTS)
    )


def read_fatbin(data):
    with contextlib.suppress(FormatError):
        code = fatbin.read(BytesBlob(data))
        if code.sample:
            fatbin.toolkit(BytesBlob(data), code.sample)


def read_ld_cache(data):
    with contextlib.suppress(FormatError):
        cache = LdCache(data)
        for name in cache.sonames():
            cache.paths(name)


def read_manifest(data):
    parts = [*data.split(b"\n"), b"", b"", b""]
    files = {
        "index.json" if data.startswith(b"{") else "manifest.json": parts[0],
        "blobs/a/1": parts[1],
        "blobs/a/2": parts[2],
    }
    with contextlib.suppress(FormatError):
        image_manifest.choose(files.get, None, "x86_64")


def read_layer(data):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.suppress(InputError):
        files = open_image(str(trees.write(Path(folder, "i.tar"), trees.docker_archive([data]))), None, print).files
        for path in files.glob("", "*/*"):
            files.read(path)


def seeds():
    layer = trees.tar(
        {"a": None, "a/f": b"x", "a/l": ("link", "../a/f"), "a/h": ("hardlink", "a/f"), "a/.wh.g": b"", "n" * 150: b"y"}
    )
    config = b'{"os":"linux","architecture":"amd64","config":{"Env":["A=b"]}}'
    return {
        "elf": [samples.elf(needed=["libc.so.6"], gpu_code=samples.kernels(75))],
        "pe": [samples.pe(["a.dll"], ["b.dll"], gpu_code=samples.kernels(75))],
        "fatbin": [
            samples.kernels(75, 80) + samples.fatbin((1, 90, 0, b"ptx"), (2, 90, 0x2000, b"\x2fab\x02\x00\x01"))
        ],
        "ld-cache": [samples.ld_cache({"liba.so": "/lib/liba.so", "libb.so": "/lib/libb.so"})],
        "manifest": [
            b'{"manifests":[{"digest":"a:1"}]}\n{"config":{"digest":"a:2"},"layers":[{"digest":"a:3"}]}\n' + config,
            b'[{"Config":"blobs/a/1","Layers":["l"]}]\n' + config,
        ],
        "layer": [layer, gzip.compress(layer, mtime=0)],
    }
