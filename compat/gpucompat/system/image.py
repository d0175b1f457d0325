"""A `docker save` or OCI archive as a file system. Nothing is extracted under its own name.

Plain layers are read in place. From compressed ones, the files that a probe could read go to one
temporary file that has no name, so it is gone when we end, however we end.
https://github.com/opencontainers/image-spec/blob/main/layer.md
"""

import contextlib
import errno
import hashlib
import os
import platform
import posixpath
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Union

from gpucompat.formats import image_manifest, tar
from gpucompat.formats.blob import Blob, FileBlob, FormatError
from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple
from gpucompat.system import inputs, piped, streams
from gpucompat.system.files import LARGEST_TEXT, MOST_LINKS, Entry, Kind, ResolvingFiles, RootFiles, open_regular
from gpucompat.system.machine import DEFAULT_PATH, Machine, Progress

MOST_ENTRIES = 2_000_000
MOST_NAME_BYTES = 256 << 20
LARGEST_UNPACKED = 256 << 30
WHITEOUT, OPAQUE = ".wh.", ".wh..wh..opq"


class _Node(NamedTuple):
    kind: Kind
    layer: int
    size: int = 0
    store: Blob | None = None
    offset: int = 0
    link: str = ""


_Folder = dict[str, Union[_Node, "_Folder"]]


class _Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115 - closed by `finish`
        self.blob = FileBlob(os.dup(self._file.fileno()), 0)

    def add(self, head: bytes, stream: streams.UnpackedStream, size: int | None) -> int:
        """Append `head` and the next `size` bytes, or all the rest. Returns where they start."""
        start, left = self.blob.size, LARGEST_UNPACKED if size is None else size
        self.blob.size += self._file.write(head)
        while left and (data := stream.take(min(left, streams.CHUNK))):
            self.blob.size += self._file.write(data)
            left -= len(data)
        return start

    def finish(self) -> None:
        self._file.close()


class ImageFiles(ResolvingFiles):
    def __init__(self, top: _Folder | None = None) -> None:
        super().__init__()
        self._top: _Folder = top or {}
        self._entries = self._name_bytes = 0

    def afresh(self) -> "ImageFiles":
        """The same files for another diagnosis, which must not inherit what this one could not read."""
        return ImageFiles(self._top)

    def _find(self, path: str) -> _Node | _Folder | None:
        node: _Node | _Folder | None = self._top
        for part in path.split("/")[1:]:
            node = node.get(part) if isinstance(node, dict) else None
        return node

    def _entry(self, path: str) -> Entry | None:
        node = self._find(path)
        if isinstance(node, _Node):
            # Hard links are the entries whose contents lie in the same place.
            inode = None if node.store is None else (id(node.store), node.offset)
            return Entry(node.kind, node.size, node.link, inode)
        return None if node is None else _DIR

    def _list(self, folder: str) -> list[str]:
        node = self._find(self._existing(folder))
        return list(node) if isinstance(node, dict) else []

    def open(self, path: str) -> Blob:
        node = self._find(self._existing(path))
        if not isinstance(node, _Node) or node.kind != "file":
            raise OSError(errno.EINVAL, "it is not a regular file")
        if node.store is None:
            raise OSError(errno.EFBIG, "it is not a program, a library or a small file")
        return node.store.part(node.offset, node.size)

    def _count(self, size: int) -> None:
        self._entries += 1
        self._name_bytes += size
        if self._entries > MOST_ENTRIES or self._name_bytes > MOST_NAME_BYTES:
            raise FormatError(f"it has more than {MOST_ENTRIES:,} entries or {MOST_NAME_BYTES >> 20} MB of names")

    def _folder(self, path: str) -> _Folder:
        """The folder that an entry goes into. It is made if need be, and links on the way are followed."""
        chain, waiting, links = [self._top], path.split("/")[::-1], 0
        while waiting:
            part = waiting.pop()
            if part == "..":
                del chain[max(1, len(chain) - 1) :]
            elif part not in ("", "."):
                node = chain[-1].get(part)
                if isinstance(node, _Node) and node.kind == "link":
                    if (links := links + 1) > MOST_LINKS:
                        raise FormatError(f"the links on the way to {path[:200]} form a loop")
                    waiting += node.link.split("/")[::-1]
                    del chain[1 if node.link.startswith("/") else len(chain) :]
                    continue
                if not isinstance(node, dict):
                    self._count(len(part))
                    node = chain[-1][part] = {}
                chain.append(node)
        return chain[-1]

    def add_layer(
        self,
        blob: Blob,
        *,
        layer: int,
        spool: _Spool | None,
        report: streams.Report,
        limit: int,
        without_end: Callable[[], None] = lambda: None,
        has_holes: bool = False,
    ) -> int:
        """Returns the layer's unpacked size."""
        packed = streams.unpacked(blob, limit, report) if spool else None
        stream = packed or streams.PlainStream(blob, report)
        last: tuple[str, _Folder] | None = None
        for member in tar.members(stream, without_end):
            if max(len(member.name), len(member.link)) > 4096:
                raise FormatError("it has a name of more than 4,096 characters")
            parent, name = posixpath.split(posixpath.normpath("/" + member.name.lstrip("/")))
            self._count(len(name) + len(member.link))
            if last is None or last[0] != parent:
                last = parent, self._folder(parent)
            folder = last[1]
            if name.startswith(WHITEOUT):
                _white_out(folder, list(folder) if name == OPAQUE else [name[len(WHITEOUT) :]], layer)
            elif member.kind == "dir":
                if name and not isinstance(folder.get(name), dict):
                    folder[name] = {}
            elif member.kind == "hardlink":
                source_parent, source_name = posixpath.split(posixpath.normpath("/" + member.link.lstrip("/")))
                source = self._folder(source_parent).get(source_name)
                if isinstance(source, _Node):
                    folder[name] = source._replace(layer=layer)
            elif member.kind != "file":
                folder[name] = _Node(member.kind, layer, link=member.link)
            elif packed and spool:
                folder[name] = _keep(member, layer, packed, spool)
            elif has_holes and _is_a_hole(member, blob, stream.position):
                folder[name] = _Node("file", layer, size=member.size)
            else:
                folder[name] = _Node("file", layer, size=member.size, store=blob, offset=stream.position)
        return stream.position


