"""TensorFlow states its build in build_info.py, whose form has changed several times."""

import re

from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Fact, Known, Unknown, first_known
from gpucompat.model.gpu_code import CodeGroup, in_order
from gpucompat.model.version import Version
from gpucompat.probes.packages.site import Site, as_version

_INFO = "tensorflow/python/platform/build_info.py"
_HEADERS = ("tensorflow/include/external/*/cuda/cuda/cuda_config.h", "tensorflow/include/*/*/cuda/cuda_config.h")
# Between a key and its value: `key = `, `'key': ` or `('key', `.
_THEN = r"['\"]?[,:= ]{1,4}"
# Windows builds write CUDA 11.2 as 112, and no major is as high as 8.0 written so.
_LOWEST_JOINED = 80


def read(site: Site) -> Consumer:
    # On some platforms `tensorflow` only requires the distribution that has the files.
    listed = site.distributions()
    rivals = [one for one in listed if site.environment.packages.recorded(one, _INFO)] or listed[:1]
    consumer = site.consumer(site.writer(rivals, site.find(_INFO)), rivals)
    is_cuda = _flag(site, "is_cuda_build")
    if is_cuda is None:
        return consumer._replace(backend=Unknown(f"{_INFO} does not say"))
    if not is_cuda:
        return consumer._replace(backend=Known("rocm" if _flag(site, "is_rocm_build") else "cpu", _INFO))
    cuda = _version(site, "cuda")
    if isinstance(cuda, Known) and cuda.value.major >= _LOWEST_JOINED:
        cuda = Known(Version.of(*divmod(cuda.value.major, 10)), _INFO)
    return consumer._replace(backend=Known("cuda", _INFO), cuda=cuda, cudnn=_version(site, "cudnn"), code=_code(site))


def _flag(site: Site, key: str) -> bool | None:
    written = site.value(_INFO, rf"{key}{_THEN}(True|False)").get()
    return None if written is None else written == "True"


def _version(site: Site, library: str) -> Fact[Version]:
    in_info = as_version(site.value(_INFO, rf"{library}_version(?:_number)?{_THEN}['\"](?:64_)?([0-9.]{{1,12}})"))
    header = site.find(*_HEADERS)
    if header is None:
        return in_info
    pattern = rf'define TF_{library.upper()}_VERSION "([0-9.]{{1,12}})'
    return first_known(in_info, as_version(site.value(header[len(site.path) + 1 :], pattern)))


def _code(site: Site) -> Fact[tuple[CodeGroup, ...]]:
    written = site.value(_INFO, r"capabilities([^\]]{1,999})").otherwise("")
    names = []
    for kind, number in re.findall(r"(sm|compute)_([0-9]{2,3}[af]?)", written):
        # Bazel's compute_NN gives machine code as well as PTX.
        names += [f"sm_{number}", f"{kind}_{number}"]
    return Known((CodeGroup(in_order(names)),), _INFO) if names else Unknown(f"{_INFO} lists no targets")
