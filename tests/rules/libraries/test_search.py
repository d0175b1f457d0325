"""Libraries that are missing, damaged, too old, or hidden by a wrong copy."""

import pytest

from gpucompat.model.consumer import Copy
from gpucompat.model.result import Fix
from tests.support.snapshots import (
    NOTHING,
    UNREADABLE,
    finding_of,
    folded_rules,
    gap,
    headlines,
    known,
    library,
    load,
    machine,
    on_path,
    result_of,
    status,
    toolkit,
    user,
    wheel,
    without_driver,
)

OWN = library("/env/lib/libnvJitLink.so", "nvJitLink", "12.8.93", 12)
OLD = library("/old/libnvJitLink.so", "nvJitLink", "12.1.105", 12)
RUNTIME_WHEEL = wheel("nvidia-cuda-runtime-cu12", "12.8.90", 12)
NEARBY = library("/opt/cuda/libcudart.so", "cudart", "12.8.90", 12)
OF_CUDA_11 = library("/opt/cuda-11/libcudart.so", "cudart", "11.8.89", 11)


def shadowed(name="torch", libraries=(OLD, OWN), use="required", **fields):
    """An old nvJitLink on the path lacks a symbol that the hidden one has."""
    defaults = {"gaps": (gap(OLD.path, cured_by=(OWN.path,)),)}
    program = user(name, load("nvJitLink", on_path(OLD), OWN, use=use), **defaults | fields)
    return machine(program, libraries=libraries, variables={"LD_LIBRARY_PATH": "/old"})


def test_a_copy_that_lacks_a_symbol_hides_one_that_has_it():
    (found,) = result_of(shadowed()).findings
    assert (found.id, found.cause, found.severity) == ("library-shadowed", "library-shadowed", "error")
    assert found.message == (
        "torch 2.9.1+cu128 loads /old/libnvJitLink.so (nvJitLink 12.1.105) because of the LD_LIBRARY_PATH entry /old, "
        "in place of nvJitLink 12.8.93 in /env/lib. It lacks create, which libuser.so needs."
    )
    assert found.evidence == ("libnvJitLink.so: /old/libnvJitLink.so hides /env/lib/libnvJitLink.so",)
    assert folded_rules(found) == ["library-too-old"]


def test_copies_of_unknown_version_are_named_by_their_paths():
    assert finding_of("library-shadowed", shadowed(libraries=())).message.startswith(
        "torch 2.9.1+cu128 loads /old/libnvJitLink.so because of the LD_LIBRARY_PATH entry /old, "
        "in place of /env/lib/libnvJitLink.so."
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"name": "app"}, "error", id="a program"),
        pytest.param({"kind": "extension"}, "error", id="an extension"),
        pytest.param({"backend": known("cpu")}, "error", id="a CPU build"),
        pytest.param({"use": "unused"}, "error", id="a preload that lacks a symbol"),
        pytest.param({"modelled": False}, "warning", id="newer than the tables"),
        pytest.param({"gaps": ()}, "silent", id="the old copy has all that is needed"),
        pytest.param({"gaps": (gap(OLD.path),)}, "silent", id="the hidden copy lacks it too"),
        pytest.param({"gaps": (gap("/other.so", cured_by=(OWN.path,)),)}, "silent", id="another file lacks it"),
        pytest.param({"loads": UNREADABLE}, "undecided", id="unknown loads"),
        pytest.param({"loads": NOTHING}, "silent", id="it is linked statically"),
        pytest.param({"loads": UNREADABLE, "backend": known("cpu")}, "silent", id="unknown loads of a CPU build"),
    ],
)
def test_library_shadowed(fields, expected):
    assert status("library-shadowed", shadowed(**fields)) == expected


def test_two_programs_that_load_one_wrong_copy_are_one_finding():
    snapshot = shadowed()
    both = snapshot._replace(consumers=(*snapshot.consumers, *shadowed("app").consumers))
    assert headlines(both) == [("library-shadowed", "error")]


