"""The driver: its files, its kernel module, and what it answers."""

import re
from typing import Any

from gpucompat.model.consumer import Copy
from gpucompat.model.facts import Absent, Fact, Known, Unknown, first_known
from gpucompat.model.host import Answer, Driver, DriverFile, Gpu, Host
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.host import driver_files, gpus
from gpucompat.system.process import Job, Outcome, start_script

STUB_LIBRARY = 34


class DriverProbe:
    """Starts its children when it is made, so that they run beside the other probes."""

    def __init__(self, context: Context) -> None:
        self._context, machine = context, context.machine
        self._copies: dict[str, tuple[DriverFile, ...]] = {}
        self._jobs: dict[str, Job | Outcome] = {}
        if machine.os == "macos":
            return
        process = context.process()
        for script, names in (("nvml", driver_files.NVML), ("libcuda", driver_files.LIBCUDA)):
            found = self._copies[script] = driver_files.copies(context, process, names[machine.os])
            damage = context.binaries.get(found[0].path).damage if found else ""
            if damage:
                self._jobs[script] = Outcome("damaged", f"{found[0].path}: {damage}")
            elif machine.live and (found or script == "libcuda"):
                # With no file in sight the real loader still gets a try: it may not be the one that we model.
                name = found[0].path if found else names[machine.os]
                self._jobs[script] = start_script(script, name, machine.timeout, machine.environ)

    def _wait(self, script: str) -> tuple[Fact[Answer], Outcome]:
        job = self._jobs.get(script)
        if job is None:
            fact = Absent("there is no such library") if self._context.machine.live else Unknown("nothing was run")
            return fact, Outcome("skipped", "")
        outcome = job if isinstance(job, Outcome) else job.wait()
        facts, origin = outcome.merged(), "cuInit" if script == "libcuda" else "nvmlInit"
        if outcome.ending in ("hung", "crashed"):
            return Known(Answer(outcome.ending, 0, outcome.detail), origin), outcome
        if "init" in facts:
            return Known(Answer("returned", facts["init"]), origin), outcome
        if outcome.ending == "damaged" or ("unloadable" in facts and self._copies[script]):
            return Known(Answer("unloadable", 0, facts.get("unloadable", outcome.detail)), origin), outcome
        if "unloadable" in facts:
            return Absent("there is no such library"), outcome
        if "path" in facts and outcome.ending == "exited":
            return Known(Answer("crashed", 0, f"it ended the process with {outcome.detail}"), origin), outcome
        why = facts.get("cannot") or f"our probe ended with {outcome.detail}"
        self._context.unread[f"the driver's answer to {origin}"] = why
        return Unknown(why), outcome

    def finish(self, host: Host) -> tuple[Driver, Fact[tuple[Gpu, ...]]]:
        context = self._context
        if context.machine.os == "macos":
            return Driver(), Absent("macOS")
        (cuda_init, cuda_run), (nvml_init, nvml_run) = self._wait("libcuda"), self._wait("nvml")
        cuda, nvml = cuda_run.merged(), nvml_run.merged()
        libcuda, nvml_copies = self._copies["libcuda"], self._copies["nvml"]
        if not libcuda and "path" in cuda:
            libcuda = (driver_files.describe(context, Copy(cuda["path"], "the loader")),)
        if libcuda and "init" in cuda:
            # What it answers outranks what it looks like.
            kind = libcuda[0].kind
            kind = (
                "stub" if cuda["init"] == STUB_LIBRARY else "driver" if kind == "stub" and cuda["init"] >= 0 else kind
            )
            libcuda = (libcuda[0]._replace(kind=kind), *libcuda[1:])
        if nvml_copies and isinstance(nvml.get("version"), str) and not nvml_copies[0].version.get():
            # 12.535.261.03 is the NVML of driver 535.261.03.
            own = _dotted(nvml["version"].partition(".")[2], "nvmlSystemGetNVMLVersion")
            nvml_copies = (nvml_copies[0]._replace(version=own), *nvml_copies[1:])
        module = self._module(host)
        on_disk = [copy.version for copy in libcuda[:1] if copy.kind in ("driver", "compat") and context.machine.live]
        version = first_known(_dotted(nvml.get("driver"), "NVML"), module, *on_disk)
        nowhere = Absent("the loader's search path")
        driver = Driver(
            version=version if libcuda or isinstance(version, Known) or not context.machine.live else nowhere,
            module=module,
            ceiling=first_known(_ceiling(cuda, "cuDriverGetVersion"), _ceiling(nvml, "NVML")),
            libcuda=Known(libcuda, "the loader's search") if libcuda else nowhere,
            nvml=Known(nvml_copies, "the loader's search") if nvml_copies else nowhere,
            cuda_init=cuda_init,
            nvml_init=nvml_init,
            cuda_devices=Known(cuda["count"], "libcuda") if "count" in cuda else Unknown("CUDA did not start"),
            compat=driver_files.compat_packages(context),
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


def _dotted(text: object, origin: str) -> Fact[Version]:
    version = Version.find(text) if isinstance(text, str) else None
    return Known(version, origin) if version else Unknown("the driver did not tell its version")


def _ceiling(facts: dict[str, Any], origin: str) -> Fact[Version]:
    number = facts.get("ceiling")
    if isinstance(number, int) and number >= 1000:
        return Known(Version.from_cuda_number(number), origin)
    return Unknown("the driver did not tell its CUDA version")
