"""Lining up the response, weights and covariates, and dealing with rows that are missing or weigh nothing."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from yudo._data.censored import Censored
from yudo._data.chunks import BLOCK, Sample, Scan, Visitor, scan
from yudo._data.columns import Column, Labels, Table, as_numbers, missing_rows
from yudo._errors import DataError
from yudo._numerics.arrays import Array
from yudo._numerics.lazy import cached_property
from yudo._numerics.threads import parallel_map, spans

if TYPE_CHECKING:
    from yudo._data.streams.survey import Survey

#: Up to this many rows and values, a fit keeps its own copy. Beyond it a copy would cost more than the fit.
_LARGEST_COPY = 2**18
_LARGEST_TABLE = 2**23


class NoRows(DataError):
    def __init__(self, message: str, n_given: int = 0, n_dropped: int = 0) -> None:
        super().__init__(message)
        self.n_given, self.n_dropped = n_given, n_dropped


@dataclass(frozen=True)
class Rows:
    """The usable rows. For censored data, `y` holds the lower ends."""

    name: str
    y: Column
    upper: Array | None
    weights: Array | None
    #: Columns of `data`, by name.
    columns: dict[str, Column]
    #: Each row's place in the user's data, if some were left out.
    positions: Array | None
    n_dropped: int
    n_given: int
    locate: Callable[[int], str]
    scanned: Scan | None = None

    #: The columns that are known to hold only finite numbers.
    finite: frozenset[str] = frozenset()
    #: The names of y's columns, if it came as a data frame.
    headers: tuple[str, ...] = ()
    #: The columns that y came from, by their roles, where they have names.
    origin: dict[str, Any] = field(default_factory=dict)
    #: Whether there are other rows beside these, so that a count among them would mislead.
    is_part: bool = False
    #: Where these are only the pilot of rows that are streamed: what the first pass found.
    survey: "Survey | None" = None

    def where(self, row: Any) -> str:
        """One of these rows, as the user would find it."""
        return self.locate(int(row if self.positions is None else self.positions[row]))

    def some(self, kept: Array) -> "Rows":
        return replace(
            self,
            y=self.y[kept],
            upper=None if self.upper is None else self.upper[kept],
            weights=None if self.weights is None else self.weights[kept],
            columns={name: column[kept] for name, column in self.columns.items()},
            positions=kept if self.positions is None else self.positions[kept],
            scanned=None,
        )

    @cached_property
    def sample(self) -> Sample:
        """The numeric response alone. Models that need no columns share it, and so its summaries."""
        return Sample.of(as_numbers(self.y, self.name), self.upper, self.weights, scanned=self.scanned)

    @property
    def is_borrowed(self) -> bool:
        """Whether the user may still hold, and change, these very arrays."""
        return _is_large(self.y)


def _is_large(column: Column) -> bool:
    return len(column) > _LARGEST_COPY or math.prod(column.shape) > _LARGEST_TABLE


def read_rows(
    y: Any, data: Any, weights: Any, names: Iterable[str] = (), missing: str = "raise", visitor: Visitor | None = None
) -> Rows:
    """The rows of `y`, with the named columns of `data`."""
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    table = Table(data)
    responses: dict[str, Any] = dict(y._columns(table) if isinstance(y, Censored) else [table.read(y, "y")])
    name, first = next(iter(responses.items()))
    covariates = {column: table.column(column) for column in names}
    everything = responses | {f"column {column!r}": values for column, values in covariates.items()}
    frequencies = None
    if weights is not None:
        weights_name, column = table.read(weights, "weights")
        everything[weights_name] = frequencies = _frequencies(column, weights_name, table)
    for other, column in everything.items():
        if len(column) != len(first):
            raise DataError(f"{other} has {len(column):,} rows, but {name} has {len(first):,}.")
    if len(first) == 0:
        raise NoRows(f"{name} is empty.")

    # One pass over a large response finds its ends and shows that nothing in it is missing.
    is_plain = isinstance(first, np.ndarray) and not isinstance(y, Censored)
    scanned = scan(np.asarray(first), visitor if weights is None and first.ndim == 1 else None) if is_plain else None
    finite = _finite_columns(covariates)
    whole = {f"column {column!r}" for column in finite} | ({name} if scanned and not np.isnan(scanned.low) else set())
    positions, n_dropped = _usable({k: v for k, v in everything.items() if k not in whole}, frequencies, missing, table)
    if positions is not None and len(positions) == 0:
        message = f"No rows are left: each is missing a value or has weight 0 ({len(first):,} in all)."
        raise NoRows(message, len(first), n_dropped)

    def kept(column: Any) -> Any:
        if positions is not None:
            return column[positions]
        return column.copy() if isinstance(column, np.ndarray) and not _is_large(column) else column

    responses = {key: kept(column) for key, column in responses.items()}
    lower, upper = (
        y._ends(responses, lambda i: table.where(i if positions is None else int(positions[i])))
        if isinstance(y, Censored)
        else (responses[name], None)
    )
    if upper is not None and np.array_equal(lower, upper):
        upper = None
    return Rows(
        name,
        lower,
        upper,
        None if frequencies is None else kept(frequencies),
        {column: values if positions is None else values[positions] for column, values in covariates.items()},
        positions,
        n_dropped,
        len(first),
        table.where,
        scanned if positions is None else None,
        finite,
        tuple(map(str, getattr(y, "columns", ()))),
        with_text(named_columns(y, table), first, covariates),
        table.is_part,
    )


def with_text(origin: dict[str, Any], y: Column, columns: dict[str, Column]) -> dict[str, Any]:
    """With the names of the columns of text, so that a file in which they hold only digits is read the same way."""
    everything = dict.fromkeys(origin.get("columns", ()), y) | columns
    text = [name for name, own in everything.items() if isinstance(own, Labels) and str in map(type, own.levels)]
    return origin | {"text": text} if text else origin


def named_columns(y: Any, table: Table) -> dict[str, Any]:
    """The names of y's columns, in the terms of the command line's options."""
    if isinstance(y, Censored):
        named = {role: getattr(source, "name", source) for role, source in y._sources.items()}
        if not all(isinstance(name, str) for name in named.values()):
            return {}
        return named if "lower" in named else {"columns": [named.pop(next(iter(named)))]} | named
    names = y if table.has_columns(y) else getattr(y, "columns", None)
    names = [getattr(y, "name", y)] if names is None else list(names)
    return {"columns": names} if all(isinstance(name, str) and name for name in names) else {}


def read_covariates(data: Any, names: Iterable[str]) -> Rows:
    """The named columns of `data`, for rows that have no response."""
    if not (count := len(Table(data))):
        raise DataError("data has no rows.")
    return replace(read_rows(np.zeros(count), data, None, names), name="data")


def held_out_weights(count: int, weights: Array | None, share: float, rng: np.random.Generator) -> Array:
    """How much of each row's weight to hold out."""
    if weights is None:
        return np.asarray(rng.permutation(count) < round(share * count), float)
    # A row of weight w is w observations, and each of them is held out on its own.
    return np.asarray(rng.binomial(weights.astype(np.int64), share) + weights % 1 * (rng.random(count) < share))


