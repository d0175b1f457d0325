"""Python packages that were built for other partners, or without CUDA."""

import pytest

from gpucompat.model.host import Answer, Gpu, PciDevice
from gpucompat.model.result import Fix
from gpucompat.model.version import Version
from tests.support.snapshots import (
    NOTHING,
    PIP,
    UNREADABLE,
    extension,
    finding_of,
    fix_of,
    folded_rules,
    from_source,
    gap,
    hearsay,
    known,
    library,
    load,
    machine,
    pasted,
    result_of,
    status,
    user,
    version,
    with_driver,
    with_host,
    without_driver,
)

CPU = {"backend": known("cpu"), "cuda": NOTHING}
OLD_PIN = {"requires": {"torch": "==2.8.0"}}
TORCH_SYMBOL = gap("/env/libtorch.so", "gone")
CUDART = library("/env/libcudart.so", "cudart", "12.8.90", 12)


def beside_torch(name="fused-ops", needs=(), torch=None, **fields):
    return machine(user("torch", **torch or {}), extension(name, *needs, **fields), libraries=(CUDART,))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({}, "silent", id="it fits"),
        pytest.param({"requires": {"torch": "==2.9.1"}}, "silent", id="its pin is met"),
        pytest.param({"requires": {"torch": "==what"}}, "silent", id="its pin is unreadable"),
        pytest.param(OLD_PIN, "warning", id="only its pin disagrees"),
        pytest.param({**OLD_PIN, "framework": "jax"}, "silent", id="its framework is not installed"),
        pytest.param({**OLD_PIN, "torch": {"release": UNREADABLE}}, "undecided", id="torch's release is unknown"),
        pytest.param({"torch": {"release": UNREADABLE}}, "silent", id="no pin and an unknown release"),
        pytest.param({"gaps": (TORCH_SYMBOL,)}, "error", id="a symbol is gone"),
        pytest.param({"gaps": (TORCH_SYMBOL,), "name": "torchao"}, "warning", id="torchao works without"),
        pytest.param({"gaps": (TORCH_SYMBOL,), "name": "vllm-flash-attn"}, "warning", id="vLLM works without"),
        pytest.param({"gaps": (gap("/a.so", cured_by=("/b.so",)),)}, "silent", id="a hidden copy has the symbol"),
        pytest.param({"gaps": (gap(CUDART.path),)}, "silent", id="the symbol is NVIDIA's"),
        pytest.param({"gaps": (gap("/libc.so", "GLIBC_2.34", kind="version"),)}, "silent", id="the symbol is glibc's"),
        pytest.param({"gaps": (gap(kind="string-abi"),)}, "silent", id="the other ABI of the right release"),
        pytest.param({"gaps": (gap(kind="string-abi"),), **OLD_PIN}, "error", id="the other ABI of another release"),
        pytest.param({"needs": [load("", soname="libtorch_cuda_cu.so")]}, "error", id="a library of torch is gone"),
        pytest.param({"needs": [load("", use="optional")]}, "silent", id="an optional library is gone"),
        pytest.param({"needs": [load("", CUDART)]}, "silent", id="its library is found"),
        pytest.param({"needs": [load("cudart")]}, "silent", id="a library of NVIDIA is gone"),
        pytest.param({"cuda": "12.1"}, "silent", id="another minor"),
        pytest.param({"cuda": UNREADABLE}, "silent", id="unknown CUDA"),
        pytest.param({"torch": {"cuda": UNREADABLE}}, "silent", id="torch's CUDA is unknown"),
        pytest.param({"cuda": "11.8"}, "warning", id="another major that loads"),
        pytest.param({"cuda": "11.8", "needs": [load("cudart")]}, "error", id="another major without its cudart"),
        pytest.param({"cuda": "11.8", "gaps": (TORCH_SYMBOL,)}, "error", id="another major without a symbol"),
        pytest.param({"cuda": "11.8", "name": "torchvision"}, "error", id="torchvision compares majors"),
        pytest.param({"cuda": "11.8", "name": "torchaudio"}, "error", id="torchaudio compares majors"),
        pytest.param({"cuda": hearsay(Version("11.8")), "name": "torchaudio"}, "warning", id="hearsay"),
        pytest.param({"torch": CPU}, "warning", id="a CUDA build that loads beside a CPU torch"),
        pytest.param({"torch": CPU, "needs": [load("cudart")]}, "error", id="a CUDA build that can't load"),
        pytest.param({"name": "torchvision"}, "silent", id="a CUDA torchvision"),
        pytest.param({"name": "torchvision", **CPU}, "warning", id="a CPU torchvision"),
        pytest.param({"name": "torchvision", **CPU, "torch": CPU}, "silent", id="a CPU torchvision and torch"),
        pytest.param({"name": "torchaudio", **CPU}, "silent", id="a CPU torchaudio"),
    ],
)
def test_extension_mismatch(fields, expected):
    assert status("extension-mismatch", beside_torch(**fields)) == expected


