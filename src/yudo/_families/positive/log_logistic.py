import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SCALE, SHAPE, Family
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import softplus


class LogLogistic(Family):
    """Lifetimes whose hazard rises and then falls; incomes (the Fisk distribution).

    P(Y ≤ y) = 1 / (1 + (y / scale)^−shape). SciPy: fisk(shape, scale=scale). R: flexsurv::dllogis(shape, scale).
    """

    params = (SHAPE, SCALE)
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        log_y = xp.log(y)
        z = shape * (log_y - xp.log(scale))
        return z - 2 * softplus(xp, z) - log_y + xp.log(shape)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return -softplus(NUMPY, shape * (np.log(scale) - np.log(y)))

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return -softplus(NUMPY, shape * (np.log(y) - np.log(scale)))

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * np.exp(special.logit(q) / shape)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 1, scale / np.sinc(1 / shape), np.inf)

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 2, scale**2 * (1 / np.sinc(2 / shape) - 1 / np.sinc(1 / shape) ** 2), np.inf)

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.fisk(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        mean, sd = points.logs.moments
        return [{"shape": math.pi / math.sqrt(3) / sd, "scale": np.exp(mean)}]
