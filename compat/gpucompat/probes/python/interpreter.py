"""The modelled process of an interpreter that has just started."""

from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import Process
from gpucompat.probes.python.environment import Environment

# Before this release, Python on Windows searched PATH for an extension's DLLs.
_STOPS_SEARCHING_PATH = Version("3.8")


def started_interpreter(
    context: Context, environment: Environment | None, sample: str | None, windows: bool = False
) -> Process:
    """Its own RPATH, as conda's has, applies to every extension. `sample` is a file that it is going to load."""
    extension = context.binaries.get(sample).binary if sample else None
    path = environment.python.executable if environment else None
    program = context.binaries.get(path).binary if path else None
    leading = extension or program
    architecture = leading.machine if leading else ""
    if program is None or program.machine != architecture:
        path = None
    process = context.process(path, architecture, windows)
    if environment and context.machine.windows:
        python = environment.python
        # A virtual environment's python.exe only launches the real one, whose folder is then searched.
        home = context.files.text(f"{python.prefix}/pyvenv.cfg", 4096).partition("home = ")[2]
        process.add_folder(home.partition("\n")[0].strip() or python.prefix)
        process.add_folder(f"{python.prefix}\\Library\\bin")
        process.searches_path = python.version.otherwise(_STOPS_SEARCHING_PATH) < _STOPS_SEARCHING_PATH
    return process
