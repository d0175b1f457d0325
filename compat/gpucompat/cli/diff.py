"""gpucompat diff"""

from collections.abc import Iterator

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.engine.compare import Comparison, compare
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.model.snapshot import Snapshot
from gpucompat.render import data
from gpucompat.render.text import Page
from gpucompat.sources import saved
from gpucompat.system.watchdog import Watchdog

MOST_LINES, MOST_NAMES, MOST_GROUPS = 12, 6, 10


def _names(group: list[str], verbose: bool) -> str:
    shown = group if verbose else group[:MOST_NAMES]
    return ", ".join(shown) + (f" and {len(group) - len(shown)} more" if len(group) > len(shown) else "")


def _heading(found: Comparison, group: list[str], verbose: bool) -> str:
    names = _names(group, verbose)
    if not found.odd_ones():
        return f"Different: {names}"
    if len(group) == 1:
        return f"Odd one out: {names}"
    return f"{len(group)} odd ones out: {names}"


def _add_differences(page: Page, found: Comparison, index: int, most: int | None) -> None:
    """How the group at `index` differs from the first."""
    differences = [one for one in found.differences if one.values[0] != one.values[index]]
    shown = differences[:most]
    for one in shown:
        page.say(f"{one.name}: {one.values[0]} -> {one.values[index]}", f"  {one.area:<12}", style="dim")
    if len(differences) > len(shown):
        page.say(f"{len(differences) - len(shown)} more; -v shows them.", "  ")


def _add_groups(page: Page, found: Comparison, verbose: bool) -> None:
    first, *others = found.groups
    total = sum(map(len, found.groups))
    if not others:
        those = f"The {total} that could be read" if found.unreadable else f"The {total} snapshots"
        page.say(f"{those} are alike in all that matters.")
        return
    if total == 2:
        page.say(f"{first[0]} -> {others[0][0]}", whole="bold")
        _add_differences(page, found, 1, most=None)
        return
    if len(first) > 1:
        page.say(f"{len(first)} of {total} are alike: {_names(first, verbose)}.")
    else:
        page.say(f"All {total} differ. Compared with {first[0]}:")
    shown = others if verbose else others[:MOST_GROUPS]
    for index, group in enumerate(shown, 1):
        page.gap()
        page.say(_heading(found, group, verbose), whole="bold")
        _add_differences(page, found, index, most=None if verbose else MOST_LINES)
    if len(others) > len(shown):
        page.gap()
        page.say(f"{len(others) - len(shown)} more groups; -v shows them.")


def _text(found: Comparison, verbose: bool, colour: bool) -> str:
    page = Page(colour)
    _add_groups(page, found, verbose)
    if found.unreadable:
        page.gap()
        page.say(f"Not compared: {_names([name for name, _ in found.unreadable], verbose)}.", whole="warning")
    return str(page)


def _read(paths: list[str], line: output.ProgressLine) -> Iterator[tuple[str, Snapshot | str]]:
    for number, (name, found) in enumerate(saved.load_many(paths, Watchdog(Policy().timeout)), 1):
        line.turn_to(f"snapshot {number:,}: {name}")
        yield name, found


def run(values: Values) -> int:
    with output.ProgressLine() as line:
        found = compare(_read(values["files"], line))
    if sum(map(len, found.groups)) < 2:
        if found.unreadable:
            name, reason = found.unreadable[0]
            raise InputError(f"{name}: {reason}")
        raise InputError("diff needs at least two snapshots")
    for name, reason in found.unreadable:
        output.progress(f"left out {name}: {reason}")
    if values.get("format") == "json":
        output.write(values, data.dumps(found.to_dict()))
    else:
        output.write(values, _text(found, "verbose" in values, output.coloured(values)))
    if len(found.groups) > 1:
        return output.FAILED
    return output.UNDECIDED if found.unreadable else output.PASSED
