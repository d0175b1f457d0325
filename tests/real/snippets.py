"""The programs of the real stacks, as text, because each runs in its stack's own Python."""

PRELUDE = """
import atexit, contextlib, ctypes, importlib.util, json, os, pathlib, sys

@atexit.register
def print_mapped():
    with open("/proc/self/maps") as maps:
        files = {line[line.index("/"):].strip() for line in maps if "/" in line and ".so" in line}
    print(json.dumps(sorted(files)), flush=True)
"""

# A real libcuda that the stack's variables do not mention, so that a test is free to state any driver.
DRIVER = """
ctypes.CDLL({folder!r} + "/libcuda.so.1")
os.environ["TRITON_LIBCUDA_PATH"] = {folder!r}
"""

# ctranslate2 exports the stubs through which it opens cuBLAS, so this is its own search. A failure aborts.
WHISPER = """
if importlib.util.find_spec("torch"):
    import torch
import ctranslate2, faster_whisper.vad
faster_whisper.vad.get_vad_model()
bundled = pathlib.Path(ctranslate2.__path__[0] + ".libs")
handle = ctypes.c_void_p()
print_mapped()
ctypes.CDLL(next(bundled.glob("libctranslate2*"))).cublasCreate_v2(ctypes.byref(handle))
for cudnn in bundled.glob("libcudnn*"):
    print_mapped()
    ctypes.CDLL(cudnn).cudnnCreate(ctypes.byref(handle))
"""

# bitsandbytes picks a CUDA library only when torch sees a GPU, so it is told of one and picks again.
BITSANDBYTES = """
import torch
from bitsandbytes import cextension, cuda_specs
torch.cuda.is_available = lambda: True
cuda_specs.get_compute_capabilities = lambda: [(8, 0)]
library = cextension.get_native_library()
assert library.compiled_with_cuda, "bitsandbytes fell back to its CPU library"
"""

# Without the variable, FlashInfer's import spends minutes compiling an optional add-on for torch 2.9.
VLLM = """
os.environ["TVM_FFI_DISABLE_TORCH_C_DLPACK"] = "1"
import torch, torchvision, vllm
if importlib.util.find_spec("PyNvVideoCodec"):
    for file in pathlib.Path(importlib.util.find_spec("PyNvVideoCodec").origin).parent.glob("PyNvVideoCodec*.so"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(file)
if importlib.util.find_spec("cupy"):
    with contextlib.suppress(Exception):
        from cupy_backends.cuda.libs import cusolver
extensions = sorted(pathlib.Path(vllm.__path__[0]).glob("_C*.so"))
assert extensions
for extension in extensions:
    importlib.import_module("vllm." + extension.name.split(".")[0])
import flashinfer
if importlib.util.find_spec("torch_c_dlpack_ext"):
    import torch_c_dlpack_ext
"""

TORCHVISION = """
import torch
print("torch", torch.__version__, torch.__file__)
import torchvision
torchvision.ops.nms(torch.zeros(1, 4), torch.zeros(1), 0.5)
"""

# Triton compiles this helper before it launches its first kernel.
TRITON_HELPER = """
import torch
from triton.backends.nvidia.driver import CudaUtils
CudaUtils()
"""

TRITON_FOR_B300 = """
import torch, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def kernel(pointer):
    tl.store(pointer, 1.0)

source = triton.compiler.ASTSource(kernel, signature={"pointer": "*fp32"})
assert triton.compile(source, target=GPUTarget("cuda", 103, 32)).asm["cubin"]
"""

# With a GPU, DeepSpeed would choose this accelerator itself, and the first FusedAdam would make this check.
# A real op takes minutes to build, so a small kernel goes through the same loader.
DEEPSPEED = """
os.environ["DS_ACCELERATOR"] = "cuda"
import deepspeed
from deepspeed.ops.op_builder import builder
builder.assert_no_cuda_mismatch()

from torch.utils import cpp_extension
os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0"
source = pathlib.Path.home() / "kernel.cu"
source.write_text("__global__ void kernel(int *p) { *p = 1; } void launch() { kernel<<<1, 1>>>(0); }")
cpp_extension.load("kernel", [str(source)], is_python_module=False)
"""

NUMBA = """
from numba import cuda, float32

def kernel(array):
    array[0] = 1

ptx, _ = cuda.compile_ptx(kernel, (float32[:],), cc=(8, 0))
assert ".entry" in ptx
"""

CUPY = """
import cupy
from cupy_backends.cuda.libs import cusparse, cusolver, cublas, curand, nvrtc
from cupy.cuda import cufft
nvrtc.getVersion()
"""

LACKS_ONLY_THE_DRIVER = """
try:
    ctypes.CDLL({library!r})
except OSError as error:
    print("With no driver:", error)
    assert "libcuda.so.1" in str(error)
ctypes.CDLL({driver!r} + "/libcuda.so.1")
ctypes.CDLL({library!r})
"""

LOADS_ONLY_AFTER_IMPORT = """
try:
    ctypes.CDLL({library!r})
except OSError as error:
    print("Alone:", error)
else:
    sys.exit("The library loads without its package.")
importlib.import_module({module!r})
ctypes.CDLL({library!r})
"""

ONNXRUNTIME = """
import onnxruntime
"""
