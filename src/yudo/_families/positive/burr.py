import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SCALE, Family, Limit, Param, each
from yudo._families.positive.pareto import Pareto
from yudo._families.positive.weibull import Weibull
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp, log1mexp_of_log, softplus


class Burr(Family):
    """A flexible law for incomes and losses (type XII), with separate powers for the body and the tail.

    P(Y > y) = (1 + (y / scale)^c)^−k. It tends to the Weibull as k grows, and to the Pareto as c does.
    SciPy: burr12(c, k, scale=scale). R: actuar::dburr(k, c, scale=scale).
    """

    params = (Param("c", LOG), Param("k", LOG), SCALE)
    support = POSITIVE
    limits = (
        Limit({"k": math.inf, "scale": math.inf}, Weibull(), keeps={"c": "shape"}),
        Limit({"c": math.inf, "k": 0.0}, Pareto(), keeps={"scale": "scale"}),
    )

    def logpdf(self, xp: Namespace, y: Numbers, c: Numbers, k: Numbers, scale: Numbers) -> Numbers:
        log_y = xp.log(y)
        z = c * (log_y - xp.log(scale))
        tail = softplus(xp, z)
        return (z - tail) - k * tail - log_y + xp.log(c * k)

    def logcdf(self, y: Numbers, c: Numbers, k: Numbers, scale: Numbers) -> Numbers:
        z = c * (np.log(y) - np.log(scale))
        return log1mexp_of_log(NUMPY, np.log(k) + np.where(z < -40, z, np.log(softplus(NUMPY, z))))

    def logsf(self, y: Numbers, c: Numbers, k: Numbers, scale: Numbers) -> Numbers:
        return -k * softplus(NUMPY, c * (np.log(y) - np.log(scale)))

    def quantile(self, q: Numbers, c: Numbers, k: Numbers, scale: Numbers) -> Numbers:
        t = -np.log1p(-q) / k
        return scale * np.exp((t + log1mexp(NUMPY, -t)) / c)

    def _moment(self, order: Numbers, c: Numbers, k: Numbers) -> Numbers:
        return np.where(c * k > order, k * special.beta(k - order / c, 1 + order / c), np.inf)

    def expectation(self, c: Numbers, k: Numbers, scale: Numbers) -> Numbers:
        return scale * self._moment(1, c, k)

    def variance(self, c: Numbers, k: Numbers, scale: Numbers) -> Numbers:
        return np.where(c * k > 2, scale**2 * (self._moment(2, c, k) - self._moment(1, c, k) ** 2), np.inf)

    def to_scipy(self, stats: Any, c: Numbers, k: Numbers, scale: Numbers) -> Any:
        return stats.burr12(c, k, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        # c·log(Y / scale) has mean ψ(1) − ψ(k) and variance ψ′(1) + ψ′(k).
        mean, sd = points.logs.moments
        ks = np.array([known["k"]] if "k" in known else [0.1, 0.4, 1.0, 2.5, 10.0])
        cs = np.full(len(ks), known["c"]) if "c" in known else np.sqrt(special.zeta(2, 1) + special.zeta(2, ks)) / sd
        scales = np.exp(mean + (special.digamma(ks) + np.euler_gamma) / cs)
        return each({"c": cs, "k": ks, "scale": scales})
