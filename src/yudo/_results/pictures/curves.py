"""Distributions of one variable over the data: densities, distribution functions, quantiles and return levels."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from yudo._data.columns import as_numbers
from yudo._data.empirical import Empirical, empirical
from yudo._data.rows import Rows
from yudo._models.labels import encode
from yudo._models.mixtures.model import Mixture
from yudo._models.model import Model
from yudo._numerics.arrays import Array
from yudo._plots.panels import Mark, Panel
from yudo._results.goodness import turned

#: From probabilities to the ends of the intervals of their quantiles.
Bands = Callable[[Array], Any]
_MOST_LABELS = 24
_CHANCES = np.array([1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999])


class Curves:
    """Distributions by name, the first of them leading, and the rows that they were fitted to, if those are here."""

    def __init__(self, laws: Mapping[str, Model], rows: Rows | None, name: str) -> None:
        self._laws, self._name, self._lead = laws, name, next(iter(laws.values()))
        self._family, self._data, self._count = self._lead._family, None, 1000.0
        self._support, self._is_discrete = self._family.support, self._family.support.discrete
        if rows is not None:
            y = encode(self._family, rows.y) if rows.upper is None else as_numbers(rows.y, rows.name)
            if not self._family.built_in:
                self._is_discrete = bool(np.all(y % 1 == 0))
            y = y if rows.upper is not None else turned(self._family, self._lead._slots, y)
            self._data = empirical(y, rows.upper, rows.weights, is_discrete=self._is_discrete)
            self._count = len(y) if rows.weights is None else float(rows.weights.sum())

    @property
    def has_labels(self) -> bool:
        return self._family.is_nominal

    def _observed(self) -> Empirical:
        if self._data is None:
            raise ValueError("This plot needs the fitted rows. Pass them: yudo.load(path, y=…, data=…).")
        return self._data

    def _range(self) -> tuple[float, float, bool]:
        """Where most of the mass lies, and whether it calls for a log scale."""
        shares = np.array([0.001, 0.25, 0.5, 0.75, 0.999])
        if self._data is None or len(self._data.x) < 2:
            quantiles = self._family.quantile(shares, **self._lead._values())
        else:
            quantiles = self._data.quantile(self._data.start + shares * (self._data.cdf[-1] - self._data.start))
        low, first, middle, third, high = map(float, quantiles)
        if low > 0 and high > 30 * middle and not self._is_discrete:
            return low, high, True
        reach = 6 * (third - first) or math.inf
        reach *= 5 if isinstance(self._lead, Mixture) else 1
        low, high = max(low, first - reach), min(high, third + reach)
        return (low, high, False) if high > low or self._is_discrete else (low - 0.5, high + 0.5, False)

    def _grid(self) -> tuple[Array, dict[str, Any]]:
        low, high, is_log = self._range()
        if is_log:
            return np.geomspace(low / 1.5, high * 1.5, 400), {"xscale": "log"}
        # Outside the data, a user's function may mean nothing.
        margin = max((high - low) / 12, self._is_discrete) * self._family.built_in
        grid = np.linspace(max(low - margin, self._support.low), high + margin, 400)
        return np.unique(np.round(grid)) if self._is_discrete else grid, {}

    def _edges(self) -> Array:
        (low, high, is_log), data = self._range(), self._observed()
        count = int(np.clip(2.5 * self._count ** (1 / 3), 6, 80))
        if self._is_discrete:
            width = math.ceil((high - low + 1) / 80)
            return np.arange(low, high + width + 1, width) - 0.5
        if not data.has_atoms and 1 < len(data.x) <= 40:
            return data.x
        if is_log:
            return np.geomspace(low * (1 - 1e-9), high, count + 1)
        # Rounded values would fill some bins twice as often as their neighbours.
        if len(data.x) < 500 and (step := np.median(np.diff(data.x)) if len(data.x) > 1 else 0) > (high - low) / 400:
            width = step * math.ceil((high - low) / count / step)
            return np.arange(low - step / 2 * (low - step / 2 > self._support.low), high + width, width) - 1e-9 * step
        return np.linspace(low - 1e-9 * (high - low), high, count + 1)

    def density(self) -> Panel:
        if self.has_labels:
            return self._shares()
        (grid, settings), marks, title = self._grid(), [], "Density"
        if self._support.zero_atom:
            grid, title = grid[grid != 0], f"Density, beside {float(self._lead.pdf(0.0)):.1%} at zero"
        # On a log scale, areas are probabilities only for the density of the logarithm.
        stretch = grid if settings else 1.0
        if data := self._data:
            cdf = data.at(edges := self._edges())
            if self._support.zero_atom:
                cdf = cdf - (edges >= 0) * np.diff(data.at(np.array([-5e-324, 0.0])))
            heights = np.diff(cdf) / np.diff(np.log(edges) if settings else edges)
            marks.append(Mark("bars", edges, heights, data.name))
        shape: Any = "dots" if self._is_discrete and len(grid) < 60 and len(self._laws) == 1 else "line"
        marks += [
            Mark(shape, grid, law.pdf(grid) * stretch, name, i) for i, (name, law) in enumerate(self._laws.items())
        ]
        if isinstance(self._lead, Mixture) and len(self._laws) == 1:
            for j, (weight, part) in enumerate(zip(self._lead.weights, self._lead.components, strict=True)):
                marks.append(Mark("dashes", grid, weight * part.pdf(grid) * stretch, f"component {j}" * (j < 6), j + 1))
        if self._data and (top := marks[0].y.max()) > 0:
            peak = max(np.max(mark.y, where=np.isfinite(mark.y), initial=0) for mark in marks)
            settings |= {"ylim": (0, 1.08 * min(peak, 2 * top))}
        height = "probability" if self._is_discrete else "density" + " of the logarithm" * ("xscale" in settings)
        return Panel("Probability" if self._is_discrete else title, self._name, height, marks, settings)

    def _shares(self) -> Panel:
        labels = getattr(self._family, "labels", None) or (0, 1)
        codes = np.arange(len(labels), dtype=float)
        chances = [np.exp(law._family.log_density(codes, law._slots)) for law in self._laws.values()]
        shown = (
            np.argsort(-chances[0], kind="stable")[:_MOST_LABELS] if len(labels) > _MOST_LABELS else codes.astype(int)
        )
        marks = [
            Mark("dots", codes[: len(shown)], own[shown], name, i)
            for i, (name, own) in enumerate(zip(self._laws, chances, strict=True))
        ]
        if self._data:
            marks.insert(0, label_bars(self._data.at(codes[shown]) - self._data.at(codes[shown] - 1)))
        title = "Shares" if len(shown) == len(labels) else f"The {len(shown)} commonest of {len(labels):,} labels"
        ticks = range(len(shown)), [str(labels[i]) for i in shown]
        return Panel(title, self._name, "probability", marks, {"ymargin": 0.25}, ticks)

    def cdf(self) -> Panel:
        (grid, settings), marks = self._grid(), []
        if self._data:
            x, cdf, _ = self._data.thinned()
            marks.append(Mark("steps" if self._data.name == "data" else "dots", x, cdf, self._data.name))
        shape: Any = "steps" if self._is_discrete else "line"
        marks += [Mark(shape, grid, law.cdf(grid), name, i) for i, (name, law) in enumerate(self._laws.items())]
        settings |= {"xlim": (grid[0], grid[-1])} if len(grid) > 1 else {}
        return Panel("Distribution function", self._name, "probability", marks, settings)

    def _positions(self) -> tuple[Array, Array]:
        x, _, chances = self._observed().thinned()
        return x[inside := (chances > 1e-9) & (chances < 1 - 1e-9)], chances[inside]

    def qq(self) -> Panel:
        x, chances = self._positions()
        is_log = self._range()[2] and x.min() > 0
        marks = [
            Mark("dots", law.quantile(chances), x, name * (len(self._laws) > 1), i)
            for i, (name, law) in enumerate(self._laws.items())
        ]
        ends = [x.min(), x.max()] if len(x) else []
        settings = {"xscale": "log", "yscale": "log"} if is_log else {}
        return Panel("Q–Q", "model quantile", self._name, [Mark("dashes", ends, ends), *marks], settings)

    def probability(self, bands: Bands, level: float) -> Panel:
        """On the paper that makes the family, or its nearest kin, a straight line."""
        paper, scale = _PAPERS.get(self._family.name, ("Normal", special.ndtri))
        x, chances = self._positions()
        is_log = self._support.low == 0 and x.min() > 0
        reach = np.linspace(special.logit(min(chances[0], 0.02) / 2), -special.logit(min(1 - chances[-1], 0.02) / 2), 9)
        fine = special.expit(np.linspace(reach[0], reach[-1], 200))
        low, high = (_smoothed(reach, ends, special.logit(fine), is_log) for ends in bands(special.expit(reach)))
        marks = [
            Mark("dashes", low, scale(fine), f"{level:.0%} interval", 0),
            Mark("dashes", high, scale(fine), "", 0),
            Mark("line", self._lead.quantile(fine), scale(fine), next(iter(self._laws)), 0),
            Mark("dots", x, scale(chances), self._observed().name),
        ]
        shown = _CHANCES[(fine[0] <= _CHANCES) & (fine[-1] >= _CHANCES)]
        ticks = list(scale(shown)), [f"{100 * chance:g}%" for chance in shown]
        settings = {"xscale": "log"} if is_log else {}
        return Panel(f"{paper} probability plot", self._name, "probability", marks, settings, None, ticks)

    def return_levels(self, bands: Bands, level: float, per_year: float) -> Panel:
        x, chances = self._positions()
        longest = max(1000.0, 10 / per_year / (1 - chances[-1]))
        periods, fine = (np.geomspace(1.2 / per_year, longest, count) for count in (9, 200))
        ends = [
            _smoothed(np.log(periods - 1 / per_year), end, np.log(fine - 1 / per_year), False)
            for end in bands(1 - 1 / (periods * per_year))
        ]
        marks = [
            Mark("band", fine, ends, f"{level:.0%} interval", 0),
            Mark("line", fine, self._lead.quantile(1 - 1 / (fine * per_year)), next(iter(self._laws)), 0),
            Mark("dots", 1 / ((1 - chances) * per_year), x, self._observed().name),
        ]
        unit = f"return period, in years of {per_year:g} row" + "s" * (per_year != 1)
        return Panel("Return levels", unit, self._name, marks, {"xscale": "log"})


def label_bars(shares: Array) -> Mark:
    """Bars with gaps between them, at 0, 1, 2…"""
    edges = (np.arange(len(shares))[:, None] + [-0.4, 0.4]).ravel()
    return Mark("bars", edges, np.column_stack([shares, 0 * shares]).ravel()[:-1], "data")


def _smoothed(x: Array, y: Array, fine: Array, is_log: bool) -> Array:
    from scipy.interpolate import PchipInterpolator

    y = np.log(y) if is_log else y
    if (known := np.isfinite(y)).sum() < 2:
        return fine * np.nan
    curve = PchipInterpolator(x[known], y[known])(np.where(fine > x[known][-1] + 1e-9, np.nan, fine))
    return np.asarray(np.exp(curve) if is_log else curve)


_PAPERS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    **dict.fromkeys(("Weibull", "Exponential", "Rayleigh"), ("Weibull", lambda p: np.log(-np.log1p(-p)))),
    **dict.fromkeys(("Gumbel", "GEV"), ("Gumbel", lambda p: -np.log(-np.log(p)))),
    **dict.fromkeys(("Logistic", "LogLogistic"), ("Logistic", special.logit)),
}
