"""The likelihood of one family on one sample, and the smaller or simpler likelihoods that derive from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from yudo._data.chunks import BLOCK, Chunk, Kind, Sample
from yudo._data.streams.sample import Streamed
from yudo._data.summaries import SMALL, collapse_ties, quantile_summary, subsample
from yudo._families.family import Family, Limit, Param, Role
from yudo._families.wrappers.wrapper import Wrapper
from yudo._models.design import Predictor
from yudo._numerics.arrays import NUMPY, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.points import Points


def split_key(key: str) -> tuple[str, str]:
    """An estimate's parameter and its term, if any: "0.mean.x" is the coefficient of x in component 0's mean."""
    name, _, term = key.partition(".")
    if not name.isdigit():
        return name, term
    inner, _, term = term.partition(".")
    return f"{name}.{inner}", term


@dataclass(frozen=True)
class _Condenser:
    """Turns points into fewer with the same likelihood, and the constant that those leave out; None if it cannot."""

    kind: type[Family]

    def __call__(self, points: Points) -> tuple[Points, float] | None:
        family = self.kind()
        if points.y.ndim != 1 + family.support.ndim:
            return None
        few, carrier = family.condense(points), family.carrier
        if few is None or not family.support.spans(few.y).all():
            return None
        return few, points.total * (points.mean(carrier(points.y)) - few.mean(carrier(few.y))) if carrier else 0.0

    def merged(self, parts: list[tuple[Points, float] | None]) -> tuple[Points, float] | None:
        done = [part for part in parts if part is not None]
        if len(done) < len(parts) or len(done) == 1:
            return None if len(done) < len(parts) else done[0]
        points = Points(
            np.concatenate([p.y for p, _ in done]), np.concatenate([np.asarray(p.weights) for p, _ in done])
        )
        fewer = self(points) or ((points, 0.0) if len(points.y) <= SMALL else None)
        return fewer and (fewer[0], fewer[1] + sum(part for _, part in done))


def condenser(family: Family) -> _Condenser | None:
    return None if type(family).condense is Family.condense else _Condenser(type(family))


@dataclass(frozen=True, eq=False)
class Likelihood:
    family: Family
    fixed: Params
    #: Its columns are named after parameters: values known for each row, or the designs of `predictors`.
    sample: Sample
    predictors: Mapping[str, Predictor] = field(default_factory=dict)
    #: What has been subtracted from the data and from every location, to keep the digits of a small spread.
    origin: float = 0.0
    #: What the sum over `sample` lacks of the full log-likelihood, where the sample is condensed.
    constant: float = 0.0
    #: The limits taken, in order, to get here from the model that the user gave.
    path: tuple[Limit, ...] = ()

    @cached_property
    def per_row(self) -> list[str]:
        """The parameters whose values are given row by row."""
        return [name for name in self.sample.first.columns if name not in self.predictors]

    @cached_property
    def free(self) -> list[Param]:
        return [
            param for param in self.family.params if param.name not in self.fixed and param.name not in self.per_row
        ]

    @cached_property
    def constants(self) -> dict[str, Param]:
        """The free parameters that are one number, the same for all rows."""
        return {param.name: param for param in self.free if param.name not in self.predictors and not param.ndim}

    @property
    def has_effects(self) -> bool:
        return any(predictor.effects for predictor in self.predictors.values())

    def known(self, block: Chunk) -> Params:
        return self.fixed | {name: block.columns[name] for name in self.per_row}

    def terms(self, block: Chunk, free: Params) -> Numbers:
        """The log-likelihood of each row of a block."""
        family, params = self.family, self.known(block) | free
        if block.kind is Kind.EXACT:
            return family.logpdf(NUMPY, block.y, **params)
        if block.kind is Kind.ABOVE:
            return family.log_at_least(block.y, params)
        if block.kind is Kind.BELOW:
            return family.log_at_most(block.y, params)
        return family.log_between(block.y, block.upper, params)

    def block_rows(self, evaluations: int) -> int:
        """How many rows to take at once, when each is evaluated at several parameter values."""
        if not self.family.separable:
            return self.sample.size
        if not self.family.built_in:
            return BLOCK // 4
        return max(BLOCK // (evaluations * self.sample.first.y[0].size), 16)

    def total(self, free: Params, evaluations: int = 1) -> Numbers:
        """The log-likelihood, for parameters that may carry a batch of `evaluations` values ahead of the rows' axis."""
        (total,) = self.sample.fold(
            lambda block: (block.total(self.terms(block, free)),),
            self.block_rows(evaluations),
            threads=self.family.built_in,
        )
        if self.family.extra:
            total = total + self.family.extra(**self.fixed, **free)
        return total + self.constant

    def offset_of(self, param: Param) -> float:
        """What to add to a value of `param` to return to the user's units."""
        return self.origin if param.role is Role.LOCATION else 0.0

    def fixing(self, values: Params) -> "Likelihood":
        return replace(self, fixed=self.fixed | {name: np.float64(value) for name, value in values.items()})

    @cached_property
    def reduced(self) -> "Likelihood":
        """The same function of the parameters, on as few rows as can give it exactly."""
        sample, family = self.sample, self.family
        if isinstance(sample, Streamed) and sample.tally:
            return replace(self, sample=sample.tally).reduced
        if sample.has_columns or not family.built_in:
            return self
        if sample.is_held and (sample.size <= 2 or family.support.ndim):
            return self
        if sample.is_held and family.support.discrete:
            return replace(self, sample=collapse_ties(sample))
        if (
            sample.is_censored
            or not (condense := condenser(family))
            or not (found := condense.merged(sample.visit(condense)))
        ):
            return self
        few = Sample((Chunk(Kind.EXACT, found[0].y, None, found[0].weights),), sample.low, sample.high)
        return replace(self, sample=few, constant=self.constant + found[1])

    @property
    def piloted(self) -> "Likelihood":
        return self if self.sample.is_held else replace(self, sample=self.sample.pilot)

    def __getstate__(self) -> dict[str, Any]:
        """Without the smaller likelihoods that it has made, whose rows a worker does not need."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @cached_property
    def sketch(self) -> "tuple[Likelihood, bool] | None":
        """A much smaller likelihood to search on first, and whether it is faithful or just a fair sample."""
        sample, support = self.sample, self.family.support
        is_plain = self.family.built_in and not sample.has_columns and not support.ndim
        is_smooth = not (support.discrete or support.zero_atom)
        if isinstance(sample, Streamed):
            summary = sample.summary if is_plain and is_smooth else None
            return (
                (replace(self, sample=summary), True)
                if summary and summary.size <= 4 * SMALL
                else (self.piloted, False)
            )
        if sample.size <= SMALL * len(sample.chunks) or not self.family.separable:
            return None
        if is_plain:
            summary = quantile_summary(sample) if is_smooth else collapse_ties(sample)
            if summary.size <= 4 * SMALL:
                return replace(self, sample=summary), True
        coefficients = sum(len(predictor.names) for predictor in self.predictors.values())
        rows = max(4000, 100 * coefficients, int(30 * math.sqrt(sample.size)))
        return (replace(self, sample=subsample(sample, rows)), False) if sample.size > 4 * rows else None

    def standing_in(self, error: float) -> "Likelihood | None":
        """This sketch in place of all the rows, if it falls short of them at the maximum by only a small `error`.

        An error this small for each row is all but constant over a few standard errors.
        """
        return (
            replace(self, constant=self.constant + error) if abs(error) < max(1e-3, 1e-8 * self.sample.total) else None
        )

    @property
    def key(self) -> frozenset[tuple[str, float]]:
        """Which face this is, in whatever order its limits were taken."""
        return frozenset(item for limit in self.path for item in limit.at.items())

    def faces(self, *, all_edges: bool) -> list["Likelihood"]:
        """The likelihoods one limit away, where the supremum may lie.

        A family's declared limits and the ends of its support can beat an interior peak. Other edges matter only
        where there is no peak, and are left out unless `all_edges`.
        """
        limits = list(self.family.limits)
        declared = [dict(limit.at) for limit in limits]
        if self.sample.is_censored or isinstance(self.family, Wrapper):
            # Censoring or truncation may hide an end of the support, which is then no longer at the data's end.
            limits += [replace(limit, pins={}) for limit in limits if limit.pins]
        for name, param in self.constants.items():
            limits += [Limit({name: edge}) for edge in param.edges if all_edges and {name: edge} not in declared]
            if param.end and math.isfinite(end := self.end_of(param)):
                limits.append(Limit({name: end}, boundary=False))
        return [face for limit in limits if (face := self.at_limit(limit))]

    @cached_property
    def is_kinked(self) -> bool:
        return any(param.role is Role.LOCATION for param in self.free) and self.family.smoothed(1.0) is not None

    def smoothed(self, width: float) -> "Likelihood":
        return replace(self, family=self.family.smoothed(width) or self.family)

    def end_of(self, param: Param) -> float:
        """The value at which an end parameter touches the data."""
        return self.family.end_at(param.name, self._end(param.end), self.fixed)

    def _end(self, side: int) -> float:
        if side and self.family.support.zero_atom:
            ends = np.concatenate([chunk.ends[side < 0] for chunk in self.sample.pilot.chunks])
            return float(side * np.max(side * ends[ends != 0], initial=-np.inf))
        return self.sample.low if side < 0 else self.sample.high if side > 0 else 0.0

    def at_limit(self, limit: Limit) -> "Likelihood | None":
        """The likelihood at a limit; None if the limit would move a parameter that is not a free constant."""
        if not {*limit.at, *limit.derived} <= self.constants.keys() or limit.pins.keys() & self.predictors.keys():
            return None
        if pins := {name: self._end(side) for name, side in limit.pins.items() if name in self.constants}:
            limit = replace(limit, at={**limit.at, **pins}, pins={})
        path = (*self.path, limit)
        if limit.family is None:
            return replace(self.fixing(dict(limit.at)), path=path)
        new = limit.keeps
        predictors = {new[name]: predictor for name, predictor in self.predictors.items()}
        if any(param.end and param.name in predictors for param in limit.family.params):
            return None
        sample = self.sample
        if sample.has_columns:
            sample = sample.changed(lambda c: replace(c, columns={new[name]: v for name, v in c.columns.items()}))
        fixed = {new[name]: value for name, value in self.fixed.items()}
        return Likelihood(limit.family, fixed, sample, predictors, self.origin, self.constant, path)

    def following(self, path: tuple[Limit, ...]) -> "Likelihood":
        """The face that `path` leads to, which was found on another sample of the same data."""
        face = self
        for limit in path:
            face = face.at_limit(limit) or face
        return face

    def original_name(self, key: str) -> str | None:
        """What the user's model calls this face's parameter or coefficient; None if it has no such."""
        name, term = split_key(key)
        for limit in reversed(self.path):
            if limit.family is not None:
                names = {new: old for old, new in limit.keeps.items()}
                if name not in names:
                    return None
                name = names[name]
        return f"{name}.{term}" if term else name

    def original_estimates(self, estimates: Params, origin_of: Mapping[str, float]) -> Params:
        """This face's estimates as values of the user's model, with the edges that the path went to."""
        for limit in reversed(self.path):
            derived = {name: formula(estimates) for name, formula in limit.derived.items()}
            if limit.family is not None:
                step = replace(self, path=(limit,))
                estimates = {old: value for key, value in estimates.items() if (old := step.original_name(key))}
            estimates = estimates | derived | {name: edge + origin_of.get(name, 0.0) for name, edge in limit.at.items()}
        return estimates
