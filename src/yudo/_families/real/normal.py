from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import Family, Param, Role
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2PI


class Normal(Family):
    """The bell curve: sums of many small effects, and measurement error.

    Density exp(−z²/2) / (sd √2π) with z = (y − mean) / sd. The estimate of sd has divisor n.
    SciPy: norm(mean, sd). R: dnorm(mean, sd).
    """

    params = (Param("mean", role=Role.LOCATION), Param("sd", LOG, Role.SCALE))

    normal_mean = "mean"

    def logpdf(self, xp: Namespace, y: Numbers, mean: Numbers, sd: Numbers) -> Numbers:
        z = (y - mean) / sd
        return -0.5 * z * z - (xp.log(sd) + LOG_2PI / 2)

    def logcdf(self, y: Numbers, mean: Numbers, sd: Numbers) -> Numbers:
        return special.log_ndtr((y - mean) / sd)

    def logsf(self, y: Numbers, mean: Numbers, sd: Numbers) -> Numbers:
        return special.log_ndtr((mean - y) / sd)

    def quantile(self, q: Numbers, mean: Numbers, sd: Numbers) -> Numbers:
        return mean + sd * special.ndtri(q)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], mean: Numbers, sd: Numbers) -> Numbers:
        return rng.normal(mean, sd, size)

    def expectation(self, mean: Numbers, sd: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, sd: Numbers) -> Numbers:
        return sd**2

    def to_scipy(self, stats: Any, mean: Numbers, sd: Numbers) -> Any:
        return stats.norm(mean, sd)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        mean = known["mean"] if "mean" in known else points.mean()
        return {"mean": mean, "sd": points.rms(points.y - mean)}

    def condense(self, points: Points) -> Points | None:
        mean, sd = points.moments
        return points.pair(mean - sd, mean + sd)

    def linked_derivatives(self, y: Numbers, mean: Numbers, sd: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        precision = np.exp(-sd)
        z = (y - mean) * precision
        square, slope = z * z, z * precision
        hessian = [[-(precision**2), -2 * slope], [-2 * slope, -2 * square]]
        return -0.5 * square - (sd + LOG_2PI / 2), [slope, square - 1], hessian
