"""A real Windows Python under wine, with NVIDIA's real DLLs and a stand-in driver."""

import gzip
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from gpucompat.formats import toml
from tests.real import store
from tests.support import native, samples, trees
from tests.support.command import REPOSITORY, judge, without_fixes

pytestmark = pytest.mark.wine
MINGW = "x86_64-w64-mingw32-gcc"
# A later jsonschema brings a Rust extension that needs a DLL which wine 8 lacks.
TEST_PACKAGES = ["backports.zstd", "pytest", "pytest-xdist", "jsonschema==4.17.3", "pefile", "pyelftools"]
PACKAGES = [*toml.parse((REPOSITORY / "pyproject.toml").read_bytes())["project"]["dependencies"], *TEST_PACKAGES]


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def wine(*words, path=(), stdin=b"", **variables):
    environ = {
        "PATH": os.environ["PATH"],
        "HOME": str(store.CACHE),
        "LANG": "C.UTF-8",
        "WINEPREFIX": str(store.CACHE / "wine"),
        "WINEDEBUG": "-all",
    }
    # Wine's own nvcuda.dll would stand between us and the stand-in.
    environ |= {"WINEDLLOVERRIDES": "nvcuda=n;nvml=n;winedbg.exe=d", "WINEPATH": ";".join(map(windows_path, path))}
    environ |= {name: str(value) for name, value in variables.items()}
    command = ["wine", *map(str, words)]
    done = subprocess.run(command, env=environ, input=stdin, capture_output=True, cwd=REPOSITORY, timeout=3000)
    done.stdout, done.stderr = (data.decode("utf-8", "replace") for data in (done.stdout, done.stderr))
    return done


@pytest.fixture(scope="session")
def python():
    assert shutil.which("wine") and shutil.which(MINGW), "install wine, wine64 and gcc-mingw-w64-x86-64"
    store.cached("wine", "prefix", lambda _: wine("wineboot", "--init"))
    prefix = store.conda("windows-python", "python=3.11", "pip", flags=("--platform", "win-64"))

    def build(folder):
        store.uv(
            "pip",
            "install",
            "--python",
            store.PYTHON,
            "--python-version",
            "3.11",
            "--python-platform",
            "windows",
            "--target",
            folder,
            *PACKAGES,
        )

    packages = store.cached("windows-packages", PACKAGES, build)
    trees.write(
        prefix / "Lib/site-packages/gpucompat.pth", f"{windows_path(packages)}\n{windows_path(REPOSITORY / 'compat')}\n"
    )
    return prefix / "python.exe"


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    for name, flags in {"nvcuda.dll": ["-DLIBCUDA"], "nvml.dll": []}.items():
        store.run(MINGW, "-shared", "-w", native.STAND_IN, "-o", folder / name, *flags)
    return folder


def judged(python, *words, **options):
    done = wine(python, "-m", "gpucompat", *words, "--format", "json", **options)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert result["bugs"] == []
    return result


def doctor(python, *words, **options):
    return judged(python, "doctor", *words, **options)


def errors(result):
    return [finding["id"] for finding in result["findings"] if finding["severity"] == "error"]


@pytest.fixture
def wheels(tmp_path):
    """An environment with NVIDIA's wheels for Windows, and no framework."""
    trees.write(tmp_path / "env/pyvenv.cfg", "home = C:\\Python311\r\nversion = 3.11.7\r\n")
    trees.write(tmp_path / "env/Scripts/python.exe", samples.pe(dll=False))
    real = store.wheels("nvidia-cuda-runtime-cu12==12.4.127", "nvidia-curand-cu12==10.3.5.147", platform="windows")
    shutil.copytree(real, tmp_path / "env/Lib/site-packages")
    return ["--python", windows_path(tmp_path / "env")]


def test_the_quick_tests(python, tmp_path):
    done = wine(
        python,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={windows_path(tmp_path / 'inner')}",
        "--tb=short",
        "--numprocesses=auto",
        "--maxprocesses=8",
        "--dist=worksteal",
        "--ignore=tests/real",
    )
    assert done.returncode == 0, "\n".join(done.stdout.splitlines()[-40:])


def test_true_versions_of_real_wheels(python, wheels):
    result = doctor(python, *wheels)
    assert (result["summary"]["cudart"], result["summary"]["curand"], errors(result)) == ("12.4.127", "10.3.5.147", [])
    assert [finding["cause"] for finding in result["findings"]] == ["driver-missing"]


