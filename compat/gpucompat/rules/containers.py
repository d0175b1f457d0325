"""Can this host give a container its GPUs, and did this container get all that it needs?

A fault on a host harms only containers. So it is a warning where an engine has been set up for GPUs, and else a note.
"""

from gpucompat.model import status
from gpucompat.model.containers import (
    CDI_FOLDERS,
    CONFIGURER,
    LEGACY_HOOK,
    RUNTIME,
    CdiSpecification,
    ContainerRuntime,
    Engine,
)
from gpucompat.model.facts import Absent, NotApplicable
from gpucompat.model.host import Driver
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.remedies import ConfigureEngine, RegenerateCdi, Remedy
from gpucompat.model.result import Severity
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.subjects import the_driver

_NO_SOUND_DRIVER = ["driver-missing", "driver-mismatch"]
_INSTALL = "Install NVIDIA's container toolkit (nvidia-container-toolkit)"
_NEW_SPECIFICATION = f"{CDI_FOLDERS[0]}/nvidia.yaml"


def _of_this_host(case: Case) -> ContainerRuntime:
    """Empty where the question is about another machine."""
    is_for_elsewhere = case.policy.gate or case.policy.driver is not None or bool(case.policy.gpus)
    runtime = case.snapshot.container_runtime
    return ContainerRuntime() if runtime is None or is_for_elsewhere else runtime


def _engines(case: Case) -> list[tuple[str, Engine]]:
    engines = _of_this_host(case).engines
    # Docker brings a containerd, which then needs no settings of its own.
    has_docker = any(engine.name == "docker" for engine in engines)
    own = [one for one in engines if not (has_docker and one.name == "containerd" and not one.runtime)]
    return [(engine.name, engine) for engine in own]


def _log_shows(case: Case, symptom: str) -> bool:
    """Whether someone has tried to start a GPU container."""
    return any(one.id == symptom for one in case.snapshot.symptoms)


def _has_gpu(case: Case) -> bool:
    return case.device_evident() or case.driver.module.get() is not None


def _dead_entry(engine: Engine, runtime: ContainerRuntime, case: Case) -> Fail:
    which = "no container" if engine.is_default else "no container with that runtime"
    message = f"{engine.settings} names {engine.runtime}, which is not installed, so {engine.name} can start {which}."
    remedies = [ConfigureEngine(engine.name)] if RUNTIME in runtime.programs else []
    fix = f"{_INSTALL}, or take the runtime out of that file. Then restart {engine.name}."
    severity: Severity = "warning" if engine.is_default or _has_gpu(case) else "note"
    return Fail(message, {"settings": engine.settings}, fix, remedies, severity=severity)


@rule("container-engine", "container-runtime", _engines, question="whether {} can give containers the GPU")
def container_engine(engine: Engine, case: Case) -> Verdict:
    """A container engine on this host can't hand out the GPU.

    Its settings name a runtime of NVIDIA's that is gone, or nothing tells it of the GPU.
    """
    runtime = _of_this_host(case)
    if engine.damage:
        message = f"{engine.name} can't read {engine.settings}, which sets up NVIDIA's runtime: {engine.damage}."
        return Fail(message, {}, f"Correct the file, and restart {engine.name}.", severity="warning")
    if engine.registration == "gone":
        return _dead_entry(engine, runtime, case)
    if engine.registration == "unknown" or not _has_gpu(case):
        raise NotApplicable
    if engine.registration == "present":
        return _registered(engine, runtime)
    return _unregistered(engine, runtime, case)


def _lacks_specification(runtime: ContainerRuntime) -> bool:
    return runtime.all_specifications_read and not runtime.specifications


def _registered(engine: Engine, runtime: ContainerRuntime) -> Verdict:
    evidence: Evidence = {"settings": engine.settings, "runtime": engine.runtime}
    # A runtime elsewhere, such as the GPU Operator's, has settings of its own.
    follows_the_settings = engine.runtime in (RUNTIME, f"/usr/bin/{RUNTIME}")
    # Kubernetes' plugins bring specifications of other kinds.
    if engine.name == "docker" and follows_the_settings and runtime.mode == "cdi" and _lacks_specification(runtime):
        message = "NVIDIA's runtime is set to the mode cdi, and there is no CDI specification of the GPUs."
        fix = "Write one with `nvidia-ctk cdi generate`."
        return Fail(message, evidence, fix, [RegenerateCdi(_NEW_SPECIFICATION)], severity="warning", key="no CDI")
    return Pass(evidence)


