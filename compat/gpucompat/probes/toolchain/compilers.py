"""The host compiler that nvcc will call, the ones that builds pass it, and others that are installed."""

import contextlib
import re

from gpucompat.model.cmake import COMPILER_VARIABLE
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.host import Compiler, CompilerFamily, Toolkit
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.toolchain.toolkits import is_nvcc, named_for_cmake, real_nvcc
from gpucompat.system.process import Job

_CCBIN = re.compile(r"""(?:^|\s)(?:-ccbin|--compiler-bindir)[= ] {0,9}("[^"]{1,999}"|'[^']{1,999}'|\S{1,999})""")
_NUMBER = r"([0-9]{1,3}\.[0-9]{1,3}(?:\.[0-9]{1,5})?)"
_LAUNCHERS = ("ccache", "sccache", "distcc")


class _Choice(NamedTuple):
    """A compiler as a setting names it, which may be a name, a path, a folder or a command."""

    value: str
    chosen_by: str
    for_nvcc: bool = False


class _Identity(NamedTuple):
    family: CompilerFamily
    version: Version


def _for_nvcc(context: Context, nvcc: str, selector: str) -> _Choice:
    """What nvcc takes for its compiler. The last -ccbin wins, and any beats NVCC_CCBIN."""
    environ = context.machine.environ
    for variable in ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"):
        if named := _CCBIN.findall(environ.get(variable, "")):
            return _Choice(named[-1].strip("\"'"), chosen_by=variable, for_nvcc=True)
    if environ.get("NVCC_CCBIN") and selector == "NVCC_CCBIN":
        return _Choice(environ["NVCC_CCBIN"], chosen_by="NVCC_CCBIN", for_nvcc=True)
    # nvcc.profile puts nvcc's own folder first on PATH.
    if beside := context.machine.program(folder_of(real_nvcc(context, nvcc)), _default_name(context)):
        return _Choice(beside, chosen_by="nvcc's folder", for_nvcc=True)
    return _Choice(_default_name(context), chosen_by="PATH", for_nvcc=True)


def _selector(context: Context, nvcc: str) -> str:
    """The variable that gives this nvcc another compiler. A release that ignores one does not hold its name."""
    binary = context.binaries.get(real_nvcc(context, nvcc)).binary
    if binary is None:
        return "NVCC_CCBIN"
    try:
        for name in ("NVCC_CCBIN", "NVCC_PREPEND_FLAGS"):
            if binary.text_after(name.encode()) is not None:
                return name
    except ValueError:
        return "NVCC_CCBIN"
    return ""


def _default_name(context: Context) -> str:
    return "cl" if context.machine.windows else "gcc"


def _locate(context: Context, value: str) -> str | None:
    machine = context.machine
    if ("/" in value or "\\" in value) and context.files.is_dir(machine.absolute(value)):
        return machine.program(machine.absolute(value), _default_name(context))
    words = [word for word in value.split() if file_name(word) not in _LAUNCHERS]
    return machine.which(value) or (machine.which(words[0]) if words else None)


def _from_banner(text: str) -> _Identity | None:
    if match := re.search(rf"clang version {_NUMBER}", text[:2000]):
        return _Identity("clang", Version(match[1]))
    # gcc prints "gcc (Debian 12.2.0-14) 12.2.0". Intel's compiler imitates that, but has limits of its own.
    match = re.match(rf"\S{{0,99}}(?:cc|\+\+)\S{{0,20}} \([^\n]{{0,200}}\) {_NUMBER}", text)
    return _Identity("gcc", Version(match[1])) if match and "(ICC)" not in match[0] else None


def _msvc_version(context: Context, real: str) -> Version | None:
    with contextlib.suppress(ValueError):
        resource: Version | None = getattr(context.binaries.get(real).binary, "file_version", lambda: None)()
        if resource:
            return resource.cut()
        # Toolset 14.44 has compiler 19.44.
        if toolset := re.search(r"MSVC[\\/]14\.([0-9]{1,2})\.", real):
            return Version(f"19.{toolset[1]}")
    return None


def _only_gcc_beside(context: Context, real: str) -> Version | None:
    """gcc keeps its own files in a folder that is named for its version."""
    folders = context.files.glob(folder_of(folder_of(real)), "lib*/gcc/*/[0-9]*")
    versions = {Version.find(file_name(folder)) for folder in folders}
    return versions.pop() if len(versions) == 1 else None


def _on_disk(context: Context, path: str) -> _Identity | None:
    real = context.files.real(path)
    name = file_name(real).lower()
    if name == "cl.exe":
        version = _msvc_version(context, real)
        return _Identity("msvc", version) if version else None
    suffix = re.search(r"-([0-9]{1,2})$", name) or re.search(r"/llvm-([0-9]{1,2})/", real)
    if "clang" in name:
        return _Identity("clang", Version(suffix[1])) if suffix else None
    if not re.search(r"cc|\+\+", name):
        return None
    version = Version(suffix[1]) if suffix else _only_gcc_beside(context, real)
    return _Identity("gcc", version) if version else None


def _installed(context: Context) -> list[str]:
    machine, files = context.machine, context.files
    if machine.windows:
        return _visual_studio(context)
    patterns = ("g++", "g++-[0-9]*", "clang++-[0-9]*", f"{context.architecture}-conda-linux-gnu-g++")
    found = [path for folder in machine.path_folders() for pattern in patterns for path in files.glob(folder, pattern)]
    return found + files.glob("/opt/rh", "*toolset-*/root/usr/bin/g++")


