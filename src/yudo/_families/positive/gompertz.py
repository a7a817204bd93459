from typing import Any

import numpy as np

from yudo._families.family import Family, Limit, Param
from yudo._families.positive.exponential import Exponential
from yudo._families.support import NON_NEGATIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import expm1_over, log1mexp, log1p_over


class Gompertz(Family):
    """Adult mortality: a hazard that grows exponentially with age.

    Hazard rate·exp(shape·y), with shape ≥ 0; it is exponential at 0.
    SciPy: gompertz(rate / shape, scale=1 / shape). R: flexsurv::dgompertz(shape, rate).
    """

    params = (Param("shape", LOG, edges=(0.0,)), Param("rate", LOG))
    support = NON_NEGATIVE
    limits = (Limit({"shape": 0.0}, Exponential(), keeps={"rate": "rate"}),)

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, rate: Numbers) -> Numbers:
        return xp.log(rate) + shape * y - rate * expm1_over(xp, y, shape)

    def logcdf(self, y: Numbers, shape: Numbers, rate: Numbers) -> Numbers:
        return log1mexp(NUMPY, self.logsf(y, shape, rate))

    def logsf(self, y: Numbers, shape: Numbers, rate: Numbers) -> Numbers:
        return -rate * expm1_over(NUMPY, y, shape)

    def quantile(self, q: Numbers, shape: Numbers, rate: Numbers) -> Numbers:
        return log1p_over(NUMPY, -np.log1p(-q) / rate, shape)

    def to_scipy(self, stats: Any, shape: Numbers, rate: Numbers) -> Any:
        return stats.expon(scale=1 / rate) if np.all(shape == 0) else stats.gompertz(rate / shape, scale=1 / shape)

    def starts(self, points: Points, known: Params) -> list[Params]:
        shapes = np.array([0.03, 0.15, 0.4, 0.8, 1.25]) / points.moments[1]
        return [{"shape": shape, "rate": self._best_rate(points, shape)} for shape in shapes]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"rate": self._best_rate(points, known["shape"])} if "shape" in known else None

    def _best_rate(self, points: Points, shape: Numbers) -> Numbers:
        return 1 / points.mean(expm1_over(NUMPY, points.y, shape))
