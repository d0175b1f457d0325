"""Is there code for this GPU, and can the driver run it?"""

import pytest

from gpucompat.model.gpu_code import CodeGroup
from gpucompat.model.host import Gpu
from gpucompat.model.result import Fix
from gpucompat.model.version import Version
from tests.support.snapshots import (
    NOTHING,
    UNREADABLE,
    extension,
    finding_of,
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
    with_python,
)

VOLTA = ["Tesla V100"]


def groups(*counted):
    """GPU code, from pairs of targets and the number of containers that hold them."""
    return known(tuple(CodeGroup(targets=tuple(targets.split()), containers=count) for targets, count in counted))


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
    ],
)
def test_gpu_code(targets, gpu, expected):
    assert status("gpu-arch", machine(user(targets=targets), gpus=[gpu])) == expected


@pytest.mark.parametrize(
    ("name", "cuda", "targets", "gpu", "expected"),
    [
        ("torch", "13.1", "sm_80", "8.7", "error"),
        ("torch", "13.2", "sm_80", "8.7", "silent"),
        ("torch", UNREADABLE, "sm_80", "8.7", "error"),
        ("torch", "12.6", "sm_87", "8.7", "silent"),
        ("torch", "12.6", "compute_80", "8.7", "silent"),
        ("torch", "12.6", "sm_70", "7.2", "error"),
        ("torch", "13.2", "sm_70", "7.2", "silent"),
        ("torch", "13.2", "sm_60", "6.2", "error"),
        ("torch", "12.6", "sm_50", "5.3", "error"),
        ("tensorflow", "12.5", "sm_80", "8.7", "warning"),
        ("app", "13.1", "sm_80", "8.7", "warning"),
        ("app", "13.2", "sm_80", "8.7", "silent"),
        ("app", "12.6", "sm_80 sm_87", "8.7", "silent"),
        ("app", "12.6", "sm_80 compute_80", "8.7", "silent"),
        ("app", "10.2", "sm_50", "5.3", "error"),
        ("app", "13.2", "sm_87", "8.9", "error"),
        ("app", "11.4", "sm_72", "7.5", "error"),
        ("app", "11.4", "compute_72", "7.5", "silent"),
    ],
)
def test_machine_code_to_and_from_a_tegra(name, cuda, targets, gpu, expected):
    assert status("gpu-arch", machine(user(name, cuda=cuda, targets=targets), gpus=[gpu])) == expected


@pytest.mark.parametrize(
    ("name", "fitting", "expected"),
    [
        pytest.param("torch", 25, "error", id="a quarter of torch"),
        pytest.param("torch", 26, "silent", id="over a quarter of torch"),
        pytest.param("onnxruntime", 0, "error", id="none of another framework"),
        pytest.param("onnxruntime", 1, "silent", id="any of another framework"),
        pytest.param("app", 0, "error", id="none of a program"),
        pytest.param("app", 49, "warning", id="under half of a program"),
        pytest.param("app", 50, "silent", id="half of a program"),
        pytest.param("libcufft.so.12", 0, "silent", id="NVIDIA's library"),
    ],
)
def test_the_share_of_kernels_that_is_needed(name, fitting, expected):
    code = groups(("sm_80", 100 - fitting), ("sm_80 sm_90a", fitting))
    assert status("gpu-arch", machine(user(name, code=code), gpus=["9.0"])) == expected


def test_a_program_without_code_for_the_gpu():
    (found,) = result_of(machine(user("app", targets="sm_80 sm_90"), gpus=["Tesla T4"])).findings
    assert (found.id, found.cause, found.severity) == ("gpu-arch", "gpu-arch", "error")
    assert found.message == "app 1.0 has no code for Tesla T4 (7.5): it is built for sm_80 sm_90."
    assert found.evidence == ("GPU code: sm_80 sm_90 (test)", "capability: 7.5 (test)")
    assert found.fix == Fix(text="Install a build that includes sm_75, or compile it for that.")


def test_a_program_with_some_code_for_a_named_capability():
    found = finding_of("gpu-arch", machine(user("app", code=groups(("sm_80", 9), ("sm_90", 1)))), gpus=("9.0",))
    assert found.message == "Only a part of app 1.0's kernels is built for capability 9.0."
    assert found.fix.text == "If it fails with error 209, rebuild it with -arch=sm_90."