def _unregistered(engine: Engine, runtime: ContainerRuntime, case: Case) -> Verdict:
    """Most such hosts are healthy. Docker's --gpus needs only the hook, and CDI needs no runtime at all."""
    was_refused = _log_shows(case, "no-container-runtime") or _log_shows(case, "cdi-spec")
    severity: Severity = "warning" if was_refused else "note"
    if not runtime.programs and _lacks_specification(runtime):
        message = f"{engine.name} can't give containers the GPU: NVIDIA's container toolkit is not installed."
        fix = f"For GPU containers only: {_INSTALL}, and restart {engine.name}."
        return Fail(message, {}, fix, severity=severity, key="no toolkit")
    if engine.name != "podman" and RUNTIME in runtime.programs and _log_shows(case, "no-container-runtime"):
        message = f"NVIDIA's container toolkit is installed, but its runtime is not registered with {engine.name}."
        fix = f"Register it with `nvidia-ctk runtime configure`, and restart {engine.name}."
        return Fail(message, {}, fix, [ConfigureEngine(engine.name)], severity=severity)
    needs_cdi = engine.name == "podman" or LEGACY_HOOK not in runtime.programs or _log_shows(case, "cdi-spec")
    if needs_cdi and _lacks_specification(runtime):
        message = f"No CDI specification tells {engine.name} of the GPUs, so --device nvidia.com/gpu=all fails."
        fix = f"For GPU containers only: run `nvidia-ctk cdi generate --output={_NEW_SPECIFICATION}` as root."
        return Fail(message, {}, fix, [RegenerateCdi(_NEW_SPECIFICATION)], severity=severity, key="no CDI")
    return Pass({"toolkit": listing(runtime.programs)})


def _specifications(case: Case) -> list[tuple[str, CdiSpecification]]:
    return [(one.path, one) for one in _of_this_host(case).specifications]


def _overridden(specification: CdiSpecification, runtime: ContainerRuntime) -> set[str]:
    """Those of its devices that a later folder describes too."""
    if folder_of(specification.path) == CDI_FOLDERS[-1]:
        return set()
    later = [one for one in runtime.specifications if folder_of(one.path) == CDI_FOLDERS[-1]]
    return set(specification.devices) & {device for one in later for device in one.devices}


def _mig_difference(specification: CdiSpecification, case: Case) -> str | None:
    gpus = case.snapshot.all_gpus()
    on_the_bus = [device for device in case.host.pci.otherwise(()) if device.kind == "nvidia"]
    # A job may be shown only some of the GPUs, and a specification may have been made for only some.
    indices = {name.partition(":")[0] for name in specification.devices if name[:1].isdigit()}
    if not gpus or not len(gpus) == len(on_the_bus) == len(indices):
        return None
    if any(gpu.mig_instances.get() is None and not isinstance(gpu.mig_instances, Absent) for gpu in gpus):
        return None
    now = sum(gpu.mig_instances.otherwise(0) for gpu in gpus)
    listed = sum(name[:1].isdigit() and ":" in name for name in specification.devices)
    return f"it lists {listed} MIG devices, and the GPUs have {now}" if listed != now else None


def _staleness(specification: CdiSpecification, case: Case) -> str | None:
    if specification.damage:
        return specification.damage
    installed, own = case.driver.module.get() or case.driver.version.get(), specification.driver
    if own and installed and not case.variant and not own.agrees(installed):
        return f"it was written for driver {own}, and this host runs {installed}"
    if specification.gone:
        return f"it names {listing(specification.gone, 2)}, which this host lacks"
    if specification.renumbered:
        return f"it gives {specification.renumbered[0]} the device number of an earlier boot"
    return _mig_difference(specification, case)


def _is_in_use(runtime: ContainerRuntime, case: Case) -> bool:
    """The toolkit writes a specification as it is installed, whether or not there is an engine to read it."""
    return bool(runtime.engines) or _log_shows(case, "cdi-spec")


@rule(
    "cdi-stale",
    "container-runtime",
    _specifications,
    caused_by=_NO_SOUND_DRIVER,
    question="whether {} still describes this host",
)
def cdi_stale(specification: CdiSpecification, case: Case) -> Verdict:
    """A CDI specification, which tells container engines of the GPUs, no longer describes this host.

    It names each library with its version, so after a driver update containers fail to start.
    """
    runtime = _of_this_host(case)
    evidence: Evidence = {"its driver": str(specification.driver)} if specification.driver else {}
    overridden = _overridden(specification, runtime)
    is_unused = bool(overridden) and overridden == set(specification.devices)
    why = None if is_unused else _staleness(specification, case)
    if why is None:
        return Pass(evidence)
    if specification.gone:
        evidence["missing"] = listing(specification.gone)
    others_serve = "all" in overridden or (bool(specification.damage) and len(runtime.specifications) > 1)
    severity: Severity = "warning" if _is_in_use(runtime, case) and not others_serve else "note"
    message = f"Containers can't get a GPU through {specification.path}: {why}."
    fix = "Write it anew with `nvidia-ctk cdi generate`, or remove it if no container here uses a GPU."
    remedies: list[Remedy] = [RegenerateCdi(specification.path)] if CONFIGURER in runtime.programs else []
    return Fail(message, evidence, fix, remedies, severity=severity)


