"""Safeguarded Newton ascent, which ends at a verified peak or says how it failed to."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import numpy as np

from yudo._models.objective import Objective
from yudo._numerics.arrays import Array
from yudo._numerics.expansion import Expansion

_MOST_STEPS = 150
#: A peak must be nearer than this on the link scales. On a plateau the gain vanishes but the step never does.
_NEAR = 1e-2
#: A gain in nats that makes no difference to anyone.
_NO_GAIN = 1e-8


class Surface(Protocol):
    mass: float
    metric: Array
    coarsest: float

    def reach(self, step: Array) -> float: ...
    def noise(self, value: float) -> float: ...
    def value(self, theta: Array) -> float: ...
    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion: ...


class Ending(Enum):
    PEAK = auto()
    #: The value has stopped rising, but θ has not stopped moving: the supremum is at infinity, or is not unique.
    PLATEAU = auto()
    #: The value was still rising when θ ran out of range or precision.
    STUCK = auto()
    #: The start has no likelihood, or the peak is too low to matter.
    IMPOSSIBLE = auto()


@dataclass(frozen=True)
class Climb:
    ending: Ending
    #: θ and the value at each iteration. The last of each is the result.
    trail: list[Array]
    history: list[float]
    #: The last expansion, within a negligible step of the result.
    expansion: Expansion
    #: For a peak that has no derivatives: for each coordinate, −1 or +1 if it is a lower or an upper end, else 0.
    walls: tuple[int, ...] | None = None

    @property
    def theta(self) -> Array:
        return self.trail[-1]

    @property
    def value(self) -> float:
        return self.history[-1]

    def then(self, later: "Climb") -> "Climb":
        return Climb(later.ending, self.trail[:-1] + later.trail, self.history[:-1] + later.history, later.expansion)


def nats(surface: Surface) -> float:
    """What counts as one nat. Weights that sum to very little shrink the whole likelihood with them."""
    return min(1.0, surface.mass / 2)


def tolerance(surface: Surface, value: float) -> float:
    """The Newton decrement at which one more step lands on the peak. Large samples are nearer to quadratic."""
    return max(min(2e-8 * surface.mass, surface.coarsest), surface.noise(value))


def is_at_peak(surface: Surface, here: Expansion, step: Array, decrement: float, slack: float = 1.0) -> bool:
    return (
        decrement < slack * tolerance(surface, here.value)
        and here.is_peaked
        and not here.is_cramped
        and (here.frame is None or here.spectrum[0][0] > 3 * surface.noise(here.value))
        and surface.reach(step) < _NEAR
        and here.widest(surface.metric) < 3e3 / math.sqrt(nats(surface))
    )


def ending_at_rest(surface: Surface, theta: Array, here: Expansion) -> Ending:
    """Why a climb has stopped gaining short of a peak. Pressed against a wall, it only looks level."""
    step, decrement = here.step(0.1, surface.metric)
    is_cramped = here.is_cramped or (here.next_basis is not None and here.next_basis.is_at_rounding)
    is_level = decrement < 1e-3 and not is_cramped and surface.value(theta + step) > -math.inf
    return Ending.PLATEAU if is_level else Ending.STUCK


def newton(
    surface: Surface,
    theta: Array,
    near: Expansion | None = None,
    most_steps: int = _MOST_STEPS,
    floor: float = -math.inf,
) -> Climb:
    """Climb from θ. The climb is abandoned as impossible if its peak is plainly below `floor`."""
    here = surface.expand(theta, near)
    trail, history = [theta], [here.value]
    if here.value == -math.inf:
        return Climb(Ending.IMPOSSIBLE, trail, history, here)
    radius, idle, retries = 2.0, 0, 0
    for _ in range(most_steps):
        step, decrement = here.step(radius, surface.metric)
        if here.value + 5 * decrement < floor and decrement < surface.mass / 20 and here.is_peaked:
            return Climb(Ending.IMPOSSIBLE, trail, history, here)
        # After idle steps, what is left of the decrement is noise in the function.
        arrived = is_at_peak(surface, here, step, decrement, 100.0 if idle >= 3 else 1.0)
        if arrived and (here.is_accurate or retries >= 6):
            return Climb(Ending.PEAK, [*trail, theta + step], [*history, here.value + decrement / 2], here)
        if idle >= 3 and not arrived:
            return Climb(ending_at_rest(surface, theta, here), trail, history, here)
        factor, there = (0.0, here) if arrived else _line_search(surface, theta, here, step, decrement)
        if factor == 0 and not here.is_accurate and retries < 6:
            retries += 1
            here = surface.expand(theta, here)
            continue
        if factor == 0:
            idle = 3
            continue
        gain, length = there.value - here.value, factor * np.abs(step * surface.metric).max()
        idle = idle + 1 if gain < max(_NO_GAIN * nats(surface), 4 * surface.noise(here.value)) else 0
        radius = min(max(radius, 2 * length), 1e3) if factor >= 1 else max(2 * length, radius / 4, 1e-3)
        theta, here = theta + factor * step, there
        trail.append(theta)
        history.append(here.value)
    return Climb(Ending.STUCK, trail, history, here)


def _line_search(
    surface: Surface, theta: Array, here: Expansion, step: Array, decrement: float
) -> tuple[float, Expansion]:
    """A multiple of `step` that does not lose, and the expansion there; 0 if there is none."""
    if not np.isfinite(step).all():
        return 0.0, here
    there = surface.expand(theta + step, here)
    gain = there.value - here.value
    if gain > -(surface.noise(here.value) + 1e-10 * nats(surface)):
        # Beating the quadratic's promise is the mark of an exponential slope, on which Newton steps are too short.
        factor, best = 1.0, there.value
        while gain > max(0.58 * decrement, 100 * _NO_GAIN) and factor < 8 and here.is_peaked:
            gain = surface.value(theta + 2 * factor * step) - best
            if gain > 0:
                factor, best, decrement = 2 * factor, best + gain, 0.0
        if factor > 1 and (farther := surface.expand(theta + factor * step, there)).value > there.value:
            return factor, farther
        return 1.0, there
    for factor in 0.5 ** np.array([1, 2, 3, 5, 7, 10, 14, 19, 25]):
        if surface.value(theta + factor * step) > here.value:
            there = surface.expand(theta + factor * step, here)
            if there.value > -math.inf:
                return float(factor), there
    return 0.0, here


def polish(surface: Objective, rough: Climb, *, is_faithful: bool) -> Climb:
    """Carry a peak that was found on a sketch of the data over to all rows.

    On many rows a gradient costs far less than a Hessian, so the sketch's curvature serves for as long as the steps
    shrink fast, which also shows that it is close to the true one.
    """
    theta, guide = rough.theta, rough.expansion
    trail: list[Array] = []
    history: list[float] = []
    previous = math.inf
    # On a stream a gradient costs a pass, as a Hessian does.
    while is_faithful or (surface.has_cheap_gradient and surface.likelihood.sample.is_held):
        first = surface.confirm(theta, guide) if is_faithful and not trail else surface.expand(theta, guide, order=1)
        if first.value == -math.inf or (history and first.value < history[-1] - surface.noise(first.value)):
            theta = trail.pop() if trail else theta
            del history[len(trail) :]
            break
        here = guide.moved(first.value, first.slope)
        step, decrement = here.step(2.0, surface.metric)
        trail.append(theta)
        history.append(here.value)
        theta = theta + step
        if decrement > previous / 20:
            break
        if is_at_peak(surface, here, step, decrement):
            here.is_accurate = is_faithful and len(trail) == 1
            return Climb(Ending.PEAK, [*trail, theta], [*history, here.value + decrement / 2], here)
        previous = decrement
    climb = newton(surface, theta, guide)
    return Climb(climb.ending, trail + climb.trail, history + climb.history, climb.expansion)