def test_a_jetson_needs_its_own_build():
    found = finding_of("gpu-arch", with_host(machine(user(), gpus=["8.7"]), variant=known("jetson")))
    assert found.message.endswith("sm_120. It is not a Jetson build.")
    assert found.fix == Fix(text="Install NVIDIA's build for this JetPack.")


T4 = Gpu(name=known("Tesla T4"), capability=version("7.5"))
A100 = Gpu(name=known("A100"), capability=version("8.0"))
NAMELESS = Gpu(capability=UNREADABLE)


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        pytest.param(known((T4, T4)), "error", id="all are unfit"),
        pytest.param(known((T4, A100)), "warning", id="it can run on another"),
        pytest.param(known((T4._replace(hidden=True), A100)), "silent", id="the unfit one is hidden"),
        pytest.param(known((T4, A100._replace(hidden=True))), "error", id="the fit one is hidden"),
        pytest.param(known((T4, NAMELESS)), "warning", id="one is unfit and one unknown"),
        pytest.param(known((A100, NAMELESS)), "undecided", id="one is fit and one unknown"),
        pytest.param(known((T4._replace(capability=hearsay(Version("7.5"))),)), "warning", id="hearsay"),
        pytest.param(UNREADABLE, "undecided", id="unknown GPUs"),
        pytest.param(NOTHING, "silent", id="no GPU"),
    ],
)
def test_which_gpus_count(gpus, expected):
    assert status("gpu-arch", machine(user(targets="sm_80"))._replace(gpus=gpus)) == expected


def test_every_named_gpu_must_be_served():
    assert status("gpu-arch", machine(user(targets="sm_80")), gpus=("T4", "A100")) == "error"


def unread(name="torch", **fields):
    """A build whose GPU code only the tables can tell, on a GPU that none of them serves."""
    return machine(user(name, **{"code": UNREADABLE} | fields), gpus=["Tesla K80"])


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(unread(), "error", id="the published build"),
        pytest.param(unread(release="2.9.1"), "error", id="the package index's build"),
        pytest.param(pasted(unread()), "error", id="a paste names the build"),
        pytest.param(pasted(unread(release="2.9.1")), "warning", id="a paste names only the release"),
        pytest.param(unread(release="2.9.1+git1a2b"), "warning", id="a local build"),
        pytest.param(unread(release="2.9.1.dev1+cu128"), "warning", id="a nightly build"),
        pytest.param(unread(release="2.8.0+cu126", cuda="12.6"), "warning", id="an unconfirmed row"),
        pytest.param(with_python(unread(), conda_packages={"pytorch": "2.9.1"}), "warning", id="conda's torch"),
        pytest.param(with_python(unread("jax"), conda_packages={"jaxlib": "0.10.2"}), "warning", id="conda's JAX"),
        pytest.param(with_python(unread(), conda_packages={"numpy": "2.0"}), "error", id="pip's torch in conda"),
        pytest.param(unread()._replace(python=UNREADABLE), "error", id="unknown Python"),
        pytest.param(with_host(unread(), os=known("windows")), "warning", id="Windows"),
        pytest.param(with_host(unread(), machine=known("aarch64")), "warning", id="Arm"),
        pytest.param(with_host(unread(), machine=UNREADABLE, os=UNREADABLE), "error", id="unknown platform"),
        pytest.param(unread(release="9.9.9"), "undecided", id="no row"),
        pytest.param(unread(release="1.4.0", cuda="10.1"), "undecided", id="a row without targets"),
        pytest.param(unread(release=UNREADABLE), "undecided", id="unknown release"),
        pytest.param(unread(cuda=UNREADABLE), "undecided", id="unknown CUDA"),
        pytest.param(unread(kind="binary"), "undecided", id="a program with a framework's name"),
        pytest.param(machine(user(targets="sm_90", backend=UNREADABLE)), "undecided", id="unknown backend"),
        pytest.param(unread(backend=known("cpu")), "silent", id="a CPU build"),
        pytest.param(unread(code=NOTHING), "silent", id="it has no GPU code"),
        pytest.param(unread("jax"), "error", id="JAX with a row"),
        pytest.param(unread("jax", release="9.9.9"), "silent", id="JAX compiles as it runs"),
    ],
)
def test_gpu_code_from_the_tables(snapshot, expected):
    assert status("gpu-arch", snapshot) == expected


