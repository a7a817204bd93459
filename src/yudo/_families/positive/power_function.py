import math
from typing import Any

import numpy as np

from yudo._families.family import SHAPE, Family, Param, Role
from yudo._families.positive.pareto import Pareto
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points


class PowerFunction(Family):
    """The reciprocal of a Pareto variable, which the generalised gamma becomes at q = ∞.

    P(Y ≤ y) = (y / scale)^shape for y ≤ scale. SciPy: powerlaw(shape, scale=scale).
    """

    params = (SHAPE, Param("scale", LOG, Role.SCALE, end=1))
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return xp.where(y <= scale, xp.log(shape) - xp.log(y) + shape * xp.log(y / scale), -math.inf)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return Pareto().logsf(scale, shape, y)

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return Pareto().logcdf(scale, shape, y)

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * q ** (1 / shape)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * shape / (shape + 1)

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        return (scale / (shape + 1)) ** 2 * shape / (shape + 2)

    def bounds(self, shape: Numbers, scale: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, scale

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.powerlaw(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        shape = self.closed_form(points, known)["shape"]
        return [{"shape": shape, "scale": points.high * np.exp(0.1 / shape)}]

    def closed_form(self, points: Points, known: Params) -> Params:
        scale = known.get("scale", points.high)
        return {"shape": 1 / points.mean(np.log(scale / points.y)), "scale": scale}

    def condense(self, points: Points) -> Points | None:
        return points.pair(points.high, points.high * np.exp(2 * points.mean(np.log(points.y / points.high))))
