"""Compiled files, the loader's cache and images."""

import contextlib
import gzip
import os
import sys
import tempfile
import threading
from pathlib import Path

from gpucompat.formats import elf, fatbin, image_manifest, pe
from gpucompat.formats.blob import BytesBlob, FormatError
from gpucompat.formats.ldcache import LdCache
from gpucompat.model.errors import InputError
from gpucompat.system.files import LARGEST_TEXT
from gpucompat.system.image import Archive, open_image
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
    _binary(
        elf.Elf,
        data,
        elf.Elf.version_needs,
        lambda one: one.versions,
        lambda one: one.exports_like("_Z"),
        lambda one: one.imports(one.needed, ("nccl", "w")),
    )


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


def _archive_of(data):
    """A tar header's checksum stops most mutations, so an input may also give only the files that go into one."""
    kind, *parts = data.split(b"\n", 3)
    if kind not in (b"docker", b"oci", b"large") or len(parts) < 3:
        return data
    manifest, config, layer = parts
    if kind == b"large":
        # A pipe's layer is only looked into if it is larger than this.
        layer += bytes(LARGEST_TEXT)
    files = {"blobs/a/3": layer, "blobs/a/2": config}
    if kind == b"oci":
        return trees.tar({**files, "blobs/a/1": manifest, "index.json": b'{"manifests":[{"digest":"a:1"}]}'})
    return trees.tar({**files, "manifest.json": manifest})


def read_pipe(data):
    if sys.platform == "win32":
        return
    reading, writing = os.pipe()

    def feed():
        with contextlib.suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(_archive_of(data))

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        with contextlib.suppress(InputError):
            archive = Archive(f"/dev/fd/{reading}", lambda _: None)
            for listed in archive.each(None):
                files = archive.read(listed).machine().files
                for path in files.glob("", "*/*"):
                    files.read(path)
    finally:
        os.close(reading)
        feeder.join()


def seeds():
    layer = trees.tar(
        {"a": None, "a/f": b"x", "a/l": ("link", "../a/f"), "a/h": ("hardlink", "a/f"), "a/.wh.g": b"", "n" * 150: b"y"}
    )
    config = b'{"os":"linux","architecture":"amd64","config":{"Env":["A=b"]}}'
    listing = b'[{"Config":"blobs/a/2","RepoTags":["app:1"],"Layers":["blobs/a/3"]}]'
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
        "pipe": [
            archive := trees.docker_archive([layer]),
            gzip.compress(archive, mtime=0),
            b"\n".join([b"docker", listing, config, gzip.compress(layer, mtime=0)]),
            b"\n".join([b"large", listing, config, layer]),
            b"\n".join([b"oci", b'{"config":{"digest":"a:2"},"layers":[{"digest":"a:3"}]}', config, layer]),
        ],
    }
