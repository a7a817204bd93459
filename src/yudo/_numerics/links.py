"""Links: smooth maps from unconstrained coordinates to the values that a parameter may take."""

import math
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from scipy import special

from yudo._numerics.arrays import NUMPY, Array, Namespace, Numbers


class Link:
    """Maps coordinates to values one by one. Any leading axes are a batch."""

    #: How many trailing axes make one value.
    ndim = 0
    low = -math.inf
    high = math.inf

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """The shared links are told apart by identity, on a worker too."""
        return next((name for name, link in globals().items() if link is self), None) or super().__reduce_ex__(protocol)

    def forward(self, xp: Namespace, u: Numbers) -> Numbers:
        raise NotImplementedError

    def inverse(self, value: Numbers) -> Numbers:
        raise NotImplementedError

    def slope(self, u: Numbers) -> Numbers:
        """The derivative of `forward`."""
        raise NotImplementedError

    def jacobian(self, u: Array) -> Array:
        """Derivatives of the flattened value (rows) by a flat vector of coordinates (columns)."""
        return np.diag(np.broadcast_to(self.slope(u), u.shape))

    def holds(self, value: Numbers) -> Numbers:
        return (value > self.low) & (value < self.high)

    @property
    def requirement(self) -> str:
        if math.isinf(self.high):
            return "finite" if math.isinf(self.low) else "positive" if self.low == 0 else f"above {self.low:g}"
        return f"below {self.high:g}" if math.isinf(self.low) else f"between {self.low:g} and {self.high:g}"


class Identity(Link):
    def forward(self, xp: Namespace, u: Numbers) -> Numbers:
        return u

    def inverse(self, value: Numbers) -> Numbers:
        return value

    def slope(self, u: Numbers) -> Numbers:
        return 1.0


@dataclass(frozen=True)
class Log(Link):
    """end + unit·exp(u): values above `end`, or below it where `unit` is negative."""

    end: float = 0.0
    unit: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "low" if self.unit > 0 else "high", self.end)

    def forward(self, xp: Namespace, u: Numbers) -> Numbers:
        return xp.exp(u) if (self.end, self.unit) == (0, 1) else self.end + self.unit * xp.exp(u)

    def inverse(self, value: Numbers) -> Numbers:
        return np.log((value - self.end) / self.unit)

    def slope(self, u: Numbers) -> Numbers:
        return self.unit * np.exp(u)


@dataclass(frozen=True)
class Logit(Link):
    low: float = 0.0
    high: float = 1.0

    def forward(self, xp: Namespace, u: Numbers) -> Numbers:
        return self.low + (self.high - self.low) / (1 + xp.exp(-u))

    def inverse(self, value: Numbers) -> Numbers:
        return np.log(value - self.low) - np.log(self.high - value)

    def slope(self, u: Numbers) -> Numbers:
        return (self.high - self.low) * special.expit(u) * special.expit(-u)


class Softmax(Link):
    """Probabilities that sum to one, from the log odds of each against the first."""

    ndim = 1
    low = 0.0
    high = 1.0
    requirement = "probabilities that sum to 1"

    def forward(self, xp: Namespace, u: Numbers) -> Numbers:
        baseline = xp.sum(xp.zeros_like(u), axis=-1, keepdims=True)
        return xp.softmax(xp.concatenate([baseline, u], axis=-1), axis=-1)

    def inverse(self, value: Numbers) -> Numbers:
        return np.log(value[..., 1:]) - np.log(value[..., :1])

    def jacobian(self, u: Array) -> Array:
        p = self.forward(NUMPY, u)
        return np.asarray(np.diag(p) - np.outer(p, p))[:, 1:]

    def holds(self, value: Numbers) -> Numbers:
        return np.all(value >= 0, axis=-1) & (np.abs(np.sum(value, axis=-1) - 1) < 1e-6)


@dataclass(frozen=True)
class Cholesky(Link):
    """Covariances R L Lᵀ Rᵀ, from the lower triangle of L with its diagonal in logs. R sets the units."""

    reference: Array | None = None
    ndim = 2
    requirement = "a symmetric positive-definite matrix"

    def _root(self, xp: Namespace, u: Numbers) -> Numbers:
        d = math.isqrt(2 * u.shape[-1])
        places = np.zeros((d, d), int)
        places[np.tril_indices(d)] = np.arange(u.shape[-1])
        square = u[..., places]
        root = square * np.tri(d, k=-1) + xp.exp(square * np.eye(d)) * np.eye(d)
        return root if self.reference is None else self.reference @ root

    def forward(self, xp: Namespace, u: Numbers) -> Numbers:
        root = self._root(xp, u)
        return root @ root.mT

    def inverse(self, value: Numbers) -> Numbers:
        root: Array = np.linalg.cholesky(value)
        if self.reference is not None:
            root = np.linalg.solve(self.reference, root)
        np.fill_diagonal(root, np.log(np.diag(root)))
        return root[np.tril_indices(len(root))]

    def jacobian(self, u: Array) -> Array:
        # The map is analytic, so a complex step gives its derivative without cancellation.
        values = self.forward(NUMPY, u + 1e-30j * np.eye(len(u)))
        return np.asarray(values.imag * 1e30).reshape(len(u), -1).T

    def holds(self, value: Numbers) -> Numbers:
        if value.shape[-1] != value.shape[-2] or not np.isfinite(value).all():
            return np.False_
        sd = np.sqrt(np.diagonal(value, axis1=-2, axis2=-1))
        if not np.all(sd > 0):
            return np.False_
        correlation = value / sd[..., None] / sd[..., None, :]
        return np.allclose(correlation, correlation.mT) & np.all(np.linalg.eigvalsh(correlation) > 1e-13)


IDENTITY = Identity()
LOG = Log()
LOGIT = Logit()
SOFTMAX = Softmax()
CHOLESKY = Cholesky()
