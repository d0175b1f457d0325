"""Every command and option, defined once. Both the quick parser and typer are made from this."""

from typing import Any, Literal

from gpucompat.model.record import NamedTuple

Values = dict[str, Any]
# Under this key are all the values of each option that takes one and was given several.
REPEATED = "repeated"
Kind = Literal["switch", "text", "list", "number", "path", "paths"]


class Option(NamedTuple):
    flags: tuple[str, ...]  # none for an argument
    kind: Kind
    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    required: bool = False


class Command(NamedTuple):
    help: str
    example: str
    options: dict[str, Option]


def _formats(names: tuple[str, ...]) -> dict[str, Option]:
    return {
        "format": Option(("--format",), "text", f"One of: {', '.join(names)}.", metavar="FORMAT", choices=names),
        "output": Option(("-o", "--output"), "path", "Write the output to this file.", "FILE"),
    }


_TIMEOUT = {
    "timeout": Option(
        ("--timeout",), "number", "How long to wait for the driver, a disk or a server. Default: 10.", "SECONDS"
    )
}
_SETTINGS = {
    "matrices": Option(("--matrices",), "paths", "Also read your own tables from this folder. Repeatable.", "DIR"),
    "config": Option(
        ("--config",),
        "path",
        "Read options from this policy file. Default: the nearest gpucompat.toml or pyproject.toml.",
        "FILE",
    ),
}
_WHERE = {
    "python": Option(
        ("--python",),
        "path",
        "Check this Python: an interpreter, an environment's folder or a conda name. Default: the active one.",
        "PATH",
    ),
    "binary": Option(
        ("--binary",), "paths", "Also check this program or library; it is never run. Repeatable.", "PATH"
    ),
    "cmake": Option(("--cmake",), "paths", "Also check this CMake build folder. Repeatable.", "DIR"),
    "root": Option(("--root",), "path", "Check this root file system in place of this machine.", "DIR"),
    "image": Option(("--image",), "path", "Check this `docker save` or OCI archive; - is standard input.", "FILE"),
    "platform": Option(
        ("--platform",), "text", "Which image of a multi-platform archive, such as linux/arm64.", "NAME"
    ),
    "env": Option(("--env",), "list", "Check as if this variable were set. Repeatable.", "NAME=VALUE"),
    "saved": Option(("--from",), "path", "Check a saved snapshot or report in place of this machine.", "FILE"),
    "project": Option(
        ("--project",),
        "path",
        "Check a project before it is installed: its folder, or a requirements, lock, conda or Docker file.",
        "PATH",
    ),
    "extras": Option(("--extra",), "list", "With --project: install this extra too. Repeatable.", "NAME"),
    "groups": Option(("--group",), "list", "With --project: this group, or pixi environment. Repeatable.", "NAME"),
    "build_args": Option(("--build-arg",), "list", "With --project: a Dockerfile's ARG. Repeatable.", "NAME=VALUE"),
    "resolve": Option(("--resolve",), "switch", "With --project: resolve what is not pinned. Uses uv and the network."),
    "deep": Option(("--deep",), "switch", "Also import the frameworks and run a short test on each GPU."),
    **_TIMEOUT,
}
_RUNNING = {
    "pid": Option(
        ("--pid",), "text", "Also check this running process and its children, by the libraries they have loaded.", "N"
    )
}
_TARGET = {
    "driver": Option(("--driver",), "text", "Check for this driver: 535, R535 or 535.104.05.", "VERSION"),
    "gpu": Option(("--gpu",), "list", 'Check for this GPU: T4, "RTX 4090", sm_75 or 7.5. Repeatable.', "NAME"),
}
_JUDGING = {
    **_TARGET,
    "build": Option(("--build",), "switch", "Also check that CUDA extensions can be compiled here."),
    "require": Option(
        ("--require",), "list", 'Fail unless a version is in range, such as "cuda>=12.4,<13". Repeatable.', "SPEC"
    ),
    "packages": Option(("--package",), "list", "Fail unless this package can use the GPU. Repeatable.", "NAME"),
    "ignore": Option(
        ("--ignore",), "list", "Leave out findings of this name, or of this rule (see -v). Repeatable.", "ID"
    ),
    **_SETTINGS,
}
_VERBOSE = {
    "verbose": Option(
        ("-v", "--verbose"), "switch", "Also show the evidence, the rules' ids and every library that will load."
    )
}
_RESULT = {**_formats(("text", "json", "markdown", "junit", "github")), **_VERBOSE}
_GATING = {
    "fail_on": Option(
        ("--fail-on",),
        "text",
        "Exit 1 on an error (the default), or also on a warning.",
        metavar="LEVEL",
        choices=("error", "warning"),
    ),
    "target": Option(
        ("--target",),
        "list",
        "Check for this set of driver and GPUs from the policy file's [targets]. Repeatable.",
        "NAME",
    ),
}

