"""Checks of a model whose distribution differs from row to row."""

import numpy as np
from scipy import special

from yudo._data.columns import as_numbers
from yudo._data.empirical import empirical
from yudo._data.rows import Rows
from yudo._models.labels import encode
from yudo._models.model import Model
from yudo._numerics.arrays import Array
from yudo._plots.panels import Mark, Panel
from yudo._results.goodness import turned


def quantile_residuals(law: Model, rows: Rows) -> Array:
    """Standard normal if the model is right (Dunn and Smyth, 1996). Counts and censored rows draw theirs at random."""
    family, values = law._family, law._slots
    lower = turned(family, values, encode(family, rows.y)) if rows.upper is None else as_numbers(rows.y, rows.name)
    ends = family.support.before(lower), lower if rows.upper is None else rows.upper
    shares = np.log(np.random.default_rng(0).dirichlet([1, 1], len(lower)).T)
    below, above = (
        np.logaddexp(*(tail(end, values) + share for end, share in zip(ends, shares, strict=True)))
        for tail in (family.log_at_most, family.log_above)
    )
    return np.asarray(np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above)))


def residual_panels(law: Model, rows: Rows) -> list[Panel]:
    if law._family.is_nominal:
        return [_calibration(law, rows)]
    residuals = np.clip(quantile_residuals(law, rows), -10, 10)
    x, _, chances = empirical(residuals, None, None).thinned()
    normal = special.ndtri(chances)
    qq = [Mark("dashes", normal[[0, -1]], normal[[0, -1]]), Mark("dots", normal, x, colour=0)]
    panels = [Panel("Q–Q of quantile residuals", "normal quantile", "residual", qq)]
    middles = np.broadcast_to(law._family.quantile(np.float64(0.5), **law._slots), residuals.shape)
    if law._family.support.discrete and np.isfinite(means := law.expectation()).all():
        middles = np.broadcast_to(means, residuals.shape)
    across = "fitted " + ("mean" if law._family.support.discrete else "median")
    for name, along in (
        (across, middles),
        ("row", np.arange(len(residuals)) if rows.positions is None or rows.survey else rows.positions),
    ):
        marks = [Mark("rule", None, 0), Mark("dots", along, residuals)]
        if len(along) >= 60 and np.ptp(along):
            places, levels = _binned(along, residuals)
            marks.append(Mark("line", places, levels, "local mean", 1))
        settings = {"xscale": "log"} if name != "row" and 0 < 50 * along.min() < along.max() else {}
        panels.append(Panel(f"Residuals by {name}", name, "residual", marks, settings))
    return panels


def _binned(x: Array, y: Array) -> Array:
    groups = np.array_split(np.argsort(x, kind="stable"), int(np.clip(len(x) // 30, 2, 15)))
    return np.array([[x[group].mean(), y[group].mean()] for group in groups if len(group)]).T


def _calibration(law: Model, rows: Rows) -> Panel:
    family, codes = law._family, encode(law._family, rows.y)
    labels = getattr(family, "labels", None) or (0, 1)
    marks = [Mark("dashes", [0, 1], [0, 1])]
    for colour, code in enumerate([1] if len(labels) == 2 else range(min(len(labels), 6))):
        chances = np.exp(family.log_density(np.full(len(codes), float(code)), law._slots))
        x, y = _binned(chances, codes == code)
        marks += [Mark("line", x, y, str(labels[code]), colour), Mark("dots", x, y, colour=colour)]
    return Panel("Calibration", "fitted probability", "observed share", marks)
