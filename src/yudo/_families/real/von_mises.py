from typing import Any

import numpy as np

from yudo._families.family import Family, Limit, Param, Role
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.quadrature import log_integral
from yudo._numerics.special import LOG_2PI, log1mexp


def _wrap(angle: Numbers) -> Numbers:
    """The same angle in (−π, π], untouched if it is there already."""
    return np.where((angle > -np.pi) & (angle <= np.pi), angle, np.pi - np.mod(np.pi - angle, 2 * np.pi))


class VonMises(Family):
    """The bell curve on a circle: directions and times of day, in radians.

    Density exp(kappa cos(y − loc)) / (2π I₀(kappa)) for any angle, with loc in (−π, π]. Tails and quantiles describe
    the turn from loc − π to loc + π. SciPy: vonmises(kappa, loc). R: circular::dvonmises(loc, kappa).
    """

    params = (Param("loc", role=Role.ANGLE), Param("kappa", LOG, edges=(0.0,)))
    limits = (Limit({"kappa": 0.0}, pins={"loc": 0}),)

    def logpdf(self, xp: Namespace, y: Numbers, loc: Numbers, kappa: Numbers) -> Numbers:
        return -2 * kappa * xp.sin((y - loc) / 2) ** 2 - (xp.log(xp.i0e(kappa)) + LOG_2PI)

    def logcdf(self, y: Numbers, loc: Numbers, kappa: Numbers) -> Numbers:
        turn, kappa = np.broadcast_arrays(np.clip(y - loc, -np.pi, np.pi), kappa)
        distance = np.abs(turn)
        negligible = 2 * np.arcsin(np.sqrt(np.minimum(np.sin(distance / 2) ** 2 + 20 / kappa, 1)))
        beyond = log_integral(lambda t: self.logpdf(NUMPY, t, 0.0, kappa), distance, negligible - distance, 48)
        beyond = np.where(distance < np.pi, beyond, -np.inf)
        return np.where(turn < 0, beyond, log1mexp(NUMPY, beyond))

    def logsf(self, y: Numbers, loc: Numbers, kappa: Numbers) -> Numbers:
        return self.logcdf(-y, -loc, kappa)

    def quantile(self, q: Numbers, loc: Numbers, kappa: Numbers) -> Numbers:
        return np.clip(super().quantile(q, loc=loc, kappa=kappa), loc - np.pi, loc + np.pi)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], loc: Numbers, kappa: Numbers) -> Numbers:
        return loc + rng.vonmises(0.0, kappa, size)

    def expectation(self, loc: Numbers, kappa: Numbers) -> Numbers:
        return loc

    def to_scipy(self, stats: Any, loc: Numbers, kappa: Numbers) -> Any:
        return stats.vonmises(kappa, loc)

    def canonical(self, params: Params) -> Params:
        return params | {"loc": _wrap(params["loc"])} if "loc" in params else params

    def starts(self, points: Points, known: Params) -> list[Params]:
        loc, dispersion = self._direction(points)
        length = max(1 - dispersion, 1e-3)
        return [{"loc": loc, "kappa": length * (2 - length**2) / (dispersion * (1 + length))}]

    def condense(self, points: Points) -> Points | None:
        loc, dispersion = self._direction(points)
        half_angle = 2 * np.arcsin(np.sqrt(dispersion / 2))
        return points.pair(loc - half_angle, loc + half_angle)

    def _direction(self, points: Points) -> tuple[Numbers, Numbers]:
        """The mean direction, and one less the length of the mean resultant."""
        # One tangent is cheaper than a sine and a cosine.
        tangent = np.tan(points.y / 2)
        half_versine = 1 / (1 + tangent * tangent)
        cos, sin = 2 * points.mean(half_versine) - 1, 2 * points.mean(tangent * half_versine)
        loc, dispersion = np.arctan2(sin, cos), 1 - np.hypot(sin, cos)
        if dispersion < 1e-3:
            dispersion = 2 * points.mean(np.sin((points.y - loc) / 2) ** 2)
        return loc, dispersion
