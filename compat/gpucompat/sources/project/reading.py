"""From the file or folder that the user names to a `Project`."""

import errno
import fnmatch
import importlib
import os
import posixpath
import re

from gpucompat.formats import encoding
from gpucompat.formats.blob import FormatError
from gpucompat.formats.project import conda, entries, pyproject, uv_lock
from gpucompat.formats.project.files import Files
from gpucompat.model.errors import InputError
from gpucompat.model.project import Choices, Project
from gpucompat.model.words import listing
from gpucompat.system import inputs

LARGEST = 32 << 20
# The reader for each name, in lower case. The first that matches counts.
_BY_NAME = (
    ("uv.lock", "uv_lock"),
    ("pixi.lock", "pixi_lock"),
    ("poetry.lock", "poetry_lock"),
    ("pylock.toml", "pylock"),
    ("pylock.*.toml", "pylock"),
    ("pixi.toml", "pixi_manifest"),
    ("pyproject.toml", "pyproject"),
    ("*requirements*.txt", "requirements"),
    ("*requirements*.in", "requirements"),
    ("env*.yml", "conda"),
    ("env*.yaml", "conda"),
    ("conda*.yml", "conda"),
    ("conda*.yaml", "conda"),
    ("dockerfile", "dockerfile"),
    ("dockerfile[._-]*", "dockerfile"),
    ("*.dockerfile", "dockerfile"),
    ("containerfile", "dockerfile"),
)
_BY_CONTENT = (
    (r"^created-by *=|^\[\[packages\]\]", "pylock"),
    (r"^content-hash *=", "poetry_lock"),
    (r"^source = \{ (?:registry|editable|virtual) =", "uv_lock"),
    (r"^environments:", "pixi_lock"),
    (r"^dependencies *:", "conda"),
    (r"^\[(?:workspace|dependencies|pypi-dependencies)\]", "pixi_manifest"),
    (r"^\[(?:project|build-system|dependency-groups|tool\.[\w.-]+)\]", "pyproject"),
    (r"(?i)^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)?\S+(?:[ \t]+AS[ \t]+\S+)?[ \t\r]*$", "dockerfile"),
)
# In a folder, the first of these is read.
_PREFERRED = (
    "uv.lock",
    "pixi.lock",
    "poetry.lock",
    "pylock.toml",
    "pixi.toml",
    "pyproject.toml",
    "requirements.txt",
    "environment.yml",
    "environment.yaml",
    "dockerfile",
    "containerfile",
)
_BUILD_CODE = ("setup.py", "setup.cfg")
_OTHER_TOOLS = ("pipfile", "pipfile.lock", "pdm.lock", "conda-lock.yml")
_DEEPEST_MEMBER = 4


