"""Observations in chunks, and the one fold that turns a function of a block of rows into a sum over all rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from yudo._numerics.arrays import Array
from yudo._numerics.lazy import cached_property
from yudo._numerics.points import Points
from yudo._numerics.threads import parallel_map, spans

R = TypeVar("R")
Visitor = Callable[[Points], Any]

#: Rows for one cheap array operation: enough to dwarf the interpreter, few enough to stay in cache.
BLOCK = 2**16
#: Partial sums are made in this many groups, however many threads there are, so results do not depend on the machine.
_GROUPS = 16


class Kind(Enum):
    EXACT = "exact"
    #: At least y.
    ABOVE = "right-censored"
    #: At most y.
    BELOW = "left-censored"
    #: From y to `upper`.
    BETWEEN = "interval-censored"


@dataclass(frozen=True)
class Chunk:
    """Rows that were all observed in the same way."""

    kind: Kind
    y: Array
    upper: Array | None = None
    weights: Array | None = None
    #: Anything else that comes row by row and can be indexed like an array.
    columns: Mapping[str, Any] = field(default_factory=dict)
    #: Which of the usable rows these are, where chunking has reordered them.
    rows: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> "Chunk":
        def part(column: Any) -> Any:
            return None if column is None else column[rows]

        columns = {name: column[rows] for name, column in self.columns.items()}
        return Chunk(self.kind, self.y[rows], part(self.upper), part(self.weights), columns, part(self.rows))

    @cached_property
    def points(self) -> Points:
        return Points(self.y, self.weights)

    @property
    def frequencies(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def ends(self) -> tuple[Array, Array]:
        """Each row's lower and upper end."""
        lower = np.full_like(self.y, -np.inf) if self.kind is Kind.BELOW else self.y
        upper = np.full_like(self.y, np.inf) if self.kind is Kind.ABOVE else self.y
        return lower, upper if self.upper is None else self.upper

    def total(self, terms: Array) -> Any:
        """The weighted sum of `terms`, whose last axis runs over these rows."""
        return terms.sum(axis=-1) if self.weights is None else terms @ self.weights


@dataclass(frozen=True)
class Scan:
    """What one pass over some values found."""

    #: The least and the greatest value; NaN if any is.
    low: float
    high: float
    #: The function that was shown each block on the way, and what it made of them.
    visits: Mapping[Visitor, list[Any]] = field(default_factory=dict)


def scan(values: Array, visitor: Visitor | None = None) -> Scan:
    """Memory is slower than arithmetic, so a `visitor` sees each block of a large array while it is in cache."""
    if len(values) <= 4 * BLOCK or values.ndim > 1:
        return Scan(float(values.min()), float(values.max()))

    def of_block(rows: slice) -> tuple[Any, Any, Any]:
        points = Points(values[rows].astype(float, copy=False))
        return points.low, points.high, visitor and visitor(points)

    lows, highs, visits = zip(*parallel_map(of_block, spans(len(values), 2 * BLOCK)), strict=True)
    return Scan(float(np.min(lows)), float(np.max(highs)), {visitor: list(visits)} if visitor else {})


