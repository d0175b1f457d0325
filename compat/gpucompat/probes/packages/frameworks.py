"""What each framework was built for, read from its files without importing it."""

import contextlib
import re
from collections.abc import Callable
from typing import NamedTuple

from gpucompat.formats import fatbin
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, Unknown, first_known
from gpucompat.model.gpu_code import CodeGroup, in_order
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

# c10::detail::torchCheckFail(const char*, const char*, uint32_t, const std::string&), with the older std::string.
_OLD_ABI_SYMBOL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"


class Site(NamedTuple):
    """The folder that a framework is imported from."""

    context: Context
    environment: Environment
    path: str

    def find(self, *patterns: str) -> str | None:
        return next((path for pattern in patterns for path in self.context.files.glob(self.path, pattern)), None)

    def value(self, file: str, pattern: str) -> Fact[str]:
        match = re.search(pattern, self.context.files.text(f"{self.path}/{file}", 1 << 17), re.M)
        return Known(match[1], file) if match else Unknown(f"{file} does not say")

    def version(self, file: str, pattern: str) -> Fact[Version]:
        version = Version.find(self.value(file, pattern).otherwise(""))
        return Known(version, file) if version else Unknown(f"{file} does not say")

    def distributions(self, pattern: str) -> list[Distribution]:
        return [d for d in self.environment.packages.all if d.site == self.path and re.fullmatch(pattern, d.name)]

    def writer(self, rivals: list[Distribution], path: str | None) -> Distribution | None:
        """Of distributions that install the same file, the one whose file is there now."""
        entry = self.context.files.stat(path) if path and len(rivals) > 1 else None
        for rival in rivals if entry and path else ():
            recorded = self.environment.packages.recorded(rival, (path or "")[len(self.path) + 1 :])
            if recorded and entry and recorded.size == entry.size:
                return rival
        return rivals[0] if rivals else None


def gpu_code(context: Context, path: str | None) -> tuple[Fact[tuple[CodeGroup, ...]], Fact[Version]]:
    """Its targets, and its PTX version."""
    file = context.binaries.get(path) if path else None
    try:
        if not (file and file.binary) or file.damage:
            raise ValueError(file.damage if file else "its library was not found")
        section = file.binary.fatbins()
        code = fatbin.read(section) if section else None
    except ValueError as error:
        return Unknown(f"its GPU code can't be read: {error}"), Unknown(str(error))
    if not code or not code.groups:
        return Absent("it has no GPU code"), Absent("it has no PTX")
    return Known(code.groups, file.real), Known(code.ptx, file.real) if code.ptx else Absent("it has no PTX")


def _base(site: Site, name: str, own: Distribution | None, rivals: list[Distribution]) -> Consumer:
    requires = site.environment.packages.requires(own) if own else {}
    return Consumer(
        name,
        "framework",
        site.context.files.real(f"{site.path}/{name}"),
        own.name if own else name,
        Known(own.version, "its dist-info") if own else Unknown("it has no dist-info"),
        requires={key: value for key, value in requires.items() if key.startswith(("nvidia-", "cuda-"))},
        rivals=tuple(rival.name for rival in rivals if own and rival.name != own.name),
    )


def _linked_cuda(site: Site, path: str | None) -> tuple[Fact[Version], Fact[Version]]:
    """The CUDA and the cuDNN major, from the sonames that a file needs."""
    binary = site.context.binaries.get(path).binary if path else None
    found = (
        {named[0].name: named[1] for name in binary.needed if (named := site.context.matrices.library_named(name))}
        if binary
        else {}
    )
    cuda, cudnn = (
        cuda_of_digits(found.get("cudart") or found.get("cublas", ""), path or ""),
        Version.find(found.get("cudnn", "")),
    )
    return (
        Known(cuda, "the libraries that it links") if cuda else Unknown("it does not say which CUDA it is built for"),
        Known(cudnn, "the libraries that it links") if cudnn else Unknown("it does not link cuDNN"),
    )


def cuda_of_digits(digits: str, path: str) -> Version | None:
    """cudart's soname holds the minor up to CUDA 10. On Windows 10.1 is written 101, and all of 11 is 110."""
    if not path.lower().endswith((".dll", ".exe", ".pyd")) or (digits.isdigit() and 11 <= int(digits) < 50):
        version = Version.find(digits)
    else:
        version = Version.find(f"{digits[:-1]}.{digits[-1:]}")
    return version.cut(1) if version and version.major >= 11 else version


