"""Both sides of each boundary, and each way of not knowing."""

import pytest

from gpucompat.model.consumer import Copy, Gap, Load, Symptom
from gpucompat.model.facts import Known, Unknown
from gpucompat.model.gpu_code import CodeGroup
from gpucompat.model.host import Answer, DeviceNode, DriverFile, PciDevice
from tests.support.snapshots import (
    NOTHING,
    compiler,
    consumer,
    errors,
    known,
    library,
    machine,
    result_of,
    status,
    toolkit,
    version,
)


@pytest.mark.parametrize(
    ("driver", "cuda", "os", "expected"),
    [
        ("525.60.13", "12.8", "linux", "silent"),
        ("525.60.11", "12.8", "linux", "error"),
        ("580", "13.0", "linux", "silent"),
        ("580.65.05", "13.0", "linux", "error"),
        ("450.36.06", "11.0", "linux", "silent"),
        ("450.36.06", "11.2", "linux", "error"),
        ("418.67", "10.2", "linux", "error"),
        ("440.33", "10.2", "linux", "silent"),
        ("527.41", "12.4", "windows", "silent"),
        ("526.98", "12.4", "windows", "error"),
        ("700.1", "13.0", "linux", "silent"),
        ("580.95.05", "13.9", "linux", "silent"),
        ("580.95.05", "99.0", "linux", "undecided"),
        (Unknown("it hung"), "12.8", "linux", "undecided"),
        ("535.104.05", Unknown("damaged"), "linux", "undecided"),
    ],
)
def test_driver_floor(driver, cuda, os, expected):
    assert status("driver-too-old", machine(consumer(cuda=cuda), driver=driver, os=os)) == expected


def test_the_drivers_own_answer_judges_a_cuda_beyond_the_tables():
    snapshot = machine(consumer(cuda="14.0"))
    for ceiling, expected in (("13.5", "error"), ("14.1", "silent")):
        assert (
            status("driver-too-old", snapshot._replace(driver=snapshot.driver._replace(ceiling=version(ceiling))))
            == expected
        )


def test_hearsay_only_warns():
    snapshot = machine(consumer(cuda="13.0"), driver=Known(version("535.1").value, "prose", weak=True))
    assert status("driver-too-old", snapshot) == "warning"


@pytest.mark.parametrize(
    ("targets", "gpu", "expected"),
    [
        ("sm_86", "RTX 4090", "silent"),
        ("sm_89", "8.6", "error"),
        ("sm_86", "9.0", "error"),
        ("sm_70 compute_70", "12.0", "silent"),
        ("compute_80", "7.5", "error"),
        ("sm_90a", "9.0", "silent"),
        ("sm_100a", "10.3", "error"),
        ("sm_100f", "10.3", "silent"),
        ("compute_100f", "12.0", "error"),
        ("sm_101", "11.0", "silent"),
        ("sm_80", "8.7", "error"),
    ],
)
def test_gpu_code(targets, gpu, expected):
    assert status("gpu-arch", machine(consumer(targets=targets), gpus=[gpu])) == expected


def test_a_few_special_kernels_are_no_support():
    code = known((CodeGroup(("sm_80",), 470), CodeGroup(("sm_80", "sm_90a"), 4)))
    assert status("gpu-arch", machine(consumer(code=code), gpus=["9.0"])) == "error"
    assert status("gpu-arch", machine(consumer("onnxruntime", code=code), gpus=["9.0"])) == "silent"
    assert status("gpu-arch", machine(consumer("libcufft.so.12", kind="binary", code=code), gpus=["7.5"])) == "silent"
    assert status("gpu-arch", machine(consumer("app", kind="binary", code=code), gpus=["9.0"])) == "warning"


@pytest.mark.parametrize(
    ("targets", "ptx", "driver", "expected"),
    [
        ("compute_75", "8.7", "535.104.05", "error"),
        ("compute_75", "8.7", "570.86.10", "silent"),
        ("sm_80 compute_75", "8.7", "535.104.05", "silent"),
        ("compute_75", "8.5", "555.42.02", "silent"),
        ("compute_75", "11.0", "535.104.05", "undecided"),
    ],
)
def test_ptx(targets, ptx, driver, expected):
    assert status("ptx-too-new", machine(consumer(targets=targets, ptx=version(ptx)), driver=driver)) == expected


def with_cudnn(name, built, loaded, **fields):
    load = Load("libcudnn.so.9", "", "cudnn", (Copy("/lib/libcudnn.so.9", "ld.so.cache"),))
    user = consumer(name, cudnn=version(built), loads=known((load,)), **fields.pop("consumer", {}))
    return machine(user, libraries=(library(load.path, "cudnn", loaded, 12),), **fields)


