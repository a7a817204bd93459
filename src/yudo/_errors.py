"""The errors that users are meant to catch, and the wording of refusals."""

import difflib
import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

NEEDS_MEMORY = "needs all the rows in memory, but they are streamed. Load them, or a sample, and pass that instead."


class DataError(ValueError):
    """The data are missing, empty, or of a kind that the model cannot have produced."""


class FitError(RuntimeError):
    """The maximum of the likelihood does not exist or was not found."""


def suggestion(word: str, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices` to a misspelt `word`, or lists them."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    if near := difflib.get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean {names[near[0]]!r}?"
    return f"Choose from: {listing(names.values(), most=40)}." if names else ""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Items quoted and joined, cut short where there are many."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def whole(value: Any, name: str, most: float = math.inf, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        span = f"from {least} " + ("up" if most == math.inf else f"to {most:,}")
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"There is no {name} {value!r}. {suggestion(str(value), choices)}")
    return value