def add_up(parts: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    parts = iter(parts)
    sums = next(parts)
    for part in parts:
        sums = tuple(a + b for a, b in zip(sums, part, strict=True))
    return sums


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    chunks: tuple[Chunk, ...]
    #: The least upper end and the greatest lower end of any row. For exact rows, the least and the greatest value.
    low: float
    high: float
    #: Summaries already made, which the models of a comparison share.
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        lower: Array,
        upper: Array | None = None,
        weights: Array | None = None,
        columns: Mapping[str, Any] | None = None,
        scanned: Scan | None = None,
    ) -> "Sample":
        whole = Chunk(Kind.EXACT, lower, upper, weights, columns or {})
        if upper is None:
            scanned = scanned or scan(lower)
            sample = cls((whole,), scanned.low, scanned.high)
            sample.cache.update(scanned.visits)
            return sample
        exact = lower == upper
        above = ~exact & (upper == np.inf)
        below = ~exact & ~above & (lower == -np.inf)
        chunks = []
        for kind, mask in zip(Kind, (exact, above, below, ~(exact | above | below)), strict=True):
            if len(rows := np.flatnonzero(mask)):
                ends_of_kind = replace(whole, y=upper if kind is Kind.BELOW else lower)
                chunk = (ends_of_kind if kind is Kind.BETWEEN else replace(ends_of_kind, upper=None))[rows]
                chunks.append(replace(chunk, kind=kind, rows=rows))
        return cls(tuple(chunks), float(upper.min()), float(lower.max()))

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.chunks))

    @cached_property
    def total(self) -> float:
        """The number of observations that the rows stand for."""
        return sum(chunk.points.total for chunk in self.chunks)

    @property
    def totals(self) -> dict[Kind, float]:
        return {chunk.kind: chunk.points.total for chunk in self.chunks}

    @property
    def pilot(self) -> "Sample":
        """Rows in memory that show what all the rows are like. Here, they are all the rows."""
        return self

    @property
    def is_held(self) -> bool:
        return self.pilot is self

    def require_rows(self) -> None:
        """Raise unless all the rows are in memory."""
        _ = self.chunks

    @property
    def first(self) -> Chunk:
        return self.pilot.chunks[0]

    @property
    def is_censored(self) -> bool:
        return len(self.pilot.chunks) > 1 or self.first.kind is not Kind.EXACT

    @property
    def has_columns(self) -> bool:
        return bool(self.first.columns)

    def changed(self, change: Callable[[Chunk], Chunk], origin: float = 0.0) -> "Sample":
        """Other chunks that stand for the same observations, measured from `origin`."""
        return Sample(tuple(map(change, self.chunks)), self.low - origin, self.high - origin)

    def reweighted(self, weights: Array) -> "Sample":
        """The same rows with other frequencies, given in the rows' first order. Those with none are left out."""
        chunks = []
        for chunk in self.chunks:
            own = weights if chunk.rows is None else weights[chunk.rows]
            if own.any():
                chunks.append(replace(chunk, weights=own)[np.flatnonzero(own)])
        low = min(chunk.ends[1].min() for chunk in chunks)
        return Sample(tuple(chunks), float(low), float(max(chunk.ends[0].max() for chunk in chunks)))

    def blocks(self, rows: int) -> list[Chunk]:
        if self.size <= rows:
            return list(self.chunks)
        return [chunk[span] for chunk in self.chunks for span in spans(len(chunk), rows)]

    def map(self, function: Callable[[Chunk], R], rows: int = BLOCK, *, threads: bool = True) -> list[R]:
        blocks = self.blocks(rows)
        return parallel_map(function, blocks) if threads and self.size > 4 * rows else list(map(function, blocks))

    def visit(self, visitor: Visitor) -> list[Any]:
        """What `visitor` makes of each block's points, unless the scan has shown them to it already."""
        return self.cache.get(visitor) or self.map(lambda block: visitor(Points(block.y, block.weights)), 2 * BLOCK)

    def fold(
        self, function: Callable[[Chunk], tuple[Any, ...]], rows: int = BLOCK, *, threads: bool = True
    ) -> tuple[Any, ...]:
        """The sum, item by item, of `function` over blocks of at most `rows` rows."""

        if len(self.chunks) == 1 and self.size <= rows:
            return function(self.chunks[0])

        blocks = self.blocks(rows)
        if not threads or self.size <= 4 * rows:
            return add_up(map(function, blocks))
        groups = [blocks[span] for span in spans(len(blocks), -(-len(blocks) // _GROUPS))]
        return add_up(parallel_map(lambda group: add_up(map(function, group)), groups))

    def in_row_order(self, function: Callable[[Chunk], Array], rows: int = BLOCK) -> Array:
        """What `function` gives for each row of a block, along its first axis, for all rows in their first order."""
        joined = np.concatenate([function(block) for block in self.blocks(rows)])
        if self.chunks[0].rows is None:
            return joined
        return np.asarray(joined[np.argsort(np.concatenate([np.asarray(chunk.rows) for chunk in self.chunks]))])


class Unheld(Sample):
    """Rows that are not in memory. Whatever reaches for them gets `reason` as an error, never the pilot instead."""

    _pilot: Sample
    _reason: str

    def __init__(self, pilot: Sample, reason: str) -> None:
        self.__dict__.update(_pilot=pilot, _reason=reason, low=pilot.low, high=pilot.high, cache={})

    @property
    def pilot(self) -> Sample:
        return self._pilot

    @property
    def chunks(self) -> tuple[Chunk, ...]:
        raise ValueError(self._reason)
