"""gpucompat explain"""

import io
import sys
from typing import BinaryIO

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.cli.request import Request
from gpucompat.engine.evaluate import check_policy, evaluate
from gpucompat.model.snapshot import Snapshot
from gpucompat.sources import saved
from gpucompat.sources.paste import assemble, excerpt
from gpucompat.system import inputs


def _holds_a_snapshot(stream: BinaryIO) -> bool:
    if not isinstance(stream, io.BufferedReader):
        return False
    # Without its zeros and its byte-order mark, the start of a snapshot is the same in every encoding.
    head = stream.peek(200)[:200].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n")
    return head.startswith(b"{") and b'"snapshot_version"' in head


def read_texts(paths: list[str]) -> tuple[list[excerpt.Excerpt], Snapshot | None]:
    """The texts, and the snapshot if one of the files is one."""
    texts, facts = [], None
    for path in paths:
        if path == "-" and sys.stdin and sys.stdin.isatty():
            output.progress("paste the text, then press Ctrl-D (on Windows, Ctrl-Z and Enter)")
        with inputs.opened(path, pipes=True) as stream:
            if _holds_a_snapshot(stream):
                facts = saved.parse_named(path, stream.read(saved.LARGEST))
            else:
                texts.append(excerpt.read(stream, "standard input" if path == "-" else path))
    return texts, facts


def run(values: Values) -> int:
    values.setdefault("files", [] if "error" in values else ["-"])
    request = Request(values, forgiving=True)
    # The policy file's requirements are for this project's environment, not for a stranger's paste.
    policy = request.policy._replace(require=tuple(values.get("require", ())))
    check_policy(policy, request.matrices)
    typed = values.get("error", [])
    texts, facts = read_texts(values["files"])
    texts += [excerpt.of_text(text, "-e") for text in typed]
    if "here" in values or request.asks_for_facts():
        facts = request.snapshot()
    snapshot = assemble.snapshot_of(excerpt.joined(texts), request.matrices, facts)
    output.show(values, [evaluate(snapshot, request.matrices, policy)], policy)
    return 0
