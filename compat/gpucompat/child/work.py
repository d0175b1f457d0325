"""Real work on one GPU, through the driver and NVIDIA's libraries, with every result checked."""

import ctypes
import os
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from gpucompat.child import report

COUNT, SIDE = 4096, 32
OUT_OF_MEMORY, DEVICE_UNAVAILABLE, ALREADY_IN_USE, JIT_DISABLED = 2, 46, 216, 223
CAPABILITY_MAJOR, CAPABILITY_MINOR, CURAND_RNG_PSEUDO_DEFAULT = 75, 76, 100
CUBLAS_OP_N = 0  # not transposed
# The statuses by which each library says that the GPU's memory is full.
FULL = {"cuda": (OUT_OF_MEMORY,), "curand": (102,), "cublas": (3,), "cudnn": (2, 4004)}

# out[i] = 3 * i + 1
KERNEL = """
.version {version}
.target {target}
.address_size 64
.visible .entry fill(.param .u64 out)
{{
    .reg .b32 %r<6>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mov.u32 %r3, %tid.x;
    mad.lo.s32 %r4, %r1, %r2, %r3;
    mad.lo.s32 %r5, %r4, 3, 1;
    mul.wide.u32 %rd3, %r4, 4;
    add.s64 %rd4, %rd2, %rd3;
    st.global.u32 [%rd4], %r5;
    ret;
}}
"""


def kernel_for(capability: tuple[int, int]) -> str:
    """The oldest PTX that serves, so that any driver for this GPU can compile it."""
    version, target = ("6.3", "sm_75") if capability >= (7, 5) else ("4.0", "sm_30")
    return KERNEL.format(version=version, target=target)


class Ended(Exception):
    """Arguments: the outcome and its detail."""


class Library:
    def __init__(self, api: str, path: str) -> None:
        if sys.platform == "win32":
            os.environ["PATH"] = f"{os.path.dirname(path)};{os.environ.get('PATH', '')}"
        self.api, self.handle = api, ctypes.CDLL(path)

    def __call__(self, name: str, *arguments: object) -> None:
        status = getattr(self.handle, name)(*arguments)
        if self.api == "cuda" and status == JIT_DISABLED:
            raise Ended("skipped", "our kernel is PTX, and CUDA_DISABLE_PTX_JIT forbids compiling it")
        if status:
            taken = self.api == "cuda" and "Ctx" in name and status in (DEVICE_UNAVAILABLE, ALREADY_IN_USE)
            outcome = "busy" if taken or status in FULL[self.api] else "failed"
            raise Ended(outcome, f"{name}: {self.api} error {status}")


class Card:
    def __init__(self, paths: dict[str, str], index: int) -> None:
        self.paths, self.index = paths, index
        self.device, self.memory = c_int(), c_uint64()

    def context(self) -> None:
        self.cuda = cuda = Library("cuda", self.paths["cuda"])
        cuda("cuInit", 0)
        cuda("cuDeviceGet", byref(self.device), self.index)
        name, context = ctypes.create_string_buffer(256), c_void_p()
        cuda("cuDeviceGetName", name, 255, self.device)
        report(name=name.value.decode(errors="replace"))
        if hasattr(cuda.handle, "cuDevicePrimaryCtxRetain"):
            cuda("cuDevicePrimaryCtxRetain", byref(context), self.device)
            cuda("cuCtxSetCurrent", context)
        else:
            cuda("cuCtxCreate_v2", byref(context), 0, self.device)
        cuda("cuMemAlloc_v2", byref(self.memory), c_size_t(4 * COUNT))

    def _fetch(self, kind: Any, count: int, offset: int = 0) -> list[Any]:
        values = (kind * count)()
        self.cuda("cuCtxSynchronize")
        self.cuda("cuMemcpyDtoH_v2", values, c_uint64(self.memory.value + 4 * offset), c_size_t(4 * count))
        return list(values)

    def kernel(self) -> None:
        major, minor, module, function = c_int(), c_int(), c_void_p(), c_void_p()
        self.cuda("cuDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, self.device)
        self.cuda("cuDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, self.device)
        self.cuda("cuModuleLoadData", byref(module), kernel_for((major.value, minor.value)).encode())
        self.cuda("cuModuleGetFunction", byref(function), module, b"fill")
        parameters = (c_void_p * 1)(ctypes.addressof(self.memory))
        grid, block = (COUNT // 128, 1, 1), (128, 1, 1)
        shared_bytes, stream, extra = 0, None, None
        self.cuda("cuLaunchKernel", function, *grid, *block, shared_bytes, stream, parameters, extra)
        if self._fetch(c_uint, COUNT) != [3 * i + 1 for i in range(COUNT)]:
            raise Ended("wrong", "a kernel wrote wrong values")

    def curand(self) -> None:
        curand, generator = Library("curand", self.paths["curand"]), c_void_p()
        curand("curandCreateGenerator", byref(generator), CURAND_RNG_PSEUDO_DEFAULT)
        curand("curandGenerateUniform", generator, self.memory, c_size_t(COUNT))
        values = self._fetch(c_float, COUNT)
        if not (all(0 < value <= 1 for value in values) and 0.45 < sum(values) / COUNT < 0.55):
            raise Ended("wrong", "cuRAND's numbers are not uniform in (0, 1]")

    def cublas(self) -> None:
        if "cublasLt" in self.paths:
            Library("cublas", self.paths["cublasLt"])
        cublas, handle, cells = Library("cublas", self.paths["cublas"]), c_void_p(), SIDE * SIDE
        # Small whole numbers, whose sums are exact in every precision that cuBLAS may choose.
        inputs = [i * 7 % 5 for i in range(2 * cells)]
        self.cuda("cuMemcpyHtoD_v2", self.memory, (c_float * len(inputs))(*inputs), c_size_t(4 * len(inputs)))
        a, b, c = (c_uint64(self.memory.value + 4 * cells * i) for i in range(3))
        cublas("cublasCreate_v2", byref(handle))
        # c = alpha * a * b + beta * c. Each matrix is followed by the length of its columns.
        alpha, beta = byref(c_float(1)), byref(c_float(0))
        transposes, sizes = (CUBLAS_OP_N, CUBLAS_OP_N), (SIDE, SIDE, SIDE)
        cublas("cublasSgemm_v2", handle, *transposes, *sizes, alpha, a, SIDE, b, SIDE, beta, c, SIDE)
        wanted = [
            sum(inputs[k * SIDE + row] * inputs[cells + column * SIDE + k] for k in range(SIDE))
            for column in range(SIDE)
            for row in range(SIDE)
        ]
        if self._fetch(c_float, cells, 2 * cells) != wanted:
            raise Ended("wrong", "a cuBLAS product is wrong")

    def cudnn(self) -> None:
        Library("cudnn", self.paths["cudnn"])("cudnnCreate", byref(c_void_p()))


def main(arguments: dict[str, Any]) -> None:
    card = Card(arguments["paths"], arguments["gpu"])
    for step in ["context", "kernel", *(name for name in ("curand", "cublas", "cudnn") if name in card.paths)]:
        report(started=step)
        outcome, detail = "ok", ""
        try:
            getattr(card, step)()
        except Ended as ended:
            outcome, detail = ended.args
        except (OSError, AttributeError) as error:
            outcome, detail = "skipped", str(error)
        report(step=step, outcome=outcome, detail=detail)
        # A failed kernel poisons the context, and the rest would only fail after it.
        if outcome != "ok" and (step == "context" or (step == "kernel" and outcome != "skipped")):
            return
