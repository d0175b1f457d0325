"""What the interpreter that calls us knows of itself. This runs in the caller's process, so it only reads."""

import contextlib
import os
import re
import sys
from types import ModuleType
from typing import Any

from gpucompat.model.record import NamedTuple
from gpucompat.model.running import READ_AT_START
from gpucompat.system.running import procfs

_INTERPRETER = re.compile(r"(?:platform-)?(?:python|pypy)[-\w.]*", re.IGNORECASE)


class Imported(NamedTuple):
    """A top-level module. Both fields are "" if its import failed, and left only submodules behind."""

    file: str = ""
    version: str = ""


class Interpreter(NamedTuple):
    executable: str  # "" if no program can be found for it
    version: str
    prefix: str
    path: tuple[str, ...]  # sys.path
    modules: dict[str, Imported]
    variables: dict[str, str]  # as they act on it: those of READ_AT_START as it was started, and the rest as now
    set_late: dict[str, str]  # the values in os.environ of those of READ_AT_START that have been changed since
    arguments: tuple[str, ...]
    mapped: dict[str, str] | None  # as `procfs.Seen.files`; None where there is no /proc to tell
    is_a_kernel: bool


def _executable() -> str:
    """Where Python is embedded or frozen, sys.executable is empty or names a program that we must not start again."""
    series = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    names = ("Scripts\\python.exe", "python.exe") if sys.platform == "win32" else (f"bin/{series}",)
    candidates = [getattr(sys, "executable", ""), *(os.path.join(sys.prefix, name) for name in names)]
    for path in [] if getattr(sys, "frozen", False) else candidates:
        if path and _INTERPRETER.fullmatch(os.path.basename(path)) and os.path.isfile(path):
            return str(path)
    return ""


def _namespace(module: object) -> dict[str, Any]:
    """Without getattr, which makes a lazy module import what it stands for."""
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: dict[str, Any] = ModuleType.__getattribute__(module, "__dict__")
    return namespace


def _plain(value: Any) -> str:
    """A version may be of a subclass of str, and unpickling that would import its package."""
    return str.__str__(value) if issubclass(type(value), str) else ""


def _modules() -> dict[str, Imported]:
    found: dict[str, Imported] = {}
    for key, module in sys.modules.copy().items():
        name, is_a_submodule, _ = _plain(key).partition(".")
        if is_a_submodule:
            found.setdefault(name, Imported())
        elif namespace := _namespace(module):
            found[name] = Imported(file=_plain(namespace.get("__file__")), version=_plain(namespace.get("__version__")))
    return found


def _variables_at_start() -> dict[str, str] | None:
    try:
        with open("/proc/self/environ", "rb") as file:
            written = file.read()
    except OSError:
        return None
    # A program that sets its title, as many servers do, writes over its variables.
    if not all(b"=" in setting for setting in written.split(b"\0")[:-1]):
        return None
    return procfs.Launch(arguments=b"", variables=written, cwd="").environ()


def _mapped() -> dict[str, str] | None:
    with contextlib.suppress(OSError):
        # In a sandbox, /proc may know this process by another number than getpid does.
        return procfs.mapped(int(os.readlink("/proc/self")))
    return None


def _is_a_kernel() -> bool:
    """This is what IPython.get_ipython does. Asking for that name may import more of IPython."""
    shell = _namespace(sys.modules.get("IPython.core.interactiveshell")).get("InteractiveShell")
    return shell is not None and shell.initialized() and getattr(shell.instance(), "kernel", None) is not None


def this_interpreter() -> Interpreter:
    on_linux = sys.platform == "linux"
    variables, set_late = dict(os.environ), {}
    at_start = _variables_at_start() if on_linux else None
    for name in READ_AT_START:
        if at_start is not None and at_start.get(name) != variables.get(name):
            set_late[name] = variables.pop(name, "")
            if name in at_start:
                variables[name] = at_start[name]
    return Interpreter(
        executable=_executable(),
        version=".".join(map(str, sys.version_info[:3])),
        prefix=sys.prefix,
        # The import system passes over entries that are not strings.
        path=tuple(_plain(entry) for entry in sys.path if isinstance(entry, str)),
        modules=_modules(),
        variables=variables,
        set_late=set_late,
        arguments=tuple(map(_plain, getattr(sys, "argv", ()))),
        mapped=_mapped() if on_linux else None,
        is_a_kernel=_is_a_kernel(),
    )
