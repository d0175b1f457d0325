"""Reads a project, resolves it if that is asked for, and predicts its snapshot."""

import os
import posixpath
import re
from collections.abc import Callable, Sequence

from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.prediction import images
from gpucompat.matrix.prediction.published import Published
from gpucompat.matrix.prediction.snapshot import predict
from gpucompat.matrix.rows import Wheel
from gpucompat.model.errors import InputError
from gpucompat.model.project import Choices, Platform, Project
from gpucompat.model.record import NamedTuple
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version
from gpucompat.sources.project import reading

_MACHINES = {"amd64": "x86_64", "x86_64": "x86_64", "arm64": "aarch64", "aarch64": "aarch64"}


class Asked(NamedTuple):
    """The options that go with --project."""

    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    build_args: Sequence[str] = ()
    python: str | None = None
    platform: str | None = None
    resolve: bool = False
    timeout: float = 10


def _platform(asked: Asked) -> Platform:
    if asked.python is not None and not re.fullmatch(r"3\.[0-9]{1,2}(?:\.[0-9]{1,3})?", asked.python):
        raise InputError(f"--python {asked.python}: with --project, give a version such as 3.12")
    system, _, machine = (asked.platform or "linux/amd64").partition("/")
    if system not in ("linux", "windows") or machine not in _MACHINES:
        raise InputError(f"--platform {asked.platform}: use linux/amd64, linux/arm64 or windows/amd64")
    python = Version(asked.python) if asked.python else None
    return Platform("windows" if system == "windows" else "linux", _MACHINES[machine], python)


def choices_of(asked: Asked) -> Choices:
    for setting in asked.build_args:
        if "=" not in setting[1:]:
            raise InputError(f"--build-arg {setting}: write it as NAME=VALUE")
    return Choices(
        extras=tuple(name.strip() for text in asked.extras for name in text.split(",")),
        groups=tuple(name.strip() for text in asked.groups for name in text.split(",")),
        build_args=dict(setting.split("=", 1) for setting in asked.build_args),
        platform=_platform(asked),
    )


def _manifest_of(project: Project) -> str:
    if project.manager is None:
        return ""
    of_pixi, usual = (posixpath.join(posixpath.dirname(project.file), name) for name in ("pixi.toml", "pyproject.toml"))
    return of_pixi if project.manager == "pixi" and os.path.isfile(of_pixi) else usual


def snapshot_of(path: str, asked: Asked, matrices: Matrices, progress: Callable[[str], None]) -> Snapshot:
    choices = choices_of(asked)
    project = reading.read(path, choices)
    project = project._replace(platform=images.platform_in(project.platform, project.image, matrices))
    read: Sequence[Wheel] = ()
    if asked.resolve:
        from gpucompat.sources.project.resolve import resolve

        project, read = resolve(project, matrices, asked.timeout, progress)
    snapshot = predict(project, Published(matrices, read))
    assert snapshot.prediction
    return snapshot._replace(prediction=snapshot.prediction._replace(manifest=_manifest_of(project)))
