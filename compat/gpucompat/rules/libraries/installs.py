"""Packages that are installed in a way that can't load at all."""

from typing import get_args

from gpucompat.model.consumer import Consumer, ConsumerKind
from gpucompat.model.remedies import RepairWheels
from gpucompat.rules.base import Fail, Pass, Verdict, rule
from gpucompat.rules.case import Case
from gpucompat.rules.libraries.loads import MIXED, MOST_EVIDENCE
from gpucompat.rules.subjects import consumers


@rule(
    "needs-glibc",
    "system-runtime",
    consumers(*get_args(ConsumerKind), cuda_only=False),
    question="whether this system's C library suits {}",
)
def needs_glibc(consumer: Consumer, case: Case) -> Verdict:
    """A manylinux wheel or one of NVIDIA's libraries is on a system whose C library is musl, such as Alpine."""
    if not consumer.needs_glibc:
        return Pass()
    return Fail(
        message=f"{consumer.label()} is built for glibc, and the C library here is musl.",
        evidence={consumer.needs_glibc: "needs libc.so.6"},
        fix="Use a system with glibc, such as Debian or Ubuntu in place of Alpine. NVIDIA builds no CUDA for musl.",
        severity=case.weight(consumer),
        key="musl",
    )


@rule(
    "package-damaged",
    "library-missing",
    consumers("framework", "extension", "package", cuda_only=False),
    caused_by=MIXED,
    question="whether the files of {} are whole",
)
def package_damaged(consumer: Consumer, case: Case) -> Verdict:
    """A compiled file that a package installed, and that it loads, is missing or cut off.

    An interrupted install, a full disk and the trimming of an image do that.
    """
    # library-damaged reports a file that the loader comes to.
    reported = {load.path for load in consumer.all_loads() if load.damage}
    lost = [file for file in consumer.lost if file.path not in reported]
    if not lost:
        return Pass()
    return Fail(
        message=f"{consumer.label()} loads {lost[0].path}, and {lost[0].damage}.",
        evidence={file.path: file.damage for file in lost[:MOST_EVIDENCE]},
        fix=f"Reinstall {lost[0].wheel.name}.",
        remedies=[RepairWheels(remove=(), reinstall=(lost[0].wheel,))],
    )
