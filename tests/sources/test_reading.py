"""How a paste is read: its parts, its failures by their shape, and what a person's sentences can and can't do."""

import gzip
import json

import pytest
from pytest import param

import gpucompat
from gpucompat.formats.log import parts
from tests.support import trees
from tests.support.command import judge, refused, run

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
OLD_DRIVER = "PyTorch version: 2.9.1+cu130\n| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2 |"
HEALTHY = OLD_DRIVER.replace("cu130", "cu126")


def traceback(exception, file="/src/train.py", source="step(batch)"):
    return f'Traceback (most recent call last):\n  File "{file}", line 9, in main\n    {source}\n{exception}\n'


def answer(text):
    result = gpucompat.explain(text)
    return result.verdict, result.findings[0].cause if result.findings else None


def advice(text):
    return gpucompat.explain(text).findings[0].fix.text


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("I ran it twice, and my card stays idle.", "prose"),
        ("(env) kim@box:~$ python train.py", "command"),
        ('    raise RuntimeError("CUDA out of memory")', "code"),
        ("- [ ] I use Docker", "code"),
        ('  File "train.py", line 9, in main', "traceback"),
        ("KeyError: 'label'", "traceback"),
        ("a.cu(3): error: expected a type", "build"),
        ("-- Found CUDAToolkit: /usr/include", "build"),
        ("[   12.345678] NVRM: loading the module", "kernel-log"),
        ("INFO starting 4 workers", "log"),
        ("| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05 |", "nvidia-smi"),
        ("torch==2.9.1", "package-list"),
        ("GCC version: 12.3.0", "dump"),
        ("Segmentation fault", "output"),
        ("loading weights", "plain"),
    ],
)
def test_parts(line, part):
    assert parts.cut(line)[0].part == part


def test_a_fact_says_which_part_it_is_from():
    evidence = " ".join(gpucompat.explain(OLD_DRIVER).findings[0].evidence)
    assert 'nvidia-smi, "| nvidia-smi 535' in evidence
    assert 'a dump or form, "pytorch version' in evidence


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        param(traceback("KeyError: 'label'"), ("not-environment", "application"), id="an ordinary exception"),
        param("CMake Error at a.txt:9 (message):\n  Could NOT find Zlib.", ("not-environment", "application")),
        param(traceback("RuntimeError: the GPU is sulking"), ("unknown", "application"), id="it names the GPU"),
        param(
            traceback("KeyError: 3", "/x/site-packages/a/cuda/b.py"), ("unknown", "application"), id="its frame does"
        ),
        param(traceback("RuntimeError: worker failed"), ("unknown", "application"), id="it gives no reason"),
        param(traceback("ImportError: cannot import name 'a' from 'b'"), ("unknown", "package-mismatch")),
        param(traceback("ModuleNotFoundError: No module named 'yaml'"), ("not-environment", "application")),
        param(traceback("ModuleNotFoundError: No module named 'ops._C'"), ("environment", "library-missing")),
        param("Killed", ("environment", "system-limit"), id="SIGKILL"),
        param("make: *** [Makefile:3: a.o] Error 2", ("unknown", "application"), id="an exit status"),
        param("AlienError: the GPU lacks support for bf16, which is unsupported", ("environment", "gpu-feature")),
        param("frob: error: could not allocate 3 GB on the GPU", ("not-environment", "out-of-memory")),
    ],
)
def test_a_failure_that_no_table_has(text, expected):
    assert answer(text) == expected


@pytest.mark.parametrize(
    "line",
    [
        "exit code 0",
        "mean error: 0.031",
        "last error: none",
        "-- Performing Test HAVE_AVX - Failed",
        "Clang version: Could not collect",
        "12 passed, 0 failed in 3s",
        "gcc -Werror -c a.c",
        "    except RuntimeError:",
        "WARNING retrying after TimeoutError: the server is slow",
        "    ECC Errors\n        Volatile : 0\n    Reset Required : No",
    ],
)
def test_what_only_looks_like_a_failure(line):
    assert answer(f"{HEALTHY}\n{line}") == ("ok", None)


CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
HANDLED = "\nDuring handling of the above exception, another exception occurred:\n\n"
SURVIVED = "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old\n"


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        param(traceback(NO_KERNEL) + CAUSED + traceback("ValueError: no model"), NO_KERNEL, id="the root of a chain"),
        param(traceback("KeyError: 1") + CAUSED + traceback("TypeError: a"), "KeyError: 1", id="an ordinary root"),
        param(traceback("KeyError: 1") + HANDLED + traceback(NO_MEMORY), NO_MEMORY, id="a handled exception"),
        param(traceback("KeyError: 1") + HANDLED + traceback("KeyError: 2"), "KeyError: 2", id="an ordinary one"),
        param(traceback("KeyError: 1", source=f'fail("{NO_MEMORY}")'), "KeyError: 1", id="source in a traceback"),
        param(SURVIVED + traceback("KeyError: 1"), "KeyError: 1", id="a warning that it survived"),
        param(SURVIVED + traceback("TypeError: 'NoneType' object is no list"), SURVIVED, id="or that it did not"),
        param(SURVIVED, SURVIVED, id="a warning alone"),
        param(
            f"[rank0]: RuntimeError: Connection closed by peer\n[rank1]: {NO_MEMORY}\nChildFailedError:",
            NO_MEMORY,
            id="the rank that failed first",
        ),
        param(f"I saw '{NO_MEMORY}' last year.\n{traceback(NO_KERNEL)}", NO_KERNEL, id="output before a sentence"),
        param(f"I had {NO_MEMORY}, and that is solved now.\nSegmentation fault", "Segmentation fault"),
        param(f"{NO_MEMORY}\nThat is solved now. But then:\n{NO_KERNEL}", NO_KERNEL, id="solved above"),
        param(f"I have already fixed this one:\n{NO_MEMORY}\nNow I get:\n{NO_KERNEL}", NO_KERNEL, id="solved below"),
        param(f"{NO_MEMORY}\nI hope that this is solved soon. Also:\n{NO_KERNEL}", NO_MEMORY, id="not solved"),
    ],
)
def test_which_line_is_the_failure(text, quoted):
    assert gpucompat.explain(text).findings[0].quote == quoted.strip()


def test_a_warning_does_not_explain_a_crash():
    assert answer(f"{SURVIVED}Segmentation fault") == ("unknown", "driver-too-old")


UNKNOWN = "RuntimeError: CUDA error: unknown error"
NO_DEVICE = "RuntimeError: No CUDA GPUs are available"
NO_LIBCUDA = "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Our account was suspended.\n{UNKNOWN}", ("unknown", "hardware")),
        (f"It began after I let it hibernate.\n{UNKNOWN}", ("unknown", "driver-state")),
        (f"[   81.641775] PM: suspend exit\n{UNKNOWN}", ("environment", "driver-state")),
        (f"I use Docker.\n{NO_DEVICE}", ("unknown", "gpu-not-visible")),
        (f"$ docker run --rm app\n{NO_DEVICE}", ("environment", "gpu-not-visible")),
        (f"I use Docker.\n{NO_LIBCUDA}", ("environment", "gpu-not-visible")),
        (f"There is no Docker here.\n{NO_LIBCUDA}", ("environment", "driver-missing")),
        (f"Docker: no\n{NO_LIBCUDA}", ("environment", "driver-missing")),
        ("I think that my NVIDIA driver is outdated.", ("unknown", "driver-too-old")),
        (f'I get "{NO_KERNEL}" each time.', ("environment", "gpu-arch")),
        (f"{HEALTHY}\nI never get CUDA out of memory.", ("ok", None)),
        (f"{HEALTHY}\nMy training crashes each night.", ("unknown", "application")),
        (f"{OLD_DRIVER}\nMy training crashes each night.", ("environment", "driver-too-old")),
    ],
)
def test_prose_orders_and_never_convicts(text, expected):
    assert answer(text) == expected


def test_a_harmless_line_is_called_so():
    result = gpucompat.explain("I get this error:\n\nldconfig: /usr/lib/wsl/lib/libcuda.so.1 is not a symbolic link")
    assert (result.verdict, "harmless" in result.remarks[0]) == ("ok", True)


@pytest.mark.parametrize("failure", [NO_KERNEL.partition(": ")[2], "KeyError: 'label'"])
def test_noise_in_the_same_line_hides_no_failure(failure):
    assert answer(f"{failure} W py_utils.cc:38] TF-TRT Warning: Could not find TensorRT") == answer(failure)


@pytest.mark.parametrize(
    ("gpu", "cause"), [("GTX 1080", "gpu-feature"), ("RTX 2080", "cpu-only-build"), ("unnamed", "gpu-feature")]
)
def test_facts_choose_the_reading(gpu, cause):
    line = "ValueError: Requested float16 compute type, but the target device or backend do not support efficient float16 computation."  # noqa: E501
    assert answer(f"GPU: {gpu}\n{line}") == ("environment", cause)


