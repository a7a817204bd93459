"""Observations that are known only to lie in an interval."""

from collections.abc import Callable
from typing import Any

import numpy as np

from yudo._data.columns import Table, as_numbers
from yudo._errors import DataError
from yudo._numerics.arrays import Array


class Censored:
    """Rows that each lie in the closed interval from `lower` to `upper`. Pass it as `y`.

    Equal ends are an exact value, and an end may be infinite. Binned data are intervals with `weights=`.
    Each argument is an array or the name of a column.

    >>> lifetimes = Censored.right([410, 980, 1200], event=[True, True, False])
    """

    def __init__(self, lower: Any, upper: Any) -> None:
        self._sources = {"lower": lower, "upper": upper}

    @classmethod
    def right(cls, time: Any, event: Any) -> "Censored":
        """Lifetimes: exactly `time` where `event` is true, and at least `time` where it is false."""
        return cls._flagged(time=time, event=event)

    @classmethod
    def left(cls, value: Any, detected: Any) -> "Censored":
        """Readings: exactly `value` where `detected` is true, and at most `value`, the limit, where it is false."""
        return cls._flagged(value=value, detected=detected)

    @classmethod
    def _flagged(cls, **sources: Any) -> "Censored":
        censored = cls.__new__(cls)
        censored._sources = sources
        return censored

    def _columns(self, table: Table) -> dict[str, Array]:
        """The two columns, under the names that messages use for them."""
        columns = {}
        for role, source in self._sources.items():
            name, column = table.read(source, role)
            if column.ndim != 1:
                raise DataError(f"{name} must be a single column.")
            columns[name if name not in columns else role] = as_numbers(column, name)
        return columns

    def _ends(self, columns: dict[str, Array], where: Callable[[int], str]) -> tuple[Array, Array]:
        """The lower and upper ends, from `_columns` without their missing rows."""
        (first_name, first), (second_name, second) = columns.items()

        def refuse(wrong: Array, message: str) -> None:
            if wrong.any():
                i = int(np.argmax(wrong))
                raise DataError(f"{message}, but {where(i)} has {first[i]:g} and {second[i]:g}.")

        if "lower" in self._sources:
            refuse(first > second, f"{first_name} must not be above {second_name}")
            return first, second
        refuse(
            (second != 0) & (second != 1),
            f"{second_name} must be true/false or 1/0 (for other codes, compare first, as in status == 2)",
        )
        if "time" in self._sources:
            return first, np.where(second == 1, first, np.inf)
        return np.where(second == 1, first, -np.inf), first
