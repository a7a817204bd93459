import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._families.family import Param, Role
from yudo._families.support import REAL, Support
from yudo._families.wrappers.wrapper import Wrapper
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.points import Points


@dataclass(frozen=True)
class Shifted(Wrapper):
    """A model moved along by `loc`, such as the three-parameter Weibull with a failure-free time.

    The base must have no location of its own. Counts can be shifted only by a given whole number.
    """

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        discrete = self.base.support.discrete
        # The base sees y − loc, so none of its parameters moves with the data any more.
        inner = (
            replace(param, role=Role.SHAPE if param.role is Role.LOCATION else param.role) for param in self.base.params
        )
        is_end = self.base.support.low == 0
        return (*inner, Param("loc", role=Role.LOCATION, end=-int(is_end), known=discrete, whole=discrete))

    @property
    def support(self) -> Support:  # type: ignore[override]
        return Support("whole numbers", discrete=True) if self.base.support.discrete else REAL

    def logpdf(self, xp: Namespace, y: Numbers, loc: Numbers, **inner: Numbers) -> Numbers:
        return self.base.log_density(y - loc, inner, xp)

    def logcdf(self, y: Numbers, loc: Numbers, **inner: Numbers) -> Numbers:
        return self.base.log_at_most(y - loc, inner)

    def logsf(self, y: Numbers, loc: Numbers, **inner: Numbers) -> Numbers:
        return self.base.log_above(y - loc, inner)

    def quantile(self, q: Numbers, /, loc: Numbers, **inner: Numbers) -> Numbers:
        return loc + self.base.quantile(q, **inner)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, loc: Numbers, **inner: Numbers) -> Numbers:
        return loc + self.base.sample(rng, size, **inner)

    def expectation(self, loc: Numbers, **inner: Numbers) -> Numbers:
        return loc + self.base.expectation(**inner)

    def variance(self, loc: Numbers, **inner: Numbers) -> Numbers:
        return self.base.variance(**inner)

    def bounds(self, loc: Numbers, **inner: Numbers) -> tuple[Numbers, Numbers]:
        low, high = self.base.bounds(**inner)
        return loc + low, loc + high

    def to_scipy(self, stats: Any, loc: Numbers, **inner: Numbers) -> Any:
        frozen = self.base.to_scipy(stats, **inner)
        return frozen.dist(*frozen.args, **frozen.kwds | {"loc": loc + frozen.kwds.get("loc", 0)})

    def end_at(self, name: str, y: float, known: Params) -> float:
        if name != "loc":
            return self.base.end_at(name, y - known.get("loc", math.nan), self.inner(known))
        start = float(self.base.bounds(**{p.name: known.get(p.name, np.float64(np.nan)) for p in self.base.params})[0])
        return y - start if y - (y - start) >= start else math.nextafter(y - start, -math.inf)

    def many_peaks(self, known: Params) -> bool:
        # One start may slide to the spike at the least value while another finds the regular peak.
        return "loc" not in known

    def starts(self, points: Points, known: Params) -> list[Params]:
        if "loc" in known:
            locs = [np.min(known["loc"])]
        else:
            room = self.base.support.high - (points.high - points.low)
            spread = points.middle_and_spread[1]
            gaps = np.array([0.02, 0.3, 1.5, 8.0]) * spread if room == math.inf else np.array([0.1, 0.5, 0.9]) * room
            locs = list(points.low - gaps)
        return [
            start | {"loc": loc}
            for loc in locs
            for start in self.base.starts(Points(points.y - loc, points.weights), self.inner(known))[:3]
        ]
