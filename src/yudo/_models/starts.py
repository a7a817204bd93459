"""Where a search begins: the family's own rough estimates, carried over to censored rows and to formulas."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk, Kind, Sample
from yudo._families.family import Param, Role
from yudo._families.support import Support
from yudo._models.coordinates import Coordinates
from yudo._models.design import Design
from yudo._models.likelihood import Likelihood
from yudo._numerics.arrays import NUMPY, Array, Numbers, Params
from yudo._numerics.expansion import symmetric_factor
from yudo._numerics.points import Points


def starting_points(likelihood: Likelihood) -> tuple[Coordinates, Array]:
    """The coordinates for a search, and candidate starts as rows."""
    family, likelihood = likelihood.family, likelihood.piloted
    pilot = _pilot(likelihood)
    points = _points(pilot)
    known = dict(likelihood.fixed)
    for param in family.params:
        if param.name in likelihood.per_row:
            values = np.concatenate([chunk.columns[param.name] for chunk in pilot.chunks])
            known[param.name] = values if param.known else np.median(values, axis=0)

    solvers = {name: LeastSquares(pilot, name) for name in likelihood.predictors}
    leader, trend = _leader(likelihood), None
    if leader:
        is_additive = leader.role is Role.LOCATION
        trend = solvers[leader.name].trend(points.y if is_additive else points.logs.y, leader.role is Role.RATE)
        points = Points(points.y - trend if is_additive else points.y / np.exp(trend), points.weights)

    starts = [known | start for start in family.starts(points, known)] or [known]
    starts = [_completed(start, likelihood) for start in starts]
    coordinates = Coordinates(likelihood, starts[0], _spread(likelihood, starts[0] | known, points))
    thetas = np.empty((len(starts), coordinates.size))
    for part in coordinates.parts:
        for theta, start in zip(thetas, starts, strict=True):
            linked = part.link.inverse(start[part.name])
            if not part.predictor:
                u = (linked - part.centre) / part.unit
                theta[part.span] = u.ravel() if part.shape else u
                continue
            target = np.reshape(_finite(linked), (-1, 1)) + np.zeros(len(points.y))
            if trend is not None and part.param is leader:
                target += -trend if leader.role is Role.RATE else trend
            theta[part.span] = (solvers[part.name].solve(target) / np.reshape(part.unit, (-1, 1))).ravel()
    return coordinates, _finite(thetas)


def _finite(linked: Array) -> Array:
    return linked if np.isfinite(linked).all() else np.nan_to_num(linked, nan=0.0, posinf=10.0, neginf=-10.0)


def _completed(start: Params, likelihood: Likelihood) -> Params:
    """A start in which whatever the family could not guess is the middle of its range."""
    for param in likelihood.free:
        if param.name not in start or (not param.ndim and not math.isfinite(start[param.name])):
            start[param.name] = param.link.forward(NUMPY, 0.0)
    return start


def _spread(likelihood: Likelihood, typical: Params, points: Points) -> Numbers:
    """The unit in which a location is searched."""
    params = likelihood.family.params
    if not any(param.role is Role.LOCATION or param.end for param in likelihood.free):
        return 1.0
    if points.y.ndim > 1:
        spread = np.sqrt(points.mean((points.y - points.mean()) ** 2))
        return np.where(spread > 0, spread, 1.0)
    scales = [typical[param.name] for param in params if param.role is Role.SCALE]
    has_ends = any(param.end for param in params)
    return scales[0] if scales and not has_ends and 0 < scales[0] < np.inf else points.middle_and_spread[1]


def _pilot(likelihood: Likelihood) -> Sample:
    """The sample with each censored row replaced by a possible value, and without the rows that offer none."""
    sample, support = likelihood.sample, likelihood.family.support
    if not sample.is_censored:
        return sample
    window = bulk(sample)
    chunks = [as_if_exact(chunk, support, window) for chunk in sample.chunks]
    usable = tuple(kept for chunk in chunks if len(kept := chunk[support.contains(chunk.y)]))
    return Sample(usable or sample.chunks, sample.low, sample.high)


def bulk(sample: Sample) -> tuple[float, float]:
    """A generous range of the data. An end far outside it, such as 1e30, only stands for infinity."""
    nearer = np.concatenate([np.where(abs(c.ends[0]) < abs(c.ends[1]), *c.ends).ravel() for c in sample.chunks])
    low, high = np.quantile(np.nan_to_num(nearer), [0.02, 0.98])
    return low - 2 * (high - low or abs(low) or 1), high + 2 * (high - low or abs(low) or 1)


def as_if_exact(chunk: Chunk, support: Support, window: tuple[float, float]) -> Chunk:
    if chunk.kind is Kind.EXACT:
        return chunk
    y = np.clip(chunk.y, *window)
    if chunk.upper is not None:
        # Spreading the values keeps a sample of one interval from looking constant.
        y, upper = np.maximum(y, support.low), np.minimum(np.clip(chunk.upper, *window), support.high)
        y = y + (upper - y) * (0.25 + np.arange(len(y)) * 0.309 % 0.5)
    return replace(chunk, kind=Kind.EXACT, y=np.round(y) if support.discrete else y, upper=None)


def _points(sample: Sample) -> Points:
    if len(sample.chunks) == 1:
        return sample.chunks[0].points
    return Points(np.concatenate([c.y for c in sample.chunks]), np.concatenate([c.frequencies for c in sample.chunks]))


def _leader(likelihood: Likelihood) -> Param | None:
    """The parameter with a formula, if any, that moves y as a whole, so that least squares can start it."""
    support = likelihood.family.support
    if support.discrete or support.ndim or support.zero_atom:
        return None
    roles = (Role.LOCATION,)
    if support.low == 0 and not support.includes_low:
        roles = (Role.LOG_LOCATION, Role.SCALE, Role.RATE)  # type: ignore[assignment]
    return next((p for p in likelihood.free if p.name in likelihood.predictors and p.role in roles), None)


class LeastSquares:
    """Weighted least squares on one parameter's design, over the rows of a sample in the order of its chunks."""

    def __init__(self, sample: Sample, name: str) -> None:
        self._chunks: tuple[Chunk, ...] = sample.chunks
        self._designs: list[Design] = [chunk.columns[name] for chunk in sample.chunks]
        self._cuts = np.cumsum([len(chunk) for chunk in sample.chunks])[:-1]
        offsets = [design.offset for design in self._designs if design.offset is not None]
        self._offset = np.concatenate(offsets) if offsets else 0.0
        (gram,) = sample.fold(lambda block: (block.columns[name].cross(block.frequencies, block.columns[name]),))
        # A subsample may lack a level, and the ridge then leaves its coefficient at zero.
        ridge = 1e-12 * gram.diagonal() + 1e-300
        self._solve: Any
        if isinstance(gram, np.ndarray):
            self._solve = lambda vectors: np.linalg.solve(gram + np.diag(ridge), vectors)
        else:
            gram.setdiag(gram.diagonal() + ridge)
            self._solve = symmetric_factor(gram).solve

    def solve(self, targets: Array) -> Array:
        """The coordinates whose predictor, offset included, is nearest to each row of `targets`."""

        def projected(target: Array) -> Any:
            parts = zip(self._chunks, self._designs, np.split(target - self._offset, self._cuts), strict=True)
            return sum(design.project(chunk.frequencies * part) for chunk, design, part in parts)

        return np.asarray(self._solve(np.column_stack([projected(target) for target in targets])).T)

    def trend(self, target: Array, is_reciprocal: bool) -> Array:
        sign = -1 if is_reciprocal else 1
        theta = self.solve(sign * target[None])[0]
        return np.asarray(sign * (np.concatenate([design.times(theta) for design in self._designs]) + self._offset))