@pytest.mark.parametrize(
    ("fields", "problem", "evidence"),
    [
        pytest.param({"torch": CPU}, "is a CUDA build, and torch 2.9.1+cu128 has no CUDA", (), id="CPU torch"),
        pytest.param(
            {"cuda": "11.8.89"},
            "is built for CUDA 11.8, and torch 2.9.1+cu128 for CUDA 12.8",
            ("its CUDA: 11.8.89 (test)", "torch's CUDA: 12.8 (test)"),
            id="another major",
        ),
        pytest.param(
            {"gaps": (TORCH_SYMBOL,), **OLD_PIN},
            "was built for torch==2.8.0, and torch 2.9.1+cu128 is installed: it needs gone, which is not there",
            ("it asks for: torch==2.8.0", "missing in /env/libuser.so: gone"),
            id="a symbol",
        ),
        pytest.param(
            {"needs": [load("", soname="libtorch_cuda_cu.so")]},
            "was built for another torch, and torch 2.9.1+cu128 is installed: it needs libtorch_cuda_cu.so",
            (),
            id="a library",
        ),
        pytest.param(
            OLD_PIN,
            "was built for torch==2.8.0, and torch 2.9.1+cu128 is installed, though every symbol that it needs "
            "is there",
            ("it asks for: torch==2.8.0",),
            id="a pin",
        ),
    ],
)
def test_what_is_said_of_an_extension(fields, problem, evidence):
    found = finding_of("extension-mismatch", beside_torch(**fields))
    assert (found.cause, found.message, found.evidence) == ("package-mismatch", f"fused-ops 1.0 {problem}.", evidence)


def test_only_an_extension_that_fails_has_its_pin_honoured():
    fix = fix_of("extension-mismatch", beside_torch(**OLD_PIN))
    assert fix == Fix(text="Install the build of fused-ops for torch 2.9.1+cu128, or compile it here.")
    uninstall, install = fix_of("extension-mismatch", beside_torch(gaps=(TORCH_SYMBOL,), **OLD_PIN)).commands
    assert (uninstall.split()[-1], install.split()[-1]) == ("torch", "fused-ops==1.0")


def test_a_cpu_torchvision():
    found = finding_of("extension-mismatch", beside_torch("torchvision", **CPU))
    assert found.message == "torchvision 1.0 is a CPU build, so its operators can't take torch's CUDA tensors."


def test_a_paste_can_not_show_that_an_extension_loads():
    assert status("extension-mismatch", pasted(beside_torch(torch=CPU))) == "error"
    assert finding_of("extension-mismatch", pasted(beside_torch(**OLD_PIN))).message.endswith("is installed.")


def jax_with(jaxlib, plugin, pjrt=None, **fields):
    releases = {"jaxlib": jaxlib, "jax-cuda12-plugin": plugin, "jax-cuda12-pjrt": pjrt}
    return machine(
        user("jax", **fields), user(), packages={name: release for name, release in releases.items() if release}
    )


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(jax_with("0.4.34", "0.4.35"), "warning", id="an old jaxlib"),
        pytest.param(jax_with("0.5.2", "0.5.0"), "warning", id="the last jaxlib that does not compare"),
        pytest.param(jax_with("0.5.3", "0.5.1"), "error", id="the first jaxlib that compares"),
        pytest.param(jax_with("nightly", "0.5.1"), "error", id="a jaxlib without a number"),
        pytest.param(jax_with("0.5.3", "0.5.3"), "silent", id="the same release"),
        pytest.param(jax_with("0.5.3", "0.5.3.post1"), "silent", id="a post-release of the plugin"),
        pytest.param(jax_with("0.5.3.dev1", "0.5.3"), "silent", id="a pre-release of jaxlib"),
        pytest.param(jax_with("0.5.3", "0.5.3", "0.5.1"), "error", id="only PJRT differs"),
        pytest.param(jax_with("0.5.3", None), "silent", id="no plugin"),
        pytest.param(jax_with(None, "0.5.3"), "silent", id="no jaxlib"),
        pytest.param(jax_with("0.5.3", "0.5.1", cuda="13.0"), "silent", id="the plugin of another CUDA"),
        pytest.param(jax_with("0.5.3", "0.5.1", cuda=UNREADABLE), "undecided", id="unknown CUDA"),
    ],
)
def test_plugin_mismatch(snapshot, expected):
    assert status("plugin-mismatch", snapshot) == expected