@pytest.mark.parametrize(
    ("name", "targets", "severity"),
    [
        ("fused-ops", ["sm_80 sm_90"], "error"),
        ("fused-ops", ["sm_80 sm_90", "sm_100a"], "error"),
        ("fused-ops", ["sm_90", "sm_90a"], "error"),
        ("fused-ops", ["sm_90a", "sm_100 compute_120"], "warning"),
        ("torchao", ["sm_80 sm_90"], "note"),
    ],
    ids=str,
)
def test_an_extension_without_code_for_the_gpu(name, targets, severity):
    code = groups(*((group, 1) for group in targets))
    result = result_of(machine(user(), extension(name, code=code), gpus=["Tesla T4"]))
    (found,) = result.findings
    assert (found.id, found.severity) == ("gpu-arch", severity)
    assert found.message.endswith("so they won't run on Tesla T4 (7.5).") == (severity != "error")
    assert ("7.5" in result.needs.capabilities) == (severity != "error")


def test_only_an_extension_has_another_way_for_other_gpus():
    assert status("gpu-arch", machine(user("app", code=groups(("sm_90", 1), ("sm_100", 1))))) == "error"


FORCE, DISABLE = "CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT"


@pytest.mark.parametrize(
    ("variables", "program", "expected"),
    [
        pytest.param({FORCE: "1"}, user(targets="sm_80"), "error", id="forced, without PTX"),
        pytest.param({FORCE: "0"}, user(targets="sm_80"), "silent", id="not forced"),
        pytest.param({FORCE: "1"}, user(targets="sm_80 compute_80"), "silent", id="forced, with PTX"),
        pytest.param({FORCE: "1"}, user(targets="sm_80 compute_90"), "error", id="forced, with PTX for a later GPU"),
        pytest.param({DISABLE: "1"}, user("app", targets="compute_75"), "error", id="disabled, with only PTX"),
        pytest.param({DISABLE: "1"}, extension(targets="compute_75"), "error", id="an extension"),
        pytest.param({DISABLE: "1"}, user(targets="sm_80 compute_80"), "silent", id="disabled, with machine code"),
        pytest.param({}, user(targets="compute_75"), "silent", id="no variable"),
        pytest.param({FORCE: "1"}, user("libcufft.so.12", targets="sm_80"), "silent", id="NVIDIA's library"),
        pytest.param({FORCE: "1"}, user(code=UNREADABLE), "silent", id="unknown code"),
    ],
)
def test_jit_variable(variables, program, expected):
    assert status("jit-variable", machine(program, variables=variables)) == expected


@pytest.mark.parametrize(
    ("variable", "kind", "targets"), [(FORCE, "PTX", "sm_80"), (DISABLE, "machine code", "compute_75")]
)
def test_the_variable_is_named_and_unset(variable, kind, targets):
    found = finding_of("jit-variable", machine(user("app", targets=targets), variables={variable: "1"}))
    assert (found.cause, found.evidence) == ("gpu-arch", (f"GPU code: {targets}",))
    assert found.message == f"{variable}=1 allows only {kind}, and app 1.0 has none for A100 (8.0)."
    assert found.fix == Fix(text=f"Unset {variable}. That lasts for this shell.", commands=(f"unset {variable}",))


def test_a_variable_is_not_blamed_where_there_is_no_code_at_all():
    found = finding_of("gpu-arch", machine(user(targets="sm_90"), variables={FORCE: "1"}))
    assert found.folded == ()


def test_a_variable_that_rules_out_one_of_two_gpus():
    snapshot = machine(user(targets="sm_80 compute_80"), variables={DISABLE: "1"}, gpus=["A100", "9.0"])
    assert status("jit-variable", snapshot) == "warning"


def cuda_13(**fields):
    return user("cupy", **{"cuda": "13.0", "targets": ""} | fields)