def test_the_evidence_names_the_winner_and_the_first_hidden_copy_of_six_loads():
    copies = on_path(OLD), OWN, Copy(path="/usr/lib/libnvJitLink.so")
    loads = tuple(load("nvJitLink", *copies, soname=f"lib{number}.so") for number in range(7))
    evidence = finding_of("library-shadowed", shadowed(loads=known(loads))).evidence
    assert evidence == tuple(f"lib{number}.so: {OLD.path} hides {OWN.path}" for number in range(6))


def too_old(**fields):
    return machine(user("torch", load("nvJitLink", OLD), **{"gaps": (gap(OLD.path),)} | fields), libraries=(OLD,))


def test_a_library_lacks_a_symbol_and_hides_nothing():
    (found,) = result_of(too_old()).findings
    assert (found.id, found.cause, found.severity) == ("library-too-old", "package-mismatch", "error")
    assert found.message == "libuser.so needs create, which nvJitLink 12.1.105 in /old lacks."
    assert found.evidence == ("/old/libnvJitLink.so: no package owns it",)


def test_the_owner_of_an_old_library_is_named():
    snapshot = too_old()._replace(libraries=(OLD._replace(owner=wheel("nvidia-nvjitlink-cu12", "12.1.105", 12)),))
    assert finding_of("library-too-old", snapshot).evidence == (f"{OLD.path}: nvidia-nvjitlink-cu12 12.1.105",)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"kind": "binary"}, "error", id="a program"),
        pytest.param({"kind": "extension"}, "error", id="an extension"),
        pytest.param({"modelled": False}, "warning", id="newer than the tables"),
        pytest.param({"gaps": (gap(OLD.path, "libnvJitLink.so.12", kind="version"),)}, "error", id="a symbol version"),
        pytest.param({"gaps": (gap(OLD.path, "GLIBC_2.34", kind="version"),)}, "silent", id="a version of glibc"),
        pytest.param({"gaps": (gap(OLD.path, kind="string-abi"),)}, "silent", id="the other string ABI"),
        pytest.param({"gaps": (gap("/usr/lib/libz.so"),)}, "silent", id="not NVIDIA's library"),
        pytest.param({"loads": UNREADABLE}, "undecided", id="unknown loads"),
        pytest.param({"loads": NOTHING}, "silent", id="it is linked statically"),
    ],
)
def test_library_too_old(fields, expected):
    assert status("library-too-old", too_old(**fields)) == expected


def damaged(name="torch", copies=(OLD,), use="required", damage="it is cut off", **fields):
    return user(name, load("nvJitLink", *copies, damage=damage, use=use), **fields)


def test_a_damaged_library():
    (found,) = result_of(machine(damaged(), libraries=(OLD,))).findings
    assert (found.id, found.cause, found.severity) == ("library-damaged", "library-missing", "error")
    assert found.message == "torch 2.9.1+cu128 loads /old/libnvJitLink.so through ld.so.cache, and it is cut off."
    assert found.evidence == ("/old/libnvJitLink.so: it is cut off",)
    assert found.fix == Fix(text="Reinstall it, or delete it.")


@pytest.mark.parametrize(
    ("consumers", "expected"),
    [
        pytest.param([damaged(damage="")], "silent", id="whole"),
        pytest.param([damaged(use="unused")], "silent", id="nothing binds to it"),
        pytest.param([damaged(use="optional")], "error", id="optional"),
        pytest.param([damaged(copies=())], "silent", id="no copy at all"),
        pytest.param([damaged(backend=known("cpu"))], "error", id="a CPU build"),
        pytest.param([damaged("app")], "error", id="a program"),
        pytest.param([damaged("ops", kind="extension")], "error", id="an extension"),
        pytest.param([damaged("CUDA", kind="toolkit")], "error", id="a toolkit alone"),
        pytest.param([damaged("wheels", kind="wheels")], "error", id="wheels alone"),
        pytest.param([user(), damaged("CUDA", kind="toolkit")], "note", id="a toolkit beside a framework"),
        pytest.param([user("app"), damaged("CUDA", kind="toolkit")], "note", id="a toolkit beside a program"),
        pytest.param([user(), damaged("wheels", kind="wheels")], "note", id="wheels beside a framework"),
        pytest.param(
            [user("wheels", kind="wheels"), damaged("CUDA", kind="toolkit")], "note", id="a toolkit beside wheels"
        ),
        pytest.param(
            [user(backend=known("cpu")), damaged("CUDA", kind="toolkit")], "error", id="a toolkit beside a CPU build"
        ),
        pytest.param([damaged(loads=UNREADABLE)], "silent", id="unknown loads"),
    ],
)
def test_library_damaged(consumers, expected):
    assert status("library-damaged", machine(*consumers, libraries=(OLD,))) == expected


