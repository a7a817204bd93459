"""What a source of parts must do, and which arguments make one."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from yudo._data.censored import Censored
from yudo._data.columns import Located, as_column, is_dask
from yudo._errors import DataError, suggestion

T = TypeVar("T")
#: A row's code is its piece's number times this, plus its place in the piece.
PIECE = 2**40
FAN_IN = 4
SUFFIXES = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class Part:
    """Some consecutive rows of a piece, such as a file or a partition."""

    #: A data frame, or a dict of arrays.
    frame: Any
    piece: str
    #: The code of the first row.
    code: int
    #: A guess at the number of rows in the whole source.
    expected: int

    def where(self, row: int) -> str:
        return f"row {self.code % PIECE + row} of {self.piece}"

    def table(self, names: Iterable[str]) -> Located:
        return Located(
            {name: as_column(self.frame[name], f"column {name!r}") for name in names}, self.where, is_part=True
        )


class Source:
    #: The columns.
    names: list[str]
    is_remote = False

    def reduce(self, columns: list[str], work: Callable[[Part], T], merge: Callable[[list[T]], T], threads: bool) -> T:
        """One pass: `work` on each part, in these columns, and `merge` on results in their order.

        Without `threads`, this process takes one part at a time.
        """
        raise NotImplementedError

    def each_row(self, columns: list[str], work: Callable[[Part], Any]) -> Any:
        """One number for each row, as an array of the source's own kind."""
        raise NotImplementedError

    def locate(self, code: int) -> str:
        raise NotImplementedError

    def explained(self, text: str) -> str:
        """A message about a part, with whatever only this process knows of where that part lies."""
        return text

    def check(self, columns: Iterable[str]) -> None:
        for name in columns:
            if name not in self.names:
                raise DataError(f"The data have no column {name!r}. {suggestion(name, self.names)}")


def part_rows(columns: list[str]) -> int:
    return max(2**21 // max(len(columns), 2), 2**10)


def merged(results: Iterable[T], merge: Callable[[list[T]], T]) -> T:
    """Merge as a tree, which keeps few results waiting and lets no error of merging build up."""
    levels: list[list[T]] = [[]]
    for result in results:
        levels[0].append(result)
        for depth, waiting in enumerate(levels):
            if len(waiting) == FAN_IN:
                levels += [[]] * (depth + 1 == len(levels))
                levels[depth + 1].append(merge(waiting))
                waiting.clear()
    return merge([result for waiting in reversed(levels) for result in waiting])


def _is_lazy(value: Any) -> bool:
    return hasattr(type(value), "collect_schema") and hasattr(type(value), "collect")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def as_source(y: Any, data: Any, weights: Any) -> tuple[Source, Any, str | None] | None:
    """The source, with y and the weights as names of its columns; None if the rows are in memory."""
    roles = (y._sources if isinstance(y, Censored) else {"y": y}) | {"weights": weights}
    is_files = isinstance(y, os.PathLike) or (isinstance(y, str) and (y.endswith(SUFFIXES) or os.path.isdir(y)))
    if data is None and (is_files or _is_lazy(y) or (is_dask(y) and y.ndim == 2 and not hasattr(y, "chunks"))):
        data, roles["y"] = y.rename(columns=str) if is_dask(y) else y, None
    source: Source
    if is_dask(data) or any(map(is_dask, roles.values())):
        from yudo._data.streams.cluster import dask_source

        taken = list(getattr(data, "columns", ()))
        named = {role: f"{role} (given)" if role in taken else role for role, own in roles.items() if is_dask(own)}
        source, roles = dask_source(data, {name: roles[role] for role, name in named.items()}), roles | named
    elif _is_lazy(data) or _is_path(data) or (isinstance(data, list) and data and all(map(_is_path, data))):
        from yudo._data.streams.local import Lazy, ParquetFiles

        source = Lazy(data) if _is_lazy(data) else ParquetFiles(data)
    elif isinstance(data, Source):
        source = data
    else:
        return None
    weights = roles.pop("weights")
    if roles.get("y", "") is None:
        names = [name for name in source.names if name != weights]
        roles["y"] = names[0] if len(names) == 1 else names
    for role, value in (
        roles | {"weights": weights or ""} if isinstance(weights, str | None) else {"weights": 0}
    ).items():
        if not all(isinstance(name, str) for name in (value if isinstance(value, list) and value else [value])):
            raise DataError(f"The data are streamed, so {role} must name one of their columns.")
    return source, Censored._flagged(**roles) if isinstance(y, Censored) else roles["y"], weights


def response_columns(y: Any) -> list[str]:
    return list(y._sources.values()) if isinstance(y, Censored) else [y] if isinstance(y, str) else list(y or ())
