"""What one compiled file of a remote wheel links and holds: from its first bytes, or from all of them."""

import re
from collections.abc import Collection

from gpucompat.formats import fatbin
from gpucompat.formats.blob import FormatError
from gpucompat.formats.elf import MAGIC, Elf
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.sources.project.remote_archive import Archive

PREFIX = 256 << 10  # packed bytes, which hold the string table of all but the largest libraries
_STRINGS = re.compile(rb"[\x20-\x7e\0]{32,}")
_SONAME = re.compile(rb"(?<=\0)lib[\w.+-]{1,80}?\.so(?:\.[0-9]{1,9}){0,4}(?=\0)")
# A runtime that is linked in, and a program that uses the driver's API through dlopen, both hold this name.
_DRIVER = b"libcuda.so"


class Library(NamedTuple):
    path: str
    is_whole: bool = False  # so what is not listed here is not in it
    links: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()  # the sonames in its text, of the libraries that were asked about
    has_cuda_inside: bool = False
    targets: tuple[str, ...] = ()
    cuda: Version | None = None  # that compiled its GPU code
    ptx: Version | None = None


def from_its_start(archive: Archive, path: str) -> Library:
    """The list of what it links follows the GPU code, but the names are in a table that usually comes first."""
    data = archive.start(path, PREFIX)
    if not data.startswith(MAGIC):
        return Library(path)
    # Every library links the C library, which tells that table from other text.
    table = next((run[0] for run in _STRINGS.finditer(data) if b"\0libc.so.6\0" in run[0]), b"")
    return Library(
        path,
        links=tuple(name.decode() for name in _SONAME.findall(table)),
        has_cuda_inside=b"\0__cudaRegisterFatBinary\0" in data,
    )


def _opened(elf: Elf, libraries: Collection[str]) -> tuple[str, ...]:
    texts = {name: elf.text_after(f"lib{name}.so.".encode(), 8) or "" for name in libraries}
    return tuple(f"lib{name}.so.{digits}" for name, text in texts.items() if (digits := Version.find(text[:4])))


def _with_gpu_code(library: Library, elf: Elf) -> Library:
    section = elf.fatbins()
    if section is None:
        return library._replace(has_cuda_inside=elf.text_after(_DRIVER) is not None)
    try:
        code = fatbin.read(section)
    except FormatError:
        return library._replace(has_cuda_inside=True, is_whole=False)
    cuda = fatbin.toolkit(section, code.sample) if code.sample else None
    targets = tuple(target for group in code.groups for target in group.targets)
    return library._replace(has_cuda_inside=True, targets=targets, cuda=cuda.cut() if cuda else None, ptx=code.ptx)


def from_all_of_it(archive: Archive, path: str, may_open: Collection[str]) -> Library:
    try:
        elf = Elf(archive.whole(path))
        if elf.damage:
            return Library(path)
        return _with_gpu_code(Library(path, is_whole=True, links=elf.needed, opens=_opened(elf, may_open)), elf)
    except FormatError:
        return Library(path)
