import math
from typing import Any

import numpy as np

from yudo._families.family import SCALE, Family, Param
from yudo._families.support import NON_NEGATIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points
from yudo._numerics.special import expm1_over, log1mexp, log1p_over


class GeneralizedPareto(Family):
    """Excesses over a high threshold: floods, losses, peaks of any kind.

    P(Y > y) = (1 + shape·y / scale)^(−1/shape). A positive shape is the heavy tail, and 0 is exponential.
    SciPy: genpareto(shape, scale=scale). R: evd::dgpd(0, scale, shape).
    """

    params = (SCALE, Param("shape"))
    support = NON_NEGATIVE

    def logpdf(self, xp: Namespace, y: Numbers, scale: Numbers, shape: Numbers) -> Numbers:
        t = log1p_over(xp, y / scale, shape)
        return xp.where(t < math.inf, -(1 + shape) * t - xp.log(scale), -math.inf)

    def logcdf(self, y: Numbers, scale: Numbers, shape: Numbers) -> Numbers:
        return log1mexp(NUMPY, self.logsf(y, scale, shape))

    def logsf(self, y: Numbers, scale: Numbers, shape: Numbers) -> Numbers:
        return -log1p_over(NUMPY, y / scale, shape)

    def quantile(self, q: Numbers, scale: Numbers, shape: Numbers) -> Numbers:
        return scale * expm1_over(NUMPY, -np.log1p(-q), shape)

    def expectation(self, scale: Numbers, shape: Numbers) -> Numbers:
        return np.where(shape < 1, scale / (1 - shape), np.inf)

    def variance(self, scale: Numbers, shape: Numbers) -> Numbers:
        return np.where(shape < 0.5, (scale / (1 - shape)) ** 2 / (1 - 2 * shape), np.inf)

    def bounds(self, scale: Numbers, shape: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, np.where(shape < 0, -scale / shape, np.inf)

    def to_scipy(self, stats: Any, scale: Numbers, shape: Numbers) -> Any:
        return stats.genpareto(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        middle = points.middle_and_spread[0] or points.mean()
        if "shape" in known:
            scale = middle / self.quantile(0.5, 1.0, known["shape"])
            return [{"scale": max(scale, -1.05 * known["shape"] * points.high)}]
        # Given the ratio shape / scale, the best shape has a closed form.
        ratios = np.concatenate(
            [np.array([-0.99, -0.85, -0.4]) / points.high, np.array([0.04, 0.25, 1.5, 30]) / middle]
        )
        shapes = points.mean(np.log1p(points.y * ratios[:, None]).T)
        return [{"scale": s / ratio, "shape": s} for s, ratio in zip(shapes, ratios, strict=True) if s > -0.95]
