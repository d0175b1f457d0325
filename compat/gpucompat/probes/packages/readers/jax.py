"""JAX gets its CUDA from a plugin, or in older releases from a build of jaxlib."""

import re

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Known
from gpucompat.model.version import Version
from gpucompat.probes.packages.site import Site

_PLUGIN = re.compile(r"jax-cuda([0-9]{2})-plugin")


def read(site: Site) -> Consumer:
    packages = site.environment.packages
    consumer = site.consumer(packages.get("jax"), rivals=[])
    # Of several plugins, JAX tries the one for the newest CUDA first.
    plugins = sorted({one.name for one in packages.all if _PLUGIN.fullmatch(one.name)}, reverse=True)
    if plugins:
        return _for_cuda(consumer, _PLUGIN.sub(r"\1", plugins[0]), plugins[0])._replace(rivals=tuple(plugins[1:]))
    jaxlib = packages.get("jaxlib")
    if jaxlib and (tag := re.search(r"\+cuda([0-9]{2})", jaxlib.version)):
        return _for_cuda(consumer, tag[1], "jaxlib's version")
    if site.find("jaxlib/cuda/*.so", "jax_plugins/xla_cuda*"):
        cuda = site.linked(site.find("jaxlib/cuda/_solver*.so")).cuda
        return consumer._replace(backend=Known("cuda", "jaxlib's files"), cuda=cuda)
    return consumer._replace(backend=Known(_other_backend(site), "its plugins"))


def _for_cuda(consumer: Consumer, major: str, origin: str) -> Consumer:
    return consumer._replace(backend=Known("cuda", origin), cuda=Known(Version(major), origin))


def _other_backend(site: Site) -> str:
    plugins = [one.name for one in site.environment.packages.all if one.name.startswith(("jax-", "libtpu"))]
    for word, backend in (("rocm", "rocm"), ("libtpu", "tpu"), ("metal", "metal")):
        if any(word in name for name in plugins):
            return backend
    return "cpu"
