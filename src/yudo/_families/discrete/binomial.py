import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import TRIALS, Family, Param
from yudo._families.support import COUNTS
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.incomplete import log_beta_lower
from yudo._numerics.links import LOGIT
from yudo._numerics.points import Points
from yudo._numerics.special import LARGE, log_binomial, log_choose

PROBABILITY = Param("p", LOGIT, edges=(0.0, 1.0))


def logistic_derivatives(y: Numbers, n: Numbers, log_odds: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """y log p + (n − y) log(1 − p), with its derivatives by the log odds. Neither p nor 1 − p is ever rounded."""
    size = np.abs(log_odds)
    odds = np.exp(-size)
    lesser = odds / (1 + odds)
    surprises = y - n * ~np.signbit(log_odds)
    value = surprises * log_odds - n * np.log1p(odds)
    gradient = surprises + n * np.copysign(lesser, log_odds)
    return value, [gradient], [[n * lesser * (lesser - 1)]]


class Binomial(Family):
    """Successes in n independent trials. `n` is required: a number, or a column.

    Mass C(n, y) pʸ (1 − p)^(n − y). SciPy: binom(n, p). R: dbinom(n, p).
    """

    params = (TRIALS, PROBABILITY)
    support = COUNTS

    def logpdf(self, xp: Namespace, y: Numbers, n: Numbers, p: Numbers) -> Numbers:
        return xp.where(y <= n, log_binomial(xp, y, xp.maximum(n - y, 0), p, 1 - p), -math.inf)

    def logcdf(self, y: Numbers, n: Numbers, p: Numbers) -> Numbers:
        return log_beta_lower(n - y, y + 1, 1 - p, p)

    def logsf(self, y: Numbers, n: Numbers, p: Numbers) -> Numbers:
        return log_beta_lower(y + 1, n - y, p, 1 - p)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], n: Numbers, p: Numbers) -> Numbers:
        return rng.binomial(np.asarray(n, np.int64), p, size)

    def expectation(self, n: Numbers, p: Numbers) -> Numbers:
        return n * p

    def variance(self, n: Numbers, p: Numbers) -> Numbers:
        return n * p * (1 - p)

    def bounds(self, n: Numbers, p: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, n

    def to_scipy(self, stats: Any, n: Numbers, p: Numbers) -> Any:
        return stats.binom(np.asarray(n, np.int64)[()], p)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [{"p": (points.mean() + 0.1 / points.total) / (points.mean(known["n"]) + 0.2 / points.total)}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"p": points.mean() / points.mean(known["n"])}

    def linked_derivatives(self, y: Numbers, n: Numbers, p: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        value, gradient, hessian = logistic_derivatives(y, n, p)
        if np.max(n) > LARGE:
            return log_binomial(NUMPY, y, n - y, special.expit(p), special.expit(-p)), gradient, hessian
        return value + log_choose(NUMPY, n, y), gradient, hessian
