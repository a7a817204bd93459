from typing import Any

import numpy as np

from yudo._families.family import Family, Param, Role
from yudo._families.support import NON_NEGATIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp


class Exponential(Family):
    """Waiting times at a constant hazard.

    Density rate·exp(−rate·y). SciPy: expon(scale=1 / rate). R: dexp(rate).
    """

    params = (Param("rate", LOG, Role.RATE),)
    support = NON_NEGATIVE

    def logpdf(self, xp: Namespace, y: Numbers, rate: Numbers) -> Numbers:
        return xp.log(rate) - rate * y

    def logcdf(self, y: Numbers, rate: Numbers) -> Numbers:
        return log1mexp(NUMPY, -rate * y)

    def logsf(self, y: Numbers, rate: Numbers) -> Numbers:
        return -rate * y

    def quantile(self, q: Numbers, rate: Numbers) -> Numbers:
        return -np.log1p(-q) / rate

    def expectation(self, rate: Numbers) -> Numbers:
        return 1 / rate

    def variance(self, rate: Numbers) -> Numbers:
        return 1 / rate**2

    def to_scipy(self, stats: Any, rate: Numbers) -> Any:
        return stats.expon(scale=1 / rate)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        return {"rate": 1 / points.mean()}

    def condense(self, points: Points) -> Points | None:
        return points.single(points.mean())
