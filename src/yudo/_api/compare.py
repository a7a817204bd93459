"""`yudo.compare`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from yudo._api.candidates import KINDS, candidates
from yudo._api.fit import fit_rows
from yudo._data.rows import Rows, read_rows
from yudo._errors import DataError, FitError
from yudo._models.binding import needed_columns
from yudo._models.model import Model
from yudo._models.text import as_model
from yudo._numerics.arrays import Array, quiet
from yudo._results.fit import Fit
from yudo._results.ranking import Ranking, model_name


@quiet
def compare(
    y: Any,
    models: Iterable[Model | str] | str | None = None,
    *,
    data: Any = None,
    weights: Any = None,
    holdout: float | None = None,
    by: str = "aic",
    missing: str = "raise",
    seed: int | None = 0,
) -> Ranking:
    """Fit several models to the same rows, and rank them by AIC.

    Args:
        models: The models or their texts. By default, every family that suits the data; "discrete" or "continuous"
            chooses the kind for whole numbers.
        holdout: A share of the rows to keep out of the fits, picked with `seed`. The ranking is then by the
            log-likelihood of those rows.
        by: "aic", or "bic", which chooses a mixture's number of components more soberly.

    The other arguments are those of `fit`.
    """
    if by not in ("aic", "bic"):
        raise ValueError(f"by must be 'aic' or 'bic', not {by!r}.")
    notes: list[str] = []
    if models is None or (isinstance(models, str) and models in KINDS):
        rows = read_rows(y, data, weights, (), missing)
        chosen, notes = candidates(rows, models)
    else:
        chosen = [as_model(model) for model in ([models] if isinstance(models, str | Model) else models)]
        chosen = [one for model in chosen for one in getattr(model, "_choices", ()) or [model]]
        _check_comparable(chosen)
        rows = read_rows(y, data, weights, [name for model in chosen for name in needed_columns(model)], missing)
    if rows.n_dropped:
        notes.append(f"{rows.n_dropped:,} row{'s' * (rows.n_dropped > 1)} with missing values left out.")
    training, held = (rows, None) if holdout is None else _split(rows, holdout, np.random.default_rng(seed))

    fits, scores, errors = [], [], {}
    for model in chosen:
        try:
            found = fit_rows(model, training, data, seed=seed)
            scores += [_held_out_score(found, held)] if held else []
            fits.append(found)
        except (DataError, FitError) as error:
            errors[model_name(model)] = error
    if not fits:
        name, first = next(iter(errors.items()))
        raise type(first)(f"None of the {len(errors)} models could be fitted. {name}: {first}")
    return Ranking(fits, {name: str(error) for name, error in errors.items()}, notes, by, scores)


def _check_comparable(models: list[Model]) -> None:
    if not models:
        raise ValueError("models is empty. Leave it out to try every family that suits the data.")
    kinds = {model._family.support.measure: model_name(model) for model in models if model._family.built_in}
    if len(kinds) > 1:
        described = ", but ".join(f"{name} gives {measure}" for measure, name in kinds.items())
        raise DataError(f"These likelihoods are not on one scale: {described}. Rank one kind at a time.")


def _split(rows: Rows, share: float, rng: np.random.Generator) -> tuple[Rows, Rows]:
    if not 0 < share < 1:
        raise ValueError(f"holdout must be a share between 0 and 1, such as 0.2, not {share!r}.")
    n = len(rows.y)
    if rows.weights is None:
        weights, held = np.ones(n), (rng.permutation(n) < round(share * n)).astype(float)
    else:
        # A row of weight w is w observations, and each of them is held out on its own.
        weights = rows.weights
        held = rng.binomial(weights.astype(np.int64), share) + weights % 1 * (rng.random(n) < share)
    if held.sum() < 2 or not (weights - held).any():
        raise DataError(f"There are too few rows to hold out {share:.0%} of them.")
    return _with_weights(rows, weights - held), _with_weights(rows, held)


def _with_weights(rows: Rows, weights: Array) -> Rows:
    kept = np.flatnonzero(weights > 0)
    return replace(rows.some(kept), weights=None if rows.weights is None else weights[kept])


def _held_out_score(found: Fit, rows: Rows) -> tuple[float, float]:
    if found._maximum.likelihood.has_effects:
        raise ValueError("holdout= scores single rows, but a model with random effects scores whole groups.")
    scores = found._scores(rows)
    if not np.isfinite(scores).all():
        raise FitError(f"The fit gives the held-out {rows.where(np.argmin(scores))} no probability at all.")
    mean = np.average(scores, weights=rows.weights)
    n = len(scores) if rows.weights is None else rows.weights.sum()
    return float(mean), math.sqrt(np.average((scores - mean) ** 2, weights=rows.weights) / (n - 1))
