"""Reading the rows for some models: all of them if they are in memory, and otherwise the pilot that a survey gives."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from yudo._data.columns import Column, Labels
from yudo._data.rows import Rows, read_rows
from yudo._data.streams.gathering import vectors
from yudo._data.streams.passes import Selection, Stream
from yudo._data.streams.source import as_source
from yudo._data.streams.survey import Plan, survey
from yudo._errors import NEEDS_MEMORY
from yudo._models.binding import needed_columns
from yudo._models.formula import Formula, parse_formula
from yudo._models.latent.model import Latent
from yudo._models.likelihood import condenser
from yudo._models.model import Model, is_formula
from yudo._numerics.arrays import Array

#: Rows of each cell of a term that the pilot gets, so that the cell's slopes are not collinear there.
_ROWS_A_CELL = 8


def rows_for(models: Sequence[Model], y: Any, data: Any, weights: Any, missing: str) -> Rows:
    """With no models, for any family."""
    columns = list(dict.fromkeys(name for model in models for name in needed_columns(model)))
    plain = [model._family for model in models if not needed_columns(model)]
    if not (streamed := as_source(y, data, weights)):
        return read_rows(
            y, data, weights, columns, missing, condenser(plain[0]) if len(plain) == len(models) == 1 else None
        )
    if any(isinstance(model, Latent) for model in models):
        raise ValueError(f"A Latent model {NEEDS_MEMORY}")
    formulas = [parse_formula(slot) for model in models for slot in model._slots.values() if is_formula(slot)]
    condensers = [condenser(family) for family in plain if family.built_in]
    plan = Plan(
        functools.partial(_strata, formulas, any(model._family.is_nominal for model in models)),
        functools.partial(_measures, formulas),
        list(dict.fromkeys(filter(None, condensers))),
        wants_summary=not models or None in condensers,
        wants_tally=all(model._family.built_in for model in models),
    )
    source, y, weights = streamed
    return survey(Stream(source, Selection(y, weights, tuple(columns), missing)), plan).pilot()


def _with_parts(formulas: list[Formula]) -> list[Formula]:
    return [*formulas, *(bar.varying for formula in formulas for bar in formula.bars)]


def _measures(formulas: list[Formula], rows: Rows) -> dict[str, Array]:
    factors = [factor for formula in _with_parts(formulas) for factor in formula.factors]
    return {name: values for factor in factors for name, values in factor.measures(rows.columns).items()}


def _strata(formulas: list[Formula], is_nominal: bool, rows: Rows) -> list[tuple[list[Column], int]]:
    # A state that has levels does not look for a baseline, which one part may lack.
    value = functools.cache(lambda factor: factor.evaluate(rows.columns, {"levels": None}))
    strata: list[tuple[list[Column], int]] = [
        ([vector], 1)
        for vector in vectors(rows.y)
        if is_nominal and not isinstance(vector, Labels) and not rows.columns
    ]
    strata += [([rows.y], _ROWS_A_CELL)] if is_nominal and rows.columns and rows.y.ndim == 1 else []
    for formula in _with_parts(formulas):
        terms = [[value(factor) for factor in term if not factor.learns] for term in formula.terms]
        factors = [[own for own in term if isinstance(own, Labels) or _is_dummy(own)] for term in terms]
        strata += [(columns, _ROWS_A_CELL) for columns in factors if columns]
        strata += [([value(factor) for factor in bar.factors], 1) for bar in formula.bars]
    return strata


def _is_dummy(values: Array) -> bool:
    return values.ndim == 1 and all(np.all((some == 0) | (some == 1)) for some in (values[:64], values))
