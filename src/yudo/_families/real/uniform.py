import math
from typing import Any

import numpy as np

from yudo._families.family import Family, Param, Role
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.points import Points


class Uniform(Family):
    """Every value between two ends equally likely.

    Density 1 / (high − low). The estimates are the least and the greatest value.
    SciPy: uniform(low, high − low). R: dunif(low, high).
    """

    params = (Param("low", role=Role.LOCATION, end=-1), Param("high", role=Role.LOCATION, end=1))

    def logpdf(self, xp: Namespace, y: Numbers, low: Numbers, high: Numbers) -> Numbers:
        return xp.where((y >= low) & (y <= high), -xp.log(high - low), -math.inf)

    def logcdf(self, y: Numbers, low: Numbers, high: Numbers) -> Numbers:
        return np.where(y - low < high - y, np.log((y - low) / (high - low)), np.log1p((y - high) / (high - low)))

    def logsf(self, y: Numbers, low: Numbers, high: Numbers) -> Numbers:
        return self.logcdf(-y, -high, -low)

    def quantile(self, q: Numbers, low: Numbers, high: Numbers) -> Numbers:
        return np.minimum(low + q * (high - low), high)

    def expectation(self, low: Numbers, high: Numbers) -> Numbers:
        return (low + high) / 2

    def variance(self, low: Numbers, high: Numbers) -> Numbers:
        return (high - low) ** 2 / 12

    def bounds(self, low: Numbers, high: Numbers) -> tuple[Numbers, Numbers]:
        return low, high

    def fault(self, params: Params) -> str | None:
        return (
            "low must be less than high" if np.any(params.get("low", -np.inf) >= params.get("high", np.inf)) else None
        )

    def to_scipy(self, stats: Any, low: Numbers, high: Numbers) -> Any:
        return stats.uniform(low, high - low)

    def starts(self, points: Points, known: Params) -> list[Params]:
        margin = points.middle_and_spread[1] / 5
        return [{"low": points.low - margin, "high": points.high + margin}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"low": points.low, "high": points.high}

    def condense(self, points: Points) -> Points | None:
        return points.pair(points.low, points.high)
