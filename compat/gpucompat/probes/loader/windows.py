"""Windows' search for a DLL.

https://learn.microsoft.com/en-us/windows/win32/dlls/dynamic-link-library-search-order
https://docs.python.org/3/whatsnew/3.8.html#bpo-36085-whatsnew
"""

from collections.abc import Iterator

from gpucompat.model import search
from gpucompat.model.consumer import Copy, Use
from gpucompat.model.paths import file_name, folder_of
from gpucompat.probes.loader.process import Binaries, File, Loaded, Process
from gpucompat.system.machine import Machine

# Names that Windows maps to its own files before it searches.
_BUILTIN = ("api-ms-", "ext-ms-")


class WindowsProcess(Process):
    def __init__(self, machine: Machine, binaries: Binaries, architecture: str) -> None:
        super().__init__(machine, binaries, architecture)
        self._added: tuple[str, ...] = ()

    def key(self, name: str) -> str:
        return name.lower()

    def own_name(self, loaded: Loaded) -> str:
        return file_name(loaded.how.path)

    def add_folder(self, folder: str) -> None:
        self._added += (folder,)

    def _folders(self, by: Loaded | None) -> Iterator[Copy]:
        opened = by
        while opened and opened.parent:
            opened = opened.parent
        # Python opens an extension with LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS.
        if opened and opened is not self.main:
            yield Copy(folder_of(opened.how.path), via="the folder of the file that is opened")
        if self.main:
            yield Copy(folder_of(self.main.how.path), via="the program's folder")
        for folder in self._added:
            yield Copy(folder, via="os.add_dll_directory", entry=folder)
        if not self.machine.windows:
            return
        windows = self.machine.environ.get("SYSTEMROOT", "C:\\Windows")
        system = {"i386": "SysWOW64"}.get(self.architecture, "System32")
        yield Copy(f"{windows}\\{system}", via=search.SYSTEM_FOLDER)
        # Only the standard search goes on from here, and Python does not use it for the imports of an extension.
        if by is None or by.native or self.searches_path:
            yield Copy(f"{windows}\\System", via="the Windows folder")
            yield Copy(windows, via="the Windows folder")
            yield Copy(self.machine.cwd, via="the current folder")
            for entry in filter(None, self.machine.entries("PATH")):
                yield Copy(self.machine.absolute(entry.strip('"')), via=search.PATH, entry=entry)

    def candidates(self, name: str, by: Loaded | None) -> Iterator[Copy]:
        if self.is_builtin(name):
            return
        for folder in self._folders(by):
            path = self.in_folder(folder.path, name)
            if path and self.machine.files.is_file(path):
                yield folder._replace(path=path)

    def search_folders(self) -> Iterator[str]:
        return (folder.path for folder in self._folders(None))

    def is_builtin(self, name: str) -> bool:
        return name.lower().startswith(_BUILTIN)

    def passes_over(self, file: File) -> bool:
        """A DLL of another machine type is passed over by `matches`, and only if a fitting one follows."""
        return False

    def matches(self, name: str, by: Loaded | None) -> Iterator[tuple[Copy, File]]:
        # Windows goes on searching after a wrong machine type, and reports error 193 if it finds nothing better.
        wrong = []
        for copy, file in super().matches(name, by):
            if file.binary and file.binary.machine != self.architecture:
                damage = f"it is built for {file.binary.machine}, not {self.architecture} (WinError 193)"
                wrong.append((copy, file._replace(damage=damage)))
            else:
                yield copy, file
        yield from wrong

    def _load_needs(self, waiting: list[Loaded], use: Use) -> None:
        for loaded in waiting:
            # Windows' own DLLs import hundreds of others, which an installation of CUDA can't break.
            if loaded.how.via == search.SYSTEM_FOLDER:
                continue
            assert loaded.file.binary
            for name in loaded.file.binary.needed:
                self._resolve(name, loaded, waiting, listed=True, use=use)
            # A delayed import is loaded at its first call, which may never come, so its absence is no fault.
            for name in getattr(loaded.file.binary, "delayed", ()):
                if not self.holder(name) and next(self.matches(name, loaded), None):
                    self._resolve(name, loaded, waiting, listed=True, use="optional")
