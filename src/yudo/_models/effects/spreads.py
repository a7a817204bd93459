"""θ of a mixed model: the fixed coordinates, and then a Cholesky factor for each random effect.

The factor's entries are free in sign. The likelihood is even in them, so a variance of zero is an ordinary peak.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._models.coordinates import Coordinate, Coordinates
from yudo._models.effects.terms import Effect
from yudo._numerics.arrays import Array, Params


@dataclass(frozen=True, eq=False)
class Spread:
    """The covariance of one effect: its coefficients are root @ u, for standard normal u."""

    effect: Effect
    owner: Coordinate
    #: The owner's place among the linear predictors, and the effect's among the owner's.
    slot: int
    place: int
    span: slice

    @property
    def width(self) -> int:
        return len(self.effect.names)

    @property
    def entries(self) -> tuple[Array, Array]:
        """Rows and columns of the factor, a column at a time."""
        columns, rows = np.triu_indices(self.width)
        return rows, columns

    def factor(self, theta: Array) -> Array:
        factor = np.zeros((self.width, self.width))
        factor[self.entries] = theta[self.span]
        return factor

    def root(self, theta: Array) -> Array:
        """In the user's units, on the link scale."""
        return np.asarray(self.owner.unit * self.effect.whitener @ self.factor(theta))

    def estimates(self, theta: Array) -> Params:
        sds = np.linalg.norm(root := self.root(theta), axis=1)
        correlations = [
            np.clip(root[i] @ root[j] / sds[i] / sds[j], -1, 1) if sds[i] and sds[j] else 0.0
            for i, j in itertools.combinations(range(self.width), 2)
        ]
        return dict(zip(self.effect.keys(self.owner.name), [*sds, *correlations], strict=True))

    def placed(self, theta: Array, start: Params) -> Array:
        """This spread's part of θ, with some estimates replaced. It stays off zero, where the slope vanishes."""
        values = [np.full(1, start.get(key, value), float) for key, value in self.estimates(theta).items()]
        (factor,) = self.effect.factors(values) / self.owner.unit
        return np.asarray(np.linalg.cholesky(factor @ factor.T + 1e-3 * np.eye(self.width))[self.entries])

    def edges(self, theta: Array) -> set[str]:
        """The estimates that lie on the boundary because the covariance is singular."""
        if np.diag(self.factor(theta)).all():
            return set()
        return {key for i, (key, value) in enumerate(self.estimates(theta).items()) if i >= self.width or value == 0}


class MixedCoordinates(Coordinates):
    def __init__(self, fixed: Coordinates) -> None:
        self.fixed, self.parts, self.size = fixed, fixed.parts, fixed.size
        self.spreads = []
        for slot, part in enumerate(fixed.parts):
            for place, effect in enumerate(part.predictor.effects if part.predictor else ()):
                count = len(effect.names) * (len(effect.names) + 1) // 2
                self.spreads.append(Spread(effect, part, slot, place, slice(self.size, self.size + count)))
                self.size += count
        self.metric = np.append(fixed.metric, np.ones(self.size - fixed.size))

    def estimates(self, theta: Array) -> Params:
        return super().estimates(theta) | {k: v for spread in self.spreads for k, v in spread.estimates(theta).items()}

    def jacobians(self, theta: Array) -> Iterator[tuple[list[str], slice, Any]]:
        yield from super().jacobians(theta)
        for spread in self.spreads:
            keys = [key for key in spread.estimates(theta) if key not in spread.edges(theta)]
            moves = 1e-7 * np.eye(spread.span.stop - spread.span.start, len(theta), spread.span.start)
            ends = [[spread.estimates(theta + side * move) for move in moves] for side in (1, -1)]
            slopes = [[(up[key] - down[key]) / 2e-7 for up, down in zip(*ends, strict=True)] for key in keys]
            if keys:
                yield keys, spread.span, np.array(slopes)
