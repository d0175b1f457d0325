"""What an image's ENTRYPOINT and CMD will run, followed through shells, wrappers and launchers. Nothing is run."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from gpucompat.model.paths import file_name, folder_of
from gpucompat.model.record import NamedTuple
from gpucompat.probes.python import places
from gpucompat.system.machine import Machine

_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "busybox")
_CONDAS = ("conda", "mamba", "micromamba")
_PROJECT_RUNNERS = ("uv", "poetry", "pdm", "pipenv", "pixi")
# After these words a command begins.
_LEADING_WORDS = ("exec", "env", "command", "time", "then", "else", "do", "if", "!", "{")
# These only talk about the programs that they name.
_STARTS_NOTHING = ("echo", "printf", "test", "[", "[[", "which", "type", "chmod", "chown", "ls", "ldd", "cp", "ln")
_PYTHON = re.compile(r"(?:python|pypy)[0-9.]{0,5}t?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w{0,99})=(.*)", re.S)
_VARIABLE = re.compile(r"\$(?:(\w{1,99})|\{(\w{1,99})(?::?([-+])((?:[^{}]|\{\w{1,99}\}){0,999}))?\})")
_LONGEST_SCRIPT = 1 << 16
_LONGEST_VALUE = 1 << 15
_MOST_COMMANDS = 2000
_DEEPEST = 12


class Entry(NamedTuple):
    machine: Machine  # with the variables and the folder that the command has set
    python: str | None = None
    programs: tuple[str, ...] = ()  # the native ones, with or without CUDA


def _commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        # A quotation that goes on in the next line is text, and no command.
        return
    words: list[str] = []
    for token in [*tokens, ";"]:
        if token and not token.strip(";&|"):
            yield words
            words = []
        else:
            words.append(token)


def _option(words: Sequence[str], *flags: str) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, attached = word.partition("=")
        if flag in flags:
            return attached if equals else following
    return None


class _Trace:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine._replace(environ=dict(machine.environ))
        self.python: str | None = None
        self.programs: dict[str, None] = {}
        self._commands_left = _MOST_COMMANDS

    def _expanded(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            current = self.machine.environ.get(found[1] or found[2], "")
            is_replaced = (found[3] == "+" and current) or (found[3] == "-" and not current)
            return self._expanded(found[4]) if is_replaced else current

        return _VARIABLE.sub(value, word[:_LONGEST_VALUE])[:_LONGEST_VALUE]

    def script(self, text: str, arguments: Sequence[str], depth: int) -> None:
        for line in text.replace("\\\n", " ").splitlines():
            for written in _commands(line):
                words: list[str] = []
                for word in written:
                    words += arguments if word in ("$@", "${@}", "$*") else [self._expanded(word)]
                # An indented setting stands under a condition that we can't decide.
                self.run(words, depth + 1, sets_variables=not line[:1].isspace())

    def run(self, words: Sequence[str], depth: int, sets_variables: bool = True) -> None:
        self._commands_left -= 1
        if depth > _DEEPEST or self._commands_left < 0:
            self.machine.files.unread.add("the image's command", "its scripts are too long to follow", "search")
            return
        for index, word in enumerate(words):
            if assignment := _ASSIGNMENT.fullmatch(word):
                # A value that a command computes is not known.
                if sets_variables and not re.search(r"\$\(|`", assignment[2]):
                    self.machine.environ[assignment[1]] = assignment[2]
            elif word not in (*_LEADING_WORDS, "export") and not word.startswith("-"):
                self._command(word, words[index + 1 :], depth)
                return

    def _command(self, program: str, arguments: Sequence[str], depth: int) -> None:
        name = file_name(program)
        if name == "cd" and arguments:
            self.machine = self.machine._replace(cwd=posixpath.normpath(self.machine.absolute(arguments[0])))
        elif name in ("source", ".") and arguments:
            self._source(arguments[0], arguments[1:], depth)
        elif name in _CONDAS and arguments[:1] == ["activate"]:
            self._activate_conda(arguments[-1] if len(arguments) > 1 else "base")
        elif name in _CONDAS and "run" in arguments:
            self._activate_conda(_option(arguments, "-n", "--name", "-p", "--prefix") or "base")
            self._wrapped(arguments[arguments.index("run") + 1 :], depth)
        elif name in _PROJECT_RUNNERS and "run" in arguments:
            # Where the runner keeps the environment in a place of its own, the `python` after it is not PATH's.
            if prefix := self._of_project(name, arguments):
                self._activate(prefix, "VIRTUAL_ENV")
                self._wrapped(arguments[arguments.index("run") + 1 :], depth)
        elif name in _SHELLS:
            self._shell(arguments, depth)
        elif name not in _STARTS_NOTHING:
            self._file(program, arguments, depth)

    def _activate(self, prefix: str | None, variable: str) -> None:
        interpreter = places.interpreter_in(self.machine, prefix) if prefix else None
        if prefix and interpreter:
            self.python = interpreter
            self.machine.environ[variable] = prefix
            self.machine.environ["PATH"] = f"{prefix}/bin:{self.machine.environ.get('PATH', '')}"

    def _activate_conda(self, name: str) -> None:
        prefix = self.machine.absolute(name) if "/" in name else places.conda_named(self.machine, name)
        self._activate(prefix, "CONDA_PREFIX")

    def _of_project(self, runner: str, arguments: Sequence[str]) -> str | None:
        machine = self.machine
        folder = posixpath.normpath(machine.absolute(_option(arguments, "--project", "--directory", "-C") or "."))
        if runner == "pixi":
            return f"{folder}/.pixi/envs/{_option(arguments, '-e', '--environment') or 'default'}"
        if runner == "uv" and (chosen := machine.environ.get("UV_PROJECT_ENVIRONMENT")):
            return posixpath.join(folder, chosen)
        if "--active" in arguments and machine.environ.get("VIRTUAL_ENV"):
            return machine.environ["VIRTUAL_ENV"]
        return places.of_project(machine, folder)

    def _source(self, script: str, arguments: Sequence[str], depth: int) -> None:
        path = posixpath.normpath(self.machine.absolute(script))
        if file_name(path) != "activate":
            self.script(self.machine.files.text(path, _LONGEST_SCRIPT), arguments, depth)
        elif arguments:
            self._activate_conda(arguments[0])
        else:
            self._activate(folder_of(folder_of(path)), "VIRTUAL_ENV")

    def _shell(self, arguments: Sequence[str], depth: int) -> None:
        has_text = any(re.fullmatch(r"-[a-z]{0,9}c[a-z]{0,9}", word) for word in arguments)
        rest = [word for word in arguments if not word.startswith("-") and word != "pipefail"]
        if rest and has_text:
            # The word after the text is its $0.
            self.script(rest[0], arguments[arguments.index(rest[0]) + 2 :], depth)
        elif rest:
            self._source(rest[0], arguments[arguments.index(rest[0]) + 1 :], depth)

    def _file(self, program: str, arguments: Sequence[str], depth: int) -> None:
        machine = self.machine
        path = machine.which(program)
        if _PYTHON.fullmatch(file_name(program)):
            # A bare `python` is what a base image starts when its author has chosen nothing.
            if arguments and (path or "/" in program):
                self.python = posixpath.normpath(path or machine.absolute(program))
            return
        if path is None:
            self._wrapped(arguments, depth)
            return
        head = machine.files.text(path, 256)
        if head.startswith("#!"):
            self.run([*head[2:].partition("\n")[0].split(), path, *arguments], depth + 1)
        else:
            self.programs[posixpath.normpath(path)] = None
            self._wrapped(arguments, depth)

    def _wrapped(self, arguments: Sequence[str], depth: int) -> None:
        """tini, gosu, mpirun and their like start the first of their arguments that is a program."""
        for index, word in enumerate(arguments):
            path = self.machine.which(word)
            is_program = path is not None and self.machine.files.text(path, 4).startswith(("#!", "\x7fELF"))
            if is_program or file_name(word) in (*_SHELLS, *_CONDAS, *_PROJECT_RUNNERS):
                self.run(arguments[index:], depth + 1)
                return


def follow(machine: Machine) -> Entry:
    trace = _Trace(machine)
    trace.run(list(machine.command), depth=0)
    return Entry(trace.machine, trace.python, tuple(trace.programs))