COMMANDS = {
    "doctor": Command(
        "Find what is wrong with CUDA here, and how to fix it. Bare `gpucompat` does the same. "
        "After the options, `-- COMMAND...` runs a command, and checks what it loads and prints.",
        "gpucompat doctor --python .venv --binary ./marian",
        {
            "all": Option(("--all",), "switch", "Give one line for each Python environment that can be found."),
            **_WHERE,
            **_RUNNING,
            **_JUDGING,
            **_GATING,
            **_RESULT,
        },
    ),
    "check": Command(
        "Test an environment, image or project against a driver and GPU. "
        "It needs no GPU, so it suits CI and container builds. Exits 0 (passed), 1 (failed) or 3 (could not decide). "
        "--python, --root, --image, --project and --from repeat and mix, and each is checked for each --driver. "
        "Beside only images, only roots or only projects, --python says which Python they use.",
        'gpucompat check --driver 535 --gpu A100 --gpu T4 --require "cuda>=12.4,<13"',
        {**_WHERE, **_JUDGING, **_GATING, **_RESULT},
    ),
    "report": Command(
        "Write a bug report to paste into an issue. It is Markdown, without user and host names. "
        "After the options, `-- COMMAND...` runs a command, and reports what it loads and prints.",
        "gpucompat report --log train.log -o report.md",
        {
            "log": Option(("--log",), "paths", "Add the lines of this log that show the failure. Repeatable.", "FILE"),
            "no_redact": Option(("--no-redact",), "switch", "Keep user and host names, home folders and the like."),
            **_WHERE,
            **_RUNNING,
            **_JUDGING,
            **_formats(("markdown", "json", "text")),
            **_VERBOSE,
        },
    ),
    "explain": Command(
        "Explain an error message or a log. It also reads environment dumps, issues and reports.",
        'gpucompat explain -e "Curand error 203"',
        {
            "files": Option((), "paths", "Files to read. With - or none, standard input.", "FILE..."),
            "error": Option(("-e", "--error"), "list", "Explain this text. Repeatable.", "TEXT"),
            "here": Option(("--here",), "switch", "Also look at this machine, for a surer answer."),
            **_WHERE,
            **_JUDGING,
            **_RESULT,
        },
    ),
    "snapshot": Command(
        "Save this machine's facts, to check or compare later. "
        "It is one line of JSON, and includes user and host names.",
        "gpucompat snapshot -o node17.json",
        {
            "redact": Option(("--redact",), "switch", "Leave out user and host names, home folders and the like."),
            **_WHERE,
            **_SETTINGS,
            **_formats(("json",)),
        },
    ),
    "diff": Command(
        "Show what differs between machines. "
        "It takes snapshots or reports, and with many shows the odd ones out. Exits 1 if they differ, "
        "and otherwise 3 if one can't be read.",
        "gpucompat diff good.json bad.json",
        {
            "files": Option(
                (), "paths", "Snapshots, reports, JSON Lines files, or folders of them.", "FILE...", required=True
            ),
            **_formats(("text", "json")),
            "verbose": Option(("-v", "--verbose"), "switch", "Show every difference and name."),
        },
    ),
    "recommend": Command(
        "Print the install command for builds that work here. "
        "They are the newest that fit each other, the driver and the GPU. Exits 1 if none do.",
        'gpucompat recommend "torch<2.8" --driver 535 --gpu V100',
        {
            "package": Option(
                (),
                "list",
                "A framework such as torch or jax, or cuda, with or without versions; or several GPU packages.",
                "PACKAGE...",
                required=True,
            ),
            **_TARGET,
            **{key: _WHERE[key] for key in ("python", "root", "image", "saved", "project", "timeout")},
            **_SETTINGS,
            **_formats(("text", "json")),
        },
    ),
    "rules": Command(
        "List what is checked, or explain one finding.",
        "gpucompat rules driver-too-old",
        {"id": Option((), "text", "A finding's name, or a rule's id.", "ID"), **_formats(("text", "json", "markdown"))},
    ),
    "matrix show": Command(
        "List the compatibility tables, or print one.",
        "gpucompat matrix show torch",
        {
            "table": Option((), "text", "A table or a package.", "TABLE"),
            **_SETTINGS,
            **_formats(("text", "json")),
            "verbose": Option(("-v", "--verbose"), "switch", "Add each row's source and date."),
        },
    ),
    "matrix validate": Command(
        "Find mistakes in the tables, including your own. Exits 1 if there is one.",
        "gpucompat matrix validate --matrices site/",
        _SETTINGS,
    ),
    "matrix update": Command(
        "Install newer tables for this user.",
        "gpucompat matrix update --source /shared/gpucompat-matrices",
        {
            "source": Option(
                ("--source",),
                "path",
                "Where the newer tables are. Default: the policy file's matrix-source.",
                "URL|DIR",
            ),
            "reset": Option(("--reset",), "switch", "Remove the update, and go back to the shipped tables."),
            **_TIMEOUT,
            "config": _SETTINGS["config"],
        },
    ),
}