def test_true_versions_of_a_toolkits_dlls(python, wheels, tmp_path):
    (tmp_path / "v12.4/bin").mkdir(parents=True)
    for dll in (tmp_path / "env").rglob("*.dll"):
        shutil.copy(dll, tmp_path / "v12.4/bin")
    trees.write(tmp_path / "v12.4/version.json", '{"cuda": {"version": "12.4.1"}}')
    summary = doctor(python, "--python", windows_path(python), CUDA_PATH=windows_path(tmp_path / "v12.4"))["summary"]
    assert (summary["cudart"], summary["curand"]) == ("12.4", "10.3.5")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"DRIVER": "551.78", "CUDA": 12040}, []),
        ({"DRIVER": "472.50", "CUDA": 11040}, ["driver-too-old"]),
        ({"CUINIT": "hang", "NVMLINIT": "hang"}, ["driver-state"]),
        ({"CUINIT": "crash"}, ["driver-state"]),
    ],
)
def test_stand_in_driver(python, wheels, driver, settings, expected):
    variables, started = {f"STAND_IN_{name}": value for name, value in settings.items()}, time.monotonic()
    result = doctor(python, *wheels, "--timeout", "8", path=[driver], **variables)
    assert (errors(result), result["summary"]["cudart"]) == (expected, "12.4.127")
    assert time.monotonic() - started < 30


def test_a_windows_snapshot_replays_on_linux(python, wheels, driver, tmp_path):
    options = {"path": [driver], "STAND_IN_DRIVER": "472.50", "STAND_IN_CUDA": 11040}
    saved = trees.write(tmp_path / "s.json", wine(python, "-m", "gpucompat", "snapshot", *wheels, **options).stdout)
    assert "WDDM" in saved.read_text()
    replayed, live = judge("doctor", "--from", saved).json, doctor(python, *wheels, **options)
    assert without_fixes(replayed["findings"]) == without_fixes(live["findings"])
    report = wine(
        python, "-m", "gpucompat", "report", *wheels, "--env", "CUDA_HOME=C:\\Users\\Jo Smith\\cuda", **options
    ).stdout
    assert (
        "Smith"
        not in wine(
            python, "-m", "gpucompat", "snapshot", "--from", windows_path(trees.write(tmp_path / "r.md", report))
        ).stdout
    )


def dll(path, source):
    store.run(MINGW, "-shared", trees.write(path.with_suffix(".c"), source), "-o", path)
    return path.parent


def test_missing_shadowed_and_foreign_dlls(python, tmp_path):
    new = dll(tmp_path / "new/cudnn64_9.dll", "int cudnnNew(void) { return 0; }")
    old = dll(tmp_path / "old/CUDNN64_9.DLL", "int cudnnOld(void) { return 0; }")
    # The loader goes on past a real 32-bit DLL, and stops at one that is not valid.
    x86 = next(store.wheels("markupsafe==3.0.2", platform="i686-pc-windows-msvc").glob("*/*.pyd"))
    foreign = trees.write(tmp_path / "x86/cudnn64_9.dll", x86.read_bytes()).parent
    program = tmp_path / "app/app.exe"
    store.run(
        MINGW,
        trees.write(program.with_suffix(".c"), "int cudnnNew(void); int main(void) { return cudnnNew(); }"),
        new / "cudnn64_9.dll",
        "-o",
        program,
    )
    layouts = [
        ([new], []),
        ([], ["library-missing"]),
        ([old, new], ["library-shadowed"]),
        ([foreign], ["library-damaged"]),
        ([foreign, new], []),
    ]
    for path, expected in layouts:
        assert (wine(program, path=path).returncode != 0) == bool(expected), path
        result = doctor(python, "--binary", windows_path(program), path=path)
        assert errors(result) == expected
        assert not expected or "cudnn64_9.dll" in result["findings"][0]["message"].lower()
        if expected == ["library-shadowed"]:
            assert result["findings"][0]["fix"]["commands"][0].startswith("$env:PATH = '")


def test_python_does_not_search_path_for_an_extension(python, tmp_path):
    library = dll(tmp_path / "lib/zlibwapi.dll", "int pack(void) { return 0; }")
    module = tmp_path / "ext/ext.pyd"
    store.run(
        MINGW,
        "-shared",
        trees.write(module.with_suffix(".c"), "int pack(void); int use(void) { return pack(); }"),
        library / "zlibwapi.dll",
        "-o",
        module,
    )
    load = ["-c", f"import ctypes; ctypes.CDLL({windows_path(module)!r})"]
    options = ["--python", windows_path(python), "--binary", windows_path(module)]
    assert wine(python, *load, path=[library]).returncode != 0
    assert errors(doctor(python, *options, path=[library])) == ["library-missing"]
    shutil.copy(library / "zlibwapi.dll", module.parent)
    assert wine(python, *load).returncode == 0
    assert errors(doctor(python, *options)) == []


