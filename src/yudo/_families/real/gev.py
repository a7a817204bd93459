import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import LOC, SCALE, Param, each
from yudo._families.location_scale import LocationScale
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import expm1_over, log1mexp_of_log, log1p_over


class GEV(LocationScale):
    """The generalised extreme value law of block maxima: annual floods, record winds.

    P(Y ≤ y) = exp(−(1 + shape·z)^(−1/shape)) with z = (y − loc) / scale. A positive shape is the heavy tail, and 0
    is Gumbel. SciPy: genextreme(−shape, loc, scale). R: evd::dgev(loc, scale, shape).
    """

    params = (LOC, SCALE, Param("shape"))

    def z_logpdf(self, xp: Namespace, z: Numbers, shape: Numbers) -> Numbers:
        t = log1p_over(xp, z, shape)
        return xp.where(xp.abs(t) < math.inf, -(1 + shape) * t - xp.exp(-t), -math.inf)

    def z_logcdf(self, z: Numbers, shape: Numbers) -> Numbers:
        return -np.exp(-log1p_over(NUMPY, z, shape))

    def z_logsf(self, z: Numbers, shape: Numbers) -> Numbers:
        return log1mexp_of_log(NUMPY, -log1p_over(NUMPY, z, shape))

    def z_quantile(self, q: Numbers, shape: Numbers) -> Numbers:
        return expm1_over(NUMPY, -np.log(-np.log(q)), shape)

    def z_moments(self, shape: Numbers) -> tuple[Numbers, Numbers]:
        def log_gamma_over(x: Numbers) -> Numbers:
            """log Γ(1 − x) / x, by its series where the division would lose digits."""
            series = np.euler_gamma + sum(special.zeta(k) / k * x ** (k - 1) for k in range(2, 8))
            return np.where(np.abs(x) < 0.01, series, special.gammaln(1 - x) / x)

        first, second = log_gamma_over(shape), log_gamma_over(2 * shape)
        gap = np.where(np.abs(shape) < 1e-8, math.pi**2 / 6, 2 * (second - first) / shape)
        variance = np.exp(2 * shape * first) * expm1_over(NUMPY, gap, shape**2)
        return np.where(shape < 1, expm1_over(NUMPY, first, shape), np.inf), np.where(shape < 0.5, variance, np.inf)

    def bounds(self, loc: Numbers, scale: Numbers, shape: Numbers) -> tuple[Numbers, Numbers]:
        end = loc - scale / shape
        return np.where(shape > 0, end, -np.inf), np.where(shape < 0, end, np.inf)

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers, shape: Numbers) -> Any:
        return stats.genextreme(-shape, loc, scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        # Quantiles that are evenly spaced on the Gumbel scale have gaps that grow by exp(shape) from one to the next.
        low, middle, high = points.quantile(np.exp(-np.exp([0.8, -0.7, -2.2])))
        guess = np.log((high - middle) / (middle - low)) / 1.5
        shapes = [known["shape"]] if "shape" in known else [guess if np.isfinite(guess) else 0.1, -0.4, 0.05, 0.7]
        start = self.match_quartiles(points, shape=np.array(shapes))
        farthest = start["shape"] * (start["loc"] - np.where(start["shape"] > 0, points.low, points.high))
        return each(start | {"scale": np.maximum(start["scale"], 1.03 * farthest)})
