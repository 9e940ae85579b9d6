"""Telling a new class from a slip of the keyboard."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

from echosight_runtime.errors import InputError

ALIKE = 0.75  # one wrong letter in four


def lookalike(name: str, classes: Collection[str]) -> str | None:
    """The class that `name` may be a misspelling of. Model numbers that differ are meant to."""

    def likeness(other: str) -> float:
        if re.findall(r"\d+", name) != re.findall(r"\d+", other):
            return 0.0
        return SequenceMatcher(None, name.casefold(), other.casefold()).ratio()

    nearest = max(sorted(set(classes) - {name}), key=likeness, default=None)
    return nearest if nearest and likeness(nearest) >= ALIKE else None


def refuse_misspellings(
    typed: Collection[str], classes: Collection[str], declared: Collection[str]
) -> None:
    """`declared` are the names that are meant to be new."""
    for name in sorted(set(typed) - set(classes) - set(declared)):
        if meant := lookalike(name, classes) or lookalike(name, typed):
            raise InputError(
                f"{name!r} would be a new class, but looks like {meant!r}; nothing was enrolled. "
                f"Correct it, or insist with --new-class {name!r}"
            )
