"""Distributions that every contract test runs on, and each family's density written again in mpmath."""

import mpmath as mp
import numpy as np

import yudo as y

#: For each family, a typical member first, and then awkward ones.
CONTINUOUS = [
    [y.Normal(3, 2)],
    [y.StudentT(1, 2, 4), y.StudentT(0, 1, 0.7), y.StudentT(0, 1, 3e4)],
    [y.Cauchy(-1, 0.5)],
    [y.Laplace(1, 2)],
    [y.Logistic(1, 2)],
    [y.Gumbel(1, 2)],
    [y.GEV(10, 2, 0.15), y.GEV(0, 1, -0.4), y.GEV(0, 1, 0), y.GEV(0, 1, 1e-9)],
    [y.SkewNormal(1, 2, 3), y.SkewNormal(0, 1, -20), y.SkewNormal(0, 1, 0)],
    [y.Uniform(-1, 5)],
    [y.VonMises(1, 2), y.VonMises(-3, 900), y.VonMises(0, 0.01)],
    [y.Exponential(0.5)],
    [y.Gamma(2.5, 2), y.Gamma(0.2, 1), y.Gamma(5e3, 1e-3), y.Gamma(mean=4, shape=3)],
    [y.InverseGamma(5.5, 2), y.InverseGamma(0.5, 1)],
    [y.Weibull(1.7, 2), y.Weibull(0.3, 1), y.Weibull(80, 5)],
    [y.LogLogistic(5, 2), y.LogLogistic(0.5, 1)],
    [y.Pareto(5, 2)],
    [y.Lomax(5, 2), y.Lomax(0.4, 1)],
    [y.LogNormal(1, 0.7)],
    [y.InverseGaussian(2, 3), y.InverseGaussian(1, 0.02), y.InverseGaussian(1, 900)],
    [y.GeneralizedPareto(2, 0.2), y.GeneralizedPareto(1, -0.4), y.GeneralizedPareto(1, 0)],
    [y.Burr(3, 1.5, 2), y.Burr(12, 0.2, 1)],
    [y.GeneralizedGamma(1, 0.6, q) for q in (0.6, -0.3, 0, 3)],
    [y.Gompertz(0.5, 0.1), y.Gompertz(0.09, 3e-5)],
    [y.Rayleigh(2)],
    [y.HalfNormal(2)],
    [y.Beta(2, 5), y.Beta(0.4, 0.9), y.Beta(900, 2000), y.Beta(mean=0.3, precision=8)],
]
DISCRETE = [
    [y.Bernoulli(0.3)],
    [y.Binomial(12, 0.3), y.Binomial(5000, 0.9)],
    [y.Poisson(4), y.Poisson(3e3)],
    [y.Geometric(0.2)],
    [y.NegativeBinomial(6, 2), y.NegativeBinomial(3, 1e5), y.NegativeBinomial(1500, 30)],
    [y.BetaBinomial(20, 2, 3), y.BetaBinomial(8, 0.3, 0.4), y.BetaBinomial(30, 4e3, 2e3)],
    [y.Categorical([0.5, 0.3, 0.2])],
]
VECTORS = [
    [y.Multinomial([0.5, 0.3, 0.2], n=7)],
    [y.Dirichlet([2, 3, 5]), y.Dirichlet([2e3, 5e3])],
    [y.MultivariateNormal([1, -1], [[1, 1.5], [1.5, 4]])],
]
WRAPPED = [
    y.Truncated(y.Normal(0, 1), 0.5, 3),
    y.Truncated(y.Normal(0, 1), low=30),
    y.Truncated(y.Uniform(0, 4), low=1),
    y.Truncated(y.Poisson(2), low=1),
    y.Shifted(y.Weibull(2.5, 3), -7),
    y.Shifted(y.Poisson(3), 2),
    y.ZeroInflated(y.NegativeBinomial(4, 3), 0.25),
    y.ZeroInflated(y.Truncated(y.Poisson(2), low=1), 0.4),
    y.Mixture([y.Normal(0, 1), y.Gamma(9, 0.5)], weights=[0.3, 0.7]),
    y.Mixture([y.Poisson(1), y.Truncated(y.Poisson(9), low=4)], weights=[0.3, 0.7]),
    y.Truncated(y.Shifted(y.Truncated(y.Gamma(3, 1), high=9), 2), low=3),
]


def every(*groups):
    return [model for group in groups for members in group for model in members]


def typical(*groups):
    return [members[0] for group in groups for members in group]


def unfitted(truth, **slots):
    """The family of `truth` with its parameters free, but for the number of trials and any `slots`."""
    return type(truth)(**({"n": truth.n} if isinstance(truth, y.Binomial | y.BetaBinomial) else {}) | slots)


def parameters(truth):
    return {name: value for name, value in truth._slots.items() if name != "n"}


