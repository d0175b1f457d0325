"""The typer application, for help, shell completion and mistakes."""

import inspect
from collections.abc import Callable
from typing import Any

import typer

from gpucompat.cli.options import COMMANDS, Option, Values, take
from gpucompat.model.errors import InputError


def _offering(choices: tuple[str, ...]) -> Callable[[], list[str]] | None:
    return (lambda: list(choices)) if choices else None


def _annotation(option: Option) -> object:
    if option.kind == "switch":
        return bool
    # typer would keep only the last value of an option that is not a list.
    return list[str] | None if option.flags or option.kind == "paths" else str | None


def _parameter(key: str, option: Option) -> inspect.Parameter:
    settings: dict[str, Any] = {"help": option.help, "metavar": option.metavar or None, "show_default": False}
    if option.flags:
        default = typer.Option(
            False if option.kind == "switch" else None,
            *option.flags,
            autocompletion=_offering(option.choices),
            **settings,
        )
    else:
        default = typer.Argument(... if option.required else None, **settings)
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=_annotation(option))


def _recorder(name: str, chosen: list[tuple[str, Values]]) -> Callable[..., None]:
    def record(**given: Any) -> None:
        values: Values = {}
        for key, option in COMMANDS[name].options.items():
            if given[key] is True:
                values[key] = True
                continue
            for value in [given[key]] if isinstance(given[key], str) else given[key] or ():
                if option.choices and value not in option.choices:
                    raise InputError(f"{option.flags[0]} {value!r} is not one of {', '.join(option.choices)}")
                take(values, key, option, value)
        chosen.append((name, values))

    parameters = [_parameter(key, option) for key, option in COMMANDS[name].options.items()]
    record.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    record.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return record


def parse(words: list[str]) -> tuple[str, Values] | None:
    """None if it has printed help or completions."""
    chosen: list[tuple[str, Values]] = []
    settings: dict[str, Any] = {"rich_markup_mode": None, "context_settings": {"help_option_names": ["-h", "--help"]}}
    app = typer.Typer(pretty_exceptions_enable=False, epilog="Example: gpucompat doctor", **settings)
    matrix = typer.Typer(
        help="Show, validate or update the compatibility tables.",
        epilog="Example: gpucompat matrix show gpu",
        **settings,
    )

    @app.callback()
    def gpucompat(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Tells you why your CUDA stack is broken, or that it isn't."""

    for name, command in COMMANDS.items():
        group, _, last = name.rpartition(" ")
        register = (matrix if group else app).command(
            last,
            help=command.help,
            short_help=command.help.partition(". ")[0].rstrip(".") + ".",
            epilog=f"\b\nExample:\n  {command.example}",
        )
        register(_recorder(name, chosen))
    app.add_typer(matrix, name="matrix")
    try:
        app(words, prog_name="gpucompat", standalone_mode=False)
    except Exception as error:
        # Its class is click's or typer's own, by typer's release.
        if not hasattr(error, "format_message"):
            raise
        raise InputError(" ".join(error.format_message().split()).rstrip(".") + "; see --help") from None
    return chosen[0] if chosen else None
