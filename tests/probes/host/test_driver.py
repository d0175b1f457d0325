"""The driver probes and their rules, through a stand-in that ctypes and NVML really load."""

import signal
import subprocess
import time
import uuid

import pytest

from tests.support import native, trees
from tests.support.command import COMMAND, environment, heed_signals, processes_with, run

pytestmark = [pytest.mark.linux, pytest.mark.gpuless]


PAIR = "Tesla T4:7.5,Tesla T4:7.5"


def test_healthy_cards(doctor, stand_in):
    found = doctor(GPUS=PAIR, DRIVER="580.95.05")
    assert (found.status, found.json["findings"], found.json["verdict"]) == (0, [], "ok")
    assert [found.json["summary"][key] for key in ("driver", "driver_cuda", "gpus")] == [
        "580.95.05",
        "13.0",
        ["Tesla T4"] * 2,
    ]
    gpu = run("snapshot", LD_LIBRARY_PATH=stand_in).json["gpus"]["value"][0]
    values = {key: fact.get("value") for key, fact in gpu.items() if isinstance(fact, dict)}
    assert (
        values
        | {
            "capability": "8.0",
            "memory_mib": 81920,
            "ecc_errors": 0,
            "remap": "none",
            "pcie_width": 16,
            "throttle": ["power cap"],
        }
        == values
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"CUINIT": 34}, "driver-stub"),
        ({"CUINIT": 100}, "gpu-not-visible"),
        ({"CUINIT": 100, "NVMLINIT": 4}, None),
        ({"CUINIT": 304, "NVMLINIT": 17}, "gpu-not-visible"),
        ({"CUINIT": 214}, "hardware"),
        ({"CUINIT": 802}, "fabric-manager"),
        ({"CUINIT": 803}, "driver-mismatch"),
        ({"CUINIT": 804}, "forward-compat"),
        ({"CUINIT": 804, "NVMLINIT": 18}, "driver-mismatch"),
        ({"NVMLINIT": 18}, "driver-mismatch"),
        ({"CUINIT": 999}, "driver-state"),
        ({"CUINIT": 3}, "driver-state"),
        ({"CUINIT": "crash"}, "driver-state"),
        ({"NVMLINIT": "crash"}, "driver-state"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "gpu-not-visible"),
        ({"CUDA_VISIBLE_DEVICES": "3"}, "gpu-not-visible"),
        ({"CUINIT": 100, "FAULT": "mig"}, "gpu-not-visible"),
        ({"FAULT": "prohibited"}, "gpu-not-visible"),
        ({"FAULT": "ecc"}, "hardware"),
        ({"FAULT": "remap"}, "hardware"),
        ({"FAULT": "lost", "GPUS": PAIR}, "hardware"),
    ],
)
def test_each_fault_has_one_headline(doctor, settings, cause):
    found = doctor(**settings)
    assert (found.status, found.causes()) == (1, [cause or "gpu-not-visible"])
    assert found.json["verdict"] == ("not-environment" if cause == "hardware" else "environment")


@pytest.mark.parametrize(("fault", "severity"), [("throttle", "warning"), ("narrow", "note")])
def test_slow_cards_are_no_error(doctor, fault, severity):
    found = doctor(FAULT=fault)
    assert (found.status, found.causes(severity)) == (0, ["hardware"])


def test_no_driver_is_one_warning(doctor):
    for found in (doctor(path=None), doctor(CUINIT=100, NVMLINIT=9)):
        assert (found.status, [(one["cause"], one["severity"]) for one in found.json["findings"]]) == (
            0,
            [("driver-missing", "warning")],
        )


def test_old_nvml_loses_facts_and_not_the_probe(doctor, tmp_path):
    found = doctor(path=native.stand_in(tmp_path / "old", "-DOLD"), GPUS=PAIR)
    assert (found.json["findings"], found.json["summary"]["gpus"]) == ([], ["Tesla T4"] * 2)
    assert {item["id"] for item in found.json["undecided"]} == {"ecc-errors", "gpu-throttled", "pcie-narrow"}


