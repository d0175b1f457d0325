"""torch states its build in version.py, and its cuDNN and C++ ABI only in its headers and libraries."""

import contextlib
import re

from gpucompat.matrix.descriptor import Assignment
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Fact, Known, Unknown, first_known
from gpucompat.model.version import Version
from gpucompat.probes.packages.site import Site, as_version

_VERSIONS = "torch/version.py"
_MACROS = "torch/include/caffe2/core/macros.h"
# c10::detail::torchCheckFail(const char*, const char*, uint32_t, const std::string&), with the older std::string.
_OLD_ABI_SYMBOL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"


def read(site: Site) -> Consumer:
    consumer = site.consumer(site.writer(site.distributions(), None), rivals=[])
    release = first_known(site.assigned(Assignment(_VERSIONS, "__version__")), consumer.release)
    cuda = as_version(site.assigned(Assignment(_VERSIONS, "cuda")))
    if not isinstance(cuda, Known):
        return consumer._replace(release=release, backend=_other_backend(site))
    cudnn = as_version(site.value(_MACROS, r'"CUDNN_VERSION", {0,9}"([0-9.]{1,20})'))
    consumer = consumer._replace(release=release, backend=Known("cuda", _VERSIONS), cuda=cuda, cudnn=cudnn)
    # A damaged library is reported where it is loaded.
    with contextlib.suppress(ValueError):
        if c10 := site.context.binaries.get(f"{site.path}/torch/lib/libc10.so").binary:
            consumer = consumer._replace(cxx11_abi=Known(not c10.exports(_OLD_ABI_SYMBOL), "libc10.so"))
        if not cudnn.get():
            consumer = consumer._replace(cudnn=first_known(cudnn, _embedded_cudnn(site)))
    return site.with_gpu_code(consumer)


def _other_backend(site: Site) -> Fact[str]:
    for variable, backend in (("hip", "rocm"), ("xpu", "xpu")):
        if site.assigned(Assignment(_VERSIONS, variable)).get():
            return Known(backend, _VERSIONS)
    if site.value(_VERSIONS, r"^(cuda)\b.{0,40}= None").get():
        return Known("cpu", _VERSIONS)
    return Unknown(f"{_VERSIONS} is damaged")


def _embedded_cudnn(site: Site) -> Fact[Version]:
    """The build's settings are in the core library too, each value after its name."""
    core = site.context.binaries.get(f"{site.path}/torch/lib/libtorch_cpu.so").binary
    after_name = core.text_after(b"\0CUDNN_VERSION") if core else None
    written = re.match(r"\0{1,8}([0-9]\.[0-9.]{1,9}[0-9])\0", after_name or "")
    return Known(Version(written[1]), "libtorch_cpu.so") if written else Unknown("libtorch_cpu.so does not say")
