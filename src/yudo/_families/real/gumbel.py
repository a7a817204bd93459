import math
from typing import Any

import numpy as np

from yudo._families.location_scale import LocationScale
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp_of_log


class Gumbel(LocationScale):
    """Maxima of many light-tailed values, such as a year's highest tide.

    P(Y ≤ y) = exp(−exp(−z)) with z = (y − loc) / scale.
    SciPy: gumbel_r(loc, scale). R: evd::dgumbel(loc, scale).
    """

    def z_logpdf(self, xp: Namespace, z: Numbers) -> Numbers:
        return -z - xp.exp(-z)

    def z_logcdf(self, z: Numbers) -> Numbers:
        return -np.exp(-z)

    def z_logsf(self, z: Numbers) -> Numbers:
        return log1mexp_of_log(NUMPY, -z)

    def z_quantile(self, q: Numbers) -> Numbers:
        return -np.log(-np.log(q))

    def z_moments(self) -> tuple[Numbers, Numbers]:
        return np.euler_gamma, math.pi**2 / 6

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers) -> Any:
        return stats.gumbel_r(loc, scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        scale = known.get("scale") or self.match_moments(points)["scale"]
        # Given the scale, the best loc has a closed form.
        loc = points.low - scale * np.log(points.mean(np.exp((points.low - points.y) / scale)))
        return [{"loc": loc, "scale": scale}]
