import math
from typing import Any

import numpy as np

from yudo._families.family import SCALE, SHAPE, Family, Limit, each
from yudo._families.positive.exponential import Exponential
from yudo._families.support import NON_NEGATIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp


class Lomax(Family):
    """A power-law tail that starts at zero (Pareto type II): claim sizes, mixed waiting times.

    P(Y > y) = (1 + y / scale)^−shape. It tends to the exponential as both parameters grow.
    SciPy: lomax(shape, scale=scale). R: actuar::dpareto(shape, scale).
    """

    params = (SHAPE, SCALE)
    support = NON_NEGATIVE
    limits = (Limit({"shape": math.inf, "scale": math.inf}, Exponential()),)

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return xp.log(shape / scale) - (shape + 1) * xp.log1p(y / scale)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log1mexp(NUMPY, self.logsf(y, shape, scale))

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return -shape * np.log1p(y / scale)

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * np.expm1(-np.log1p(-q) / shape)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 1, scale / (shape - 1), np.inf)

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 2, (scale / (shape - 1)) ** 2 * shape / (shape - 2), np.inf)

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.lomax(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        scales = (points.middle_and_spread[0] or points.mean()) * np.array([0.03, 0.5, 2.0, 8.0, 50.0])
        shapes = 1 / points.mean(np.log1p(points.y / scales[:, None]).T)
        return each({"shape": shapes, "scale": scales})

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"shape": 1 / points.mean(np.log1p(points.y / known["scale"]))} if "scale" in known else None
