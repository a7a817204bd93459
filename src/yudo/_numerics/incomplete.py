"""Logarithms of the incomplete gamma and beta functions that stay finite where the functions underflow."""

from collections.abc import Callable

import numpy as np
from scipy import special

from yudo._numerics.arrays import NUMPY, Array, Numbers, patch
from yudo._numerics.special import log_binomial, log_poisson

_UNDERFLOW = 1e-250


def log_gamma_lower(a: Numbers, x: Numbers) -> Numbers:
    """log P(a, x), the regularised lower incomplete gamma function."""
    p = special.gammainc(a, x)
    logs = patch(np.log(p), p > 0.999, lambda a, x: np.log1p(-special.gammaincc(a, x)), a, x)
    return patch(logs, (p < _UNDERFLOW) & (x > 0), _far_gamma_lower, a, x)


def log_gamma_upper(a: Numbers, x: Numbers) -> Numbers:
    """log Q(a, x) = log(1 − P(a, x))."""
    q = special.gammaincc(a, x)
    logs = patch(np.log(q), q > 0.999, lambda a, x: np.log1p(-special.gammainc(a, x)), a, x)
    return patch(logs, (q < _UNDERFLOW) & (x < np.inf), _far_gamma_upper, a, x)


def log_beta_lower(a: Numbers, b: Numbers, x: Numbers, rest: Numbers) -> Numbers:
    """log Iₓ(a, b), given both x and rest = 1 − x so that neither is rounded. Swap both pairs for the upper tail."""
    p = patch(special.betainc(a, b, x), rest < 1e-3, special.betaincc, b, a, rest)
    logs = patch(np.log(p), p > 0.999, _log1m_beta, b, a, rest, x)
    return patch(logs, (p < _UNDERFLOW) & (x > 0), _far_beta_lower, a, b, x, rest)


def _log1m_beta(a: Array, b: Array, x: Array, rest: Array) -> Numbers:
    return np.log1p(-patch(special.betainc(a, b, x), rest < 1e-3, special.betaincc, b, a, rest))


def _far_gamma_lower(a: Array, x: Array) -> Numbers:
    def term(i: int) -> tuple[Numbers, Numbers]:
        m = i // 2
        return (m * x if i % 2 == 0 else -(a + m) * x), a + i

    return log_poisson(NUMPY, a, x) + np.log(a / _continued_fraction(a, term))


def _far_gamma_upper(a: Array, x: Array) -> Numbers:
    fraction = _continued_fraction(x + 1 - a, lambda i: (i * (a - i), x + 2 * i + 1 - a))
    return log_poisson(NUMPY, a, x) + np.log(a / fraction)


def _far_beta_lower(a: Array, b: Array, x: Array, rest: Array) -> Numbers:
    def term(i: int) -> tuple[Numbers, Numbers]:
        m = i // 2
        top = m * (b - m) if i % 2 == 0 else -(a + m) * (a + b + m)
        return top * x / ((a + i - 1) * (a + i)), 1.0

    return log_binomial(NUMPY, a, b, x, rest) + np.log(b / (a + b) / _continued_fraction(np.ones_like(x), term))


def _continued_fraction(first: Array, term: Callable[[int], tuple[Numbers, Numbers]]) -> Numbers:
    """first + a₁/(b₁ + a₂/(b₂ + …)) by Lentz's recurrence. Far in a tail it needs few terms."""
    value, upper, lower = first, first, np.zeros_like(first)
    for i in range(1, 500):
        top, bottom = term(i)
        lower = 1 / (bottom + top * lower)
        upper = bottom + top / upper
        value = value * (upper * lower)
        if i % 2 and not np.any(np.abs(upper * lower - 1) > 4e-16):
            break
    return value
