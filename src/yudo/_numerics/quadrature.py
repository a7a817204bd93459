"""Integrals of densities, and inverses of distribution functions."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import leggauss

from yudo._numerics.arrays import Array, Numbers

_LAST_BIT = np.int64(np.iinfo(np.int64).max)


@functools.cache
def _legendre(nodes: int) -> tuple[Array, Array]:
    x, w = leggauss(nodes)
    return (x + 1) / 2, w / 2


def log_integral(log_f: Callable[[Array], Numbers], start: Array, width: Array, nodes: int) -> Numbers:
    """log ∫ exp(log_f) from `start` over a `width` of either sign, by Gauss–Legendre quadrature.

    `log_f` receives the nodes along a new first axis.
    """
    x, w = _legendre(nodes)
    logs = log_f(start + np.multiply.outer(x, width))
    top = np.max(logs, axis=0)
    top = np.where(np.isfinite(top), top, 0.0)
    return top + np.log(np.tensordot(w, np.exp(logs - top), 1)) + np.log(np.abs(width))


@functools.cache
def probability_rule() -> tuple[Array, Array]:
    """Tanh-sinh nodes and weights on (0, 1), for means of a quantile function that is singular at its ends."""
    t = np.arange(-48, 49) / 16
    u = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    w = np.cosh(t) / np.cosh(np.pi / 2 * np.sinh(t)) ** 2
    return u, w / w.sum()


def first_true(reached: Callable[[Array], Numbers], low: Array, high: Array) -> Array:
    """The least double in [low, high] at which a monotone test holds, by bisection on the doubles' bits."""

    def ordinal(bits: Array) -> Array:
        return np.where(bits < 0, bits ^ _LAST_BIT, bits)

    below, above = (ordinal(np.array(end, float).view(np.int64)) for end in (low, high))
    for _ in range(65):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        holds = reached(ordinal(middle).view(float))
        below, above = np.where(holds, below, np.minimum(middle + 1, above)), np.where(holds, middle, above)
    return ordinal(above).view(float)