def _finite_columns(columns: dict[str, Column]) -> frozenset[str]:
    """Checked a block at a time, since the columns of a frame may be interleaved in memory."""
    numeric = {name: column for name, column in columns.items() if isinstance(column, np.ndarray) and column.ndim == 1}
    if not numeric:
        return frozenset()
    blocks = spans(len(next(iter(numeric.values()))), BLOCK)
    sums = np.sum(parallel_map(lambda rows: [np.add.reduce(column[rows]) for column in numeric.values()], blocks), 0)
    return frozenset(name for name, total in zip(numeric, sums, strict=True) if np.isfinite(total))


def _frequencies(column: Column, name: str, table: Table) -> Array:
    weights = as_numbers(column, name)
    if weights.ndim != 1:
        raise DataError(f"{name} must be a single column.")
    if (wrong := (weights < 0) | (weights == np.inf)).any():
        row = np.argmax(wrong)
        raise DataError(f"{name} must be finite and not negative, but {table.where(int(row))} holds {weights[row]:g}.")
    return weights


def _usable(columns: dict[str, Column], weights: Array | None, missing: str, table: Table) -> tuple[Array | None, int]:
    """The places of the rows to keep (None for all), and how many were dropped as missing."""
    counted = np.True_ if weights is None else weights != 0
    absent: Any = np.False_
    for name, column in columns.items():
        if (gaps := missing_rows(column)) is None or not (gaps := gaps & counted).any():
            continue
        if missing == "raise":
            raise DataError(
                f"{name} has {'at least ' * table.is_part}{gaps.sum():,} missing value{'s' * int(gaps.sum() > 1)}, "
                f"first in {table.where(int(np.argmax(gaps)))}. "
                "Fill the gaps, or pass missing='drop' to leave those rows out."
            )
        absent = absent | gaps
    keep = counted & ~absent
    return None if keep.all() else np.flatnonzero(keep), int(absent.sum())
