"""A bug report: the Markdown of a result, with as much of its snapshot as an issue has room for."""

from collections.abc import Iterator

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.facts import Known
from gpucompat.model.result import Result
from gpucompat.model.snapshot import Snapshot
from gpucompat.render import markdown

_TRIMMED = "trimmed to fit a report"


def _with_fewer_packages(snapshot: Snapshot, matrices: Matrices) -> Snapshot:
    python = snapshot.python.get()
    if python is None:
        return snapshot
    described = [name for one in matrices.descriptors.values() for name in (one.name, *one.conda)]
    stems = ("nvidia", "cuda", "libcu", "cudnn", *described)
    packages = {name: version for name, version in python.packages.otherwise({}).items() if name.startswith(stems)}
    conda = {name: version for name, version in python.conda_packages.items() if name.startswith(stems)}
    trimmed = python._replace(packages=Known(packages, _TRIMMED), conda_packages=conda, complete=False)
    return snapshot._replace(python=Known(trimmed, python.executable))


def _without_long_texts(snapshot: Snapshot) -> Snapshot:
    variables = {name: value for name, value in snapshot.host.variables.otherwise({}).items() if len(value) < 2000}
    host = snapshot.host._replace(variables=Known(variables, _TRIMMED))
    return snapshot._replace(host=host, unread=dict(list(snapshot.unread.items())[:10]))


def _with_only(snapshot: Snapshot, subjects: list[str]) -> Snapshot:
    """Keeps the frameworks and these consumers, and the libraries that they come across."""
    consumers = tuple(one for one in snapshot.consumers if one.kind == "framework" or one.name in subjects)
    paths = set(snapshot.installed.values())
    for consumer in consumers:
        for load in consumer.all_loads():
            paths.update(copy.path for copy in load.copies)
            paths.update(load.elsewhere)
    libraries = tuple(library for library in snapshot.libraries if library.path in paths)
    return snapshot._replace(consumers=consumers, libraries=libraries)


def _ever_smaller(result: Result, matrices: Matrices) -> Iterator[Snapshot]:
    """What no finding rests on goes first."""
    snapshot = result.snapshot
    yield snapshot
    snapshot = _with_fewer_packages(snapshot, matrices)
    yield snapshot
    snapshot = _without_long_texts(snapshot)
    yield snapshot
    subjects = list(dict.fromkeys([*(finding.subject for finding in result.findings), *result.foremost]))
    for most in (len(subjects), 3, 1):
        yield _with_only(snapshot, subjects[:most])


def document(result: Result, matrices: Matrices, notice: str) -> str:
    """The report with as much of the snapshot as an issue has room for."""
    for snapshot in _ever_smaller(result, matrices):
        text = markdown.document(result, snapshot.to_dict(), notice)
        if len(text) < markdown.LONGEST:
            return text
    return markdown.document(result, notice=notice)


def without_table_paths(result: Result, matrices: Matrices) -> Result:
    """The tables' folders are no part of the snapshot, so redacting that does not hide them."""
    return result._replace(matrices=tuple(origin.what for origin in matrices.store.sources))
