"""Maximising the likelihood of a model with random effects."""

import math
from dataclasses import replace

import numpy as np

from yudo._errors import FitError
from yudo._inference.attempt import Attempt, attempt, best_of
from yudo._inference.gradient import descend
from yudo._inference.newton import Climb, Ending, newton
from yudo._models.effects.objective import MixedObjective
from yudo._models.effects.spreads import MixedCoordinates
from yudo._models.effects.streamed import StreamedMixedObjective
from yudo._models.likelihood import Likelihood
from yudo._numerics.arrays import Array, Params

_MOST_ROUNDS = 20


def attempt_any(
    face: Likelihood, method: str, start: Params | None = None, *, thorough: bool = True, floor: float = -math.inf
) -> Attempt:
    """`attempt`, for a face that may have random effects."""
    if not face.has_effects:
        return attempt(face, method, start, thorough=thorough, floor=floor)
    without = attempt(face.piloted, "newton", thorough=False)
    if without.objective is None or without.climb is None or without.ending is Ending.IMPOSSIBLE:
        return without
    coordinates = MixedCoordinates(without.objective.coordinates)
    objective = (MixedObjective if face.sample.is_held else StreamedMixedObjective)(face, coordinates)
    objective.basis = without.climb.expansion.next_basis or objective.basis
    # Where the fit without effects ran off, its first steps are a better start than its last.
    fixed = without.climb.theta if without.is_peak else without.climb.trail[min(2, len(without.climb.trail) - 1)]
    if start and np.isfinite(given := coordinates.fixed.placed(fixed, start)).all():
        fixed = given
    theta = np.concatenate([fixed, *(0.5 * np.equal(*spread.entries) for spread in coordinates.spreads)])
    for spread in coordinates.spreads:
        if start and start.keys() & spread.estimates(theta).keys():
            theta[spread.span] = spread.placed(theta, start)
    if objective.is_exact:
        _check_replication(face, coordinates)

    climb, error = _refining(objective, theta, method, floor)
    edges: set[str] = set()
    if climb.ending is Ending.PEAK:
        theta, errors = climb.theta.copy(), np.linalg.norm(climb.expansion.root, axis=1)
        spreads = slice(coordinates.fixed.size, None)
        theta[spreads] = np.where(np.abs(theta) < np.minimum(1e-3 * errors, 1e-3), 0.0, theta)[spreads]
        climb = replace(climb, trail=[*climb.trail[:-1], theta])
        edges = {key for spread in coordinates.spreads for key in spread.edges(theta)}
    return replace(best_of(objective, [climb], method), kind=objective.kind, error=error, edges=frozenset(edges))


def _check_replication(face: Likelihood, coordinates: MixedCoordinates) -> None:
    for effect in (spread.effect for spread in coordinates.spreads):
        if effect.names == ["Intercept"] and len(effect.levels) >= face.sample.total and len(face.free) > 1:
            raise FitError(
                f"Each level of {effect.group} has one row, so its variance cannot be told from the rows' own."
            )


def _refining(objective: MixedObjective, theta: Array, method: str, floor: float) -> tuple[Climb, float]:
    """Climb, adding quadrature nodes until more no longer change the value. Also gives the change that is left."""

    def climbed(theta: Array, most_steps: int) -> Climb:
        if method == "gradient":
            return descend(objective, theta)
        return newton(objective, theta, most_steps=most_steps, floor=floor - 5)

    if len(objective.refinements) < 2:
        return climbed(theta, 150), 0.0
    tolerance = max(2e-6, 1e-9 * objective.mass)
    for _ in range(_MOST_ROUNDS):
        climb, before = climbed(theta, 6), objective.nodes
        if climb.ending is Ending.IMPOSSIBLE:
            return climb, 0.0
        theta, value, change = climb.theta, climb.value, 0.0
        for finer in objective.refinements[objective.refinements.index(before) + 1 :]:
            coarser, objective.nodes = objective.nodes, finer
            change = abs((refined := objective.value(theta)) - value)
            if change < tolerance:
                objective.nodes, change = coarser, 0.0
                break
            value = refined
        if change:
            # The finest rule is still this far from the one before, and no climb can resolve less than that.
            objective.measured_noise = min(change, 1e-2) / 30
        if objective.nodes == before and (climb.ending is not Ending.STUCK or len(climb.trail) < 6):
            break
    return climb, 30 * objective.measured_noise
