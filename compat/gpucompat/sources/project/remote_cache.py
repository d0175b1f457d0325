"""Keeps the rows of the wheels that were read, one small file for each. A cache that fails is only slower."""

import contextlib
import hashlib
import json
import os

import platformdirs

from gpucompat.formats import atomic, encoding
from gpucompat.matrix.rows import Wheel
from gpucompat.matrix.store import Store
from gpucompat.model import codec
from gpucompat.model.project import Platform
from gpucompat.model.release import VERSION
from gpucompat.sources.project.remote_settings import without_login

# platformdirs raises RuntimeError for a user with no home, as in many containers.
_NO_CACHE = (OSError, RuntimeError)


def folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME")
    ours = os.path.join(home, "gpucompat") if home else platformdirs.user_cache_dir("gpucompat", appauthor=False)
    return os.path.join(ours, "wheels")


class Cache:
    def __init__(self, store: Store, platform: Platform) -> None:
        # A row depends on the reader, on what the tables say of the package, and on the values of markers.
        self._reader = repr((VERSION, store.date, store.rows("package"), store.rows("gpu_package"), platform))

    def _path(self, url: str) -> str:
        """By the whole URL, so that a stranger's file can't take the place of another of its name."""
        key = hashlib.sha256(f"{self._reader} {without_login(url)}".encode(errors="replace"))
        return os.path.join(folder(), f"{key.hexdigest()}.json")

    def get(self, url: str) -> Wheel | None:
        try:
            with open(self._path(url), "rb") as file:
                return codec.decode(Wheel, encoding.parse_json(file.read()))
        except (*_NO_CACHE, ValueError):
            return None

    def put(self, url: str, row: Wheel) -> None:
        with contextlib.suppress(*_NO_CACHE):
            os.makedirs(folder(), exist_ok=True)
            atomic.write(self._path(url), json.dumps(codec.encode(row)).encode())
