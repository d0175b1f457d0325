"""`diagnose` and `report`, called by real interpreters whose packages are small stand-ins."""

import sys

import pytest

import gpucompat
from tests.support import caller, native, packages, trees
from tests.support.caller import called, errors
from tests.support.command import run

pytestmark = pytest.mark.linux
# What a process can observe of itself.
STATE = """
        def state():
            import gc, random, signal, threading, warnings
            with open("/proc/self/maps") as maps:
                mapped = [line for line in maps if "libcuda" in line or "libnvidia" in line]
            with open(f"/proc/self/task/{os.getpid()}/children") as children:
                processes = children.read()
            return (
                [signal.getsignal(number) for number in signal.valid_signals()], gc.get_threshold(), gc.isenabled(),
                dict(os.environ), list(sys.path), list(sys.meta_path), random.getstate(), list(warnings.filters),
                os.listdir("/proc/self/task"), os.listdir("/proc/self/fd"), os.readlink("/proc/self/cwd"), mapped,
                processes, getattr(sys, "last_value", None), sys.excepthook,
                {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names,
            )
"""


def importable_torch(site, release="2.14.1+cu130"):
    trees.torch(site, release)
    source = "from .version import __version__\nimport ctypes\nctypes.CDLL(__path__[0] + '/lib/libtorch_cuda.so')\n"
    trees.write(site / "torch/__init__.py", source)
    version = site / "torch/version.py"
    version.write_text(f"from typing import Optional\n{version.read_text()}")


@pytest.fixture
def site(tmp_path):
    site = caller.environment(tmp_path / "env")
    importable_torch(site)
    return site


def test_importing_the_package_imports_nothing_else():
    code = "import sys; before = set(sys.modules); import gpucompat; print(*set(sys.modules) - before)"
    assert run("-c", code, command=[sys.executable]).out == "gpucompat\n"


def test_a_failed_import_is_judged_in_this_interpreter_and_nothing_changes(site, tmp_path, stand_in):
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    other = caller.environment(tmp_path / "other").parents[2]
    code = """
        try:
            import torch
        except OSError:
            before = state()
            result = gpucompat.diagnose()
            assert state() == before
        show(result)
    """
    variables = {"PATH": f"{other}/bin", "VIRTUAL_ENV": other, "CONDA_PREFIX": other, "LD_LIBRARY_PATH": stand_in}
    found = called(STATE + code, site, **variables)
    first = found["findings"][0]
    assert (first["cause"], found["bugs"]) == ("cuda-mixed", [])
    assert found["summary"]["driver"]
    assert "ncclCommResume" in first["quote"]
    assert first["fix"]["text"].endswith("Then start Python again.")
    assert str(site.parents[2] / "bin/python") in first["fix"]["commands"][0]


def test_what_was_loaded_outranks_what_would_be(site, tmp_path):
    old = native.library(tmp_path / "old/libnccl.so.2", "void ncclAllReduce(void) {}")
    found = called(f"import ctypes; ctypes.CDLL('{old}'); show(gpucompat.diagnose())", site)
    assert found["verdict"] == "environment"
    assert str(old.parent) in found["text"]


def test_the_loader_keeps_its_first_path_and_cuda_takes_todays_variables(site, tmp_path, stand_in):
    old = native.library(tmp_path / "old/libnccl.so.2", "void ncclAllReduce(void) {}")
    code = f"""
        os.environ.update(LD_LIBRARY_PATH="{old.parent}", CUDA_VISIBLE_DEVICES="")
        result = gpucompat.diagnose()
        show(result, variables=result.snapshot.host.variables.get())
    """
    found = called(code, site, LD_LIBRARY_PATH=stand_in)
    assert (found["variables"]["LD_LIBRARY_PATH"], found["variables"]["CUDA_VISIBLE_DEVICES"]) == (str(stand_in), "")
    assert "does nothing for this process" in found["remarks"][-1]


def test_a_folder_put_on_the_path_hides_a_package_unless_that_was_imported_before(site, tmp_path):
    importable_torch(tmp_path / "vendored", "2.13.0+cu130")
    inserting = f"sys.path.insert(0, '{tmp_path}/vendored')"
    found = called(f"{inserting}; show(gpucompat.diagnose())", site)
    [hiding] = [one for one in found["findings"] if one["id"] == "package-shadowed"]
    assert (found["summary"]["torch"], "sys.path" in hiding["message"]) == ("2.13.0+cu130", True)
    found = called(f"import torch; {inserting}; show(gpucompat.diagnose())", site)
    assert found["summary"]["torch"] == "2.14.1+cu130"
    assert not {"package-shadowed", "restart-needed"} & {one["id"] for one in found["findings"]}


