"""Second looks at where a climb ended, for the artefacts that derivatives at one point cannot reveal."""

import math
from dataclasses import replace

import numpy as np

from yudo._families.wrappers.wrapper import Wrapper
from yudo._inference.newton import Climb, Ending, nats, newton
from yudo._inference.ridge import Tethered
from yudo._models.objective import Objective
from yudo._numerics.arrays import EPSILON, Array
from yudo._numerics.expansion import SparseExpansion
from yudo._numerics.links import SOFTMAX

#: The most coordinates that a search without derivatives takes on.
_MOST_WITHOUT_DERIVATIVES = 12


def scrutinised(objective: Objective, climb: Climb) -> Climb:
    """The climb with the ending that it deserves, and carried further where that helps."""
    likelihood, family = objective.likelihood, objective.likelihood.family
    if climb.ending is Ending.IMPOSSIBLE or likelihood.is_kinked:
        return climb
    if (not family.built_in or isinstance(family, Wrapper)) and _learn_noise(objective, climb):
        climb = climb.then(newton(objective, climb.theta))
    if likelihood.predictors and family.built_in and _fits_to_rounding(objective, climb.theta):
        return replace(climb, ending=Ending.STUCK)
    is_small = len(climb.theta) <= 200 and not isinstance(climb.expansion, SparseExpansion)
    if climb.ending is Ending.PEAK and is_small:
        if not family.built_in:
            climb = _probed(objective, climb)
        is_doubtful = not family.built_in or climb.expansion.widest(objective.metric) > 5 / math.sqrt(nats(objective))
        if climb.ending is Ending.PEAK and is_doubtful and _is_on_a_ridge(objective, climb):
            return replace(climb, ending=Ending.PLATEAU)
    if climb.ending is Ending.PLATEAU and _only_empties_a_class(objective, climb):
        return replace(climb, ending=Ending.PEAK)
    if climb.ending is Ending.STUCK and not family.built_in and len(climb.theta) <= _MOST_WITHOUT_DERIVATIVES:
        return _to_a_corner(objective, climb)
    return climb


def _learn_noise(objective: Objective, climb: Climb) -> bool:
    """Measure the rounding error of a function that may cancel inside, and say whether it is above the assumed."""
    if climb.expansion.is_cramped:
        return False
    moves = np.outer(np.arange(8), 1e-7 * np.maximum(np.abs(climb.theta), objective.metric))
    if not np.isfinite(values := objective.values(climb.theta + moves)).all():
        return False
    noise = np.median(np.abs(np.diff(values, 4))) / 4
    if not 30 * objective.noise(climb.value) < noise < 1e-3 * nats(objective):
        return False
    objective.measured_noise = float(noise)
    return True


def _probed(objective: Objective, climb: Climb) -> Climb:
    """With units unknown, a short step does not show a smooth peak. A third of a standard error around it does."""
    moves = 0.3 * math.sqrt(nats(objective)) * climb.expansion.root.T
    drops = (climb.value - objective.values(climb.theta + np.vstack([moves, -moves]))) / (0.045 * nats(objective))
    if drops.min() > 0.25:
        return climb
    is_kink = drops.min() > 1e-4 and drops.reshape(2, -1)[:, drops.argmin() % len(moves)].max() < 1
    if is_kink or drops.min() < 0.02:
        return replace(climb, ending=Ending.STUCK if is_kink else Ending.PLATEAU)
    return climb


def _is_on_a_ridge(objective: Objective, climb: Climb) -> bool:
    """Whether the least determined coordinate can be moved a little way at no cost, once the others follow it."""
    root = climb.expansion.root
    errors, sizes = np.linalg.norm(root, axis=1), np.where(objective.metric == 1, 1.0, np.abs(climb.theta))
    loosest = int(np.argmax(errors / sizes))
    distance = np.clip(0.2 * sizes[loosest], 0.01 * errors[loosest], 0.3 * errors[loosest])
    held = Tethered(objective, np.eye(len(errors))[loosest], climb.theta[loosest] + distance, distance / 10)
    other = newton(held, climb.theta + root @ root[loosest] * distance / errors[loosest] ** 2, climb.expansion, 30)
    return bool(abs(climb.value - other.value) < 0.01 * (distance / errors[loosest]) ** 2)


def _fits_to_rounding(objective: Objective, theta: Array) -> bool:
    """Whether the fitted densities are as narrow as the spacing of doubles, where a spike looks like a peak."""
    likelihood = objective.likelihood
    support = likelihood.family.support
    if support.discrete or support.ndim or likelihood.sample.is_censored:
        return False
    block = likelihood.sample.first[:200]
    size = np.abs(block.y + likelihood.origin)
    logs = likelihood.terms(block, objective.row_values(theta, block))
    spacing = 100 * EPSILON * (np.median(size) if support.low == -math.inf else size)
    return bool(np.quantile(logs + np.log(spacing), 0.95) > 0)


def _only_empties_a_class(objective: Objective, climb: Climb) -> bool:
    """Whether all that a plateau does is take some of a set of probabilities to zero, which is a proper edge."""
    drift, is_empty = np.abs(climb.theta - climb.trail[max(len(climb.trail) - 3, 0)]), False
    for part in objective.coordinates.parts:
        if part.link is SOFTMAX and not part.predictor and part.name != "weights":
            is_empty = is_empty or objective.coordinates.values(climb.theta)[part.name].min() * objective.mass < 1e-6
        elif drift[part.span].max() > 1e-3:
            return False
    return is_empty


def _to_a_corner(objective: Objective, climb: Climb) -> Climb:
    """A user's function may peak at a kink or an end of its support, which only a search without derivatives finds."""
    from scipy.optimize import minimize

    theta, values = climb.theta, []
    units = np.where(objective.metric == 1, 1.0, np.maximum(np.abs(theta), 1e-3 * np.abs(climb.trail[0]) + 1e-12))
    for size, tolerance in ((0.1, 1e-4), (1e-2, 1e-7), (1e-3, 1e-11), (1e-5, 1e-11)):
        simplex = np.vstack([np.zeros(len(theta)), size * np.eye(len(theta))])
        options = {"initial_simplex": simplex, "xatol": tolerance, "fatol": math.inf, "maxfev": 600 * len(theta)}
        found = minimize(
            lambda u, at=theta: -objective.value(at + units * u), simplex[0], method="Nelder-Mead", options=options
        )
        theta = theta + units * found.x
        values.append(-float(found.fun))
    # On a spike the value goes on rising as the simplex shrinks, and falls away at once when it is left.
    around = objective.values(theta + 1e-6 * np.vstack([np.diag(units), -np.diag(units)])).reshape(2, -1)
    is_settled = values[-1] - values[1] < 1e-6 * objective.mass and np.all(
        around.max(axis=0) > values[-1] - 1e-4 * objective.mass
    )
    if not is_settled or np.abs((theta - climb.trail[0]) * objective.metric).max() > 100:
        return climb
    walls = tuple(np.where(around[0] == -np.inf, -1, np.where(around[1] == -np.inf, 1, 0)).tolist())
    return Climb(Ending.PEAK, [*climb.trail, theta], [*climb.history, values[-1]], climb.expansion, walls)
