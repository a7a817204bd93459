"""Families of rows whose columns are independent, as they are within a latent class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._families.discrete.categorical import Categorical
from yudo._families.family import Family, Param
from yudo._families.support import COUNTS, Support
from yudo._numerics.arrays import Array, Namespace, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.links import SOFTMAX
from yudo._numerics.points import Points


@dataclass(frozen=True)
class Independent(Family):
    """The same family in every column, with one value of each parameter for each column."""

    base: Family
    #: The parameters that are one number for all columns.
    scalars: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.base.name

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        return tuple(p if p.name in self.scalars else replace(p, ndim=1, end=0) for p in self.base.params)

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        return replace(self.base.support, ndim=1)

    def _spread(self, params: Params) -> Params:
        return {name: np.expand_dims(value, -1) if name in self.scalars else value for name, value in params.items()}

    def logpdf(self, xp: Namespace, y: Numbers, /, **params: Numbers) -> Numbers:
        return xp.sum(self.base.logpdf(xp, y, **self._spread(params)), axis=-1)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        spread = self._spread(params)
        return self.base.sample(rng, (*size, max(value.shape[-1] for value in spread.values())), **spread)

    def expectation(self, /, **params: Numbers) -> Numbers:
        return self.base.expectation(**self._spread(params))

    def variance(self, /, **params: Numbers) -> Numbers:
        return np.diag(self.base.variance(**self._spread(params)) + 0 * self.expectation(**params))

    def _by_column(self, points: Points, known: Params, estimate: Any) -> Params | None:
        found = []
        for i, column in enumerate(points.y.T):
            own = {name: value if name in self.scalars else value[i] for name, value in known.items()}
            found.append(estimate(Points(column, points.weights), own))
        if not all(found):
            return None
        stacked = {name: np.array([one[name] for one in found]) for name in found[0]}
        return {name: value.mean() if name in self.scalars else value for name, value in stacked.items()}

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self._by_column(points, known, lambda *given: self.base.starts(*given)[0]) or {}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return self._by_column(points, known, self.base.closed_form) if set(self.scalars) <= set(known) else None


@dataclass(frozen=True)
class Items(Family):
    """A label in every column. Column i has probabilities `p_i` for the labels that it was seen to take."""

    #: The labels of all columns together, which the codes in y refer to.
    labels: tuple[Any, ...]
    #: For each column, the codes that it takes.
    codes: tuple[tuple[int, ...], ...]
    support = replace(COUNTS, ndim=1)
    name = "Categorical"

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        return tuple(Param(f"p_{i}", SOFTMAX, ndim=1) for i in range(len(self.codes)))

    def places(self, y: Array) -> Array:
        """Each code's place among its column's own; past the end if it is not one of them."""
        table = np.full((len(self.codes), len(self.labels) + 1), len(self.labels))
        for row, codes in zip(table, self.codes, strict=True):
            row[list(codes)] = range(len(codes))
        return np.asarray(table[np.arange(len(table)), np.nan_to_num(y, nan=-1).astype(int)])

    def logpdf(self, xp: Namespace, y: Numbers, /, **params: Numbers) -> Numbers:
        places = self.places(y)
        return sum(Categorical().logpdf(xp, places[..., i], params[p.name]) for i, p in enumerate(self.params))

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        pairs = zip(self.codes, self.params, strict=True)
        return np.stack([rng.choice(codes, size, p=params[param.name]) for codes, param in pairs], axis=-1)

    def expectation(self, /, **params: Numbers) -> Numbers:
        raise TypeError("Rows of labels have no expectation or variance.")

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [{param.name: np.full(len(c), 1 / len(c)) for c, param in zip(self.codes, self.params, strict=True)}]
