import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SCALE, Family
from yudo._families.support import NON_NEGATIVE
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2, LOG_2PI


class HalfNormal(Family):
    """The size of a normal error, without its sign.

    Density √(2/π) exp(−y² / (2 scale²)) / scale. SciPy: halfnorm(scale=scale). R: extraDistr::dhnorm(scale).
    """

    params = (SCALE,)
    support = NON_NEGATIVE

    def logpdf(self, xp: Namespace, y: Numbers, scale: Numbers) -> Numbers:
        return LOG_2 - LOG_2PI / 2 - xp.log(scale) - 0.5 * (y / scale) ** 2

    def logcdf(self, y: Numbers, scale: Numbers) -> Numbers:
        x = y / scale / math.sqrt(2)
        return np.where(x < 1, np.log(special.erf(x)), np.log1p(-special.erfc(x)))

    def logsf(self, y: Numbers, scale: Numbers) -> Numbers:
        z = y / scale
        return np.where(z < 1, np.log1p(-special.erf(z / math.sqrt(2))), LOG_2 + special.log_ndtr(-z))

    def quantile(self, q: Numbers, scale: Numbers) -> Numbers:
        return scale * math.sqrt(2) * special.erfinv(q)

    def expectation(self, scale: Numbers) -> Numbers:
        return scale * math.sqrt(2 / math.pi)

    def variance(self, scale: Numbers) -> Numbers:
        return scale**2 * (1 - 2 / math.pi)

    def to_scipy(self, stats: Any, scale: Numbers) -> Any:
        return stats.halfnorm(scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        return {"scale": points.rms(points.y)}

    def condense(self, points: Points) -> Points | None:
        return points.single(points.rms(points.y))
