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
    t = np.arange(-47.5, 48) / 16
    u = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    w = np.cosh(t) / np.cosh(np.pi / 2 * np.sinh(t)) ** 2
    return u, w / w.sum()


def first_true(reached: Callable[[Array], Numbers], low: Array, high: Array) -> Array:
    """The least double in [low, high] at which a monotone test holds, by searching among the doubles' bits.

    `reached` gets its trials along a new first axis: many at once where the arrays are small, since then each call
    costs about the same.
    """

    def ordinal(bits: Array) -> Array:
        return np.where(bits < 0, bits ^ _LAST_BIT, bits)

    first, last = (ordinal(np.array(end, float).view(np.int64)).view(np.uint64) for end in (low, high))
    ways = np.uint64(np.clip(256 // max(first.size, 1), 2, 64))
    places = np.arange(1, ways, dtype=np.uint64).reshape(-1, *[1] * first.ndim)
    count = last - first
    while count.any():
        stride = np.maximum(count // ways, np.uint64(1))
        ahead = np.minimum(stride * places - np.uint64(1), count)
        holds = reached(ordinal((first + ahead).view(np.int64)).view(float))
        misses = np.sum(~np.logical_or.accumulate(holds), axis=0, dtype=np.uint64)
        skipped = np.minimum(stride * misses, count)
        first = first + skipped
        count = np.where(misses + 1 < ways, np.minimum(stride - np.uint64(1), count - skipped), count - skipped)
    return ordinal(np.asarray(first).view(np.int64)).view(float)


def first_whole(reached: Callable[[Array], Numbers], low: Array, high: Array) -> Array:
    """The least whole number in [low, high] at which a monotone test holds, by doubling and then bisection."""
    below, above = low - 1, np.array(high, float)
    while (unsettled := (above - below > np.maximum(1, 1e-15 * np.abs(below))) & (below < 1e300)).any():
        trial = np.minimum(np.floor((below + above) / 2), 2 * below - low + 4)
        trial = np.where(unsettled, trial, low)
        holds = reached(trial)
        below, above = np.where(unsettled & ~holds, trial, below), np.where(unsettled & holds, trial, above)
    return above