@pytest.mark.parametrize(
    ("pjrt", "subject"),
    [("0.5.3", "jax-cuda12-plugin 0.5.1 is"), ("0.5.0", "jax-cuda12-plugin 0.5.1 and jax-cuda12-pjrt 0.5.0 are")],
)
def test_plugins_are_brought_to_jaxlibs_release(pjrt, subject):
    found = finding_of("plugin-mismatch", jax_with("0.5.3", "0.5.1", pjrt))
    assert (found.cause, found.message) == ("package-mismatch", f"{subject} of another release than jaxlib 0.5.3.")
    assert found.fix.commands == (
        f"{PIP} install --force-reinstall --no-deps jax-cuda12-plugin==0.5.3 jax-cuda12-pjrt==0.5.3",
    )


@pytest.mark.parametrize(
    ("jax", "nvcc", "expected"),
    [("0.4.35", "12.9.41", "warning"), ("0.4.35", "12.8.93", "silent"), ("0.4.36", "12.9.41", "silent")],
)
def test_jax_and_the_nvcc_wheel(jax, nvcc, expected):
    packages = {"jax": jax, "nvidia-cuda-nvcc-cu12": nvcc}
    assert status("known-fault", machine(user("jax", release=jax, cuda="12"), packages=packages)) == expected


def rivalry(name, winner, rival, **fields):
    framework = user(name, package=winner, rivals=(rival,), **fields)
    return machine(framework, packages={winner: "1.1", rival: "1.2"})


@pytest.mark.parametrize(
    ("name", "cpu", "gpu"),
    [("onnxruntime", "onnxruntime", "onnxruntime-gpu"), ("tensorflow", "tensorflow-cpu", "tensorflow")],
)
def test_the_cpu_distribution_has_overwritten_the_gpu_one(name, cpu, gpu):
    snapshot = rivalry(name, cpu, gpu, **CPU)
    (found,) = result_of(snapshot).findings
    assert (found.id, found.cause, found.severity) == ("rival-packages", "package-mismatch", "error")
    assert (
        found.message == f"{cpu} and {gpu} are installed together, and the CPU build has overwritten the other's files."
    )
    assert folded_rules(found) == ["cpu-only-build"]
    assert found.fix.commands == (f"{PIP} uninstall -y {cpu}", f"{PIP} install --force-reinstall --no-deps {gpu}==1.2")
    assert status("rival-packages", without_driver(snapshot)) == "warning"


@pytest.mark.parametrize(
    ("winner", "rival", "fields"),
    [
        pytest.param("onnxruntime-gpu", "onnxruntime", {}, id="the GPU one has won"),
        pytest.param("ort-nightly-gpu", "onnxruntime-gpu", {}, id="both are for the GPU"),
        pytest.param("onnxruntime", "onnxruntime-openvino", CPU, id="neither is for the GPU"),
    ],
)
def test_other_rivals_only_warn_and_the_winner_stays(winner, rival, fields):
    found = finding_of("rival-packages", rivalry("onnxruntime", winner, rival, **fields), ignore=("cpu-only-build",))
    assert (found.severity, found.message) == (
        "warning",
        f"{winner} and {rival} are installed together; only one can work.",
    )
    assert found.fix.commands == (
        f"{PIP} uninstall -y {rival}",
        f"{PIP} install --force-reinstall --no-deps {winner}==1.1",
    )


def test_jaxs_rival_plugins_are_left_to_the_user():
    snapshot = rivalry("jax", "jax-cuda12-plugin", "jax-cuda13-plugin")
    assert fix_of("rival-packages", snapshot) == Fix(text="Uninstall all of them, then install one.")


