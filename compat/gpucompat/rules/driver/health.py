"""Is there a driver, and does it start?"""

from gpucompat.model import status
from gpucompat.model.facts import Absent, NotApplicable, Undecidable
from gpucompat.model.host import Answer, Driver
from gpucompat.model.remedies import Administer
from gpucompat.model.words import listing, sentences
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver import obstacles
from gpucompat.rules.driver.files import dropping
from gpucompat.rules.driver.flavour import is_attached_to_grace, kernel_of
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
    *status.NVML_CARD_FAULTS,
)
# Only GPUs of these compute capabilities are built into servers with NVSwitches.
_WITH_NVSWITCH = ("7.0", "8.0", "9.0", "10.0", "10.3")


def reboot(case: Case) -> Administer:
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


@rule(
    "driver-mismatch",
    "driver-mismatch",
    the_driver,
    caused_by=["driver-stub", "wsl-linux-driver", "forward-compat", "driver-unfit-for-gpu"],
    question="whether the driver's libraries match its kernel module",
)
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
    return Fail(message, evidence, "Reboot, to load the module that goes with the libraries.", [reboot(case)])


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
    caused_by=[
        "wsl1",
        "wsl-linux-driver",
        "driver-stub",
        "gpu-not-passed",
        "driver-mismatch",
        "module-flavour",
        "driver-unfit-for-gpu",
        "gpu-not-allocated",
    ],
    question="whether a driver is installed and loaded",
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
        message = f"{missing}, and no NVIDIA GPU was found: nothing can run on a GPU here."
        fix = (
            "If this machine should have a GPU, install the driver or pass the GPU in. To check it for another "
            "machine, give --driver and --gpu."
        )
        return Fail(message, evidence, fix, severity="warning")
    obstacle = obstacles.to_the_driver(case)
    names = listing(gpu.label() for gpu in case.snapshot.all_gpus()) or "an NVIDIA GPU"
    message = sentences(f"{missing}, though this machine has {names}.", obstacle.reason)
    return Fail(message, evidence, obstacle.fix, obstacle.remedies)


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


def _without_uvm(driver: Driver, case: Case) -> Fail | None:
    """CUDA needs nvidia-uvm and nvidia-smi does not. A sound machine may lack it until CUDA first starts."""
    nodes = {node.path for node in case.host.nodes.otherwise(())}
    lacks_node = "/dev/nvidiactl" in nodes and "/dev/nvidia-uvm" not in nodes
    is_unloaded = kernel_of(case).uvm_is_loaded.get() is False
    if not (lacks_node or is_unloaded):
        return None
    missing = "the module nvidia_uvm is not loaded" if is_unloaded else "there is no /dev/nvidia-uvm"
    message = f"CUDA can't start, though nvidia-smi may work: {missing}."
    evidence: Evidence = {"cuInit": driver.cuda_init}
    if case.in_container:
        fix = "Run `nvidia-modprobe -u -c=0` on the host, and start the container again with /dev/nvidia-uvm in it."
        return Fail(message, evidence, fix)
    remedy = Administer("Load nvidia_uvm, and make its device node.", ("load-uvm",))
    if kernel_of(case).has_nvidia_modprobe.get() is False:
        remedy = remedy._replace(text="Load nvidia_uvm. If its device node stays away, install nvidia-modprobe.")
    return Fail(message, evidence, remedy.text, [remedy])


@rule(
    "driver-state",
    "driver-state",
    the_driver,
    caused_by=[
        "driver-stub",
        "driver-mismatch",
        "gpu-forbidden",
        "gpu-lost",
        "gpu-error",
        "ecc-errors",
        "module-flavour",
        "recent-xid",
        "gpu-hidden",
    ],
    question="whether the driver starts",
)
def driver_state(driver: Driver, case: Case) -> Verdict:
    """The driver hangs, crashes, or fails to start for no reason that it names.

    It is common after a suspend, or after a GPU fault. CUDA also fails without nvidia-uvm, or without the server of
    the Multi-Process Service where that is in use.
    """
    if driver.cuda_said(*status.CUDA_MPS_FAILURES):
        mps = case.matrices.symptoms["mps"]
        return Fail(mps.message, {"cuInit": driver.cuda_init}, mps.next)
    if problem := _bad_state(driver.cuda_init.get(), "cuInit", _CUDA_EXPLAINED):
        if driver.cuda_init.need().outcome == "returned" and (without_uvm := _without_uvm(driver, case)):
            return without_uvm
        remedies = [reboot(case)]
        owns_the_module = case.os == "linux" and not case.variant and not case.in_container
        # A module that hangs can't be unloaded.
        if owns_the_module and driver.cuda_init.need().outcome == "returned":
            text = "Stop what uses the GPU, and reload the driver's CUDA module."
            remedies.insert(0, Administer(text, ("reload-uvm",)))
        return Fail(problem, {"cuInit": driver.cuda_init}, remedies[0].text, remedies)
    # WSL and Jetson have only part of NVML, so its refusals mean nothing there.
    if problem := _bad_state(driver.nvml_init.get(), "nvmlInit", None if case.variant else _NVML_EXPLAINED):
        only_nvml_refuses = driver.works() and driver.nvml_init.need().outcome == "returned"
        restart = reboot(case)
        return Fail(
            problem, {"nvmlInit": driver.nvml_init}, restart.text, [restart], severity=error_unless(only_nvml_refuses)
        )
    driver.cuda_init.need()
    return Pass({"cuInit": driver.cuda_init})


