"""Blocks of rows that share no random effect with any other, and the mode of the effects within one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._models.effects.spreads import MixedCoordinates, Spread
from yudo._models.effects.system import Pattern, System
from yudo._models.effects.terms import Members
from yudo._models.regression import RegressionObjective
from yudo._numerics.arrays import Array
from yudo._numerics.stencil import Basis

#: The most effects, outside the largest grouping, that may be linked together: their curvature is a dense matrix.
MOST_CROSSED = 10_000


def members_of(chunk: Chunk, spread: Spread) -> Members:
    members: Members = chunk.columns[spread.owner.name].members[spread.place]
    return members


@dataclass(frozen=True)
class Mode:
    u: Array
    #: The log joint density there, less the constant of the standard normals.
    value: float
    system: System
    #: Each row's linear predictors without its effects, and the multipliers of its effects.
    base: list[Array]
    loadings: Array
    #: Each row's weighted derivatives by its predictors.
    slopes: list[Array]
    bends: list[list[Array]]


class Block:
    def __init__(self, chunks: list[Chunk], fixed: RegressionObjective, spreads: list[Spread], lead: str) -> None:
        self.chunks, self._fixed = chunks, fixed
        self.spreads = sorted(spreads, key=lambda spread: spread.effect.group != lead)
        self.size = sum(map(len, chunks))
        self._cuts = np.cumsum([0, *map(len, chunks)])
        self._weights = None if chunks[0].weights is None else np.concatenate([chunk.frequencies for chunk in chunks])
        self.columns = [np.vstack([members_of(chunk, s).columns for chunk in chunks]).T.copy() for s in self.spreads]
        #: For each of a row's effects, the predictor that it adds to.
        self.slots = [spread.slot for spread in self.spreads for _ in range(spread.width)]
        self.levels, local, others, rest = [], [], [], 0
        for spread in self.spreads:
            levels, codes = np.unique(
                np.concatenate([members_of(c, spread).groups for c in chunks]), return_inverse=True
            )
            self.levels.append(levels)
            local.append(codes)
            if spread.effect.group != lead:
                others += [rest + codes * spread.width + i for i in range(spread.width)]
                rest += len(levels) * spread.width
        if rest > MOST_CROSSED:
            raise ValueError(
                f"{rest:,} random effects are crossed with those of {lead}; the limit is {MOST_CROSSED:,}."
            )
        width = len(self.slots) - len(others)
        self.pattern = Pattern(local[0], len(self.levels[0]), width, np.array(others, int).reshape(-1, self.size), rest)
        self._u = np.zeros(self.pattern.lead + rest)
        self._system: System | None = None

    def design(self, slot: int) -> Array:
        """The columns of one predictor's fixed part, as rows."""
        name = self._fixed.coordinates.parts[slot].name
        if name not in self.chunks[0].columns:
            return np.ones((1, self.size))
        designs = [chunk.columns[name] for chunk in self.chunks]
        parts = [d.dense if d.sparse is None else np.vstack([d.dense, d.sparse.T.toarray()]) for d in designs]
        return np.asarray(parts[0] if len(parts) == 1 else np.hstack(parts))

    def base(self, theta: Array) -> list[Array]:
        def of_part(part: Any) -> Array:
            if part.predictor is None:
                return np.asarray(theta[part.span])
            return np.concatenate([part.predictors(theta, chunk.columns[part.name])[0] for chunk in self.chunks])

        return [of_part(part) for part in self._fixed.coordinates.parts]

    def loadings(self, theta: Array) -> Array:
        return np.vstack([spread.factor(theta).T @ z for spread, z in zip(self.spreads, self.columns, strict=True)])

    def moved(self, base: list[Array], loadings: Array, effects: Any) -> list[Array]:
        """The predictors, given each row's own effects as one array for each of its columns."""
        predictors = list(base)
        for slot, loading, effect in zip(self.slots, loadings, effects, strict=True):
            predictors[slot] = predictors[slot] + loading * effect
        return predictors

    def rows(self, predictors: list[Array], basis: Basis, order: int) -> tuple[Array, list[Array], list[list[Array]]]:
        """Each row's weighted log-likelihood and its derivatives up to `order`. Predictors may have batch axes."""
        shape, units = np.broadcast_shapes(*(u.shape for u in predictors)), self._fixed.units
        found = []
        for chunk, first, last in zip(self.chunks, self._cuts, self._cuts[1:], strict=False):
            own = [(u if u.shape[-1] == 1 else u[..., first:last])[..., None, :] for u in predictors]
            found.append(
                self._fixed.derivatives(own, chunk, basis, order) if order else (self._fixed.terms(own, chunk),)
            )

        def joined(pick: Any, unit: float) -> Array:
            parts = [
                np.broadcast_to(pick(one), (*shape[:-1], len(c))) for one, c in zip(found, self.chunks, strict=True)
            ]
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
            return np.asarray(
                whole * (unit * self._weights) if self._weights is not None else whole if unit == 1 else whole * unit
            )

        count = range(len(predictors))
        slopes = [joined(lambda one, i=i: one[1][i], units[i]) for i in count if order]
        bends = [
            [joined(lambda one, i=i, j=j: one[2][i][j], -units[i] * units[j]) for j in count]
            for i in count
            if order == 2
        ]
        return joined(lambda one: one[0], 1.0), slopes, bends

    def collect(self, loadings: Array, by_slot: Any) -> Array:
        """Aᵀv, for a value v of each predictor of each row."""
        terms = loadings * np.array([by_slot[slot] for slot in self.slots])
        return np.bincount(self.pattern.places.ravel(), terms.ravel(), len(self._u))

    def _factorised(self, loadings: Array, bends: list[list[Array]]) -> tuple[System, bool]:
        """The curvature, and whether it is the true one: away from the mode it may need making positive."""
        products = loadings[:, None] * loadings * np.array([[bends[i][j] for j in self.slots] for i in self.slots])
        if self._system is not None and np.array_equal(products, self._system.products):
            return self._system, True
        try:
            self._system = System(self.pattern, products)
        except np.linalg.LinAlgError:
            return System(self.pattern, np.abs(products) * np.eye(len(loadings))[:, :, None] * len(loadings)), False
        return self._system, True

    def mode(self, theta: Array, basis: Basis, tolerance: float) -> Mode | None:
        """Newton's method from the last mode found or, failing that, from zero. None where there is no likelihood."""
        base, loadings = self.base(theta), self.loadings(theta)
        for start in (self._u, np.zeros_like(self._u)):
            try:
                if found := self._climb(start, base, loadings, basis, tolerance * len(start)):
                    self._u = found.u
                    return found
            except np.linalg.LinAlgError:
                continue
        return None

    def _climb(self, u: Array, base: list[Array], loadings: Array, basis: Basis, tolerance: float) -> Mode | None:
        def at(u: Array) -> tuple[float, list[Array], list[list[Array]]]:
            logs, slopes, bends = self.rows(self.moved(base, loadings, u[self.pattern.places]), basis, 2)
            value = float(logs.sum() - u @ u / 2)
            return value if math.isfinite(value + sum(slope.sum() for slope in slopes)) else -math.inf, slopes, bends

        (value, slopes, bends), previous = at(u), math.inf
        for _ in range(200 if value > -math.inf else 0):
            system, is_true = self._factorised(loadings, bends)
            gradient = self.collect(loadings, slopes) - u
            step = system.solve(gradient)
            decrement = step @ gradient
            if decrement < tolerance or previous / 2 < decrement < 1e-9:
                return Mode(u, value, system, base, loadings, slopes, bends) if is_true else None
            for factor in 0.5 ** np.arange(40):
                if (trial := at(u + factor * step))[0] > value - 1e-7 - 1e-13 * abs(value):
                    break
            else:
                return None
            u, (value, slopes, bends), previous = u + factor * step, trial, decrement if is_true else math.inf
        return None


