"""Maximising one face of a likelihood: by its closed form, or by climbing from its starts."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from yudo._data.streams.median import near_median
from yudo._data.streams.sample import Streamed
from yudo._data.summaries import SMALL
from yudo._families.wrappers.wrapper import Wrapper
from yudo._inference.gradient import descend
from yudo._inference.newton import Climb, Ending, newton, polish
from yudo._inference.scrutiny import scrutinised
from yudo._models.likelihood import Likelihood
from yudo._models.model import in_range
from yudo._models.objective import Objective, finite_or_impossible
from yudo._models.objectives import objective_for
from yudo._models.starts import starting_points
from yudo._numerics.arrays import Array, Params
from yudo._numerics.links import SOFTMAX

#: Up to this many observations, a likelihood often has a second peak, and every start is climbed.
_FEW_ROWS = 60
_MOST_CLIMBS = 8
#: The width, in scales, to which a kink is sharpened.
_SHARPEST = 3e-7


@dataclass(frozen=True)
class Attempt:
    face: Likelihood
    ending: Ending
    value: float
    #: By the face's own names, in the user's units.
    estimates: Params = field(default_factory=dict)
    method: str = "exact"
    objective: Objective | None = None
    climb: Climb | None = None
    #: All the climbs made on this face.
    climbs: tuple[Climb, ...] = ()
    #: Whether the maximum is a whole ridge, as when a mixture has more components than it can use.
    is_redundant: bool = False
    #: Estimates that lie on the boundary without any limit having been taken.
    edges: frozenset[str] = frozenset()
    #: How `value` was computed, and its standard error or what refining it last changed.
    kind: str = "exact"
    error: float = 0.0
    #: The evidence lower bound, where that differs from `value`.
    elbo: float = math.nan
    #: Estimates that the data do not determine, because a symmetry of the model moves them.
    loose: frozenset[str] = frozenset()

    @property
    def is_peak(self) -> bool:
        return self.ending is Ending.PEAK


def closed_form(face: Likelihood) -> Attempt | None:
    if face.sample.size > SMALL or not face.sample.is_held:
        face = face.reduced
    if isinstance(sample := face.sample, Streamed) and face.free:
        if sample.is_censored or sample.has_columns or not face.family.sums_deviations:
            return None
        face = replace(face, sample=near_median(sample, face.fixed.get("loc")))
    estimates: Params = {}
    if face.free:
        may_vary = {param.name for param in face.family.params if param.known}
        if face.sample.is_censored or not may_vary.issuperset(face.sample.chunks[0].columns):
            return None
        (whole,) = face.sample.chunks
        found = face.family.closed_form(whole.points, face.known(whole))
        if found is None:
            return None
        estimates = {param.name: found[param.name] for param in face.free}
    shown = {param.name: estimates[param.name] + face.offset_of(param) for param in face.free}
    if not all(in_range(param, np.asarray(estimates[param.name])).all() for param in face.free):
        # Past the edge of its range, a formula is answering for rows that the fixed parameters rule out.
        if any(np.any(estimates[param.name] < param.link.low) for param in face.free):
            return Attempt(face, Ending.IMPOSSIBLE, -math.inf)
        return Attempt(face, Ending.STUCK, math.inf, shown)
    value = finite_or_impossible(face.total(estimates))
    return Attempt(face, Ending.PEAK if value > -math.inf else Ending.IMPOSSIBLE, value, shown)


def attempt(
    face: Likelihood, method: str, start: Params | None = None, *, thorough: bool = True, floor: float = -math.inf
) -> Attempt:
    """The best that can be found on a face. `start` is climbed first; unless `thorough`, a peak from it suffices."""
    if (method == "auto" or not face.free) and (exact := closed_form(face)):
        return exact
    face = face.reduced
    coordinates, thetas = starting_points(face)
    objective = objective_for(face, coordinates)
    thetas = _ranked(objective, thetas)
    if start:
        given = coordinates.placed(thetas[0], start)
        thetas = np.vstack([given, thetas]) if np.isfinite(given).all() else thetas
    # Starts are made for plain samples. For other data, the best-looking one may lead to a lesser peak.
    has_rough_starts = face.sample.is_censored or face.sample.has_columns or isinstance(face.family, Wrapper)
    is_risky = face.sample.total <= _FEW_ROWS or (has_rough_starts and face.sample.size <= SMALL)
    climbs_all = thorough and (is_risky or face.family.many_peaks(face.fixed))
    final = [Ending.PEAK] if thorough and has_rough_starts else [Ending.PEAK, Ending.PLATEAU]
    if start and not face.family.has_own_starts:
        thetas = thetas[:1]
    climbs: list[Climb] = []
    for theta in thetas[: _MOST_CLIMBS if thorough else 2]:
        climbs.append(scrutinised(objective, ascend(objective, theta, method, floor)))
        is_settled = climbs[-1].ending in final and not (start and thorough and len(climbs) == 1)
        if is_settled and not climbs_all:
            break
    if all(climb.value == -math.inf for climb in climbs) and coordinates.size <= 20:
        climbs = [scrutinised(objective, ascend(objective, _ranked(objective, _around(thetas[-1]))[0], method))]
    return best_of(objective, climbs, method)


def refined(rough: Attempt, face: Likelihood, method: str, *, is_faithful: bool) -> Attempt:
    """A peak that was found on a sketch, made exact on all the rows of the same face."""
    if rough.objective is None or rough.climb is None:
        return attempt(face, method)
    objective = rough.objective.on(face.reduced)
    objective.measured_noise = rough.objective.measured_noise
    if face.is_kinked or method == "gradient":
        climb = ascend(objective, rough.climb.theta, method)
    else:
        climb = polish(objective, rough.climb, is_faithful=is_faithful)
    if is_faithful and face.family.has_own_starts:
        climb = rough.climb.then(climb)
    return best_of(
        objective, [climb if is_faithful or climb.ending is Ending.PEAK else scrutinised(objective, climb)], method
    )


def ascend(objective: Objective, theta: Array, method: str, floor: float = -math.inf) -> Climb:
    climber = descend if method == "gradient" else newton
    if not objective.likelihood.is_kinked:
        return descend(objective, theta) if method == "gradient" else newton(objective, theta, floor=floor)
    # A kink rounded over half a standard error moves the likelihood by about a nat, however many rows there are.
    widths = np.geomspace(0.5 / math.sqrt(max(objective.mass, 3)), _SHARPEST, 7).tolist()
    first = climb = climber(objective.on(objective.likelihood.smoothed(widths[0])), theta)
    if first.ending is not Ending.PEAK:
        return first
    for width in widths[1:]:
        later = climber(objective.on(objective.likelihood.smoothed(width)), climb.theta)
        climb = climb if later.ending is Ending.IMPOSSIBLE else climb.then(later)
    # Between two data points the top is flat, which is a maximum all the same.
    return Climb(Ending.PEAK, climb.trail, [*climb.history[:-1], objective.value(climb.theta)], first.expansion)


def _ranked(objective: Objective, thetas: Array) -> Array:
    """The possible starts, best first."""
    if len(thetas) == 1:
        return thetas
    values = objective.values(thetas)
    return np.asarray(thetas[(-values).argsort(kind="stable")[: max(1, np.count_nonzero(values > -np.inf))]])


def _around(theta: Array) -> Array:
    """Points along each axis and the diagonal, among which to seek a start where every row is possible."""
    lengths = np.array([0.3, 1, 3, 10, 30, 1e3])
    directions = np.vstack([np.eye(len(theta)), np.ones(len(theta))])
    return np.asarray(
        theta + np.multiply.outer(np.concatenate([lengths, -lengths]), directions).reshape(-1, len(theta))
    )


def best_of(objective: Objective, climbs: list[Climb], method: str) -> Attempt:
    plateaus = [climb for climb in climbs if climb.ending is Ending.PLATEAU]
    peaks = [climb for climb in climbs if climb.ending is Ending.PEAK]
    best = max(peaks or plateaus or climbs, key=lambda climb: climb.value)
    estimates = objective.likelihood.family.canonical(objective.coordinates.estimates(best.theta))
    for param in objective.likelihood.free:
        if param.link is SOFTMAX and param.name in estimates and param.name != "weights":
            estimates[param.name] = np.where(estimates[param.name] * objective.mass < 1e-6, 0.0, estimates[param.name])
    name = "gradient" if method == "gradient" else "newton"
    return Attempt(objective.likelihood, best.ending, best.value, estimates, name, objective, best, tuple(climbs))
