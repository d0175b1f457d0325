"""The caller's half of `diagnose` and `report`: it describes itself, and a helper process does all the rest.

The probes start threads and children, import libraries, and may be left behind on a dead mount. None of that belongs in
a process that holds a CUDA context or is half broken.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from typing import Any

from gpucompat.api.unanswered import NoAnswer
from gpucompat.model.record import NamedTuple
from gpucompat.system.running.interpreter import Interpreter

# A preloaded library may print into the helper's output, so the answer starts after this.
MARK = b"\n@gpucompat answer\n"
# Each probe has a far shorter timeout of its own.
PATIENCE = 120


class Question(NamedTuple):
    interpreter: Interpreter
    error: str | bytes = ""
    is_a_log: bool = False  # the caller gave the text, and it is not our account of an exception
    remark: str = ""  # on where the error is from
    wants_a_report: bool = False


def _holds_installed_packages(folder: str) -> bool:
    try:
        return folder.endswith("-packages") or any(name.endswith(".dist-info") for name in os.listdir(folder))
    except (OSError, ValueError):
        return False


def _command(running: Interpreter) -> list[str]:
    """The helper imports only from the standard library and from installed packages, and no file of the user's."""
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    entries = [entry for entry in running.path if os.path.isabs(entry) and _holds_installed_packages(entry)]
    options = ["-I", "-S"]
    if sys.dont_write_bytecode:
        options.append("-B")
    if sys.pycache_prefix:
        options += ["-X", f"pycache_prefix={sys.pycache_prefix}"]
    # Both must turn the names of files into the same strings.
    if sys.platform != "win32" and sys.getfilesystemencoding() == "utf-8":
        options += ["-X", "utf8"]
    path = list(dict.fromkeys([ours, *entries]))
    code = f"import sys; sys.path += {path!a}; from gpucompat.api.helper import main; main()"
    return [running.executable, *options, "-c", code]


def _start(running: Interpreter) -> "subprocess.Popen[bytes]":
    """With these options no Python code runs between fork and exec."""
    if not running.executable:
        raise NoAnswer("this Python is embedded or frozen, and has no program with which to run the checks")
    options: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        options = {"creationflags": subprocess.CREATE_NO_WINDOW}
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            _command(running), stdin=pipe, stdout=pipe, stderr=pipe, env=running.variables, **options
        )
    except OSError as error:
        raise NoAnswer(f"no process could be started for the checks ({error.strerror})") from None


def ask(question: Question) -> Any:
    """What `helper.answer` returns."""
    sent = pickle.dumps(question)
    helper = _start(question.interpreter)
    try:
        output, complaints = helper.communicate(sent, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"the checks did not end in {PATIENCE} s") from None
    finally:
        # Its own children end with it. One that is stuck in the kernel is not waited for.
        helper.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            helper.wait(1)
        for stream in filter(None, (helper.stdin, helper.stdout, helper.stderr)):
            with contextlib.suppress(OSError):
                stream.close()
    _, marked, answer = output.partition(MARK)
    if not marked:
        last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise RuntimeError(f"the helper ended with status {helper.returncode}: {last_line}")
    return pickle.loads(answer)