def _torch(site: Site) -> Consumer:
    def setting(name: str) -> str:
        return rf"""^{name}(?:: [A-Za-z\[\] |]{{1,30}})? = ['"]([^'"]{{1,99}})"""

    own = site.distributions("torch")
    consumer = _base(site, "torch", own[0] if own else None, [])
    file = "torch/version.py"
    consumer = consumer._replace(release=first_known(site.value(file, setting("__version__")), consumer.release))
    cuda = site.version(file, setting("cuda"))
    if not isinstance(cuda, Known):
        other = next(
            (name for key, name in (("hip", "rocm"), ("xpu", "xpu")) if site.value(file, setting(key)).get()), None
        )
        said = other or site.value(file, r"^(cuda)\b.{0,40}= None").get()
        return consumer._replace(backend=Known(other or "cpu", file) if said else Unknown(f"{file} is damaged"))
    library = site.find("torch/lib/libtorch_cuda_cu.so", "torch/lib/libtorch_cuda.so", "torch/lib/torch_cuda.dll")
    code, ptx = gpu_code(site.context, library)
    cudnn = site.version("torch/include/caffe2/core/macros.h", r'"CUDNN_VERSION", {0,9}"([0-9.]{1,20})')
    consumer = consumer._replace(backend=Known("cuda", file), cuda=cuda, cudnn=cudnn, code=code, ptx=ptx)
    with contextlib.suppress(ValueError):
        if c10 := site.context.binaries.get(f"{site.path}/torch/lib/libc10.so").binary:
            consumer = consumer._replace(cxx11_abi=Known(not c10.exports(_OLD_ABI_SYMBOL), "libc10.so"))
        core = None if cudnn.get() else site.context.binaries.get(f"{site.path}/torch/lib/libtorch_cpu.so").binary
        written = re.match(r"\0{1,8}([0-9]\.[0-9.]{1,9}[0-9])\0", (core and core.text_after(b"\0CUDNN_VERSION")) or "")
        if written:
            consumer = consumer._replace(cudnn=Known(Version(written[1]), "libtorch_cpu.so"))
    return consumer


def _tensorflow(site: Site) -> Consumer:
    rivals = site.distributions(r"tensorflow(?:-(?:cpu|gpu|rocm|intel|aarch64|cpu-aws|macos))?|tf-nightly(?:-[cg]pu)?")
    info = "tensorflow/python/platform/build_info.py"
    rivals = [rival for rival in rivals if site.environment.packages.recorded(rival, info)] or rivals[:1]
    consumer = _base(site, "tensorflow", site.writer(rivals, site.find(info)), rivals)
    flags = {
        name: site.value(info, rf"is_{name}_build['\"]?[,:= ]{{1,4}}(True|False)").get() for name in ("cuda", "rocm")
    }
    if flags["cuda"] != "True":
        backend = "rocm" if flags["rocm"] == "True" else "cpu"
        return consumer._replace(backend=Known(backend, info) if flags["cuda"] else Unknown(f"{info} does not say"))
    header = site.find(
        "tensorflow/include/external/*/cuda/cuda/cuda_config.h", "tensorflow/include/*/*/cuda/cuda_config.h"
    )
    header = header[len(site.path) + 1 :] if header else "cuda_config.h"

    def version(key: str) -> Fact[Version]:
        written = site.value(info, rf"{key}_version(?:_number)?['\"]?[,:= ]{{1,4}}['\"](?:64_)?([0-9.]{{1,12}})")
        return first_known(
            Known(found, info) if (found := Version.find(written.otherwise(""))) else Unknown(f"{info} does not say"),
            site.version(header, rf'define TF_{key.upper()}_VERSION "([0-9.]{{1,12}})'),
        )

    cuda = version("cuda")
    if isinstance(cuda, Known) and cuda.value.major >= 80:
        cuda = Known(Version.of(*divmod(cuda.value.major, 10)), info)
    listed = re.findall(
        r"(sm|compute)_([0-9]{2,3}[af]?)", site.value(info, r"capabilities([^\]]{1,999})").otherwise("")
    )
    # Bazel's compute_NN gives machine code as well as PTX.
    targets = in_order([*(f"sm_{number}" for _, number in listed), *(f"{kind}_{number}" for kind, number in listed)])
    code: Fact[tuple[CodeGroup, ...]] = (
        Known((CodeGroup(targets),), info) if targets else Unknown(f"{info} lists no targets")
    )
    return consumer._replace(backend=Known("cuda", info), cuda=cuda, cudnn=version("cudnn"), code=code)


