"""Families restated in terms of their mean, which is what a regression usually wants to explain."""

from typing import Any

import numpy as np

from yudo._families.family import SHAPE, Family, Param, Role
from yudo._families.other.beta import Beta
from yudo._families.positive.gamma import Gamma
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.links import LOG, LOGIT
from yudo._numerics.points import Points


class Restated(Family):
    """The family `base` with other parameters."""

    base: Family

    def to_base(self, /, *args: Any, **params: Any) -> Params:
        raise NotImplementedError

    def from_base(self, /, *args: Any, **params: Any) -> Params:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.base.name

    def logpdf(self, xp: Namespace, y: Numbers, **params: Numbers) -> Numbers:
        return self.base.logpdf(xp, y, **self.to_base(**params))

    def logcdf(self, y: Numbers, **params: Numbers) -> Numbers:
        return self.base.logcdf(y, **self.to_base(**params))

    def logsf(self, y: Numbers, **params: Numbers) -> Numbers:
        return self.base.logsf(y, **self.to_base(**params))

    def quantile(self, q: Numbers, **params: Numbers) -> Numbers:
        return self.base.quantile(q, **self.to_base(**params))

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], **params: Numbers) -> Numbers:
        return self.base.sample(rng, size, **self.to_base(**params))

    def expectation(self, **params: Numbers) -> Numbers:
        return params["mean"]

    def variance(self, **params: Numbers) -> Numbers:
        return self.base.variance(**self.to_base(**params))

    def to_scipy(self, stats: Any, **params: Numbers) -> Any:
        return self.base.to_scipy(stats, **self.to_base(**params))

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.from_base(**start) for start in self.base.starts(points, {})]

    def condense(self, points: Points) -> Points | None:
        return self.base.condense(points)


class GammaByMean(Restated):
    base = Gamma()
    params = (Param("mean", LOG, Role.SCALE), SHAPE)
    support = base.support

    def to_base(self, mean: Numbers, shape: Numbers) -> Params:
        return {"shape": shape, "scale": mean / shape}

    def from_base(self, shape: Numbers, scale: Numbers) -> Params:
        return {"mean": shape * scale, "shape": shape}


class BetaByMean(Restated):
    base = Beta()
    params = (Param("mean", LOGIT), Param("precision", LOG))
    support = base.support

    def to_base(self, mean: Numbers, precision: Numbers) -> Params:
        return {"a": mean * precision, "b": (1 - mean) * precision}

    def from_base(self, a: Numbers, b: Numbers) -> Params:
        return {"mean": a / (a + b), "precision": a + b}
