import math
from typing import Any

from scipy import special

from yudo._families.location_scale import LocationScale
from yudo._numerics.arrays import NUMPY, Namespace, Numbers
from yudo._numerics.special import softplus


class Logistic(LocationScale):
    """A bell with exponential tails, whose distribution function is the sigmoid.

    P(Y ≤ y) = 1 / (1 + exp(−z)) with z = (y − loc) / scale.
    SciPy: logistic(loc, scale). R: dlogis(loc, scale).
    """

    def z_logpdf(self, xp: Namespace, z: Numbers) -> Numbers:
        return z - 2 * softplus(xp, z)

    def z_logcdf(self, z: Numbers) -> Numbers:
        return -softplus(NUMPY, -z)

    def z_quantile(self, q: Numbers) -> Numbers:
        return special.logit(q)

    def z_moments(self) -> tuple[Numbers, Numbers]:
        return 0.0, math.pi**2 / 3

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers) -> Any:
        return stats.logistic(loc, scale)