def test_an_upgrade_after_the_import_calls_for_a_restart(site, tmp_path):
    importable_torch(tmp_path / "new", "2.15.0+cu130")
    code = f"""
        import shutil, torch
        os.chdir("{site}")
        # This is how pip does it.
        os.rename("torch", "~orch")
        shutil.rmtree("~orch"), shutil.rmtree("torch-2.14.1.dist-info")
        for name in ("torch", "torch-2.15.0.dist-info"):
            shutil.copytree("{tmp_path}/new/" + name, name)
        show(gpucompat.diagnose(ImportError("_C.so: undefined symbol: _ZN3c106stable1gEv")))
    """
    first = called(code, site)["findings"][0]
    assert (first["id"], first["severity"]) == ("restart-needed", "error")
    assert "2.14.1+cu130 is loaded, and 2.15.0+cu130 is installed" in first["message"]


def test_a_package_that_had_no_part_in_the_error_is_not_blamed(site):
    packages.package(site, "cuda-sorter", packages.module(site, "cuda_sorter", "libcudart.so.12"))
    code = "import torch; show(gpucompat.diagnose(ValueError('bad shape')), bare=gpucompat.diagnose().to_dict())"
    found = called(code, site)
    assert (errors(found), errors(found["bare"])) == (["application"], ["library-missing"])


def test_a_half_broken_process_gets_its_answer(site, tmp_path):
    for name in ("json", "pickle", "typing", "subprocess", "textwrap", "html", "select", "msvcrt", "packaging"):
        trees.write(tmp_path / f"own/{name}.py", "print('a file of the user was run')\nmine = True")
    code = f"""
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        sys.path.insert(0, "{tmp_path}/own")
        os.mkdir("{tmp_path}/gone"), os.chdir("{tmp_path}/gone"), os.rmdir("{tmp_path}/gone")
        sys.executable, sys.modules["odd"], finders = "", object(), list(sys.meta_path)
        kept = os.dup(1), os.dup(2)
        os.closerange(0, 3)
        result = gpucompat.diagnose(ValueError("\\0\\1\\2\\ud800" * 99))
        str(result), result._repr_html_()
        os.dup2(kept[0], 1), os.dup2(kept[1], 2)
        assert sys.meta_path == finders and not {{"json", "pickle", "html"}} & set(sys.modules)
        del sys.path[0]
        show(result)
    """
    found = called(code, site)
    assert found["bugs"] == []
    assert (errors(found), found["summary"]["torch"]) == (["application"], "2.14.1+cu130")


def test_it_works_in_threads_of_a_loop_in_a_daemonic_worker():
    code = """
        import asyncio, multiprocessing
        async def both():
            other = asyncio.get_running_loop().run_in_executor(None, gpucompat.diagnose, b"CUDA out of memory.")
            return gpucompat.diagnose("CUDA error 700"), await other
        def work():
            return asyncio.run(both())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            first, second = pool.apply(work)
        show(first, second=second.to_dict())
    """
    found = called(code)
    assert (errors(found), errors(found["second"])) == (["application"], ["out-of-memory"])
    assert found["bugs"] == found["second"]["bugs"] == []


def test_a_report_is_redacted_and_can_be_replayed(site, tmp_path):
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    code = "import json; print(json.dumps(gpucompat.report(KeyError('porridge in /home/goldilocks/x'))))"
    report = called(code, site, DB_PASS="porridge", USER="goldilocks")
    again = gpucompat.explain(report)
    assert "cuda-mixed" in [finding.cause for finding in again.findings]
    assert "KeyError" in report
    assert [word for word in ("porridge", "goldilocks") if word in report + str(again.snapshot)] == []


def test_without_a_helper_the_error_alone_is_read(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert gpucompat.diagnose(RuntimeError("CUDA out of memory.")).findings[0].cause == "out-of-memory"
    result = gpucompat.diagnose("")
    assert (result.verdict, result.bugs, "embedded or frozen" in result.undecided[0].reason) == ("unknown", (), True)
    assert "Not checked" in gpucompat.report("")


def test_a_helper_that_fails_is_a_bug_in_the_result(tmp_path, monkeypatch):
    python = trees.write(tmp_path / "python", "#!/bin/sh\necho no luck >&2; exit 3", executable=True)
    monkeypatch.setattr(sys, "executable", str(python))
    result = gpucompat.diagnose("")
    assert (result.verdict, "status 3: no luck" in result.bugs[0]) == ("unknown", True)
    assert "Undecided" in str(result)
    assert "no luck" in result._repr_html_()
    assert "Not checked" in gpucompat.report("")


@pytest.mark.parametrize("error", [3, ValueError, ["a log"], b"\x7fELF\2\1\1"])
def test_a_bad_argument_is_refused(error):
    with pytest.raises(gpucompat.InputError):
        gpucompat.diagnose(error)
