"""Central differences: one set of points for a value, a gradient and a Hessian."""

import functools
from dataclasses import dataclass

import numpy as np

from yudo._numerics.arrays import Array, Numbers


@functools.lru_cache(maxsize=32)
def _pairs(size: int) -> tuple[Array, Array]:
    first, second = np.triu_indices(size, 1)
    return first, second


@functools.lru_cache(maxsize=32)
def offsets(size: int, order: int) -> Array:
    """Rows of steps: none, each axis both ways and, for `order` 2, each pair of axes both ways."""
    axes = np.eye(size)
    if order == 1:
        return np.vstack([np.zeros((1, size)), axes, -axes])
    first, second = _pairs(size)
    diagonals = axes[first] + axes[second]
    return np.vstack([offsets(size, 1), diagonals, -diagonals])


def gradient(values: Array, size: int) -> Numbers:
    """First derivatives per step, from values at `offsets` along the first axis."""
    return (values[1 : size + 1] - values[size + 1 : 2 * size + 1]) / 2


def bends(values: Array, size: int) -> Numbers:
    """Second derivatives per step along each axis."""
    return (values[1 : size + 1] - values[0]) + (values[size + 1 : 2 * size + 1] - values[0])


def hessian(values: Array, size: int) -> Array:
    """All second derivatives per step, from values at the `offsets` of order 2."""
    first, second = _pairs(size)
    along = bends(values, size)
    diagonals = values[2 * size + 1 :] - values[0]
    mixed = (diagonals[: len(first)] + diagonals[len(first) :] - along[first] - along[second]) / 2
    result = np.empty((size, *along.shape))
    result.reshape(size * size, *along.shape[1:])[:: size + 1] = along
    result[first, second] = result[second, first] = mixed
    return result


@functools.cache
def _weights(size: int) -> Array:
    unit = np.eye(len(offsets(size, 2)))
    return np.vstack([gradient(unit, size), -hessian(unit, size).reshape(size * size, -1)])


def gradient_and_curvature(values: Array, size: int) -> tuple[Array, Array]:
    """The gradient and minus the Hessian of one function. For a few coordinates, one matrix product gives both."""
    if size > 8:
        return gradient(values, size), -hessian(values, size)
    both = _weights(size) @ (values - values[0])
    return both[:size], both[size:].reshape(size, size)


#: The longest step, in unconstrained coordinates, over which any link is still nearly straight.
_LONGEST = 0.02


@dataclass(frozen=True)
class Basis:
    """The steps of a stencil, one per column, fitted to the curvature so that all directions are equally accurate.

    Steps along the axes would drown a flat direction in the error of a steep one wherever estimates are correlated.
    """

    steps: Array
    is_capped: bool = False

    @classmethod
    def initial(cls, size: int) -> "Basis":
        return cls(1e-4 * np.eye(size))

    @property
    def is_at_rounding(self) -> bool:
        """Whether the steps have shrunk so far that differences show only rounding."""
        longest = np.abs(self.steps).max(axis=1)
        return bool(longest.max() < 1e-8 or longest.min() < 1e-15)

    def shrunk(self) -> "Basis":
        return Basis(self.steps / 20)

    def adapted(self, bend: Array, axes: Array, wanted: float, metric: Array) -> tuple["Basis", bool]:
        """Steps over which the function bends by `wanted`, and whether the present ones were near enough.

        `bend` and `axes` are the eigenvalues and eigenvectors of the curvature per present step.
        """
        if wanted / 30 < bend[0] and bend[-1] < 10 * wanted:
            return self, True
        stretch = np.sqrt(wanted / np.maximum(np.abs(bend), 1e-6 * wanted))
        steps = self.steps @ (axes * np.maximum(stretch, 1e-3))
        was_good = bool(stretch.min() > 0.15 and (self.is_capped or stretch.max() < 30))
        scaled = metric[:, None] * steps
        if np.abs(scaled).max() <= _LONGEST:
            return Basis(steps), was_good
        _, lengths, turn = np.linalg.svd(scaled)
        return Basis(steps @ turn.T * np.minimum(1, _LONGEST / lengths), is_capped=True), was_good