def test_rivals_of_unknown_backend():
    assert status("rival-packages", rivalry("cupy", "cupy", "cupy-cuda12x", backend=UNREADABLE)) == "undecided"


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(machine(user(**CPU)), "error", id="alone"),
        pytest.param(machine(user("app", **CPU)), "warning", id="a program"),
        pytest.param(machine(user(**CPU), user("jax")), "note", id="beside a CUDA build"),
        pytest.param(machine(user(**CPU), user("jax", backend=known("rocm"))), "note", id="beside a ROCm build"),
        pytest.param(machine(user(**CPU), user("jax", backend=UNREADABLE)), "error", id="beside an unknown build"),
        pytest.param(machine(user(**CPU), user("CUDA", kind="toolkit")), "error", id="beside a toolkit"),
        pytest.param(machine(user(backend=known("rocm"))), "silent", id="a ROCm build"),
        pytest.param(machine(user(backend=UNREADABLE)), "undecided", id="unknown backend"),
        pytest.param(machine(user(backend=hearsay("cpu"))), "warning", id="hearsay"),
        pytest.param(machine(user(**CPU))._replace(gpus=hearsay((Gpu(),))), "warning", id="hearsay of a GPU"),
        pytest.param(pasted(machine(user(**CPU), os="macos")), "silent", id="macOS"),
    ],
)
def test_cpu_only_build(snapshot, expected):
    assert status("cpu-only-build", snapshot) == expected


BARE = without_driver(machine(user(**CPU)))


def in_container(container, devices):
    return with_host(BARE, container=container, variables=known({"NVIDIA_VISIBLE_DEVICES": devices} if devices else {}))


@pytest.mark.parametrize(
    ("snapshot", "policy", "expected"),
    [
        pytest.param(BARE, {}, "silent", id="no sign of a GPU"),
        pytest.param(BARE, {"gate": True}, "error", id="check"),
        pytest.param(BARE, {"driver": "580"}, "error", id="a named driver"),
        pytest.param(from_source("image", BARE), {}, "silent", id="an image for any host"),
        pytest.param(with_driver(BARE, version=version("580")), {}, "silent", id="a driver that does not start"),
        pytest.param(with_driver(BARE, cuda_init=known(Answer(outcome="returned"))), {}, "error", id="CUDA starts"),
        pytest.param(BARE._replace(gpus=known((Gpu(),))), {}, "error", id="a listed GPU"),
        pytest.param(
            with_host(BARE, pci=known((PciDevice(kind="nvidia", device="20b2"),))), {}, "error", id="on the bus"
        ),
        pytest.param(
            with_host(BARE, pci=known((PciDevice(kind="nvswitch", device="22a3"),))), {}, "silent", id="a switch"
        ),
        pytest.param(in_container(known("docker"), "all"), {}, "error", id="a GPU container"),
        pytest.param(in_container(known("docker"), "void"), {}, "silent", id="a container that wants no GPU"),
        pytest.param(in_container(known("docker"), None), {}, "silent", id="a plain container"),
        pytest.param(in_container(NOTHING, "all"), {}, "silent", id="the variable outside a container"),
    ],
)
def test_where_a_gpu_is_expected(snapshot, policy, expected):
    assert status("cpu-only-build", snapshot, **policy) == expected


@pytest.mark.parametrize(
    ("name", "os", "ending"),
    [
        ("torch", "linux", ""),
        ("tensorflow", "linux", ""),
        ("jax", "windows", ""),
        ("torch", "windows", " On Windows, that is what a plain `pip install torch` gives."),
        ("tensorflow", "windows", " Releases after 2.10 have no GPU build for Windows."),
    ],
)
def test_what_is_said_of_a_cpu_build(name, os, ending):
    found = finding_of("cpu-only-build", machine(user(name, release="2.20.0", **CPU), os=os))
    assert found.message == f"{name} 2.20.0 is built without CUDA, so it can't use the GPU.{ending}"
    assert (found.cause, found.evidence) == ("cpu-only-build", ("build: cpu (test)",))


@pytest.mark.parametrize(
    ("snapshot", "text"),
    [
        pytest.param(
            machine(user("torch", kind="binary", **CPU)), "Install or compile a CUDA build of it.", id="a program"
        ),
        pytest.param(
            machine(user("tensorflow", **CPU), os="windows"), "Use it under WSL 2, or stay with 2.10.", id="Windows"
        ),
        pytest.param(
            with_host(machine(user(**CPU)), variant=known("jetson")),
            "Install NVIDIA's build for this JetPack: the package index has none for Jetson.",
            id="Jetson",
        ),
    ],
)
def test_cpu_builds_that_no_command_replaces(snapshot, text):
    assert fix_of("cpu-only-build", snapshot) == Fix(text=text)


@pytest.mark.parametrize("backend", ["cann", "metal", "tpu", "xpu"])
def test_a_build_for_another_accelerator_is_no_cpu_build(backend):
    assert status("cpu-only-build", machine(user(backend=known(backend), cuda=NOTHING))) == "silent"
