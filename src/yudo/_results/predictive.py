"""New observations from draws of a model's parameters."""

from typing import Any

import numpy as np

from yudo._data.rows import Rows, read_covariates
from yudo._models.bayes.native import NativeTarget
from yudo._models.binding import given_values, needed_columns
from yudo._models.labels import decode
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._numerics.arrays import NUMPY, Array, Params
from yudo._results.posterior import Simulator


def simulator(model: Model, likelihood: Likelihood, fitted: Rows, target: NativeTarget | None) -> Simulator:
    family = likelihood.family

    def simulate(draws: Params, points: Array | None, data: Any, rng: np.random.Generator) -> Any:
        """Without `data`, each draw is for one of the fitted rows, picked at random."""
        n = len(next(iter(draws.values())))
        rows = fitted if data is None else read_covariates(data, needed_columns(model))
        weights = None if rows.weights is None else rows.weights / rows.weights.sum()
        picked = rng.choice(len(rows.y), (n, 1), p=weights) if data is None else np.arange(len(rows.y))[None]
        if data is None and likelihood.predictors:
            rows, picked = rows.some(picked[:, 0]), np.arange(n)[:, None]
        values = given_values(model, fitted)[0]
        if likelihood.per_row:
            values |= {name: value[picked] for name, value in given_values(model, rows)[1].items()}
        for param in likelihood.free:
            if not (predictor := likelihood.predictors.get(param.name)):
                value = draws[param.name]
                # Draws that are all the same need no axis of their own.
                values[param.name] = value[0] if n and value.strides[0] == 0 else value[:, None]
                continue
            table = np.stack([draws[f"{param.name}.{term}"] for term in predictor.names])
            linked = predictor.predict_each(rows, table, picked)
            for spread in getattr(target and target.coordinates, "spreads", ()):
                if spread.owner.name == param.name and target and points is not None:
                    members = spread.effect.members(rows)[0]
                    factors = np.array([spread.factor(theta) for theta in target.thetas(points)]) * spread.owner.unit
                    groups = (
                        np.broadcast_to(members.groups[picked], linked.shape)
                        if data is not None
                        else np.zeros((n, 1), int)
                    )
                    effects = rng.normal(size=(n, groups.max() + 1, spread.width)) @ factors.mT
                    linked = linked + np.sum(members.columns[picked] * effects[np.arange(n)[:, None], groups], axis=-1)
            values[param.name] = param.link.forward(NUMPY, linked)
        y = family.sample(rng, (n, picked.shape[1]), **values)
        return decode(
            family, (y.astype(np.int64) if family.support.discrete else y)[:, 0 if data is None else slice(None)]
        )

    return simulate
