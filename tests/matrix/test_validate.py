import contextlib

import pytest

from gpucompat.matrix import documents, validate
from gpucompat.matrix.gpu_names import model_named
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.store import Store
from gpucompat.model.errors import InputError
from gpucompat.rules.catalogue import RULES
from tests.support import trees
from tests.support.command import refused, run

TORCH, JAX, ONNX = "packages/torch", "packages/jax", "packages/onnxruntime"
CITE = 'source = "a test"\ngrade = "package"\nchecked = 2026-12-25\n'


def step(**fields):
    return {"steps": [{"action": "preload", **fields}]}


def test_the_shipped_tables_are_valid():
    assert validate.problems(Store(update=False), RULES) == []


@pytest.mark.parametrize(
    ("file", "table", "change", "words"),
    [
        (TORCH, "build", {"source": ""}, "needs a source"),
        (JAX, "fault", {"message": " "}, "needs a message"),
        (TORCH, "build", {"grade": "rumour"}, "grade: 'rumour' is not one of"),
        (TORCH, "build", {"cuda": "14.9"}, "cuda table has no 14.9"),
        (TORCH, "build", {"cdua": "12"}, "did you mean cuda"),
        (TORCH, "build", {"targets": ["8.6"]}, "not a target"),
        (TORCH, "build", {"series": "0.1"}, "within its series"),
        (TORCH, "build", {"python": ">=three"}, "python: 'python>=three' does not compare"),
        (TORCH, "build", {"install": "torch 2"}, "install: 'torch 2' is not a requirement"),
        (TORCH, "build", {"companions": {"torchvision": "==new"}}, "companions:"),
        (TORCH, "build", {"package": "jax"}, "belongs in packages/jax.toml"),
        (TORCH, "loading", {"os": "beos"}, "os: 'beos' is not one of"),
        (TORCH, "loading", step(action="fetch"), "action: 'fetch' is not one of"),
        (TORCH, "loading", step(when="sometimes"), "'sometimes' is neither"),
        (TORCH, "loading", step(when="rescue"), "a rescue needs a next step"),
        (TORCH, "loading", step(libraries=["cublass"]), "no library cublass"),
        (TORCH, "loading", step(folders=["nvidia/{foldr}/lib"]), "{foldr} in 'nvidia/{foldr}/lib' stands for nothing"),
        (TORCH, "loading", step(folders=["nvidia/{folder/lib"]), "a brace without its partner"),
        (TORCH, "loading", step(files=["{prefix}/x.so"]), "{prefix}"),
        (TORCH, "package", {"kernels": "many"}, "kernels: 'many' is not one of"),
        (TORCH, "package", {"reader": "os"}, "reader: 'os' is not one of"),
        (TORCH, "package", {"toolkit_search": ["HOME"]}, "'HOME' is not one of"),
        (TORCH, "package", {"aliases": ["tf"]}, "tf is also a name of"),
        (TORCH, "package", {"marker": ""}, "needs a marker"),
        (TORCH, "package", {"extensions": {"cuda_libraries": ["x"]}}, "not in extensions.libraries"),
        (TORCH, "package", {"cudnn": {"compard": True}}, "did you mean compared"),
        (ONNX, "package", {"distributions": [{"name": "ort-{gpu}"}]}, "{gpu}"),
        (JAX, "package", {"plugins": {"names": ["jax-{cuda}"], "match": "jaxlib"}}, "{cuda}"),
        (JAX, "fault", {"affects": ["cuda>=banana"]}, "affects: 'cuda>=banana' does not compare"),
        (JAX, "fault", {"affects": ["cuda>=12.4rc1"]}, "must compare with plain numbers"),
        (JAX, "fault", {"affects": []}, "needs `affects`"),
        (JAX, "fault", {"symptom": "none"}, "no symptom none"),
        ("loading", "loading", {"package": "cudn"}, "no package or library cudn"),
        ("loading", "loading", {"package": "torch", "os": "linux", "first": "2.11"}, "overlaps"),
        ("compilers", "compiler", {"gcc_max": 3}, "below"),
        ("components", "components", {"versions": {"cublass": "13.1"}}, "no library cublass"),
        ("driver", "compat", {"branches": [123]}, "branch table has no 123"),
        ("gpus", "gpu", {"name": "A100"}, "twice"),
        ("gpus", "gpu", {"kind": "gaming"}, "kind: 'gaming' is not one of"),
        ("libraries", "library", {"family": "none"}, "no family none"),
        ("status", "status", {"symptom": "none"}, "no symptom none"),
        ("status", "status", {"api": "opengl"}, "api: 'opengl' is not one of"),
        ("symptoms", "symptom", {"says": ["Upper Case"]}, "lower case"),
        ("symptoms", "symptom", {"cause": "gremlins"}, "no cause gremlins"),
        ("symptoms", "symptom", {"refuted_by": "driver-too-young"}, "no rule driver-too-young"),
        ("symptoms", "symptom", {"about": "weather"}, "about: 'weather' is not one of"),
        ("symptoms", "symptom", {"about": "", "message": "It lacks {about}."}, "{about}"),
    ],
)
def test_a_wrong_row_is_named(file, table, change, words):
    files = documents.all_shipped()
    files[file][table][-1].update(change)
    assert words in validate.problems(Store(files=files), RULES)[0]


