"""Parts that Dask's workers read and reduce. Only the work and its results travel."""

import functools
import pickletools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import dask
import numpy as np

from yudo._data.streams.local import File, ParquetFiles
from yudo._data.streams.source import FAN_IN, PIECE, Part, Source, merged, part_rows
from yudo._errors import DataError
from yudo._numerics.arrays import quiet
from yudo._numerics.memory import reusing_memory
from yudo._numerics.threads import alone, spans

T = TypeVar("T")
#: The most rows of a file in one task.
_TASK_ROWS = 2**23


@quiet
def _reduced(job: tuple[Any, Any], parts: Callable[..., Iterator[Part]], *piece: Any) -> Any:
    # The worker's own threads already share the cores.
    with alone(), reusing_memory():
        return merged(map(job[0], parts(*piece)), job[1])


@quiet
def _joined(job: tuple[Any, Any], *results: Any) -> Any:
    with alone():
        return job[1](list(results))


def _concatenated(results: list[Any]) -> Any:
    return np.concatenate([np.zeros(0), *results])


class Cluster(Source):
    is_remote = True

    def _pieces(self, columns: list[str]) -> list[tuple[Any, ...]]:
        """For each task, the function that makes its parts, and that function's arguments."""
        raise NotImplementedError

    def _tasks(self, columns: list[str], work: Any, merge: Any) -> tuple[Any, list[Any]]:
        # One copy of the work serves all the tasks.
        job = dask.delayed((work, merge), traverse=False, pure=False)
        return job, [dask.delayed(_reduced, pure=False)(job, *piece) for piece in self._pieces(columns)]

    def reduce(self, columns: list[str], work: Callable[[Part], T], merge: Callable[[list[T]], T], threads: bool) -> T:
        job, tasks = self._tasks(columns, work, merge)
        while len(tasks) > 1:
            tasks = [dask.delayed(_joined, pure=False)(job, *tasks[some]) for some in spans(len(tasks), 4 * FAN_IN)]
        result: T = tasks[0].compute() if tasks else merge([])
        return result

    def each_row(self, columns: list[str], work: Callable[[Part], Any]) -> Any:
        import dask.array as array

        tasks = self._tasks(columns, work, _concatenated)[1]
        return array.concatenate(
            [array.from_delayed(task, (np.nan,), float) for task in tasks], allow_unknown_chunksizes=True
        )


class FilesOnCluster(Cluster):
    """Parquet files that every worker sees at the same path."""

    def __init__(self, files: ParquetFiles) -> None:
        self._files, self.names = files, files.names

    def _pieces(self, columns: list[str]) -> list[tuple[Any, ...]]:
        files, expected = self._files, sum(self._files.counts)
        return [
            (functools.partial(File.parts, file, columns, expected, rows.start, rows.stop - rows.start),)
            for file, count in zip(files.files, files.counts, strict=True)
            for rows in (spans(count, _TASK_ROWS) if count else ())
        ]

    def locate(self, code: int) -> str:
        return self._files.locate(code)


def _sliced(number: int, count: int, columns: list[str], *values: Any) -> Iterator[Part]:
    """The parts of one data frame, or of one array for each column."""
    length, is_frame = len(values[0]), hasattr(values[0], "iloc")
    series = [values[0][name] for name in columns] if is_frame else values
    # Plain numbers are sliced far faster as arrays.
    arrays = [
        own.to_numpy() if is_frame and isinstance(own.dtype, np.dtype) and own.dtype.kind in "biuf" else own
        for own in series
    ]
    for rows in spans(length, part_rows(columns)) if length else ():
        frame = {name: getattr(own, "iloc", own)[rows] for name, own in zip(columns, arrays, strict=True)}
        yield Part(frame, f"partition {number}", number * PIECE + rows.start, length * count)


class Collection(Cluster):
    """A Dask data frame, or Dask arrays by name."""

    def __init__(self, table: Any) -> None:
        self._table, self.names = table, list(table if isinstance(table, dict) else table.columns)
        self._known: dict[tuple[str, ...], list[Any]] = {}

    def _blocks(self, columns: list[str]) -> list[Any]:
        if (key := tuple(columns)) not in self._known:
            if isinstance(table := self._table, dict):
                arrays = [table[name] for name in columns]
            else:
                # Choosing columns spares the reading of others, but copies a frame that is in memory.
                arrays = [table[columns] if len(columns) < len(self.names) else table]
            self._known[key] = list(
                zip(
                    *(np.ravel(own.to_delayed()) if hasattr(own, "chunks") else own.to_delayed() for own in arrays),
                    strict=True,
                )
            )
        self._last = self._known[key]
        return self._last

    def _pieces(self, columns: list[str]) -> list[tuple[Any, ...]]:
        blocks = self._blocks(columns)
        return [(functools.partial(_sliced, number, len(blocks), columns), *own) for number, own in enumerate(blocks)]

    def reduce(self, columns: list[str], work: Callable[[Part], T], merge: Callable[[list[T]], T], threads: bool) -> T:
        try:
            return super().reduce(columns, work, merge, threads)
        except DataError:
            raise
        except (OSError, ValueError) as error:
            if (number := self._unreadable()) is None:
                raise
            raise DataError(f"Cannot read partition {number}: {error}") from error

    def _unreadable(self) -> int | None:
        from distributed import as_completed, default_client

        try:
            futures = default_client().compute([dask.delayed(len)(own[0]) for own in self._last])
        except ValueError:
            return None
        return next((futures.index(one) for one in as_completed(futures) if one.status == "error"), None)

    def explained(self, text: str) -> str:
        """Dask does not say which file a partition came from, but the tasks that read it hold its name."""

        def with_files(found: re.Match[str]) -> str:
            import cloudpickle

            block = self._last[int(found[1])][0]
            tasks = dask.optimization.cull(dict(block.dask), [block.key])[0]
            strings = (
                text
                for _, text, _ in pickletools.genops(cloudpickle.dumps(list(tasks.values())))
                if isinstance(text, str)
            )
            files = {text for text in strings if re.search(r"[/\\].*\.(parquet|parq|pq|csv)$", text)}
            return found[0] + f" ({', '.join(sorted(files))})" * (0 < len(files) <= 8)

        return re.sub(r"partition (\d+)", with_files, text, count=1)

    def locate(self, code: int) -> str:
        return self.explained(f"row {code % PIECE} of partition {code // PIECE}")


def dask_source(data: Any, roles: Mapping[str, Any]) -> Collection:
    """`roles` has the arguments, such as y, that are themselves Dask arrays or series."""
    if data is not None and not hasattr(data, "npartitions"):
        raise DataError("With a Dask array or series, data must be a Dask data frame.")
    series = next((own for own in roles.values() if not hasattr(own, "chunks")), None)
    if data is not None or series is not None:
        return Collection((series.to_frame(next(iter(roles))) if data is None else data).assign(**roles))  # type: ignore[union-attr]
    if any(own.ndim not in (1, 2) for own in roles.values()):
        raise DataError("A Dask array must be one column or a table of rows.")
    if len(lengths := {str(own.shape[0]) for own in roles.values()}) > 1:
        raise DataError(f"The Dask arrays differ in length: {', '.join(sorted(lengths))} rows.")
    rows = next(iter(roles.values())).chunks[0]
    return Collection({role: own.rechunk((rows, *own.shape[1:])) for role, own in roles.items()})
