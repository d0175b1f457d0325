"""What a compiled file was built with: its CUDA, its compiler and its GPU code."""

import re

from gpucompat.formats import fatbin
from gpucompat.formats.binary import Binary
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.loader.process import File
from gpucompat.probes.packages.frameworks import cuda_of_digits


def _compiler(binary: Binary) -> Fact[str]:
    if linker := getattr(binary, "linker", None):
        return Known(f"linker {linker}", "its PE header")
    comment = binary.section(".comment")
    text = comment.read_up_to(0, 4096).decode("latin-1") if comment else ""
    # Every object that went in leaves its mark; the first was the main compiler in our samples.
    match = re.search(r"(clang) version ([0-9.]{3,12})", text) or re.search(
        r"(GCC): \([^\0]{0,99}\) ([0-9.]{3,12})", text
    )
    return Known(f"{match[1].lower()} {match[2]}", ".comment", weak=True) if match else Unknown("it has no .comment")


def _cuda_of_code(context: Context, binary: Binary, code: fatbin.GpuCode | None) -> Fact[Version]:
    section = binary.fatbins()
    if section and code and code.sample and (version := fatbin.toolkit(section, code.sample)):
        return Known(version.cut(), "its GPU code")
    release = context.matrices.cuda_of_ptx(code.ptx).get() if code and code.ptx else None
    return (
        Known(release.cuda, f"its PTX version, {code.ptx}")
        if code and release
        else Unknown("its GPU code does not say")
    )


def describe(context: Context, consumer: Consumer, file: File) -> Consumer:
    binary = file.binary
    if binary is None or file.damage:
        return consumer._replace(backend=Unknown(file.damage))
    try:
        return _describe(context, consumer, binary, file.real)
    except ValueError as error:
        return consumer._replace(backend=Unknown(f"{file.real} can't be read: {error}"))


def _describe(context: Context, consumer: Consumer, binary: Binary, path: str) -> Consumer:
    names = (*binary.needed, *getattr(binary, "delayed", ()))
    linked = {named[0].name: named[1] for name in names if (named := context.matrices.library_named(name))}
    section, code = binary.fatbins(), None
    try:
        code = fatbin.read(section) if section else None
        consumer = consumer._replace(code=Absent("it has no GPU code"), ptx=Absent("it has no PTX"))
    except ValueError as error:
        consumer = consumer._replace(code=Unknown(str(error)), ptx=Unknown(str(error)))
    if code and code.groups:
        consumer = consumer._replace(
            code=Known(code.groups, path), ptx=Known(code.ptx, path) if code.ptx else consumer.ptx
        )
    static = "cudart" not in linked and (bool(section) or consumer.kind == "binary")
    static = static and binary.text_after(b"cudaErrorInsufficientDriver") is not None
    driver_api = any(name.lower() in ("libcuda.so.1", "nvcuda.dll") or "c10_cuda" in name for name in names)
    if not (linked or section or static or driver_api):
        return consumer._replace(backend=Known("cpu", "the libraries that it links"), compiler=_compiler(binary))
    cuda = _cuda_of_code(context, binary, code)
    by_soname = cuda_of_digits(linked.get("cudart") or linked.get("cublas") or "", path)
    majors = [context.matrices.cuda_majors_of_soname(name, digits) for name, digits in linked.items()]
    common = set.intersection(*filter(None, majors)) if any(majors) else set()
    by_soname = by_soname or (Version.of(*common) if len(common) == 1 else None)
    if by_soname and not (isinstance(cuda, Known) and cuda.value.agrees(by_soname)):
        cuda = Known(by_soname, "the libraries that it links")
    cudnn = Version.find(linked.get("cudnn", ""))
    return consumer._replace(
        backend=Known("cuda", "its GPU code and the libraries that it links"),
        cuda=cuda,
        cudnn=Known(cudnn, "the libraries that it links") if cudnn else Absent("it does not link cuDNN"),
        cudart=Known("static" if static else "shared", path) if static or "cudart" in linked else Absent(path),
        compiler=_compiler(binary),
    )
