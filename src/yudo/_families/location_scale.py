"""Families that are one standard distribution, moved and stretched."""

from typing import Any

import numpy as np

from yudo._families.family import LOC, SCALE, Family, Param
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.points import Points

_QUARTILES = np.array([0.25, 0.5, 0.75])


class LocationScale(Family):
    """Subclasses describe z = (y − loc) / scale. One that gives no upper tail is symmetric."""

    params: tuple[Param, ...] = (LOC, SCALE)

    def z_logpdf(self, xp: Namespace, z: Numbers, /, *args: Any, **shapes: Any) -> Numbers:
        raise NotImplementedError

    def z_logcdf(self, z: Numbers, /, *args: Any, **shapes: Any) -> Numbers:
        raise NotImplementedError

    def z_logsf(self, z: Numbers, /, *args: Any, **shapes: Any) -> Numbers:
        return self.z_logcdf(-z, **shapes)

    def z_quantile(self, q: Numbers, /, *args: Any, **shapes: Any) -> Numbers:
        return Family.quantile(self, q, loc=0.0, scale=1.0, **shapes)

    def z_moments(self, /, *args: Any, **shapes: Any) -> tuple[Numbers, Numbers]:
        """The mean and the variance."""
        raise NotImplementedError

    def logpdf(self, xp: Namespace, y: Numbers, loc: Numbers, scale: Numbers, **shapes: Numbers) -> Numbers:
        return self.z_logpdf(xp, (y - loc) / scale, **shapes) - xp.log(scale)

    def logcdf(self, y: Numbers, loc: Numbers, scale: Numbers, **shapes: Numbers) -> Numbers:
        return self.z_logcdf((y - loc) / scale, **shapes)

    def logsf(self, y: Numbers, loc: Numbers, scale: Numbers, **shapes: Numbers) -> Numbers:
        return self.z_logsf((y - loc) / scale, **shapes)

    def quantile(self, q: Numbers, loc: Numbers, scale: Numbers, **shapes: Numbers) -> Numbers:
        return loc + scale * self.z_quantile(q, **shapes)

    def expectation(self, loc: Numbers, scale: Numbers, **shapes: Numbers) -> Numbers:
        return loc + scale * self.z_moments(**shapes)[0]

    def variance(self, loc: Numbers, scale: Numbers, **shapes: Numbers) -> Numbers:
        return scale**2 * self.z_moments(**shapes)[1]

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.match_moments(points), self.match_quartiles(points)]

    def match_moments(self, points: Points, **shapes: Numbers) -> Params:
        (mean, sd), (z_mean, z_variance) = points.moments, self.z_moments(**shapes)
        scale = sd / np.sqrt(z_variance)
        return {"loc": mean - scale * z_mean, "scale": scale, **shapes}

    def match_quartiles(self, points: Points, **shapes: Numbers) -> Params:
        middle, spread = points.middle_and_spread
        first, second, third = self.z_quantile(_QUARTILES[:, None] if shapes else _QUARTILES, **shapes)
        scale = 2 * spread / (third - first)
        return {"loc": middle - scale * second, "scale": scale, **shapes}

    def peaks_in_loc(self, points: Points, **others: Numbers) -> list[Params]:
        """Starts at the highest peaks of the likelihood in loc, which heavy tails put near the data's clusters."""
        count = 256 if others["scale"] > points.middle_and_spread[1] / 10 else 2048
        grid = np.unique(points.y if len(points.y) <= count else points.quantile((np.arange(count) + 0.5) / count))
        parts = np.array_split(grid, len(grid) // 64 + 1)
        heights = np.concatenate([points.mean(self.logpdf(NUMPY, points.y[:, None], part, **others)) for part in parts])
        padded = np.pad(heights, 1, constant_values=-np.inf)
        peaks = np.flatnonzero((heights >= padded[:-2]) & (heights >= padded[2:]))
        return [{"loc": grid[i], **others} for i in peaks[np.argsort(-heights[peaks])[:6]]]
