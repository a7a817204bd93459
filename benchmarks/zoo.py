"""Distributions to draw test data from, and how SciPy fits each family."""

import warnings

import numpy as np
from scipy import stats

import yudo as y

#: For each family, true distributions as a function of the unit u. The first is the typical one.
TRUTHS = {
    "Normal": lambda u: [y.Normal(3 * u, 2 * u), y.Normal(1e6 * u, u)],
    "StudentT": lambda u: [y.StudentT(3 * u, 2 * u, df) for df in (4, 0.7, 1.5, 30)],
    "Cauchy": lambda u: [y.Cauchy(3 * u, 2 * u)],
    "Laplace": lambda u: [y.Laplace(3 * u, 2 * u)],
    "Logistic": lambda u: [y.Logistic(3 * u, 2 * u), y.Logistic(-1e6 * u, u)],
    "Gumbel": lambda u: [y.Gumbel(3 * u, 2 * u)],
    "GEV": lambda u: [y.GEV(10 * u, 2 * u, shape) for shape in (0.15, -0.45, 0, 0.6, 1.3)],
    "SkewNormal": lambda u: [y.SkewNormal(3 * u, 2 * u, shape) for shape in (3, 0, -1, -12)],
    "Uniform": lambda u: [y.Uniform(-u, 5 * u)],
    "VonMises": lambda u: [y.VonMises(3, kappa) for kappa in (2, 0.1, 5000)],
    "Exponential": lambda u: [y.Exponential(0.5 / u)],
    "Gamma": lambda u: [y.Gamma(shape, 2 * u) for shape in (2.5, 0.05, 1e5)],
    "InverseGamma": lambda u: [y.InverseGamma(shape, 2 * u) for shape in (3.5, 0.3, 500)],
    "Weibull": lambda u: [y.Weibull(shape, 2 * u) for shape in (1.7, 0.2, 300)],
    "LogLogistic": lambda u: [y.LogLogistic(shape, 2 * u) for shape in (3, 0.3, 100)],
    "Pareto": lambda u: [y.Pareto(shape, 2 * u) for shape in (2.5, 0.3, 50)],
    "Lomax": lambda u: [y.Lomax(shape, 2 * u) for shape in (3, 0.3, 40)],
    "LogNormal": lambda u: [y.LogNormal(1 + np.log(u), sd) for sd in (0.7, 1e-4, 5)],
    "InverseGaussian": lambda u: [y.InverseGaussian(2 * u, shape * u) for shape in (3, 0.02, 500)],
    "GeneralizedPareto": lambda u: [y.GeneralizedPareto(2 * u, shape) for shape in (0.2, -0.45, 0, 1.5)],
    "Burr": lambda u: [y.Burr(c, k, 2 * u) for c, k in ((2.5, 1.5), (0.5, 4), (12, 0.2), (1.5, 25))],
    "GeneralizedGamma": lambda u: [y.GeneralizedGamma(1 + np.log(u), 0.6, q) for q in (0.6, 0, -1.2, 3)],
    "Gompertz": lambda u: [y.Gompertz(a / u, b / u) for a, b in ((0.5, 0.1), (0.09, 3e-5), (0.02, 1))],
    "Rayleigh": lambda u: [y.Rayleigh(2 * u)],
    "HalfNormal": lambda u: [y.HalfNormal(2 * u)],
    "Beta": lambda u: [y.Beta(a, b) for a, b in ((2, 5), (0.3, 0.6), (4000, 9000), (0.5, 300))],
    "Bernoulli": lambda u: [y.Bernoulli(p) for p in (0.3, 0.02)],
    "Binomial": lambda u: [y.Binomial(n, p) for n, p in ((12, 0.3), (10**7, 0.999))],
    "Poisson": lambda u: [y.Poisson(rate) for rate in (4, 0.05, 1e9)],
    "Geometric": lambda u: [y.Geometric(p) for p in (0.2, 0.97, 1e-6)],
    "NegativeBinomial": lambda u: [y.NegativeBinomial(m, s) for m, s in ((6, 2), (0.5, 0.1), (3, 80), (1e7, 5))],
    "BetaBinomial": lambda u: [y.BetaBinomial(n, a, b) for n, a, b in ((20, 2, 3), (8, 0.3, 0.4), (500, 90, 200))],
    "Categorical": lambda u: [y.Categorical([0.5, 0.3, 0.2])],
    "Multinomial": lambda u: [y.Multinomial([0.5, 0.3, 0.2], n=7)],
    "Dirichlet": lambda u: [y.Dirichlet(alpha) for alpha in ([2, 3, 5], [0.2, 0.3, 0.5, 0.1], [900, 2000])],
    "MultivariateNormal": lambda u: [y.MultivariateNormal([u, -u], np.array([[1, 1.5], [1.5, 4]]) * u * u)],
}

_AT_ZERO = {"floc": 0}
#: SciPy's distribution and the arguments that make it the same family. These it fits with its general optimiser.
GENERAL = {
    "StudentT": (stats.t, {}),
    "Cauchy": (stats.cauchy, {}),
    "GEV": (stats.genextreme, {}),
    "SkewNormal": (stats.skewnorm, {}),
    "InverseGamma": (stats.invgamma, _AT_ZERO),
    "Weibull": (stats.weibull_min, _AT_ZERO),
    "LogLogistic": (stats.fisk, _AT_ZERO),
    "Lomax": (stats.lomax, _AT_ZERO),
    "GeneralizedPareto": (stats.genpareto, _AT_ZERO),
    "Burr": (stats.burr12, _AT_ZERO),
    "GeneralizedGamma": (stats.gengamma, _AT_ZERO),
    "Gompertz": (stats.gompertz, _AT_ZERO),
}
#: These have a `fit` of their own.
SPECIAL = {
    "Normal": (stats.norm, {}),
    "Gamma": (stats.gamma, _AT_ZERO),
    "Exponential": (stats.expon, _AT_ZERO),
    "Laplace": (stats.laplace, {}),
    "Logistic": (stats.logistic, {}),
    "Gumbel": (stats.gumbel_r, {}),
    "Uniform": (stats.uniform, {}),
    "VonMises": (stats.vonmises, {"fscale": 1}),
    "Pareto": (stats.pareto, _AT_ZERO),
    "LogNormal": (stats.lognorm, _AT_ZERO),
    "InverseGaussian": (stats.invgauss, _AT_ZERO),
    "Rayleigh": (stats.rayleigh, _AT_ZERO),
    "HalfNormal": (stats.halfnorm, _AT_ZERO),
    "Beta": (stats.beta, {"floc": 0, "fscale": 1}),
}
SCIPY = GENERAL | SPECIAL


def unfitted(truth):
    """The model of a true distribution, with only its number of trials kept."""
    return (
        type(truth)(n=truth.n) if "Binomial" in type(truth).__name__.removeprefix("NegativeBinomial") else type(truth)()
    )


def scipy_fit(name, x):
    distribution, fixed = SCIPY[name]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return distribution.fit(x, **fixed)


def scipy_loglik(name, x, estimates):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return float(SCIPY[name][0].logpdf(x, *estimates).sum())
