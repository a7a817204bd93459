"""The built-in families as users call them. Each class gives a signature; its family has the docs and the maths."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from yudo._families import by_mean
from yudo._families.discrete import (
    bernoulli,
    beta_binomial,
    binomial,
    categorical,
    geometric,
    multinomial,
    negative_binomial,
    poisson,
)
from yudo._families.other import beta, dirichlet, multivariate_normal
from yudo._families.positive import (
    burr,
    exponential,
    gamma,
    generalized_gamma,
    generalized_pareto,
    gompertz,
    half_normal,
    inverse_gamma,
    inverse_gaussian,
    log_logistic,
    log_normal,
    lomax,
    pareto,
    rayleigh,
    weibull,
)
from yudo._families.real import (
    cauchy,
    gev,
    gumbel,
    laplace,
    logistic,
    normal,
    skew_normal,
    student_t,
    uniform,
    von_mises,
)
from yudo._models.labels import label_options
from yudo._models.model import Model, Slot
from yudo._numerics.points import Points


class Bernoulli(Model, families=(bernoulli.Bernoulli,)):
    def __init__(self, p: Slot = None, *, success: Any = None) -> None:
        self._fill(bernoulli.Bernoulli(None if success is None else (None, success)), p=p)


class Categorical(Model, families=(categorical.Categorical,)):
    def __init__(self, p: Slot = None, *, categories: Iterable[Any] | None = None) -> None:
        labels = None if categories is None else tuple(c.item() if isinstance(c, np.generic) else c for c in categories)
        if labels is not None and not 0 < len(set(labels)) == len(labels):
            raise ValueError("categories= must list each label once.")
        self._fill(categorical.Categorical(labels), p=p)

    @property
    def categories(self) -> list[Any] | None:
        """The label of each entry of `p`."""
        labels = label_options(self._family)["categories"]
        return labels and list(labels)


class Multinomial(Model, families=(multinomial.Multinomial,)):
    def __init__(self, p: Slot = None, *, n: int | None = None) -> None:
        if n is not None and not (n >= 0 and n % 1 == 0):
            raise ValueError(f"n of Multinomial must be a whole number from 0 up, not {n!r}.")
        self._fill(multinomial.Multinomial(None if n is None else Points(np.array([float(n)]))), p=p)


class Binomial(Model, families=(binomial.Binomial,)):
    def __init__(self, n: Slot = None, p: Slot = None) -> None:
        self._fill(n=n, p=p)


class Poisson(Model, families=(poisson.Poisson,)):
    def __init__(self, rate: Slot = None) -> None:
        self._fill(rate=rate)


class Geometric(Model, families=(geometric.Geometric,)):
    def __init__(self, p: Slot = None) -> None:
        self._fill(p=p)


class NegativeBinomial(Model, families=(negative_binomial.NegativeBinomial,)):
    def __init__(self, mean: Slot = None, size: Slot = None) -> None:
        self._fill(mean=mean, size=size)


class BetaBinomial(Model, families=(beta_binomial.BetaBinomial,)):
    def __init__(self, n: Slot = None, a: Slot = None, b: Slot = None) -> None:
        self._fill(n=n, a=a, b=b)


class Normal(Model, families=(normal.Normal,)):
    def __init__(self, mean: Slot = None, sd: Slot = None) -> None:
        self._fill(mean=mean, sd=sd)


class StudentT(Model, families=(student_t.StudentT,)):
    def __init__(self, loc: Slot = None, scale: Slot = None, df: Slot = None) -> None:
        self._fill(loc=loc, scale=scale, df=df)


class Cauchy(Model, families=(cauchy.Cauchy,)):
    def __init__(self, loc: Slot = None, scale: Slot = None) -> None:
        self._fill(loc=loc, scale=scale)


class Laplace(Model, families=(laplace.Laplace,)):
    def __init__(self, loc: Slot = None, scale: Slot = None) -> None:
        self._fill(loc=loc, scale=scale)


class Logistic(Model, families=(logistic.Logistic,)):
    def __init__(self, loc: Slot = None, scale: Slot = None) -> None:
        self._fill(loc=loc, scale=scale)


class Gumbel(Model, families=(gumbel.Gumbel,)):
    def __init__(self, loc: Slot = None, scale: Slot = None) -> None:
        self._fill(loc=loc, scale=scale)


class GEV(Model, families=(gev.GEV,)):
    def __init__(self, loc: Slot = None, scale: Slot = None, shape: Slot = None) -> None:
        self._fill(loc=loc, scale=scale, shape=shape)


class SkewNormal(Model, families=(skew_normal.SkewNormal,)):
    def __init__(self, loc: Slot = None, scale: Slot = None, shape: Slot = None) -> None:
        self._fill(loc=loc, scale=scale, shape=shape)


class Uniform(Model, families=(uniform.Uniform,)):
    def __init__(self, low: Slot = None, high: Slot = None) -> None:
        self._fill(low=low, high=high)


class VonMises(Model, families=(von_mises.VonMises,)):
    def __init__(self, loc: Slot = None, kappa: Slot = None) -> None:
        self._fill(loc=loc, kappa=kappa)


class Gamma(Model, families=(gamma.Gamma, by_mean.GammaByMean)):
    def __init__(self, shape: Slot = None, scale: Slot = None, *, mean: Slot = None) -> None:
        if mean is None:
            self._fill(shape=shape, scale=scale)
        elif scale is None:
            self._fill(by_mean.GammaByMean(), mean=mean, shape=shape)
        else:
            raise ValueError("Gamma takes (shape, scale) or (mean, shape), not both scale and mean.")


class Exponential(Model, families=(exponential.Exponential,)):
    def __init__(self, rate: Slot = None) -> None:
        self._fill(rate=rate)


class InverseGamma(Model, families=(inverse_gamma.InverseGamma,)):
    def __init__(self, shape: Slot = None, scale: Slot = None) -> None:
        self._fill(shape=shape, scale=scale)


class Weibull(Model, families=(weibull.Weibull,)):
    def __init__(self, shape: Slot = None, scale: Slot = None) -> None:
        self._fill(shape=shape, scale=scale)


class LogLogistic(Model, families=(log_logistic.LogLogistic,)):
    def __init__(self, shape: Slot = None, scale: Slot = None) -> None:
        self._fill(shape=shape, scale=scale)


class Pareto(Model, families=(pareto.Pareto,)):
    def __init__(self, shape: Slot = None, scale: Slot = None) -> None:
        self._fill(shape=shape, scale=scale)


class Lomax(Model, families=(lomax.Lomax,)):
    def __init__(self, shape: Slot = None, scale: Slot = None) -> None:
        self._fill(shape=shape, scale=scale)


class LogNormal(Model, families=(log_normal.LogNormal,)):
    def __init__(self, meanlog: Slot = None, sdlog: Slot = None) -> None:
        self._fill(meanlog=meanlog, sdlog=sdlog)


class InverseGaussian(Model, families=(inverse_gaussian.InverseGaussian,)):
    def __init__(self, mean: Slot = None, shape: Slot = None) -> None:
        self._fill(mean=mean, shape=shape)


class GeneralizedPareto(Model, families=(generalized_pareto.GeneralizedPareto,)):
    def __init__(self, scale: Slot = None, shape: Slot = None) -> None:
        self._fill(scale=scale, shape=shape)


class Burr(Model, families=(burr.Burr,)):
    def __init__(self, c: Slot = None, k: Slot = None, scale: Slot = None) -> None:
        self._fill(c=c, k=k, scale=scale)


class GeneralizedGamma(Model, families=(generalized_gamma.GeneralizedGamma,)):
    def __init__(self, mu: Slot = None, sigma: Slot = None, q: Slot = None) -> None:
        self._fill(mu=mu, sigma=sigma, q=q)


class Gompertz(Model, families=(gompertz.Gompertz,)):
    def __init__(self, shape: Slot = None, rate: Slot = None) -> None:
        self._fill(shape=shape, rate=rate)


class Rayleigh(Model, families=(rayleigh.Rayleigh,)):
    def __init__(self, scale: Slot = None) -> None:
        self._fill(scale=scale)


class HalfNormal(Model, families=(half_normal.HalfNormal,)):
    def __init__(self, scale: Slot = None) -> None:
        self._fill(scale=scale)


class Beta(Model, families=(beta.Beta, by_mean.BetaByMean)):
    def __init__(self, a: Slot = None, b: Slot = None, *, mean: Slot = None, precision: Slot = None) -> None:
        if mean is None and precision is None:
            self._fill(a=a, b=b)
        elif a is None and b is None:
            self._fill(by_mean.BetaByMean(), mean=mean, precision=precision)
        else:
            raise ValueError("Beta takes (a, b) or (mean, precision), not a mixture of the two.")


class Dirichlet(Model, families=(dirichlet.Dirichlet,)):
    def __init__(self, alpha: Slot = None) -> None:
        is_symmetric = isinstance(alpha, int | float)
        self._fill(alpha=[alpha] if is_symmetric else alpha)
        # As a prior, one number stands for the same in every category.
        self._slots["alpha"] = self._slots["alpha"][0] if is_symmetric else self._slots["alpha"]


class MultivariateNormal(Model, families=(multivariate_normal.MultivariateNormal,)):
    def __init__(self, mean: Slot = None, cov: Slot = None) -> None:
        self._fill(mean=mean, cov=cov)
