"""Finding the maximum of a likelihood: in its interior, or on whichever face of its edge is higher."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from yudo._errors import FitError
from yudo._inference.attempt import Attempt, attempt, closed_form, refined
from yudo._inference.failures import explain, refuse_hopeless
from yudo._inference.newton import Ending
from yudo._models.likelihood import Likelihood
from yudo._models.starts import starting_points
from yudo._numerics.arrays import EPSILON, Params
from yudo._numerics.lazy import cached_property

METHODS = ("auto", "exact", "newton", "gradient")
#: The most free parameters without a formula that an iterative method takes on: each step costs their square.
MOST_ITERATED = 400


@dataclass(frozen=True)
class Maximum:
    #: As the user posed it.
    likelihood: Likelihood
    best: Attempt
    #: A summary of the rows that was checked to give the same maximum, on which profiles are cheap.
    stand_in: Likelihood | None = None

    @cached_property
    def estimates(self) -> Params:
        origins = {param.name: self.likelihood.offset_of(param) for param in self.likelihood.free}
        found = self.best.face.original_estimates(self.best.estimates, origins)
        order = {param.name: i for i, param in enumerate(self.likelihood.free)}
        return dict(sorted(found.items(), key=lambda item: order[item[0].partition(".")[0]]))

    @cached_property
    def edges(self) -> set[str]:
        """The parameters that lie on the boundary."""
        face = self.best.face
        moved = {name for limit in face.path if limit.boundary for name in (*limit.at, *limit.derived)}
        for param in face.free:
            value = self.best.estimates.get(param.name)
            edges = (0.0,) if param.link.ndim == 1 else param.edges
            if value is not None and any(np.any(value == edge) for edge in edges):
                moved.add(face.original_name(param.name) or param.name)
        return moved

    @property
    def status(self) -> str:
        return "boundary" if self.edges else "converged"


def maximise(likelihood: Likelihood, method: str = "auto", start: Params | None = None) -> Maximum:
    refuse_hopeless(likelihood)
    if (method in ("auto", "exact") or not likelihood.free) and (exact := closed_form(likelihood)):
        return Maximum(likelihood, choose([exact]))
    if method == "exact":
        raise ValueError(f"This {likelihood.family.name} model has no closed-form maximum. Use method='auto'.")
    whole = likelihood.reduced
    sketch, is_faithful = whole.sketch or (whole, False)
    if start or any(param.ndim for param in likelihood.free):
        _check_iterable(sketch, start or {})
    attempts = explore(sketch, lambda face, given, floor: attempt(face, method, given, floor=floor), start)
    if sketch is whole:
        return Maximum(likelihood, choose(attempts))
    if is_faithful:
        rough = choose(attempts)
        best = refined(rough, whole.following(rough.face.path), method, is_faithful=True)
        if best.is_peak:
            return Maximum(likelihood, best, sketch if abs(best.value - rough.value) < 1e-3 else None)

    guides = {found.face.key: found for found in attempts}
    margin = 20 * whole.sample.size / sketch.sample.size
    bar = max((found.value for found in attempts if found.is_peak), default=-math.inf) - margin

    def guided(face: Likelihood, given: Params | None, floor: float) -> Attempt:
        guide = guides.get(face.key)
        if guide and face.path and guide.ending is not Ending.STUCK and -math.inf < guide.value < bar:
            return Attempt(face, Ending.IMPOSSIBLE, -math.inf)
        if guide and guide.is_peak and (found := refined(guide, face, method, is_faithful=False)).is_peak:
            return found
        return attempt(face, method, given, thorough=False, floor=floor)

    return Maximum(likelihood, choose(explore(whole, guided, start)))


def _check_iterable(likelihood: Likelihood, start: Params) -> None:
    coordinates = starting_points(likelihood)[0]
    coordinates.check_start(start)
    if (size := sum(part.width for part in coordinates.parts)) > MOST_ITERATED:
        raise ValueError(
            f"Iterative methods take at most {MOST_ITERATED} parameters besides coefficients, not {size:,}."
        )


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
            if face.key not in seen:
                seen.add(face.key)
                attempts.append(solve(face, None if face.family.built_in else parent.estimates, floor))
    return attempts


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
