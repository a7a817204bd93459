from dataclasses import dataclass, replace

import numpy as np

from yudo._families.family import Limit, Param
from yudo._families.support import Support
from yudo._families.wrappers.wrapper import Wrapper
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.links import LOGIT
from yudo._numerics.points import Points


@dataclass(frozen=True)
class ZeroInflated(Wrapper):
    """A model that gives exactly zero with probability `p_zero`, and follows its base otherwise.

    With a continuous base, or counts truncated to start at 1, every zero is of this kind: a hurdle model.
    """

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        return (*self.base.params, Param("p_zero", LOGIT, edges=(0.0,)))

    @cached_property
    def limits(self) -> tuple[Limit, ...]:  # type: ignore[override]
        # A continuous base would give a zero a density, which is not the limit of its mass.
        keeps = {param.name: param.name for param in self.base.params}
        uninflated = [Limit({"p_zero": 0.0}, self.base, keeps)] if self.base.support.discrete else []
        return (*map(self._wrapped, self.base.limits), *uninflated)

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        base = self.base.support
        if base.discrete:
            return base
        return replace(base, description=f"0 and {base.description}", zero_atom=True)

    def logpdf(self, xp: Namespace, y: Numbers, p_zero: Numbers, **inner: Numbers) -> Numbers:
        if not self.support.discrete:
            logs = self.base.logpdf(xp, xp.where(y == 0, 0.5, y), **inner)
            return xp.where(y == 0, xp.log(p_zero), xp.log1p(-p_zero) + logs)
        logs = xp.log1p(-p_zero) + self.base.logpdf(xp, y, **inner)
        inflated = xp.branch(p_zero > 0, lambda p, logs: xp.log(p + xp.exp(logs)), lambda p, logs: logs, p_zero, logs)
        return xp.where(y == 0, inflated, logs)

    def _mix(self, holds_zero: Numbers, logs: Numbers, p_zero: Numbers) -> Numbers:
        return np.logaddexp(np.where(holds_zero, np.log(p_zero), -np.inf), np.log1p(-p_zero) + logs)

    def logcdf(self, y: Numbers, p_zero: Numbers, **inner: Numbers) -> Numbers:
        return self._mix(y >= 0, self.base.log_at_most(y, inner), p_zero)

    def logsf(self, y: Numbers, p_zero: Numbers, **inner: Numbers) -> Numbers:
        return self._mix(y < 0, self.base.log_above(y, inner), p_zero)

    def log_between(self, lower: Numbers, upper: Numbers, params: Params) -> Numbers:
        logs = self.base.log_between(lower, upper, self.inner(params))
        return self._mix((lower <= 0) & (upper >= 0), logs, params["p_zero"])

    def quantile(self, q: Numbers, /, p_zero: Numbers, **inner: Numbers) -> Numbers:
        below = self.base.quantile(np.minimum(q / (1 - p_zero), 1), **inner)
        above = self.base.quantile(np.maximum(q - p_zero, 0) / (1 - p_zero), **inner)
        return np.where(below < 0, below, np.where(q <= p_zero, 0.0, np.maximum(above, 0)))

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, p_zero: Numbers, **inner: Numbers) -> Numbers:
        return np.where(rng.random(size) < p_zero, 0, self.base.sample(rng, size, **inner))

    def expectation(self, p_zero: Numbers, **inner: Numbers) -> Numbers:
        return (1 - p_zero) * self.base.expectation(**inner)

    def variance(self, p_zero: Numbers, **inner: Numbers) -> Numbers:
        return (1 - p_zero) * (self.base.variance(**inner) + p_zero * self.base.expectation(**inner) ** 2)

    def bounds(self, p_zero: Numbers, **inner: Numbers) -> tuple[Numbers, Numbers]:
        low, high = self.base.bounds(**inner)
        return np.minimum(low, 0.0), np.maximum(high, 0.0)

    def starts(self, points: Points, known: Params) -> list[Params]:
        nonzero = points.y != 0
        share = np.clip(1 - points.mean(nonzero.astype(float)), 0.02, 0.98)
        inner = self.inner(known)
        starts = []
        if nonzero.any():
            rest = Points(points.y[nonzero], None if points.weights is None else points.weights[nonzero])
            of_rest = {name: value[nonzero] if np.ndim(value) else value for name, value in inner.items()}
            starts = [start | {"p_zero": share} for start in self.base.starts(rest, of_rest)]
        if self.support.discrete:
            starts += [start | {"p_zero": share / 4} for start in self.base.starts(points, inner)]
        return starts
