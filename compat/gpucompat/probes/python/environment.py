"""The Python environment to inspect: which one, and where it imports from."""

import os
import re
import sys
from typing import NamedTuple

from gpucompat.model.consumer import Python
from gpucompat.model.errors import InputError
from gpucompat.model.facts import Fact, Known, Unknown
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.host.operating_system import conda_program
from gpucompat.probes.python.distributions import Packages
from gpucompat.system.process import start_foreign_script

_USUAL_ENVIRONMENTS = ("opt/*", "venv", ".venv", "*/.venv", "*/venv", "opt/*/.venv", "home/*/.venv", "home/*/venv")


class Environment(NamedTuple):
    python: Python
    sites: tuple[str, ...]  # sys.path without the standard library
    packages: Packages


def _interpreter_in(context: Context, prefix: str) -> str | None:
    """A link whose target is not in the root still marks an environment."""
    names = ("Scripts\\python.exe", "python.exe") if context.machine.windows else ("bin/python", "bin/python3")
    paths = [
        os.path.join(prefix, name) if context.machine.windows else f"{prefix.rstrip('/')}/{name}" for name in names
    ]
    present = next((path for path in paths if context.files.is_file(path)), None)
    return present or (paths[0] if context.files.glob(prefix, "lib*/python3*/*-packages") else None)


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
        for prefix in (path for pattern in _USUAL_ENVIRONMENTS for path in files.glob("", pattern)):
            if any(files.glob(prefix, f"lib/python3*/site-packages/{name}") for name in ("nvidia", "torch", "cupy")):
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


def _read_layout(context: Context, interpreter: str) -> tuple[Fact[Version], str, list[str]] | None:
    """The version, prefix and site folders, where the files tell them as the site module would."""
    files, machine = context.files, context.machine
    prefix, real = folder_of(folder_of(interpreter)), files.real(interpreter)
    lines = files.text(f"{prefix}/pyvenv.cfg", 1 << 16).lstrip("\ufeff").splitlines()
    config = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    written = config.get("version") or config.get("version_info") or ""
    if not config:
        prefix = folder_of(folder_of(real)) if files.is_file(real) else prefix
    series = _series(context, prefix, written, file_name(real))
    standard = files.is_file(f"{prefix}/lib/python{series}/os.py") or files.is_file(
        f"{prefix}/lib64/python{series}/os.py"
    )
    is_program = context.binaries.get(real).binary is not None
    if not series or (
        machine.live and not ((config or (standard and is_program)) and "PYTHONHOME" not in machine.environ)
    ):
        return None
    sites = _sites_under(context, prefix, series)
    if not config or config.get("include-system-site-packages", "").lower() == "true":
        home = machine.environ.get("HOME") or ("" if machine.live else "/root")
        base = machine.environ.get("PYTHONUSERBASE") or (home and f"{home}/.local")
        user = (
            [f"{base}/lib/python{series}/site-packages"] if base and not machine.environ.get("PYTHONNOUSERSITE") else []
        )
        inherited = _sites_under(context, folder_of(config.get("home", "")), series)
        sites = [*sites, *user, *inherited] if config else [*user, *sites]
    header = files.text(f"{prefix}/include/python{series}/patchlevel.h", 1 << 14) if not written else ""
    full = re.search(r'#define PY_VERSION\s{1,40}"([^"]{1,20})', header)
    version = Version.find(written or (full[1] if full else series))
    fact: Fact[Version] = Known(version, "its files") if version else Unknown("its pyvenv.cfg is damaged")
    paths = [machine.absolute(entry) for entry in machine.entries("PYTHONPATH") if entry]
    return fact, prefix, paths + [path for site in sites for path in (site, *_pth_entries(context, site))]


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


def _ask(context: Context, interpreter: str) -> tuple[Version, str, str, list[str]] | str:
    machine = context.machine
    outcome = start_foreign_script(interpreter, "interpreter", [], machine.timeout, machine.environ).wait()
    facts = outcome.merged().get("facts")
    if isinstance(facts, list) and len(facts) > 3 and (version := Version.find(str(facts[0]))):
        return version, str(facts[1]) or interpreter, str(facts[2]), list(map(str, facts[3:]))
    return f"it did not answer as a Python interpreter ({outcome.detail})"


def find_environment(context: Context, wanted: str | None) -> Environment | None:
    interpreter = _named(context, wanted) if wanted is not None else _default(context)
    if interpreter is None:
        return None
    layout = _read_layout(context, interpreter)
    if layout is None:
        answer = _ask(context, interpreter) if context.machine.live else "it is not in a Python environment"
        if isinstance(answer, str):
            if wanted is not None:
                raise InputError(f"--python {wanted}: {answer}")
            context.unread[interpreter] = answer
            return None
        interpreter, layout = answer[1], (Known(answer[0], "the interpreter"), answer[2], answer[3])
    version, prefix, paths = layout
    paths = paths + [
        source for path in paths if path.endswith("-packages") for source in _hooked_sources(context, path)
    ]
    sites = tuple(dict.fromkeys(context.files.real(path) for path in paths if context.files.is_dir(path)))
    packages = Packages(context.files, sites)
    conda = _conda_packages(context, prefix)
    made_by_uv = "\nuv =" in context.files.text(f"{prefix}/pyvenv.cfg", 1 << 16)
    python = Python(
        executable=interpreter,
        version=version,
        prefix=prefix,
        installer="uv" if made_by_uv and (context.machine.which("uv") or not packages.get("pip")) else "pip",
        conda=(conda_program(context.machine) or "conda") if conda else "",
        packages=Known(packages.versions(), "dist-info folders"),
        conda_packages=conda,
    )
    return Environment(python, sites, packages)


def _conda_packages(context: Context, prefix: str) -> dict[str, str]:
    names = (name[:-5].rsplit("-", 2) for name in context.files.names(f"{prefix}/conda-meta") if name.endswith(".json"))
    return {parts[0]: parts[1] for parts in names if len(parts) == 3}
