"""Which Python the user runs, and which others should not go unmentioned."""

import sys

from gpucompat.model.consumer import SYSTEM_PREFIXES
from gpucompat.model.errors import InputError
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import is_named_for_cuda
from gpucompat.model.snapshot import Bearing
from gpucompat.probes.context import Context
from gpucompat.probes.python import places, pth
from gpucompat.probes.python.distributions import distributions_in

# Relative to the environment: what uv's tools and cache, pipx and scripts/environment leave there.
_PRIVATE_MARKS = ("uv-receipt.toml", "../../CACHEDIR.TAG", "../CACHEDIR.TAG", "pipx_metadata.json", "installed")
_MOST_OTHERS = 20


class Wish(NamedTuple):
    named: str | None = None  # by --python
    ours: bool = False  # we were started as a module or imported, so the user has chosen our interpreter
    of_entry: str | None = None  # the interpreter that an image's command starts


class Choice(NamedTuple):
    interpreter: str | None
    is_a_guess: bool = False  # nothing says that this is the one that will run


def gpu_package_in(context: Context, prefix: str) -> str | None:
    """One that its name gives away, with its release. This only points to an environment, and judges nothing."""
    with context.unread.bearing_on(None if context.machine.live else "search"):
        sites = places.sites_in(context.machine, prefix)
        listed = [one for site in sites for one in distributions_in(context.files, site)]
    frameworks = [one for one in listed if any(known.flavour(one.name) for known in context.matrices.frameworks)]
    others = [one for one in listed if one.name in context.matrices.descriptors or is_named_for_cuda(one.name)]
    others += [one for one in listed if context.matrices.library_of_wheel(one.name, one.version)]
    return next((f"{one.name} {one.version}" for one in frameworks + others), None)


def is_private(context: Context, prefix: str) -> bool:
    """Whether this is an environment that was made only to run us, as pipx and uvx make one."""
    machine, files = context.machine, context.files
    if not machine.live or files.real(prefix) != files.real(sys.prefix):
        return False
    with context.unread.bearing_on(None):
        if not any(files.stat(f"{prefix}/{mark}") for mark in _PRIVATE_MARKS):
            return False
    is_an_overlay = any(pth.adds_sites(files, site) for site in places.sites_in(machine, prefix))
    return not is_an_overlay and not gpu_package_in(context, prefix)


def _active(context: Context) -> str | None:
    machine = context.machine
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        prefix = machine.environ.get(variable)
        found = places.interpreter_in(machine, prefix) if prefix else None
        if prefix and found and not is_private(context, prefix):
            return found
    with context.unread.bearing_on("search"):
        on_path = places.on_path(machine)
    return next((path for path in on_path if not is_private(context, places.prefix_of(machine, path))), None)


def _in_file_system(context: Context) -> Choice:
    """An image's program often names its environment only as it starts, and a root folder does not record its PATH."""
    machine, active = context.machine, _active(context)
    if active and machine.source == "image" and gpu_package_in(context, places.prefix_of(machine, active)):
        return Choice(active)
    found = sorted(places.environments(machine), key=lambda prefix: prefix in SYSTEM_PREFIXES)
    with_gpu = [prefix for prefix in found if gpu_package_in(context, prefix)]
    if with_gpu:
        return Choice(places.interpreter_in(machine, with_gpu[0]), is_a_guess=True)
    if active and places.prefix_of(machine, active) not in SYSTEM_PREFIXES:
        return Choice(active)
    candidates = [places.interpreter_in(machine, prefix) for prefix in found if prefix not in SYSTEM_PREFIXES]
    candidates += [active, places.interpreter_in(machine, "/usr/local"), places.interpreter_in(machine, "/usr")]
    return Choice(next(filter(None, candidates), None), is_a_guess=True)


def _named(context: Context, wanted: str) -> str:
    machine, files = context.machine, context.files
    path = machine.absolute(wanted)
    with context.unread.bearing_on(None):
        is_folder = files.is_dir(path)
        found = places.interpreter_in(machine, path) if is_folder else machine.which(wanted)
        # A program on PATH, such as `test`, may have the name of an environment.
        is_a_bare_name = wanted == file_name(path) and not wanted.startswith(("python", "pypy"))
        if is_a_bare_name and not (is_folder and found) and (prefix := places.conda_named(machine, wanted)):
            found = places.interpreter_in(machine, prefix)
        # An interpreter in a root folder may be a link that leads out of it.
        if not (found or is_folder or machine.live) and file_name(path) in files.names(folder_of(path)):
            found = path
    if found:
        return found
    if obstacle := files.obstacle(f"{path}/bin/python") or files.obstacle(f"{path}/lib/python3"):
        raise InputError(f"--python {wanted}: {obstacle.path}: {obstacle.why}")
    if is_folder:
        raise InputError(f"--python {wanted}: there is no Python environment in this folder")
    raise InputError(f"--python {wanted}: there is no such interpreter, environment folder or conda environment")


def choose(context: Context, wish: Wish) -> Choice:
    if wish.named is not None:
        return Choice(_named(context, wish.named))
    if wish.of_entry:
        return Choice(wish.of_entry)
    if not context.machine.live:
        return _in_file_system(context)
    if wish.ours and sys.executable and not is_private(context, sys.prefix):
        return Choice(sys.executable)
    return Choice(_active(context))


def mention_others(context: Context, judged: tuple[str, ...], bearing: Bearing) -> None:
    """Records the environments that have a GPU package. `judged` are the site folders that were read."""
    machine = context.machine
    others = places.environments(machine) + ([sys.prefix] if machine.live else [])
    for prefix in others[:_MOST_OTHERS] if machine.live else others:
        with context.unread.bearing_on(None):
            sites = [context.files.real(site) for site in places.sites_in(machine, prefix)]
        if not set(sites).issubset(judged) and (package := gpu_package_in(context, prefix)):
            context.unread.add(prefix, f"this other environment has {package}; check it with --python", bearing)
