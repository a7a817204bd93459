"""Finding where a profile likelihood falls to a given level."""

import math
from collections.abc import Callable
from typing import NamedTuple

_MOST_PROBES = 80


class Probe(NamedTuple):
    """A point on a profile."""

    x: float
    #: √(2·drop in log-likelihood), which is nearly linear in x.
    root: float
    #: dx / d root, if it is known.
    scale: float | None = None


def signed_root(drop: float) -> float:
    return math.sqrt(2 * drop) if drop > 0 else 0.0


def crossing(
    probe: Callable[[float, float], Probe], inside: Probe, scale: float, goal: float, farthest: float = math.inf
) -> tuple[float, bool]:
    """The x above `inside` at which the root reaches `goal`, and True; or the last x and False if it never does.

    `probe(x, scale)` profiles at x, or near it.
    """
    outside: Probe | None = None
    last, origin, idle = inside, inside.x, 0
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
        if now.root > goal:
            outside = now if outside is None or now.x < outside.x else outside
        else:
            has_stalled = now.root - last.root < 1e-5 and (now.root > 0 or now.x - last.x < 1e-9 * scale)
            idle = idle + 1 if has_stalled and outside is None else 0
            if now.x >= farthest or idle >= 3:
                return now.x, False
            inside = now if now.x > inside.x else inside
        if outside is not None and outside.x - inside.x <= 1e-7 * (outside.x - origin):
            return inside.x, True
        if math.isfinite(now.root):
            last = now
            # While the level is still ahead, at most triple the distance gone, so as not to leap over a ridge.
            longest = math.inf if outside else max(2 * (now.x - origin) / (goal - now.root), scale)
            scale = min(slope, longest) if 0 < slope < math.inf else longest if outside is None else scale
    return (inside.x, outside is not None)
