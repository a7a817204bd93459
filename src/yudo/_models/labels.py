"""Turning labels into the codes that families compute with, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from yudo._data.columns import Column, Labels, as_column, as_labels, as_numbers, missing_rows, sorted_labels
from yudo._data.rows import Rows
from yudo._errors import DataError, listing, suggestion
from yudo._families.discrete.bernoulli import Bernoulli
from yudo._families.discrete.categorical import Categorical
from yudo._families.discrete.multinomial import Multinomial
from yudo._families.family import Family
from yudo._numerics.arrays import Array, Numbers, Params
from yudo._numerics.points import Points


def learn_labels(family: Family, fixed: Params, rows: Rows) -> tuple[Family, Array | None]:
    """The family with what it learns from the response, and the response's codes if it is not taken as numbers."""
    if isinstance(family, Categorical):
        return _learn_categories(family, fixed, rows)
    if isinstance(family, Bernoulli) and (family.labels or isinstance(rows.y, Labels)):
        return learn_success(family, rows)
    if isinstance(family, Multinomial) and rows.y.ndim == 2:
        totals = as_numbers(rows.y, rows.name).sum(axis=1)
        if family.totals is not None and np.any(wrong := totals != family.totals.low):
            row = np.argmax(wrong)
            raise DataError(f"{rows.where(row).capitalize()} sums to {totals[row]:g}, but n is {family.totals.low:g}.")
        distinct, places = np.unique(totals, return_inverse=True)
        return replace(family, totals=Points(distinct, np.bincount(places, rows.weights))), None
    return family, None


def _learn_categories(family: Categorical, fixed: Params, rows: Rows) -> tuple[Family, Array]:
    if rows.upper is not None:
        raise DataError("Labels cannot be censored.")
    labels = family.labels
    if isinstance(rows.y, np.ndarray) and rows.y.ndim == 2:
        labels = labels or tuple(range(rows.y.shape[1]))
        codes = _one_hot_codes(rows.y, len(labels))
        if (codes < 0).any():
            raise DataError(
                f"{rows.where(np.argmin(codes)).capitalize()} of {rows.name} is not one-hot (a single 1 among zeros). "
                "For rows of counts use Multinomial."
            )
    else:
        column = as_labels(rows.y).seen()
        if labels is None and "p" in fixed and set(column.levels) <= set(numbered := range(fixed["p"].shape[-1])):
            labels = tuple(numbered)
        if labels is None:
            in_order = sorted_labels(column.levels)
            labels = column.levels if tuple(in_order) == column.levels else tuple(in_order)
        codes = column.codes_in(labels)
        if (codes < 0).any():
            row = np.argmin(codes)
            label = column.levels[column.codes[row]]
            raise DataError(
                f"{rows.where(row).capitalize()} of {rows.name} holds {label!r}, which is not among the categories. "
                "categories= must list every label, seen or not."
            )
    family = replace(family, labels=labels)
    if fault := family.fault(fixed):
        raise DataError(f"{fault}. Say which labels they belong to with categories=.")
    return family, codes.astype(float)


def _one_hot_codes(rows: Array, width: int) -> Array:
    if rows.shape[1] != width:
        raise DataError(f"One-hot rows have {rows.shape[1]} columns, but there are {width} categories.")
    return np.where((np.count_nonzero(rows, axis=1) == 1) & (rows.max(axis=1) == 1), rows.argmax(axis=1), -1)


def learn_success(family: Bernoulli, rows: Rows) -> tuple[Family, Array]:
    column = as_labels(rows.y).seen()
    if len(column.levels) > 2:
        raise DataError(f"Bernoulli takes two labels, but {rows.name} has {listing(column.levels)}. Try Categorical.")
    if family.labels is None:
        if set(column.levels) <= {0, 1}:
            return family, as_numbers(column, rows.name)
        raise DataError(
            f"{rows.name} holds the labels {listing(column.levels)}. "
            f"Say which one counts, as in Bernoulli(success={column.levels[-1]!r})."
        )
    failure, success = family.labels
    others = [level for level in column.levels if level != success]
    if len(others) > 1:
        raise DataError(f"success={success!r} is not a label of {rows.name}. {suggestion(str(success), others)}")
    family = replace(family, labels=(others[0] if others else failure, success))
    return family, (column.codes_in((success,)) == 0).astype(float)


def encode(family: Family, y: Any) -> Array:
    """New values as the family's numbers. A label that it does not know becomes −1, which has no probability."""
    labels = getattr(family, "labels", None)
    if labels is None and not isinstance(family, Categorical) and (np.isscalar(y) or isinstance(y, np.ndarray)):
        return np.asarray(y, float)
    column: Column = as_column([y] if np.isscalar(y) else y, "y")
    if isinstance(family, Categorical) and isinstance(column, np.ndarray) and column.ndim == 2:
        return _one_hot_codes(column, len(labels) if labels else column.shape[1]).astype(float)
    if labels is None:
        codes = (
            as_numbers(column, "y")
            if isinstance(y, Labels) or np.ndim(y) < 2
            else as_numbers(column, "y").reshape(np.shape(y))
        )
    else:
        codes = as_labels(column).codes_in(labels).astype(float)
        if labels[0] is None:
            codes = np.maximum(codes, 0)
        if (gaps := missing_rows(column)) is not None:
            codes[gaps] = np.nan
    return codes.reshape(()) if np.isscalar(y) else codes


def decode(family: Family, codes: Numbers) -> Numbers:
    labels = getattr(family, "labels", None)
    if labels is None:
        return codes
    kinds = set(map(type, labels))
    table = np.array(labels) if kinds in ({int}, {float}, {bool}) else np.fromiter(labels, object, len(labels))
    return table[np.asarray(codes, int)]


def label_options(family: Family) -> dict[str, Any]:
    """The arguments, besides slots, that make a model of this family."""
    if isinstance(family, Categorical):
        return {"categories": family.labels}
    if isinstance(family, Bernoulli) and family.labels:
        return {"success": family.labels[1]}
    if isinstance(family, Multinomial) and family.totals and family.totals.low == family.totals.high:
        return {"n": float(family.totals.low)}
    return {}
