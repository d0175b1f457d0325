"""`diagnose` in real environments, in a real Jupyter kernel, and as docs/python.md shows it."""

import json
import shutil
import subprocess

import pytest

from tests.real import scenes, store
from tests.support.caller import called, documented, errors
from tests.support.command import REPOSITORY, environment

pytestmark = pytest.mark.real

# Each argument after the first is a cell. One kernel runs them, and the notebook is saved.
RUN_CELLS = """
import sys, nbclient, nbformat
book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in sys.argv[2:]])
nbclient.NotebookClient(book, kernel_name="python3", allow_errors=True, timeout=600).execute()
nbformat.write(book, sys.argv[1])
"""


def with_us(prefix):
    """Installers only add to a clone, since nothing that is there needs another release."""
    store.install(prefix, REPOSITORY, "ipykernel", "nbclient")
    return prefix


@pytest.fixture(scope="module")
def healthy():
    folder = store.scratch()
    yield with_us(scenes.changed(folder, "torch-2.14"))
    shutil.rmtree(folder)


@pytest.fixture
def overwritten(healthy, folder):
    prefix = store.clone(healthy, folder / "env")
    store.install(prefix, "--no-deps", "nvidia-nccl-cu12==2.21.5")
    return prefix


def in_a_kernel(prefix, folder, *cells, **variables):
    """The outputs of each cell."""
    path = folder / "executed.ipynb"
    settings = scenes.installer_settings() | environment(HOME=folder, **variables)
    store.run(prefix / "bin/python", "-c", RUN_CELLS, path, *cells, env=settings, cwd=folder)
    return [cell["outputs"] for cell in json.loads(path.read_text())["cells"]]


def shown(outputs):
    [output] = outputs
    return {kind: "".join(lines) for kind, lines in output["data"].items()}


def test_a_failed_import_is_explained_whichever_python_is_first_on_path(overwritten):
    other = store.environment("torch-2.9")
    code = """
        try:
            import torch
        except ImportError as error:
            show(gpucompat.diagnose(error))
    """
    found = called(code, store.site_packages(overwritten), PATH=f"{other}/bin:/usr/bin", VIRTUAL_ENV=other)
    first = found["findings"][0]
    assert (found["verdict"], errors(found), found["bugs"]) == ("environment", ["cuda-mixed"], [])
    assert (first["id"], found["summary"]["torch"][:6]) == ("wheel-overwritten", "2.14.1")
    assert "undefined symbol: nccl" in first["quote"]
    assert all(str(overwritten) in command for command in first["fix"]["commands"])


def test_the_recipes_for_packages(overwritten):
    explaining, collecting = documented("In a package")
    python = overwritten / "bin/python"
    failed = subprocess.run([python, "-c", explaining], capture_output=True, text=True, env=environment(), cwd="/")
    assert failed.returncode == 1
    assert failed.stderr.index("error: cuda-mixed") < failed.stderr.index("Traceback")
    assert "error: cuda-mixed" in store.run(python, "-c", collecting, env=environment(), cwd="/")
    assert "install gpucompat" in store.run(store.environment("empty") / "bin/python", "-I", "-c", collecting)


def test_a_healthy_torch_behaves_the_same_before_and_after(healthy):
    code = """
        import threading, warnings
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import torch

        def work():
            torch.manual_seed(1)
            layer = torch.nn.Linear(64, 64)
            layer(torch.randn(8, 64)).square().sum().backward()
            return layer.weight.grad.tolist()

        def state():
            with open("/proc/self/maps") as maps:
                mapped = {line.split()[-1] for line in maps if ".so" in line and "lib-dynload" not in line}
            ours = {*sys.stdlib_module_names, "gpucompat"}
            modules = {name for name in sys.modules if name.partition(".")[0] not in ours}
            return (
                mapped, modules, torch.get_rng_state().tolist(), torch.cuda.is_initialized(), torch.get_num_threads(),
                dict(os.environ), os.listdir("/proc/self/task"), os.listdir("/proc/self/fd"),
            )

        gradient = work()
        before = state()
        result, report = gpucompat.diagnose(), gpucompat.report()
        assert state() == before
        assert work() == gradient
        show(result, report=report)
    """
    found = called(code, store.site_packages(healthy))
    assert (errors(found), found["bugs"], found["summary"]["torch"][:6]) == ([], [], "2.14.1")
    assert "restart-needed" not in found["report"]


def test_the_notebook_example_and_its_fix(overwritten, folder):
    failure, diagnosis = in_a_kernel(overwritten, folder, *documented("In a notebook"))
    assert failure[-1]["ename"] == "ImportError"
    forms = shown(diagnosis)
    assert "error: cuda-mixed" in forms["text/plain"]
    assert all(words in forms["text/html"] for words in ("cuda-mixed", "undefined symbol", "Then restart the kernel."))

    fix = "get_ipython().run_cell('\\n'.join(gpucompat.diagnose().findings[0].fix.cell));"
    cells = ["import torch", "import gpucompat", fix, "import torch", "gpucompat.diagnose()"]
    *_, again, diagnosis = in_a_kernel(overwritten, folder, *cells)
    # The kernel holds on to the wrong NCCL, though the right one is on disk by now.
    assert again[-1]["ename"] == "ImportError"
    assert "Fix: Restart the kernel" in shown(diagnosis)["text/plain"]

    imported, diagnosis = in_a_kernel(overwritten, folder, *documented("In a notebook"))
    assert [output for output in imported if output["output_type"] == "error"] == []
    assert "cuda-mixed" not in shown(diagnosis)["text/plain"]


def test_a_kernel_is_told_that_only_its_server_can_change_the_search_path(healthy, folder):
    stale = store.library_folder("nvidia-cudnn-cu12==9.1.0.70")
    cells = ["import os; del os.environ['LD_LIBRARY_PATH']", *documented("In a notebook")]
    text = " ".join(shown(in_a_kernel(healthy, folder, *cells, LD_LIBRARY_PATH=stale)[-1])["text/plain"].split())
    assert "Stop the Jupyter server" in text
    assert "LD_LIBRARY_PATH was changed in os.environ after the kernel had started" in text
    assert "this shell" not in text
