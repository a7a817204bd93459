import math
from typing import Any

import numpy as np

from yudo._families.family import SHAPE, Family, Param, Role
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp


class Pareto(Family):
    """A power law above a least value (type I): city sizes, large losses.

    P(Y > y) = (y / scale)^−shape for y ≥ scale. The estimate of scale is the least value.
    SciPy: pareto(shape, scale=scale). R: actuar::dpareto1(shape, scale).
    """

    params = (SHAPE, Param("scale", LOG, Role.SCALE, end=-1))
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return xp.where(y >= scale, xp.log(shape) - xp.log(y) - shape * xp.log(y / scale), -math.inf)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log1mexp(NUMPY, self.logsf(y, shape, scale))

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return -shape * np.log1p((y - scale) / scale)

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * np.exp(-np.log1p(-q) / shape)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 1, shape * scale / (shape - 1), np.inf)

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 2, (scale / (shape - 1)) ** 2 * shape / (shape - 2), np.inf)

    def bounds(self, shape: Numbers, scale: Numbers) -> tuple[Numbers, Numbers]:
        return scale, math.inf

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.pareto(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        shape = self.closed_form(points, known)["shape"]
        return [{"shape": shape, "scale": points.low * np.exp(-0.1 / shape)}]

    def closed_form(self, points: Points, known: Params) -> Params:
        scale = known.get("scale", points.low)
        return {"shape": 1 / points.mean(np.log(points.y / scale)), "scale": scale}

    def condense(self, points: Points) -> Points | None:
        return points.pair(points.low, points.low * np.exp(2 * points.mean(np.log(points.y / points.low))))
