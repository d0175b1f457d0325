"""Where an interpreter that is running imports from, which its files alone don't tell."""

import os

from gpucompat.probes.context import Context
from gpucompat.system.running.interpreter import Interpreter


def search_path(context: Context, running: Interpreter) -> list[str]:
    """sys.path as it is now, except that a framework that is imported stays the copy that it was."""
    machine, files = context.machine, context.files
    folders = [machine.absolute(entry) for entry in running.path]
    for framework in context.matrices.frameworks:
        module = running.modules.get(framework.import_name)
        if not (module and module.file and framework.marker):
            continue
        origin = os.path.dirname(os.path.dirname(machine.absolute(module.file)))
        if not files.stat(f"{origin}/{framework.marker}"):
            continue
        holders = (at for at, folder in enumerate(folders) if files.stat(f"{folder}/{framework.marker}"))
        folders.insert(next(holders, len(folders)), origin)
    return list(dict.fromkeys(folders))
