"""`yudo.compare`."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from yudo._api.candidates import KINDS, candidates
from yudo._api.deep import fit_deep
from yudo._api.fit import fit_rows
from yudo._data.examples import as_plain_rows, read_examples
from yudo._data.rows import Rows, held_out_weights
from yudo._data.streams.source import as_source
from yudo._deep.layout import Layout, support_of
from yudo._errors import NEEDS_MEMORY, DataError, FitError
from yudo._models.binding import needed_columns
from yudo._models.deep import Deep
from yudo._models.model import Model
from yudo._models.surveying import rows_for
from yudo._models.text import as_model
from yudo._numerics.arrays import Array, quiet
from yudo._progress import tracked
from yudo._results.fit import Fit
from yudo._results.mixed_fit import MixedFit
from yudo._results.ranking import HeldOut, Ranking, model_name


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
    if holdout is not None and as_source(y, data, weights):
        raise ValueError(f"holdout= {NEEDS_MEMORY}")
    notes: list[str] = []
    if models is None or (isinstance(models, str) and models in KINDS):
        rows = rows_for([], y, data, weights, missing)
        chosen, notes = candidates(rows, models)
        entrants = [_Entrant(model, rows) for model in chosen]
    else:
        chosen = [as_model(model) for model in ([models] if isinstance(models, str | Model) else models)]
        chosen = [one for model in chosen for one in getattr(model, "_choices", ()) or [model]]
        if not chosen:
            raise ValueError("models is empty. Leave it out to try every family that suits the data.")
        if holdout is None and any(isinstance(model, Deep) for model in chosen):
            raise ValueError("A deep model has no AIC or BIC. Rank it on held-out rows, with holdout=0.2.")
        entrants = _entrants(chosen, y, data, weights, missing)
        _check_comparable(entrants)
        rows = entrants[0].rows
    if rows.n_dropped:
        notes.append(f"{rows.n_dropped:,} row{'s' * (rows.n_dropped > 1)} with missing values left out.")
    shares = None if holdout is None else _shares(rows, holdout, np.random.default_rng(seed))
    # Models of the same rows share their parts, and so any summaries of them.
    wholes = {id(e.rows): e.rows for e in entrants}
    parts = {key: [_with_weights(own, w) for w in shares] if shares else [own] for key, own in wholes.items()}

    def fitted(model: Model, own: Rows, layout: Layout | None) -> tuple[Fit, list[Array]]:
        training, *held = parts[id(own)]
        if layout and isinstance(model, Deep):
            found = fit_deep(model, training, layout, {}, seed)
        else:
            found = fit_rows(model, training, data, seed=seed)
        return found, [_held_out_scores(found, part) for part in held]

    jobs: list[Callable[[], Any]] = [functools.partial(fitted, *entrant) for entrant in entrants]
    if rows.survey:
        jobs = [outcome.result for outcome in rows.survey.stream.together(jobs)]
    fits, scores, errors = [], [], {}
    for entrant, job in zip(entrants, tracked(jobs, "Fitting"), strict=True):
        try:
            found, held = job()
            fits.append(found)
            scores += held
        except (DataError, FitError) as error:
            errors[model_name(entrant.model)] = error
    if not fits:
        name, first = next(iter(errors.items()))
        raise type(first)(f"None of the {len(errors)} models could be fitted. {name}: {first}")
    failures = {name: str(error) for name, error in errors.items()}
    return Ranking(fits, failures, notes, by, HeldOut(np.array(scores), shares[1][shares[1] > 0]) if shares else None)


class _Entrant(NamedTuple):
    model: Model
    rows: Rows
    #: For a deep model. It comes from all the rows, so that none of those held out can fall outside it.
    layout: Layout | None = None


def _entrants(models: list[Model], y: Any, data: Any, weights: Any, missing: str) -> list[_Entrant]:
    if not any(isinstance(model, Deep) for model in models):
        rows = rows_for(models, y, data, weights, missing)
        return [_Entrant(model, rows) for model in models]
    columns = [name for model in models for name in needed_columns(model)]
    examples, form = read_examples(y, data, weights, missing, columns)
    rows = as_plain_rows(examples, form)
    return [
        _Entrant(m, examples, support_of(examples, form, m.likelihood, greys=False))
        if isinstance(m, Deep)
        else _Entrant(m, rows)
        for m in models
    ]


def _check_comparable(entrants: list[_Entrant]) -> None:
    kinds = {
        layout.measure if layout else model._family.support.measure: model_name(model)
        for model, _, layout in entrants
        if layout or model._family.built_in
    }
    if len(kinds) > 1:
        described = ", but ".join(f"{name} gives {measure}" for measure, name in kinds.items())
        advice = " A deep model gives densities with likelihood='gaussian'." * any(e.layout for e in entrants)
        raise DataError(f"These likelihoods are not on one scale: {described}. Rank one kind at a time.{advice}")


def _shares(rows: Rows, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row's weight in training, and held out."""
    if not 0 < share < 1:
        raise ValueError(f"holdout must be a share between 0 and 1, such as 0.2, not {share!r}.")
    n = len(rows.y)
    weights, held = np.ones(n) if rows.weights is None else rows.weights, held_out_weights(n, rows.weights, share, rng)
    if held.sum() < 2 or not (weights - held).any():
        raise DataError(f"There are too few rows to hold out {share:.0%} of them.")
    return weights - held, held


def _with_weights(rows: Rows, weights: Array) -> Rows:
    kept = np.flatnonzero(weights > 0)
    return replace(rows.some(kept), weights=None if rows.weights is None else weights[kept])


def _held_out_scores(found: Fit, rows: Rows) -> Array:
    if isinstance(found, MixedFit):
        raise ValueError("holdout= scores single rows, but a model with random effects scores whole groups.")
    scores = found._scores(rows)
    if not np.isfinite(scores).all():
        raise FitError(f"The fit gives the held-out {rows.where(np.argmin(scores))} no probability at all.")
    return scores