class _Mistake(Exception):
    """The quick parser does not say what is wrong, because typer will."""


def every(values: Values, key: str) -> list[str]:
    """All the different values of an option of which `values[key]` is the last."""
    if key not in values:
        return []
    return list(dict.fromkeys(values.get(REPEATED, {}).get(key, [values[key]])))


def take(values: Values, key: str, option: Option, value: str) -> None:
    if option.kind in ("list", "paths"):
        values.setdefault(key, []).append(value)
        return
    if key in values:
        values.setdefault(REPEATED, {}).setdefault(key, [values[key]]).append(value)
    values[key] = value


def _values(options: dict[str, Option], words: list[str]) -> Values:
    by_flag = {flag: key for key, option in options.items() for flag in option.flags}
    argument = next((key for key, option in options.items() if not option.flags), None)
    values: Values = {}
    rest = iter(words)
    for word in rest:
        if word == "-" or not word.startswith("-"):
            if argument is None or (argument in values and options[argument].kind == "text"):
                raise _Mistake
            take(values, argument, options[argument], word)
            continue
        flag, equals, attached = word.partition("=")
        key = by_flag.get(flag if word.startswith("--") else word)
        if key is None:
            raise _Mistake
        if options[key].kind == "switch":
            if equals:
                raise _Mistake
            values[key] = True
            continue
        value = attached if equals else next(rest, None)
        if value is None or (options[key].choices and value not in options[key].choices):
            raise _Mistake
        take(values, key, options[key], value)
    if any(option.required and key not in values for key, option in options.items()):
        raise _Mistake
    return values


def split_off_command(words: list[str]) -> tuple[list[str], list[str] | None]:
    """Our own words, and the user's command after `--`. Those that take --pid take a command."""
    if "--" not in words or words[0] not in COMMANDS or "pid" not in COMMANDS[words[0]].options:
        return words, None
    at = words.index("--")
    return words[:at], words[at + 1 :]


def parse(words: list[str]) -> tuple[str, Values] | None:
    """Starting typer would add half to a diagnosis. None leaves help, completion and every mistake to it."""
    name = next((name for name in (" ".join(words[:2]), *words[:1]) if name in COMMANDS), None)
    if name is None:
        return None
    try:
        return name, _values(COMMANDS[name].options, words[len(name.split()) :])
    except _Mistake:
        return None
