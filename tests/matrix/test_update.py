import datetime
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

from gpucompat.matrix import documents, update
from tests.support import snapshots, trees
from tests.support.command import COMMAND, REPOSITORY, environment, judge, refused, run

SHIPPED = str(documents.shipped("index")["date"])


def bundle(date=SHIPPED, change=lambda files: None):
    files = documents.all_shipped()
    files["index"]["date"] = date
    files["gpus"]["gpu"].append({**files["gpus"]["gpu"][-1], "name": "Z9", "pci": []})
    change(files)
    return update.bundle(files)


TRICKLED = {
    "slow body": b"HTTP/1.0 200 OK\r\nContent-Length: 9999\r\n\r\n",
    "slow headers": b"HTTP/1.0 200 OK\r\nServer: ",
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name, mode = self.path.rpartition("/")[2], self.server.modes.pop(0) if self.server.modes else self.server.mode
        data = self.server.files[name]
        self.server.paths.append(self.path)
        if mode in TRICKLED:
            self.trickle(TRICKLED[mode])
            return
        self.send_response(mode if isinstance(mode, int) else 200)
        self.send_header("Content-Length", len(data))
        if self.server.pause:
            self.send_header("Retry-After", self.server.pause)
        self.end_headers()
        whole = mode not in ("stall", "cut") or name == update.MANIFEST
        self.wfile.write(data if whole else data[:999])
        if not whole and mode == "stall":
            self.server.stalled.set()
            time.sleep(3)

    def trickle(self, start):
        self.wfile.write(start)
        for _ in range(200):
            self.wfile.write(b"x")
            time.sleep(0.05)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.mode, server.modes, server.paths, server.stalled = (
            bundle(),
            200,
            [],
            [],
            threading.Event(),
        )
        server.pause = None
        server.url, server.handle_error = f"http://127.0.0.1:{server.server_port}/bundle", lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def installed(tmp_path):
    """Its date tells it from any other update. Being in the future, it must not keep a right one out."""
    trees.write(tmp_path / "gpucompat/matrices.json", bundle("2097-01-01")[update.TABLES_FILE])
    return {"XDG_DATA_HOME": tmp_path}


def in_use(variables):
    return judge("explain", "-e", "Tesla T4", **variables).json["matrices"][0]


def test_update_retry_and_reset(server, installed):
    server.modes = [503, 429]
    assert run("matrix", "update", "--source", server.url, **installed).status == 0
    assert in_use(installed) == f"updated tables of {SHIPPED}"
    assert judge("doctor", "--gpu", "Z9", **installed).json["summary"]["gpus"] == ["Z9"]
    assert run("matrix", "update", "--reset", **installed).status == 0
    assert in_use(installed).startswith("shipped")


@pytest.mark.parametrize("pause", [pytest.param("86400", id="a day"), pytest.param("soon", id="not a time")])
def test_a_servers_pause_is_bounded(server, installed, pause):
    server.modes, server.pause = [429], pause
    assert run("matrix", "update", "--source", server.url, **installed).status == 0
    assert len(server.paths) == 3


def test_through_a_proxy(server, installed):
    proxy = server.url.removesuffix("/bundle")
    assert run("matrix", "update", "--source", f"{proxy}/elsewhere", http_proxy=proxy, **installed).status == 0
    assert server.paths[0].startswith("http://")


def spoil(files, **manifest):
    return {**files, update.MANIFEST: json.dumps({**json.loads(files[update.MANIFEST]), **manifest}).encode()}


def oversized():
    data = b" " * (documents.LARGEST_BUNDLE + 9999)
    return spoil({**bundle(), update.TABLES_FILE: data}, sha256=hashlib.sha256(data).hexdigest())


@pytest.mark.parametrize(
    ("mode", "files", "words"),
    [
        (404, bundle, "404"),
        (429, bundle, "429, in 3 attempts"),
        (500, bundle, "500, in 3 attempts"),
        ("stall", bundle, "no answer in 0.5 s"),
        ("cut", bundle, "cut off"),
        (200, lambda: bundle("2999-01-01"), "in the future"),
        (200, lambda: spoil(bundle(), sha256="0" * 64), "checksum"),
        (200, lambda: spoil(bundle(), format=99), "upgrade gpucompat"),
        (200, lambda: bundle(change=lambda files: files["driver"]["floor"][3].update(minimum="1")), "not valid"),
        (200, lambda: bundle(change=lambda files: files.pop("cudnn")), "lacks some"),
        (200, lambda: bundle(change=lambda files: files["driver"].update(floor=1)), "not a list of rows"),
        (200, oversized, "limit of 16 MB"),
    ],
)
def test_a_failed_update_keeps_the_old_tables(server, installed, mode, files, words):
    server.mode, server.files = mode, files()
    assert words in refused(
        "matrix", "update", "--source", server.url, "--timeout", "0.5" if mode == "stall" else "9", **installed
    )
    assert in_use(installed) == "updated tables of 2097-01-01"


@pytest.mark.parametrize("mode", TRICKLED)
def test_a_server_that_trickles_is_given_up(server, installed, mode):
    server.mode = mode
    assert "within 1.8 s" in refused("matrix", "update", "--source", server.url, "--timeout", "0.3", **installed)


@pytest.mark.parametrize(("days", "status"), [pytest.param(1, 0, id="tomorrow"), pytest.param(3, 2, id="later")])
def test_a_bundle_may_be_one_day_ahead(tmp_path, days, status):
    yesterday_at_shipping = datetime.date.fromisoformat(SHIPPED) - datetime.timedelta(days=1)
    date = max(datetime.date.today(), yesterday_at_shipping) + datetime.timedelta(days=days)
    for name, data in bundle(str(date)).items():
        trees.write(tmp_path / "new" / name, data)
    assert run("matrix", "update", "--source", tmp_path / "new", XDG_DATA_HOME=tmp_path).status == status


def test_killed_half_way(server, installed):
    server.mode = "stall"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "matrix", "update", "--source", server.url], env=environment(**installed), **pipes
    ) as process:
        assert server.stalled.wait(60)
        process.kill()
    assert in_use(installed) == "updated tables of 2097-01-01"