class DiskFiles:
    """Only regular files are opened, so that a pipe or a device can't hang us."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            if not os.path.lexists(path):
                return None
            # To `inputs`, a bare - is standard input.
            data = inputs.read_whole("./-" if path == "-" else path, LARGEST)
            try:
                self._texts[path] = encoding.decode(data)
            except FormatError as error:
                raise InputError(f"{path}: {error}") from None
        return self._texts[path]

    def names_in(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder or "."))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return []
        except OSError as error:
            # Windows says this of a name that no folder can have, and wine also of a file.
            if error.errno == errno.EINVAL:
                return []
            raise InputError(f"{folder}: {error.strerror}") from None


def _reader_by_name(name: str) -> str | None:
    if name.lower() in _OTHER_TOOLS or name.endswith(".dockerignore"):
        return None
    return next((reader for pattern, reader in _BY_NAME if fnmatch.fnmatchcase(name.lower(), pattern)), None)


def _read_file(path: str, files: Files, choices: Choices) -> Project:
    name, text = posixpath.basename(path), files.text(path)
    if text is None:
        raise InputError(f"{path}: No such file or directory")
    if name in _BUILD_CODE:
        return Project(file=path, kind="pyproject", platform=choices.platform, unread={path: pyproject.NOT_RUN})
    if not text.strip():
        # That is what a failed export leaves, and a gate must not pass on it.
        raise InputError(f"{path}: it is empty")
    if name.lower() in _OTHER_TOOLS:
        raise InputError(f"{path}: this format is not read; export it as requirements.txt or pylock.toml")
    by_content = (reader for pattern, reader in _BY_CONTENT if re.search(pattern, text, re.MULTILINE))
    reader = _reader_by_name(name) or next(by_content, "requirements")
    if reader == "requirements" and conda.is_export(text):
        reader = "conda"
    project: Project = importlib.import_module(f"gpucompat.formats.project.{reader}").read(path, files, choices)
    return project


def _lists_packages(path: str, files: Files) -> bool:
    """Many a pyproject.toml holds only the settings of tools, and many a requirements.txt nothing."""
    name = posixpath.basename(path)
    if name != pyproject.NAME:
        return name != "requirements.txt" or bool((files.text(path) or "").strip())
    manifest = pyproject.Manifest(path, files)
    return manifest.has_dependencies() or bool(manifest.tool["pixi"] or manifest.uv["workspace"])


def _choose(folder: str, names: list[str], files: Files) -> str:
    by_lower = {name.lower(): name for name in names}
    usual = [by_lower[name] for name in _PREFERRED if name in by_lower]
    for name in usual:
        if _lists_packages(entries.joined(folder, name), files):
            return name
    others = [name for name in names if name not in usual and _reader_by_name(name)]
    if pyproject.Manifest(entries.joined(folder, pyproject.NAME), files).extra_names():
        return pyproject.NAME
    if len(others) > 1:
        raise InputError(f"{folder}: name the file to read; it has {listing(others, 8)}")
    last_resorts = [name for name in names if name in _BUILD_CODE or name.lower() in _OTHER_TOOLS]
    for name in (*others, *usual, *reversed(last_resorts)):
        return name
    raise InputError(f"{folder}: it has no lock, pyproject.toml, requirements.txt, environment.yml or Dockerfile")


def _workspace_lock(folder: str, files: Files) -> tuple[str, str] | None:
    """The uv.lock above that has this folder as a member of its workspace, and the member's path from there."""
    parts = os.path.abspath(folder).split(os.sep)
    for depth in range(1, min(_DEEPEST_MEMBER + 1, len(parts))):
        path, member = entries.joined(folder, "../" * depth + "uv.lock"), "/".join(parts[-depth:])
        if not os.path.isfile(path) or not pyproject.beside(path, files).uv["workspace"]:
            continue
        if re.search(
            rf'^source = {{ (?:editable|virtual) = "{re.escape(member)}"', files.text(path) or "", re.MULTILINE
        ):
            return path, member
    return None


def _image_that_installs(
    project: Project, folder: str, names: list[str], files: Files, choices: Choices
) -> Project | None:
    """A Dockerfile that installs this very file tells all that the file does, and what it is installed into."""
    name = next((name for name in names if name.lower() == "dockerfile"), None)
    if name is None or project.kind not in ("requirements", "conda"):
        return None
    try:
        built = _read_file(entries.joined(folder, name), files, choices)
    except InputError:
        # The user has not named it, and the remark says that it was passed over.
        return None
    sources = {wanted.location.file for install in built.installs for wanted in install.packages}
    return built if project.file in sources else None


def _read_folder(folder: str, files: Files, choices: Choices) -> Project:
    names = [name for name in files.names_in(folder) if not os.path.isdir(posixpath.join(folder, name))]
    if pyproject.NAME in names and "uv.lock" not in names and (found := _workspace_lock(folder, files)):
        name, member = found
        project = uv_lock.read(name, files, choices, member=member)
    else:
        name = _choose(folder, names, files)
        project = _read_file(entries.joined(folder, name), files, choices)
        if built := _image_that_installs(project, folder, names, files, choices):
            name, project = posixpath.basename(built.file), built
    # The manifest beside a lock was read with it.
    manifests = (pyproject.NAME, "pixi.toml") if "lock" in project.kind else ()
    known = [other for other in names if _reader_by_name(other) or other.lower() in _OTHER_TOOLS]
    passed_over = [other for other in known if other != name and other not in manifests]
    remark = f"Read {project.file}"
    if passed_over:
        remark += f", and passed over {listing(passed_over, 6)}"
    return project._replace(remarks=(f"{remark}.", *project.remarks))


def read(path: str, choices: Choices) -> Project:
    """Raises InputError for a file that is missing or malformed, and for a choice that the project does not offer."""
    if not path:
        raise InputError("the project's path is empty")
    path = path.replace(os.sep, "/")
    if os.path.isdir(path):
        return _read_folder(path, DiskFiles(), choices)
    return _read_file(path.removeprefix("./"), DiskFiles(), choices)