@rule(
    "cdi-conflict", "container-runtime", _specifications, question="whether another CDI specification conflicts with {}"
)
def cdi_conflict(specification: CdiSpecification, case: Case) -> Verdict:
    """Two CDI specifications in one folder describe the same device.

    Engines then use neither, and say "unresolvable CDI devices".
    """
    runtime, folder = _of_this_host(case), folder_of(specification.path)
    for other in runtime.specifications:
        shared = [name for name in specification.devices if name in other.devices]
        if shared and folder_of(other.path) == folder and other.path < specification.path:
            device = "all" if "all" in shared else shared[0]
            message = (
                f"{other.path} and {file_name(specification.path)} beside it both describe nvidia.com/gpu={device}, "
                "so engines use neither."
            )
            severity: Severity = "warning" if _is_in_use(runtime, case) else "note"
            return Fail(message, {"devices": listing(shared)}, "Remove the older of the two.", severity=severity)
    return Pass()


@rule(
    "driver-mount-unusable",
    "container-runtime",
    the_driver,
    tags=[Tag.EXPLAINS_ITS_SUBJECT],
    question="whether programs in this container can load the driver",
)
def driver_mount_unusable(driver: Driver, case: Case) -> Verdict:
    """The driver's libcuda is in this container, but programs can't load it.

    It is empty, or has no link under the name that programs ask for, or lies in a folder that is not searched.
    """
    runtime = case.snapshot.container_runtime
    if driver.assumed or runtime is None or runtime.mount is None:
        raise NotApplicable
    path, folder = runtime.mount.path, folder_of(runtime.mount.path)
    evidence: Evidence = {"container": case.host.container, "libcuda": path}
    if runtime.mount.state == "empty":
        message = f"{path} is empty. It is what a mount of the driver left in an image that was saved from a container."
        fix = "Remove the empty libcuda.so* and libnvidia-* files from the image, and start it with the GPU."
        return Fail(message, evidence, fix)
    if runtime.mount.state == "unlinked":
        message = f"This container has {path}, but the runtime made no libcuda.so.1 for it, which programs ask for."
        fix = "Run ldconfig in the container as root. On the host, check ldconfig in the settings of NVIDIA's runtime."
        return Fail(message, evidence, fix)
    message = f"The host's driver is mounted in {folder}, where the loader does not look."
    return Fail(message, evidence, f"Add {folder} to LD_LIBRARY_PATH, and don't overwrite that variable afterwards.")


@rule(
    "container-lost-gpu",
    "gpu-not-visible",
    the_driver,
    tags=[Tag.EXPLAINS_ITS_SUBJECT],
    question="whether this container may still open the GPU",
)
def container_lost_gpu(driver: Driver, case: Case) -> Verdict:
    """This container has the GPU's device nodes, and the kernel does not let it open them.

    `systemctl daemon-reload` on the host takes away what NVIDIA's legacy hook had granted. nvidia-smi then says
    "Failed to initialize NVML: Unknown Error".
    """
    has_nodes = any(node.path == "/dev/nvidiactl" and node.usable for node in case.host.nodes.otherwise(()))
    if not (case.in_container and has_nodes and driver.nvml_said(status.NVML_UNKNOWN)):
        raise NotApplicable
    evidence: Evidence = {"cuInit": driver.cuda_init, "nvmlInit": driver.nvml_init}
    if not driver.cuda_said(status.CUDA_NO_DEVICE):
        return Pass(evidence)
    message = (
        "This container has the GPU's device nodes, but the driver finds no GPU: most likely its cgroup bars them."
    )
    fix = "Restart the container. To keep the GPU through a reload of systemd, pass it in with CDI."
    return Fail(message, evidence, fix)


@rule("container-lacks-nvml", "container-runtime", the_driver, question="whether this container has NVML")
def container_lacks_nvml(driver: Driver, case: Case) -> Verdict:
    """This container was given CUDA, but not NVML.

    nvidia-smi, NCCL and monitoring need the driver capability `utility`.
    """
    capabilities = case.host.variable("NVIDIA_DRIVER_CAPABILITIES")
    if not (case.in_container and capabilities and driver.works()):
        raise NotApplicable
    evidence: Evidence = {"NVIDIA_DRIVER_CAPABILITIES": capabilities}
    if not isinstance(driver.nvml, Absent) or {"utility", "all"} & set(capabilities.split(",")):
        return Pass(evidence)
    message = (
        "This container has libcuda but not NVML, which nvidia-smi and NCCL need: its capabilities lack `utility`."
    )
    return Fail(message, evidence, "Start it with `utility` in NVIDIA_DRIVER_CAPABILITIES.", severity="note")
