"""The Python environment to inspect: which one, and where it imports from."""

import os
import re
import sys
from typing import NamedTuple

from gpucompat.model.consumer import Installer, Python
from gpucompat.model.errors import InputError
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.host.operating_system import conda_program
from gpucompat.probes.python.distributions import Packages, Platform
from gpucompat.probes.python.graph import Graph
from gpucompat.system.process import start_foreign_script

_USUAL_ENVIRONMENTS = ("opt/*", "venv", ".venv", "*/.venv", "*/venv", "opt/*/.venv", "home/*/.venv", "home/*/venv")


class Environment(NamedTuple):
    python: Python
    sites: tuple[str, ...]  # sys.path without the standard library
    packages: Packages
    graph: Graph


class _Layout(NamedTuple):
    executable: str
    version: Fact[Version]
    prefix: str
    paths: list[str]  # where it imports from; some of these may not exist


def _interpreter_in(context: Context, prefix: str) -> str | None:
    if context.machine.windows:
        paths = [os.path.join(prefix, name) for name in ("Scripts\\python.exe", "python.exe")]
    else:
        paths = [f"{prefix.rstrip('/')}/{name}" for name in ("bin/python", "bin/python3")]
    for path in paths:
        if context.files.is_file(path):
            return path
    # In a root folder the interpreter may be a link that leads out of it. The packages still mark an environment.
    return paths[0] if context.files.glob(prefix, "lib*/python3*/*-packages") else None


def _is_our_tool_environment(context: Context, interpreter: str) -> bool:
    """uvx and pipx run us from an environment of our own, and put it on PATH."""
    prefix = context.files.real(folder_of(folder_of(interpreter)))
    if not context.machine.live or prefix != context.files.real(sys.prefix):
        return False
    marks = ("uv-receipt.toml", "pipx_metadata.json", "../../CACHEDIR.TAG", "../CACHEDIR.TAG")
    return any(context.files.stat(f"{prefix}/{mark}") for mark in marks)


def _default(context: Context) -> str | None:
    machine, files = context.machine, context.files
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        found = _interpreter_in(context, machine.environ[variable]) if machine.environ.get(variable) else None
        if found and not _is_our_tool_environment(context, found):
            return found
    on_path = (machine.program(folder, name) for folder in machine.path_folders() for name in ("python3", "python"))
    # WindowsApps holds a python.exe that only opens the Store.
    usable = (path for path in on_path if path and "WindowsApps" not in path)
    first = next((path for path in usable if not _is_our_tool_environment(context, path)), None)
    if machine.source == "root" or (not machine.live and not first):
        # A root folder does not record the PATH that its image set.
        telling = ["nvidia", *(framework.import_name for framework in context.matrices.frameworks)]
        for prefix in (path for pattern in _USUAL_ENVIRONMENTS for path in files.glob("", pattern)):
            if any(files.glob(prefix, f"lib/python3*/site-packages/{name}") for name in telling):
                return _interpreter_in(context, prefix)
        return first or next(filter(None, (_interpreter_in(context, top) for top in ("/usr/local", "/usr"))), None)
    return first


def _named(context: Context, wanted: str) -> str:
    path = context.machine.absolute(wanted)
    if context.files.is_dir(path):
        found = _interpreter_in(context, path)
        if not found:
            raise InputError(f"--python {wanted}: there is no Python environment in this folder")
        return found
    found = context.machine.which(wanted)
    dangling = file_name(path) in context.files.names(folder_of(path)) and not context.machine.live
    if not (found or dangling):
        raise InputError(f"--python {wanted}: there is no such interpreter or environment folder")
    return found or path


def _sites_under(context: Context, prefix: str, version: str) -> list[str]:
    if context.machine.windows:
        return [f"{prefix}\\Lib\\site-packages"]
    tops = [prefix] if prefix != "/usr" else ["/usr/local", "/usr"]
    names = [f"{lib}/python{version}/{kind}-packages" for lib in ("lib", "lib64") for kind in ("site", "dist")]
    return [f"{top}/{name}" for top in tops for name in (*names, "lib/python3/dist-packages")]


def _series(context: Context, prefix: str, *hints: str) -> str | None:
    """As in lib/python3.11, or 3.13t for a free-threaded build."""
    folders = context.files.glob(prefix, "lib*/python3.*")
    present = sorted({file_name(context.files.real(folder))[6:] for folder in folders if context.files.is_dir(folder)})
    for hint in hints:
        if match := re.search(r"3\.[0-9]{1,2}t?", hint):
            return next((name for name in present if name.rstrip("t") == match[0]), match[0])
    return max(present, key=lambda name: Version.find(name) or Version("0"), default=None)


def _venv_settings(context: Context, prefix: str) -> dict[str, str]:
    lines = context.files.text(f"{prefix}/pyvenv.cfg", 1 << 16).lstrip("\ufeff").splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}


def _is_plain_installation(context: Context, real: str, prefix: str, series: str) -> bool:
    """Whether this is a real interpreter with its standard library beside it, and not a shim."""
    has_library = any(context.files.is_file(f"{prefix}/{lib}/python{series}/os.py") for lib in ("lib", "lib64"))
    return has_library and context.binaries.get(real).binary is not None


def _user_sites(context: Context, series: str) -> list[str]:
    environ = context.machine.environ
    if environ.get("PYTHONNOUSERSITE"):
        return []
    home = environ.get("HOME") or ("" if context.machine.live else "/root")
    base = environ.get("PYTHONUSERBASE") or (home and f"{home}/.local")
    return [f"{base}/lib/python{series}/site-packages"] if base else []


