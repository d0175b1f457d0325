"""Everything that we know about one environment, unjudged."""

from typing import Any, Literal

from gpucompat.model import codec
from gpucompat.model.cmake import CMakeBuild
from gpucompat.model.consumer import Consumer, Library, Python, Trial
from gpucompat.model.containers import ContainerRuntime
from gpucompat.model.errors import InputError
from gpucompat.model.facts import UNSEEN, Fact, Known
from gpucompat.model.host import Compiler, Driver, Gpu, Host, Toolkit
from gpucompat.model.kernel import Kernel
from gpucompat.model.knowledge import Knowledge, Source, knowledge_from
from gpucompat.model.limits import Limits
from gpucompat.model.prediction import Prediction
from gpucompat.model.record import NamedTuple
from gpucompat.model.release import SNAPSHOT_FORMAT, VERSION
from gpucompat.model.running import Caller, Watched
from gpucompat.model.symptom import Reported, Symptom
from gpucompat.model.version import Version

# What may rest on something that could not be read. The verdict: it is part of what was judged. A search: it may hold
# another environment, toolkit or compiler, which matters if no program was found or if code is compiled here.
Bearing = Literal["verdict", "search", "nothing"]
BEARINGS: tuple[Bearing, ...] = ("verdict", "search", "nothing")


class Snapshot(NamedTuple):
    """The facts of one environment. `to_dict` and `from_dict` are its stable interface; the fields may grow."""

    source: Source = "host"  # for the record; rules ask `knowledge`
    taken: str = ""
    host: Host = Host()
    driver: Driver = Driver()
    gpus: Fact[tuple[Gpu, ...]] = UNSEEN
    toolkits: Fact[tuple[Toolkit, ...]] = UNSEEN
    compilers: Fact[tuple[Compiler, ...]] = UNSEEN
    python: Fact[Python] = UNSEEN
    consumers: tuple[Consumer, ...] = ()
    libraries: tuple[Library, ...] = ()
    installed: dict[str, str] = {}  # library: the path of the copy that stands for it where no consumer loads one
    building: bool = False  # extensions are compiled here
    trials: tuple[Trial, ...] = ()
    symptoms: tuple[Symptom, ...] = ()
    unread: dict[str, str] = {}  # what we came across and could not read: why
    bugs: dict[str, str] = {}  # probe: how it failed through our own fault
    knowledge: Knowledge = Knowledge()
    bearings: dict[str, Bearing] = {}  # of the entries of `unread`
    reported: tuple[Reported, ...] = ()
    prediction: Prediction | None = None
    # These are None where they were not looked at.
    kernel: Kernel | None = None
    container_runtime: ContainerRuntime | None = None
    limits: Limits | None = None
    watched: Watched | None = None
    cmake: tuple[CMakeBuild, ...] = ()
    caller: Caller | None = None

    def toolkit(self) -> Toolkit | None:
        return next((toolkit for toolkit in self.toolkits.get() or () if toolkit.active), None)

    def consumer(self, name: str) -> Consumer | None:
        return next((consumer for consumer in self.consumers if consumer.name == name), None)

    def all_gpus(self) -> tuple[Gpu, ...]:
        return self.gpus.get() or ()

    def capabilities(self) -> list[Version]:
        """Of the GPUs whose capability is known."""
        return [gpu.capability.value for gpu in self.all_gpus() if isinstance(gpu.capability, Known)]

    def packages(self) -> dict[str, str]:
        """The release of each distribution that is known to be installed."""
        python = self.python.get()
        return python.packages.otherwise({}) if python else {}

    def conda_packages(self) -> dict[str, str]:
        python = self.python.get()
        return python.conda_packages if python else {}

    def release(self, package: str) -> str | None:
        return self.packages().get(package)

    def to_dict(self) -> dict[str, Any]:
        """The snapshot as JSON values."""
        fields = codec.encode(self)
        fields["knowledge"] = self.knowledge.to_dict()
        return {"snapshot_version": SNAPSHOT_FORMAT, "gpucompat": VERSION, **fields}

    @classmethod
    def from_dict(cls, data: object) -> "Snapshot":
        """Read what `to_dict` of this or an earlier release gave. Raises InputError for anything else."""
        written = data.get("snapshot_version") if isinstance(data, dict) else None
        if not isinstance(data, dict) or written is None:
            raise InputError("not a gpucompat snapshot: it has no snapshot_version")
        if type(written) is not int or written < 1:
            raise InputError("damaged snapshot: snapshot_version: expected a whole number from 1 on")
        if written > SNAPSHOT_FORMAT:
            raise InputError(
                f"snapshot format {written} is newer than this gpucompat reads ({SNAPSHOT_FORMAT}); upgrade gpucompat"
            )
        try:
            snapshot = codec.decode(cls, data)
        except codec.Mismatch as error:
            raise InputError(f"damaged snapshot: {error}") from None
        # A snapshot that does not say what it knows holds what its source can know.
        knowledge = snapshot.knowledge if "knowledge" in data else knowledge_from(snapshot.source)
        return snapshot._replace(knowledge=knowledge._replace(was_loaded=True))
