"""From a file and the options about its columns to the arguments of `fit`."""

import atexit
import glob
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from yudo._data.arrays import read_array
from yudo._data.censored import Censored
from yudo._data.columns import Column, Located, as_numbers
from yudo._data.streams.source import SUFFIXES
from yudo._errors import DataError, listing
from yudo._models.binding import needed_columns
from yudo._models.catalog import Categorical
from yudo._models.deep import Deep
from yudo._models.model import Model

if TYPE_CHECKING:
    from yudo._data.file_table import FileTable
    from yudo._data.streams.local import ParquetFiles

#: A single Parquet file with more rows than this is streamed.
MOST_LOADED = 20_000_000


@dataclass(frozen=True)
class Request:
    file: str
    columns: list[str] = field(default_factory=list)
    weights: str | None = None
    event: str | None = None
    detected: str | None = None
    lower: str | None = None
    upper: str | None = None
    scheduler: str | None = None
    #: Columns that a saved model knows as labels.
    text: list[str] = field(default_factory=list)
    #: The fields of a `Format`.
    given: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.lower is None) != (self.upper is None):
            raise ValueError("--lower and --upper go together.")
        if self.lower and (self.flag or self.columns):
            raise ValueError("--lower and --upper take the place of --column, --event and --detected.")
        if self.event and self.detected:
            raise ValueError("For rows censored on both sides, use --lower and --upper.")
        if self.flag and len(self.columns) > 1:
            raise ValueError("--event and --detected go with a single --column.")

    @property
    def flag(self) -> str | None:
        return self.event or self.detected

    def table(self) -> "FileTable":
        from yudo._data.file_table import Format
        from yudo._data.files import open_table

        return open_table(self.file, Format(**self.given))


@dataclass(frozen=True)
class Reading:
    y: Any
    data: Any
    #: The names of y's columns, as the file spells them.
    columns: list[str]
    #: Each row's line in the file, if it has lines.
    lines: Any = None


def read(request: Request, models: list[Model]) -> Reading:
    if not request.scheduler and (array := read_array(request.file)) is not None:
        if request.columns or request.weights or request.flag or request.lower:
            raise ValueError(f"{request.file} holds an array, which has no columns to name.")
        return Reading(array, None, [Path(request.file).name])
    others = [name for model in models for name in needed_columns(model)] + [request.weights or ""]
    others, files = list(filter(None, others)), _parquet_files(request)
    table = _head(files) if files else request.table()
    flags = [request.flag] if request.flag else []
    columns = _response_columns(request, table, others + flags, models)
    if files:
        return _streamed(request, table, others + flags, [table.cells(name).name for name in columns])
    table = table.whole(
        others + flags + columns, request.text + [name for name in columns if _is_coded(table, name, models)]
    )
    data = Located(
        {name: table[name] for name in others} | {name: table.cells(name).flags for name in flags}, table.where
    )
    columns = [table.cells(name).name for name in columns]
    return Reading(_response(request, table, data, columns, models), data, columns, table.lines)


def _parquet_files(request: Request) -> "ParquetFiles | None":
    """Files to stream: those of a glob or a folder, or one that is too large to load."""
    place = Path(request.file)
    is_many = place.is_dir() or (not place.exists() and glob.has_magic(request.file))
    if not (is_many or request.scheduler or (place.suffix in SUFFIXES and place.is_file())):
        return None
    if place.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".jsonl"):
        raise ValueError("Globs and --scheduler take only Parquet files.")
    from yudo._data.streams.local import ParquetFiles

    files = ParquetFiles(request.file)
    return files if is_many or request.scheduler or sum(files.counts) > MOST_LOADED else None


def _head(files: "ParquetFiles") -> "FileTable":
    from yudo._data.file_table import Format
    from yudo._data.files import typed
    from yudo._data.streams.local import reading

    with reading(files.first.path):
        return typed(files.first.scan().head(10_000).collect(), None, Format())


def _streamed(request: Request, head: "FileTable", others: list[str], columns: list[str]) -> Reading:
    import polars as pl

    from yudo._data.streams.local import ParquetFiles

    made = {name: pl.selectors.by_name(spelt).as_expr() for name in others if (spelt := head.cells(name).name) != name}
    y: Any = columns[0] if len(columns) == 1 else columns
    if request.flag:
        made |= {request.flag: head.cells(request.flag).as_flags()}
        y = (Censored.right if request.event else Censored.left)(y, request.flag)
    if request.lower:
        ends = [pl.selectors.by_name(name).cast(float).fill_nan(None) for name in columns]
        for name, own, other, far in zip(columns, ends, ends[::-1], (-np.inf, np.inf), strict=True):
            made[name] = pl.when(other.is_not_null()).then(own.fill_null(far)).otherwise(own)
        y = Censored(*columns)
    files = ParquetFiles(request.file, made)
    return Reading(y, _on_cluster(files, request.scheduler) if request.scheduler else files, columns)


def _on_cluster(files: "ParquetFiles", address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install yudo with its extra 'dask'.") from None
    from yudo._data.streams.cluster import FilesOnCluster

    client = Client(address, timeout=10)
    atexit.register(client.close)
    if not client.nthreads():
        raise ValueError(f"The scheduler at {address} has no workers. Start some with: dask worker {address}")
    return FilesOnCluster(files)


def _response_columns(request: Request, table: "FileTable", taken: list[str], models: list[Model]) -> list[str]:
    if request.lower and request.upper:
        return [request.lower, request.upper]
    is_deep = any(isinstance(model, Deep) for model in models)
    columns = request.columns or table.usable(taken, labels_too=is_deep)
    is_multivariate = is_deep or (bool(models) and all(model._family.support.ndim for model in models))
    if not columns:
        raise DataError("The file has no column left to fit.")
    if len(columns) > 1 and (request.flag or not (request.columns or is_multivariate)):
        raise DataError(f"Say which column to fit with --column: {listing(columns, most=30)}.")
    return columns


def _response(request: Request, table: "FileTable", data: Located, columns: list[str], models: list[Model]) -> Any:
    """What to pass as y. The columns that it names are added to `data`."""
    if request.lower:
        lower, upper = (as_numbers(table[name], f"column {name!r}") for name in columns)
        # One empty end means no limit; two mean a missing row.
        data[columns[0]] = np.where(np.isnan(lower) & ~np.isnan(upper), -np.inf, lower)
        data[columns[1]] = np.where(np.isnan(upper) & ~np.isnan(lower), np.inf, upper)
        return Censored(*columns)
    data.update({name: _values(table, name, models) for name in columns})
    if request.flag:
        return (Censored.right if request.event else Censored.left)(columns[0], request.flag)
    return columns[0] if len(columns) == 1 else columns


def _is_coded(table: "FileTable", name: str, models: list[Model]) -> bool:
    """Whether a model of labels would lose some by reading them as numbers."""
    return bool(models) and all(isinstance(model, Categorical) for model in models) and table.cells(name).merges


def _values(table: "FileTable", name: str, models: list[Model]) -> Column:
    """A column; a model of labels takes even one that mixes numbers and words."""
    if not models or any(isinstance(model, Deep) or not model._family.is_nominal for model in models):
        return table[name]
    cells = table.cells(name)
    if any(isinstance(label, str) for model in models for label in getattr(model._family, "labels", None) or ()):
        return cells.labels
    try:
        return cells.column
    except DataError:
        if any(model._family.name != "Categorical" for model in models):
            raise
        return cells.labels