def test_older_or_damaged_updates_are_not_used(tmp_path):
    variables = {"XDG_DATA_HOME": tmp_path}
    for name, data in bundle("2020-01-01").items():
        trees.write(tmp_path / "old" / name, data)
    assert "not installed" in run("matrix", "update", "--source", tmp_path / "old", **variables).out
    for content in ((tmp_path / "old" / update.TABLES_FILE).read_bytes(), b"{"):
        trees.write(tmp_path / "gpucompat/matrices.json", content)
        assert in_use(variables).startswith("shipped") and "not used" in in_use(variables)


def test_the_scripts_bundle_from_the_configured_source(tmp_path):
    assert "no default source" in refused("matrix", "update", XDG_DATA_HOME=tmp_path)
    assert run(tmp_path / "bundle", command=[sys.executable, REPOSITORY / "scripts/bundle_matrices.py"]).status == 0
    trees.write(tmp_path / "gpucompat.toml", 'matrix-source = "bundle"')
    assert "Installed" in run("matrix", "update", cwd=tmp_path, XDG_DATA_HOME=tmp_path).out
    assert os.listdir(tmp_path / "gpucompat") == ["matrices.json"]


def test_the_shipped_tables_are_valid():
    assert run("matrix", "validate").status == 0


def test_site_rows(tmp_path):
    site = shutil.copytree(REPOSITORY / "tests/data/formats/site-1", tmp_path / "site")
    snapshot = snapshots.machine(snapshots.consumer(cuda="13.0"), packages={"lab-solver": "1.4"})
    path = trees.write(tmp_path / "s.json", json.dumps(snapshot.to_dict()))
    assert judge("doctor", "--from", path).causes() == []
    assert judge("doctor", "--from", path, "--matrices", site).causes() == ["known-bug"]
    assert "Lab Card 9" in run("matrix", "show", "gpu", "--matrices", site).out
    trees.write(site / "bad.toml", '[[gpu]]\nname = "x"\ncapabilty = "8.6"')
    assert "did you mean capability" in refused("doctor", "--matrices", site)
