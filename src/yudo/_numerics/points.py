"""Weighted points, and the summaries that starting values and closed forms are made of."""

import math
from dataclasses import dataclass

import numpy as np

from yudo._numerics.arrays import Array, Numbers
from yudo._numerics.lazy import cached_property


@dataclass(frozen=True)
class Points:
    """Values along the first axis of `y`, with frequencies `weights` (all 1 if None)."""

    y: Array
    weights: Array | None = None

    @cached_property
    def total(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @cached_property
    def low(self) -> Numbers:
        return self.y.min()

    @cached_property
    def high(self) -> Numbers:
        return self.y.max()

    @cached_property
    def logs(self) -> "Points":
        return Points(np.log(self.y), self.weights)

    def mean(self, values: Numbers = None) -> Numbers:
        """The weighted mean of `values`, one for each point; by default of the points themselves."""
        values = self.y if values is None else values
        if np.ndim(values) == 0:
            return values
        return (values.sum(axis=0) if self.weights is None else self.weights @ values) / self.total

    def rms(self, values: Array) -> Numbers:
        """The root mean square of `values`, in any units that a double can hold."""
        square = (values @ values if self.weights is None else (values * self.weights) @ values) / self.total
        if 1e-280 < square < math.inf or not 0 < (size := np.abs(values).max()) < math.inf:
            return np.sqrt(square)
        return size * np.sqrt(self.mean(np.square(values / size)))

    @cached_property
    def moments(self) -> tuple[Numbers, Numbers]:
        """The mean, and the standard deviation with divisor n."""
        mean = self.mean()
        return mean, self.rms(self.y - mean)

    @property
    def skewness(self) -> Numbers:
        z = (self.y - self.moments[0]) / self.moments[1]
        return self.mean(z * z * z)

    @cached_property
    def _ranked(self) -> tuple[Array, Array]:
        """The sorted values, each with the share of the weight below its middle."""
        if self.weights is None:
            return np.sort(self.y), (np.arange(len(self.y)) + 0.5) / len(self.y)
        order = np.argsort(self.y)
        weights = self.weights[order]
        return self.y[order], (np.cumsum(weights) - weights / 2) / self.total

    def quantile(self, q: Numbers) -> Numbers:
        """Interpolated quantiles, good for starting values."""
        values, shares = self._ranked
        return np.interp(q, shares, values)

    def median(self) -> Numbers:
        """The exact median: the middle of the interval that minimises the absolute deviations."""
        if self.weights is None:
            half = len(self.y) // 2
            parted = np.partition(self.y, half)
            return parted[half] if len(self.y) % 2 else (parted[:half].max() + parted[half]) / 2
        order = np.argsort(self.y)
        below = np.cumsum(self.weights[order])
        ends = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-13, 1 + 1e-13]))
        return self.y[order[ends]].mean()

    @cached_property
    def middle_and_spread(self) -> tuple[Numbers, Numbers]:
        """The median and half the interquartile range, or some other positive spread where ties make that zero."""
        first, middle, third = self.quantile([0.25, 0.5, 0.75])
        return middle, (third - first) / 2 or self.moments[1] or abs(middle) or 1.0

    def pair(self, first: Numbers, second: Numbers) -> "Points":
        """Two points that share this total weight equally."""
        return Points(np.array([first, second]), np.full(2, self.total / 2))

    def single(self, value: Numbers) -> "Points":
        return Points(np.array([value]), np.array([self.total]))
