"""Runs a program that calls `diagnose`, in an interpreter that the test controls."""

import json
import os
import re
import sys
import textwrap
import venv
from pathlib import Path

import gpucompat
from tests.support import trees
from tests.support.command import REPOSITORY, run

_START = """
import gpucompat, os, sys
def show(result, **more):
    import json
    print(json.dumps(result.to_dict() | {"text": str(result), "html": result._repr_html_()} | more))
"""


def environment(prefix):
    """A real virtual environment that can import gpucompat. Returns its site-packages."""
    venv.create(prefix, symlinks=True)
    site = prefix / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    ours = [os.path.dirname(gpucompat.__path__[0]), *(entry for entry in sys.path if entry.endswith("-packages"))]
    trees.write(site / "ours.pth", "\n".join(ours))
    return site


def called(code, site=None, **options):
    """What the program passed to `show`. Nothing else may have been printed."""
    python = site.parents[2] / "bin/python" if site else sys.executable
    done = run("-W", "error", "-c", _START + textwrap.dedent(code), command=[python], **options)
    assert (done.status, done.err) == (0, "")
    return json.loads(done.out)


def errors(shown):
    """The causes, less those that only say that this machine has no GPU."""
    causes = [finding["cause"] for finding in shown["findings"] if finding["severity"] == "error"]
    return [cause for cause in causes if cause not in ("driver-missing", "gpu-not-visible")]


def documented(heading):
    """The Python examples under one heading of docs/python.md."""
    page = Path(REPOSITORY, "docs/python.md").read_text(encoding="utf-8")
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"(?ms)^```py(?:thon)?\n(.*?)^```", section)
