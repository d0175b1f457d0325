"""How much a fault weighs follows from who wants the package."""

import pytest

from tests.support.snapshots import (
    NOTHING,
    extension,
    finding_of,
    gap,
    headlines,
    known,
    load,
    machine,
    result_of,
    user,
    with_python,
)


def package(name, *loads, **fields):
    return user(name, *loads, **{"kind": "package"} | fields)


def environment(*consumers, requires=None, requested=(), **options):
    requires = {one.package: () for one in consumers} | (requires or {})
    snapshot = machine(*consumers, packages=dict.fromkeys(requires, "1.0"), **options)
    return with_python(snapshot, requires=requires, requested=requested)


BROKEN = package("quill", load("cublas"))


@pytest.mark.parametrize(
    ("others", "requires", "options", "expected"),
    [
        pytest.param([], {}, {}, "error", id="installed for its own sake"),
        pytest.param([], {"app": ("quill",)}, {}, "error", id="the only way of a pure package to the GPU"),
        pytest.param([package("app")], {"app": ("quill",)}, {}, "warning", id="came with a package that has CUDA"),
        pytest.param([package("app", links=("quill",))], {"app": ("quill",)}, {}, "error", id="linked by that one"),
        pytest.param([package("app")], {"app": ("quill",)}, {"requested": ("quill",)}, "error", id="pip was asked"),
        pytest.param([], {"app": ("quill",), "quill": ("app",)}, {}, "error", id="two that require each other"),
    ],
)
def test_who_wants_it(others, requires, options, expected):
    assert headlines(environment(BROKEN, *others, requires=requires, **options)) == [("library-missing", expected)]


def test_an_optional_use_says_whom_it_hits_and_is_an_error_once_it_is_named():
    snapshot = environment(BROKEN, package("app"), requires={"app": ("quill",)})
    message = finding_of("library-missing", snapshot).message
    assert message.endswith("It came with app. This affects only code that uses quill on the GPU.")
    assert headlines(snapshot, packages=("Quill",)) == [("library-missing", "error")]
    assert headlines(snapshot, packages=("app",)) == [("library-missing", "warning")]


def test_a_helper_for_another_cuda_is_a_note():
    snapshot = environment(package("quill", cuda="13.0"), package("app"), requires={"app": ("quill",)}, driver="575.57")
    assert headlines(snapshot) == [("driver-too-old", "note")]


def test_a_package_that_is_mostly_for_the_cpu():
    snapshot = environment(package("xgboost", cuda="13.0"), driver="575.57")
    assert headlines(snapshot) == [("driver-too-old", "warning")]
    assert headlines(snapshot, packages=("xgboost",)) == [("driver-too-old", "error")]


@pytest.mark.parametrize(("direct", "expected"), [(("torch", "jobs"), "warning"), (("jobs",), "error")])
def test_a_second_framework_that_came_in_from_afar(direct, expected):
    consumers = [package("app"), user("cupy", load("nvrtc"))] + [user("torch")] * ("torch" in direct)
    snapshot = environment(*consumers, requires={"app": direct, "jobs": ("cupy",)})
    assert headlines(snapshot) == [("library-missing", expected)]


@pytest.mark.parametrize(
    ("others", "requires", "expected"),
    [
        ([], {}, "error"),
        ([], {"app": ("onnxruntime",)}, "warning"),
        (["quill"], {"app": ("onnxruntime", "quill")}, "note"),
    ],
)
def test_a_cpu_framework(others, requires, expected):
    snapshot = environment(user("onnxruntime", backend=known("cpu")), *map(package, others), requires=requires)
    assert headlines(snapshot) == [("cpu-only-build", expected)]


def test_a_named_package_that_is_absent_or_has_nothing_to_judge():
    snapshot = environment(package("quill"), requires={"app": ("quill",), "plain": ()})
    assert headlines(snapshot, packages=("absent",)) == [("package-wanted", "error")]
    for name, expected in (("app", []), ("plain", ["package-wanted"])):
        assert [one.id for one in result_of(snapshot, packages=(name,)).undecided if one.asked] == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("quill", "warning"), ("quill-cu12", "error"), ("ctranslate2", "error")]
)
def test_a_package_that_is_required_beside_a_framework(name, expected):
    snapshot = environment(user("torch"), package(name, load("cublas")), requires={"app": ("torch", name)})
    assert headlines(snapshot) == [("library-missing", expected)]


@pytest.mark.parametrize(
    ("library", "requires", "expected"),
    [("cufft", {"app": ("cupy",)}, "warning"), ("nvrtc", {"app": ("cupy",)}, "error"), ("cufft", {}, "error")],
)
def test_a_library_for_one_feature_of_a_framework(library, requires, expected):
    assert headlines(environment(user("cupy", load(library)), requires=requires)) == [("library-missing", expected)]


@pytest.mark.parametrize(("value", "expected"), [("-1", [("gpu-hidden", "warning")]), ("7", [])])
def test_a_variable_that_would_hide_a_named_gpu(value, expected):
    snapshot = machine(user("torch"), variables={"CUDA_VISIBLE_DEVICES": value})
    assert headlines(snapshot, driver="580", gpus=("A100",)) == expected


@pytest.mark.parametrize(("prefix", "expected"), [("/env", "note"), ("/usr", "error")])
def test_the_toolkit_is_beside_the_point_in_an_environment_for_a_package(prefix, expected):
    consumers = (package("quill", cuda=NOTHING, targets=""), user("CUDA toolkit", kind="toolkit", cuda="13.0"))
    snapshot = with_python(environment(*consumers, driver="575.57"), prefix=prefix)
    assert headlines(snapshot) == [("driver-too-old", expected)]


def test_what_the_user_runs_comes_before_what_came_with_it():
    broken = extension("quill", gaps=(gap(),))
    snapshot = environment(user("torch"), user("cupy", load("nvrtc")), broken, requires={"quill": ("torch", "cupy")})
    assert headlines(snapshot) == [("extension-mismatch", "error"), ("library-missing", "error")]
