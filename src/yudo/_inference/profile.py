"""Profile-likelihood intervals, for parameters and for any function of them."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from yudo._errors import FitError, listing
from yudo._families.family import Param, Role
from yudo._inference.attempt import Attempt, attempt
from yudo._inference.crossing import Probe, crossing, signed_root
from yudo._inference.effects import attempt_any
from yudo._inference.faces import explore
from yudo._inference.information import Information
from yudo._inference.newton import Ending
from yudo._inference.ridge import Ridge
from yudo._inference.search import Maximum
from yudo._models.coordinates import Coordinate
from yudo._models.effects.spreads import Spread
from yudo._models.likelihood import Likelihood, split_key
from yudo._models.starts import starting_points
from yudo._numerics.arrays import NUMPY, Array, Numbers, Params
from yudo._numerics.lazy import cached_property

Interval = tuple[Numbers, Numbers]
#: A function of a face and of its estimates.
Functional = Callable[[Likelihood, Params], float]


def allowed_drop(level: float) -> float:
    """How far the log-likelihood falls at the ends of an interval: half a χ²₁ quantile."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(special.ndtri((1 + level) / 2) ** 2 / 2)


def _is_rising(found: Attempt) -> bool:
    return (
        found.ending is Ending.STUCK and found.climb is not None and found.value > found.climb.history[-10:][0] + 0.02
    )


def _refit(face: Likelihood, start: Params | None, floor: float, *, thorough: bool) -> Attempt:
    return attempt_any(face, "auto", start, thorough=thorough, floor=floor)


