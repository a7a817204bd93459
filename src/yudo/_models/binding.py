"""Joining a model to rows of data, after checking that it could have produced them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk, Sample
from yudo._data.columns import as_numbers
from yudo._data.rows import Rows
from yudo._data.streams.sample import Streamed
from yudo._data.summaries import shifted
from yudo._errors import DataError
from yudo._families.family import Family, Param, Role
from yudo._models.custom import examined
from yudo._models.design import Collinear, Predictor, build_design
from yudo._models.formula import INTERCEPT, parse_formula
from yudo._models.labels import encode, learn_labels
from yudo._models.likelihood import Likelihood
from yudo._models.mixtures.model import Mixture, for_rows
from yudo._models.model import Model, in_range, is_formula, public_name, requirement
from yudo._numerics.arrays import Array, Params

_MOST_WIDENINGS = 50


def needed_columns(model: Model) -> list[str]:
    texts = [slot for slot in model._slots.values() if isinstance(slot, str)]
    return list(
        dict.fromkeys(c for text in texts for c in (parse_formula(text).columns if is_formula(text) else [text]))
    )


def given_values(model: Model, rows: Rows) -> tuple[Params, dict[str, Array]]:
    """The parameters that are fixed for all rows, and those that are known row by row."""
    fixed, per_row = {}, {}
    for param in model._family.params:
        slot, name = model._slots[param.name], public_name(param.name)
        if isinstance(slot, Model):
            raise ValueError(f"{name} holds a distribution, which is a prior. Use yudo.posterior for that.")
        if isinstance(slot, str) and not is_formula(slot):
            per_row[param.name] = _column_values(model._family, param, slot, rows)
        elif np.ndim(slot) > param.ndim and (model._family.built_in or len(slot) == rows.n_given):
            if rows.survey:
                raise DataError(f"The data are streamed, so {name} must name one of their columns.")
            if len(slot) != rows.n_given or (model._family.built_in and slot.ndim > param.ndim + 1):
                raise DataError(f"{name} has {len(slot):,} values, but {rows.name} has {rows.n_given:,} rows.")
            per_row[param.name] = slot if rows.positions is None else slot[rows.positions]
        elif slot is not None and not isinstance(slot, str):
            if np.ndim(slot) < param.ndim:
                raise ValueError(f"{name} needs one number for each column here. One for all serves only as a prior.")
            fixed[param.name] = np.asarray(slot, float)[()]
    return fixed, per_row


def _column_values(family: Family, param: Param, column: str, rows: Rows) -> Array:
    values = np.array(as_numbers(rows.columns[column], f"column {column!r}"))
    if values.ndim <= param.ndim:
        raise ValueError(f"{param.name} of {family.name} is not a single number, so it cannot be a column.")
    if not np.all(fine := in_range(param, values)):
        row = np.argmin(fine)
        raise DataError(
            f"{public_name(param.name)} of {family.name} must be {requirement(param)}, "
            f"but column {column!r} holds {values[row]} in {rows.where(row)}."
        )
    return values


def bind(model: Model, rows: Rows) -> Likelihood:
    for _ in range(_MOST_WIDENINGS):
        try:
            return _bound(model, rows)
        except Collinear as error:
            # A pilot may lack the few rows that tell some columns apart.
            if not (wider := rows.survey and rows.survey.widened(error.values)):
                raise
            rows = wider.pilot()
    return _bound(model, rows)


def _bound(model: Model, rows: Rows) -> Likelihood:
    model, classes = for_rows(model, rows) if isinstance(model, Mixture) else (model, None)
    fixed, per_row = given_values(model, rows)
    family, codes = learn_labels(model._family, fixed, rows) if classes is None else (model._family, classes)
    sample, columns = _checked(family, fixed, per_row, codes, rows), dict[str, Any](per_row)
    predictors = {}
    for param in family.params:
        if is_formula(text := model._slots[param.name]):
            if param.end and param.name != "loc":
                raise ValueError(f"{param.name} is an end of the support of {family.name}, and cannot take a formula.")
            predictors[param.name], columns[param.name] = build_design(parse_formula(text), rows, param.name)
    sample = _with_columns(sample, columns)
    if rows.survey:
        sample = Streamed(rows.survey, sample, _Binder(model, family, codes is not None, predictors))
    likelihood = Likelihood(family, fixed, sample, predictors)
    if likelihood.has_effects and (likelihood.is_kinked or any(p.ndim or p.end for p in likelihood.free)):
        raise ValueError(
            f"Random effects need a smooth density whose parameters are single numbers, which {family.name} lacks."
        )
    return _centred(likelihood) if family.built_in else examined(likelihood, rows)


@dataclass(frozen=True)
class _Binder:
    """Makes the sample of any part of a stream, with the labels, levels and scaling that its pilot gave."""

    model: Model
    family: Family
    is_coded: bool
    predictors: dict[str, Predictor]

    def __call__(self, rows: Rows) -> Sample:
        fixed, per_row = given_values(self.model, rows)
        sample = _checked(self.family, fixed, per_row, encode(self.family, rows.y) if self.is_coded else None, rows)
        return _with_columns(sample, per_row | {name: own.design(rows) for name, own in self.predictors.items()})


def _checked(family: Family, fixed: Params, per_row: Params, codes: Array | None, rows: Rows) -> Sample:
    sample = rows.sample if codes is None else Sample.of(codes, None, rows.weights)
    if family.built_in:
        y = as_numbers(rows.y, rows.name) if codes is None and sample.is_censored else sample.first.y
        _check_shape(family, fixed, y, rows)
        _check_support(family, fixed | per_row, sample, y, rows)
    return sample


def _with_columns(sample: Sample, columns: dict[str, Any]) -> Sample:
    def attached(chunk: Chunk) -> Chunk:
        return replace(chunk, columns={k: v if chunk.rows is None else v[chunk.rows] for k, v in columns.items()})

    return sample.changed(attached) if columns else sample


def _unknown(family: Family) -> Params:
    return {param.name: np.float64(np.nan) for param in family.params}


def _check_shape(family: Family, fixed: Params, y: Array, rows: Rows) -> None:
    if not family.support.ndim:
        if y.ndim > 1:
            raise DataError(f"{family.name} takes one column, but {rows.name} has {y.shape[1]}.")
        return
    if y.ndim == 1:
        raise DataError(f"{family.name} takes a table with two columns or more, but {rows.name} is one column.")
    for name, value in fixed.items():
        if name != "weights" and value.ndim and value.shape[-1] != y.shape[1]:
            raise DataError(f"{name} is for {value.shape[-1]} columns, but {rows.name} has {y.shape[1]}.")


def _check_support(family: Family, known: Params, sample: Sample, y: Array, rows: Rows) -> None:
    support = family.support
    low, high = family.bounds(**_unknown(family) | known)
    if rows.upper is None:
        # The ends settle it for most large samples, with no pass over the rows.
        ends = np.array([sample.low, sample.high])
        if not (support.ndim or support.zero_atom or np.ndim(low) or np.ndim(high)):
            is_whole = not support.discrete or all(sample.map(lambda block: np.array_equal(block.y, np.rint(block.y))))
            if is_whole and support.spans(ends).all() and not (sample.low < low or sample.high > high):
                return
        is_table_in_range = support.ndim and not support.sums_to_one and support.spans(ends).all()
        if is_table_in_range and (not support.discrete or np.array_equal(y, np.rint(y))):
            return
        upper, impossible = y, ~support.contains(y)
    else:
        upper = rows.upper
        first, last = np.fmax(y, np.fmax(low, support.low)), np.fmin(upper, np.fmin(high, support.high))
        empty = np.ceil(first) > np.floor(last) if support.discrete else first >= last
        holds_atom = support.zero_atom & (y <= 0) & (upper >= 0)
        impossible = np.where(y == upper, ~support.contains(y), empty & ~holds_atom)
    beyond = np.zeros(len(y), bool) if support.ndim else (upper < low) | (y > high)
    if not (wrong := impossible | beyond).any():
        return
    row = int(np.argmax(wrong))
    value = np.array2string(y[row], threshold=8) if y.ndim > 1 else f"{y[row]:.15g}"
    if y.ndim == 1 and y[row] != upper[row]:
        value = f"the interval from {value} to {upper[row]:.15g}"
    allowed = support.description
    if beyond[row] and (rows.upper is not None or not impossible[row]):
        ends_here = (np.broadcast_to(end, len(y))[row] for end in (np.fmax(low, -np.inf), np.fmin(high, np.inf)))
        allowed = "values from {:.15g} to {:.15g} here".format(*ends_here)
    others = f", and {wrong.sum() - 1:,} more cannot occur either" if wrong.sum() > 1 and not rows.is_part else ""
    raise DataError(
        f"{family.name} takes {allowed}, but {rows.where(row)} of {rows.name} holds {value}{others}. "
        + _advice(family, y[row], upper[row])
    )


def _advice(family: Family, value: Array, upper: Array) -> str:
    support = family.support
    if support.sums_to_one:
        return "Divide each row by its sum; a share of exactly 0 cannot occur."
    if np.ndim(value) == 0 and value == upper == 0 == support.low and not support.discrete:
        return "If the zeros are real, use ZeroInflated; if they are below a detection limit, use Censored.left."
    if np.ndim(value) == 0 and support.discrete and value % 1 > 0:
        return "For measurements, use a continuous family."
    return "Correct the data, or choose a model that allows such values."


def _centred(likelihood: Likelihood) -> Likelihood:
    """The likelihood on data measured from their middle, if they lie so far from zero that it matters."""
    family, sample = likelihood.family, likelihood.sample
    locations = [param for param in family.params if param.role is Role.LOCATION]
    predictors = [likelihood.predictors[p.name] for p in locations if p.name in likelihood.predictors]
    if (
        not any(param in likelihood.free for param in locations)
        or family.support.low > -math.inf
        or family.support.zero_atom
        or not family.translates
        or family.support.ndim
        or any(predictor.names[0] != INTERCEPT for predictor in predictors)
    ):
        return likelihood
    chunk = sample.first
    thin = np.sort(chunk.y[:: len(chunk) // 64 + 1])
    origin = float(thin[len(thin) // 2])
    is_far = abs(origin) > 1e3 * (thin[3 * len(thin) // 4] - thin[len(thin) // 4] or sample.high - sample.low)
    has_ends = any(param.end for param in family.params) or any(limit.pins for limit in family.limits)
    if not is_far or (has_ends and any(end - origin + origin != end for end in (sample.low, sample.high))):
        return likelihood
    names = frozenset(param.name for param in locations)
    fixed = {name: value - origin if name in names else value for name, value in likelihood.fixed.items()}
    moved = shifted(sample, origin, names & frozenset(likelihood.per_row))
    return replace(likelihood, fixed=fixed, sample=moved, origin=origin)
