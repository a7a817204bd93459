"""Rows that are whole examples, such as an image or a record of mixed types, read into one matrix and written back."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from yudo._data.censored import Censored
from yudo._data.columns import Column, Labels, Located, Table, as_column
from yudo._data.rows import Rows, read_rows
from yudo._errors import DataError, listing
from yudo._numerics.arrays import Array


@dataclass(frozen=True)
class Form:
    """How the user holds the examples."""

    #: Of one example.
    shape: tuple[int, ...]
    #: One for an array, or one for each column of a table.
    dtypes: tuple[str, ...]
    #: "numpy", "dict", or the library of a data frame.
    library: str = "numpy"
    names: tuple[Any, ...] = ()
    #: The labels of the columns that have them. The matrix holds their codes.
    levels: dict[int, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def is_image(self) -> bool:
        return len(self.shape) > 1

    def column(self, place: int) -> str:
        if self.is_image:
            return f"pixel {tuple(map(int, np.unravel_index(place, self.shape)))}"
        return f"column {self.names[place] if self.names else int(place)!r}"

    def written(self, matrix: Array, *, typed: bool = True) -> Any:
        """The matrix as the user's kind of array or table. Unless `typed`, numbers stay floats."""
        columns = dict(enumerate(matrix.T)) if self.names or self.levels else {}
        columns |= {j: np.array(labels, object)[matrix[:, j].astype(int)] for j, labels in self.levels.items()}
        if not self.names:
            cells = np.column_stack(list(columns.values())) if columns else matrix
            return cells.astype(self.dtypes[0] if typed or columns else float).reshape(len(matrix), *self.shape)
        dtypes = [dtype if typed or j in self.levels else "" for j, dtype in enumerate(self.dtypes)]
        if self.library == "dict":
            return {name: columns[j].astype(dtypes[j] or float) for j, name in enumerate(self.names)}
        if self.library == "pandas":
            return self._pandas(columns, dtypes)
        import narwhals.stable.v2 as nw

        lists = {name: columns[j].tolist() if j in self.levels else columns[j] for j, name in enumerate(self.names)}
        kinds = {name: getattr(nw, dtypes[j], None) for j, name in enumerate(self.names)}
        kinds |= {self.names[j]: nw.Enum(labels) for j, labels in self.levels.items() if dtypes[j] == "Enum"}
        casts = [nw.col(name).cast(kind) for name, kind in kinds.items() if kind not in (None, nw.Decimal, nw.Object)]
        return nw.from_dict(lists, backend=self.library).with_columns(casts).to_native()  # type: ignore[arg-type]

    def _pandas(self, columns: dict[int, Array], dtypes: list[str]) -> Any:
        import pandas as pd

        def series(j: int) -> Any:
            is_factor = dtypes[j] in ("category", "ordered")
            kind = pd.CategoricalDtype(self.levels[j], dtypes[j] == "ordered") if is_factor else dtypes[j] or float
            return pd.Series(columns[j]).astype(kind)

        return pd.DataFrame({name: series(j) for j, name in enumerate(self.names)})


def read_examples(
    y: Any, data: Any, weights: Any, missing: str = "raise", others: Iterable[str] = (), like: Form | None = None
) -> tuple[Rows, Form]:
    """The examples, each flattened to a row of `Rows.y`. With `like`, in the order and the codes of that form."""
    if isinstance(y, Censored):
        raise DataError("A deep model has no tails to censor.")
    wanted = [y] if isinstance(y, str) else y if isinstance(y, list) and data is not None else None
    if wanted and all(isinstance(name, str) for name in wanted):
        rows, form = _from_table(data, wanted, data, weights, missing, others)
    elif isinstance(y, Mapping) or hasattr(y, "columns"):
        names = like.names if like and like.names else Table(y).names
        rows, form = _from_table(y, names, data, weights, missing, others)
    else:
        rows, form = _from_array(y, data, weights, missing, others)
    return (_recoded(rows, form, like), like) if like else (rows, form)


