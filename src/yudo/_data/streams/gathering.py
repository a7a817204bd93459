"""Picking, tallying and joining the rows of parts, in ways that give the same result however they were split."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from yudo._data.columns import Column, Labels, sorted_labels
from yudo._data.rows import Rows
from yudo._errors import DataError
from yudo._numerics.arrays import Array


def joined(parts: Sequence[Rows]) -> Rows:
    """Rows that have weights and positions, one after another."""
    first = parts[0]

    def column(name: str, pieces: list[Column]) -> Column:
        labelled = [piece for piece in pieces if isinstance(piece, Labels)]
        if not labelled:
            return np.concatenate(pieces)  # type: ignore[arg-type]
        if len(labelled) < len(pieces):
            text, numbers = (
                next(p for p, own in zip(parts, pieces, strict=True) if isinstance(own, Labels) == is_text)
                for is_text in (True, False)
            )
            raise DataError(f"{name} holds text in {text.where(0)}, but numbers in {numbers.where(0)}.")
        levels = list(dict.fromkeys(itertools.chain(*(piece.levels for piece in labelled))))
        # An order that was declared is kept, since the first level is the baseline.
        is_sorted = all(list(piece.levels) == sorted_labels(piece.levels) for piece in labelled)
        everything = tuple(sorted_labels(levels) if is_sorted else levels)
        return Labels(np.concatenate([piece.codes_in(everything) for piece in labelled]), everything)

    is_censored = any(part.upper is not None for part in parts)
    return replace(
        first,
        y=column(first.name, [part.y for part in parts]),
        upper=np.concatenate([np.asarray(part.y if part.upper is None else part.upper) for part in parts])
        if is_censored
        else None,
        weights=np.concatenate([np.asarray(part.weights) for part in parts]),
        columns={name: column(f"column {name!r}", [part.columns[name] for part in parts]) for name in first.columns},
        positions=np.concatenate([np.asarray(part.positions) for part in parts]),
    )


def vectors(column: Column) -> list[Column]:
    """One for each value of a row."""
    if column.ndim == 1:
        return [column]
    return [Labels(codes, column.levels) for codes in column.codes.T] if isinstance(column, Labels) else list(column.T)


def is_whole(values: Column) -> bool:
    if isinstance(values, Labels) or values.dtype.kind != "f":
        return True
    return all(np.array_equal(np.rint(some), some) for some in (values[:64], values))


def cells(columns: Iterable[Column]) -> tuple[Array, int]:
    """A code for each combination of values, and a bound on the codes that is at most a few times the rows."""
    codes, size = np.zeros(1, np.intp), 1
    for column in columns:
        if isinstance(column, Labels):
            own, count = column.codes, len(column.levels)
        elif (reach := float(column.max()) - float(low := column.min())) < 2 * len(column) and is_whole(column):
            own, count = np.subtract(column, low, dtype=float).astype(np.intp), int(reach) + 1
        else:
            values, own = np.unique(column, return_inverse=True)
            count = len(values)
        codes, size = own if size == 1 else codes * count + own, size * count
        if size > 4 * len(codes):
            values, codes = np.unique(codes, return_inverse=True)
            size = len(values)
    return codes, size


def some_of_each(columns: Sequence[Column], count: int) -> Array:
    """The places of `count` rows of each combination of values, or of all the rows of a rarer one."""
    codes, size = cells(columns)
    picks = np.full((count, size), -1)
    for i in range(count):
        picks[i, codes[i::count]] = np.arange(i, len(codes), count)
    if not (is_short := np.asarray((picks < 0).any(axis=0) & (picks >= 0).any(axis=0))).any():
        return picks[picks >= 0]
    rare = np.flatnonzero(is_short[codes])
    rare = rare[np.argsort(codes[rare], kind="stable")]
    is_early = np.arange(len(rare)) - np.searchsorted(codes[rare], codes[rare]) < count
    return np.concatenate([picks[(picks >= 0) & ~is_short], rare[is_early]])


def extremes(values: Array, *, beside_zero: bool = False) -> list[int]:
    """The places of the least value, the greatest, and one that is not whole; and the ends of those that are not 0."""
    places = [int(values.argmin()), int(values.argmax())]
    if beside_zero:
        for place, far in zip(places[:2], (math.inf, -math.inf), strict=True):
            if values[place] == 0:
                others = np.where(values == 0, far, values)
                places.append(int(others.argmin() if far > 0 else others.argmax()))
    if not is_whole(values):
        head = values[:64] if not is_whole(values[:64]) else values
        places.append(int(np.argmax(np.rint(head) != head)))
    return places


def tallied(rows: Rows, most: float) -> tuple[Array, Array] | None:
    """One place for each distinct row, and its total weight; None unless they are discrete and few enough."""
    everything = [rows.y, *([] if rows.upper is None else [rows.upper]), *rows.columns.values()]
    columns = [vector for column in everything for vector in vectors(column)]
    if not all(is_whole(column[:64]) for column in columns) or not all(map(is_whole, columns)):
        return None
    codes, size = cells(columns)
    totals, places = np.bincount(codes, rows.weights, size), np.zeros(size, np.intp)
    places[codes] = np.arange(len(codes))
    return (places[totals > 0], totals[totals > 0].astype(float)) if np.count_nonzero(totals) <= most else None
