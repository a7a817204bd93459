"""The posterior density of a yudo model."""

import math
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._errors import suggestion
from yudo._models import catalog
from yudo._models.bayes.pieces import Piece, bounded_piece
from yudo._models.bayes.priors import sized, weak_prior
from yudo._models.bayes.target import Target, cleaned
from yudo._models.coordinates import Coordinate, Coordinates
from yudo._models.effects import laplace
from yudo._models.effects.objective import MixedObjective
from yudo._models.effects.spreads import Spread
from yudo._models.formula import INTERCEPT
from yudo._models.model import Model
from yudo._models.objective import Objective
from yudo._models.regression import RegressionObjective
from yudo._models.starts import bulk
from yudo._numerics import stencil
from yudo._numerics.arrays import NUMPY, Array, Params
from yudo._numerics.links import IDENTITY, LOG, SOFTMAX
from yudo._numerics.stencil import Basis
from yudo._numerics.threads import spans


class NativeTarget(Target):
    """Each coordinate stands in the place of one of θ, but for an estimate as users name it, which has the prior."""

    def __init__(self, objective: Objective, theta: Array, units: Array, given: dict[str, Model]) -> None:
        """`theta` is a rough estimate, and `units` what counts as a long way from it in each coordinate."""
        self.objective, self._theta, self._given = objective, theta, given
        self.coordinates: Coordinates = objective.coordinates
        estimates = self.coordinates.estimates(theta)
        for name in given.keys() - estimates.keys():
            raise ValueError(f"There is a prior for {name!r}, which is not estimated. {suggestion(name, estimates)}")
        self.priors, self.arbitrary = {}, [name for name in estimates if name not in given]
        self.start, self._pieces = np.zeros(len(theta)), list[Piece]()
        self._solvers: dict[str, Any] = {}
        for part in self.coordinates.parts:
            if part.predictor:
                self._add_coefficients(part, units)
            elif part.param.end:
                low, high = bulk(objective.likelihood.sample)
                self._add_constant(part, estimates[part.name], (high - low) / 10)
            else:
                self._add_constant(part, estimates[part.name], np.reshape(units[part.span], part.shape) * part.unit)
        self._spreads: list[Spread] = getattr(self.coordinates, "spreads", [])
        for spread in self._spreads:
            self._add_spread(spread)
        sample = objective.likelihood.sample
        self.cost = sample.size * (300.0 if self._spreads else 1.0 + len(theta) / 10) + 1e5 * bool(self._spreads)

    def _add(self, piece: Piece, start: Array) -> None:
        self._pieces.append(piece)
        self.start[piece.places] = start

    def _describe(self, name: str, prior: Model | str) -> None:
        text = prior if isinstance(prior, str) else prior._text("{:.4g}".format)
        self.priors[name] = text + " (default)" * (name not in self._given)

    def _add_constant(self, part: Coordinate, value: Array, unit: Any) -> None:
        name, places = part.name, np.arange(part.span.start, part.span.stop)
        prior = (
            sized(self._given[name], name, np.shape(value))
            if name in self._given
            else weak_prior(part, self._theta, unit)
        )
        self._describe(name, prior or "normal on its Cholesky factor")
        if not part.link.ndim:
            assert prior is not None
            reached = (part.link.low + part.origin, part.link.high + part.origin)
            self._add(*bounded_piece(name, places, prior, value, unit, part.param.link, reached))
        elif prior is None or (part.link is SOFTMAX and isinstance(prior, catalog.Dirichlet)):
            self._add(Piece(places, part.shape, part.link, 0.0, 1.0, prior), np.clip(self._theta[places], -8, 8))
        else:
            raise ValueError(
                f"{name} takes {'a Dirichlet prior' if part.link is SOFTMAX else 'only the default prior'}."
            )

    def _add_coefficients(self, part: Coordinate, units: Array) -> None:
        assert part.predictor is not None
        matrix, table = part.predictor.to_coefficients, part.coefficients(self._theta)
        places = np.arange(part.span.start, part.span.stop).reshape(part.width, -1).T
        sizes = np.sqrt(np.asarray((matrix * matrix) @ units[places] ** 2)) * np.abs(part.unit)
        # The intercept is centred where it would be if every other coefficient were 0, as their priors have them.
        centres, level = np.zeros_like(table), self._theta[places[0]] * part.unit + part.origin
        centres[0] = level if part.predictor.names[0] == INTERCEPT else 0.0
        is_default = np.array([key not in self._given for key in part.keys])
        if is_default.any():
            weak = catalog.Normal(centres[is_default].ravel(), 10 * sizes[is_default].ravel())
            self._add(
                Piece(
                    places[is_default].ravel(), weak.sd.shape, IDENTITY, table[is_default].ravel(), weak.sd / 10, weak
                ),
                np.zeros(weak.sd.size),
            )
        for i, key in enumerate(part.keys):
            if is_default[i]:
                self._describe(key, f"Normal(mean={centres[i, 0]:.4g}, sd={10 * sizes[i, 0]:.4g})")
                continue
            prior, start, unit = (
                sized(self._given[key], key, part.shape),
                table[i].reshape(part.shape),
                sizes[i].reshape(part.shape),
            )
            self._describe(key, prior)
            self._add(*bounded_piece(key, places[i], prior, start, unit, IDENTITY, (-math.inf, math.inf)))
        if part.predictor.is_sparse:
            from scipy.sparse.linalg import splu

            factor = splu(matrix.tocsc())
            self._solvers[part.name] = lambda rows, transposed: factor.solve(rows.T, "T" if transposed else "N").T
        else:
            inverse = np.linalg.inv(matrix)
            self._solvers[part.name] = lambda rows, transposed: rows @ (inverse if transposed else inverse.T)

    def _add_spread(self, spread: Spread) -> None:
        keys, places = list(spread.estimates(self._theta)), np.arange(spread.span.start, spread.span.stop)
        is_diagonal = np.equal(*spread.entries)
        start = np.where(is_diagonal, np.maximum(np.abs(self._theta[places]), 0.1), 0.0)
        if spread.width == 1:
            size = self._size_of(spread)
            prior = sized(self._given.get(keys[0], catalog.HalfNormal(2.5 * size)), keys[0], ())
            self._describe(keys[0], prior)
            self._add(*bounded_piece(keys[0], places, prior, start[0] * size, size, LOG, (0.0, math.inf)))
            return
        if self._given.keys() & keys:
            raise ValueError(
                f"Correlated effects take only the default prior. For your own, write (x||{spread.effect.group})."
            )
        self._add(
            Piece(places[is_diagonal], (spread.width,), LOG, 0.0, 1.0, catalog.HalfNormal(2.5)),
            np.log(start[is_diagonal]),
        )
        self._add(
            Piece(places[~is_diagonal], (int((~is_diagonal).sum()),), IDENTITY, 0.0, 1.0, None), start[~is_diagonal]
        )
        for key in keys:
            self._describe(key, "normal on the Cholesky factor")

    def far_starts(self, count: int, rng: np.random.Generator) -> Array:
        """Each prior's own quantiles, in shuffled order, since a posterior can have a peak anywhere that they reach."""
        starts = super().far_starts(count, rng)
        for piece in self._pieces:
            if piece.prior is not None and not piece.prior._family.support.ndim:
                for start, level in zip(starts, (rng.permutation(count) + 0.5) / count, strict=True):
                    value = piece.prior._family.quantile(np.full(piece.shape, level), **piece.prior._slots)
                    start[piece.places] = np.nan_to_num(piece.coordinates(value), posinf=0.0, neginf=0.0)
        return starts

    def _size_of(self, spread: Spread) -> float:
        """The sd that a factor of 1 stands for."""
        return abs(float(spread.root(np.ones(len(self._theta)))[0, 0])) if spread.width == 1 else 1.0

    def _naturals(self, points: Array) -> Array:
        """Each piece's values in its own places, or its coordinates where those are θ already."""
        naturals = points.copy()
        for piece in self._pieces:
            if not piece.link.ndim:
                naturals[:, piece.places] = piece.value(points).reshape(len(points), -1)
        return naturals

    def thetas(self, points: Array) -> Array:
        thetas = self._naturals(points)
        for part in self.coordinates.parts:
            own = thetas[:, part.span]
            if part.predictor:
                table = own.reshape(len(points) * part.width, -1) - np.eye(1, len(part.keys)) * part.origin
                scaled = self._solvers[part.name](table, False).reshape(len(points), part.width, -1) / np.reshape(
                    part.unit, (-1, 1)
                )
                thetas[:, part.span] = scaled.reshape(len(points), -1)
            elif not part.link.ndim:
                thetas[:, part.span] = (part.link.inverse(own - part.origin) - np.ravel(part.centre)) / np.ravel(
                    part.unit
                )
        for spread in self._spreads:
            thetas[:, spread.span] /= self._size_of(spread)
        return thetas

    def _pulled_back(self, points: Array, thetas: Array, slopes: Array) -> Array:
        """Gradients in θ as gradients in the posterior's coordinates."""
        for part in self.coordinates.parts:
            own = slopes[:, part.span]
            if part.predictor:
                scaled = own.reshape(len(points), part.width, -1) / np.reshape(part.unit, (-1, 1))
                slopes[:, part.span] = self._solvers[part.name](
                    scaled.reshape(len(points) * part.width, -1), True
                ).reshape(len(points), -1)
            elif not part.link.ndim:
                slopes[:, part.span] = own / (part.link.slope(thetas[:, part.span]) * np.ravel(part.unit))
        for spread in self._spreads:
            slopes[:, spread.span] /= self._size_of(spread)
        for piece in self._pieces:
            if not piece.link.ndim:
                slopes[:, piece.places] *= piece.value_slopes(points)
            slopes[:, piece.places] += piece.prior_slopes(points)
        return slopes

    def _log_prior(self, points: Array) -> Array:
        return np.asarray(sum(piece.log_prior(points) for piece in self._pieces))

    def logs(self, points: Array) -> Array:
        logs = self._log_prior(points) + _likelihoods(self.objective, self.thetas(points), 0)[0]
        return np.where(np.isfinite(logs), logs, -np.inf)

    def logs_and_slopes(self, points: Array) -> tuple[Array, Array]:
        thetas = self.thetas(points)
        if not self.objective.likelihood.predictors:
            moved = points + 1e-6 * stencil.offsets(points.shape[1], 1)[:, None]
            logs = self.logs(moved.reshape(-1, points.shape[1])).reshape(-1, len(points))
            return cleaned(logs[0], stencil.gradient(logs, points.shape[1]).T / 1e-6)
        logs, slopes = _likelihoods(self.objective, thetas, 1)
        return cleaned(logs + self._log_prior(points), self._pulled_back(points, thetas, slopes))

    @property
    def is_approximate(self) -> bool:
        return getattr(self.objective, "kind", None) == "laplace"

    def unbiased_logs(self, points: Array, rng: np.random.Generator) -> Array:
        objective = self.objective
        if not (self.is_approximate and isinstance(objective, MixedObjective)):
            return self.logs(points)
        generators = dict(zip(map(id, objective.blocks), rng.spawn(len(objective.blocks)), strict=True))

        def of_block(block: Any, mode: Any) -> float:
            return float(laplace.importance(block, mode, objective.basis, 32, generators[id(block)]).weighted)

        found = (objective.at_modes(theta, of_block, is_rough=True) for theta in self.thetas(points))
        return np.asarray(self._log_prior(points) + [sum(logs) if logs else -np.inf for logs in found])

    def values(self, points: Array) -> Params:
        naturals, values = self._naturals(points), dict[str, Any]()
        for part in self.coordinates.parts:
            own = naturals[:, part.span]
            if part.predictor:
                table = np.moveaxis(own.reshape(len(points), *part.shape, -1), -1, 0)
                values |= dict(zip(part.keys, table, strict=True))
            else:
                values[part.name] = (
                    part.link.forward(NUMPY, own) if part.link.ndim else own.reshape(len(points), *part.shape)
                )
        if self._spreads:
            each = [
                {k: v for spread in self._spreads for k, v in spread.estimates(theta).items()}
                for theta in self.thetas(points)
            ]
            values |= {key: np.array([one[key] for one in each]) for key in each[0]}
        return values


