"""Columns from whatever users hold: lists, arrays, and the series and frames of any data-frame library."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from yudo._errors import NEEDS_MEMORY, DataError, listing, suggestion
from yudo._numerics.arrays import Array


@dataclass(frozen=True)
class Labels:
    """A column of labels, each row an index into `levels`, or −1 where it is missing."""

    codes: Array
    levels: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.codes.shape)

    @property
    def ndim(self) -> int:
        return self.codes.ndim

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def seen(self) -> "Labels":
        """The same column without the levels that no row has."""
        used = np.bincount(self.codes.ravel(), minlength=len(self.levels)) > 0
        if used.all():
            return self
        levels = tuple(level for level, is_used in zip(self.levels, used, strict=True) if is_used)
        return Labels((np.cumsum(used) - 1)[self.codes], levels)

    def codes_in(self, levels: tuple[Any, ...]) -> Array:
        """Each row's index into other `levels`, or −1 where its label is not among them."""
        if levels is self.levels:
            return self.codes
        index = {level: code for code, level in enumerate(levels)}
        return np.array([index.get(level, -1) for level in self.levels] + [-1])[self.codes]


Column: TypeAlias = Array | Labels


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def as_column(values: Any, name: str) -> Column:
    """Numbers (in their own dtype, NaN where missing) or labels."""
    if isinstance(values, Labels):
        return values
    if is_dask(values):
        raise DataError(f"This {NEEDS_MEMORY}")
    if hasattr(values, "to_numpy") and not isinstance(values, np.ndarray):
        return _from_frame_library(values, name)
    if isinstance(values, np.ma.MaskedArray):
        gap: Any = np.nan if values.dtype.kind in "biuf" else None
        values = np.where(values.mask, gap, values.data)
    if isinstance(values, str | bytes | Mapping | set) or not (
        isinstance(values, Iterable) or hasattr(values, "__array__")
    ):
        raise DataError(f"{name} must be a list, an array or a column, not {type(values).__name__}.")
    if not hasattr(values, "__array__"):
        values = list(values)
        # NumPy would pad every string to the longest, and turn numbers among them into text.
        if any(issubclass(kind, str) for kind in set(map(type, values))):
            return _from_objects(values, name)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length.") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in (1, 2):
        raise DataError(f"{name} must be one column or a table of rows, but its shape is {array.shape}.")
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mMc":
        raise DataError(
            f"{name} holds {array.dtype} values. Convert them to real numbers, such as days since a start, "
            "or to text if they name groups."
        )
    if array.ndim == 2:
        cells = _from_objects(array.ravel().tolist(), name)
        is_labels = isinstance(cells, Labels)
        return Labels(cells.codes.reshape(array.shape), cells.levels) if is_labels else cells.reshape(array.shape)  # type: ignore[union-attr]
    return _from_objects(array.tolist(), name)


def _from_frame_library(values: Any, name: str) -> Column:
    if (text := str(getattr(values, "dtype", ""))) == "String" and hasattr(values, "to_physical"):
        return labels_of_text(values)
    if text in ("string", "str") and hasattr(values, "factorize"):
        codes, levels = values.factorize(sort=True)
        return Labels(codes, tuple(levels))
    array = values.to_numpy()
    is_factor = "categor" in (kind := str(getattr(values, "dtype", "")).lower()) or kind.startswith("enum")
    if array.ndim > 1 or (array.dtype != object and not is_factor):
        return as_column(array, name)
    import narwhals.stable.v2 as nw

    series = nw.from_native(values, series_only=True)
    objects = array.astype(object)
    objects[series.is_null().to_numpy()] = None
    # Only declared orders count: that of a Polars Categorical is an accident of reading.
    declared = kind == "category" or kind.startswith("enum")
    return _from_objects(objects.tolist(), name, series.cat.get_categories().to_list() if declared else None)


def labels_of_text(text: Any) -> Labels:
    """From a Polars series of strings."""
    import polars as pl

    levels = text.drop_nulls().unique().sort()
    return Labels(text.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy(), tuple(levels))


def _from_objects(values: list[Any], name: str, levels: list[Any] | None = None) -> Column:
    try:
        index = dict.fromkeys(values, -1)
    except TypeError:
        raise DataError(f"{name} must hold numbers or labels, not lists of them.") from None
    if levels is None:
        levels = [value for value in index if type(value) is str or not _is_missing(value)]
        if all(isinstance(level, Real | Decimal | np.bool_) for level in levels):
            return np.array([np.nan if _is_missing(value) else float(value) for value in values])
        levels = sorted_labels(levels)
    index.update(zip(levels, range(len(levels)), strict=True))
    return Labels(np.fromiter(map(index.__getitem__, values), np.intp, len(values)), tuple(levels))