@pytest.mark.parametrize(
    ("consumers", "gpus", "expected"),
    [
        pytest.param([cuda_13()], ["7.2"], "error", id="below its oldest"),
        pytest.param([cuda_13()], ["7.5"], "silent", id="its oldest"),
        pytest.param([cuda_13(cuda="12.9")], VOLTA, "silent", id="the CUDA before"),
        pytest.param([cuda_13()], ["7.0", "8.0"], "warning", id="it can run on another"),
        pytest.param([cuda_13(initialises=known(True))], VOLTA, "silent", id="it was seen to work"),
        pytest.param([cuda_13(initialises=known(False))], VOLTA, "error", id="it was seen to fail"),
        pytest.param([cuda_13(cuda="11.2")], ["3.0"], "warning", id="an unconfirmed row"),
        pytest.param([cuda_13(cuda="13.9")], VOLTA, "undecided", id="no row"),
        pytest.param([cuda_13(cuda="13.9", targets="sm_70")], VOLTA, "silent", id="no row, and its code is known"),
        pytest.param([cuda_13(targets="sm_70")], VOLTA, "error", id="its own code does not help"),
        pytest.param([cuda_13(cuda=UNREADABLE)], VOLTA, "undecided", id="unknown CUDA"),
        pytest.param([cuda_13(backend=UNREADABLE)], VOLTA, "undecided", id="unknown backend"),
        pytest.param([cuda_13(kind="wheels")], VOLTA, "error", id="wheels alone"),
        pytest.param([user(), cuda_13(kind="toolkit")], VOLTA, "note", id="an unused toolkit"),
    ],
)
def test_cuda_drops_gpu(consumers, gpus, expected):
    assert status("cuda-drops-gpu", machine(*consumers, gpus=gpus)) == expected


@pytest.mark.parametrize(("gpu", "text"), [("7.0", "Use CUDA 12.9 or earlier."), ("1.3", "Use an earlier CUDA.")])
def test_the_last_cuda_for_a_dropped_gpu_is_named(gpu, text):
    found = finding_of("cuda-drops-gpu", machine(user("CUDA", kind="toolkit", cuda="13.0.88"), gpus=[gpu]))
    assert (
        found.message
        == f"CUDA 1.0 uses CUDA 13.0, which no longer supports {gpu} ({gpu}): it needs compute capability 7.5 or later."
    )
    assert (found.cause, found.fix) == ("gpu-arch", Fix(text=text))


@pytest.mark.parametrize(
    ("cuda", "gpu", "others", "build", "expected"),
    [
        pytest.param("12.6", "10.0", [], False, "warning", id="the next generation"),
        pytest.param("12.6", "10.0", [], True, "error", id="with --build"),
        pytest.param("12.6", "10.0", [user()], False, "note", id="an unused toolkit"),
        pytest.param("12.6", "9.0", [], True, "silent", id="its newest generation"),
        pytest.param("12.8", "12.1", [], True, "silent", id="a later GPU of its newest generation"),
        pytest.param("13.9", "10.0", [], True, "undecided", id="no row"),
        pytest.param(UNREADABLE, "10.0", [], True, "undecided", id="unknown CUDA"),
        pytest.param(hearsay(Version("12.6")), "10.0", [], True, "warning", id="hearsay"),
    ],
)
def test_toolkit_predates_gpu(cuda, gpu, others, build, expected):
    snapshot = machine(*others, user("CUDA", kind="toolkit", cuda=cuda), gpus=[gpu])
    assert status("toolkit-predates-gpu", snapshot, build=build) == expected


@pytest.mark.parametrize(("gpu", "text"), [("12.0", "Use CUDA 12.8 or later."), ("19.0", "Use a newer CUDA.")])
def test_the_first_cuda_for_a_new_gpu_is_named(gpu, text):
    found = finding_of("toolkit-predates-gpu", machine(user("CUDA", kind="toolkit", cuda="12.4.131"), gpus=[gpu]))
    assert found.message == f"CUDA 1.0 can't compile for {gpu} ({gpu}): the newest architecture that it knows is sm_90."
    assert (found.cause, found.fix) == ("gpu-arch", Fix(text=text))


def with_cudnn(number, gpus=VOLTA, name="app", **fields):
    cudnn = library("/lib/libcudnn.so", "cudnn", number, 12)
    return machine(user(name, load("cudnn", cudnn), **fields), libraries=(cudnn,), gpus=gpus)


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(with_cudnn("9.10.2"), "silent", id="the last for Volta"),
        pytest.param(with_cudnn("9.17.1", name="torch"), "error", id="a later one"),
        pytest.param(with_cudnn("9.17.1", ["7.5"]), "silent", id="its oldest GPU"),
        pytest.param(with_cudnn("9.17.1", ["7.0", "7.5"]), "warning", id="it can run on another"),
        pytest.param(with_cudnn("9.20.0"), "warning", id="an unconfirmed row"),
        pytest.param(with_cudnn("8.8.1"), "silent", id="a row that names no GPU"),
        pytest.param(with_cudnn("9.99.0"), "undecided", id="no row"),
        pytest.param(with_cudnn(UNREADABLE), "undecided", id="unknown cuDNN"),
        pytest.param(with_cudnn("9.17.1", cuda=UNREADABLE), "undecided", id="unknown CUDA"),
        pytest.param(machine(user(), gpus=VOLTA), "silent", id="no cuDNN"),
    ],
)
def test_cudnn_drops_gpu(snapshot, expected):
    assert status("cudnn-drops-gpu", snapshot) == expected


