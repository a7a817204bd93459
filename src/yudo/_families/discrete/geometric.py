import math
from typing import Any

import numpy as np

from yudo._families.family import Family, Param
from yudo._families.support import COUNTS
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOGIT
from yudo._numerics.points import Points
from yudo._numerics.special import log1mexp


class Geometric(Family):
    """Failures before the first success: 0, 1, 2…

    Mass p (1 − p)ʸ. SciPy: geom(p, loc=−1). R: dgeom(p).
    """

    params = (Param("p", LOGIT, edges=(1.0,)),)
    support = COUNTS

    def logpdf(self, xp: Namespace, y: Numbers, p: Numbers) -> Numbers:
        def certain(y: Numbers, p: Numbers) -> Numbers:
            return xp.where(y == 0, xp.log(p), -math.inf)

        return xp.branch(p == 1, certain, lambda y, p: xp.log(p) + y * xp.log1p(-p), y, p)

    def logcdf(self, y: Numbers, p: Numbers) -> Numbers:
        return log1mexp(NUMPY, self.logsf(y, p))

    def logsf(self, y: Numbers, p: Numbers) -> Numbers:
        return (y + 1) * np.log1p(-p)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], p: Numbers) -> Numbers:
        return rng.geometric(p, size) - 1

    def expectation(self, p: Numbers) -> Numbers:
        return (1 - p) / p

    def variance(self, p: Numbers) -> Numbers:
        return (1 - p) / p**2

    def to_scipy(self, stats: Any, p: Numbers) -> Any:
        return stats.geom(p, loc=-1)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [{"p": 1 / (1 + (points.mean() or 0.1 / points.total))}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"p": 1 / (1 + points.mean())}
