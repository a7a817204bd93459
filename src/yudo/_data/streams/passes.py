"""Passes over a source, which several fits can share."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from yudo._data.rows import NoRows, Rows, read_rows
from yudo._data.streams.source import Part, Source, response_columns
from yudo._errors import DataError
from yudo._numerics.arrays import quiet

T = TypeVar("T")


class Job(NamedTuple):
    """What to make of each part's rows, how to merge such results, and whether that may run on several threads."""

    work: Callable[[Rows, Part], Any]
    merge: Callable[[list[Any]], Any]
    threads: bool


@dataclass(frozen=True)
class Selection:
    """The arguments of `read_rows`, for any part. With no y, the rows are only their columns."""

    y: Any
    weights: str | None
    names: tuple[str, ...]
    missing: str

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*response_columns(self.y), *self.names, *filter(None, [self.weights])]))

    def rows(self, part: Part) -> Rows:
        table = part.table(self.columns)
        y = np.zeros(len(table[self.names[0]]), bool) if self.y is None else self.y
        return read_rows(y, table, self.weights, self.names, self.missing)


def named(error: DataError, part: Part) -> DataError:
    return error if part.piece in str(error) else DataError(f"In {part.piece}: {error}")


@dataclass(frozen=True)
class _Pass:
    """What travels to a worker. A result is the rows read and dropped, and then each job's result, None or error."""

    selection: Selection
    jobs: Sequence[Job]

    def work(self, part: Part) -> list[Any]:
        try:
            rows = self.selection.rows(part)
        except NoRows as empty:
            return [empty.n_given, empty.n_dropped, *[None] * len(self.jobs)]
        except DataError as error:
            raise named(error, part) from None
        results = []
        for work, *_ in self.jobs:
            try:
                results.append(work(rows, part))
            except DataError as error:
                results.append(named(error, part))
        return [rows.n_given, rows.n_dropped, *results]

    def merge(self, results: list[list[Any]]) -> list[Any]:
        outcome: list[Any] = [sum(result[i] for result in results) for i in (0, 1)]
        for i, (_, merge, _) in enumerate(self.jobs, 2):
            own = [result[i] for result in results if result[i] is not None]
            errors = [one for one in own if isinstance(one, DataError)]
            outcome.append(errors[0] if errors else merge(own) if len(own) > 1 else own[0] if own else None)
        return outcome


class Stream:
    def __init__(self, source: Source, selection: Selection) -> None:
        source.check(selection.columns)
        self.source, self.selection = source, selection
        self.n_passes, self.n_given, self.n_dropped = 0, 0, 0
        self._shared = threading.local()

    def run(self, work: Callable[[Rows, Part], T], merge: Callable[[list[T]], T], *, threads: bool = True) -> T:
        """One pass; within `together`, the next one that the fits share."""
        if requests := getattr(self._shared, "requests", None):
            requests.put((Job(work, merge, threads), answer := Future[Any]()))
            result = answer.result()
        else:
            (result,) = self._pass([Job(work, merge, threads)])
        if isinstance(result, DataError):
            raise DataError(self.source.explained(str(result)))
        return result  # type: ignore[no-any-return]

    def _pass(self, jobs: Sequence[Job]) -> list[Any]:
        task, threads = _Pass(self.selection, jobs), all(job.threads for job in jobs)
        try:
            n_given, n_dropped, *results = self.source.reduce(self.selection.columns, task.work, task.merge, threads)
        except DataError as error:
            raise DataError(self.source.explained(str(error))) from None
        if self.n_passes and (n_given, n_dropped) != (self.n_given, self.n_dropped):
            raise DataError(f"The data changed between passes, from {self.n_given:,} rows to {n_given:,}.")
        if results[0] is None:
            raise DataError(
                f"No rows are left: each is missing a value or has weight 0 ({n_given:,} in all)."
                if n_given
                else "The data are empty."
            )
        self.n_passes, self.n_given, self.n_dropped = self.n_passes + 1, n_given, n_dropped
        return results

    def together(self, fits: Sequence[Callable[[], T]]) -> list["Future[T]"]:
        """Run each function until it ends or needs a pass, then make one pass for all who wait, and so on.

        Each has a thread only to keep its place: no two ever run at once.
        """
        requests: queue.SimpleQueue[tuple[Job, Future[Any]] | None] = queue.SimpleQueue()
        outcomes, waiting = [Future[T]() for _ in fits], list[tuple[Job, Future[Any]]]()

        @quiet
        def follow(fit: Callable[[], T], outcome: "Future[T]") -> None:
            self._shared.requests = requests
            try:
                outcome.set_result(fit())
            except BaseException as error:
                outcome.set_exception(error)
            requests.put(None)

        asked: list[tuple[Job, Future[Any]]] = []
        try:
            for pair in zip(fits, outcomes, strict=True):
                threading.Thread(target=follow, args=pair, daemon=True).start()
                waiting += filter(None, [requests.get()])
            while waiting:
                asked, waiting = waiting, []
                for (_, answer), result in zip(asked, self._pass([job for job, _ in asked]), strict=True):
                    answer.set_result(result)
                    waiting += filter(None, [requests.get()])
        finally:
            for _, answer in asked + waiting:
                answer.cancel()
        return outcomes
