"""One fault, one headline: what follows from a fault is folded under it."""

import time

import pytest

from gpucompat.model.consumer import Copy, Trial
from gpucompat.model.gpu_code import CodeGroup
from gpucompat.model.host import Answer
from gpucompat.model.symptom import Symptom
from tests.support.snapshots import (
    extension,
    folded_rules,
    gap,
    headlines,
    hearsay,
    known,
    library,
    load,
    machine,
    on_path,
    result_of,
    user,
    version,
    wheel,
    with_driver,
)

NO_CUDART = load("cudart")


def outline(snapshot, **policy):
    return [(one.id, one.subject, folded_rules(one)) for one in result_of(snapshot, **policy).findings]


def failing(subject):
    return (Trial(subject=subject, step="import", outcome="failed"),)


HUNG = known(Answer(outcome="hung"))


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        pytest.param(
            machine(user("a", NO_CUDART), user("b", NO_CUDART)),
            [("library-missing", "a", ["library-missing"])],
            id="one fault in two programs",
        ),
        pytest.param(
            machine(user("a", NO_CUDART), user("b", NO_CUDART, cuda="11.8")),
            [("library-missing", "a", []), ("library-missing", "b", [])],
            id="two faults of one rule",
        ),
        pytest.param(
            machine(user("a", targets="sm_90"), user("b", targets="sm_90")),
            [("gpu-arch", "a", []), ("gpu-arch", "b", [])],
            id="two builds with a fault each",
        ),
        pytest.param(
            machine(user(cuda="13.0"), user("CUDA", kind="toolkit", cuda="13.0"), driver="535.104.05"),
            [("driver-too-old", "torch", ["driver-too-old"])],
            id="a note echoes an error",
        ),
        pytest.param(
            machine(
                user(), *(user(kind, kind=kind, cuda="13.0") for kind in ("wheels", "toolkit")), driver="535.104.05"
            ),
            [("driver-too-old", "wheels", []), ("driver-too-old", "toolkit", [])],
            id="two notes",
        ),
        pytest.param(
            machine(user(cuda="13.0", targets="sm_80"), gpus=["7.0"]),
            [("gpu-arch", "torch", ["cuda-drops-gpu"])],
            id="one rule follows from another",
        ),
        pytest.param(
            machine(user("app", targets="sm_80"), user("cupy", cuda="13.0", targets=""), gpus=["7.0"]),
            [("gpu-arch", "app", []), ("cuda-drops-gpu", "cupy", [])],
            id="but not in another program",
        ),
        pytest.param(
            machine(user(cuda="13.0", code=hearsay((CodeGroup(targets=("sm_80",)),))), gpus=["7.0"]),
            [("cuda-drops-gpu", "torch", []), ("gpu-arch", "torch", [])],
            id="an error comes first, and never folds under a warning",
        ),
        pytest.param(
            machine(user(targets="sm_90"), extension(targets="sm_90")),
            [("gpu-arch", "torch", ["gpu-arch"])],
            id="an extension shares its framework's cause",
        ),
        pytest.param(
            machine(user(targets="sm_90"), extension("ops", NO_CUDART)),
            [("library-missing", "ops", []), ("gpu-arch", "torch", [])],
            id="an extension has a cause of its own",
        ),
        pytest.param(
            machine(user(targets="sm_90"), extension(), trials=failing("fused-ops")),
            [("gpu-arch", "torch", ["work-fails"])],
            id="failed work follows from the framework's fault",
        ),
        pytest.param(
            machine(user(targets="sm_90"), user("jax"), trials=failing("jax")),
            [("gpu-arch", "torch", []), ("work-fails", "jax", [])],
            id="but not from another framework's",
        ),
        pytest.param(
            machine(user(targets="sm_90"), trials=failing("CUDA")),
            [("gpu-arch", "torch", ["work-fails"])],
            id="CUDA's own failed work follows from any fault",
        ),
        pytest.param(
            with_driver(machine(user(), trials=failing("torch")), cuda_init=HUNG),
            [("driver-state", "driver", ["work-fails"])],
            id="failed work follows from the machine's fault",
        ),
        pytest.param(
            machine(user(), trials=failing("torch"), symptoms=(Symptom(id="out-of-memory", line="the line"),)),
            [("work-fails", "torch", []), ("failure-in-log", "log", [])],
            id="but not from a log",
        ),
    ],
)
def test_folding(snapshot, expected):
    assert outline(snapshot) == expected


def test_nothing_follows_from_a_requirement():
    snapshot = machine(user(), trials=failing("torch"))
    assert headlines(snapshot, require=("numpy",)) == [("work-fails", "error"), ("requirement", "error")]


def test_a_chain_of_consequences_has_one_headline():
    snapshot = machine(user("a", NO_CUDART), user("b", NO_CUDART), trials=failing("b"))
    (found,) = result_of(snapshot).findings
    assert folded_rules(found) == ["library-missing", "work-fails"]
    assert found.folded[0] == "library-missing: b 1.0 needs libcudart.so, which is not found."


