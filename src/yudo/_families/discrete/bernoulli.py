from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._families.discrete.binomial import PROBABILITY, logistic_derivatives
from yudo._families.family import Family
from yudo._families.support import Support
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.points import Points


@dataclass(frozen=True)
class Bernoulli(Family):
    """One yes-or-no trial. Takes 0/1, booleans, or any two labels with `success=` naming the one that counts.

    Mass pʸ (1 − p)^(1 − y). SciPy: bernoulli(p). R: dbinom(1, p).
    """

    #: The labels of 0 and 1, where the data are labels. The first is None until it has been seen.
    labels: tuple[Any, Any] | None = None
    is_nominal = True
    params = (PROBABILITY,)
    support = Support("0 and 1, or two labels with success= naming one", 0.0, 1.0, includes_low=True, discrete=True)

    def logpdf(self, xp: Namespace, y: Numbers, p: Numbers) -> Numbers:
        return xp.branch(y == 1, lambda y, p: xp.log(p) + 0 * y, lambda y, p: xp.log1p(-p) + 0 * y, y, p)

    def logcdf(self, y: Numbers, p: Numbers) -> Numbers:
        return np.log1p(-p) + 0 * y

    def logsf(self, y: Numbers, p: Numbers) -> Numbers:
        return np.log(p) + 0 * y

    def quantile(self, q: Numbers, p: Numbers) -> Numbers:
        return np.where(q > 1 - p + 1e-15, 1.0, 0.0)

    def expectation(self, p: Numbers) -> Numbers:
        return p

    def variance(self, p: Numbers) -> Numbers:
        return p * (1 - p)

    def to_scipy(self, stats: Any, p: Numbers) -> Any:
        return stats.bernoulli(p)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [{"p": (points.mean() + 0.5 / points.total) / (1 + 1 / points.total)}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"p": points.mean()}

    def linked_derivatives(self, y: Numbers, p: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        return logistic_derivatives(y, 1, p)
