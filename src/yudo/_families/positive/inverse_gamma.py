from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import SCALE, SHAPE, Family
from yudo._families.positive.gamma import Gamma
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.incomplete import log_gamma_lower, log_gamma_upper
from yudo._numerics.points import Points

_GAMMA = Gamma()


class InverseGamma(Family):
    """The reciprocal of a gamma variable, with a power-law tail.

    Density scale^shape y^(−shape − 1) exp(−scale / y) / Γ(shape).
    SciPy: invgamma(shape, scale=scale). R: actuar::dinvgamma(shape, scale=scale).
    """

    params = (SHAPE, SCALE)
    support = POSITIVE

    def logpdf(self, xp: Namespace, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return _GAMMA.logpdf(xp, 1 / y, shape, 1 / scale) - 2 * xp.log(y)

    def logcdf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log_gamma_upper(shape, scale / y)

    def logsf(self, y: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return log_gamma_lower(shape, scale / y)

    def quantile(self, q: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
        return scale / special.gammainccinv(shape, q)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], shape: Numbers, scale: Numbers) -> Numbers:
        return scale / rng.gamma(shape, 1.0, size)

    def expectation(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 1, scale / (shape - 1), np.inf)

    def variance(self, shape: Numbers, scale: Numbers) -> Numbers:
        return np.where(shape > 2, (scale / (shape - 1)) ** 2 / (shape - 2), np.inf)

    def to_scipy(self, stats: Any, shape: Numbers, scale: Numbers) -> Any:
        return stats.invgamma(shape, scale=scale)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self._flip(start) for start in _GAMMA.starts(Points(1 / points.y, points.weights), self._flip(known))]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"scale": known["shape"] / points.mean(1 / points.y)} if "shape" in known else None

    def condense(self, points: Points) -> Points | None:
        pair = _GAMMA.condense(Points(1 / points.y, points.weights))
        return pair and Points(1 / pair.y, pair.weights)

    def _flip(self, params: Params) -> Params:
        return {name: 1 / value if name == "scale" else value for name, value in params.items()}
