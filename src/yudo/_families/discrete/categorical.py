import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._families.family import Family, Param, Uncertainty
from yudo._families.proportions import proportion_uncertainty, softmax_derivatives
from yudo._families.support import COUNTS
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import SOFTMAX
from yudo._numerics.points import Points


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    """One of several labels, or one-hot rows. `p` follows the sorted labels, or `categories=` where that is given.

    The estimate of each probability is its label's share of the rows. `categories=` may list labels that were not
    seen. SciPy: rv_discrete(values=(range(k), p)). R: dmultinom(size=1, p).
    """

    #: The label of each code 0, 1, 2… that the formulas below take as y.
    labels: tuple[Any, ...] | None = None
    is_nominal = True
    params = (Param("p", SOFTMAX, ndim=1),)
    support = COUNTS

    def logpdf(self, xp: Namespace, y: Numbers, p: Numbers) -> Numbers:
        return xp.where(y < p.shape[-1], xp.log(self._pick(xp, p, y)), -math.inf)

    def logcdf(self, y: Numbers, p: Numbers) -> Numbers:
        return np.log(self._pick(NUMPY, np.cumsum(p, axis=-1), y))

    def logsf(self, y: Numbers, p: Numbers) -> Numbers:
        return np.log(self._pick(NUMPY, np.cumsum(p[..., ::-1], axis=-1)[..., ::-1], y + 1))

    def _pick(self, xp: Namespace, table: Numbers, y: Numbers) -> Numbers:
        codes = xp.minimum(y, table.shape[-1] - 1).astype(int)
        if table.ndim == 1:
            return xp.take(table, codes)
        shape = np.broadcast_shapes(table.shape[:-1], codes.shape)
        table = xp.broadcast_to(table, (*shape, table.shape[-1]))
        return xp.take_along_axis(table, xp.broadcast_to(codes, shape)[..., None], axis=-1)[..., 0]

    def quantile(self, q: Numbers, p: Numbers) -> Numbers:
        shares = np.cumsum(p, axis=-1)
        q = q * shares[..., -1] * (1 - 1e-14)
        return np.searchsorted(shares, q) if p.ndim == 1 else np.sum(shares < q[..., None], axis=-1)

    def expectation(self, p: Numbers) -> Numbers:
        return p @ self._values(p)

    def variance(self, p: Numbers) -> Numbers:
        return np.sum(p * (self._values(p) - np.expand_dims(self.expectation(p), -1)) ** 2, axis=-1)

    def _values(self, p: Numbers) -> Numbers:
        values = np.asarray(self.labels or range(p.shape[-1]))
        if values.dtype.kind not in "biuf":
            raise TypeError("Labels that are not numbers have no expectation or variance.")
        return values

    def bounds(self, p: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, p.shape[-1] - 1 if np.ndim(p) else math.inf

    def to_scipy(self, stats: Any, p: Numbers) -> Any:
        return stats.rv_discrete(values=(self._values(p), p))

    def fault(self, params: Params) -> str | None:
        if self.labels and "p" in params and params["p"].shape[-1] != len(self.labels):
            return f"p has {params['p'].shape[-1]} probabilities for {len(self.labels)} categories"
        return None

    def starts(self, points: Points, known: Params) -> list[Params]:
        counts = self._counts(points) + 0.5
        return [{"p": counts / counts.sum()}]

    def closed_form(self, points: Points, known: Params) -> Params | None:
        return {"p": self._counts(points) / points.total}

    def _counts(self, points: Points) -> Numbers:
        return np.bincount(points.y.astype(int), points.weights, len(self.labels or ()))

    def uncertainty(self, total: float, estimates: Params, points: Points, known: Params) -> Uncertainty:
        return proportion_uncertainty(estimates["p"], total)

    def linked_derivatives(self, y: Numbers, p: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        return softmax_derivatives((y[:, None] == np.arange(p.shape[-1] + 1)).astype(float), p)
