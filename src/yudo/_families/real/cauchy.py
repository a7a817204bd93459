import math
from typing import Any

import numpy as np

from yudo._families.location_scale import LocationScale
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.points import Points


class Cauchy(LocationScale):
    """Tails so heavy that there is no mean: ratios, and resonance peaks.

    Density 1 / (π scale (1 + z²)) with z = (y − loc) / scale.
    SciPy: cauchy(loc, scale). R: dcauchy(loc, scale).
    """

    def z_logpdf(self, xp: Namespace, z: Numbers) -> Numbers:
        kernel = xp.branch(xp.abs(z) > 1e100, lambda z: 2 * xp.log(xp.abs(z)), lambda z: xp.log1p(z * z), z)
        return -math.log(math.pi) - kernel

    def z_logcdf(self, z: Numbers) -> Numbers:
        beyond = np.arctan2(1, np.abs(z)) / np.pi
        return np.where(z < 0, np.log(beyond), np.log1p(-beyond))

    def z_quantile(self, q: Numbers) -> Numbers:
        return np.where(q == 0.5, 0.0, np.sign(q - 0.5) / np.tan(np.pi * np.minimum(q, 1 - q)))

    def z_moments(self) -> tuple[Numbers, Numbers]:
        return math.nan, math.nan

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers) -> Any:
        return stats.cauchy(loc, scale)

    def many_peaks(self, known: Params) -> bool:
        return "scale" in known

    def starts(self, points: Points, known: Params) -> list[Params]:
        # With both parameters free the likelihood has a single peak.
        return self.peaks_in_loc(points, scale=known["scale"]) if "scale" in known else [self.match_quartiles(points)]
