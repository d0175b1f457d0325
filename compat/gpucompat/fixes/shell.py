"""Commands as this user's shell and installer want them."""

import re
import shlex
from collections.abc import Iterable
from typing import Literal

from gpucompat.model import search
from gpucompat.model.consumer import Python
from gpucompat.model.snapshot import Snapshot


class Shell:
    def __init__(self, snapshot: Snapshot) -> None:
        self._superuser = snapshot.host.superuser
        self.family = snapshot.host.family.get()
        self.windows = snapshot.host.os.get() == "windows"
        self.kind = "powershell" if self.windows else snapshot.host.shell
        self.python = snapshot.python.otherwise(Python())
        self.separator = ";" if self.windows else ":"
        self.search_variable = search.PATH if self.windows else search.LD_LIBRARY_PATH

    def quote(self, word: str) -> str:
        if self.kind == "powershell":
            return word if re.fullmatch(r"[\w./\\:=+-]+", word) else _for_powershell(word)
        if self.kind == "fish" and shlex.quote(word) != word:
            return "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"
        if not word.isprintable() and self.kind in ("bash", "zsh"):
            escaped = (f"\\x{byte:02x}" for byte in word.encode("utf-8", "surrogateescape"))
            return f"$'{''.join(escaped)}'"
        return shlex.quote(word)

    def command(self, *words: str) -> str:
        line = " ".join(map(self.quote, words))
        # To PowerShell a line that starts with a quote is a string, until the call operator makes it a command.
        return f"& {line}" if self.kind == "powershell" and line.startswith("'") else line

    def set(self, variable: str, value: str | None) -> str:
        if value is None:
            return self._unset(variable)
        if self.kind == "powershell":
            return f"$env:{variable} = {_for_powershell(value)}"
        if self.kind == "fish":
            return f"set -gx {variable} {self.quote(value)}"
        if self.kind in ("csh", "tcsh"):
            return f"setenv {variable} {self.quote(value)}"
        return f"export {variable}={self.quote(value)}"

    def _unset(self, variable: str) -> str:
        if self.kind == "powershell":
            return f"Remove-Item Env:{variable}"
        if self.kind == "fish":
            return f"set -e {variable}"
        if self.kind in ("csh", "tcsh"):
            return f"unsetenv {variable}"
        return f"unset {variable}"

    def privileged(self, command: str) -> str:
        return command if self._superuser or self.windows else f"sudo {command}"

    def pip(self, verb: Literal["install", "uninstall"], words: Iterable[str]) -> str:
        executable = self.python.executable or "python"
        if self.python.installer == "uv":
            start = ["uv", "pip", verb, "--python", executable]
        elif verb == "uninstall":
            start = [executable, "-m", "pip", verb, "-y"]
        else:
            start = [executable, "-m", "pip", verb]
        return self.command(*start, *words)

    def conda(self, verb: Literal["install", "remove", "update"], words: Iterable[str]) -> str:
        start = [self.python.conda or "conda", verb, "-y", "-p", self.python.prefix]
        if verb != "remove":
            start += ["-c", "conda-forge"]
        return self.command(*start, *words)


def _for_powershell(word: str) -> str:
    """PowerShell takes typographic quotes for quotes too."""
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