class Profiler:
    def __init__(self, maximum: Maximum, information: Information) -> None:
        self._maximum, self._information = maximum, information
        self._likelihood = maximum.stand_in or maximum.likelihood.reduced
        self._height = maximum.best.climb.value if maximum.best.climb else maximum.best.value
        #: A refit would swap a mixture's components, and is dear for a mixed model, so those keep to ridges.
        self._can_refit = maximum.likelihood.family.has_own_starts and not maximum.likelihood.has_effects

    @cached_property
    def _attempts(self) -> list[Attempt]:
        """A climb on every face, since an interval may reach faces other than the best."""
        best = self._maximum.best
        if not self._can_refit:
            if best.is_redundant or not (best.climb and self._information.local):
                raise FitError("The maximum is a whole ridge, which has no intervals. Fit fewer components.")
            return [replace(best, climb=replace(best.climb, expansion=self._information.local[2]))]

        def solve(face: Likelihood, start: Params | None, floor: float) -> Attempt:
            if face.key == best.face.key and best.climb and not self._maximum.stand_in:
                return best
            return attempt(face, "newton", best.estimates if face.key == best.face.key else start, thorough=False)

        return explore(self._likelihood, solve)

    def of_estimates(self, level: float, keys: list[str]) -> dict[str, Interval]:
        drop, exact = allowed_drop(level), self._information.exact
        if exact and exact.intervals:
            found = exact.intervals(drop)
            return {key: found[key] for key in keys}
        if loose := self._maximum.best.loose.intersection(keys):
            raise FitError(f"The data do not determine {listing(sorted(loose))}. Ask for the others with names=.")
        constants, estimates = self._likelihood.constants, self._maximum.estimates
        intervals = {}
        for key in keys:
            is_held = key in constants and key in dict(self._maximum.best.face.key)
            is_plain = not self._likelihood.predictors or self._maximum.best.face.path
            if is_held or (key in constants and self._can_refit and is_plain):
                intervals[key] = self._by_refitting(constants[key], level)
            else:
                places = np.ndindex(np.shape(estimates[key]))
                ends = np.array([self._of_entry(key, place, drop) for place in places])
                intervals[key] = (
                    ends[:, 0].reshape(np.shape(estimates[key])),
                    ends[:, 1].reshape(np.shape(estimates[key])),
                )
        return intervals

    def _is_end_point(self, param: Param) -> bool:
        """Whether the estimate is the least or the greatest value, and so follows a law of its own."""
        best = self._maximum.best
        if param.name in self._information.walls:
            return True
        return bool(param.end) and ((best.climb is None and not best.face.path) or param.name in dict(best.face.key))

    def drop_for(self, key: str, level: float) -> float:
        """How far the log-likelihood falls at the ends of an estimate's interval."""
        likelihood, drop = self._likelihood, allowed_drop(level)
        if key not in likelihood.constants or not self._is_end_point(likelihood.constants[key]):
            return drop
        # The drop at the truth is exponential, not half a χ²₁. For Uniform and Pareto this factor makes it exact.
        total = likelihood.sample.total
        return -math.log1p(-level) * total / max(total - len(likelihood.free) + 1, 1e-9 * total)

    def _by_refitting(self, param: Param, level: float) -> Interval:
        """Hold the parameter at trial values and fit the rest afresh, with all their closed forms and edges."""
        likelihood, name, link = self._likelihood, param.name, param.link
        origin = likelihood.offset_of(param)
        estimate = float(self._maximum.estimates[name])
        drop = self.drop_for(name, level)
        goal = signed_root(drop)
        others = {key: value for key, value in self._maximum.estimates.items() if key != name}
        warm: dict[float, Params] = {}

        def root_at(u: float) -> float:
            fixed = likelihood.fixing({name: link.forward(NUMPY, u)})
            start = warm[min(warm, key=lambda near: abs(near - u))] if warm else others
            for is_second_look in (False, True):
                solve = functools.partial(_refit, thorough=is_second_look)
                attempts = explore(fixed, solve, start)
                root = signed_root(
                    self._height - max(a.value for a in attempts if a.value < math.inf or not a.face.path)
                )
                # Well beyond the level, the climb may just have lost the ridge.
                if root < 1.3 * goal or attempts[0].climb is None or _is_rising(attempts[0]):
                    break
            if attempts[0].is_peak and root < 1.3 * goal:
                warm[u] = attempts[0].estimates
            # A climb that was still rising does not show that the likelihood is too low.
            return math.nan if _is_rising(attempts[0]) and root > goal else root

        def probe(side: int, x: float, _: float) -> Probe:
            return Probe(x, root_at(side * x))

        centre, scale = self._first_probe(param, estimate - origin, goal, root_at)
        ends = []
        for side in (-1, 1):
            edge = link.low if side < 0 else link.high
            if estimate == edge or (self._is_end_point(param) and side != (param.end or self._information.walls[name])):
                ends.append(estimate)
                continue
            if self._edge_is_inside(name, edge, drop):
                ends.append(edge)
                continue
            warm.clear()
            reach = math.pi if param.role is Role.ANGLE else 1e6 * scale if math.isinf(link.low) else 100.0
            start = Probe(side * centre.x, centre.root)
            x, found = crossing(functools.partial(probe, side), start, scale, goal, start.x + reach)
            x = min(x, start.x + reach)
            ends.append(float(link.forward(NUMPY, side * x)) + origin if found or param.role is Role.ANGLE else edge)
        return ends[0], ends[1]

    def _edge_is_inside(self, name: str, edge: float, drop: float) -> bool:
        if not (self._likelihood.family.limits and self._can_refit):
            return False
        return any((name, edge) in found.face.key and found.value > self._height - drop for found in self._attempts)

    def _first_probe(
        self, param: Param, estimate: float, goal: float, root_at: Callable[[float], float]
    ) -> tuple[Probe, float]:
        """A point well inside the interval, on the link scale, and a guess at its standard error."""
        u = float(param.link.inverse(np.float64(estimate)))
        stderr = self._information.covariance.stderr.get(param.name)
        if stderr is not None and math.isfinite(u):
            scale = float(stderr / param.link.slope(u))
            return Probe(u, 0.0), scale if math.isinf(param.link.low) and param.role is not Role.ANGLE else min(
                scale, 1.0
            )
        coordinates, thetas = starting_points(self._likelihood)
        part = next(part for part in coordinates.parts if part.name == param.name)
        if math.isfinite(u):
            sample = self._likelihood.sample
            spread = sample.high - sample.low if param.role is Role.LOCATION else 1.0
            return Probe(u, 0.0), (spread if 0 < spread < math.inf else float(part.unit)) / max(sample.total, 2)
        # The estimate is at infinity on this scale, so walk towards it until the likelihood is near its supremum.
        u, side = float(param.link.inverse(part.constant(NUMPY, thetas[0]))), math.copysign(1, u)
        for count in range(40):
            if (root := root_at(u)) < 0.8 * goal:
                break
            u += side * (1.5**count if math.isinf(param.link.low) else 1.0)
        return Probe(u, root), 0.5

    def _of_entry(self, key: str, place: tuple[int, ...], drop: float) -> tuple[float, float]:
        """The interval of a coefficient, or of one entry of an array."""
        ends = []
        for found in self._within(drop):
            assert found.objective is not None
            for spread in getattr(found.objective.coordinates, "spreads", ()):
                for own in spread.estimates(found.climb.theta):  # type: ignore[union-attr]
                    if found.face.original_name(own) == key:
                        return self._of_spread(found, spread, own, drop)
            for part in found.objective.coordinates.parts:
                if found.face.original_name(part.name) == split_key(key)[0]:
                    ends += self._of_coordinate(found, part, split_key(key)[1], place, drop)
        return min(ends), max(ends)

    def _of_spread(self, found: Attempt, spread: Spread, key: str, drop: float) -> tuple[float, float]:
        """The interval of a random effect's sd, or of a correlation."""
        ridge = self._ridge(found, drop)
        if spread.width == 1:
            weights = np.zeros(len(ridge.anchor))
            unit = abs(spread.root(np.ones_like(weights))[0, 0])
            weights[spread.span] = math.copysign(unit, ridge.anchor[spread.span.start])
            low, high = ridge.extremes(weights)[0]
            return max(low, 0.0), high
        is_sd = list(spread.estimates(ridge.anchor)).index(key) < spread.width
        # At zero an sd has a kink but its square does not, and a singular factor must be nudged to have a slope at all.
        ridge.nudge(spread.span)
        ends = ridge.extremes(lambda theta: float(spread.estimates(theta)[key] ** (2 if is_sd else 1)))[0]
        estimate = found.estimates[key]
        low, high = np.sqrt(np.maximum(ends, 0)) if is_sd else np.clip(ends, -1, 1)
        return min(0.0 if is_sd and low < 1e-3 * high else low, estimate), max(high, estimate)

    def _of_coordinate(
        self, found: Attempt, part: Coordinate, term: str, place: tuple[int, ...], drop: float
    ) -> list[float]:
        ridge = self._ridge(found, drop)
        if part.link.ndim and not part.predictor:
            return ridge.extremes(lambda theta: float(part.constant(NUMPY, theta)[place]))[0]
        weights = np.zeros(len(ridge.anchor))
        entry = int(np.ravel_multi_index(place, part.shape)) if place else 0
        if part.predictor is None:
            weights[part.span.start + entry] = 1.0
            ends, crossed = ridge.extremes(weights)
            us = [
                end if is_crossed else side * math.inf
                for end, is_crossed, side in zip(ends, crossed, (-1, 1), strict=True)
            ]
            return [
                float(part.link.forward(NUMPY, part.linked(np.full(part.shape, u)))[place]) + part.origin for u in us
            ]
        row = part.predictor.names.index(term)
        picked = np.zeros(len(part.predictor.names))
        picked[row] = np.broadcast_to(part.unit, part.width)[entry]
        weights[part.span].reshape(part.width, -1)[entry] = picked @ part.predictor.to_coefficients
        ends, crossed = ridge.extremes(weights)
        shift = part.origin if row == 0 else 0.0
        return [
            end + shift if is_crossed else side * math.inf
            for end, is_crossed, side in zip(ends, crossed, (-1, 1), strict=True)
        ]

    def _within(self, drop: float) -> list[Attempt]:
        """The faces that reach into the interval, less those that a ridge on an inner face runs into anyway."""
        near = [
            a for a in self._attempts if a.ending in (Ending.PEAK, Ending.PLATEAU) and a.value > self._height - drop
        ]
        best = self._maximum.best.face.key
        return [a for a in near if a.face.key in (best, frozenset()) or not self._likelihood.predictors]

    def _ridge(self, found: Attempt, drop: float) -> Ridge:
        assert found.objective is not None
        assert found.climb is not None
        return Ridge(found.objective, found.climb, self._height, drop)

    def of_function(self, function: Functional, level: float) -> tuple[float, float]:
        """The least and greatest value of `function` over the parameters whose likelihood is within the level."""
        drop, best = allowed_drop(level), self._maximum.best
        values = [function(best.face, best.estimates)]
        for found in self._within(drop):
            if found.objective is None:
                values.append(function(found.face, found.estimates))
                continue

            def of_theta(theta: Array, found: Attempt = found) -> float:
                assert found.objective is not None
                return function(found.face, found.objective.coordinates.estimates(theta))

            ridge = self._ridge(found, drop)
            ends = ridge.extremes(of_theta)[0]
            values += ends
            if not -math.inf < ends[0] < ends[1] < math.inf:
                around = np.array(ridge.step_extremes(of_theta))
                # Past a pole, a function comes back from the other side.
                has_pole = ends[0] < ends[1] and np.any(
                    (around < ends[0] - 1e-2 * abs(ends[0])) | (around > ends[1] + 1e-2 * abs(ends[1]))
                )
                values += [-math.inf, math.inf] if has_pole else list(around)
        # An end point moves by its own, wider law.
        for name, param in self._likelihood.constants.items():
            if self._is_end_point(param) and not self._maximum.edges:
                limits = self._by_refitting(param, level)
                values += [function(self._likelihood, self._maximum.estimates | {name: end}) for end in limits]
        return float(np.nanmin(values)), float(np.nanmax(values))
