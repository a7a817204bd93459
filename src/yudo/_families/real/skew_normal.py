import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import LOC, SCALE, Limit, Param, each
from yudo._families.location_scale import LocationScale
from yudo._families.real.normal import Normal
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params, patch
from yudo._numerics.points import Points
from yudo._numerics.quadrature import log_integral
from yudo._numerics.special import LOG_2, LOG_2PI, log1mexp


class SkewNormal(LocationScale):
    """A normal with one side damped, for mild asymmetry.

    Density 2 φ(z) Φ(shape·z) / scale with z = (y − loc) / scale. It is half-normal at shape = ±∞.
    SciPy: skewnorm(shape, loc, scale). R: sn::dsn(loc, scale, shape).
    """

    params = (LOC, SCALE, Param("shape", edges=(-math.inf, math.inf)))
    limits = (
        Limit({"shape": math.inf}, pins={"loc": -1}),
        Limit({"shape": -math.inf}, pins={"loc": 1}),
        # The information is singular at 0, so a maximum there, as symmetric data have, is found as a normal fit.
        Limit({"shape": 0.0}, Normal(), keeps={"loc": "mean", "scale": "sd"}, boundary=False),
    )

    def z_logpdf(self, xp: Namespace, z: Numbers, shape: Numbers) -> Numbers:
        def half_normal(z: Numbers, shape: Numbers) -> Numbers:
            return xp.where(xp.where(shape > 0, z, -z) < 0, -math.inf, 0.0)

        def log_damping(z: Numbers, shape: Numbers) -> Numbers:
            x = shape * z
            return xp.branch(x < -30, xp.log_ndtr, lambda x: xp.log(xp.ndtr(x)), x)

        damping = xp.branch(xp.abs(shape) == math.inf, half_normal, log_damping, z, shape)
        return damping - 0.5 * z * z + (LOG_2 - LOG_2PI / 2)

    def z_logcdf(self, z: Numbers, shape: Numbers) -> Numbers:
        # Since f(t) + f(−t) = 2φ(t), every tail follows without cancellation from the one on the damped side.
        distance = np.minimum(np.abs(z), 1e150 / (1 + np.minimum(np.abs(shape), 1e100)))
        is_damped = (z < 0) == (shape > 0)
        damped = self._log_damped_tail(distance, np.abs(shape), is_damped | (distance < 1e-2))
        both = LOG_2 + special.log_ndtr(-distance)
        undamped = both + log1mexp(NUMPY, np.minimum(damped - both, 0))
        beyond = np.where(is_damped, damped, undamped)
        near_side = np.logaddexp(np.log(special.erf(distance / math.sqrt(2))), damped)
        return np.where(z < 0, beyond, np.where(beyond < -LOG_2, log1mexp(NUMPY, beyond), near_side))

    def z_logsf(self, z: Numbers, shape: Numbers) -> Numbers:
        return self.z_logcdf(-z, -shape)

    def _log_damped_tail(self, distance: Numbers, shape: Numbers, matters: Numbers) -> Numbers:
        """Owen's formula cancels far out. That is mended only where the tail `matters` beside the normal one."""

        def integrate(distance: Numbers, shape: Numbers) -> Numbers:
            slope, bend = (1 + shape**2) * distance + 0.5 * shape, 1 + 0.6 * shape**2
            reach = 80 / (slope + np.sqrt(slope**2 + 80 * bend))  # The density falls by e⁴⁰ over this.
            return log_integral(lambda t: self.z_logpdf(NUMPY, t, shape), -distance, -reach, 40)

        normal = special.ndtr(-distance)
        tail = np.where(shape == np.inf, 0.0, normal - 2 * special.owens_t(distance, shape))
        return patch(
            np.log(np.maximum(tail, 0)),
            matters & (tail <= 1e-3 * normal + 1e-300) & (shape < np.inf),
            integrate,
            distance,
            shape,
        )

    def z_moments(self, shape: Numbers) -> tuple[Numbers, Numbers]:
        mean = math.sqrt(2 / math.pi) * np.sin(np.arctan(shape))
        return mean, 1 - mean**2

    def bounds(self, loc: Numbers, scale: Numbers, shape: Numbers) -> tuple[Numbers, Numbers]:
        return np.where(shape == np.inf, loc, -np.inf), np.where(shape == -np.inf, loc, np.inf)

    def sample(
        self, rng: np.random.Generator, size: tuple[int, ...], loc: Numbers, scale: Numbers, shape: Numbers
    ) -> Numbers:
        angle = np.arctan(shape)
        return loc + scale * (np.sin(angle) * np.abs(rng.normal(size=size)) + np.cos(angle) * rng.normal(size=size))

    def to_scipy(self, stats: Any, loc: Numbers, scale: Numbers, shape: Numbers) -> Any:
        return stats.skewnorm(shape, loc, scale)

    def closed_form(self, points: Points, known: Params) -> Params | None:
        is_half_normal = "loc" in known and math.isinf(known.get("shape", 0))
        return {"scale": points.rms(points.y - known["loc"])} if is_half_normal else None

    def starts(self, points: Points, known: Params) -> list[Params]:
        if "shape" in known:
            return [self.match_moments(points, shape=known["shape"])]
        skewness = np.clip(points.skewness, -0.95, 0.95)
        ratio = np.cbrt(2 * skewness / (4 - math.pi))
        guess = np.tan(np.arcsin(ratio * np.sqrt(math.pi / 2 / (1 + ratio**2))))
        guess = math.copysign(max(abs(guess), 0.2), guess)
        return each(self.match_moments(points, shape=np.array([guess, -2.0, 2.0, math.copysign(15, guess)])))