@pytest.mark.parametrize(
    ("file", "table", "change"),
    [
        (JAX, "fault", {"affects": ["jax>=0.5rc1", "cuda=12.x"]}),
        (TORCH, "loading", step(when="jax", folders=["{MY_ROOT}/lib/{soname}"])),
    ],
)
def test_a_right_row_passes(file, table, change):
    files = documents.all_shipped()
    files[file][table][-1].update(change)
    assert validate.problems(Store(files=files), RULES) == []


def test_a_sites_fault_that_can_not_be_compared_is_refused_by_its_files_name(tmp_path):
    row = f'[[fault]]\nid = "x"\naffects = ["cuda>=banana"]\nmessage = "m"\nfix = "f"\n{CITE}'
    path = trees.write(tmp_path / "ours.toml", row)
    assert f"{path}: fault row 1: affects: 'cuda>=banana'" in refused("doctor", "--matrices", tmp_path)


@pytest.mark.parametrize(
    ("text", "words"), [("", "it is empty"), ('format = "2"', "a whole number without quotes"), ("format = 2", None)]
)
def test_a_sites_file_is_read_or_refused_by_its_cause(tmp_path, text, words):
    trees.write(tmp_path / "ours.toml", text)
    with pytest.raises(InputError, match=words) if words else contextlib.nullcontext():
        Store([str(tmp_path)], update=False)


def sites_loading(step):
    return f'[[loading]]\npackage = "torch"\nfirst = "3.0"\nlast = "3.9"\nsteps = [{{ {step} }}]\n{CITE}'


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ('action = "preload", libraries = ["cudart"], folders = ["nvidia/cu{major/lib"]', "without its partner"),
        ('action = "preload", libraries = ["cudart"], folders = ["nvidia/{}/lib"]', "stands for nothing"),
        ('action = "open", files = ["lib/{folder}.so"]', "{folder} in 'lib/{folder}.so' stands for nothing"),
        ('action = "dlopen", libraries = ["cudn"]', "there is no library cudn"),
    ],
)
def test_a_sites_step_that_can_not_be_played_is_refused_by_its_files_name(tmp_path, step, words):
    path = trees.write(tmp_path / "ours.toml", sites_loading(step))
    message = refused("doctor", "--matrices", tmp_path)
    assert f"{path}: loading row 1: " in message and words in message


def test_a_sites_step_may_name_any_variable_and_a_library_of_another_site(tmp_path):
    step = 'action = "preload", libraries = ["cuLab"], folders = ["{lab_home}/cu{major}"]'
    trees.write(tmp_path / "a/ours.toml", sites_loading(step))
    trees.write(tmp_path / "b/ours.toml", f'[[library]]\nname = "cuLab"\nlabel = "cuLab"\n{CITE}')
    store = Store([str(tmp_path / "a"), str(tmp_path / "b")], update=False)
    assert store.rows("loading")[0].steps[0].libraries == ("cuLab",)


def sites_gpu(folder, name):
    row = f'[[gpu]]\nname = "{name}"\ncapability = "8.6"\narchitecture = "Ampere"\nkind = "data-centre"\n{CITE}'
    trees.write(folder / "ours.toml", row.encode())
    return Matrices(Store([str(folder)], update=False))


@pytest.mark.parametrize("name", ["", " "])
def test_a_sites_row_without_a_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="gpu row 1: its name is empty"):
        sites_gpu(tmp_path, name)


@pytest.mark.parametrize("name", ["?", "NVIDIA", "\u5b9e\u9a8c\u5361"])
def test_a_sites_gpu_without_a_model_in_its_name_stands_for_no_other(tmp_path, name):
    matrices = sites_gpu(tmp_path, name)
    assert model_named(name, matrices).name == name
    assert model_named("NVIDIA Z900", matrices) is None


def test_a_sites_row_with_an_odd_state_still_opens_and_validate_names_its_file(tmp_path):
    row = f'[[gpu]]\nname = "Lab 1"\ncapability = "8.6"\narchitecture = "Ampere"\nkind = "lab"\n{CITE}'
    path = trees.write(tmp_path / "ours.toml", row)
    assert "Lab 1" in run("doctor", "--gpu", "Lab 1", "--matrices", tmp_path).out
    done = run("matrix", "validate", "--matrices", tmp_path)
    assert done.status == 1 and done.out.startswith(f"{path}: gpu row 1: kind: 'lab' is not one of")


@pytest.mark.parametrize(("name", "words"), [("cudnn", "stands for something else"), ("My_Net", "written my-net")])
def test_a_descriptors_name(tmp_path, name, words):
    trees.write(tmp_path / "x.toml", f'[[package]]\nname = "{name}"\nrole = "program"\n{CITE}')
    assert words in validate.problems(Store([str(tmp_path)], update=False))[0]
