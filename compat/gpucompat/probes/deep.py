"""--deep: import the frameworks, and do real work on each GPU. What is observed replaces what was predicted."""

from collections.abc import Iterator

from gpucompat.model.consumer import Consumer, Copy, Load, Trial
from gpucompat.model.facts import Known
from gpucompat.model.paths import file_name
from gpucompat.model.search import ON_REQUEST
from gpucompat.model.snapshot import Snapshot
from gpucompat.probes.native.loads import Recorder
from gpucompat.system.machine import Progress
from gpucompat.system.process import Outcome, start_foreign_script, start_script

OBSERVED = "observed in the running process"
# A first import from a cold disk, and a first kernel's compilation, take far longer than a probe.
WORK_TIMEOUTS, IMPORT_TIMEOUTS = 3, 12
_FRUGAL = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true", "CUPY_CACHE_IN_MEMORY": "1"}
_FULL = ("out of memory", "out_of_memory", "outofmemory", "alloc_failed", "resource_exhausted", "busy or unavailable")


def _trials(subject: str, outcome: Outcome, gpu: int | None, name: str) -> Iterator[Trial]:
    started = ""
    for record in outcome.records():
        if "step" in record:
            detail = str(record.get("detail", ""))
            result = "busy" if any(sign in detail.lower() for sign in _FULL) else str(record.get("outcome"))
            yield Trial(subject, str(record["step"]), result, detail, None if record["step"] == "import" else gpu, name)
        started = str(record.get("started", "" if "step" in record else started))
    if started:
        ending = "hung" if outcome.ending == "hung" else "crashed"
        detail = f"{outcome.detail}\n{outcome.last_words()}".strip()
        yield Trial(subject, started, ending, detail, None if started == "import" else gpu, name)
    elif not any("step" in record for record in outcome.records()):
        yield Trial(subject, "start", "skipped", outcome.merged().get("cannot") or outcome.detail, gpu, name)


def _as_observed(recorder: Recorder, consumer: Consumer, mapped: list[str], imported: bool) -> Consumer:
    context, seen = recorder.context, dict[str, str]()
    for path in mapped:
        if named := context.matrices.library_named(file_name(path)):
            binary = context.binaries.get(path).binary
            seen.setdefault(binary.soname if binary and binary.soname else file_name(path), context.files.real(path))
            recorder.identities.of(path, named[0])
    reals = {context.files.real(path) for path in mapped}
    names = {file_name(path) for path in mapped}
    loads: list[Load] = []
    for load in consumer.all_loads():
        if load.soname in seen and load.path not in reals:
            actual = next(
                (copy for copy in load.copies if copy.path == seen[load.soname]), Copy(seen[load.soname], OBSERVED)
            )
            load = load._replace(copies=(actual, *(copy for copy in load.copies if copy != actual)), damage="")
        if load.copies or not any(name.startswith(load.soname) for name in names):
            loads.append(load)
    winners = {load.path for load in loads}
    # A gap in a file that did load was no gap, and one in a provider that was not loaded is moot.
    gaps = [gap for gap in consumer.gaps if not (imported and gap.kind == "version" and gap.needed_by in reals)]
    gaps = [gap for gap in gaps if not gap.provider or gap.provider in winners]
    if not isinstance(consumer.loads, Known):
        catalogued = ((soname, context.matrices.library_named(file_name(path)), path) for soname, path in seen.items())
        loads = [
            Load(soname, "", named[0].name, (Copy(path, OBSERVED),)) for soname, named, path in catalogued if named
        ]
    return consumer._replace(loads=Known(tuple(loads), OBSERVED), gaps=tuple(gaps))


def _libraries(snapshot: Snapshot) -> dict[str, str]:
    """The copies that the first program will load, so that the trial fails as the program does."""
    chosen = dict(snapshot.installed)
    for consumer in sorted(snapshot.consumers, key=lambda one: ("binary", "framework", one.kind).index(one.kind)):
        paths = {load.name: load.path for load in consumer.all_loads() if load.name and load.copies and not load.damage}
        if consumer.kind in ("binary", "framework") and paths.keys() & {"curand", "cublas", "cudnn"}:
            chosen = paths
            break
    # A file that --binary names is only ever read.
    inspected = {one.path for one in snapshot.consumers if one.kind == "binary"}
    families = {name.removesuffix("Lt").partition("_")[0] for name, path in chosen.items() if path in inspected}
    return {name: path for name, path in chosen.items() if name not in families}


def run(recorder: Recorder, snapshot: Snapshot, progress: Progress) -> Snapshot:
    machine, python = recorder.context.machine, snapshot.python.get()
    libcuda = snapshot.driver.winner()
    count = snapshot.driver.cuda_devices.otherwise(0) if libcuda and snapshot.driver.works() else 0
    trials: list[Trial] = []
    names: dict[int | None, str] = {}
    for gpu in range(count):
        assert libcuda
        progress(f"GPU {gpu}: running a kernel and NVIDIA's libraries")
        arguments = {"gpu": gpu, "paths": {**_libraries(snapshot), "cuda": libcuda.path}}
        outcome = start_script("work", arguments, WORK_TIMEOUTS * machine.timeout, machine.environ).wait()
        names[gpu] = str(outcome.merged().get("name", ""))
        trials += _trials("CUDA", outcome, gpu, names[gpu])
    if not count:
        trials.append(Trial("CUDA", "context", "skipped", "there is no usable GPU"))
    usable: list[int | None] = [t.gpu for t in trials if t.step == "context" and t.outcome == "ok"]
    consumers = []
    for consumer in snapshot.consumers:
        for index in usable or [None] if python and consumer.kind == "framework" and consumer.uses_cuda() else []:
            assert python
            progress(f"importing {consumer.name}" + ("" if index is None else f" and computing on GPU {index}"))
            preload = any(copy.via == ON_REQUEST for load in consumer.all_loads() for copy in load.copies[:1])
            words = [consumer.name, "" if index is None else str(index), "preload" if preload else ""]
            timeout, environ = IMPORT_TIMEOUTS * machine.timeout, {**_FRUGAL, **machine.environ}
            outcome = start_foreign_script(python.executable, "framework", words, timeout, environ).wait()
            found = list(_trials(consumer.name, outcome, index, names.get(index, "")))
            imported = any(trial.step == "import" and trial.outcome == "ok" for trial in found)
            trials += [trial for trial in found if trial.step != "import" or index in (None, *usable[:1])]
            if mapped := outcome.merged().get("mapped"):
                consumer = _as_observed(recorder, consumer, list(map(str, mapped)), imported)
            if any(trial.step == "operation" and trial.outcome == "ok" for trial in found):
                consumer = consumer._replace(initialises=Known(True, "--deep"))
            if not imported:
                break
        consumers.append(consumer)
    return snapshot._replace(consumers=tuple(consumers), trials=tuple(trials))
