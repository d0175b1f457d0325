"""Is the libcuda that will be loaded the real driver's?"""

from gpucompat.model import search
from gpucompat.model.facts import NotApplicable, Unknown
from gpucompat.model.host import Driver, DriverFile
from gpucompat.model.remedies import Administer, DropEntry, Remedy
from gpucompat.rules.base import Evidence, Fail, Pass, Verdict, error_unless, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver.flavour import kernel_of
from gpucompat.rules.subjects import the_driver


def _is_put_ahead(copy: DriverFile) -> bool:
    """Whether a variable or a file's own search path leads to it, and not the system's search."""
    return copy.via in (*search.VARIABLES, *search.LINKED_IN)


def how_found(copy: DriverFile) -> str:
    return f"the {copy.via} entry {copy.entry or '(empty)'}" if _is_put_ahead(copy) else copy.via


def dropping(copies: tuple[DriverFile, ...]) -> list[Remedy]:
    """Take the winner off its variable, with the entries after it that lead to more of its kind."""
    winner = copies[0]
    if winner.via not in search.VARIABLES:
        return []
    entries = [winner.entry]
    for copy in copies[1:]:
        # A second copy of a real driver may be the right one.
        if (copy.kind, copy.via) != (winner.kind, winner.via) or copy.kind == "driver":
            break
        entries.append(copy.entry)
    return [DropEntry(winner.via, tuple(entries))]


@rule("wsl1", "driver-missing", the_driver, question="whether this is WSL 1")
def wsl1(driver: Driver, case: Case) -> Verdict:
    """This is WSL 1, which has no access to the GPU."""
    evidence: Evidence = {"platform": case.host.variant}
    if case.host.variant.need() != "wsl1":
        return Pass(evidence)
    fix = "In Windows, run `wsl --set-version <distribution> 2`. Don't install a Linux driver here."
    return Fail("This is WSL 1, which has no access to the GPU; CUDA needs WSL 2.", evidence, fix)


@rule("wsl-linux-driver", "library-shadowed", the_driver, question="whether a Linux driver hides the one from Windows")
def wsl_linux_driver(driver: Driver, case: Case) -> Verdict:
    """A Linux driver's libcuda hides the one that Windows supplies to WSL 2.

    CUDA then finds no device, though nvidia-smi may still work.
    """
    if case.host.variant.need() != "wsl2":
        raise NotApplicable
    copies = driver.libcuda.need()
    winner = copies[0]
    # Docker mounts Windows' library under a plain name, and a Linux driver's has its version in the name.
    is_not_windows = winner.version.get() or any(copy.kind == "wsl" for copy in copies)
    if winner.kind != "driver" or driver.works() or not is_not_windows:
        return Pass({"libcuda": winner.path})
    message = f"{winner.path}, from a Linux driver package, is loaded in place of Windows' libcuda in /usr/lib/wsl/lib."
    fix = "Remove the Linux driver packages from WSL: the driver belongs to Windows."
    remedies = dropping(copies)
    package = kernel_of(case).libcuda_package
    if not remedies and package:
        text = (
            f"Remove {package} from WSL: the driver belongs to Windows. Read apt's list before you agree: it also "
            "removes what depends on that, such as the distribution's nvidia-cuda-toolkit. NVIDIA's own toolkit for "
            "WSL needs no Linux driver."
        )
        remedies.append(Administer(text, ("purge-linux-driver",)))
    return Fail(message, {"found through": how_found(winner)}, fix, remedies)


def _libcuda_users(case: Case) -> list[tuple[str, tuple[DriverFile, ...]]]:
    own = [(one.name, one.libcuda) for one in case.snapshot.consumers if one.libcuda]
    return [("driver", case.driver.libcuda.get() or ()), *own]


@rule(
    "driver-stub", "driver-stub", _libcuda_users, question="whether the toolkit's stub is loaded in place of the driver"
)
def driver_stub(copies: tuple[DriverFile, ...], case: Case) -> Verdict:
    """The toolkit's stub of libcuda, which is only for linking, is loaded in place of the driver.

    Every CUDA call then fails with error 34, "CUDA driver is a stub library".
    """
    winner = (copies or case.driver.libcuda.need() or Unknown("no copy of libcuda is listed").need())[0]
    evidence: Evidence = {"libcuda": winner.path, "found through": how_found(winner)}
    if winner.kind != "stub":
        return Pass(evidence)
    hidden = next((copy.path for copy in copies if copy.kind != "stub"), None)
    # NVIDIA's container runtime puts the host's library in the cache, ahead of the default folders.
    wins_there_too = _is_put_ahead(winner) or not case.driver.assumed
    harms = hidden is not None or (wins_there_too and case.expects_gpu())
    place = f"in place of the driver's {hidden}" if hidden else "in place of a driver"
    message = f"{winner.path} is the toolkit's link-time stub, and is loaded {place} because of {how_found(winner)}."
    fix = "Take it off the library search path."
    if winner.via in search.LINKED_IN:
        fix = "Relink without the stubs folder in the RPATH."
    return Fail(message, evidence, fix, dropping(copies), severity=error_unless(not harms), key=winner.path)


@rule(
    "nvml-stub",
    "driver-stub",
    the_driver,
    caused_by=["driver-stub"],
    question="whether the toolkit's stub is loaded in place of NVML",
)
def nvml_stub(driver: Driver, case: Case) -> Verdict:
    """The toolkit's stub of NVML, the library behind nvidia-smi, is loaded in place of the driver's.

    CUDA still works, but nvidia-smi, NCCL and monitoring do not.
    """
    copies = driver.nvml.need() or Unknown("no copy of NVML is listed").need()
    winner = copies[0]
    if winner.kind != "stub" or driver.nvml_works():
        return Pass({"NVML": winner.path})
    message = f"{winner.path} is the toolkit's stub of NVML, which nvidia-smi and NCCL can't use."
    fix = f"Take it off the library search path; it comes from {how_found(winner)}."
    return Fail(message, {"NVML": winner.path}, fix, dropping(copies), severity="warning")


@rule(
    "driver-in-image", "library-shadowed", the_driver, question="whether the image holds a driver that hides the host's"
)
def driver_in_image(driver: Driver, case: Case) -> Verdict:
    """A driver's libcuda is baked into the image, where it will hide the host's.

    It works only on a host with exactly that driver; elsewhere CUDA fails with error 803.
    """
    if not driver.assumed or case.variant:
        raise NotApplicable
    copies = driver.libcuda.need()
    winner = copies[0]
    own, target = winner.version.get(), driver.version.get()
    if winner.kind != "driver" or (own and own == target):
        return Pass({"libcuda": winner.path})
    # In a default folder, ldconfig links whichever of the two has the higher version.
    is_higher = own is not None and target is not None and not target.meets(own)
    certain = winner.via in search.VARIABLES or is_higher
    message = f"{winner.path} is a driver library inside the image, and {'will' if certain else 'can'} hide the host's."
    fix = "Don't install the driver in the image: the container runtime mounts the host's."
    evidence: Evidence = {"found through": how_found(winner)}
    return Fail(message, evidence, fix, dropping(copies), severity=error_unless(not certain))
