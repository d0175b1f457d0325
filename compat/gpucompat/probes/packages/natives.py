"""The compiled files of each installed distribution, and what in them shows a use of CUDA."""

import re
from collections.abc import Iterator

from gpucompat.formats.binary import Binary
from gpucompat.model.paths import file_name
from gpucompat.model.record import NamedTuple
from gpucompat.probes.context import Context
from gpucompat.probes.native.sonames import is_nvidias
from gpucompat.probes.packages.conda import CondaBuild
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

_LIBRARY = re.compile(r"\.(?:so(?:\.[0-9.]{1,40})?|pyd|dll)$")
_MODULE = re.compile(r"\.(?:cpython-|abi3\.|pypy)|\.pyd$")
# A whole string, or the last part of a path. A name in the middle of a sentence is a message's.
_NAME_IN_TEXT = re.compile(rb"[\0/]((?:lib)?[A-Za-z][\w-]{1,40}\.(?:so(?:\.[0-9]{1,4}){0,3}|dll))\0")
_LONGEST_NAME = 64
_OWN_ROW = "-info/RECORD,"


class Native(NamedTuple):
    path: str
    size: int
    needed: tuple[str, ...]
    is_module: bool  # Python imports it
    links_cuda: bool  # or holds GPU code
    opens: tuple[str, ...] = ()  # NVIDIA's libraries that it names, to open them as it runs

    @property
    def name(self) -> str:
        return file_name(self.path)


def _names_to_open(binary: Binary, suffix: bytes) -> tuple[str, ...]:
    """A cudart that is linked in shows here too, since it opens the driver by name."""
    constants = binary.constants() if binary.may_open_libraries() else None
    if constants is None:
        return ()
    names: dict[str, None] = {}
    for at in constants.search(suffix, 0, constants.size):
        start = max(0, at - _LONGEST_NAME)
        # The section's first string has no NUL before it.
        around = (b"" if start else b"\0") + constants.read_up_to(start, at - start + _LONGEST_NAME // 2)
        # One string's end is the next one's start, so each NUL is doubled for the search.
        for name in _NAME_IN_TEXT.findall(around.replace(b"\0", b"\0\0")):
            names[name.decode()] = None
    return tuple(name for name in names if is_nvidias(name) and name not in (binary.soname, *binary.needed))


def read_native(context: Context, path: str, with_names: bool = True) -> Native | None:
    """None for a file that the loader would not take. Whoever loads it reports that."""
    binary = context.binaries.get(path, keep=False).loadable
    if binary is None:
        return None
    name, windows = file_name(path), context.machine.windows
    try:
        is_module = bool(_MODULE.search(name)) or binary.exports(f"PyInit_{name.partition('.')[0]}")
        return Native(
            path=path,
            size=binary.blob.size,
            needed=binary.needed,
            is_module=is_module,
            links_cuda=any(map(is_nvidias, binary.needed)) or binary.fatbins() is not None,
            opens=_names_to_open(binary, b".dll" if windows else b".so") if with_names else (),
        )
    except ValueError as error:
        context.unread.add(path, str(error), "verdict")
        return None


def _in_folder(context: Context, folder: str) -> list[str]:
    """For a package that is built in place, and whose files nothing lists."""
    found = []
    for name in context.files.names(folder):
        path = f"{folder}/{name}"
        if _LIBRARY.search(name):
            found.append(path)
        elif "." not in name and (name == "lib" or context.files.is_file(f"{path}/__init__.py")):
            # A link to a folder could lead back up the tree.
            found += _in_folder(context, path) if context.files.real(path) == path else []
    return found


def _of_distribution(context: Context, environment: Environment, distribution: Distribution) -> list[str]:
    descriptor = context.matrices.descriptor(distribution.name)
    if descriptor.extensions.libraries and descriptor.library_folders:
        # Such a framework's RECORD takes megabytes, and only these of its files concern other packages.
        listings = [context.files.glob(distribution.site, f"{folder}/*") for folder in descriptor.library_folders]
        return [path for folder in listings for path in folder if _LIBRARY.search(path)]
    marks = (".pyd,", ".dll,") if context.machine.windows else (".so",)
    rows = environment.packages.paths(distribution, *marks, _OWN_ROW)
    listed = [path for path in rows if _LIBRARY.search(path)]
    # Every RECORD lists itself. Installers sort the rows, so a cut can spare that row and lose the package's files.
    is_whole = any(path.endswith("/RECORD") for path in rows) and environment.packages.ends_in_a_row(distribution)
    paths = [f"{distribution.site}/{path}" for path in listed]
    if is_whole:
        return paths
    # An egg-info lists no files, and names only its top folders. Nor can a RECORD that is cut off be trusted.
    tops = context.files.text(f"{distribution.info}/top_level.txt", 4096).split()
    folders = [f"{distribution.site}/{top}" for top in tops or [distribution.name.replace("-", "_")]]
    return list(dict.fromkeys(paths + [path for folder in folders for path in _in_folder(context, folder)]))


def _built_in_place(context: Context, environment: Environment) -> Iterator[tuple[Distribution, list[str]]]:
    """An editable install puts its source folder on sys.path, and is built there."""
    files, packages = context.files, environment.packages
    for site in environment.sites:
        if site.endswith(("-packages", "lib-dynload", "DLLs")) or files.is_file(f"{site}/os.py"):
            continue
        # `pip install --target` makes a folder of any name, whose packages are listed as usual.
        if files.glob(site, "*.dist-info/RECORD"):
            continue
        for name in files.names(site):
            if files.is_file(f"{site}/{name}/__init__.py"):
                listed = packages.get(name.replace("_", "-").lower())
                unlisted = Distribution(name=name, version="", site=site, info="")
                yield listed._replace(site=site) if listed else unlisted, _in_folder(context, f"{site}/{name}")


def _is_code_of_conda(path: str, prefix: str) -> bool:
    return _LIBRARY.search(path) is not None or path.startswith(f"{prefix}/bin/")


def compiled_files(
    context: Context, environment: Environment, builds: list[CondaBuild]
) -> dict[Distribution, list[str]]:
    """Of each distribution that an import would come to."""
    packages = environment.packages
    winners = [one for one in packages.all if packages.get(one.name) == one]
    found = {one.name: (one, _of_distribution(context, environment, one)) for one in winners}
    for distribution, paths in _built_in_place(context, environment):
        if paths:
            found[distribution.name] = (distribution, paths)
    prefix = environment.python.prefix
    for build in builds:
        paths = [context.files.real(path) for path in build.files if _is_code_of_conda(path, prefix)]
        # conda often keeps the code of NAME in a package called libNAME.
        if known := found.get(build.name) or found.get(build.name.removeprefix("lib")):
            found[known[0].name] = (known[0], list(dict.fromkeys([*known[1], *paths])))
        elif build.is_top and paths:
            unlisted = Distribution(name=build.name, version=build.version, site=prefix, info="")
            found[build.name] = (unlisted, list(dict.fromkeys(paths)))
    return dict(found.values())
