"""What other programs give us: the kernel's log, uv, a compiler, a server and a job. None of them is run."""

import contextlib
import io
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import requests

from gpucompat.formats.elf import MAGIC
from gpucompat.model import codec
from gpucompat.model.errors import InputError
from gpucompat.model.kernel import Kernel
from gpucompat.model.project import Platform
from gpucompat.probes.host import kernel_log
from gpucompat.probes.toolchain import compilers
from gpucompat.sources.project import remote_archive, remote_cache, remote_library, resolve_uv
from gpucompat.sources.project.remote_file import Network, RemoteError
from gpucompat.sources.project.remote_settings import Settings
from gpucompat.sources.running import variables
from gpucompat.system.running.procfs import Launch
from tests.support import drivers, snapshots, trees
from tests.support.fuzz import bundle, machines, remote
from tests.support.fuzz.judging import judge_new
from tests.support.snapshots import MATRICES

SOURCES = (
    "probes/host/kernel_log.py",
    "probes/toolchain/compilers.py",
    "sources/project/resolve_uv.py",
    "sources/project/remote_file.py",
    "sources/project/remote_library.py",
    "sources/running/variables.py",
)
_WHEEL = "https://index.invalid/ops.whl"
_CACHE = remote_cache.Cache(MATRICES.store, Platform())


class _UvThatPrints(resolve_uv.Uv):
    def __init__(self, text):
        super().__init__(Settings(), Platform(), timeout=1, environ={})
        self.program, self._text = "uv", text

    def _run(self, question, *options):
        return self._text


def _text(data):
    return data.decode(errors="replace")


def _judge_log(lines):
    xids = snapshots.known(kernel_log.xids_in(lines or (), now=1000))
    judge_new(drivers.machine_with(snapshots.consumer())._replace(kernel=Kernel(xids=xids)))


def _read_uv(data):
    uv = _UvThatPrints(_text(data))
    resolve_uv._failure(_text(data))
    uv.pins(resolve_uv.Question(()))
    with contextlib.suppress(InputError):
        assert uv.default_index


def _read_headers(data):
    """The first line is the status, and the others are NAME=VALUE."""
    response = requests.Response()
    response.status_code = 200 if data.startswith(b"200") else 206
    response.headers.update(bundle.settings(data))
    response.raw = io.BytesIO(b"x")
    # A request turns a ValueError into a RemoteError.
    with contextlib.suppress(RemoteError, ValueError), contextlib.closing(Network(Settings(), timeout=1)) as network:
        network._answer_to_range(response, start=0, size=1)


def _read_library(data):
    wheel = remote.OneFile(remote.zipped({"ops/_C.so": MAGIC + data.replace(b"\n", b"\0")}))
    remote_library.from_its_start(remote_archive.Archive(wheel, _WHEEL), "ops/_C.so")


def _read_cached_row(data):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_CACHE_HOME=folder):
        trees.write(Path(_CACHE._path(_WHEEL)), data)
        _CACHE.get(_WHEEL)


def _read_job(data):
    """A script, whose settings are also the variables of the job."""
    theirs = variables.adopted({}, dict(bundle.settings(data)), MATRICES)
    launch = Launch(arguments=b"sh\0run.sh", variables=b"", cwd="/")
    variables.own(machines.machine_of({"/run.sh": data}), theirs, [launch])


_READERS = {
    "kmsg": lambda data: _judge_log(kernel_log.kernel_lines(data)),
    "journal": lambda data: _judge_log(kernel_log.journal_lines(_text(data))),
    "banner": lambda data: compilers._from_banner(_text(data)),
    "uv": _read_uv,
    "headers": _read_headers,
    "library": _read_library,
    "cached": _read_cached_row,
    "job": _read_job,
}


def read(data):
    for name, contents in bundle.split(data).items():
        if name in _READERS:
            _READERS[name](contents)


def seeds():
    row = codec.encode(next(row for row in MATRICES.store.rows("wheel") if row.targets))
    return [*bundle.stored("printed"), bundle.join({"cached": json.dumps(row).encode()})]
