import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SHAPE, Family, Param, Role
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params, patch
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2, LOG_2PI, log1mexp


class InverseGaussian(Family):
    """The time at which a drifting random walk first reaches a level: reaction and passage times.

    Density √(shape / 2πy³) exp(−shape (y − mean)² / (2 mean² y)).
    SciPy: invgauss(mean / shape, scale=shape). R: statmod::dinvgauss(mean, shape).
    """

    params = (Param("mean", LOG, Role.SCALE, edges=(math.inf,)), SHAPE)
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, mean: Numbers, shape: Numbers) -> Numbers:
        return (xp.log(shape) - LOG_2PI) / 2 - 1.5 * xp.log(y) - shape / (2 * y) * (y / mean - 1) ** 2

    def carrier(self, y: Numbers) -> Numbers:
        return -1.5 * np.log(y)

    def logcdf(self, y: Numbers, mean: Numbers, shape: Numbers) -> Numbers:
        return self._tails(y, mean, shape)[0]

    def logsf(self, y: Numbers, mean: Numbers, shape: Numbers) -> Numbers:
        return self._tails(y, mean, shape)[1]

    def _tails(self, y: Numbers, mean: Numbers, shape: Numbers) -> tuple[Numbers, Numbers]:
        # Φ(a) + exp(2 shape/mean) Φ(−b), with the exponential absorbed by the scaled error function.
        root = np.sqrt(shape / (2 * y))
        a, b = root * (y / mean - 1), root * (y / mean + 1)
        below = np.log((special.erfcx(-a) + special.erfcx(b)) / 2) - a * a
        gap = special.erfcx(a) - special.erfcx(b)
        gap = patch(gap, 2 * root < 1e-3 * (1 + np.abs(a)), self._narrow_gap, a + root, 2 * root)
        above = np.log(gap / 2) - a * a
        is_low = (a < 1) & (below < -LOG_2)
        return np.where(is_low, below, log1mexp(NUMPY, above)), np.where(is_low, log1mexp(NUMPY, below), above)

    def _narrow_gap(self, middle: Numbers, width: Numbers) -> Numbers:
        """erfcx(middle − width/2) − erfcx(middle + width/2), by integrating its slope at two Gauss points."""
        x = middle + np.multiply.outer([-1, 1], width) / math.sqrt(12)
        r = 1 / (2 * x * x)
        series = r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))))
        slope = np.where(x > 30, series, 1 - math.sqrt(math.pi) * x * special.erfcx(x))
        return width * slope.sum(axis=0) / math.sqrt(math.pi)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], mean: Numbers, shape: Numbers) -> Numbers:
        # The lesser root of a chi-squared equation, or with the right probability the greater.
        half = rng.normal(size=size) ** 2 / (2 * shape)
        lesser = 1 / (1 / mean + half + np.sqrt(half * (half + 2 / mean)))
        return np.where(rng.random(size) * (1 + lesser / mean) <= 1, lesser, mean * (mean / lesser))

    def expectation(self, mean: Numbers, shape: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, shape: Numbers) -> Numbers:
        return mean**3 / shape

    def to_scipy(self, stats: Any, mean: Numbers, shape: Numbers) -> Any:
        return stats.invgauss(mean / shape, scale=shape)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        mean = known["mean"] if "mean" in known else points.mean()
        return {"mean": mean, "shape": 1 / points.mean((points.y / mean - 1) ** 2 / points.y)}

    def condense(self, points: Points) -> Points | None:
        best = self.closed_form(points, {})
        excess = best["mean"] / best["shape"]
        wider = 1 + np.sqrt(excess / (1 + excess))
        return points.pair(best["mean"] / (1 + excess) / wider, best["mean"] * wider)
