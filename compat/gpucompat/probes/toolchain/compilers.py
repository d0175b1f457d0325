"""The host compiler that nvcc will call, the ones that builds pass it, and others that are installed."""

import contextlib
import re

from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.toolchain.toolkits import real_nvcc
from gpucompat.system.process import Job

_CCBIN = re.compile(r"""(?:^|\s)(?:-ccbin|--compiler-bindir)[= ] {0,9}("[^"]{1,999}"|'[^']{1,999}'|\S{1,999})""")
_NUMBER = r"([0-9]{1,3}\.[0-9]{1,3}(?:\.[0-9]{1,5})?)"
_LAUNCHERS = ("ccache", "sccache", "distcc")


def _for_nvcc(context: Context, nvcc: str, selector: str) -> tuple[str, str]:
    """What nvcc takes for its compiler, and why. The last -ccbin wins, and any beats NVCC_CCBIN."""
    environ = context.machine.environ
    for variable in ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"):
        if named := _CCBIN.findall(environ.get(variable, "")):
            return named[-1].strip("\"'"), variable
    if environ.get("NVCC_CCBIN") and selector == "NVCC_CCBIN":
        return environ["NVCC_CCBIN"], "NVCC_CCBIN"
    # nvcc.profile puts nvcc's own folder first on PATH.
    beside = context.machine.program(folder_of(real_nvcc(context, nvcc)), _default_name(context))
    return (beside, "nvcc's folder") if beside else (_default_name(context), "PATH")


def _selector(context: Context, nvcc: str) -> str:
    """Older releases ignore these variables, and then don't hold their names."""
    binary = context.binaries.get(real_nvcc(context, nvcc)).binary
    with contextlib.suppress(ValueError):
        names = ("NVCC_CCBIN", "NVCC_PREPEND_FLAGS")
        return next((name for name in names if binary is None or binary.text_after(name.encode()) is not None), "")
    return "NVCC_CCBIN"


def _default_name(context: Context) -> str:
    return "cl" if context.machine.windows else "gcc"


def _locate(context: Context, value: str) -> str | None:
    machine = context.machine
    if ("/" in value or "\\" in value) and context.files.is_dir(machine.absolute(value)):
        return machine.program(machine.absolute(value), _default_name(context))
    words = [word for word in value.split() if file_name(word) not in _LAUNCHERS]
    return machine.which(value) or (machine.which(words[0]) if words else None)


def _from_banner(text: str) -> tuple[str, Version] | None:
    if match := re.search(rf"clang version {_NUMBER}", text[:2000]):
        return "clang", Version(match[1])
    # "gcc (Debian 12.2.0-14) 12.2.0"; NVIDIA's and Intel's compilers have limits of their own.
    match = re.match(rf"\S{{0,99}}(?:cc|\+\+)\S{{0,20}} \([^\n]{{0,200}}\) {_NUMBER}", text)
    return ("gcc", Version(match[1])) if match and "(ICC)" not in match[0] else None


def _on_disk(context: Context, path: str) -> tuple[str, Version] | None:
    real = context.files.real(path)
    name = file_name(real).lower()
    if name == "cl.exe":
        # Toolset 14.44 has compiler 19.44.
        toolset = re.search(r"MSVC[\\/]14\.([0-9]{1,2})\.", real)
        with contextlib.suppress(ValueError):
            resource = getattr(context.binaries.get(real).binary, "file_version", lambda: None)()
            version = resource.cut() if resource else Version(f"19.{toolset[1]}") if toolset else None
            return ("msvc", version) if version else None
    suffix = re.search(r"-([0-9]{1,2})$", name) or re.search(r"/llvm-([0-9]{1,2})/", real)
    if "clang" in name:
        return ("clang", Version(suffix[1])) if suffix else None
    folders = context.files.glob(folder_of(folder_of(real)), "lib*/gcc/*/[0-9]*") if not suffix else []
    versions = {Version.find(file_name(folder)) for folder in folders}
    version = Version(suffix[1]) if suffix else versions.pop() if len(versions) == 1 else None
    return ("gcc", version) if version and re.search(r"cc|\+\+", name) else None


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
    roots = Job(command, machine.timeout, machine.environ).wait().output.splitlines()
    pattern = "VC/Tools/MSVC/*/bin/Hostx64/x64/cl.exe"
    return [context.files.real(cl) for root in roots[:20] if root for cl in context.files.glob(root, pattern)[::-1]]


def observe(context: Context, toolkit: Toolkit | None) -> Fact[tuple[Compiler, ...]]:
    machine, nvcc = context.machine, toolkit.nvcc.get() if toolkit else None
    selector = _selector(context, nvcc) if nvcc else ""
    called = _for_nvcc(context, nvcc, selector) if nvcc else None
    others = _installed(context) if called else []
    wanted = [(*(called or (_default_name(context), "PATH")), called is not None)]
    wanted += [(value, name, False) for name in ("CUDAHOSTCXX", "CXX", "CC") if (value := machine.environ.get(name))]
    chosen = [Compiler(_locate(context, value) or "", why, for_nvcc) for value, why, for_nvcc in wanted]
    if machine.windows and not chosen[0].path and chosen[0].chosen_by == "PATH" and others:
        # Outside a developer prompt, build tools find Visual Studio's newest for nvcc.
        chosen[0] = Compiler(others[0], "Visual Studio", True)
    chosen[0] = chosen[0]._replace(selector=selector)
    runnable = {compiler.path for compiler in chosen if compiler.path and machine.live and not machine.windows}
    environ = {**machine.environ, "LC_ALL": "C"}
    jobs = {path: Job([path, "--version"], machine.timeout, environ) for path in runnable}
    found = []
    for compiler, (value, _, _) in zip(chosen, wanted, strict=True):
        if compiler.path:
            found.append(_identify(context, compiler, jobs.get(compiler.path)))
        elif compiler.for_nvcc:
            found.append(compiler._replace(path=value, family=Absent(compiler.chosen_by), version=Absent(value)))
    by_file = {context.files.real(path): path for path in reversed(others)}
    found += [_identify(context, Compiler(path, ""), None) for path in reversed(by_file.values())]
    kept = tuple(compiler for compiler in found if compiler.chosen_by or compiler.version.get())
    return Known(kept, "a search") if kept else Absent("PATH")


def _identify(context: Context, compiler: Compiler, job: Job | None) -> Compiler:
    outcome = job.wait() if job else None
    identity = _from_banner(outcome.output) if outcome else _on_disk(context, compiler.path)
    if identity is None:
        why = f"{compiler.path} --version gave no gcc or clang version ({outcome.detail})" if outcome else None
        unknown = Unknown(why or f"the files of {compiler.path} don't tell its version")
        return compiler._replace(family=unknown, version=unknown)
    origin = f"{compiler.path} --version" if outcome else f"the files of {compiler.path}"
    return compiler._replace(family=Known(identity[0], origin), version=Known(identity[1], origin))
