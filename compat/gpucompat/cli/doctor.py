"""gpucompat doctor"""

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.cli.request import Request
from gpucompat.cli.subjects import Subject


def run(values: Values) -> int:
    request = Request(values)
    request.refuse_bad_policies()
    subjects = request.subjects.environments() if "all" in values else [Subject("", request.snapshot())]
    with request.subjects.line:
        results = [result for subject in subjects for result in request.judge(subject)]
    return output.show(values, results, request.policy)
