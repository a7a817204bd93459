import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SCALE, SHAPE, Family
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp_of_log


class Weibull(Family):
    """Lifetimes whose hazard rises (shape > 1) or falls (shape < 1) as a power of age; also wind speeds.

    P(Y > y) = exp(−(y / scale)^shape). SciPy: weibull_min(shape, scale=scale). R: dweibull(shape, scale).
    """

    params = (SHAPE, SCALE)
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        log_y = xp.log(y)
        z = shape * (log_y - xp.log(scale))
        return z - xp.exp(z) - log_y + xp.log(shape)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log1mexp_of_log(NUMPY, shape * (np.log(y) - np.log(scale)))

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return -np.exp(shape * (np.log(y) - np.log(scale)))

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * (-np.log1p(-q)) ** (1 / shape)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * special.gamma(1 + 1 / shape)

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        excess = np.expm1(special.gammaln(1 + 2 / shape) - 2 * special.gammaln(1 + 1 / shape))
        return self.expectation(shape, scale) ** 2 * excess

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.weibull_min(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        shape = known.get("shape") or math.pi / math.sqrt(6) / points.logs.moments[1]
        return [{"shape": shape, "scale": self._best_scale(points, shape)}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"scale": self._best_scale(points, known["shape"])} if "shape" in known else None

    def _best_scale(self, points: Points, shape: Numbers) -> Numbers:
        return points.high * points.mean((points.y / points.high) ** shape) ** (1 / shape)
