import math
from typing import Any

import numpy as np

from yudo._families.discrete.poisson import Poisson
from yudo._families.family import Family, Limit, Param
from yudo._families.support import COUNTS
from yudo._numerics.arrays import Namespace, Numbers, Params, patch
from yudo._numerics.incomplete import log_beta_lower
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LARGE, log1p_over, log_binomial, log_rising, times_log

_POISSON = Poisson()
#: As good as infinite, yet with a finite square.
_ENDLESS = 1e100


class NegativeBinomial(Family):
    """Counts that vary more than a Poisson allows: the variance is mean + mean² / size.

    It is Poisson at size = ∞. SciPy: nbinom(size, size / (size + mean)). R: dnbinom(mu=mean, size=size).
    """

    params = (Param("mean", LOG, edges=(0.0,)), Param("size", LOG, edges=(math.inf,)))
    support = COUNTS
    limits = (Limit({"size": math.inf}, _POISSON, keeps={"mean": "rate"}),)

    def logpdf(self, xp: Namespace, y: Numbers, mean: Numbers, size: Numbers) -> Numbers:
        def near_poisson(y: Numbers, mean: Numbers, size: Numbers) -> Numbers:
            damping = log1p_over(xp, mean, 1 / size) * (1 + y / size)
            ways = xp.by_count(lambda y, size: log_rising(xp, size, y) - xp.gammaln(y + 1), y, size)
            return times_log(xp, y, mean) - damping + ways

        def as_binomial(y: Numbers, mean: Numbers, size: Numbers) -> Numbers:
            size = xp.minimum(size, _ENDLESS)
            return log_binomial(xp, y, size, mean / (size + mean), size / (size + mean)) - xp.log1p(y / size)

        return xp.branch(y > LARGE, as_binomial, near_poisson, y, mean, size)

    def logcdf(self, y: Numbers, mean: Numbers, size: Numbers) -> Numbers:
        logs = log_beta_lower(size, np.minimum(y, _ENDLESS) + 1, size / (size + mean), mean / (size + mean))
        return patch(logs, size == np.inf, _POISSON.logcdf, y, mean)

    def logsf(self, y: Numbers, mean: Numbers, size: Numbers) -> Numbers:
        logs = log_beta_lower(np.minimum(y, _ENDLESS) + 1, size, mean / (size + mean), size / (size + mean))
        return patch(logs, size == np.inf, _POISSON.logsf, y, mean)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], /, mean: Numbers, size: Numbers) -> Numbers:
        size = np.minimum(size, _ENDLESS)
        return rng.poisson(rng.gamma(size, mean / size, shape))

    def expectation(self, mean: Numbers, size: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, size: Numbers) -> Numbers:
        return mean + mean**2 / size

    def to_scipy(self, stats: Any, mean: Numbers, size: Numbers) -> Any:
        return stats.poisson(mean) if np.all(size == np.inf) else stats.nbinom(size, size / (size + mean))

    def starts(self, points: Points, known: Params) -> list[Params]:
        mean, sd = points.moments
        mean = mean or 0.1 / points.total
        return [{"mean": mean, "size": size} for size in (mean**2 / max(sd**2 - mean, mean / 50), 1.0)]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"mean": points.mean()} if "size" in known else None
