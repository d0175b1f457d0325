"""What a log shows, weighed against the facts; and the faults that specific releases are known for."""

import pytest
from pytest import param

from gpucompat.model.consumer import Copy, Load, Trial
from gpucompat.model.symptom import Symptom
from tests.support.drivers import UNREADABLE, driverless, finding, gpu, hearsay, labels, machine_with, outcome
from tests.support.snapshots import compiler, consumer, known, library, result_of, toolkit


def log(*ids):
    return tuple(Symptom(id=name, line=f"the line of {name}", about="libthing.so") for name in ids)


def with_cudnn(name, release, cudnn, **changes):
    load = Load(soname="libcudnn.so", name="cudnn", copies=(Copy(path="/lib/libcudnn.so", via="ld.so.cache"),))
    user = consumer(name, release, kind="framework" if name == "jax" else "binary", loads=known((load,)))
    return machine_with(user, libraries=(library(load.path, "cudnn", cudnn, 12),), **changes)


MAP_FAILS = log("darknet-map")


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(with_cudnn("jax", "0.10.2", "9.10.0.56"), "error", id="a certain fault"),
        param(with_cudnn("jax", "0.10.2", "9.10.2.21"), "silent", id="a later cuDNN"),
        param(with_cudnn("jax", "0.10.1", "9.10.0.56"), "silent", id="an earlier JAX"),
        param(with_cudnn("jax", "0.10.2", hearsay("9.10.0")), "warning", id="hearsay"),
        param(with_cudnn("jax", "0.10.2", UNREADABLE), "silent", id="cuDNN unknown"),
        param(with_cudnn("darknet", "2.0", "8.9.4"), "warning", id="a fault that not all meet"),
        param(with_cudnn("darknet", "2.0", "8.4.1"), "silent", id="an earlier cuDNN"),
        param(with_cudnn("darknet", "of 2021", "8.9.4"), "warning", id="the program is there, of unknown release"),
        param(with_cudnn("other", "2.0", "8.9.4"), "silent", id="the program is not there"),
        param(with_cudnn("darknet", "2.0", "8.9.4", symptoms=MAP_FAILS), "error", id="the log shows it"),
        param(with_cudnn("darknet", "2.0", "8.4.1", symptoms=MAP_FAILS), "silent", id="the versions deny the log"),
        param(with_cudnn("darknet", "2.0", UNREADABLE, symptoms=MAP_FAILS), "error", id="the log, and cuDNN unknown"),
        param(machine_with(symptoms=MAP_FAILS), "error", id="the log alone"),
        param(with_cudnn("darknet", "2.0", "8.9.4", symptoms=log("ecc")), "warning", id="the log shows another"),
    ],
)
def test_known_fault(snapshot, expected):
    assert outcome("known-fault", snapshot) == expected


@pytest.mark.parametrize(
    ("jax", "wheel", "expected"),
    [("0.4.35", "12.9.41", "warning"), ("0.4.35", "12.8.93", "silent"), ("0.4.36", "12.9.41", "silent")],
)
def test_jax_and_the_nvcc_wheel(jax, wheel, expected):
    packages = {"jax": jax, "nvidia-cuda-nvcc-cu12": wheel}
    assert outcome("known-fault", machine_with(consumer("jax", jax, "12"), packages=packages)) == expected


def test_a_known_fault_gives_the_versions_that_have_it():
    (found,) = result_of(with_cudnn("jax", "0.10.2", "9.10.0.56")).findings
    assert (found.id, found.cause, found.subject) == ("known-fault", "known-bug", "jax-cudnn-9-10-0")
    assert (labels(found), found.quote) == (["jax", "cudnn", "source"], "")
    assert "JAX refuses to start" in found.message
    assert "cuDNN 9.10.1" in found.fix.text


def test_a_known_fault_leaves_out_a_version_that_it_could_not_compare():
    assert labels(finding("known-fault", with_cudnn("darknet", "of 2021", "8.9.4"))) == ["cudnn", "source"]


def test_a_known_fault_in_a_log_rests_on_its_line():
    (found,) = result_of(with_cudnn("darknet", "2.0", hearsay("8.9.4"), symptoms=MAP_FAILS)).findings
    assert (found.id, found.severity) == ("known-fault", "error")
    assert (labels(found), found.quote) == (["source"], "the line of darknet-map")


def test_a_known_fault_in_a_log_explains_its_other_lines():
    assert outcome("failure-in-log", machine_with(symptoms=log("out-of-memory", "darknet-map"))) == "silent"


def test_a_known_fault_that_the_log_does_not_show_explains_nothing():
    snapshot = with_cudnn("jax", "0.10.2", "9.10.0.56", symptoms=log("out-of-memory"))
    assert outcome("failure-in-log", snapshot) == "error"


def test_a_known_fault_needs_only_one_program_to_be_the_affected_one():
    snapshot = with_cudnn("darknet", "of 2021", "8.9.4")
    assert outcome("known-fault", snapshot._replace(consumers=(*snapshot.consumers, consumer()))) == "warning"


def paste(*ids, programs=(), **changes):
    """A log, and no fact but those given."""
    return driverless(*programs, source="text", symptoms=log(*ids), **changes)


