"""Is there a driver, and does it start?"""

from typing import NamedTuple

from gpucompat.model import status
from gpucompat.model.facts import Absent, NotApplicable, Undecidable
from gpucompat.model.host import Answer, Driver
from gpucompat.model.remedies import Action, Administer
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver.files import dropping
from gpucompat.rules.subjects import the_driver

# Each of these answers is fine, or is explained by a rule of its own.
_CUDA_EXPLAINED = (
    status.SUCCESS,
    status.CUDA_OLD_STUB,
    status.CUDA_STUB,
    status.CUDA_INSUFFICIENT_DRIVER,
    status.CUDA_NO_DEVICE,
    status.CUDA_NOT_LICENSED,
    status.CUDA_ECC_UNCORRECTABLE,
    status.CUDA_SYSTEM_NOT_READY,
    status.CUDA_DRIVER_MISMATCH,
    status.CUDA_COMPAT_REFUSED,
)
_NVML_EXPLAINED = (
    status.SUCCESS,
    status.NVML_NOT_SUPPORTED,
    status.NVML_NO_PERMISSION,
    status.NVML_DRIVER_NOT_LOADED,
    status.NVML_LIBRARY_NOT_FOUND,
    status.NVML_FUNCTION_NOT_FOUND,
    status.NVML_GPU_IS_LOST,
    status.NVML_BLOCKED,
    status.NVML_MISMATCH,
)


class _Obstacle(NamedTuple):
    """What keeps the driver from loading, and how to remove it."""

    fix: str
    reason: str = ""
    actions: tuple[Action, ...] = ()


def _reboot(case: Case) -> Administer:
    if case.is_wsl:
        text = "Restart WSL from Windows with `wsl --shutdown`; that ends everything that runs in it."
        return Administer(text, ("reboot",), from_outside=True)
    if case.in_container:
        return Administer("Reboot the host, which ends every job on it.", ("reboot",), from_outside=True)
    return Administer("Reboot, which ends every job here.", ("reboot",))


def differing_versions(driver: Driver) -> str | None:
    """Names a library of another version than the kernel module. cuda-compat's differs on purpose."""
    module = driver.module.get()
    if module is None and driver.nvml_works():
        module = driver.version.get()
    if module is None:
        return None
    for winner in (*driver.libcuda.otherwise(())[:1], *driver.nvml.otherwise(())[:1]):
        version = winner.version.get()
        if winner.kind == "driver" and version and not version.agrees(module):
            return f"The kernel module is {module}, but {winner.path} is {version}."
    return None


@rule("driver-mismatch", "driver-mismatch", the_driver, caused_by=["driver-stub", "wsl-linux-driver", "forward-compat"])
def driver_mismatch(driver: Driver, case: Case) -> Verdict:
    """The loaded kernel module and the driver's libraries are of different versions.

    It follows a driver update without a reboot, or a leftover copy of a library.
    NVML says "Driver/library version mismatch", and CUDA error 803.
    """
    differing = differing_versions(driver)
    refused = driver.nvml_said(status.NVML_MISMATCH) or driver.cuda_said(status.CUDA_DRIVER_MISMATCH)
    if not refused and (driver.cuda_init.need().returned(status.SUCCESS) or not differing):
        return Pass({"cuInit": driver.cuda_init})
    facts = {"kernel module": driver.module, "cuInit": driver.cuda_init, "nvmlInit": driver.nvml_init}
    evidence: Evidence = {label: fact for label, fact in facts.items() if fact.get()}
    message = differing or "The driver's libraries refuse the loaded kernel module: their versions differ."
    # Where CUDA works, it is NVML that has refused.
    copies = (driver.nvml if driver.works() else driver.libcuda).otherwise(())
    module = driver.module.get()
    hides_the_right_copy = module is not None and any(copy.version.get() == module for copy in copies[1:])
    if hides_the_right_copy and dropping(copies):
        return Fail(message, evidence, f"Take the stray copy off {copies[0].via}.", dropping(copies))
    return Fail(message, evidence, "Reboot, to load the module that goes with the libraries.", [_reboot(case)])


