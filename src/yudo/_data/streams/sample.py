"""The sample of rows that are streamed. Its fold is the same sum, made a part at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from yudo._data.chunks import BLOCK, Chunk, Kind, Sample, Unheld, add_up
from yudo._data.rows import Rows
from yudo._data.streams.survey import Survey
from yudo._data.summaries import quantile_summary
from yudo._errors import NEEDS_MEMORY
from yudo._numerics.lazy import cached_property


class Streamed(Unheld):
    """`bind` makes the sample of any rows as the pilot's was made, and `changes` are what has been done to it since."""

    _survey: Survey
    _bind: Callable[[Rows], Sample]
    _changes: tuple[tuple[Callable[[Chunk], Chunk], float], ...]

    def __init__(self, survey: Survey, pilot: Sample, bind: Callable[[Rows], Sample], changes: Any = ()) -> None:
        super().__init__(pilot, f"This {NEEDS_MEMORY}")
        self.__dict__.update(
            _survey=survey, _bind=bind, _changes=changes, size=survey.findings.size, total=survey.total
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs to know only what the rows look like."""
        kept = {name: self.__dict__[name] for name in ("_reason", "low", "high", "size", "total")}
        return kept | {"_pilot": self.pilot.changed(lambda chunk: chunk[np.arange(1)])}

    @property
    def totals(self) -> dict[Kind, float]:
        return {kind: total for kind in Kind if (total := self._survey.findings.totals[kind])}

    def changed(self, change: Callable[[Chunk], Chunk], origin: float = 0.0) -> "Streamed":
        pilot = self.pilot.changed(change, origin)
        return Streamed(self._survey, pilot, self._bind, (*self._changes, (change, origin)))

    def reduce(self, work: Callable[[Sample], Any], merge: Callable[[list[Any]], Any], *, threads: bool = True) -> Any:
        bind, changes = self._bind, self._changes
        return self._survey.stream.run(lambda rows, _: work(_changed(bind(rows), changes)), merge, threads=threads)

    def fold(
        self, function: Callable[[Chunk], tuple[Any, ...]], rows: int = BLOCK, *, threads: bool = True
    ) -> tuple[Any, ...]:
        return tuple(self.reduce(lambda sample: sample.fold(function, rows, threads=threads), add_up, threads=threads))

    def visit(self, visitor: Any) -> list[Any]:
        if not self._changes and visitor in self._survey.findings.visits:
            return [self._survey.findings.visits[visitor]]
        if visitor not in self.cache:
            self.cache[visitor] = self.reduce(
                lambda sample: [visitor.merged(sample.visit(visitor))],
                lambda parts: [visitor.merged([part[0] for part in parts])],
            )
        return list(self.cache[visitor])

    @cached_property
    def tally(self) -> Sample | None:
        """The very same observations in memory, if few of them are distinct."""
        rows = self._survey.findings.tally
        return _changed(self._bind(self._survey.located(rows)), self._changes) if rows else None

    @cached_property
    def summary(self) -> Sample | None:
        """As from `quantile_summary`."""
        pile = self._survey.findings.summaries.get("")
        return _changed(quantile_summary(pile), self._changes) if pile else None


def _changed(sample: Sample, changes: Any) -> Sample:
    for change, origin in changes:
        sample = sample.changed(change, origin)
    return sample
