"""Reads a package by the fields of its descriptor."""

from gpucompat.matrix.descriptor import Assignment
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, Unknown, first_known
from gpucompat.model.version import Version
from gpucompat.probes.packages.site import Site, as_version


def read(site: Site) -> Consumer:
    descriptor, rivals = site.descriptor, site.distributions()
    shared_file = site.find(*(descriptor.shared_file or descriptor.gpu_library))
    consumer = site.consumer(site.writer(rivals, shared_file), rivals)
    if descriptor.states.release:
        consumer = consumer._replace(release=first_known(site.assigned(descriptor.states.release), consumer.release))
    library, stated_cuda = site.find(*descriptor.gpu_library), _stated(site, descriptor.states.cuda)
    flavour = descriptor.flavour(consumer.package)
    backend = flavour.backend if flavour else ""
    if not backend:
        has_cuda = library is not None if descriptor.gpu_library else stated_cuda.get() is not None
        # Beside a rival, a GPU library may be a leftover of the distribution whose other files have lost.
        backend = "cuda" if has_cuda and not consumer.rivals else "cpu"
    consumer = consumer._replace(backend=Known(backend, consumer.package))
    if backend != "cuda":
        return consumer
    linked = site.linked(library)
    named = flavour.cuda_of(consumer.package) if flavour else None
    consumer = consumer._replace(
        cuda=_first(stated_cuda, Known(named, consumer.package) if named else linked.cuda),
        cudnn=_first(_stated(site, descriptor.states.cudnn), linked.cudnn),
    )
    if descriptor.kernels == "at-run-time":
        return consumer._replace(code=Absent("it compiles as it runs"))
    return site.with_gpu_code(consumer)


def _stated(site: Site, where: Assignment | None) -> Fact[Version]:
    return as_version(site.assigned(where)) if where else Absent("its descriptor names no such line")


def _first(stated: Fact[Version], otherwise: Fact[Version]) -> Fact[Version]:
    """If neither is known, a line that should have said it is the better reason."""
    return first_known(stated, otherwise) if isinstance(stated, Known | Unknown) else otherwise
