"""Broken environments for each kind of fix. A scene's options name the driver and GPU that it is meant for."""

import shutil
import sys
from pathlib import Path

from tests.real import scenes, store
from tests.real.scenes import Scene
from tests.support import native, trees

A100 = ["--driver", "580", "--gpu", "A100"]
USE_DRIVER = Path(__file__).with_name("use_driver.py")
HAS_CUDA_PROVIDER = "import onnxruntime; assert 'CUDAExecutionProvider' in onnxruntime.get_available_providers()"


def path_with(folder, *programs):
    """The system's PATH, and these programs of the test's own environment or PATH."""
    for name in programs:
        trees.link(folder / "bin" / name, shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name))
    return f"{folder}/bin:/usr/bin:/bin"


def running(cause, prefix, code, target=A100, **variables):
    return Scene(cause, ["--python", prefix, *target], variables, [prefix / "bin/python", "-P", "-c", code])


def on_a100(scene):
    return scene._replace(options=[*scene.options, *A100])


def with_only_uv(scene, folder):
    """Leaves the environment in `folder` as uv makes it, without pip."""
    store.uv("pip", "uninstall", "--python", folder / "env/bin/python", "pip")
    return scene._replace(variables={**scene.variables, "PATH": path_with(folder, "uv")})


def on_driver_535(prefix, framework):
    """NVIDIA's real libcuda, which a runtime of CUDA 13 refuses even without a GPU."""
    return Scene(
        "driver-too-old",
        ["--python", prefix, "--driver", "535", "--gpu", "A100"],
        # The program drops root, and CuPy stops if it can neither find nor make its cache folder.
        {"LD_LIBRARY_PATH": store.driver(535), "CUPY_CACHE_DIR": prefix},
        [prefix / "bin/python", USE_DRIVER, framework],
    )


def cpu_onnxruntime_over_the_gpu_one(folder):
    prefix = scenes.changed(folder, "onnxruntime-1.23", "onnxruntime==1.23.2")
    return running("package-mismatch", prefix, HAS_CUDA_PROVIDER)


def plugin_of_another_jax(folder):
    prefix = scenes.changed(folder, "jax-12", "jax-cuda12-plugin==0.10.0")
    code = "from jaxlib.plugin_support import import_from_plugin; assert import_from_plugin('cuda', '_linalg')"
    return running("package-mismatch", prefix, code)


def torchaudio_for_another_torch(folder):
    return running("package-mismatch", scenes.changed(folder, "torch-2.9", "torchaudio==2.5.1"), "import torchaudio")


def cupy_too_new_for_the_driver(folder):
    return on_driver_535(scenes.changed(folder, "cupy"), "cupy")


def uv_nccl_overwritten(folder):
    return with_only_uv(on_a100(scenes.nccl_overwritten(folder)), folder)


def uv_onnxruntime_without_cudnn(folder):
    return with_only_uv(on_a100(scenes.onnxruntime_without_cudnn(folder)), folder)


def uv_torchvision_for_another_torch(folder):
    return with_only_uv(on_a100(scenes.torchvision_for_another_torch(folder)), folder)


def uv_jax_too_new_for_the_driver(folder):
    return with_only_uv(on_driver_535(scenes.changed(folder, "jax"), "jax"), folder)


def uv_torch_too_old_for_the_gpu(folder):
    prefix = scenes.changed(folder, "torch-2.5", "torchvision==0.20.1", "pillow")
    code = "import torch, torchvision; torch.ops.torchvision.nms; assert 'sm_120' in torch._C._cuda_getArchFlags()"
    return with_only_uv(running("gpu-arch", prefix, code, ["--driver", "580", "--gpu", "RTX 5090"]), folder)


def _conda_environment(folder, *specs):
    """conda writes the prefix into its files, so such an environment can't be cloned."""
    store.micromamba("create", folder / "env", "-c", "conda-forge", *specs)
    return folder / "env"


