"""What a wheel says of its own build, in its name and its small files."""

import json
import re

from gpucompat.matrix.descriptor import Descriptor
from gpucompat.model.gpu_code import in_order
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.sources.project.remote_archive import Archive

_TENSORFLOW_INFO = "tensorflow/python/platform/build_info.py"
# Between a key and its value: `key = `, `key: Optional[str] = `, `key = version = `, `'key': ` or `('key', `.
_THEN = r"""['"]?(?:: [\w\[\] |]{1,30} =| = version =|[,:= ]{1,3}) ?"""
# No major is as high as this, and no "major and minor without the dot" is as low.
_LOWEST_JOINED = 50


class Stated(NamedTuple):
    has_cuda: bool | None = None
    cuda: Version | None = None
    cudnn: Version | None = None
    built_for: str = ""
    targets: tuple[str, ...] = ()


def cuda_named(text: str) -> Version | None:
    """In a label, a distribution's name or a file's: cu128 and cuda128 are 12.8, cu12 and cuda12x are 12."""
    match = re.search(r"(?<![a-z])cu(?:da)?([0-9]{2,3})(?![0-9])", text)
    return _unjoined(Version(match[1])) if match else None


def _unjoined(cuda: Version) -> Version:
    return Version.of(*divmod(cuda.major, 10)) if cuda.major >= _LOWEST_JOINED else cuda.cut()


def _assigned(text: str, key: str) -> str:
    match = re.search(rf"""(?<![\w.]){re.escape(key)}{_THEN}['"]?(?:64_)?([0-9][\w.+-]{{0,60}}|True|False)""", text)
    return match[1] if match else ""


def _by_label(version: str) -> Stated:
    label = version.partition("+")[2]
    if cuda := cuda_named(label):
        return Stated(has_cuda=True, cuda=cuda)
    return Stated(has_cuda=False) if label.startswith("cpu") else Stated()


def _by_version_file(archive: Archive, descriptor: Descriptor) -> Stated:
    """torch and its companions keep here the label that the index does not let them show."""
    text = archive.text(f"{descriptor.import_name}/version.py")
    stated = _by_label(_assigned(text, "__version__"))
    if descriptor.reader == "torch" and (cuda := Version.find(_assigned(text, "cuda"))):
        return Stated(has_cuda=True, cuda=cuda.cut())
    return stated


def _by_descriptor(archive: Archive, descriptor: Descriptor) -> Stated:
    where = descriptor.states.cuda
    cuda = Version.find(_assigned(archive.text(where.file), where.variable)) if where else None
    return Stated(has_cuda=True, cuda=cuda.cut()) if cuda else Stated()


def _by_build_record(archive: Archive, descriptor: Descriptor) -> Stated:
    """xformers' record, whose CUDA is written 1208 for 12.8."""
    try:
        versions = json.loads(archive.text(f"{descriptor.import_name}/cpp_lib.json"))["version"]
        cuda, built_for = Version.of(*divmod(int(versions["cuda"]), 100)), str(versions["torch"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return Stated()
    return Stated(has_cuda=True, cuda=cuda, built_for=built_for.partition("+")[0][:40])


def _by_tensorflows_record(archive: Archive, _: Descriptor) -> Stated:
    text = archive.text(_TENSORFLOW_INFO)
    flag = _assigned(text, "is_cuda_build")
    if flag != "True":
        return Stated(has_cuda=False) if flag == "False" else Stated()
    # Newer releases leave the versions to a header.
    header = next((path for path in archive.packed if path.endswith("cuda/cuda/cuda_config.h")), "")
    defined = archive.text(header)
    cuda = Version.find(_assigned(text, "cuda_version") or _assigned(defined, "TF_CUDA_VERSION"))
    cudnn = Version.find(_assigned(text, "cudnn_version") or _assigned(defined, "TF_CUDNN_VERSION"))
    targets = []
    for kind, number in re.findall(r"\b(sm|compute)_([0-9]{2,3}[af]?)\b", text):
        # Bazel's compute_NN gives machine code as well as PTX.
        targets += [f"sm_{number}", f"{kind}_{number}"]
    return Stated(has_cuda=True, cuda=_unjoined(cuda) if cuda else None, cudnn=cudnn, targets=in_order(targets))


def stated_by(archive: Archive, descriptor: Descriptor, name: str, version: str) -> Stated:
    for read in (_by_descriptor, _by_build_record, _by_tensorflows_record, _by_version_file):
        stated = read(archive, descriptor)
        if stated.has_cuda is not None:
            return stated
    if (stated := _by_label(version)).has_cuda is not None:
        return stated
    if cuda := cuda_named(name):
        return Stated(has_cuda=True, cuda=cuda)
    flavour = descriptor.flavour(name)
    return Stated(has_cuda={"cuda": True, "cpu": False}.get(flavour.backend if flavour else ""))
