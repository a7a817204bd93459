import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._families.family import Family, Uncertainty
from yudo._families.location_scale import LocationScale
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2


@dataclass(frozen=True)
class Laplace(LocationScale):
    """Two exponential tails back to back: the likelihood of the median and of least absolute deviations.

    Density exp(−|z|) / (2 scale) with z = (y − loc) / scale.
    SciPy: laplace(loc, scale). R: extraDistr::dlaplace(loc, scale).
    """

    smoothing: float = 0.0
    sums_deviations = True

    def z_logpdf(self, xp: Namespace, z: Numbers) -> Numbers:
        return -LOG_2 - (xp.sqrt(z * z + self.smoothing**2) if self.smoothing else xp.abs(z))

    def z_logcdf(self, z: Numbers) -> Numbers:
        return np.where(z < 0, z - LOG_2, np.log1p(-np.exp(-z) / 2))

    def z_quantile(self, q: Numbers) -> Numbers:
        return np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q))

    def z_moments(self) -> tuple[Numbers, Numbers]:
        return 0.0, 2.0

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers) -> Any:
        return stats.laplace(loc, scale)

    def smoothed(self, width: float) -> Family:
        return Laplace(width)

    def closed_form(self, points: Points, known: Params) -> Params | None:
        loc = known["loc"] if "loc" in known else points.median()
        deviations = points.y - loc
        return {"loc": loc, "scale": points.mean(np.abs(deviations, out=deviations))}

    def uncertainty(self, total: float, estimates: Params, points: Points, known: Params) -> Uncertainty:
        # The observed information is zero between data points and infinite on them; the expected is n / scale².
        error = float((known | estimates)["scale"] / math.sqrt(total))
        return Uncertainty(dict.fromkeys(estimates, error), lambda: error**2 * np.eye(len(estimates)))
