"""Who keeps an environment: a project's manager, one of conda's programs, or the operating system."""

import os
import re
from collections.abc import Iterator, Sequence

from gpucompat.formats.encoding import parse_json
from gpucompat.model.consumer import Python
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.project import Managed, Manager
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import is_named_for_cuda
from gpucompat.probes.context import Context
from gpucompat.probes.host.operating_system import conda_program
from gpucompat.probes.python.distributions import Packages
from gpucompat.probes.python.graph import Graph

_DEEPEST = 12
# NAME-HASH-py3.12, where the hash is of the project's folder.
_IN_POETRYS_CACHE = r".+-([\w-]{8})-py3\.[0-9]+"
_TRUE = ("1", "true", "yes", "on", "y", "t")


class _Found(NamedTuple):
    manager: Manager
    file: str
    environment: str = ""


def _upwards(folder: str) -> Iterator[str]:
    for _ in range(_DEEPEST):
        yield folder
        if folder_of(folder) in ("", folder):
            return
        folder = folder_of(folder)


def _has_project(context: Context, folder: str, manager: Manager) -> bool:
    return context.files.is_file(f"{folder}/{manager}.lock") and context.files.is_file(f"{folder}/pyproject.toml")


def _of_pixi(context: Context, prefix: str) -> _Found | None:
    text = context.files.text(f"{prefix}/conda-meta/pixi", 1 << 16)
    try:
        written = parse_json(text) if text else None
    except ValueError:
        return None
    if not isinstance(written, dict):
        return None
    path, environment = str(written.get("manifest_path")), str(written.get("environment_name", file_name(prefix)))
    # A project that has been moved or copied takes its .pixi folder along, which still names the old place.
    beside = folder_of(folder_of(prefix))
    if file_name(beside) == ".pixi":
        path = f"{folder_of(beside)}/{file_name(path)}"
    is_a_project = file_name(path) in ("pixi.toml", "pyproject.toml") and context.files.is_file(path)
    return _Found("pixi", path, environment) if is_a_project else None


def _of_uv(context: Context, python: Python) -> _Found | None:
    machine, real = context.machine, context.files.real
    if python.installer != "uv" and not machine.which("uv"):
        return None
    name = machine.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    for folder in (folder_of(python.prefix), *(_upwards(machine.absolute(".")) if name != ".venv" else ())):
        if real(os.path.join(folder, name)) == real(python.prefix) and _has_project(context, folder, "uv"):
            return _Found("uv", f"{real(folder)}/pyproject.toml")
    return None


def _poetrys_hash(folder: str) -> str:
    """As EnvManager.generate_env_name makes it, in Poetry's src/poetry/utils/env/env_manager.py."""
    import base64
    import hashlib

    digest = hashlib.sha256(os.fsencode(os.path.normcase(folder))).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]


def _of_poetry(context: Context, prefix: str, sites: Sequence[str]) -> _Found | None:
    if file_name(prefix) == ".venv" and _has_project(context, folder_of(prefix), "poetry"):
        return _Found("poetry", f"{folder_of(prefix)}/pyproject.toml")
    named = re.fullmatch(_IN_POETRYS_CACHE, file_name(prefix))
    if named is None:
        return None
    # Nothing there names the project. It may be where we stand, or be installed as editable and so be on sys.path.
    for start in (context.files.real(context.machine.absolute(".")), *sites):
        for folder in _upwards(start):
            if _poetrys_hash(folder) == named[1] and _has_project(context, folder, "poetry"):
                return _Found("poetry", f"{folder}/pyproject.toml")
    return None


def _find(context: Context, python: Python, sites: Sequence[str]) -> _Found | None:
    if python.conda:
        return _of_pixi(context, python.prefix)
    if not context.files.is_file(f"{python.prefix}/pyvenv.cfg"):
        return None
    uv, poetry = _of_uv(context, python), _of_poetry(context, python.prefix, sites)
    # A project that has changed its manager may still have both locks.
    return (uv or poetry) if python.installer == "uv" else (poetry or uv)


