"""Weighted averages of distributions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._families.family import Family, Param
from yudo._families.support import Support
from yudo._numerics.arrays import NUMPY, Array, Namespace, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.special import log_sum_exp

#: A quantity of one part, from its family, its parameters and whatever values are being asked about.
Quantity = Callable[..., Numbers]


class Blend(Family):
    """Subclasses say how to take a quantity of every part; all the formulas follow from that."""

    def of_parts(self, quantity: Quantity, params: Params, *values: Numbers) -> tuple[Array, Array]:
        """The quantity of each part and the parts' weights, which broadcast together along a first axis."""
        raise NotImplementedError

    def joint_logs(self, quantity: Quantity, params: Params, *values: Numbers) -> Array:
        logs, weights = self.of_parts(quantity, params, *values)
        return np.asarray(logs + np.log(weights))

    def logpdf(self, xp: Namespace, y: Numbers, /, **params: Numbers) -> Numbers:
        return log_sum_exp(self.joint_logs(lambda part, own, y: part.log_density(y, own), params, y))

    def log_density(self, y: Numbers, params: Params, xp: Namespace = NUMPY) -> Numbers:
        return self.logpdf(xp, y, **params)

    def logcdf(self, y: Numbers, /, **params: Numbers) -> Numbers:
        return np.minimum(log_sum_exp(self.joint_logs(lambda part, own, y: part.log_at_most(y, own), params, y)), 0)

    def logsf(self, y: Numbers, /, **params: Numbers) -> Numbers:
        return np.minimum(log_sum_exp(self.joint_logs(lambda part, own, y: part.log_above(y, own), params, y)), 0)

    def log_between(self, lower: Numbers, upper: Numbers, params: Params) -> Numbers:
        return log_sum_exp(self.joint_logs(lambda part, own, a, b: part.log_between(a, b, own), params, lower, upper))

    def _mean_of(self, quantity: Quantity, params: Params) -> Numbers:
        values, weights = self.of_parts(quantity, params)
        if self.support.ndim:
            return np.tensordot(weights.ravel(), values, 1)
        return np.sum(np.where(weights > 0, weights * values, 0.0), axis=0)

    def expectation(self, /, **params: Numbers) -> Numbers:
        return self._mean_of(lambda part, own: part.expectation(**own), params)

    def variance(self, /, **params: Numbers) -> Numbers:
        means, weights = self.of_parts(lambda part, own: part.expectation(**own), params)
        gaps = means - self.expectation(**params)
        within = self._mean_of(lambda part, own: part.variance(**own), params)
        if self.support.ndim:
            return within + (gaps.T * weights.ravel()) @ gaps
        return np.where(within == math.inf, within, within + np.sum(weights * gaps**2, axis=0))


@dataclass(frozen=True, eq=False)
class Averaged(Blend):
    """One family averaged over a grid of its parameters, which run along their last axis."""

    base: Family
    weights: Array

    @property
    def name(self) -> str:
        return f"Averaged{self.base.name}"

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        return tuple(replace(param, ndim=1) for param in self.base.params)

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.base.support

    @property
    def is_nominal(self) -> bool:  # type: ignore[override]
        return self.base.is_nominal

    @property
    def labels(self) -> Any:
        return self.base.labels  # type: ignore[attr-defined]

    def of_parts(self, quantity: Quantity, params: Params, *values: Numbers) -> tuple[Array, Array]:
        found = quantity(self.base, params, *(np.expand_dims(value, -1) for value in values))
        found = np.moveaxis(found + np.zeros((*self.batch_shape(params), len(self.weights))), -1, 0)
        return found, self.weights.reshape(-1, *[1] * (found.ndim - 1))

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        nodes = rng.choice(len(self.weights), (*size, 1), p=self.weights)
        shape = (*size, len(self.weights))
        picked = {name: np.take_along_axis(np.broadcast_to(v, shape), nodes, -1)[..., 0] for name, v in params.items()}
        return self.base.sample(rng, size, **picked)
