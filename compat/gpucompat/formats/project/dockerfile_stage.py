"""What is known of one stage of a build, and of the shell that runs one of its RUNs."""

import posixpath
import re
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field

from gpucompat.formats.project.dockerfile_copies import Context, Copy, ImageFiles, below
from gpucompat.formats.project.dockerfile_shell import Answer, Command
from gpucompat.formats.project.dockerfile_syntax import Instruction
from gpucompat.formats.project.dockerfile_words import DEEPEST, Unreadable
from gpucompat.formats.project.files import malformed
from gpucompat.model.project import Choices, Install, Location, Wanted
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

MOST_COMMANDS = 2000
# An environment is named by its prefix, or by "envs/NAME" if conda or its user gave it a name.
SYSTEM = ""
GPU_WORDS = re.compile(r"cuda|nvidia|nvcc|cudnn|nccl|cublas|tensorrt|nvinfer|torch|tensorflow|vllm", re.IGNORECASE)
_HOME = re.compile(r"^(?:~|\$HOME)(?=/|$)")
_TOOLS = re.compile(
    r"pip|setuptools.*|wheel|uv|poetry.*|pipx|pipenv|pdm|hatch.*|virtualenv|build|packaging|ninja|cmake|cython|numpy"
    r"|psutil|python|conda.*|(?:micro)?mamba|jupyter.*|ipykernel|ipython|notebook|awscli|pytest.*|ruff|black|pre-commit"
    r"|debugpy|gdown|huggingface-hub|hf-transfer|supervisor|git|nvitop|gpustat|requests|pyyaml"
)


def is_tool(name: str) -> bool:
    """A package that Dockerfiles often install, and that is known to bring none that uses the GPU."""
    return bool(_TOOLS.fullmatch(name))


class Step(NamedTuple):
    install: Install
    location: Location
    environment: str | None  # None if it bears on the whole image
    unread: dict[str, str] = {}


@dataclass
class Stage:
    image: str
    image_location: Location
    commands: Iterator[int]  # counts those of the whole build
    folder: str = "/"
    variables: dict[str, str] = field(default_factory=dict)  # of ENV
    arguments: dict[str, str] = field(default_factory=dict)
    blank_arguments: set[str] = field(default_factory=set)
    copies: list[Copy] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    # Those that were made here, and do not see the base image's packages.
    environments: set[str] = field(default_factory=set)
    pythons: dict[str, Version] = field(default_factory=dict)  # by environment
    activated: str | None = None  # by SHELL or by the shell's start-up file
    settings: dict[str, str] = field(default_factory=dict)  # of `pip config` and `conda config`, as their variables
    has_gpu_program: bool = False  # something was compiled here, with CUDA at hand
    at_start: dict[str, Instruction] = field(default_factory=dict)  # its CMD and its ENTRYPOINT

    def child(self) -> "Stage":
        return Stage(
            **{name: copy(value) for name, value in vars(self).items() if name != "commands"}, commands=self.commands
        )

    def known(self) -> dict[str, str]:
        return self.arguments | self.variables

    def environment_at(self, prefix: str) -> str:
        if named := re.search(r"/envs/([^/]+)", prefix):
            return f"envs/{named[1]}"
        return next((one for one in sorted(self.environments) if below(prefix, one) is not None), SYSTEM)

    def python_of(self, environment: str) -> Version | None:
        return self.pythons.get(environment) or self.pythons.get(SYSTEM)

    def give_up(self, location: Location, reason: str = "") -> None:
        """With a reason, the step may bring a GPU package, and so the project can't pass."""
        unread = {str(location): reason} if reason else {}
        self.steps.append(Step(Install(packages=(), unfollowed=location), location, None, unread))


def absolute(path: str, folder: str) -> str:
    """Whose home it is does not matter, so long as every way of writing it comes to the same."""
    return posixpath.normpath("/" + posixpath.join(folder, _HOME.sub("/root", path)).lstrip("/"))


class Shell:
    """The state of one RUN. It hands each command to `follow`."""

    def __init__(
        self, stage: Stage, context: Context, choices: Choices, follow: Callable[["Shell", Command], None]
    ) -> None:
        self.stage, self.choices = stage, choices
        self._context, self._follow = context, follow
        self.folder, self.activated = stage.folder, stage.activated
        self.variables, self.blank_arguments = stage.known(), stage.blank_arguments
        self.earlier_folders: list[str] = []
        self.downloads = ""  # the commands that fetched something, which tell what a script that follows is
        self.depth = 0

    def run(self, command: Command) -> None:
        if next(self.stage.commands) > MOST_COMMANDS:
            raise malformed(command.location, f"there are more than {MOST_COMMANDS} commands")
        self.depth += 1
        try:
            if self.depth > DEEPEST:
                raise Unreadable("it is nested too deeply")
            self._follow(self, command)
        finally:
            self.depth -= 1

    def path(self, text: str) -> str:
        return absolute(text, self.folder)

    def files(self) -> ImageFiles:
        return ImageFiles(self.stage.copies, self._context)

    def has(self, path: str) -> bool:
        return self.files().is_copied(self.path(path))

    def overwrite(self, path: str) -> None:
        if self.has(path):
            self.stage.copies.append(Copy(self.path(path)))

    def apart(self, work: Callable[[], Answer]) -> Answer:
        before = self.folder, self.activated, dict(self.variables)
        try:
            return work()
        finally:
            self.folder, self.activated, self.variables = before

    def environment_of(self, program: str) -> str:
        """The one that this Python or installer belongs to."""
        if "/" in program:
            return self.stage.environment_at(self.path(program))
        if self.activated is not None:
            return self.activated
        on_path = (
            self.stage.environment_at(self.path(one)) for one in self.variables.get("PATH", "").split(":") if one
        )
        return next(filter(None, on_path), SYSTEM)

    def choices_in(self, environment: str) -> Choices:
        """The user's extras and groups are not for a Dockerfile, whose commands name their own."""
        python = self.stage.python_of(environment) or self.choices.platform.python
        return Choices(platform=self.choices.platform._replace(python=python))

    def record(self, command: Command, install: Install, environment: str, unread: dict[str, str]) -> None:
        if not command.is_certain:
            if unread or not all(is_tool(name) for name in (*names_of(install), *install.removes)):
                self.stage.give_up(command.location, "whether this step runs depends on a condition")
            return
        install = install._replace(variables=self.variables | command.variables)
        self.stage.steps.append(Step(install, command.location, environment, unread))
        if unread:
            self.stage.steps.append(Step(Install((), unfollowed=command.location), command.location, environment))


def names_of(install: Install) -> list[str]:
    return [wanted.name for wanted in install.packages]


def at_its_word(packages: tuple[Wanted, ...], command: Command) -> tuple[Wanted, ...]:
    """A command that runs over several lines names each package on one of them."""
    places: dict[str, Location] = {}
    for word, place in zip(command.words, command.places, strict=False):
        name = re.split(r"[^\w.-]", word, maxsplit=1)[0]
        places.setdefault(re.sub(r"[_.]", "-", name).lower(), place)
    return tuple(
        wanted._replace(location=places.get(wanted.name, wanted.location))
        if wanted.location == command.location
        else wanted
        for wanted in packages
    )