def test_msvc_is_found_through_vswhere(python, tmp_path):
    studio, toolkit = tmp_path / "VS", trees.toolkit(tmp_path / "cuda", "12.3.107")
    trees.write(
        toolkit / "include/crt/host_config.h", "#if _MSC_VER < 1910 || _MSC_VER >= 1940\n#error -- unsupported\n"
    )
    for toolset in ("14.39.33519", "14.44.35207"):
        trees.write(studio / f"VC/Tools/MSVC/{toolset}/bin/Hostx64/x64/cl.exe", samples.pe(dll=False))
    says = {
        toolkit / "bin/nvcc.exe": "Cuda compilation tools, release 12.3, V12.3.107 NVCC_CCBIN",
        tmp_path / "Microsoft Visual Studio/Installer/vswhere.exe": windows_path(studio),
    }
    for path, text in says.items():
        store.run(
            MINGW,
            trees.write(Path(f"{path}.c"), f"int puts(const char *); int main(void) {{ puts({json.dumps(text)}); }}"),
            "-o",
            path,
        )
    result = doctor(python, "--env", f"PROGRAMFILES(X86)={windows_path(tmp_path)}", path=[toolkit / "bin"])
    assert errors(result) == ["host-compiler"]
    assert "14.39.33519" in result["findings"][0]["fix"]["commands"][0]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("pyproject.toml", '[project]\r\nname = "app"\r\ndependencies = ["torch==2.14.1"]\r\n', 3),
        ("environment.yml", "dependencies:\r\n  - pip\r\n  - pip:\r\n      - torch==2.14.1\r\n", 4),
        ("Dockerfile", "FROM python:3.12\r\nCOPY pins/gpu.txt /app/\r\nRUN pip install -r /app/gpu.txt\r\n", 1),
        # PowerShell 5 writes UTF-16 for `pip freeze > requirements.txt`.
        ("requirements.txt", "-r pins/gpu.txt\r\n".encode("utf-16"), 1),
    ],
    ids=["toml", "yaml", "docker", "utf-16"],
)
def test_a_project(python, tmp_path, name, text, line):
    project = trees.write(tmp_path / "my project" / name, text).parent
    trees.write(project / "pins/gpu.txt", "torch==2.14.1\r\n")
    words = ["check", "--project", windows_path(project), "--gpu", "A100", "--driver"]
    result = judged(python, *words, "535")
    assert (errors(result), result["findings"][0]["location"]["line"]) == (["driver-too-old"], line)
    assert judged(python, *words, "580")["verdict"] == "ok"


def test_an_image_through_a_pipe(python, tmp_path):
    site = trees.venv(tmp_path / "root/opt/venv")
    trees.torch(site)
    trees.nccl_wheel(site, 12, "2.21.5", ["ncclAllReduce"])
    # In text mode, Windows would change the first two bytes and stop at the third.
    layers = [trees.tar({"first": b"\r\n\x1a"}), gzip.compress(trees.layer_of(tmp_path / "root"))]
    image = trees.docker_archive(layers, ["PATH=/opt/venv/bin"])
    result = judged(python, "check", "--image", "-", "--driver", "580", stdin=image)
    assert errors(result) == ["wheel-overwritten"]


DIAGNOSE = """import json, sys, gpucompat
sys.path.append(sys.argv[1])
try:
    raise RuntimeError("CUDA error: CUDA driver version is insufficient for CUDA runtime version")
except RuntimeError as error:
    result, report = gpucompat.diagnose(error), gpucompat.report(error)
print(json.dumps({**result.to_dict(), "shown": [str(result), result._repr_html_(), report]}))
"""


def test_diagnose_in_an_except_block(python, wheels, driver, tmp_path):
    site = windows_path(tmp_path / "env/Lib/site-packages")
    done = wine(python, "-c", DIAGNOSE, site, path=[driver], STAND_IN_DRIVER="472.50", STAND_IN_CUDA=11040)
    assert (done.returncode, done.stderr) == (0, "")
    result = json.loads(done.stdout)
    assert (errors(result), result["summary"]["cudart"], result["bugs"]) == (["driver-too-old"], "12.4.127", [])
    assert all("472.50" in text for text in result["shown"])
