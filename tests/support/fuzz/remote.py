"""What --resolve reads: wheels, source archives, an index's pages, and pip's and uv's settings. Nothing is sent."""

import contextlib
import gzip
import io
import json
import os
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

from gpucompat.formats.compression import GZIP_MAGIC
from gpucompat.matrix.rows import Wheel
from gpucompat.model import codec
from gpucompat.model.errors import InputError
from gpucompat.model.project import Install, Location, Platform, Project, Wanted
from gpucompat.model.version import Version
from gpucompat.sources.project import remote, remote_archive, remote_index, remote_settings
from gpucompat.sources.project.remote_file import Answer, RemoteError
from gpucompat.sources.project.remote_requires import GpuNames
from tests.support import samples, trees
from tests.support.fuzz import bundle
from tests.support.fuzz.projects import judge_project
from tests.support.snapshots import MATRICES

_INDEX = "https://index.invalid/simple"
_PLATFORM = Platform(python=Version("3.12"))
_NAMES = GpuNames(MATRICES)
_EXTENSION = samples.elf(needed=["libc.so.6", "libcudart.so.12", "libtorch_cuda.so"], gpu_code=samples.kernels(75))
# The others name files, which must stay ours.
_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INSECURE_HOST", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")


class OneFile:
    """A network on which every address has the same file."""

    settings = remote_settings.Settings()

    def __init__(self, data):
        self._data = data

    def page(self, url):
        return Answer(url, self._data, len(self._data))

    def part(self, url, start, size):
        return Answer(url, self._data[start : start + size], len(self._data))


def zipped(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name.encode(errors="replace").decode())
            archive.writestr(entry, _EXTENSION if data.strip() == b"EXTENSION" else data, method)
    return buffer.getvalue()


def _read_wheel(file_name, data):
    url = f"{_INDEX}/{file_name}"
    file = remote_index.file_at(url)
    if file is None:
        return
    name, version = file.name, str(file.release)
    row = remote.read_wheel(OneFile(data), url, _NAMES, name=name, version=version, platform=_PLATFORM)
    codec.decode(Wheel, json.loads(json.dumps(codec.encode(row))))
    wanted = Wanted(name=name, location=Location("requirements.txt", 1), version=version, direct=True)
    installs = (Install(packages=(wanted,)),)
    judge_project(Project(file="requirements.txt", kind="requirements", installs=installs, platform=_PLATFORM), [row])


def _read_source(data):
    metadata = remote_archive.source_metadata(OneFile(data), f"{_INDEX}/ops-1.0.tar.gz")
    _NAMES.bearing_on_the_gpu(metadata.requires, _PLATFORM)


def _read_page(data):
    indexes = remote_index.Indexes(OneFile(data), lambda: _INDEX)
    for file in indexes.files("ops", ()):
        file.allows(_PLATFORM)
        file.is_for_the_system(_PLATFORM)
    indexes.wheel("ops", "1.0", (), _PLATFORM)


def _read_settings(files):
    environ = {name: value for name, value in bundle.settings(files.get("variables", b"")) if name in _VARIABLES}
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home, USERPROFILE=home):
        for variable, name in (("UV_CONFIG_FILE", "uv.toml"), ("PIP_CONFIG_FILE", "pip.conf"), ("NETRC", "netrc")):
            environ[variable] = str(trees.write(Path(home, name), files.get(name, b"")))
        settings = remote_settings.user_settings(environ)
    settings.index_at(_INDEX)
    # That is what a request and a run of uv do with them.
    json.dumps([host.rpartition("://") for host in settings.insecure_hosts])
    json.dumps([index.with_login for index in (settings.default, *settings.extra) if index])


def read(data):
    """The first file tells what this is. An archive that is followed by other files is packed from them."""
    files = bundle.split(data)
    name, contents = next(iter(files.items()))
    members = dict(list(files.items())[1:])
    with contextlib.suppress(RemoteError, InputError):
        if name.endswith(".whl"):
            _read_wheel(name, zipped(members) if members else contents)
        elif name.endswith(".tar.gz"):
            archive = trees.tar(members) if members else contents
            _read_source(archive if archive.startswith(GZIP_MAGIC) else gzip.compress(archive, 1))
        elif name.endswith(".html"):
            _read_page(contents)
        else:
            _read_settings(files)


def seeds():
    wheel = {"ops-1.0.dist-info/METADATA": b"Name: ops\nRequires-Dist: torch>=2\n", "ops/_C.so": b"EXTENSION"}
    source = trees.tar({"ops-1.0/PKG-INFO": b"Name: ops\nRequires-Dist: torch>=2\n"})[:2048]
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    packed = [{"ops-1.0-cp312-cp312-linux_x86_64.whl": zipped(wheel, method)} for method in methods]
    packed += [{"ops-1.0.tar.gz": source}, {"ops-1.0.tar.gz": gzip.compress(source, mtime=0)}]
    return [*bundle.stored("remote"), *map(bundle.join, packed)]