def _gev(x, loc, scale, shape):
    t = (1 + shape * (x - loc) / scale) ** (-1 / shape) if shape else mp.exp((loc - x) / scale)
    return t ** (shape + 1) * mp.exp(-t) / scale


def _gamma(x, shape, scale=None, mean=None):
    scale = scale or mean / shape
    return x ** (shape - 1) * mp.exp(-x / scale) / mp.gamma(shape) / scale**shape


def _beta(x, a=None, b=None, mean=None, precision=None):
    a, b = (a, b) if a else (mean * precision, (1 - mean) * precision)
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)


def _generalized_gamma(x, mu, sigma, q):
    w = (mp.log(x) - mu) / sigma
    if q == 0:
        return mp.npdf(w) / sigma / x
    g = mp.exp(q * w) / q**2
    return _gamma(g, 1 / q**2, 1) * g * abs(q) / sigma / x


DENSITIES = {
    "Normal": lambda x, mean, sd: mp.npdf(x, mean, sd),
    "StudentT": lambda x, loc, scale, df: (
        (1 + ((x - loc) / scale) ** 2 / df) ** (-(df + 1) / 2) / mp.beta(df / 2, 0.5) / mp.sqrt(df) / scale
    ),
    "Cauchy": lambda x, loc, scale: scale / mp.pi / (scale**2 + (x - loc) ** 2),
    "Laplace": lambda x, loc, scale: mp.exp(-abs(x - loc) / scale) / 2 / scale,
    "Logistic": lambda x, loc, scale: mp.sech((x - loc) / scale / 2) ** 2 / 4 / scale,
    "Gumbel": lambda x, loc, scale: _gev(x, loc, scale, 0),
    "GEV": _gev,
    "SkewNormal": lambda x, loc, scale, shape: 2 * mp.npdf(x, loc, scale) * mp.ncdf(shape * (x - loc) / scale),
    "Uniform": lambda x, low, high: 1 / (high - low),
    "VonMises": lambda x, loc, kappa: mp.exp(kappa * mp.cos(x - loc)) / 2 / mp.pi / mp.besseli(0, kappa),
    "Exponential": lambda x, rate: rate * mp.exp(-rate * x),
    "Gamma": _gamma,
    "InverseGamma": lambda x, shape, scale: _gamma(1 / x, shape, 1 / scale) / x**2,
    "Weibull": lambda x, shape, scale: shape / x * (x / scale) ** shape * mp.exp(-((x / scale) ** shape)),
    "LogLogistic": lambda x, shape, scale: shape / x * (x / scale) ** shape / (1 + (x / scale) ** shape) ** 2,
    "Pareto": lambda x, shape, scale: shape * scale**shape / x ** (shape + 1),
    "Lomax": lambda x, shape, scale: shape / scale * (1 + x / scale) ** (-shape - 1),
    "LogNormal": lambda x, meanlog, sdlog: mp.npdf(mp.log(x), meanlog, sdlog) / x,
    "InverseGaussian": lambda x, mean, shape: mp.npdf(x, mean, mean * mp.sqrt(x / shape)) * mean / x,
    "GeneralizedPareto": lambda x, scale, shape: (
        ((1 + shape * x / scale) ** (-1 - 1 / shape) if shape else mp.exp(-x / scale)) / scale
    ),
    "Burr": lambda x, c, k, scale: c * k / x * (x / scale) ** c * (1 + (x / scale) ** c) ** (-k - 1),
    "GeneralizedGamma": _generalized_gamma,
    "Gompertz": lambda x, shape, rate: rate * mp.exp(shape * x - rate * mp.expm1(shape * x) / shape),
    "Rayleigh": lambda x, scale: x / scale**2 * mp.exp(-((x / scale) ** 2) / 2),
    "HalfNormal": lambda x, scale: 2 * mp.npdf(x, 0, scale),
    "Beta": _beta,
    "Bernoulli": lambda x, p: p if x else 1 - p,
    "Binomial": lambda x, n, p: mp.binomial(n, x) * p**x * (1 - p) ** (n - x),
    "Poisson": lambda x, rate: rate**x * mp.exp(-rate) / mp.factorial(x),
    "Geometric": lambda x, p: p * (1 - p) ** x,
    "NegativeBinomial": lambda x, mean, size: (
        mp.binomial(x + size - 1, x) * (size / (size + mean)) ** size * (mean / (size + mean)) ** x
    ),
    "BetaBinomial": lambda x, n, a, b: mp.binomial(n, x) * mp.beta(x + a, n - x + b) / mp.beta(a, b),
}


def exact_density(model):
    values = {name: mp.mpf(float(value)) for name, value in model._slots.items()}
    return lambda x: DENSITIES[type(model).__name__](mp.mpf(x), **values)


def is_close(got, want, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(got, want, rtol, atol, equal_nan=False)
    return True
