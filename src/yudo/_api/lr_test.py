"""`yudo.lr_test`."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from yudo._data.chunks import Sample
from yudo._errors import FitError, choice
from yudo._inference.search import maximise
from yudo._models.likelihood import Likelihood
from yudo._models.model import Seed
from yudo._models.starts import LeastSquares
from yudo._numerics.arrays import Array, quiet
from yudo._results.fit import Fit
from yudo._results.fitted import of_rows
from yudo._results.significance import Test, simulated_pvalues

_METHODS = ("auto", "chi2", "bootstrap")
#: For plain samples, the null law has settled by this many rows.
_SIMULATED_ROWS = 5000


@quiet
def lr_test(small: Fit, large: Fit, *, method: str = "auto", replicates: int = 499, seed: Seed = 0) -> Test:
    """The likelihood-ratio test of a fit against one of a model that contains it, on the same data.

    The statistic is χ² where the small model lies inside the large one. Where it lies on the boundary, or leaves a
    parameter unidentified, the p-value comes from a parametric bootstrap. `method` can force "chi2" or "bootstrap".
    """
    choice(method, "method", _METHODS)
    null, full = small._maximum.likelihood, large._maximum.likelihood
    check_same_observations(observations_of(null), observations_of(full))
    df = large.n_params - small.n_params
    if df <= 0:
        raise ValueError(
            f"The first fit must have fewer parameters, but {small.n_params} is not below {large.n_params}."
        )
    statistic = 2 * (large.loglik - small.loglik)
    if statistic < -1e-5 or not _formulas_nest(null, full) or (is_regular := _is_regular(small, full)) is None:
        raise ValueError(f"{small.model!r} is not a special case of {large.model!r}. Rank them with yudo.compare.")
    statistic = max(statistic, 0.0)
    can_simulate = null.family.built_in and not null.sample.is_censored
    if method == "bootstrap" and not can_simulate:
        raise ValueError("A bootstrap must simulate new data, which censored rows and Custom models do not allow.")
    if method == "chi2" or (method == "auto" and is_regular):
        pvalue, how = special.chdtrc(df, statistic), "chi-square"
    elif can_simulate:
        rng = np.random.default_rng(seed)
        (pvalue,), how = simulated_pvalues(np.array([statistic]), lambda: _simulate(small, full, rng), replicates)
    else:
        lesser = special.chdtrc(df - 1, statistic) if df > 1 else 0.0
        pvalue = (special.chdtrc(df, statistic) + lesser) / 2 if statistic > 1e-6 else 1.0
        how = "an even mixture of chi-squares, the large-sample law for one parameter on the boundary"
    return Test("Likelihood ratio", statistic, float(pvalue), how, df)


def observations_of(likelihood: Likelihood) -> tuple[Any, ...]:
    """What kind of likelihood this is, if that is known, and some sums that tell its rows from others."""
    chunks, family = likelihood.sample.chunks, likelihood.family
    values = [np.nan_to_num(chunk.y + likelihood.origin, posinf=0, neginf=0) for chunk in chunks]
    total = sum(np.sum(chunk.frequencies @ np.abs(y)) for chunk, y in zip(chunks, values, strict=True))
    return family.support.measure if family.built_in else None, likelihood.sample.total, len(chunks), total


def check_same_observations(first: tuple[Any, ...], second: tuple[Any, ...]) -> None:
    if not np.allclose(first[1:], second[1:], rtol=1e-9, atol=0):
        raise ValueError("The two results must be of the same rows. With missing='drop', drop the rows beforehand.")
    if first[0] and second[0] and first[0] != second[0]:
        raise ValueError(f"The two likelihoods are not on one scale: they are {first[0]} and {second[0]}.")


def _formulas_nest(null: Likelihood, full: Likelihood) -> bool:
    """Whether the columns of each small formula are combinations of those of a large one."""
    for name, predictor in null.predictors.items():
        mix = np.random.default_rng(0).normal(size=len(predictor.names))
        designs = [chunk.columns[name] for chunk in null.sample.chunks]
        column = np.concatenate(
            [design.times(mix) + (0 if design.offset is None else design.offset) for design in designs]
        )
        rivals = [name] if name in full.predictors else full.predictors
        misses = [np.abs(LeastSquares(full.sample, rival).trend(column, False) - column).max() for rival in rivals]
        if np.ptp(column) > 0 and min(misses, default=np.inf) > 1e-5 * np.abs(column).max():
            return False
    return True


def _random_coefficients(likelihood: Likelihood) -> set[str]:
    effects = [effect for predictor in likelihood.predictors.values() for effect in predictor.effects]
    return {effect.label(i) for effect in effects for i in range(len(effect.names))}


def _is_regular(small: Fit, full: Likelihood) -> bool | None:
    """Whether the small model lies in the large one's interior; None if it does not lie in it at all.

    The large model is fitted to the small one's distribution itself, so no table of nested pairs is needed.
    """
    null, family = small._maximum.likelihood, full.family
    if len(getattr(family, "components", "1")) > len(getattr(null.family, "components", "1")):
        return False
    if _random_coefficients(full) != _random_coefficients(null):
        return False if _random_coefficients(full) > _random_coefficients(null) else None
    held = {param: null.fixed[param.name] for param in full.free if param.name in null.fixed}
    if not (family.built_in and null.family.built_in) or family.support.ndim or hasattr(family, "labels"):
        return not any(np.any(np.isin(value, (param.link.low, param.link.high))) for param, value in held.items())
    truth = of_rows(small.dist, 0)
    y, weights = truth._family.nodes(truth._slots)
    y, weights = y[weights > 1e-13], 1e4 * weights[weights > 1e-13]
    if not family.support.contains(y).all():
        return None

    def column(name: str) -> Array:
        return full.sample.in_row_order(lambda block: block.columns[name])

    first_row = {name: column(name)[0] for name in full.per_row}
    ideal = Likelihood(family, full.fixed | first_row, Sample.of(y - full.origin, None, weights), origin=full.origin)
    try:
        found = maximise(ideal)
    except FitError:
        return False
    if found.best.value < weights @ truth.logpdf(y) - 1e-2:
        return None
    frees_an_end = sum(bool(param.end) for param in full.free) > sum(bool(param.end) for param in null.free)
    pinned = any(limit.family is not None for limit in found.best.face.path)
    return not (found.edges or pinned or frees_an_end)


def _simulate(small: Fit, full: Likelihood, rng: np.random.Generator) -> Array:
    null = small._maximum.likelihood
    (chunk,) = null.sample.chunks
    if null.sample.has_columns or full.sample.has_columns:
        rows = np.repeat(np.arange(len(chunk)), np.round(chunk.frequencies).astype(int))
    else:
        rows = np.zeros(min(round(null.sample.total), _SIMULATED_ROWS), int)
    y = small._simulated(rows, rng)

    def refit(likelihood: Likelihood) -> float:
        columns = {name: column[rows] for name, column in likelihood.sample.chunks[0].columns.items()}
        return maximise(replace(likelihood, sample=Sample.of(y - likelihood.origin, columns=columns))).best.value

    return np.array([max(2 * (refit(full) - refit(null)), 0.0)])
