from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import Family, Param
from yudo._families.support import UNIT_INTERVAL
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.incomplete import log_beta_lower
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LARGE, log_binomial


class Beta(Family):
    """Proportions strictly between 0 and 1.

    Density y^(a − 1) (1 − y)^(b − 1) / B(a, b). Give `mean` or `precision` to use that pair instead, where
    a = mean·precision and b = (1 − mean)·precision. SciPy: beta(a, b). R: dbeta(a, b).
    """

    params = (Param("a", LOG), Param("b", LOG))
    support = UNIT_INTERVAL

    def logpdf(self, xp: Namespace, y: Numbers, a: Numbers, b: Numbers) -> Numbers:
        def as_binomial(y: Numbers, a: Numbers, b: Numbers) -> Numbers:
            return log_binomial(xp, a, b, y, 1 - y) + xp.log(a / (a + b) * b) - xp.log(y) - xp.log1p(-y)

        def textbook(y: Numbers, a: Numbers, b: Numbers) -> Numbers:
            return (a - 1) * xp.log(y) + (b - 1) * xp.log1p(-y) + (xp.gammaln(a + b) - xp.gammaln(a) - xp.gammaln(b))

        return xp.branch(a + b > LARGE, as_binomial, textbook, y, a, b)

    def logcdf(self, y: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return log_beta_lower(a, b, y, 1 - y)

    def logsf(self, y: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return log_beta_lower(b, a, 1 - y, y)

    def quantile(self, q: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return special.betaincinv(a, b, q)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], a: Numbers, b: Numbers) -> Numbers:
        return rng.beta(a, b, size)

    def expectation(self, a: Numbers, b: Numbers) -> Numbers:
        return a / (a + b)

    def variance(self, a: Numbers, b: Numbers) -> Numbers:
        return a * b / ((a + b) ** 2 * (a + b + 1))

    def to_scipy(self, stats: Any, a: Numbers, b: Numbers) -> Any:
        return stats.beta(a, b)

    def starts(self, points: Points, known: Params) -> list[Params]:
        mean, sd = points.moments
        total = max(mean * (1 - mean) / sd**2 - 1, 0.01)
        return [{"a": mean * total, "b": (1 - mean) * total}]

    def condense(self, points: Points) -> Points | None:
        # Two points with the same geometric means of y and of 1 − y are the roots of a quadratic.
        near, far = np.exp(points.logs.mean()), np.exp(points.mean(np.log1p(-points.y)))
        gap = 1 - near - far
        if gap < 1e-4 or far < 1e-2:
            return None
        greater = (1 + near**2 - far**2 + np.sqrt(gap * (1 - near + far) * ((1 + near) ** 2 - far**2))) / 2
        return points.pair(near**2 / greater, greater)