def _site_folders(context: Context, prefix: str, series: str, settings: dict[str, str]) -> list[str]:
    """In the order in which the site module adds them."""
    own = _sites_under(context, prefix, series)
    if not settings:
        return _user_sites(context, series) + own
    if settings.get("include-system-site-packages", "").lower() != "true":
        return own
    inherited = _sites_under(context, folder_of(settings.get("home", "")), series)
    return own + _user_sites(context, series) + inherited


def _version_in_header(context: Context, prefix: str, series: str) -> str | None:
    header = context.files.text(f"{prefix}/include/python{series}/patchlevel.h", 1 << 14)
    defined = re.search(r'#define PY_VERSION\s{1,40}"([^"]{1,20})', header)
    return defined[1] if defined else None


def _read_layout(context: Context, interpreter: str) -> _Layout | None:
    """What the files tell without running the interpreter, or None where only it can be trusted to know."""
    machine = context.machine
    real = context.files.real(interpreter)
    prefix = folder_of(folder_of(interpreter))
    settings = _venv_settings(context, prefix)
    written = settings.get("version") or settings.get("version_info") or ""
    if not settings and context.files.is_file(real):
        prefix = folder_of(folder_of(real))
    series = _series(context, prefix, written, file_name(real))
    if not series:
        return None
    if machine.live and "PYTHONHOME" in machine.environ:
        return None
    if machine.live and not settings and not _is_plain_installation(context, real, prefix, series):
        return None
    number = Version.find(written or _version_in_header(context, prefix, series) or series)
    version: Fact[Version] = Known(number, "its files") if number else Unknown("its pyvenv.cfg is damaged")
    paths = [machine.absolute(entry) for entry in machine.entries("PYTHONPATH") if entry]
    for site in _site_folders(context, prefix, series, settings):
        paths += [site, *_pth_entries(context, site)]
    return _Layout(executable=interpreter, version=version, prefix=prefix, paths=paths)


def _pth_entries(context: Context, site: str) -> list[str]:
    texts = (context.files.text(path, 1 << 16) for path in context.files.glob(site, "*.pth"))
    lines = (line.rstrip() for text in texts for line in text.splitlines() if not line.startswith(("#", "import")))
    return [line if os.path.isabs(line) else f"{site}/{line}" for line in lines if line]


def _hooked_sources(context: Context, site: str) -> list[str]:
    """setuptools installs most editable packages by an import hook, which names their folders and not sys.path."""
    hooks = (context.files.text(path, 1 << 16) for path in context.files.glob(site, "__editable___*_finder.py"))
    lines = (line for text in hooks for line in text.splitlines() if line.startswith("MAPPING"))
    pairs = (pair for line in lines for pair in re.findall(r"'(\w{1,200})': '([^']{1,4096})'", line))
    return [folder_of(path.replace("\\\\", "\\")) for name, path in pairs if file_name(path) == name]


def _ask(context: Context, interpreter: str) -> _Layout | Unknown:
    machine = context.machine
    if not machine.live:
        return Unknown("it is not in a Python environment")
    job = start_foreign_script(interpreter, "interpreter", [], timeout=machine.timeout, environ=machine.environ)
    outcome = job.wait()
    facts = outcome.merged().get("facts")
    if isinstance(facts, list) and len(facts) > 3:
        written, executable, prefix, *paths = map(str, facts)
        if version := Version.find(written):
            known = Known(version, "the interpreter")
            return _Layout(executable=executable or interpreter, version=known, prefix=prefix, paths=paths)
    return Unknown(f"it did not answer as a Python interpreter ({outcome.detail})")


def _installer(context: Context, prefix: str, packages: Packages) -> Installer:
    made_by_uv = "\nuv =" in context.files.text(f"{prefix}/pyvenv.cfg", 1 << 16)
    if made_by_uv and (context.machine.which("uv") or not packages.get("pip")):
        return "uv"
    return "pip"


def _is_own_site(context: Context, site: str, prefix: str) -> bool:
    return site.endswith("-packages") and site.startswith(context.files.real(prefix))


def find_environment(context: Context, wanted: str | None) -> Environment | None:
    interpreter = _named(context, wanted) if wanted is not None else _default(context)
    if interpreter is None:
        return None
    layout = _read_layout(context, interpreter) or _ask(context, interpreter)
    if isinstance(layout, Unknown):
        if wanted is not None:
            raise InputError(f"--python {wanted}: {layout.why}")
        context.unread[interpreter] = layout.why
        return None
    paths = list(layout.paths)
    for path in layout.paths:
        if path.endswith("-packages"):
            paths += _hooked_sources(context, path)
    sites = tuple(dict.fromkeys(context.files.real(path) for path in paths if context.files.is_dir(path)))
    packages = Packages(context.files, sites, Platform(system=context.machine.os, python=layout.version.get()))
    conda_packages = _conda_packages(context, layout.prefix)
    python = Python(
        executable=layout.executable,
        version=layout.version,
        prefix=layout.prefix,
        installer=_installer(context, layout.prefix, packages),
        conda=(conda_program(context.machine) or "conda") if conda_packages else "",
        packages=Known(packages.versions(), "dist-info folders"),
        conda_packages=conda_packages,
        site=next((site for site in sites if _is_own_site(context, site, layout.prefix)), ""),
    )
    return Environment(python=python, sites=sites, packages=packages, graph=Graph(packages))


def _conda_packages(context: Context, prefix: str) -> dict[str, str]:
    names = (name[:-5].rsplit("-", 2) for name in context.files.names(f"{prefix}/conda-meta") if name.endswith(".json"))
    return {parts[0]: parts[1] for parts in names if len(parts) == 3}
