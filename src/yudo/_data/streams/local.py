"""Parquet files and lazy frames, which Polars reads ahead while this process computes."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import numpy as np
import polars as pl

from yudo._data.streams.source import PIECE, SUFFIXES, Part, Source, merged, part_rows
from yudo._errors import DataError
from yudo._numerics.lazy import cached_property
from yudo._numerics.memory import reusing_memory
from yudo._numerics.threads import parallel_stream
from yudo._progress import progress

T = TypeVar("T")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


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
    #: Columns that its folders name, as in year=2026.
    keys: dict[str, Any] = field(default_factory=dict)

    def scan(self) -> pl.LazyFrame:
        frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        keys = {name: pl.lit(value) for name, value in self.keys.items() if name not in frame.collect_schema()}
        return frame.with_columns(**keys).with_columns(**self.made)

    def count(self) -> int:
        with reading(self.path):
            return int(self.scan().select(pl.len()).collect().item())

    def parts(self, columns: list[str], expected: int, start: int = 0, length: int | None = None) -> Iterator[Part]:
        return _parts(self.scan().slice(start, length), columns, self.path, self.number * PIECE + start, expected)


def _found(pattern: str | os.PathLike[str]) -> dict[str, tuple[str, ...]]:
    """A file, the Parquet files under a folder, or those that match a glob; each with the folders that led to it."""
    if (place := Path(pattern).expanduser().absolute()).is_file():
        return {str(place): ()}
    if place.is_dir():
        root, paths = place, [path for path in place.rglob("*") if path.suffix.lower() in SUFFIXES]
    else:
        root = next(folder for folder in place.parents if folder.is_dir())
        paths = list(root.glob(str(place.relative_to(root))))
    steps = {str(path): path.relative_to(root).parts for path in sorted(paths) if path.is_file()}
    # Writers keep logs and unfinished work under such names, so only a glob that spells one out takes it.
    hidden = {".", "_"} - {step[0] for step in place.relative_to(root).parts}
    if not (found := {path: own[:-1] for path, own in steps.items() if not any(step[0] in hidden for step in own)}):
        raise DataError(f"There is no Parquet file at {os.fspath(pattern)}.")
    return found


def _keys(folders: list[tuple[str, ...]]) -> list[dict[str, Any]]:
    """A key is a whole number if it is one for every file."""
    tables: list[dict[str, str | None]] = [
        {
            name: None if value == _NO_KEY else unquote(value)
            for name, mark, value in (step.partition("=") for step in own)
            if mark
        }
        for own in folders
    ]
    words = {name for own in tables for name, value in own.items() if not re.fullmatch(r"-?\d{1,18}", value or "0")}
    return [
        {name: value if name in words or not value else int(value) for name, value in own.items()} for own in tables
    ]


class ParquetFiles(Local):
    def __init__(self, patterns: Any, made: dict[str, pl.Expr] | None = None) -> None:
        found = [
            item for own in (patterns if isinstance(patterns, list) else [patterns]) for item in _found(own).items()
        ]
        pairs = zip(found, _keys([folders for _, folders in found]), strict=True)
        self.files = [File(path, number, made or {}, keys) for number, ((path, _), keys) in enumerate(pairs)]
        self.first = next((file for file in self.files if file.count()), self.files[0])
        with reading(self.first.path):
            self.schema = self.first.scan().collect_schema()

    @cached_property
    def counts(self) -> list[int]:
        return [file.count() for file in self.files]

    def parts(self, columns: list[str]) -> Iterator[Part]:
        total = sum(self.counts)
        for file, count in zip(self.files, self.counts, strict=True):
            yield from file.parts(columns, total) if count else ()

    def locate(self, code: int) -> str:
        return f"row {code % PIECE} of {self.files[code // PIECE].path}"