@pytest.mark.parametrize("ids", [(), ("of-a-later-release",)], ids=["no symptom", "an unknown one"])
def test_a_log_that_shows_nothing(ids):
    assert outcome("failure-in-log", paste(*ids)) == "silent"


def test_a_line_that_names_its_cause():
    found = finding("failure-in-log", paste("library-not-found"))
    assert (found.severity, found.cause, found.subject) == ("error", "library-missing", "log")
    assert found.message == "libthing.so is needed and is not found."
    assert (found.quote, labels(found), found.candidates) == ("the line of library-not-found", ["source"], ())
    assert found.fix.text.startswith("Install the package")
    assert found.fix.commands == ("gpucompat doctor",)


def test_a_line_that_leaves_its_cause_open():
    found = finding("failure-in-log", paste("os-call"))
    assert (found.severity, found.cause, found.quote) == ("warning", "gpu-not-visible", "the line of os-call")
    assert found.candidates == ("gpu-not-visible", "driver-state")
    assert found.message == "The operating system refused a call of the driver."
    assert found.fix.text.startswith("Look for a sandbox")
    assert found.fix.commands == ("gpucompat doctor",)


@pytest.mark.parametrize(
    ("ids", "decisive"),
    [
        param(("no-kernel-image", "ptx-version"), "no-kernel-image", id="the first names its cause"),
        param(("no-device", "out-of-memory", "driver-not-loaded"), "driver-not-loaded", id="a later one settles it"),
        param(("no-device", "out-of-memory"), "no-device", id="a later one has another cause"),
        param(("no-device", "os-call"), "no-device", id="a later one is as vague"),
        param(("varying-failures", "illegal-access"), "varying-failures", id="the first weighs the whole log"),
        param(("of-a-later-release", "ecc"), "ecc", id="the first is unknown"),
    ],
)
def test_which_line_decides(ids, decisive):
    assert finding("failure-in-log", paste(*ids)).quote == f"the line of {decisive}"


CUDA_13 = consumer("app", "1.0", "13.0", kind="binary")


@pytest.mark.parametrize(
    ("symptom", "driver", "confirmed"),
    [
        param("driver-insufficient", "535.104.05", True, id="an error of its cause"),
        param("ptx-version", "535.104.05", True, id="an error among its candidates"),
        param("nccl-failure", "535.104.05", True, id="an error among a vague line's candidates"),
        param("no-kernel-image", "535.104.05", False, id="an error of another cause"),
        param("driver-insufficient", hearsay("535.1"), True, id="a warning of its cause"),
        param("image-refused", hearsay("535.1"), True, id="a warning, and a very telling line"),
        param("ptx-version", hearsay("535.1"), False, id="a warning among the candidates of a line with a cause"),
        param("ptx-invalid", hearsay("535.1"), True, id="a warning among the candidates of a line without one"),
        param("cuda-unavailable", hearsay("535.1"), True, id="a warning, and a line that blames the setup"),
        param("driver-init-failed", hearsay("535.1"), False, id="a warning, and a somewhat vague line"),
        param("nccl-failure", hearsay("535.1"), False, id="a warning, and a vague line"),
    ],
)
def test_a_line_that_bears_out_a_finding_joins_it(symptom, driver, confirmed):
    first = result_of(paste(symptom, programs=[CUDA_13], driver=driver)).findings[0]
    assert first.id == ("driver-too-old" if confirmed else "failure-in-log")
    assert first.quote == f"the line of {symptom}"
    assert first.severity == "error" or not confirmed


def test_a_note_is_not_borne_out():
    programs = [consumer(), consumer("toolkit", "13.0", "13.0", kind="toolkit")]
    snapshot = paste("needs-newer-driver", programs=programs, driver="535.104.05")
    assert (outcome("failure-in-log", snapshot), outcome("driver-too-old", snapshot)) == ("error", "note")


def test_a_failed_nvrtc_compilation_turns_no_warning_into_the_cause():
    missing = known((Load(soname="libcudart.so.11.0", needed_by="/_C.so", name="cudart"),))
    extension = consumer("torchao", "1.0", kind="extension", framework="torch", loads=missing)
    snapshot = machine_with(consumer(), extension, symptoms=log("runtime-compilation"))
    assert (result_of(snapshot).verdict, outcome("library-missing", snapshot)) == ("unknown", "warning")


def test_a_finding_with_a_cause_of_its_own_is_borne_out():
    snapshot = machine_with(
        toolkits=known((toolkit(),)), compilers=known((compiler(),)), symptoms=log("compiler-refused")
    )
    assert finding("requirement", snapshot, require=("gcc<12",)).quote == "the line of compiler-refused"


def test_failed_work_of_another_cause_is_not_borne_out():
    failed = Trial(subject="CUDA", step="kernel", outcome="failed", detail="something odd")
    snapshot = machine_with(trials=(failed,), symptoms=log("out-of-memory"))
    assert outcome("failure-in-log", snapshot) == "error"


def quoted_in(snapshot):
    (found,) = [found for found in result_of(snapshot).findings if found.quote]
    return found.id, found.subject


