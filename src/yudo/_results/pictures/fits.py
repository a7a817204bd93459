"""The plots of a fit."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from yudo._data.columns import Labels
from yudo._data.rows import Rows
from yudo._errors import FitError, choice, suggestion
from yudo._models.labels import encode
from yudo._plots.drawing import draw
from yudo._plots.panels import Mark, Panel
from yudo._results.fit import Fit
from yudo._results.latent_fit import LatentFit
from yudo._results.mixture_fit import MixtureFit
from yudo._results.pictures import tables
from yudo._results.pictures.curves import Curves
from yudo._results.pictures.residuals import residual_panels
from yudo._results.ranking import model_name
from yudo._results.report import count

KINDS = ("auto", "density", "cdf", "qq", "probability", "return_levels", "residuals", "profile", "history")
_OPTIONS = {"profile": {"level", "names"}, "probability": {"level"}, "return_levels": {"level", "per_year"}}
_MOST_RESIDUALS = 3000


def plot_fit(fit: Fit, kind: str, **options: Any) -> Figure:
    choice(kind, "kind of plot", KINDS)
    if unused := options.keys() - _OPTIONS.get(kind, set()):
        raise ValueError(f"A plot of the kind {kind!r} takes no {unused.pop()}=.")
    level, names, per_year = options.get("level", 0.95), options.get("names"), options.get("per_year", 1.0)
    match kind:
        case "auto":
            panels = _usual(fit)
        case "history":
            panels = [_history(fit)]
        case "profile":
            panels = _profiles(fit, [names] if isinstance(names, str) else names, level)
        case "residuals":
            panels = _residuals(fit)
        case _:
            panels = [_curve(fit, kind, level, per_year)]
    return draw(f"{model_name(fit.model)}, {count(fit.n_obs)} observations", panels)


def response_name(fit: Fit) -> str:
    return ", ".join(fit._origin.get("columns", ())) or "y"


def is_one_curve(fit: Fit) -> bool:
    """Whether all rows share one distribution of one variable."""
    if not fit._has_aic:
        return False
    likelihood = fit._maximum.likelihood
    is_vector = likelihood.family.support.ndim or (fit._row_shape and not likelihood.family.is_nominal)
    return not (likelihood.sample.has_columns or is_vector)


def curves_of(fits: list[Fit]) -> Curves:
    laws = {model_name(fit.model) if len(fits) > 1 else "fit": fit.dist for fit in fits}
    return Curves(laws, fits[0]._kept, response_name(fits[0]))


def _usual(fit: Fit) -> list[Panel]:
    family = fit._maximum.likelihood.family
    climbing = [_history(fit)] if isinstance(fit, LatentFit | MixtureFit) and len(fit.history) > 1 else []
    if not family.built_in:
        _rows(fit)
        density = [curves_of([fit]).density()] if is_one_curve(fit) and family.separable else []
        scalars = [key for key, value in fit.params.items() if np.ndim(value) == 0][: 3 - len(density)]
        return density + (climbing or (_profiles(fit, scalars, 0.95) if scalars else [_history(fit)]))
    if is_one_curve(fit):
        curves = curves_of([fit])
        if curves.has_labels:
            return [curves.density()]
        return [curves.density(), curves.cdf(), *([curves.qq()] if fit._kept else []), *climbing]
    return _table(fit, 4 if climbing else 5) + climbing if family.support.ndim else _residuals(fit)


def _curve(fit: Fit, kind: str, level: float, per_year: float) -> Panel:
    if not is_one_curve(fit):
        raise ValueError(f"A {kind} plot is for one distribution of one variable. Use plot() as it is.")
    curves = curves_of([fit])
    if kind != "density" and (curves.has_labels or not fit.model._family.built_in):
        raise ValueError(f"A {kind} plot needs a distribution function, which this model lacks. Use 'density'.")
    if kind in ("density", "cdf", "qq"):
        return getattr(curves, kind)()  # type: ignore[no-any-return]
    if fit.model._family.support.discrete or not per_year > 0:
        raise ValueError(f"A {kind} plot needs a continuous distribution, and a positive per_year.")

    def bands(chances: np.ndarray) -> Any:
        return np.transpose([fit.interval(lambda d, q=q: d.quantile(q), level) for q in chances])  # type: ignore[misc]

    return curves.probability(bands, level) if kind == "probability" else curves.return_levels(bands, level, per_year)


def _rows(fit: Fit) -> Rows:
    return fit._kept or fit._rows


def some_rows(rows: Rows, most: int) -> Rows:
    return replace(rows.some(np.sort(tables.fair_rows(len(rows.y), rows.weights, most))), weights=None)


def _residuals(fit: Fit) -> list[Panel]:
    if fit.model._family.support.ndim or not fit.model._family.built_in:
        raise ValueError("Quantile residuals need a distribution function of one variable, which this model lacks.")
    rows = some_rows(_rows(fit), _MOST_RESIDUALS)
    return residual_panels(fit._for(rows), rows)


def _table(fit: Fit, most: int) -> list[Panel]:
    has_columns = fit._maximum.likelihood.sample.has_columns
    rows = some_rows(_rows(fit), tables.MOST_ROWS) if fit._kept or has_columns else None
    law = fit._for(rows) if rows and has_columns else fit.dist
    draws = np.asarray(
        law._family.sample(
            np.random.default_rng(0), (len(rows.y) if rows and has_columns else tables.MOST_ROWS,), **law._slots
        ),
        float,
    )
    data = None if rows is None else np.random.default_rng(0).permutation(encode(law._family, rows.y))
    names = fit._origin.get("columns") or [f"column {j}" for j in range(draws.shape[1])]
    labels = getattr(law._family, "labels", None)
    panels = tables.margins(data, draws, names, dict.fromkeys(range(most), labels) if labels else {}, most)
    if labels or (rows and isinstance(rows.y, Labels)) or np.ptp(draws) == 1:
        return panels
    if rows and isinstance(fit, MixtureFit) and not has_columns and data is not None:
        return [tables.clusters(data, fit.responsibilities(data).argmax(axis=1), names), *panels]
    return [tables.scatter(data, draws, names, [0, 1]), *panels]


def _history(fit: Fit) -> Panel:
    name = "ELBO" if isinstance(fit, MixtureFit) else "bound" if isinstance(fit, LatentFit) else "log-likelihood"
    steps = np.arange(len(fit.history))
    marks = [Mark("line", steps, fit.history, name, 0), Mark("dots", steps, fit.history, colour=0)]
    marks.append(Mark("rule", None, fit.loglik, "final log-likelihood", 1))
    if isinstance(fit, LatentFit):
        marks.append(Mark("rule", None, fit.elbo, "final ELBO", 2))
    return Panel(f"The {name} at each step", "step", "nats", marks)


def _profiles(fit: Fit, names: Iterable[str] | None, level: float) -> list[Panel]:
    scalars = [key for key, value in fit.params.items() if np.ndim(value) == 0]
    keys = scalars[:6] if names is None else list(names)
    for key in keys:
        if key not in scalars:
            raise ValueError(f"{key!r} is not among the estimates that are one number. {suggestion(key, scalars)}")
    if not keys:
        raise ValueError("There is no estimate to profile that is a single number.")
    return [_profile(fit, key, level) for key in keys]


def _profile(fit: Fit, key: str, level: float) -> Panel:
    """The ends of intervals at several levels are points on the profile, whose signed root is nearly a line."""
    from scipy.interpolate import PchipInterpolator

    _rows(fit)
    estimate, ends = float(fit.params[key]), fit.confint(level, key)[key]
    roots, cutoff = {estimate: 0.0}, fit._profiler.drop_for(key, level)
    for share in (level, *special.erf(np.array([0.4, 0.9, 1.4, 2.4, 3.0]) / np.sqrt(2)).tolist()):
        with contextlib.suppress(FitError):
            root = np.sqrt(2 * fit._profiler.drop_for(key, share))
            for side, end in zip((-1, 1), fit.confint(share, key)[key], strict=True):
                # An end that two levels share is an edge of the parameter, whose height is not known.
                if end != estimate:
                    roots[float(end)] = np.nan if end in roots else side * root
    x, z = (
        np.array(sorted((end, root) for end, root in roots.items() if np.isfinite([end, root]).all())).reshape(-1, 2).T
    )
    marks = [Mark("rule", None, -cutoff), *(Mark("rule", end, None, colour=1) for end in ends if np.isfinite(end))]
    is_log = len(x) > 1 and 0 < 30 * x[0] < x[-1]
    if len(x) > 1:
        fine = np.unique(np.concatenate([np.linspace(x[:-1], x[1:], 20).ravel(), x]))
        marks.append(Mark("line", fine, -(PchipInterpolator(x, z)(fine) ** 2) / 2, colour=0))
    marks.append(Mark("dots", [estimate], [0], colour=0))
    title = f"{estimate:.4g}; {level:.0%} interval {ends[0]:.4g} to {ends[1]:.4g}"
    return Panel(title, key, "log-likelihood, from its maximum", marks, {"xscale": "log"} if is_log else {})