@pytest.mark.parametrize(
    ("built", "loaded", "expected"),
    [
        ("9.8.0", "9.10.2", "silent"),
        ("9.8.1", "9.8.0", "silent"),
        ("9.8.0", "9.7.1", "error"),
        ("8.9.2", "9.1.0", "error"),
    ],
)
def test_cudnn_version(built, loaded, expected):
    assert status("cudnn-version", with_cudnn("torch", built, loaded)) == expected


def test_tensorflow_gets_its_cudnn_minor_from_the_table():
    tensorflow = {"release": "2.20.0", "cuda": "12.5.1"}
    found = result_of(with_cudnn("tensorflow", "9", "9.1.0", consumer=tensorflow, gpus=["Tesla V100"])).findings[0]
    assert found.id == "cudnn-version"
    assert found.fix.commands == ("/env/bin/python -m pip install 'nvidia-cudnn-cu12>=9.3,<9.11'",)


@pytest.mark.parametrize(
    ("loaded", "expected"), [("9.10.2", "silent"), ("9.17.1", "error"), ("9.20.0", "warning"), ("9.99.0", "undecided")]
)
def test_cudnn_that_dropped_volta(loaded, expected):
    assert status("cudnn-drops-gpu", with_cudnn("torch", "9.8", loaded, gpus=["Tesla V100"])) == expected


def test_known_fault_in_doctor():
    assert errors(with_cudnn("jax", "9.8", "9.10.0.56", consumer={"release": "0.10.2"})) == ["known-fault"]
    assert errors(with_cudnn("jax", "9.8", "9.10.2.21", consumer={"release": "0.10.2"})) == []
    darknet = {"kind": "binary"}
    assert (
        status("known-fault", with_cudnn("darknet", "8", "8.9.4", consumer={**darknet, "release": "2.0"})) == "warning"
    )
    assert (
        status("known-fault", with_cudnn("darknet", "8", "8.4.1", consumer={**darknet, "release": "2.0"})) == "silent"
    )


@pytest.mark.parametrize(
    ("nvcc", "family", "number", "rule", "expected"),
    [
        ("13.0.88", "gcc", "15.2.0", "host-compiler", "silent"),
        ("13.0.88", "gcc", "16.0.1", "host-compiler", "error"),
        ("12.4.131", "clang", "17.0.6", "host-compiler", "silent"),
        ("12.4.131", "clang", "18.1.0", "host-compiler", "error"),
        ("12.3.107", "msvc", "19.39", "host-compiler", "silent"),
        ("12.3.107", "msvc", "19.40", "host-compiler", "error"),
        ("13.0.88", "msvc", "19.16", "host-compiler", "error"),
        ("10.1.243", "gcc", "9.4.0", "host-compiler", "warning"),
        ("12.9.86", "msvc", "19.44", "stl-too-new", "silent"),
        ("15.0.1", "gcc", "20.1.0", "host-compiler", "undecided"),
    ],
)
def test_host_compiler(nvcc, family, number, rule, expected):
    assert (
        status(rule, machine(toolkits=known((toolkit(nvcc),)), compilers=known((compiler(family, number),))))
        == expected
    )


@pytest.mark.parametrize(
    ("nvcc", "build", "expected"),
    [
        ("13.0.88", False, "silent"),
        ("13.0.88", True, "error"),
        ("12.4.131", True, "warning"),
        ("12.8.93", True, "silent"),
        (None, True, "error"),
    ],
)
def test_toolkit_against_torch(nvcc, build, expected):
    assert (
        status(
            "toolkit-mismatch", machine(consumer(), toolkits=known((toolkit(nvcc),)) if nvcc else NOTHING), build=build
        )
        == expected
    )


def test_three_cuda_versions_that_differ_harmlessly():
    result = result_of(machine(consumer(), driver="535.104.05", toolkits=known((toolkit("12.4.131"),))))
    assert result.findings == ()
    assert result.remarks == (
        "These differ, and that is fine: nvidia-smi's \"CUDA Version\" 12.2, nvcc 12.4, torch's CUDA 12.8.",
    )


def without_module(**host):
    snapshot = machine()
    driver = snapshot.driver._replace(
        module=NOTHING, cuda_init=known(Answer("returned", 100)), nvml_init=known(Answer("returned", 9))
    )
    return snapshot._replace(
        driver=driver,
        host=snapshot.host._replace(pci=known((PciDevice("nvidia", "20b2"),)), kernel=known("6.8.0-2"), **host),
    )


