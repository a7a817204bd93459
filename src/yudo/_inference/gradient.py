"""First-order descent on the negative log-likelihood: gradient steps, bent by their own history (L-BFGS)."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from yudo._inference.newton import Climb, Ending, Surface, ending_at_rest, is_at_peak, nats, tolerance
from yudo._numerics.arrays import Array
from yudo._numerics.expansion import Expansion

_MEMORY = 20
_MOST_STEPS = 400
_MOST_ROUNDS = 12


class Memory:
    """Recent steps and the changes of gradient that they brought, which stand in for an inverse Hessian."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)

    def learn(self, move: Array, change: Array) -> None:
        if move @ change > 0:
            self._pairs.append((move, change))

    def scale(self, at_first: float) -> float:
        return float(np.vdot(*self._pairs[-1]) / np.sum(self._pairs[-1][1] ** 2)) if self._pairs else at_first

    def direction(self, slope: Array, scaled: Callable[[Array], Array]) -> Array:
        direction, shares = slope, []
        for move, change in reversed(self._pairs):
            shares.append(move @ direction / (move @ change))
            direction = direction - shares[-1] * change
        direction = scaled(direction)
        for (move, change), share in zip(self._pairs, reversed(shares), strict=True):
            direction = direction + move * (share - change @ direction / (move @ change))
        return direction


def descend(surface: Surface, theta: Array, near: Expansion | None = None) -> Climb:
    """Second derivatives only verify the end. Should that fail, they set the units of another round."""
    here = surface.expand(theta, near)
    trail, history = [theta], [here.value]
    if here.value == -math.inf:
        return Climb(Ending.IMPOSSIBLE, trail, history, here)
    idle = 0
    for round_ in range(_MOST_ROUNDS):
        before = history[-1]
        _run(surface, trail, history, here, is_scaled=round_ > 0)
        here = surface.expand(trail[-1], here)
        for _ in range(4):
            here = here if here.is_accurate else surface.expand(trail[-1], here)
        if here.value == -math.inf:
            break
        step, decrement = here.step(2.0, surface.metric)
        idle = idle + 1 if history[-1] - before < 1e-8 * nats(surface) else 0
        if is_at_peak(surface, here, step, decrement, 10.0 if idle >= 2 else 1e-6):
            return Climb(Ending.PEAK, trail, history, here)
        if idle >= 2:
            return Climb(ending_at_rest(surface, trail[-1], here), trail, history, here)
    return Climb(Ending.STUCK, trail, history, here)


def _run(surface: Surface, trail: list[Array], history: list[float], near: Expansion, *, is_scaled: bool) -> None:
    theta, slope = trail[-1], near.slope
    memory = Memory()
    for _ in range(_MOST_STEPS):
        direction = memory.direction(slope, near.solve if is_scaled else lambda v: v * memory.scale(1 / surface.mass))
        promise = slope @ direction
        if not promise > 1e-9 * tolerance(surface, history[-1]):
            return
        step = direction * min(1.0, 2 / np.abs(direction * surface.metric).max())
        floor = history[-1] - surface.noise(history[-1])
        for _ in range(40):
            if (there := surface.expand(theta + step, near, order=1)).value >= floor + 1e-4 * (slope @ step):
                break
            step = step / 3
        else:
            return
        memory.learn(step, slope - there.slope)
        theta, slope = theta + step, there.slope
        trail.append(theta)
        history.append(there.value)
        if len(history) > 4 and history[-1] - history[-5] <= surface.noise(history[-1]):
            return
