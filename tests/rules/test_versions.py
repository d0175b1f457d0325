"""Which version stands for a name such as cuda or cudnn. A requirement that nothing meets shows it."""

import pytest
from pytest import param

from gpucompat.model.consumer import Copy, Load, Python
from tests.support.drivers import UNREADABLE, doubt, hearsay, machine_with, outcome
from tests.support.snapshots import NOTHING, compiler, consumer, known, library, result_of, toolkit, version


def version_of(name, snapshot):
    """The version as text; else "absent" or "unknown"."""
    result = result_of(snapshot, require=(f"{name}>=9999",))
    if any(item.id == "requirement" for item in result.undecided):
        return "unknown"
    (found,) = [found for found in result.findings if found.id == "requirement"]
    return found.evidence[0].removeprefix(f"{name}: ").partition(" (")[0]


LIBRARIES = {
    "cudart 12.4": ("cudart", "12.4.127"),
    "cudart 11.8": ("cudart", "11.8.89"),
    "cudart ?": ("cudart", UNREADABLE),
    "nvrtc 12.6": ("nvrtc", "12.6.85"),
    "cudnn 9.1": ("cudnn", "9.1.0"),
    "cudnn 9.8": ("cudnn", "9.8.0"),
    "cudnn ?": ("cudnn", UNREADABLE),
    "graph 9.5": ("cudnn_graph", "9.5.1"),
    "ops 8.9": ("cudnn_ops_infer", "8.9.7"),
    "nvJitLink 12.4": ("nvJitLink", "12.4.127"),
}


def load(path, use="required"):
    name = LIBRARIES[path][0]
    return Load(soname=f"lib{name}.so", name=name, copies=(Copy(path=path, via="ld.so.cache"),), use=use)


def program(*loads, name="app", kind="binary", **fields):
    loads = tuple(load(one) if isinstance(one, str) else one for one in loads)
    return consumer(name, kind=kind, **{"loads": known(loads)} | fields)


def running(*consumers, **changes):
    libraries = tuple(library(path, name, number, 12) for path, (name, number) in LIBRARIES.items())
    return machine_with(*consumers, libraries=libraries, **changes)


NVCC_13 = known((toolkit("13.0.88"),))


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(running(program(), toolkits=NVCC_13), "12.8", id="what the program was built for"),
        param(running(program("nvrtc 12.6", "cudart 12.4")), "12.4", id="the runtime that it loads"),
        param(running(program("nvrtc 12.6")), "12.6", id="NVRTC, for want of a runtime"),
        param(running(program("cudart 11.8")), "12.8", id="not a runtime of another major"),
        param(running(program("cudart ?")), "12.8", id="not a runtime of unknown version"),
        param(running(program("cudart 11.8", cuda=UNREADABLE)), "11.8", id="any runtime, if the build is unknown"),
        param(running(program(cuda=UNREADABLE), toolkits=NVCC_13), "unknown", id="neither is known"),
        param(running(program(name="wheels", kind="wheels", cuda="12.1"), program()), "12.8", id="programs first"),
        param(running(program(kind="wheels", cuda="12.1"), toolkits=NVCC_13), "12.1", id="then wheels"),
        param(running(toolkits=NVCC_13, installed={"cudart": "cudart 12.4"}), "13.0", id="then the toolkit"),
        param(running(installed={"cudart": "cudart 12.4"}), "12.4", id="then an installed runtime"),
        param(running(program(kind="extension")), "absent", id="not an extension"),
    ],
)
def test_cuda(snapshot, expected):
    assert version_of("cuda", snapshot) == expected


def test_cuda_from_hearsay_stays_hearsay():
    assert outcome("requirement", running(program(cuda=hearsay("12.8.1"))), require=("cuda>=13",)) == "warning"


INSTALLED = {"cudnn": "cudnn 9.8"}
NOT_FOUND = Load(soname="libcudnn.so", name="cudnn")


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(running(program("cudart 12.4", "cudnn 9.1"), installed=INSTALLED), "9.1.0", id="the loaded copy"),
        param(running(program("cudnn 9.1", "graph 9.5")), "9.5.1", id="the core of cuDNN 9"),
        param(running(program("cudnn 9.1", "ops 8.9")), "8.9.7", id="the core of cuDNN 8"),
        param(running(program(load("cudnn 9.8", "unused"), "cudnn 9.1")), "9.1.0", id="a copy in use comes first"),
        param(running(program(load("cudnn 9.8", "unused"))), "9.8.0", id="an unused copy, if it is the only one"),
        param(running(program(NOT_FOUND), installed=INSTALLED), "9.8.0", id="the installed copy"),
        param(running(program(loads=UNREADABLE), installed=INSTALLED), "9.8.0", id="installed, and loads unknown"),
        param(running(program(), program(name="other", loads=UNREADABLE)), "unknown", id="loads unknown"),
        param(running(program()), "absent", id="not loaded"),
        param(running(), "absent", id="no program"),
    ],
)
def test_cudnn(snapshot, expected):
    assert version_of("cudnn", snapshot) == expected


