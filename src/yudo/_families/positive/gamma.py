from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SCALE, SHAPE, Family
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.incomplete import log_gamma_lower, log_gamma_upper
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2PI, log_ratio_gap, stirling_error


def _log_mean_gap(points: Points) -> tuple[Numbers, Numbers]:
    """The sufficient statistics: the mean, and log(mean) − mean(log)."""
    mean = points.mean()
    gap = np.log(mean) - points.logs.mean()
    return mean, gap if gap > 0.01 else -points.mean(log_ratio_gap(NUMPY, points.y, mean))


class Gamma(Family):
    """Positive, skewed amounts: rainfall, claims, sums of waiting times.

    Density y^(shape − 1) exp(−y / scale) / (Γ(shape) scale^shape). Give `mean` in place of `scale` to use
    (mean, shape), where scale = mean / shape. SciPy: gamma(shape, scale=scale). R: dgamma(shape, scale=scale).
    """

    params = (SHAPE, SCALE)
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        def saddle_point(y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
            constant = (xp.log(shape) - LOG_2PI) / 2 - stirling_error(xp, shape)
            return shape * log_ratio_gap(xp, y, shape * scale) - xp.log(y) + constant

        def textbook(y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
            return (shape - 1) * xp.log(y) - y / scale - (shape * xp.log(scale) + xp.gammaln(shape))

        return xp.branch(shape > 100, saddle_point, textbook, y, shape, scale)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log_gamma_lower(shape, y / scale)

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log_gamma_upper(shape, y / scale)

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale * special.gammaincinv(shape, q)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], shape: Numbers, scale: Numbers) -> Numbers:
        return rng.gamma(shape, scale, size)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return shape * scale

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        return shape * scale**2

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.gamma(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        mean, gap = _log_mean_gap(points)
        if "scale" in known:
            return [{"shape": np.exp(points.logs.mean()) / known["scale"] + 0.3}]
        # The root of log a − ψ(a) = gap, with ψ in a rational approximation that is good to 2%.
        shape = known.get("shape") or (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        return [{"shape": shape, "scale": mean / shape}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"scale": points.mean() / known["shape"]} if "shape" in known else None

    def condense(self, points: Points) -> Points | None:
        mean, gap = _log_mean_gap(points)
        wider = 1 + np.sqrt(-np.expm1(-2 * gap))
        return points.pair(mean * np.exp(-2 * gap) / wider, mean * wider)
