"""Small pieces of English that messages share."""

from collections.abc import Iterable


def listing(words: Iterable[str], most: int = 4) -> str:
    """Gives "a, b and c", without repeats. A list of more than `most` ends in "and 3 more"."""
    items = list(dict.fromkeys(words))
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentences(*parts: str) -> str:
    """Joins those that are not empty."""
    return " ".join(filter(None, parts))
