"""A quick first test of a published build against a driver and its GPUs.

A framework has dozens of builds, and most fail on that alone. Only those that pass are tried on the whole environment.
The test sees nothing of the environment, so its answers hold for every node that is judged for the same target.
"""

from functools import lru_cache

from gpucompat.fixes import builds
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import Build
from gpucompat.model.host import Host
from gpucompat.model.policy import Policy
from gpucompat.model.snapshot import Snapshot
from gpucompat.rules.base import Tag
from gpucompat.rules.case import Case
from gpucompat.rules.catalogue import RULES
from gpucompat.rules.run import Failure, judge

_OF_FIT = [rule for rule in RULES.values() if Tag.FIT in rule.tags]


@lru_cache(maxsize=64)
def _answers(matrices: Matrices, machine: str) -> dict[int, tuple[Build, list[Failure]]]:
    """By the row's identity. Each answer holds its row, so that no other row takes that identity."""
    return {}


class Screen:
    def __init__(self, case: Case) -> None:
        host, policy = case.host, case.policy
        bare = Snapshot(
            host=Host(os=host.os, variant=host.variant, machine=host.machine, l4t=host.l4t, container=host.container),
            driver=case.driver,
            gpus=case.snapshot.gpus,
            knowledge=case.knowledge,
        )
        self._case = Case(bare, case.matrices, Policy(driver=policy.driver, gpus=policy.gpus, gate=policy.gate))
        # Their text tells driver 580 from 580.0, which are equal as values.
        machine = repr((bare.host, bare.driver, bare.gpus, bare.knowledge, self._case.policy))
        self._answers = _answers(case.matrices, machine)

    def passes(self, build: Build, ignoring: tuple[str, ...] = ()) -> bool:
        if id(build) not in self._answers:
            self._answers[id(build)] = build, self._misfits(build)
        _, misfits = self._answers[id(build)]
        return not misfits or all(one.rule.id in ignoring or one.cause in ignoring for one in misfits)

    def _misfits(self, build: Build) -> list[Failure]:
        alone = self._case.snapshot._replace(consumers=(builds.as_consumer(self._case, build),))
        failures = judge(self._case.of(alone), _OF_FIT).failures
        return [one for one in failures if one.subject == build.package and one.severity != "note"]
