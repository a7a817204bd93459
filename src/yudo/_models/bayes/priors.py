"""Gathering the priors that a user gave, and choosing weak ones for the rest."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from yudo._families.family import Role
from yudo._models import catalog
from yudo._models.bayes.conjugate import sd_of_variance
from yudo._models.coordinates import Coordinate
from yudo._models.model import Model
from yudo._models.text import as_model
from yudo._numerics.arrays import NUMPY, Array, Numbers
from yudo._numerics.links import SOFTMAX, Logit


def split_priors(model: Model, priors: Mapping[str, Any] | None) -> tuple[Model, dict[str, Model]]:
    """The model with its priors taken out of their slots, and all the priors by name."""
    found = {name: slot for name, slot in model._slots.items() if isinstance(slot, Model)}
    for name, prior in (priors or {}).items():
        prior = as_model(prior)
        if name == "variance" and isinstance(prior, catalog.InverseGamma) and "sd" in model._slots:
            name, prior = "sd", sd_of_variance(**prior._values())
        if name in found:
            raise ValueError(f"{name} has two priors: one in its slot, and one in priors=.")
        found[name] = prior
    for name, prior in found.items():
        prior._values()
        if prior._family.support.measure != "densities" or not prior._family.built_in:
            raise ValueError(f"The prior of {name} must be a built-in continuous distribution, which {prior!r} is not.")
    return Model._of(model._family, {k: None if isinstance(v, Model) else v for k, v in model._slots.items()}), found


def sized(prior: Model, name: str, shape: tuple[int, ...]) -> Model:
    """The prior for a value of this shape. One number stands for a symmetric Dirichlet."""
    if isinstance(prior, catalog.Dirichlet) and np.ndim(prior.alpha) == 0 and len(shape) == 1:
        return catalog.Dirichlet(np.full(shape, prior.alpha))
    family = prior._family
    own = np.shape(next(iter(prior._slots.values()))) if family.support.ndim else family.batch_shape(prior._slots)
    if own != shape and (own or family.support.ndim):
        advice = " List unseen labels in categories=." * isinstance(prior, catalog.Dirichlet)
        raise ValueError(f"The prior of {name} is for values of shape {own}, but {name} has shape {shape}.{advice}")
    return prior


def weak_prior(part: Coordinate, theta: Array, unit: Numbers) -> Model | None:
    """A prior for a parameter without a formula, centred on its rough estimate; None for a covariance matrix."""
    link, value = part.param.link, part.constant(NUMPY, theta) + part.origin
    if link is SOFTMAX:
        return catalog.Dirichlet(np.ones(len(value)))
    if link.ndim:
        return None
    if isinstance(link, Logit):
        return catalog.Beta(1, 1) if (link.low, link.high) == (0, 1) else catalog.Uniform(link.low, link.high)
    if part.param.role is Role.ANGLE:
        return catalog.Uniform(value - math.pi, value + math.pi)
    if link.low == 0:
        return catalog.LogNormal(np.log(value), 2.5)
    return catalog.Normal(value, 10 * np.abs(unit))
