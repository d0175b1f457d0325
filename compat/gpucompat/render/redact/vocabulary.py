"""The words that say nothing about a person or a machine, even where one is called by them."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import PROJECT_FILES
from gpucompat.matrix.store import Store
from gpucompat.model.record import NamedTuple

# Folders and programs that every machine has.
_LAYOUT = """
    usr local opt etc var dev proc sys run tmp mnt home users root bin sbin lib lib32 lib64 libs libexec include share
    src build site dist packages site-packages dist-packages env envs venv pkgs targets stubs compat extras nvvm cache
    python python3 conda anaconda anaconda3 miniconda miniconda3 miniforge3 mamba micromamba pip uv cuda nvidia nvcc
    ptxas gcc cc clang cc1 cc1plus collect2 linux gnu x86_64 aarch64 ppc64le arm64 amd64 x64 win32 win64 wsl wsl2
    windows system32 scripts tegra driver drivers toolkit modules
"""
# Words of logs and of our own remarks that the tables may lack.
_COMMON = """
    user admin ubuntu debian localhost app test docker jetson data work host server node main default path video render
    info warn warning debug error fatal critical trace notice none null true false unknown unset required missing
    invalid expired denied failed rank worker master client train training loader search contents soname recorded
    startup start exit launch shutdown boot retry import restart resume step line batch epoch iteration attempt port
    timeout notfound forbidden unauthorized authentication prompt reset incorrect must cannot field policy login
    bash zsh make ninja srun sbatch salloc slurmd slurmstepd mpirun mpiexec torchrun ssh sshd scp sudo git curl wget
    kubectl kubelet dockerd containerd podman apptainer singularity systemd modprobe wandb ray hint note usage stderr
    stdout output reason cause message details status result exception traceback what proxy whl simple api
"""
_FILE_ENDING = re.compile(
    r"\.(?:so(?:\.[0-9]+)*|dll|pyd|exe|a|o|ko|lib|c|cc|cpp|cxx|cu|cuh|h|hpp|inl|py|pyc|pyx|ipynb|rs|go|jl|java|js|f90|sh"
    r"|md|txt|log|out|err|json|ya?ml|toml|cfg|conf|ini|cmake|whl|gz|xz|zip|tar|deb|rpm|pt|pth|bin|onnx|ptx|cubin|bc|service)$",
    re.I,
)
_WORD = re.compile(r"[a-z0-9]+")
_COMPOUND = re.compile(r"[a-z0-9]+(?:[_-][a-z0-9]+)+")
_URL = re.compile(r"https?://(?:www\.)?([a-z0-9.-]+)(/[\w.-]+)?\S*")


class Vocabulary(NamedTuple):
    """All in lower case."""

    names: frozenset[str]  # of packages, libraries, usual folders and the like, and versions
    words: frozenset[str]  # those, their parts, and the wording of errors
    sites: frozenset[str]  # that the tables cite: each host alone, and with the first folder of the address
    installed: frozenset[str] = frozenset()  # the names that are from the snapshot, and not from the tables

    def is_only_installed(self, text: str) -> bool:
        return text.lower() in self.installed and not text[0].isdigit()

    def is_name(self, text: str) -> bool:
        return text.lower() in self.names or text.lower().replace("_", "-") in self.names

    def is_word(self, text: str) -> bool:
        return text.lower() in self.words

    def is_site(self, text: str) -> bool:
        return text.lower().removeprefix("www.") in self.sites

    def with_names(self, names: Iterable[str]) -> "Vocabulary":
        added = {name.lower() for name in names}
        return self._replace(
            names=self.names | added, words=self.words | added, installed=frozenset(added - self.names)
        )


def is_file_name(text: str) -> bool:
    return _FILE_ENDING.search(text[-40:]) is not None


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value.lower()
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)


def _sites(text: str) -> Iterator[str]:
    for host, folder in _URL.findall(text):
        yield from (host, host + folder, ".".join(host.split(".")[-2:]))


@lru_cache(maxsize=1)
def of_tables(matrices: Matrices) -> Vocabulary:
    # The tables of projects name hundreds of packages and their makers, whose words are no reason to spare a name.
    rows = [one.rows for one in matrices.store.written() if one.file.removesuffix(".toml") not in PROJECT_FILES]
    text = "\n".join(_texts_in(rows))
    prose = _URL.sub(" ", text)
    names = {name.lower() for name in (*_LAYOUT.split(), *matrices.descriptors, *matrices.catalogue)}
    words = {*names, *_COMMON.split(), *_WORD.findall(prose), *_COMPOUND.findall(prose)}
    return Vocabulary(names=frozenset(names), words=frozenset(words), sites=frozenset(_sites(text)))


@cache
def of_shipped_tables() -> Vocabulary:
    return of_tables(Matrices(Store(update=False)))
