"""The frameworks of a Python environment, with what each will load."""

import importlib

from gpucompat.matrix.descriptor import Descriptor
from gpucompat.matrix.rows import Step
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Unknown
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.native.loads import Recorder
from gpucompat.probes.packages import losses, numpy_abi
from gpucompat.probes.packages.site import Site
from gpucompat.probes.packages.startup import Startup
from gpucompat.probes.python.environment import Environment
from gpucompat.probes.python.interpreter import started_interpreter


def _site_of(context: Context, environment: Environment, descriptor: Descriptor) -> Site | None:
    for path in environment.sites:
        if descriptor.marker and context.files.stat(f"{path}/{descriptor.marker}"):
            return Site(context, environment, descriptor, path)
    # An editable or damaged install has its metadata here, and its files where we can't find them.
    listed = environment.packages.get(descriptor.name)
    return Site(context, environment, descriptor, listed.site) if listed else None


def _read(site: Site) -> Consumer:
    reader = importlib.import_module(f"{__package__}.readers.{site.descriptor.reader or 'described'}")
    consumer: Consumer = reader.read(site)
    return consumer


def _loading(site: Site, consumer: Consumer) -> tuple[tuple[Step, ...], bool]:
    """The steps that it takes as it is imported, and whether they are known for this release."""
    matrices, release = site.context.matrices, Version.find(consumer.release.otherwise(""))
    if not matrices.has_loading(consumer.name):
        # A step's files are templates, and a brace in these names is only a brace.
        templates = (pattern.replace("{", "{{").replace("}", "}}") for pattern in site.descriptor.gpu_library)
        opening = Step("open", files=tuple(templates))
        return (opening,) if opening.files else (), True
    found = matrices.loading(consumer.name, release, site.context.machine.os) if release else None
    return (found[0].steps, found[1]) if found else ((), False)


def observe(recorder: Recorder, environment: Environment, descriptor: Descriptor) -> Consumer | None:
    """None if it is not installed."""
    site = _site_of(recorder.context, environment, descriptor)
    if site is None:
        return None
    consumer = _read(site)
    if library := site.find(*descriptor.numpy_library):
        consumer = consumer._replace(for_numpy_1=numpy_abi.built_for_numpy_1(recorder.context, environment, [library]))
    steps, modelled = _loading(site, consumer)
    cuda = consumer.cuda.get()
    if cuda is None:
        # A CPU build loads nothing of NVIDIA's, but its extensions are still judged against its own libraries.
        has_extensions = consumer.backend.get() == "cpu" and descriptor.extensions.libraries
        steps = tuple(step for step in steps if has_extensions and step.action in ("open", "folder"))
    if not steps:
        return consumer
    own_files = [file.replace("{major}", "*") for step in steps if step.action == "open" for file in step.files]
    started = started_interpreter(recorder.context, environment, sample=site.find(*own_files))
    startup = Startup(site, consumer, cuda or Version("0"))
    process = startup.play(started, steps)
    consumer = consumer._replace(lost=losses.of_framework(recorder.context, environment, consumer, startup.absent))
    if not startup.opened:
        return consumer._replace(loads=Unknown("its compiled libraries are not where we expect them"))
    # What the interpreter itself lacks is not the framework's.
    process.needs = {
        key: need for key, need in process.needs.items() if need.loaded or started.needs.get(key) is not need
    }
    consumer = recorder.complete(consumer._replace(modelled=modelled), process)
    recorder.processes[consumer.name] = process
    return consumer
