"""Minibatches and validation rows. A batch depends only on the seed and its number, so a run can resume anywhere."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from yudo._data.rows import held_out_weights
from yudo._data.streams.examples import Windows
from yudo._deep.learner import Learner
from yudo._errors import DataError
from yudo._numerics.arrays import Array

FEWEST_ROWS = 20
_MOST_VALIDATION = 2048


class Split:
    """The places and weights of the training rows and the validation rows."""

    def __init__(self, count: int, weights: Array | None, rng: np.random.Generator) -> None:
        total = count if weights is None else max(float(weights.sum()), count)
        if total < FEWEST_ROWS:
            raise DataError(f"A deep model needs at least {FEWEST_ROWS} rows, and thousands to do well; y has {count}.")
        held = held_out_weights(count, weights, min(0.2 if total < 1000 else 0.1, _MOST_VALIDATION / total), rng)
        rest = (1 if weights is None else weights) - held
        if not held.any() or not rest.any():
            raise DataError("There are too few rows to keep some for validation.")
        self.training, self.validation = np.flatnonzero(rest > 0), np.flatnonzero(held > 0)
        self.held, self.validation_weights = held, held[self.validation]
        self._weights = None if weights is None else rest[self.training]
        self.epoch = len(self.training) if weights is None else int(max(len(self.training), min(rest.sum(), 1e7)))

    def shuffled(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` training rows in a random order, each as often as its weight says."""
        if self._weights is None:
            return np.asarray(rng.choice(self.training, min(count, self.epoch), replace=False))
        return _systematic(self.training, self._weights, min(count, self.epoch), rng)


def _systematic(places: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    edges = np.cumsum(weights)
    return rng.permutation(places[np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1])])


class Epochs:
    """An endless shuffle of training rows that can be reached in any order, as in memory or a mapped file."""

    def __init__(self, matrix: Array, split: Split, seed: int) -> None:
        self._matrix, self._split, self._seed, self.epoch = matrix, split, seed, split.epoch
        self._orders: dict[int, Array] = {}

    def rows(self, start: int, stop: int) -> Array:
        epochs, places = np.divmod(np.arange(start, stop), self.epoch)
        self._orders = {
            epoch: self._orders[epoch] if epoch in self._orders else self._order(epoch)
            for epoch in range(epochs[0], epochs[-1] + 1)
        }
        picked = np.concatenate([order[places[epochs == epoch]] for epoch, order in self._orders.items()])
        return np.asarray(self._matrix[picked])

    def _order(self, epoch: int) -> Array:
        return self._split.shuffled(self.epoch, np.random.default_rng([self._seed, 2, epoch]))


class Feed:
    def __init__(self, learner: Learner, shuffle: Epochs | Windows, matrix: Array, split: Split, seed: int) -> None:
        self._learner, self._shuffle, self._seed = learner, shuffle, seed
        # Small tables get small batches, or each step would overfit them a little more.
        self.rows = min(learner.recipe.rows, max(16, 2 ** int(math.log2(shuffle.epoch / 2))))
        self.steps_an_epoch = shuffle.epoch / self.rows
        rng = np.random.default_rng([seed, 0])
        batches = -(-min(learner.recipe.check_rows, 64 * len(split.validation)) // self.rows)
        picked = _systematic(split.validation, split.validation_weights, batches * self.rows, rng)
        self._checks = [self._noisy(matrix[places], rng) for places in np.split(picked, batches)]
        #: In training steps.
        self.check_cost = batches / 3

    def _noisy(self, rows: Array, rng: np.random.Generator) -> tuple[Any, float]:
        batch, constant = self._learner.batch(self._learner.observed(self._learner.layout.coded(rows), rng), rng)
        return batch, float(np.mean(constant))

    def batch(self, step: int) -> tuple[Any, float]:
        """The batch, and what the mean of its bound needs added."""
        rows = self._shuffle.rows(step * self.rows, (step + 1) * self.rows)
        return self._noisy(rows, np.random.default_rng([self._seed, 1, step]))

    def validation(self, bound: Callable[[Any], Any]) -> float:
        """The mean bound. The noise is the same each time, so that differences between checks are real."""
        values = [(bound(batch), constant) for batch, constant in self._checks]
        return float(np.mean([np.asarray(value, float).mean() + constant for value, constant in values]))
