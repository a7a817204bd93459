"""Priors whose posteriors are of their own family."""

import math
from collections.abc import Callable

import numpy as np

from yudo._families.by_mean import Restated
from yudo._models import catalog
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._numerics.arrays import Array, Numbers, Params


def sd_of_variance(shape: Numbers, scale: Numbers) -> Model:
    """The law of an sd whose square is inverse gamma."""
    return catalog.GeneralizedGamma(math.log(scale / shape) / 2, 0.5 / math.sqrt(shape), -1 / math.sqrt(shape))


def variance_of_sd(model: Model) -> Model | None:
    if not isinstance(model, catalog.GeneralizedGamma) or not math.isclose(model.q, -2 * model.sigma, rel_tol=1e-12):
        return None
    return catalog.InverseGamma(model.q**-2, math.exp(2 * model.mu) / model.q**2)


def conjugate_posterior(likelihood: Likelihood, prior: Model) -> Model | None:
    """The exact posterior of the likelihood's one free parameter, if `prior` is conjugate to it."""
    if len(likelihood.free) != 1 or likelihood.predictors or likelihood.sample.is_censored:
        return None
    (param,), family = likelihood.free, prior._family
    own = family.to_base(**prior._slots) if isinstance(family, Restated) else prior._slots
    n = likelihood.sample.total

    def total(values: Callable[[Array, Params], Numbers] = lambda y, _: y) -> Numbers:
        """The sum over the rows of a function of y and of what is known."""
        reduced = likelihood if likelihood.sample.is_held else likelihood.reduced
        return reduced.sample.fold(lambda b: (b.points.total * b.points.mean(values(b.y, reduced.known(b))),))[0]

    match likelihood.family.name, param.name, family.name:
        case "Bernoulli" | "Binomial", "p", "Beta":
            return catalog.Beta(own["a"] + total(), own["b"] + total(lambda y, known: known.get("n", 1) - y))
        case "Geometric", "p", "Beta":
            return catalog.Beta(own["a"] + n, own["b"] + total())
        case "Categorical", "p", "Dirichlet":
            (rows,) = likelihood.reduced.sample.chunks
            return catalog.Dirichlet(own["alpha"] + np.bincount(rows.y.astype(int), rows.weights, len(own["alpha"])))
        case "Multinomial", "p", "Dirichlet":
            return catalog.Dirichlet(own["alpha"] + total())
        case "Poisson" | "Exponential", "rate", "Gamma" | "Exponential":
            events, exposure = (total(), n) if likelihood.family.support.discrete else (n, total())
            rate = own["rate"] if "rate" in own else 1 / own["scale"]
            return catalog.Gamma(own.get("shape", 1) + events, 1 / (rate + exposure))
        case "Normal", "mean", "Normal":
            precision = own["sd"] ** -2 + total(lambda _, known: known["sd"] ** -2)
            pull = (own["mean"] - likelihood.origin) / own["sd"] ** 2 + total(lambda y, known: y / known["sd"] ** 2)
            return catalog.Normal(likelihood.origin + pull / precision, precision**-0.5)
        case "Normal", "sd", "GeneralizedGamma" if variance := variance_of_sd(prior):
            squares = total(lambda y, known: (y - known["mean"]) ** 2)
            return sd_of_variance(variance.shape + n / 2, variance.scale + squares / 2)
    return None