def test_unknown_loads_are_given_as_the_reason():
    assert "what the programs load" in doubt("requirement", running(program(loads=UNREADABLE)), require=("cudnn>=9",))


def test_a_library_is_named_in_lower_case():
    assert version_of("nvjitlink", running(program("nvJitLink 12.4"))) == "12.4.127"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("cudnn 9.8", "cudnn 9.8", "silent"),
        ("cudnn 9.8", "cudnn 9.1", "error"),
        ("cudnn 9.8", "cudnn ?", "undecided"),
        ("cudnn ?", "cudnn 9.1", "error"),
    ],
)
def test_every_program_must_meet_a_requirement(first, second, expected):
    snapshot = running(program(first), program(second, name="other"))
    assert outcome("requirement", snapshot, require=("cudnn>=9.5",)) == expected


def test_nvidias_versions_compare_at_the_precision_written():
    assert outcome("requirement", running(program("cudnn 9.1", "graph 9.5")), require=("cudnn<=9.5",)) == "silent"


@pytest.mark.parametrize("wanted", ["numpy<=1.26", "python<=3.11"])
def test_python_and_its_packages_compare_as_pip_does(wanted):
    assert outcome("requirement", running(packages={"numpy": "1.26.4"}), require=(wanted,)) == "error"


def test_a_gate_asks_for_the_driver_that_it_lacks():
    policy = {"require": ("driver>=535",), "gate": True}
    assert "give --driver" in doubt("requirement", machine_with(driver=NOTHING), **policy)
    assert outcome("requirement", machine_with(driver=NOTHING), driver="535", **policy) == "silent"


GCC, CLANG = compiler("gcc", "12.2.0"), compiler("clang", "17.0.6", "CXX")


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        param("driver", {}, "580.95.05", id="the driver"),
        param("nvcc", {"toolkits": NVCC_13}, "13.0.88", id="nvcc"),
        param("nvcc", {"toolkits": known((toolkit()._replace(nvcc=NOTHING),))}, "absent", id="a toolkit without nvcc"),
        param("nvcc", {"toolkits": known((toolkit(found_by=("folder",)),))}, "absent", id="no active toolkit"),
        param("gcc", {"compilers": known((CLANG, GCC))}, "12.2.0", id="nvcc's compiler"),
        param("clang", {"compilers": known((CLANG, GCC))}, "absent", id="not the build's, if nvcc has one"),
        param("clang", {"compilers": known((CLANG, compiler(chosen_by="CC")))}, "17.0.6", id="else the first chosen"),
        param("msvc", {"compilers": known((compiler("msvc", "19.39"),))}, "19.39", id="MSVC"),
        param("gcc", {"compilers": known((compiler(chosen_by=""),))}, "absent", id="one that is only installed"),
        param(
            "gcc",
            {"compilers": known((GCC._replace(family=UNREADABLE, version=UNREADABLE),))},
            "unknown",
            id="one that did not answer",
        ),
        param("gpus", {"gpus": ["A100", "A100"]}, "2", id="two GPUs"),
        param("gpus", {"cards": NOTHING}, "absent", id="no GPU"),
        param("gpus", {"cards": UNREADABLE}, "unknown", id="GPUs unknown"),
    ],
)
def test_parts_of_the_machine(name, changes, expected):
    assert version_of(name, machine_with(**changes)) == expected


def python(**fields):
    return known(Python(**{"version": version("3.11.7"), "packages": known({"numpy": "1.26.4"})} | fields))


@pytest.mark.parametrize(
    ("name", "environment", "expected"),
    [
        param("python", python(), "3.11.7", id="Python"),
        param("python", python(version=UNREADABLE), "unknown", id="Python of unknown version"),
        param("numpy", python(conda_packages={"numpy": "2.0.0"}), "1.26.4", id="pip's list comes first"),
        param("scipy", python(conda_packages={"scipy": "1.13.0"}), "1.13.0", id="conda's list"),
        param("scipy", python(), "absent", id="not in a complete list"),
        param("scipy", python(complete=False), "unknown", id="not in a partial list"),
        param("scipy", python(packages=UNREADABLE), "unknown", id="no list"),
        param("numpy", NOTHING, "absent", id="no Python"),
        param("numpy", UNREADABLE, "unknown", id="Python unknown"),
    ],
)
def test_packages(name, environment, expected):
    assert version_of(name, machine_with(python=environment)) == expected


def test_a_partial_list_is_given_as_the_reason():
    assert "partial" in doubt("requirement", machine_with(python=python(complete=False)), require=("scipy>=1",))


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        param("cupy", "framework", "13.6.0", id="a framework by its name"),
        param("cupy-cuda12x", "framework", "13.6.0", id="a framework by its distribution"),
        param("cupy", "binary", "13.6.0", id="a binary"),
        param("cupy", "extension", "absent", id="an extension is looked up in the list of packages"),
        param("numpy", "framework", "absent", id="another name"),
    ],
)
def test_programs(name, kind, expected):
    assert version_of(name, machine_with(consumer("cupy", "13.6.0", kind=kind, package="cupy-cuda12x"))) == expected
