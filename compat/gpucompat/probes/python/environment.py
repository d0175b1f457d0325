"""A Python environment: where it imports from, and what is installed there."""

import re
from typing import TYPE_CHECKING

from gpucompat.model.consumer import Installer, Python
from gpucompat.model.errors import InputError
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.python import keeper, pth
from gpucompat.probes.python.distributions import Packages, Platform
from gpucompat.probes.python.graph import Graph
from gpucompat.system.process import start_foreign_script

if TYPE_CHECKING:
    from gpucompat.system.running.interpreter import Interpreter


class Environment(NamedTuple):
    python: Python
    sites: tuple[str, ...]  # sys.path without the standard library
    packages: Packages
    graph: Graph
    added: tuple[str, ...] = ()  # those of `sites` that a running program has put on sys.path


class _Layout(NamedTuple):
    executable: str
    version: Fact[Version]
    prefix: str
    paths: list[str]  # where it imports from; some of these may not exist
    added: tuple[str, ...] = ()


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
    """Empty only if this is no virtual environment. Python takes it for one if the file is there at all."""
    if not context.files.is_file(f"{prefix}/pyvenv.cfg"):
        return {}
    lines = context.files.text(f"{prefix}/pyvenv.cfg").lstrip("\ufeff").splitlines()
    return {"home": ""} | {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}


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
    path = pth.SearchPath(context.files, [machine.absolute(entry) for entry in machine.entries("PYTHONPATH") if entry])
    for site in _site_folders(context, prefix, series, settings):
        path.add_site(site)
    return _Layout(executable=interpreter, version=version, prefix=prefix, paths=path.folders())


def _ask(context: Context, interpreter: str) -> _Layout | Unknown:
    machine = context.machine
    if not machine.live:
        return Unknown("it is not in a Python environment")
    job = start_foreign_script(interpreter, "interpreter", [], timeout=machine.timeout, environ=machine.child_environ())
    outcome = job.wait()
    facts = outcome.merged().get("facts")
    if isinstance(facts, list) and len(facts) > 3:
        written, executable, prefix, *paths = map(str, facts)
        if version := Version.find(written):
            known = Known(version, "the interpreter")
            return _Layout(executable=executable or interpreter, version=known, prefix=prefix, paths=paths)
    return Unknown(f"it did not answer as a Python interpreter ({outcome.detail})")


def _of_the_running(context: Context, running: "Interpreter") -> _Layout:
    from gpucompat.probes.python import live

    version = Version(running.version)
    paths, fresh = live.search_path(context, running), _read_layout(context, running.executable)
    # Where the files don't tell a new interpreter's path, any folder of installed packages is taken to be on it.
    usual = set(map(context.files.real, fresh.paths if fresh else [one for one in paths if one.endswith("-packages")]))
    return _Layout(
        executable=running.executable,
        version=Known(version, "the interpreter"),
        prefix=running.prefix,
        paths=paths,
        added=tuple(path for path in map(context.files.real, paths) if path not in usual),
    )


def _installer(context: Context, prefix: str, packages: Packages) -> Installer:
    made_by_uv = "\nuv =" in context.files.text(f"{prefix}/pyvenv.cfg", 1 << 16)
    if made_by_uv and (context.machine.which("uv") or not packages.get("pip")):
        return "uv"
    return "pip"


def _is_own_site(context: Context, site: str, prefix: str) -> bool:
    return site.endswith("-packages") and site.startswith(context.files.real(prefix))


def read_environment(context: Context, interpreter: str, wanted: str | None) -> Environment | None:
    """`wanted` is how the user has named it. None if it can't be read."""
    told = _of_the_running(context, context.caller) if context.caller else None
    layout = told or _read_layout(context, interpreter) or _ask(context, interpreter)
    if isinstance(layout, Unknown):
        if wanted is not None:
            raise InputError(f"--python {wanted}: {layout.why}")
        context.unread.add(interpreter, layout.why, "verdict")
        return None
    paths = list(layout.paths)
    for path in layout.paths:
        if path.endswith("-packages"):
            paths += pth.hooked_sources(context.files, path)
    sites = tuple(dict.fromkeys(context.files.real(path) for path in paths if context.files.is_dir(path)))
    packages = Packages(context.files, sites, Platform(system=context.machine.os, python=layout.version.get()))
    conda_packages = _conda_packages(context, layout.prefix)
    python = Python(
        executable=layout.executable,
        version=layout.version,
        prefix=layout.prefix,
        installer=_installer(context, layout.prefix, packages),
        conda=keeper.conda_installer(context, layout.prefix) if conda_packages else "",
        packages=Known(packages.versions(), "dist-info folders"),
        conda_packages=conda_packages,
        site=next((site for site in sites if _is_own_site(context, site, layout.prefix)), ""),
    )
    graph = Graph(packages)
    python = keeper.with_project(context, python, sites, packages, graph)
    python = python._replace(externally_managed=keeper.is_externally_managed(context, python))
    return Environment(python=python, sites=sites, packages=packages, graph=graph, added=layout.added)


def _conda_packages(context: Context, prefix: str) -> dict[str, str]:
    names = (name[:-5].rsplit("-", 2) for name in context.files.names(f"{prefix}/conda-meta") if name.endswith(".json"))
    return {parts[0]: parts[1] for parts in names if len(parts) == 3}
