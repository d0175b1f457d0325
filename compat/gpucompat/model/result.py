"""What the rules found."""

from typing import Any, Literal

from gpucompat.model.consumer import Consumer
from gpucompat.model.project import Location
from gpucompat.model.record import NamedTuple
from gpucompat.model.release import RESULT_FORMAT
from gpucompat.model.snapshot import Snapshot

Severity = Literal["error", "warning", "note"]
Conclusion = Literal["environment", "not-environment", "unknown", "ok"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
# The keys that the JSON's `summary` always has, beside `gpus`.
SUMMARY_KEYS = (
    "driver", "driver_cuda", "nvcc", "gcc", "python", "torch", "torch_cuda",
    "tensorflow", "jax", "cupy", "onnxruntime", "cudart", "cudnn", "curand",
)  # fmt: skip
# The id under which `check` lists, as undecided, that it found nothing to judge.
NOTHING_TO_CHECK = "nothing-to-check"
NOT_ENVIRONMENT = ("hardware", "out-of-memory", "application")
CAUSES = {
    "driver-missing": "no driver is installed or loaded",
    "driver-stub": "the toolkit's link-time stub is loaded in place of the driver",
    "driver-mismatch": "the kernel module and the driver's libraries differ",
    "driver-state": "the driver hangs, crashes or needs reloading",
    "driver-too-old": "the driver is too old for this CUDA",
    "ptx-too-new": "the driver can't compile this PTX",
    "forward-compat": "cuda-compat is loaded where it does not apply",
    "gpu-not-visible": "the GPU is hidden, forbidden or not passed into the container",
    "fabric-manager": "the NVSwitch service is not running",
    "gpu-arch": "a build has no code for this GPU",
    "library-missing": "a library is missing or damaged",
    "library-shadowed": "a wrong copy of a library or package is found first",
    "cuda-mixed": "stale or overwritten files of another CUDA major are loaded",
    "cudnn-version": "the cuDNN does not fit the program",
    "host-compiler": "nvcc rejects the host compiler or its headers",
    "cxx-abi": "the two std::string ABIs are mixed",
    "system-runtime": "glibc or libstdc++ is too old",
    "cpu-only-build": "the build has no CUDA in it",
    "package-mismatch": "packages were built for other releases of each other",
    "toolkit-mismatch": "nvcc differs from the framework's CUDA",
    "build-tools": "a tool that a build or a run-time compiler needs is missing",
    "gpu-feature": "the GPU lacks something that was asked of it",
    "container-runtime": "NVIDIA's container runtime or CDI specification is missing or unfit",
    "system-limit": "shared, locked or host memory is too small",
    "interconnect": "NCCL can't use the network or link that it chose",
    "known-bug": "this release has a documented bug",
    "hardware": "the hardware is faulty",
    "out-of-memory": "the GPU's memory is full",
    "application": "the program or its data is at fault",
}


class Fix(NamedTuple):
    text: str
    commands: tuple[str, ...] = ()
    alternatives: tuple[str, ...] = ()
    shared: bool = False  # the commands are those of an earlier finding
    # Lines to put into a project's file, before the commands are run.
    file: str = ""
    lines: tuple[str, ...] = ()
    # For the interpreter that called us: what to run in a cell of its notebook, in place of the commands.
    cell: tuple[str, ...] = ()
    says_what_to_restart: bool = False


class Finding(NamedTuple):
    id: str
    cause: str
    severity: Severity
    subject: str
    message: str
    evidence: tuple[str, ...] = ()
    fix: Fix = Fix("")
    folded: tuple[str, ...] = ()  # findings that follow from this one
    quote: str = ""  # the line of a log that it rests on
    candidates: tuple[str, ...] = ()  # when the text can't settle it: the causes, likeliest first
    location: Location | None = None  # in a project's file

    def to_dict(self) -> dict[str, Any]:
        fix = {key: list(value) if isinstance(value, tuple) else value for key, value in self.fix._asdict().items()}
        fields = {key: list(value) if isinstance(value, tuple) else value for key, value in self._asdict().items()}
        if not self.fix.lines:
            del fix["file"], fix["lines"]
        if not self.fix.cell:
            del fix["cell"]
        del fields["location"], fix["says_what_to_restart"]
        return {**fields, "fix": fix} | ({"location": self.location._asdict()} if self.location else {})


class Undecided(NamedTuple):
    id: str
    subject: str
    reason: str
    asked: bool = False  # the verdict, a target or a requirement depends on it


class Needs(NamedTuple):
    """What the environment asks of the machine that runs it."""

    driver: str | None = None
    capabilities: tuple[str, ...] = ()
    generations: str = ""  # the same GPUs by name, for `check`'s log


def _listed(consumer: Consumer) -> dict[str, str | None]:
    cuda = consumer.cuda.get()
    return {"name": consumer.name, "version": consumer.release.get(), "cuda": str(cuda.cut()) if cuda else None}


class Result(NamedTuple):
    """A diagnosis. `verdict`, `summary`, `findings`, `undecided` and `to_dict` are its stable interface."""

    verdict: Conclusion
    summary: dict[str, Any]
    findings: tuple[Finding, ...]
    undecided: tuple[Undecided, ...]
    snapshot: Snapshot
    ignored: tuple[Finding, ...] = ()
    remarks: tuple[str, ...] = ()
    needs: Needs = Needs()
    matrices: tuple[str, ...] = ()  # the data that it used
    bugs: tuple[str, ...] = ()
    nothing_to_check: bool = False
    applies: bool = True  # False on a machine where CUDA has no place
    target: str = ""
    reassurances: tuple[str, ...] = ()  # those of `remarks` that only say that something is harmless
    tables_are_shipped: bool = True  # False if an update or a site's rows were used, or an update was passed over
    foremost: tuple[str, ...] = ()  # the packages other than frameworks that the user cares most about
    subject: str = ""  # which environment, image or snapshot this is, where several were judged

    @property
    def label(self) -> str:
        """What tells this result from the others of one run; "" if there are none and no target was named."""
        return " on ".join(filter(None, (self.subject, self.target)))

    def reaches(self, severity: Severity) -> bool:
        """Whether a finding is at or above `severity`."""
        return any(SEVERITIES.index(found.severity) <= SEVERITIES.index(severity) for found in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON values, as result.schema.json describes them."""
        return {
            "schema_version": RESULT_FORMAT,
            "verdict": self.verdict,
            "summary": self.summary,
            "consumers": [_listed(consumer) for consumer in self.snapshot.consumers],
            "findings": [finding.to_dict() for finding in self.findings],
            "undecided": [item._asdict() for item in self.undecided],
            "ignored": [finding.to_dict() for finding in self.ignored],
            "remarks": list(self.remarks),
            "needs": {"driver": self.needs.driver, "capabilities": list(self.needs.capabilities)},
            "matrices": list(self.matrices),
            "bugs": list(self.bugs),
        }
