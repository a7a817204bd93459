"""Following the ridge of a likelihood along which a function of θ rises or falls most cheaply.

Tethering f(θ) to a target by a quadratic penalty keeps the problem unconstrained, and every maximum of the tethered
likelihood lies exactly on the profile of f. So the same Newton method serves, however nonlinear f is.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from yudo._inference.crossing import Probe, crossing, signed_root
from yudo._inference.newton import Climb, Ending, newton
from yudo._models.objective import Objective
from yudo._numerics import stencil
from yudo._numerics.arrays import Array
from yudo._numerics.expansion import Expansion, SparseExpansion, impossible

#: A function of θ, or the weights of a linear one.
Target = Callable[[Array], float] | Array
#: The tether's give, in standard errors of f.
_GIVE = 0.15


def _evaluate(f: Target, theta: Array) -> float:
    return float(f(theta) if callable(f) else f @ theta)


def _derivatives(f: Target, theta: Array, frame: Array | None) -> tuple[float, Array, Array | None]:
    """f, its gradient and, for few coordinates, its Hessian; per step of `frame`, or else per coordinate."""
    if not callable(f):
        return float(f @ theta), f if frame is None else f @ frame, None
    size, length = len(theta), 1e-4 if frame is None else 1.0
    order = 2 if size <= 6 else 1
    moves = stencil.offsets(size, order)
    values = np.array([f(theta + move) for move in (moves * length if frame is None else moves @ frame.T)])
    hessian = stencil.hessian(values, size) / length**2 if order == 2 else None
    return float(values[0]), stencil.gradient(values, size) / length, hessian


class Tethered:
    """The log-likelihood less (f − target)² / (2 give²)."""

    def __init__(self, objective: Objective, f: Target, target: float, give: float) -> None:
        self._objective, self._f, self._target, self._give = objective, f, target, give
        self.metric, self.reach, self.noise = objective.metric, objective.reach, objective.noise
        self.coarsest = objective.coarsest
        # The ends of an interval need fewer digits than an estimate, and a heavier sample has a looser tolerance.
        self.mass = objective.mass * 10

    def strain(self, value: float) -> float:
        return (value - self._target) / self._give

    def value(self, theta: Array) -> float:
        total = self._objective.value(theta) - np.square(self.strain(_evaluate(self._f, theta))) / 2
        return float(total) if math.isfinite(total) else -math.inf

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        free = self._objective.expand(theta, near)
        if free.value == -math.inf:
            return free
        value, gradient, hessian = _derivatives(self._f, theta, free.frame)
        strain, pull = self.strain(value), gradient / self._give
        if not math.isfinite(strain * strain + pull @ pull + (0 if hessian is None else hessian.sum())):
            return impossible(len(theta))
        if isinstance(free, SparseExpansion):
            from scipy import sparse

            column = sparse.csc_array(pull[:, None])
            curvature = free.curvature + column @ column.T
        else:
            curvature = (
                free.curvature + np.outer(pull, pull) + (0 if hessian is None else strain * hessian / self._give)
            )
        tethered = type(free)(free.value - strain**2 / 2, free.gradient - strain * pull, curvature, free.frame)
        tethered.next_basis = free.next_basis
        return tethered


def _is_new(way: tuple[int, ...]) -> bool:
    """Whether a direction is not a multiple of another with small whole components."""
    return math.gcd(*way) == 1 and next(filter(None, way)) > 0


class Ridge:
    def __init__(self, objective: Objective, climb: Climb, height: float, drop: float) -> None:
        """`climb` reached the top of `objective`, or a plateau; `height` is the top of the whole likelihood."""
        self._goal = signed_root(drop)
        if objective.likelihood.is_kinked:
            # Rounding the kinks over a twentieth of a standard error hardly moves an interval.
            objective = objective.on(objective.likelihood.smoothed(0.05 / math.sqrt(max(objective.mass, 4))))
            below, climb = height - climb.value, newton(objective, climb.theta)
            height = climb.value + below
        self._objective, self._height = objective, height
        self.anchor, self._value, self._near = climb.theta, climb.value, climb.expansion
        #: Every point found so far that lies within the drop.
        self._reached = [climb.theta]
        if climb.ending is not Ending.PEAK:
            # Far out on a plateau nothing has a slope, so set out from where the climb had nearly arrived.
            wanted = climb.value - min(0.02, (climb.value - height + drop) / 2)
            late = next(i for i, value in enumerate(climb.history) if value >= wanted)
            self.anchor, self._value = climb.trail[late], climb.history[late]
            self._near = objective.expand(self.anchor, objective.expand(self.anchor))

    def nudge(self, span: slice) -> None:
        """Move any of these coordinates that is exactly zero by a tenth of its standard error."""
        zeros = np.flatnonzero(self.anchor[span] == 0) + span.start
        if len(zeros):
            self.anchor = self.anchor.copy()
            self.anchor[zeros] = 0.1 * np.linalg.norm(self._near.root[zeros], axis=1)
            self._value = self._objective.value(self.anchor)

    def extremes(self, f: Target) -> tuple[list[float], list[bool]]:
        """The least and greatest f within the drop, and whether the likelihood does fall that far on each side."""
        value, gradient, _ = _derivatives(f, self.anchor, self._near.frame)
        if self._near.frame is not None:
            gradient = np.linalg.solve(self._near.frame.T, gradient)
        size = np.abs(gradient).max()
        if not (math.isfinite(value) and 0 < size < math.inf):
            return [value, value], [False, False]
        scale = size * math.sqrt(gradient / size @ self._near.solve(gradient / size))
        direction = self._near.solve(gradient / scale) / scale
        (low, has_low), (high, has_high) = (self._follow(f, side, value, scale, direction) for side in (-1, 1))
        return [low, high], [has_low, has_high]

    def step_extremes(self, f: Callable[[Array], float]) -> list[float]:
        """Values of a function without a slope, such as a quantile of counts, around the edge of the region."""
        size = len(self.anchor)
        axes = np.linalg.cholesky(self._near.solve(np.eye(size)))
        rises = np.array([f(self.anchor + move) - f(self.anchor - move) for move in 2 * self._goal * axes.T])
        directions = [rises] if np.isfinite(rises).all() and rises.any() else []
        if size <= 3:
            directions += [np.array(way) for way in itertools.product(range(-2, 3), repeat=size) if _is_new(way)]
        for direction in directions:
            self.extremes(np.linalg.solve(axes.T, direction))
        return [f(theta) for theta in self._reached]

    def _follow(self, f: Target, side: int, value: float, scale: float, direction: Array) -> tuple[float, bool]:
        start = Probe(side * value, signed_root(self._height - self._value))
        visited = [(start, self.anchor, self._near)]

        def probe(x: float, scale: float) -> Probe:
            before, theta, near = min(visited, key=lambda visit: abs(visit[0].x - x))
            give = _GIVE * scale
            # The likelihood pulls back with a force of about goal / scale, so aim past x by as much as that stretches.
            tethered = Tethered(self._objective, f, side * (x + _GIVE * give * self._goal), give)
            move = side * direction * (x - before.x)
            if np.abs(move * tethered.metric).max() < 0.5 and tethered.value(theta + move) > tethered.value(theta):
                theta = theta + move
            climb = newton(tethered, theta, near, most_steps=60)
            reached = _evaluate(f, climb.theta)
            if climb.ending is Ending.IMPOSSIBLE or not math.isfinite(reached):
                return Probe(x, math.inf)
            strain = tethered.strain(reached)
            root = signed_root(self._height - climb.value - strain**2 / 2)
            force = -side * strain / give
            found = Probe(side * reached, root, root / force if force > 0 and root > 0.3 else None)
            if root < self._goal + 1e-3:
                self._reached.append(climb.theta)
            visited.append((found, climb.theta, climb.expansion))
            return found

        x, is_crossed = crossing(probe, start, scale, self._goal)
        if min(abs(visit[0].root - self._goal) for visit in visited) > 0.02 and x - start.x > 20 * scale:
            # The function ran away while the likelihood stayed high.
            return side * math.inf, False
        return side * x, is_crossed
