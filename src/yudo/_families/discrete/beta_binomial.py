import math
from typing import Any

import numpy as np

from yudo._families.discrete.binomial import Binomial
from yudo._families.family import TRIALS, Family, Limit, Param
from yudo._families.support import COUNTS
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import log_binomial


class BetaBinomial(Family):
    """Successes in n trials whose shared chance varies as Beta(a, b). `n` is required: a number, or a column.

    Mass C(n, y) B(y + a, n − y + b) / B(a, b). It tends to the binomial as a and b grow together.
    SciPy: betabinom(n, a, b). R: extraDistr::dbbinom(n, a, b).
    """

    params = (TRIALS, Param("a", LOG), Param("b", LOG))
    support = COUNTS
    limits = (Limit({"a": math.inf, "b": math.inf}, Binomial(), keeps={"n": "n"}),)

    def logpdf(self, xp: Namespace, y: Numbers, n: Numbers, a: Numbers, b: Numbers) -> Numbers:
        # Bayes' rule at any chance p: mass = likelihood × prior / posterior. At the posterior mean, nothing cancels.
        rest = xp.maximum(n - y, 0)
        p, q = (a + y) / (a + b + n), (b + rest) / (a + b + n)
        prior = log_binomial(xp, a, b, p, q) + xp.log(a / (a + b) * b)
        posterior = log_binomial(xp, a + y, b + rest, p, q) + xp.log(p * (b + rest))
        return xp.where(y <= n, log_binomial(xp, y, rest, p, q) + prior - posterior, -math.inf)

    def logcdf(self, y: Numbers, n: Numbers, a: Numbers, b: Numbers) -> Numbers:
        if np.ndim(n + a + b) == 0:
            table = np.logaddexp.accumulate(self.logpdf(NUMPY, np.arange(np.max(y) + 1), n, a, b))
            return np.minimum(table[np.asarray(y, int)], 0)
        logs = np.full(np.shape(y + n + a + b), -np.inf)
        step = min(max(1, 2**16 // logs.size), int(np.max(y)) + 1)
        for first in range(0, int(np.max(y)) + 1, step):
            k = np.arange(first, first + step, dtype=float).reshape(-1, *[1] * logs.ndim)
            logs = np.logaddexp(logs, np.logaddexp.reduce(np.where(k <= y, self.logpdf(NUMPY, k, n, a, b), -np.inf)))
        return np.minimum(logs, 0)

    def logsf(self, y: Numbers, n: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return self.logcdf(np.maximum(n - y - 1, 0), n, b, a)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], n: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return rng.binomial(np.asarray(n, np.int64), rng.beta(a, b, size))

    def expectation(self, n: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return n * a / (a + b)

    def variance(self, n: Numbers, a: Numbers, b: Numbers) -> Numbers:
        return n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1))

    def bounds(self, n: Numbers, a: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, n

    def to_scipy(self, stats: Any, n: Numbers, a: Numbers, b: Numbers) -> Any:
        return stats.betabinom(np.asarray(n, np.int64)[()], a, b)

    def starts(self, points: Points, known: Params) -> list[Params]:
        p = Binomial().starts(points, known)[0]["p"]
        return [{"a": p * total, "b": (1 - p) * total} for total in (0.5, 3.0, 20.0, 200.0, 1e4)]
