"""A function's second-order expansion at a point, and the Newton step and covariance that follow from it."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from yudo._numerics.arrays import Array
from yudo._numerics.lazy import cached_property
from yudo._numerics.stencil import Basis


class Expansion:
    """Derivatives are per step of the columns of `frame`, or per coordinate if it is None.

    `curvature` is minus the Hessian, or None in an expansion of first order.
    """

    #: The stencil to use for the next expansion nearby.
    next_basis: Basis | None = None
    #: False if the differences were taken with steps that turned out to be far too long or short.
    is_accurate = True
    #: Whether the stencil had to shrink to keep every row possible.
    is_cramped = False

    def __init__(self, value: float, gradient: Array, curvature: Any = None, frame: Array | None = None) -> None:
        self.value, self.gradient, self.curvature, self.frame = value, gradient, curvature, frame

    def moved(self, value: float, gradient: Array) -> "Expansion":
        """The same curvature with another value, and another gradient per coordinate."""
        other = copy.copy(self)
        other.value, other.gradient = value, gradient if self.frame is None else gradient @ self.frame
        return other

    @property
    def slope(self) -> Array:
        """The gradient per coordinate."""
        return self.gradient if self.frame is None else np.linalg.solve(self.frame.T, self.gradient)

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """Values λ and directions V with Vᵀ·curvature·V = diag λ."""
        if self.frame is not None:
            bend, axes = np.linalg.eigh(self.curvature)
            return bend, axes
        units = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(self.curvature)), 1e-100))
        bend, axes = np.linalg.eigh(self.curvature * units * units[:, None])
        return bend, units[:, None] * axes

    @property
    def is_peaked(self) -> bool:
        """Whether the function bends down in every direction, by more than rounding can explain."""
        bend = self.spectrum[0]
        return bool(bend[0] > 1e-13 * abs(bend[-1]))

    def widest(self, metric: Array) -> float:
        """About the largest standard error of any coordinate, as a length."""
        return float(np.abs(metric[:, None] * self.root).max())

    @cached_property
    def _whitener(self) -> Array:
        bend, axes = self.spectrum
        if bend[0] > 1e-15 * bend[-1] + 1e-40:
            return np.asarray(axes / np.sqrt(bend))
        size = np.abs(bend)
        return np.asarray(axes / np.sqrt(np.maximum(size, 1e-15 * size.max() + 1e-40)))

    @cached_property
    def root(self) -> Array:
        """R with R Rᵀ the inverse of the curvature per coordinate, its negative directions reflected."""
        return self._whitener if self.frame is None else self.frame @ self._whitener

    def solve(self, vectors: Array) -> Array:
        """The inverse curvature times `vectors`, which are per coordinate."""
        return np.asarray(self.root @ (self.root.T @ vectors))

    def step(self, radius: float, metric: Array) -> tuple[Array, float]:
        """The Newton step, cut to `radius` in each direction, and the uncut step's decrement (twice its gain)."""
        white = self.gradient @ self._whitener
        decrement = float(white @ white)
        if (bend := self.spectrum[0])[0] < 0:
            # At a saddle the gradient vanishes, but the way up is along the negative curvature.
            white = np.where(bend < 0, np.copysign(np.maximum(np.abs(white), 0.1), white), white)
        step = self.root @ white
        if np.abs(step * metric).max() > radius and np.isfinite(self.root).all():
            _, lengths, turn = np.linalg.svd(metric[:, None] * self.root)
            step = self.root @ (np.clip(turn @ white, -radius / lengths, radius / lengths) @ turn)
        return step, decrement


class SparseExpansion(Expansion):
    """For factors with many levels, whose curvature is a SciPy sparse matrix."""

    @cached_property
    def _factor(self) -> tuple[Any, bool]:
        from scipy import sparse

        ridge = sparse.diags_array(np.abs(self.curvature.diagonal()) + 1e-100)
        for damping in (0.0, *(10.0 ** np.arange(-6, 30, 2))):
            factor = symmetric_factor(self.curvature + damping * ridge)
            if factor is not None and factor.U.diagonal().min() > 0:
                return factor, damping == 0
        raise np.linalg.LinAlgError("The curvature is not finite.")

    @property
    def is_peaked(self) -> bool:
        return self._factor[1]

    def widest(self, metric: Array) -> float:
        return float(self._factor[0].U.diagonal().min() ** -0.5)

    def solve(self, vectors: Array) -> Array:
        return np.asarray(self._factor[0].solve(vectors))

    def step(self, radius: float, metric: Array) -> tuple[Array, float]:
        step = self.solve(self.gradient)
        cut = np.clip(step, -radius / metric, radius / metric)
        if cut @ self.gradient <= 0:
            cut = step * min(1.0, radius / (np.abs(step * metric).max() + 1e-300))
        return cut, float(step @ self.gradient)


def symmetric_factor(matrix: Any) -> Any:
    """A sparse LDLᵀ factorisation, with D on the diagonal of `.U`; None if a pivot is zero."""
    from scipy.sparse.linalg import splu

    try:
        return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return None


def impossible(size: int) -> Expansion:
    """The expansion where the data have no likelihood."""
    return Expansion(-math.inf, np.zeros(size), np.zeros((size, size)))


class Secants:
    """Curvature for a function that has only a gradient: updated from step to step (BFGS), and measured on demand."""

    def __init__(self) -> None:
        self._last: tuple[Array, Expansion] | None = None

    def expansion(
        self, theta: Array, value: float, slope: Array, gradient: Callable[[Array], Array | None], *, is_fresh: bool
    ) -> Expansion:
        """Asking twice at the same θ, as a climb does to verify its peak, measures the curvature there."""
        if self._last is None or is_fresh or np.array_equal(self._last[0], theta):
            steps = (
                np.full(len(theta), 1e-5) if self._last is None else np.linalg.norm(self._last[1].root, axis=1) * 1e-3
            )
            steps = np.minimum(steps, 1e-4)
            slopes = [gradient(theta + move) for move in np.diag(steps)]
            if any(other is None for other in slopes):
                return impossible(len(theta))
            changes = (slope - np.array(slopes)) / steps[:, None]
            return self.started(theta, Expansion(value, slope, (changes + changes.T) / 2))
        updated = self.updated(theta, value, slope)
        updated.is_accurate = False
        return updated

    def started(self, theta: Array, expansion: Expansion) -> Expansion:
        self._last = theta, expansion
        return expansion

    def updated(self, theta: Array, value: float, slope: Array) -> Expansion:
        assert self._last is not None
        before, near = self._last
        whitener = np.linalg.inv(near.root)
        curvature, move, change = whitener.T @ whitener, theta - before, near.gradient - slope
        expected = curvature @ move
        if (promised := move @ expected) > 0:
            # Powell's damping keeps the curvature positive where the function is not concave.
            share = min(1.0, 0.8 * promised / (promised - move @ change)) if move @ change < 0.2 * promised else 1.0
            change = share * change + (1 - share) * expected
            curvature += np.outer(change, change) / (move @ change) - np.outer(expected, expected) / promised
        expansion = Expansion(value, slope, curvature)
        # A rejected trial far downhill says little about the curvature where the climb stands.
        return self.started(theta, expansion) if value > near.value - 3 else expansion
