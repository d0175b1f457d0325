"""The sentence that ends a result. It claims no more than was checked."""

from typing import Literal

from gpucompat.matrix.rows import ORDINARY
from gpucompat.model.record import NamedTuple
from gpucompat.model.result import NOTHING_TO_CHECK, Result


class Closing(NamedTuple):
    text: str
    tone: Literal["good", "warning", "error"]


def _of_a_text(result: Result) -> Closing:
    if result.verdict == "ok":
        return Closing("The text shows no failure, and no versions that conflict.", "good")
    return Closing("The text shows no failure or version that we recognise.", "warning")


def judged_no_program(result: Result) -> bool:
    snapshot = result.snapshot
    return not snapshot.knowledge.is_partial and all(one.kind == "toolkit" for one in snapshot.consumers)


def _of_no_program(result: Result) -> str:
    if result.snapshot.watched:
        return "The job was not seen to use CUDA, and no error was found here."
    if result.snapshot.cmake:
        return "Found no error in the build folder, and no framework or program that uses CUDA."
    if result.nothing_to_check:
        return "Found no framework here, and nothing else that uses CUDA."
    return "Found no framework or program that uses CUDA, and no error in what else is here."


def _is_ordinary(result: Result) -> bool:
    """Whether the log's failure has nothing to do with the GPU at all."""
    return any(one.id == ORDINARY and one.line == result.findings[0].quote for one in result.snapshot.symptoms)


def closing(result: Result) -> Closing:
    if result.verdict == "environment":
        is_predicted = result.snapshot.knowledge.is_predicted
        return Closing("The project will not work." if is_predicted else "The environment is broken.", "error")
    if result.verdict == "not-environment":
        return Closing(
            "This is not a CUDA or version problem." if _is_ordinary(result) else "This is not a version problem.",
            "error",
        )
    if any(finding.candidates for finding in result.findings):
        return Closing("The text does not show which cause it is.", "warning")
    if result.snapshot.watched and result.snapshot.watched.failed:
        return Closing("The command did not succeed, and no error was found that explains it.", "warning")
    is_incomplete = any(item.asked and item.id != NOTHING_TO_CHECK for item in result.undecided)
    if result.bugs or (result.verdict == "unknown" and is_incomplete):
        return Closing("Undecided: no error was found, but not everything could be checked.", "warning")
    warnings = sum(finding.severity == "warning" for finding in result.findings)
    counted = f"{warnings} {'warning' if warnings == 1 else 'warnings'}"
    if result.verdict == "unknown" and result.nothing_to_check and not result.snapshot.knowledge.is_partial:
        return Closing("Undecided: found nothing here that uses CUDA.", "warning")
    if judged_no_program(result):
        return Closing(_of_no_program(result) + (f" {counted}." if warnings else ""), "warning")
    if warnings:
        return Closing(f"No error found; {counted}.", "warning")
    if result.snapshot.knowledge.is_predicted:
        if result.nothing_to_check:
            return Closing("The project installs nothing that we know to use CUDA.", "warning")
        return Closing("No problem is predicted.", "good")
    if result.snapshot.knowledge.is_partial:
        return _of_a_text(result)
    return Closing("No problem found.", "good")