def test_of_several_findings_an_error_is_borne_out_before_a_warning():
    doubtful = consumer("doubtful", "1.0", hearsay("13.0"), kind="binary")
    snapshot = paste("driver-insufficient", programs=[doubtful, CUDA_13], driver="535.104.05")
    assert quoted_in(snapshot) == ("driver-too-old", "app")


def test_of_several_errors_the_lines_own_cause_is_borne_out():
    hiding = {"CUDA_VISIBLE_DEVICES": ""}
    snapshot = machine_with(CUDA_13, driver="535.104.05", variables=hiding, symptoms=log("driver-insufficient"))
    assert quoted_in(snapshot) == ("driver-too-old", "app")


def test_of_equal_errors_the_first_is_borne_out():
    snapshot = paste("driver-insufficient", programs=[CUDA_13._replace(name="first"), CUDA_13], driver="535.104.05")
    assert quoted_in(snapshot) == ("driver-too-old", "first")


def test_the_versions_can_refute_a_line():
    found = finding("failure-in-log", paste("driver-insufficient", programs=[consumer()], driver="580.95.05"))
    assert (found.severity, found.cause) == ("warning", "gpu-not-visible")
    assert found.message == (
        "The log suggests that the driver is too old for this CUDA, but the versions given rule that out."
    )
    assert found.candidates == ("gpu-not-visible", "driver-stub", "forward-compat")
    assert found.fix.text == "Run `gpucompat doctor` where it fails."


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(paste("driver-insufficient", programs=[consumer()]), "error", id="no driver is given"),
        param(paste("driver-insufficient", driver="580.95.05"), "error", id="no program is given"),
        param(
            paste("driver-insufficient", programs=[consumer("toolkit", kind="toolkit")], driver="580.95.05"),
            "error",
            id="a toolkit is not the program that failed",
        ),
        param(
            paste("driver-insufficient", programs=[consumer(), CUDA_13._replace(kind="toolkit")], driver="535.104.05"),
            "error",
            id="one of them does not fit",
        ),
        param(paste("needs-newer-driver", programs=[consumer()], driver="580.95.05"), "error", id="no rule refutes it"),
        param(machine_with(symptoms=log("no-libcuda")), "warning", id="the driver is seen to work"),
        param(machine_with(cuda_init=999, symptoms=log("no-libcuda")), "warning", id="libcuda is seen to load"),
    ],
)
def test_what_it_takes_to_refute_a_line(snapshot, expected):
    assert outcome("failure-in-log", snapshot) == expected


UNAVAILABLE = ("cpu-only-build", "driver-too-old", "gpu-not-visible", "driver-missing", "library-missing")


@pytest.mark.parametrize(
    ("snapshot", "cleared"),
    [
        param(paste("cuda-unavailable"), [], id="nothing is known"),
        param(paste("cuda-unavailable", programs=[consumer()]), ["cpu-only-build"], id="a CUDA build"),
        param(paste("cuda-unavailable", driver="580.95.05"), ["driver-missing"], id="a driver's version"),
        param(paste("cuda-unavailable", cuda_init=0), ["gpu-not-visible", "driver-missing"], id="a working driver"),
        param(
            paste("cuda-unavailable", programs=[consumer()], driver="580.95.05"),
            ["cpu-only-build", "driver-too-old", "driver-missing"],
            id="a build that fits its driver",
        ),
    ],
)
def test_facts_clear_candidates(snapshot, cleared):
    found = finding("failure-in-log", snapshot)
    assert found.candidates == tuple(cause for cause in UNAVAILABLE if cause not in cleared)
    assert found.cause == found.candidates[0]


def test_a_working_driver_clears_a_mismatch():
    assert finding("failure-in-log", machine_with(symptoms=log("no-device"))).candidates == ("driver-state", "hardware")


def test_candidates_that_are_all_cleared_all_stay():
    found = finding("failure-in-log", machine_with(consumer(), symptoms=log("driver-insufficient")))
    assert found.candidates == ("gpu-not-visible", "driver-missing", "driver-stub", "forward-compat")


FITS = " The versions fit each other, as far as they are known."
GPUS = (gpu(), gpu(capability=UNREADABLE), gpu("Tesla T4", "7.5"))


@pytest.mark.parametrize(
    ("snapshot", "ending"),
    [
        param(paste("invalid-image", cards=GPUS), "The GPU has compute capability 8.0 and 7.5.", id="its capability"),
        param(paste("invalid-image"), "newer CUDA.", id="no GPU"),
        param(paste("os-call", cards=GPUS), "of the driver.", id="the capability is beside the point"),
        param(machine_with(consumer(), symptoms=log("os-call")), FITS, id="the versions fit"),
        param(machine_with(consumer(), symptoms=log("invalid-image")), FITS, id="the build has code for the GPU"),
        param(
            machine_with(consumer(), cards=(gpu(throttle=("overheating",)),), symptoms=log("os-call")),
            "of the driver.",
            id="something else is wrong",
        ),
    ],
)
def test_an_open_cause_is_told_what_the_facts_add(snapshot, ending):
    assert finding("failure-in-log", snapshot).message.endswith(ending)
