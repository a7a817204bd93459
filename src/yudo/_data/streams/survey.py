"""The first pass: all that a fit must know before it starts, in a form that merges and does not grow with the rows."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from yudo._data.chunks import Kind, Sample
from yudo._data.columns import Column, Labels
from yudo._data.rows import Rows
from yudo._data.streams.gathering import extremes, joined, some_of_each, tallied, vectors
from yudo._data.streams.passes import Stream
from yudo._data.streams.source import PIECE, Part
from yudo._data.summaries import quantile_summary
from yudo._numerics.arrays import Array

_FEWEST_FAIR, _MOST_FAIR_VALUES = 20_000, 2**22
_MOST_TALLIED = 2**17
#: Summaries are only piled up to this many points, since each summary of a summary loses a little.
_MOST_PILED = 2**17


@dataclass(frozen=True)
class Plan:
    """What the models want to know."""

    #: Sets of columns, each of whose combinations the pilot must show, and in how many rows.
    strata: Callable[[Rows], list[tuple[list[Column], int]]]
    #: Values whose distributions must be known, by name.
    measures: Callable[[Rows], dict[str, Array]]
    #: Functions of a block's points, each with a method `merged`, as `Sample.visit` takes.
    visitors: Sequence[Any] = ()
    wants_summary: bool = False
    wants_tally: bool = True


@dataclass(frozen=True)
class Findings:
    size: int
    #: The weight of each kind of observation.
    totals: Counter[Kind]
    #: Every row has a random key, and those whose keys are below `rate` are here.
    fair: Rows
    keys: Array
    rate: float
    #: Rows that show the extremes, and every level.
    witnesses: Rows
    #: Each distinct row with its frequency, where there are few: the same likelihood, in memory.
    tally: Rows | None
    #: The response under "", and the measures, as weighted points.
    summaries: dict[str, Sample] = field(default_factory=dict)
    visits: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Place:
    """Names a row of one piece, until the source is at hand to name any."""

    piece: str

    def __call__(self, code: int) -> str:
        return f"row {code % PIECE} of {self.piece}"


def _taken(rows: Rows, places: Array, part: Part | None) -> Rows:
    """These rows alone, with weights, and with codes as their positions."""
    some = rows.some(places)
    some = replace(some, weights=np.ones(len(places)) if some.weights is None else some.weights, finite=frozenset())
    return replace(some, positions=np.asarray(some.positions) + part.code, locate=_Place(part.piece)) if part else some


def _fair_size(rows: Rows, count: float) -> int:
    """Enough that a few Newton steps lead from the pilot's maximum to that of all the rows."""
    width = len(rows.columns) + math.prod(rows.y.shape[1:])
    return int(min(max(_FEWEST_FAIR, 30 * math.sqrt(count) * (width > 1)), max(_MOST_FAIR_VALUES // width, 2000)))


@dataclass(frozen=True)
class _Surveyor:
    plan: Plan

    def _witnesses(self, rows: Rows, measures: dict[str, Array], part: Part | None = None) -> Rows:
        responses = [*vectors(rows.y), *([] if rows.upper is None else [rows.upper])]
        others = [*(vector for column in rows.columns.values() for vector in vectors(column)), *measures.values()]
        others += [rows.y.sum(axis=1)] if isinstance(rows.y, np.ndarray) and rows.y.ndim > 1 else []
        places: list[Any] = [extremes(own, beside_zero=True) for own in responses if isinstance(own, np.ndarray)]
        places += [extremes(own) for own in others if isinstance(own, np.ndarray)]
        strata = self.plan.strata(rows) + [([own], 1) for own in responses if isinstance(own, Labels)]
        if rows.upper is not None:
            lower = np.asarray(rows.y)
            strata.append(([lower == rows.upper, rows.upper == np.inf, lower == -np.inf], 8))
        places += [some_of_each(columns, count) for columns, count in strata]
        return _taken(rows, np.unique(np.concatenate(places)), part)

    def _tally(self, rows: Rows, part: Part | None = None) -> Rows | None:
        is_labels = isinstance(rows.y, Labels) and rows.y.ndim == 1 and not rows.columns
        found = self.plan.wants_tally and tallied(rows, math.inf if is_labels else _MOST_TALLIED)
        return replace(_taken(rows, found[0], part), weights=found[1]) if found else None

    def work(self, rows: Rows, part: Part) -> Findings:
        n, rng, measures = len(rows.y), np.random.default_rng(part.code), self.plan.measures(rows)
        rate = min(1.0, max(1.2 * _fair_size(rows, part.expected) / part.expected, 200 / n))
        picked = np.sort(rng.choice(n, rng.binomial(n, rate), replace=False, shuffle=False))
        samples, visits = {name: Sample.of(values) for name, values in measures.items()}, {}
        totals = Counter({Kind.EXACT: float(n if rows.weights is None else rows.weights.sum())})
        tally = self._tally(rows, part)
        if isinstance(rows.y, np.ndarray) and (rows.upper is not None or self.plan.visitors or self.plan.wants_summary):
            sample = (tally or rows).sample
            totals = Counter(sample.totals)
            samples |= {"": sample} if self.plan.wants_summary and rows.y.ndim == 1 else {}
            visits = {one: None if sample.is_censored else one.merged(sample.visit(one)) for one in self.plan.visitors}
        summaries = {name: quantile_summary(sample) for name, sample in samples.items()}
        fair, witnesses = _taken(rows, picked, part), self._witnesses(rows, measures, part)
        return Findings(n, totals, fair, rate * rng.random(len(picked)), rate, witnesses, tally, summaries, visits)

    def merge(self, parts: list[Findings]) -> Findings:
        witnesses, size = joined([part.witnesses for part in parts]), sum(part.size for part in parts)
        fair, keys = joined([part.fair for part in parts]), np.concatenate([part.keys for part in parts])
        rate, most = min(part.rate for part in parts), _fair_size(fair, math.inf)
        rate = min(rate, np.partition(keys, most)[most]) if len(keys) > most else rate
        tallies = [part.tally for part in parts if part.tally]
        summaries = {
            name: _piled([part.summaries[name] for part in parts])
            for name in parts[0].summaries
            if all(name in part.summaries for part in parts)
        }
        return Findings(
            size,
            sum((part.totals for part in parts), Counter()),
            fair.some(np.flatnonzero(keys < rate)),
            keys[keys < rate],
            rate,
            self._witnesses(witnesses, self.plan.measures(witnesses)),
            self._tally(joined(tallies)) if len(tallies) == len(parts) else None,
            {name: summary for name, summary in summaries.items() if summary.size <= _MOST_PILED},
            {one: one.merged([part.visits.get(one) for part in parts]) for one in self.plan.visitors},
        )


def _piled(samples: list[Sample]) -> Sample:
    chunks = [chunk for sample in samples for chunk in sample.chunks]
    lower, upper, weights = np.hstack([[*chunk.ends, chunk.frequencies] for chunk in chunks])
    pile = Sample.of(lower, upper if any(sample.is_censored for sample in samples) else None, weights)
    return quantile_summary(pile) if pile.size > _MOST_PILED else pile


@dataclass(frozen=True)
class Survey:
    stream: Stream
    findings: Findings

    @property
    def total(self) -> float:
        return float(sum(self.findings.totals.values()))

    def located(self, rows: Rows) -> Rows:
        stream = self.stream
        return replace(rows, locate=stream.source.locate, n_given=stream.n_given, n_dropped=stream.n_dropped)

    def widened(self, values: Callable[[Rows], Array]) -> "Survey | None":
        """With the rows where `values` is farthest from 0, if that is farther than rounding takes it in the pilot."""

        def farthest(rows: Rows, part: Part | None = None) -> Rows:
            sizes = np.abs(values(rows))
            return _taken(rows, np.argpartition(sizes, -min(len(sizes), 32))[-32:], part)

        found, known = self.stream.run(farthest, lambda parts: farthest(joined(parts))), self.findings.witnesses
        if not len(new := np.flatnonzero(np.abs(values(found)) > 100 * np.abs(values(self.pilot())).max())):
            return None
        return replace(self, findings=replace(self.findings, witnesses=joined([known, found.some(new)])))

    def pilot(self) -> Rows:
        """The witnesses, each for itself, and the fair rows, weighted up to stand for all the others."""
        fair, witnesses = self.findings.fair, self.findings.witnesses
        fair = fair.some(np.flatnonzero(~np.isin(np.asarray(fair.positions), np.asarray(witnesses.positions))))
        rest, weights = self.total - np.sum(np.asarray(witnesses.weights)), np.asarray(fair.weights)
        rows = joined([witnesses, replace(fair, weights=weights * max(rest / (weights.sum() or 1), 1))])
        return replace(self.located(rows.some(np.argsort(np.asarray(rows.positions)))), survey=self)


def survey(stream: Stream, plan: Plan) -> Survey:
    surveyor = _Surveyor(plan)
    return Survey(stream, stream.run(surveyor.work, surveyor.merge))
