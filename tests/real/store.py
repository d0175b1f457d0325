"""Real packages for the tests, built once in a cache outside the checkout.

Environments share their files: uv hard-links them out of one download cache, and a
broken variant starts as a hard-linked copy of a healthy one.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Not under $HOME: tests that call a real driver drop root, and must still read these files.
CACHE = Path(os.environ.get("GPUCOMPAT_TEST_CACHE", "/var/tmp/gpucompat-tests"))
PYTHON = os.environ.get("GPUCOMPAT_TEST_PYTHON", "/usr/bin/python3")

ENVIRONMENTS = {
    "torch-2.14": ["torch==2.14.1", "torchvision==0.29.1", "nvidia-nvjitlink==13.5.79"],
    "torch-extensions": ["torch==2.14.1", "nvidia-nvjitlink==13.5.79", "torchao==0.18.0", "torchaudio==2.11.1",
                         "numpy"],
    "torch-2.9": ["torch==2.9.1", "torchvision==0.24.1"],
    "torch-2.5": ["torch==2.5.1", "numpy==2.1.3"],
    "jax": ["jax[cuda13]==0.10.2", "nvidia-cusparse==12.9.8.2", "nvidia-nvjitlink==13.5.79",
            "nvidia-cudnn-cu13==9.24.0.43"],
    "jax-12": ["jax[cuda12]==0.10.2", "nvidia-cusparse-cu12==12.5.10.65", "nvidia-cudnn-cu12==9.10.2.21"],
    "tensorflow-2.21": ["tensorflow[and-cuda]==2.21.0", "nvidia-cudnn-cu12==9.10.2.21"],
    "tensorflow": ["tensorflow[and-cuda]==2.20.0", "nvidia-cudnn-cu12==9.10.2.21"],
    "tensorflow-bare": ["tensorflow==2.20.0"],
    "cupy": ["cupy-cuda13x[ctk]==14.2.0", "cuda-toolkit==13.0.3"],
    "cupy-12-bare": ["cupy-cuda12x==14.2.0"],
    "onnxruntime": ["onnxruntime-gpu[cuda,cudnn]==1.32.0", "cuda-toolkit[cublas]==13.0.3",
                    "nvidia-cudnn-cu13==9.24.0.43"],
    "onnxruntime-1.23": ["onnxruntime-gpu[cuda,cudnn]==1.23.2", "nvidia-cudnn-cu12==9.10.2.21"],
    "empty": [],
}  # fmt: skip


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def cached(name, recipe, build):
    """The folder `name`, which `build(folder)` makes again whenever `recipe` changes."""
    import fcntl

    folder, stamp = CACHE / name, CACHE / f"{name}.recipe"
    folder.parent.mkdir(parents=True, exist_ok=True)
    wanted = hashlib.sha256(repr(recipe).encode()).hexdigest()
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.exists() and stamp.exists() and stamp.read_text() == wanted):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            stamp.write_text(wanted)
    return folder


def uv(*arguments):
    environ = {**os.environ, "UV_CACHE_DIR": str(CACHE / "uv"), "UV_LINK_MODE": "hardlink"}
    return run(sys.executable, "-m", "uv", *arguments, env=environ, cwd=CACHE)


def install(environment, *arguments):
    uv("pip", "install", "--python", environment / "bin/python", *arguments)


def environment(name):
    """A healthy virtual environment. Never change it: take a `clone`."""
    packages = ENVIRONMENTS[name]

    def build(folder):
        uv("venv", "--python", PYTHON, folder)
        install(folder, "pip", *packages)

    return cached(f"env/{name}", packages, build)


def scratch():
    """A new folder on the cache's file system, where hard links work."""
    (CACHE / "scratch").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=CACHE / "scratch"))
    folder.chmod(0o755)
    return folder


def clone(source, destination):
    """Installers replace files and never write into them, so hard links are safe."""
    run("cp", "-al", source, destination)
    return destination


def site_packages(environment):
    return next(environment.glob("lib/python3.[0-9]*/site-packages"))