_DIR = Entry("dir")


def _is_a_hole(member: tar.Member, blob: Blob, offset: int) -> bool:
    return member.size > LARGEST_TEXT and not piped.is_a_program(blob.read_up_to(offset, piped.MAGIC_SIZE))


def _keep(member: tar.Member, layer: int, stream: streams.UnpackedStream, spool: _Spool) -> _Node:
    stream.expect(member.size)
    head = stream.take(min(piped.MAGIC_SIZE, member.size))
    small = member.size <= LARGEST_TEXT and not member.name.endswith((".pyc", ".a"))
    if not (small or piped.is_a_program(head)):
        return _Node("file", layer, size=member.size)
    offset = spool.add(head, stream, member.size - len(head))
    return _Node("file", layer, size=member.size, store=spool.blob, offset=offset)


def _white_out(folder: _Folder, names: list[str], layer: int) -> None:
    """A whiteout hides what lower layers made, and nothing of its own layer."""
    folders, visited = [(folder, names)], []
    while folders:
        parent, children = folders.pop()
        for name in children:
            node = parent.get(name)
            if isinstance(node, dict):
                folders.append((node, list(node)))
                visited.append((parent, name))
            elif node and node.layer < layer:
                del parent[name]
    for parent, name in reversed(visited):
        if not parent[name]:
            del parent[name]


class _Reporter:
    """Says how far the reading has come, at most once a second."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._due = time.monotonic() + 1

    def of(self, what: str, size: int | None) -> streams.Report:
        def report(done: int) -> None:
            if time.monotonic() > self._due:
                self._due = time.monotonic() + 1
                of_all = "" if size is None else f" of {size >> 20}"
                self._progress(f"reading {what}: {done >> 20}{of_all} MB")

        return report


def _unpacked_whole(blob: Blob, reporter: _Reporter) -> Blob:
    if not blob.size:
        raise FormatError("it is empty")
    packed = streams.unpacked(blob, LARGEST_UNPACKED, reporter.of("the archive", blob.size))
    if not packed:
        return blob
    spool = _Spool()
    spool.add(b"", packed, None)
    spool.finish()
    return spool.blob


def _in_place(path: str) -> Blob | None:
    """None for a pipe."""
    if path != "-":
        return None if stat.S_ISFIFO(os.stat(path).st_mode) else open_regular(path)
    if sys.stdin is None:
        raise FormatError("standard input is closed")
    if sys.stdin.isatty():
        raise FormatError("standard input is a terminal; pipe an image in: docker save IMAGE | gpucompat ... --image -")
    descriptor = sys.stdin.fileno()
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and os.lseek(descriptor, 0, os.SEEK_CUR) == 0:
        return FileBlob(os.dup(descriptor), status.st_size)
    return None


def _document(archive: ResolvingFiles, name: str) -> bytes | None:
    data = archive.read(f"/{name}")
    for path, why in archive.unread.reasons.items():
        raise FormatError(f"{path.lstrip('/') or 'its folder'}: {why}")
    return data


def _stored(archive: ResolvingFiles, layer: image_manifest.Layer) -> Blob:
    if obstacle := archive.obstacle(f"/{layer.name}"):
        raise FormatError(f"{obstacle.path.lstrip('/')}: {obstacle.why}")
    if not archive.is_file(f"/{layer.name}"):
        raise FormatError(f"it lacks the layer {layer.name}: is it cut off?")
    blob = archive.open(f"/{layer.name}")
    if layer.size not in (None, blob.size):
        raise FormatError(f"the layer {layer.name} is cut off or damaged: it has {blob.size} of {layer.size} bytes")
    return blob


def _refuse_unless_as_built(blob: Blob, layer: image_manifest.Layer, seen: frozenset[str]) -> None:
    """For a layer that lacks tar's end. Digests of all layers would take as long as copying the image."""
    if layer.unpacked_digest in seen:
        return
    if layer.size is not None or streams.unpacked(blob, 0, lambda _: None):
        # Its size has been compared, or its compression has a checksum.
        return
    digest = hashlib.sha256()
    for at in range(0, blob.size, streams.CHUNK):
        digest.update(blob.read_up_to(at, streams.CHUNK))
    if layer.unpacked_digest != f"sha256:{digest.hexdigest()}":
        raise FormatError("it is cut off" if blob.size else "it is empty")


