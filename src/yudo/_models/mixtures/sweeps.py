"""Passes over the rows of a mixture that has a linear layout, and the objective that they make."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk, Kind, Sample, add_up
from yudo._data.streams.sample import Streamed
from yudo._families.mixtures.linear import Layout
from yudo._models.coordinates import Coordinates
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective
from yudo._numerics.arrays import Array
from yudo._numerics.expansion import Expansion, impossible
from yudo._numerics.lazy import cached_property
from yudo._numerics.threads import parallel_map, spans

#: The most statistics that are kept between sweeps. Beyond it, each block computes its own afresh.
_MOST_KEPT = 2**24
_BLOCK_VALUES = 2**17
#: The rows that first stand for all in the curvature.
GUIDE_ROWS = 8000
#: The most parameters for which standard errors are computed, since they need a dense Hessian.
MOST_WITH_ERRORS = 5000


@dataclass(frozen=True)
class _Lowest:
    """Adding two keeps the `count` lowest rows of both."""

    count: int
    logs: Array
    y: Array
    weights: Array

    def trimmed(self) -> "_Lowest":
        kept = np.argpartition(self.logs, min(self.count, len(self.logs)) - 1)[: self.count]
        return _Lowest(self.count, self.logs[kept], self.y[kept], self.weights[kept])

    def __add__(self, other: "_Lowest") -> "_Lowest":
        pairs = (self.logs, other.logs), (self.y, other.y), (self.weights, other.weights)
        return _Lowest(self.count, *map(np.concatenate, pairs)).trimmed()


class Sweeps:
    def __init__(self, layout: Layout, sample: Sample, k: int, precision: type = np.float64) -> None:
        self.layout, self.sample, self.total = layout, sample, sample.total
        height = len(layout.table(sample.first.y[:1]))
        self._rows = int(np.clip(_BLOCK_VALUES // (height + 3 * k), 512, 2**14))
        self._blocks = sample.blocks(self._rows) if sample.is_held else []
        is_kept = sample.size * height <= _MOST_KEPT
        self._kept: list[Array] | None = (
            parallel_map(lambda block: layout.table(block.y).astype(precision, copy=False), self._blocks)
            if is_kept
            else None
        )
        self._constant = sum(map(self._constant_of, self._blocks))

    def _constant_of(self, block: Chunk) -> Any:
        return block.total(np.broadcast_to(self.layout.constant(block.y), len(block)))

    def _table(self, i: int) -> Array:
        return self._kept[i] if self._kept else self.layout.table(self._blocks[i].y)

    def _sum(self, function: Callable[[Array, Chunk], tuple[Any, ...]]) -> list[Any]:
        if not self.sample.is_held:
            return list(self.sample.fold(lambda block: function(self.layout.table(block.y), block), self._rows))

        def of_blocks(span: slice) -> list[Any]:
            sums: list[Any] = []
            for i in range(span.start, span.stop):
                parts = function(self._table(i), self._blocks[i])
                sums = [a + b for a, b in zip(sums, parts, strict=True)] if sums else list(parts)
            return sums

        groups = parallel_map(of_blocks, spans(len(self._blocks), max(1, len(self._blocks) // 8)))
        return list(add_up(map(tuple, groups)))

    @cached_property
    def table(self) -> Array:
        return np.hstack([self._table(i) for i in range(len(self._blocks))])

    def sweep(self, slopes: Array) -> tuple[Array, Array]:
        """The E step for a batch of tables: their log-likelihoods, −∞ if improper, and their new moments."""
        is_proper = np.asarray(np.isfinite(slopes).all(axis=(1, 2)))
        slopes = np.where(is_proper[:, None, None], slopes, 0.0)
        batch = max(1, _BLOCK_VALUES // (slopes.shape[1] * len(self._blocks[0]))) if self._blocks else len(slopes)

        def of_tables(some: slice) -> list[Any]:
            def sums(table: Array, block: Chunk) -> tuple[Array, Array]:
                shares, logs = shares_and_logs(self.layout.times(slopes[some], table), block.weights)
                return block.total(logs) + (0 if self._blocks else self._constant_of(block)), self.layout.sums(
                    shares, table
                )

            return self._sum(sums)

        values, moments = (
            np.concatenate(p) for p in zip(*parallel_map(of_tables, spans(len(slopes), batch)), strict=True)
        )
        return np.where(is_proper, values + self._constant, -np.inf), self.floored(moments / self.total)

    def floored(self, moments: Array) -> Array:
        """Moments with positive entries where those are needed, and weights that sum to exactly 1."""
        moments = np.maximum(moments, 1e-100) if self.layout.is_positive else moments
        return np.asarray(moments / moments[..., :1].sum(axis=-2, keepdims=True))

    def doubtful(self, slopes: Array, rows: int) -> "Sweeps":
        """About `rows` rows that stand for all in the missing information, to which a row adds only if in doubt."""
        if isinstance(sample := self.sample, Streamed):
            # Asked again for more rows than the pilot has, it must use them all.
            guide = sample.summary or sample.pilot
            return Sweeps(self.layout, guide, len(slopes)) if rows < 6 * guide.size or rows <= GUIDE_ROWS else self
        if sample.size < 2 * rows:
            return self

        def doubt(i: int) -> Array:
            shares = shares_and_logs(self.layout.times(slopes, self._table(i)))[0]
            return np.asarray(self._blocks[i].frequencies * (1 + 1e-9 - np.einsum("jn,jn->n", shares, shares)))

        doubts = np.concatenate(parallel_map(doubt, range(len(self._blocks))))
        chances = np.minimum(doubts * (rows / doubts.sum()), 1)
        picked = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
        chunk = self.sample.chunks[0][picked]
        some = Sweeps(
            self.layout,
            self.sample.changed(lambda _: replace(chunk, weights=chunk.frequencies / chances[picked])),
            len(slopes),
        )
        some.total = self.total
        return some

    def strays(self, slopes: Array, count: int) -> Chunk:
        """The rows of lowest density."""

        def lowest(table: Array, block: Chunk) -> tuple[_Lowest]:
            return (_Lowest(count, self.layout.times(slopes, table).max(axis=0), block.y, block.frequencies).trimmed(),)

        (found,) = self._sum(lowest)
        order = np.argsort(found.logs)
        return Chunk(Kind.EXACT, found.y[order], None, found.weights[order])

    def missing_times(self, slopes: Array, change: Array) -> Array:
        """How the moments of the E step respond to a change of slopes: the missing information times it."""

        def sums(table: Array, block: Chunk) -> tuple[Array]:
            shares, moves = shares_and_logs(self.layout.times(slopes, table))[0], self.layout.times(change, table)
            moves -= np.einsum("jn,jn->n", shares, moves)
            moves *= shares if block.weights is None else shares * block.weights
            return (self.layout.sums(moves, table),)

        return np.asarray(self._sum(sums)[0] / self.total)

    def missing(self, slopes: Array) -> Array:
        """The missing information as a dense matrix over the flattened table."""
        k, size = slopes.shape

        def sums(table: Array, block: Chunk) -> tuple[Array, Array]:
            shares = shares_and_logs(self.layout.times(slopes, table))[0]
            rooted = self.layout.statistics(block.y) * np.sqrt(block.frequencies)
            spread = (shares[:, None] * rooted).reshape(k * size, -1)
            return spread @ spread.T, spread @ rooted.T

        between, within = self._sum(sums)
        for rows in spans(k * size, size):
            between[rows, rows] -= within[rows]
        return np.asarray(between / -self.total)


def shares_and_logs(shares: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """From joint log densities, in place: each component's weighted share of each row, and the row's log density."""
    top = shares.max(axis=-2, keepdims=True)
    shares -= top
    # Smaller shares change nothing, and would slow the products with subnormal numbers.
    np.exp(np.maximum(shares, -230, out=shares), out=shares)
    totals = shares.sum(axis=-2, keepdims=True)
    shares *= (1 if weights is None else weights) / totals
    return shares, (np.log(totals) + top)[..., 0, :]


class MixtureObjective(Objective):
    """The observed information is the complete less the missing (Louis), which takes one pass for any size of θ."""

    has_cheap_gradient = False

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, sweeps: Sweeps) -> None:
        super().__init__(likelihood, coordinates)
        self._sweeps = sweeps

    def on(self, likelihood: Likelihood) -> Objective:
        return Objective(likelihood, self.coordinates)

    def _moments(self, thetas: Array) -> Array:
        return self._sweeps.floored(self._sweeps.layout.from_params(self.coordinates.values(thetas)))

    def values(self, thetas: Array) -> Array:
        return self._sweeps.sweep(self._sweeps.layout.slopes(self._moments(thetas)))[0]

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        size, layout = len(theta), self._sweeps.layout
        if size > MOST_WITH_ERRORS:
            raise ValueError(f"Standard errors need a dense Hessian, whose limit is {MOST_WITH_ERRORS:,} parameters.")
        moments = self._moments(theta[None])
        slopes = layout.slopes(moments)
        (value,), (expected,) = self._sweeps.sweep(slopes)
        if value == -math.inf:
            return impossible(size)
        of_moments, of_slopes = np.empty((2, size, moments.size))
        for some in spans(size, max(1, 2**20 // moments.size)):
            moves = 1e-4 * np.eye(some.stop - some.start, size, some.start)
            change = (self._moments(theta + moves) - self._moments(theta - moves)) / 2e-4
            of_moments[some] = change.reshape(len(moves), -1)
            of_slopes[some] = layout.slopes(moments + 1e-30j * change).imag.reshape(len(moves), -1) * 1e30
        curvature = of_slopes @ (of_moments - of_slopes @ self._sweeps.missing(slopes[0])).T
        gradient = of_slopes @ (expected - moments[0]).ravel()
        return Expansion(float(value), self.mass * gradient, self.mass * (curvature + curvature.T) / 2)