def _missing_part(driver: Driver, case: Case) -> str | None:
    """The start of a sentence that says which part of the driver is missing."""
    module_is_loaded = driver.module.get() or driver.nvml_works()
    if isinstance(driver.libcuda, Absent):
        return "libcuda is not found" if module_is_loaded else "No NVIDIA driver is installed"
    answer = driver.cuda_init.need()
    if answer.outcome == "unloadable":
        return f"libcuda can't be loaded ({answer.detail})"
    if module_is_loaded or not answer.returned(status.CUDA_NO_DEVICE):
        return None
    if case.variant or case.os == "windows":
        # These have no module that we could see.
        raise NotApplicable
    if not (isinstance(driver.module, Absent) or driver.nvml_said(status.NVML_DRIVER_NOT_LOADED)):
        raise Undecidable("we could not tell whether the kernel module is loaded")
    return "The driver's libraries are installed, but its kernel module is not loaded"


@rule(
    "driver-missing",
    "driver-missing",
    the_driver,
    caused_by=["wsl1", "wsl-linux-driver", "driver-stub", "gpu-not-passed", "driver-mismatch"],
)
def driver_missing(driver: Driver, case: Case) -> Verdict:
    """No NVIDIA driver is installed, or its kernel module is not loaded.

    It is an error where an NVIDIA device is evident, and a warning on a machine that may simply have none.
    """
    if driver.assumed or case.knowledge.is_partial:
        raise NotApplicable
    missing = None if driver.works() else _missing_part(driver, case)
    if missing is None:
        return Pass({"cuInit": driver.cuda_init})
    winner = driver.winner()
    evidence: Evidence = {"libcuda": winner.path if winner else driver.libcuda}
    libcuda_is_broken = winner is not None and not driver.cuda_said(status.CUDA_NO_DEVICE)
    if not (case.device_evident() or case.gpu_container() or driver.module.get() or libcuda_is_broken):
        message = f"{missing}, and no NVIDIA GPU is in sight: nothing can run on a GPU here."
        fix = (
            "If this machine should have a GPU, install the driver or pass the GPU in. To judge it for another "
            "machine, give --driver and --gpu."
        )
        return Fail(message, evidence, fix, severity="warning")
    obstacle = _obstacle(case)
    names = listing(gpu.label() for gpu in case.snapshot.all_gpus()) or "an NVIDIA GPU"
    message = sentences(f"{missing}, though this machine has {names}.", obstacle.reason)
    remedies = [Administer(obstacle.fix, obstacle.actions)] if obstacle.actions else []
    return Fail(message, evidence, obstacle.fix, remedies)


def _obstacle(case: Case) -> _Obstacle:
    if case.is_wsl:
        return _Obstacle("Install or update the NVIDIA driver in Windows, never inside WSL.")
    if case.os == "windows":
        return _Obstacle("Install or update the NVIDIA driver in Windows.")
    if case.variant == "jetson":
        return _Obstacle(
            "The driver is part of JetPack: reinstall nvidia-l4t-cuda, or use --runtime nvidia for a container."
        )
    if module := case.driver.module.get():
        return _Obstacle(f"Install the libraries of driver {module}: only its kernel module is there.")
    return _obstacle_to_the_module(case)


