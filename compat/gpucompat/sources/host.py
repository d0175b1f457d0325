"""The operating system, the driver and the GPUs, whose probes run beside all the others."""

from functools import partial

from gpucompat.model.facts import UNSEEN, Fact
from gpucompat.model.host import Driver, Gpu, Host
from gpucompat.model.record import NamedTuple
from gpucompat.probes.context import Context
from gpucompat.probes.host import operating_system
from gpucompat.probes.host.driver import DriverProbe
from gpucompat.sources.guard import Guard


class HostFacts(NamedTuple):
    host: Host
    driver: Driver
    gpus: Fact[tuple[Gpu, ...]]


class HostProbes:
    """Starts as it is made. Nothing is asked if the facts are `known` from an earlier snapshot."""

    def __init__(self, context: Context, guard: Guard, known: HostFacts | None) -> None:
        self._context = context
        self._guard = guard
        self._known = known
        self._driver: DriverProbe | None = None
        self._host = Host()
        if known:
            return
        with context.unread.bearing_on("search"):
            self._driver = guard("driver", partial(DriverProbe, context), None)
        with context.unread.bearing_on("nothing"):
            self._host = guard("host", partial(operating_system.observe, context), Host())

    def start_the_rest(self) -> None:
        if self._driver:
            with self._context.unread.bearing_on("search"):
                self._guard("driver", self._driver.start_nvml, None)

    def finish(self) -> HostFacts:
        if self._known:
            return self._known
        machine, host = self._context.machine, self._host
        driver: Driver = Driver()
        gpus: Fact[tuple[Gpu, ...]] = UNSEEN
        with self._context.unread.bearing_on("nothing"):
            if self._driver:
                driver, gpus = self._guard("driver", partial(self._driver.finish, host), (driver, gpus))
            if machine.live and not driver.module.get() and gpus.get() and not driver.works():
                kernels = self._guard("module", partial(operating_system.module_kernels, machine), UNSEEN)
                host = host._replace(module_kernels=kernels)
        return HostFacts(host, driver, gpus)
