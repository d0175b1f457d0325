"""Build hook: put a JSON copy of each matrix in the wheel, because JSON parses some 50 times faster."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


class CompileMatrices(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        folder = Path(self.root, "matrices")
        documents = {source.stem: _read(source) for source in folder.glob("*.toml")}
        descriptors = sorted(folder.glob("packages/*.toml"))
        documents["packages"] = {f"packages/{source.stem}": _read(source) for source in descriptors}
        for name, document in documents.items():
            copy = Path(self._scratch.name, f"{name}.json")
            copy.write_text(json.dumps(document, default=str, separators=(",", ":")), encoding="ascii")
            build_data["force_include"][str(copy)] = f"gpucompat/matrices/{copy.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