def partition(fixed: RegressionObjective, coordinates: MixedCoordinates, rows: int) -> list[Block]:
    """Blocks of about `rows` rows, each made of whole sets of groups that are linked through shared rows."""
    from scipy.sparse import coo_array, csgraph

    chunks, spreads = fixed.likelihood.sample.chunks, coordinates.spreads
    codes = {s.effect.group: np.concatenate([members_of(chunk, s).groups for chunk in chunks]) for s in spreads}
    lead = max(codes, key=lambda group: codes[group].max() * sum(s.width for s in spreads if s.effect.group == group))
    sets = codes[lead]
    if len(codes) > 1:
        firsts = np.cumsum([0, *(own.max() + 1 for own in codes.values())])
        nodes = np.array(list(codes.values())) + firsts[:-1, None]
        links = coo_array(
            (np.ones(nodes[1:].size), (np.tile(nodes[0], len(nodes) - 1), nodes[1:].ravel())), (firsts[-1],) * 2
        )
        sets = csgraph.connected_components(links, directed=False)[1][nodes[0]]
    # A block's dense part grows as the cube of its effects, so each of those counts for many rows.
    sizes = np.bincount(sets)
    for group, own in codes.items():
        if group != lead:
            sizes += 50 * np.bincount(sets[np.unique(own, return_index=True)[1]], minlength=len(sizes))
    blocks = np.unique((np.cumsum(sizes) - sizes) // rows, return_inverse=True)[1][sets]
    pieces: list[list[Chunk]] = [[] for _ in range(blocks.max() + 1)]
    for chunk, first in zip(chunks, np.cumsum([0, *map(len, chunks)]), strict=False):
        own = blocks[first : first + len(chunk)]
        order = np.lexsort([codes[lead][first : first + len(chunk)], own])
        for piece, part in zip(
            pieces, np.split(order, np.cumsum(np.bincount(own, minlength=len(pieces)))), strict=False
        ):
            piece += [chunk[part]] if len(part) else []
    return [Block(piece, fixed, spreads, lead) for piece in pieces]
