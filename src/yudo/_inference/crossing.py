"""Finding where a profile likelihood falls to a given level."""

import math
from collections.abc import Callable
from typing import NamedTuple

_MOST_PROBES = 80


class Probe(NamedTuple):
    """A point on a profile."""

    x: float
    #: √(2·drop in log-likelihood), which is nearly linear in x. NaN where the search could not find the ridge.
    root: float
    #: dx / d root, if it is known.
    scale: float | None = None


def signed_root(drop: float) -> float:
    return math.sqrt(2 * drop) if drop > 0 else 0.0


def crossing(
    probe: Callable[[float, float], Probe], inside: Probe, scale: float, goal: float, farthest: float = math.inf
) -> tuple[float, bool]:
    """The x above `inside` at which the root reaches `goal`, and True; or the limit of x and False if it never does.

    `probe(x, scale)` profiles at x, or near it.
    """
    outside: Probe | None = None
    last, origin, idle, has_levelled = inside, inside.x, 0, False
    for count in range(_MOST_PROBES):
        x = last.x + (goal - last.root) * scale
        if outside is None:
            x = min(x, farthest)
        elif not inside.x < x < outside.x or (count > 8 and count % 2):
            x = (inside.x + outside.x) / 2
        now = probe(x, scale)
        secant = (now.x - last.x) / (now.root - last.root) if now.root != last.root else math.inf
        slope = now.scale or secant
        if abs(now.root - goal) < 2e-4 and 0 < slope < math.inf:
            return now.x + (goal - now.root) * slope, True
        if not now.root <= goal:
            outside = now if outside is None or now.x < outside.x else outside
        else:
            advance = (now.x - last.x) / max(now.x - origin, 1e-300)
            is_level = now.root > 0.05 and now.root - last.root < 0.005 * (goal - now.root)
            is_still = advance < 1e-5 and now.root - last.root < 1e-3
            idle = idle + 1 if outside is None and (is_still or (is_level and advance > 0.4)) else 0
            has_levelled = has_levelled or (is_level and advance > 0.3)
            if now.x >= farthest or idle >= 2:
                return (now.x if now.x >= farthest or is_still else math.inf), False
            inside = now if now.x > inside.x else inside
        if outside is not None and outside.x - inside.x <= (1e-2 if math.isnan(outside.root) else 1e-5) * min(
            outside.x - origin, inside.scale or math.inf
        ):
            # A lost ridge, or a cliff at the end of a level stretch, is only where the arithmetic gives out.
            return (math.inf, False) if has_levelled or math.isnan(outside.root) else (inside.x, True)
        if math.isfinite(now.root):
            last = now
            # While the level is still ahead, at most triple the distance gone, so as not to leap over a ridge.
            longest = math.inf if outside else max(2 * (now.x - origin) / (goal - now.root), scale)
            scale = min(slope, longest) if 0 < slope < math.inf else longest if outside is None else scale
    return (inside.x, outside is not None)
