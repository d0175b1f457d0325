"""Runs in a real environment: fails if the framework's own CUDA runtime finds the driver too old."""

import ctypes
import importlib
import os
import sys

import oracle

NOBODY = 65534
NO_DEVICE = 100


def jax_status():
    runtime = next(path for path in oracle.mapped() if "/libcudart.so" in path)
    return ctypes.CDLL(runtime).cudaGetDeviceCount(ctypes.byref(ctypes.c_int()))


def cupy_status():
    """CuPy links its runtime statically, so only CuPy can ask it."""
    runtime = importlib.import_module("cupy.cuda.runtime")
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        return error.status
    return 0


if __name__ == "__main__":
    # As root, a real libcuda tries to load its kernel module and to make device nodes.
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    name = sys.argv[1]
    getattr(oracle, name)(importlib.import_module(name))
    status = {"jax": jax_status, "cupy": cupy_status}[name]()
    assert status == NO_DEVICE, f"CUDA error {status}"
