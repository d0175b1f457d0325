"""What keeps the driver from loading, and how to remove it."""

from collections.abc import Sequence

from gpucompat.model.facts import Absent
from gpucompat.model.kernel import Dkms
from gpucompat.model.record import NamedTuple
from gpucompat.model.remedies import Action, Administer, Remedy, UpgradeDriver
from gpucompat.model.version import Version
from gpucompat.model.words import listing
from gpucompat.rules.case import Case
from gpucompat.rules.driver.flavour import kernel_of, needed


class Obstacle(NamedTuple):
    fix: str
    reason: str = ""
    remedies: Sequence[Remedy] = ()


def _removed_by(*actions: Action, fix: str, reason: str = "") -> Obstacle:
    return Obstacle(fix, reason, [Administer(fix, actions)])


def any_fitting_driver() -> UpgradeDriver:
    return UpgradeDriver(Version.of(0), newest=True)


def to_the_driver(case: Case) -> Obstacle:
    if case.is_wsl:
        return Obstacle("Install or update the NVIDIA driver in Windows, never inside WSL.")
    if case.os == "windows":
        return Obstacle("Install or update the NVIDIA driver in Windows.")
    if case.variant == "jetson":
        return Obstacle(
            "The driver is part of JetPack: reinstall nvidia-l4t-cuda, or use --runtime nvidia for a container."
        )
    if module := case.driver.module.get():
        return Obstacle(f"Install the libraries of driver {module}: only its kernel module is there.")
    return _to_the_module(case)


def _to_the_module(case: Case) -> Obstacle:
    host, dkms = case.host, kernel_of(case).dkms
    built_for, running = host.module_kernels.get(), host.kernel.get()
    is_built = bool(built_for) and (running is None or running in host.module_kernels.otherwise(()))
    unbuilt = dkms.get()
    # nouveau takes the GPU whenever NVIDIA's module is not there, so the build is the deeper cause.
    if unbuilt and unbuilt.state != "installed" and not is_built:
        return in_dkms(unbuilt, then="reboot" if host.nouveau.get() else "load-module")
    if host.nouveau.get():
        reason = "nouveau holds the GPU."
        if built_for:
            return _removed_by("blacklist-nouveau", "reboot", fix="Blacklist nouveau, and reboot.", reason=reason)
        return Obstacle("Install NVIDIA's driver, which replaces nouveau, and reboot.", reason)
    if any(device.driver == "vfio-pci" for device in host.pci.otherwise(())):
        return Obstacle("Unbind it from vfio-pci.", "It is bound to vfio-pci, for a virtual machine.")
    if not built_for:
        return _not_installed(case)
    if not is_built:
        reason = f"The module is built for kernel {listing(built_for)}, and {running} is running."
        if isinstance(dkms, Absent):
            return Obstacle(
                "Install the module's package for this kernel, or boot the other one. DKMS does not build it here.",
                reason,
            )
        fix = "Install this kernel's headers, then build the module for it."
        return _removed_by("build-module", "load-module", fix=fix, reason=reason)
    return _signature(case) or _removed_by("load-module", fix="Load the module; if that fails, dmesg says why.")


def _not_installed(case: Case) -> Obstacle:
    fix = "Install your distribution's NVIDIA driver, and reboot."
    repository = kernel_of(case).packaging.repository
    # Ubuntu's tool is left to choose only where either flavour will do.
    if case.host.family.get() == "ubuntu" and repository == "distribution" and not needed(case):
        return _removed_by("install-recommended-driver", "reboot", fix=fix)
    return Obstacle(fix, remedies=[any_fitting_driver()] if case.snapshot.capabilities() else [])


def in_dkms(dkms: Dkms, then: Action | None = None) -> Obstacle:
    name = f"{dkms.module} {dkms.version}"
    if dkms.state == "broken":
        return Obstacle("Install the driver's package again.", f"DKMS has lost the source of {name}.")
    if dkms.state != "built" and not dkms.has_headers:
        return Obstacle(
            f"Install the headers of kernel {dkms.kernel}, then run `dkms autoinstall -k` with its name.",
            f"DKMS can't build {name} for kernel {dkms.kernel}, whose headers are not installed.",
        )
    if dkms.state == "failed":
        return Obstacle(
            f"Read {dkms.log}. A kernel that is newer than the driver needs a later release of the driver.",
            f"DKMS failed to build {name} for kernel {dkms.kernel}.",
        )
    reason = f"DKMS has not installed {name} for kernel {dkms.kernel}."
    fix = "Have DKMS build and install the module."
    return _removed_by("build-module", then, fix=fix, reason=reason) if then else Obstacle(fix, reason)


def _signature(case: Case) -> Obstacle | None:
    kernel = kernel_of(case)
    demanded = kernel.demands_signature.get()
    if demanded is None and case.host.secure_boot.get():
        return Obstacle(
            fix="Enrol the module's key with mokutil, or install a signed module.",
            reason="Secure Boot is on, and most distributions' kernels then refuse unsigned modules.",
        )
    if not demanded:
        return None
    if kernel.is_signed.get() is False:
        return Obstacle(
            fix="Install a signed module, or sign this one and enrol the key with mokutil.",
            reason="This kernel loads only signed modules, and this one is not signed.",
        )
    # A distribution's own build is signed with a key that its kernel trusts.
    if isinstance(kernel.dkms, Absent):
        return None
    certificate = kernel.certificate or "CERTIFICATE"
    return Obstacle(
        fix=(
            f"If modprobe says that the key was rejected, run `mokutil --import {certificate}` as root, and confirm "
            "at the console during the next boot."
        ),
        reason="This kernel loads only modules whose key is enrolled, and DKMS signs with a key of its own.",
    )
