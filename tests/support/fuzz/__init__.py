"""Each parser as a function of bytes that must return, with seeds. scripts/fuzz.py and the seeded tests share these."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.support.fuzz import binaries, bundle, machines, printed, projects, remote, reports, tables


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    # The files of the parser, under gpucompat/. Their strings are the dictionary.
    sources: tuple[str, ...]
    is_text: bool = True


def _project(name, *modules):
    sources = tuple(f"formats/project/{module}.py" for module in modules)
    return Target(projects.read, partial(bundle.stored, name), sources)


def _binary(name, read, *sources):
    return Target(read, lambda: binaries.seeds()[name], sources, is_text=False)


TARGETS = {
    "dockerfile": _project("dockerfile", "dockerfile*"),
    "requirements": _project("requirements", "requirements", "entries", "markers"),
    "pyproject": _project("pyproject", "pyproject", "uv_tables", "poetry_tables", "markers", "documents"),
    "uv-lock": _project("uv-lock", "uv_lock", "locked", "markers"),
    "pylock": _project("pylock", "pylock", "locked", "markers"),
    "poetry-lock": _project("poetry-lock", "poetry_lock", "poetry_tables", "locked"),
    "pixi": _project("pixi", "pixi_lock", "pixi_manifest"),
    "conda": _project("conda", "conda", "documents"),
    "remote": Target(remote.read, remote.seeds, ("sources/project/remote*.py",)),
    "environment": Target(
        machines.read_environment,
        partial(bundle.stored, "environment"),
        ("probes/python/*.py", "probes/packages/**/*.py"),
    ),
    "entry": Target(
        machines.read_entry, partial(bundle.stored, "entry"), ("probes/entry.py", "probes/python/places.py")
    ),
    "engines": Target(
        machines.read_engines,
        machines.engine_seeds,
        ("formats/cdi.py", "formats/container_demands.py", "probes/host/container_engines.py"),
    ),
    "cmake": Target(
        machines.read_cmake, partial(bundle.stored, "cmake"), ("probes/toolchain/*.py", "model/arch_lists.py")
    ),
    "host": Target(
        machines.read_host,
        machines.host_seeds,
        (
            *(f"probes/host/{name}.py" for name in ("kernel*", "modules", "packaging", "operating_system")),
            *("model/arch_lists.py", "model/visible_devices.py"),
        ),
    ),
    "printed": Target(printed.read, printed.seeds, printed.SOURCES),
    "site": Target(tables.read_site, tables.site_seeds, tables.SOURCES),
    "update": Target(tables.read_update, tables.update_seeds, tables.SOURCES),
    "snapshot": Target(reports.read_snapshot, reports.snapshot_seeds, ("model/*.py", "sources/saved.py")),
    "paste": Target(
        reports.read_paste,
        reports.paste_seeds,
        ("formats/paste.py", "formats/log/*.py", "matrix/logs/*.py", "sources/paste/*.py", "render/redact/*.py"),
    ),
    "policy": Target(reports.read_policy, reports.policy_seeds, ("sources/policy_file.py", "engine/targets.py")),
    "elf": _binary("elf", binaries.read_elf, "formats/elf.py"),
    "pe": _binary("pe", binaries.read_pe, "formats/pe.py"),
    "fatbin": _binary("fatbin", binaries.read_fatbin, "formats/fatbin.py"),
    "ld-cache": _binary("ld-cache", binaries.read_ld_cache, "formats/ldcache.py"),
    "manifest": _binary("manifest", binaries.read_manifest, "formats/image_manifest.py"),
    "layer": _binary("layer", binaries.read_layer, "formats/tar.py", "system/image.py"),
    "pipe": _binary("pipe", binaries.read_pipe, "system/piped.py", "system/image.py", "formats/image_manifest.py"),
}
