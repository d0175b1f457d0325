"""The members of a remote wheel, and what a remote wheel or source archive says that it requires."""

import contextlib
import gzip
import os
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from email.parser import HeaderParser
from urllib.parse import unquote, urlsplit

from gpucompat.formats.blob import Blob, FileBlob
from gpucompat.model.record import NamedTuple
from gpucompat.sources.project.remote_file import Network, RangedFile, RemoteError

LARGEST_SOURCE = 16 << 20  # that is searched for its metadata
_LARGEST_TEXT = 1 << 20
# Real libraries unpack to under ten times their size.
_MOST_GROWTH = 40
_STEP = 16 << 10
# A member's own header, with its name, comes before its data.
_ROOM_FOR_A_HEADER = 1024
# The standard library unpacks bzip2 and LZMA without a limit, and a few hundred bytes of them can hold gigabytes.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError, OSError)


class Metadata(NamedTuple):
    requires: tuple[str, ...] = ()  # as they are written
    python: str = ""


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _metadata(text: str) -> Metadata:
    fields = HeaderParser().parsestr(text)
    requires = tuple(" ".join(str(line).split()) for line in fields.get_all("Requires-Dist", []))
    return Metadata(requires=requires, python=str(fields.get("Requires-Python", "")).strip())


@contextlib.contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise RemoteError("it is not a sound archive") from None


class Archive:
    """Every method raises RemoteError."""

    def __init__(self, network: Network, url: str) -> None:
        self._file = RangedFile(network, url)
        with _undamaged():
            self._zip = zipfile.ZipFile(self._file)
        self.packed = {member.filename: member.compress_size for member in self._zip.infolist()}

    def _pieces(self, path: str, packed: int) -> Iterator[bytes]:
        """What the first `packed` bytes of a member unpack to. A deflated member can only be read from its start."""
        member = self._zip.getinfo(path)
        if member.compress_type not in _METHODS:
            raise RemoteError("a file in it is packed by another method than deflate")
        end = member.header_offset + _ROOM_FOR_A_HEADER + min(packed, member.compress_size)
        allowed = _MOST_GROWTH * min(packed, member.compress_size) + _LARGEST_TEXT
        is_whole = packed >= member.compress_size
        self._file.expect(end)
        try:
            with _undamaged(), self._zip.open(member) as stream:
                assert isinstance(stream, zipfile.ZipExtFile)
                while is_whole or self._file.tell() + _STEP <= end or not stream.tell():
                    piece = stream.read1(16 * _STEP if is_whole else _STEP)
                    if not piece:
                        return
                    if (allowed := allowed - len(piece)) < 0:
                        raise RemoteError(f"a file in it unpacks to more than {_MOST_GROWTH} times its size")
                    yield piece
        finally:
            self._file.expect(0)

    def start(self, path: str, packed: int) -> bytes:
        return b"".join(self._pieces(path, packed))

    def text(self, path: str) -> str:
        """Of a small file; "" if there is none."""
        return self.start(path, 4 * _STEP).decode(errors="replace") if path in self.packed else ""

    def whole(self, path: str) -> Blob:
        """In a temporary file, since a library can take gigabytes."""
        try:
            with tempfile.TemporaryFile() as copy:
                copy.writelines(self._pieces(path, self.packed[path]))
                copy.flush()
                return FileBlob(os.dup(copy.fileno()), copy.tell())
        except OSError as error:
            raise RemoteError(f"it can't be unpacked ({error.strerror})") from None

    def metadata(self) -> Metadata:
        path = next((one for one in self.packed if re.fullmatch(r"[^/]+(\.dist-info/METADATA|/PKG-INFO)", one)), None)
        if path is None:
            raise RemoteError("it has no METADATA")
        return _metadata(self.text(path))


def _from_requires_txt(text: str) -> tuple[str, ...]:
    """setuptools' own form, in which a line [EXTRA:MARKER] heads the requirements that it applies to."""
    found, marker = [], ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            marker = " and ".join(filter(None, (condition and f"({condition})", extra and f'extra == "{extra}"')))
        else:
            found.append(f"{line} ; {marker}" if marker else line)
    return tuple(found)


class _Unpacking(gzip.GzipFile):
    """tarfile takes a long name or an extended header into memory, at whatever size the archive gives it."""

    def __init__(self, file: RangedFile) -> None:
        super().__init__(fileobj=file, mode="rb")
        self._file, self._done, self.allowed = file, 0, _LARGEST_TEXT

    def read(self, size: int | None = -1) -> bytes:
        if self._done > self.allowed:
            raise RemoteError("it is not a sound archive")
        self._file.expect(self._file.tell() + 16 * _STEP)
        data = super().read(size)
        self._done += len(data)
        return data


def source_metadata(network: Network, url: str) -> Metadata:
    """What a source archive recorded when it was made. Its build, which is never run, might ask for more."""
    if file_name(url).endswith(".zip"):
        return Archive(network, url).metadata()
    file, found = RangedFile(network, url), None
    # tarfile passes over a member without holding it, but has to unpack it.
    allowed = _MOST_GROWTH * LARGEST_SOURCE
    unpacking = _Unpacking(file)
    with _undamaged(), tarfile.open(fileobj=unpacking, mode="r|") as archive:
        for member in archive:
            unpacking.allowed = member.offset_data + member.size + _LARGEST_TEXT
            is_info = re.fullmatch(r"[^/]+/PKG-INFO", member.name)
            is_list = re.fullmatch(r"[^/]+/(?:\w+/)?[^/]+\.egg-info/requires\.txt", member.name)
            stream = archive.extractfile(member) if member.isfile() and (is_info or is_list) else None
            if stream:
                text = stream.read(_LARGEST_TEXT).decode(errors="replace")
                found = _metadata(text) if is_info else Metadata(_from_requires_txt(text))
            if found and found.requires:
                return found
            if file.tell() > LARGEST_SOURCE or member.offset_data + member.size > allowed:
                raise RemoteError(f"its requirements are not in its first {LARGEST_SOURCE >> 20} MB")
    if found is None:
        raise RemoteError("it has no PKG-INFO")
    return found
