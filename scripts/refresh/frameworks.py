"""The frameworks' builds, from their wheels. Builds on a project's own index are curated from its build scripts."""

import re
from collections.abc import Iterator
from functools import partial

from packaging.specifiers import SpecifierSet

from gpucompat.model.gpu_code import in_order
from refresh.editing import Row, Seen
from refresh.index import Index, Wheel
from refresh.toolkit import series


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.M)
    return match[1] if match else ""


def _new_build(index: Index, name: str, release: str, wheel: Wheel, install: str, **more: object) -> Row:
    minors = sorted(int(minor) for url in index.files(name)[release] for minor in re.findall(r"-cp3(\d+)-", url))
    python = f">=3.{minors[0]},<3.{minors[-1] + 1}" if minors else "".join(wheel.field("Requires-Python"))
    windows = release in index.files(name, "win_amd64")
    return {
        "series": series(release),
        "python": python,
        "install": f"{install}=={release}",
        "also_windows": windows,
        **more,
    }


def _companion(index: Index, name: str, release: str) -> str:
    for candidate in list(index.files(name))[:-12:-1]:
        pin = index.wheel(name, candidate).requires().get("torch", "")
        if pin and SpecifierSet(pin).contains(release):
            return ("==" if pin.startswith("==") else ">=") + candidate
    return ""


def _new_torch(index: Index, release: str, wheel: Wheel, cuda: str, rows: list[Row]) -> Row:
    home = next(row["index_url"] for row in reversed(rows) if "index_url" in row).rpartition("/")[0]
    companions = {name: pin for name in ("torchvision", "torchaudio") if (pin := _companion(index, name, release))}
    return _new_build(
        index, "torch", release, wheel, "torch", index_url=f"{home}/cu{cuda.replace('.', '')}", companions=companions
    )


def torch(index: Index) -> Iterator[Seen]:
    for release in index.newest_of_each_series("torch", "1.6"):
        wheel = index.wheel("torch", release)
        cuda = _find(r"^cuda\b.*= '([\d.]+)'", wheel.text(r"torch/version\.py"))
        listed = re.search(rb"\0(sm_\d+(?: (?:sm|compute)_\w+)+)\0", wheel.read(r"torch/lib/libtorch_python\.so"))
        cudnn = next((pin.lstrip("=") for name, pin in wheel.requires().items() if name.startswith("nvidia-cudnn")), "")
        facts = {"cudnn": cudnn, "targets": listed[1].decode().split() if listed else [], "default": True}
        source = f"{wheel.cited}: METADATA, version.py, lib/libtorch_python.so"
        if cuda:
            key = {"package": "torch", "release": release, "cuda": cuda}
            yield Seen("packages/torch", "build", key, facts, source, partial(_new_torch, index, release, wheel, cuda))


def _build(package: str, release: str, facts: Row, source: str, rest: Row, **key: object) -> Seen:
    return Seen(
        f"packages/{package}", "build", {"package": package, "release": release, **key}, facts, source, lambda _: rest
    )


def tensorflow(index: Index) -> Iterator[Seen]:
    for release in index.newest_of_each_series("tensorflow", "2.16"):
        wheel = index.wheel("tensorflow", release)
        info, header = wheel.text(r"platform/build_info\.py"), wheel.text(r"cuda/cuda_config\.h")
        cuda = _find(r"'cuda_version', '([\d.]+)'", info) or _find(r'TF_CUDA_VERSION "([\d.]+)"', header)
        listed = re.findall(r"'((?:sm|compute)_\d+)'", info)
        targets = list(in_order([*listed, *(name.replace("compute", "sm") for name in listed)]))
        cudnn = next((_find(r"[=>]=(\d+\.\d+)", pin) for name, pin in wheel.requires().items() if "cudnn" in name), "")
        rest = _new_build(index, "tensorflow", release, wheel, "tensorflow[and-cuda]", default=True, also_windows=False)
        facts = {"cuda": series(cuda), "cudnn": cudnn, "targets": targets}
        # One row stands for a whole series.
        key = {"package": "tensorflow", "series": series(release), "os": None}
        source = f"{wheel.cited}: build_info.py, cuda_config.h"
        yield _build("tensorflow", release, facts, source, {"release": release, **rest})._replace(key=key)


def jax(index: Index) -> Iterator[Seen]:
    for major in range(12, 16):
        name = f"jax-cuda{major}-plugin"
        for release in index.newest_of_each_series(name, "0.4.30"):
            wheel = index.wheel(name, release)
            cudnn = next(
                (_find(r">=(\d+\.\d+)", pin) for other, pin in wheel.requires().items() if "cudnn" in other), ""
            )
            install = f"jax[cuda{major}]"
            rest = _new_build(index, name, release, wheel, install, series=release, cuda=str(major), cudnn=cudnn)
            yield _build("jax", release, {}, f"{wheel.cited}: METADATA", rest, install=f"{install}=={release}")


def onnxruntime(index: Index) -> Iterator[Seen]:
    for release in index.newest_of_each_series("onnxruntime-gpu", "1.21"):
        wheel = index.wheel("onnxruntime-gpu", release)
        cuda = _find(r"cuda_version = '([\d.]+)'", wheel.text(r"capi/build_and_package_info\.py"))
        cudnn = next((_find(r"(\d+)", pin) for name, pin in wheel.requires().items() if "cudnn" in name), "")
        rest = _new_build(index, "onnxruntime-gpu", release, wheel, "onnxruntime-gpu[cuda,cudnn]", default=True)
        yield _build(
            "onnxruntime",
            release,
            {"cuda": cuda, "cudnn": cudnn},
            f"{wheel.cited}: capi/build_and_package_info.py",
            rest,
        )


def cupy(index: Index) -> Iterator[Seen]:
    for major in range(12, 16):
        name = f"cupy-cuda{major}x"
        for release in index.newest_of_each_series(name, "13"):
            wheel = index.wheel(name, release)
            extra = "[ctk]" if "ctk" in wheel.field("Provides-Extra") else ""
            yield _build(
                "cupy",
                release,
                {},
                f"{wheel.cited}: METADATA",
                _new_build(index, name, release, wheel, name + extra),
                cuda=str(major),
            )
