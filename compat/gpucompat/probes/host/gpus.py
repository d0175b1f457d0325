"""The GPUs: from NVML, else from libcuda, /proc, the PCI ids or the device tree."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from gpucompat.matrix import gpu_names
from gpucompat.model.facts import Absent, Fact, Known, Unknown, first_known
from gpucompat.model.host import Gpu, Host
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.system.process import Outcome

T = TypeVar("T")
NOT_SUPPORTED, FUNCTION_NOT_FOUND, GPU_IS_LOST = 3, 13, 15
COMPUTE_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
DRIVER_MODELS = {0: "WDDM", 1: "TCC", 2: "MCDM"}
FABRIC_STATES = {1: "not-started", 2: "in-progress", 3: "ready"}
THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "overheating", 0x80: "power brake"}


def observe(context: Context, host: Host, nvml: Outcome, libcuda: Outcome) -> Fact[tuple[Gpu, ...]]:
    from_nvml = [_from_nvml(record["gpu"]) for record in nvml.records() if "gpu" in record]
    from_cuda = [_from_libcuda(record["gpu"], context) for record in libcuda.records() if "gpu" in record]
    if from_nvml and len(from_nvml) >= len(from_cuda):
        return Known(
            tuple(_completed(gpu, i, from_nvml, from_cuda, context) for i, gpu in enumerate(from_nvml)), "NVML"
        )
    if from_cuda:
        return Known(tuple(from_cuda), "libcuda")
    if board := host.board.get():
        model = next((row for row in context.matrices.gpus if row.soc and row.soc in board), None)
        gpu = Gpu(host.board, Known(model.capability, "the device tree")) if model else None
        return Known((gpu or gpu_names.gpu_named(board, "the device tree", context.matrices),), "the device tree")
    found = []
    for path in context.files.glob("/proc/driver/nvidia/gpus", "*/information"):
        if model_line := re.search(r"^Model:\s+(.+)", context.files.text(path, 4096), re.M):
            found.append(gpu_names.gpu_named(model_line[1].strip(), "/proc/driver/nvidia", context.matrices))
    if found and all(gpu.label() != "Unknown" for gpu in found):
        return Known(tuple(found), "/proc/driver/nvidia")
    devices = [device for device in host.pci.get() or () if device.kind == "nvidia"]
    if devices:
        return Known(tuple(gpu_names.gpu_with_id(device.device, context.matrices) for device in devices), "PCI ids")
    return Absent("the driver and the PCI bus") if context.machine.live else Unknown("they belong to the host")


def _from_nvml(answers: dict[str, Any]) -> Gpu:
    def fact(key: str, read: Callable[[Any], T | None]) -> Fact[T]:
        answer = answers.get(key, {"error": FUNCTION_NOT_FOUND})
        if not isinstance(answer, dict):
            value = None if answer is None else read(answer)
            return Absent("NVML") if value is None else Known(value, "NVML")
        if answer["error"] == NOT_SUPPORTED:
            return Absent("NVML: not supported")
        return Unknown(
            "this NVML lacks the call" if answer["error"] == FUNCTION_NOT_FOUND else f"NVML error {answer['error']}"
        )

    return Gpu(
        name=fact("name", lambda name: str(name) or None),
        capability=fact("capability", _capability),
        memory_mib=fact("memory", lambda pair: pair[0] >> 20),
        free_mib=fact("memory", lambda pair: pair[1] >> 20),
        mig_instances=fact("mig", int),
        compute_mode=fact("compute_mode", COMPUTE_MODES.get),
        driver_model=fact("driver_model", DRIVER_MODELS.get),
        ecc_errors=fact("ecc", int),
        remap=fact("remap", lambda pair: "failed" if pair[1] else "pending" if pair[0] else "none"),
        pcie_generation=fact("pcie_generation", int),
        pcie_width=fact("pcie_width", int),
        pcie_max_width=fact("pcie_max_width", int),
        throttle=fact("throttle", lambda bits: tuple(name for bit, name in THROTTLES.items() if bits & bit)),
        fabric=fact("fabric", lambda pair: "failed" if pair[0] == 3 and pair[1] else FABRIC_STATES.get(pair[0])),
        lost={"error": GPU_IS_LOST} in answers.values(),
        address=fact("address", lambda text: str(text).lower()[-12:]).otherwise(""),
        uuid=fact("uuid", str).otherwise(""),
    )


def _capability(pair: list[int]) -> Version | None:
    return Version.of(*pair) if 0 < pair[0] < 1000 and 0 <= pair[1] < 1000 else None


def _from_libcuda(facts: dict[str, Any], context: Context) -> Gpu:
    capability = _capability([facts.get("major", 0), facts.get("minor", 0)])
    name = facts.get("name")
    gpu = Gpu(Known(name, "libcuda") if name else Unknown("libcuda did not say"))
    if capability:
        gpu = gpu._replace(capability=Known(capability, "libcuda"))
    elif name:
        gpu = gpu_names.gpu_named(name, "libcuda", context.matrices)
    if "memory" in facts:
        gpu = gpu._replace(memory_mib=Known(facts["memory"] >> 20, "libcuda"))
    if facts.get("compute_mode") in COMPUTE_MODES:
        gpu = gpu._replace(compute_mode=Known(COMPUTE_MODES[facts["compute_mode"]], "libcuda"))
    if "tcc" in facts and context.machine.windows:
        gpu = gpu._replace(driver_model=Known("TCC" if facts["tcc"] else "WDDM", "libcuda"))
    if "bus" in facts:
        gpu = gpu._replace(address=f"{facts.get('domain', 0):04x}:{facts['bus']:02x}:{facts.get('slot', 0):02x}.0")
    return gpu


def _completed(gpu: Gpu, index: int, from_nvml: list[Gpu], from_cuda: list[Gpu], context: Context) -> Gpu:
    """CUDA numbers the GPUs in its own order, and leaves out the ones that are hidden from it."""
    twin = next((other for other in from_cuda if other.address and other.address == gpu.address), None)
    if (
        twin is None
        and from_cuda
        and all(other.address in {g.address for g in from_nvml if g.address} for other in from_cuda)
    ):
        gpu = gpu._replace(hidden=len(from_cuda) < len(from_nvml))
    if twin is None and len(from_cuda) == len(from_nvml) and len({other.name for other in from_cuda}) == 1:
        twin = from_cuda[index]
    if twin:
        gpu = gpu._replace(
            name=first_known(gpu.name, twin.name),
            capability=first_known(gpu.capability, twin.capability),
            memory_mib=first_known(gpu.memory_mib, twin.memory_mib),
            compute_mode=first_known(gpu.compute_mode, twin.compute_mode),
            driver_model=first_known(gpu.driver_model, twin.driver_model),
        )
    if not gpu.capability.get() and (name := gpu.name.get()):
        gpu = gpu._replace(capability=gpu_names.gpu_named(name, "NVML", context.matrices).capability)
    return gpu
