"""The exact median of streamed rows, which no summary holds."""

import math
from typing import Any

import numpy as np

from yudo._data.chunks import BLOCK, Chunk, Kind, Sample
from yudo._data.streams.sample import Streamed
from yudo._data.summaries import quantile_summary
from yudo._numerics.arrays import Array


def near_median(sample: Streamed, centre: float | None) -> Sample:
    """Rows with the same sum of absolute deviations from `centre` or, if that is None, from near their median.

    The rows on each side of a window count as one, at their mean. Each pass narrows the window some fiftyfold.
    """
    reach = 0.004 if sample.summary else 0.02
    low, high = (sample.summary or sample.pilot).first.points.quantile([0.5 - reach, 0.5 + reach])
    low, high = (low, high) if centre is None else (centre, centre)
    while True:
        y, weights, is_exact = _window(sample, low, high)
        first, last = np.searchsorted(np.cumsum(weights), sample.total / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
        if centre is not None or (is_exact and low <= y[first] and y[last] <= high):
            return Sample((Chunk(Kind.EXACT, y, None, weights),), sample.low, sample.high)
        if y[first] < low or y[last] > high:
            low, high = sample.low if y[first] < low else low, sample.high if y[last] > high else high
        else:
            low, high = max(y[max(first - 8, 0)], low), min(y[min(last + 8, len(y) - 1)], high)


def _window(sample: Streamed, low: float, high: float) -> tuple[Array, Array, bool]:
    """Sorted weighted points, and whether those within the window are the rows themselves."""

    def thinned(y: Array, weights: Array, is_exact: bool) -> tuple[Any, ...]:
        values, places = np.unique(y, return_inverse=True)
        inside = Chunk(Kind.EXACT, values, None, np.bincount(places, weights, len(values)))
        if len(values) > 2 * BLOCK:
            inside, is_exact = quantile_summary(Sample((inside,), low, high)).first, False
        return inside.y, inside.weights, is_exact

    def work(part: Sample) -> tuple[Any, ...]:
        rows, y = part.first, part.first.y
        sides = [
            [rows.total(y < low), rows.total(np.minimum(y - low, 0))],
            [rows.total(y > high), rows.total(np.maximum(y - high, 0))],
        ]
        inside = rows[np.flatnonzero((low <= y) & (y <= high))]
        return np.array(sides, float), *thinned(inside.y, inside.frequencies, True)

    def merge(parts: list[Any]) -> tuple[Any, ...]:
        sides, ys, weights, flags = zip(*parts, strict=True)
        return sum(sides), *thinned(np.concatenate(ys), np.concatenate(weights), all(flags))

    ((under, shortfall), (over, excess)), y, weights, is_exact = sample.reduce(work, merge)
    y = np.hstack(
        [math.nextafter(low + shortfall / under, -math.inf), y, math.nextafter(high + excess / over, math.inf)]
    )
    weights = np.hstack([under, weights, over])
    return y[weights > 0], weights[weights > 0], is_exact
