"""Fit probability models to data, and say how far each answer can be trusted."""

from yudo._api.compare import compare
from yudo._api.fit import fit
from yudo._api.load import load
from yudo._api.lr_test import lr_test
from yudo._api.posterior import bayes_factor, posterior
from yudo._data.censored import Censored
from yudo._errors import DataError, FitError
from yudo._models.bayes.numpyro_target import from_numpyro
from yudo._models.catalog import (
    GEV,
    Bernoulli,
    Beta,
    BetaBinomial,
    Binomial,
    Burr,
    Categorical,
    Cauchy,
    Dirichlet,
    Exponential,
    Gamma,
    GeneralizedGamma,
    GeneralizedPareto,
    Geometric,
    Gompertz,
    Gumbel,
    HalfNormal,
    InverseGamma,
    InverseGaussian,
    Laplace,
    Logistic,
    LogLogistic,
    LogNormal,
    Lomax,
    Multinomial,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    Pareto,
    Poisson,
    Rayleigh,
    SkewNormal,
    StudentT,
    Uniform,
    VonMises,
    Weibull,
)
from yudo._models.custom import Custom, Interval, Positive, Real, Simplex
from yudo._models.deep import VAE, Diffusion
from yudo._models.latent.model import Latent
from yudo._models.mixtures.model import Mixture
from yudo._models.model import Model
from yudo._models.wrappers import Shifted, Truncated, ZeroInflated
from yudo._results.doubt import Errors
from yudo._results.fit import Fit
from yudo._results.goodness import Goodness
from yudo._results.posterior import Posterior, UnreliableWarning
from yudo._results.ranking import Ranking
from yudo._results.significance import Test

__all__ = [
    "GEV",
    "VAE",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Burr",
    "Categorical",
    "Cauchy",
    "Censored",
    "Custom",
    "DataError",
    "Diffusion",
    "Dirichlet",
    "Errors",
    "Exponential",
    "Fit",
    "FitError",
    "Gamma",
    "GeneralizedGamma",
    "GeneralizedPareto",
    "Geometric",
    "Gompertz",
    "Goodness",
    "Gumbel",
    "HalfNormal",
    "Interval",
    "InverseGamma",
    "InverseGaussian",
    "Laplace",
    "Latent",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "Lomax",
    "Mixture",
    "Model",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "Positive",
    "Posterior",
    "Ranking",
    "Rayleigh",
    "Real",
    "Shifted",
    "Simplex",
    "SkewNormal",
    "StudentT",
    "Test",
    "Truncated",
    "Uniform",
    "UnreliableWarning",
    "VonMises",
    "Weibull",
    "ZeroInflated",
    "bayes_factor",
    "compare",
    "fit",
    "from_numpyro",
    "load",
    "lr_test",
    "posterior",
]
