"""Goodness of fit. Estimating parameters pulls a model towards its data, so textbook p-values would flatter it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk, Sample
from yudo._families.discrete.bernoulli import Bernoulli
from yudo._families.discrete.categorical import Categorical
from yudo._families.family import Family, Role
from yudo._inference.information import Information
from yudo._inference.search import Maximum, maximise
from yudo._numerics.arrays import Array, Params
from yudo._results.fitted import best_face, block_values
from yudo._results.report import Report, Reported, figure
from yudo._results.significance import Test, simulated_pvalues

#: Scaled by their sample size, the statistics have all but reached their limiting laws at these many rows.
_SIMULATED_MEASUREMENTS = 1000
_SIMULATED_COUNTS = 20_000
_MOST_CELLS = 50

Statistics = Callable[[Family, Params, Chunk], Array]


class Goodness(Reported, Mapping[str, Test]):
    """Tests by short name: "ks" and "ad", or "chi2" for a plain sample of counts."""

    def __init__(self, tests: dict[str, Test]) -> None:
        self._tests = tests

    def __getitem__(self, name: str) -> Test:
        return self._tests[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tests)

    def __len__(self) -> int:
        return len(self._tests)

    def _report(self) -> Report:
        rows = [[test.name, figure(test.statistic), f"{test.pvalue:.3g}"] for test in self.values()]
        method = next(iter(self.values())).method
        notes = [f"A small p-value says that the model does not fit. Method: {method}."]
        return Report("Goodness of fit", ["", "statistic", "p-value"], rows, notes)


def goodness_of_fit(maximum: Maximum, information: Information, replicates: int, rng: np.random.Generator) -> Goodness:
    face = best_face(maximum)
    family, sample = face.family, face.sample
    if family.support.ndim or not family.built_in:
        raise TypeError(f"gof needs a distribution function of one variable, which {family.name} does not have.")
    if sample.total < 2:
        raise ValueError("gof needs at least two observations. Weights are frequencies, and must not be normalised.")
    if sample.is_censored or sample.has_columns or family.support.zero_atom or not family.has_own_starts:
        return _ks_and_ad(*_by_multipliers(maximum, information, rng))
    if family.support.discrete:
        return _chi_square(maximum, replicates, rng)
    observed, pvalues, method = _by_refitting(maximum, _distances, _SIMULATED_MEASUREMENTS, replicates, rng)
    return _ks_and_ad(observed / [math.sqrt(sample.total), 1], pvalues, method)


def _ks_and_ad(statistics: Array, pvalues: Array, method: str) -> Goodness:
    names = {"ks": "Kolmogorov–Smirnov", "ad": "Anderson–Darling"}
    tests = zip(names.items(), statistics.tolist(), pvalues.tolist(), strict=True)
    return Goodness({key: Test(name, statistic, pvalue, method) for (key, name), statistic, pvalue in tests})


def _by_refitting(
    maximum: Maximum, statistics: Statistics, most_rows: int, replicates: int, rng: np.random.Generator
) -> tuple[Array, Array, str]:
    def at(found: Maximum) -> tuple[Family, Params, Chunk]:
        face = best_face(found)
        return face.family, block_values(found, face, face.sample.chunks[0]), face.sample.chunks[0]

    family, values, rows = at(maximum)
    size = (min(round(rows.points.total), most_rows),)

    def simulate() -> Array:
        sample = Sample.of(family.sample(rng, size, **values).astype(float))
        return statistics(*at(maximise(replace(maximum.likelihood, sample=sample))))

    observed = statistics(family, values, rows)
    return observed, *simulated_pvalues(observed, simulate, replicates)


def turned(family: Family, values: Params, y: Array) -> Array:
    """Angles within half a turn of their centre, where the distribution function lives."""
    centres = [values[param.name] for param in family.params if param.role is Role.ANGLE]
    return np.asarray(centres[0] + np.mod(y - centres[0] + np.pi, 2 * np.pi) - np.pi) if centres else y


def _distances(family: Family, values: Params, rows: Chunk) -> Array:
    """√n times the Kolmogorov–Smirnov distance, and the Anderson–Darling statistic."""
    y = turned(family, values, rows.y)
    order = np.argsort(y)
    y, weights = y[order], rows.frequencies[order]
    below, above = family.log_at_most(y, values), family.log_above(y, values)
    n, cdf, after = weights.sum(), np.exp(below), np.cumsum(weights)
    ks = max(np.max(after / n - cdf), np.max(cdf - (after - weights) / n))
    # A value on an end of the support, as an estimated end always is, would make the second statistic infinite.
    inside = np.isfinite(below + above)
    weights, below, above = weights[inside], below[inside], above[inside]
    middle = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.array([math.sqrt(n) * ks, -2 * weights @ (middle * below + (1 - middle) * above) - weights.sum()])


def _chi_square(maximum: Maximum, replicates: int, rng: np.random.Generator) -> Goodness:
    face = best_face(maximum)
    (rows,), n_params = face.sample.chunks, len(maximum.likelihood.free)
    if isinstance(face.family, Bernoulli | Categorical) and n_params:
        return Goodness({"chi2": Test("Chi-square", 0.0, 1.0, "none, since the model reproduces any counts", 0)})
    n = min(rows.points.total, _SIMULATED_COUNTS)
    cuts = _cuts(face.family, block_values(maximum, face, rows), np.clip(n / 10, 1, 5) / n)

    def pearson(family: Family, values: Params, rows: Chunk) -> Array:
        counts = np.bincount(np.searchsorted(cuts, rows.y), rows.weights, len(cuts) + 1)
        expected = rows.points.total * np.diff(np.exp(family.log_at_most(cuts, values)), prepend=0, append=1)
        return np.array([np.sum((counts - expected) ** 2 / np.maximum(expected, 1e-12))])

    (statistic,), (pvalue,), method = _by_refitting(maximum, pearson, _SIMULATED_COUNTS, replicates, rng)
    return Goodness({"chi2": Test("Chi-square", float(statistic), float(pvalue), method, max(len(cuts) - n_params, 0))})


def _cuts(family: Family, values: Params, least: float) -> Array:
    """The greatest count in each cell but the last, chosen so that every cell has at least the chance `least`."""
    levels = np.concatenate([np.arange(1, _MOST_CELLS) / _MOST_CELLS, [least, 0.002, 0.998, 1 - least]])
    candidates = np.unique(family.quantile(levels, **values) - np.array([[0.0], [1.0]]))
    cuts, reached = [], 0.0
    for cut, share in zip(candidates, np.exp(family.log_at_most(candidates, values)), strict=True):
        if min(share - reached, 1 - share) >= least:
            cuts.append(cut)
            reached = share
    return np.array(cuts)


def _by_multipliers(maximum: Maximum, information: Information, rng: np.random.Generator) -> tuple[Array, Array, str]:
    """For censored rows and regressions, where refitting would need the unknown censoring scheme, or take too long.

    Each row spreads its mass evenly over the probabilities F(lower) to F(upper), and under the model their mean is
    uniform. Estimation removes from that mean its projection on the scores; what is left is Gaussian in the limit.
    """
    face = best_face(maximum)
    family, n = face.family, face.sample.total
    steps = int(np.clip(n / 8, 4, 100))
    grid = np.arange(1, steps) / steps
    scores = information.scores() if information.local else lambda block: np.zeros((len(block), 0))

    def sums(block: Chunk) -> tuple[Any, Any, Any, Any]:
        from scipy import sparse

        values = block_values(maximum, face, block)
        lower, upper = (turned(family, values, end) for end in block.ends)
        first = np.exp(family.log_at_most(family.support.before(lower), values))[:, None]
        last = np.exp(family.log_at_most(upper, values))[:, None]
        excess = np.clip((grid - first) / np.maximum(last - first, 1e-300), 0, 1) - grid
        weighted, of_rows = block.frequencies[:, None] * excess, scores(block)
        outer = of_rows.T @ (sparse.diags_array(block.frequencies) @ of_rows)
        return weighted.sum(axis=0), excess.T @ weighted, of_rows.T @ weighted, outer

    total, square, cross, outer = face.sample.fold(sums, 2**13)
    outer = outer.toarray() if hasattr(outer, "toarray") else outer
    explained = cross.T @ np.linalg.solve(outer + np.diag(1e-10 * np.diag(outer) + 1e-300), cross)
    variances, axes = np.linalg.eigh((square - explained) / max(n - len(outer), 1))
    draws = rng.normal(size=(9999, len(grid))) @ (axes * np.sqrt(np.maximum(variances, 0))).T
    paths = np.vstack([total / math.sqrt(n), draws])
    statistics = np.column_stack(
        [np.abs(paths).max(axis=1) / math.sqrt(n), paths**2 @ (1 / (grid * (1 - grid) * steps))]
    )
    return statistics[0], np.mean(statistics >= statistics[0], axis=0), "multiplier bootstrap, a large-sample method"