def _visual_studio(context: Context) -> list[str]:
    """https://github.com/microsoft/vswhere/wiki/Find-VC"""
    machine = context.machine
    vswhere = machine.program(
        f"{machine.environ.get('PROGRAMFILES(X86)', '')}\\Microsoft Visual Studio\\Installer", "vswhere"
    )
    if not vswhere:
        return []
    command = [vswhere, "-products", "*", "-sort", "-property", "installationPath", "-utf8"]
    roots = Job(command, machine.timeout, machine.child_environ()).wait().output.splitlines()
    pattern = "VC/Tools/MSVC/*/bin/Hostx64/x64/cl.exe"
    return [context.files.real(cl) for root in roots[:20] if root for cl in context.files.glob(root, pattern)[::-1]]


def _choices(context: Context, nvcc: str | None, selector: str) -> list[_Choice]:
    """First the compiler that nvcc calls, or the default one if there is no nvcc; then those that builds pass it."""
    choices = [_for_nvcc(context, nvcc, selector) if nvcc else _Choice(_default_name(context), chosen_by="PATH")]
    for variable in ("CUDAHOSTCXX", "CXX", "CC"):
        if value := context.machine.environ.get(variable):
            choices.append(_Choice(value, chosen_by=variable))
    return choices


def _ask_versions(context: Context, compilers: list[Compiler]) -> dict[str, Job]:
    machine = context.machine
    if machine.windows or not machine.live:
        return {}
    paths = {compiler.path for compiler in compilers if compiler.path}
    environ = {**machine.child_environ(), "LC_ALL": "C"}
    return {path: Job([path, "--version"], machine.timeout, environ) for path in paths}


class CompilerProbe:
    """Starts the chosen compilers as it is made, so that they run beside the other probes."""

    def __init__(self, context: Context, toolkit: Toolkit | None) -> None:
        self._context = context
        nvcc = toolkit.nvcc.get() if toolkit else None
        selector = _selector(context, nvcc) if nvcc else ""
        self._others = _installed(context) if nvcc else []
        self._choices = _choices(context, nvcc, selector)
        chosen = self._chosen = [
            Compiler(path=_locate(context, choice.value) or "", chosen_by=choice.chosen_by, for_nvcc=choice.for_nvcc)
            for choice in self._choices
        ]
        if context.machine.windows and not chosen[0].path and chosen[0].chosen_by == "PATH" and self._others:
            # Outside a developer prompt, build tools find Visual Studio's newest for nvcc.
            chosen[0] = Compiler(path=self._others[0], chosen_by="Visual Studio", for_nvcc=True)
        chosen[0] = chosen[0]._replace(selector=selector)
        self._jobs = _ask_versions(context, chosen)

    def finish(self) -> Fact[tuple[Compiler, ...]]:
        context, found = self._context, []
        for compiler, choice in zip(self._chosen, self._choices, strict=True):
            if compiler.path:
                found.append(_identify(context, compiler, self._jobs.get(compiler.path)))
            elif compiler.for_nvcc:
                family, version = Absent(compiler.chosen_by), Absent(choice.value)
                found.append(compiler._replace(path=choice.value, family=family, version=version))
        # Several names may lead to one file, which is listed under the first of them.
        by_file = {context.files.real(path): path for path in reversed(self._others)}
        for path in reversed(by_file.values()):
            compiler = _identify(context, Compiler(path=path, chosen_by=""), job=None)
            if compiler.version.get():
                found.append(compiler)
        if cuda_compiler := _cuda_compiler(context):
            found.append(cuda_compiler)
        return Known(tuple(found), "a search") if found else Absent("PATH")


def _not_found(context: Context, value: str, chosen_by: str) -> Compiler:
    obstacle = context.files.obstacle(context.machine.absolute(value))
    lack = Unknown(f"{obstacle.path}: {obstacle.why}") if obstacle else Absent(value)
    return Compiler(path=value, chosen_by=chosen_by, family=lack, version=lack)


def _cuda_compiler(context: Context) -> Compiler | None:
    """What CUDACXX leads to. An nvcc is given by its real path, by which it is found among the toolkits."""
    value = context.machine.environ.get(COMPILER_VARIABLE)
    if not value:
        return None
    path = named_for_cmake(context)
    if path is None:
        return _not_found(context, value, COMPILER_VARIABLE)
    unasked = Unknown("it is no host compiler")
    path = real_nvcc(context, path) if is_nvcc(context, path) else path
    return Compiler(path=path, chosen_by=COMPILER_VARIABLE, family=unasked, version=unasked)


def from_files(context: Context, value: str, chosen_by: str) -> Compiler:
    """The host compiler that `value` names, which is not run."""
    path = _locate(context, value)
    if path is None:
        return _not_found(context, value, chosen_by)
    return _identify(context, Compiler(path=path, chosen_by=chosen_by), job=None)


def default_of(context: Context, nvcc: str) -> Compiler:
    """The host compiler that this nvcc calls when it is given none."""
    choice = _for_nvcc(context, nvcc, _selector(context, nvcc))
    return from_files(context, choice.value, choice.chosen_by)._replace(for_nvcc=True)


def _identify(context: Context, compiler: Compiler, job: Job | None) -> Compiler:
    if job:
        outcome = job.wait()
        identity = _from_banner(outcome.output)
        origin = f"{compiler.path} --version"
        unknown = Unknown(f"{origin} gave no gcc or clang version ({outcome.detail})")
    else:
        identity = _on_disk(context, compiler.path)
        origin = f"the files of {compiler.path}"
        unknown = Unknown(f"{origin} don't tell its version")
    if identity is None:
        return compiler._replace(family=unknown, version=unknown)
    return compiler._replace(family=Known(identity.family, origin), version=Known(identity.version, origin))
