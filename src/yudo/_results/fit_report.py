"""What a printed fit shows."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from yudo._data.chunks import Kind
from yudo._inference.search import Maximum
from yudo._numerics.arrays import Numbers, quiet
from yudo._results.report import Report, count, figure

if TYPE_CHECKING:
    from yudo._results.fit import Fit

_MOST_LINES = 40
#: Rows × estimates × coordinates up to which profiling every estimate takes a second or so.
_PROFILE_BUDGET = 3e5
_MOST_SHOWN_ERRORS = 1500
_Z_95 = 1.959963984540054


def fit_report(fit: "Fit", maximum: Maximum) -> Report:
    entries = list(itertools.islice(_entries(fit, maximum), _MOST_LINES))
    is_affordable = "stderr" in vars(fit) or fit._information.exact or fit.n_params <= _MOST_SHOWN_ERRORS
    errors = fit.stderr if is_affordable else dict.fromkeys(fit.params)
    keys = list(dict.fromkeys(key for key, _, _ in entries))
    intervals, is_profiled = shown_intervals(fit, keys) if is_affordable else ({}, False)
    rows = []
    for key, place, label in entries:
        error = None if errors[key] is None else float(np.asarray(errors[key])[place])
        ends = [float(np.asarray(end)[place]) for end in intervals.get(key, ())]
        resolution = error or (ends[1] - ends[0] if ends else None)
        span = " to ".join(figure(end, resolution) for end in ends) or "–"
        rows.append([label, figure(float(np.asarray(fit.params[key])[place]), resolution), figure(error), span])
    kind = fit.loglik_kind + f", ± {fit.loglik_se:.1g}" * bool(fit.loglik_se)
    notes = [
        f"log-likelihood {fit.loglik:,.3f} ({kind}), AIC {fit.aic:,.2f}, BIC {fit.bic:,.2f}, "
        f"{fit.n_params:,} parameter{'s' * (fit.n_params != 1)}",
        _status(fit, maximum),
    ]
    if len(entries) == _MOST_LINES < (size := sum(np.size(value) for value in fit.params.values())):
        notes.append(f"{size - _MOST_LINES:,} more estimates are in .params.")
    if not is_affordable:
        notes.append("With so many estimates, their errors are computed only once .stderr is asked for.")
    if intervals:
        wald = "Intervals are estimate ± 1.96 standard errors; confint() profiles the likelihood."
        notes.append("Intervals are by profile likelihood." if is_profiled else wald)
    if is_affordable and any(error is None for key, error in errors.items() if key not in maximum.edges):
        notes.append("An estimate at the least or greatest value, or one that the data leave open, has no std. error.")
    if fit.loglik_kind == "laplace":
        notes.append("The log-likelihood is Laplace's approximation; check() measures its error.")
    if fit.n_dropped:
        notes.append(f"{fit.n_dropped:,} row{'s' * (fit.n_dropped > 1)} with missing values left out.")
    title = f"{fit.model._text('{:g}'.format).removesuffix('()')} fitted to {observations(maximum)}"
    return Report(title, ["", "estimate", "std. error", "95% interval"], rows, notes)


@quiet
def shown_intervals(fit: "Fit", keys: list[str]) -> tuple[dict[str, tuple[Numbers, Numbers]], bool]:
    """95% intervals, and whether they are profiled: where that would keep a person waiting, they are Wald's."""
    maximum, exact = fit._maximum, fit._information.exact
    if maximum.best.is_redundant:
        return {}, False
    likelihood = maximum.stand_in or maximum.likelihood.reduced
    work = likelihood.sample.size * sum(np.size(fit.params[key]) for key in keys) * fit.n_params
    work *= 20 if likelihood.has_effects else 1
    work *= 1 if likelihood.family.has_own_starts else 5
    is_quick = (
        work <= _PROFILE_BUDGET and fit.n_params <= 30 and fit.loglik_kind != "importance" and likelihood.sample.is_held
    )
    if (exact and exact.intervals) or is_quick:
        return fit.confint(names=keys), True
    errors = {key: fit.stderr[key] for key in keys if fit.stderr[key] is not None}
    return {key: (fit.params[key] - _Z_95 * se, fit.params[key] + _Z_95 * se) for key, se in errors.items()}, False


def observations(maximum: Maximum) -> str:
    sample = maximum.likelihood.sample
    censored = [f"{count(total)} {kind.value}" for kind, total in sample.totals.items() if kind is not Kind.EXACT]
    plural = "s" * (sample.total != 1)
    return f"{count(sample.total)} observation{plural}" + f" ({', '.join(censored)})" * bool(censored)


def _entries(fit: "Fit", maximum: Maximum) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each number to show: its key, its place within an array, and its label."""
    family = maximum.likelihood.family
    labels: Any = getattr(family, "labels", None) if family.has_own_starts else None
    for key, value in fit.params.items():
        if np.ndim(value) == 0:
            yield key, (), f"{key} (of {labels[1]})" if labels and key == "p" else key
            continue
        for place in np.ndindex(value.shape):
            if key.endswith("cov") and place[0] > place[1]:
                continue
            # Coefficients compare each label with the first.
            index = labels[place[0] + ("." in key)] if labels else ", ".join(map(str, place))
            yield key, place, f"{key}[{index}]"


def _status(fit: "Fit", maximum: Maximum) -> str:
    best = maximum.best
    if best.is_redundant:
        return "Boundary: a component is empty or repeats another, so fewer components give the same likelihood."
    if maximum.edges:
        where = ", ".join(
            f"{key} = {value:g}" if np.ndim(value) == 0 else f"part of {key}"
            for key, value in fit.params.items()
            if key in maximum.edges
        )
        is_other = best.face.family.name != maximum.likelihood.family.name
        law = f", where the model is {fit.dist._text('{:.4g}'.format)}" if is_other and not best.face.predictors else ""
        return f"Boundary: the likelihood is highest at the edge {where}{law}."
    if best.climb is None or best.objective is None:
        return "Converged: the maximum has a closed form." if fit.n_params else "Every parameter is fixed."
    if best.method == "elbo":
        return (
            f"Converged. The ELBO is {best.elbo:,.3f}, which is {best.value - best.elbo:.3g} below the log-likelihood."
        )
    if best.method == "em":
        return (
            f"Converged after {len(fit.history) - 1} EM and Newton steps, at the best regular maximum of many starts."
        )
    steps = f"{len(fit.history) - 1} {'Newton' if best.method == 'newton' else 'gradient'} steps"
    if best.face.is_kinked:
        return f"Converged after {steps}, at a kink of the likelihood."
    distance = math.sqrt(best.climb.expansion.step(1.0, best.objective.metric)[1])
    return f"Converged after {steps}, within {max(distance, 1e-8):.0e} standard errors of a verified maximum."