def wheels(*requirements, platform=None):
    """A folder with just these wheels unpacked in it."""

    def build(folder):
        target = ["--python-platform", platform, "--only-binary", ":all:"] if platform else []
        uv("pip", "install", "--python", PYTHON, "--no-deps", "--target", folder, *target, *requirements)

    name = "+".join([requirements[0].replace("==", "-"), str(len(requirements)), platform or "host"])
    return cached(f"wheels/{name}", requirements, build)


def micromamba(verb, prefix, *arguments):
    environ = {**os.environ, "MAMBA_ROOT_PREFIX": str(CACHE / "mamba"), "CONDA_OVERRIDE_CUDA": "13.2"}
    run("micromamba", verb, "-qy", "-p", prefix, *arguments, env=environ)


def conda(name, *specs, flags=()):
    def build(folder):
        micromamba("create", folder, "-c", "conda-forge", *flags, *specs)

    return cached(f"conda/{name}", (specs, flags), build)


def debian_mirror():
    return run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm").split()[
        0
    ]


def apt_options(state, release="bookworm"):
    """Fetches a Debian release's lists into `state`, and returns the options that make apt use only those."""
    (state / "lists/partial").mkdir(parents=True)
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (state / "sources.list").write_text(f"deb [signed-by={keys}] {debian_mirror()} {release} main non-free\n")
    options = [
        f"-oDir::Etc::SourceList={state}/sources.list", "-oDir::Etc::SourceParts=/nonexistent",
        f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}",
    ]  # fmt: skip
    # By default apt only warns of a list that it could not fetch, and every package would then seem not to exist.
    run("apt-get", *options, "update", "--error-on=any")
    return options


def debian(*packages):
    """Debian packages, non-free ones too, unpacked and never installed."""

    def build(folder):
        state = folder / "apt"
        options = apt_options(state)
        run("apt-get", *options, "download", *packages, cwd=state)
        for package in state.glob("*.deb"):
            run("dpkg-deb", "-x", package, folder)
        shutil.rmtree(state)

    return cached(f"debian/{packages[0]}", packages, build)


def toolkit_13():
    """CUDA 13.0 with nvcc and cuRAND, from NVIDIA's wheels."""
    packages = ["nvcc==13.0.88", "crt==13.0.88", "runtime==13.0.96", "cccl==13.0.85"]
    return (
        wheels(*(f"nvidia-cuda-{name}" for name in packages), "nvidia-nvvm==13.0.88", "nvidia-curand==10.4.0.35")
        / "nvidia/cu13"
    )


def library_folder(requirement):
    return next(wheels(requirement).glob("nvidia/*/lib"))


def nvcc(version):
    return (
        toolkit_13()
        if version == "13.0"
        else conda(f"nvcc-{version}", f"cuda-nvcc={version}", f"cuda-version={version}")
    )


def gcc(major):
    return conda(f"gcc-{major}", f"gxx={major}", f"gcc={major}") / "bin"


def clang(major):
    return conda(f"clang-{major}", f"clangxx={major}", f"clang={major}") / "bin"


def stubs():
    prefix = conda("stubs", "cuda-driver-dev_linux-64=13.2.75", "cuda-nvml-dev=13.2.51", flags=("--no-deps",))

    def build(folder):
        folder.mkdir()
        for name in ("libcuda.so", "libnvidia-ml.so"):
            shutil.copy(next(prefix.glob(f"targets/*/lib/stubs/{name}")), folder / f"{name}.1")

    return cached("stubs", str(prefix), build)


def driver(branch):
    """A folder with NVIDIA's real libcuda.so.1 of this branch."""
    if branch in (575, 595):
        spec = {575: "cuda-compat-impl=575.57.08", 595: "cuda-compat-impl=595.45.04"}[branch]
        return conda(f"compat-{branch}", spec, flags=("--no-deps",)) / "cuda-compat"
    packages = (
        ("libcuda1", "libnvidia-ml1") if branch == 535 else ("libnvidia-tesla-470-cuda1", "libnvidia-tesla-470-ml1")
    )
    return next(debian(*packages).glob("usr/lib/*/nvidia/*/libcuda.so.1")).parent
