"""The target of a yudo model, set out from a rough fit of its likelihood."""

import math

import numpy as np

from yudo._inference.attempt import attempt
from yudo._inference.effects import attempt_any
from yudo._models.bayes.native import NativeTarget
from yudo._models.effects.objective import MixedObjective
from yudo._models.effects.spreads import MixedCoordinates
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._models.objectives import objective_for
from yudo._models.starts import starting_points


def native_target(likelihood: Likelihood, priors: dict[str, Model]) -> NativeTarget:
    whole = likelihood.reduced
    sketch, is_faithful = (not whole.has_effects and whole.sketch) or (whole, False)
    rough = (attempt_any if whole.has_effects else attempt)(sketch, "newton", thorough=False)
    if rough.is_peak and rough.objective and rough.climb:
        objective, theta = rough.objective, rough.climb.theta
    else:
        # With no maximum, as under separation, the priors are what makes a posterior, and the starts do as a centre.
        coordinates, thetas = starting_points(sketch)
        objective, theta = objective_for(sketch, coordinates), thetas[0]
        if whole.has_effects:
            mixed = MixedCoordinates(coordinates)
            objective, theta = MixedObjective(whole, mixed), np.append(theta, np.full(mixed.size - len(theta), 0.5))
    if isinstance(objective, MixedObjective):
        # The posterior reaches larger variances than the maximum, and those need more nodes.
        objective.nodes = min((n for n in objective.refinements if n > objective.nodes), default=objective.nodes)
    elif sketch is not whole:
        stand_in = is_faithful and sketch.standing_in(objective.on(whole).value(theta) - objective.value(theta))
        objective = objective.on(stand_in or whole)
    units = np.ones(len(theta))
    if not whole.family.built_in:
        # A user's real parameter has no known unit, so it is taken from what one row says about it.
        errors = np.linalg.norm(rough.climb.expansion.root, axis=1) if rough.is_peak and rough.climb else 0.0
        own = errors * math.sqrt(objective.mass) if rough.is_peak else np.maximum(np.abs(theta), 1)
        units = np.where(objective.metric < 1, own, units)
    return NativeTarget(objective, theta, units, priors)