OURS = wheel("nvidia-nccl-cu12", "2.27.5", 12)
OVERWRITTEN = library("/env/libnccl.so", "nccl", "2.28.3", 13, displaced=(OURS,))
STALE = library("/old/libcurand.so", "curand", "10.3.0", 11)
CUFFT = library("/lib/libcufft.so", "cufft", "11.0.2", 12)
CUDNN = library("/lib/libcudnn.so", "cudnn", "9.17.1", 12)
# For each rule, the loads, the gaps and the other fields of a consumer that fails it.
FAULTS = {
    "wheel-overwritten": ([load("nccl", OVERWRITTEN)], [], {}),
    "wheel-files-deleted": ([load("cupti", lost_from=OURS, lost_with_headers=True, use="optional")], [], {}),
    "cuda-mixed": ([load("curand", STALE)], [], {}),
    "library-shadowed": ([load("", Copy(path="/old/z"), Copy(path="/z"))], [gap("/old/z", cured_by=("/z",))], {}),
    "library-damaged": ([load("cufile", Copy(path="/cufile"), damage="it is empty")], [], {}),
    "library-missing": ([load("cusparse")], [], {}),
    "preload-needed": ([load("cufft", on_path(CUFFT, "a preload that the program must ask for"))], [], {}),
    "cudnn-version": ([load("cudnn", CUDNN)], [], {"cudnn": version("8.9")}),
    "library-too-old": ([], [gap(CUFFT.path)], {}),
    "system-runtime": ([], [gap("/libc.so", "GLIBC_2.34", kind="version")], {}),
    "cxx-abi": ([], [gap("/libc10.so", kind="string-abi")], {}),
    "symbol-missing": ([], [gap("/libother.so")], {}),
    "extension-mismatch": ([], [gap("/libtorch.so")], {"kind": "extension", "framework": "jax"}),
    "gpu-arch": ([], [], {"targets": "sm_90"}),
}
MIXED = ["wheel-overwritten", "wheel-files-deleted", "cuda-mixed"]
CAUSES_OF = {
    "wheel-files-deleted": ["wheel-overwritten"],
    "cuda-mixed": ["wheel-files-deleted"],
    "library-shadowed": MIXED,
    "library-damaged": MIXED,
    "library-missing": [*MIXED, "extension-mismatch", "library-damaged"],
    "preload-needed": ["library-missing"],
    "cudnn-version": [*MIXED, "library-shadowed", "library-missing", "library-damaged"],
    "library-too-old": [*MIXED, "library-shadowed", "cudnn-version", "library-missing", "extension-mismatch"],
    "cxx-abi": ["extension-mismatch"],
    "symbol-missing": [
        "cuda-mixed",
        "library-shadowed",
        "library-missing",
        "library-damaged",
        "system-runtime",
        "cxx-abi",
    ],
}


def with_faults(*rules, loads=(), gpus=("A100",)):
    gaps, fields = (), {}
    for more_loads, more_gaps, more_fields in map(FAULTS.get, rules):
        loads, gaps, fields = (*loads, *more_loads), (*gaps, *more_gaps), fields | more_fields
    faulty = user("made-up", *loads, **{"kind": "framework", "gaps": gaps} | fields)
    return machine(faulty, user("jax", cuda="12.9"), libraries=(OVERWRITTEN, STALE, CUFFT, CUDNN), gpus=gpus)


@pytest.mark.parametrize(("effect", "cause"), [(rule, cause) for rule, causes in CAUSES_OF.items() for cause in causes])
def test_what_follows_from_what(effect, cause):
    (found,) = result_of(with_faults(effect, cause)).findings
    assert found.id == cause
    assert effect in folded_rules(found)


@pytest.mark.parametrize("cause", ["gpu-arch", "library-shadowed", "cuda-mixed"])
def test_a_cudnn_that_drops_the_gpu_follows_from_a_deeper_fault(cause):
    snapshot = with_faults(cause, loads=[load("cudnn", CUDNN)], gpus=["7.0"])
    assert outline(snapshot) == [(cause, "made-up", ["cudnn-drops-gpu"])]


@pytest.mark.parametrize(
    ("snapshot", "cause", "effect"),
    [
        (
            machine(
                user("cupy", load("cudnn", CUDNN._replace(cuda_major=known(13))), cuda="13.0"),
                gpus=["7.0"],
                libraries=(CUDNN._replace(cuda_major=known(13)),),
            ),
            "cuda-drops-gpu",
            "cudnn-drops-gpu",
        ),
        (machine(user("app", cuda="13.0", targets="compute_75"), driver="535.104.05"), "driver-too-old", "ptx-too-new"),
        (
            machine(user("app", targets="compute_80"), driver="535.104.05", gpus=["7.5", "8.0"]),
            "gpu-arch",
            "ptx-too-new",
        ),
        (
            machine(user("app", targets="sm_80"), variables={"CUDA_FORCE_PTX_JIT": "1"}, gpus=["7.5", "8.0"]),
            "gpu-arch",
            "jit-variable",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_follows_from_the_gpu_or_the_driver(snapshot, cause, effect):
    (found,) = result_of(snapshot).findings
    assert (found.id, folded_rules(found)) == (cause, [effect])


def test_thousands_of_unmet_requirements_are_not_compared_with_each_other():
    required, started = tuple(f"driver>900.{number}" for number in range(5000)), time.process_time()
    found = result_of(machine(), require=required).findings
    assert tuple(finding.subject for finding in found) == required
    assert time.process_time() - started < 5
