"""Distributions of the environment that a copy from elsewhere hides."""

from collections.abc import Collection, Iterator

from gpucompat.model.consumer import HiddenCopy, Setting
from gpucompat.probes.context import Context
from gpucompat.probes.python.environment import Environment


def _entries_of_pythonpath(context: Context) -> dict[str, str]:
    """By their real paths."""
    entries = filter(None, context.machine.entries("PYTHONPATH"))
    return {context.files.real(context.machine.absolute(entry)): entry for entry in entries}


def _what_puts_first(site: str, environment: Environment, of_pythonpath: Collection[str]) -> Setting:
    if site in of_pythonpath:
        return "PYTHONPATH"
    # In a new interpreter, only the user site and PYTHONPATH come before an environment's own folder.
    return "sys.path" if site in environment.added else "user site"


def hidden_copies(context: Context, environment: Environment, names: Collection[str]) -> Iterator[HiddenCopy]:
    """Those of `names` that are installed in the environment's own folder, and imported from another."""
    own, entries = environment.python.site, _entries_of_pythonpath(context)
    for loser in environment.packages.all:
        winner = environment.packages.get(loser.name)
        if winner is None or loser.name not in names or loser.site != own or winner.site == own:
            continue
        yield HiddenCopy(
            name=loser.name,
            release=loser.version,
            site=loser.site,
            winner_site=winner.site,
            setting=_what_puts_first(winner.site, environment, entries),
            entry=entries.get(winner.site, ""),
        )
