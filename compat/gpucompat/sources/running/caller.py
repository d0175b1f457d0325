"""A snapshot of the interpreter that called `diagnose`, taken from outside it: a job of one process."""

import os
import re

from gpucompat.matrix.matrices import Matrices
from gpucompat.model.consumer import Consumer
from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.running import Caller, Outdated
from gpucompat.model.snapshot import Snapshot
from gpucompat.model.version import Version
from gpucompat.probes.native.observed import is_of_the_driver
from gpucompat.sources import machine
from gpucompat.sources.paste import assemble
from gpucompat.sources.paste.excerpt import Excerpt
from gpucompat.system.machine import this_machine
from gpucompat.system.running.interpreter import Imported, Interpreter
from gpucompat.system.running.job import Job
from gpucompat.system.running.procfs import DELETED, Launch, Seen

_IN_A_PACKAGE = re.compile(r".*-packages/([^/]+)")
# pip moves what it replaces to a name of the same length, such as ~orch or ~-rch, and deletes it there.
_SET_ASIDE = re.compile(r"~[-~.=%0-9]*")


def _is_of_module(path: str, module: str) -> bool:
    """Whether the file was installed as this top-level module, or inside it."""
    found = _IN_A_PACKAGE.match(path)
    if found is None:
        return False
    mark = _SET_ASIDE.match(found[1])
    changed = mark.end() if mark else 0
    return changed < len(module) and found[1][changed:].partition(".")[0] == module[changed:]


def _is_nvidias(path: str, matrices: Matrices) -> bool:
    """The driver's files are left to the driver's rules."""
    return not is_of_the_driver(path) and matrices.library_named(file_name(path)) is not None


def _deleted(running: Interpreter) -> list[str]:
    return sorted(path.removesuffix(DELETED) for path in running.mapped or () if path.endswith(DELETED))


def _mapped_and_current(running: Interpreter, matrices: Matrices) -> dict[str, str]:
    """Once its stack has been changed on disk, the files are judged as a new process will find them."""
    for path in _deleted(running):
        if _is_nvidias(path, matrices) or any(_is_of_module(path, one.import_name) for one in matrices.frameworks):
            return {}
    return {path: source for path, source in (running.mapped or {}).items() if not path.endswith(DELETED)}


def job_of(running: Interpreter, matrices: Matrices) -> Job:
    launch = Launch(
        arguments=b"\0".join(os.fsencode(word) for word in (running.executable, *running.arguments)),
        variables=b"\0".join(os.fsencode(f"{name}={value}") for name, value in running.variables.items()),
        cwd=this_machine(timeout=0).cwd,
    )
    program = os.path.realpath(running.executable)
    files = _mapped_and_current(running, matrices)
    seen = Seen(pid=os.getppid(), program=program, files=files, launch=launch, is_python=True)
    processes = () if running.mapped is None else (seen,)
    return Job(name=file_name(program), processes=processes, launchers=(launch,), caller=running)


def _module_of(consumer: Consumer) -> str:
    return file_name(consumer.path)


def _is_another_release(imported: str, installed: str) -> bool:
    """Only the numbers count, since a module and its metadata often label one build differently."""
    ours, theirs = Version.find(imported), Version.find(installed)
    return ours is not None and theirs is not None and ours != theirs


def _is_still_on_disk(module: Imported, consumer: Consumer, matrices: Matrices) -> bool:
    """Whether the package's own files give the version that is loaded. Then it is only the metadata that is wrong."""
    files, marker = this_machine(timeout=0).files, matrices.descriptor(consumer.name).marker
    paths = [module.file, f"{folder_of(consumer.path)}/{marker}"] if marker else [module.file]
    quoted = re.compile(rf"""['"]{re.escape(module.version)}['"]""")
    return any(quoted.search(files.text(path)) for path in paths if path)


def _outdated(running: Interpreter, snapshot: Snapshot, matrices: Matrices) -> tuple[Outdated, ...]:
    deleted, found = _deleted(running), []
    for consumer in snapshot.consumers:
        if not consumer.is_python:
            continue
        name, installed = _module_of(consumer), consumer.release.otherwise("")
        imported = running.modules[name].version if name in running.modules else ""
        differs = _is_another_release(imported, installed) and not _is_still_on_disk(
            running.modules[name], consumer, matrices
        )
        # A smaller package's __version__ is often not kept up, so there it proves nothing by itself.
        if (differs and consumer.kind == "framework") or any(_is_of_module(path, name) for path in deleted):
            found.append(Outdated(name=consumer.name, release=imported if differs else ""))
    return (*found, *(Outdated(name=file_name(path)) for path in deleted if _is_nvidias(path, matrices)))


def _unused(running: Interpreter, snapshot: Snapshot, error: str) -> tuple[str, ...]:
    """The packages that had no part in the error. An import that failed may have left no trace but in its text."""
    known = {*running.modules, *re.findall(r"\w+", error)}
    packages = [one for one in snapshot.consumers if one.is_python]
    used = [one for one in packages if not known.isdisjoint((_module_of(one), one.package.replace("-", "_")))]
    if not any(one.kind == "framework" for one in used):
        return ()
    # A framework loads its plugins unseen, and libraries pass over an extension that they fail to import.
    frameworks = {name for one in used for name in (one.name, one.framework) if name}
    needed = [one.package for one in packages if one in used or {one.name, one.framework} & frameworks]
    requires = snapshot.python.need().requires
    for name in needed:
        needed += [other for other in requires.get(name, ()) if other not in needed]
    return tuple(one.name for one in packages if one.package not in needed)


def snapshot_of(job: Job, error: Excerpt | None, matrices: Matrices) -> Snapshot:
    """This process must have the caller's folder and variables, as its child has."""
    running = job.caller
    assert running
    where = machine.Where(python=running.executable, job=job)
    snapshot = machine.collect(where, matrices, progress=lambda line: None)
    caller = Caller(
        is_a_kernel=running.is_a_kernel,
        outdated=_outdated(running, snapshot, matrices),
        unused=_unused(running, snapshot, error.text) if error else (),
    )
    snapshot = snapshot._replace(caller=caller, watched=None)
    if running.mapped is None:
        what, why = "the libraries that this process has loaded", "only Linux's /proc tells, so the files were checked"
        snapshot = snapshot._replace(
            unread=snapshot.unread | {what: why}, bearings=snapshot.bearings | {what: "nothing"}
        )
    return assemble.snapshot_of(error, matrices, snapshot) if error else snapshot
