import math
from typing import Any

import numpy as np

from yudo._families.family import SCALE, Family
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2, log1mexp_of_log


class Rayleigh(Family):
    """The length of a two-dimensional normal vector: wave heights, signal amplitudes.

    P(Y > y) = exp(−y² / (2 scale²)). SciPy: rayleigh(scale=scale). R: extraDistr::drayleigh(scale).
    """

    params = (SCALE,)
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, scale: Numbers) -> Numbers:
        return xp.log(y) - 2 * xp.log(scale) - 0.5 * (y / scale) ** 2

    def carrier(self, y: Numbers) -> Numbers:
        return np.log(y)

    def logcdf(self, y: Numbers, scale: Numbers) -> Numbers:
        return log1mexp_of_log(NUMPY, 2 * np.log(y / scale) - LOG_2)

    def logsf(self, y: Numbers, scale: Numbers) -> Numbers:
        return -0.5 * (y / scale) ** 2

    def quantile(self, q: Numbers, scale: Numbers) -> Numbers:
        return scale * np.sqrt(-2 * np.log1p(-q))

    def expectation(self, scale: Numbers) -> Numbers:
        return scale * math.sqrt(math.pi / 2)

    def variance(self, scale: Numbers) -> Numbers:
        return scale**2 * (2 - math.pi / 2)

    def to_scipy(self, stats: Any, scale: Numbers) -> Any:
        return stats.rayleigh(scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        return {"scale": points.rms(points.y) / math.sqrt(2)}

    def condense(self, points: Points) -> Points | None:
        return points.single(points.rms(points.y))
