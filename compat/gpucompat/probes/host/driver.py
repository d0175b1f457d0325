"""The driver: its files, its kernel module, and what it answers."""

import re
from collections.abc import Mapping
from typing import Any

from gpucompat.model.consumer import Copy
from gpucompat.model.facts import Absent, Fact, Known, Unknown, first_known
from gpucompat.model.host import Answer, Driver, DriverFile, DriverFileKind, Gpu, Host
from gpucompat.model.status import NVML_CARD_FAULTS, NVML_GPU_IS_LOST, NVML_UNKNOWN
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.host import driver_files, gpus
from gpucompat.system.process import Job, Outcome, start_script

STUB_LIBRARY = 34
_FAULTS_OF_NVML = (*NVML_CARD_FAULTS, NVML_GPU_IS_LOST, NVML_UNKNOWN)
_NOWHERE = Absent("the loader's search path")


class DriverProbe:
    """Its children run beside the other probes. libcuda's starts at once, since a real cuInit takes the longest."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._copies: dict[str, tuple[DriverFile, ...]] = {}
        self._jobs: dict[str, Job | Outcome] = {}
        self._start("libcuda", driver_files.LIBCUDA)

    def start_nvml(self) -> None:
        """Best called a little later: two interpreters that start at once leave a small machine no core for us."""
        self._start("nvml", driver_files.NVML)

    def _start(self, script: str, names: Mapping[str, str]) -> None:
        context, machine = self._context, self._context.machine
        if machine.os == "macos":
            return
        found = self._copies[script] = driver_files.copies(context, context.process(), names[machine.os])
        damage = context.binaries.get(found[0].path).damage if found else ""
        if damage:
            self._jobs[script] = Outcome("damaged", f"{found[0].path}: {damage}")
        elif machine.live and (found or script == "libcuda"):
            # With no file in sight the real loader still gets a try: it may not be the one that we model.
            name = found[0].path if found else names[machine.os]
            self._jobs[script] = start_script(script, name, machine.timeout, machine.child_environ())

    def _wait(self, script: str) -> tuple[Fact[Answer], Outcome]:
        job = self._jobs.get(script)
        if job is None:
            fact = Absent("there is no such library") if self._context.machine.live else Unknown("nothing was run")
            return fact, Outcome("skipped", "")
        outcome = job if isinstance(job, Outcome) else job.wait()
        return self._answer(script, outcome), outcome

    def _answer(self, script: str, outcome: Outcome) -> Fact[Answer]:
        facts = outcome.merged()
        origin = "cuInit" if script == "libcuda" else "nvmlInit"
        if outcome.ending == "hung":
            return Known(Answer("hung", detail=outcome.detail), origin)
        if outcome.ending == "crashed":
            return Known(Answer("crashed", detail=outcome.detail), origin)
        # An NVML that can't count the GPUs has not really started, and no GPU is left to carry its error.
        if isinstance(count := facts.get("count"), dict) and count["error"] in _FAULTS_OF_NVML:
            return Known(Answer("returned", code=count["error"]), "nvmlDeviceGetCount")
        if "init" in facts:
            return Known(Answer("returned", code=facts["init"]), origin)
        if outcome.ending == "damaged" or ("unloadable" in facts and self._copies[script]):
            return Known(Answer("unloadable", detail=facts.get("unloadable", outcome.detail)), origin)
        if "unloadable" in facts:
            return Absent("there is no such library")
        if "path" in facts and outcome.ending == "exited":
            return Known(Answer("crashed", detail=f"it ended the process with {outcome.detail}"), origin)
        why = facts.get("cannot") or f"our probe ended with {outcome.detail}"
        self._context.unread.add(f"the driver's answer to {origin}", why, "nothing")
        return Unknown(why)

    def _libcuda_copies(self, cuda: dict[str, Any]) -> tuple[DriverFile, ...]:
        """The copies on disk, corrected by what the child has seen of the one that it loaded."""
        copies = self._copies["libcuda"]
        if not copies and "path" in cuda:
            copies = (driver_files.describe(self._context, Copy(cuda["path"], via="the loader")),)
        if not copies or "init" not in cuda:
            return copies
        return (copies[0]._replace(kind=_kind_by_answer(copies[0].kind, cuda["init"])), *copies[1:])

    def _nvml_copies(self, nvml: dict[str, Any]) -> tuple[DriverFile, ...]:
        copies = self._copies["nvml"]
        if not copies or copies[0].version.get() or not isinstance(nvml.get("version"), str):
            return copies
        # 12.535.261.03 is the NVML of driver 535.261.03.
        own = _dotted(nvml["version"].partition(".")[2], "nvmlSystemGetNVMLVersion")
        return (copies[0]._replace(version=own), *copies[1:])

    def _version(self, nvml: dict[str, Any], module: Fact[Version], libcuda: tuple[DriverFile, ...]) -> Fact[Version]:
        version = first_known(_dotted(nvml.get("driver"), "NVML"), module)
        # A root folder or an image runs with its host's driver, whichever files it holds itself.
        if isinstance(version, Known) or not self._context.machine.live:
            return version
        if not libcuda:
            return _NOWHERE
        if libcuda[0].kind in ("driver", "compat"):
            return first_known(version, libcuda[0].version)
        return version

    def finish(self, host: Host) -> tuple[Driver, Fact[tuple[Gpu, ...]]]:
        context = self._context
        if context.machine.os == "macos":
            return Driver(), Absent("macOS")
        cuda_init, cuda_run = self._wait("libcuda")
        nvml_init, nvml_run = self._wait("nvml")
        cuda, nvml = cuda_run.merged(), nvml_run.merged()
        libcuda = self._libcuda_copies(cuda)
        module = self._module(host)
        driver = Driver(
            version=self._version(nvml, module, libcuda),
            module=module,
            ceiling=first_known(_ceiling(cuda, "cuDriverGetVersion"), _ceiling(nvml, "NVML")),
            libcuda=_as_fact(libcuda),
            nvml=_as_fact(self._nvml_copies(nvml)),
            cuda_init=cuda_init,
            nvml_init=nvml_init,
            cuda_devices=Known(cuda["count"], "libcuda") if "count" in cuda else Unknown("CUDA did not start"),
            compat=driver_files.compat_packages(context),
            awaits_attestation=_awaits_attestation(nvml),
        )
        return driver, gpus.observe(context, host, nvml_run, cuda_run)

    def _module(self, host: Host) -> Fact[Version]:
        if self._context.machine.windows or host.variant.get():
            return Absent("this platform has no desktop kernel module")
        for path in ("/proc/driver/nvidia/version", "/sys/module/nvidia/version"):
            text = self._context.files.text(path, 4096)
            if found := re.search(r"(?<![0-9.])[0-9]{3}\.[0-9]{1,3}(?:\.[0-9]{1,3})?\b", text):
                return Known(Version(found[0]), path)
        return Absent("/proc/driver/nvidia") if self._context.machine.live else Unknown("it belongs to the host")


def _kind_by_answer(on_disk: DriverFileKind, status: int) -> DriverFileKind:
    """What cuInit returns outranks what the file looks like."""
    if status == STUB_LIBRARY:
        return "stub"
    # Before CUDA 11.1 the stubs returned -1, so a negative status does not clear a file.
    if on_disk == "stub" and status >= 0:
        return "driver"
    return on_disk


def _awaits_attestation(nvml: dict[str, Any]) -> Fact[bool]:
    answer = nvml.get("awaits_attestation")
    return Known(answer, "NVML") if isinstance(answer, bool) else Unknown("NVML did not say")


def _as_fact(copies: tuple[DriverFile, ...]) -> Fact[tuple[DriverFile, ...]]:
    return Known(copies, "the loader's search") if copies else _NOWHERE


def _dotted(text: object, origin: str) -> Fact[Version]:
    version = Version.find(text) if isinstance(text, str) else None
    return Known(version, origin) if version else Unknown("the driver did not tell its version")


def _ceiling(facts: dict[str, Any], origin: str) -> Fact[Version]:
    number = facts.get("ceiling")
    if isinstance(number, int) and number >= 1000:
        return Known(Version.from_cuda_number(number), origin)
    return Unknown("the driver did not tell its CUDA version")
