"""Pieces of log densities, arranged so that large terms never cancel. Those with `xp` also run on JAX."""

import math

import numpy as np

from yudo._numerics.arrays import Namespace, Numbers

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)
#: Above this count or shape, textbook formulas lose more than four digits, and Stirling's forms take over.
LARGE = 1e3


def softplus(xp: Namespace, x: Numbers) -> Numbers:
    """log(1 + exp(x))."""
    return xp.branch(x > 700, lambda x: x, lambda x: xp.log1p(xp.exp(x)), x)


def log1mexp(xp: Namespace, x: Numbers) -> Numbers:
    """log(1 − exp(x)) for x ≤ 0."""
    return xp.branch(x > -LOG_2, lambda x: xp.log(-xp.expm1(x)), lambda x: xp.log1p(-xp.exp(x)), x)


def log1mexp_of_log(xp: Namespace, log_hazard: Numbers) -> Numbers:
    """log(1 − exp(−H)) from log H, which stays finite where the cumulative hazard H underflows."""
    return xp.branch(log_hazard < -40, lambda h: h, lambda h: log1mexp(xp, -xp.exp(h)), log_hazard)


def log1p_over(xp: Namespace, x: Numbers, rate: Numbers) -> Numbers:
    """log(1 + rate·x) / rate, smooth through rate = 0; infinite where 1 + rate·x ≤ 0."""
    return xp.branch(
        rate == 0,
        lambda x, rate: _second_order(xp, x, -rate),
        lambda x, rate: xp.log1p(xp.maximum(rate * x, -1.0)) / rate,
        x,
        rate,
    )


def expm1_over(xp: Namespace, x: Numbers, rate: Numbers) -> Numbers:
    """(exp(rate·x) − 1) / rate, the inverse of `log1p_over`."""
    return xp.branch(
        rate == 0, lambda x, rate: _second_order(xp, x, rate, 1 / 6), lambda x, rate: xp.expm1(rate * x) / rate, x, rate
    )


def _second_order(xp: Namespace, x: Numbers, zero: Numbers, cubic: float = 1 / 3) -> Numbers:
    """Equal to x, but with the Taylor terms that give automatic derivatives in `zero` their right values."""
    product = zero * xp.where(xp.abs(x) < math.inf, x, 0.0)
    return x * (1 + product * (0.5 + cubic * product))


def stirling_error(xp: Namespace, a: Numbers) -> Numbers:
    """log Γ(a) less Stirling's (a − ½) log a − a + ½ log 2π; zero at infinity."""

    def series(a: Numbers) -> Numbers:
        r = 1 / a
        s = r * r
        return r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188))))

    return xp.branch(a > 15, series, lambda a: xp.gammaln(a) - (a - 0.5) * xp.log(a) + a - LOG_2PI / 2, a)


def log_ratio_gap(xp: Namespace, y: Numbers, mean: Numbers) -> Numbers:
    """log r − (r − 1) for r = y / mean, to full relative precision near r = 1."""

    def series(y: Numbers, mean: Numbers) -> Numbers:
        # With v = (r − 1)/(r + 1), log r = 2 atanh v and r − 1 = 2v/(1 − v).
        v = (y - mean) / (y + mean)
        s = v * v
        return 2 * s * (v * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s / 9))) - 1 / (1 - v))

    near = xp.abs(y - mean) < 0.04 * mean
    return xp.branch(near, series, lambda y, mean: xp.log(y / mean) - (y - mean) / mean, y, mean)


def log_rising(xp: Namespace, a: Numbers, k: Numbers) -> Numbers:
    """log(Γ(a + k) / (Γ(a) aᵏ)), which tends to zero as a grows."""

    def stirling(a: Numbers, k: Numbers) -> Numbers:
        growth = log1p_over(xp, k, 1 / a) * (1 + (k - 0.5) / a)
        return growth - k + stirling_error(xp, a + k) - stirling_error(xp, a)

    return xp.branch(a > 50, stirling, lambda a, k: xp.gammaln(a + k) - xp.gammaln(a) - k * xp.log(a), a, k)


def log_poisson(xp: Namespace, k: Numbers, rate: Numbers) -> Numbers:
    """log(rateᵏ e^−rate / Γ(k + 1)) for real k ≥ 0. Binomial and beta densities are ratios of these."""

    def saddle_point(k: Numbers, rate: Numbers) -> Numbers:
        return k * log_ratio_gap(xp, rate, k) - (LOG_2PI + xp.log(k)) / 2 - stirling_error(xp, k)

    def textbook(k: Numbers, rate: Numbers) -> Numbers:
        return times_log(xp, k, rate) - rate - xp.gammaln(k + 1)

    return xp.branch(k > LARGE, saddle_point, textbook, k, rate)


def times_log(xp: Namespace, k: Numbers, x: Numbers) -> Numbers:
    """k log x with 0 log 0 = 0. Unlike `xlogy`, it takes the logarithm before broadcasting."""
    return xp.branch(x > 0, lambda k, x: k * xp.log(x), lambda k, x: xp.where(k == 0, 0.0 * x, -math.inf), k, x)


def log_binomial(xp: Namespace, k: Numbers, rest: Numbers, p: Numbers, q: Numbers) -> Numbers:
    """log of the binomial mass of k successes and `rest` failures, both real, with q = 1 − p given exactly."""
    n = k + rest
    return log_poisson(xp, k, n * p) + log_poisson(xp, rest, n * q) - log_poisson(xp, n, n)


def log_choose(xp: Namespace, n: Numbers, k: Numbers) -> Numbers:
    return xp.gammaln(n + 1) - xp.gammaln(k + 1) - xp.gammaln(n - k + 1)


def log_sum_exp(logs: Numbers, axis: int = 0) -> Numbers:
    """log Σ exp, on NumPy. SciPy's costs a hundred microseconds a call."""
    top = np.max(logs, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)
