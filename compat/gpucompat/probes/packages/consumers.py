"""The frameworks of a Python environment, with what each will load and the extensions that link it."""

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Unknown
from gpucompat.model.version import Version
from gpucompat.probes.loader.process import Process
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import extensions, frameworks
from gpucompat.probes.packages.startup import Startup
from gpucompat.probes.python.environment import Environment


def interpreter(recorder: Recorder, sample: str | None, windows: bool = False) -> Process:
    """The interpreter as it starts. Its own RPATH, as conda's has, applies to every extension."""
    context, environment = recorder.context, recorder.environment
    binary = context.binaries.get(sample).binary if sample else None
    path = environment.python.executable if environment else None
    program = context.binaries.get(path).binary if path else None
    architecture = binary.machine if binary else program.machine if program else ""
    process = context.process(path if program and program.machine == architecture else None, architecture, windows)
    if environment and context.machine.windows:
        # A virtual environment's python.exe only launches the real one, whose folder is then searched.
        home = context.files.text(f"{environment.python.prefix}/pyvenv.cfg", 4096).partition("home = ")[2]
        process.add_folder(home.partition("\n")[0].strip() or environment.python.prefix)
        process.add_folder(f"{environment.python.prefix}\\Library\\bin")
        process.searches_path = environment.python.version.otherwise(Version("3.8")) < Version("3.8")
    return process


def framework(recorder: Recorder, environment: Environment, name: str) -> list[Consumer]:
    context = recorder.context
    observed = frameworks.observe(context, environment, name)
    if observed is None:
        return []
    consumer, site = observed
    release, cuda = Version.find(consumer.release.otherwise("")), consumer.cuda.get()
    found = context.matrices.loading(name, release, context.machine.os) if release else None
    links_extensions = name in extensions.LIBRARIES and consumer.backend.get() == "cpu"
    if not found or not (cuda or links_extensions):
        return [consumer]
    steps = found[0].steps if cuda else tuple(step for step in found[0].steps if step.action in ("open", "folder"))
    startup = Startup(site, consumer, cuda or Version("0"))
    patterns = [pattern.replace("{major}", "*") for step in steps if step.action == "open" for pattern in step.files]
    started = interpreter(recorder, site.find(*patterns))
    process = startup.play(started, steps)
    if not startup.opened:
        return [consumer._replace(loads=Unknown("its compiled libraries are not where we expect them"))]
    # What the interpreter itself lacks is not the framework's.
    process.needs = {
        key: need for key, need in process.needs.items() if need.loaded or started.needs.get(key) is not need
    }
    consumer = recorder.complete(consumer._replace(modelled=found[1]), process)
    recorder.processes[name] = process
    return [consumer, *extensions.observe(recorder, environment, consumer, process)]