@rule(
    "fabric-manager",
    "fabric-manager",
    the_driver,
    caused_by=["driver-mismatch", "driver-state"],
    question="whether the fabric manager for NVSwitch is running",
)
def fabric_manager(driver: Driver, case: Case) -> Verdict:
    """The NVSwitch fabric of this server is not up.

    CUDA fails with error 802, "system not yet initialized", until the fabric manager has started. It gives the same
    error while confidential computing waits to be set ready.
    """
    evidence: Evidence = {"cuInit": driver.cuda_init}
    waiting = any(gpu.fabric.get() not in (None, "ready") for gpu in case.snapshot.all_gpus())
    not_ready = driver.cuda_said(status.CUDA_SYSTEM_NOT_READY)
    if not not_ready and (driver.cuda_init.need().returned(status.SUCCESS) or not waiting):
        return Pass(evidence)
    if not_ready and driver.awaits_attestation.get():
        message = "Confidential computing is on, and the GPUs have not been set ready, so CUDA can't start."
        fix = "Run the GPUs' attestation, which sets them ready when it succeeds."
        return Fail(message, evidence, fix, cause="driver-state")
    has_switch = any(device.kind == "nvswitch" for device in case.host.pci.otherwise(()))
    if waiting or has_switch:
        return _fabric_is_down(case, evidence, has_switch)
    return _not_ready(case, evidence)


def _fabric_is_down(case: Case, evidence: Evidence, has_switch: bool) -> Fail:
    gpus = case.snapshot.all_gpus()
    message = "The GPUs wait for the NVSwitch fabric, so CUDA can't start"
    if not has_switch and any(is_attached_to_grace(gpu, case) for gpu in gpus):
        fix = "Have the rack's NVLink switches checked. Their fabric manager runs on them, and not on this node."
        return Fail(f"{message}.", evidence, fix)
    version = f", {case.driver.version.get()}" if case.driver.version.get() else ""
    fix = f"Start nvidia-fabricmanager on the host. It must be of exactly the driver's version{version}."
    # From Blackwell on, the switches are not on the PCI bus.
    is_blackwell = any(capability.major >= 10 for capability in case.snapshot.capabilities())
    if is_blackwell:
        fix = sentences(fix, "For these GPUs it also needs nvlsm, the NVLink subnet manager.")
    # A virtual machine that was given GPUs and no switches depends on its hypervisor's manager.
    in_guest = not (has_switch or is_blackwell) and case.host.pci.get() is not None
    start = Administer(fix, ("start-fabric-manager",), from_outside=case.in_container or in_guest)
    return Fail(f"{message}: the fabric manager is not running, or has failed.", evidence, fix, [start])


def _not_ready(case: Case, evidence: Evidence) -> Fail:
    """The code alone says only that the system, or some daemon of the driver, is not ready."""
    message = "CUDA says that the system is not yet initialised, and no NVSwitch was found."
    capabilities = case.snapshot.capabilities()
    if capabilities and not any(str(capability) in _WITH_NVSWITCH for capability in capabilities):
        fix = "See that the driver's services have started, and read dmesg. This GPU needs no fabric manager."
        return Fail(message, evidence, fix, cause="driver-state")
    fix = (
        "If the server has NVSwitches, start nvidia-fabricmanager on the host, at exactly the driver's version. "
        "With confidential computing, the GPUs must be set ready. Otherwise read dmesg."
    )
    return Fail(message, evidence, fix)
