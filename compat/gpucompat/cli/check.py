"""gpucompat check"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from gpucompat.cli import output
from gpucompat.cli.fleet import Fleet
from gpucompat.cli.options import Values
from gpucompat.cli.request import Request
from gpucompat.cli.subjects import Subject
from gpucompat.model.errors import InputError
from gpucompat.model.result import Result


def _judged(request: Request, subjects: Iterable[Subject]) -> Iterator[list[Result]]:
    for subject in subjects:
        try:
            results = request.judge(subject)
        except InputError as error:
            # The policies have been checked, so the fault is in this subject's facts.
            results = request.judge(Subject(subject.name, None, why_lost=str(error)))
        yield results
    # The output follows, perhaps on the same terminal.
    request.subjects.line.erase()


def run(values: Values) -> int:
    request = Request(values, gate=True)
    request.refuse_bad_policies()
    with request.subjects.line as line:
        subjects = iter(Fleet(request))
        first, *second = islice(subjects, 2)
        if second:
            # A mistake in -o must not come to light only after the whole fleet is read.
            output.refuse_unwritable(values)
            judged = _judged(request, chain([first], second, subjects))
            return output.show_fleet(values, judged, request.policy, request.policies)
        line.erase()
    if first.snapshot is None:
        raise InputError(first.refusal)
    return output.show(values, request.judge(first._replace(name="")), request.policy)