def _from_array(y: Any, data: Any, weights: Any, missing: str, others: Iterable[str]) -> tuple[Rows, Form]:
    try:
        shape = np.shape(y)
    except ValueError:
        raise DataError("The rows of y differ in shape.") from None
    if len(shape) > 4:
        raise DataError(f"y must be rows (n, d) or images (n, h, w[, c]), but its shape is {shape}.")
    if 0 in shape:
        raise DataError("y is empty.")
    rows = read_rows(np.reshape(y, (shape[0], -1)) if len(shape) > 2 else y, data, weights, others, missing)
    if not isinstance(rows.y, Labels):
        return replace(rows, y=rows.y.reshape(len(rows.y), -1), scanned=None), Form(shape[1:], (rows.y.dtype.name,))
    codes = rows.y.codes.reshape(len(rows.y), -1)
    parts = [as_column(np.array(rows.y.levels, object)[column], "y") for column in codes.T]
    matrix, levels = _matrix(parts)
    return replace(rows, y=matrix), Form(shape[1:], ("object",), levels=levels)


def _from_table(
    source: Any, names: Iterable[Any], data: Any, weights: Any, missing: str, others: Iterable[str]
) -> tuple[Rows, Form]:
    table, names, beside = Table(source), tuple(names), Table(source if data is None else data)
    columns = {name: table.column(name) for name in names}
    if not columns or not len(columns[names[0]]):
        raise DataError("y is empty.")
    if wide := [name for name, column in columns.items() if column.ndim > 1]:
        raise DataError(f"Each cell of {listing(wide)} must hold one value.")
    located = Located(columns | {name: beside.column(name) for name in others}, table.where)
    frequencies = None if weights is None else beside.read(weights, "weights")[1]
    rows = read_rows(np.zeros(len(columns[names[0]])), located, frequencies, located, missing)
    matrix, levels = _matrix([rows.columns[name] for name in names])
    library, dtypes = _types(source, columns)
    origin = {"columns": list(map(str, names)), "text": rows.origin.get("text", [])}
    return replace(rows, y=matrix, scanned=None, origin=origin), Form((len(names),), dtypes, library, names, levels)


def _matrix(columns: list[Column]) -> tuple[Array, dict[int, tuple[Any, ...]]]:
    matrix = np.column_stack([column.codes if isinstance(column, Labels) else column for column in columns])
    return matrix.astype(float), {j: column.levels for j, column in enumerate(columns) if isinstance(column, Labels)}


def _types(source: Any, columns: dict[Any, Column]) -> tuple[str, tuple[str, ...]]:
    if isinstance(source, Mapping):
        return "dict", tuple("object" if isinstance(c, Labels) else c.dtype.name for c in columns.values())
    import narwhals.stable.v2 as nw

    frame = nw.from_native(source, eager_only=True)
    if not frame.implementation.is_pandas():
        return str(frame.implementation), tuple(type(frame.schema[name]).__name__ for name in columns)
    dtypes = [source.dtypes[name] for name in columns]
    return "pandas", tuple("ordered" if getattr(dtype, "ordered", False) else str(dtype) for dtype in dtypes)


def _recoded(rows: Rows, form: Form, like: Form) -> Rows:
    is_turned = form.is_image and like.is_image and form.shape[:2] != like.shape[:2]
    if math.prod(form.shape) != math.prod(like.shape) or is_turned:
        raise DataError(f"The model was fitted to rows of shape {like.shape}, but those of y have shape {form.shape}.")
    assert isinstance(rows.y, np.ndarray)
    matrix = rows.y.astype(float) if form.levels or like.levels else rows.y
    if like.names and form.names != like.names and set(form.names) == set(like.names):
        order = [form.names.index(name) for name in like.names]
        matrix = matrix[:, order]
        form = replace(form, levels={order.index(j): labels for j, labels in form.levels.items()})
    for j in form.levels.keys() - like.levels.keys():
        raise DataError(f"The model was fitted to numbers in {like.column(j)}, which now holds text.")
    for j, labels in like.levels.items():
        seen, codes = np.unique(matrix[:, j], return_inverse=True)
        own = tuple(form.levels[j][int(code)] for code in seen) if j in form.levels else tuple(seen.tolist())
        matrix[:, j] = Labels(codes, own).codes_in(labels)
        if matrix[row := matrix[:, j].argmin(), j] < 0:
            raise DataError(f"In {like.column(j)}, {rows.where(row)} holds {own[codes[row]]!r}, which was never seen.")
    return replace(rows, y=matrix)


def as_plain_rows(rows: Rows, form: Form) -> Rows:
    """The same rows as the other models take them: labels in place of their codes, and one column as a vector."""
    assert isinstance(rows.y, np.ndarray)
    cells = (
        replace(form, shape=rows.y.shape[1:], names=(), dtypes=("object",)).written(rows.y) if form.levels else rows.y
    )
    return replace(rows, y=as_column(cells, rows.name), headers=tuple(map(str, form.names)))