def test_six_damaged_files_are_evidence_enough():
    loads = [load("", Copy(path=f"/lib{number}.so"), damage="it is empty") for number in range(7)]
    assert len(finding_of("library-damaged", machine(user("app", *loads))).evidence) == 6


def test_a_toolkit_matters_where_things_are_built():
    snapshot = machine(user(), damaged("CUDA", kind="toolkit"), libraries=(OLD,))
    assert status("library-damaged", snapshot, build=True) == "error"


def missing(name="torch", use="required", elsewhere=(), **fields):
    program = user(name, load("cudart", use=use, elsewhere=tuple(one.path for one in elsewhere)), **fields)
    return machine(program, libraries=tuple(elsewhere))


def test_a_missing_library():
    (found,) = result_of(missing("app")).findings
    assert (found.id, found.cause, found.severity) == ("library-missing", "library-missing", "error")
    assert found.message == "app 1.0 needs libcudart.so, which is not found."
    assert found.evidence == ("libcudart.so: needed by app",)
    assert found.fix == Fix(text="Install it.")


@pytest.mark.parametrize(
    ("count", "names"),
    [
        (2, "liba.so and libb.so"),
        (4, "liba.so, libb.so, libc.so and libd.so"),
        (5, "liba.so, libb.so, libc.so and 2 more"),
        (9, "liba.so, libb.so, libc.so and 6 more"),
    ],
)
def test_many_missing_libraries_are_listed_briefly(count, names):
    loads = [load("", soname=f"lib{letter}.so", needed_by="/bin/app") for letter in "abcdefghi"[:count]]
    found = finding_of("library-missing", machine(user("app", *loads)))
    assert found.message == f"app 1.0 needs {names}, which are not found."
    assert found.evidence == tuple(f"{one.soname}: needed by /bin/app" for one in loads[:8])
    assert found.fix.text == "Install them."


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({}, "error", id="required"),
        pytest.param({"use": "optional"}, "silent", id="optional"),
        pytest.param({"use": "unused"}, "silent", id="unused"),
        pytest.param({"modelled": False}, "warning", id="newer than the tables"),
        pytest.param({"elsewhere": [NEARBY]}, "error", id="a copy off the path"),
        pytest.param({"name": "ops", "kind": "extension"}, "error", id="an extension"),
        pytest.param({"name": "ops", "kind": "extension", "elsewhere": [NEARBY]}, "warning", id="it may load the copy"),
        pytest.param({"name": "torchao", "kind": "extension"}, "warning", id="it works without its kernels"),
        pytest.param({"name": "torchao"}, "error", id="a program of the same name"),
        pytest.param({"backend": known("cpu")}, "error", id="a CPU build"),
        pytest.param({"cuda": UNREADABLE}, "error", id="unknown CUDA"),
        pytest.param({"loads": UNREADABLE}, "undecided", id="unknown loads"),
        pytest.param({"loads": NOTHING}, "silent", id="it is linked statically"),
        pytest.param({"loads": UNREADABLE, "backend": known("cpu")}, "silent", id="unknown loads of a CPU build"),
    ],
)
def test_library_missing(fields, expected):
    assert status("library-missing", missing(**fields)) == expected


@pytest.mark.parametrize("name", ["tensorflow", "onnxruntime"])
def test_a_silent_fall_back_to_the_cpu_is_an_error_only_where_a_gpu_is_expected(name):
    found = finding_of("library-missing", missing(name))
    assert found.severity == "error"
    assert found.message.endswith("is not found. It will run on the CPU.")
    assert status("library-missing", without_driver(missing(name))) == "warning"


def test_a_library_is_missing_on_a_machine_without_python():
    assert status("library-missing", missing("app")._replace(python=NOTHING)) == "error"


