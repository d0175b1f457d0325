"""What an image brings with it and demands of a host: cuda-compat, and the NVIDIA_REQUIRE_* variables."""

from gpucompat.formats import container_demands
from gpucompat.matrix.gpu_names import model_named
from gpucompat.model import status
from gpucompat.model.facts import NotApplicable, Undecidable
from gpucompat.model.host import Driver, DriverFile, Gpu
from gpucompat.model.version import Version
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.driver.ceiling import (
    accepts_the_driver,
    compat_in_use,
    gpu_kinds,
    host_ceiling,
    runs_under_apptainer,
)
from gpucompat.rules.driver.files import dropping, how_found
from gpucompat.rules.driver.health import differing_versions
from gpucompat.rules.subjects import the_driver

_BRANDS = {"data-centre": ("tesla", "nvidia"), "workstation": ("quadro", "nvidiartx"), "consumer": ("geforce",)}
_WRONG_GPU = "only data-centre GPUs allow that"


def _wrong_module(driver: Driver) -> str:
    return f"it does not accept driver {driver.version.get() or 'that is loaded'}"


def _predicted_refusal(case: Case, compat: DriverFile) -> str | None:
    if not accepts_the_driver(case, compat):
        return _wrong_module(case.driver)
    # On the module of its own version it is an ordinary driver, which any GPU takes.
    is_forward = not compat.version.need().agrees(case.driver.version.need())
    return _WRONG_GPU if is_forward and "consumer" in gpu_kinds(case) else None


def _observed_refusal(driver: Driver, compat: DriverFile | None) -> str | None:
    answer = driver.cuda_init.need()
    if compat and answer.returned(status.CUDA_DRIVER_MISMATCH):
        return _wrong_module(driver)
    # After an update without a reboot, the driver's own new libcuda gives the same error on the old module.
    updated = compat is None and (driver.nvml_said(status.NVML_MISMATCH) or differing_versions(driver))
    return _WRONG_GPU if answer.returned(status.CUDA_COMPAT_REFUSED) and not updated else None


@rule(
    "forward-compat",
    "forward-compat",
    the_driver,
    caused_by=["driver-stub"],
    tags=[Tag.ASKED_BY_DRIVER],
    question="whether cuda-compat works with this driver and GPU",
)
def forward_compat(driver: Driver, case: Case) -> Verdict:
    """cuda-compat's libcuda is loaded where it can't work.

    It needs a data-centre GPU, and a kernel module that is older than itself and on its list.
    CUDA fails with error 804 or 803.
    """
    winner = driver.winner()
    on_path = winner if winner and winner.kind == "compat" else None
    if driver.assumed:
        compat = compat_in_use(case)
        if compat is None:
            raise NotApplicable
        refusal = _predicted_refusal(case, compat)
        evidence: Evidence = {"driver": driver.version, "cuda-compat": compat.path}
    else:
        compat = on_path
        refusal = _observed_refusal(driver, compat)
        evidence = {"cuInit": driver.cuda_init}
    if refusal is None:
        return Pass(evidence)
    what = f"cuda-compat's {compat.path}" if compat else "A forward-compatibility libcuda"
    fix = (
        "Take cuda-compat off the library search path, or out of the image, so that the driver's own libcuda is loaded."
    )
    if on_path:
        message = f"{what} is loaded through {how_found(on_path)}, and {refusal}."
        return Fail(message, evidence, fix, dropping(driver.libcuda.need()))
    if compat is None:
        return Fail(f"{what} is loaded, and {refusal}.", evidence, fix)
    # Whether it is added depends on the target's runtime and on its settings, which we don't know.
    message = f"{_adding_runtimes(case, compat)} {what} on the library path, and {refusal}."
    return Fail(message, evidence, fix, severity="warning")


def _adding_runtimes(case: Case, compat: DriverFile) -> str:
    if not accepts_the_driver(case, compat):
        return "NVIDIA's container toolkit before 1.20 can put"
    if case.driver.version.need().major == compat.version.need().major:
        return "NVIDIA's container toolkit from 1.20 on can put"
    return "NVIDIA's container toolkit can put"


def _demands(case: Case) -> list[tuple[str, str]]:
    if not case.driver.assumed or runs_under_apptainer(case):
        return []
    return list(container_demands.demands(case.host.variables.otherwise({})).items())


def _brands(case: Case, gpu: Gpu) -> tuple[str | None, ...]:
    """The brands that the driver may report for this GPU."""
    model = model_named(gpu.name.otherwise(""), case.matrices)
    if model is None:
        return (None,)
    if "TITAN" in model.name:
        return ("titan",)
    return _BRANDS.get(model.kind, (None,))


def _admits(case: Case, expression: str, gpu: Gpu) -> bool | None:
    known: container_demands.Properties = {
        "cuda": host_ceiling(case).get(),
        "driver": case.driver.version.need(),
        "arch": gpu.capability.get(),
    }
    answers = {
        container_demands.holds(expression, {**known, "brand": brand}, skips_invalid=case.variant == "jetson")
        for brand in _brands(case, gpu)
    }
    if True in answers:
        return True
    return None if None in answers else False


def _refusal(case: Case, expression: str, driver: Version, evidence: Evidence) -> Fail:
    demand = expression.split()[0]
    if demand != expression:
        demand += " or a listed brand and driver"
    fix = "Use a base image for an older CUDA, or a newer driver."
    if case.variant == "jetson":
        message = f"The image demands {demand}, so NVIDIA's runtime will not start it on driver {driver}."
        return Fail(message, evidence, fix)
    hook = "NVIDIA's legacy hook, which Docker's --gpus can use,"
    if invalid := container_demands.invalid_conditions(expression):
        message = f"The image demands {invalid[0]}, which is no valid condition, so {hook} will not start it."
        return Fail(message, evidence, "Correct the variable. It can compare cuda, driver, arch and brand.")
    message = f"The image demands {demand}, so {hook} will not start it on driver {driver}."
    return Fail(message, evidence, f"{fix} If your hosts use only CDI, which tests no demands, ignore image-demands.")


@rule(
    "image-demands",
    "driver-too-old",
    _demands,
    tags=[Tag.ASKED_BY_DRIVER],
    question="whether the driver and GPU meet the image's NVIDIA_REQUIRE_* conditions",
)
def image_demands(expression: str, case: Case) -> Verdict:
    """The driver or GPU does not meet the image's NVIDIA_REQUIRE_* variables, or its CUDA_VERSION.

    NVIDIA's legacy hook and Jetson's runtime then refuse to start it, even if its programs would have run. CDI and
    Apptainer don't test them.
    """
    version, limit = case.driver.version.need(), host_ceiling(case)
    answers = {_admits(case, expression, gpu) for gpu in case.snapshot.all_gpus() or [Gpu()]}
    evidence: Evidence = {"driver": case.driver.version}
    if limit.get():
        evidence["its CUDA"] = limit
    if False in answers:
        return _refusal(case, expression, version, evidence)
    if None in answers:
        raise Undecidable("it depends on the GPU's brand or the driver's CUDA version; name the GPU with --gpu")
    return Pass(evidence)
