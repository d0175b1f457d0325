"""gpucompat report"""

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.cli.request import Request
from gpucompat.engine.evaluate import check_policy, evaluate
from gpucompat.render import report
from gpucompat.render.redact import redact
from gpucompat.render.redact.contents import free_text


def run(values: Values) -> int:
    values = {"format": "markdown", **values}
    request = Request(values, forgiving=True)
    check_policy(request.policy, request.matrices)
    texts = None
    if "log" in values:
        from gpucompat.cli.explain import read_texts
        from gpucompat.sources.paste.assemble import snapshot_of
        from gpucompat.sources.paste.excerpt import joined

        texts, _ = read_texts(values["log"])
    redacted = "no_redact" not in values
    snapshot = request.snapshot(hide_secrets=redacted)
    if texts:
        snapshot = snapshot_of(joined(texts), request.matrices, snapshot)
    if redacted:
        snapshot = redact(snapshot, request.matrices)
    result = evaluate(snapshot, request.matrices, request.policy)
    if redacted:
        result = report.without_table_paths(result, request.matrices)
    notice = free_text(snapshot, redacted)
    if values["format"] == "markdown":
        output.write(values, report.document(result, request.matrices, notice))
    else:
        output.show(values, [result._replace(remarks=(*result.remarks, notice))], request.policy)
    return 0