def _required_by(context: Context, graph: Graph, packages: Packages) -> dict[str, tuple[str, ...]]:
    """Of the installed packages that a fix may want to be rid of."""
    frameworks = context.matrices.frameworks
    names = [
        name for name in packages.versions() if is_named_for_cuda(name) or any(f.flavour(name) for f in frameworks)
    ]
    return {name: tuple(other for other, needs in graph.requires.items() if name in needs) for name in names}


def with_project(context: Context, python: Python, sites: Sequence[str], packages: Packages, graph: Graph) -> Python:
    """No verdict rests on this, so what can't be read only makes the fixes plainer."""
    with context.unread.bearing_on(None):
        found = _find(context, python, sites)
        if found is None:
            return python
        from gpucompat.probes.python import manifest

        folder = folder_of(found.file)
        if found.manager == "pixi":
            read = manifest.of_pixi(context, found.file, found.environment)
        else:
            read = manifest.of_uv_or_poetry(context, found.manager, folder, packages)
        unlocked = manifest.unlocked(context, found.manager, read, packages)
    direct = tuple(sorted({one.name for one in read.dependencies}))
    return python._replace(
        managed=Managed(manager=found.manager, folder=folder, direct=direct),
        manifest=read._replace(
            unlocked=tuple(name for name in unlocked if name not in python.conda_packages),
            required_by=_required_by(context, graph, packages),
        ),
    )


def conda_installer(context: Context, prefix: str) -> str:
    """The program that last changed this environment, unless only another is at hand."""
    machine = context.machine
    with context.unread.bearing_on(None):
        history = context.files.text(f"{prefix}/conda-meta/history", 1 << 22)
    used = re.findall(r"^# cmd: (?:\S*[/\\])?(micromamba|mamba|conda)(?:\.exe|-script\.py)? ", history, re.MULTILINE)
    at_hand = conda_program(machine)
    if not used:
        return at_hand or "conda"
    # After `micromamba shell init` it is a function of the shell, and need not be on PATH.
    is_a_function = file_name(machine.environ.get("MAMBA_EXE", "")).removesuffix(".exe") == used[-1]
    return str(used[-1]) if is_a_function or machine.which(used[-1]) or not at_hand else at_hand


def _pip_may_break_the_system(context: Context) -> bool:
    """https://pip.pypa.io/en/stable/topics/configuration/"""
    environ = context.machine.environ
    if "PIP_BREAK_SYSTEM_PACKAGES" in environ:
        return environ["PIP_BREAK_SYSTEM_PACKAGES"].lower() in _TRUE
    home = environ.get("HOME") or "/root"
    settings = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    paths = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", f"{home}/.pip/pip.conf", f"{settings}/pip/pip.conf"]
    paths += filter(None, [environ.get("PIP_CONFIG_FILE")])
    text = "\n".join(context.files.text(path, 1 << 16) for path in paths)
    values = re.findall(r"^break[-_]system[-_]packages[ \t]*[=:][ \t]*(\w+)", text, re.MULTILINE)
    return bool(values) and values[-1].lower() in _TRUE


def is_externally_managed(context: Context, python: Python) -> bool:
    """Whether pip refuses to change it: https://packaging.python.org/specifications/externally-managed-environments/"""
    version, prefix = python.version.get(), python.prefix
    with context.unread.bearing_on(None):
        if version is None or context.files.is_file(f"{prefix}/pyvenv.cfg"):
            return False
        libraries = (f"lib/python{version.cut()}", f"lib/python{version.cut()}t", f"lib64/python{version.cut()}", "Lib")
        is_marked = any(context.files.is_file(f"{prefix}/{library}/EXTERNALLY-MANAGED") for library in libraries)
        return is_marked and not _pip_may_break_the_system(context)
