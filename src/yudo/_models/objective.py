"""A likelihood as a function of θ, with derivatives."""

import math
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._models.coordinates import Coordinates
from yudo._models.likelihood import Likelihood
from yudo._numerics import stencil
from yudo._numerics.arrays import EPSILON, Array, Params
from yudo._numerics.expansion import Expansion, impossible
from yudo._numerics.stencil import Basis

#: How often a stencil that reaches outside the support is shrunk before the point counts as impossible.
SHRINKS = 7


class Objective:
    """Where all rows share their parameters, one broadcast call evaluates a whole stencil of values of θ."""

    #: Whether a gradient alone costs much less than a full expansion.
    has_cheap_gradient = True
    #: Set where a function has been seen to lose more digits than the size of its value explains.
    measured_noise = 0.0

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        self.likelihood, self.coordinates = likelihood, coordinates
        #: The number of observations, which sets the scale of every tolerance.
        self.mass = likelihood.sample.total
        self.metric = coordinates.metric
        #: The largest decrement that can pass for a peak. Inside a rounded kink, even a small one may not.
        self.coarsest = min(1e-4, likelihood.family.smoothing / 100 or 1.0)

    def on(self, likelihood: Likelihood) -> "Objective":
        """The objective of the same model on other rows."""
        return type(self)(likelihood, self.coordinates)

    def reach(self, step: Array) -> float:
        return self.coordinates.reach(step)

    def noise(self, value: float) -> float:
        """The rounding error to expect in a value."""
        return max(4 * EPSILON * (abs(value) + self.mass), self.measured_noise)

    def values(self, thetas: Array) -> Array:
        """The log-likelihood at each row of `thetas`; −∞ wherever it is not a finite number."""
        totals = self.likelihood.total(self.coordinates.values(thetas[:, None]), len(thetas))
        return totals if math.isfinite(totals.sum()) else np.where(np.isfinite(totals), totals, -np.inf)

    def value(self, theta: Array) -> float:
        return float(self.values(theta[None])[0])

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        """Derivatives up to `order`, by a stencil that suits the curvature of an expansion `near` θ."""
        size = len(theta)
        basis = (near and near.next_basis) or Basis.initial(size)
        wanted_basis = basis
        for _ in range(SHRINKS):
            values = self.values(theta + stencil.offsets(size, order) @ basis.steps.T)
            if values.min() > -np.inf:
                break
            if values[0] == -np.inf:
                return impossible(size)
            basis = basis.shrunk()
        else:
            return impossible(size)
        value = float(values[0])
        if order == 1:
            return Expansion(value, stencil.gradient(values, size), None, basis.steps)
        expansion = Expansion(value, *stencil.gradient_and_curvature(values, size), basis.steps)
        expansion.is_cramped = basis is not wanted_basis
        # Long enough for seven digits beyond the noise, yet a small share of a standard error.
        noise = self.noise(value)
        wanted = max(min(3e7 * noise, 4e-4), 1e4 * noise)
        if smoothing := self.likelihood.family.smoothing:
            wanted = min(wanted, max(0.1 * smoothing, 1e3 * noise))
        expansion.next_basis, expansion.is_accurate = basis.adapted(*expansion.spectrum, wanted, self.metric)
        return expansion

    def confirm(self, theta: Array, guide: Expansion) -> Expansion:
        """The value and gradient, where `guide` has the right curvature: that makes one-sided differences exact."""
        if guide.frame is None or not guide.is_accurate:
            return self.expand(theta, guide, order=1)
        values = self.values(np.vstack([theta, theta + guide.frame.T]))
        if values.min() == -np.inf:
            return self.expand(theta, guide, order=1)
        return Expansion(float(values[0]), values[1:] - values[0] + np.diagonal(guide.curvature) / 2, None, guide.frame)

    def row_values(self, theta: Array, block: Chunk) -> Params:
        """The free parameters for the rows of a block."""
        return self.coordinates.values(theta)

    def scores(self, theta: Array, near: Expansion, block: Chunk) -> Any:
        """Each row's gradient per coordinate, as the rows of a matrix."""
        steps = (near.next_basis or Basis.initial(len(theta))).steps
        thetas = theta + stencil.offsets(len(theta), 1) @ steps.T
        terms = self.likelihood.terms(block, self.coordinates.values(thetas[:, None]))
        terms = np.broadcast_to(terms, (len(thetas), len(block)))
        return np.linalg.solve(steps.T, stencil.gradient(terms, len(theta))).T


def finite_or_impossible(value: Any) -> float:
    return float(value) if math.isfinite(value) else -math.inf