@pytest.mark.parametrize(
    ("text", "said", "unsaid"),
    [
        ("libcudnn_ops.so.9: cannot open shared object file", "nvidia-cudnn-cu12==9.*", "part of CUDA"),
        ("libcublas.so.12: cannot open shared object file", "part of CUDA 12", "cu13"),
        ("libcudart.so.13: cannot open shared object file", "nvidia-cuda-runtime,", "cu12"),
        ("libGL.so.1: cannot open shared object file", "LD_LIBRARY_PATH", "pip"),
        ("nvcc fatal : Unsupported gpu architecture 'compute_89'", "CUDA 11.8 or later", "the last"),
        ("nvcc fatal : Unsupported gpu architecture 'compute_35'", "CUDA 11.8 is the last", "or later"),
        ("Python 3.12.3\na.c:1:10: fatal error: Python.h: No such file or directory", "python3.12-dev", "{"),
        ("a.c:1:10: fatal error: Python.h: No such file or directory", "python3-dev", "{"),
        ("ImportError: /e/site-packages/quux/_C.so: undefined symbol: _ZN2at4_ops5zeros4callEv", "is quux.", "{"),
    ],
)
def test_advice_names_what_the_text_and_the_tables_give(text, said, unsaid):
    assert (said in advice(text), unsaid in advice(text)) == (True, False), advice(text)


def test_a_library_is_known_by_its_name_in_any_language():
    assert answer("a: libcuda.so.1: impossibile aprire il file oggetto condiviso") == ("environment", "driver-missing")


def test_the_installed_distribution_is_the_one_to_remove():
    commands = gpucompat.explain("cupy-cuda13x==13.6.0\nDriver Version: 535.104.05").findings[0].fix.commands
    assert "uninstall -y cupy-cuda13x" in commands[0]


@pytest.mark.parametrize(("audio", "findings"), [("2.11.1", 0), ("2.9.1", 1)])
def test_a_companion_that_the_table_admits(audio, findings):
    assert len(gpucompat.explain(f"torch==2.12.1\ntorchaudio=={audio}").findings) == findings


def notebook(source, *outputs):
    cell = {"cell_type": "code", "source": source.splitlines(keepends=True), "outputs": list(outputs)}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)


@pytest.mark.parametrize("size", [10, 1_600_000])
def test_a_notebook_is_read_by_its_outputs(size):
    image = {"output_type": "display_data", "data": {"image/png": "iVBO" * (size // 4)}}
    name, _, reason = NO_KERNEL.partition(": ")
    error = {"output_type": "error", "ename": name, "evalue": reason, "traceback": []}
    printed = {"output_type": "stream", "text": OLD_DRIVER.splitlines(keepends=True)}
    assert answer(notebook("# CUDA out of memory", image, error)) == ("environment", "gpu-arch")
    assert answer(notebook("# CUDA out of memory", image, printed, image)) == ("environment", "driver-too-old")


@pytest.mark.linux
def test_a_packed_log(tmp_path):
    packed = gzip.compress(f"step 1 done\n{NO_KERNEL}".encode())
    assert judge("explain", trees.write(tmp_path / "report.log.gz", packed)).causes() == ["gpu-arch"]
    assert answer(packed) == ("environment", "gpu-arch")
    assert "cut off" in refused("explain", trees.write(tmp_path / "cut.gz", packed[:-12]))


@pytest.mark.linux
@pytest.mark.parametrize("command", [["doctor"], ["doctor", "-v"], ["doctor", "--format", "json"], ["report"]])
def test_our_own_output_keeps_its_finding(site, command):
    trees.torch(site)
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    options = ["--python", site.parents[2], "--driver", "580", "--gpu", "A100"]
    printed = run(*command, *options).out.partition("<details><summary>Snapshot")[0]
    result = gpucompat.explain(f"Hello, I ran it:\n\n{printed}\nThanks!")
    first = result.findings[0]
    # Plain `doctor` names only the cause.
    rule = "cuda-mixed" if command == ["doctor"] else "wheel-overwritten"
    assert (result.verdict, first.id, first.cause) == ("environment", rule, "cuda-mixed")
    assert (len(result.findings), first.fix.commands) == (1, ("gpucompat doctor",))


def test_our_own_undecided_answer_stays_undecided():
    printed = run("explain", "-e", "Curand error 203").out
    assert answer(printed) == ("unknown", "hardware")