def _obstacle_to_the_module(case: Case) -> _Obstacle:
    host = case.host
    built_for, running = host.module_kernels.get(), host.kernel.get()
    if host.nouveau.get():
        reason = "nouveau holds the GPU."
        if built_for:
            return _Obstacle("Blacklist nouveau, and reboot.", reason, ("blacklist-nouveau", "reboot"))
        return _Obstacle("Install NVIDIA's driver, which replaces nouveau, and reboot.", reason)
    if any(device.driver == "vfio-pci" for device in host.pci.otherwise(())):
        return _Obstacle("Unbind it from vfio-pci.", "It is bound to vfio-pci, for a virtual machine.")
    if not built_for:
        fix = "Install your distribution's NVIDIA driver, and reboot."
        if host.family.get() == "ubuntu":
            return _Obstacle(fix, actions=("install-recommended-driver", "reboot"))
        return _Obstacle(fix)
    if running and running not in built_for:
        return _Obstacle(
            fix="Install this kernel's headers, then build the module for it.",
            reason=f"The module is built for kernel {listing(built_for)}, and {running} is running.",
            actions=("build-module", "load-module"),
        )
    if host.secure_boot.get():
        return _Obstacle(
            fix="Enrol the module's key with mokutil, or install a signed module.",
            reason="Secure Boot is on, and refuses unsigned modules.",
        )
    return _Obstacle("Load the module; if that fails, dmesg says why.", actions=("load-module",))


def _bad_state(answer: Answer | None, call: str, explained: tuple[int, ...] | None) -> str | None:
    """With no `explained`, any code will do."""
    if answer is None:
        return None
    if answer.outcome in ("hung", "crashed"):
        verb = "hangs" if answer.outcome == "hung" else "crashes"
        return f"The driver {verb} in {call} or after it ({answer.detail})."
    if answer.outcome == "returned" and explained and answer.code not in explained:
        return f"The driver does not start: {call} returns {answer.code}."
    return None


@rule(
    "driver-state",
    "driver-state",
    the_driver,
    caused_by=["driver-stub", "driver-mismatch", "gpu-forbidden", "gpu-lost", "ecc-errors"],
)
def driver_state(driver: Driver, case: Case) -> Verdict:
    """The driver hangs, crashes, or fails to start for no reason that it names.

    It is common after a suspend, or after a GPU fault.
    """
    if problem := _bad_state(driver.cuda_init.get(), "cuInit", _CUDA_EXPLAINED):
        remedies = [_reboot(case)]
        owns_the_module = case.os == "linux" and not case.variant and not case.in_container
        # A module that hangs can't be unloaded.
        if owns_the_module and driver.cuda_init.need().outcome == "returned":
            text = "Stop what uses the GPU, and reload the driver's CUDA module."
            remedies.insert(0, Administer(text, ("reload-uvm",)))
        return Fail(problem, {"cuInit": driver.cuda_init}, remedies[0].text, remedies)
    # WSL and Jetson have only part of NVML, so its refusals mean nothing there.
    if problem := _bad_state(driver.nvml_init.get(), "nvmlInit", None if case.variant else _NVML_EXPLAINED):
        only_nvml_refuses = driver.works() and driver.nvml_init.need().outcome == "returned"
        reboot = _reboot(case)
        return Fail(
            problem, {"nvmlInit": driver.nvml_init}, reboot.text, [reboot], severity=error_unless(only_nvml_refuses)
        )
    driver.cuda_init.need()
    return Pass({"cuInit": driver.cuda_init})


@rule("fabric-manager", "fabric-manager", the_driver, caused_by=["driver-mismatch", "driver-state"])
def fabric_manager(driver: Driver, case: Case) -> Verdict:
    """The NVSwitch fabric of this server is not up.

    CUDA fails with error 802, "system not yet initialized", until the fabric manager has started.
    """
    evidence: Evidence = {"cuInit": driver.cuda_init}
    if not driver.cuda_said(status.CUDA_SYSTEM_NOT_READY):
        waiting = any(gpu.fabric.get() not in (None, "ready") for gpu in case.snapshot.all_gpus())
        if driver.cuda_init.need().returned(status.SUCCESS) or not waiting:
            return Pass(evidence)
    version = f", {driver.version.get()}" if driver.version.get() else ""
    fix = f"Start nvidia-fabricmanager on the host. It must be of exactly the driver's version{version}."
    message = "The GPUs wait for the NVSwitch fabric, so CUDA can't start: the fabric manager is not running."
    return Fail(message, evidence, fix, [Administer(fix, ("start-fabric-manager",), from_outside=case.in_container)])
