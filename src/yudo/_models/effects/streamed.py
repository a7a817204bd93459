"""One grouping's effects, on rows that are streamed.

A group's rows may lie in any parts, but its log-likelihood at a quadrature node is a sum over them like any other.
So passes find the groups' modes, then the sums at nodes around them, and then the derivatives there.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._errors import NEEDS_MEMORY
from yudo._models.effects import quadrature
from yudo._models.effects.blocks import Block, members_of
from yudo._models.effects.objective import MixedObjective
from yudo._models.effects.spreads import MixedCoordinates
from yudo._models.likelihood import Likelihood
from yudo._numerics.arrays import Array

MOST_GROUPS = 10**6


@dataclass(frozen=True)
class _ByGroup:
    """Sums for some of the groups, which run along the last axis. They pile up until it pays to add them."""

    pieces: tuple[tuple[Array, Array], ...]

    def __add__(self, other: "_ByGroup") -> "_ByGroup":
        pile = _ByGroup(self.pieces + other.pieces)
        sizes = [len(groups) for groups, _ in pile.pieces]
        return pile if sum(sizes) < 2 * max(sizes) else _ByGroup((pile._added(),))

    def _added(self) -> tuple[Array, Array]:
        everyone = np.unique(np.concatenate([groups for groups, _ in self.pieces]))
        totals = np.zeros((*self.pieces[0][1].shape[:-1], len(everyone)))
        for groups, sums in self.pieces:
            totals[..., np.searchsorted(everyone, groups) if len(groups) < len(everyone) else slice(None)] += sums
        return everyone, totals

    def whole(self) -> Array:
        return self._added()[1]


class StreamedMixedObjective(MixedObjective):
    def __init__(self, likelihood: Likelihood, coordinates: MixedCoordinates) -> None:
        super().__init__(likelihood, coordinates)
        count, width = len(coordinates.spreads[0].effect.levels), sum(own.width for own in coordinates.spreads)
        if not self.refinements or count > MOST_GROUPS:
            raise ValueError(
                f"A model with several groupings, more than 3 effects a group or {MOST_GROUPS:,} groups {NEEDS_MEMORY}"
            )
        #: The groups' modes and the roots of their posterior covariances, as last found, and for which θ.
        self._modes, self._roots = np.zeros((count, width)), np.tile(np.eye(width), (count, 1, 1))
        self._centred_at, self._bend = np.full(coordinates.size, np.nan), np.zeros(0)
        self._weighed: dict[int, tuple[Array, Array]] = {}

    def _fold(self, function: Callable[[Block, Array], tuple[Any, ...]]) -> tuple[Any, ...]:
        """`function` takes a block and its groups. The first of its results is by group, and the others are totals."""
        fixed, spreads = self._fixed, self.coordinates.spreads

        def of_chunk(chunk: Chunk) -> tuple[Any, ...]:
            in_order = chunk[np.argsort(members_of(chunk, spreads[0]).groups, kind="stable")]
            block = Block([in_order], fixed, spreads, spreads[0].effect.group)
            by_group, *totals = function(block, block.levels[0])
            return _ByGroup(((block.levels[0], by_group),)), *totals

        by_group, *totals = self.likelihood.sample.fold(
            of_chunk, 2 * self._rows, threads=self.likelihood.family.built_in
        )
        return by_group.whole(), *totals

    def _around(self, theta: Array, modes: Array) -> tuple[Array, Array, Array]:
        """Each group's log joint density at `modes`, with its gradient and curvature."""
        basis, width = self.basis, modes.shape[1]

        def sums(block: Block, groups: Array) -> tuple[Any, ...]:
            loadings, slots = block.loadings(theta), block.slots
            effects = modes[groups].T.take(block.pattern.groups, axis=-1)
            logs, slopes, bends = block.rows(block.moved(block.base(theta), loadings, effects), basis, 2)
            pulls = loadings * np.array([slopes[slot] for slot in slots])
            products = loadings[:, None] * loadings * np.array([[bends[i][j] for j in slots] for i in slots])
            stacked = np.vstack([logs, pulls, products.reshape(width**2, -1)])
            return quadrature.by_group(block, stacked), np.array([[entry.sum() for entry in row] for row in bends])

        found, self._bend = self._fold(sums)
        values = np.where(np.isfinite(found).all(axis=0), found[0] - np.sum(modes**2, axis=1) / 2, -np.inf)
        return values, found[1 : 1 + width].T - modes, found[1 + width :].T.reshape(-1, width, width) + np.eye(width)

    def _centre(self, theta: Array) -> bool:
        """Newton's method for all groups at once. One that loses goes halfway back."""
        if np.array_equal(theta, self._centred_at):
            return True
        modes, origins, best = self._modes, np.zeros_like(self._modes), np.full(len(self._modes), -np.inf)
        for attempt in range(100):
            values, slopes, bends = self._around(theta, modes)
            is_better = values > best - 1e-7 - 1e-12 * np.abs(values)
            if attempt >= 8 and np.isinf(np.maximum(best, values)).any():
                break
            sizes, axes = np.linalg.eigh(np.where(is_better[:, None, None], bends, np.eye(modes.shape[1])))
            covariances = (axes / np.where(sizes > 0, sizes, 1 - sizes)[:, None]) @ axes.mT
            steps = np.where(is_better[:, None], (covariances @ slopes[..., None])[..., 0], (origins - modes) / 2)
            if is_better.all() and (self.is_exact or np.vecdot(steps, slopes).max() < 1e-4):
                self._modes, self._roots = modes + steps, np.linalg.cholesky(covariances)
                self._centred_at, self._weighed = theta.copy(), {}
                return True
            origins, best = np.where(is_better[:, None], modes, origins), np.where(is_better, values, best)
            modes = modes + np.clip(steps, -5, 5)
        return False

    def _at_nodes(self, theta: Array, order: int, then: Callable[..., tuple[Any, ...]]) -> tuple[Any, ...]:
        modes, roots, count, basis = self._modes, self._roots, self.nodes, self.basis

        def sums(block: Block, groups: Array) -> tuple[Any, ...]:
            u = quadrature.placed(modes[groups], roots[groups], count)
            of_rows = u.take(block.pattern.groups, axis=-1)
            predictors = block.moved(block.base(theta), block.loadings(theta), of_rows)
            return then(block, groups, (u, of_rows), *block.rows(predictors, basis, order))

        return self._fold(sums)

    def group_values(self, theta: Array) -> Array:
        if not self._centre(theta):
            return np.array([-math.inf])
        if self.nodes not in self._weighed:
            (logs,) = self._at_nodes(theta, 0, lambda block, _, __, logs, *___: (quadrature.by_group(block, logs),))
            u = quadrature.placed(self._modes, self._roots, self.nodes)
            self._weighed[self.nodes] = quadrature.weighed(logs, u, self._roots, self.nodes)
        return self._weighed[self.nodes][0]

    def _sums(self, theta: Array) -> list[Any] | None:
        if not math.isfinite(value := self.group_values(theta).sum()):
            return None
        shares, size = self._weighed[self.nodes][1], len(theta)

        def derivatives(block: Block, groups: Array, nodes: Any, _: Array, slopes: Any, bends: Any) -> tuple[Any, ...]:
            return quadrature.scores_and_curvature(block, nodes, slopes, bends, shares[:, groups], size)

        scores, curvature = self._at_nodes(theta, 2, derivatives)
        sums = [self._bend, value, *quadrature.by_louis(scores, shares, curvature)]
        return sums if all(np.isfinite(item).all() for item in sums) else None

    def conditional_effects(self, theta: Array) -> list[tuple[Array, Array]]:
        self._centre(theta)
        found, first = [], 0
        for spread in self.coordinates.spreads:
            own, root = slice(first, first := first + spread.width), spread.root(theta)
            found.append((self._modes[:, own] @ root.T, np.linalg.norm(root @ self._roots[:, own], axis=-1)))
        return found