def conda_cupy_without_curand(folder):
    prefix = _conda_environment(folder, "python=3.12", "cupy", "cuda-version=12.9")
    store.micromamba("remove", prefix, "--force", "libcurand")
    return on_a100(scenes.in_python("library-missing", prefix, "cupy", PATH=path_with(folder, "micromamba")))


def conda_cpu_onnxruntime(folder):
    prefix = _conda_environment(folder, "python=3.12", "pip", "onnxruntime=*=*cpu")
    return running("cpu-only-build", prefix, HAS_CUDA_PROVIDER, PATH=path_with(folder, "micromamba"))


def conda_cxx_runtime_too_old(folder):
    prefix = _conda_environment(folder, "python=3.9", "libstdcxx-ng=11")
    # gcc 12 gave this function the version GLIBCXX_3.4.30.
    source = """#include <condition_variable>
    int main(int count, char **) {
        std::mutex mutex; std::unique_lock<std::mutex> lock(mutex);
        if (count > 1) std::condition_variable().wait(lock);
    }"""
    program = native.program(folder / "main", native.rpath(prefix / "lib"), source=source, compiler="g++")
    # The program uses no CUDA, which is worth a warning of its own.
    options = ["--python", prefix, "--binary", program, "--ignore", "cpu-only-build", *A100]
    return Scene("system-runtime", options, {"PATH": path_with(folder, "micromamba")}, [program])


def _starting_cuda(cause, **variables):
    code = "import ctypes; status = ctypes.CDLL('libcuda.so.1').cuInit(0); assert status == 0, f'CUDA error {status}'"
    return running(cause, store.environment("empty"), code, target=[], **variables)


def gpu_hidden_by_a_variable(folder):
    return _starting_cuda("gpu-not-visible", LD_LIBRARY_PATH=native.stand_in(folder / "driver"), CUDA_VISIBLE_DEVICES=3)


def stub_preloaded(folder):
    driver = native.stand_in(folder / "driver")
    return _starting_cuda("driver-stub", LD_LIBRARY_PATH=driver, LD_PRELOAD=store.stubs() / "libcuda.so.1")


def stub_ahead_of_a_folder_that_needs_quotes(folder):
    driver = native.stand_in(folder / 'Ann\'s "new" $HOME & *')
    return _starting_cuda("driver-stub", LD_LIBRARY_PATH=f"{store.stubs()}:{driver}")


def toolkit_off_the_library_path(folder):
    toolkit = store.toolkit_13()
    program = scenes.with_nvcc(folder, scenes.CURAND_13, "-l:libcurand.so.10")
    options = ["--python", store.environment("empty"), "--binary", program, *A100]
    return Scene("library-missing", options, {"PATH": f"{toolkit}/bin:/usr/bin:/bin"}, [program])


def compiler_in_nvccs_flags(folder):
    """The source compiles only if the fix keeps the user's other flag."""
    toolkit = store.toolkit_13()
    source = trees.write(folder / "k.cu", f"static_assert(KEPT);\n{scenes.KERNEL}")
    variables = {"PATH": f"{toolkit}/bin:/usr/bin:/bin", "NVCC_PREPEND_FLAGS": f"-DKEPT=1 -ccbin {store.gcc(16)}/g++"}
    program = [toolkit / "bin/nvcc", "-c", source, "-o", folder / "k.o"]
    return Scene("host-compiler", ["--python", store.environment("empty"), *A100], variables, program)


def cuda_home_of_another_major(folder):
    code = "from torch.utils.cpp_extension import _check_cuda_version; _check_cuda_version('g++', '12.2.0')"
    variables = {"CUDA_HOME": store.nvcc("12.4"), "PATH": f"{store.toolkit_13()}/bin:/usr/bin:/bin"}
    return running("toolkit-mismatch", store.environment("torch-2.14"), code, ["--build", *A100], **variables)
