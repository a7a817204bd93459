"""Small samples that stand in for large ones: exactly, faithfully, or only fairly."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yudo._data.chunks import BLOCK, Chunk, Kind, Sample
from yudo._numerics.arrays import Array
from yudo._numerics.threads import parallel_map, spans

#: A sample with no more rows than this is used whole.
SMALL = 3000
_BINS = 384
#: Towards each end, a bin holds at most this share of the rows beyond it, so that the tails keep their detail.
_GROWTH = 0.04


def _shared(summarise: Callable[[Sample], Sample]) -> Callable[[Sample], Sample]:
    @functools.wraps(summarise)
    def cached(sample: Sample) -> Sample:
        if summarise not in sample.cache:
            summary = summarise(sample)
            sample.cache[summarise] = None if summary is sample else summary
        return sample.cache[summarise] or sample

    return cached


@_shared
def collapse_ties(sample: Sample) -> Sample:
    """Each distinct row once, with its frequency. The likelihood is the same."""
    if sample.has_columns or sample.chunks[0].y.ndim > 1:
        return sample
    return sample.changed(_distinct)


def collapse_rows(sample: Sample) -> Sample:
    """Each distinct row of a table of counts once, with its frequency, where rows can be told apart by one number."""
    (chunk,) = sample.chunks
    radices = chunk.y.max(axis=0) + 1
    if np.log2(radices).sum() > 53:
        return sample
    _, firsts, places = np.unique(chunk.y @ np.cumprod([1, *radices[:-1]]), return_index=True, return_inverse=True)
    return sample.changed(lambda _: Chunk(chunk.kind, chunk.y[firsts], None, np.bincount(places, chunk.frequencies)))


def _distinct(chunk: Chunk) -> Chunk:
    if chunk.upper is not None:
        pairs, places = np.unique(chunk.y + 1j * chunk.upper, return_inverse=True)
        return Chunk(chunk.kind, pairs.real.copy(), pairs.imag.copy(), np.bincount(places, chunk.weights))
    low, high = chunk.points.low, chunk.points.high
    if high - low < 2 * len(chunk) and abs(low) < 2**52:
        places = chunk.y.astype(np.intp)
        if np.array_equal(places, chunk.y):
            places -= int(low)
            counts = np.bincount(places, chunk.weights)
            seen = np.flatnonzero(counts)
            return Chunk(chunk.kind, seen + low, None, counts[seen].astype(float))
    values, places = np.unique(chunk.y, return_inverse=True)
    return Chunk(chunk.kind, values, None, np.bincount(places, chunk.weights).astype(float))


@_shared
def quantile_summary(sample: Sample) -> Sample:
    """The tails as they are, and each quantile bin as two points with its first three moments.

    That is two-point Gaussian quadrature on the data, so the sum of any smooth function is nearly unchanged.
    """
    return sample.changed(lambda chunk: _distinct(chunk) if chunk.kind is Kind.BETWEEN else _summarise(chunk))


def _summarise(chunk: Chunk) -> Chunk:
    """Blocks are summarised apart, in cache and in parallel, and then their summaries together."""
    if len(chunk) <= SMALL:
        return chunk

    def of_block(rows: slice) -> Array:
        y, weights = chunk.y[rows], None if chunk.weights is None else chunk.weights[rows]
        if weights is None:
            return _gauss_points(np.sort(y), None, _bin_edges(len(y)))
        order = np.argsort(y)
        return _gauss_points(y[order], weights[order], _bin_edges(len(y)))

    values, shares = np.hstack(parallel_map(of_block, spans(len(chunk), 2 * BLOCK)))
    return _summarise(_distinct(Chunk(chunk.kind, values[shares > 0], None, shares[shares > 0])))


@functools.lru_cache(maxsize=16)
def _bin_edges(n: int) -> Array:
    half = [0]
    while half[-1] < n // 2:
        half.append(half[-1] + max(1, min(int(half[-1] * _GROWTH), n // _BINS)))
    rising = np.array(half[:-1])
    return np.unique(np.concatenate([rising, [n // 2], n - rising]))


def _gauss_points(y: Array, weights: Array | None, edges: Array) -> Array:
    """A row of values and a row of weights, two for each bin of the sorted `y`."""
    starts, counts = edges[:-1], np.diff(edges)
    first, last = y[starts], y[edges[1:] - 1]
    width = np.where(last > first, last - first, 1.0)
    x = y - np.repeat(first, counts)
    x /= np.repeat(width, counts)
    total = counts if weights is None else np.add.reduceat(weights, starts)
    power = x if weights is None else x * weights
    mean = np.add.reduceat(power, starts) / total
    square = np.add.reduceat(power := power * x, starts) / total
    cube = np.add.reduceat(np.multiply(power, x, out=power), starts) / total
    variance = np.maximum(square - mean**2, 0)
    lean = np.where(variance > 1e-14, (cube - mean * (3 * variance + mean**2)) / (2 * variance), 0.0)
    half_gap = np.sqrt(lean**2 + variance)
    upper_share = np.where(half_gap > 0, (1 - lean / half_gap) / 2, 0.0)
    values = np.clip(first + width * (mean + lean + np.array([-half_gap, half_gap])), first, last)
    return np.array([values.ravel(), (total * np.array([1 - upper_share, upper_share])).ravel()])


def subsample(sample: Sample, rows: int) -> Sample:
    """About `rows` random rows of each chunk and its extremes, weighted up to the chunk's total."""

    def thin(chunk: Chunk) -> Chunk:
        if len(chunk) <= rows:
            return chunk
        # One row from each stretch is fair however the rows are sorted.
        picked = ((np.arange(rows) + np.random.default_rng(0).random(rows)) * (len(chunk) / rows)).astype(int)
        extremes = [np.argmin(chunk.y), np.argmax(chunk.y)] if chunk.y.ndim == 1 else []
        picked = np.append(picked[~np.isin(picked, extremes)], np.array(extremes, int))
        part = chunk[picked]
        is_extreme = np.isin(picked, extremes)
        weights = part.frequencies
        growth = (chunk.points.total - weights[is_extreme].sum()) / weights[~is_extreme].sum()
        return replace(part, weights=np.where(is_extreme, weights, weights * growth))

    return sample.changed(thin)


def shifted(sample: Sample, origin: float, columns: frozenset[str]) -> Sample:
    """The sample, and those of its `columns` that are positions on its scale, measured from `origin`."""

    def shift(chunk: Chunk) -> Chunk:
        moved = {name: column - origin if name in columns else column for name, column in chunk.columns.items()}
        upper = None if chunk.upper is None else chunk.upper - origin
        return replace(chunk, y=chunk.y - origin, upper=upper, columns=moved)

    key = (origin, columns)
    if key not in sample.cache:
        sample.cache[key] = sample.changed(shift, origin)
    moved: Sample = sample.cache[key]
    return moved