def _likelihoods(objective: Objective, thetas: Array, order: int) -> tuple[Array, Array]:
    """The log-likelihood at each θ and, for `order` 1 in a model with formulas, its gradient."""
    slopes = np.zeros_like(thetas)
    if isinstance(objective, MixedObjective) and order:
        found = [objective.expand(theta, order=1) for theta in thetas]
        return np.array([one.value for one in found]), np.array([one.gradient for one in found])
    if not (isinstance(objective, RegressionObjective) and objective.likelihood.predictors):
        return np.concatenate(
            [
                Objective.values(objective, thetas[some])
                if not objective.likelihood.predictors
                else objective.values(thetas[some])
                for some in spans(len(thetas), 256)
            ]
        ), slopes
    logs = np.empty(len(thetas))
    for some in spans(len(thetas), 64):
        logs[some], slopes[some] = _regression_batch(objective, thetas[some], order)
    return logs, slopes


def _regression_batch(objective: RegressionObjective, thetas: Array, order: int) -> tuple[Any, ...]:
    """Many θ at once, so that each block of the design is read once for all of them."""
    parts, likelihood = objective.coordinates.parts, objective.likelihood
    basis = Basis(1e-5 * np.eye(len(objective.units)))

    def sums(block: Chunk) -> tuple[Array, Any]:
        predictors = [part.predictors(thetas, block.columns.get(part.name)) for part in parts]
        if not order:
            return block.total(objective.terms(predictors, block)), 0.0
        logs, gradient, _ = objective.derivatives(predictors, block, basis, 1)
        pulls = (unit * slope * block.frequencies for unit, slope in zip(objective.units, gradient, strict=True))
        return block.total(logs), np.hstack(
            [d.project(p) for d, p in zip(objective.designs(block), pulls, strict=True)]
        )

    return likelihood.sample.fold(
        sums, likelihood.block_rows(len(thetas) * len(objective.units)), threads=likelihood.family.built_in
    )