class Image(NamedTuple):
    """With its layers read."""

    files: ImageFiles
    listed: image_manifest.Image

    def machine(self) -> Machine:
        """For one diagnosis."""
        files, listed = self.files.afresh(), self.listed
        if listed.others:
            why = f"it holds {listed.others + 1} images, and only the first was judged; `gpucompat check` judges each"
            files.unread.add("the rest of the archive", why, "verdict")
        environ = {"PATH": DEFAULT_PATH, **listed.environ}
        return Machine(
            source="image", os="linux", files=files, environ=environ, cwd=listed.folder, command=listed.command
        )


class Archive:
    """A file, a folder or a pipe with images in it; `-` is standard input. It and its methods raise InputError."""

    def __init__(self, path: str, progress: Progress) -> None:
        self._path = path
        self._reporter = _Reporter(progress)
        self._copy: piped.Copy | None = None
        with self._refusing():
            self._files = RootFiles(path) if path != "-" and os.path.isdir(path) else self._members()

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            hint = "; set TMPDIR to a folder with more room" if is_full else ""
            raise InputError(f"--image {self._path}: {error.strerror or error}{hint}") from None
        except ValueError as error:
            why = "it is cut off" if self._copy and not self._copy.has_its_end else error
            raise InputError(f"--image {self._path}: {why}") from None

    def _members(self) -> ImageFiles:
        if stored := _in_place(self._path):
            blob = _unpacked_whole(stored, self._reporter)
        else:
            report = self._reporter.of("standard input" if self._path == "-" else self._path, None)
            with inputs.pipe(self._path) as pipe:
                self._copy = piped.copy(pipe, LARGEST_UNPACKED, report)
            blob = self._copy.blob
        files = ImageFiles()
        files.add_layer(blob, layer=0, spool=None, report=lambda _: None, limit=LARGEST_UNPACKED)
        return files

    def first(self, wanted_platform: str | None) -> image_manifest.Image:
        with self._refusing():
            return image_manifest.choose(partial(_document, self._files), wanted_platform, platform.machine())

    def each(self, wanted_platform: str | None) -> list[image_manifest.Image]:
        with self._refusing():
            return image_manifest.each(partial(_document, self._files), wanted_platform, platform.machine())

    def read(self, listed: image_manifest.Image) -> Image:
        with self._refusing():
            return Image(self._layers(listed), listed)

    def _layers(self, listed: image_manifest.Image) -> ImageFiles:
        files, left = ImageFiles(), LARGEST_UNPACKED
        layers = [_stored(self._files, layer) for layer in listed.layers]
        spool = _Spool() if any(streams.unpacked(blob, 0, lambda _: None) for blob in layers) else None
        seen = self._copy.digests if self._copy else frozenset()
        try:
            for number, (layer, blob) in enumerate(zip(listed.layers, layers, strict=True), 1):
                what = f"layer {number} of {len(layers)}"
                try:
                    left -= files.add_layer(
                        blob,
                        layer=number,
                        spool=spool,
                        report=self._reporter.of(what, blob.size),
                        limit=left,
                        without_end=partial(_refuse_unless_as_built, blob, layer, seen),
                        has_holes=self._copy is not None,
                    )
                except FormatError as error:
                    raise FormatError(f"{what}: {error}") from None
        finally:
            if spool:
                spool.finish()
        return files


def open_image(path: str, wanted_platform: str | None, progress: Progress) -> Machine:
    archive = Archive(path, progress)
    return archive.read(archive.first(wanted_platform)).machine()
