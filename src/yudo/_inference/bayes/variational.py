"""Maximising the ELBO with no step size: fixed draws make it an ordinary smooth function, which L-BFGS can climb."""

import math
from typing import TypeVar, cast

import numpy as np

from yudo._errors import FitError
from yudo._inference.bayes.gaussian import Change, Factored, FullRank, Gaussian
from yudo._inference.gradient import Memory
from yudo._inference.newton import Climb, Ending, newton
from yudo._models.bayes.target import Target
from yudo._numerics import stencil
from yudo._numerics.arrays import EPSILON, Array
from yudo._numerics.expansion import Expansion, impossible

#: The most coordinates that get a full-rank q.
MOST_FULL_RANK = 300
_EXTRA_STARTS = 4
Q = TypeVar("Q", bound=Gaussian)


class _Density:
    """A target as a surface for Newton's method, with its curvature from differences of gradients."""

    mass, coarsest = 1e5, 1e-3

    def __init__(self, target: Target) -> None:
        self._target, self.metric = target, np.full(len(target.start), 0.3)

    def reach(self, step: Array) -> float:
        return 0.0

    def noise(self, value: float) -> float:
        return 4 * EPSILON * abs(value)

    def value(self, theta: Array) -> float:
        return float(self._target.logs(theta[None])[0])

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        size = len(theta)
        frame = 1e-4 * np.eye(size) if near is None else 1e-2 * near.root
        frame = frame * np.minimum(1, 1e-2 * (1 + np.abs(theta)).max() / np.abs(frame).max(axis=0))
        logs, slopes = self._target.logs_and_slopes(theta + stencil.offsets(size, 1) @ frame.T)
        if logs.min() == -np.inf:
            return impossible(size)
        bends = stencil.gradient(slopes @ frame, size)
        expansion = Expansion(float(logs[0]), slopes[0] @ frame, -(bends + bends.T) / 2, frame)
        expansion.is_accurate = near is not None
        return expansion


def best_gaussian(target: Target, rng: np.random.Generator) -> tuple[Gaussian, str | None]:
    """The q with the highest ELBO, and a warning if the posterior was seen to have another peak."""
    size, rival = len(target.start), None
    starts = np.vstack([target.start, target.far_starts(_EXTRA_STARTS, rng)])
    if not len(starts := starts[target.logs(starts) > -np.inf]):
        raise FitError("The posterior density, or its gradient, is not finite at any starting point. Check the priors.")
    q: Gaussian
    if size > MOST_FULL_RANK:
        # While the mean is far off, scales shrink by orders of magnitude, and factors would take their place for good.
        q = _settled(target, Factored.diagonal(starts[0], np.full(size, 0.1)), 1.0).with_factors(rng)
    else:
        is_cheap = size <= 50 and target.cost * size < 3e5
        climbs = [newton(_Density(target), start, most_steps=80) for start in starts[: None if is_cheap else 1]]
        peaks = sorted((climb for climb in climbs if climb.ending is Ending.PEAK), key=_log_mass, reverse=True)
        q = FullRank(peaks[0].theta, peaks[0].expansion.root) if peaks else FullRank(starts[0], 0.1 * np.eye(size))
        for other in peaks[1:]:
            distance = np.linalg.norm(np.linalg.solve(peaks[0].expansion.root, other.theta - peaks[0].theta))
            if distance > 5 and _log_mass(other) > _log_mass(peaks[0]) - 5:
                rival = "the posterior has separate peaks of similar mass, and this describes only one of them"
    return _settled(target, q, 0.02), rival


def _settled(target: Target, q: Q, tolerance: float) -> Q:
    size = len(q.mean)
    for _ in range(60):
        # Each round is measured in the units of the last one's result, which keeps L-BFGS well conditioned.
        start, changed = q.changes(target.logs_and_slopes, np.random.default_rng(0))
        found, gain = _raised(start, changed)
        q = cast(Q, found or q.shrunk())
        if found and gain < tolerance * math.sqrt(size):
            break
    if not np.abs(q.placed(np.ones(size))).max() < 1e100:
        raise FitError("The posterior spreads without bound, so it is improper. Give every parameter a proper prior.")
    return q


def _log_mass(peak: Climb) -> float:
    return peak.value + float(np.linalg.slogdet(peak.expansion.root)[1])


def _raised(numbers: Array, changed: Change) -> tuple[Gaussian | None, float]:
    """The q after a round of L-BFGS, and what is likely left to gain; None if some of its draws are impossible."""
    q, value, slope = changed(numbers)
    if not math.isfinite(value):
        return None, math.inf
    memory = Memory()
    for _ in range(25):
        step = memory.direction(slope, lambda direction: direction * memory.scale(0.5))
        if slope @ step < 2e-3:
            return q, 0.0 if np.abs(numbers).max() < 1 else math.inf
        step *= min(1.0, 2 / np.abs(step).max())
        for _ in range(30):
            if (trial := changed(numbers + step))[1] > value:
                break
            step /= 4
        else:
            return q, 0.0
        memory.learn(step, slope - trial[2])
        gain, numbers, (q, value, slope) = trial[1] - value, numbers + step, trial
    return q, 25 * gain if np.abs(numbers).max() < 1 else math.inf
