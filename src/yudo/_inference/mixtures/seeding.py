"""Starts for EM, as each component's share of each row: fresh ones, and rearrangements of a good one."""

import numpy as np

from yudo._numerics.arrays import Array


class Seeder:
    def __init__(self, features: Array, weights: Array, k: int, rng: np.random.Generator) -> None:
        self._weights, self.k, self._rng = weights / weights.sum(), k, rng
        centred = features - self._weights @ features
        size = np.abs(centred).max(axis=0)
        centred = centred[:, size > 0] / size[size > 0]
        spread = np.sqrt(self._weights @ centred**2)
        scaled = centred / spread
        variances, axes = np.linalg.eigh((scaled.T * self._weights) @ scaled)
        # Clusters that lie side by side along one long axis show only once that axis is shrunk.
        sphered = scaled @ (axes / np.sqrt(np.maximum(variances, 1e-9)))
        raw = centred * (size[size > 0] / size.max())
        self._views = [scaled, sphered, raw] if scaled.shape[1] > 1 else [scaled]

    def fresh(self, count: int) -> Array:
        return np.array([self._fresh(i) for i in range(count)])

    def _fresh(self, i: int) -> Array:
        view, rng, k = self._views[i % len(self._views)], self._rng, self.k
        if i % 8 == 7:
            return rng.dirichlet(np.full(k, 0.5), len(view)).T
        if i % 8 == 5:
            # Rings around the middle, for components that differ only in spread.
            distances = np.sum(view**2, axis=1)
            return self._soft(
                np.searchsorted(np.quantile(distances, np.sort(rng.uniform(0.1, 0.95, k - 1))), distances)
            )
        centres, nearest = [], np.ones(len(view))
        for j in range(k):
            # Of a few rows drawn far from the centres so far, keep the one that covers most (greedy k-means++).
            chances = self._weights * (nearest + 1e-12 if i % 4 != 3 else 1)
            picks = view[rng.choice(len(view), 3 if j and i % 2 == 0 else 1, p=chances / chances.sum())]
            distances = np.minimum(_distances(view, picks), nearest if j else np.inf)
            best = np.argmin(distances @ self._weights)
            centres.append(picks[best])
            nearest = distances[best]
        labels = _distances(view, np.array(centres)).argmin(axis=0)
        for _ in range(6 if i % 2 == 0 else 0):
            members = (labels == np.arange(k)[:, None]) * self._weights
            labels = _distances(view, members @ view / (members.sum(axis=1, keepdims=True) + 1e-300)).argmin(axis=0)
        return self._soft(labels)

    def _soft(self, labels: Array) -> Array:
        """A little of every row in every component, so that none starts out collapsed."""
        return np.asarray((labels == np.arange(self.k)[:, None]) * (1 - 1e-3) + 1e-3 / self.k)

    def rearranged(self, shares: Array, logs: Array, count: int) -> Array:
        """Starts that merge two components, and use the one set free to split another or to serve ill-fitted rows."""
        weighted = shares * self._weights
        overlap = weighted @ shares.T
        overlap = overlap / np.sqrt(np.outer(np.diag(overlap), np.diag(overlap)) + 1e-300)
        np.fill_diagonal(overlap, -1)
        order = np.argsort(np.minimum(1 - overlap.max(axis=1), self.k * weighted.sum(axis=1)))
        strays = np.argsort(logs)[: max(len(logs) // 50, 3)]
        starts = []
        for i in range(count):
            freed = order[min(self._rng.geometric(0.5) - 1, self.k - 1) if i > 1 else 0]
            start = shares.copy()
            start[overlap[freed].argmax()] += start[freed]
            start[freed] = 0
            view = self._views[i % len(self._views)]
            if i % 3 == 2:
                distances = _distances(view, view[self._rng.choice(strays, 1)])[0]
                reach = max(int(len(view) * self._rng.choice([0.005, 0.02, 0.06])), view.shape[1] + 3)
                moved = start * (distances <= np.sort(distances)[min(reach, len(view) - 1)])
            else:
                sizes = start @ self._weights
                split = self._rng.choice(self.k, p=sizes / sizes.sum())
                members = start[split] * self._weights / sizes[split]
                centred = view - members @ view
                direction = self._rng.normal(size=view.shape[1])
                for _ in range(4):
                    direction = (centred @ direction * members) @ centred
                    direction /= np.abs(direction).max() + 1e-300
                moved = start * (np.arange(self.k) == split)[:, None] * (centred @ direction > 0)
            start -= moved
            start[freed] = moved.sum(axis=0)
            starts.append(start * (1 - 1e-5) + 1e-5 / self.k)
        return np.array(starts)


def _distances(rows: Array, centres: Array) -> Array:
    squares = np.einsum("ij,ij->i", rows, rows) - 2 * centres @ rows.T + np.sum(centres**2, axis=1)[:, None]
    return np.asarray(np.maximum(squares, 0))