def _is_missing(value: Any) -> bool:
    # Comparing pandas' NA gives neither True nor False.
    return value is None or (value == value) not in {True}


def sorted_labels(labels: Iterable[Any]) -> list[Any]:
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    levels, codes = np.unique(column, return_inverse=True)
    if levels.dtype.kind == "f" and np.all((levels % 1 == 0) & (np.abs(levels) < 2**53)):
        levels = levels.astype(np.int64)
    return Labels(codes, tuple(levels.tolist()))


def as_numbers(column: Column, name: str) -> Array:
    """Doubles, whatever the dtype: narrower ones wrap around or lose the digits that sums need."""
    if not isinstance(column, Labels):
        return column.astype(float, copy=False)
    words = [code for code, level in enumerate(column.levels) if not isinstance(level, Real)]
    if not (is_word := np.isin(column.codes, words)).any():
        return np.array([level if isinstance(level, Real) else np.nan for level in (*column.levels, None)], float)[
            column.codes
        ]
    unreadable = [code for code in words if not _reads_as_number(column.levels[code])]
    place = tuple(np.argwhere(stray if (stray := np.isin(column.codes, unreadable)).any() else is_word)[0])
    text = column.levels[column.codes[place]]
    raise DataError(f"{name} must hold numbers, but row {place[0]} holds the text {text!r}.")


def _reads_as_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


def missing_rows(column: Column) -> Array | None:
    """Which rows are missing, or None if none is."""
    if isinstance(column, Labels):
        return column.codes.reshape(len(column), -1).min(axis=1) < 0 if column.codes.min(initial=0) < 0 else None
    if column.dtype.kind != "f" or not np.isnan(column.min(initial=0)):
        return None
    return np.asarray(np.isnan(column).reshape(len(column), -1).any(axis=1))


def _cells(column: Column) -> Array:
    return np.array([*column.levels, None], object)[column.codes] if isinstance(column, Labels) else column


class Located(dict[str, Column]):
    """Columns from a source, such as a file, that has its own way to say where a row is."""

    def __init__(self, columns: Mapping[str, Column], where: Callable[[int], str], *, is_part: bool = False) -> None:
        super().__init__(columns)
        self.where, self.is_part = where, is_part


class Table:
    """The user's `data`: a data frame of any library, a dict of columns, or one row as a dict of values."""

    def __init__(self, data: Any) -> None:
        if is_dask(data):
            raise DataError(f"This {NEEDS_MEMORY}")
        if (
            data is not None
            and not hasattr(type(data), "collect")
            and not hasattr(data, "columns")
            and hasattr(data, "to_dict")
        ):
            data = data.to_dict()
        if isinstance(data, Mapping) and all(np.isscalar(value) for value in data.values()):
            data = {name: [value] for name, value in data.items()}
        self._data = data
        #: How messages name a row, counted from 0.
        self.where: Callable[[int], str] = data.where if isinstance(data, Located) else "row {}".format
        self.is_part = isinstance(data, Located) and data.is_part

    @property
    def names(self) -> list[Any]:
        if self._data is None:
            return []
        if isinstance(self._data, Mapping):
            return list(self._data)
        if not hasattr(type(self._data), "collect") and hasattr(self._data, "columns"):
            return list(getattr(self._data, "column_names", None) or self._data.columns)
        if isinstance(self._data, str | os.PathLike) or hasattr(type(self._data), "collect"):
            raise DataError(f"This {NEEDS_MEMORY}")
        raise DataError(f"data must be a data frame or a dict of columns, not {type(self._data).__name__}.")

    def __len__(self) -> int:
        return len(self._data[names[0]]) if (names := self.names) else 0

    def column(self, name: str) -> Column:
        if self._data is None:
            raise DataError(f"{name!r} names a column, but there is no data= to find it in.")
        if (count := (names := self.names).count(name)) == 0:
            raise DataError(f"The data have no column {name!r}. {suggestion(name, names)}")
        if count > 1:
            raise DataError(f"The data have {count} columns named {listing([name])}. Rename all but one.")
        return as_column(self._data[name], f"column {name!r}")

    def has_columns(self, source: Any) -> bool:
        """Whether `source` is a list of this table's names."""
        names = self.names if isinstance(source, list) and 0 < len(source) <= 10_000 else []
        return bool(names) and all(isinstance(item, str) and item in names for item in source)

    def read(self, source: Any, role: str) -> tuple[str, Column]:
        """What to call `source` in messages, and its values: it is a column name, several of them, or values."""
        if isinstance(source, str):
            return f"column {source!r}", self.column(source)
        if self.has_columns(source):
            parts = [self.read(item, role) for item in source]
            return (
                parts[0] if len(parts) == 1 else (role, as_column(np.column_stack([_cells(c) for _, c in parts]), role))
            )
        return role, as_column(source, role)
