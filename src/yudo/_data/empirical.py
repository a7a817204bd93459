"""The distribution that rows show with no model: by counting, by Kaplan–Meier, or by Turnbull's method."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from yudo._numerics.arrays import Array

_MOST_ENDS = 400


@dataclass(frozen=True)
class Empirical:
    name: str
    #: Rising values, and the chance of being at most each.
    x: Array
    cdf: Array
    #: The chance that lies below the first value.
    start: float = 0.0
    #: Whether the chance sits on the values themselves, rather than anywhere between them.
    has_atoms: bool = True

    def at(self, points: Array) -> Array:
        if not self.has_atoms:
            return np.asarray(np.interp(points, self.x, self.cdf))
        places = np.searchsorted(self.x, points, "right") - 1
        return np.where(places < 0, self.start, self.cdf[places])

    def quantile(self, shares: Array) -> Array:
        return np.asarray(self.x[np.minimum(np.searchsorted(self.cdf, shares), len(self.x) - 1)])

    def thinned(self) -> tuple[Array, Array, Array]:
        """Some hundreds of values that keep the tails' detail, the cdf at each, and its plotting position."""
        places = np.arange(len(self.x))
        if len(places) > 500:
            shares = special.expit(np.linspace(-1, 1, 350) * np.log(len(places)))
            even = np.searchsorted(self.cdf, np.linspace(0, self.cdf[-1], 150))
            places = np.unique(np.concatenate([(shares * len(places)).astype(int), even, [len(places) - 1]]))
        cdf, before = self.cdf[places], np.where(places > 0, self.cdf[places - 1], self.start)
        return self.x[places], cdf, (cdf + before) / 2 if self.has_atoms else cdf


def empirical(lower: Array, upper: Array | None, weights: Array | None, *, is_discrete: bool = False) -> Empirical:
    if upper is None and weights is None:
        x = np.sort(lower)
        lasts = np.append(np.flatnonzero(x[1:] != x[:-1]), len(x) - 1)
        return Empirical("data", x[lasts], (lasts + 1) / len(x))
    is_exact = np.ones(len(lower), bool) if upper is None else lower == upper
    if upper is None or (is_exact | (upper == np.inf)).all():
        x, survival = _product_limit(lower - is_discrete * ~is_exact, is_exact, weights)
        return Empirical("data" if upper is None else "Kaplan–Meier", x, 1 - survival)
    if is_exact.any() and (is_exact | (lower == -np.inf)).all():
        x, below = _product_limit(-upper - is_discrete * ~is_exact, is_exact, weights)
        return Empirical("Kaplan–Meier", -x[::-1], np.append(1, below[:-1])[::-1], below[-1])
    return _turnbull(lower - is_discrete * ~is_exact, upper, weights)


def _product_limit(times: Array, is_event: Array, weights: Array | None) -> tuple[Array, Array]:
    """The times of events, and the chance of outlasting each. A row censored at such a time was still at risk."""

    def tallies(rows: Array) -> tuple[Array, Array]:
        if weights is None:
            return np.unique(times[rows], return_counts=True)
        values, places = np.unique(times[rows], return_inverse=True)
        return values, np.bincount(places, weights[rows])

    (x, events), (exits, leavers) = tallies(is_event), tallies(~is_event)
    staying = np.append(np.cumsum(leavers[::-1])[::-1], 0)[np.searchsorted(exits, x)]
    return x, np.cumprod(1 - events / (np.cumsum(events[::-1])[::-1] + staying))


def _turnbull(lower: Array, upper: Array, weights: Array | None) -> Empirical:
    """EM for rows in (lower, upper], on the cells between their ends. Many ends are rounded out to a few hundred."""
    step = len(lower) // 10**5 + 1
    ends = np.concatenate([lower[::step], upper[::step]])
    if len(grid := np.unique(ends[np.isfinite(ends)])) > _MOST_ENDS:
        grid = grid[np.linspace(0, len(grid) - 1, _MOST_ENDS).astype(int)]
    # Cell i ends at grid[i], and the last one at infinity.
    last, size = np.searchsorted(grid, upper), len(grid) + 1
    first = np.minimum(np.searchsorted(grid, lower, "right"), last)
    counts = np.bincount(first * size + last, weights)
    (first, last), counts = np.divmod(np.flatnonzero(counts), size), counts[counts > 0] / counts.sum()
    masses = np.full(size, 1 / size)
    for _ in range(3000):
        cdf = np.append(0, np.cumsum(masses))
        pulls = counts / (cdf[last + 1] - cdf[first])
        growth = np.cumsum(np.bincount(first, pulls, size + 1) - np.bincount(last + 1, pulls, size + 1))[:-1]
        masses *= np.maximum(growth, 0)
        if growth.max() < 1 + 1e-5:
            break
    return Empirical("Turnbull", grid, np.minimum(np.cumsum(masses)[:-1], 1), has_atoms=False)
