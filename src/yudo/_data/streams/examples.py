"""Examples for a deep model from a stream: a fair sample to start from, and shuffled windows to train on."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from yudo._data.columns import Column, Labels, Located
from yudo._data.examples import Form, read_examples
from yudo._data.rows import Rows
from yudo._data.streams.gathering import joined
from yudo._data.streams.passes import Selection, Stream
from yudo._data.streams.source import Part, Source, response_columns
from yudo._data.streams.survey import Plan, survey
from yudo._errors import NEEDS_MEMORY
from yudo._numerics.arrays import Array

_WINDOW_VALUES = 2**24


def _strata(likelihood: str | Mapping[Any, str], rows: Rows) -> list[tuple[list[Column], int]]:
    def is_nominal(name: str) -> bool:
        return (likelihood.get(name) if isinstance(likelihood, Mapping) else likelihood) == "categorical"

    return [([own], 1) for name, own in rows.columns.items() if isinstance(own, Labels) or is_nominal(name)]


def _examples(rows: Rows, like: Form | None) -> tuple[Rows, Form]:
    examples, form = read_examples(Located(rows.columns, rows.where), None, None, like=like)
    return replace(rows, y=examples.y, columns={}, origin=examples.origin, scanned=None), form


def surveyed_examples(
    source: Source, y: Any, weights: str | None, missing: str, likelihood: Any
) -> tuple[Rows, Rows, Form]:
    """A fair sample, rows that show every extreme and label, and the form of both."""
    if source.is_remote or not isinstance(y, str | list):
        raise ValueError(
            f"A deep model trains in this process, on columns of Parquet files or of a lazy frame. "
            f"Any other source {NEEDS_MEMORY}"
        )
    stream = Stream(source, Selection(None, weights, tuple(response_columns(y)), missing))
    found = survey(stream, Plan(functools.partial(_strata, likelihood), lambda _: {}, wants_tally=False))
    fair, everything = found.findings.fair, joined([found.findings.witnesses, found.findings.fair])
    shown, form = _examples(found.located(everything), None)
    schema = source.schema  # type: ignore[attr-defined]
    form = replace(form, library="polars", dtypes=tuple(type(schema[name]).__name__ for name in form.names))
    fair = _examples(found.located(fair), form)[0]
    return replace(fair, weights=fair.weights if weights else None, survey=found), shown, form


class Windows:
    """An endless shuffle of the training rows. Each epoch deals every row to one window, and a window takes a pass.

    So even sorted files give fair batches. `held` has the weights that validation has taken from the `fair` rows.
    """

    def __init__(self, fair: Rows, held: Array, form: Form, seed: int) -> None:
        assert fair.survey is not None
        self._stream, self._form, self._seed = fair.survey.stream, form, seed
        self._codes, self._held = np.asarray(fair.positions)[held > 0], held[held > 0]
        total, size = fair.survey.total - held.sum(), fair.survey.findings.size
        self.epoch = int(total if fair.weights is None else max(size, min(total, 1e7)))
        self._copies, self._count = self.epoch / total, math.ceil(self.epoch * len(form.names) / _WINDOW_VALUES)
        self._windows: dict[int, Array] = {}

    def rows(self, start: int, stop: int) -> Array:
        numbers, places = np.divmod(np.arange(start, stop), self.epoch // self._count)
        self._windows = {n: self._windows[n] for n in self._windows if numbers[0] <= n <= numbers[-1]}
        self._windows |= {n: self._window(n) for n in range(numbers[0], numbers[-1] + 1) if n not in self._windows}
        return np.concatenate([self._windows[n][places[numbers == n]] for n in sorted(self._windows)])

    def _window(self, number: int) -> Array:
        epoch, own = divmod(number, self._count)

        def dealt(rows: Rows, part: Part) -> list[Array]:
            rng, n = np.random.default_rng([self._seed, 3, epoch, part.code]), len(rows.y)
            weights = np.ones(n) if rows.weights is None else rows.weights.copy()
            codes = part.code + (np.arange(n) if rows.positions is None else rows.positions)
            places = np.minimum(np.searchsorted(codes, self._codes), n - 1)
            is_here = codes[places] == self._codes
            weights[places[is_here]] -= self._held[is_here]
            copies = np.repeat(np.arange(n), (np.maximum(weights, 0) * self._copies + rng.random(n)).astype(int))
            picked = copies[rng.integers(self._count, size=len(copies)) == own]
            return [np.asarray(_examples(rows.some(picked), self._form)[0].y)] if len(picked) else []

        matrix = np.concatenate(self._stream.run(dealt, lambda parts: [own for part in parts for own in part]))
        order = np.random.default_rng([self._seed, 4, number]).permutation(len(matrix))
        return np.asarray(matrix[np.resize(order, self.epoch // self._count)])
