"""Choosing the objective that suits a likelihood."""

from yudo._models.coordinates import Coordinates
from yudo._models.jax_objective import JaxObjective
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective
from yudo._models.regression import RegressionObjective, has_exact_derivatives


def objective_for(likelihood: Likelihood, coordinates: Coordinates) -> Objective:
    support = likelihood.family.support
    if likelihood.predictors or (
        has_exact_derivatives(likelihood) and (support.discrete or support.ndim or likelihood.per_row)
    ):
        return RegressionObjective(likelihood, coordinates)
    if getattr(likelihood.family, "backend", None) == "jax" and likelihood.sample.is_held:
        return JaxObjective(likelihood, coordinates)
    return Objective(likelihood, coordinates)