def test_torch_fails_on_a_missing_library_even_without_a_gpu():
    found = finding_of("library-missing", without_driver(missing()))
    assert found.severity == "error"
    assert "CPU" not in found.message


@pytest.mark.parametrize(
    ("elsewhere", "cuda", "folder"),
    [
        pytest.param([OF_CUDA_11, NEARBY], "12.8", "/opt/cuda", id="of its own major"),
        pytest.param([OF_CUDA_11._replace(cuda_major=UNREADABLE)], "12.8", "/opt/cuda-11", id="of unknown major"),
        pytest.param([OF_CUDA_11, NEARBY], UNREADABLE, "/opt/cuda-11", id="any, for a program of unknown CUDA"),
    ],
)
def test_a_fitting_copy_off_the_path_is_pointed_out(elsewhere, cuda, folder):
    found = finding_of("library-missing", missing("app", elsewhere=elsewhere, cuda=cuda))
    assert found.message.endswith(f"not found. A fitting copy lies off the search path, in {folder}.")


def test_a_copy_of_another_major_off_the_path_is_no_help():
    assert finding_of("library-missing", missing("app", elsewhere=[OF_CUDA_11])).message.endswith("is not found.")


@pytest.mark.parametrize(
    ("snapshot", "nvcc", "ending"),
    [
        pytest.param(missing(), "13.0.88", "It is built for CUDA 12, and the toolkit here is 13.0.", id="other major"),
        pytest.param(missing(), "12.4.131", "is not found.", id="same major"),
        pytest.param(missing(), UNREADABLE, "is not found.", id="unknown toolkit"),
        pytest.param(missing(cuda=UNREADABLE), "13.0.88", "is not found.", id="unknown CUDA"),
        pytest.param(machine(user("app", load("", soname="libz.so"))), "13.0.88", "is not found.", id="not NVIDIA's"),
    ],
)
def test_a_toolkit_of_another_major_explains_a_missing_library(snapshot, nvcc, ending):
    snapshot = snapshot._replace(toolkits=known((toolkit(nvcc),)))
    assert finding_of("library-missing", snapshot).message.endswith(ending)


def test_a_wheel_lists_a_file_that_is_gone():
    snapshot = machine(user("wheels", load("cudart", lost_from=RUNTIME_WHEEL), kind="wheels"))
    assert finding_of("library-missing", snapshot).message == (
        "nvidia-cuda-runtime-cu12 12.8.90 lists libcudart.so, which is not on disk."
    )


def test_the_copy_that_stands_in_for_a_lost_file_does_not_fit():
    program = user("torch", load("cudart", NEARBY, lost_from=RUNTIME_WHEEL), gaps=(gap(NEARBY.path),))
    assert finding_of("library-missing", machine(program, libraries=(NEARBY,))).message == (
        "nvidia-cuda-runtime-cu12 12.8.90 lists libcudart.so, which is not on disk. "
        "/opt/cuda/libcudart.so is loaded in its place, and does not fit."
    )


ON_REQUEST = Copy(path=NEARBY.path, via="a preload that the program must ask for")


def test_onnxruntime_must_be_told_to_load_the_wheels():
    (found,) = result_of(machine(user("onnxruntime", load("cudart", ON_REQUEST)), libraries=(NEARBY,))).findings
    assert (found.id, found.cause, found.severity) == ("preload-needed", "library-missing", "note")
    assert found.message == "onnxruntime 1.26.0 does not look in NVIDIA's wheels by itself."
    assert found.fix.text.startswith("Call onnxruntime.preload_dlls()")


@pytest.mark.parametrize(
    "need",
    [
        pytest.param(load("cudart", ON_REQUEST, use="optional"), id="optional"),
        pytest.param(load("cudart", NEARBY, ON_REQUEST), id="found without it"),
        pytest.param(load("cudart"), id="not found at all"),
    ],
)
def test_no_preload_is_needed(need):
    findings = result_of(machine(user("onnxruntime", need), libraries=(NEARBY,))).findings
    assert "preload-needed" not in [rule for one in findings for rule in (one.id, *folded_rules(one))]
