"""Runs in the inspected interpreter, which may be 3.6: imports a framework, and computes with it on one GPU."""

import sys

if __name__ == "__main__":
    # With -c the current folder comes first, and a json.py or torch.py in it is not the user's environment.
    sys.path[:] = [entry for entry in sys.path if entry]

import contextlib
import importlib
import json
import os
from typing import Any

SIDE = 64
# A model for ONNX Runtime, as protobuf bytes: y = MatMul(x, x), with opset 13.
_TENSOR = b"\x12\x0e\x0a\x0c\x08\x01\x12\x08" + b"\x0a\x02\x08\x40" * 2
_GRAPH = b"\x0a\x11\x0a\x01x\x0a\x01x\x12\x01y\x22\x06MatMul\x12\x01g\x5a\x13\x0a\x01x" + _TENSOR + b"\x62\x13\x0a\x01y"
MODEL = b"\x08\x07\x3a" + bytes([len(_GRAPH + _TENSOR)]) + _GRAPH + _TENSOR + b"\x42\x02\x10\x0d"


def report(**facts: object) -> None:
    os.write(1, ("\n" + sys.argv[1] + json.dumps(facts) + "\n").encode())


def use_torch(torch: Any, gpu: int) -> float:
    ones = torch.ones(SIDE, SIDE, device=f"cuda:{gpu}")
    image = (ones @ ones).reshape(1, 1, SIDE, SIDE)
    return float(torch.nn.functional.conv2d(image, ones[:1, :1].reshape(1, 1, 1, 1)).sum())


def use_tensorflow(tf: Any, gpu: int) -> float:
    tf.config.set_soft_device_placement(False)
    with tf.device(f"/GPU:{gpu}"):
        ones = tf.ones((SIDE, SIDE))
        return float(tf.reduce_sum(tf.matmul(ones, ones)))


def use_jax(jax: Any, gpu: int) -> float:
    with jax.default_device(jax.devices("gpu")[gpu]):
        ones = importlib.import_module("jax.numpy").ones((SIDE, SIDE))
        return float((ones @ ones).sum())


def use_cupy(cupy: Any, gpu: int) -> float:
    with cupy.cuda.Device(gpu):
        ones = cupy.ones((SIDE, SIDE), dtype="float32")
        return float((ones @ ones).sum())


def use_onnxruntime(ort: Any, gpu: int) -> float:
    session = ort.InferenceSession(MODEL, providers=[("CUDAExecutionProvider", {"device_id": gpu})])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("Failed to create CUDAExecutionProvider")
    ones = importlib.import_module("numpy").ones((SIDE, SIDE), dtype="float32")
    return float(session.run(None, {"x": ones})[0].sum())


def start(name: str, preload: bool) -> Any:
    module = importlib.import_module(name)
    if name == "torch":
        module.backends.cudnn.version()
    elif preload and hasattr(module, "preload_dlls"):
        module.preload_dlls()
    return module


def report_maps() -> None:
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        report(mapped=sorted({line[line.index("/") :].rstrip("\n") for line in maps if "/" in line and ".so" in line}))


def attempt(step: str, action: Any) -> bool:
    report(started=step)
    try:
        outcome, detail = "ok" if action() else "wrong", ""
    except BaseException as error:
        outcome, detail = "failed", f"{type(error).__name__}: {error}"[:1500]
    report_maps()
    report(step=step, outcome=outcome, detail=detail)
    return outcome == "ok"


def main(name: str, gpu: str, preload: str) -> None:
    if attempt("import", lambda: start(name, bool(preload))) and gpu:
        use = globals().get("use_" + name)
        if use:
            attempt("operation", lambda: use(sys.modules[name], int(gpu)) == SIDE**3)
        else:
            report(step="operation", outcome="skipped", detail="we don't know how to make it compute")
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[2:5])
