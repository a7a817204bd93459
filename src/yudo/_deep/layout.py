"""What kind of value each column holds, and the change of units that networks need, with its Jacobian."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._data.examples import Form
from yudo._data.rows import Rows
from yudo._errors import DataError, FitError, suggestion
from yudo._numerics.arrays import Array
from yudo._numerics.threads import spans

MOST_VALUES, MOST_LEVELS = 2**18, 2**17
_NEEDS = {
    "gaussian": "finite numbers",
    "bernoulli": "0 or 1",
    "count": "whole numbers",
    "poisson": "whole numbers from 0 up",
    "categorical": "values that it has seen",
}
#: Nats a row that a warp must gain on its own column, to be worth bending that column's relations to the others.
_WORTHWHILE = 0.08


@dataclass(frozen=True)
class Layout:
    """Every field but `form` and `values` has one entry for each column."""

    form: Form
    kinds: tuple[str, ...]
    #: The ends of each column's support.
    low: Array
    high: Array
    #: The values of the columns of numbers that are treated as categories.
    values: dict[int, Array]
    #: A column with a `knee` above 0 is first warped to asinh((x − pivot) / knee): a logarithm, but defined everywhere.
    pivot: Array
    knee: Array
    centre: Array
    scale: Array

    @property
    def size(self) -> int:
        return len(self.kinds)

    @property
    def is_real(self) -> Array:
        return np.asarray(np.array(self.kinds) == "gaussian")

    @property
    def has_pixels(self) -> bool:
        return (
            self.form.is_image and self.kinds[0] in ("count", "bernoulli") and math.isfinite(self.high[0] - self.low[0])
        )

    @property
    def measure(self) -> str:
        real = self.is_real
        whole = ", ".join(self.form.column(j) for j in np.flatnonzero(~real).tolist()) if real.any() else ""
        return (
            "densities" if real.all() else "masses" if not real.any() else f"masses in {whole} and densities elsewhere"
        )

    def coded(self, matrix: Array) -> Array:
        """The matrix with codes in all its categorical columns; −1 for a value that has none."""
        matrix = matrix.astype(float) if self.values else matrix
        for j, values in self.values.items():
            codes = np.minimum(np.searchsorted(values, matrix[:, j]), len(values) - 1)
            matrix[:, j] = np.where(values[codes] == matrix[:, j], codes, -1)
        return matrix

    def standard(self, x: Array, columns: Array | slice = slice(None)) -> Array:
        """Values of these columns, in units where each has mean 0 and sd 1."""
        if len(bent := np.flatnonzero(knee := self.knee[columns])):
            x = x.astype(float)
            x[..., bent] = np.arcsinh((x[..., bent] - self.pivot[columns][bent]) / knee[bent])
        return np.asarray((x - self.centre[columns]) / self.scale[columns])

    def log_jacobian(self, x: Array, columns: Array | slice = slice(None)) -> Array:
        """Of `standard`, for each row."""
        bent = np.flatnonzero(knee := self.knee[columns])
        slopes = np.log(np.hypot(knee[bent], x[..., bent] - self.pivot[columns][bent])).sum(axis=-1)
        return np.asarray(-np.log(self.scale[columns]).sum() - slopes)

    def natural(self, standard: Array, columns: Array | slice = slice(None)) -> Array:
        x = standard * self.scale[columns] + self.centre[columns]
        bent = np.flatnonzero(knee := self.knee[columns])
        x[..., bent] = self.pivot[columns][bent] + knee[bent] * np.sinh(x[..., bent])
        return np.asarray(x)

    def rounded(self, matrix: Array, *, drawn: bool = True) -> Array:
        return np.asarray(np.clip(np.where(self.is_real | (not drawn), matrix, np.rint(matrix)), self.low, self.high))

    def written(self, matrix: Array, *, drawn: bool = True) -> Any:
        """Coded rows as the user holds them. What was `drawn` is rounded to the nearest possible value."""
        matrix = self.rounded(matrix, drawn=drawn)
        for j, values in self.values.items():
            matrix[:, j] = values[matrix[:, j].astype(int)]
        return self.form.written(matrix, typed=drawn)

    def check(self, rows: Rows, *, greys: bool = False) -> None:
        """Refuse a value that its column cannot take. With `greys`, Bernoulli columns take probabilities."""
        assert isinstance(rows.y, np.ndarray)
        is_free = self.is_real | (greys & (np.array(self.kinds) == "bernoulli"))
        for span in spans(len(rows.y), max(1, 2**18 // self.size)):
            x = self.coded(rows.y[span])
            if x.dtype.kind != "f" and x.min() >= self.low.max() and x.max() <= self.high.min():
                continue
            is_wrong = (x < self.low) | (x > self.high) | np.isinf(x)
            if (is_wrong := is_wrong if is_free.all() else is_wrong | (~is_free & (np.rint(x) != x))).any():
                row, j = np.argwhere(is_wrong)[0]
                raise DataError(self._complaint(rows.where(span.start + row), j, rows.y[span][row, j], greys))

    def _complaint(self, where: str, j: int, value: float, greys: bool) -> str:
        kind, needs, advice = self.kinds[j], _NEEDS[self.kinds[j]], ""
        if kind == "count" and self.low[j] > -math.inf:
            needs += f" from {self.low[j]:g} " + ("up" if self.high[j] == math.inf else f"to {self.high[j]:g}")
        if kind == "bernoulli":
            needs = "values from 0 to 1" if greys else needs
            advice = (
                " Divide 8-bit pixels by 255." if value > 1 else " Draw 0 or 1 from grey values first." * (not greys)
            )
        return f"The {kind} likelihood of {self.form.column(j)} takes {needs}, but {where} holds {value:g}.{advice}"


def support_of(rows: Rows, form: Form, likelihood: str | Mapping[Any, str], *, greys: bool) -> Layout:
    """The kinds and ranges of the columns, in their own units still."""
    matrix = np.asarray(rows.y)
    if (size := matrix.shape[1]) > MOST_VALUES:
        raise DataError(f"Each row has {size:,} values, and the limit is {MOST_VALUES:,}. Scale the images down.")
    least, most, is_whole = matrix.min(axis=0).astype(float), matrix.max(axis=0).astype(float), np.ones(size, bool)
    for span in spans(len(matrix), max(1, 2**18 // size)) if matrix.dtype.kind == "f" else ():
        if not (is_whole := is_whole & (np.rint(matrix[span]) == matrix[span]).all(axis=0)).any():
            break
    if form.is_image:
        least[:], most[:], is_whole[:] = least.min(), most.max(), is_whole.all()
    is_byte = form.is_image and is_whole[0] and least[0] >= 0 and most[0] <= 255
    is_unit = (least >= 0) & (most <= 1) & (is_whole | (greys and form.is_image))
    found = np.where(is_unit, "bernoulli", np.where(is_whole & (np.maximum(most, -least) < 2**52), "count", "gaussian"))
    kinds = _kinds(found.tolist(), form, likelihood)

    ends, values = np.tile([-math.inf, math.inf], (size, 1)), {}
    shared = np.unique(matrix) if form.is_image and kinds[0] == "categorical" else None
    for j, kind in enumerate(kinds):
        if kind == "categorical" and j not in form.levels:
            values[j] = (np.unique(matrix[:, j]) if shared is None else shared).astype(float)
        if kind in ("categorical", "bernoulli"):
            ends[j] = 0, 1 if kind == "bernoulli" else len(form.levels.get(j, values.get(j, ()))) - 1
        elif kind != "gaussian":
            ends[j] = (0, 255) if is_byte else _range_of(form.dtypes[j if form.names else 0])
            ends[j, 0] = 0 if least[j] >= 0 or kind == "poisson" else ends[j, 0]
    sizes = np.where(np.array(kinds) == "categorical", ends[:, 1] + 1, 0)
    if sizes.sum() > MOST_LEVELS:
        raise DataError(
            f"There are {sizes.sum():,.0f} categories in all, {sizes.max():,.0f} of them in "
            f"{form.column(int(sizes.argmax()))}, and the limit is {MOST_LEVELS:,}. Leave out names and identifiers."
        )
    zeros = np.zeros(size)
    layout = Layout(form, kinds, ends[:, 0], ends[:, 1], values, zeros, zeros, zeros, zeros + 1)
    layout.check(rows, greys=greys)
    if len(constant := np.flatnonzero(layout.is_real & (least == most))):
        where = "y" if form.is_image else form.column(constant[0])
        raise FitError(f"Every value of {where} is {least[constant[0]]:g}, so it has no density. Leave it out.")
    return layout


def _kinds(found: list[str], form: Form, likelihood: str | Mapping[Any, str]) -> tuple[str, ...]:
    names = form.names or range(len(found))
    if isinstance(likelihood, Mapping):
        if form.is_image:
            raise ValueError("All the pixels of an image share one likelihood.")
        for name in likelihood.keys() - set(names):
            raise DataError(f"likelihood= names the column {name!r}, which y lacks. {suggestion(str(name), names)}")
    asked = [likelihood.get(name, "auto") if isinstance(likelihood, Mapping) else likelihood for name in names]
    for j, labels in form.levels.items():
        found[j] = "categorical"
        if asked[j] not in ("auto", "categorical", *["bernoulli"] * (len(labels) == 2)):
            raise DataError(
                f"A {asked[j]} likelihood cannot take the labels of {form.column(j)}. Give likelihood= a dict."
            )
    return tuple(own if kind == "auto" else kind for own, kind in zip(found, asked, strict=True))


def _range_of(dtype: str) -> tuple[float, float]:
    """Samples must fit in the column's own type."""
    name = dtype.lower().partition("[")[0]
    is_narrow = name in ("int8", "int16", "int32", "uint8", "uint16", "uint32")
    return (np.iinfo(name).min, np.iinfo(name).max) if is_narrow else (-math.inf, math.inf)


