"""The options of an installer's command line, and the reading of the project's file that it installs from."""

from collections.abc import Callable, Collection

from gpucompat.formats.project.dockerfile_copies import ImageFiles
from gpucompat.formats.project.dockerfile_shell import Command
from gpucompat.formats.project.dockerfile_stage import Shell, at_its_word
from gpucompat.formats.project.dockerfile_words import is_unknown
from gpucompat.model.errors import InputError
from gpucompat.model.project import Install, Project
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version


class Options(NamedTuple):
    """argparse would have to be told of every option of every installer."""

    given: list[tuple[str, str]]
    operands: list[str]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.given)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.given if name in names]

    def last(self, *names: str) -> str:
        return "".join(self.values(*names)[-1:])

    def listed(self, *names: str) -> tuple[str, ...]:
        return tuple(word for value in self.values(*names) for word in value.replace(",", " ").split())


def options_of(words: list[str], with_value: Collection[str]) -> Options:
    options, rest = Options(given=[], operands=[]), iter(words)
    for word in rest:
        if not word.startswith("-"):
            options.operands.append(word)
            continue
        name, equals, value = word.partition("=")
        # Of short options that are run together, as in -yn NAME, the last may take a value.
        if not name.startswith("--") and f"-{name[-1]}" in with_value and name[1:-1].strip("yqvU") == "":
            name = f"-{name[-1]}"
        options.given.append((name, next(rest, "") if name in with_value and not equals else value))
    return options


def refuses_variables(shell: Shell, command: Command, words: list[str]) -> bool:
    """Gives up on the command if one of these could not be filled in."""
    unknown = next(filter(is_unknown, words), None)
    if unknown:
        variable = unknown[unknown.index("$") :].split("@")[0]
        shell.stage.give_up(command.location, f"{variable[:60]!a} could not be filled in")
    return unknown is not None


def note_python(shell: Shell, environment: str, text: str) -> None:
    """From such as 3.11, python3.11 or /usr/bin/python3.11."""
    version = Version.find(text.rpartition("/")[2])
    if version and version.major == 3 and len(version.parts) > 1:
        shell.stage.pythons[environment] = version.cut()


def read_in_image(
    shell: Shell, command: Command, reader: Callable[[ImageFiles], tuple[Install, dict[str, str]]]
) -> tuple[Install, dict[str, str]]:
    """Readers see the image's paths. What they tell is given with the project's."""
    files = shell.files()
    try:
        install, unread = reader(files)
    except InputError as error:
        raise InputError(files.with_origin(str(error))) from None
    if files.changed:
        unread = unread | {str(command.location): f"{files.changed[:80]} is changed by an earlier command"}
    packages = tuple(wanted._replace(location=files.origin(wanted.location)) for wanted in install.packages)
    return (
        install._replace(packages=at_its_word(packages, command)),
        {files.with_origin(place): reason for place, reason in unread.items()},
    )


def read_project(
    shell: Shell, command: Command, environment: str, reader: Callable[[ImageFiles], Project]
) -> tuple[Install, dict[str, str]]:
    def its_install(files: ImageFiles) -> tuple[Install, dict[str, str]]:
        project = reader(files)
        if project.kind in ("conda", "pixi.lock") or project.manager == "uv":
            note_python(shell, environment, str(project.platform.python))
        return project.installs[0], project.unread

    return read_in_image(shell, command, its_install)
