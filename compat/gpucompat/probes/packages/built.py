"""What a package was built for, from what each of its files was built for."""

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, Unknown, first_known
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.native import builds
from gpucompat.probes.packages import opened
from gpucompat.probes.packages.natives import Native
from gpucompat.probes.packages.siblings import cuda_in


def _cuda_of_names(context: Context, natives: list[Native]) -> Version | None:
    """The one CUDA major that has all the libraries that these open by name."""
    possible = []
    for native in natives:
        for library, names in opened.by_library(context, native).items():
            digits = [named[1] for name in names if (named := context.matrices.library_named(name))]
            possible.append(set().union(*(context.matrices.cuda_majors_of_soname(library, one) for one in digits)))
    common = set.intersection(*filter(None, possible)) if any(possible) else set()
    return Version.of(*common) if len(common) == 1 else None


def _cuda(context: Context, consumer: Consumer, parts: list[Consumer], main: list[Native]) -> Fact[Version]:
    cuda = first_known(*(part.cuda for part in parts if part.uses_cuda()), Absent(""))
    if isinstance(cuda, Known) or consumer.kind == "extension":
        return cuda
    if named := cuda_in(consumer.package):
        return Known(named, "its name")
    if by_names := _cuda_of_names(context, main):
        return Known(by_names, "the libraries that it names", weak=True)
    if any(part.code.get() or part.cudart.get() for part in parts):
        return Unknown("its files don't say which CUDA they are built with")
    return Absent("it is built for no particular CUDA")


def with_build(
    context: Context, consumer: Consumer, *, main: list[Native], own: list[Native], linked: list[Native]
) -> Consumer:
    """`main` are the files that matter most, `own` all that it ships and may load, and `linked` others' too."""
    parts: dict[str, Consumer] = {}
    for native in (*main, *own, *linked):
        if native.path not in parts and (native.links_cuda or native.opens or native in main[:1] or consumer.framework):
            blank = Consumer(name=native.name, kind=consumer.kind, path=native.path)
            opens_the_driver = any(name.startswith(("libcuda.so", "nvcuda")) for name in native.opens)
            parts[native.path] = builds.describe(context, blank, context.binaries.get(native.path), opens_the_driver)
    described = list(parts.values())
    with_cuda = [part for part in described if part.uses_cuda()]
    lead = (with_cuda or described)[0]
    backend = lead.backend
    if not with_cuda and not consumer.framework and any(native.opens for native in linked):
        backend = Known("cuda", "the libraries that it names")
    consumer = consumer._replace(
        path=lead.path,
        backend=backend,
        cuda=_cuda(context, consumer, described, main) if backend.get() == "cuda" else lead.cuda,
        cudnn=first_known(lead.cudnn, *(part.cudnn for part in with_cuda)),
        cudart=lead.cudart,
        compiler=lead.compiler,
    )
    return _with_code(consumer, [parts[path] for path in dict.fromkeys(one.path for one in own) if path in parts])


def _with_code(consumer: Consumer, parts: list[Consumer]) -> Consumer:
    groups = tuple(group for part in parts for group in part.code.otherwise(()))
    versions = [version for part in parts if (version := part.ptx.get())]
    unreadable = next((part.code for part in parts if part.uses_cuda() and isinstance(part.code, Unknown)), None)
    return consumer._replace(
        code=Known(groups, consumer.path) if groups else unreadable or Absent("it has no GPU code"),
        ptx=Known(max(versions), consumer.path) if versions else Absent("it has no PTX"),
    )