def scaled(layout: Layout, sample: Array, rng: np.random.Generator) -> Layout:
    """The layout with units taken from a sample of coded rows."""
    if layout.form.is_image:
        ones = np.ones(layout.size)
        spread = math.sqrt(sample.var(dtype=float) + (not layout.is_real[0]) / 12 * (sample.max() > 1)) or 1.0
        return replace(layout, centre=sample.mean(dtype=float) * ones, scale=spread * ones)
    x, pivot, knee = sample.astype(float), np.zeros(layout.size), np.zeros(layout.size)
    # Spreading whole numbers over their cells keeps ties from passing for a peak that a warp should widen.
    x[:, ~layout.is_real] += rng.random((len(x), 1)) - 0.5
    for j in np.flatnonzero(np.isin(layout.kinds, ("gaussian", "count", "poisson"))):
        pivot[j], knee[j] = _warp(x[:2000, j])
    x = (layout := replace(layout, pivot=pivot, knee=knee)).standard(x)
    largest = np.maximum(np.abs(x).max(axis=0), 1e-300)
    spread = (x / largest).std(axis=0) * largest
    return replace(layout, centre=x.mean(axis=0), scale=np.where(spread > 0, spread, np.maximum(largest, 1.0)))


def _warp(x: Array) -> tuple[float, float]:
    """The pivot and knee, from a grid, that make a skewed or heavy-tailed column most nearly normal."""
    if not (reach := np.ptp(x)):
        return 0.0, 0.0
    middle = np.median(x)
    u = (x - middle) / reach
    squares = (u - u.mean()) ** 2
    if (squares**2).mean() < 3.5 * squares.mean() ** 2:
        return 0.0, 0.0
    pivots = np.array([u.min(), 0.0, u.max()])[:, None, None]
    # A knee far below the usual distance from the pivot would serve only to make a spike of ties.
    distances = np.abs(u - pivots)
    usual = np.array([np.median(d[d > 0]) for d in distances])[:, None, None]
    knees = usual * np.array([10, 3, 1, 0.3, 0.1])[:, None]
    costs = np.log(np.arcsinh((u - pivots) / knees).std(axis=-1)) + np.log(np.hypot(knees, distances)).mean(axis=-1)
    i, k = np.unravel_index(costs.argmin(), costs.shape)
    is_worthwhile = costs[i, k] < math.log(u.std()) - _WORTHWHILE - 3 / len(x)
    return (middle + reach * pivots[i, 0, 0], reach * knees[i, k, 0]) if is_worthwhile else (0.0, 0.0)
