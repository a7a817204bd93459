from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import Family, Param, Uncertainty
from yudo._families.proportions import proportion_uncertainty, softmax_derivatives
from yudo._families.support import Support
from yudo._numerics.arrays import Array, Namespace, Numbers, Params
from yudo._numerics.links import SOFTMAX
from yudo._numerics.points import Points
from yudo._numerics.special import log_poisson


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """Rows of counts over the same categories. Each row's total is taken as given, and totals may differ.

    Mass n! ∏ pⱼ^yⱼ / yⱼ!. Samples and moments use the total `n=`: by default the fitted rows' totals, or 1.
    SciPy: multinomial(n, p). R: dmultinom(n, p).
    """

    totals: Points | None = None
    params = (Param("p", SOFTMAX, ndim=1),)
    support = Support("rows of whole numbers from 0 up", low=0.0, includes_low=True, discrete=True, ndim=1)

    def logpdf(self, xp: Namespace, y: Numbers, p: Numbers) -> Numbers:
        n = xp.sum(y, axis=-1)
        return xp.sum(log_poisson(xp, y, n[..., None] * p), axis=-1) - log_poisson(xp, n, n)

    @property
    def _totals(self) -> Points:
        return self.totals or Points(np.ones(1))

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], p: Numbers) -> Numbers:
        totals = self._totals
        shares = None if totals.weights is None else totals.weights / totals.total
        return rng.multinomial(rng.choice(totals.y.astype(np.int64), size, p=shares), p / p.sum(-1, keepdims=True))

    def expectation(self, p: Numbers) -> Numbers:
        return self._totals.mean() * p

    def variance(self, p: Numbers) -> Numbers:
        mean, sd = self._totals.moments
        outer = p[..., None] * p[..., None, :]
        return mean * (p[..., None] * np.eye(p.shape[-1]) - outer) + sd**2 * outer

    def to_scipy(self, stats: Any, p: Numbers) -> Any:
        if self._totals.low != self._totals.high:
            raise TypeError("SciPy's multinomial has one total, and these rows' totals differ: give n=.")
        return stats.multinomial(int(self._totals.low), p)

    def starts(self, points: Points, known: Params) -> list[Params]:
        counts = points.mean() + 0.5 / points.total
        return [{"p": counts / counts.sum()}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"p": points.mean() / points.mean().sum()}

    def condense(self, points: Points) -> Points | None:
        return points.single(points.mean())

    def carrier(self, y: Array) -> Numbers:
        return special.gammaln(y.sum(axis=1) + 1) - special.gammaln(y + 1).sum(axis=1)

    def uncertainty(self, total: float, estimates: Params, points: Points, known: Params) -> Uncertainty:
        return proportion_uncertainty(estimates["p"], total * points.mean().sum())

    def linked_derivatives(self, y: Numbers, p: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        value, gradient, hessian = softmax_derivatives(y, p)
        return value + self.carrier(y), gradient, hessian
