"""Which families suit some data."""

import re

import numpy as np

from yudo._data.columns import Labels, as_numbers
from yudo._data.rows import Rows
from yudo._data.summaries import collapse_ties
from yudo._errors import DataError
from yudo._models import catalog as c
from yudo._models.model import Model

KINDS = ("discrete", "continuous")
_COUNTS = (c.Poisson, c.Geometric, c.NegativeBinomial)
#: Von Mises is not here: nothing in a column of numbers says that they are angles.
_REAL = (c.Normal, c.StudentT, c.Cauchy, c.Laplace, c.Logistic, c.Gumbel, c.GEV, c.SkewNormal, c.Uniform)
_POSITIVE = (
    *(c.Exponential, c.Gamma, c.InverseGamma, c.Weibull, c.LogLogistic, c.Pareto, c.Lomax, c.LogNormal),
    *(c.InverseGaussian, c.GeneralizedPareto, c.Burr, c.GeneralizedGamma, c.Gompertz, c.Rayleigh, c.HalfNormal),
)


def candidates(rows: Rows, kind: str | None) -> tuple[list[Model], list[str]]:
    """The models to rank, all of masses or all of densities, and notes on how they were chosen."""
    if isinstance(rows.y, Labels) and kind != "continuous" and not _has_stray_words(rows.y):
        amounts = [
            level for level in rows.y.levels[:1000] if re.match(r"[-+]?\d+([.,]\d+)? [^\d]+$|\d+:\d\d", str(level))
        ]
        if len(amounts) > max(min(len(rows.y.levels), 1000) / 2, 5):
            raise DataError(
                f"{rows.name} holds text such as {amounts[0]!r}. Make it plain numbers, or fit Categorical."
            )
        return [c.Categorical()], []
    y = as_numbers(rows.y, rows.name)
    if not np.isfinite(y if rows.upper is None else np.where(y == rows.upper, y, 0)).all():
        raise DataError(f"{rows.where(np.argwhere(np.isinf(y))[0, 0]).capitalize()} of {rows.name} is infinite.")
    ends = y if rows.upper is None else np.concatenate([y[np.isfinite(y)], rows.upper[np.isfinite(rows.upper)]])
    is_whole = bool(np.all(ends[:100] % 1 == 0) and np.all(ends % 1 == 0))
    low, high = ends.min(initial=np.inf), ends.max(initial=-np.inf)
    notes = []
    if kind is None:
        kind = "discrete" if is_whole and low >= 0 and not _are_measurements(rows, low, high) else "continuous"
        if is_whole and low >= 0:
            chosen, other = ("counts", "continuous") if kind == "discrete" else ("measurements", "discrete")
            notes.append(
                f"The values are whole numbers, and were taken as {chosen} ({kind} families), since a mass cannot be "
                f"ranked against a density. For the other kind, pass models='{other}' (command line: --model {other})."
            )
    if y.ndim == 2:
        if kind == "discrete":
            return [c.Multinomial()], notes
        # A density on the simplex has one dimension fewer, so it cannot be ranked with a multivariate normal.
        return [
            c.Dirichlet() if low > 0 and np.allclose(y.sum(axis=1), 1, atol=1e-6) else c.MultivariateNormal()
        ], notes
    if kind == "discrete":
        return [model() for model in (c.Bernoulli,) * bool(high <= 1) + _COUNTS], notes
    if low < 0:
        notes.append("Some values are negative, so the families of positive numbers were left out.")
    return [model() for model in _REAL + _POSITIVE * bool(low >= 0) + (c.Beta,) * bool(0 <= low <= high <= 1)], notes


def _are_measurements(rows: Rows, low: float, high: float) -> bool:
    """Whole numbers that are censored, or large and seldom tied, are most likely rounded measurements."""
    if rows.upper is not None:
        return True
    sample = rows.sample
    return low > 1 and high > 100 and collapse_ties(sample).size > min(sample.total / 2, 500)


def _has_stray_words(column: Labels) -> bool:
    """Whether labels are mostly numbers, and so a numeric column with a typing error."""
    is_number = np.array([isinstance(level, int | float) for level in column.levels])
    return bool(0.5 < is_number[column.codes].mean() < 1)