def _jax(site: Site) -> Consumer:
    packages = site.environment.packages
    consumer = _base(site, "jax", packages.get("jax"), [])
    plugins = sorted((d for d in packages.all if re.fullmatch(r"jax-cuda[0-9]{2}-plugin", d.name)), reverse=True)
    jaxlib = packages.get("jaxlib")
    if plugins:
        consumer = consumer._replace(rivals=tuple(other.name for other in plugins[1:] if other.name != plugins[0].name))
        return consumer._replace(
            backend=Known("cuda", plugins[0].name), cuda=Known(Version(plugins[0].name[8:10]), plugins[0].name)
        )
    if jaxlib and (local := re.search(r"\+cuda([0-9]{2})", jaxlib.version)):
        return consumer._replace(
            backend=Known("cuda", "jaxlib's version"), cuda=Known(Version(local[1]), "jaxlib's version")
        )
    other = next(
        (
            name
            for name in ("rocm", "libtpu", "metal")
            for d in packages.all
            if name in d.name and d.name.startswith(("jax-", "libtpu"))
        ),
        None,
    )
    if site.find("jaxlib/cuda/*.so", "jax_plugins/xla_cuda*"):
        return consumer._replace(
            backend=Known("cuda", "jaxlib's files"), cuda=_linked_cuda(site, site.find("jaxlib/cuda/_solver*.so"))[0]
        )
    return consumer._replace(backend=Known((other or "cpu").removeprefix("lib"), "its plugins"))


def _cupy(site: Site) -> Consumer:
    rivals = site.distributions(r"(?:amd-)?cupy(?:-cuda[0-9]{2,3}x?|-rocm[0-9-]{1,9})?")
    module = site.find("cupy_backends/cuda/libs/cublas.*so", "cupy_backends/cuda/libs/cublas.*pyd")
    consumer = _base(site, "cupy", site.writer(rivals, module), rivals)
    if "rocm" in consumer.package or consumer.package.startswith("amd"):
        return consumer._replace(backend=Known("rocm", consumer.package))
    digits = consumer.package.partition("cuda")[2]
    named = Version.find(digits if digits.endswith("x") else f"{digits[:-1]}.{digits[-1:]}")
    cuda = Known(named, consumer.package) if named else _linked_cuda(site, module)[0]
    return consumer._replace(backend=Known("cuda", consumer.package), cuda=cuda, code=Absent("it compiles as it runs"))


def _onnxruntime(site: Site) -> Consumer:
    rivals = site.distributions(r"onnxruntime(?:-(?:gpu|training|rocm|directml|openvino|migraphx))?")
    core = site.find(
        "onnxruntime/capi/onnxruntime_pybind11_state*so", "onnxruntime/capi/onnxruntime_pybind11_state*pyd"
    )
    consumer = _base(site, "onnxruntime", site.writer(rivals, core), rivals)
    provider = site.find("onnxruntime/capi/*onnxruntime_providers_cuda.*")
    flavour = consumer.package.partition("-")[2]
    if flavour != "gpu" and (not provider or consumer.rivals):
        return consumer._replace(backend=Known(flavour if flavour not in ("", "training") else "cpu", consumer.package))
    linked, cudnn = _linked_cuda(site, provider)
    written = site.version("onnxruntime/capi/build_and_package_info.py", r"cuda_version = ['\"]([0-9.]{1,12})")
    code, ptx = gpu_code(site.context, provider)
    cuda = first_known(written, linked)
    return consumer._replace(backend=Known("cuda", consumer.package), cuda=cuda, cudnn=cudnn, code=code, ptx=ptx)


READERS: dict[str, tuple[str, Callable[[Site], Consumer]]] = {
    "torch": ("torch/version.py", _torch),
    "tensorflow": ("tensorflow/python", _tensorflow),
    "jax": ("jax/version.py", _jax),
    "cupy": ("cupy/__init__.py", _cupy),
    "onnxruntime": ("onnxruntime/capi", _onnxruntime),
}


def observe(context: Context, environment: Environment, name: str) -> tuple[Consumer, Site] | None:
    mark, read = READERS[name]
    path = next((site for site in environment.sites if context.files.stat(f"{site}/{mark}")), None)
    if path is None:
        # An editable or damaged install: its metadata is here, and its files are not where we can find them.
        listed = environment.packages.get(name)
        if listed is None:
            return None
        path = listed.site
    site = Site(context, environment, path)
    return read(site), site
