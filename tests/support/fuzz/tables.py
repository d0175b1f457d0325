"""The bundles of `matrix update`, and a site's own rows, which must serve a diagnosis once they are accepted."""

import contextlib
import tempfile
from pathlib import Path

from gpucompat.formats import encoding
from gpucompat.formats.blob import FormatError
from gpucompat.matrix import documents, validate
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.store import Store
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.sources.machine import Where
from tests.support import trees
from tests.support.fuzz import bundle, machines
from tests.support.fuzz.bundle import DATA
from tests.support.fuzz.judging import judge, refuse_bugs

SOURCES = ("matrix/rows.py", "matrix/descriptor.py", "matrix/documents.py", "matrix/statements.py")
_SITE = "/app/.venv/lib/python3.12/site-packages"
# It has the framework that the seeds describe.
_ENVIRONMENT = bundle.split(bundle.stored("environment")[0]) | {
    f"{_SITE}/lumenflow/about.py": b"CUDA = '13.0'\nCUDNN = '9.1'\n",
    f"{_SITE}/lumenflow/lib/liblumen_gpu.so": b"EXTENSION",
    f"{_SITE}/lumenflow-3.1.0.dist-info/RECORD": b"lumenflow/about.py,,\nlumenflow/lib/liblumen_gpu.so,,\n",
}


def _diagnose(store):
    matrices = Matrices(store)
    snapshot = machines.probed(machines.machine_of(_ENVIRONMENT), Where(python="/app/.venv"), matrices)
    refuse_bugs([f"{name}: {bug}" for name, bug in snapshot.bugs.items()])
    judge(snapshot, Policy(driver="535", gpus=("A100",)), matrices)


def read_site(data):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError):
        trees.write(Path(folder, "rows.toml"), data)
        _diagnose(Store([folder], update=False))


def site_seeds():
    frozen = sorted((DATA / "formats").glob("site-*/**/*.toml"))
    return [*(path.read_bytes() for path in frozen), *bundle.stored("site")]


def read_update(data):
    with contextlib.suppress(InputError, FormatError):
        document = encoding.parse_json(data)
        if isinstance(document, dict):
            validate.problems(Store(files=documents.bundle_files(document, "matrices.json")))


def update_seeds():
    return [path.read_bytes() for path in sorted((DATA / "formats").glob("update-*/matrices.json"))]