@pytest.mark.parametrize(
    ("host", "rule", "words"),
    [
        ({"nouveau": known(True)}, "driver-missing", "nouveau"),
        ({"module_kernels": known(("6.8.0-1",))}, "driver-missing", "built for kernel 6.8.0-1"),
        ({"module_kernels": known(("6.8.0-2",)), "secure_boot": known(True)}, "driver-missing", "Secure Boot"),
        ({"container": known("docker")}, "gpu-not-passed", "container"),
    ],
)
def test_why_there_is_no_driver(host, rule, words):
    (finding,) = result_of(without_module(**host)).findings
    assert (finding.id, finding.severity) == (rule, "error") and words in finding.message


def test_forbidden_device_node():
    snapshot = without_module(nodes=known((DeviceNode("/dev/nvidiactl", False, "crw-rw----", "video"),)))
    (finding,) = result_of(snapshot._replace(driver=snapshot.driver._replace(module=version("580.95.05")))).findings
    assert finding.fix.commands == ('sudo usermod -aG video "$USER"',)


def test_library_of_another_driver_than_the_module():
    snapshot = machine()
    stray = DriverFile(
        "/opt/lib/libcuda.so.570.86.10", version=version("570.86.10"), via="LD_LIBRARY_PATH", entry="/opt/lib"
    )
    own = DriverFile("/usr/lib/libcuda.so.580.95.05", version=version("580.95.05"), via="ld.so.cache")
    driver = snapshot.driver._replace(libcuda=known((stray, own)), cuda_init=known(Answer("returned", 803)))
    (finding,) = result_of(machine(variables={"LD_LIBRARY_PATH": "/opt/lib"})._replace(driver=driver)).findings
    assert (finding.id, finding.fix.commands) == ("driver-mismatch", ("unset LD_LIBRARY_PATH",))


@pytest.mark.parametrize(
    ("name", "groups", "severity"),
    [
        ("fused-ops", ["sm_80 sm_90"], "error"),
        ("fused-ops", ["sm_80 sm_90", "sm_100a"], "error"),
        ("fused-ops", ["sm_90", "sm_90a"], "error"),
        ("fused-ops", ["sm_90a", "sm_100 compute_120"], "warning"),
        ("torchao", ["sm_80 sm_90"], "note"),
    ],
)
def test_an_extension_without_code_for_the_gpu(name, groups, severity):
    code = known(tuple(CodeGroup(tuple(group.split())) for group in groups))
    extension = consumer(name, "1.0", kind="extension", framework="torch", code=code)
    result = result_of(machine(consumer(), extension, gpus=["Tesla T4"]))
    assert [(one.id, one.severity) for one in result.findings] == [("gpu-arch", severity)]
    assert ("7.5" in result.needs.capabilities) == (severity != "error")


@pytest.mark.parametrize(
    ("name", "severity"), [("fused-ops", "error"), ("torchao", "warning"), ("vllm-flash-attn", "warning")]
)
def test_optional_compiled_parts_that_cannot_load_only_warn(name, severity):
    gap = Gap("symbol", "/_C.so", ("_ZN2at4goneEv",))
    extension = consumer(name, "1.0", kind="extension", framework="torch", gaps=(gap,))
    assert [one.severity for one in result_of(machine(consumer(), extension)).findings] == [severity]


@pytest.mark.parametrize(
    ("jaxlib", "plugin", "expected"),
    [
        ("0.4.34", "0.4.35", "warning"),
        ("0.5.1", "0.5.0", "warning"),
        ("0.5.3", "0.5.1", "error"),
        ("0.5.3", "0.5.3", "silent"),
    ],
)
def test_only_a_jaxlib_that_compares_releases_condemns_its_plugin(jaxlib, plugin, expected):
    packages = {"jaxlib": jaxlib, "jax-cuda12-plugin": plugin}
    assert status("plugin-mismatch", machine(consumer("jax", jaxlib, "12"), packages=packages)) == expected


@pytest.mark.parametrize(
    ("jax", "wheel", "expected"),
    [("0.4.35", "12.9.41", "warning"), ("0.4.35", "12.8.93", "silent"), ("0.4.36", "12.9.41", "silent")],
)
def test_jax_and_the_nvcc_wheel(jax, wheel, expected):
    packages = {"jax": jax, "nvidia-cuda-nvcc-cu12": wheel}
    assert status("known-fault", machine(consumer("jax", jax, "12"), packages=packages)) == expected


def test_a_failed_nvrtc_compilation_turns_no_warning_into_the_cause():
    missing = known((Load("libcudart.so.11.0", "/_C.so", "cudart", ()),))
    extension = consumer("torchao", "1.0", kind="extension", framework="torch", loads=missing)
    snapshot = machine(consumer(), extension, symptoms=(Symptom("runtime-compilation", "NVRTC_ERROR_COMPILATION", ""),))
    assert (result_of(snapshot).verdict, status("library-missing", snapshot)) == ("unknown", "warning")
