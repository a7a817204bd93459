"""Parquet files and lazy frames, which Polars reads ahead while this process computes."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from yudo._data.streams.source import PIECE, Part, Source, merged, part_rows
from yudo._errors import DataError
from yudo._numerics.lazy import cached_property
from yudo._numerics.memory import reusing_memory
from yudo._numerics.threads import parallel_stream
from yudo._progress import progress

T = TypeVar("T")


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(f"Cannot read {name}: {str(error).splitlines()[0]}") from None


class Local(Source):
    schema: pl.Schema

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        return self.schema.names()

    def parts(self, columns: list[str]) -> Iterator[Part]:
        raise NotImplementedError

    def reduce(self, columns: list[str], work: Callable[[Part], T], merge: Callable[[list[T]], T], threads: bool) -> T:
        with reusing_memory():
            return merged((parallel_stream if threads else map)(work, self._watched(columns)), merge)

    def each_row(self, columns: list[str], work: Callable[[Part], Any]) -> Any:
        return np.concatenate([np.zeros(0), *map(work, self._watched(columns))])

    def _watched(self, columns: list[str]) -> Iterator[Part]:
        done = 0
        with progress("Reading") as report:
            for part in self.parts(columns):
                done += part.frame.height
                report(done / max(part.expected, 1) if isinstance(self, ParquetFiles) else None, f"{done:,} rows")
                yield part


def _parts(frame: pl.LazyFrame, columns: list[str], piece: str, code: int, expected: int) -> Iterator[Part]:
    with reading(piece):
        for batch in frame.select(pl.selectors.by_name(columns)).collect_batches(chunk_size=part_rows(columns)):
            yield Part(batch, piece, code, max(expected, code % PIECE + batch.height))
            code += batch.height


class Lazy(Local):
    def __init__(self, frame: pl.LazyFrame) -> None:
        with reading("the lazy frame"):
            self._frame, self.schema = frame, frame.collect_schema()

    def parts(self, columns: list[str]) -> Iterator[Part]:
        return _parts(self._frame, columns, "the lazy frame", 0, 0)

    def locate(self, code: int) -> str:
        return f"row {code} of the lazy frame"


@dataclass(frozen=True)
class File:
    path: str
    number: int
    #: Columns to make from the file's own.
    made: dict[str, pl.Expr] = field(default_factory=dict)

    def scan(self) -> pl.LazyFrame:
        is_hive = any("=" in folder for folder in Path(self.path).parent.parts)
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=is_hive).with_columns(**self.made)

    def count(self) -> int:
        with reading(self.path):
            return int(self.scan().select(pl.len()).collect().item())

    def parts(self, columns: list[str], expected: int, start: int = 0, length: int | None = None) -> Iterator[Part]:
        return _parts(self.scan().slice(start, length), columns, self.path, self.number * PIECE + start, expected)


def parquet_paths(pattern: str | os.PathLike[str]) -> list[str]:
    """A file, the Parquet files under a folder, or those that match a glob."""
    if (place := Path(pattern).expanduser()).is_file():
        return [str(place.absolute())]
    found = glob.glob(glob.escape(str(place)) + "/**/*.parquet" if place.is_dir() else str(place), recursive=True)
    if not (
        paths := sorted(os.path.abspath(path) for path in found if os.path.isfile(path) and Path(path).name[0] != "_")
    ):
        raise DataError(f"There is no Parquet file at {os.fspath(pattern)}.")
    return paths


class ParquetFiles(Local):
    def __init__(self, patterns: Any, made: dict[str, pl.Expr] | None = None) -> None:
        paths = [
            path
            for pattern in (patterns if isinstance(patterns, list) else [patterns])
            for path in parquet_paths(pattern)
        ]
        self.files = [File(path, number, made or {}) for number, path in enumerate(paths)]
        first = next((file for file in self.files if file.count()), self.files[0])
        with reading(first.path):
            self.first, self.schema = first.path, first.scan().collect_schema()

    @cached_property
    def counts(self) -> list[int]:
        return [file.count() for file in self.files]

    def parts(self, columns: list[str]) -> Iterator[Part]:
        for file, count in zip(self.files, self.counts, strict=True):
            yield from file.parts(columns, sum(self.counts)) if count else ()

    def locate(self, code: int) -> str:
        return f"row {code % PIECE} of {self.files[code // PIECE].path}"