def test_a_cudnn_that_has_dropped_the_gpu():
    found = finding_of("cudnn-drops-gpu", with_cudnn("9.17.1"))
    assert (
        found.message == "app 1.0 loads cuDNN 9.17.1, which no longer supports Tesla V100 (7.0): "
        "it needs compute capability 7.5 or later."
    )
    assert (found.cause, found.fix) == ("gpu-arch", Fix(text="Install an earlier cuDNN of the same major."))


def test_without_a_gpu_nothing_about_one_is_undecided():
    snapshot = with_cudnn(UNREADABLE, cuda=UNREADABLE, code=UNREADABLE, name="torch")
    consumers = (*snapshot.consumers, user("CUDA", kind="toolkit", cuda=UNREADABLE))
    undecided = {one.id for one in result_of(snapshot._replace(consumers=consumers, gpus=NOTHING)).undecided}
    assert not undecided & {"gpu-arch", "cuda-drops-gpu", "toolkit-predates-gpu", "cudnn-drops-gpu"}


def with_ptx(ptx="8.7", driver="535.104.05", gpus=("A100",), name="app", **fields):
    return machine(user(name, ptx=version(ptx), **{"targets": "compute_75"} | fields), driver=driver, gpus=gpus)


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(with_ptx(driver="560.35.03"), "error", id="the driver of the CUDA before"),
        pytest.param(with_ptx(driver="570.86.10"), "silent", id="the driver of its CUDA"),
        pytest.param(with_ptx(name="torch"), "error", id="a framework"),
        pytest.param(with_ptx(kind="extension"), "error", id="an extension"),
        pytest.param(with_ptx("8.5", "555.42.02"), "silent", id="the first CUDA of that PTX"),
        pytest.param(with_ptx(targets="sm_80 compute_75"), "silent", id="machine code fits"),
        pytest.param(with_ptx(targets="sm_75 compute_75", gpus=["7.5", "8.0"]), "warning", id="it can run on another"),
        pytest.param(with_ptx("7.6", "470.256.02", cuda="11.6"), "warning", id="an unconfirmed row"),
        pytest.param(with_ptx(UNREADABLE), "warning", id="only its CUDA is known"),
        pytest.param(with_ptx("11.0"), "undecided", id="no row for the PTX"),
        pytest.param(with_ptx(driver="700.1"), "undecided", id="no row for the driver"),
        pytest.param(with_ptx(driver=UNREADABLE), "silent", id="unknown driver"),
        pytest.param(with_driver(with_ptx(driver=UNREADABLE), ceiling=version("12.2")), "error", id="only its ceiling"),
        pytest.param(with_ptx(code=UNREADABLE), "silent", id="unknown code"),
    ],
)
def test_ptx_too_new(snapshot, expected):
    assert status("ptx-too-new", snapshot) == expected


def test_ptx_that_the_driver_can_not_compile():
    found = finding_of("ptx-too-new", with_ptx())
    assert found.cause == "ptx-too-new"
    assert found.message == "app 1.0 has only PTX for A100 (8.0), from CUDA 12.8; the driver compiles up to 12.2."
    assert found.evidence[0] == "its PTX needs CUDA: 12.8 (PTX 8.7)"


def test_ptx_for_a_later_gpu_is_no_matter_of_the_driver():
    (found,) = result_of(with_ptx(targets="compute_90")).findings
    assert (found.id, found.folded) == ("gpu-arch", ())


@pytest.mark.parametrize(("targets", "expected"), [("sm_80 compute_80", "warning"), ("sm_87 compute_80", "silent")])
def test_a_tegra_may_be_left_with_ptx(targets, expected):
    snapshot = machine(user("app", cuda="12.8", targets=targets), driver="560.35.03", gpus=["8.7"])
    assert status("ptx-too-new", snapshot) == expected
