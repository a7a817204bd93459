import math
from dataclasses import dataclass

import numpy as np

from yudo._families.family import Param, Role
from yudo._families.support import Support
from yudo._families.wrappers.wrapper import Wrapper
from yudo._numerics.arrays import Namespace, Numbers, Params, patch
from yudo._numerics.lazy import cached_property
from yudo._numerics.points import Points


@dataclass(frozen=True)
class Truncated(Wrapper):
    """A model for values that could be seen only between `low` and `high`, both included.

    Each limit is a number or a column (delayed entry), is infinite if left out, and is never estimated.
    """

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        # The base may have its own low and high, and may be truncated already.
        depth = len(self.base.params)
        ends = (
            Param(f"{name}#{depth}", role=Role.LOCATION, edges=(-math.inf, math.inf), known=True)
            for name in ("low", "high")
        )
        return (*self.base.params, *ends)

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.base.support

    def _split(self, params: Params) -> tuple[Numbers, Numbers, Params]:
        low, high = self.own_names
        return params[low], params[high], self.inner(params)

    def logpdf(self, xp: Namespace, y: Numbers, **params: Numbers) -> Numbers:
        low, high, inner = self._split(params)
        logs = self.base.logpdf(xp, y, **inner) - self._log_mass(low, high, inner)
        return xp.where((y >= low) & (y <= high), logs, -math.inf)

    def _log_mass(self, low: Numbers, high: Numbers, inner: Params) -> Numbers:
        # Far enough out, the difference of two logarithms has no digits left, and noise must not pass for a peak.
        log_mass = self.base.log_between(low, high, inner)
        return np.where(log_mass > -1e10, log_mass, np.inf)

    def log_between(self, lower: Numbers, upper: Numbers, params: Params) -> Numbers:
        low, high, inner = self._split(params)
        logs = self.base.log_between(np.maximum(lower, low), np.minimum(upper, high), inner)
        return np.minimum(logs - self._log_mass(low, high, inner), 0.0)

    def logcdf(self, y: Numbers, **params: Numbers) -> Numbers:
        return self.log_between(-math.inf, y, params)

    def logsf(self, y: Numbers, **params: Numbers) -> Numbers:
        after = y + 1 if self.support.discrete else np.where(y == 0, math.ulp(0), y) if self.support.zero_atom else y
        return self.log_between(after, math.inf, params)

    def bounds(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        low, high, inner = self._split(params)
        if self.support.discrete:
            low, high = np.ceil(low), np.floor(high)
        base_low, base_high = self.base.bounds(**inner)
        return np.fmax(low, base_low), np.fmin(high, base_high)

    def quantile(self, q: Numbers, /, **params: Numbers) -> Numbers:
        low, high, inner = self._split(params)
        mass = np.exp(self.base.log_between(low, high, inner))
        share = np.exp(self.base.log_at_most(self.support.before(low), inner)) + q * mass
        quick = np.clip(self.base.quantile(np.minimum(share, 1), **inner), *self.bounds(**params))

        def bisect(q: Numbers, *values: Numbers) -> Numbers:
            return Wrapper.quantile(self, q, **dict(zip(params, values, strict=True)))

        # The base's own quantile is quicker, wherever the share keeps the digits of q.
        return patch(quick, (np.minimum(q, 1 - q) * mass < 1e-5) | self.support.discrete, bisect, q, *params.values())

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        low, high, inner = self._split(params)
        draws = self.base.sample(rng, size, **inner)

        def redraw(*values: Numbers) -> Numbers:
            return Wrapper.sample(self, rng, values[0].shape, **dict(zip(params, values, strict=True)))

        return patch(draws, (draws < low) | (draws > high), redraw, *params.values())

    def expectation(self, **params: Numbers) -> Numbers:
        return self._moment(params, self.base.expectation(**self.inner(params)), super().expectation(**params))

    def variance(self, **params: Numbers) -> Numbers:
        return self._moment(params, self.base.variance(**self.inner(params)), super().variance(**params))

    def _moment(self, params: Params, whole: Numbers, integral: Numbers) -> Numbers:
        """Quadrature cannot see that a heavy tail makes a moment infinite, but the base knows."""
        low, high = self.bounds(**params)
        return np.where(np.isfinite(whole) | np.isfinite(high - low), integral, whole)

    def fault(self, params: Params) -> str | None:
        low, high = self.own_names
        if np.any(params.get(low, -math.inf) > params.get(high, math.inf)):
            return "low must not be above high"
        return super().fault(params)

    def starts(self, points: Points, known: Params) -> list[Params]:
        return self.base.starts(points, self.inner(known))
