"""Choosing among the interior of a likelihood and the faces of its edge."""

import math
from collections.abc import Callable

import numpy as np

from yudo._errors import FitError
from yudo._inference.attempt import Attempt
from yudo._inference.failures import explain
from yudo._inference.newton import Ending
from yudo._models.likelihood import Likelihood
from yudo._numerics.arrays import EPSILON, Params


def explore(
    likelihood: Likelihood, solve: Callable[[Likelihood, Params | None, float], Attempt], start: Params | None = None
) -> list[Attempt]:
    """Attempts at the interior, first, and at every face that could be higher."""
    attempts = [solve(likelihood, start, -math.inf)]
    # No face this far down matters, either as the maximum or to an interval.
    floor = attempts[0].value - 12 if attempts[0].is_peak and likelihood.sample.total > 100 else -math.inf
    seen = {likelihood.key}
    for parent in attempts:
        if parent.ending is Ending.IMPOSSIBLE and parent.face.path:
            continue
        is_leading = parent.value >= attempts[0].value - 1e-3
        for face in parent.face.faces(all_edges=not parent.is_peak and is_leading):
            if face.key not in seen and (face.family.built_in or _ran_towards(parent, face)):
                seen.add(face.key)
                attempts.append(solve(face, None if face.family.built_in else parent.estimates, floor))
    return attempts


def _ran_towards(parent: Attempt, face: Likelihood) -> bool:
    """Whether a climb was heading for this edge. A level ridge may reach it too, but is no one maximum."""
    if parent.climb is None or parent.objective is None:
        return False
    ((name, edge),) = face.path[-1].at.items()
    part = next(part for part in parent.objective.coordinates.parts if part.name == name)
    drift = (parent.climb.theta - parent.climb.trail[0])[part.span.start]
    return bool(
        drift * np.sign(part.link.inverse(np.float64(edge))) > 4 or abs(parent.climb.theta[part.span.start]) > 12
    )


def best_regular(attempts: list[Attempt]) -> Attempt | None:
    """The highest peak that is a maximum of the whole likelihood, and not only of its face."""
    peaks = [found for found in attempts if found.is_peak]
    if not peaks:
        return None
    top = max(found.value for found in peaks)
    tie = 1e-7 * min(1.0, peaks[0].face.sample.total) + 50 * EPSILON * abs(top)
    best = max((found for found in peaks if found.value >= top - tie), key=lambda found: len(found.face.path))
    climbs = [climb for found in attempts for climb in found.climbs]
    if any(climb.ending is Ending.PLATEAU and climb.value > top + 1e3 * tie for climb in climbs):
        return None
    inner = [climb for found in attempts if found.face.key < best.face.key for climb in found.climbs]
    # A spike elsewhere does not spoil a face that the likelihood rises towards; a face that it slides off is no peak.
    if any(climb.value > top + 1e3 * tie for climb in inner) and not any(c.value < top + 1e3 * tie for c in inner):
        return None
    return best


def choose(attempts: list[Attempt]) -> Attempt:
    if best := best_regular(attempts):
        return best
    raise FitError(explain(attempts))
