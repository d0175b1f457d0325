"""The versions that the file names of NVIDIA's libraries hold."""

import re

from gpucompat.model.version import Version

# No major is as high as this, and no "major and minor without the dot" is as low.
_LOWEST_JOINED = 50
# This covers more of NVIDIA's libraries than the catalogue, which has only those whose releases we can judge.
_OF_NVIDIA = re.compile(
    r"(?:lib)?(?:cuda(?![a-z])|cudart|cublas|cudnn|cudss|cufft|cufile|cupti|curand|cusolver|cusparse|custatevec|cutensor"
    r"|nccl(?![a-z_])|npp[a-z]{1,4}(?![a-z])|nvcomp|nvcuda|nvcuvid|nvidia-|nvinfer|nvjitlink|nvjpeg|nvml|nvrtc|nvshmem|nvtoolsext|nvvm)"
)


def is_nvidias(file_name: str) -> bool:
    """Whether a library of this name is part of CUDA, of the driver, or of NVIDIA's libraries on top of them."""
    return _OF_NVIDIA.match(file_name.lower()) is not None


def soname(name: str, digits: str, windows: bool) -> str:
    if not windows:
        return f"lib{name}.so.{digits}"
    digits = digits.replace(".", "")
    if name == "nvrtc":
        return f"nvrtc64_{digits.ljust(3, '0')}_0.dll"
    if name == "nvJitLink":
        return f"nvJitLink_{digits.ljust(3, '0')}_0.dll"
    return f"{name}64_{digits}.dll"


def cuda_of_digits(digits: str, path: str) -> Version | None:
    """cudart's soname holds the minor up to CUDA 10. On Windows 10.1 is written 101, and all of 11 is 110."""
    is_windows = path.lower().endswith((".dll", ".exe", ".pyd"))
    if is_windows and digits.isdigit() and int(digits) >= _LOWEST_JOINED:
        digits = f"{digits[:-1]}.{digits[-1]}"
    version = Version.find(digits)
    return version.cut(1) if version and version.major >= 11 else version
