"""New observations from draws of a model's parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._data.columns import as_numbers
from yudo._data.rows import Rows, read_covariates
from yudo._models.bayes.numpyro_target import NumPyroTarget
from yudo._models.binding import given_values, needed_columns
from yudo._models.labels import decode, encode
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._numerics.arrays import NUMPY, Array, Params
from yudo._numerics.special import log_sum_exp
from yudo._numerics.threads import spans


@dataclass(frozen=True)
class NumPyroSimulator:
    target: NumPyroTarget | None

    def __call__(self, draws: Params, points: Array | None, data: Any, rng: np.random.Generator) -> Any:
        if self.target is None:
            raise ValueError("A saved file holds no code. Pass the model: yudo.load(path, from_numpyro(…)).")
        return self.target.predictive(np.asarray(points), rng)


@dataclass(frozen=True)
class Simulator:
    model: Model
    likelihood: Likelihood
    fitted: Rows | None

    def _rows(self, data: Any) -> Rows:
        if data is not None:
            return read_covariates(data, needed_columns(self.model))
        if not self.likelihood.sample.has_columns:
            return read_covariates({"": [0]}, ())
        if self.fitted is None or not self.likelihood.sample.is_held:
            raise ValueError("This model's distribution differs from row to row, so predictive needs data= with rows.")
        return self.fitted

    def __call__(self, draws: Params, points: Array | None, data: Any, rng: np.random.Generator) -> Any:
        """Without `data`, each draw is for one of the fitted rows, picked at random."""
        likelihood, rows, n = self.likelihood, self._rows(data), len(next(iter(draws.values())))
        family, weights = likelihood.family, None if rows.weights is None else rows.weights / rows.weights.sum()
        picked = rng.choice(len(rows.y), (n, 1), p=weights) if data is None else np.arange(len(rows.y))[None]
        if data is None and likelihood.predictors:
            rows, picked = rows.some(picked[:, 0]), np.arange(n)[:, None]
        values = self._values(draws, rows, picked, rng)
        y = family.sample(rng, (n, picked.shape[1]), **values)
        y = y.astype(np.int64) if family.support.discrete else y
        return decode(family, y[:, 0] if data is None else y)

    def scores(self, draws: Params, rows: Rows, rng: np.random.Generator) -> Array:
        """The log of each row's likelihood, averaged over the draws."""
        family, n = self.likelihood.family, len(next(iter(draws.values())))
        lower = encode(family, rows.y) if rows.upper is None else as_numbers(rows.y, rows.name)
        parts = []
        for span in spans(len(lower), max(1, 2**20 // (n * lower[0].size))):
            some = rows.some(np.arange(span.start, span.stop))
            law = Model._of(family, self._values(draws, some, np.arange(len(some.y))[None], rng))
            if some.upper is not None:
                logs = law._log_between(lower[span], some.upper)
            elif family.built_in:
                logs = family.log_density(lower[span], law._slots)
            else:
                logs = family.logpdf(NUMPY, lower[span], **law._slots)
            parts.append(log_sum_exp(np.broadcast_to(logs, (n, len(some.y)))) - np.log(n))
        return np.concatenate(parts)

    def _values(self, draws: Params, rows: Rows, picked: Array, rng: np.random.Generator) -> Params:
        """The parameters for each draw, at the rows `picked` for it or for all."""
        n = len(next(iter(draws.values())))
        values, per_row = given_values(self.model, rows)
        values |= {name: value[picked] for name, value in per_row.items()}
        for param in self.likelihood.free:
            if not (predictor := self.likelihood.predictors.get(param.name)):
                value = draws[param.name]
                # Draws that are all the same need no axis of their own.
                values[param.name] = value[0] if n and value.strides[0] == 0 else value[:, None]
                continue
            table = np.stack([draws[f"{param.name}.{term}"] for term in predictor.names])
            linked = predictor.predict_each(rows, table, picked)
            for effect in predictor.effects:
                members = effect.members(rows)[0]
                groups = (
                    np.zeros((n, 1), int) if len(picked) > 1 else np.broadcast_to(members.groups[picked], linked.shape)
                )
                factors = effect.factors([draws[key] for key in effect.keys(param.name)])
                effects = rng.normal(size=(n, groups.max() + 1, len(effect.names))) @ factors.mT
                linked = linked + np.sum(members.columns[picked] * effects[np.arange(n)[:, None], groups], axis=-1)
            values[param.name] = param.link.forward(NUMPY, linked)
        return values