def test_libcuda_answers_when_nvml_fails(doctor):
    found = doctor(NVMLINIT=9, GPUS=PAIR)
    assert (found.status, found.json["summary"]["gpus"], found.json["summary"]["driver_cuda"]) == (
        0,
        ["Tesla T4"] * 2,
        "13.0",
    )


def test_stub_ahead_of_the_driver(doctor, stand_in, tmp_path):
    found = doctor(path=f"{native.stub(tmp_path / 'stubs')}:{stand_in}")
    assert found.causes() == ["driver-stub"]
    assert found.first["fix"]["commands"] == [f"export LD_LIBRARY_PATH={stand_in}"]
    assert doctor(path=f"{stand_in}:{tmp_path / 'stubs'}").causes() == []


def test_a_hidden_old_card_is_not_judged(doctor, site):
    trees.torch_metadata(site)
    cards = "Tesla V100:7.0,NVIDIA H100:9.0"
    assert doctor(GPUS=cards, CUDA_VISIBLE_DEVICES="1").json["findings"] == []
    assert doctor(GPUS=cards, CUDA_VISIBLE_DEVICES="0").causes() == ["gpu-arch"]
    assert doctor(GPUS=cards).causes("warning") == ["gpu-arch"]


def test_cpu_only_torch_on_a_gpu_machine(doctor, site):
    trees.torch_metadata(site, "2.9.1+cpu", None)
    assert doctor().causes() == ["cpu-only-build"]
    assert doctor(path=None).causes() == []


def test_hang_costs_one_timeout_and_leaves_no_child(doctor, site):
    trees.torch_metadata(site)
    marker, started = uuid.uuid4().hex, time.monotonic()
    found = doctor("--timeout", "3", CUINIT="hang", NVMLINIT="hang", MARKER=marker)
    assert time.monotonic() - started < 5.9
    assert (found.causes(), found.json["summary"]["torch"]) == (["driver-state"], "2.14.1+cu130")
    assert processes_with(marker) == []


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signals_leave_no_child(stand_in, name):
    marker, number = uuid.uuid4().hex, getattr(signal, name)
    variables = environment(LD_LIBRARY_PATH=stand_in, STAND_IN_CUINIT="hang", STAND_IN_NVMLINIT="hang", MARKER=marker)
    with subprocess.Popen(COMMAND, env=variables, stderr=subprocess.PIPE, preexec_fn=heed_signals) as process:
        while len(processes_with(marker)) < 3:
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(number)
        assert (process.wait(5), process.stderr.read()) == (-9 if name == "SIGKILL" else 128 + number, b"")
    time.sleep(0.3)
    assert processes_with(marker) == []


@pytest.mark.parametrize(
    ("settings", "causes"),
    [
        ({"HANDLE": 8}, ["hardware"]),
        ({"HANDLE": 999}, ["driver-state"]),
        ({"WIDTH": 16}, ["driver-state"]),
        ({"COUNT": 15}, ["hardware"]),
        pytest.param({"HANDLE": 4}, [], id="another job's GPU"),
        pytest.param({"WIDTH": 999}, [], id="one rare call fails"),
    ],
)
def test_a_gpu_that_answers_with_an_error_is_not_healthy(doctor, settings, causes):
    found = doctor(GPUS=PAIR, BAD=1, **settings)
    assert (found.status, found.causes()) == (1 if causes else 0, causes)


def test_memory_that_is_the_systems(stand_in):
    (gpu,) = run("snapshot", LD_LIBRARY_PATH=stand_in, STAND_IN_FAULT="shared").json["gpus"]["value"]
    assert (gpu["shares_memory"], gpu["memory_mib"]["value"]) == (True, 81920)


def test_the_driver_asks_for_a_reset(doctor):
    (found,) = doctor(GPUS=PAIR, BAD=1, FAULT="reset").json["findings"]
    assert (found["id"], found["subject"]) == ("gpu-error", "GPU 1")
    assert found["fix"]["text"] == "Stop its jobs and reset it."


@pytest.mark.parametrize(("state", "cause"), [("waiting", "driver-state"), ("ready", "fabric-manager")])
def test_confidential_computing_that_is_not_set_ready(doctor, state, cause):
    assert doctor(CUINIT=802, CONFIDENTIAL=state).causes() == [cause]
