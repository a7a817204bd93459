"""The columns and groups that a term such as (x|g) makes from data."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._data.columns import Labels, as_labels
from yudo._data.rows import Rows
from yudo._errors import FitError
from yudo._models.formula import INTERCEPT, Bar, expand, first_states
from yudo._numerics.arrays import Array

MOST_COLUMNS = 12


@dataclass(frozen=True)
class Members:
    """Each row's group, and its values of the columns whose coefficients vary by group."""

    groups: Array
    columns: Array

    def __getitem__(self, rows: Array | slice) -> "Members":
        return Members(self.groups[rows], self.columns[rows])


@dataclass(frozen=True, eq=False)
class Effect:
    """Coefficients that vary between groups, normally and with any covariance."""

    bar: Bar
    states: dict[str, dict[str, Any]]
    #: Which of the bar's columns these are, and their names.
    places: list[int]
    names: list[str]
    levels: tuple[Any, ...]
    #: The columns are stored times this, which makes them orthonormal.
    whitener: Array

    @property
    def group(self) -> str:
        return self.bar.group

    def label(self, i: int) -> str:
        return self.group if self.names[i] == INTERCEPT else f"{self.names[i]}|{self.group}"

    def keys(self, slot: str) -> list[str]:
        """The names of the sds, and then of the correlations."""
        pairs = itertools.combinations(self.names, 2)
        sds = [f"{slot}.sd({self.label(i)})" for i in range(len(self.names))]
        return sds + [f"{slot}.cor({first}, {second}|{self.group})" for first, second in pairs]

    def factors(self, spreads: list[Array]) -> Array:
        """Square roots of the covariance of the whitened columns' effects, from arrays of what `keys` name."""
        width = len(self.names)
        sds, correlations = np.column_stack(spreads[:width]), np.tile(np.eye(width), (len(spreads[0]), 1, 1))
        for (i, j), correlation in zip(itertools.combinations(range(width), 2), spreads[width:], strict=True):
            correlations[:, j, i] = correlation
        variances, axes = np.linalg.eigh(correlations)
        return np.linalg.solve(self.whitener, sds[:, :, None] * axes * np.sqrt(np.maximum(variances, 0))[:, None])

    def members(self, rows: Rows) -> tuple[Members, tuple[Any, ...]]:
        """New rows, and the levels that their groups refer to."""
        groups, levels = _groups(self.bar, rows)
        return Members(groups, _columns(self.bar, rows, self.states)[1][:, self.places] @ self.whitener), levels

    def known_members(self, rows: Rows) -> Members:
        """Other rows of the fitted groups."""
        members, levels = self.members(rows)
        return Members(Labels(members.groups, levels).codes_in(self.levels), members.columns)


def _columns(bar: Bar, rows: Rows, states: dict[str, dict[str, Any]]) -> tuple[list[str], Array]:
    blocks = expand(bar.varying, rows, states)[0]
    names = [name for block in blocks for name in block.names]
    if len(names) > MOST_COLUMNS:
        raise ValueError(
            f"{len(names):,} coefficients vary by {bar.group} in the formula; the limit is {MOST_COLUMNS}."
        )
    columns = [np.broadcast_to(column, len(rows.y)) for block in blocks for column in block.columns(slice(None))]
    return names, np.column_stack(columns).astype(float)


def _groups(bar: Bar, rows: Rows) -> tuple[Array, tuple[Any, ...]]:
    factors = [as_labels(factor.evaluate(rows.columns, {})).seen() for factor in bar.factors]
    if len(factors) == 1:
        return factors[0].codes, factors[0].levels
    codes = np.zeros(len(rows.y), int)
    for factor in factors:
        _, firsts, codes = np.unique(codes * len(factor.levels) + factor.codes, return_index=True, return_inverse=True)
    return codes, tuple(tuple(factor.levels[factor.codes[row]] for factor in factors) for row in firsts)


def build_effects(bar: Bar, rows: Rows) -> list[tuple[Effect, Members]]:
    states = first_states(bar.varying, rows)
    (names, columns), (groups, levels) = _columns(bar, rows, states), _groups(bar, rows)
    if len(levels) < 2:
        raise FitError(f"{bar.group} has a single level, so no variance between its groups can be estimated.")
    built = []
    for places in [list(range(len(names)))] if bar.is_correlated else [[i] for i in range(len(names))]:
        triangle = np.linalg.qr(columns[:, places], mode="r") / np.sqrt(len(columns))
        if len(triangle) < len(places) or np.any(np.abs(np.diag(triangle)) <= 1e-10 * np.linalg.norm(triangle, axis=0)):
            raise FitError(f"The columns that vary by {bar.group} are collinear: {', '.join(names)}.")
        effect = Effect(bar, states, places, [names[i] for i in places], levels, np.linalg.inv(triangle))
        built.append((effect, Members(groups, columns[:, places] @ effect.whitener)))
    return built
