import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import LOC, SCALE, Limit, Param, each
from yudo._families.location_scale import LocationScale
from yudo._families.real.normal import Normal
from yudo._numerics.arrays import Namespace, Numbers, Params, patch
from yudo._numerics.incomplete import log_beta_lower
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2, LOG_2PI, log1p_over, log_rising


class StudentT(LocationScale):
    """A bell with heavy tails: returns, and measurements with outliers.

    Density ∝ (1 + z²/df)^(−(df + 1)/2) with z = (y − loc) / scale. It is normal at df = ∞.
    SciPy: t(df, loc, scale). R: dt((y − loc) / scale, df) / scale.
    """

    params = (LOC, SCALE, Param("df", LOG, edges=(math.inf,)))
    limits = (Limit({"df": math.inf}, Normal(), keeps={"loc": "mean", "scale": "sd"}),)

    def z_logpdf(self, xp: Namespace, z: Numbers, df: Numbers) -> Numbers:
        def near(z: Numbers, df: Numbers) -> Numbers:
            return log1p_over(xp, z * z, 1 / df) * (-0.5 - 0.5 / df)

        def far(z: Numbers, df: Numbers) -> Numbers:
            return -(df + 1) * (xp.log(xp.abs(z)) - xp.log(df) / 2)

        kernel = xp.branch((xp.abs(z) > 1e100) & (df < math.inf), far, near, z, df)
        return kernel + (log_rising(xp, df / 2, 0.5) - LOG_2PI / 2)

    def z_logcdf(self, z: Numbers, df: Numbers) -> Numbers:
        ratio = z * z / df
        beyond = log_beta_lower(df / 2, 0.5, 1 / (1 + ratio), 1 / (1 + 1 / ratio)) - LOG_2
        logs = np.where(z < 0, beyond, np.log1p(-np.exp(beyond)))
        return patch(logs, df > 1e18, special.log_ndtr, z)

    def z_quantile(self, q: Numbers, df: Numbers) -> Numbers:
        return np.where(q == 0, -np.inf, special.stdtrit(df, q))

    def z_moments(self, df: Numbers) -> tuple[Numbers, Numbers]:
        return np.where(df > 1, 0.0, np.nan), np.where(df > 2, 1 / (1 - 2 / df), np.where(df > 1, np.inf, np.nan))

    def sample(
        self, rng: np.random.Generator, size: tuple[int, ...], loc: Numbers, scale: Numbers, df: Numbers
    ) -> Numbers:
        return loc + scale * rng.standard_t(np.minimum(df, 1e18), size)

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers, df: Numbers) -> Any:
        return stats.t(df, loc, scale)

    def many_peaks(self, known: Params) -> bool:
        return "loc" not in known and ("scale" in known or known.get("df", 1) < 1)

    def starts(self, points: Points, known: Params) -> list[Params]:
        starts = each(self.match_quartiles(points, df=np.array([known["df"]] if "df" in known else [1.0, 3.0, 8.0])))
        if "df" not in known:
            starts.append(self.match_moments(points, df=30.0))
        if self.many_peaks(known) or len(points.y) <= 200:
            scale = known.get("scale", points.middle_and_spread[1] / 3)
            starts += self.peaks_in_loc(points, scale=scale, df=known.get("df", 1.0))[:3]
        return starts
