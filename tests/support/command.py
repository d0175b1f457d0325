"""Runs the real command line, in surroundings that the test controls."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jsonschema

import gpucompat
from tests.support import host

REPOSITORY = Path(__file__).parents[2]
SCHEMA = json.loads((Path(gpucompat.__file__).parent / "result.schema.json").read_text())
COMMAND = [sys.executable, "-m", "gpucompat"]
_WINDOWS_NEEDS = ("SYSTEMROOT", "WINDIR", "TEMP", "TMP", "PATH", "PYTHONPATH", "PROCESSOR_ARCHITECTURE")


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def causes(self, severity="error"):
        return [finding["cause"] for finding in self.json["findings"] if finding["severity"] == severity]

    @property
    def first(self):
        return self.json["findings"][0]


def environment(**variables):
    base = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    if sys.platform == "win32":
        base = {name: os.environ[name] for name in _WINDOWS_NEEDS if name in os.environ} | {"PYTHONUTF8": "1"}
    # conftest.py sets this for the quick tests.
    base[host.VARIABLE] = os.environ.get(host.VARIABLE)
    return {name: str(value) for name, value in (base | variables).items() if value is not None}


def run(*words, stdin=b"", cwd=None, before=None, command=COMMAND, **variables):
    done = subprocess.run(
        [*map(str, command), *map(str, words)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        cwd=cwd or Path(sys.prefix).anchor,
        env=environment(**variables),
        preexec_fn=before,
        timeout=600,
    )
    out, err = (data.decode("utf-8", "replace").replace("\r\n", "\n") for data in (done.stdout, done.stderr))
    assert "Traceback (most recent call last)" not in err
    assert "bug of ours" not in err, err
    return Run(done.returncode, out, err)


def judge(*words, **options):
    """Runs doctor, check or explain for JSON, and holds every result to the schema."""
    done = run(*words, "--format", "json", **options)
    assert done.status != 2, done.err
    jsonschema.validate(done.json, SCHEMA)
    assert done.json["bugs"] == []
    return done


def without_fixes(findings):
    """A fix names its interpreter and paths only on the machine itself, so only the rest is alike from outside."""
    return [{key: value for key, value in finding.items() if key != "fix"} for finding in findings]


def check(site, *words, **variables):
    """Checks the environment that has this site-packages."""
    return judge("check", "--python", site.parents[2], *words, **variables)


def refused(*words, **options):
    """The one line with which bad input is refused."""
    done = run(*words, **options)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1), done
    return done.err


def memory_cap():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def heed_signals():
    """A shell starts its background jobs with these ignored, and gpucompat would leave them so."""
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def as_nobody():
    """Root loses its right to read everything, and keeps its files."""
    if os.geteuid() == 0:
        import ctypes

        for capability in (1, 2):
            ctypes.CDLL(None).prctl(24, capability)


def processes_with(marker):
    """Live processes that have this text in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if marker.encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found
