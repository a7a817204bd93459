from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import Family, Param
from yudo._families.support import COUNTS
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params, patch
from yudo._numerics.incomplete import log_gamma_lower, log_gamma_upper
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LARGE, log_poisson, times_log


class Poisson(Family):
    """Counts of independent events, with variance equal to the mean.

    Mass rateʸ exp(−rate) / y!. SciPy: poisson(rate). R: dpois(rate).
    """

    params = (Param("rate", LOG, edges=(0.0,)),)
    support = COUNTS

    def logpdf(self, xp: Namespace, y: Numbers, rate: Numbers) -> Numbers:
        def textbook(y: Numbers, rate: Numbers) -> Numbers:
            return times_log(xp, y, rate) - rate - xp.by_count(lambda y: xp.gammaln(y + 1), y)

        return xp.branch(y > LARGE, lambda y, rate: log_poisson(xp, y, rate), textbook, y, rate)

    def logcdf(self, y: Numbers, rate: Numbers) -> Numbers:
        return log_gamma_upper(y + 1, rate)

    def logsf(self, y: Numbers, rate: Numbers) -> Numbers:
        return log_gamma_lower(y + 1, rate)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], rate: Numbers) -> Numbers:
        return rng.poisson(rate, size)

    def expectation(self, rate: Numbers) -> Numbers:
        return rate

    def variance(self, rate: Numbers) -> Numbers:
        return rate

    def to_scipy(self, stats: Any, rate: Numbers) -> Any:
        return stats.poisson(rate)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [{"rate": points.mean() or 0.1 / points.total}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"rate": points.mean()}

    def linked_derivatives(self, y: Numbers, rate: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        mean = np.exp(rate)
        value = y * rate - mean - NUMPY.by_count(lambda y: special.gammaln(y + 1), y)
        return patch(value, y > LARGE, lambda y, mean: log_poisson(NUMPY, y, mean), y, mean), [y - mean], [[-mean]]
